"""r* for the modified profile likelihood, which keeps its accuracy when nuisance parameters are many.

The modified profile is treated as the likelihood of a model with one parameter. That model's canonical parameter is
the q that the profile likelihood would have alone, r exp(r INF), where INF is the information part of r* - r.
"""

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from rootstar.curve.point import Point
from rootstar.numerics import Array
from rootstar.optimum.profile import Profile
from rootstar.theory import roots

_LADDER = np.array([-2.2, -1.1, -0.5, 0.0, 0.5, 1.1, 2.2])
# Within this many standard errors of the maximum the correction is 0/0, and a straight line joins it up.
_BRIDGE = 0.15
_STENCIL = np.arange(-2.0, 3.0)
_TO_QUARTIC = np.linalg.inv(np.vander(_STENCIL, increasing=True)).T
_MOST_ROUNDS = 4


def modified_rstar(point: Point, rows: Array) -> Array:
    """The score at some rows of a point. NaN where the modified profile has no maximum that is clearly the only one."""
    data_sets = rows if len(point.profile) > 1 else np.zeros(1, int)
    peak, height, canonical, scale, below, above = point.profile.derived_rows(_describe_peak, data_sets).T
    offset = (point.positions[rows] - peak) / (_BRIDGE * point.profile.standard_error[data_sets])
    root, correction = _root_and_correction(
        offset, height - _loglik(point)[rows], scale * (_canonical(point)[rows] - canonical)
    )
    if point.profile.interest.is_flat and point.profile.interest.low > -np.inf:
        # A variance's peak can lie many of its own standard errors from the estimate, where q no longer serves.
        return root + (point.correction - point.nuisance_part)[rows]
    return root + np.where(np.abs(offset) < 1, below + (offset + 1) * (above - below) / 2, correction)


def _loglik(point: Point) -> Array:
    return point.modification - point.root**2 / 2


def _canonical(point: Point) -> Array:
    return point.root * np.exp(point.root * (point.correction - point.nuisance_part))


def _root_and_correction(offset: Array, drop: Array, q: Array) -> tuple[Array, Array]:
    root = -np.sign(offset) * np.sqrt(2 * np.maximum(drop, 0))
    return root, roots.correction(root, np.sign(q), np.log(np.abs(q)))


def _beside(point: Point, rows: Array, positions: Array) -> Array:
    """The modified log-likelihood and the canonical parameter, stacked, at positions shaped (rows, count)."""
    other = point.beside(rows, positions)
    values = np.stack([_loglik(other), _canonical(other)])
    return np.where(np.isfinite(values) & ~other.fits.on_boundary, values, np.nan).reshape(2, *positions.shape)


def _describe_peak(profile: Profile) -> Array:
    """Its position, height, canonical parameter and root information, and the correction just to each side."""
    point, rows = Point(profile, profile.centre), np.arange(len(profile))
    description, pending = np.full((len(rows), 6), np.nan), np.arange(len(rows))
    peak, step = _rough_peak(point, rows), _BRIDGE * point.profile.standard_error[rows]
    for _ in range(_MOST_ROUNDS):
        if not (pending := pending[np.isfinite(peak[pending])]).size:
            break
        values = _beside(point, rows[pending], peak[pending, None] + step[pending, None] * _STENCIL)
        quartics = np.moveaxis(values @ _TO_QUARTIC, 2, 0)
        slope, move = polyder(quartics[:, 0]), np.zeros(len(pending))
        for _ in range(3):
            bend = polyval(move, polyder(slope), tensor=False)
            move = np.clip(move + polyval(move, slope, tensor=False) / np.abs(bend), -5, 5)
        peak[pending] += move * step[pending]
        sides = np.array([-1.0, 1.0])
        heights, canonicals = polyval(move[:, None] + np.array([0, -1, 1]), quartics[..., None], tensor=False)
        drops, gaps = heights[:, :1] - heights[:, 1:], canonicals[:, 1:] - canonicals[:, :1]
        scale = np.sqrt(2 * np.diff(drops / gaps) / np.diff(gaps))
        _, corrections = _root_and_correction(sides, drops, scale * gaps)
        found = np.column_stack([peak[pending], heights[:, 0], canonicals[:, 0], scale, corrections])
        is_near = np.abs(move) < 1.5
        description[pending[is_near]], pending = found[is_near], pending[~is_near]
    return description


def _rough_peak(point: Point, rows: Array) -> Array:
    centre, spread = point.profile.centre[rows], point.profile.standard_error[rows]
    # The nuisance part is about the number of standard errors that the maximum has moved.
    shift = np.nan_to_num(point.beside(rows, (centre + 0.2 * spread)[:, None]).nuisance_part)[:, None]
    rungs = shift + _LADDER * (1 + np.abs(shift) / 4)
    if not point.profile.interest.is_flat:
        # Only a curved interest can make it rise again without limit, as the length of a vector does towards 0.
        rungs = np.hstack([2 * rungs[:, :1] - shift, rungs, 2 * rungs[:, -1:] - shift])
    heights = _beside(point, rows, centre[:, None] + spread[:, None] * rungs)[0]
    top = np.nan_to_num(heights, nan=-np.inf).argmax(1)[:, None]
    columns, drops = np.arange(rungs.shape[1]), np.take_along_axis(heights, top, 1) - heights
    bumps = (np.diff(heights) * np.where(columns[1:] <= top, 1, -1) < 0).any(1)
    falls = ((drops > 1.5) & (columns < top)).any(1) & ((drops > 1.5) & (columns > top)).any(1)
    is_single = (falls | point.profile.interest.is_flat) & ~bumps & np.isfinite(drops).any(1)
    return np.where(is_single, centre + spread * np.take_along_axis(rungs, top, 1)[:, 0], np.nan)
