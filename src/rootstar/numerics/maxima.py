"""The highest point of each of a batch of curves."""

from collections.abc import Callable

import numpy as np

from rootstar.numerics import Array

# From positions shaped (curve, count) to heights of the same shape, NaN where a curve does not exist.
Curves = Callable[[Array], Array]


def _best(positions: Array, heights: Array) -> tuple[Array, Array]:
    index = np.nan_to_num(heights, nan=-np.inf).argmax(1)[:, None]
    return np.take_along_axis(positions, index, 1)[:, 0], np.take_along_axis(heights, index, 1)[:, 0]


def polish(curves: Curves, position: Array, step: Array, rounds: int = 3) -> tuple[Array, Array]:
    """A smooth maximum that lies within `step` of `position`, and its height, by ever smaller parabolas."""
    for _ in range(rounds):
        step = step / 6
        below, height, above = curves(position[:, None] + step[:, None] * np.array([-1, 0, 1])).T
        shift = np.nan_to_num(np.clip((above - below) / (2 * np.abs(2 * height - above - below)), -6, 6))
        position, height = position + shift * step, height + np.nan_to_num(shift * (above - below) / 4)
    return position, height


def zoom(curves: Curves, first: Array, last: Array, rounds: int = 4) -> tuple[Array, Array]:
    """The highest point between two ends, which may be at an end or at the edge of where the curve exists."""
    low, high = np.minimum(first, last), np.maximum(first, last)
    for _ in range(rounds):
        positions = np.linspace(low, high, 9, axis=1)
        position, height = _best(positions, curves(positions))
        step = (high - low) / 8
        low, high = np.maximum(position - step, low), np.minimum(position + step, high)
    return position, height
