"""The method "auto": which formula is right for each data set. Limits, tests and coverage all ask here."""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import NotAvailableError
from rootstar.methods import named
from rootstar.methods.edge import edge_score
from rootstar.methods.refinement import refined_rstar
from rootstar.methods.separation import separated_score, share_of_perfect_units
from rootstar.numerics import Array
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status

# A second mode within this many log-likelihood units of the first holds a share of the tail that r* would miss.
_RIVAL_MODE = 4.0
# Past a boundary the likelihood can shrink a confidence set to nothing, so the score may exceed r by no more than this.
_MOST_EXTENSION = 1.0


def auto(point: Point) -> Scores:
    profile, scores = point.profile, named.profile(point)
    best = profile.estimate.best
    pending = np.isfinite(point.root)

    if profile.interest.is_flat and profile.model.exact and (pivot := profile.model.exact.pivot):
        exact = pivot(best.theta, point.fits.theta, point.fits.gradient, point.root)
        if exact is not None:
            _settle(scores, pending, np.isfinite(exact), exact, Reason.EXACT)
            if not pending.any():
                return scores

    if profile.model.tangent is None:
        _settle(scores, pending, pending.copy() & profile.is_determined, point.root, Reason.NO_TANGENT)
    if profile.estimate.rivals:
        _settle(scores, pending, point.each(_has_rival(profile)), point.root, Reason.SEVERAL_MODES)
    if (rows := np.flatnonzero(pending & ~profile.is_determined)).size:
        scores.put(rows, separated_score(point.take(rows)), Reason.SEPARATED)
        pending[rows] = False
    answered = pending.copy()
    if (rows := np.flatnonzero(pending & (best.on_boundary | point.fits.on_boundary))).size:
        bounded = _on_boundary(point.take(rows))
        scores.put(rows, *bounded)
        pending[rows] = np.isnan(bounded.values)

    if pending.any():
        refined = refined_rstar(point, pending)
        _settle(scores, pending, np.isfinite(refined.values), refined.values, refined.reasons)
    scores.put(pending, point.root[pending], Reason.NO_CORRECTION)

    if (extreme := answered & (profile.estimate.is_infinite | (best.on_boundary & profile.model.is_discrete))).any():
        rows = np.flatnonzero(extreme)
        scores.put(rows, *_partly_separated(point.take(rows), Scores(scores.values[rows], scores.reasons[rows])))
    return scores


def _settle(scores: Scores, pending: Array, applies: Array, values: Array, reason: Array | Reason) -> None:
    rows = pending & applies
    if rows.any():
        scores.put(rows, values[rows], reason if isinstance(reason, Reason) else reason[rows])
        pending &= ~rows


def _has_rival(profile: Profile) -> Array:
    """A mirror image that agrees on the interest, as when two labels swap, is no rival."""
    best, found = profile.estimate.best, np.zeros(len(profile), bool)
    for mode in profile.estimate.rivals:
        apart = np.abs(profile.interest.position(mode.theta) - profile.centre) > 1e-3 * profile.standard_error
        found |= apart & (best.loglik - mode.loglik < _RIVAL_MODE)
    return found


def _on_boundary(point: Point) -> Scores:
    """NaN where only the constrained fit is on a boundary and nothing better than the usual r* is known."""
    profile, bounds = point.profile, point.profile.model.bounds
    best = profile.estimate.best
    if bounds is None:
        return Scores.of(point.root, Reason.BOUNDARY)
    scores = Scores.of(np.where(best.on_boundary, point.root, np.nan), Reason.BOUNDARY)
    at_bound, involved = profile.estimate.at_bound, point.each(profile.is_at_bound)
    if (rows := point.each(best.on_boundary)).any() and not profile.interest.circular:
        try:
            shift = edge_score(point, at_bound, involved) - point.root
        except NotAvailableError:
            # Unlike r* itself, its nuisance part needs no stationary point.
            shift = np.where(involved, -point.modification / point.root, 0)
        shift = np.clip(np.nan_to_num(shift), -_MOST_EXTENSION, _MOST_EXTENSION)
        # With no likelihood past the bound to confirm it, the correction may weaken r but never strengthen it.
        size = np.abs(point.root)
        scores.put(rows, np.clip(point.root + shift, -size, size)[rows], Reason.EDGE)
    if (wider := profile.derived(_extended)) is not None:
        regular = (wider.estimate.best.status == Status.CONVERGED) & ~wider.estimate.best.on_boundary
        values = refined_rstar(Point(wider.afresh(), point.positions), regular).values
        # Counts that vary less than their model allows are a sign of a wrong model, not of more information.
        rows = np.isfinite(values) & regular & (involved | (not profile.model.is_discrete))
        reach = np.abs(point.root) + (0 if profile.model.is_discrete else _MOST_EXTENSION)
        scores.put(rows, np.where(best.on_boundary, np.clip(values, -reach, reach), values)[rows], Reason.EXTENDED)
    return scores


def _extended(profile: Profile) -> Profile | None:
    model = profile.model.extended
    return None if model is None else Profile(estimate(model, profile.estimate.best.theta), profile.interest)


def _partly_separated(point: Point, scores: Scores) -> Scores:
    """The interest has an estimate, but moving it may unsettle the units that were fitted perfectly."""
    scores.reasons[point.each(point.profile.estimate.is_infinite) & (scores.reasons == Reason.RSTAR)] = Reason.REDUCED
    share = share_of_perfect_units(point)
    if (rows := np.flatnonzero(share > 0)).size:
        root, share = point.root[rows], share[rows]
        rest = root + np.clip(scores.values[rows] - root, -1, 1) * (1 - share)
        scores.put(rows, share * separated_score(point.take(rows)) + (1 - share) * rest, Reason.SEPARATED)
    return scores
