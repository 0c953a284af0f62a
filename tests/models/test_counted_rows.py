"""Mixed and nonlinear models weight their counted rows, and answer as they do for the rows written out."""

import numpy as np
import pytest
from pytest import approx

import rootstar as rs

CASES = {
    "normal slopes": ("y ~ x + (x | g)", "normal", {"weights": "w"}, "x"),
    "gamma intercepts": ("y ~ x + (1 | g)", "gamma", {}, "sd_g"),
    "crossed counts": ("k ~ x + (1 | g) + (1 | h)", "negative_binomial", {}, "x"),
    "ordinal intercepts": ("grade ~ x + (1 | g)", "ordinal", {}, "x"),
    "curve": ("y ~ a * exp(b * x)", "normal", {"start": {"a": 1, "b": 1}, "by": {"a": "h"}}, "b"),
    "variance function": ("y ~ x", "normal", {"start": {"c": 0}, "variance": "exp(c * x)"}, "c"),
}


def table(most):
    rng = np.random.default_rng(3)
    g, h, x = np.arange(48) // 6, np.arange(48) % 3, rng.uniform(-1, 1, 48)
    mean = np.exp(1 + 0.5 * x + rng.normal(0, 0.5, 8)[g] + 0.4 * h)
    y, others = rng.gamma(8, mean / 8), {"w": rng.uniform(1, 2, 48), "n": rng.integers(1, most, 48)}
    return {"g": g, "h": h, "x": x, "y": y, "k": rng.poisson(2 * y), "grade": np.digitize(y, [3, 6]), **others}


@pytest.mark.parametrize("case", CASES)
def test_counted_rows_answer_as_repeated_ones(case):
    (formula, family, options, interest), data = CASES[case], table(4)
    counted = rs.fit(formula, data, family, frequencies="n", **options)
    whole = rs.fit(formula, {key: values.repeat(data["n"]) for key, values in data.items()}, family, **options)
    assert (counted.nobs, counted.loglik) == approx((whole.nobs, whole.loglik), abs=1e-3)
    own, other = (fit.infer(interest).interval() for fit in (counted, whole))
    assert [own.lower, own.upper] == approx([other.lower, other.upper], abs=2e-3 * (other.upper - other.lower))
    drawn = counted.model.sampling.simulate(counted.estimate.best.theta[0], 2, np.random.default_rng(0))
    assert drawn.nobs == whole.nobs
    assert np.isfinite(drawn.loglik(drawn.start())).all()


@pytest.mark.parametrize("case", CASES)
def test_more_units_than_memory_holds(case):
    (formula, family, options, interest), data = CASES[case], table(4)
    fit = rs.fit(formula, data, family, frequencies=data["n"] * 10**6, **options)
    limits = fit.infer(interest).interval()
    assert fit.nobs == data["n"].sum() * 10**6
    assert limits.lower < fit.params[interest] < limits.upper
