"""A family of planes that fills the space of x once, indexed by a number u along which the marginal is tabulated.

For an interest whose level sets are planes, they are those. For a curved one any family serves. The natural index t
is stretched, t = centre + width sinh(u), so that a tail which falls as a power has a straight logarithm.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.interest.base import Interest, Linear, Ratio
from rootstar.numerics import Array
from rootstar.numerics.linalg import spectrum
from rootstar.numerics.transforms import Range
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.modes import Mode
from rootstar.priors.parts import single_parameter

WIDTH = 4.0
"""In standard deviations."""
_FARTHEST = 1e6
_FARTHEST_LOG = 60.0


def _same(values: Array) -> Array:
    return values


@dataclass(frozen=True, eq=False)
class SinhGrid:
    centre: float
    width: float
    low: float
    high: float
    """The range of t: as far as it is followed, or all of it if `is_closed`."""
    is_closed: bool = False
    to_position: Callable[[Array], Array] = _same
    from_position: Callable[[Array], Array] = _same

    def natural(self, u: Array) -> Array:
        return self.centre + self.width * np.sinh(u)

    def index(self, t: Array) -> Array:
        return np.arcsinh((t - self.centre) / self.width)

    def position(self, u: Array) -> Array:
        return self.to_position(self.natural(u))

    def locate(self, positions: Array) -> Array:
        return self.index(self.from_position(positions))

    @functools.cached_property
    def ends(self) -> Array:
        return self.index(np.array([self.low, self.high]))


@dataclass(frozen=True, eq=False)
class _Bounded:
    """The position of an interest that is one bounded coordinate."""

    limits: Range
    weight: float
    shift: float

    def position(self, t: Array) -> Array:
        return self.weight * self.limits.from_line(np.sign(self.weight) * t)[0] + self.shift

    def natural(self, positions: Array) -> Array:
        return np.sign(self.weight) * self.limits.to_line((positions - self.shift) / self.weight)


def are_planes(joint: JointPosterior, interest: Interest) -> bool:
    """Whether the interest's level sets are planes in x."""
    lines = [interest.top, interest.bottom] if isinstance(interest, Ratio) else [interest.top]
    weights = np.array([line.weights for line in lines if isinstance(line, Linear)])
    if len(weights) < len(lines):
        return False
    if len(lines) == 1 and np.count_nonzero(weights) == 1:
        return True
    directions = weights / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-300)
    return not weights[:, joint.is_bounded].any() and np.linalg.matrix_rank(directions, 1e-12) == len(lines)


class Planes:
    """x = origin(u) + frame(u) @ y. The frames are orthonormal, and `funnel` lies along the first of their columns."""

    def __init__(self, joint: JointPosterior, interest: Interest, mode: Mode) -> None:
        self.is_exact = are_planes(joint, interest)
        self.size = joint.size - 1
        self._ratio = interest if self.is_exact and isinstance(interest, Ratio) else None
        if self._ratio is None:
            self._line, self.grid = _parallel(joint, interest, mode, self.is_exact)
            normals = self._line.weights[None]
        else:
            normals, self.grid, self._pivot = _fan(self._ratio, mode)
        funnel = _funnel(joint, mode)
        axes = np.linalg.qr(np.column_stack([normals.T, funnel]), mode="complete")[0]
        self._turning, self._fixed = axes[:, : len(normals)], axes[:, len(normals) :]
        self.funnel = float(funnel @ self._fixed[:, 0]) if self._fixed.size else 0.0
        """The log of the spread of the other entries of y grows by this for a unit of the first."""
        self.lean = (self.size - 1) * self.funnel * self._fixed[:, 0] if self.funnel else None

    def _equation(self, u: Array) -> tuple[Array, Array]:
        """The normal of each plane, and the value of its equation at x = 0."""
        t = self.grid.natural(u)
        if self._ratio is None:
            return self._line.weights, self._line.shift - t
        gap, normal, _ = self._ratio.constraint(np.zeros((t.size, self.size + 1)), t.ravel(), 1)
        return normal.reshape(*t.shape, -1), gap.reshape(t.shape)

    def _spoke(self, normal: Array) -> Array:
        """The direction within each plane that turns with it."""
        along = normal @ self._turning
        return (along[..., ::-1] * [-1, 1]) @ self._turning.T / np.linalg.norm(normal, axis=-1, keepdims=True)

    def frame(self, u: Array) -> Array:
        fixed = np.broadcast_to(self._fixed, (len(u), *self._fixed.shape))
        if self._ratio is None:
            return fixed
        return np.concatenate([fixed, self._spoke(self._equation(u)[0])[..., None]], axis=-1)

    def point(self, u: Array, y: Array) -> Array:
        """u is shaped (rows, 1 or count), and y (rows, count, size)."""
        normal, gap = self._equation(u)
        if self._ratio is None:
            return y @ self._fixed.T - gap[..., None] * normal / (normal @ normal)
        return self._pivot + y[..., :-1] @ self._fixed.T + y[..., -1:] * self._spoke(normal)

    def log_measure(self, u: Array, y: Array) -> Array:
        """log |dx / d(u, y)|, up to a constant."""
        stretch = np.log(np.cosh(u))
        if self._ratio is None:
            return stretch
        return stretch + np.log(np.abs(y[..., -1]) / (self._equation(u)[0] ** 2).sum(-1))

    def within(self, u: Array, x: Array) -> Array:
        """The y of points that lie in these planes."""
        return ((x if self._ratio is None else x - self._pivot)[:, None] @ self.frame(u))[:, 0]

    def index(self, x: Array) -> Array:
        return self.grid.index(self._line(x, 0)[0] if self._ratio is None else self._ratio.position(x))

    def conditional(self, u: Array, mode: Mode) -> tuple[Array, Array]:
        """The mean of y in each plane, and a square root of its covariance, if the density is the mode's normal."""
        normal, gap = self._equation(u)
        pull = np.broadcast_to(normal @ mode.root, (len(u), self.size + 1))
        x = mode.x - ((normal @ mode.x + gap) / np.vecdot(pull, pull))[:, None] * pull @ mode.root.T
        across = np.linalg.qr(pull[:, :, None], mode="complete")[0][:, :, 1:]
        return self.within(u, x), self.frame(u).mT @ mode.root @ across


