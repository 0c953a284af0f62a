"""The profile likelihood and its adjusted relatives, as curves."""

import functools
from collections.abc import Callable

import numpy as np

from rootstar.curve.estimates import estimate_and_error
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.curve.limits import axis_of
from rootstar.curve.point import Point
from rootstar.errors import InputError, NotAvailableError
from rootstar.numerics import Array, quietly
from rootstar.optimum.profile import Profile
from rootstar.theory.orthogonal import divergence_integral

# What to add to the profile log-likelihood at a point.
Adjustment = Callable[[Point], Array]
# From theta (m, p) to the gradient of each nuisance parameter, (m, p - 1, p).
NuisanceGradients = Callable[[Array], Array]


def modified(point: Point) -> Array:
    return point.modification


def cox_reid(point: Point) -> Array:
    """The 1993 form: the bare formula in theta, less the change in volume on the way to orthogonal parameters."""
    slope = point.profile.interest.slope(point.fits.theta, point.positions)
    bare = np.log(np.abs(slope)) - point.log_nuisance / 2
    return bare - divergence_integral(point.profile, point.positions, point.fits)


def _bare(gradients: NuisanceGradients, point: Point) -> Array:
    frame = np.concatenate([point.fits.gradient[:, None], gradients(point.fits.theta)], axis=1)
    return np.linalg.slogdet(frame)[1] - point.log_nuisance / 2


def bare_cox_reid(profile: Profile, gradients: NuisanceGradients) -> Adjustment:
    """Minus half the log determinant of the information on the given nuisance parameters."""
    theta = profile.estimate.finite_start[0]
    frame = np.concatenate([profile.interest.core(theta)[1], gradients(theta)[0]])
    size = theta.shape[1]
    if (
        len(frame) != size
        or not np.linalg.cond(frame / np.linalg.norm(frame, axis=1, keepdims=True).clip(1e-300)) < 1e13
    ):
        raise InputError(
            f"With the interest, the nuisance parameters must determine the model: give {size - 1} that are free of "
            f"each other and of {profile.interest.name}. There are {len(frame) - 1}."
        )
    return functools.partial(_bare, gradients)


def _loglik(profile: Profile, adjustment: Adjustment | None, positions: Array) -> Array:
    point = Point(profile, positions)
    heights = -(point.root**2) / 2
    return heights if adjustment is None else np.where(np.isinf(heights), heights, heights + adjustment(point))


def profile_curve(profile: Profile) -> LikelihoodCurve:
    with quietly():
        axis, peak = axis_of(profile), float(profile.centre[0])
        if not (profile.is_determined[0] or profile.interest.circular):
            peak = np.nan if estimate_and_error(profile)[0] is None else np.copysign(np.inf, peak - axis.centre)
    return LikelihoodCurve("profile", functools.partial(_loglik, profile, None), profile.interest, axis, (peak, 0.0))


def adjusted_curve(profile: Profile, kind: str, adjustment: Adjustment, notes: tuple[str, ...] = ()) -> LikelihoodCurve:
    with quietly():
        axis = axis_of(profile)
        if not profile.is_determined[0]:
            raise NotAvailableError(
                f"The {kind} likelihood needs a finite estimate, and {profile.interest.name} has none (separation). "
                'Use the "profile" likelihood, or interval() for limits.'
            )
    return LikelihoodCurve(kind, functools.partial(_loglik, profile, adjustment), profile.interest, axis, notes=notes)
