"""The robustness and accuracy sweep: `python benchmarks/sweep.py`. It exits with 1 if any problem shows a fault."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import robustness
from designs import CONTINUOUS, DISCRETE

METHODS = ("wald", "profile", "auto")


def tails(design, replicates):
    """The percentage of limits that lie wholly above, and wholly below, the truth, for each method."""
    table = design.plan().coverage(METHODS, replicates=replicates).table
    return 100 * table.loc[list(METHODS), ["too_high", "too_low"]].to_numpy(), int(table.loc["auto", "unanswered"])


def accuracy(title, designs, replicates):
    print(
        f"\n{title}\n\n| Family | Interest | n | Wald | Profile | Default | Unanswered |\n|---|---|---|---|---|---|---|"
    )
    errors = []
    for design in designs:
        misses, unanswered = tails(design, replicates)
        cells = " | ".join(f"{high:.2f} / {low:.2f}" for high, low in misses)
        print(f"| {design.family} | {design.label} | {design.rows} | {cells} | {unanswered} |", flush=True)
        errors.append(np.abs(misses - 2.5))
    by_method = np.swapaxes(errors, 0, 1).reshape(len(METHODS), -1)
    for name, summary in (("Median error", np.median), ("Largest error", np.max)):
        print(f"| **{name}** | | | {' | '.join(f'{error:.2f}' for error in summary(by_method, axis=1))} | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=2_000)
    parser.add_argument("--replicates", type=int, default=20_000)
    options = parser.parse_args()
    faults = 0
    if options.problems:
        with ProcessPoolExecutor() as pool:
            faults = robustness.report(list(pool.map(robustness.run, range(options.problems), chunksize=10)))
    if options.replicates:
        accuracy("Continuous designs", CONTINUOUS, options.replicates)
        accuracy("Discrete designs", DISCRETE, options.replicates)
    sys.exit(faults > 0)
