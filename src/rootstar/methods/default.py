"""The method "auto". Limits, tests, p-value functions and coverage studies all ask here.

Which rule answers follows from the model, the design and the interest. The responses matter only where they leave a
rule with nothing to work on: an estimate at infinity or on a bound, or a second mode. A rule returns None where it
does not apply, and leaves NaN in any row that it cannot answer.
"""

from collections.abc import Callable

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.scores import root_scores
from rootstar.methods.conditional import given_strata
from rootstar.methods.expected import expected_rstar
from rootstar.methods.extended import extended_rstar
from rootstar.methods.integrated import integrated
from rootstar.methods.mid_p import mid_p
from rootstar.methods.observed import observed_rstar
from rootstar.methods.pinned import pinned
from rootstar.methods.separation import separation
from rootstar.methods.student import profile_t

Rule = Callable[[Point], Scores | None]


def pivot(point: Point) -> Scores | None:
    profile, exact = point.profile, point.profile.exact
    if exact.pivot is None or not profile.interest.is_flat:
        return None
    values = exact.pivot(profile.estimate.best.theta, point.fits.theta, point.fits.gradient, point.root)
    return None if values is None else Scores.of(np.where(np.isfinite(values), values, np.nan), Reason.EXACT)


def conditional(point: Point) -> Scores | None:
    """The default again, on the likelihood given the totals of many small strata."""
    if point.profile.exact.strata is None or (reduced := point.profile.derived(given_strata)) is None:
        return None
    scores = auto(Point(reduced.afresh(), point.positions))
    is_plain = (scores.reasons == int(Reason.RSTAR)) | (scores.reasons == int(Reason.MODIFIED))
    return Scores(scores.values, np.where(is_plain, int(Reason.CONDITIONAL), scores.reasons))


def likelihood_root(point: Point) -> Scores:
    scores = root_scores(point)
    reason = Reason.NO_TANGENT if point.profile.model.tangent is None else Reason.NO_CORRECTION
    scores.reasons[np.isfinite(scores.values)] = reason
    return scores


RULES: tuple[Rule, ...] = (
    pivot,
    mid_p,
    conditional,
    integrated,
    pinned,
    profile_t,
    separation,
    extended_rstar,
    expected_rstar,
    observed_rstar,
    likelihood_root,
)


def auto(point: Point) -> Scores:
    scores, rows = Scores.of(np.full(len(point), np.nan), Reason.NO_ESTIMATE), np.arange(len(point))
    if not (found := point.profile.estimate.best.found).all():
        point = point.take(rows := np.flatnonzero(point.each(found)))
    for rule in RULES if rows.size else ():
        if (answers := rule(point)) is None:
            continue
        scores.put(rows, *answers)
        if not (left := np.flatnonzero(np.isnan(answers.values))).size:
            break
        if left.size < rows.size:
            point, rows = point.take(left), rows[left]
    return scores
