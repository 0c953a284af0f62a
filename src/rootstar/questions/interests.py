"""Interests of a fit, from an expression or from any function of theta."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.interest.base import Interest
from rootstar.interest.build import build_interest
from rootstar.interest.scale import Scale
from rootstar.model.likelihood import Bounds
from rootstar.numerics import Array, differences
from rootstar.numerics.batching import Portable
from rootstar.numerics.expression import Node
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import clipped


def interest_of(name: str, source: Node | Callable[..., Any], fitted: Estimate) -> Interest:
    (theta,), (covariance,) = fitted.finite_start
    return build_interest(name, source, fitted.model, theta, np.sqrt(covariance.diagonal()))


@dataclass(frozen=True, eq=False)
class Numerical:
    """A function of theta (..., p), as an interest's `Smooth`."""

    values: Callable[[Array], Array]
    steps: Array
    bounds: Bounds

    @staticmethod
    def interest(name: str, values: Callable[[Array], Array], fitted: Estimate, scale: Scale | None = None) -> Interest:
        errors = np.sqrt(fitted.finite_start[1][0].diagonal())
        smooth = Numerical(Portable(values), 0.01 * np.minimum(errors, 1), fitted.model.bounds)
        return Interest(name, scale or Scale(), smooth)

    def _at(self, points: Array) -> Array:
        """Past a bound, it goes on as a parabola."""
        theta = points.reshape(-1, points.shape[-1])
        values = self.values(edge := clipped(theta, self.bounds))
        if (rows := (edge != theta).any(1)).any():
            near, far = (self.values(edge[rows] + steps * (edge - theta)[rows]) for steps in (1, 2))
            values[rows] = 3 * (values[rows] - near) + far
        return values.reshape(points.shape[:-1])

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        if order == 0:
            return self._at(theta), np.zeros_like(theta), None
        if order == 1:
            return *differences.jacobian(self._at, theta, self.steps), None
        return differences.hessian(self._at, theta, self.steps)