def _parallel(joint: JointPosterior, interest: Interest, mode: Mode, is_exact: bool) -> tuple[Linear, SinhGrid]:
    maps: tuple[Callable[[Array], Array], Callable[[Array], Array]] = (_same, _same)
    reach = math.inf
    if not is_exact:
        scale = _vague_scale(joint, mode)
        line = Linear(_direction(joint, interest, mode) if scale is None else scale, 0.0)
        reach = reach if scale is None else _FARTHEST_LOG / 2
    else:
        assert isinstance(interest.top, Linear)
        line, single = interest.top, single_parameter(joint.parameters, interest)
        if line.weights[joint.is_bounded].any():
            index = int(np.flatnonzero(line.weights)[0])
            bounded = _Bounded(joint.ranges[index], line.weights[index], line.shift)
            line, maps, reach = Linear(np.sign(line.weights), 0.0), (bounded.position, bounded.natural), _FARTHEST_LOG
        elif single and single.name in joint.parameters.transforms:
            reach = _FARTHEST_LOG / 2 / abs(single.rate)
    centre, width = float(line(mode.x, 0)[0]), WIDTH * float(np.linalg.norm(line.weights @ mode.root))
    width, reach = min(width, reach / 8), min(reach, _FARTHEST * width)
    return line, SinhGrid(centre, width, centre - reach, centre + reach, False, *maps)


def _vague_scale(joint: JointPosterior, mode: Mode) -> Array | None:
    """The gradient of the log of the least certain scale, unless all are known to a tenth.

    Given a scale the rest are nearly normal, whereas a plane across its funnel may hold a second mode far away.
    """
    names = joint.parameters.names
    indices = sorted({*map(names.index, joint.parameters.transforms), *map(joint.owner, joint.ranges)})
    if not indices or len(names) != joint.size:
        return None
    spreads = np.linalg.norm(joint.gauges[indices] @ mode.root, axis=1)
    return joint.gauges[indices[spreads.argmax()]] if spreads.max() > 0.1 else None


def _direction(joint: JointPosterior, interest: Interest, mode: Mode) -> Array:
    """The gradient of a curved interest in x, over a standard deviation, or any direction if it has none."""
    moved = joint.theta(mode.x + np.concatenate([mode.root.T, -mode.root.T]) / 2)
    rises = np.nan_to_num(interest.offset(*np.split(interest.position(moved), 2)), posinf=0, neginf=0)
    direction = np.linalg.solve(mode.root.T, rises if rises.any() else np.ones(len(rises)))
    return direction / np.linalg.norm(direction)


def _fan(ratio: Ratio, mode: Mode) -> tuple[Array, SinhGrid, Array]:
    """The gradients of a ratio's two parts, its grid, and the nearest point at which both parts are 0."""
    assert isinstance(ratio.top, Linear) and isinstance(ratio.bottom, Linear)
    top, bottom, x = ratio.top, ratio.bottom, mode.x[None]
    normals = np.array([(top.weights - ratio.middle * bottom.weights) / ratio.width, bottom.weights])
    pivot = -np.linalg.pinv(normals) @ [(top.shift - ratio.middle * bottom.shift) / ratio.width, bottom.shift]
    centre = np.nan_to_num(ratio.position(x))
    spread = np.linalg.norm(ratio.constraint(x, centre, 1)[1] @ mode.root) / np.abs(ratio.slope(x, centre)[0])
    end = np.pi / 2 - 1e-12
    return normals, SinhGrid(float(centre[0]), float(np.fmin(WIDTH * spread, 1)), -end, end, is_closed=True), pivot


def _funnel(joint: JointPosterior, mode: Mode) -> Array:
    """The gradient of the log of the spread of most parameters, where that follows a scale such as sigma."""
    best, strength = np.zeros(joint.size), 0.3 / math.sqrt(2 * joint.size)
    names, root = joint.parameters.names, mode.root
    scales = [names.index(name) for name in joint.parameters.transforms]
    if joint.size < 5 or not 0 < len(scales) <= 4:
        return best
    gradients = joint.gauges[scales] if len(names) == joint.size else joint.parameters.basis[scales]
    spreads = np.linalg.norm(gradients @ root, axis=1, keepdims=True)
    moves = gradients @ root @ root.T / spreads / 2
    points = mode.x + np.concatenate([moves, -moves])
    information = joint.derivatives(
        points, np.tile(0.05 * np.linalg.norm(joint.gauges @ root, axis=1), (len(points), 1))
    )[2]
    above, below = np.split(np.median(spectrum(root.T @ information @ root)[0], axis=1), 2)
    for gradient, change in zip(gradients / spreads, np.log(below / above) / 2):
        if abs(change) > strength:
            best, strength = change * gradient, abs(change)
    return best
