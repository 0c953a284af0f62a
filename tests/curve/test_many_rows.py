"""With many rows the solver and the inverter stop early. That must cost no accuracy, even for a rare level."""

import numpy as np
import pytest
from scipy import optimize, special

import rootstar as rs

ROWS = 120_000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    x = rng.normal(size=ROWS)
    return x, 1.0 * (rng.logistic(size=ROWS) < 0.4 * x - 1)


def test_limits_are_where_the_deviance_says(data):
    x, y = data

    def highest(slope):
        def minus(intercept):
            return -special.log_expit((2 * y - 1) * (intercept + slope * x)).sum()

        return -optimize.minimize_scalar(minus, (-1.1, -0.9), tol=1e-10).fun

    fit = rs.fit("y ~ x", {"x": x, "y": y}, "binomial")
    roots = [np.sqrt(2 * (fit.loglik - highest(limit))) for limit in fit.infer("x").interval(method="profile")]
    assert roots == pytest.approx([1.959964] * 2, abs=2e-4)


def test_one_separated_row_is_still_seen(data):
    x, y = data
    rare = np.arange(ROWS) == y.argmax()
    assert rs.fit("y ~ x + rare", {"x": x, "y": y, "rare": 1.0 * rare}, "binomial").params["rare"] == np.inf
