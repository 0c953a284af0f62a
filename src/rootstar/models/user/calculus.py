"""Derivatives of a user's function in the solver's coordinates, without ever leaving the user's bounds."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.model.parameters import Parameters, slope_and_bend
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.space import Space
from rootstar.models.user.sparsity import Colouring
from rootstar.numerics import Array, differences
from rootstar.numerics.batching import chunks

WORKSPACE_CELLS = 2**21
# Differences of the second order need shorter steps for the same error.
_SHORTER = 0.15
# The next value of a quintic, from six equally spaced ones.
_EXTRAPOLATION = np.array([6.0, -15, 20, -15, 6, -1])


@dataclass(frozen=True, eq=False)
class Calculus:
    space: Space
    parameters: Parameters
    steps: Array
    """For differences, in theta."""
    bounds: tuple[Array, Array] | None = None
    colouring: Colouring | None = None

    def with_steps(self, steps: Array) -> Calculus:
        return dataclasses.replace(self, steps=steps)

    def inside(self, theta: Array) -> Array:
        return theta if self.bounds is None else np.clip(theta, *self.bounds)

    def natural(self, theta: Array) -> Array:
        """Clipped, because rounding can carry a point on a bound just past it."""
        return np.clip(self.parameters.natural(self.inside(theta)), *self.space.limits)

    def values(self, function: UnitFunction, theta: Array, data: DataSets) -> Array:
        """(m, units), and NaN outside the bounds."""
        values = function(self.natural(theta)[None], data)[0]
        if self.bounds is not None:
            values[(np.abs(theta - self.inside(theta)) > 1e-9).any(1)] = np.nan
        return values

    def _continued(self, function: UnitFunction, data: DataSets, points: Array) -> Array:
        """Values at points (offsets, rows, p). Those just past a bound are extrapolated from inside."""
        values = function(self.natural(points), data)
        if self.bounds is not None:
            edge = self.inside(points)
            offsets, rows = np.nonzero((np.abs(points - edge) > 0).any(2))
            if rows.size:
                edge = edge[offsets, rows]
                inward = edge + np.arange(len(_EXTRAPOLATION))[:, None, None] * (edge - points[offsets, rows])
                values[offsets, rows] = np.tensordot(_EXTRAPOLATION, function(self.natural(inward), data.take(rows)), 1)
        return values

    def slopes(self, function: UnitFunction, theta: Array, data: DataSets) -> tuple[Array, Array]:
        """Each unit's value (m, units) and gradient (m, units, p)."""

        def part(theta: Array, data: DataSets) -> tuple[Array, ...]:
            if function.is_exact and not self._on_edge(theta):
                values, slopes = function.slopes(self.natural(theta), data)
                return values, (slopes * self._chain(theta)[0][:, None]) @ self.parameters.basis
            units = functools.partial(self._continued, function, data)
            sparse = self.colouring and self.colouring.slopes(units, theta, self.steps)
            return sparse or differences.jacobian(units, theta, self.steps)

        values, slopes = _in_chunks(part, theta, data, 4 * theta.shape[1] * function.units)
        return values, slopes

    def derivatives(self, function: UnitFunction, theta: Array, data: DataSets) -> tuple[Array, Array, Array]:
        """The value, gradient and Hessian of the sum over units."""

        def part(theta: Array, data: DataSets) -> tuple[Array, ...]:
            if function.is_exact and not self._on_edge(theta):
                return self._exact(function, theta, data)
            units = functools.partial(self._continued, function, data)

            def totals(points: Array) -> Array:
                runs = chunks(len(points), len(theta) * function.units, WORKSPACE_CELLS)
                return np.concatenate([units(points[run]).sum(2) for run in runs])

            sparse = self.colouring and self.colouring.derivatives(units, theta, self.steps)
            return sparse or differences.hessian(
                totals, theta, self.steps * (1 if function.order == 4 else _SHORTER), function.order
            )

        value, gradient, hessian = _in_chunks(part, theta, data, self.points * (function.units + theta.shape[1]))
        return value, gradient, hessian

    @property
    def points(self) -> int:
        """How many evaluations a Hessian takes."""
        size = len(self.colouring.directions) if self.colouring else len(self.steps)
        return 1 + 2 * size * (size + 1)

    def _on_edge(self, theta: Array) -> bool:
        """Whether exact derivatives may fail: as 0 log 0 on a bound, or by the chain rule through a root near 0."""
        if self.bounds is None:
            return False
        margins = np.where(self.space.contact[0] == 2, self.steps, 1e-9)
        return bool(((theta - self.bounds[0] < margins) | (self.bounds[1] - theta < 1e-9)).any())

    def _chain(self, theta: Array) -> tuple[Array, Array]:
        """The first and second derivative of each natural value in its working value."""
        working = self.parameters.working(theta)
        first, second = np.ones_like(working), np.zeros_like(working)
        for name, transform in self.parameters.transforms.items():
            index = self.parameters.names.index(name)
            first[:, index], second[:, index] = slope_and_bend(transform, working[:, index])
        return first, second

    def _exact(self, function: UnitFunction, theta: Array, data: DataSets) -> tuple[Array, Array, Array]:
        value, gradient, hessian = function.derivatives(self.natural(theta), data)
        (first, second), basis = self._chain(theta), self.parameters.basis
        hessian = first[:, :, None] * hessian * first[:, None] + (gradient * second)[:, None] * np.eye(len(basis))
        return value, (gradient * first) @ basis, basis.T @ hessian @ basis


def _in_chunks(
    part: Callable[[Array, DataSets], tuple[Array, ...]], theta: Array, data: DataSets, cells_each: int
) -> list[Array]:
    parts = [part(theta[rows], data.take(rows)) for rows in chunks(len(theta), cells_each, WORKSPACE_CELLS)]
    return [np.concatenate(arrays) for arrays in zip(*parts)]
