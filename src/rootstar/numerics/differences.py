"""Fourth-order central differences of a batched function, for code that cannot be differentiated exactly."""

import functools
from collections.abc import Callable

import numpy as np

from rootstar.numerics import Array

# Takes points shaped (offset, row, coordinate) and returns values shaped (offset, row, ...).
Function = Callable[[Array], Array]


@functools.cache
def _stencil(size: int, with_pairs: bool) -> Array:
    axes = np.eye(size)
    first, second = np.tril_indices(size, -1)
    directions = np.concatenate([axes, axes[first] + axes[second]]) if with_pairs else axes
    return np.concatenate([np.zeros((1, size)), directions, -directions, 2 * directions, -2 * directions])


def _along_directions(function: Function, points: Array, steps: Array, with_pairs: bool) -> tuple[Array, Array, Array]:
    values = function(points + _stencil(points.shape[-1], with_pairs)[:, None] * steps)
    up, down, far_up, far_down = np.split(values[1:] - values[0], 4)
    slopes = (8 * (up - down) - (far_up - far_down)) / 12
    bends = (16 * (up + down) - (far_up + far_down)) / 12
    return values[0], np.moveaxis(slopes, 0, -1), np.moveaxis(bends, 0, -1)


def jacobian(function: Function, points: Array, steps: Array) -> tuple[Array, Array]:
    """The value and first derivatives (on a new last axis), with one step for each coordinate."""
    value, slopes, _ = _along_directions(function, points, steps, with_pairs=False)
    return value, slopes / steps


def hessian(function: Function, points: Array, steps: Array) -> tuple[Array, Array, Array]:
    """The value, gradient and Hessian, with one step for each coordinate."""
    size = points.shape[-1]
    value, slopes, bends = _along_directions(function, points, steps, with_pairs=True)
    first, second = np.tril_indices(size, -1)
    matrix = bends[..., :size, None] * np.eye(size)
    mixed = (bends[..., size:] - bends[..., first] - bends[..., second]) / 2
    matrix[..., first, second] = matrix[..., second, first] = mixed
    return value, slopes[..., :size] / steps, matrix / np.outer(steps, steps)
