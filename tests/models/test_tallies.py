"""Counted rows are simulated as counts, with the law of the units that they stand for."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs
from rootstar.optimum.estimate import estimate

COUNTS = {"y": [0, 1, 2, 3, 5] * 2, "x": [0] * 5 + [1] * 5, "n": [600, 300, 180, 90, 30, 500, 300, 200, 120, 60]}
LIVES = {"y": [2, 5, 7, 9, 10, 3, 4, 8, 12], "x": [0] * 5 + [1] * 4, "n": [3, 4, 3, 5, 400, 6, 4, 5, 200]}
LIVES |= {"e": [1, 1, 1, 1, 0, 1, 1, 1, 0], "late": [0, 1, 0, 1, 1, 0, 1, 2, 2]}
VISITS = {"y": [0, 4, 8, 12] * 2, "up": [4, 8, 12, np.inf] * 2, "x": [0] * 4 + [1] * 4, "n": [9, 20, 30, 300] * 2}
CASES = [
    (COUNTS, {"family": "negative_binomial"}),
    (COUNTS, {"family": "negative_binomial", "dispersion": "~ x"}),
    (COUNTS, {"family": "poisson", "zero_inflation": "~ 1"}),
    (COUNTS, {"family": "beta_binomial", "trials": 5}),
    (LIVES, {"family": "weibull", "event": "e"}),
    (LIVES, {"family": "exponential", "event": "e", "entry": "late"}),
    (VISITS, {"family": "lognormal", "upper": "up"}),
]


@pytest.mark.parametrize(("data", "options"), CASES)
def test_tallies_have_the_law_of_single_draws(data, options):
    fit = rs.fit("y ~ x", data, frequencies="n", **options)
    theta, rng = fit.estimate.best.theta.repeat(200, 0), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        tallied = fit.model.sampling.simulate(theta[0], 200, rng)
    single = fit.model.frequencies.repeated().sampling.simulate(theta[0], 200, np.random.default_rng(1))
    assert tallied.response[0].shape[1] < fit.nobs / 4
    assert (tallied.frequencies.counts.sum(1) == fit.nobs).all()
    with np.errstate(all="ignore"):
        ours, theirs = (estimate(model, theta).best.theta for model in (tallied, single))
        assert estimate(tallied.take(np.array([7]))).best.theta[0] == approx(ours[7], abs=1e-4)
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 0.002


def test_millions_of_survivors_are_one_row_in_a_study():
    data = {"t": [2, 5, 7, 8, 9, 9.5, 10], "e": [1] * 6 + [0], "n": [2] * 6 + [2_000_000_000]}
    fit = rs.fit("t ~ 1", data, "weibull", event="e", frequencies="n")
    assert fit.infer("sigma").coverage("auto", replicates=400).table["coverage"].item() == approx(0.95, abs=0.035)


def test_a_draw_for_each_of_millions_is_refused_and_prediction_does_without():
    fit = rs.fit("y ~ 1", {"y": [1.0, 2, 3, 5], "n": [10**6] * 4}, "gamma", frequencies="n")
    with pytest.raises(rs.NotAvailableError, match="limit is 1,000,000"):
        fit.infer("shape").coverage()
    shape = fit.params["shape"]
    limits = stats.gamma.ppf([0.025, 0.975], shape, scale=2.75 / shape)
    assert fit.predict({}, "prediction").iloc[0, 1:].tolist() == approx(limits, rel=3e-3)
