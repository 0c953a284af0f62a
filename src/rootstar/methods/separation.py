"""A tail area for data that some parameter values fit perfectly in part: separation, a zero cell, no failures.

The outcome is the most extreme one given the nuisance statistics, so its mid-p value is half its conditional
probability. That is the likelihood ratio, times the ratio of the chances of hitting the observed nuisance statistics.
"""

import numpy as np

from rootstar.curve.point import Point
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import log_det, outer

_RIDGE = 1e-7


def separated_score(point: Point) -> Array:
    log_probability = np.minimum(_log_conditioning(point) - point.root**2 / 2, 0)
    return -point.side * special.ndtri_exp(log_probability - np.log(2))


def share_of_perfect_units(point: Point) -> Array:
    """How much of the deviance comes from units that the estimate fits perfectly."""
    model = point.profile.model
    perfect = np.abs(model.unit_logliks(point.profile.estimate.best.theta)) < 1e-5
    lost = -np.where(perfect, model.unit_logliks(point.fits.theta), 0).sum(1)
    return np.where(lost > 1e-5, np.minimum(2 * lost / point.root**2, 1), 0)


def _log_conditioning(point: Point) -> Array | float:
    """log P(nuisance statistics | the limiting fit) - log P(the same | the constrained fit).

    Each chance is a normal density times the size of a lattice cell, and cannot exceed 1. The cell is spanned by one
    event in each of a typical set of rows, picked by leverage. That is the exact lattice for an intercept or a factor,
    and it does not depend on the units of a covariate.
    """
    if (lattice := point.profile.model.lattice) is None:
        return 0.0
    (variance, steps), limiting = lattice.events(point.fits.theta), lattice.events(point.profile.estimate.best.theta)
    unit = point.fits.gradient / np.linalg.norm(point.fits.gradient, axis=1, keepdims=True)
    steps = steps - steps @ outer(unit, unit)
    padding = outer(unit, unit) + _RIDGE * np.eye(unit.shape[1])

    def gram(weights: Array) -> Array:
        return np.nan_to_num((steps.mT * weights[:, None]) @ steps + padding)

    information = gram(variance)
    leverage = variance * np.vecdot(steps @ np.linalg.pinv(information, hermitian=True), steps)
    cell = gram(leverage)
    log_ratio = log_det(cell + 2 * np.pi * information) - log_det(cell + 2 * np.pi * gram(limiting[0]))
    return np.maximum(log_ratio / 2, 0)
