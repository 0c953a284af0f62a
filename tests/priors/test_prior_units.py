"""A change of units changes no posterior, once the prior's own numbers are given in the new units."""

import numpy as np
import pytest
from scipy import stats

import rootstar as rs

RNG = np.random.default_rng(4)
X, Z, G = np.linspace(0, 1, 16), RNG.normal(size=16), np.arange(16) % 4
Y = 2 + X + 0.2 * Z + np.array([0, 0.7, -0.4, 0.3])[G] + RNG.normal(0, 0.3, 16)
COUNTS = RNG.poisson(Y)
ACROSS, UP = 1e-3, 400.0
# The formula, the options, and whether the slopes have the units of the response.
MODELS = {
    "normal": ("y ~ x + z", {}, True),
    "t errors": ("y ~ x + z", {"family": "student_t", "df": 4}, True),
    "logistic errors": ("y ~ x + z", {"family": "logistic_errors"}, True),
    "gamma": ("y ~ x + z", {"family": "gamma", "link": "log"}, False),
    "censored": ("y ~ x + z", {"family": "weibull", "event": G > 0}, False),
    "counts": ("k ~ x + z", {"family": "poisson"}, False),
    "conditional": ("k ~ x + z", {"family": "poisson", "strata": "g"}, False),
    "cox": ("y ~ x + z", {"family": "cox", "event": G > 0}, False),
    "ordinal": ("g ~ x + z", {"family": "ordinal"}, False),
    "dispersion": ("y ~ x + z", {"dispersion": "~ x"}, True),
    "mixed": ("y ~ x + z + (1 | g)", {}, True),
}
BOTH = ["x", "z"]
PRIORS = {
    "flat": lambda unit: "flat",
    "jeffreys": lambda unit: "jeffreys",
    "matching": lambda unit: "matching",
    "weakly_informative": lambda unit: rs.priors.weakly_informative(0.3),
    "on_interest": lambda unit: rs.priors.on_interest(stats.laplace(0, unit)),
    "normal": lambda unit: rs.priors.normal(BOTH, unit),
    "common_mean": lambda unit: rs.priors.common_mean(BOTH, unit),
    "gamma_precision": lambda unit: rs.priors.gamma_precision(BOTH, 2, unit**-2),
    "hierarchical": lambda unit: rs.priors.hierarchical(BOTH, 2, unit**-2),
}


def data(across, up):
    return {"x": across * X, "z": across * Z, "g": G, "k": COUNTS, "y": up * Y}


def check(plain, scaled, prior, unit):
    limits = scaled.infer("x").posterior(prior(unit)).ppf([0.025, 0.975])
    assert plain.infer("x").posterior(prior(1.0)).cdf(limits / unit) == pytest.approx([0.025, 0.975], abs=0.001)


@pytest.mark.parametrize("model", MODELS)
def test_units_of_a_regression(model):
    formula, options, has_units = MODELS[model]
    fits = [rs.fit(formula, data(*units), **options) for units in ((1, 1), (ACROSS, UP))]
    priors = PRIORS | ({"log_flat": lambda unit: rs.priors.log_flat("sigma")} if "sigma" in fits[0].names else {})
    for prior in priors.values():
        check(*fits, prior, (UP if has_units else 1) / ACROSS)


def nonlinear(across, up):
    columns = {"u": across * X, "v": across * Z, "y": up * Y}
    start = {"a": 2 * up, "x": up / across, "z": 0.2 * up / across}
    return rs.fit("y ~ sqrt((a + x * u)**2 + (z * v)**2) + z * v", columns, start=start)


def written(across, up):
    start = {"a": 2 * up, "x": up / across, "z": 0.2 * up / across}
    return rs.fit_distribution(
        lambda p: stats.norm(p["a"] + across * (p["x"] * X + p["z"] * Z), 0.5 * up), up * Y, start
    )


@pytest.mark.parametrize("fit", [nonlinear, written])
def test_units_of_a_model_without_columns(fit):
    fits = fit(1, 1), fit(ACROSS, UP)
    for name in PRIORS.keys() - {"weakly_informative"}:
        check(*fits, PRIORS[name], UP / ACROSS)
