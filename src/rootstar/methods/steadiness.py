"""Whether r* behaves along the whole profile of a data set, and a steady stand-in where it does not.

Heavy tails, a nearby wall or a sharply curved interest can make r* jump about while r stays smooth. The verdict is one
for the data set, from a fixed ladder of positions, so that every test and every limit gets the same one.
"""

import numpy as np

from rootstar.curve.point import Point
from rootstar.numerics import Array
from rootstar.numerics.linalg import times
from rootstar.optimum.profile import Profile

# In standard errors. The far rungs are climbed only on a side where r is still short of the usual limits.
_NEAR_RUNGS = np.array([0.15, 0.55, 1.0, 1.45, 1.9, 2.4])
_FAR_RUNGS = np.array([3.1, 4.2, 6.0])
_USUAL_ROOT = 1.8
_RELEVANT_ROOT = 3.3
_TOLERANCE = 3e-3
_MOST_ROWS = 300
# In a batch, only data sets with an information part of r* - r this large are examined.
_SYMPTOM = 0.25


def steadied(point: Point, wanted: Array) -> Array:
    """A straight line in r where r* is erratic, and NaN elsewhere."""
    profile = point.profile
    model = profile.model
    if profile.interest.is_flat and not (
        (not model.numerics.is_smooth) or model.numerics.is_rugged or profile.estimate.recession is not None
    ):
        return np.full(len(point), np.nan)
    lines = np.full((len(point), 2), np.nan)
    if len(profile) > 1 and model.numerics.is_smooth:
        wanted = wanted & ~(np.abs(point.correction - point.nuisance_part) < _SYMPTOM)
    if (rows := np.flatnonzero(wanted & _is_at_risk(point))).size:
        lines[rows] = profile.derived_rows(_lines, rows)
    shift, slope = lines.T
    return shift + slope * point.root


def _is_at_risk(point: Point) -> Array:
    profile, model = point.profile, point.profile.model
    if (not model.numerics.is_smooth) or (model.numerics.is_rugged and model.nobs <= _MOST_ROWS):
        return profile.is_determined
    hessian = profile.interest.constraint(profile.estimate.best.theta, profile.centre, 2)[2]
    if hessian is None:
        return profile.estimate.is_infinite & profile.is_determined
    covariance, gradient = profile.estimate.covariance, profile.gradient
    bend = covariance @ hessian
    is_curved = np.vecdot(bend, bend.mT).sum(1) > 0.1 * np.vecdot(gradient, times(covariance, gradient))
    return (is_curved | profile.estimate.is_infinite) & profile.is_determined


def _climb(point: Point, rows: Array, sides: Array, rungs: Array) -> tuple[Array, Array]:
    """r and r* on one side of each data set's estimate, turned so that both should rise outwards."""
    profile, interest = point.profile, point.profile.interest
    reach = np.minimum(profile.standard_error[rows], 0.25) if interest.circular else profile.standard_error[rows]
    positions = profile.centre[rows, None] + (sides * reach)[:, None] * rungs
    ladder, outward = point.beside(rows, np.clip(positions, interest.low, interest.high)), -sides[:, None]
    # Where a nuisance parameter meets its bound r* breaks down, and that counts against it. The end of the interest's
    # own range, or a wall, only ends the ladder.
    stopped = ladder.fits.on_boundary.reshape(positions.shape)
    is_end = (positions <= interest.low) | (positions >= interest.high) | (profile.model.bounds is None)
    root = np.where(stopped & is_end, np.nan, ladder.root.reshape(positions.shape))
    return outward * root, outward * np.where(stopped, np.nan, root + ladder.correction.reshape(positions.shape))


def _lines(profile: Profile) -> Array:
    """The shift and slope of the line through r* near the two usual limits. NaN where r* is steady."""
    point, rows = Point(profile.afresh(_TOLERANCE), profile.centre), np.arange(len(profile))
    data_sets, sides = np.repeat(rows, 2), np.tile([-1, 1], len(rows))
    root, rstar = np.full((2, len(sides), len(_NEAR_RUNGS) + len(_FAR_RUNGS)), np.nan)
    root[:, : len(_NEAR_RUNGS)], rstar[:, : len(_NEAR_RUNGS)] = _climb(point, data_sets, sides, _NEAR_RUNGS)
    if (short := root[:, len(_NEAR_RUNGS) - 1] < _USUAL_ROOT).any():
        far = _climb(point, data_sets[short], sides[short], _FAR_RUNGS)
        root[short, len(_NEAR_RUNGS) :], rstar[short, len(_NEAR_RUNGS) :] = far
    root, rstar = root.reshape(len(rows), 2, -1), rstar.reshape(len(rows), 2, -1)
    counts = np.logical_and.accumulate((root >= 0) & (root < _RELEVANT_ROOT), 2)

    gain = np.diff(root)
    rates = np.where(counts[..., 1:] & (np.abs(gain) > 0.02), np.diff(rstar) / gain, np.nan)
    # One last turn is for `held` to deal with. A turn that comes back is not.
    has_turned = np.logical_or.accumulate(rates < 0, 2)
    jumps = ((has_turned & (rates > 0)) | (rates > 3) | (counts[..., 1:] & (gain < -0.02))).any((1, 2))
    slopes = gain / np.diff([*_NEAR_RUNGS, *_FAR_RUNGS])
    # A kink in r marks a change of branch, where r* has a spike too narrow for the ladder to hit.
    jumps |= (
        counts[..., 1:-1] & (slopes[..., 1:] > 5 * np.maximum(slopes[..., :-1], 0.5)) & np.isfinite(gain[..., 1:])
    ).any((1, 2))
    across = rstar[..., 0].sum(1) / root[..., 0].sum(1)
    erratic = (
        jumps
        | (counts & np.isnan(rstar)).any((1, 2))
        | (across < 0.3)
        | (across > 2)
        | (not profile.model.numerics.is_smooth)
    )

    weights = np.where(counts & (root > 1.2) & (rstar > 0), np.exp(-((root - 2.2) ** 2)), 0)
    anchors = np.nansum(weights * np.stack([root, rstar]), 3) / weights.sum(2)
    (below_root, above_root), (below, above) = np.where(np.isnan(anchors), anchors[..., ::-1], anchors).mT
    slope = np.clip(np.nan_to_num((below + above) / (below_root + above_root), nan=0.75), 0.55, 1.1)
    shift = np.clip(np.nan_to_num(below - above - slope * (below_root - above_root)) / 2, -1, 1)
    return np.where(erratic[:, None], np.column_stack([shift, slope]), np.nan)
