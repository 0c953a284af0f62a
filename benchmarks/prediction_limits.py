"""How often prediction limits and simultaneous limits miss on small designs, as tables for the manual.

    python benchmarks/prediction_limits.py [--replicates 400] [--seed 1] [name ...]

The true law of the new response is known, so each data set gives the exact chance of a miss on each side.
"""

import argparse

import numpy as np
from scipy import special, stats

import rootstar as rs
from rootstar.curve.point import Point
from rootstar.methods.joint_limits import largest_of
from rootstar.methods.subject import Subject, method_named
from rootstar.optimum.profile import Profile
from rootstar.questions.pairwise import contrasts
from rootstar.simulation.samples import Samples, scored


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


def arms(family, sizes, intercept, at=(), effects=0.0, **options):
    """Each arm's predictor exceeds that of the one before by `effects`."""
    labels = np.repeat(list("ABCDEF")[: len(sizes)], sizes)
    truth = {f"arm[T.{label}]": effects * rank for rank, label in enumerate(np.unique(labels)) if rank}
    return rs.plan("~ arm", {"arm": labels}, family, at={"Intercept": intercept, **truth, **dict(at)}, **options)


def cluster_trial(sizes, count, sd):
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    data = {"cluster": cluster, "arm": np.array(list("ABCD"))[cluster % count]}
    truth = {"Intercept": 0, "sigma": 1, "sd_cluster": sd} | {f"arm[T.{label}]": 0 for label in "BCD"[: count - 1]}
    return rs.plan("~ arm + (1 | cluster)", data, at=truth)


UNEQUAL = [3, 6, 4, 8, 5, 2, 7, 4, 3, 6, 5, 4]
PAIRS = {
    "Gamma, 5 arms of 3": lambda: arms("gamma", [3] * 5, 0, {"shape": 2}),
    "Weibull, 4 arms of 4": lambda: arms("weibull", [4] * 4, 0, {"sigma": 0.7}),
    "Binomial, 4 arms of 25": lambda: arms("binomial", [1] * 4, special.logit(0.35), trials=25),
    "Binomial, arms of 14, 18, 22 and 17": lambda: arms("binomial", [1] * 4, -1, (), 0.5, trials=[14, 18, 22, 17]),
    "Poisson, 3 arms, 6 to 11 events": lambda: arms("poisson", [1] * 3, np.log(6), (), 0.3),
    "12 unequal clusters in 4 arms, ICC 0.5": lambda: cluster_trial(UNEQUAL, 4, 1),
    "12 unequal clusters in 4 arms, ICC 0.1": lambda: cluster_trial(UNEQUAL, 4, 1 / 3),
    "9 unequal clusters in 3 arms, ICC 0.3": lambda: cluster_trial([12, 3, 7, 4, 9, 15, 6, 5, 2], 3, 0.65),
}


def misses(draw, rng):
    fit, law = draw(rng)
    _, lower, upper = fit.predict({"x": 1.0}, "prediction").iloc[0]
    return law.cdf(np.nextafter(lower, -np.inf)), law.sf(upper)


def score(fitted, interest, truth, method):
    """At the truth. Where r is under 1.9 no pair can miss, and r stands in for the default's dearer score."""
    point = Point(Profile(fitted, interest), truth.repeat(len(fitted)))
    values = scored(point, [method_named("profile" if method == "auto" else method)])[0].values
    if method == "auto" and (rows := np.flatnonzero(~(np.abs(values) < 1.9))).size:
        point = Point(Profile(fitted.take(rows), interest), truth.repeat(len(rows)))
        values[rows] = scored(point, [method_named(method)])[0].values
    return values


def covers(plan, replicates, seed):
    """How often Wald's limits all hold their true values, and how often the default's do."""
    plan = plan._pilot
    interests = contrasts(plan.estimate, plan.design, "arm", None, None)[0]
    samples, held = Samples.of(plan.model, interests[0], plan.estimate.best.theta[0], replicates, seed, exact=False), []
    for first in range(0, replicates, samples.block):
        fitted = samples.point(range(first, min(first + samples.block, replicates))).profile.estimate
        for method in "wald", "auto":
            scores = np.abs([score(fitted, each, each.position(samples.theta[None]), method) for each in interests])
            for row, pvalue in enumerate(2 * special.ndtr(-np.fmax.reduce(scores))):
                # The adjustment is a factor from 1 to the number of pairs, so it seldom needs to be worked out.
                if 0.05 / len(interests) < pvalue < 0.05:
                    one = fitted.take(np.array([row]))
                    pvalue = largest_of([Subject(one, each) for each in interests], method).adjusted(pvalue)
                else:
                    pvalue = float(pvalue >= 0.05)
                held.append((method == "auto", pvalue > 0.05))
    is_default, held = np.transpose(held)
    return held[~is_default].mean(), held[is_default].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the designs whose names hold one of these")
    parser.add_argument("--replicates", type=int, default=400, help="for prediction; comparisons get 20 times more")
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
    for name, plan in chosen(PAIRS):
        with np.errstate(all="ignore"):
            rates = [f"{100 * rate:.1f}" for rate in covers(plan(), 20 * options.replicates, options.seed)]
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
