"""The methods that users ask for by name. Each is that formula, or NaN with the reason."""

import numpy as np

from rootstar.curve.estimates import core_and_error
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.scores import corrected, refuse_extremes, root_scores
from rootstar.methods.separation import share_of_perfect_units
from rootstar.numerics import Array
from rootstar.theory import roots


def wald(point: Point) -> Scores:
    """On the core's scale: the logarithm of a positive quantity, the link of a mean, a ratio itself."""
    core, error = core_and_error(point)
    scores = Scores.of((core - point.profile.interest.core_at(point.positions)) / error, Reason.WALD)
    scores.put(np.isnan(scores.values), np.nan, Reason.INFINITE_ESTIMATE)
    return refuse_extremes(point, scores)


def profile(point: Point) -> Scores:
    return root_scores(point)


def _corrected(point: Point, values: Array, reason: Reason) -> Scores:
    """Rows that an infinite nuisance parameter fits perfectly drop out only if the constrained fit leaves them so."""
    scores = corrected(point, values, reason)
    if (is_infinite := point.profile.estimate.is_infinite).any():
        scores.put(point.each(is_infinite) & (share_of_perfect_units(point) > 0), np.nan, Reason.INFINITE_ESTIMATE)
    return scores


def rstar(point: Point) -> Scores:
    return _corrected(point, roots.rstar(point.root, point.correction), Reason.RSTAR)


def lugannani_rice(point: Point) -> Scores:
    scores = _corrected(point, roots.lugannani_rice(point.root, point.side, point.correction), Reason.LUGANNANI_RICE)
    scores.reasons[(scores.reasons == Reason.INVALID_FORMULA) & np.isfinite(point.correction)] = (
        Reason.NOT_A_PROBABILITY
    )
    return scores
