"""Timing shared by the benchmark jobs. Everything is CPU time on one thread.

A module `jobs_<area>.py` has a function `jobs()` that yields `Row`s. A peer that is not installed has no time, and
its row says that it was skipped. To compare with release 0.1.0, set ROOTSTAR_BASELINE to a checkout of it.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Row:
    job: str
    ours: float
    """Seconds, or whatever `unit` says."""
    baseline: str
    theirs: float | None
    target: float | None = None
    """The least acceptable value of theirs / ours."""
    unit: str = "s"


def seconds(job: Callable[[], object], budget: float = 1.0, clock: Callable[[], float] = time.process_time) -> float:
    """The median time of a call, after one to warm up, repeated for about `budget` seconds."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 500):
        start = clock()
        job()
        times.append(clock() - start)
    return median(times[1:])


def process_seconds(command: Sequence[str]) -> float:
    """The median time of a whole process."""

    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), 4, children)


def beside_release(job: str, code: str, target: float) -> Row:
    """The code prints its seconds last. It runs once in each checkout."""

    def run(root):
        environment = os.environ | {"PYTHONPATH": str(Path(root).resolve() / "src")}
        output = subprocess.run(
            [sys.executable, "-c", code], cwd=root, env=environment, check=True, capture_output=True
        )
        return float(output.stdout.split()[-1])

    release = os.environ.get("ROOTSTAR_BASELINE")
    return Row(job, run(ROOT), "rootstar 0.1.0", run(release) if release else None, target)


def has_r(*packages: str) -> bool:
    checks = " && ".join(f'nzchar(system.file(package = "{package}"))' for package in packages) or "TRUE"
    command = ["Rscript", "-e", f"quit(status = !({checks}))"]
    return shutil.which("Rscript") is not None and subprocess.run(command, capture_output=True).returncode == 0


def r_output(packages: Sequence[str], code: str) -> str | None:
    """What R code prints, or None if R or one of the packages is missing."""
    if not has_r(*packages):
        return None
    loading = "".join(f"suppressMessages(library({package}))\n" for package in packages)
    command = ["Rscript", "--vanilla", "-"]
    return subprocess.run(command, input=loading + code, check=True, capture_output=True, text=True).stdout


def r_seconds(packages: Sequence[str], setup: str, job: str, repeats: int = 1) -> float | None:
    """The mean time of R code, after a run to warm up if there are several."""
    run = f"suppressWarnings(suppressMessages({{ {job} }}))"
    output = r_output(
        packages,
        f"{setup}\n{f'invisible({run})' if repeats > 1 else ''}\n"
        f"spent <- system.time(for (repeat_number in seq_len({repeats})) {run})\n"
        f'cat("\\n", (spent[["user.self"]] + spent[["sys.self"]]) / {repeats})\n',
    )
    return None if output is None else float(output.split()[-1])
