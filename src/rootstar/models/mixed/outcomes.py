"""Averages over the counts that clusters might have shown: the expected information and Skovgaard's phi.

A small cluster's outcomes are all listed. For the others a seeded sample is drawn once, and weighted by its
likelihood at each theta, so that every average is smooth.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from rootstar.model.base import Canonical
from rootstar.models.families.base import Family
from rootstar.models.mixed.clusters import Clusters, Pool
from rootstar.models.mixed.integrals import Integrals
from rootstar.numerics import Array
from rootstar.theory.skovgaard import skovgaard_phi

_FEWEST_DRAWS = 12
_CELLS = 2**18
# Random number generators refuse a larger mean.
_HIGHEST_LOG_MEAN = 30.0


@dataclass(frozen=True)
class OutcomePlan:
    """How to draw the outcomes of clusters that have too many to list."""

    draws: int
    """Over all clusters."""
    thinning: int
    """Drawing costs less than integrating. So this many times more are drawn, and some kept evenly by their totals."""
    widenings: tuple[float, ...]
    """A sample serves away from where it was drawn because parts of it have a smaller or a larger variance."""
    parts: tuple[int, ...]
    detail: float
    """The share of the likelihood's roughness that the integrals resolve. Their error is still far below chance's."""


_FAR_AND_WIDE = (0.25, 1, 4, 16), (1, 3, 1, 1)
# For phi at one estimate, where a limit's digits count.
AT_ESTIMATE = OutcomePlan(2000, 4, (1, 3), (3, 1), 0.3)
# For phi in a study of many data sets, where the sample's error matters less and its cost more.
IN_STUDY = OutcomePlan(900, 8, *_FAR_AND_WIDE, 0.3)
# For the information, which priors need at thousands of points. One rule serves all, so that it can be differenced.
ANYWHERE = OutcomePlan(900, 16, *_FAR_AND_WIDE, 0.0)
# The score of a dispersion has a long tail, which totals do not show.
WITH_DISPERSION = replace(ANYWHERE, draws=3000, thinning=4)


def draw_counts(
    family: Family, response: tuple[Array, ...], location: Array, others: Array, rng: np.random.Generator
) -> Array:
    """Counts for a location shaped (draws, rows)."""
    predictors = [np.minimum(location, _HIGHEST_LOG_MEAN), *others[:, None, None]]
    return family.sample(response, predictors, location.shape, rng)[0]  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Runs of outcomes, one run for each pattern of cluster."""

    integrals: Integrals
    pool: Pool
    log_base: Array
    """Added to an outcome's log-likelihood, this gives the log of its weight within its run."""
    lengths: Array
    repeats: Array
    """The number of clusters that each run stands for."""

    def _weighted_scores(self, theta: Array) -> Iterator[tuple[Array, Array]]:
        """Each outcome's probability (m, outcomes) and score, for a few rows of theta at a time."""
        step = max(1, _CELLS // (len(self.log_base) * theta.shape[1]))
        for first in range(0, len(theta), step):
            points = theta[first : first + step]
            logliks, scores = self.integrals.scores(self.pool.distinct, points)
            heights = self.pool.logliks(logliks, points) + self.log_base
            weights = np.exp(heights - self._within_runs(np.maximum, heights))
            yield weights / self._within_runs(np.add, weights), self.pool.scores(scores)

    def _within_runs(self, reduction: np.ufunc, values: Array) -> Array:
        return reduction.reduceat(values, np.cumsum(self.lengths) - self.lengths, axis=1).repeat(self.lengths, axis=1)

    def information(self, theta: Array) -> Array:
        repeats = self.repeats.repeat(self.lengths)
        return np.concatenate(
            [(scores.mT * (chances * repeats)[:, None]) @ scores for chances, scores in self._weighted_scores(theta)]
        )

    def canonical(self, fitted: Array) -> Canonical:
        """The covariance at `fitted` of the score there with the log-likelihood at theta."""
        order = np.argsort(self.pool.index, kind="stable")
        firsts = np.flatnonzero(np.diff(self.pool.index[order], prepend=-1))
        pooled, linear = [], []
        for chances, scores in self._weighted_scores(fitted):
            centred = scores - self._within_runs(np.add, chances[..., None] * scores)
            shares = (centred * (chances * self.repeats.repeat(self.lengths))[..., None]).mT
            pooled.append(np.add.reduceat(shares[..., order], firsts, axis=2))
            linear.append(shares @ self.pool.slopes)
        weights, slopes = np.concatenate(pooled), np.concatenate(linear)
        size = slopes.shape[2]

        def canonical(theta: Array) -> tuple[Array, Array]:
            phi, jacobian = skovgaard_phi(weights, *self.integrals.scores(self.pool.distinct, theta))
            jacobian[..., :size] += slopes
            return phi + (slopes @ theta[:, :size, None])[..., 0], jacobian

        return canonical


@dataclass(frozen=True, eq=False)
class Patterns:
    """One cluster of each pattern in a stack, and how many there are of it."""

    clusters: Clusters
    repeats: Array

    @staticmethod
    def of(stack: Clusters) -> Patterns:
        _, firsts, repeats = np.unique(stack.patterns, return_index=True, return_counts=True)
        return Patterns(stack.take(slice(1)).pick(firsts), repeats)

    def pick(self, members: Array) -> Patterns:
        return Patterns(self.clusters.pick(members), self.repeats[members])

    def choices(self) -> Array:
        """The number of values that each binomial count can take, (width, patterns)."""
        return self.clusters.response[1][:, 0] * self.clusters.present + 1

    def listed(self, integrals: Integrals) -> Outcomes:
        choices = self.choices().astype(int)
        lengths = choices.prod(0)
        owners = np.arange(len(lengths)).repeat(lengths)
        serial = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        counts = serial // (choices.cumprod(0) // choices)[:, owners] % choices[:, owners]
        every = self.clusters.pick(owners).with_counts(counts[:, None].astype(float))
        log_base = every.total(integrals.family.constant(every.response))[0]
        return Outcomes(integrals, Pool.of(every, integrals.family.is_canonical), log_base, lengths, self.repeats)

    def sampled(
        self, integrals: Integrals, theta: Array, plan: OutcomePlan, each: float, blur: float, rng: np.random.Generator
    ) -> Outcomes:
        """About `each` outcomes for every cluster, drawn around theta (p,). `blur` is a small variance, in theta."""
        integrals = replace(integrals, roughness=integrals.roughness * plan.detail)
        parts = sum(plan.parts)
        shares = np.ceil(np.maximum(each * self.repeats, _FEWEST_DRAWS) / parts).astype(int)
        proposals = np.tile(theta, (len(plan.parts), 1))
        proposals[:, -1] = np.maximum((theta[-1] + blur) * np.array(plan.widenings) - blur, 0)
        sds = np.sqrt(integrals.unit * proposals[:, -1])
        # Where the number of clusters has already made the sample large, thinning would add only cost.
        thinning = math.ceil(plan.thinning * min(1, 2 * plan.draws / (parts * shares.sum())))
        levels = [sd * _normal_scores(n * part) for n in shares * thinning for sd, part in zip(sds, plan.parts)]
        owners = np.arange(len(shares)).repeat(shares * parts * thinning)
        counts = self._counts(integrals.family, theta, owners, np.concatenate(levels), rng)
        totals = (counts * self.clusters.present[:, owners]).sum(0)
        ranks = np.arange(0, len(owners), thinning)
        kept = np.lexsort((totals, owners))[ranks + rng.integers(thinning, size=len(ranks))]
        drawn = self.clusters.pick(owners[kept]).with_counts(counts[:, None, kept])
        pool = Pool.of(drawn, integrals.family.is_canonical)
        heights = pool.logliks(integrals.logliks(pool.distinct, proposals), proposals)
        log_base = -np.logaddexp.reduce(heights + np.log(plan.parts)[:, None])
        return Outcomes(integrals, pool, log_base, shares * parts, self.repeats)

    def _counts(self, family: Family, theta: Array, owners: Array, levels: Array, rng: np.random.Generator) -> Array:
        """One outcome for each of `owners`, whose random intercepts are `levels`."""
        size = self.clusters.design.shape[2]
        location = self.clusters.location(theta[None, :size])[:, 0, owners] + levels
        response = tuple(part[:, 0, owners] for part in self.clusters.response)
        return draw_counts(family, response, location, theta[size:-1], rng)


@functools.lru_cache(maxsize=64)
def _normal_scores(count: int) -> Array:
    """Evenly spread intercepts leave less to chance than random ones."""
    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
