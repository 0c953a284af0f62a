"""The joint posterior, in coordinates x that range over all real numbers.

They are the solver's, except that a bounded one is replaced by the log or the logit of its distance from the bounds.
"""

from __future__ import annotations

import functools

import numpy as np

from rootstar.model.base import Model
from rootstar.model.likelihood import margin_of
from rootstar.numerics import Array, differences, effort
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import outer, solve_positive, times
from rootstar.numerics.transforms import Range
from rootstar.priors.bound import BoundPrior
from rootstar.priors.parts import SingleParameter

_MOST_FOR_PAIRS = 12
# How far a log density is taken to fall across the edge of its support, so that a mode keeps clear of the edge.
_CLIFF = 2.0


class JointPosterior:
    """The likelihood times a prior, less any part of it that is kept along the interest."""

    def __init__(self, model: Model, prior: BoundPrior) -> None:
        self.model, self.prior, self.parameters = model, prior, model.parameters
        self.size = self.parameters.basis.shape[1]
        self._low, self._high = model.bounds or (np.full(self.size, -np.inf), np.full(self.size, np.inf))
        self.is_bounded = np.isfinite(self._low) | np.isfinite(self._high)
        self.ranges = {k: Range(self._low[k], self._high[k]) for k in np.flatnonzero(self.is_bounded).tolist()}
        self.is_cheap, self.is_costly = model.numerics.cost < effort.CHEAP, model.numerics.cost >= effort.COSTLY
        self.has_prior = bool(self.ranges or self.parameters.transforms or not prior.is_flat_across)

    def take(self, rows: Array) -> JointPosterior:
        model = self.model.take(rows)
        return self if model is self.model else JointPosterior(model, self.prior)

    def joined(self) -> JointPosterior:
        return JointPosterior(self.model, self.prior.joined()) if self.prior.on_interest else self

    def _jet(self, x: Array) -> tuple[Array, Array, Array]:
        theta, slope, bend = x.copy(), np.ones(x.shape), np.zeros(x.shape)
        for index, limits in self.ranges.items():
            theta[..., index], slope[..., index], bend[..., index] = limits.from_line(x[..., index])
        return theta, slope, bend

    def _to_line(self, theta: Array) -> Array:
        for index, limits in self.ranges.items():
            theta[..., index] = limits.to_line(theta[..., index])
        return theta

    def theta(self, x: Array) -> Array:
        return self._jet(x)[0] if self.ranges else x

    def near(self, theta: Array, covariance: Array) -> tuple[Array, Array]:
        """A batch of points with covariances, in x. One that is nearer a bound than half its error is moved inside."""
        if not self.ranges:
            return theta, covariance
        inset = np.minimum(np.sqrt(covariance.diagonal(axis1=1, axis2=2)) / 2, (self._high - self._low) / 4)
        x = np.clip(theta, self._low + inset, self._high - inset)
        if (x != theta).any():
            # The free coordinates follow, as they do along the likelihood's ridge.
            bounded, free = np.flatnonzero(self.is_bounded), np.flatnonzero(~self.is_bounded)
            pull = solve_positive(covariance[:, bounded[:, None], bounded], (x - theta)[:, bounded])
            x[:, free] += np.nan_to_num(times(covariance[:, free[:, None], bounded], pull))
        x = self._to_line(x)
        slope = self._jet(x)[1]
        return x, covariance / outer(slope, slope)

    def log_prior(self, x: Array, is_whole: bool = False) -> Array:
        if not self.ranges:
            return self.prior.across(x, is_whole)
        theta, slope, _ = self._jet(x)
        return self.prior.across(theta, is_whole) + np.log(slope[:, self.is_bounded]).sum(1)

    def __call__(self, x: Array, owners: Array | None = None) -> Array:
        """The log density at each row, -inf where undefined. `owners` says which data set of a batch each row has."""
        logs = np.empty(len(x))
        for rows in chunks(len(x), min(self.model.nobs, 256) + self.size, 2**15 if owners is None else 2**17):
            model = self.model if owners is None else self.model.take(owners[rows])
            logs[rows] = model.loglik(theta := self.theta(x[rows]))
            # The likelihood goes on a little way past an inequality, for the solver's sake.
            if (margin := margin_of(model, theta)) is not None:
                logs[rows][margin < 0] = -np.inf
        for rows in chunks(len(x), self.size) if self.has_prior else ():
            logs[rows] += self.log_prior(x[rows], is_whole=True)
        return np.where(np.isfinite(logs), logs, -np.inf)

    @functools.cached_property
    def gauges(self) -> Array:
        """A square matrix whose rows measure the parameters one by one, as far as a linear function of x can."""
        basis = self.parameters.basis
        if len(basis) > self.size:
            return np.eye(self.size)
        gauges = basis.copy()
        for index in self.ranges:
            gauges[self.owner(index)] = np.eye(self.size)[index]
        return gauges if np.linalg.slogdet(gauges)[0] else np.eye(self.size)

    def owner(self, index: int) -> int:
        """The parameter that a bounded coordinate stands for."""
        sizes = np.abs(self.parameters.basis)
        return int(np.nan_to_num(sizes[:, index] / sizes.sum(1)).argmax())

    @functools.cached_property
    def _directions(self) -> Array:
        return np.linalg.inv(self.gauges).T

    def _prior_derivatives(self, x: Array, steps: Array) -> tuple[Array, Array, Array]:
        """By wide differences in each gauge, which see a kink or an edge as the curvature that it amounts to."""
        is_inside = np.ones(len(x), bool)

        def log_prior(moves: Array) -> Array:
            logs = self.log_prior((x + moves @ self._directions).reshape(-1, self.size)).reshape(len(moves), len(x))
            is_inside[:] = np.isfinite(logs).all(0)
            return np.where(np.isfinite(logs), logs, logs[0] - _CLIFF)

        with_pairs = self.size <= _MOST_FOR_PAIRS and not self.prior.rule and not self.prior.traits.is_separable
        logs, slopes, hessian = differences.hessian(log_prior, np.zeros(x.shape), steps, 2, with_pairs)
        hessian[~is_inside] *= np.eye(self.size)
        return logs, slopes @ self.gauges, self.gauges.T @ hessian @ self.gauges * (0 if self.prior.rule else -1)

    def likelihood_derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        if not self.ranges:
            return self.model.derivatives(x)
        theta, slope, bend = self._jet(x)
        logs, score, information = self.model.derivatives(theta)
        score = score * slope
        return logs, score, information * outer(slope, slope) - (score * bend)[:, :, None] * np.eye(self.size)

    def derivatives(self, x: Array, steps: Array) -> tuple[Array, Array, Array]:
        """The log density, its gradient and minus its Hessian. `steps` are for the prior, in each gauge."""
        logs, score, information = self.likelihood_derivatives(x)
        if not self.has_prior:
            return logs, score, information
        prior = self._prior_derivatives(x, steps)
        return logs + prior[0], score + prior[1], information + prior[2]

    def with_natural(self, x: Array, values: dict[int, float]) -> Array:
        """The point x (p,) with some parameters, by index, set to natural values. NaN if one is out of range."""
        working = self.parameters.working(self.theta(x))
        for index, value in values.items():
            working[index] = SingleParameter(self.parameters, index).position(np.array(value))
        if not np.isfinite(working).all():
            return np.full(self.size, np.nan)
        basis = self.parameters.basis
        scales = np.linalg.norm(basis, axis=1) + 1e-300
        moved = np.linalg.lstsq(basis / scales[:, None], (working - self.parameters.origin) / scales)[0]
        return self._to_line(moved)
