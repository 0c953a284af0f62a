"""r* for a regular estimate, mended where it drifts (many nuisance parameters), turns round or jumps about."""

from collections.abc import Callable

import numpy as np

from rootstar.curve.basis import Basis, Scores
from rootstar.curve.peak import polish, zoom
from rootstar.curve.point import Point
from rootstar.curve.steadiness import steadied
from rootstar.numerics import Array

# Between these sizes of the nuisance part, r* gives way to the root of the modified profile likelihood.
_BLEND = (0.8, 1.2)
# r* cannot have turned round unless it has first fallen this far short of r.
_SUSPECT = 0.6
_LADDER = np.arange(-6.0, 7.0)


def modified_loglik(point: Point) -> Array:
    return point.modification - point.root**2 / 2


def _modified_peak(point: Point, rows: Array) -> Array:
    """The position and height of the modified profile's maximum, or NaN unless it is clearly the only one."""
    peaks = point.profile.row_cache.setdefault("modified peak", np.full((len(point.profile), 2), np.inf))
    rows = rows if len(peaks) > 1 else np.zeros(1, int)
    if (unknown := rows[np.isinf(peaks[rows, 0])]).size:
        peaks[unknown] = np.column_stack(_search_modified(point, unknown))
    return peaks[rows].T


def _search_modified(point: Point, rows: Array) -> tuple[Array, Array]:
    centre, spread = point.profile.centre[rows], point.profile.spread[rows]

    def curves(positions: Array) -> Array:
        other = point.beside(rows, positions)
        return np.where(other.fits.on_boundary, np.nan, modified_loglik(other)).reshape(positions.shape)

    shift = np.nan_to_num(point.beside(rows, centre[:, None]).nuisance_part)
    positions = centre[:, None] + spread[:, None] * (shift[:, None] + _LADDER)
    heights = curves(positions)
    heights[~np.isfinite(heights)] = np.nan
    top = np.nan_to_num(heights, nan=-np.inf).argmax(1)[:, None]
    columns, drops = np.arange(len(_LADDER)), np.take_along_axis(heights, top, 1) - heights
    bumps = (np.diff(heights) * np.where(columns[1:] <= top, 1, -1) < 0).any(1)
    falls = ((drops > 2) & (columns < top)).any(1) & ((drops > 2) & (columns > top)).any(1)
    position, height = polish(curves, np.take_along_axis(positions, top, 1)[:, 0], spread)
    return np.where(falls & ~bumps, position, np.nan), height


def _blended(point: Point, wanted: Array | bool = True) -> Scores:
    scores = Scores.of(point.root + point.correction, Basis.RSTAR)
    if point.profile.interest.circular:
        return scores
    nuisance = point.nuisance_part
    rows = np.flatnonzero((np.abs(nuisance) > _BLEND[0]) & np.isfinite(scores.values) & wanted)
    if rows.size:
        position, height = _modified_peak(point, rows)
        drop = np.maximum(height - modified_loglik(point)[rows], 0)
        change = np.sign(position - point.positions[rows]) * np.sqrt(2 * drop) - (point.root + nuisance)[rows]
        weight = np.minimum((np.abs(nuisance[rows]) - _BLEND[0]) / (_BLEND[1] - _BLEND[0]), 1)
        usable = np.isfinite(change)
        scores.put(rows[usable], (scores.values[rows] + weight * change)[usable], Basis.MODIFIED)
    return scores


def held(point: Point, scores: Scores, score: Callable[[Point], Array], wanted: Array | bool = True) -> Scores:
    """Hold `scores`, which `score` gave at `point`, at their most extreme value since the estimate."""
    rows = np.flatnonzero((point.side * (point.root - scores.values) > _SUSPECT) & (np.abs(point.root) > 0.2) & wanted)
    if not rows.size or point.profile.interest.circular:
        return scores

    def outward(rows: Array, positions: Array) -> Array:
        return point.side[rows, None] * score(point.beside(rows, positions)).reshape(positions.shape)

    own, centre = point.side * scores.values, point.each(point.profile.centre)
    nearer = (point.positions - 0.005 * point.offset)[rows, None]
    rows = rows[outward(rows, nearer)[:, 0] > own[rows]]
    if rows.size:
        _, most = zoom(lambda positions: outward(rows, positions), centre[rows], point.positions[rows])
        scores.put(rows, point.side[rows] * np.fmax(most, own[rows]), Basis.HELD)
    return scores


def refined_rstar(point: Point, wanted: Array) -> Scores:
    """NaN where the formula does not apply. Extra fits are spent only on the rows that are `wanted`."""
    line = steadied(point, wanted)
    erratic = np.isfinite(line)
    wanted = wanted & ~erratic
    scores = held(point, _blended(point, wanted), lambda other: _blended(other).values, wanted)
    scores.put(erratic, line[erratic], Basis.STEADIED)
    return scores
