"""The exact conditional answer in a location-scale model, by integration (Fisher, 1934; Lawless, 1972).

Given the standardised residuals, the pivots have the law of the posterior under a prior flat in the coefficients and in
log sigma. That is exact for any interest whose level sets are planes in the coefficients and sigma. It takes in every
mode, and is smooth in the data.
"""

import functools
from collections.abc import Callable

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.interest.base import Interest
from rootstar.model.base import Model
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import positive_inverse
from rootstar.optimum.profile import Profile

# With this many degrees of freedom, or fewer, r* is out by about half a point or more, even for normal errors.
_FEW_DF = 2
# With this many cells in the design an interval takes a quarter of a second. Past it, the information is steady.
_MOST_CELLS = 600
# A location and a scale alone need only a quarter of these, since evenly spread points fill a plane quickly.
_POINTS = 2**14
# Of the proposal, whose tails must be heavier than the posterior's.
_DF = 4
_ADAPTATIONS = 3
# The scores at which the sample's quantiles are kept. Further out, too few points stand for a tail.
_SCORES = np.linspace(-3.6, 3.6, 37)


def integrated(point: Point) -> Scores | None:
    profile = point.profile
    if profile.exact.location_scale_df is None or not profile.derived(_applies):
        return None
    return Scores.of(among_quantiles(point, _quantiles), Reason.INTEGRATED)


def among_quantiles(point: Point, of: Callable[[Profile], Array]) -> Array:
    """The scores, from a function that gives `quantiles_of` each data set's posterior."""
    profile = point.profile
    quantiles = profile.derived_rows(of, np.arange(len(point)))
    above = np.clip((quantiles < point.positions[:, None]).sum(1), 1, len(_SCORES) - 1)
    left, right = (quantiles[np.arange(len(point)), node] for node in (above - 1, above))
    share = (point.positions - left) / (right - left)
    values = -(_SCORES[above - 1] + np.clip(share, 0, 1) * (_SCORES[1] - _SCORES[0]))
    if (rows := np.flatnonzero((share < 0) | (share > 1))).size:
        # Beyond the sample, the score goes on in proportion to r.
        end = Point(profile.take(rows), np.where(share < 0, left, right)[rows])
        values[rows] *= np.fmax(point.take(rows).root / end.root, 1)
    return values


def quantiles_of(positions: Array, weights: Array) -> Array:
    order = np.argsort(positions)
    return np.interp(special.ndtr(_SCORES), np.cumsum(weights[order]) - weights[order] / 2, positions[order])


def _applies(profile: Profile) -> bool:
    numerics, size = profile.model.numerics, profile.estimate.best.theta.shape[1]
    if (df := profile.exact.location_scale_df) is None or profile.interest.circular:
        return False
    is_uneven = not (numerics.is_concave and numerics.is_smooth)
    return df > 0 and (df <= _FEW_DF or is_uneven) and df * size <= _MOST_CELLS and _is_planar(profile.interest, size)


def _is_planar(interest: Interest, size: int) -> bool:
    """Whether a level set holds the whole of its tangent plane in the coefficients and sigma."""
    if interest.is_flat:
        return bool(
            np.count_nonzero([(gradient := interest.core(np.zeros((1, size)))[1][0])[:-1].any(), gradient[-1]]) == 1
        )
    theta, move = np.random.default_rng(0).normal(0, 0.2, (2, 1, size))
    position, gradient = interest.core(theta)
    sigma = np.exp(theta[:, -1:])
    gradient = np.hstack([gradient[:, :-1], gradient[:, -1:] / sigma])
    move -= gradient * np.vdot(gradient, move) / np.vdot(gradient, gradient)
    moved = np.hstack([theta[:, :-1] + move[:, :-1], np.log(sigma + move[:, -1:])])
    return bool(abs(interest.position(moved) - position)[0] < 1e-7 * np.linalg.norm(gradient))


@functools.lru_cache(maxsize=8)
def student_points(size: int, count: int = _POINTS) -> tuple[Array, Array]:
    """Evenly spread points of a multivariate t, in opposite pairs, and its log density. The first few serve too."""
    ratio = 2.0
    for _ in range(50):
        ratio = (1 + ratio) ** (1 / (size + 2))
    uniform = (0.5 + np.arange(1, count // 2 + 1)[:, None] * ratio ** -np.arange(1.0, size + 2)) % 1
    points = special.ndtri(uniform[:, 1:]) * np.sqrt(_DF / special.chdtri(_DF, uniform[:, :1]))
    points = np.stack([points, -points], 1).reshape(-1, size)
    return points, -(_DF + size) / 2 * np.log1p(np.vecdot(points, points) / _DF)


def _quantiles(profile: Profile) -> Array:
    estimate = profile.estimate
    quantiles = np.full((len(profile), len(_SCORES)), np.nan)
    for row in range(len(profile)):
        model = profile.model.take(np.array([row]))
        modes = [(mode.theta[row], mode.loglik[row]) for mode in (estimate.best, *estimate.rivals) if mode.found[row]]
        thetas, weights = _sample(model, *map(np.array, zip(*modes)))
        quantiles[row] = quantiles_of(profile.interest.position(thetas), weights)
    return quantiles


def _sample(model: Model, modes: Array, logliks: Array) -> tuple[Array, Array]:
    """Weighted points of theta. They are drawn in the pivots, (coefficients - centre) / sigma and log sigma."""
    # A mode can be a spike through a few rows, with a sigma far below the posterior's.
    fitted = np.append(modes[0, :-1], max(modes[0, -1], model.start()[0, -1]))
    size, (points, log_proposal) = len(fitted), student_points(len(fitted), _POINTS // (1 if len(fitted) > 2 else 4))
    assert model.sampling is not None
    scales = np.append(np.full(size - 1, np.exp(-fitted[-1])), 1)
    covariance = positive_inverse(model.sampling.expected_information(fitted[None]))[0] * np.outer(scales, scales)
    # The points are turned with the data, so that negating a covariate mirrors its limits exactly.
    steps = np.diag(np.sqrt(covariance.diagonal()) / scales)
    signs = np.where(model.loglik(fitted + 2 * steps) < model.loglik(fitted - 2 * steps), -1, 1)
    apart = (modes - modes[0]) * np.append(scales[:-1], 0)
    covariance += apart.T * np.exp((logliks - logliks[0]) / 2) @ apart
    centre, mean = fitted[:-1], np.append(np.zeros(size - 1), fitted[-1] + np.sqrt(covariance[-1, -1]))
    for stage in range(_ADAPTATIONS + 1):
        count = len(points) // (1 if stage == _ADAPTATIONS else 8)
        pivots = mean + (signs * points[:count]) @ np.linalg.cholesky(covariance).T
        sigma = np.exp(pivots[:, -1:])
        thetas = np.hstack([centre + sigma * pivots[:, :-1], pivots[:, -1:]])
        logs = np.nan_to_num(model.loglik(thetas), nan=-np.inf) + (size - 1) * pivots[:, -1] - log_proposal[:count]
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        if stage < _ADAPTATIONS:
            precision = np.where(weights > 0, weights / sigma[:, 0] ** 2, 0)
            centre = precision @ np.nan_to_num(thetas[:, :-1]) / precision.sum()
            pivots[:, :-1] = (thetas[:, :-1] - centre) / sigma
            pivots[weights == 0] = 0
            mean, effective = weights @ pivots, 1 / (weights @ weights)
            # A few heavy weights would shrink it to nothing, so the last covariance counts as `size` points.
            found = (pivots - mean).T * weights @ (pivots - mean)
            covariance = (effective * found + size * covariance) / (effective + size)
    return thetas, weights
