"""Posterior tail areas for a batch of simulated data sets, each at one position.

One tail area needs no marginal density, so each data set gets plain importance sampling of all its parameters. It gets
more points only while its side of a threshold is in doubt, and the full integration if the weights are poor.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import RootstarError
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import times
from rootstar.optimum.profile import Profile
from rootstar.posterior.conditional_modes import climb, skew
from rootstar.posterior.distributions import Integrated, wrapped
from rootstar.posterior.formula import Formula
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.modes import Mode, feasible, rough_normal, square_root
from rootstar.posterior.proposal import Proposals, Shape, efficiency, relative
from rootstar.posterior.propriety import ImproperError
from rootstar.posterior.sampling import importance_sample
from rootstar.posterior.solve import PosteriorSolver
from rootstar.priors.bound import Binder, BoundPrior
from rootstar.priors.matching import MatchingPath
from rootstar.priors.named import Prior, read_prior

# The points in each round, and how many standard errors from a threshold settle it. Quasi-random points beat these
# errors, which are those of independent ones.
_ROUNDS = {128: 2.5, 512: 1.6, 2048: 0.8, 8192: 0.0}
_LEAST_EFFICIENCY = 0.04


def tail_scores(
    point: Point, prior: Any, method: str = "auto", thresholds: Sequence[float] = (), rough: bool = False
) -> Scores:
    """The normal score of each data set's posterior survivor function, which falls as the position rises.

    With `thresholds`, a score is only as accurate as it takes to tell which side of each it is on. With `rough`
    the closest ones stop at an error of about 0.03, which averages out in a simulation but not in an enumeration.
    """
    prior, bind = read_prior(prior), Binder(point.profile)
    density, estimate = bind(prior), point.profile.estimate
    if method == "rstar":
        return Formula(density)(point)
    scores = Scores.of(np.full(len(point), np.nan), Reason.NO_ESTIMATE)
    is_left, is_infinite = point.each(estimate.best.found).copy(), point.each(estimate.is_infinite)
    if not prior.factors and not point.profile.model.parameters.transforms:
        scores.reasons[is_infinite], is_left[is_infinite] = Reason.IMPROPER, False
    if _is_always_improper(point, np.flatnonzero(is_left & ~is_infinite)[:2], density):
        scores.reasons[is_left] = Reason.IMPROPER
        return scores
    if (rows := np.flatnonzero(is_left)).size:
        areas = np.full(len(rows), np.nan)
        if not _has_several_modes(bind.profile, density):
            areas = _Sampler(point, rows, density).survivors(special.ndtr(np.array(thresholds, dtype=float)), rough)
        scores.put(rows, special.ndtri(np.clip(areas, 1e-12, 1 - 1e-12)), Reason.POSTERIOR)
        # A determinant at every point of a wild posterior in many dimensions would take minutes for one replicate.
        is_affordable = not (rough and density.rule and density.on_theta and estimate.best.theta.shape[1] > 4)
        for row in rows[np.isnan(areas)]:
            scores.put(row, *(_alone(point, row, prior) if is_affordable else (np.nan, Reason.NOT_INTEGRATED)))
    return scores


def _is_always_improper(point: Point, rows: Array, density: BoundPrior) -> bool:
    """A prior that fails for ordinary data sets, as a flat one on a log variance does, fails for all."""
    for row in rows:
        try:
            PosteriorSolver(point.profile.take(np.array([row]))).check(density)
        except ImproperError:
            continue
        except RootstarError:
            pass
        return False
    return bool(rows.size)


def _has_several_modes(profile: Profile, prior: BoundPrior) -> bool:
    """If so for one data set, the single proposal that each would get cannot be trusted."""
    try:
        return PosteriorSolver(profile).has_several_modes(prior)
    except RootstarError:
        return True


def _alone(point: Point, row: int, prior: Prior) -> tuple[float, Reason]:
    solver, interest = PosteriorSolver(point.profile.take(np.array([row]))), point.profile.interest
    try:
        marginal = solver.solve(solver.bind(prior), looseness=6).marginal
    except RootstarError as error:
        return np.nan, Reason.IMPROPER if isinstance(error, ImproperError) else Reason.NOT_INTEGRATED
    distribution = Integrated(interest, marginal)
    area = (distribution.tail(point.positions[row], True) + wrapped(interest, distribution, False)) % (1 + 1e-12)
    return special.ndtri(np.clip(area, 1e-12, 1 - 1e-12)), Reason.POSTERIOR


class _Sampler:
    def __init__(self, point: Point, rows: Array, density: BoundPrior) -> None:
        self._profile, self._positions = point.profile.take(rows), point.positions[rows]
        self._interest, self._path = self._profile.interest, None
        if paths := [part for part in density.on_interest if isinstance(part, MatchingPath)]:
            self._path, density = MatchingPath(self._profile, paths[0].across), density.without_path()
        self._joint = JointPosterior(self._profile.model, density.joined())
        self._shape = Shape(self._joint.size, self._joint.size <= 4 or bool(self._profile.estimate.rivals))

    def _first_proposals(self) -> tuple[Proposals, Array]:
        """Around each posterior mode, and which data sets have one."""
        joint, count = self._joint, len(self._positions)
        x, covariance = joint.near(*rough_normal(self._profile.estimate))
        x = np.array(np.broadcast_to(x, (count, joint.size)))
        root = np.broadcast_to(square_root(covariance), (count, joint.size, joint.size))
        if joint.has_prior and (outside := np.isinf(joint.log_prior(x))).any():
            first = np.flatnonzero(outside)[:1]
            alone = joint.take(first)
            x[outside] = feasible(alone, Mode(x[first[0]], root[first[0]])).x
        maxima = climb(joint, x, root)
        root, theta = root @ maxima.root, joint.theta(maxima.x)
        # The first coordinate of quasi-random points is the most even, so it goes across the level set.
        pull = times(root.mT, self._interest.constraint(theta, self._positions, 1)[1])
        root = root @ np.linalg.qr(np.nan_to_num(pull)[:, :, None], mode="complete")[0]
        has_mode = np.isfinite(maxima.peak) & (maxima.is_sound | (np.abs(maxima.curvatures).min(1) > 1e-4))
        mean = maxima.x + times(root, skew(joint, maxima.x, root)) * maxima.is_sound[:, None]
        return Proposals(mean[:, None], root), has_mode

    def _log_density(self, rows: Array, x: Array) -> tuple[Array, Array]:
        """Whether each point is beyond its data set's position, and its log density."""
        count, x = x.shape[1], x.reshape(-1, x.shape[2])
        logs = self._joint(x, np.repeat(rows, count)).reshape(-1, count)
        positions = self._interest.position(self._joint.theta(x)).reshape(-1, count)
        if self._path is not None:
            logs = logs + self._path.each(rows, positions)
        own, scale = self._positions[rows, None], self._interest.scale
        if scale.has_pole:
            positions, own = (scale.direction * self._interest.value_at(part) for part in (positions, own))
        return positions > own, logs

    def survivors(self, thresholds: Array, rough: bool) -> Array:
        """NaN for a data set that needs the full integration."""
        proposals, has_mode = self._first_proposals()
        areas, kept = np.full(len(has_mode), np.nan), np.flatnonzero(has_mode)
        counts = list(_ROUNDS)[: -1 if rough else None]

        def enough(rows: Array, beyond: Array, logs: Array) -> Array:
            count, (area, error, effective) = logs.shape[2], _estimate(relative(logs[:, 0])[0], beyond[:, 0])
            doubt = np.maximum(error[:, None], np.sqrt(thresholds * (1 - thresholds) / effective[:, None]) / 3)
            is_poor = ~(effective > np.clip(_LEAST_EFFICIENCY * count, 25, 60))
            is_near = (np.abs(area[:, None] - thresholds) < _ROUNDS[count] * doubt).any(1) | (not thresholds.size)
            areas[kept[rows]] = np.where(is_poor, np.nan, area)
            return ~is_poor & (~is_near | (count >= counts[-1]))

        importance_sample(
            lambda rows, x: self._log_density(kept[rows], x), [proposals.take(kept)], self._shape, _ROUNDS, enough
        )
        return areas


def _estimate(weights: Array, beyond: Array) -> tuple[Array, Array, Array]:
    """The weighted share of the points beyond, its standard error, and the effective number of points."""
    shares = weights / weights.sum(1, keepdims=True)
    area = np.vecdot(shares, beyond)
    deviations = shares * (beyond - area[:, None])
    return area, np.sqrt(np.vecdot(deviations, deviations)), efficiency(weights) * weights.shape[1]
