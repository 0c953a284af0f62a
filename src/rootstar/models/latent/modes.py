"""The mode and the curvature of each unit's latent variables, given the parameters.

The units share every evaluation of the joint density but each takes its own steps, which `maximise` cannot do.
"""

from typing import NamedTuple

import numpy as np

from rootstar.models.latent.curvature import Banded, Dense
from rootstar.models.latent.units import JointDensity, Units
from rootstar.numerics import Array

_MOST_STEPS = 100
# In conditional standard deviations: the most that rounding may leave between the last step and the mode.
_ROUNDING = 1e-4
# The curvature is a difference of the gradient over this many.
_DIFFERENCE = 1e-4


class ConditionalModes(NamedTuple):
    latents: Array
    """(m, d)"""
    spreads: Array
    """The standard deviation of each, given the later ones. Their product is the determinant of the root."""
    heights: Array
    """Each unit's log density there, (m, units)."""
    root: list[Array]


def conditional_modes(
    joint: JointDensity,
    units: Units,
    form: Dense | Banded,
    natural: Array,
    start: Array,
    spreads: Array,
    tolerance: float,
) -> ConditionalModes:
    """By Newton's method from `start` (m, d), whose scale is roughly `spreads`, to `tolerance` times that."""
    count = len(natural)
    best, spreads, step = start.copy(), spreads.copy(), np.zeros(start.shape)
    heights, gains = np.full((count, units.count), -np.inf), np.zeros((count, units.count))
    rows, root = np.arange(count), list[Array]()
    is_moved = (form.colours == np.arange(form.colours.max() + 1)[:, None]) & units.is_used
    for iteration in range(_MOST_STEPS):
        trial = best[rows] + step[rows]
        shifts = (trial + np.maximum(_DIFFERENCE * spreads[rows], 1e-14 * np.abs(trial))) - trial
        terms, gradients = joint.with_gradients(natural[rows], trial[:, None] + is_moved * shifts[:, None])
        found, earlier, fresh = units.totals(terms), gains[rows], form.root(gradients[:, :1] - gradients[:, 1:], shifts)
        onward, widths = form.newton(fresh, gradients[:, 0])
        promised = units.sums(onward * gradients[:, 0])
        is_higher = (found >= heights[rows] - 1e-9 * (1 + np.abs(found))) & np.isfinite(found) | (iteration == 0)
        is_higher &= np.isfinite(promised)
        root = root or [np.full(part.shape, np.nan) for part in fresh]
        for kept, part, owners in zip(root, fresh, form.owners):
            kept[rows] = np.where(is_higher[:, owners], part, kept[rows])
        moves = is_higher[:, units.of_latent]
        spreads[rows], best[rows] = np.where(moves, widths, spreads[rows]), np.where(moves, trial, best[rows])
        step[rows], gains[rows] = np.where(moves, onward, step[rows] / 4), np.where(is_higher, promised, earlier / 16)
        heights[rows] = np.where(is_higher, found, heights[rows])
        # The first curvature rests on a guessed scale, so it is never the last.
        is_left = gains[rows] > np.where(gains[rows] > earlier / 20, _ROUNDING, tolerance) ** 2
        is_going = is_left.any(1) | (iteration == 0)
        if not (rows := rows[is_going & np.isfinite(heights[rows]).all(1)]).size:
            break
    is_close = gains <= _ROUNDING**2
    best += np.where(is_close[:, units.of_latent], step, 0)
    return ConditionalModes(best, spreads, heights + np.where(is_close, gains / 2, 0), root)
