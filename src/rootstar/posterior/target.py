"""The joint posterior, in coordinates x that range over all real numbers.

They are the solver's, except that a bounded one is replaced by the log or the logit of its distance from the bounds.
"""

from __future__ import annotations

import functools

import numpy as np

from rootstar.model.base import Model
from rootstar.model.likelihood import margin_of
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import outer, solve_positive, times
from rootstar.priors.density import Density
from rootstar.priors.named import Stated
from rootstar.priors.parts import Lone

_MOST_FOR_PAIRS = 12
# How far a log density is taken to fall across the edge of its support, so that a mode keeps clear of the edge.
_CLIFF = 2.0


class Target:
    """The likelihood times a prior, less any part of it that is kept along the interest."""

    def __init__(self, model: Model, density: Density) -> None:
        self.model, self.density, self.parameters = model, density, model.parameters
        self.size = self.parameters.basis.shape[1]
        self._low, self._high = model.bounds or (np.full(self.size, -np.inf), np.full(self.size, np.inf))
        self.is_bounded = np.isfinite(self._low) | np.isfinite(self._high)
        self.bounded: list[int] = np.flatnonzero(self.is_bounded).tolist()
        self.is_cheap = model.numerics.cost < 5e-5
        self.has_prior = bool(self.bounded or self.parameters.transforms or not density.is_flat_across)

    def take(self, rows: Array) -> Target:
        model = self.model.take(rows)
        return self if model is self.model else Target(model, self.density)

    def joined(self) -> Target:
        return Target(self.model, self.density.joined()) if self.density.along else self

    def coordinate(self, index: int, x: Array) -> tuple[Array, Array, Array]:
        """A bounded entry of theta, with its slope in x and the slope of the log of that."""
        low, high = self._low[index], self._high[index]
        if np.isfinite(high - low):
            share, rest = 1 / (1 + np.exp(-x)), 1 / (1 + np.exp(x))
            return low + (high - low) * share, (high - low) * share * rest, rest - share
        sign, edge = (1, low) if np.isfinite(low) else (-1, high)
        distance = np.exp(sign * x)
        return edge + sign * distance, distance, np.full(x.shape, sign)

    def inverse(self, index: int, theta: Array) -> Array:
        low, high = self._low[index], self._high[index]
        above, below = np.log(np.maximum(theta - low, 0)), np.log(np.maximum(high - theta, 0))
        return np.where(np.isfinite(low), above, 0) - np.where(np.isfinite(high), below, 0)

    def _jet(self, x: Array) -> tuple[Array, Array, Array]:
        theta, slope, bend = x.copy(), np.ones(x.shape), np.zeros(x.shape)
        for index in self.bounded:
            theta[..., index], slope[..., index], bend[..., index] = self.coordinate(index, x[..., index])
        return theta, slope, bend

    def theta(self, x: Array) -> Array:
        return self._jet(x)[0] if self.bounded else x

    def near(self, theta: Array, covariance: Array) -> tuple[Array, Array]:
        """A batch of points with covariances, in x. One that is nearer a bound than half its error is moved inside."""
        if not self.bounded:
            return theta, covariance
        inset = np.minimum(np.sqrt(covariance.diagonal(axis1=1, axis2=2)) / 2, (self._high - self._low) / 4)
        x = np.clip(theta, self._low + inset, self._high - inset)
        if (x != theta).any():
            # The free coordinates follow, as they do along the likelihood's ridge.
            bounded, free = np.flatnonzero(self.is_bounded), np.flatnonzero(~self.is_bounded)
            pull = solve_positive(covariance[:, bounded[:, None], bounded], (x - theta)[:, bounded])
            x[:, free] += np.nan_to_num(times(covariance[:, free[:, None], bounded], pull))
        for index in self.bounded:
            x[:, index] = self.inverse(index, x[:, index])
        slope = self._jet(x)[1]
        return x, covariance / outer(slope, slope)

    def log_prior(self, x: Array, is_whole: bool = False) -> Array:
        if not self.bounded:
            return self.density.across(x, is_whole)
        theta, slope, _ = self._jet(x)
        return self.density.across(theta, is_whole) + np.log(slope[:, self.is_bounded]).sum(1)

    def __call__(self, x: Array, owners: Array | None = None) -> Array:
        """The log density at each row, -inf where undefined. `owners` says which data set of a batch each row has."""
        logs = np.empty(len(x))
        for rows in chunks(len(x), min(self.model.nobs, 256) + self.size, 2**15 if owners is None else 2**17):
            model = self.model if owners is None else self.model.take(owners[rows])
            logs[rows] = model.loglik(theta := self.theta(x[rows]))
            # The likelihood goes on a little way past a wall, for the solver's sake.
            if self._has_walls and (margin := margin_of(model, theta)) is not None:
                logs[rows][margin < 0] = -np.inf
        for rows in chunks(len(x), self.size) if self.has_prior else ():
            logs[rows] += self.log_prior(x[rows], is_whole=True)
        return np.where(np.isfinite(logs), logs, -np.inf)

    @functools.cached_property
    def _has_walls(self) -> bool:
        return self.model.inequalities is not None

    @functools.cached_property
    def gauges(self) -> Array:
        """A square matrix whose rows measure the parameters one by one, as far as a linear function of x can."""
        basis = self.parameters.basis
        if len(basis) > self.size:
            return np.eye(self.size)
        gauges = basis.copy()
        for index in self.bounded:
            gauges[self.owner(index)] = np.eye(self.size)[index]
        return gauges if np.linalg.slogdet(gauges)[0] else np.eye(self.size)

    def owner(self, index: int) -> int:
        """The parameter that a bounded coordinate stands for."""
        sizes = np.abs(self.parameters.basis)
        return int(np.nan_to_num(sizes[:, index] / sizes.sum(1)).argmax())

    @functools.cached_property
    def _stencil(self) -> tuple[Array, Array, Array, Array]:
        """The moves, in steps of each gauge, and the pairs of gauges whose mixed derivatives are wanted."""
        is_separable = all(
            isinstance(factor, Stated) and isinstance(factor.names, str) for factor in self.density.named
        )
        has_pairs = self.size <= _MOST_FOR_PAIRS and not self.density.rule and (self.density.fields or not is_separable)
        first, second = np.tril_indices(self.size if has_pairs else 0, -1)
        axes = np.eye(self.size)
        moves = np.concatenate([axes, axes[first] + axes[second]])
        return np.concatenate([np.zeros((1, self.size)), moves, -moves]), first, second, np.linalg.inv(self.gauges).T

    def _prior_derivatives(self, x: Array, steps: Array) -> tuple[Array, Array, Array]:
        """By wide differences, which see a kink or an edge as the curvature that it amounts to."""
        moves, first, second, directions = self._stencil
        points = x + (moves[:, None] * steps) @ directions
        logs = self.log_prior(points.reshape(-1, self.size)).reshape(len(moves), len(x))
        changes = (logs[1:] - logs[0]).T
        up, down = np.split(np.where(np.isfinite(changes), changes, -_CLIFF), 2, axis=1)
        slopes, bends = ((up - down) / 2)[:, : self.size], -(up + down)
        curvature = bends[:, : self.size, None] * np.eye(self.size) * (self.density.rule is None)
        if first.size:
            mixed = (bends[:, self.size :] - bends[:, first] - bends[:, second]) / 2
            curvature[:, first, second] = curvature[:, second, first] = mixed * np.isfinite(changes).all(1)[:, None]
        return logs[0], slopes / steps @ self.gauges, self.gauges.T @ (curvature / outer(steps, steps)) @ self.gauges

    def likelihood_derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        if not self.bounded:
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
            lone = Lone(self.parameters, self.parameters.names[index], 0.0, 1.0)
            working[index] = lone.position(np.array(value))
        if not np.isfinite(working).all():
            return np.full(self.size, np.nan)
        basis = self.parameters.basis
        scales = np.linalg.norm(basis, axis=1) + 1e-300
        moved = np.linalg.lstsq(basis / scales[:, None], (working - self.parameters.origin) / scales)[0]
        for index in self.bounded:
            moved[index] = self.inverse(index, moved[index])
        return moved
