"""A tail area for data that some parameter values fit perfectly in part: separation, a zero cell, no failures.

The outcome is the most extreme one given the nuisance statistics, so its mid-p value is half its conditional
probability. That is the likelihood ratio, times the ratio of the chances of hitting the observed nuisance statistics.
"""

from __future__ import annotations

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.methods.boundary import within_reach
from rootstar.model.base import Model
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import log_det, outer
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.penalised import Penalised
from rootstar.optimum.profile import Profile
from rootstar.optimum.solver import maximise
from rootstar.theory import roots

_RIDGE = 1e-7
_FIRTH_TOLERANCE = 1e-3
# The chance of the nuisance statistics is a normal density over one cell, whose error multiplies with each of them.
# With more than this it can be far too bold, and Firth's root stands guard.
_FEW_STATISTICS = 3
# With a smaller correction than this the data are nowhere near separation, and need not be examined.
_SMALL_PART = 0.2


def separation(point: Point) -> Scores | None:
    """For an interest whose estimate is infinite or undetermined."""
    profile = point.profile
    if profile.is_determined.all():
        return None
    scores = Scores.of(np.full(len(point), np.nan), Reason.SEPARATED)
    rows = np.flatnonzero(point.each(~profile.is_determined))
    scores.values[rows] = _as_if_separated(point.take(rows))
    return scores


def near_separation(point: Point, scores: Scores) -> Scores:
    """r* runs wild as the last overlap of the outcomes closes, so the rule for separation takes over by degrees.

    The skewness of the interest's score is that of a Poisson count with some mean. The rule begins where the normal
    density that r* rests on would give that count a chance above 1, and is whole at half that mean.
    """
    profile, model = point.profile, point.profile.model
    if not (model.is_discrete and model.numerics.is_concave) or model.inequalities or profile.interest.circular:
        return scores
    if (np.abs(point.correction) < _SMALL_PART).all():
        return scores
    if (rows := np.flatnonzero(~(np.abs(point.correction - point.nuisance_part) < _SMALL_PART))).size:
        weight = np.clip(2 - 4 * np.pi / profile.derived_rows(_skewness, rows) ** 2, 0, 1)
        is_near = (weight > 0) & np.isfinite(point.root[rows])
        if (rows := rows[is_near]).size:
            limiting, own = _as_if_separated(point.take(rows)), scores.values[rows]
            blend = own + weight[is_near] * (limiting - own)
            scores.put(rows, np.where(np.isnan(own), limiting, blend), Reason.NEARLY_SEPARATED)
    return scores


def _skewness(profile: Profile) -> Array:
    """Six times the information part of r* - r at the estimate."""
    centre = Point(profile, profile.centre)
    return 6 * np.nan_to_num(centre.correction - centre.nuisance_part, nan=np.inf)


def _as_if_separated(point: Point) -> Array:
    values = np.where(np.isfinite(point.root), _extreme_outcome(point), point.root)
    if point.profile.estimate.best.theta.shape[1] - 1 > _FEW_STATISTICS and point.profile.model.numerics.is_concave:
        guard = np.maximum(point.side * _penalised_root(point), 0)
        values = np.where(guard < np.abs(values), point.side * guard, values)
    return values


def with_perfect_units(point: Point, scores: Scores) -> Scores:
    """The interest has an estimate, but moving it may unsettle the units that were fitted perfectly."""
    profile = point.profile
    scores.reasons[point.each(profile.estimate.is_infinite) & (scores.reasons == Reason.RSTAR)] = Reason.REDUCED
    perfect = _perfect_units(profile)
    share = share_of_perfect_units(point)
    # r* on the other units stands only where the perfect ones are as far out as infinity along a linear interest.
    is_apart = (profile.interest.is_flat & profile.estimate.is_infinite) | (profile.model.bounds is not None)
    kept = (1 - share) * (1 - perfect.max(1) * ~is_apart)
    if (rows := kept < 1).any():
        rest = point.root + kept * np.nan_to_num(scores.values - point.root, posinf=0, neginf=0)
        blend = np.where(share > 0, share * _extreme_outcome(point), 0) + (1 - share) * rest
        scores.put(rows, blend[rows], Reason.SEPARATED)
    if profile.model.lattice is not None and (rows := point.each(profile.model.lattice.is_empty())).any():
        # On a bound, the fit to no events is not a perfect one, so their own probability is the tail.
        values = _score_of(profile.model.unit_logliks(point.fits.theta).sum(1), point.side)
        scores.put(rows, within_reach(values, point.root)[rows], Reason.SEPARATED)
    return scores


def _score_of(log_probability: Array, side: Array) -> Array:
    return -side * special.ndtri_exp(np.minimum(log_probability, 0) - np.log(2))


def _extreme_outcome(point: Point) -> Array:
    return _score_of(_log_conditioning(point) - point.root**2 / 2, point.side)


def _firth(model: Model, theta: Array) -> Array:
    """Firth's (1993) penalty, which leaves a finite maximum under separation."""
    return log_det(model.derivatives(theta)[2]) / 2


def _penalised_fit(profile: Profile) -> Array:
    fit = maximise(Penalised(profile.model, _firth), profile.model.start(), tolerance=_FIRTH_TOLERANCE)
    return np.column_stack([fit.loglik, fit.theta])


def _penalised_root(point: Point) -> Array:
    profile, interest = point.profile, point.profile.interest
    fitted = profile.derived_rows(_penalised_fit, np.arange(len(point)))
    level = LevelSet(interest, point.positions, profile.estimate.finite_start[1])
    held = maximise(Penalised(profile.model, _firth), fitted[:, 1:], level, tolerance=_FIRTH_TOLERANCE)
    slope = held.multiplier * interest.slope(held.theta, point.positions)
    return roots.r(fitted[:, 0], held.loglik, np.sign(slope), np.inf)


def _perfect_units(profile: Profile) -> Array:
    """1 for a unit that the estimate fits perfectly, and 0 for the others, (data sets, units).

    Under an identity or log link a fitted count slides onto its edge, so it counts in part from half a standard error
    away. That keeps the limits continuous. A count of 1 that is fitted exactly is further away than that.
    """
    model, estimate = profile.model, profile.estimate
    perfect = 1.0 * (np.abs(model.unit_logliks(estimate.best.theta)) < 1e-5)
    if model.inequalities is None or profile.exact.counts is None:
        return perfect
    gradients = profile.exact.counts.natural(estimate.best.theta)[1]
    return np.fmax(perfect, 1 - 2 / np.sqrt(np.vecdot(gradients @ estimate.covariance, gradients)))


def share_of_perfect_units(point: Point) -> Array:
    """How much of the deviance comes from units that the estimate fits perfectly."""
    model, perfect = point.profile.model, _perfect_units(point.profile)
    falls = model.unit_logliks(point.profile.estimate.best.theta) - model.unit_logliks(point.fits.theta)
    lost = np.where(perfect > 0, perfect * falls, 0).sum(1)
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
    if (counts := point.profile.exact.counts) and counts.given is None:
        # In the natural parameters the answer is the same under any link that fits the same model.
        steps = counts.natural(point.fits.theta)[1]
        # On the edge of its range a row's step is infinite, and would leave only rounding in the other directions.
        steps = steps / np.maximum(np.linalg.norm(steps, axis=-1, keepdims=True) * np.sqrt(_RIDGE), 1)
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
