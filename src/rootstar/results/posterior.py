"""A marginal posterior as users see it: a distribution on the scale that they asked for."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.curve.results import ConfidenceSet, score_range
from rootstar.errors import InputError
from rootstar.interest.base import Interest
from rootstar.numerics import Array, quietly
from rootstar.posterior.distributions import OnPositions, wrapped
from rootstar.priors.named import Prior
from rootstar.results import posterior_plots as plots
from rootstar.text import Readable, digits


def _numbers(values: Any, what: str) -> Array:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if np.isnan(numbers).any():
        raise InputError(f"{what} must be a number or an array of numbers, not {values!r}.")
    return numbers


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Readable):
    """The marginal posterior of an interest. It behaves as a frozen SciPy distribution."""

    interest: Interest
    distribution: OnPositions
    prior: Prior
    method: str
    error: float | None = None
    """The estimated standard error of a 2.5% tail area, from the integration. The r* formula has none."""

    @property
    def name(self) -> str:
        return self.interest.name

    @functools.cached_property
    def _range(self) -> tuple[float, float]:
        return self.interest.extent

    @functools.cached_property
    def _wrapped(self) -> float:
        return wrapped(self.interest, self.distribution, self._falls)

    @functools.cached_property
    def _falls(self) -> bool:
        return self.interest.scale.direction < 0

    def _tail(self, values: Any, upper: bool) -> Any:
        values = _numbers(values, f"A value of {self.name}")
        with quietly():
            flat, (low, high) = values.ravel(), self._range
            positions = self.interest.position_of(flat)
            inside = (flat > low) & (flat < high) & ~np.isnan(positions)
            # A value that the interest cannot take is beyond an end, or in the gap that a reciprocal leaves.
            areas = np.where((flat > low) & (flat < high), -self._wrapped % 1, flat >= high)
            areas = 1 - areas if upper else areas
            if inside.any():
                found = self.distribution.tail(positions[inside], upper != self._falls)
                areas[inside] = (found + (self._wrapped if upper else -self._wrapped)) % 1 if self._wrapped else found
        return areas.reshape(values.shape)[()]

    def cdf(self, values: Any) -> Any:
        """The probability that the interest is at most each value."""
        return self._tail(values, False)

    def sf(self, values: Any) -> Any:
        """The probability that the interest exceeds each value."""
        return self._tail(values, True)

    def _quantile(self, probabilities: Any, upper: bool) -> Any:
        given = _numbers(probabilities, "A probability")
        if ((given < 0) | (given > 1)).any():
            raise InputError(f"A probability must lie between 0 and 1, unlike {probabilities!r}: write 0.95 for 95%.")
        with quietly():
            flat = given.ravel()
            values = np.where((flat == 0) != upper, *self._range)
            if (inside := (flat > 0) & (flat < 1)).any():
                turned = (flat[inside] + (-self._wrapped if upper else self._wrapped)) % 1
                values[inside] = self.interest.value_at(self.distribution.quantile(turned, upper != self._falls))
        return values.reshape(given.shape)[()]

    def ppf(self, probabilities: Any) -> Any:
        """The quantiles: the inverse of `cdf`."""
        return self._quantile(probabilities, False)

    def isf(self, probabilities: Any) -> Any:
        """The inverse of `sf`."""
        return self._quantile(probabilities, True)

    def log_marginal(self, positions: Array) -> Array:
        """The log density of the interest's position, which is what the engine's curves are functions of."""
        with quietly():
            return self.distribution.log_density(np.asarray(positions, dtype=float))

    def logpdf(self, values: Any) -> Any:
        """The log density, which is -inf where the posterior has none that can be told from 0."""
        values, interest = _numbers(values, f"A value of {self.name}"), self.interest
        with quietly():
            flat = values.ravel()
            positions, logs = interest.position_of(flat), np.full(values.size, -np.inf)
            if (inside := np.isfinite(positions) & np.isfinite(flat)).any():
                logs[inside] = self.log_marginal(positions[inside]) - np.log(self._slope(positions[inside]))
        return np.where(np.isnan(logs), -np.inf, logs).reshape(values.shape)[()]

    def _slope(self, positions: Array) -> Array:
        """|d value / d position|"""
        interest, core = self.interest, self.interest.core_at(positions)
        stretch = np.abs(interest.core_at(np.pi / 4) - interest.core_at(0)) / np.cos(positions) ** 2
        quartiles = interest.core_at(self.distribution.quantile(np.array([0.25, 0.75]), False))
        spread = np.minimum(np.abs(np.diff(quartiles)) + 1e-3 * np.abs(core), 10 * np.abs(core) + 1e-6)
        return interest.scale.slope(core, spread) * (stretch if interest.circular else 1)

    def pdf(self, values: Any) -> Any:
        """The density."""
        return np.exp(self.logpdf(values))

    def rvs(self, size: int | tuple[int, ...] | None = None, rng: Any = None, *, random_state: Any = None) -> Any:
        """Independent draws, by inversion. `rng` is a seed or a NumPy generator."""
        uniform = np.asarray(np.random.default_rng(random_state if rng is None else rng).random(size))
        with quietly():
            return self.interest.value_at(self.distribution.draw(uniform.ravel())).reshape(uniform.shape)[()]

    def median(self) -> float:
        return float(self.ppf(0.5))

    def mean(self) -> float:
        """Raises where the tails are too heavy for a mean, as those of a ratio are."""
        with quietly():
            return (median := self.median()) + self.distribution.moment(1, median)

    def var(self) -> float:
        """Raises where the tails are too heavy for a variance."""
        with quietly():
            return self.distribution.moment(2, self.mean())

    def std(self) -> float:
        return self.var() ** 0.5

    def interval(self, level: float = 0.95, side: str = "both") -> ConfidenceSet:
        """Credible limits with equal tails, or with `side="lower"` or `"upper"`, one limit."""
        score_range(level, side)
        with quietly():
            if (limits := self.distribution.limits(level, side)) is not None:
                return limits
        tail = (1 - level) / 2 if side == "both" else 1 - level
        ends = self.ppf([0 if side == "upper" else tail, 1 if side == "lower" else 1 - tail]).tolist()
        return ConfidenceSet((tuple(ends),), level, "posterior", (), self.name)

    def plot(self, ax: Any = None) -> Any:
        """Draw the density, and return the matplotlib Axes."""
        limits, (low, high) = self.interval(), self.ppf([0.002, 0.998])
        reach = 0.5 * (limits.upper - limits.lower)
        values = np.linspace(max(low, limits.lower - reach), min(high, limits.upper + reach), 401)
        return plots.density(values, self.pdf(values), [value in limits for value in values], self.name, ax)

    def __str__(self) -> str:
        limits, how = self.interval(), " by the r* formula" * (self.method == "rstar")
        median = digits(self.median(), limits.upper - limits.lower)
        return f"Posterior of {self.name}{how}, prior {self.prior}\nmedian {median}, 95% limits {limits.text}"
