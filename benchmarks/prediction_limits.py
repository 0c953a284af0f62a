"""How often prediction limits and simultaneous limits miss on small designs, as tables for the manual.

    python benchmarks/prediction_limits.py [--replicates 400] [--seed 1] [name ...]

The true law of the new response is known, so each data set gives the exact chance of a miss on each side.
"""

import argparse

import numpy as np
from scipy import special, stats

import rootstar as rs


def regression(family, rows, law, **options):
    """A line in x over [-1, 1], predicted at x = 1."""
    x = np.linspace(-1, 1, rows)
    return lambda rng: (rs.fit("y ~ x", {"x": x, "y": law(x).rvs(random_state=rng)}, family, **options), law(1.0))


def censored(rng):
    times, law = 3 * rng.weibull(1.5, 14), stats.weibull_min(1.5, scale=3)
    return rs.fit("y ~ 1", {"y": np.minimum(times, 3.5)}, "weibull", event=times < 3.5, censoring="time"), law


def clusters(sizes, sd):
    cluster = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        y = rng.normal(0, sd, len(sizes))[cluster] + rng.normal(size=len(cluster))
        return rs.fit("y ~ 1 + (1 | cluster)", {"y": y, "cluster": cluster}), stats.norm(0, np.hypot(sd, 1))

    return draw


def studies(count, tau):
    variances = np.geomspace(0.02, 0.3, count)
    return lambda rng: (
        rs.fit("y ~ 1", {"y": rng.normal(0, np.sqrt(variances + tau**2))}, variances=variances),
        stats.norm(0, tau),
    )


def share(x):
    mean = special.expit(x)
    return stats.beta(10 * mean, 10 * (1 - mean))


PREDICTIONS = {
    "Weibull line, 7 rows": regression("weibull", 7, lambda x: stats.weibull_min(2, scale=np.exp(x))),
    "Weibull, 14 units, 28% censored": censored,
    "Gamma line, 8 rows": regression("gamma", 8, lambda x: stats.gamma(2, scale=np.exp(x))),
    "Beta line, 10 rows": regression("beta", 10, share),
    "Inverse Gaussian line, 10 rows": regression(
        "inverse_gaussian", 10, lambda x: stats.invgauss(np.exp(x / 2) / 4, scale=4), link="log"
    ),
    "Poisson line, 6 rows": regression("poisson", 6, lambda x: stats.poisson(np.exp(1.5 + x))),
    "New cluster, after 6 unequal ones, ICC 0.5": clusters([2, 7, 3, 5, 9, 4], 1.0),
    "New cluster, after 6 unequal ones, ICC 0.1": clusters([2, 7, 3, 5, 9, 4], 1 / 3),
    "New study, after 6, tau 0.6": studies(6, 0.6),
    "New study, after 10, tau 0.25": studies(10, 0.25),
}


def arms(family, count, size, law, **options):
    labels = np.repeat(np.arange(count), size)
    return lambda rng: rs.fit("y ~ C(arm)", {"arm": labels, "y": law.rvs(len(labels), rng)}, family, **options)


def cluster_trial(rng):
    cluster = np.repeat(np.arange(12), [3, 6, 4, 8, 5, 2, 7, 4, 3, 6, 5, 4])
    y = rng.normal(size=12)[cluster] + rng.normal(size=len(cluster))
    return rs.fit("y ~ C(arm) + (1 | cluster)", {"y": y, "cluster": cluster, "arm": cluster % 4})


PAIRS = {
    "Gamma, 5 arms of 3": arms("gamma", 5, 3, stats.gamma(2)),
    "Weibull, 4 arms of 4": arms("weibull", 4, 4, stats.weibull_min(1.5)),
    "Binomial, 4 arms of 25": arms("binomial", 4, 1, stats.binom(25, 0.35), trials=25),
    "12 unequal clusters in 4 arms": cluster_trial,
}


def misses(draw, rng):
    fit, law = draw(rng)
    _, lower, upper = fit.predict({"x": 1.0}, "prediction").iloc[0]
    return law.cdf(np.nextafter(lower, -np.inf)), law.sf(upper)


def covers(draw, rng):
    """Whether Wald's limits all hold 0, and whether the default's do."""
    fit = draw(rng)
    wald = fit.pairwise("arm", method="wald").table
    likeliest = " - ".join(f"`C(arm)[T.{arm}]`" for arm in wald["pvalue"].idxmin().split(" - ") if arm != "0")
    # Each of these limits is at 98.5% or more, so the rest of the work is spared if the likeliest miss is far off.
    is_safe = fit.infer(likeliest).test(0).pvalue > 0.03
    return wald["pvalue"].min() > 0.05, is_safe or all(0 in row.limits for row in fit.pairwise("arm").rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the designs whose names hold one of these")
    parser.add_argument("--replicates", type=int, default=400, help="for prediction; comparisons get five times more")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    def chosen(designs):
        return [pair for pair in designs.items() if not options.names or any(part in pair[0] for part in options.names)]

    print("| Design | Below the limits | Above |\n|---|---|---|")
    for name, draw in chosen(PREDICTIONS):
        rng = np.random.default_rng(options.seed)
        tails = 100 * np.array([misses(draw, rng) for _ in range(options.replicates)])
        cells = [f"{mean:.1f} ({error:.1f})" for mean, error in zip(tails.mean(0), stats.sem(tails))]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\n| Design | Wald | Default |\n|---|---|---|")
    for name, draw in chosen(PAIRS):
        rng = np.random.default_rng(options.seed)
        held = np.array([covers(draw, rng) for _ in range(5 * options.replicates)])
        rates = [f"{100 * rate:.1f}" for rate in held.mean(0)]
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
