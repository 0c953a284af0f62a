"""Orthogonal nuisance parameters without finding any, for the matching prior and Cox and Reid's 1993 likelihood.

With a the gradient of the interest's position and i the expected information, s^2 = a' i^-1 a is the variance of
the estimate, and v = i^-1 a / s^2 is the way that theta moves while orthogonal nuisance parameters stay fixed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre
from numpy.polynomial.polynomial import polyval

from rootstar.interest.base import Interest
from rootstar.model.base import Model, is_full_exponential, sampling_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import log_det, solve_positive
from rootstar.optimum.level_set import clipped
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Optimum

Rate = Callable[[Model, Interest, Array], Array]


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
    rate, integrals = functools.partial(_rate, power), np.full(len(positions), np.nan)
    if len(profile) == 1:
        if power not in (kept := profile.derived(_panels)):
            kept[power] = Panels(profile, rate, nodes=7, count=40)
        integrals = kept[power].integral(profile, np.zeros(1, int), offsets[None])[0]
    if (rows := np.flatnonzero(np.isnan(integrals))).size:
        # A coverage study asks near the estimate, and for many data sets.
        nodes, weights = legendre.leggauss(6 if len(profile) == 1 else 3)
        rates = _rates(profile.take(rows), offsets[rows, None] * (nodes + 1) / 2, rate)
        integrals[rows] = offsets[rows] * (rates @ weights) / 2
    return integrals


def _rate(power: int, model: Model, interest: Interest, theta: Array) -> Array:
    return divergence(model, interest, theta, power)


def _rates(profile: Profile, offsets: Array, rate: Rate) -> Array:
    """At the constrained fits at offsets from the estimate, shaped (data sets, count)."""
    along = profile.take(np.repeat(np.arange(len(offsets)), offsets.shape[1]))
    path = along.at((profile.centre[:, None] + offsets).ravel())
    rates = np.full(len(path), np.nan)
    if (rows := np.flatnonzero(path.found)).size:
        rates[rows] = rate(along.model.take(rows), profile.interest, path.theta[rows])
    return rates.reshape(offsets.shape)


def _panels(profile: Profile) -> dict[int, Panels]:
    return {}


class Panels:
    """The integral of a rate along the constrained fits, from polynomials on panels, each fitted when first needed.

    Its arrays are shaped (data set, side, ...). The panels widen outwards, and shrink again towards an end of the
    range, where the rate may have a pole. `missing` stands for the rate wherever there is none.
    """

    def __init__(self, profile: Profile, rate: Rate, nodes: int, count: int, missing: float = np.nan) -> None:
        interest, self._rate, self._missing = profile.interest, rate, missing
        step = 1.5 * np.minimum(profile.standard_error, 0.2 if interest.circular else np.inf)[:, None]
        self.room = np.column_stack([profile.centre - interest.low, interest.high - profile.centre])
        edges = [np.zeros(self.room.shape)]
        for _ in range(count):
            edges.append(np.minimum(1.6 * edges[-1] + step, (edges[-1] + self.room) / 2))
        self.edges, self._nodes = np.stack(edges, axis=-1), (legendre.leggauss(nodes)[0] + 1) / 2
        self._before, self._last = np.zeros((len(step), 2, count)), np.minimum(edges[-1], (1 - 1e-6) * self.room)
        self._terms, self._is_known = np.zeros((nodes, len(step), 2, count)), np.zeros((len(step), 2, count), bool)

    def _fit(self, profile: Profile, rows: Array, sides: Array, panels: Array) -> None:
        near, far = ((2 * sides - 1) * self.edges[rows, sides, panels + end] for end in (0, 1))
        rates = _rates(profile.take(rows).afresh(), near[:, None] + np.outer(far - near, self._nodes), self._rate)
        rates = np.where(np.isfinite(rates), rates, self._missing)
        terms = np.linalg.solve(np.vander(self._nodes, increasing=True), rates.T)
        self._terms[:, rows, sides, panels] = terms * (far - near) / np.arange(1, len(terms) + 1)[:, None]
        self._is_known[rows, sides, panels] = True
        self._before[..., 1:] = self._terms.sum(0)[..., :-1].cumsum(2)

    def integral(self, profile: Profile, rows: Array, offsets: Array) -> Array:
        """From the estimate to offsets shaped (rows, count), for some of the data sets. It is level past the last."""
        own = rows[:, None], (offsets > 0).astype(int)
        distances = np.minimum(np.abs(offsets), self._last[own])
        panels = (distances[..., None] > self.edges[..., 1:-1][own]).sum(-1)
        if (is_new := ~self._is_known[*own, panels] & (distances > 0)).any():
            is_wanted = np.zeros_like(self._is_known)
            is_wanted[tuple(index[is_new] for index in np.broadcast_arrays(*own, panels))] = True
            self._fit(
                profile, *np.nonzero(np.logical_or.accumulate(is_wanted[..., ::-1], 2)[..., ::-1] & ~self._is_known)
            )
        near, before = self.edges[*own, panels], self._before[*own, panels]
        share = (distances - near) / (self.edges[*own, panels + 1] - near + 1e-300)
        return np.where(distances == 0, 0, before + share * polyval(share, self._terms[:, *own, panels], tensor=False))


def log_canonical_prior(information: Array, normal: Array, power: int = 1) -> Array:
    """log(D / s^power). For a canonical component, D / s is Staicu and Reid's matching prior."""
    gradient = np.broadcast_to(normal, information.shape[:-1])
    variance = np.vecdot(gradient, solve_positive(information, gradient))
    return log_det(information) + (1 - power / 2) * np.log(variance)
