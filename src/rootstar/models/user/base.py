"""What every user-written model shares. The kinds differ only in what they know about other data sets."""

from __future__ import annotations

import copy
import dataclasses
import functools
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from rootstar.model.base import Canonical, Model, Tangent
from rootstar.model.likelihood import Numerics
from rootstar.models.user.calculus import WORKSPACE_CELLS, Calculus
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.theory.skovgaard import score_covariance, skovgaard_phi, weighted_scores

# Distances from an estimate, in units of theta, at which each axis is searched for another mode.
_SCAN = np.sinh(np.arange(-20, 21) * 0.35) / 2
# For each unit, a fall in its log-density that leaves it below the rounding error of the fitted one.
_IMPOSSIBLE = -np.log(np.finfo(float).eps)


class PhiWeights(NamedTuple):
    """Every version of phi is a weighted sum of the units' log-likelihoods over some data sets near the fit."""

    data: DataSets
    """Those of the first row of the batch, then those of the second, and so on."""
    weights: Array
    """(rows, data sets, units, p)"""


class UserModel(Model):
    calculus: Calculus
    """With `centre`, it is set by `rescaled`."""
    centre: Array
    modes: tuple[Array, ...] = ()
    """Other maxima that the observed data were found to have."""
    numerics = Numerics(vanishing_gain=2e-8, is_rugged=True)
    phi_version: str
    phi_data_sets = 1
    """Roughly how many data sets phi takes for each row."""

    def __init__(self, function: UnitFunction, data: DataSets) -> None:
        self.function, self.data, self.nobs = function, data, function.units

    def changed(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    def with_numerics(self, **changes: Any) -> Self:
        return self.changed(numerics=dataclasses.replace(self.numerics, **changes))

    def rescaled(self, calculus: Calculus, centre: Array) -> Self:
        """The same model in other coordinates, starting from `centre` (p,)."""
        cost = self.function.cost * (len(centre) if self.function.is_exact else calculus.points)
        twin = self.changed(calculus=calculus, parameters=calculus.parameters, bounds=calculus.bounds, centre=centre)
        return twin.with_numerics(cost=cost)

    def completed(self) -> Self:
        """The model ready for inference, once its coordinates are centred on the estimate."""
        return self

    def start(self) -> Array:
        return np.tile(self.centre, (len(self.data), 1))

    def take(self, rows: Array) -> Self:
        return self if len(self.data) == 1 else self.changed(data=self.data.take(rows))

    def unit_logliks(self, theta: Array) -> Array:
        return self.calculus.values(self.function, theta, self.data)

    def loglik(self, theta: Array) -> Array:
        totals = np.empty(len(theta))
        for rows in chunks(len(theta), self.nobs, WORKSPACE_CELLS):
            totals[rows] = self.calculus.values(self.function, theta[rows], self.data.take(rows)).sum(1)
        return np.where(totals < np.inf, totals, np.nan)

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        if not len(theta):
            return np.empty(0), theta.copy(), np.empty((0, theta.shape[1], theta.shape[1]))
        loglik, score, hessian = self.calculus.derivatives(self.function, theta, self.data)
        return loglik, score, -hessian

    def scores(self, theta: Array, data: DataSets) -> tuple[Array, Array]:
        """Log-likelihoods (m, sets, units) and scores (m, sets, units, p), for an equal run of data sets each."""
        sets = len(data) // len(theta) or 1
        values, slopes = self.calculus.slopes(self.function, theta.repeat(sets, 0), data)
        return values.reshape(len(theta), sets, -1), slopes.reshape(len(theta), sets, *slopes.shape[1:])

    @abstractmethod
    def phi_weights(self, fitted: Array) -> PhiWeights: ...

    def pivot_weights(self, log_odds: UnitFunction, fitted: Array, room: Array | float) -> PhiWeights:
        """Fraser, Reid and Wu's, from the log odds of each response's cdf. `room` is how far each may be moved."""
        y = self.data.tree.reshape(len(self.data), -1)
        pivot, slopes = self.calculus.slopes(log_odds, fitted, self.data)
        # The change in y for a unit change in the pivot: F (1 - F) / f.
        stretch = np.exp(-np.logaddexp(0, pivot) - np.logaddexp(0, -pivot) - self.unit_logliks(fitted))
        step = np.maximum(3e-4 * np.minimum(stretch, room), 1e-14 * np.abs(y))
        above, below = y + step, y - step
        directions = -slopes * (stretch / (above - below))[..., None]
        sets = np.stack([above, below], 1).reshape(-1, *self.data.tree.shape[1:])
        return PhiWeights(DataSets(sets), np.stack([directions, -directions], 1))

    def _is_empty(self) -> Array:
        """For each data set of counts, whether all are 0."""
        return np.logical_not(self.data.tree.reshape(len(self.data), -1).any(1))

    def runs(self, count: int, sets: int) -> list[slice]:
        """Runs of rows whose scores on so many data sets each fit in memory."""
        return list(chunks(count, sets * self.nobs * len(self.centre), WORKSPACE_CELLS))

    @property
    def tangent(self) -> Tangent | None:
        return Tangent(self._canonical, self.phi_version)

    def _canonical(self, fitted: Array) -> Canonical:
        fitted = np.where(np.isfinite(fitted).all(1, keepdims=True), fitted, self.centre)

        @functools.lru_cache(maxsize=8)
        def frozen(first: int, stop: int) -> PhiWeights:
            return self.take(np.arange(first, stop)).phi_weights(fitted[first:stop])

        def part(theta: Array, rows: slice) -> tuple[Array, Array]:
            data, weights = frozen(0, 1) if len(fitted) == 1 else frozen(rows.start, rows.stop)
            if len(weights) < len(theta):
                data = data.take(np.tile(np.arange(len(data)), len(theta)))
            values, slopes = self.scores(theta, data)
            return skovgaard_phi(_by_row(weights).mT, values.reshape(len(theta), -1), _by_row(slopes))

        def canonical(theta: Array) -> tuple[Array, Array]:
            theta = np.broadcast_to(theta, (max(len(theta), len(fitted)), theta.shape[1]))
            parts = [part(theta[rows], rows) for rows in self.runs(len(theta), self.phi_data_sets)]
            return np.concatenate([phi for phi, _ in parts]), np.concatenate([jacobian for _, jacobian in parts])

        return canonical

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        return [] if is_constrained else self._other_modes(fits)

    def _other_modes(self, fitted: Array) -> list[Array]:
        starts = [np.tile(mode, (len(fitted), 1)) for mode in self.modes]
        if not np.isfinite(fitted).any():
            return starts
        count, size = fitted.shape
        lines = fitted[:, None, None] + np.eye(size)[:, None] * _SCAN[:, None]
        each = self.take(np.arange(count).repeat(size * len(_SCAN)))
        logliks = each.loglik(lines.reshape(-1, size)).reshape(lines.shape[:-1])
        is_peak = (logliks[..., 1:-1] > np.maximum(logliks[..., :-2], logliks[..., 2:]) + 1e-6) & (_SCAN[1:-1] != 0)
        # A line along which a scale collapses has a peak where the data are as good as impossible. No mode is near it.
        depths = logliks[:, :1, len(_SCAN) // 2, None] - logliks[..., 1:-1]
        is_peak &= ~(depths > _IMPOSSIBLE * max(self.nobs, 30))
        peaks = np.where(is_peak, logliks[..., 1:-1], -np.inf).reshape(count, -1)
        points, rows = lines[:, :, 1:-1].reshape(count, -1, size), np.arange(count)
        for best in np.argsort(-peaks, axis=1).T[:3]:
            if (found := np.isfinite(peaks[rows, best])).any():
                starts.append(np.where(found[:, None], points[rows, best], fitted))
        return starts


def _by_row(per_unit: Array) -> Array:
    return per_unit.reshape(len(per_unit), -1, per_unit.shape[-1])


def centred(scores: Array, probabilities: Array) -> Array:
    """Each unit's scores less their mean over the data sets, times the probabilities (m, sets, units)."""
    return weighted_scores(probabilities.mT, scores.swapaxes(1, 2)).transpose(0, 3, 1, 2)


def event_steps(outcomes: Array, scores: Array, probabilities: Array) -> tuple[Array, Array]:
    """As `Lattice.events`: the variance of each count, and the regression of its score on it."""
    deviations = centred(outcomes[..., None], probabilities)
    variance = (deviations[..., 0] * outcomes).sum(1)
    covariance = (deviations * np.where(probabilities[..., None] > 0, scores, 0)).sum(1)
    return variance, np.nan_to_num(covariance / variance[..., None], posinf=0, neginf=0)


def expected_information(scores: Array, probabilities: Array) -> Array:
    possible = np.where(probabilities[..., None] > 0, scores, 0)
    return score_covariance(_by_row(centred(scores, probabilities)).mT, _by_row(possible))
