"""Censored lifetimes: R's numbers, exact answers, and simulators that keep the censoring scheme."""

import numpy as np
import pytest
from scipy import stats

import rootstar as rs
from rootstar.curve.point import Point
from rootstar.methods import named
from rootstar.methods.default import auto
from rootstar.numerics import quietly
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile

BEARINGS = {"hours": [212, 389, 540, 701] + [701] * 16, "failed": [1] * 4 + [0] * 16}
B10 = rs.quantile_at(0.1)
# From R's survreg: the coefficient of log(wbc), its standard error, and the log-likelihood.
SURVREG = {
    "weibull": ([-0.4248828, 0.1891955, -102.5578], [-0.5020794, 0.2527402, -46.71094]),
    "lognormal": ([-0.6905672, 0.2057493, -100.0025], [-0.6957134, 0.2862329, -45.87891]),
    "loglogistic": ([-0.7414035, 0.2328616, -100.3583], [-0.7613782, 0.3015529, -45.81718]),
    "exponential": ([-0.3568731, 0.1431594, -103.4104], [-0.3517738, 0.1438936, -48.3228]),
}


def ends(limits):
    return [limits.lower, limits.upper]


def simulated_ends(fit, size=300):
    with quietly():
        batch = fit.model.sampling.simulate(fit.estimate.best.theta[0], size, np.random.default_rng(0))
    return np.exp(batch.response[0]), np.exp(batch.response[1])


@pytest.mark.parametrize("family", SURVREG)
def test_agrees_with_survreg(family):
    data = rs.datasets.leukaemia()
    visit = 10 * np.ceil(data.time / 10)
    stopped = data.assign(time=data.time.clip(upper=60), died=data.time < 60)
    inspected = data.assign(time=(visit - 10).clip(upper=60), visit=visit.where(visit <= 60))
    for frame, options, expected in zip((stopped, inspected), ({"event": "died"}, {"upper": "visit"}), SURVREG[family]):
        fit = rs.fit("time ~ log(wbc) + ag", frame, family=family, **options)
        slope = fit.infer("log(wbc)")
        assert [slope.estimate, slope.standard_error, fit.loglik] == pytest.approx(expected, rel=2e-6)


def test_exponential_stopped_at_a_failure_has_chi_square_limits():
    mean = rs.fit("hours ~ 1", BEARINGS, family="exponential", event="failed").infer(rs.mean_at({}))
    assert ends(mean.interval()) == pytest.approx(
        2 * sum(BEARINGS["hours"]) / stats.chi2(8).isf([0.025, 0.975]), rel=2e-3
    )


def test_exponential_with_no_failures_has_the_mid_p_limit():
    mean = rs.fit("t ~ 1", {"t": [10, 20, 30]}, family="exponential", event=[0, 0, 0]).infer(rs.mean_at({}))
    assert ends(mean.interval()) == pytest.approx([60 / -np.log(0.05), np.inf], rel=1e-3)


def test_one_inspection_of_each_unit_is_a_binary_regression():
    times, failed = np.arange(1.0, 13), np.array([0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1])
    data = {"lower": times * (1 - failed), "upper": np.where(failed, times, np.inf), "t": times, "failed": failed}
    median = rs.fit("lower ~ 1", data, family="lognormal", upper="upper").infer("Intercept")
    probit = rs.fit("failed ~ log(t)", data, family="binomial", link="probit").infer("-Intercept / `log(t)`")
    assert median.test(1.3, method="rstar").statistic == pytest.approx(probit.test(1.3, method="rstar").statistic)


@pytest.mark.parametrize(("censoring", "wald_too_high"), [("failures", 0.21), ("time", 0.14)])
def test_tail_errors_of_b10(censoring, wald_too_high):
    fit, size = rs.fit("hours ~ 1", BEARINGS, family="weibull", event="failed", censoring=censoring), 2000
    theta, interest = fit.estimate.best.theta, fit.infer(B10).interest
    with quietly():
        batch = fit.model.sampling.simulate(theta[0], size, np.random.default_rng(0))
        batch = batch.take(np.flatnonzero((batch.response[1] < np.inf).any(1)))
        point = Point(Profile(estimate(batch), interest), np.repeat(interest.position(theta), len(batch.response[0])))
        wald, default = named.wald(point).values, auto(point).values
    assert np.isfinite(default).all()
    assert np.mean(wald > 1.645) == pytest.approx(wald_too_high, abs=0.025)
    assert [np.mean(default > 1.645), np.mean(default < -1.645)] == pytest.approx([0.05, 0.05], abs=0.015)


