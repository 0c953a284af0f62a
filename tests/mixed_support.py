"""Small data sets, and checks that every mixed model must pass."""

import numpy as np
import pytest

import rootstar as rs
from rootstar.curve.point import Point
from rootstar.methods import default
from rootstar.numerics import quietly
from rootstar.numerics.differences import hessian
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile


def grouped(sizes, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, z, noise = rng.standard_normal((3, len(g)))
    level, slope = rng.standard_normal((2, len(sizes)))
    eta = 0.5 * x + level[g]
    return {
        "g": g,
        "h": rng.integers(0, 4, len(g)),
        "outer": g // 2,
        "x": x,
        "z": z,
        "w": rng.uniform(0.5, 2, len(g)),
        "y": eta + 0.7 * slope[g] * x + noise,
        "binary": (rng.random(len(g)) < 1 / (1 + np.exp(-eta))).astype(int),
        "count": rng.poisson(np.exp(1 + eta) * rng.gamma(4, 0.25, len(g))),
    }


def theta_of(fit, **values):
    return fit.model.parameters.theta(values, fit.estimate.best.theta[0])


def limits(fit, name, method="auto"):
    interval = fit.infer(name).interval(method=method)
    return [interval.lower, interval.upper]


def check_derivatives(model, theta):
    with quietly():
        value, score, information = model.derivatives(theta[None])
        expected = hessian(lambda points: model.loglik(points[:, 0])[:, None], theta[None], np.full(len(theta), 5e-4))
    assert value == pytest.approx(expected[0], abs=1e-8)
    assert score == pytest.approx(expected[1], rel=1e-5, abs=1e-5)
    assert information == pytest.approx(-expected[2], rel=1e-4, abs=2e-3)


def check_simulator(model, theta, replicates=3000):
    """The score of simulated data has mean 0 and the expected information as its variance, and batches match rows."""
    with quietly():
        batch, points = (
            model.sampling.simulate(theta, replicates, np.random.default_rng(0)),
            np.tile(theta, (replicates, 1)),
        )
        logliks, scores, _ = batch.derivatives(points)
        whitened = scores @ np.linalg.inv(np.linalg.cholesky(model.sampling.expected_information(theta[None])[0])).T
        single = batch.take(np.array([7])).unit_logliks(theta[None])
    assert single.sum() == pytest.approx(logliks[7], abs=1e-7)
    assert whitened.mean(0) == pytest.approx(0, abs=4 / np.sqrt(replicates))
    assert np.cov(whitened.T) == pytest.approx(np.eye(len(theta)), abs=0.15)


def tail_errors(fit, name, replicates, **truth):
    """How often the default 95% limits lie above, and below, the truth."""
    theta, interest = theta_of(fit, **truth), fit.infer(name).interest
    with quietly():
        fitted = estimate(fit.model.sampling.simulate(theta, replicates, np.random.default_rng(1)))
        positions = np.repeat(interest.position(theta[None]), replicates)
        scores = default.auto(Point(Profile(fitted, interest), positions)).values
    assert np.isfinite(scores).all()
    return (scores > 1.96).mean(), (scores < -1.96).mean()


def check_refused(message, formula, data, **options):
    with pytest.raises(rs.RootstarError, match=message):
        rs.fit(formula, data, **options)
