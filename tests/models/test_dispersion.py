import numpy as np
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs
from rootstar.numerics import differences, quietly

RNG = np.random.default_rng(4)
G = np.repeat(["a", "b"], 20)
SHARE = np.where(G == "a", RNG.beta(6, 6, 40), RNG.beta(2, 3, 40))
RESPONSES = {
    "normal": (SHARE, "sigma", {}),
    "gamma": (SHARE, "shape", {}),
    "beta": (SHARE, "precision", {}),
    "student_t": (SHARE, "sigma", {"df": 5}),
    "weibull": (SHARE, "sigma", {}),
    **dict.fromkeys(("logistic_errors", "gumbel", "huber", "cauchy", "lognormal", "loglogistic"), (SHARE, "sigma", {})),
    "inverse_gaussian": (SHARE, "shape", {}),
    "negative_binomial": (RNG.poisson(60 * SHARE), "alpha", {}),
    "beta_binomial": (RNG.binomial(30, SHARE), "precision", {"trials": 30}),
}


@pytest.mark.parametrize("family", RESPONSES)
def test_a_dispersion_for_each_group_is_a_fit_for_each_group(family):
    y, name, options = RESPONSES[family]
    fit = rs.fit("y ~ g", {"y": y, "g": G}, family=family, dispersion="~ g", **options)
    a, b = (rs.fit("y ~ 1", {"y": y[level == G]}, family=family, **options) for level in "ab")
    assert fit.loglik == approx(a.loglik + b.loglik, abs=1e-6)
    assert np.exp(fit.params["dispersion[g[T.b]]"]) == approx(b.params[name] / a.params[name], rel=1e-4)
    joint = fit.infer("exp(dispersion[Intercept])").interval(method="rstar")
    assert list(joint) == approx(list(a.infer(name).interval(method="rstar")), rel=2e-3)


@pytest.mark.parametrize("family", sorted({*RESPONSES, "gev"} - {"huber"}))
def test_derivatives_with_a_dispersion_formula(family):
    y, _, options = RESPONSES.get(family, (SHARE**2, "", {}))
    fit = rs.fit("y ~ g", {"y": y, "g": G, "x": np.linspace(0, 1, 40)}, family=family, dispersion="~ x", **options)
    theta = fit.estimate.best.theta + 0.02
    with quietly():
        steps = np.full(theta.shape[1], 1e-3)
        _, score, hessian = differences.hessian(lambda t: fit.model.loglik(t[:, 0])[:, None], theta, steps)
        _, exact_score, information = fit.model.derivatives(theta)
    assert exact_score == approx(score, abs=1e-5) and information == approx(-hessian, abs=1e-4)


@pytest.mark.parametrize("family", ["normal", "gamma", "weibull", "cauchy"])
@pytest.mark.parametrize(("last", "rows"), [([4], "row 7 "), ([4, 4], "rows 7, 8 ")])
def test_a_group_with_no_spread_is_named(family, last, rows):
    data = {"y": [1, 2, 4, 3, 5, 9, *last], "g": list("aaabbb") + ["c"] * len(last)}
    with pytest.raises(rs.FitError, match=rows):
        rs.fit("y ~ g", data, family=family, dispersion="~ g")


def test_one_positive_count_still_gets_limits():
    data = {"y": [0, 0, 0, 0, 0, 0, 20, 0], "x": [-1.32, -0.25, 0.42, 1.14, 0.11, -0.55, -0.78, 0.75]}
    slope = rs.fit("y ~ x", data, family="negative_binomial").infer("x")
    assert slope.interval().lower < slope.estimate < 0 < slope.interval().upper


def test_a_ratio_of_variances_has_the_f_limits():
    a, b = SHARE[:7], SHARE[20:26]
    fit = rs.fit("y ~ g", {"y": [*a, *b], "g": ["a"] * 7 + ["b"] * 6}, dispersion="~ g")
    ratios = np.array(list(fit.infer("exp(2 * dispersion[g[T.b]])").interval()))
    assert stats.f(5, 6).sf(b.var(ddof=1) / a.var(ddof=1) / ratios) == approx([0.025, 0.975], abs=0.003)


def test_a_quantile_takes_its_own_group_s_scale_and_a_plan_takes_the_formula():
    fit = rs.fit("y ~ 1", {"y": SHARE, "g": G}, dispersion="~ g")
    level, first, change = fit.params.values()
    assert fit.infer(rs.mean_at()).estimate == approx(level)
    quantile = fit.infer(rs.quantile_at(0.9, {"g": "b"})).estimate
    assert quantile == approx(stats.norm(level, np.exp(first + change)).ppf(0.9))
    plan = rs.plan("~ 1", {"g": G}, dispersion="~ g", at=fit.params)
    assert plan.infer("Intercept").coverage("auto", replicates=2000).table["coverage"].iloc[0] == approx(
        0.95, abs=0.015
    )
