"""The two sources of a posterior's probabilities: the integrated table, and the r* formula."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rootstar.curve import limits
from rootstar.curve.inverter import UnansweredError, invert
from rootstar.curve.point import Point
from rootstar.curve.results import ConfidenceSet
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.numerics import Array, special
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.posterior.formula import Formula
from rootstar.posterior.marginal import Along, Marginal, integrate
from rootstar.posterior.piecewise import PiecewiseDensity
from rootstar.posterior.planes import SinhGrid
from rootstar.posterior.propriety import ImproperError
from rootstar.posterior.solve import Solution


class OnPositions(Protocol):
    """A distribution of the interest's position. `upper` chooses the tail that probabilities are measured from."""

    def tail(self, positions: Array, upper: bool) -> Array: ...
    def quantile(self, probabilities: Array, upper: bool) -> Array: ...
    def log_density(self, positions: Array) -> Array: ...
    def moment(self, power: int, about: float) -> float: ...
    def draw(self, probabilities: Array) -> Array: ...
    def limits(self, level: float, side: str) -> ConfidenceSet | None: ...


def _no_moment(interest: Interest, power: int) -> NotAvailableError:
    return NotAvailableError(
        f"The posterior of {interest.name} has no {'mean' if power == 1 else 'variance'}: its tails are too heavy. "
        "Use median() and interval()."
    )


def wrapped(interest: Interest, distribution: OnPositions, upper: bool) -> float:
    """The probability of the positions below (or above) the one where a reciprocal passes through infinity."""
    if not interest.scale.has_pole:
        return 0.0
    pole = interest.position_of([interest.extent[0]])
    return 0.0 if np.isnan(pole[0]) else float(distribution.tail(pole, upper)[0]) % 1


@dataclass(frozen=True, eq=False)
class Integrated:
    interest: Interest
    marginal: Marginal
    solution: Solution | Callable[[], Solution] | None = None
    """Kept for the moments, which may need planes further out than the probabilities did."""

    def tail(self, positions: Array, upper: bool) -> Array:
        table, u = self.marginal.table, self.marginal.grid.locate(positions)
        if not upper:
            return table.cdf(u)
        return above if ((above := 1 - table.cdf(u)) > 1e-6).all() else table.mirror.cdf(-u)

    def quantile(self, probabilities: Array, upper: bool) -> Array:
        table = self.marginal.table
        return self.marginal.grid.position(-table.mirror.ppf(probabilities) if upper else table.ppf(probabilities))

    def draw(self, probabilities: Array) -> Array:
        return self.quantile(probabilities, False)

    def limits(self, level: float, side: str) -> ConfidenceSet | None:
        return None

    def log_density(self, positions: Array) -> Array:
        grid = self.marginal.grid
        u = grid.locate(positions)
        stretch = (grid.position(u + 1e-5) - grid.position(u - 1e-5)) / 2e-5
        return self.marginal.table.log_density(u) - np.log(stretch)

    def _values(self, table: PiecewiseDensity) -> Array:
        """At each cell's mean."""
        rise = np.nan_to_num(np.diff(table.logs)).clip(-50, 50) + 1e-4
        share = 1 / -np.expm1(-rise) - 1 / rise
        return self.interest.value_at(self.marginal.grid.position(table.edges[:-1] + np.diff(table.edges) * share))

    def moment(self, power: int, about: float) -> float:
        self._check_poles(power)
        table, weights = self.marginal.table, self.marginal.table.masses
        spread = np.abs(np.diff(self.interest.value_at(self.quantile(np.array([0.4, 0.6]), False))))[0]
        size = functools.partial(_log_size, about, 20 * spread, power)
        solution = self.solution() if callable(self.solution) else self.solution
        if solution is not None and (slices := solution.slices) is not None:
            # The moment exists just if the posterior times the size of the value can be integrated too.
            along = Along(lambda at: solution.prior.at(at) + size(self.interest.value_at(at)), solution.prior.landmarks)
            try:
                table = integrate(copy.copy(slices), along, looseness=3).table
            except ImproperError:
                raise _no_moment(self.interest, power) from None
            if table.masses[np.abs(self._values(table)) > 1e150].sum() > 1e-6:
                raise _no_moment(self.interest, power)
            weights = table.masses * np.exp(-size(self._values(table)))
        terms = np.where(weights > 0, weights * (self._values(table) - about) ** power, 0) / np.nansum(weights)
        if solution is None or solution.slices is None:
            below = table.masses.cumsum()
            if not np.abs(terms[np.minimum(below, 1 - below) < 1e-4]).sum() < 0.04 * np.abs(terms).sum():
                raise _no_moment(self.interest, power)
        return float(terms.sum())

    def _check_poles(self, power: int) -> None:
        """A value that passes through infinity where the density is not 0 has no moments, however rare that is."""
        poles = self.interest.position_of([-np.inf, np.inf])
        for pole in poles[np.isfinite(poles)]:
            for side in (-1, 1):
                near = pole + side * self.marginal.grid.width * np.array([1e-6, 1e-9])
                logs = self.log_density(near) + power * np.log(np.abs(self.interest.value_at(near)))
                if logs[1] - logs[0] > 0.99 * np.log(1e3):
                    raise _no_moment(self.interest, power)


