"""The estimate of an interest, allowing for a fit that ran to infinity."""

import numpy as np

from rootstar.curve.point import Point
from rootstar.model.base import sampling_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, times
from rootstar.optimum.profile import Profile


def core_and_error(point: Point) -> tuple[Array, Array]:
    estimate = point.profile.estimate
    core, gradient = point.profile.interest.core(estimate.best.theta)
    covariance = estimate.covariance
    if not estimate.model.numerics.is_smooth:
        # The observed information counts the rows between the kinks, and there may be none.
        covariance = positive_inverse(sampling_of(estimate.model).expected_information(estimate.best.theta))
    return core, np.sqrt(np.vecdot(gradient, times(covariance, gradient)))


def estimate_and_error(profile: Profile) -> tuple[float | None, float | None]:
    """The estimate is None if many values attain the supremum, and its standard error unless it is regular."""
    interest, fitted = profile.interest, profile.estimate
    if profile.is_determined[0]:
        core, error = core_and_error(Point(profile, profile.centre))
        value, error = interest.scale(core), error * interest.scale.slope(core, error)
        has_error = np.isfinite(error[0]) and not profile.is_at_bound[0]
        return (None if np.isnan(value[0]) else float(value[0])), (float(error[0]) if has_error else None)
    if interest.circular:
        return _limit_of_ratio(profile), None
    # The points that attain the supremum form a cone, so if one ordinary value is among them, all are.
    finite_start, far = interest.position(fitted.finite_start[0]), profile.centre
    if not abs(Point(profile, finite_start).root[0]) > 1e-3 or not _runs_off(profile):
        return None, None
    return float(interest.value_at(np.copysign(np.inf, far - finite_start))[0]), None


def _limit_of_ratio(profile: Profile) -> float | None:
    """Its value far out, if every way to infinity gives the same one, as when one dose kills only some."""
    interest, theta, turns = profile.interest, profile.estimate.best.theta, np.array([0, np.pi / 2])
    assert profile.estimate.recession is not None
    gradients = interest.constraint(theta.repeat(2, axis=0), turns, 1)[1]
    sizes, ways = np.linalg.eigh(gradients @ profile.estimate.recession[0] @ gradients.T)
    if sizes[0] > 1e-8 * sizes[1]:
        return None
    position = np.arctan(ways[1, 0] / ways[0, 0])
    if np.pi / 2 - abs(position) < 1e-6:
        return float(interest.scale(interest.core(theta)[0][0] * np.inf))
    return float(interest.value_at(position))


def _runs_off(profile: Profile) -> bool:
    """Whether the interest grows without limit as the fit goes on, which a linear one always does."""
    if profile.interest.is_flat:
        return True
    theta, start, recession = profile.estimate.best.theta, profile.estimate.finite_start[0], profile.estimate.recession
    assert recession is not None
    further = profile.interest.position(theta + (theta - start) @ recession[0])
    return bool(abs(further - profile.centre)[0] > profile.standard_error[0])
