"""The batched solver and the inverter, on their own."""

import math

import numpy as np
import pytest

import rootstar as rs
from rootstar.curve.inverter import Axis, UnansweredError, invert
from rootstar.curve.point import Point
from rootstar.methods.default import auto
from rootstar.models.regression.model import Regression
from rootstar.numerics import differences, quietly
from rootstar.numerics.linalg import solve_positive
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile

TWELVE = {"y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1], "x": np.arange(1.0, 13)}


@pytest.mark.parametrize("count", [3, 200])
def test_one_bad_matrix_does_not_stop_the_rest(count):
    rng = np.random.default_rng(0)
    roots, vectors = rng.standard_normal((count, 4, 6)), rng.standard_normal((count, 4))
    matrices = roots @ roots.mT
    matrices[1] = np.diag([1, -1, 1, 1])
    solved = solve_positive(matrices, vectors)
    assert np.isnan(solved[1]).all()
    assert np.delete(solved, 1, 0) == pytest.approx(
        np.delete(np.linalg.solve(matrices, vectors[..., None])[..., 0], 1, 0)
    )


def test_differences_reach_eight_digits():
    point = np.array([[0.3, -0.7]])
    _, gradient, hessian = differences.hessian(lambda x: np.exp(x[..., 0] * x[..., 1]), point, np.array([0.01, 0.02]))
    assert gradient[0] == pytest.approx(np.exp(-0.21) * np.array([-0.7, 0.3]), rel=1e-8)
    assert hessian[0] == pytest.approx(np.exp(-0.21) * np.array([[0.49, 0.79], [0.79, 0.09]]), rel=1e-7)


@pytest.mark.parametrize("interest", ["x", "-Intercept / x", "expit(Intercept + 9 * x) - expit(Intercept + 4 * x)"])
def test_a_batch_gives_what_its_data_sets_give_alone(interest):
    fit = rs.fit("y ~ x", TWELVE, family="binomial")
    truth, bound = fit.estimate.best.theta, fit.infer(interest).interest
    batch = fit.model.sampling.simulate(truth[0], 40, np.random.default_rng(0))

    def scores(model):
        with quietly():
            fitted = estimate(model)
            return auto(Point(Profile(fitted, bound), bound.position(truth).repeat(len(fitted)))).values

    with quietly():
        assert estimate(batch).is_infinite.any()
    assert scores(batch) == pytest.approx([scores(batch.take(np.array([row])))[0] for row in range(40)], abs=1e-4)


def test_an_interval_takes_one_batch_of_fits(monkeypatch):
    urea = rs.fit("r ~ osmo + urea + calc", rs.datasets.urine(), family="binomial").infer("urea")
    calls, derivatives = [], Regression.derivatives
    monkeypatch.setattr(Regression, "derivatives", lambda *arguments: calls.append(1) or derivatives(*arguments))
    urea.interval()
    assert 0 < len(calls) <= 6


@pytest.mark.parametrize("breadth", [1, 8])
@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (lambda x: -np.sinh(x), [(-math.asinh(2), math.asinh(2))]),
        (lambda x: (30 - x) / 100, [(-170, 230)]),
        (lambda x: -np.tanh(x), [(-math.inf, math.inf)]),
        (lambda x: np.where(x < -1, np.inf, -x), [(-1, 2)]),
        (lambda x: np.where(x > 0.123, -5, -x), [(-2, 0.123)]),
        (lambda x: np.where(x > 2.1, np.nan, -x), [(-2, 2)]),
    ],
)
def test_inverter(score, expected, breadth):
    assert np.array(invert(score, Axis(0, 1, breadth=breadth), -2, 2)) == pytest.approx(np.array(expected), abs=1e-4)


def test_inverter_does_not_guess_past_a_failure():
    with pytest.raises(UnansweredError) as failure:
        invert(lambda x: np.where(x > 1, np.nan, -x), Axis(0, 1), -2, 2)
    assert failure.value.position == pytest.approx(1, abs=0.02)
