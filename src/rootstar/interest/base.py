"""The forms of an interest.

The user's *value* is a monotone function (`scale`) of a *core*. A *position* names a level set of the core: it is the
core itself, except for a ratio, where it is an angle that passes smoothly through infinity.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.interest.scale import Pieces, Scale, merged
from rootstar.numerics import Array

# From theta (m, p) and the highest derivative wanted, to the value (m,), the gradient (m or 1, p) and the Hessian
# (m, p, p), which is None if it is zero or was not asked for.
Smooth = Callable[[Array, int], tuple[Array, Array, Array | None]]


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Array
    shift: float

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, None]:
        return theta @ self.weights + self.shift, self.weights[None], None


@dataclass(frozen=True, eq=False)
class Interest:
    name: str
    scale: Scale
    top: Smooth
    """The core, or its numerator."""
    low: float = -math.inf
    high: float = math.inf
    """The range of positions, as far as it is known. The solver finds any other edge."""
    null: float | None = None
    """The position that means no effect, where there is an evident one."""

    circular = False

    @property
    def is_flat(self) -> bool:
        """Whether each level set is a plane in theta."""
        return isinstance(self.top, Linear)

    def core(self, theta: Array) -> tuple[Array, Array]:
        """The core and its gradient."""
        return self.top(theta, 1)[:2]

    def position(self, theta: Array) -> Array:
        return self.top(theta, 0)[0]

    def constraint(self, theta: Array, positions: Array, order: int) -> tuple[Array, Array, Array | None]:
        """A function that is 0 on the level set, with its derivatives in theta."""
        value, gradient, hessian = self.top(theta, order)
        return value - positions, gradient, hessian

    def equations(self, theta: Array, positions: Array, order: int) -> tuple[Array, Array, Array | None]:
        """`constraint`, as a system of one."""
        value, gradient, hessian = self.constraint(theta, positions, order)
        return value[:, None], gradient[:, None], None if hessian is None else hessian[:, None]

    def slope(self, theta: Array, positions: Array) -> Any:
        """Minus the derivative of `constraint` in the position."""
        return 1.0

    def offset(self, positions: Array, centre: Array) -> Array:
        """The shortest way from `centre` to each position."""
        return positions - centre

    def core_at(self, positions: Any) -> Any:
        return positions

    def position_at(self, core: Any) -> Any:
        return core

    def value_at(self, positions: Any) -> Any:
        return self.scale(self.core_at(positions))

    def position_of(self, values: Any) -> Any:
        """NaN for a value outside the interest's range."""
        positions = self.position_at(self.scale.inverse(np.asarray(values, dtype=float)))
        return np.where((positions < self.low) | (positions > self.high), np.nan, positions)

    def pieces(self, positions: Pieces) -> Pieces:
        """A set of positions as a set of values."""
        return self.scale.pieces(positions)

    @property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest value."""
        whole = self.pieces([(-np.pi / 2, np.pi / 2) if self.circular else (self.low, self.high)])
        return whole[0][0], whole[-1][1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ratio(Interest):
    """top / bottom = middle + width * tan(position). The constraint stays regular when the bottom changes sign."""

    bottom: Smooth
    middle: float
    width: float

    circular = True

    @property
    def is_flat(self) -> bool:
        return isinstance(self.top, Linear) and isinstance(self.bottom, Linear)

    def core(self, theta: Array) -> tuple[Array, Array]:
        (top, top_gradient, _), (bottom, bottom_gradient, _) = self.top(theta, 1), self.bottom(theta, 1)
        ratio = top / bottom
        return ratio, (top_gradient - ratio[:, None] * bottom_gradient) / bottom[:, None]

    def position(self, theta: Array) -> Array:
        return self.position_at(self.top(theta, 0)[0] / self.bottom(theta, 0)[0])

    def constraint(self, theta: Array, positions: Array, order: int) -> tuple[Array, Array, Array | None]:
        upper = np.cos(positions) / self.width
        lower = -np.sin(positions) - self.middle * upper
        top, bottom = self.top(theta, order), self.bottom(theta, order)
        curved = [
            share[:, None, None] * part[2] for share, part in ((upper, top), (lower, bottom)) if part[2] is not None
        ]
        gradient = upper[:, None] * top[1] + lower[:, None] * bottom[1]
        return upper * top[0] + lower * bottom[0], gradient, np.sum(curved, axis=0) if curved else None

    def slope(self, theta: Array, positions: Array) -> Array:
        return self.constraint(theta, positions - np.pi / 2, 1)[0]

    def offset(self, positions: Array, centre: Array) -> Array:
        return (positions - centre + np.pi / 2) % np.pi - np.pi / 2

    def core_at(self, positions: Any) -> Any:
        return self.middle + self.width * np.tan(positions)

    def position_at(self, core: Any) -> Any:
        return np.arctan((core - self.middle) / self.width)

    def pieces(self, positions: Pieces) -> Pieces:
        cores = []
        for low, high in positions:
            for turn in (-np.pi, 0, np.pi):
                first, last = max(low + turn, -np.pi / 2), min(high + turn, np.pi / 2)
                if first <= last and min(np.pi / 2 - first, last + np.pi / 2) > 1e-9:
                    cores.append((first, last))
        return self.scale.pieces([(self._end(low), self._end(high)) for low, high in _closed(cores)])

    def _end(self, position: float) -> float:
        return math.copysign(math.inf, position) if np.pi / 2 - abs(position) < 1e-9 else float(self.core_at(position))


def _closed(arcs: Pieces) -> Pieces:
    """Join the two halves of an arc that was cut where the circle was opened."""
    return merged([(low - 1e-14, high + 1e-14) for low, high in arcs])
