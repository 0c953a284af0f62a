"""An opaque function that turns out to be a monotone function of one linear combination, such as `math.exp(slope)`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.interest.base import Interest, Linear
from rootstar.interest.functions import Differenced
from rootstar.interest.scale import INNER, Scale, Step
from rootstar.numerics import Array

# Distances from the anchor, in theta's units, that stand for the whole line.
_REACH = np.geomspace(1e-3, 1e15, 181)
_GRID = np.concatenate([-_REACH[::-1], [0], _REACH])


@dataclass(frozen=True, kw_only=True, eq=False)
class _Along(Step):
    """The function along a line through `anchor`, with its values on a grid for bracketing."""

    function: Differenced
    anchor: Array
    line: Array
    grid: Array
    values: Array

    def __call__(self, inner: Any) -> Any:
        inner = np.asarray(inner, dtype=float)
        inside = np.clip(inner, self.grid[0], self.grid[-1]).reshape(-1, 1)
        values = self.function(self.anchor + inside * self.line, 0)[0].reshape(inner.shape)
        # An end that is still moving has no limit.
        ends = [end if math.isclose(end, near, abs_tol=1e-12) else (end - near) * np.inf for end, near in self._ends()]
        return np.where(inner == -np.inf, ends[0], np.where(inner == np.inf, ends[1], values))

    def _ends(self) -> list[tuple[float, float]]:
        return [(self.values[0], self.values[1]), (self.values[-1], self.values[-2])]

    def inverse(self, outer: Any) -> Any:
        return np.vectorize(self._solve, otypes=[float])(outer)

    def _solve(self, value: float) -> float:
        from scipy.optimize import brentq

        rising, target = self.direction * self.values, self.direction * value
        if not rising[0] < target < rising[-1]:
            ends = self(np.array([-np.inf, np.inf])) * self.direction
            return (
                math.copysign(math.inf, target - rising[len(rising) // 2]) if ends[0] <= target <= ends[1] else np.nan
            )
        above = int(np.searchsorted(rising, target))
        return brentq(lambda inner: self(inner) - value, self.grid[above - 1], self.grid[above], xtol=1e-14)


def single_index(name: str, function: Differenced, anchor: Array, errors: Array) -> Interest | None:
    """As a flat interest, which needs no differencing, if the gradient points the same way all around `anchor`."""
    probes = anchor + np.minimum(errors, 1) * np.random.default_rng(0).standard_normal((5, len(anchor)))
    gradients = function(np.vstack([anchor, probes]), 1)[1]
    directions = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    if not np.abs(directions - directions[0]).max() < 1e-6:
        return None
    direction = np.where(np.abs(directions[0]) < 1e-9, 0, directions[0])
    values = function(anchor + _GRID[:, None] * direction, 0)[0]
    known = np.flatnonzero(np.isfinite(values))
    # It may overflow far out, but not stop existing while it is of ordinary size.
    cut_short = (known[0] > 0 and 1e-30 < abs(values[known[0]]) < 1e30) or (
        known[-1] < len(_GRID) - 1 and 1e-30 < abs(values[known[-1]]) < 1e30
    )
    if cut_short or (np.diff(known) > 1).any() or (np.diff(values[known]) < 0).any():
        return None
    step = _Along(INNER, function=function, anchor=anchor, line=direction, grid=_GRID[known], values=values[known])
    return Interest(name, Scale((step,)), Linear(direction, -float(anchor @ direction)))
