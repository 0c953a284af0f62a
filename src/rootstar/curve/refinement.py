"""r* for a regular estimate, mended where it drifts (many nuisance parameters) or turns round."""

from collections.abc import Callable

import numpy as np

from rootstar.curve.basis import Basis, Scores
from rootstar.curve.peak import polish, zoom
from rootstar.curve.point import Point
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, times
from rootstar.optimum.profile import Profile

# Between these sizes of the nuisance part, r* gives way to the root of the modified profile likelihood.
_BLEND = (0.8, 1.2)
# r* cannot have turned round unless it has first fallen this far short of r.
_SUSPECT = 0.6
# Between these curvatures of the level sets, per standard error, r* gives way to r.
_SHARP_BEND = (0.7, 1.2)
_LADDER = np.arange(-6.0, 7.0)


def modified_loglik(point: Point) -> Array:
    return point.modification - point.root**2 / 2


def _modified_peak(point: Point, rows: Array) -> tuple[Array, Array]:
    """The position and height of the modified profile's maximum, or NaN unless it is clearly the only one."""
    profile = point.profile
    if "modified peak" in profile.cache:
        return profile.cache["modified peak"]
    centre, spread = rows_of(profile.centre, rows), rows_of(profile.spread, rows)
    rows = rows[: len(centre)]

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
    peak = np.where(falls & ~bumps, position, np.nan), height
    if len(profile) == 1:
        profile.cache["modified peak"] = peak
    return peak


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


def _trust(profile: Profile) -> Array:
    """1 unless the level sets bend within a standard error of the estimate, as those of a * b do around (0, 0)."""
    if "trust" not in profile.cache:
        covariance, normal = profile.estimate.covariance, profile.normal
        hessian = profile.interest.constraint(profile.estimate.best.theta, profile.centre, 2)[2]
        along = times(covariance, normal)
        variance = np.vecdot(along, normal)
        bend = covariance @ hessian
        # Curvature along the normal only relabels the level sets, so it is taken out.
        squares = np.vecdot(bend, bend.mT).sum(1) - (np.vecdot(along, times(hessian, along)) / variance) ** 2
        fourth = np.vecdot(bend @ bend, (bend @ bend).mT).sum(1)
        largest = np.sqrt(np.minimum(squares, fourth / np.vecdot(bend, bend.mT).sum(1)).clip(0) / variance)
        profile.cache["trust"] = np.clip((_SHARP_BEND[1] - np.nan_to_num(largest)) / np.ptp(_SHARP_BEND), 0, 1)
    return profile.cache["trust"]


def refined_rstar(point: Point, wanted: Array | bool = True) -> Scores:
    """NaN where the formula does not apply. Extra fits are spent only on the rows that are `wanted`."""
    trust = 1.0 if point.profile.interest.is_flat else point.each(_trust(point.profile))
    wanted = wanted & (trust > 0)
    scores = held(point, _blended(point, wanted), lambda other: _blended(other).values, wanted)
    if np.any(rows := trust < 1):
        scores.put(rows, (point.root + np.nan_to_num(trust * (scores.values - point.root)))[rows], Basis.SHARP_BEND)
    return scores