def _log_size(about: float, spread: float, power: int, values: Array) -> Array:
    return power * np.log(np.minimum(np.hypot(values - about, spread), 1e300))


@dataclass(frozen=True, eq=False)
class ByFormula:
    estimate: Estimate
    interest: Interest
    formula: Formula

    def _profile(self) -> Profile:
        return Profile(self.estimate, self.interest)

    def _scores(self, positions: Array) -> Array:
        scores = self.formula(Point(self._profile(), positions))
        if (failed := np.isnan(scores.values)).any():
            limits.statistics(self._profile(), "rstar", self.formula, self.interest.value_at(positions[failed]))
        return scores.values

    def tail(self, positions: Array, upper: bool) -> Array:
        return special.ndtr(self._scores(positions) * (1 if upper else -1))

    def limits(self, level: float, side: str) -> ConfidenceSet:
        found = limits.confidence_set(self._profile(), "rstar", self.formula, level, side)
        return dataclasses.replace(found, notes=tuple(note for note in found.notes if "version of r*" not in note))

    def quantile(self, probabilities: Array, upper: bool) -> Array:
        profile = self._profile()
        axis, found = limits.axis_of(profile), []
        for target in special.ndtri(probabilities) * (1 if upper else -1):
            try:
                pieces = invert(lambda at: self.formula(Point(profile, at)).values, axis, target, np.inf)
            except UnansweredError:
                pieces = []
            if not (ends := [high for _, high in pieces if high < axis.ends[1]]):
                raise self._unreached()
            found.append(min(ends, key=lambda end: abs(end - axis.centre + target * axis.standard_error)))
        return np.array(found)

    def _unreached(self) -> NotAvailableError:
        return NotAvailableError(
            f"The r* formula turns round or fails before it reaches that far into a tail of {self.interest.name}. "
            'Use method="auto", which is the true posterior.'
        )

    def log_density(self, positions: Array) -> Array:
        step = 1e-3 * self._profile().standard_error[0]
        before, after = np.split(self._scores(np.concatenate([positions - step, positions + step])), 2)
        if (after > before).any():
            raise self._unreached()
        return np.log((before - after) / (2 * step)) - (before + after) ** 2 / 8 - np.log(2 * np.pi) / 2

    @functools.cached_property
    def _tabulated(self) -> Integrated:
        low, middle, high = self.quantile(np.array([1e-5, 0.5, 1 - 1e-5]), False)
        grid = SinhGrid(middle, float(4 * self._profile().standard_error[0]), low, high)
        edges = np.linspace(grid.ends[0], grid.ends[1], 301)
        masses = np.diff(self.tail(grid.position(edges), False))
        if not (masses >= 0).all():
            raise self._unreached()
        logs = np.log(np.gradient(np.concatenate([[0], masses.cumsum()]), edges))
        return Integrated(self.interest, Marginal(PiecewiseDensity(edges, logs, masses / masses.sum()), grid, 0.0))

    def draw(self, probabilities: Array) -> Array:
        return self._tabulated.draw(probabilities)

    def moment(self, power: int, about: float) -> float:
        if self.interest.circular:
            raise _no_moment(self.interest, power)
        return self._tabulated.moment(power, about)
