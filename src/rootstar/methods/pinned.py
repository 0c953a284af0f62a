"""Limits where the data pin the end of their support, as they do in a short tail of extremes.

The likelihood is then a ridge beside a cliff, whose height says little of its mass. So it is integrated, not maximised.
"""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.methods.boundary import beside_root
from rootstar.methods.integrated import among_quantiles, quantiles_of, student_points
from rootstar.methods.observed import observed_rstar
from rootstar.model.base import Model, sampling_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse
from rootstar.optimum.profile import Profile

_MOST_STAGES = 40
# Weights are flattened until they are worth this many points for each parameter, which is enough for a covariance.
_LEAST_EFFECTIVE = 15
_POWERS = 0.7 ** np.arange(40.0)[:, None]


def pinned(point: Point) -> Scores | None:
    profile = point.profile
    if profile.exact.pinned is None:
        return None
    shares = point.each(profile.exact.pinned(profile.estimate.best.theta))
    if not (rows := np.flatnonzero(shares > 0)).size:
        return None
    part, shares = point.take(rows), shares[rows]
    values = part.root if profile.interest.circular else among_quantiles(part, _quantiles)
    # A posterior leaves out the end of a range, though the estimate may lie on it.
    values = beside_root(values, part.root)
    if (near := np.flatnonzero((shares < 1) & np.isfinite(values))).size and (own := observed_rstar(part.take(near))):
        values[near] += (1 - shares[near]) * (own.values - values[near])
    scores = Scores.of(np.full(len(point), np.nan), Reason.PINNED)
    scores.values[rows] = values
    return scores


def _quantiles(profile: Profile) -> Array:
    samples = (_sample(profile.model.take(np.array([row]))) for row in range(len(profile)))
    return np.array([quantiles_of(profile.interest.position(thetas), weights) for thetas, weights in samples])


def _sample(model: Model) -> tuple[Array, Array]:
    """Weighted points of theta, from a proposal that closes in by stages from the model's start."""
    (mean,) = start = model.start()
    (covariance,), size = positive_inverse(sampling_of(model).expected_information(start)), len(mean)
    points, log_proposal = student_points(size)
    # The points are turned with the data, so that negating a covariate mirrors its limits exactly.
    steps = np.diag(np.sqrt(covariance.diagonal()))
    points = points * np.where(model.loglik(mean + steps) < model.loglik(mean - steps), -1, 1)
    low, high = model.bounds or (-np.inf, np.inf)

    def weighted(count: int) -> tuple[Array, Array]:
        thetas = mean + points[:count] @ np.linalg.cholesky(covariance).T
        logs = np.nan_to_num(model.loglik(thetas), nan=-np.inf) - log_proposal[:count]
        is_possible = ((thetas > low) & (thetas < high)).all(1) & np.isfinite(logs)
        return thetas[is_possible], logs[is_possible] - logs[is_possible].max()

    settled = 0
    for _ in range(_MOST_STAGES):
        thetas, logs = weighted(len(points) // 8)
        flattened = np.exp(_POWERS * logs)
        flattened /= flattened.sum(1, keepdims=True)
        is_enough = np.vecdot(flattened, flattened) * min(_LEAST_EFFECTIVE * size, len(logs) / 2) < 1
        weights = flattened[is_enough.argmax()]
        mean = weights @ thetas
        covariance = (thetas - mean).T * weights @ (thetas - mean)
        if (settled := settled + is_enough[0]) == 2:
            break
    thetas, logs = weighted(len(points))
    return thetas, np.exp(logs) / np.exp(logs).sum()
