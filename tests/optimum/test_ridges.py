"""A bounded likelihood is answered, wherever its supremum lies. The references are least squares on a grid."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special

import rootstar as rs

DOSES = np.repeat([0.001, 0.01, 0.1, 1, 10, 100], 2)
NO_PLATEAU = np.array([0.97, 1.0, 0.96, 0.99, 0.94, 0.97, 0.91, 0.93, 0.80, 0.83, 0.31, 0.36])
DROP = 1.920729


def edges(inference):
    return np.ravel(inference.interval(method="profile").pieces)


def loglik(y, *columns):
    residuals = y - np.column_stack(columns) @ np.linalg.lstsq(np.column_stack(columns), y)[0]
    return -len(y) / 2 * (np.log(2 * np.pi * np.mean(residuals**2)) + 1)


def highest(function, low, high):
    grid = np.linspace(low, high, 61)
    best = int(np.argmax([function(value) for value in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, 60)]
    return -optimize.minimize_scalar(lambda value: -function(value), bounds=bounds, options={"xatol": 1e-9}).fun


@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("y ~ log_logistic(x)", None),
        ("y ~ bottom + (top - bottom) / (1 + (x / ec50)**b)", {"bottom": 0.36, "top": 0.97, "ec50": 0.3, "b": 1}),
    ],
)
def test_a_missing_plateau_is_a_power_law_with_a_lower_limit(formula, start):
    fit, ones = rs.fit(formula, {"x": DOSES, "y": NO_PLATEAU}, start=start), np.ones(12)
    assert fit.loglik == approx(highest(lambda power: loglik(NO_PLATEAU, ones, DOSES**power), 0.1, 3), abs=1e-4)
    assert [fit.params["ec50"], fit.params["bottom"]] == [np.inf, -np.inf]
    lower, upper = edges(fit.infer("ec50"))
    held = highest(lambda slope: loglik(NO_PLATEAU, ones, special.expit(slope * np.log(DOSES / lower))), 0.1, 6)
    assert upper == np.inf and fit.loglik - held == approx(DROP, abs=1e-3)


def test_a_profile_that_levels_off_has_no_limit():
    y = [0.94, 0.96, 0.943, 0.963, 0.948, 0.968, 0.923, 0.943, 0.714, 0.874, 0.581, 0.621]
    fit = rs.fit("y ~ log_logistic(x)", {"x": DOSES, "y": y})
    assert fit.loglik - highest(lambda power: loglik(np.array(y), np.ones(12), DOSES**power), 0.1, 3) < DROP
    assert fit.params["ec50"] < edges(fit.infer("ec50"))[1] == np.inf


def test_a_step_has_no_estimate_outside_its_range():
    y = [0.95, 0.98, 0.96, 0.99, 0.97, 0.99, 0.96, 0.99, 0.94, 0.98, 0.31, 0.41]
    fit = rs.fit("y ~ log_logistic(x)", {"x": DOSES, "y": y})
    assert fit.params["slope"] == -np.inf and fit.params.get("ec50", 10) >= 10
    assert fit.params.get("bottom", 0) < fit.params["top"] == approx(np.mean(y[:8]), abs=1e-4)


def test_a_step_through_one_dose_leaves_the_slope_without_a_limit():
    y = np.array([0.874, 1.075, 1.039, 0.976, 0.994, 0.977, 0.988, 0.981, 0.095, 0.189, -0.063, -0.122])
    fit = rs.fit("y ~ log_logistic(x)", {"x": DOSES, "y": y})
    assert fit.loglik - loglik(y, DOSES < 10, DOSES == 10, 1.0 * (DOSES > 10)) < DROP
    assert edges(fit.infer("slope"))[0] == -np.inf


def test_two_time_constants_that_meet():
    x = np.linspace(0.3, 10, 40)
    y = (1 + 2 * x - 0.005 * x**3) * np.exp(-x / 2) + 0.02 * np.cos(9 * x)
    fit = rs.fit("y ~ a * exp(-x / s) + b * exp(-x / t)", {"x": x, "y": y}, start={"a": -4, "b": 4, "s": 1, "t": 3})
    assert fit.loglik == approx(highest(lambda t: loglik(y, np.exp(-x / t), x * np.exp(-x / t)), 1, 3), abs=2e-3)
    upper = edges(fit.infer("t"))[-1]
    assert fit.loglik - highest(lambda s: loglik(y, np.exp(-x / s), np.exp(-x / upper)), 1, 1.95) == approx(
        DROP, abs=5e-3
    )


def test_a_broken_line_may_break_at_an_observation():
    x, y = np.arange(1.0, 11), np.array([0.6, 0.9, 1.5, 2.4, 2.1, 2.1, 2.2, 2.2, 2.0, 2.3])
    fit = rs.fit("y ~ a + b * minimum(x, k)", {"x": x, "y": y}, start={"a": 0, "b": 0.5, "k": 4.5})
    assert [fit.params["k"], fit.loglik] == approx([4, loglik(y, np.ones(10), np.minimum(x, 4))])
    for slope in edges(fit.infer("b")):
        held = highest(lambda k, slope=slope: loglik(y - slope * np.minimum(x, k), np.ones(10)), 2, 8)
        assert fit.loglik - held == approx(DROP, abs=1e-4)


@pytest.mark.parametrize("start", [(1.2, 0.3, 5.6, 5.5, 6.5, 7.6), (0.5, 0.7, 3.6, 4.2, 4, 6.3)])
def test_residuals_may_be_only_the_rounding_of_thirteen_digits(start):
    """Lanczos's three exponentials."""
    x = np.arange(24) / 20
    y = [float(f"{value:.12e}") for value in 0.0951 * np.exp(-x) + 0.8607 * np.exp(-3 * x) + 1.5576 * np.exp(-5 * x)]
    formula = "y ~ a * exp(-k * x) + b * exp(-l * x) + c * exp(-m * x)"
    fit = rs.fit(formula, {"x": x, "y": y}, start=dict(zip("akblcm", start)))
    assert list(fit.params.values())[:6] == approx([0.0951, 1, 0.8607, 3, 1.5576, 5], rel=1e-8)
    assert 1e-11 < np.ptp(edges(fit.infer("k"))) < 1e-8


def test_an_inverse_gaussian_mean_may_be_infinite():
    x, y = np.arange(6.0), np.array([0.3, 0.5, 2, 4, 80, 9])
    fit = rs.fit("y ~ x", {"x": x, "y": y}, family="inverse_gaussian", link="inverse")
    deviance = optimize.minimize(
        lambda b: ((y * (b[0] + b[1] * x) - 1) ** 2 / y).sum(),
        [1, 0],
        constraints={"type": "ineq", "fun": lambda b: b[0] + b[1] * x},
        tol=1e-12,
    )
    assert deviance.x[0] + 5 * deviance.x[1] == approx(0, abs=1e-9)
    assert [fit.params["Intercept"], fit.params["x"]] == approx(deviance.x, rel=1e-4)


@pytest.mark.parametrize("table", [(0, 9, 0, 5), (0, 10, 1, 13), (2, 10, 13, 13), (0, 4, 6, 6)])
def test_a_difference_of_probabilities_at_0_or_1_has_its_estimate(table):
    fit = rs.fit("y ~ x", {"x": [0, 1], "y": table[::2], "n": table[1::2]}, family="binomial", trials="n")
    difference = fit.infer("expit(Intercept + x) - expit(Intercept)").estimate
    assert difference == approx(table[2] / table[3] - table[0] / table[1], abs=1e-6)
