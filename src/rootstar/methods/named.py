"""The methods that users ask for by name. Each is that formula, or NaN with the reason."""

import numpy as np

from rootstar.curve.estimates import core_and_error
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.scores import corrected, refuse_extremes, root_scores
from rootstar.numerics import special


def wald(point: Point) -> Scores:
    """On the core's scale: the logarithm of a positive quantity, the link of a mean, a ratio itself."""
    core, error = core_and_error(point)
    scores = Scores.of((core - point.profile.interest.core_at(point.positions)) / error, Reason.WALD)
    scores.put(np.isnan(scores.values), np.nan, Reason.INFINITE_ESTIMATE)
    return refuse_extremes(point, scores)


def profile(point: Point) -> Scores:
    return root_scores(point)


def rstar(point: Point) -> Scores:
    return corrected(point, point.root + point.correction, Reason.RSTAR)


def lugannani_rice(point: Point) -> Scores:
    """Phi(r) + phi(r) (1/r - 1/q), worked in the smaller tail so that it cannot underflow."""
    size, side = np.abs(point.root), point.side
    gap = point.correction * special.exprel(-point.root * point.correction)
    mills = special.erfcx(size / np.sqrt(2)) * np.sqrt(np.pi / 2)
    log_tail = np.log(mills - side * gap) - size**2 / 2 - np.log(2 * np.pi) / 2
    scores = corrected(point, -side * special.ndtri_exp(log_tail), Reason.LUGANNANI_RICE)
    scores.reasons[(scores.reasons == Reason.INVALID_FORMULA) & np.isfinite(point.correction)] = (
        Reason.NOT_A_PROBABILITY
    )
    return scores
