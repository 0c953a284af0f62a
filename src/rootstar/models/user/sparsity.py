"""Coordinates that never meet in a unit can be differenced together, so 50 group means cost no more than one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rootstar.numerics import Array, differences


@dataclass(frozen=True, eq=False)
class Colouring:
    directions: Array
    """A row for each colour, marking its coordinates. A last, generic row checks the pattern wherever it is used."""
    owners: Array
    """For each unit and colour, the one coordinate that matters, or p if none does."""

    @staticmethod
    def of(pattern: Array) -> Colouring | None:
        """`pattern` (units, p) marks the coordinates that each unit depends on. None unless that saves much."""
        units, size = pattern.shape
        owners = np.full((units, size // 2 - 1), size)
        directions = np.zeros((owners.shape[1], size))
        for index in np.argsort(-pattern.sum(0), kind="stable"):
            free = np.flatnonzero((owners[pattern[:, index]] == size).all(0))
            if not free.size:
                return None
            owners[pattern[:, index], free[0]], directions[free[0], index] = index, 1
        used = directions.any(1)
        generic = np.random.default_rng(0).uniform(0.1, 0.5, size)
        return Colouring(np.vstack([directions[used], generic]), owners[:, used])

    def _along(
        self, units: differences.Function, theta: Array, steps: Array
    ) -> tuple[differences.Function, Array, Array]:
        count = len(self.directions)
        moves = self.directions * steps
        return lambda shifts: units(theta + shifts @ moves), np.zeros((len(theta), count)), np.ones(count)

    def _holds(self, slopes: Array) -> bool:
        """A branch in the user's code, or covariates in a simulated y, can change which coordinates matter."""
        predicted = np.vecdot(slopes[..., :-1], np.append(self.directions[-1], 0)[self.owners])
        slack = 1e-3 * np.abs(slopes).max((1, 2))[:, None]
        return not (np.abs(predicted - slopes[..., -1]) > slack).any()

    def slopes(self, units: differences.Function, theta: Array, steps: Array) -> tuple[Array, Array] | None:
        """As `differences.jacobian`, or None if the pattern does not hold here."""
        values, slopes = differences.jacobian(*self._along(units, theta, steps))
        if not self._holds(slopes):
            return None
        full = np.zeros((*values.shape, len(steps) + 1))
        np.put_along_axis(full, self.owners[None], slopes[..., :-1], 2)
        return values, full[..., :-1] / steps

    def derivatives(self, units: differences.Function, theta: Array, steps: Array) -> tuple[Array, ...] | None:
        """As `differences.hessian` of the sum over units, or None if the pattern does not hold here."""
        values, slopes, bends = differences.hessian(*self._along(units, theta, steps))
        if not self._holds(slopes):
            return None
        size = len(steps) + 1
        gradient = _sums(self.owners, slopes[..., :-1], size)[:, :-1]
        cells = self.owners[:, :, None] * size + self.owners[:, None]
        hessian = _sums(cells, bends[..., :-1, :-1], size**2).reshape(-1, size, size)[:, :-1, :-1]
        return values.sum(1), gradient / steps, hessian / np.outer(steps, steps)


def _sums(cells: Array, terms: Array, size: int) -> Array:
    """For each row of `terms`, the total that falls in each cell."""
    targets = np.arange(len(terms))[:, None] * size + cells.ravel()
    return np.bincount(targets.ravel(), terms.ravel(), len(terms) * size).reshape(-1, size)
