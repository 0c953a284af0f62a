"""Tails of `from_draws(...).posterior` under other priors, against long importance samples of the true posterior.

python benchmarks/draws_priors.py --draws 4000
"""

import argparse
import dataclasses

import numpy as np
from draws_models import fresh_problems
from scipy import special, stats

import rootstar as rs


def true_limits(problem, size=80_000):
    points = problem.proposal.rvs(size, random_state=0)
    logs = np.concatenate([problem.log_posterior(x) - problem.proposal.logpdf(x) for x in np.array_split(points, 40)])
    values = problem.natural(points)[:, 0]
    return np.quantile(values, [0.025, 0.975], weights=special.softmax(logs), method="inverted_cdf")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    errors = {"draws alone": [], "stored": []}
    for problem in fresh_problems(options.seed):
        theta = problem.sample(options.draws, options.seed)
        stored = {"draws alone": False, "stored": problem.stored(theta).sum(-1)}
        results = {kind: rs.from_draws(*problem.arguments(theta), log_likelihood=x) for kind, x in stored.items()}
        centre, spread = theta.mean((0, 1)), theta.std((0, 1))
        # A normal prior on the interest or on a nuisance parameter, so many standard deviations off and wide.
        for index, (shift, width) in ((i, pair) for i in (0, 1) for pair in ((0, 3), (2, 2), (1, 1), (4, 1.5))):
            prior = problem.prior | {index: stats.norm(centre[index] + shift * spread[index], width * spread[index])}
            lower, upper = true_limits(changed := dataclasses.replace(problem, prior=prior))
            for kind, result in results.items():
                try:
                    posterior = result.posterior(changed.arguments(theta)[2])
                except rs.NotAvailableError:
                    errors[kind].append(np.nan)
                else:
                    errors[kind].append(100 * max(abs(posterior.cdf(lower) - 0.025), abs(posterior.sf(upper) - 0.025)))
    print("| Source | Answered | Median error, in points | Largest |\n|---|---|---|---|")
    for kind, found in errors.items():
        answered = [error for error in found if np.isfinite(error)]
        figures = f"{np.median(answered):.2f} | {max(answered):.2f}" if answered else "- | -"
        print(f"| {kind} | {len(answered)} of {len(found)} | {figures} |")


if __name__ == "__main__":
    main()
