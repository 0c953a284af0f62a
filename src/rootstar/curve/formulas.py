"""The methods that users ask for by name. Each is that formula, or NaN with the reason."""

import numpy as np

from rootstar.curve.basis import Basis, Scores
from rootstar.curve.point import Point
from rootstar.numerics import Array
from rootstar.numerics.expression import special
from rootstar.numerics.linalg import positive_inverse, times


def _refuse_extremes(point: Point, scores: Scores) -> Scores:
    best = point.profile.estimate.best
    if best.status.any() or best.on_boundary.any():
        scores.put(point.each(~point.profile.is_determined), np.nan, Basis.INFINITE_ESTIMATE)
        scores.put(point.each(~best.found), np.nan, Basis.NO_ESTIMATE)
    return scores


def core_and_error(point: Point) -> tuple[Array, Array]:
    estimate = point.profile.estimate
    core, gradient = point.profile.interest.core(estimate.best.theta)
    covariance = estimate.covariance
    if estimate.model.kinked:
        # The observed information counts the rows between the kinks, and there may be none.
        covariance = positive_inverse(estimate.model.expected_information(estimate.best.theta))
    return core, np.sqrt(np.vecdot(gradient, times(covariance, gradient)))


def wald(point: Point) -> Scores:
    """On the core's scale: the logarithm of a positive quantity, the link of a mean, a ratio itself."""
    core, error = core_and_error(point)
    scores = Scores.of((core - point.profile.interest.core_at(point.positions)) / error, Basis.WALD)
    scores.put(np.isnan(scores.values), np.nan, Basis.INFINITE_ESTIMATE)
    return _refuse_extremes(point, scores)


def profile(point: Point) -> Scores:
    scores = Scores.of(point.root, Basis.PROFILE)
    if (failed := np.isnan(point.root)).any():
        scores.bases[failed] = np.where(point.fits.found[failed], Basis.HIGHER_MODE, Basis.NO_CONSTRAINED_FIT)
        scores.bases[point.each(~point.profile.estimate.best.found)] = Basis.NO_ESTIMATE
    return scores


def corrected(point: Point, values: Array, basis: Basis) -> Scores:
    """A refinement of r, which is missing wherever r is, and wherever the estimate is not a regular maximum."""
    scores = profile(point)
    finite = np.isfinite(point.root)
    scores.put(finite, values[finite], basis)
    if (invalid := finite & ~np.isfinite(values)).any():
        scores.put(invalid, np.nan, Basis.INVALID_FORMULA)
    if (on_boundary := point.profile.estimate.best.on_boundary).any():
        scores.put(point.each(on_boundary), np.nan, Basis.ON_BOUNDARY)
    return _refuse_extremes(point, scores)


def rstar(point: Point) -> Scores:
    return corrected(point, point.root + point.correction, Basis.RSTAR)


def lugannani_rice(point: Point) -> Scores:
    """Phi(r) + phi(r) (1/r - 1/q), worked in the smaller tail so that it cannot underflow."""
    size, side = np.abs(point.root), point.side
    gap = point.correction * special("exprel")(-point.root * point.correction)
    mills = special("erfcx")(size / np.sqrt(2)) * np.sqrt(np.pi / 2)
    log_tail = np.log(mills - side * gap) - size**2 / 2 - np.log(2 * np.pi) / 2
    scores = corrected(point, -side * special("ndtri_exp")(log_tail), Basis.LUGANNANI_RICE)
    scores.bases[(scores.bases == Basis.INVALID_FORMULA) & np.isfinite(point.correction)] = Basis.NOT_A_PROBABILITY
    return scores
