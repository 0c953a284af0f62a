"""Central differences of a batched function, for code that cannot be differentiated exactly."""

import functools
from collections.abc import Callable

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.linalg import outer

# Takes points shaped (offset, row, coordinate) and returns values shaped (offset, row, ...).
Function = Callable[[Array], Array]


@functools.cache
def _stencil(size: int, with_pairs: bool, order: int) -> Array:
    axes = np.eye(size)
    first, second = np.tril_indices(size, -1)
    directions = np.concatenate([axes, axes[first] + axes[second]]) if with_pairs else axes
    return np.concatenate([np.zeros((1, size)), *(multiple * directions for multiple in (1, -1, 2, -2)[:order])])


def _along_directions(
    function: Function, points: Array, steps: Array, with_pairs: bool, order: int
) -> tuple[Array, Array, Array]:
    values = function(points + _stencil(points.shape[-1], with_pairs, order)[:, None] * steps)
    up, down, *far = np.split(values[1:] - values[0], order)
    slopes, bends = (up - down) / 2, up + down
    if far:
        slopes, bends = (16 * slopes - (far[0] - far[1])) / 12, (16 * bends - (far[0] + far[1])) / 12
    return values[0], np.moveaxis(slopes, 0, -1), np.moveaxis(bends, 0, -1)


def jacobian(function: Function, points: Array, steps: Array) -> tuple[Array, Array]:
    """The value and first derivatives (on a new last axis), with one step for each coordinate."""
    value, slopes, _ = _along_directions(function, points, steps, with_pairs=False, order=4)
    return value, slopes / steps


def hessian(
    function: Function, points: Array, steps: Array, order: int = 4, with_pairs: bool = True
) -> tuple[Array, Array, Array]:
    """The value, gradient and Hessian, to order 2 or 4, with one step for each coordinate or for each of each row's.

    Without pairs of coordinates, the Hessian is diagonal.
    """
    size = points.shape[-1]
    value, slopes, bends = _along_directions(function, points, steps, with_pairs, order)
    matrix = bends[..., :size, None] * np.eye(size)
    if with_pairs:
        first, second = np.tril_indices(size, -1)
        mixed = (bends[..., size:] - bends[..., first] - bends[..., second]) / 2
        matrix[..., first, second] = matrix[..., second, first] = mixed
    return value, slopes[..., :size] / steps, matrix / outer(steps, steps)
