"""A first-order matching prior for any interest, as a density that can be integrated.

Matching fixes how the prior changes as the interest moves, and leaves its shape across each level set free. Here it is
flat across them in the solver's coordinates, which for a normal model gives Student's limits exactly.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.model.base import Model, sampling_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array
from rootstar.optimum.profile import Profile
from rootstar.priors.named import indices_of
from rootstar.theory.orthogonal import Panels, divergence, flow


@dataclass(frozen=True, eq=False)
class LogVariances:
    """The exception: a variance v that may be 0 is flat in log(v + c), the scale on which its information is level."""

    indices: Array
    shifts: Array

    @staticmethod
    def of(profile: Profile) -> LogVariances:
        model, (theta,), (covariance,) = profile.model, *profile.estimate.finite_start
        variances = indices_of(model.parameters, model.parameters.with_role(Role.VARIANCE))
        if not variances.size or model.bounds is None:
            return LogVariances(variances[:0], np.empty(0))
        indices = np.flatnonzero(model.parameters.basis[variances].any(0) & np.isfinite(model.bounds[0]))
        steps = np.sqrt(covariance.diagonal()[indices])
        points = theta + np.vstack([np.zeros(len(theta)), steps[:, None] * np.eye(len(theta))[indices]])
        own = sampling_of(model).expected_information(points)[:, indices, indices]
        falls = np.sqrt(own[1:].diagonal() / own[0])
        shifts = np.maximum(steps * falls / (1 - falls) - theta[indices], 0.01 * steps - model.bounds[0][indices])
        return LogVariances(indices[falls < 1], shifts[falls < 1])

    def __call__(self, theta: Array) -> Array:
        return -np.log(theta[:, self.indices] + self.shifts).sum(1)

    def rate(self, model: Model, interest: Interest, theta: Array) -> Array:
        """How fast the rest of the log prior must rise with the position."""
        rates = -divergence(model, interest, theta, power=1)
        if self.indices.size:
            way = flow(model, interest, theta)[0]
            rates += (way[:, self.indices] / (theta[:, self.indices] + self.shifts)).sum(1)
        return rates


class MatchingPath:
    """The factor that follows the interest, integrated along the constrained fits of each data set."""

    def __init__(self, profile: Profile, across: LogVariances) -> None:
        self._profile, self.across = profile, across
        nodes, count, farthest = (4, 12, 60) if len(profile) == 1 else (2, 5, 7.7)
        self._panels = Panels(profile, across.rate, nodes, count, missing=0.0)
        self._last = np.minimum(self._panels.edges[..., -1], farthest * profile.standard_error[:, None])

    @functools.cached_property
    def _beyond(self) -> tuple[Array, Array]:
        """On each side: the distance left to the end of the range, and the rise as that halves, or 0 if it is far."""
        gaps, rows = self._panels.room - self._last, np.arange(len(self._last))
        offsets = np.hstack([self._last, np.maximum(self._last - gaps, 0)]) * [-1, 1, -1, 1]
        logs = self._panels.integral(self._profile, rows, offsets)
        return gaps, np.where(gaps < self._last, logs[:, :2] - logs[:, 2:], 0)

    def each(self, rows: Array, positions: Array) -> Array:
        """For some of a batch of data sets, at positions shaped (rows, count).

        Beyond the panels it goes on as a power of the distance to the end of the range, or is level if none is near.
        """
        profile, (gaps, rises), rows = self._profile, self._beyond, rows % len(self._profile)
        offsets = profile.interest.offset(positions, profile.centre[rows, None])
        within = np.clip(offsets, -self._last[rows, :1], self._last[rows, 1:])
        logs = self._panels.integral(profile, rows, within)
        if rises.any():
            own = rows[:, None], (offsets > 0).astype(int)
            logs -= rises[own] * np.log2(np.fmax(1 - np.abs(offsets - within) / gaps[own], 1e-15))
        return np.where(profile.estimate.is_infinite[rows, None], np.nan, logs)

    @functools.cached_property
    def _is_singular(self) -> bool:
        profile, (theta,), (covariance,) = self._profile, *self._profile.estimate.finite_start
        is_held = profile.estimate.at_bound[0] & (np.abs(profile.gradient[0]) < 1e-6 * np.abs(profile.gradient).max())
        if profile.model.bounds is None or not is_held.any():
            return False
        inward = np.where(theta <= profile.model.bounds[0], 1, -1) * is_held * np.sqrt(covariance.diagonal())
        near, far = sampling_of(profile.model).expected_information(theta + np.outer([1e-3, 0.1], inward))
        return not (np.abs(np.log10(near.diagonal() / far.diagonal())) < 1).all()

    def __call__(self, positions: Array) -> Array:
        if self._profile.estimate.is_infinite[0]:
            raise NotAvailableError(
                "The matching prior is built outwards from the estimate, which is infinite here. "
                'Use "jeffreys", or interval() for limits with the right coverage.'
            )
        if self._is_singular:
            raise NotAvailableError(
                "The matching prior is built outwards from the estimate, where another parameter is on a bound and has "
                'infinite information, as a rate of 0 has. Use "jeffreys".'
            )
        return self.each(np.zeros(1, int), positions[None])[0]
