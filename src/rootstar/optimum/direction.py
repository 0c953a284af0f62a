"""The Newton step within a constraint and within bounds."""

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.linalg import outer, solve_positive, spectrum, times
from rootstar.optimum.level_set import Bounds


def multiplier_of(score: Array, gradient: Array, theta: Array, bounds: Bounds) -> Array:
    if bounds is not None:
        inside = gradient * ((theta > bounds[0]) & (theta < bounds[1]))
        gradient = np.where(inside.any(1, keepdims=True), inside, gradient)
    return np.vecdot(score, gradient) / np.vecdot(gradient, gradient)


def newton_step(
    theta: Array, slope: Array, information: Array, gradient: Array | None, bounds: Bounds, has_saddles: bool
) -> Array:
    """`slope` is the score, less any part of it that the constraint holds."""
    if bounds is None:
        return _within(slope, information, gradient, has_saddles)
    outward = (theta >= bounds[1]).astype(float) - (theta <= bounds[0])
    if not outward.any():
        return _within(slope, information, gradient)
    at_bound = outward * slope > 0
    while True:
        free = ~at_bound
        reduced = information * outer(free, free) + at_bound[:, None] * np.eye(theta.shape[1])
        step = free * _within(slope * free, reduced, None if gradient is None else gradient * free)
        leaving = outward * step > 1e-13
        if not leaving.any():
            return np.where(outward * step > 0, 0, step)
        at_bound |= leaving


def _within(slope: Array, information: Array, gradient: Array | None, has_saddles: bool = True) -> Array:
    if gradient is not None:
        # Keep the information within the plane, and give the direction out of it a unit curvature and no slope.
        unit = gradient / np.sqrt(np.vecdot(gradient, gradient) + 1e-300)[:, None]
        across = times(information, unit)
        across -= unit * ((np.vecdot(across, unit) + 1) / 2)[:, None]
        half = outer(across, unit)
        information = information - (half + half.mT)
    step = solve_positive(information, slope, check=has_saddles)
    gain = np.vecdot(step, slope)
    if not np.minimum.reduce(gain) >= 0:
        rows = ~(gain >= 0)
        step[rows] = _uphill(slope[rows], information[rows])
    return step if gradient is None else step - unit * np.vecdot(step, unit)[:, None]


def _uphill(slope: Array, information: Array) -> Array:
    """A rising step where the likelihood is not concave. It leaves a saddle even from the very top."""
    values, vectors = spectrum(information)
    floor = 1e-13 * np.abs(values).max(1, keepdims=True) + 1e-100
    sizes, along = np.maximum(np.abs(values), floor), times(vectors.mT, slope)
    least = np.where(values < -1e7 * floor - 1e-6, 0.1 / np.sqrt(sizes), 0)
    return times(vectors, np.copysign(np.maximum(np.abs(along) / sizes, least), along))
