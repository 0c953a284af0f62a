"""The estimate of an interest, allowing for a fit that ran to infinity."""

import math

import numpy as np

from rootstar.curve.covariance import wald_covariance
from rootstar.curve.point import Point
from rootstar.numerics import Array
from rootstar.numerics.linalg import times
from rootstar.optimum.profile import Profile

# In standard errors. Only a ridge carries an estimate this far from its start.
_RUN_OFF = 1e4


def _covariance(profile: Profile) -> Array:
    return wald_covariance(profile.estimate)


def core_and_error(point: Point) -> tuple[Array, Array]:
    estimate = point.profile.estimate
    core, gradient = point.profile.interest.core(estimate.best.theta)
    covariance = point.profile.derived(_covariance)
    return core, np.sqrt(np.vecdot(gradient, times(covariance, gradient)))


def estimate_and_error(profile: Profile) -> tuple[float | None, float | None]:
    """The estimate is None if many values attain the supremum, and its standard error unless it is regular."""
    interest = profile.interest
    if profile.is_determined[0]:
        core, error = core_and_error(Point(profile, profile.centre))
        value, error = interest.scale(core), error * interest.scale.slope(core, error)
        has_error = np.isfinite(error[0]) and not profile.is_at_bound[0]
        return (None if np.isnan(value[0]) else float(value[0])), (float(error[0]) if has_error else None)
    if interest.circular:
        return _limit_of_ratio(profile), None
    return _where_highest(profile), None


def _where_highest(profile: Profile) -> float | None:
    """The one value, or the end of its range, at which the profile of an interest attains the supremum."""
    interest, reached, error = profile.interest, float(profile.centre[0]), float(profile.standard_error[0])
    start = float(interest.position(profile.estimate.finite_start[0])[0])
    if not (math.isfinite(reached - start) and 0 < error < math.inf):
        return None
    way, is_concave = math.copysign(1, reached - start), profile.model.numerics.is_concave
    # A root below this may come from the estimate's own shortfall.
    least = math.sqrt(profile.slack[0])

    def root(position: float) -> float:
        is_inside = interest.low <= position <= interest.high
        return abs(Point(profile, np.array([position])).root[0]) if is_inside else math.inf

    if interest.is_flat and is_concave:
        # The points that attain the supremum form a cone, so if one ordinary value is among them, all are.
        return float(interest.value_at(way * np.inf)) if root(start) > least else None
    end = interest.high if way > 0 else interest.low
    if abs(reached - start) > _RUN_OFF * error:
        return float(interest.value_at(end))
    if all(root(reached + side * error / 2) > least for side in (-1, 1)):
        # It converges while its parameters do not, as a difference of two probabilities that are fitted at 0 does.
        return float(interest.value_at(round(reached, 7 - math.floor(math.log10(error)))))
    if not root(start - way * error) > least:
        return None
    beyond = min(max(reached + way * 5 * error, interest.low), interest.high)
    return float(interest.value_at(end)) if root(beyond) < least else None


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
