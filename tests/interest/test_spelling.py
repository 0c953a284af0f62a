"""How an interest is written never changes its set."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs

PEAKS = [3.2, 3.6, 3.9, 4.0, 4.2, 4.4, 4.9, 5.8, 3.4, 4.1, 3.7, 4.6, 3.8, 5.1, 3.5, 4.3]
WEAK = {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 1.2, 3.3, 1.9, 3.0, 2.6]}
COUNTS = {"x": [1, 2, 3, 4, 5], "y": [0, 1, 1, 3, 4]}


def edges(inference, method="auto"):
    return np.ravel(inference.interval(method=method).pieces)


@pytest.fixture(scope="module")
def decay():
    data = {"t": np.arange(8.0), "y": [10.2, 9.9, 9.8, 9.7, 10.2, 9.2, 10.1, 9.5]}
    return rs.fit("y ~ A * exp(-k * t)", data, start={"A": 10, "k": 0.01})


def by_quadrature(power):
    points, weights = np.polynomial.legendre.leggauss(6)
    return " + ".join(f"{3.5 * w * t**power} * A * exp(-k * {t})" for t, w in zip(3.5 * (points + 1), weights))


@pytest.mark.parametrize(
    ("written", "power"),
    [
        ("A * (1 - exp(-7 * k)) / k", 0),
        ("A / k - A * exp(-7 * k) / k", 0),
        ("A / k - A * exp(-7 * k) / (2 * k) * 2", 0),
        ("-A * expm1(-7 * k) * k**-1", 0),
        ("A * (1 - exp(-7 * k) * (1 + 7 * k)) / k**2", 1),
        ("A * (1 - exp(-7 * k) * (1 + 7 * k)) / k / k", 1),
    ],
)
def test_an_area_under_a_decay_that_may_be_level(decay, written, power):
    assert edges(decay.infer(written)) == approx(edges(decay.infer(by_quadrature(power))), rel=1e-5)


def test_a_removable_singularity_has_its_value_and_derivatives(decay):
    written, summed = (decay.infer(text).interest.top for text in ("A * (1 - exp(-7 * k)) / k", by_quadrature(0)))
    theta = np.array([decay.model.parameters.theta({"k": k}, decay.estimate.best.theta[0]) for k in (0, 1e-12, 1e-7)])
    with np.errstate(all="ignore"):
        for ours, exact in zip(written(theta, 2), summed(theta, 2)):
            assert ours == approx(exact, abs=1e-5)


def test_a_true_pole_beside_a_removable_one():
    fit = rs.fit("y ~ A * exp(k * x)", WEAK, start={"A": 2, "k": 0.1})
    both = fit.infer("(exp(k) - 1) / k / (A - 1.5)")
    series = " + ".join(f"k**{n} / {math.factorial(n + 1)}" for n in range(1, 9))
    assert len(edges(both, "profile")) == 4
    assert edges(both, "profile") == approx(edges(fit.infer(f"(1 + {series}) / (A - 1.5)"), "profile"), rel=1e-4)


def test_a_return_level():
    fit = rs.fit("y ~ 1", {"y": PEAKS}, family="gev")
    written = fit.infer("Intercept + sigma / xi * ((-log(0.99))**(-xi) - 1)")
    assert edges(written, "profile") == approx(edges(fit.infer(rs.quantile_at(0.99)), "profile"), rel=1e-3)


@pytest.mark.parametrize(
    ("inner", "written", "function"),
    [
        ("x", "x**3 + x", lambda x: x**3 + x),
        ("x", "-x**3", lambda x: -(x**3)),
        ("x", "arctan(x)", np.arctan),
        ("x", "(2**x - 1) / x", lambda x: (2**x - 1) / x),
        ("x", "exp(x) / (1 + exp(x))", lambda x: 1 / (1 + np.exp(-x))),
        ("Intercept + 2 * x", "(Intercept + 2 * x)**3 + x + Intercept + x", lambda x: x**3 + x),
        ("-Intercept / x", "sinh(-Intercept / x)", np.sinh),
    ],
)
def test_a_monotone_function_only_moves_the_limits(inner, written, function):
    fit = rs.fit("y ~ x", COUNTS, family="binomial", trials=4)
    plain, outer = fit.infer(inner), fit.infer(written)
    assert outer.interest.is_flat
    assert edges(outer) == approx(np.sort(function(edges(plain))), rel=1e-4)
    assert outer.test(float(function(1.1))).pvalue == approx(plain.test(1.1).pvalue, rel=1e-4)


def test_a_wrapper_carries_an_infinite_estimate():
    fit = rs.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 3, 3]}, family="binomial", trials=3)
    low = fit.infer("x").interval().lower
    assert edges(fit.infer("x**3 + x")) == approx([low**3 + low, np.inf])
    assert fit.infer("arctan(x)").estimate == approx(np.pi / 2)


def test_a_function_that_turns_round_is_no_wrapper():
    fit = rs.fit("y ~ x", WEAK)
    low, high = edges(fit.infer("x"), "profile")
    assert low < 0 and edges(fit.infer("cosh(x)"), "profile") == approx([1, np.cosh(high)], rel=1e-4)


def test_the_math_module_is_traced():
    fit = rs.fit("y ~ x", WEAK)
    opaque = fit.infer(lambda p: math.exp(-p["Intercept"] / p["x"]))
    assert edges(opaque) == approx(edges(fit.infer("exp(-Intercept / x)")))


def test_an_opaque_function_is_refused_only_if_it_jumps():
    fit = rs.fit("y ~ x", WEAK)
    with pytest.raises(rs.NotAvailableError, match="jumps or passes through infinity"):
        fit.infer(lambda p: stats.norm.cdf(-p["Intercept"] / p["x"] / 20))
    opaque = fit.infer(lambda p: float(p["Intercept"]) * float(p["sigma"]))
    assert edges(opaque) == approx(edges(fit.infer("Intercept * sigma")), rel=1e-4)
