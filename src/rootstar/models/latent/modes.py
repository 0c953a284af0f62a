"""The mode and the curvature of each unit's latent variables, given the parameters.

The units share every evaluation of the joint density but each takes its own steps, which `maximise` cannot do.
"""

from typing import NamedTuple

import numpy as np

from rootstar.models.latent.units import JointDensity, Units
from rootstar.numerics import Array
from rootstar.numerics.linalg import from_spectrum, outer, spectrum, times

_MOST_STEPS = 100
# In conditional standard deviations: the most that rounding may leave between the last step and the mode.
_ROUNDING = 1e-4
# The curvature is a difference of the gradient over this many.
_DIFFERENCE = 1e-4


class ConditionalModes(NamedTuple):
    latents: Array
    """(m, d)"""
    spreads: Array
    """The standard deviation of each, given the others."""
    heights: Array
    """Each unit's log density there, (m, units)."""
    roots: list[Array]
    """For each block, triangular roots (m, units, q, q) of the inverse curvature."""


def conditional_modes(
    joint: JointDensity, units: Units, natural: Array, start: Array, spreads: Array, tolerance: float
) -> ConditionalModes:
    """By Newton's method from `start` (m, d), whose scale is roughly `spreads`, to `tolerance` times that."""
    count = len(natural)
    best, spreads, step = start.copy(), spreads.copy(), np.zeros(start.shape)
    heights, gains = np.full((count, units.count), -np.inf), np.zeros((count, units.count))
    roots = [np.full((count, *block.latents.shape, block.latents.shape[1]), np.nan) for block in units.blocks]
    rows = np.arange(count)
    for iteration in range(_MOST_STEPS):
        trial = best[rows] + step[rows]
        shifts = (trial + np.maximum(_DIFFERENCE * spreads[rows], 1e-14 * np.abs(trial))) - trial
        terms, gradients = joint.with_gradients(natural[rows], trial[:, None] + units.colours * shifts[:, None])
        found, earlier = units.totals(terms), gains[rows]
        is_higher = (found >= heights[rows] - 1e-9 * (1 + np.abs(found))) & np.isfinite(found) | (iteration == 0)
        for (members, latents), root in zip(units.blocks, roots):
            slopes = np.moveaxis(gradients[:, : latents.shape[1] + 1, latents], 1, 2)
            curvature = (slopes[:, :, :1] - slopes[:, :, 1:]) / shifts[:, latents, None]
            is_higher[:, members] &= np.isfinite(curvature).all((2, 3))
            fresh = _root((curvature + curvature.mT) / 2)
            whitened = times(fresh.mT, slopes[:, :, 0])
            moves, cells = is_higher[:, members], (rows[:, None, None], latents)
            root[rows] = np.where(moves[..., None, None], fresh, root[rows])
            spreads[cells] = np.where(moves[..., None], np.abs(fresh.diagonal(0, 2, 3)), spreads[cells])
            best[cells] = np.where(moves[..., None], trial[:, latents], best[cells])
            step[cells] = np.where(moves[..., None], times(fresh, whitened), step[cells] / 4)
            own = rows[:, None], members
            gains[own] = np.where(moves, np.vecdot(whitened, whitened), gains[own] / 16)
        heights[rows] = np.where(is_higher, found, heights[rows])
        # The first curvature rests on a guessed scale, so it is never the last.
        is_left = gains[rows] > np.where(gains[rows] > earlier / 20, _ROUNDING, tolerance) ** 2
        is_going = is_left.any(1) | (iteration == 0)
        if not (rows := rows[is_going & np.isfinite(heights[rows]).all(1)]).size:
            break
    is_close = gains <= _ROUNDING**2
    for members, latents in units.blocks:
        best[:, latents] += np.where(is_close[:, members, None], step[:, latents], 0)
    return ConditionalModes(best, spreads, heights + np.where(is_close, gains / 2, 0), roots)


def _root(curvature: Array) -> Array:
    """Where the density is not concave, the size of its curvature still gives a step uphill and a scale."""
    if curvature.shape[-1] == 1:
        return (np.abs(curvature) + 1e-100) ** -0.5
    try:
        factor = np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        scales = np.sqrt(np.abs(curvature.diagonal(0, -1, -2))) + 1e-100
        values, vectors = spectrum(curvature / outer(scales, scales))
        floor = 1e-13 * np.abs(values).max(-1, keepdims=True) + 1e-13
        factor = scales[..., None] * np.linalg.cholesky(from_spectrum(np.maximum(np.abs(values), floor), vectors))
    return _inverse_of_lower(factor).mT


def _inverse_of_lower(factor: Array) -> Array:
    """By halves, since NumPy has no batched triangular solver and its general one raises for the whole batch."""
    size = factor.shape[-1]
    if size == 1:
        return 1 / factor
    half, inverse = size // 2, np.zeros(factor.shape)
    inverse[..., :half, :half] = first = _inverse_of_lower(factor[..., :half, :half])
    inverse[..., half:, half:] = second = _inverse_of_lower(factor[..., half:, half:])
    inverse[..., half:, :half] = -second @ factor[..., half:, :half] @ first
    return inverse
