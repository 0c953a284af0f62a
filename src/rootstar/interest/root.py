"""The solution of an equation that has no closed form, as a part of an expression."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from rootstar.formula.prediction import FREE
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node

_SHARES = np.linspace(0, 1, 33)[:, None]
_REFINEMENTS = 4


class Root(Node):
    """Where the only child falls through 0 as FREE rises. `value` is a grid of FREE, and the place to look first."""

    unknown = FREE

    @staticmethod
    def of(equation: Node, grid: Array, near: float) -> Root:
        return Root("root", (equation,), (tuple(grid.tolist()), near))

    @property
    def equation(self) -> Node:
        return self.children[0]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return self.equation.names - {FREE}

    def substitute(self, values: Mapping[str, Node | float]) -> Node:
        known = {name: value for name, value in values.items() if name != FREE}
        return Root(self.op, (self.equation.substitute(known),), self.value)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """NaN where there is no root."""
        arrays = np.broadcast_arrays(*(values[name] for name in self.names))
        flat = {name: np.ravel(array) for name, array in zip(self.names, arrays)}
        grid, columns = np.array(self.value[0])[:, None].repeat(arrays[0].size, 1), np.arange(arrays[0].size)
        with quietly():
            for _ in range(_REFINEMENTS + 1):
                heights = self.equation.evaluate({**flat, FREE: grid})
                falls = (heights[:-1] > 0) & (heights[1:] <= 0)
                cell = np.where(falls, np.abs(grid[1:] - self.value[1]), np.inf).argmin(0)
                low, high = np.where(falls.any(0), grid[cell, columns], np.nan), grid[cell + 1, columns]
                grid = low * (1 - _SHARES) + high * _SHARES
            above, below = heights[cell, columns], heights[cell + 1, columns]
            return (low + (high - low) * above / (above - below)).reshape(arrays[0].shape)[()]
