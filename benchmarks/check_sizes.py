"""How often each check rejects a true model, and a false one.

    python benchmarks/check_sizes.py [DATA_SETS [SEED [NAME ...]]]

Every data set has covariates of its own, and is drawn here and not by rootstar. A small design's checks get 199
replicates, which costs a little power and no accuracy of size. A large one's get the 30 that they have by default.
"""

import sys
from collections import Counter

import numpy as np
from scipy.special import expit

import rootstar as rs


def assay(rng, is_false):
    x = np.linspace(-2, 2, 8) + rng.uniform(-0.5, 0.5)
    p = expit(1.1 * x)
    y = rng.binomial(15, rng.beta(6 * p, 6 * (1 - p)) if is_false else p)
    return rs.fit("y ~ x", {"x": x, "y": y}, family="binomial", trials=15)


def counts(rng, is_false, n=25):
    x = rng.normal(size=n)
    y = rng.poisson(np.exp(1 + x / 2)) * (rng.random(n) > 0.25 * is_false * (25 / n) ** 0.5)
    return rs.fit("y ~ x", {"x": x, "y": y}, family="poisson")


def negative_binomial(rng, is_false):
    x = rng.normal(size=40)
    y = rng.poisson(np.exp(2 + x / 2) * rng.gamma(3, 1 / 3, 40)) * (rng.random(40) > 0.2 * is_false)
    return rs.fit("y ~ x", {"x": x, "y": y}, family="negative_binomial")


def binary(rng, is_false):
    x = rng.normal(size=60)
    return rs.fit("y ~ x", {"x": x, "y": rng.logistic(size=60) < x + is_false * (x**2 - 1)}, family="binomial")


def line(rng, is_false, n=20):
    x = rng.uniform(size=n)
    errors = rng.gamma(n / 20, size=n) / (n / 20) ** 0.5 if is_false else rng.normal(size=n)
    return rs.fit("y ~ x", {"x": x, "y": 4 * x + errors})


