"""r* for the modified profile likelihood, which keeps its accuracy when nuisance parameters are many.

The modified profile is treated as the likelihood of a model with one parameter. That model's canonical parameter is
the q that the profile likelihood would have alone, r exp(r INF), where INF is the information part of r* - r.
"""

import numpy as np

from rootstar import adjustment
from rootstar.curve.peak import polish
from rootstar.curve.point import Point
from rootstar.numerics import Array

_LADDER = np.array([-5.0, -2.8, -1.5, -0.6, 0.0, 0.6, 1.5, 2.8, 5.0])
_BRIDGE = 0.15


def modified_rstar(point: Point, rows: Array) -> Array:
    """The score at some rows of a point. NaN where the modified profile has no maximum that is clearly the only one."""
    known = point.profile.row_cache.setdefault("modified peak", np.full((len(point.profile), 6), np.inf))
    data_sets = rows if len(known) > 1 else np.zeros(1, int)
    if (unknown := data_sets[np.isinf(known[data_sets, 0])]).size:
        known[unknown] = _describe_peak(point, unknown)
    peak, height, canonical, scale, below, above = known[data_sets].T
    offset = (point.positions[rows] - peak) / (_BRIDGE * point.profile.spread[data_sets])
    root, correction = _root_and_correction(
        offset, height - _loglik(point)[rows], scale * (_canonical(point)[rows] - canonical)
    )
    return root + np.where(np.abs(offset) < 1, below + (offset + 1) * (above - below) / 2, correction)


def _loglik(point: Point) -> Array:
    return point.modification - point.root**2 / 2


def _canonical(point: Point) -> Array:
    return point.root * np.exp(point.root * (point.correction - point.nuisance_part))


def _root_and_correction(offset: Array, drop: Array, q: Array) -> tuple[Array, Array]:
    root = -np.sign(offset) * np.sqrt(2 * np.maximum(drop, 0))
    return root, adjustment.correction(root, np.sign(q), np.log(np.abs(q)))


def _describe_peak(point: Point, rows: Array) -> Array:
    """Its position, height, canonical parameter and root information, and the correction just to each side."""
    spread, peak = point.profile.spread[rows], _find_peak(point, rows)
    description = np.full((len(rows), 6), np.nan)
    if not (found := np.isfinite(peak)).any():
        return description
    steps = np.array([-1.0, 0.0, 1.0])
    around = point.beside(rows[found], peak[found, None] + _BRIDGE * spread[found, None] * steps)
    heights, canonicals = _loglik(around).reshape(-1, 3), _canonical(around).reshape(-1, 3)
    drops, gaps = (heights[:, 1:2] - heights)[:, ::2], (canonicals - canonicals[:, 1:2])[:, ::2]
    scale = np.sqrt(2 * np.diff(drops / gaps) / np.diff(gaps))
    _, corrections = _root_and_correction(steps[::2], drops, scale * gaps)
    is_level = np.abs(np.diff(drops))[:, 0] < 0.3 * drops.sum(1)
    description[found] = np.column_stack(
        [np.where(is_level, peak[found], np.nan), heights[:, 1], canonicals[:, 1], scale, corrections]
    )
    return description


def _find_peak(point: Point, rows: Array) -> Array:
    centre, spread = point.profile.centre[rows], point.profile.spread[rows]

    def curves(positions: Array) -> Array:
        other = point.beside(rows, positions)
        heights = _loglik(other)
        return np.where(np.isfinite(heights) & ~other.fits.on_boundary, heights, np.nan).reshape(positions.shape)

    # The slope of the modification at the estimate says how many standard errors the maximum has moved.
    shift = np.nan_to_num(point.beside(rows, centre[:, None] + 0.2 * spread[:, None]).nuisance_part)
    positions = centre[:, None] + spread[:, None] * (shift[:, None] + _LADDER * (1 + np.abs(shift[:, None]) / 4))
    heights = curves(positions)
    top = np.nan_to_num(heights, nan=-np.inf).argmax(1)[:, None]
    columns, drops = np.arange(len(_LADDER)), np.take_along_axis(heights, top, 1) - heights
    bumps = (np.diff(heights) * np.where(columns[1:] <= top, 1, -1) < 0).any(1)
    falls = ((drops > 1.5) & (columns < top)).any(1) & ((drops > 1.5) & (columns > top)).any(1)
    peak = np.full(len(rows), np.nan)
    # Only a curved interest can make it rise again without limit, as the length of a vector does towards 0.
    if (single := (falls | point.profile.interest.is_flat) & ~bumps & np.isfinite(drops).any(1)).any():
        rows = rows[single]
        peak[single] = polish(curves, np.take_along_axis(positions, top, 1)[single, 0], spread[single])[0]
    return peak
