"""r* for many nuisance parameters, from the density of r.

That density is exp(-r**2 / 2) r / q: the modified profile likelihood, with the information part of r* in it. r* takes
it for a normal of variance 1, moved. Many nuisance parameters also widen it, so here a normal of any variance is
passed through its top and through the point asked about. For Student's t that is Skovgaard's (2001) second form, the
root of r**2 + 2 log(q / r), which holds however many coefficients there are.
"""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import Array
from rootstar.optimum.profile import Profile
from rootstar.theory import roots

# The two differ by about NP**2 / 2r, under 0.07 at a 95% limit while NP is below this. At 1.5 times it, r* is left.
_SMALL_NUISANCE_PART = 0.5
# In standard errors. Three points this far apart give the density's slope and bend, and a few such steps find its top.
_STENCIL = np.array([-0.25, 0.0, 0.25])
_MOST_CLIMBS = 4


def modified_rstar(point: Point) -> Scores:
    """r* itself where the density has no top, and NaN where r* does not exist."""
    scores = Scores.of(roots.rstar(point.root, point.correction), Reason.RSTAR)
    if point.profile.interest.circular or not (np.abs(point.correction) > _SMALL_NUISANCE_PART / 2).any():
        return scores
    size = np.abs(point.nuisance_part)
    if not point.profile.interest.is_flat:
        # The bend of a level set adds to NP, as for the length of a vector, but r* already allows for that in full.
        size = np.fmin(size, np.abs(point.nuisance_part - point.bridged(_curvature_part)))
    weight = np.clip(2 * (size / _SMALL_NUISANCE_PART - 1), 0, 1)
    if (rows := np.flatnonzero((weight > 0) & np.isfinite(scores.values))).size:
        root, height, slope, bend = point.profile.derived_rows(_near_top, rows).T
        gap, near = point.root[rows] - root, _STENCIL[-1] ** 2
        fall = height + slope * gap - _log_density(point)[rows]
        # Close to the top that fall is all rounding, and the bend found there takes over.
        precision = np.maximum((2 * fall + near * bend) / (gap**2 + near), 0)
        # The normal's own r* corrects for what is left of the slope, and for the density's skewness.
        skew = (precision - np.maximum(bend, 0)) * gap / (gap**2 + near)
        widened = np.sqrt(precision) * gap + 2 * (skew - slope) / (1 + precision)
        # A density that is still steep after the climb has no top. One that is narrower than r* supposes, as in
        # logistic regression, is so because the fits are inflated, and r* does better not to follow it.
        weight = weight[rows] * np.clip(2 - np.abs(slope), 0, 1) * np.clip(1 - 20 * (precision - 1), 0, 1)
        blend = scores.values[rows] + weight * (widened - scores.values[rows])
        exists = np.isfinite(blend) & (weight > 0)
        scores.put(rows[exists], blend[exists], Reason.MODIFIED)
    return scores


def _curvature_part(point: Point) -> Array:
    fits = point.fits
    bend = fits.multiplier[:, None, None] * point.profile.interest.constraint(fits.theta, point.positions, 2)[2]
    return (
        (roots.log_nuisance_information(fits.information - bend, fits.gradient) - point.log_nuisance) / point.root / 2
    )


def _log_density(point: Point) -> Array:
    return -point.root * (point.root / 2 + point.correction)


def _near_top(profile: Profile) -> Array:
    """r there, and the log density with its slope and minus its second derivative. The steps never overshoot much,
    so the place that they reach is continuous in the data."""
    found, rows = np.full((len(profile), 4), np.nan), np.arange(len(profile))
    positions, error = profile.centre.copy(), profile.standard_error
    for _ in range(_MOST_CLIMBS):
        beside = Point(profile, profile.centre).beside(rows, positions[rows, None] + error[rows, None] * _STENCIL)
        root, height = beside.root.reshape(-1, 3), _log_density(beside).reshape(-1, 3)
        (left, right), span = (np.diff(height) / np.diff(root)).T, root[:, 2] - root[:, 0]
        bend = 2 * (left - right) / span
        slope = left - bend * (root[:, 1] - root[:, 0]) / 2
        found[rows] = np.column_stack([root[:, 1], height[:, 1], slope, bend])
        positions[rows] += slope / np.maximum(bend, 0.5) * error[rows] * np.ptp(_STENCIL) / span
        if not (rows := rows[np.abs(slope) > 0.05]).size:
            break
    return found
