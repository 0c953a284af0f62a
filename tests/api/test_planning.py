"""A planned design has the coverage of a fitted one with the same rows and true parameters."""

import pickle

import numpy as np
import pytest

import rootstar as rs

X = np.linspace(0, 2, 8)
ROWS = {"x": X, "n": np.full(8, 5), "g": list("aabbccdd"), "v": np.linspace(0.1, 1, 8)}
LINE = {"Intercept": 0.5, "x": 0.4}
SPREAD = np.array([1.3, 0.6, 2.2, 1.1, 2.9, 1.7, 4.4, 2.6])
COUNTS = [1, 3, 2, 4, 2, 5, 3, 4]


@pytest.mark.parametrize(
    ("right", "y", "at", "options", "interest"),
    [
        ("x", 1e8 + 1e6 * SPREAD, {"Intercept": 1e8, "x": 4e5, "sigma": 1e6}, {}, "Intercept + 2 * sigma"),
        ("x", COUNTS, LINE, {"family": "binomial", "trials": "n"}, rs.effective_dose(0.7, "x")),
        ("x + offset(log(n))", COUNTS, LINE, {"family": "poisson"}, "exp(x)"),
        ("x", SPREAD, LINE | {"shape": 3}, {"family": "gamma"}, "shape"),
        ("1", SPREAD, {"Intercept": 1, "tau": 0.5}, {"variances": "v"}, "Intercept"),
        ("x + (1 | g)", SPREAD, LINE | {"sigma": 1, "sd_g": 1}, {}, "x"),
    ],
)
def test_a_plan_matches_a_fit(right, y, at, options, interest):
    study = {"methods": ["profile", "rstar"], "replicates": 100, "level": 0.6}
    planned = rs.plan(f"~ {right}", ROWS, at=at, **options).infer(interest).coverage(**study)
    fitted = rs.fit(f"y ~ {right}", ROWS | {"y": y}, **options).infer(interest).coverage(**study, at=at)
    columns = ["too_low", "too_high", "unanswered", "truth"]
    np.testing.assert_allclose(planned.table[columns], fitted.table[columns], atol=1e-6)


def test_parameters_in_the_formula_make_it_nonlinear():
    at, formula = {"top": 200, "k": 0.5, "sigma": 5}, "y ~ top * x / (k + x)"
    planned = rs.plan(formula, ROWS, at=at).infer("k").coverage(replicates=200)
    fit = rs.fit(formula, ROWS | {"y": 200 * X / (0.5 + X) + SPREAD}, start={"top": 150, "k": 1})
    assert list(planned.table.too_high) == list(fit.infer("k").coverage(replicates=200, at=at).table.too_high)


@pytest.mark.parametrize(
    ("stop", "times", "censoring"),
    [({"stop_failures": 3}, [2, 5, 9, 9, 9, 9], "failures"), ({"stop_time": 12}, [2, 5, 9, 12, 12, 12], "time")],
)
def test_a_life_test_stops_as_planned(stop, times, censoring):
    at, life = {"Intercept": 2, "sigma": 0.5}, rs.quantile_at(0.1)
    planned = rs.plan("~ 1", 6, "weibull", at=at, **stop).infer(life).coverage(replicates=200)
    fit = rs.fit("t ~ 1", {"t": times, "failed": [1, 1, 1, 0, 0, 0]}, "weibull", event="failed", censoring=censoring)
    columns = ["too_low", "too_high"]
    assert planned.table[columns].equals(fit.infer(life).coverage(replicates=200, at=at).table[columns])


def test_a_plan_shows_its_truth_and_no_estimate():
    dose = pickle.loads(pickle.dumps(rs.plan("~ x", ROWS, "binomial", at=LINE).infer("-Intercept / x")))
    assert dose.truth == pytest.approx(-1.25)
    assert str(dose).splitlines()[1:] == ["at Intercept = 0.5, x = 0.4", "The true value of -Intercept / x is -1.25."]
    assert not any(hasattr(dose, name) for name in ("estimate", "interval", "test", "posterior"))
    assert list(dose.coverage("auto", at={"x": [0.5, 1]}).table.truth) == pytest.approx([-1, -0.5])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ x", {"at": LINE}, "Add 'sigma' to at="),
        ("~ x", {}, "Add 'Intercept', 'x', 'sigma'"),
        ("~ x + (1 | g)", {"at": LINE | {"sigma": 1}}, "Add 'sd_g'"),
        ("~ x", {"at": LINE | {"sigma": 1, "z": 2}}, "Unknown parameter 'z'"),
        ("~ x", {"at": LINE | {"sigma": [1, 2]}}, "For a grid"),
        ("~ x", {"at": LINE | {"sigma": -1}}, "outside the range"),
        ("~ x", {"at": LINE, "family": "binomial", "link": "identity"}, "Intercept = 0.5, x = 0.4. are outside"),
        ("s + f ~ x", {"at": LINE, "family": "binomial"}, "give trials="),
        ("~ x", {"at": LINE, "family": "poisson", "stop_time": 3}, "for lifetimes"),
        ("~ x", {"at": LINE, "family": "exponential", "stop_failures": 9}, "from 1 to the 8 rows"),
        ("~ x", {"at": LINE, "family": "exponential", "event": "n"}, "stop_time="),
    ],
)
def test_bad_plans_name_the_way_out(formula, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.plan(formula, ROWS, **options)
