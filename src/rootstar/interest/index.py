"""Monotone functions that have no inverse in closed form, such as `x**3 + x`, as steps of an interest's scale."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.interest.base import Interest, Linear
from rootstar.interest.root import Root
from rootstar.interest.scale import INNER, Scale, Step
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

# Distances from the anchor, in theta's units, that stand for the whole line.
_REACH = np.geomspace(1e-3, 1e15, 181)
_GRID = np.concatenate([-_REACH[::-1], [0], _REACH])
_HUGE = 1e30


@dataclass(frozen=True, kw_only=True, eq=False)
class _Tabulated(Step):
    """With its values on a grid, for bracketing, and its limits at the two ends."""

    function: Callable[[Array], Array]
    grid: Array
    values: Array
    limits: tuple[float, float]

    def __call__(self, inner: Any) -> Any:
        inner = np.asarray(inner, dtype=float)
        values = self.function(np.clip(inner, self.grid[0], self.grid[-1]).ravel()).reshape(inner.shape)
        return np.where(
            inner <= self.domain[0], self.limits[0], np.where(inner >= self.domain[1], self.limits[1], values)
        )

    def inverse(self, outer: Any) -> Any:
        return np.vectorize(self._solve, otypes=[float])(outer)

    def _solve(self, value: float) -> float:
        from scipy.optimize import brentq

        rising, target = self.direction * self.values, self.direction * value
        if not rising[0] < target < rising[-1]:
            is_possible = min(self.limits) <= value <= max(self.limits)
            return self.domain[int(target > rising[0])] if is_possible else np.nan
        above = int(np.searchsorted(rising, target))
        low, high = self.grid[above - 1 : above + 1]
        return brentq(lambda inner: np.nan_to_num(self(inner) - value), low, high, xtol=1e-13 * (high - low))


def _tabulated(function: Callable[[Array], Array], grid: Array, domain: tuple[float, float]) -> Step | None:
    """None unless the function is monotone all along the grid."""
    values = function(grid)
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < 10 or (np.diff(known) > 2).any():
        return None
    # It may overflow far out, but not stop existing while it is of ordinary size.
    is_cut = np.array([known[0] > 0, known[-1] < len(grid) - 1])
    grid, values = grid[known], values[known]
    ends, rises = values[[0, -1]], np.diff(values) * np.sign(values[-1] - values[0])
    is_ordinary = (np.abs(ends) > 1 / _HUGE) & (np.abs(ends) < _HUGE)
    if (is_cut & is_ordinary).any() or (rises < -1e-12 * np.abs(values[1:])).any() or not rises.any():
        return None
    # An end that is still moving has no limit.
    limits = [
        end
        if abs(end) < _HUGE and (inner == edge or math.isclose(end, near, abs_tol=1e-12))
        else math.copysign(math.inf, end - other)
        for end, near, other, inner, edge in zip(ends, values[[1, -2]], ends[::-1], grid[[0, -1]], domain)
    ]
    return _Tabulated(INNER, domain, function=function, grid=grid, values=values, limits=(limits[0], limits[1]))


def _replaced(node: Node, part: Node) -> Node:
    if node == part:
        return INNER
    if isinstance(node, Root) or not node.children:
        return node
    return Node(node.op, tuple(_replaced(child, part) for child in node.children))


def wrappings(node: Node) -> Iterator[tuple[Node, Node]]:
    """Each part through which alone the expression depends on its names, and the rest, in INNER. Smallest first."""
    path = [node]
    while path[-1].children and not isinstance(path[-1], Root):
        path.append(next(child for child in path[-1].children if child.names))
    for part in path[:0:-1]:
        if part.names == node.names and (rest := _replaced(node, part)).names == INNER.names:
            yield part, rest


def _evaluated(rest: Node, inner: Array) -> Array:
    return rest.evaluate({INNER.value: inner})


def wrapped(inner: Interest, rest: Node, anchor: Array) -> Interest | None:
    """`rest` of an interest, if that is monotone over the interest's range."""
    (core,), (gradient,) = inner.core(anchor[None])
    grid = np.unique(inner.scale(np.clip(core + np.linalg.norm(gradient) * _GRID, inner.low, inner.high)))
    step = _tabulated(functools.partial(_evaluated, rest), grid[np.isfinite(grid)], inner.extent)
    return None if step is None else replace(inner, scale=Scale((*inner.scale.steps, step)))


def _along(interest: Interest, anchor: Array, direction: Array, distances: Array) -> Array:
    return interest.core_at(interest.position(anchor + distances[:, None] * direction))


def single_index(interest: Interest, anchor: Array, errors: Array) -> Interest | None:
    """As a flat interest, if the gradient points the same way all around `anchor`."""
    probes = anchor + np.minimum(errors, 1) * np.random.default_rng(0).standard_normal((5, len(anchor)))
    gradients = interest.core(np.vstack([anchor, probes]))[1]
    directions = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    if not np.abs(directions - directions[0]).max() < 1e-6:
        return None
    direction = np.where(np.abs(directions[0]) < 1e-9, 0, directions[0])
    step = _tabulated(functools.partial(_along, interest, anchor, direction), _GRID, (-math.inf, math.inf))
    if step is None:
        return None
    return Interest(interest.name, Scale((step, *interest.scale.steps)), Linear(direction, -float(anchor @ direction)))
