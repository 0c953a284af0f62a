"""The chain rule from a family's row-wise terms to theta."""

from dataclasses import dataclass
from typing import Any, Protocol

from rootstar.models.families.base import Matrix, Predictors, Vector
from rootstar.numerics import Array


class Local(Protocol):
    """The predictors of a block of rows at some theta, with the chain rule back to theta."""

    @property
    def values(self) -> Predictors: ...

    def gradient(self, first: Vector) -> Array:
        """The sum over rows of J' first, where J is d predictors / d theta."""

    def information(self, second: Matrix, first: Vector | None = None, left: Any = None) -> Array:
        """The sum of J' second J, less `first` times the predictors' curvature. `left` supplies the first J."""

    def location_gradient(self) -> Array:
        """d location / d theta, (rows, p) or (m, rows, p)."""


@dataclass
class CountedLocal:
    """Its sums over rows take each as often as it was counted."""

    once: Local
    counts: Array

    @property
    def values(self) -> Predictors:
        return self.once.values

    def _times(self, entries: Vector) -> Vector:
        return [entry * self.counts for entry in entries]

    def gradient(self, first: Vector) -> Array:
        return self.once.gradient(self._times(first))

    def information(self, second: Matrix, first: Vector | None = None, left: Any = None) -> Array:
        return self.once.information([*map(self._times, second)], first and self._times(first), left and left.once)

    def location_gradient(self) -> Array:
        return self.once.location_gradient()
