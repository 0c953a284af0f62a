"""r* of the observed likelihood, for a model that offers nothing more exact."""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.methods.boundary import at_bound, nearness_to_bound
from rootstar.methods.modified import modified_rstar
from rootstar.methods.separation import near_separation, with_perfect_units
from rootstar.methods.smooth import Smoothed
from rootstar.model.base import is_full_exponential
from rootstar.numerics import Array
from rootstar.optimum.profile import MANY_ROWS, Profile

# A second mode this far below the first has 2% of its height, about the share of a tail that r* would miss.
_RIVAL_MODE = 4.0
# Beyond any confidence level. The curve's nodes are far apart there, so r* itself supplies a p-value's last digits.
_FAR_TAIL = 7.0


def observed_rstar(point: Point) -> Scores | None:
    profile = point.profile
    if profile.model.tangent is None:
        return None
    rule = _smoothed if _may_be_uneven(profile) else _pointwise
    if profile.estimate.rivals and (has_rival := point.each(_has_rival(profile))).any():
        scores = Scores.of(point.root.copy(), Reason.SEVERAL_MODES)
        if (rows := np.flatnonzero(~has_rival)).size:
            scores.put(rows, *rule(point.take(rows)))
    else:
        scores = rule(point)
    best = profile.estimate.best
    is_extreme = profile.estimate.is_infinite | (best.on_boundary & profile.model.is_discrete)
    is_extreme |= profile.model.inequalities is not None
    if is_extreme.any() and (rows := np.flatnonzero(is_extreme & np.isfinite(point.root))).size:
        scores.put(rows, *with_perfect_units(point.take(rows), Scores(scores.values[rows], scores.reasons[rows])))
    return near_separation(point, scores)


def _may_be_uneven(profile: Profile) -> bool:
    """r* is smooth for a linear function of canonical parameters, and in any model once the data are many."""
    model, numerics = profile.model, profile.model.numerics
    if not profile.interest.is_flat:
        return True
    is_steady = numerics.is_steady or is_full_exponential(model)
    return model.nobs <= MANY_ROWS and (numerics.is_rugged or (numerics.is_concave and not is_steady))


def _smoothed(point: Point) -> Scores:
    scores = point.profile.derived(Smoothed(_pointwise))(point.outward_root)
    if (rows := np.flatnonzero(np.isfinite(point.root) & (np.abs(scores.values) > _FAR_TAIL))).size:
        curve, own = scores.values[rows], _pointwise(point.take(rows)).values
        scores.values[rows] = np.where(np.abs(own - curve) < 0.1, own, curve)
    return scores


def _pointwise(point: Point) -> Scores:
    if not (nearness := point.profile.derived(nearness_to_bound)).any():
        return _inside(point)
    weight, scores = point.each(nearness.max(1)), Scores.of(np.zeros(len(point)), Reason.BOUNDARY)
    if (rows := np.flatnonzero(weight < 1)).size:
        scores.put(rows, *_inside(point.take(rows)))
    rows = np.flatnonzero(weight > 0)
    (values, reasons), inside = at_bound(point.take(rows)), scores.values[rows]
    scores.put(rows, np.where(np.isnan(inside), values, inside + weight[rows] * (values - inside)), reasons)
    return scores


def _inside(point: Point) -> Scores:
    scores = modified_rstar(point)
    if point.profile.model.inequalities is not None:
        # Where a constrained fit presses on an inequality, its information is the barrier's.
        scores.values[point.fits.on_boundary] = np.nan
    return scores


def _has_rival(profile: Profile) -> Array:
    """A mirror image that agrees on the interest, as when two labels swap, is no rival."""
    best, found = profile.estimate.best, np.zeros(len(profile), bool)
    for mode in profile.estimate.rivals:
        apart = np.abs(profile.interest.position(mode.theta) - profile.centre) > 1e-3 * profile.standard_error
        found |= apart & (best.loglik - mode.loglik < _RIVAL_MODE)
    return found
