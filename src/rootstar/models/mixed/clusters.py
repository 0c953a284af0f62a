"""Clusters of counts as rectangular stacks, in which those that need the same integral are pooled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rootstar.models.families.base import Response
from rootstar.numerics import Array

# Rows in one stack. With a few dozen nodes for each, the work stays in the processor's cache.
_STACK_ROWS = 2048
# Padding this many rows costs less than the calls that another stack would take.
_CHEAP_PADDING = 200


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """The first row of each kind in sorted order, and the kind of every row."""
    order = np.lexsort(table.T[::-1])
    ordered = table[order]
    is_new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(1)])
    kinds = np.empty(len(table), int)
    kinds[order] = np.cumsum(is_new) - 1
    return order[is_new], kinds


def stack_rows(codes: Array, kinds: Array) -> Iterator[Array]:
    """Row numbers shaped (width, clusters), padded with -1, for clusters of similar size. Rows are sorted by kind."""
    order, sizes = np.lexsort((kinds, codes)), np.bincount(codes)
    firsts, waiting = np.cumsum(sizes) - sizes, np.argsort(-sizes, kind="stable")
    while waiting.size:
        width = sizes[waiting[0]]
        candidates = sizes[waiting[: max(1, _STACK_ROWS // width)]]
        count = (np.cumsum(width - candidates) <= _CHEAP_PADDING + np.cumsum(candidates) / 4).sum()
        members, waiting = waiting[:count], waiting[count:]
        places = np.arange(width)[:, None]
        yield np.where(places < sizes[members], order.take(firsts[members] + places, mode="clip"), -1)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each array is led by a row's place in its cluster. A short cluster repeats its first row as padding."""

    design: Array
    """(width, clusters, coefficients)"""
    offset: Array
    present: Array
    """1 for a real row and 0 for padding, (width, clusters)."""
    patterns: Array
    """Clusters with the same number here differ only in their counts."""
    response: Response
    """Each part is (width, data sets or 1, clusters). The counts come first."""

    def __len__(self) -> int:
        return len(self.patterns)

    def pick(self, members: Array | slice) -> Clusters:
        arrays = (array[:, members] for array in (self.design, self.offset, self.present))
        return Clusters(*arrays, self.patterns[members], tuple(part[:, :, members] for part in self.response))  # type: ignore[call-arg, arg-type]

    def with_counts(self, counts: Array) -> Clusters:
        return Clusters(self.design, self.offset, self.present, self.patterns, (counts, *self.response[1:]))

    def take(self, rows: Array | slice) -> Clusters:
        return self if self.response[0].shape[1] == 1 else self.with_counts(self.response[0][:, rows])

    def location(self, coefficients: Array) -> Array:
        """The linear predictor without the random intercept, (width, m, clusters)."""
        return coefficients @ self.design.mT + self.offset[:, None]

    def total(self, by_row: Array) -> Array:
        """The sum within each cluster of an array shaped (..., width, m, clusters)."""
        return np.einsum("...wmk,wk->...mk", by_row, self.present)


@dataclass(frozen=True, eq=False)
class Pool:
    """Clusters whose log-likelihoods are those of a few `distinct` ones, plus a term linear in the coefficients."""

    distinct: Clusters
    index: Array
    """Which of `distinct` stands for each cluster."""
    slopes: Array
    levels: Array

    @staticmethod
    def of(clusters: Clusters, is_canonical: bool) -> Pool:
        """Under a canonical link the integral depends on the counts only through their total."""
        if clusters.response[0].shape[1] > 1:
            return Pool(clusters, np.arange(len(clusters)), np.zeros(clusters.design.shape[1:]), 0 * clusters.offset[0])
        counts = clusters.response[0][:, 0] * clusters.present
        firsts, index = distinct_rows(np.column_stack([clusters.patterns, counts.sum(0) if is_canonical else counts.T]))
        excess = counts - counts[:, firsts[index]]
        slopes = np.einsum("wk,wkp->kp", excess, clusters.design)
        return Pool(clusters.pick(firsts), index, slopes, (excess * clusters.offset).sum(0))

    def logliks(self, of_distinct: Array, theta: Array) -> Array:
        return of_distinct[:, self.index] + theta[:, : self.slopes.shape[1]] @ self.slopes.T + self.levels

    def scores(self, of_distinct: Array) -> Array:
        scores = of_distinct[:, self.index]
        scores[..., : self.slopes.shape[1]] += self.slopes
        return scores
