"""The law of a stratum's counts given their total: its normalising constant, two moments, and a sampler.

A stack's arrays are shaped (rows of a stratum, batch or 1, strata). A short stratum is padded with rows of size 0.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array, special

# A total is no more than this many standard deviations, and counts, from its mean, to within rounding error.
_REACH = 9.0, 14.0
_MOST_TILTS = 60


class Moments(NamedTuple):
    log_constant: Array
    """The log of the sum of exp(counts @ eta) over outcomes, less any part that is free of eta. (batch, strata)"""
    means: Array | None = None
    variances: Array | None = None
    """With `between`, the covariance of the counts: a diagonal, plus a sum of outer products for each stratum."""
    between: tuple[Array, Array] | None = None
    """Weights (terms, batch, strata) and vectors (rows, terms, batch, strata), whose real part counts."""


@dataclass(frozen=True, eq=False)
class Multinomial:
    """Poisson counts, whose `sizes` are exposures. It also serves a stratum with one success."""

    sizes: Array
    totals: Array
    """(data sets or 1, strata)"""

    def _shares(self, eta: Array) -> tuple[Array, Array]:
        top = eta.max(0)
        rates = self.sizes * np.exp(eta - top)
        whole = rates.sum(0)
        return rates / whole, top + np.log(whole)

    def moments(self, eta: Array, is_wanted: bool) -> Moments:
        shares, log_whole = self._shares(eta)
        means = self.totals * shares
        return Moments(self.totals * log_whole, means, means, (-self.totals[None], shares[:, None]))

    def log_ways(self, counts: Array) -> Array:
        """What makes exp(counts @ eta - log_constant) a probability."""
        return special.gammaln(self.totals + 1) + (special.xlogy(counts, self.sizes) - special.gammaln(counts + 1)).sum(
            0
        )

    def sample(self, eta: Array, size: int, rng: np.random.Generator) -> Array:
        shares = self._shares(eta)[0][:, 0].T
        return rng.multinomial(self.totals[0].astype(int), shares, (size, len(shares))).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class Hypergeometric:
    """Binomial counts, whose `sizes` are trials.

    The chance of the total is read off its characteristic function, once the stratum's level has been tilted so that
    the total is a likely one. About fifteen frequencies then do at any size, where the usual recursion takes a step
    for each success.
    """

    sizes: Array
    totals: Array

    @functools.cached_property
    def _trials(self) -> Array:
        return self.sizes.sum(0)

    @functools.cached_property
    def _is_binary(self) -> bool:
        return bool(self.sizes.max() <= 1)

    def _tilted(self, eta: Array) -> Array:
        """eta plus a level for each stratum, at which the mean total is within about half a count of the total."""
        # A total that fixes every count is met by no finite level, so one just inside it serves.
        totals = np.clip(self.totals, 0.25, self._trials - 0.25)
        even = np.log(totals / (self._trials - totals))
        low, high = even - eta.max(0), even - eta.min(0)
        level = even - (self.sizes * eta).sum(0) / self._trials
        for _ in range(_MOST_TILTS):
            chances = 1 / (1 + np.exp(-eta - level))
            means = self.sizes * chances
            excess, variance = means.sum(0) - totals, (means * (1 - chances)).sum(0)
            is_far = excess**2 > 0.25 + variance
            if not is_far.any():
                break
            low, high = np.where(excess < 0, level, low), np.where(excess > 0, level, high)
            newton = level - excess / variance
            level = np.where(is_far, np.where((low < newton) & (newton < high), newton, (low + high) / 2), level)
        return eta + level

    def _frequencies(self, variance: Array) -> tuple[Array, Array]:
        """Angles and weights, (frequencies, batch or 1, strata or 1). A conjugate pair counts as one, twice."""
        widest = np.maximum(self.totals, self._trials - self.totals).max() + 1
        if widest <= 2 * _REACH[1]:
            period, count = 2 * (widest // 2) + 1, widest // 2 + 1
        else:
            # An odd period keeps clear of the angle pi, at which a row's own characteristic function can vanish.
            period = 2 * np.ceil((_REACH[0] * np.sqrt(variance) + _REACH[1]) / 2) + 1
            # Beyond this angle the characteristic function is below exp(-_REACH[0]**2 / 2).
            angle = 2 * np.arcsin(np.minimum(_REACH[0] / 2 / np.sqrt(variance), 1))
            count = np.nan_to_num(np.minimum(angle * period / (2 * np.pi) + 1, period / 2 + 0.5)).max(initial=1)
        steps = np.arange(int(count))[:, None, None]
        return 2 * np.pi * steps / period, np.where(steps == 0, 1, 2) * (2 * steps < period) / period

    def moments(self, eta: Array, is_wanted: bool) -> Moments:
        tilted = self._tilted(eta)
        small = np.exp(-np.abs(tilted))
        chances = np.where(tilted > 0, 1, small) / (1 + small) * (self.sizes > 0)
        angles, weights = self._frequencies((self.sizes * chances * (1 - chances)).sum(0))
        turned = chances[:, None] * np.exp(1j * angles)
        factors = turned + (1 - chances)[:, None]
        product = factors.prod(0) if self._is_binary else np.exp((self.sizes[:, None] * np.log(factors)).sum(0))
        terms = product * (weights * np.exp(-1j * angles * self.totals))
        chance = terms.real.sum(0)
        log_free = (self.sizes * (np.maximum(tilted, 0) + np.log1p(small))).sum(0)
        log_constant = np.log(chance) + log_free - self.totals * (tilted[0] - eta[0])
        if not is_wanted:
            return Moments(log_constant)
        terms, shares = terms / chance, turned / factors
        weighted = terms * shares
        first, second = weighted.real.sum(1), (weighted * shares).real.sum(1)
        deviations = self.sizes[:, None] * (shares - first[:, None])
        return Moments(log_constant, self.sizes * first, self.sizes * (first - second), (terms, deviations))

    def log_ways(self, counts: Array) -> Array:
        log_factorials = (special.gammaln(part + 1) for part in (self.sizes, counts, self.sizes - counts))
        return functools.reduce(np.subtract, log_factorials).sum(0)

    def sample(self, eta: Array, size: int, rng: np.random.Generator) -> Array:
        """Each stratum is drawn freely, until its total is right."""
        chances, trials = (1 / (1 + np.exp(-self._tilted(eta))))[:, 0], self.sizes[:, 0].astype(int)
        counts = np.empty((len(trials), size, self.totals.shape[1]))
        sets, strata = np.indices(counts.shape[1:]).reshape(2, -1)
        while sets.size:
            counts[:, sets, strata] = drawn = rng.binomial(trials[:, strata], chances[:, strata])
            is_wrong = drawn.sum(0) != self.totals[0, strata]
            sets, strata = sets[is_wrong], strata[is_wrong]
        return counts
