"""The methods that users ask for by name. Each is that formula, or NaN with the reason."""

import numpy as np

from rootstar.curve.estimates import core_and_error
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.scores import corrected, refuse_extremes, root_scores
from rootstar.theory import roots


def wald(point: Point) -> Scores:
    """On the core's scale: the logarithm of a positive quantity, the link of a mean, a ratio itself."""
    core, error = core_and_error(point)
    scores = Scores.of((core - point.profile.interest.core_at(point.positions)) / error, Reason.WALD)
    scores.put(np.isnan(scores.values), np.nan, Reason.INFINITE_ESTIMATE)
    return refuse_extremes(point, scores)


def profile(point: Point) -> Scores:
    return root_scores(point)


def rstar(point: Point) -> Scores:
    return corrected(point, roots.rstar(point.root, point.correction), Reason.RSTAR)


def lugannani_rice(point: Point) -> Scores:
    scores = corrected(point, roots.lugannani_rice(point.root, point.side, point.correction), Reason.LUGANNANI_RICE)
    scores.reasons[(scores.reasons == Reason.INVALID_FORMULA) & np.isfinite(point.correction)] = (
        Reason.NOT_A_PROBABILITY
    )
    return scores
