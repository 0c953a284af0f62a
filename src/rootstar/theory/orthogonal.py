"""Orthogonal nuisance parameters without finding any, for the matching prior and Cox and Reid's 1993 likelihood.

With a the gradient of the interest's position and i the expected information, s^2 = a' i^-1 a is the variance of
the estimate, and v = i^-1 a / s^2 is the way that theta moves while orthogonal nuisance parameters stay fixed.
"""

import numpy as np
from numpy.polynomial import legendre

from rootstar.interest.base import Interest
from rootstar.model.base import Model, is_full_exponential, sampling_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import log_det, solve_positive
from rootstar.optimum.level_set import clipped
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Optimum


def is_canonical_component(model: Model, interest: Interest) -> bool:
    """If so, the mean parameters are orthogonal to the interest, and everything here has a closed form."""
    return is_full_exponential(model) and interest.is_flat and not interest.circular


def flow(model: Model, interest: Interest, theta: Array) -> tuple[Array, Array]:
    """v and s at each row of theta."""
    return _flow(interest, theta, sampling_of(model).expected_information(theta))


def _flow(interest: Interest, theta: Array, information: Array) -> tuple[Array, Array]:
    positions = interest.position(theta)
    normal = interest.constraint(theta, positions, 1)[1]
    gradient = np.broadcast_to(normal / np.reshape(interest.slope(theta, positions), (-1, 1)), theta.shape)
    direction = solve_positive(np.broadcast_to(information, (len(theta), *information.shape[1:])), gradient)
    variance = np.vecdot(gradient, direction)
    return direction / variance[:, None], np.sqrt(variance)


def divergence(model: Model, interest: Interest, theta: Array, power: int = 0) -> Array:
    """div(s^power v) / s^power at each row of theta, by central differences."""
    count, size = theta.shape
    information = sampling_of(model).expected_information(theta)
    steps = np.minimum(1e-3 / np.sqrt(information.diagonal(axis1=1, axis2=2)), 1e-3)[:, :, None] * np.eye(size)
    around = clipped(theta[:, None, None] + np.stack([steps, -steps], axis=1), model.bounds)
    way, error = flow(model.take(np.repeat(np.arange(count), 2 * size)), interest, around.reshape(-1, size))
    field = (way * error[:, None] ** power).reshape(around.shape)
    rise, run = (np.diagonal(array[:, 0] - array[:, 1], axis1=1, axis2=2) for array in (field, around))
    return (rise / run).sum(1) / _flow(interest, theta, information)[1] ** power


def divergence_integral(profile: Profile, positions: Array, fits: Optimum | None = None, power: int = 0) -> Array:
    """The integral of div v along the constrained fits, from the estimate to each position.

    With `power=1` it is that of div(s v) / s, the log of the matching prior at the estimate over that at the position.
    `fits` are the constrained fits at the positions, if they are at hand.
    """
    model, interest = profile.model, profile.interest
    if is_canonical_component(model, interest):
        fits = profile.at(positions) if fits is None else fits
        at_estimate = log_canonical_prior(profile.estimate.best.information, profile.gradient, power)
        return at_estimate - log_canonical_prior(fits.information, fits.gradient, power)
    offsets = interest.offset(positions, profile.centre)
    integrals = _by_panels(profile, offsets, power) if len(profile) == 1 else np.full(len(positions), np.nan)
    if (rows := np.flatnonzero(np.isnan(integrals))).size:
        # A coverage study asks near the estimate, and for many data sets.
        nodes, weights = legendre.leggauss(6 if len(profile) == 1 else 3)
        rates = _rates(profile.take(rows), offsets[rows, None] * (nodes + 1) / 2, power)
        integrals[rows] = offsets[rows] * (rates @ weights) / 2
    return integrals


def _rates(profile: Profile, offsets: Array, power: int) -> Array:
    """The integrand at offsets from the estimate, shaped (data sets, count)."""
    along = profile.take(np.repeat(np.arange(len(offsets)), offsets.shape[1]))
    path = along.at((profile.centre[:, None] + offsets).ravel())
    rates = np.full(len(path), np.nan)
    if (rows := np.flatnonzero(path.found)).size:
        rates[rows] = divergence(along.model.take(rows), profile.interest, path.theta[rows], power)
    return rates.reshape(offsets.shape)


def _panels(profile: Profile) -> dict[tuple[int, int, float], legendre.Legendre]:
    """By power, side and inner end: the integral over each panel, added when it is first needed."""
    return {}


def _by_panels(profile: Profile, offsets: Array, power: int) -> Array:
    """For one data set, from polynomials on fixed panels that are each fitted once. NaN where one cannot be."""
    interest, centre, integrals = profile.interest, profile.centre[0], np.zeros(len(offsets))
    nodes, step = legendre.leggauss(7)[0], min(profile.standard_error[0], 0.2 if interest.circular else np.inf)
    panels = profile.derived(_panels)
    for side, room in ((-1, centre - interest.low), (1, interest.high - centre)):
        near, distances = 0.0, np.minimum(side * offsets, room * (1 - 1e-6))
        while (distances > near).any():
            # The integrand may have a pole at the end of the range, so the panels shrink towards it.
            far = min(1.6 * near + 1.5 * step, (near + room) / 2)
            if (key := (power, side, near)) not in panels:
                along = near + (far - near) * (nodes + 1) / 2
                rates = _rates(profile.afresh(), side * along[None], power)[0]
                coefficients = np.linalg.solve(legendre.legvander(nodes, len(nodes) - 1), rates)
                panels[key] = legendre.Legendre(coefficients, domain=(near, far)).integ(lbnd=near)
            integrals += side * np.where(distances > near, panels[key](np.minimum(distances, far)), 0)
            near = far
    return integrals


def log_canonical_prior(information: Array, normal: Array, power: int = 1) -> Array:
    """log(D / s^power). For a canonical component, D / s is Staicu and Reid's matching prior."""
    gradient = np.broadcast_to(normal, information.shape[:-1])
    variance = np.vecdot(gradient, solve_positive(information, gradient))
    return log_det(information) + (1 - power / 2) * np.log(variance)
