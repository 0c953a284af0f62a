"""The robustness and accuracy sweep: `python benchmarks/sweep.py`. It exits with 1 if any problem shows a fault."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import robustness
from designs import KINDS, design

METHODS = ("wald", "profile", "auto")
LISTED = 5


def tails(inference, replicates):
    """The percentage of limits that lie wholly above, and wholly below, the truth, for each method."""
    table = inference.coverage(METHODS, replicates=replicates).table
    return 100 * table.loc[list(METHODS), ["too_high", "too_low"]].to_numpy(), int(table.loc["auto", "unanswered"])


def accuracy(seeds, replicates):
    kinds, labels, misses, unanswered, total = [], [], [], 0, 0
    for seed in seeds:
        kind, label, inference = design(seed)
        # Each fit of clustered counts is an integral, so they get fewer.
        drawn = replicates // 3 if kind == "Clustered counts" else replicates
        (own, count), total = tails(inference, drawn), total + drawn
        print(seed, label, *(f"{high:.2f}/{low:.2f}" for high, low in own), count, file=sys.stderr, flush=True)
        kinds, labels, misses, unanswered = [*kinds, kind], [*labels, label], [*misses, own], unanswered + count
    misses = np.array(misses)
    print("\n| Designs | Wald | Profile | Default |\n|---|---|---|---|")
    for kind in [*KINDS, "**All**"]:
        own = misses[np.array(kinds) == kind] if kind in KINDS else misses
        errors, worst = np.nanmedian(np.abs(own - 2.5), (0, 2)), np.nanmax(own, (0, 2))
        print(f"| {kind} | {' | '.join(f'{error:.2f}; {tail:.1f}' for error, tail in zip(errors, worst))} |")
    print("\n| Design | Too high / too low |\n|---|---|")
    for index in [*np.argsort(-misses[:, -1].max(1))[:LISTED], *np.argsort(misses[:, -1].sum(1))[:LISTED][::-1]]:
        print(f"| {labels[index]} | {misses[index, -1, 0]:.1f} / {misses[index, -1, 1]:.1f} |")
    print(f"\nThe default left {unanswered:,} of {total:,} data sets unanswered.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--problems", type=int, default=2_000)
    parser.add_argument("--designs", type=int, default=108)
    parser.add_argument("--replicates", type=int, default=3_000)
    options = parser.parse_args()
    faults = 0
    if options.problems:
        with ProcessPoolExecutor() as pool:
            seeds = range(options.first, options.first + options.problems)
            faults = robustness.report(list(pool.map(robustness.run, seeds, chunksize=10)))
    if options.designs:
        accuracy(range(options.first, options.first + options.designs), options.replicates)
    sys.exit(faults > 0)
