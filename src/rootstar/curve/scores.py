"""The likelihood root as Scores, and any refinement of it, each with the reason wherever it is missing."""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import Array


def refuse_extremes(point: Point, scores: Scores) -> Scores:
    best = point.profile.estimate.best
    if best.status.any() or best.on_boundary.any():
        scores.put(point.each(~point.profile.is_determined), np.nan, Reason.INFINITE_ESTIMATE)
        scores.put(point.each(~best.found), np.nan, Reason.NO_ESTIMATE)
    return scores


def root_scores(point: Point) -> Scores:
    scores = Scores.of(point.root, Reason.PROFILE)
    if (failed := np.isnan(point.root)).any():
        scores.reasons[failed] = np.where(point.fits.found[failed], Reason.HIGHER_MODE, Reason.NO_CONSTRAINED_FIT)
        scores.reasons[point.each(~point.profile.estimate.best.found)] = Reason.NO_ESTIMATE
    return scores


def corrected(point: Point, values: Array, reason: Reason) -> Scores:
    """A refinement of r, which is missing wherever r is, and wherever the estimate is not a regular maximum."""
    scores = root_scores(point)
    finite = np.isfinite(point.root)
    scores.put(finite, values[finite], reason)
    if (invalid := finite & ~np.isfinite(values)).any():
        scores.put(invalid, np.nan, Reason.INVALID_FORMULA)
    if (on_boundary := point.profile.estimate.best.on_boundary).any():
        scores.put(point.each(on_boundary), np.nan, Reason.ON_BOUNDARY)
    return refuse_extremes(point, scores)
