"""Bates and Watts's (1988) profile t, for a curve with an unknown scale where r* has nothing to work on.

It is exact for a linear mean, however that is written, and needs neither an information nor a finite estimate.
"""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import special


def profile_t(point: Point) -> Scores | None:
    """For an estimate at infinity, a curve with a corner, or several modes."""
    model, estimate = point.profile.model, point.profile.estimate
    if (df := point.profile.exact.curve_df) is None:
        return None
    is_irregular = estimate.is_infinite | (not model.numerics.is_smooth)
    for mode in estimate.rivals:
        is_irregular = is_irregular | mode.found
    # The scale comes last, and has another law.
    if not (applies := is_irregular & (point.profile.gradient[:, -1] == 0)).any():
        return None
    root = point.outward_root
    values = -np.sign(root) * special.ndtri(special.stdtr(df, -np.sqrt(df * np.expm1(root**2 / model.nobs))))
    return Scores.of(np.where(applies, values, np.nan), Reason.PROFILE_T)