@pytest.mark.parametrize(
    ("censored", "assumed"), [([701] * 16, "set number"), ([800] * 16, "times set"), ([300, 701] * 8, "times set")]
)
def test_the_scheme_is_read_from_the_data(censored, assumed):
    fit = rs.fit("hours ~ 1", {**BEARINGS, "hours": [212, 389, 540, 701, *censored]}, family="weibull", event="failed")
    assert assumed in fit.notes[0].split(". ")[1]


def test_simulated_tests_stop_at_the_same_failures():
    data = {"t": [1, 2, 2, 2, 3, 4, 5, 5], "failed": [1, 1, 0, 0, 1, 1, 1, 0]}
    lower, upper = simulated_ends(rs.fit("t ~ 1", data, family="weibull", event="failed", censoring="failures"))
    failures, removed = np.sort(upper)[:, :5], np.sort(lower[upper == np.inf].reshape(-1, 3))
    assert (removed == failures[:, [1, 1, 4]]).all()


def test_simulated_units_keep_their_own_censoring_times():
    data = {"t": [1, 2, 3, 4, 5, 6], "failed": [1, 0, 1, 0, 1, 0]}
    lower, upper = simulated_ends(rs.fit("t ~ 1", data, family="lognormal", event="failed"))
    assert lower.max(0) == pytest.approx([6, 2, 6, 4, 6, 6])
    assert ((lower == upper) | (upper == np.inf)).all()


def test_simulated_inspections_follow_the_timetable():
    data = {"t": [0, 6, 6, 24, 168, 168], "u": [6, 24, 24, 168, None, None]}
    lower, upper = simulated_ends(rs.fit("t ~ 1", data, family="weibull", upper="u"))
    assert set(zip(lower.round(6).flat, upper.round(6).flat)) == {(0, 6), (6, 24), (24, 168), (168, np.inf)}


def test_simulated_irregular_inspections_include_each_rows_own():
    data = {"t": [0, 1, 2.5, 3, 4.2, 6], "u": [2, 3.5, 4, 7, 5, np.inf]}
    lower, upper = simulated_ends(rs.fit("t ~ 1", data, family="weibull", upper="u"), 3000)
    assert (np.isclose(lower, data["t"]) & np.isclose(upper, data["u"])).any(0).all()


def test_the_unit_of_time_does_not_matter():
    seconds = {**BEARINGS, "hours": np.multiply(BEARINGS["hours"], 3.6e9)}
    plain, wild = (
        ends(rs.fit("hours ~ 1", data, family="weibull", event="failed", censoring="time").infer(B10).interval())
        for data in (BEARINGS, seconds)
    )
    assert np.divide(wild, 3.6e9) == pytest.approx(plain, rel=1e-5)


def test_a_loglogistic_mean_may_be_infinite():
    fit = rs.fit("t ~ 1", {"t": [0.5, 1, 5, 9, 7, 2]}, family="loglogistic")
    assert fit.infer("sigma").interval().upper > 1
    assert fit.infer(rs.mean_at({})).interval().upper == np.inf


def test_inspections_that_barely_bound_sigma_give_an_open_interval():
    data = {"t": [1, 0, 3, 4, 0, 0, 7, 0], "u": [None, 2, None, None, 5, 6, None, 8]}
    fit = rs.fit("t ~ 1", data, family="weibull", upper="u")
    assert ends(fit.infer("Intercept").interval(method="profile")) == [-np.inf, np.inf]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, 0, 3], {}, "row 2 has 0"),
        ([1, 2, 3], {"event": [1, 2, 2]}, "status == CODE"),
        ([1, 2, 3], {"event": [0, 0, 0]}, "No unit failed"),
        ([1, 2, 3], {"event": [0, 0, 1]}, "every failure exactly"),
        ([3, 3, 3], {"event": [0, 0, 1]}, "every failure exactly"),
        ([1, 2, 3], {"upper": [1, 1, 3]}, "below the response"),
        ([0, 5, 5], {"upper": [5, np.inf, np.inf]}, "at the same time"),
        ([1, 2, 3], {"upper": [2, 3, 3], "censoring": "failures"}, "exact time"),
        ([1, 2, 3], {"upper": [1, 2, 3], "event": [1, 1, 1]}, "not both"),
    ],
)
def test_refusals_name_the_cause(times, options, message):
    with pytest.raises(rs.RootstarError, match=message):
        rs.fit("t ~ 1", {"t": times}, family="weibull", **options)
