"""Sums over every outcome that small binomial clusters might have shown: the expected information, Skovgaard's phi."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rootstar.model.base import Canonical
from rootstar.models.mixed.clusters import Clusters, Pool
from rootstar.models.mixed.integrals import Integrals
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.theory.skovgaard import skovgaard_phi

_MOST_OUTCOMES = 2_000
# For each cluster, so that a sum over the outcomes takes no longer than the steps of a fit.
_MOST_INTEGRALS = 10
# With fewer than this, the calls of a fit take longer than its integrals.
_FEW_CLUSTERS = 25


@dataclass(frozen=True, eq=False)
class ClusterOutcomes:
    """Those of each pattern of cluster in one stack."""

    integrals: Integrals
    pool: Pool
    log_base: Array
    """Added to an outcome's log-likelihood, this gives the log of the number of clusters expected to show it."""

    def _weighted_scores(self, theta: Array) -> Iterator[tuple[Array, Array]]:
        """Each outcome's expected number (m, outcomes) and score, for a few rows of theta at a time."""
        for rows in chunks(len(theta), len(self.log_base) * theta.shape[1], 2**18):
            logliks, scores = self.integrals.scores(self.pool.distinct, theta[rows])
            yield np.exp(self.pool.logliks(logliks, theta[rows]) + self.log_base), self.pool.scores(scores)

    def information(self, theta: Array) -> Array:
        return np.concatenate(
            [(scores.mT * counts[:, None]) @ scores for counts, scores in self._weighted_scores(theta)]
        )

    def canonical(self, fitted: Array) -> Canonical:
        """The covariance at `fitted` of the score there with the log-likelihood at theta."""
        order = np.argsort(self.pool.index, kind="stable")
        firsts = np.flatnonzero(np.diff(self.pool.index[order], prepend=-1))
        pooled, linear = [], []
        for counts, scores in self._weighted_scores(fitted):
            shares = (scores * counts[..., None]).mT
            pooled.append(np.add.reduceat(shares[..., order], firsts, axis=2))
            linear.append(shares @ self.pool.slopes)
        weights, slopes = np.concatenate(pooled), np.concatenate(linear)

        def canonical(theta: Array) -> tuple[Array, Array]:
            phi, jacobian = skovgaard_phi(weights, *self.integrals.scores(self.pool.distinct, theta))
            jacobian[..., :-1] += slopes
            return phi + (slopes @ theta[:, :-1, None])[..., 0], jacobian

        return canonical


def every_outcome(integrals: Integrals, stacks: Sequence[Clusters]) -> list[ClusterOutcomes]:
    """Empty if they are too many to list."""
    if integrals.family.ceiling != 1:
        return []
    listed, total = [], 0.0
    for stack in stacks:
        _, firsts, repeats = np.unique(stack.patterns, return_index=True, return_counts=True)
        clusters = stack.take(slice(1)).pick(firsts)
        choices = clusters.response[1][:, 0] * clusters.present + 1
        if (total := total + np.exp(np.minimum(np.log(choices).sum(0), 100)).sum()) > _MOST_OUTCOMES + 0.5:
            return []
        listed.append(_listed(integrals, clusters, choices.astype(int), repeats))
    integrals_each = sum(len(own.pool.distinct) for own in listed) / max(sum(map(len, stacks)), _FEW_CLUSTERS)
    return listed if integrals_each <= _MOST_INTEGRALS else []


def _listed(integrals: Integrals, clusters: Clusters, choices: Array, repeats: Array) -> ClusterOutcomes:
    """`choices` is the number of values that each count can take, (width, clusters)."""
    lengths = choices.prod(0)
    owners = np.arange(len(lengths)).repeat(lengths)
    serial = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
    counts = serial // (choices.cumprod(0) // choices)[:, owners] % choices[:, owners]
    every = clusters.pick(owners).with_counts(counts[:, None].astype(float))
    log_base = every.total(integrals.family.constant(every.response))[0] + np.log(repeats[owners])
    return ClusterOutcomes(integrals, Pool.of(every, integrals.family.is_canonical), log_base)
