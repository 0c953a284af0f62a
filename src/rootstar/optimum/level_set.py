"""The set that a constrained fit must stay on, and the way back onto it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rootstar.model.likelihood import Bounds
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, solve_gram

_MOST_STEPS = 40


class Constraint(Protocol):
    """k equations in theta, whose level sets are named by positions."""

    @property
    def is_flat(self) -> bool: ...

    def equations(self, theta: Array, positions: Array, order: int) -> tuple[Array, Array, Array | None]:
        """Their values (m, k), gradients (m or 1, k, p) and, if asked for and not zero, Hessians (m, k, p, p)."""


@dataclass
class LevelSet:
    constraint: Constraint
    positions: Array
    metric: Array
    """A covariance of theta. Moving along it costs the least likelihood."""

    @property
    def count(self) -> int:
        """The number of equations."""
        return 1 if self.positions.ndim == 1 else self.positions.shape[1]

    def take(self, rows: Array) -> LevelSet:
        return LevelSet(self.constraint, self.positions[rows], rows_of(self.metric, rows))

    def _correction(self, theta: Array, bounds: Bounds) -> tuple[Array, Array]:
        """How far each row is from the set, and the cheapest move that would reach it if it were flat."""
        gaps, gradients, _ = self.constraint.equations(theta, self.positions, 1)
        move = _meeting(gaps, gradients, gradients @ self.metric.mT)
        if bounds is not None:
            free = ~(((theta <= bounds[0]) & (move < 0)) | ((theta >= bounds[1]) & (move > 0)))[:, None]
            move = _meeting(gaps, gradients, free * ((free * gradients) @ self.metric.mT))
        return np.abs(gaps).sum(1), move

    def project(self, theta: Array, bounds: Bounds) -> Array:
        """A nearby point on the set, or NaN where none is found."""
        gap, move = self._correction(theta, bounds)
        if self.constraint.is_flat and bounds is None:
            return theta + move
        result = np.full_like(theta, np.nan)
        level, rows, damping = self, np.arange(len(theta)), np.ones(len(theta))
        farthest = 1e4 * (1 + np.nan_to_num(np.abs(theta)).max())
        for _ in range(_MOST_STEPS):
            length, reach = np.abs(move).max(1), 1 + np.abs(theta).max(1)
            arrived = length < 1e-9 * reach
            result[rows[arrived]] = (theta + move)[arrived]
            going = np.flatnonzero(~arrived & np.isfinite(length) & (damping > 1e-3) & (reach < farthest))
            if not going.size:
                break
            level, rows, theta, gap, move = level.take(going), rows[going], theta[going], gap[going], move[going]
            damping = damping[going]
            trial = clipped(theta + move * (damping * np.minimum(1, reach / length)[going])[:, None], bounds)
            trial_gap, trial_move = level._correction(trial, bounds)
            better = trial_gap < gap
            theta[better], gap[better], move[better] = trial[better], trial_gap[better], trial_move[better]
            damping = np.where(better, np.minimum(1, 2 * damping), damping / 4)
        return clipped(result, bounds)


def _meeting(gaps: Array, gradients: Array, ways: Array) -> Array:
    """The sum of `ways` that closes every gap. It is not finite if there is none."""
    lengths = solve_gram(gradients, ways, gaps)
    if gaps.shape[1] == 1:
        return -np.where(gaps == 0, 0, lengths) * ways[:, 0]
    move = -(lengths[:, None] @ ways)[:, 0]
    missed = np.abs(gaps + np.vecdot(gradients, move[:, None])).sum(1) > 1e-6 * np.abs(gaps).sum(1) + 1e-12
    return np.where(missed[:, None], np.nan, move)


def clipped(theta: Array, bounds: Bounds) -> Array:
    """Inside the bounds, and exactly on any that is within rounding."""
    if bounds is None:
        return theta
    return np.where(theta < bounds[0] + 1e-13, bounds[0], np.where(theta > bounds[1] - 1e-13, bounds[1], theta))
