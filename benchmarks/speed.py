"""Print each job's time beside its peer's, as a Markdown table: `python benchmarks/speed.py [area ...]`."""

import importlib
import os
import sys
from pathlib import Path


def shown(value, unit):
    if unit != "s":
        return f"{float(f'{value:.3g}'):g} {unit}"
    scale, name = next(pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if value >= pair[0] or pair[0] < 1e-5)
    return f"{float(f'{value / scale:.3g}'):g} {name}"


def line(row):
    if row.theirs is None:
        return f"| {row.job} | {shown(row.ours, row.unit)} | {row.baseline} | skipped: not installed | | |"
    ratio = row.theirs / row.ours
    verdict = "" if row.target is None else f"{row.target:.3g}x, {'met' if ratio >= row.target else 'MISSED'}"
    cells = [row.job, shown(row.ours, row.unit), row.baseline, shown(row.theirs, row.unit)]
    return f"| {' | '.join(cells)} | {float(f'{ratio:.3g}'):g}x | {verdict} |"


if __name__ == "__main__":
    # This has to come before NumPy is imported, and the peers' processes inherit it.
    os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    areas = sys.argv[1:] or sorted(path.stem.removeprefix("jobs_") for path in Path(__file__).parent.glob("jobs_*.py"))
    print("| Job | rootstar | Baseline | Its figure | Ratio | Target |\n|---|---|---|---|---|---|")
    for area in areas:
        for row in importlib.import_module(f"jobs_{area}").jobs():
            print(line(row), flush=True)
