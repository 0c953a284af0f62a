"""Rising maps between the whole line and a range with one end or two: the exponential and the logistic function."""

import math
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number


class Range(NamedTuple):
    low: float
    high: float

    def to_line(self, values: Array) -> Array:
        """Infinite at an end of the range, and beyond it."""
        above, below = np.log(np.maximum(values - self.low, 0)), np.log(np.maximum(self.high - values, 0))
        return np.where(math.isfinite(self.low), above, 0) - np.where(math.isfinite(self.high), below, 0)

    def from_line(self, x: Array) -> tuple[Array, Array, Array]:
        """The values, their slope in x, and the slope of the logarithm of that."""
        if math.isfinite(width := self.high - self.low):
            share, rest = 1 / (1 + np.exp(-x)), 1 / (1 + np.exp(x))
            return self.low + width * share, width * share * rest, rest - share
        sign, end = (1, self.low) if math.isfinite(self.low) else (-1, self.high)
        distance = np.exp(sign * x)
        return end + sign * distance, distance, np.full(np.shape(x), sign)

    def expression(self, x: Node) -> Node:
        """The values of `from_line`, as a formula."""
        if not math.isfinite(self.low):
            return number(self.high) - (-x).apply("exp")
        width = self.high - self.low
        distance = x.apply("exp" if math.isinf(width) else "expit")
        distance = distance if width in (1, math.inf) else number(width) * distance
        return distance + number(self.low) if self.low else distance
