"""A mixed model whose standard deviations run to infinity, as when the outcomes within each group are all alike.

Far out, the link is a step beside the effects, so the likelihood depends on little but the ratios of the coefficients
and the standard deviations. No rule can follow it there. So a point is drawn back along its ray to where one can, and
the rest of the rise is extrapolated.
"""

from __future__ import annotations

import dataclasses
from typing import Self

import numpy as np

from rootstar.model.base import Model, Prediction
from rootstar.models.mixed.covariance import Kind
from rootstar.models.mixed.generalised.model import Generalised
from rootstar.numerics import Array
from rootstar.numerics.linalg import outer, times

# On the link's scale. Here the largest rules are still right to about 1e-3.
_JUNCTION = 10.0
_SHRINKS = np.array([1, 1.4, 1.8])
# The climb ends with about this much left, which moves a limit by a ten-thousandth of a standard error.
_VANISHING_GAIN = 2e-4


class Endless(Model):
    """For one data set, whose climb has reached `far`."""

    is_discrete = True

    def __init__(self, whole: Generalised, far: Array) -> None:
        self.whole, self.parameters, self.bounds, size = whole, whole.parameters, whole.bounds, far.shape[1]
        self.nobs, self.description = whole.nobs, whole.description
        self.notes = (*whole.notes, f"Past a standard deviation of {_JUNCTION:g} the likelihood is extrapolated.")
        self.numerics = dataclasses.replace(whole.numerics, vanishing_gain=_VANISHING_GAIN, is_rugged=False)
        variances, sds = whole.indices(Kind.VARIANCE), whole.indices(Kind.SD)
        self._powers, self._variances, self._sds = np.zeros((3, size))
        self._powers[: whole.located], self._powers[sds], self._powers[variances] = 1, 1, 2
        self._variances[variances] = self._sds[sds] = whole.unit / _JUNCTION**2
        self.near = self._drawn_back(far)[0]
        # The log-likelihood is a series in 1 / sd. Its value at 0 is approached as a power, with the same slope here.
        series = np.polynomial.polynomial.polyfit(
            _SHRINKS, whole.loglik(self.near / _SHRINKS[:, None] ** self._powers), 2
        )
        self._rest = max(-series[1:].sum(), 10 * _VANISHING_GAIN)
        self._rate = np.clip(-(series[1] + 2 * series[2]) / self._rest, 0.8, 2)

    def _drawn_back(self, theta: Array) -> tuple[Array, Array]:
        """The point on each ray, and the log of the factor by which it was drawn back, (m, 1)."""
        logs = np.log(np.fmax(theta @ self._variances + theta**2 @ self._sds, 1))[:, None] / 2
        return theta * np.exp(-self._powers * logs), logs

    def take(self, rows: Array) -> Self:
        return self

    def start(self) -> Array:
        start = self.near * 0.5**self._powers
        return np.where(self._variances + self._sds > 0, np.maximum(start, 0.3), start)

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        """A constrained fit may have a finite maximum below the one at infinity."""
        is_near = self._drawn_back(fits)[1] == 0
        return [np.where(is_near, self.near * 1e3**self._powers, np.nan)] if is_near.any() else []

    def loglik_constant(self) -> float:
        return self.whole.loglik_constant()

    def unit_logliks(self, theta: Array) -> Array:
        near, logs = self._drawn_back(theta)
        logliks = self.whole.unit_logliks(near)
        return logliks - self._rest * np.expm1(-self._rate * logs) / logliks.shape[1]

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        (near, logs), powers = self._drawn_back(theta), self._powers
        loglik, score, information = self.whole.derivatives(near)
        # The slope and the curvature of `logs`.
        share = (logs > 0) * np.exp(-2 * logs)
        slope = share * (self._variances / 2 + self._sds * theta)
        bend = share[..., None] * np.diag(self._sds) - 2 * outer(slope, slope)
        factors, left = np.exp(-powers * logs), self._rest * np.exp(-self._rate * logs)
        jacobian = factors[:, None] * np.eye(len(powers)) - outer(powers * near, slope)
        cross = outer(score * powers * factors, slope)
        along = self._rate * left - (score * near) @ powers[:, None]
        twice = (score * near) @ powers[:, None] ** 2 - self._rate**2 * left
        information = jacobian.mT @ information @ jacobian + cross + cross.mT
        information -= along[..., None] * bend + twice[..., None] * outer(slope, slope)
        return loglik + self._rest - left[:, 0], times(jacobian.mT, score) + self._rate * left * slope, information

    @property
    def prediction(self) -> Prediction | None:
        return self.whole.prediction
