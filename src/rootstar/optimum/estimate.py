"""The unconstrained fit of each data set, with its other modes and the directions in which it ran to infinity."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rootstar.model.base import Model
from rootstar.numerics import Array
from rootstar.numerics.linalg import from_spectrum, outer, positive_inverse, spectrum, times
from rootstar.optimum.rescue import rescue
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.ridges import relative_scales
from rootstar.optimum.solver import maximise

NO_INFORMATION = 1e-6
# A mode this far below the highest cannot reach a confidence set at any usual level.
_NEGLIGIBLE_MODE = 8.0
# It moves a limit by about a thousandth of a standard error.
_SHORTFALL = 2e-3


@dataclass(frozen=True, eq=False)
class Estimate:
    model: Model
    best: Optimum
    rivals: tuple[Optimum, ...] = ()
    """Other local maxima of similar height, highest first. A data set that has fewer has failed rows."""

    def __len__(self) -> int:
        return len(self.best)

    def take(self, rows: Array) -> Estimate:
        if len(self) == 1:
            return self
        rivals = (rival.take(rows) for rival in self.rivals)
        return Estimate(self.model.take(rows), self.best.take(rows), tuple(r for r in rivals if r.found.any()))

    @functools.cached_property
    def is_infinite(self) -> Array:
        return self.best.status == Status.INFINITE

    @functools.cached_property
    def at_bound(self) -> Array:
        """Which coordinates of each estimate lie on a bound."""
        low, high = self.model.bounds or (-np.inf, np.inf)
        return (self.best.theta <= low) | (self.best.theta >= high)

    @functools.cached_property
    def recession(self) -> Array | None:
        """The projection onto the directions in which theta is infinite or undetermined. None if there are none."""
        if not self.is_infinite.any():
            return None
        scales, lost = self._lost
        projection = np.zeros_like(self.best.information)
        projection[self.is_infinite] = lost[self.is_infinite]
        if (rows := self.is_infinite & (scales > 1).any(1)).any():
            # The same directions, in theta's own units.
            ways = scales[rows, :, None] * spectrum(lost[rows])[1][..., ::-1]
            counts = np.rint(np.trace(lost[rows], axis1=1, axis2=2))
            projection[rows] = from_spectrum(np.arange(scales.shape[1]) < counts[:, None], np.linalg.qr(ways)[0])
        return projection

    @functools.cached_property
    def _lost(self) -> tuple[Array, Array]:
        """Scales for theta, and the recession in those units. On a curved ridge one entry dwarfs the others."""
        theta, information = self.best.theta, self.best.information
        is_ridged = self.model.linear is not None
        scales = relative_scales(theta) if is_ridged else np.ones_like(theta)
        values, vectors = spectrum((information * outer(scales, scales))[self.is_infinite])
        least = NO_INFORMATION * (100 if is_ridged else 1)
        lost = np.zeros_like(information)
        lost[self.is_infinite] = from_spectrum(
            np.abs(values) <= np.maximum(least, np.abs(values).min(1, keepdims=True)), vectors
        )
        return scales, lost

    def determines(self, gradients: Array) -> Array:
        """Whether a function with these gradients stands still while the estimate runs to infinity."""
        scales, lost = self._lost
        ways = gradients * scales
        return ~self.is_infinite | (np.vecdot(ways, times(lost, ways)) < 1e-8 * np.vecdot(ways, ways))

    @functools.cached_property
    def slack(self) -> Array:
        """How far rounding, or a climb along a ridge that was cut short, may leave the estimate below a later fit."""
        numerics = self.model.numerics
        shortfall = np.where(self.is_infinite & (not numerics.is_concave), _SHORTFALL, 1e-6)
        return shortfall + 100 * numerics.noise * np.abs(self.best.loglik)

    @functools.cached_property
    def information(self) -> Array:
        """The observed information, with a unit in place of each direction that has none."""
        return self.best.information if self.recession is None else self.best.information + self.recession

    @functools.cached_property
    def covariance(self) -> Array:
        information = self.information
        if self.model.bounds is not None and self.at_bound.any():
            # A parameter that its bound holds still adds nothing to the variance of the others.
            # From there the likelihood may fall in a straight line, and then its slope gives the scale.
            free, score = ~self.at_bound, self.model.derivatives(self.best.theta)[1]
            own = (np.abs(information) + outer(score, score) / 4) * np.eye(free.shape[1])
            information = np.where(outer(free, free), information, own)
        return positive_inverse(information)

    @functools.cached_property
    def finite_start(self) -> tuple[Array, Array]:
        """A point and a covariance from which to start constrained fits, even when the estimate is at an extreme."""
        theta, covariance = self.best.theta, self.covariance
        extreme = self.is_infinite if self.model.bounds is not None else self.is_infinite | self.best.on_boundary
        if extreme.any():
            theta, covariance, model = theta.copy(), covariance.copy(), self.model.take(np.flatnonzero(extreme))
            theta[extreme] = model.start()
            values, vectors = spectrum(model.derivatives(theta[extreme])[2])
            covariance[extreme] = from_spectrum(
                1 / np.clip(np.abs(values), 0.05 * model.nobs, 1e4 * model.nobs), vectors
            )
        return theta, covariance


def estimate(model: Model, start: Array | None = None, tolerance: float = 0.0) -> Estimate:
    """Fit every data set of a model, from its own start unless one is given. Call it under `quietly`."""
    best = maximise(model, model.start() if start is None else start, tolerance=tolerance)
    if start is not None and not best.found.all():
        rows = np.flatnonzero(~best.found)
        again = model.take(rows)
        best.put(rows, maximise(again, again.start()))
    rescue(best, model)
    others = model.restarts(best.theta, False)
    if not others:
        return Estimate(model, best)
    count = len(best)
    candidates = maximise(
        model.take(np.tile(np.arange(count), len(others))), np.concatenate(others), tolerance=tolerance
    )
    return Estimate(model, *_ranked(_stacked([best, candidates]), count))


def _ranked(modes: Optimum, count: int) -> tuple[Optimum, tuple[Optimum, ...]]:
    """The highest of each data set's modes, and the distinct ones that come near it."""
    logliks = np.nan_to_num(modes.loglik, nan=-np.inf).reshape(-1, count)
    # The first start wins a tie, so that a symmetric likelihood keeps the labelling that the user chose.
    logliks[0] += 1e-8
    thetas, columns = modes.theta.reshape(len(logliks), count, -1), np.arange(count)
    lowest = logliks.max(0) - _NEGLIGIBLE_MODE
    # A climb to infinity that stopped a little short is no rival of one that went further.
    is_endless = (modes.status == Status.INFINITE).reshape(-1, count)
    ranked: list[Optimum] = []
    while not ranked or (logliks > lowest).any():
        mode = modes.take(logliks.argmax(0) * count + columns)
        if ranked:
            absent = ~(logliks > lowest).any(0)
            mode.status[absent], mode.loglik[absent] = Status.OUT_OF_RANGE, np.nan
        ranked.append(mode)
        gap = thetas - mode.theta
        same_height = (mode.status == Status.INFINITE) & (is_endless | (np.abs(logliks - mode.loglik) < 1e-6))
        logliks[~(np.abs(np.vecdot(gap, times(mode.information, gap))) > 1e-3) | same_height] = -np.inf
    return ranked[0], tuple(ranked[1:])


def with_mode(fitted: Estimate, start: Array) -> Estimate:
    """The estimates again, now that `start`, (p,) or (m, p), is known to lie on a higher hill."""
    modes = [maximise(fitted.model, np.atleast_2d(start)), fitted.best, *fitted.rivals]
    return Estimate(fitted.model, *_ranked(_stacked(modes), len(fitted)))


def _stacked(batches: list[Optimum]) -> Optimum:
    return Optimum(*(np.concatenate(arrays) for arrays in zip(*(vars(batch).values() for batch in batches))))
