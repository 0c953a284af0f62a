"""Damped Newton iteration on a batch. Each row leaves the batch when it is done, and no row can stop another."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rootstar.model.likelihood import Bounds, Likelihood, margin_of
from rootstar.numerics import Array, keep_temporaries
from rootstar.numerics.linalg import all_finite, outer, rows_of, times
from rootstar.optimum.direction import multipliers_of, newton_step
from rootstar.optimum.level_set import LevelSet, clipped
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.ridges import relative_scales

_MOST_ITERATIONS = 200
_MOST_BACKTRACKS = 30
_SHRINK = 0.35
_EDGE = 1e-7
# Newton's method reaches a regular maximum in about this many steps. A row that needs more may be on a ridge.
_USUAL_ITERATIONS = 5
# A rise of this much moves a limit by less than a ten-thousandth of a standard error.
_HARMLESS_GAIN = 1e-4
_BARRIERS = (3e-2, 1e-3, 3e-5, 1e-6, 3e-8)


@dataclass
class _Batch:
    """The rows that are still being solved."""

    objective: Likelihood
    level: LevelSet | None
    rows: Array
    theta: Array
    loglik: Array
    score: Array
    information: Array
    last_gain: Array

    def take(self, keep: Array) -> _Batch:
        _, _, *arrays = vars(self).values()
        return _Batch(self.objective.take(keep), self.level and self.level.take(keep), *(a[keep] for a in arrays))

    def at(self, theta: Array, loglik: Array, score: Array, information: Array) -> _Batch:
        return _Batch(self.objective, self.level, self.rows, theta, loglik, score, information, self.last_gain)

    def moved(self, step: Array) -> Array:
        theta = clipped(self.theta + step, self.objective.bounds)
        if self.level is None or self.level.constraint.is_flat:
            return theta
        return self.level.project(theta, self.objective.bounds)


class _Proposal(NamedTuple):
    step: Array
    gain: Array
    """Twice the rise that the step promises: its squared length in standard errors."""
    information: Array
    gradients: Array | None


def maximise(
    objective: Likelihood,
    start: Array,
    level: LevelSet | None = None,
    *,
    tolerance: float = 0.0,
    iterations: int = _MOST_ITERATIONS,
) -> Optimum:
    """The local maximum above each row of `start`, on the level set if one is given. Call it under `quietly`.

    `tolerance` applies if it is looser than the objective's own. A row that needs more `iterations` is left where it
    stands, as UNFINISHED.
    """
    keep_temporaries()
    tolerance = max(tolerance, objective.numerics.tolerance)
    if objective.inequalities is None:
        return _iterate(objective, start, level, tolerance, iterations)
    fits = _iterate(objective, start, level, tolerance, min(iterations, 8))
    if (rows := np.flatnonzero(fits.status != Status.CONVERGED)).size:
        # Newton's method jams against a steep barrier, so the barrier is narrowed by stages.
        objective, theta, level = objective.take(rows), start[rows], level and level.take(rows)
        assert objective.inequalities is not None
        for width in _BARRIERS:
            softer = objective.inequalities.with_barrier(width)
            reached = _iterate(softer, theta, level, tolerance, min(iterations, 15))
            theta = np.where(np.isfinite(reached.theta), reached.theta, theta)
        last = _iterate(objective, theta, level, tolerance, min(iterations, 60))
        if not objective.numerics.is_smooth and (cornered := np.flatnonzero(reached.found & ~last.found)).size:
            # The maximum lies in a corner. The curvature that rounding put there says nothing about the data.
            reached.information[cornered] = last.information[cornered]
            last.put(cornered, reached.take(cornered))
        fits.put(rows, last)
    return fits


def _iterate(objective: Likelihood, start: Array, level: LevelSet | None, tolerance: float, most: int) -> Optimum:
    bounds, count = objective.bounds, len(start)
    theta = clipped(start, bounds) if level is None else level.project(clipped(start, bounds), bounds)
    result = Optimum.failed(count, start.shape[1], 0 if level is None else level.count)
    batch = _Batch(objective, level, np.arange(count), theta, *_evaluate(objective, theta), np.full(count, np.inf))
    if bounds is not None and objective.linear is not None and not all_finite(batch.loglik):
        # A start that was clipped to a bound may be impossible there, as a probability of 0 is.
        room = np.minimum(0.1, (bounds[1] - bounds[0]) / 4)
        inside = np.clip(theta, bounds[0] + room, bounds[1] - room)
        inside = inside if level is None else replace(level, metric=np.eye(len(room))[None]).project(inside, bounds)
        theta = np.where(np.isfinite(batch.loglik)[:, None], theta, inside)
        batch = batch.at(theta, *_evaluate(objective, theta))
    if not all_finite(batch.loglik):
        result.theta[:] = theta
        batch = batch.take(np.flatnonzero(np.isfinite(batch.loglik)))
    for iteration in range(most + 1):
        if not batch.rows.size:
            break
        proposal = _propose(batch)
        if iteration == 0 and objective.linear is not None and not proposal.gain.max() < 1:
            proposal = _propose(batch := _straightened(batch, 1.0))
        step, gain = proposal.step, proposal.gain
        status = _verdict(batch, proposal, tolerance**2, iteration, iteration == most)
        if status is not None and (finished := status >= 0).any():
            _record(result, batch, proposal, status, np.flatnonzero(finished))
            if finished.all():
                break
            going = np.flatnonzero(~finished)
            batch, step, gain = batch.take(going), step[going], gain[going]
        _advance(batch, step, gain, iteration >= _USUAL_ITERATIONS)
    _mark_boundaries(objective, result)
    return result


def _evaluate(objective: Likelihood, theta: Array) -> tuple[Array, Array, Array]:
    loglik, score, information = objective.derivatives(theta)
    if not math.isfinite(np.vdot(information, information) + np.vdot(score, score)):
        loglik = np.where(np.isfinite(information.sum((1, 2)) + score.sum(1)), loglik, np.nan)
    return loglik, score, information


def _propose(batch: _Batch, only: Array | None = None) -> _Proposal:
    """`only` marks the coordinates that may move."""
    slope, information, bounds = batch.score, batch.information, batch.objective.bounds
    gradients, has_saddles = None, not batch.objective.numerics.is_concave
    if batch.level is not None:
        _, gradients, curvatures = batch.level.constraint.equations(batch.theta, batch.level.positions, 2)
        gradients = gradients if only is None else gradients * only
        multipliers = multipliers_of(slope, gradients, batch.theta, bounds)
        multipliers = multipliers if only is None else np.nan_to_num(multipliers)
        slope = slope - (multipliers[:, None] @ gradients)[:, 0]
        if curvatures is not None:
            information = information + (multipliers[:, :, None, None] * curvatures).sum(1)
            has_saddles = True
    if only is not None:
        slope, information = slope * only, information * np.outer(only, only) + np.diag(~only)
    if batch.objective.linear is None or (scales := relative_scales(batch.theta)).max() == 1:
        step = newton_step(batch.theta, slope, information, gradients, bounds, has_saddles)
    else:
        scaled = information * outer(scales, scales), None if gradients is None else gradients * scales[:, None]
        step = scales * newton_step(batch.theta, slope * scales, *scaled, bounds, has_saddles)
    return _Proposal(step, np.abs(np.vecdot(step, slope)), information, gradients)


def _record(result: Optimum, batch: _Batch, proposal: _Proposal, status: Array, done: Array) -> None:
    rows, status, information = batch.rows[done], status[done], proposal.information[done]
    # The last step is too short to change the information, so it is taken without another evaluation.
    converged = status == Status.CONVERGED
    step = np.where(converged[:, None], proposal.step[done], 0)
    result.theta[rows] = clipped(batch.theta[done] + step, batch.objective.bounds)
    result.loglik[rows] = np.where(status <= Status.INFINITE, batch.loglik[done] + proposal.gain[done] / 2, np.nan)
    result.information[rows], result.status[rows] = information, status
    if proposal.gradients is not None:
        result.gradients[rows] = gradients = rows_of(proposal.gradients, done)
        score = batch.score[done] - times(information, step)
        result.multipliers[rows] = multipliers_of(score, gradients, result.theta[rows], batch.objective.bounds)


def _verdict(batch: _Batch, proposal: _Proposal, enough: float, iteration: int, is_last: bool) -> Array | None:
    """A status for each row that is done and -1 for the others, or None if every row should go on."""
    step, gain = proposal.step, proposal.gain
    numerics = batch.objective.numerics
    vanishing, is_quiet = numerics.vanishing_gain, not is_last and np.minimum.reduce(batch.last_gain) >= 0
    if iteration > 4 * _USUAL_ITERATIONS and not numerics.is_concave:
        # On a curved ridge the steps gain less and less, and the supremum is a few dozen such gains away.
        vanishing = max(vanishing, _HARMLESS_GAIN * (iteration / _MOST_ITERATIONS) ** 2)
    if is_quiet and np.minimum.reduce(gain) > max(enough, vanishing):
        return None
    short = np.vecdot(step, step) < min(max(1e-5, 10 * enough), numerics.last_step**2)
    converged = (gain < enough) & short
    if (done := np.count_nonzero(converged)) == len(gain):
        return np.zeros(done, int)
    # Another step for a few cheap rows costs less than taking them out of the batch.
    if is_quiet and done * numerics.cost < 5e-5 and np.logical_and.reduce(short | (gain > vanishing)):
        return None
    status = np.where(converged, Status.CONVERGED, Status.UNFINISHED if is_last else -1)
    if (rows := np.flatnonzero(~short & (gain < vanishing))).size:
        steady = (gain[rows] > 0.02 * batch.last_gain[rows]) | (gain[rows] < 1e-16)
        status[rows[steady]] = Status.INFINITE
    stuck = (status < 0) & ((batch.last_gain < 0) | ~np.isfinite(gain))
    status[stuck] = np.where((gain < 1e-7) & short, Status.CONVERGED, Status.STALLED)[stuck]
    # Far along a ridge, rounding stops the climb. At a kink the step would still promise a real rise.
    status[stuck & ~short & (gain < _HARMLESS_GAIN)] = Status.INFINITE
    return status


def _advance(batch: _Batch, step: Array, gain: Array, is_slow: bool) -> None:
    """Move every row uphill. A row that cannot move stays, with a negative `last_gain` to say so."""
    objective = batch.objective
    step = _shortened(step, batch.theta, objective)
    theta = batch.moved(step)
    loglik, score, information = _evaluate(objective, theta)
    is_separable = (linear := objective.linear) is not None and bool(linear.any())
    if is_separable and (rows := np.arange(len(theta)) if is_slow else _fallen(batch, loglik)).size:
        trial = _straightened(batch.at(theta, loglik, score, information).take(rows), gain[rows])
        theta[rows], loglik[rows], score[rows], information[rows] = (
            trial.theta,
            trial.loglik,
            trial.score,
            trial.information,
        )
    if not np.minimum.reduce(loglik - batch.loglik) >= 0 and (rows := _fallen(batch, loglik)).size:
        theta[rows], stuck = _backtrack(batch.take(rows), step[rows], gain[rows] if is_separable else None)
        loglik[rows], score[rows], information[rows] = _evaluate(objective.take(rows), theta[rows])
        gain[rows[stuck]] = -1
        broken = rows[np.isnan(loglik[rows])]
        theta[broken], loglik[broken], gain[broken] = batch.theta[broken], batch.loglik[broken], -1
        score[broken], information[broken] = batch.score[broken], batch.information[broken]
    batch.theta, batch.loglik, batch.score, batch.information, batch.last_gain = theta, loglik, score, information, gain


def _straightened(batch: _Batch, gain: Array | float) -> _Batch:
    """With the best values of the linear coordinates, given the others: Golub and Pereyra's variable projection.

    They are good enough once they promise little beside `gain`, that of a whole step.
    """
    objective = batch.objective
    for _ in range(3):
        proposal = _propose(batch, objective.linear)
        if not (proposal.gain > np.maximum(1e-5 * np.minimum(gain, 1), objective.numerics.vanishing_gain)).any():
            break
        theta = batch.moved(_inside(proposal.step, batch.theta, objective.bounds))
        trial = batch.at(theta, *_evaluate(objective, theta))
        if not (higher := trial.loglik > batch.loglik).any():
            break
        for name in ("theta", "loglik", "score", "information"):
            getattr(batch, name)[higher] = getattr(trial, name)[higher]
    return batch


def _fallen(batch: _Batch, loglik: Array) -> Array:
    """The rows whose log-likelihood fell by more than rounding error."""
    numerics = batch.objective.numerics
    lowest = batch.loglik - 50 * numerics.noise * (np.abs(batch.loglik) + 100) - numerics.slack
    return np.flatnonzero(~(loglik >= lowest))


def _shortened(step: Array, theta: Array, objective: Likelihood) -> Array:
    """No longer than the distance already travelled, and no further than the first bound."""
    if not np.maximum.reduce(np.abs(step), None) <= 3:
        sizes, lengths = np.abs(theta), np.abs(step)
        if (linear := objective.linear) is None:
            step = step * np.minimum(1, (3 + sizes.max(1)) / lengths.max(1))[:, None]
        else:
            # Coordinates along a ridge differ hugely in size, so each is measured against its own.
            step = step * np.where(linear, 1, (3 + sizes) / lengths).min(1, initial=1, keepdims=True)
    return _inside(step, theta, objective.bounds)


def _inside(step: Array, theta: Array, bounds: Bounds) -> Array:
    if bounds is not None:
        room = (np.where(step > 0, bounds[1], bounds[0]) - theta) / step
        step = step * np.where(step != 0, room, 1).min(1, initial=1, keepdims=True)
    return step


def _backtrack(batch: _Batch, step: Array, gain: Array | None) -> tuple[Array, Array]:
    """A higher point along each step, and which rows have none. Given its `gain`, each trial is straightened."""
    theta, rows = batch.theta.copy(), np.arange(len(step))
    for count in range(_MOST_BACKTRACKS):
        step = step * _SHRINK
        trial = batch.moved(step)
        if gain is not None and count < _USUAL_ITERATIONS:
            straight = _straightened(batch.at(trial, *_evaluate(batch.objective, trial)), gain[rows])
            trial, higher = straight.theta, straight.loglik > batch.loglik
        else:
            higher = batch.objective.loglik(trial) > batch.loglik
        theta[rows[higher]] = trial[higher]
        if higher.any():
            lower = np.flatnonzero(~higher)
            rows = rows[lower]
            if not rows.size:
                break
            batch, step = batch.take(lower), step[lower]
    return theta, rows


def _mark_boundaries(objective: Likelihood, result: Optimum) -> None:
    if objective.bounds is not None:
        at_bound = (result.theta <= objective.bounds[0]) | (result.theta >= objective.bounds[1])
        result.on_boundary |= at_bound.any(1) & result.found
    if (margin := margin_of(objective, result.theta)) is not None:
        margin = np.where(result.found | ((result.status >= Status.STALLED) & (margin < -_EDGE)), margin, np.inf)
        result.on_boundary |= margin < 10 * _EDGE
        result.status[margin < -_EDGE] = Status.OUT_OF_RANGE
        result.loglik[margin < -_EDGE] = np.nan
