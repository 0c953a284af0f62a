"""The Newton step within some constraints and within bounds. Gradients of the constraints are shaped (m, k, p)."""

import numpy as np

from rootstar.model.likelihood import Bounds
from rootstar.numerics import Array
from rootstar.numerics.linalg import outer, solve_gram, solve_positive, spectrum, times


def multipliers_of(score: Array, gradients: Array, theta: Array, bounds: Bounds) -> Array:
    if bounds is not None:
        inside = gradients * ((theta > bounds[0]) & (theta < bounds[1]))[:, None]
        gradients = np.where(inside.any(2, keepdims=True), inside, gradients)
    return solve_gram(gradients, gradients, np.vecdot(score[:, None], gradients))


def newton_step(
    theta: Array, slope: Array, information: Array, gradients: Array | None, bounds: Bounds, has_saddles: bool
) -> Array:
    """`slope` is the score, less any part of it that the constraints hold."""
    if bounds is None:
        return _within(slope, information, gradients, has_saddles)
    outward = (theta >= bounds[1]).astype(float) - (theta <= bounds[0])
    if not outward.any():
        return _within(slope, information, gradients)
    at_bound = outward * slope > 0
    while True:
        free = ~at_bound
        reduced = information * outer(free, free) + at_bound[:, None] * np.eye(theta.shape[1])
        step = free * _within(slope * free, reduced, None if gradients is None else gradients * free[:, None])
        leaving = outward * step > 1e-13
        if not leaving.any():
            return np.where(outward * step > 0, 0, step)
        at_bound |= leaving


def _orthonormal(gradients: Array) -> list[Array]:
    """Gram and Schmidt's basis, with 0 for a gradient that adds no direction."""
    units: list[Array] = []
    for index in range(gradients.shape[1]):
        rest = gradient = gradients[:, index]
        for unit in units:
            rest = rest - unit * np.vecdot(rest, unit)[:, None]
            rest = rest * (np.vecdot(rest, rest) > 1e-20 * np.vecdot(gradient, gradient))[:, None]
        units.append(rest / np.sqrt(np.vecdot(rest, rest) + 1e-300)[:, None])
    return units


def within_plane(information: Array, gradients: Array) -> Array:
    """The information within the plane of the constraints, with a unit curvature in each direction out of it."""
    return _flattened(information, _orthonormal(gradients))


def _flattened(information: Array, units: list[Array]) -> Array:
    for unit in units:
        across = times(information, unit)
        across -= unit * ((np.vecdot(across, unit) + 1) / 2)[:, None]
        half = outer(across, unit)
        information = information - (half + half.mT)
    return information


def _within(slope: Array, information: Array, gradients: Array | None, has_saddles: bool = True) -> Array:
    units = [] if gradients is None else _orthonormal(gradients)
    information = _flattened(information, units)
    step = solve_positive(information, slope, check=has_saddles)
    gain = np.vecdot(step, slope)
    if not np.minimum.reduce(gain) >= 0:
        rows = ~(gain >= 0)
        step[rows] = _uphill(slope[rows], information[rows])
    for unit in units:
        step = step - unit * np.vecdot(step, unit)[:, None]
    return step


def _uphill(slope: Array, information: Array) -> Array:
    """A rising step where the likelihood is not concave. It leaves a saddle even from the very top."""
    values, vectors = spectrum(information)
    floor = 1e-13 * np.abs(values).max(1, keepdims=True) + 1e-100
    sizes, along = np.maximum(np.abs(values), floor), times(vectors.mT, slope)
    least = np.where(values < -1e7 * floor - 1e-6, 0.1 / np.sqrt(sizes), 0)
    return times(vectors, np.copysign(np.maximum(np.abs(along) / sizes, least), along))
