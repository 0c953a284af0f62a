"""The command line drops no flag, spares its input, and ends cleanly."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rootstar.cli import main
from rootstar.errors import InputError

DATA = "x,y\n1,1.2\n2,1.9\n3,3.4\n4,3.9\n"
INFER = [sys.executable, "-m", "rootstar", "infer", "data.csv", "y ~ x"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(DATA)


@pytest.mark.parametrize(
    "flags",
    [
        "--level 0.95 --level 0.9",
        "--family normal --fam gamma",
        "--weights x --weights=y",
        "--start a=1 a=2",
    ],
)
def test_a_repeated_flag_is_refused(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["infer", "data.csv", "y ~ x", *shlex.split(flags)])
    assert "twice" in capsys.readouterr().err


def test_model_flags_reach_the_fit(monkeypatch):
    def fit(**given):
        seen.update(given)
        raise InputError("Seen.")

    seen = {}
    monkeypatch.setattr("rootstar.fit", fit)
    flags = "--strata s --dispersion ~g --zero-inflation ~1 --entry e --time t --by a=g --by b=h"
    main(["infer", "data.csv", "y ~ x", *flags.split()])
    expected = {"strata": "s", "dispersion": "~g", "zero_inflation": "~1", "entry": "e", "time": "t"}
    assert seen.items() >= expected.items()
    assert seen["by"] == {"a": "g", "b": "h"}


@pytest.mark.parametrize(
    "command",
    [
        "infer data.csv y~x --csv ./data.csv",
        "infer data.csv y~x --csv link.csv",
        "report data.csv y~x --interest x --output data.csv",
        "draws other.csv data.csv --interest x --prior flat --csv data.csv",
    ],
)
def test_the_input_is_never_replaced(command, capsys):
    os.link("data.csv", "link.csv")
    assert main(command.split()) == 2
    assert "would replace the data" in capsys.readouterr().err
    assert Path("data.csv").read_text() == DATA


def test_redirected_input_is_never_replaced():
    with open("data.csv") as source:
        result = subprocess.run([*INFER[:4], "-", "y ~ x", "--csv", "data.csv"], stdin=source, capture_output=True)
    assert (result.returncode, Path("data.csv").read_text()) == (2, DATA)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_gives_one_line(unbuffered):
    with open("/dev/full", "w") as full:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        result = subprocess.run(INFER, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
    assert (result.returncode, result.stderr) == (2, "rootstar: Cannot use the output: No space left on device.\n")


@posix
@pytest.mark.parametrize("module", ["argparse", "numpy", "datetime", "charset_normalizer"])
def test_ctrl_c_during_an_import_gives_one_line(module):
    script = (
        "import runpy, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"sys.addaudithook(lambda e, args: e == 'import' and args[0] == {module!r} and signal.raise_signal(2));"
        "runpy.run_module('rootstar', run_name='__main__')"
    )
    result = subprocess.run([sys.executable, "-c", script, *INFER[3:]], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "rootstar: Interrupted.\n")


WORKERS = """
import os, time, loky
from rootstar.simulation import workers

def work(rows):
    print(os.getpid(), flush=True)
    time.sleep(60)

loky.cpu_count = lambda: 2
shared = workers.Shared(work)
list(workers._on_cores(iter([workers.Task(shared, range(1), 1)] * 2), shared))
"""


@posix
def test_workers_end_with_their_parent():
    with subprocess.Popen([sys.executable, "-c", WORKERS], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline()
        parent.send_signal(signal.SIGKILL)
        # The workers share this pipe, so it closes only once they have all gone.
        parent.communicate(timeout=20)
    assert parent.returncode == -signal.SIGKILL
