"""Each rule of the default, on a case with a known answer that no later rule gives."""

import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

import rootstar as rs

TAILS = [0.025, 0.025]


def test_pivot_gives_students_limits():
    y = np.array([1.2, 0.4, 3.1, 0.9])
    limits = rs.fit("y ~ 1", {"y": y}).infer("Intercept").interval()
    assert limits.method == "exact"
    assert list(limits) == approx(stats.t.interval(0.95, 3, y.mean(), stats.sem(y)), rel=1e-6)


@pytest.mark.parametrize("continuity, share", [(False, 0.5), (True, 1)])
def test_a_table_gets_its_conditional_tails(continuity, share):
    fit = rs.fit("y ~ x", {"y": [2, 6], "n": [11, 9], "x": [0, 1]}, family="binomial", trials="n")
    low, high = (
        stats.nchypergeom_fisher(20, 9, 8, np.exp(end)) for end in fit.infer("x").interval(continuity=continuity)
    )
    assert [low.sf(6) + share * low.pmf(6), high.cdf(5) + share * high.pmf(6)] == approx(TAILS, abs=1e-5)


def test_strata_written_as_a_factor_are_conditioned_away():
    rng = np.random.default_rng(3)
    data = {"s": np.arange(60) // 2, "x": rng.normal(size=60), "z": rng.normal(size=60)}
    first = rng.random(30) < 1 / (1 + np.exp(data["x"][1::2] - data["x"][::2]))
    data["y"] = np.column_stack([first, ~first]).ravel().astype(int)
    limits = rs.fit("y ~ x + z + C(s)", data, family="binomial").infer("x").interval()
    # Given its total, a pair is one binary outcome on the differences.
    pairs = {"y": first.astype(int), **{name: data[name][::2] - data[name][1::2] for name in "xz"}}
    assert limits.method == "conditional_rstar"
    assert list(limits) == approx(
        list(rs.fit("y ~ 0 + x + z", pairs, family="binomial").infer("x").interval()), abs=1e-3
    )


def test_a_cauchy_location_gets_its_exact_conditional_tails():
    y = np.array([-0.9, 0.1, 0.4, 1.3, 2.2, 9.0])
    limits = rs.fit("y ~ 1", {"y": y}, family="cauchy").infer("Intercept").interval()
    mu, log_sigma = np.sinh(np.linspace(-6, 6, 2001)), np.linspace(-5, 6, 301)
    density = np.exp(stats.cauchy.logpdf(y[:, None, None], mu[:, None], np.exp(log_sigma)).sum(0)).sum(1)
    below = integrate.cumulative_trapezoid(density, mu, initial=0)
    assert limits.method == "integrated"
    assert np.interp(list(limits), mu, below / below[-1]) == approx([0.025, 0.975], abs=0.002)


def test_a_curve_with_a_corner_is_referred_to_students_t():
    data = {"x": np.arange(10.0), "y": np.array([0.1, -0.2, 0.0, 0.2, 0.4, 1.6, 2.4, 3.7, 4.4, 5.6])}
    fit = rs.fit("y ~ a + b * maximum(x - c, 0)", data, start={"a": 0, "b": 1, "c": 3.5})
    limits = fit.infer("b").interval()
    # The corner stays between two rows, so the slope is that of a line through the last six.
    design = np.column_stack([data["x"] < 3.5, data["x"] > 3.5, data["x"] * (data["x"] > 3.5)]).astype(float)
    coefficients, squares = np.linalg.lstsq(design, data["y"])[:2]
    error = np.sqrt(squares[0] / 7 * np.linalg.inv(design.T @ design)[2, 2])
    assert limits.method == "profile_t"
    assert list(limits) == approx(stats.t.interval(0.95, 7, coefficients[2], error), abs=1e-3)


def test_separated_data_get_half_their_conditional_probability():
    x = np.array([-1.31, -0.47, 0.213, 0.9, np.e])
    limits = rs.fit("y ~ x", {"x": x, "y": [0, 0, 0, 1, 1]}, family="binomial").infer("x").interval()
    weights = np.exp(limits.lower * (x[:, None] + x)[np.triu_indices(5, 1)])
    assert limits.method == "separation" and limits.upper == np.inf
    assert weights[-1] / weights.sum() / 2 == approx(0.025, abs=0.005)


def test_balanced_batches_get_the_analysis_of_variance_even_on_the_bound():
    y = np.array([[1.0, 3.0, 2.2], [2.9, 1.2, 3.0], [0.7, 2.4, 2.0], [3.2, 1.9, 2.6], [1.1, 2.9, 1.3]])
    fit = rs.fit("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.arange(15) // 3})
    limits = fit.infer("Intercept").interval()
    assert fit.params["sd_g"] == 0 and limits.method == "extended_rstar"
    assert list(limits) == approx(stats.t.interval(0.95, 4, y.mean(), stats.sem(y.mean(1))), abs=0.02)


def test_nearly_equal_studies_get_close_to_students_limits():
    y = np.array([-1.9, 0.3, 1.1, 2.8, 4.0])
    limits = rs.fit("y ~ 1", {"y": y, "v": np.linspace(0.19, 0.21, 5)}, variances="v").infer("Intercept").interval()
    assert limits.method == "expected_rstar"
    assert stats.t.cdf(list(limits), 4, y.mean(), stats.sem(y)) == approx([0.025, 0.975], abs=0.003)


def test_rstar_follows_the_gamma_law_of_three_lifetimes():
    y = np.array([0.8, 2.1, 4.2])
    limits = rs.fit("y ~ 1", {"y": y}, family="exponential").infer("exp(Intercept)").interval()
    assert limits.method == "rstar"
    assert stats.gamma.cdf(y.sum() / np.array(list(limits)), 3) == approx([0.975, 0.025], abs=5e-4)


def test_the_manual_names_every_method_that_the_default_reports():
    from rootstar.results.report.prose import _SOURCES

    table = (Path(__file__).parents[2] / "docs/methods.md").read_text().split("## What the default does")[1]
    assert set(re.findall(r"`([a-z_]+)`", table.split("\n## ")[0])) == set(_SOURCES) - {"calibrated"}


def test_a_start_on_the_edge_does_not_make_a_slope_look_like_a_table():
    x = [0.71, 1.09, 2.5, 1.96, 0.74, 1.58, 1.7, 0.9, 2.34, 0.78, 1.48, 1.79, 1.58, 1.97, 2.34, 2.89, 1.21, 2.12, 2.24]
    dead = [2, 2, 5, 6, 2, 5, 6, 2, 6, 2, 4, 6, 4, 5, 6, 5, 3, 7, 6, 2, 2, 7, 2, 3]
    data = {"x": [*x, 1.23, 0.5, 2.93, 1.25, 1.28], "dead": dead}
    risk = rs.fit("dead ~ x", data, "binomial", trials=8, link="log").infer(rs.mean_at({"x": 1.0}))
    assert risk.interval().method == "rstar"
    assert list(risk.interval()) == pytest.approx(list(risk.interval(method="profile")), abs=0.002)


def test_a_stop_at_a_failure_among_two_arms():
    truth = {"Intercept": 0, "arm": 0.3, "sigma": 0.7}
    test = rs.plan("~ arm", {"arm": np.arange(20) % 2}, "weibull", at=truth, stop_failures=5)
    row = test.infer("sigma").coverage("auto", replicates=1500).table.iloc[0]
    # Were the stop to move with each arm's own times, as it does in one sample, these would be 6.2% and 0.6%.
    assert [row["too_high"], row["too_low"]] == pytest.approx([0.025, 0.025], abs=0.012)
