"""A log-likelihood from noisy scores at scattered points: a quadratic plus a Gaussian process, with its error.

The process is conditioned on derivatives, as in section 9.4 of Rasmussen and Williams (2006). Its coordinates, lengths
and height are those under which the scores are most probable.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from rootstar.numerics import Array
from rootstar.numerics.batching import chunks

_TREND_VARIANCE = 100.0
_VARIANCES = (0.1, 2.0, 40.0, 800.0, 16_000.0)
_LENGTHS = ((2.0, 4.0), (2.0, 10.0), (4.0, 4.0), (4.0, 10.0), (4.0, 25.0), (10.0, 10.0))
_SHIFTS = (0.1, 1.0, 3.0, 10.0)
_MOST_FOR_TUNING = 400
_MARGIN = 0.5
_STEP = 1e-6
# The noise is measured, but the roughness between the points is only the process's guess, and is taken as larger.
_DOUBT = 3.0


class Scores(NamedTuple):
    """Slopes of the log-likelihood along some directions at each point, scaled to have independent unit errors."""

    natural: Array
    """(point, p)"""
    directions: Array
    """(point, direction, p)"""
    values: Array
    """(point, direction, unit)"""


@dataclass(frozen=True)
class Straightening:
    """For each finite limit, the log of `distance ** power + shift ** power`. With a power of 2 it is even, as the
    likelihood of a scale is."""

    limits: Array
    shifts: Array
    powers: Array

    @staticmethod
    def plain(natural: Array, limits: Array) -> Straightening:
        """Logarithmic among these points, and linear well short of them."""
        distances = np.abs(natural[:, None] - limits).min(1)
        return Straightening(limits, 0.3 * distances.mean(0), np.ones(limits.shape[1]))

    def __call__(self, natural: Array) -> Array:
        line = natural * np.isinf(self.limits).all(0)
        for sign, limit in zip((1, -1), self.limits):
            own = np.flatnonzero(np.isfinite(limit))
            distance, power = np.maximum(sign * (natural[..., own] - limit[own]), 0), self.powers[own]
            line[..., own] += sign * np.log(distance**power + self.shifts[own] ** power)
        return line


class Surface:
    def __init__(self, scores: Scores, straightening: Straightening, lengths: tuple[float, float]) -> None:
        """The lengths are along the bounded parameters, where the quadratic fails most, and along the rest."""
        self.straightening, self.scores = straightening, scores
        line, is_bounded = straightening(scores.natural), np.isfinite(straightening.limits).sum(0) > 0
        order, self._centre = np.argsort(~is_bounded, kind="stable"), line.mean(0)
        white, root = np.linalg.qr((line - self._centre)[:, order] / np.sqrt(len(line)))
        self._whitening, self._is_free = np.linalg.inv(root)[np.argsort(order)], ~is_bounded[order]
        self._lengths = np.where(self._is_free, lengths[1], lengths[0])
        # The points follow the likelihood, so they show how the other parameters' spread grows with a scale.
        spreads = np.log(np.vecdot(white, white * self._is_free) * len(line) + 0.3) / 2
        self._funnel = spreads @ white / np.sqrt(len(line)) * ~self._is_free
        self._points = self._places(scores.natural)
        ends = [self._places(scores.natural[:, None] + sign * _STEP * scores.directions) for sign in (1, -1)]
        self._directions = (ends[0] - ends[1]) / (2 * _STEP)
        self.reach = np.linalg.norm(self._points, axis=1).max()

    def _places(self, natural: Array) -> Array:
        white = (self.straightening(natural) - self._centre) @ self._whitening
        return white * np.exp(-(white @ self._funnel)[..., None] * self._is_free)

    def _covariances(self) -> tuple[Array, Array]:
        """Of the scores, under the quadratic and under the process."""
        size = self._points.shape[1]
        x, v = self._points.repeat(size, 0), self._directions.reshape(-1, size)
        across = v @ x.T
        trend = 2 * _TREND_VARIANCE * (across * across.T + (1 + x @ x.T) * (v @ v.T))
        x, v = x / self._lengths, v / self._lengths
        gaps = np.vecdot(v, x)[:, None] - v @ x.T
        near = self._nearness(self._points, self._points).repeat(size, 0).repeat(size, 1)
        return trend + np.eye(len(x)), near * near * (v @ v.T + 2 * near * gaps * gaps.T)

    def _nearness(self, left: Array, right: Array) -> Array:
        """The correlation of the process. It is rational, a mixture of lengths, since no one length would be right."""
        left, right = left / self._lengths, right / self._lengths
        squares = np.vecdot(left, left)[..., None] + np.vecdot(right, right)[..., None, :]
        return 1 / (1 - left @ right.mT + squares / 2)

    def misfit(self) -> tuple[float, float]:
        """The least deviance of the scores, and the variance of the process that gives it."""
        (fixed, process), totals, trials = self._covariances(), self.scores.values.sum(2).ravel(), []
        for variance in _VARIANCES:
            factor = cho_factor(fixed + variance * process, check_finite=False)
            deviance = totals @ cho_solve(factor, totals) + 2 * np.log(factor[0].diagonal()).sum()
            trials.append((float(deviance), variance))
        return min(trials)

    def fitted(self, variance: float) -> Surface:
        fixed, process = self._covariances()
        self._variance, self._factor = variance, np.asfortranarray(np.linalg.cholesky(fixed + variance * process))
        values = self.scores.values
        weights = cho_solve((self._factor, True), values.reshape(len(fixed), -1)).reshape(values.shape)
        weights = self._directions.mT @ np.concatenate([weights.sum(2, keepdims=True), weights], 2)
        self._linear = 2 * _TREND_VARIANCE * weights.sum(0)
        self._quadratic = 2 * _TREND_VARIANCE * np.tensordot(self._points, weights, (0, 0))
        self._weights = variance * weights / self._lengths[:, None] ** 2
        self._middle = self._points[[np.vecdot(self._points, self._points).argmin()]]
        return self

    def _excess(self, x: Array) -> Array:
        """How far each place lies outside the points, or is known worse than to 1, beyond what is let pass."""
        radii = np.linalg.norm(x, axis=1)
        excess = np.maximum(radii - self.reach - _MARGIN, 0)
        if (outer := np.flatnonzero(radii > self.reach / 2)).size:
            own = [
                self._prior(part[:, None], other[:, None]).ravel()
                for part, other in ((x[outer], x[outer]), (x[outer], self._middle), (self._middle, self._middle))
            ]
            variances = (
                own[0] - 2 * own[1] + own[2] - self._explained(self._across(x[outer]) - self._across(self._middle))
            )
            excess[outer] += np.sqrt(np.maximum(variances, 1)) - 1
        return excess

    def is_beyond(self, natural: Array) -> Array:
        return self._excess(self._places(natural)) > 0

    def __call__(self, natural: Array, by_unit: bool = False) -> Array:
        """(point, 1 or unit), up to a constant. Beyond the scores it is bent down, so that no search strays there."""
        columns, parts = slice(1, None) if by_unit else slice(1), []
        linear, quadratic, weights = (part[..., columns] for part in (self._linear, self._quadratic, self._weights))
        offsets = np.einsum("mp,mpu->mu", self._points, weights)
        for run in chunks(len(natural), len(self._factor) + linear.size):
            x = self._places(natural[run])
            kernel = self._nearness(x, self._points) ** 2
            slopes = linear + np.tensordot(x, quadratic, 1) + np.tensordot(kernel, weights, 1)
            bend = 3 * self._excess(x)[:, None] ** 3 / linear.shape[1]
            parts.append((x[:, None] @ slopes)[:, 0] - kernel @ offsets - bend)
        return np.concatenate(parts)

    def _prior(self, left: Array, right: Array) -> Array:
        """The covariance of the log-likelihood at two sets of places, before the scores are known."""
        return _TREND_VARIANCE * (1 + left @ right.mT) ** 2 + self._variance * self._nearness(left, right)

    def _across(self, x: Array) -> Array:
        """Its covariance with the scores."""
        points, v = self._points.repeat(x.shape[1], 0), self._directions.reshape(-1, x.shape[1])
        scaled = v / self._lengths**2
        process = (self._nearness(x, self._points) ** 2).repeat(x.shape[1], 1) * (
            x @ scaled.T - np.vecdot(scaled, points)
        )
        return 2 * _TREND_VARIANCE * (1 + x @ points.T) * (x @ v.T) + self._variance * process

    def _explained(self, across: Array) -> Array:
        return (solve_triangular(self._factor, across.T, lower=True, check_finite=False) ** 2).sum(0)

    def errors(self, natural: Array, contrasts: Array | None = None) -> Array:
        """The standard error of each contrast of the log-likelihood at these points, or of each less the first."""
        contrasts = np.eye(len(natural))[1:] - np.eye(1, len(natural)) if contrasts is None else contrasts
        x = self._places(natural)
        across = contrasts @ self._across(x)
        variances = np.vecdot(contrasts @ self._prior(x, x), contrasts) - self._explained(across)
        noise = (cho_solve((self._factor, True), across.T, check_finite=False) ** 2).sum(0)
        return np.sqrt(noise + _DOUBT**2 * np.maximum(variances - noise, 0))

    @functools.cached_property
    def typical_error(self) -> float:
        """A 95% bound on the error where the log-likelihood has fallen by 2, towards most of the points."""
        heights = self(natural := self.scores.natural)[:, 0]
        top = np.average(natural, 0, np.exp(heights - heights.max()))
        shares = np.sqrt(2 / np.maximum(self(top[None])[0, 0] - heights, 2))
        probes = np.vstack([top, top + shares[:, None] * (natural - top)])
        # A straight line leaves a curved ridge.
        falls = self(probes[:1])[0] - self(probes[1:])[:, 0]
        return float(1.96 * np.quantile(self.errors(probes)[falls <= max(3, np.median(falls))], 0.9))


def best_surface(scores: Scores, limits: Array) -> Surface:
    some = Scores(*(part[: _MOST_FOR_TUNING // limits.shape[1] + limits.shape[1]] for part in scores))
    best, lengths = Straightening.plain(scores.natural, limits), _LENGTHS[2]
    typical = best.shifts
    for index in np.flatnonzero(np.isfinite(typical)):
        is_own = np.arange(len(typical)) == index
        options = [
            replace(
                best, shifts=np.where(is_own, typical * shift, best.shifts), powers=np.where(is_own, power, best.powers)
            )
            for shift, power in itertools.product(_SHIFTS, (1, 2))
        ]
        best = min(options, key=lambda option: Surface(some, option, lengths).misfit())
    (_, variance), lengths = min((Surface(some, best, lengths).misfit(), lengths) for lengths in _LENGTHS)
    return Surface(scores, best, lengths).fitted(variance)
