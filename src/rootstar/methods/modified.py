"""r* with the nuisance parameters taken out through the modified profile likelihood.

r* - r has a nuisance part NP and an information part INF (Pierce and Peters, 1992). r + NP is only the first term of
the modified profile's own root, which matters when nuisance parameters are many. So the modified profile is treated as
the likelihood of a model with one parameter, whose canonical parameter is the q that the profile likelihood would have
alone, r exp(r INF), and r* is computed for that.
"""

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import Array
from rootstar.optimum.profile import Profile
from rootstar.theory import roots

# The two differ by about NP**2 / 2r, which below this is under 0.07 at a 95% limit. From twice this r* is left behind.
_SMALL_NUISANCE_PART = 0.5
# That canonical parameter serves while INF cancels little of NP. These are the shares of NP left standing in a normal
# model with one coefficient, where r* needs no help, and with two.
_UNCANCELLED = 3 / 4, 5 / 6
# Around the first guess at the maximum, in standard errors: where the modified profile is searched.
_SEARCHED = np.array([-4.4, -2.2, -1.1, -0.5, 0.0, 0.5, 1.1, 2.2, 4.4])
# In standard errors: the step of a quartic through the maximum. Nearer than this the correction is 0/0.
_STEP = 0.15
_STENCIL = np.arange(-2.0, 3.0)
_TO_QUARTIC = np.linalg.inv(np.vander(_STENCIL, increasing=True)).T


def modified_rstar(point: Point) -> Scores:
    """r* itself where the modified profile has no maximum that stands clear, and NaN where r* does not exist."""
    scores = Scores.of(roots.rstar(point.root, point.correction), Reason.RSTAR)
    if point.profile.interest.circular or not (np.abs(point.correction) > _SMALL_NUISANCE_PART * _UNCANCELLED[0]).any():
        return scores
    weight = np.clip(np.abs(point.nuisance_part) / _SMALL_NUISANCE_PART - 1, 0, 1)
    weight *= np.clip((point.correction / point.nuisance_part - _UNCANCELLED[0]) / np.ptp(_UNCANCELLED), 0, 1)
    if (rows := np.flatnonzero((weight > 0) & np.isfinite(scores.values))).size:
        peak, step, highest, canonical, scale, below, above = point.profile.derived_rows(_maximum, rows).T
        offset, (loglik, own) = (point.positions[rows] - peak) / step, _in_one_parameter(point)[:, rows]
        root, correction = _root_and_correction(offset, highest - loglik, scale * (own - canonical))
        correction = np.where(np.abs(offset) < 1, below + (offset + 1) * (above - below) / 2, correction)
        blend = scores.values[rows] + weight[rows] * (roots.rstar(root, correction) - scores.values[rows])
        exists = np.isfinite(blend)
        scores.put(rows[exists], blend[exists], Reason.MODIFIED)
    return scores


def _in_one_parameter(point: Point) -> Array:
    """The log-likelihood and the canonical parameter, stacked. NaN where either is missing."""
    information_part = point.correction - point.nuisance_part
    values = np.stack([point.modification - point.root**2 / 2, point.root * np.exp(point.root * information_part)])
    return np.where(np.isfinite(values), values, np.nan)


def _root_and_correction(offset: Array, drop: Array, q: Array) -> tuple[Array, Array]:
    root = -np.sign(offset) * np.sqrt(2 * np.maximum(drop, 0))
    return root, roots.correction(root, np.sign(q), np.log(np.abs(q)))


def _beside(profile: Profile, rows: Array, positions: Array) -> Array:
    return _in_one_parameter(Point(profile, profile.centre).beside(rows, positions)).reshape(2, *positions.shape)


def _maximum(profile: Profile) -> Array:
    """Its position, step, height, canonical parameter and root information, and the correction a step to each side."""
    found, pending = np.full((len(profile), 7), np.nan), np.arange(len(profile))
    peak, step = _rough_maximum(profile), _STEP * profile.standard_error
    for _ in range(len(_STENCIL)):
        if not (pending := pending[np.isfinite(peak[pending])]).size:
            break
        values = _beside(profile, pending, peak[pending, None] + step[pending, None] * _STENCIL)
        quartics = np.moveaxis(values @ _TO_QUARTIC, 2, 0)
        slope, move = polyder(quartics[:, 0]), np.zeros(len(pending))
        for _ in range(3):
            bend = polyval(move, polyder(slope), tensor=False)
            move = np.clip(move + polyval(move, slope, tensor=False) / np.abs(bend), -len(_STENCIL), len(_STENCIL))
        peak[pending] += move * step[pending]
        logliks, canonicals = polyval(move[:, None] + np.array([0, -1, 1]), quartics[..., None], tensor=False)
        drops, gaps = logliks[:, :1] - logliks[:, 1:], canonicals[:, 1:] - canonicals[:, :1]
        scale = np.sqrt(2 * np.diff(drops / gaps) / np.diff(gaps))
        _, corrections = _root_and_correction(np.array([-1.0, 1.0]), drops, scale * gaps)
        own = np.column_stack([peak[pending], step[pending], logliks[:, 0], canonicals[:, 0], scale, corrections])
        is_near = np.abs(move) < _STENCIL[-1]
        found[pending[is_near]], pending = own[is_near], pending[~is_near]
    return found


def _rough_maximum(profile: Profile) -> Array:
    rows, centre, error = np.arange(len(profile)), profile.centre[:, None], profile.standard_error[:, None]
    # NP is about the number of standard errors by which the maximum has moved.
    shift = np.nan_to_num(Point(profile, profile.centre).nuisance_part)[:, None]
    positions = centre + error * (shift + _SEARCHED * (1 + np.abs(shift) / 4))
    logliks = np.nan_to_num(_beside(profile, rows, positions)[0], nan=-np.inf)
    # It is flat with one degree of freedom, and along a curved interest it can rise again without limit, as it does for
    # the length of a vector. So it must fall on each side: along a curve, by as much as at the usual limits.
    best = logliks.argmax(1)
    falls = logliks < logliks[rows, best, None] - (0.1 if profile.interest.is_flat else 2)
    falls &= np.isfinite(logliks) | profile.interest.is_flat
    is_below = np.arange(len(_SEARCHED)) < best[:, None]
    # A value that is lost to rounding, far out, is no sign of another maximum.
    rises = np.diff(np.where(np.isfinite(logliks), logliks, np.nan))
    has_other = (rises * np.where(is_below[:, :-1], 1, -1) < 0).any(1)
    is_clear = (falls & is_below).any(1) & (falls & ~is_below).any(1) & ~has_other
    return np.where(is_clear, positions[rows, best], np.nan)
