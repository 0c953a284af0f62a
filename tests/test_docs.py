"""The manual's code runs, and prints what the manual shows.

Run it with `pytest -m examples`. With ROOTSTAR_UPDATE_DOCS=1 it rewrites the outputs and pictures that have changed.
A block fenced as `py` is a sketch, and is not run. One fenced with title="NAME" is saved as that file.
"""

import contextlib
import io
import itertools
import os
import re
import runpy
import shlex
import shutil
from decimal import Decimal
from pathlib import Path

import matplotlib as mpl
import pytest

from rootstar import MissingExtraError
from rootstar.cli import main
from rootstar.cli.arguments import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SCRIPTS = sorted((ROOT / "examples").glob("*.py"))
OPTIONAL = {"arviz", "distributed", "jax", "numpyro", "polars", "pymc", "statsmodels", "xarray"}
IS_UPDATING = bool(os.environ.get("ROOTSTAR_UPDATE_DOCS"))

BLOCK = re.compile(
    r'^```(?P<language>\w*)(?: title="(?P<file>[^"]+)")?\n(?P<code>(?:(?!```).*\n)*)```$'
    r"(?:\s*^```(?:text|json)\n(?P<output>(?:(?!```).*\n)*)```$)?",
    re.MULTILINE,
)
NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


def same_number(shown, printed):
    shown, printed = Decimal(shown), Decimal(printed)
    place = shown.as_tuple().exponent
    if place == 0 and abs(shown) < 1000:
        # A small whole number is a count, or has lost its trailing zeros.
        return abs(shown - printed) <= abs(shown) / 1000
    # JSON shows every digit of a double, and the last several depend on the machine.
    return abs(shown - printed) <= max(Decimal(1).scaleb(place), abs(shown) / 10**6)


def matches(shown, printed):
    """The same words, and the same numbers but for one in the last digit shown. Spacing is free."""
    ours, theirs = (["".join(part.split()) for part in NUMBER.split(text)] for text in (shown, printed))
    return ours[::2] == theirs[::2] and all(map(same_number, ours[1::2], theirs[1::2]))


def run_commands(code):
    """A command whose file the page does not supply is only parsed. Returns whether they all ran."""
    all_ran = True
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("rootstar "):
            words = shlex.split(line, comments=True)[1:]
            arguments = list(itertools.takewhile(lambda word: word not in ("|", "<", ">"), words))
            options = vars(parse(arguments))
            files = options.get("files", [options["data"]] if "data" in options else [])
            if all(Path(file).exists() for file in files):
                assert main(arguments) == 0, line
            else:
                all_ran = False
    return all_ran


def run_block(block, page, namespace):
    """What the block prints, or None if it is not one that runs."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if block["file"]:
            Path(block["file"]).write_text(block["code"], encoding="utf-8")
            return None
        if block["language"] == "python":
            lines_above = "\n" * block.string.count("\n", 0, block.start("code"))
            exec(compile(lines_above + block["code"], page, "exec"), namespace)
        elif block["language"] != "sh" or not run_commands(block["code"]) or not printed.getvalue():
            return None
    return printed.getvalue()


@contextlib.contextmanager
def skipping_absent_libraries():
    try:
        yield
    except MissingExtraError as error:
        pytest.skip(str(error))
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(str(error))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    mpl.use("Agg")
    # Text that stays text keeps the pictures small.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rootstar"}):
        yield tmp_path
    pyplot.close("all")


@pytest.mark.examples
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, scratch):
    text, namespace, changed = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, []
    with skipping_absent_libraries():
        for block in BLOCK.finditer(text):
            printed = run_block(block, page, namespace)
            if None not in (printed, block["output"]) and not matches(block["output"], printed):
                changed.append((block, printed))
    if not IS_UPDATING:
        assert not changed, "\n".join(f"Shown:\n{block['output']}Printed:\n{printed}" for block, printed in changed)
        return
    for block, printed in reversed(changed):
        text = text[: block.start("output")] + printed + text[block.end("output") :]
        page.write_text(text, encoding="utf-8")
    for picture in scratch.glob("*.svg"):
        if f"images/{picture.name}" in text:
            shutil.copy(picture, ROOT / "docs" / "images")


@pytest.mark.examples
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_script(script, scratch, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [str(script)])
    with skipping_absent_libraries():
        runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or any(scratch.iterdir())


@pytest.mark.examples
@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("p = 0.0543", "p =  0.0544", True),
        ("p = 0.0543", "p = 0.0545", False),
        ("p = 0.054", "p = 0.05427", True),
        ("(4, 24)", "(4.001, 23.99)", True),
        ("5 rows", "6 rows", False),
        ("1.2e-08", "1.2e-09", False),
        ("-1.5", "1.5", False),
        ("1.5 (rstar)", "1.5 (profile)", False),
        ("1.5", "1.5 2.5", False),
    ],
)
def test_only_the_last_digit_may_differ(shown, printed, expected):
    assert matches(shown, printed) is expected