def curve(rng, is_false):
    dose = np.repeat(rng.uniform(0.7, 1.4) * 2.0 ** np.arange(-3, 4), 2)
    y = 10 * expit(1.5 * np.log(dose)) + rng.normal(0, 0.4, 14) + 1.5 * is_false * (np.arange(14) // 2 == 1)
    return rs.fit("y ~ log_logistic(dose)", {"dose": dose, "y": y})


def gamma(rng, is_false):
    x = rng.uniform(-1, 1, 25)
    shape = 6 * np.exp(-2 * x * is_false)
    return rs.fit("y ~ x", {"x": x, "y": rng.gamma(shape, np.exp(x) / shape)}, family="gamma")


def life_test(rng, is_false):
    x = rng.uniform(-1, 1, 30)
    t = np.exp(x / 2) * (rng.lognormal(-0.3, 0.6, 30) if is_false else rng.weibull(2, 30))
    return rs.fit("t ~ x", {"x": x, "t": np.minimum(t, 1.3), "e": t < 1.3}, family="weibull", event="e")


def cox(rng, is_false, n=40):
    arm = np.arange(n) % 2
    t = rng.exponential(np.exp(-arm / 2)) ** (1 + is_false * arm * 1.5 * (40 / n) ** 0.5)
    end = rng.uniform(0, 4, n)
    data = {"arm": arm, "x": rng.normal(size=n), "t": np.minimum(t, end), "e": t < end}
    return rs.fit("t ~ arm + x", data, family="cox", event="e")


def ordinal(rng, is_false):
    arm = np.arange(50) % 2
    latent = arm + rng.logistic(size=50) * (1 + 2 * is_false * arm)
    return rs.fit("y ~ arm", {"arm": arm, "y": np.searchsorted([-0.7, 0.5, 1.7], latent)}, family="ordinal")


def matched(rng, is_false):
    stratum, x = np.arange(30) // 3, rng.normal(size=30)
    eta = rng.normal(size=10)[stratum] + x / 2 + is_false * rng.normal(0, 0.8, 30)
    data = {"s": stratum, "x": x, "y": rng.binomial(10, expit(eta))}
    return rs.fit("y ~ x", data, family="binomial", trials=10, strata="s")


def meta_analysis(rng, is_false):
    v = rng.uniform(0.05, 0.5, 10)
    return rs.fit("y ~ 1", {"v": v, "y": rng.normal(0, np.sqrt(v + 0.3 * is_false))}, variances="v")


def mixed(rng, is_false):
    g, x = np.arange(30) // 5, rng.normal(size=30)
    y = x + rng.normal(size=6)[g] + rng.normal(size=30) + 5 * is_false * (np.arange(30) == 7)
    return rs.fit("y ~ x + (1 | g)", {"g": g, "x": x, "y": y})


def series(rng, is_false):
    errors = rng.standard_t(2, 60) if is_false else rng.normal(size=60)
    for step in range(1, 60):
        errors[step] += 0.5 * errors[step - 1]
    return rs.fit("y ~ x", {"x": np.arange(30), "y": errors[30:] + np.arange(30) / 10}, correlation="ar1")


def clustered_counts(rng, is_false):
    g, x = np.arange(40) // 4, rng.normal(size=40)
    y = rng.poisson(np.exp(1.5 + x / 3 + rng.normal(0, 0.5, 10)[g] + is_false * rng.normal(0, 0.4, 40)))
    return rs.fit("y ~ x + (1 | g)", {"g": g, "x": x, "y": y}, family="poisson")


# Each with the check that is meant to see its fault, and the replicates.
DESIGNS = {
    "assay": (assay, "dispersion", 199),
    "counts": (counts, "zeros", 199),
    "negative binomial": (negative_binomial, "zeros", 199),
    "binary": (binary, "curvature", 199),
    "line": (line, "distribution", 199),
    "curve": (curve, "lack of fit", 199),
    "gamma": (gamma, "dispersion", 199),
    "life test": (life_test, "distribution", 199),
    "cox": (cox, "proportional hazards", 199),
    "ordinal": (ordinal, "proportional odds", 199),
    "matched": (matched, "dispersion", 199),
    "meta-analysis": (meta_analysis, "heterogeneity", 199),
    "mixed": (mixed, "outliers", 199),
    "series": (series, "outliers", 199),
    "clustered counts": (clustered_counts, "dispersion", 199),
    "many counts": (lambda rng, is_false: counts(rng, is_false, 2500), "zeros", 30),
    "long line": (lambda rng, is_false: line(rng, is_false, 2500), "distribution", 30),
    "large cox": (lambda rng, is_false: cox(rng, is_false, 2500), "proportional hazards", 30),
}


def rates(design, is_false, count, replicates, rng):
    """The percentage of data sets in which each check has p <= 0.05, and in which the verdict is withheld."""
    rejected, fitted = Counter(), 0
    for _ in range(count):
        try:
            fit = design(rng, is_false)
        except rs.RootstarError:
            continue
        fitted += 1
        rejected.update({row.check.name: int(row.pvalue <= 0.05) for row in fit.check(replicates, rng).outcomes})
        rejected["verdict"] += bool(fit.misfit)
    return {name: 100 * total / fitted for name, total in rejected.items()}


def main(count=1000, seed=2027, *names):
    for index, (name, (design, target, replicates)) in enumerate(DESIGNS.items()):
        if name in names or not names:
            rng = np.random.default_rng([int(seed), index])
            size, power = (rates(design, false, int(count) // (1 + 3 * false), replicates, rng) for false in (0, 1))
            sizes = ", ".join(f"{check} {rate:.1f}" for check, rate in size.items())
            print(
                f"{name}: size {sizes}; power {target} {power[target]:.0f}, verdict {power['verdict']:.0f}", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
