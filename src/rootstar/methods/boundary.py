"""r* for an estimate on one of its bounds, where the likelihood cannot be followed past it.

The observed information is no guide there, and is often indefinite, so the expected one takes its place.
"""

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.model.base import Canonical, sampling_of, tangent_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array
from rootstar.numerics.linalg import bordered, outer, positive_inverse, times
from rootstar.optimum.profile import Profile
from rootstar.theory import roots

# Data far past a bound would shrink a set to nothing. As in power-constrained limits (Cowan, Cranmer, Gross and
# Vitells, 2011), they count as no more than this many standard errors past it.
MOST_PAST_BOUND = 1.0


def within_reach(values: Array, root: Array) -> Array:
    return np.clip(values, -np.abs(root) - MOST_PAST_BOUND, np.abs(root) + MOST_PAST_BOUND)


def beside_root(values: Array, root: Array) -> Array:
    """As `within_reach`, and on the far side of 0 from r by no more than that allowance."""
    return np.clip(values, np.fmin(root, 0) - MOST_PAST_BOUND, np.fmax(root, 0) + MOST_PAST_BOUND)


def _at_estimate(profile: Profile) -> tuple[Canonical, Array, Array, Array, Array]:
    model, theta = profile.model, profile.estimate.best.theta
    canonical = tangent_of(model).canonical(theta)
    return canonical, *canonical(theta), model.derivatives(theta)[1], sampling_of(model).expected_information(theta)


def nearness_to_bound(profile: Profile) -> Array:
    """For each coordinate of each estimate: 1 on a bound, and 0 from a quarter of a standard error inside it.

    The observed information fades before the bound is reached, so this rule takes over by degrees. It does so only for
    nuisance parameters: for an interest on its bound it begins where r* leaves off.
    """
    estimate, model = profile.estimate, profile.model
    if model.bounds is None or model.sampling is None or profile.interest.circular:
        return 1.0 * estimate.best.on_boundary[:, None]
    gaps = np.minimum(estimate.best.theta - model.bounds[0], model.bounds[1] - estimate.best.theta)
    nearness = np.nan_to_num(np.clip(1 - 4 * gaps / np.sqrt(estimate.covariance.diagonal(0, 1, 2)), 0, 1))
    nearness *= (profile.gradient == 0) & ~estimate.is_infinite[:, None]
    # How near correlated effects are to their bounds depends on the origin of a covariate, which no answer may do.
    nearness *= not model.parameters.with_role(Role.CORRELATION)
    at_bound = estimate.at_bound
    return np.maximum(nearness, np.where(at_bound.any(1, keepdims=True), at_bound, estimate.best.on_boundary[:, None]))


def at_bound(point: Point) -> Scores:
    """With no likelihood past the bound to confirm it, the correction may weaken r but never strengthen it."""
    profile, size = point.profile, np.abs(point.root)
    if profile.model.bounds is None or profile.model.sampling is None or profile.interest.circular:
        return Scores.of(point.root, Reason.BOUNDARY)
    values = _score(
        point, profile.estimate.at_bound | (profile.derived(nearness_to_bound) > 0), point.each(profile.is_at_bound)
    )
    # The formula runs off to infinity just before it ceases to exist, so from there it fades into r.
    trust = np.clip(2.5 - np.abs(values - point.root), 0, 1)
    weakened = point.root + np.where(trust > 0, trust * (np.clip(values, -size, size) - point.root), 0)
    return Scores.of(weakened, Reason.EDGE)


def _score(point: Point, at_bound: Array, involved: Array) -> Array:
    """`at_bound` marks the coordinates that are on a bound, and `involved` the interests that depend on one."""
    model, best, fits = point.profile.model, point.profile.estimate.best, point.fits
    gradient = np.broadcast_to(point.profile.gradient, best.theta.shape)
    canonical, top_phi, top_jacobian, score, expected = point.profile.derived(_at_estimate)
    covariance, there = positive_inverse(expected), sampling_of(model).expected_information(fits.theta)
    phi, jacobian = canonical(fits.theta)
    top = roots.at_estimate(expected, covariance, gradient, top_phi, top_jacobian)
    log_nuisance = roots.log_nuisance_information(there, fits.gradient)
    sign, log_q = roots.q(top, phi, jacobian, fits.gradient, log_nuisance)

    # A nuisance parameter on its bound: the usual formula, with q scaled to agree with r beside the estimate.
    pinned = positive_inverse(
        best.information * outer(~at_bound, ~at_bound) + at_bound[:, None] * np.eye(at_bound.shape[1])
    )
    rescaled = log_q + np.log(_square(covariance, gradient) / _square(pinned, gradient)) / 2
    around = point.root + np.where(np.abs(point.root) > 1e-3, roots.correction(point.root, sign, rescaled), 0)

    # The interest on its bound: the score says how far past it the data lie, and lengthens r accordingly. The
    # correction is that of data just on the bound, whose r is a blend of the Wald statistics in phi at the two fits.
    lengthened = point.side * np.sqrt(point.root**2 + _square(covariance, score))
    log_distance = bordered(jacobian, top_phi - phi, fits.gradient)[1] - np.linalg.slogdet(jacobian)[1]
    pulled_back = times((np.linalg.pinv(np.nan_to_num(jacobian)) @ top_jacobian).mT, fits.gradient)
    variances = _square(covariance, pulled_back) ** 2 * _square(positive_inverse(there), fits.gradient)
    bound_root = point.side * np.exp(log_distance) / variances ** (1 / 6)
    correction = np.where(np.abs(bound_root) > 1e-4, roots.correction(bound_root, sign, log_q), np.nan)
    return np.where(involved, point.side * np.maximum(point.side * (lengthened + correction), 0), around)


def _square(matrices: Array, vectors: Array) -> Array:
    return np.vecdot(vectors, times(matrices, vectors))
