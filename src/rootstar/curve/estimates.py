"""The estimate of an interest, allowing for a fit that ran to infinity."""

import numpy as np

from rootstar.curve.formulas import core_and_error
from rootstar.curve.point import Point
from rootstar.optimum.profile import Profile


def estimate_and_error(profile: Profile) -> tuple[float | None, float | None]:
    """The estimate is None if many values attain the supremum, and its standard error unless it is regular."""
    interest, fitted = profile.interest, profile.estimate
    if profile.is_determined[0]:
        core, error = core_and_error(Point(profile, profile.centre))
        value, error = interest.scale(core), error * interest.scale.slope(core, error)
        return (None if np.isnan(value[0]) else float(value[0])), (float(error[0]) if np.isfinite(error[0]) else None)
    if interest.circular:
        return (float(interest.value_at(profile.centre)[0]) if profile.stays_put(profile.centre)[0] else None), None
    # The points that attain the supremum form a cone, so if one ordinary value is among them, all are.
    foothold, far = interest.position(fitted.foothold[0]), profile.centre
    if not abs(Point(profile, foothold).root[0]) > 1e-3 or not _runs_off(profile):
        return None, None
    return float(interest.value_at(np.copysign(np.inf, far - foothold))[0]), None


def _runs_off(profile: Profile) -> bool:
    """Whether the interest grows without limit as the fit goes on, which a linear one always does."""
    if profile.interest.is_flat:
        return True
    theta, start, escape = profile.estimate.best.theta, profile.estimate.foothold[0], profile.estimate.escape
    assert escape is not None
    further = profile.interest.position(theta + (theta - start) @ escape[0])
    return bool(abs(further - profile.centre)[0] > profile.spread[0])
