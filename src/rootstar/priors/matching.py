"""A first-order matching prior for any interest, as a density that can be integrated.

Matching fixes how the prior changes as the interest moves, and leaves its shape across each level set free. Here it is
flat across them in the solver's coordinates, which for a normal model gives Student's limits exactly.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.model.base import sampling_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status
from rootstar.priors.named import indices_of
from rootstar.theory.orthogonal import divergence, flow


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

    def slope(self, theta: Array, way: Array) -> Array:
        return -(way[:, self.indices] / (theta[:, self.indices] + self.shifts)).sum(1)


class MatchingPath:
    """The factor that follows the interest, tabulated along the constrained fits of each data set.

    The table is even in s, where offset = room * tanh(2 spread sinh(s) / room) and `room` is the distance to the end
    of the interest's range. A prior that is a power of that distance is then nearly straight.
    """

    def __init__(self, profile: Profile, across: LogVariances) -> None:
        self._profile, self.across = profile, across
        self._count, farthest = (24, 60) if len(profile) == 1 else (5, 8)
        interest, self._unit = profile.interest, 2 * profile.standard_error[:, None]
        ends = (
            [[-np.pi / 2, np.pi / 2]] if interest.circular else [interest.low, interest.high] - profile.centre[:, None]
        )
        self._room = np.clip(np.abs(ends), 1e-6 * self._unit, 1e9 * self._unit)
        self._step = np.arcsinh(np.minimum(farthest / 2, 4 * self._room / self._unit)) / self._count
        self._meets_end = (4 * self._room / self._unit < farthest / 2) & (not interest.circular)

    @functools.cached_property
    def _table(self) -> tuple[Array, Array]:
        """The rise of the log prior for a step, and its sum, shaped (data set, side, step)."""
        profile, interest = self._profile, self._profile.interest
        s, unit = self._step[..., None] * np.arange(self._count + 1), self._unit[..., None] * [[-1], [1]]
        share = np.tanh(unit * np.sinh(s) / self._room[..., None])
        along = profile.take(np.repeat(np.arange(len(profile)), s[0].size))
        fits = along.at((profile.centre[:, None, None] + self._room[..., None] * share).ravel())
        rates = np.zeros(s.size)
        if (rows := np.flatnonzero(fits.status == Status.CONVERGED)).size:
            model, theta = along.model.take(rows), fits.theta[rows]
            rates[rows] = -divergence(model, interest, theta, power=1)
            if self.across.indices.size:
                rates[rows] -= self.across.slope(theta, flow(model, interest, theta)[0])
        rises = np.nan_to_num(rates, posinf=0, neginf=0).reshape(s.shape)
        rises *= unit * np.cosh(s) * (1 - share**2) * self._step[..., None]
        rises[profile.estimate.is_infinite] = np.nan
        return rises, rises.cumsum(2) - (rises + rises[..., :1]) / 2

    def each(self, rows: Array, positions: Array) -> Array:
        """For some of a batch of data sets, at positions shaped (rows, count).

        Beyond the table it goes on as a power of the distance to the end of the range, or is level if there is none.
        """
        offsets = self._profile.interest.offset(positions, rows_of(self._profile.centre, rows)[:, None])
        own = rows[:, None] % len(self._unit), (offsets > 0).astype(int)
        room, unit = self._room[own], self._unit[own[0], 0]
        s = np.arcsinh(np.arctanh(np.minimum(np.abs(offsets) / room, 1 - 1e-15)) * room / unit)
        steps = np.fmin(s / self._step[own], self._count - 1e-9)
        whole, (rises, logs) = steps.astype(int), self._table
        first, second, part = rises[*own, whole], rises[*own, whole + 1], steps - whole
        last = self._count * self._step[own]
        beyond = np.maximum(np.sinh(s) - np.sinh(last), 0) / (np.cosh(last) * self._step[own]) * self._meets_end[own]
        return logs[*own, whole] + part * (first + (second - first) * part / 2) + beyond * second

    def __call__(self, positions: Array) -> Array:
        if self._profile.estimate.is_infinite[0]:
            raise NotAvailableError(
                "The matching prior is built outwards from the estimate, which is infinite here. "
                'Use "jeffreys", or interval() for limits with the right coverage.'
            )
        return self.each(np.zeros(1, int), positions[None])[0]
