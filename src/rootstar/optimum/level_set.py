"""The set that a constrained fit must stay on, and the way back onto it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rootstar.interest.base import Interest
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, times

Bounds = tuple[Array, Array] | None
_MOST_STEPS = 40


@dataclass
class LevelSet:
    interest: Interest
    positions: Array
    metric: Array
    """A covariance of theta. Moving along it costs the least likelihood."""

    def take(self, rows: Array) -> LevelSet:
        return LevelSet(self.interest, self.positions[rows], rows_of(self.metric, rows))

    def _correction(self, theta: Array, bounds: Bounds) -> tuple[Array, Array]:
        gap, gradient, _ = self.interest.constraint(theta, self.positions, 1)
        way = times(self.metric, gradient)
        if bounds is not None:
            direction = -gap[:, None] * way
            free = ~(((theta <= bounds[0]) & (direction < 0)) | ((theta >= bounds[1]) & (direction > 0)))
            way = free * times(self.metric, free * gradient)
        length = np.where(gap == 0, 0, gap / np.vecdot(gradient, way))
        return gap, -length[:, None] * way

    def project(self, theta: Array, bounds: Bounds) -> Array:
        """A nearby point on the set, or NaN where none is found."""
        gap, move = self._correction(theta, bounds)
        if self.interest.is_flat and bounds is None:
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
            better = np.abs(trial_gap) < np.abs(gap)
            theta[better], gap[better], move[better] = trial[better], trial_gap[better], trial_move[better]
            damping = np.where(better, np.minimum(1, 2 * damping), damping / 4)
        return clipped(result, bounds)


def clipped(theta: Array, bounds: Bounds) -> Array:
    """Inside the bounds, and exactly on any that is within rounding."""
    if bounds is None:
        return theta
    return np.where(theta < bounds[0] + 1e-13, bounds[0], np.where(theta > bounds[1] - 1e-13, bounds[1], theta))
