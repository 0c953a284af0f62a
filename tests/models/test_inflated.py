"""Counts with extra zeros."""

import functools
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import rootstar as rs
from rootstar.numerics import differences, quietly

X = np.linspace(-1, 1, 40)
Y = np.array([0, 3, 0, 1, 0, 0, 9, 2, 0, 4, 0, 0, 12, 2, 5, 0, 1, 7, 0, 3] * 2) + (X > 0.5) * 2
LAWS = {
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, alpha: stats.nbinom(1 / alpha, 1 / (1 + alpha * np.exp(eta))),
    "binomial": lambda eta: stats.binom(15, special.expit(eta)),
    "beta_binomial": lambda eta, k: stats.betabinom(15, k * special.expit(eta), k * special.expit(-eta)),
}
every_case = pytest.mark.parametrize("case", [(name, zeros) for name in LAWS for zeros in ("~ 1", "~ x")], ids=str)


@pytest.fixture(autouse=True)
def engine_is_quiet():
    with quietly():
        yield


@functools.cache
def fitted(name, zeros):
    trials = 15 if "binomial" in name and "negative" not in name else None
    return pickle.loads(pickle.dumps(rs.fit("y ~ x", {"y": Y, "x": X}, name, zero_inflation=zeros, trials=trials)))


def mixture(case, x):
    p = fitted(*case).params
    extra = special.expit(p["zero_inflation[Intercept]"] + p.get("zero_inflation[x]", 0) * x)
    return extra, LAWS[case[0]](p["Intercept"] + p["x"] * x, *(p[key] for key in ("alpha", "precision") if key in p))


@every_case
def test_the_likelihood_the_mean_and_the_cdf_are_a_mixtures(case):
    fit, (extra, law) = fitted(*case), mixture(case, X)
    assert fit.loglik == approx(np.log(extra * (Y == 0) + (1 - extra) * law.pmf(Y)).sum())
    assert fit.model.exact.counts is None
    extra, law = mixture(case, 0.3)
    scale = 15 if case[0] in ("binomial", "beta_binomial") else 1
    assert fit.infer(rs.mean_at({"x": 0.3})).estimate * scale == approx((1 - extra) * law.mean())

    def row(key):
        return fit.design.predictor_at({"x": 0.3}, key=None if key == "mean" else key)

    found = fit.model.prediction.cdf(row, {**fit.params, "trials": 15}, np.array([-1, 0, 4]))
    assert found == approx([0, *(extra + (1 - extra) * law.cdf([0, 4]))])


@every_case
def test_derivatives_simulator_and_expected_information_agree(case):
    model, theta, size = fitted(*case).model, fitted(*case).estimate.best.theta + 0.02, 4000
    _, score, hessian = differences.hessian(lambda t: model.loglik(t[:, 0])[:, None], theta, np.full(theta.size, 1e-4))
    assert model.derivatives(theta)[1] == approx(score, abs=1e-4)
    assert model.derivatives(theta)[2] == approx(-hessian, abs=1e-3, rel=1e-4)
    scores = model.sampling.simulate(theta[0], size, np.random.default_rng(0)).derivatives(theta.repeat(size, 0))[1]
    white = scores @ np.linalg.inv(np.linalg.cholesky(model.sampling.expected_information(theta)[0])).T
    assert white.mean(0) == approx(0, abs=4 / size**0.5) and np.cov(white.T) == approx(np.eye(theta.size), abs=0.12)


def test_with_no_extra_zeros_the_probability_is_0_and_has_an_upper_limit():
    data = {"y": [2, 1, 3, 0, 2, 4, 1, 2, 3, 1, 2, 5], "x": np.arange(12)}
    fit, plain = (rs.fit("y ~ x", data, "poisson", zero_inflation=zeros) for zeros in ("~ 1", None))
    assert fit.params == approx({**plain.params, "zero_inflation[Intercept]": -np.inf}, abs=1e-6)
    limits = fit.infer("expit(zero_inflation[Intercept])").interval()
    assert limits.lower == 0 and 0.1 < limits.upper < 0.4
    means = [list(each.infer(rs.mean_at({"x": 5})).interval()) for each in (fit, plain)]
    assert means[0] == approx(means[1], rel=0.1)


def test_with_large_counts_the_zeros_are_a_binomial():
    y = np.array([0] * 4 + [31, 44, 38, 52, 40, 47, 35, 41, 39, 45, 36])
    fit = rs.fit("y ~ 1", {"y": y}, "poisson", zero_inflation="~ 1")
    law = stats.binom(15, list(fit.infer("expit(zero_inflation[Intercept])").interval()))
    assert law.sf(4) + law.pmf(4) / 2 == approx([0.025, 0.975], abs=0.005)


def test_zeros_that_a_covariate_separates_leave_the_other_rows_their_fit():
    x, y = np.array([-9, -1.01, -1, 0, 0.5, 1, 2, 30]), np.array([0, 0, 9, 7, 12, 8, 10, 11])
    fit = rs.fit("y ~ 1", {"y": y, "x": x}, "poisson", zero_inflation="~ x")
    assert fit.params["Intercept"] == approx(np.log(9.5)) and fit.params["zero_inflation[x]"] == -np.inf


def test_a_chance_for_each_arm_that_may_near_0_leaves_the_limits_alone():
    at = {"Intercept": 1, "arm": 0.4, "zero_inflation[Intercept]": -1.5, "zero_inflation[arm]": 1}
    plan = rs.plan("~ arm", {"arm": np.arange(30) % 2}, "poisson", zero_inflation="~ arm", at=at)
    assert plan.infer("arm").coverage("auto", replicates=300).table["coverage"].iloc[0] == approx(0.95, abs=0.035)


def test_weights_count_rows():
    counted = rs.fit("y ~ x", {"y": Y, "x": X}, "poisson", zero_inflation="~ x", weights=2)
    assert counted.loglik == approx(2 * fitted("poisson", "~ x").loglik)


def test_many_rows_change_only_the_way_that_phi_is_summed():
    data = {"y": np.tile(Y, 13), "x": np.tile(X, 13)}
    many = rs.fit("y ~ x", data, "negative_binomial", zero_inflation="~ x").infer("x")
    few = rs.fit("y ~ x", {"y": Y, "x": X}, "negative_binomial", zero_inflation="~ x", frequencies=13).infer("x")
    assert list(many.interval(method="rstar")) == approx(
        list(few.interval(method="rstar")), abs=0.02 * few.standard_error
    )


def test_a_plan():
    at = {"Intercept": 1.5, "x": 0.3, "zero_inflation[Intercept]": -1}
    plan = rs.plan("~ x", {"x": X}, "poisson", zero_inflation="~ 1", at=at)
    assert plan.infer("x").coverage("auto", replicates=1000).table["coverage"].iloc[0] == approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        ([0, 0, 0], "poisson", "Every count is 0"),
        ([0, 1, 1], "binomial", "one trial"),
        ([1, 2, 3], "gamma", "no option"),
    ],
)
def test_refusals_name_the_cause(y, family, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit("y ~ 1", {"y": y}, family, zero_inflation="~ 1")
