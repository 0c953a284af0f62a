"""What the solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

import numpy as np

from rootstar.numerics import Array


class Status:
    """Plain integers, because NumPy compares an array with them several times faster than with an enum."""

    CONVERGED: Final = 0
    INFINITE: Final = 1
    """The supremum was reached to within rounding, but only by heading for infinity."""
    OUT_OF_RANGE: Final = 2
    """No point was found that meets the constraint with a positive likelihood."""
    STALLED: Final = 3
    """No step helps although the slope is not zero: a kink, or the edge of the support."""
    UNFINISHED: Final = 4


@dataclass
class Optimum:
    """A batch of maxima. A row that failed holds NaN as its log-likelihood."""

    theta: Array
    loglik: Array
    information: Array
    """The observed information, plus each multiplier times the curvature of its constraint."""
    gradients: Array
    """Of each constraint, (m, k, p)."""
    multipliers: Array
    """The score is the sum of these (m, k) times `gradients`."""
    status: Array
    on_boundary: Array

    @staticmethod
    def failed(rows: int, size: int, constraints: int = 0) -> Optimum:
        theta, loglik = np.full((rows, size), np.nan), np.full(rows, np.nan)
        gradients, multipliers = np.full((rows, constraints, size), np.nan), np.full((rows, constraints), np.nan)
        information, status = np.full((rows, size, size), np.nan), np.full(rows, Status.OUT_OF_RANGE)
        return Optimum(theta, loglik, information, gradients, multipliers, status, np.zeros(rows, bool))

    def __len__(self) -> int:
        return len(self.loglik)

    @property
    def gradient(self) -> Array:
        """Of the only constraint."""
        return self.gradients[:, 0]

    @property
    def multiplier(self) -> Array:
        return self.multipliers[:, 0]

    @property
    def found(self) -> Array:
        return self.status <= Status.INFINITE

    def take(self, rows: Array) -> Optimum:
        return Optimum(*(array[rows] for array in vars(self).values()))

    def put(self, rows: Array, other: Optimum) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values()):
            mine[rows] = theirs

    def improve(self, rows: Array, other: Optimum) -> None:
        """Take those of the other fits that are higher than the ones in these rows."""
        higher = other.found & ~(other.loglik <= self.loglik[rows] + 1e-8)
        self.put(rows[higher], other.take(higher))
