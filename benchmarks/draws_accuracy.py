"""Errors, band coverage and times of `from_draws`, against curves found by direct maximisation.

python benchmarks/draws_accuracy.py --draws 4000 --replicates 20
"""

import argparse
import time

import numpy as np
from draws_models import fresh_problems, problems

import rootstar as rs

COLUMNS = ("profile, draws alone", "profile, stored", "modified", "r*")


def score(result, truth, kind):
    """The largest error over the true 95% region and the share of it that the band covers, or None if refused."""
    values, heights = truth[kind]
    try:
        if kind == "rstar":
            ends = [0, -1]
            return max(abs(result.test(x, "rstar").statistic - y) for x, y in zip(values[ends], heights[ends])), np.nan
        curve = result.likelihood(kind)
        errors = np.abs(curve(values) - heights)
        return errors.max(), np.mean(errors <= curve.error(values))
    except rs.RootstarError:
        return None


def timed(*arguments, **options):
    start = time.process_time()
    try:
        return rs.from_draws(*arguments, **options), time.process_time() - start
    except rs.RootstarError:
        return None, np.nan


def replicate(problem, draws, seed, persistence):
    theta = problem.sample(draws, seed, persistence)
    alone, alone_time = timed(*problem.arguments(theta))
    stored, stored_time = timed(*problem.arguments(theta), log_likelihood=problem.stored(theta))
    jobs = [(alone, "profile"), (stored, "profile"), (stored, "modified"), (stored, "rstar")]
    return [result and score(result, problem.truth, kind) for result, kind in jobs], (alone_time, stored_time)


def cell(scores):
    answered = np.array([entry for entry in scores if entry])
    if not len(answered):
        return "refused"
    coverage = "" if np.isnan(answered[0, 1]) else f", {answered[:, 1].mean():.0%}"
    refused = f" ({len(scores) - len(answered)} refused)" if len(answered) < len(scores) else ""
    return f"{np.median(answered[:, 0]):.3f}{coverage}{refused}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--persistence", type=float, default=0, help="such as 0.7, for chains that mix slowly")
    parser.add_argument("--seed", type=int, default=100, help="of the first replicate")
    parser.add_argument("--only", default="", help="part of a problem's name")
    parser.add_argument("--fresh", action="store_true", help="models that set none of the constants")
    options = parser.parse_args()
    print(f"| Problem | {' | '.join(COLUMNS)} | Seconds, alone / stored |\n{'|---' * 6}|")
    for problem in fresh_problems(options.seed) if options.fresh else problems():
        if options.only in problem.name:
            seeds = range(options.seed, options.seed + options.replicates)
            scores, times = zip(*(replicate(problem, options.draws, seed, options.persistence) for seed in seeds))
            seconds = [[x for x in column if np.isfinite(x)] for column in zip(*times)]
            clock = " / ".join(f"{np.median(column):.2f}" if column else "-" for column in seconds)
            print(f"| {problem.name} | {' | '.join(map(cell, zip(*scores)))} | {clock} |", flush=True)


if __name__ == "__main__":
    main()
