"""The units of a study, and other orders in which they might have left it.

Those follow the reference censoring model of Pierce and Bellio (2015). It keeps the observed sequence of failures and
censorings, and draws each failure from those at risk by its hazard, and each censoring uniformly.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootstar.models.cox.risk import Entries, Steps
from rootstar.numerics import Array

# Searching a stratum for every draw at once beats a heap for each, up to this size and from this many draws.
_MOST_SEARCHED, _FEWEST_DRAWS = 2_000, 8


class Members(NamedTuple):
    """By slot, for each data set."""

    design: Array
    """(data sets, coefficients, slots)"""
    offset: Array
    entries: Entries

    def eta(self, theta: Array) -> Array:
        if len(self.design) == 1:
            return theta @ self.design[0] + self.offset
        return (theta[:, None] @ self.design)[:, 0] + self.offset

    def take(self, rows: Array | slice) -> Members:
        return self if len(self.design) == 1 else Members(self.design[rows], self.offset[rows], self.entries.take(rows))

    def rearranged(self, order: Array) -> Members:
        design = np.ascontiguousarray(self.design[0].T[order].mT)
        return Members(design, self.offset[0, order], self.entries.rearranged(order))


class Centres(NamedTuple):
    """What was taken from the design in each stratum, which the baseline hazard has absorbed."""

    columns: Array
    """(strata, named coefficients)"""
    offset: Array


@dataclass(frozen=True, eq=False)
class Cohort:
    steps: Steps
    units: Members
    """In the slots in which they were observed."""
    strata: Array
    """The first slot of each, and then the number of slots."""
    arrivals: Array
    """For each unit, the earliest slot that it could fill, which is the last of those after its entry."""
    counts: Array
    """How many identical units each slot stands for. The offset holds the logarithm."""
    rows: Array
    """The design's row in each slot."""
    times: Array
    entered: Array
    """When each slot's unit left, and when it came under observation."""

    def orders(self, failing: Array, leaving: Array) -> Array:
        """The unit in each slot, from the logarithms of exponential waits for failure and for censoring.

        Each is (draws, units). A clock of either kind runs only from one event of that kind to the next.
        """
        size, count = failing.shape
        kinds, queue = np.bincount(self.steps.slots, minlength=count).tolist(), np.argsort(self.arrivals, kind="stable")
        ends = np.searchsorted(self.arrivals[queue], np.arange(count + 1)).tolist()
        if size >= _FEWEST_DRAWS and np.diff(self.strata).max() <= _MOST_SEARCHED:
            return self._searched((leaving, failing), kinds, queue, ends)
        return np.array([self._heaped(waits, kinds, queue.tolist(), ends) for waits in zip(leaving, failing)])

    def _heaped(self, waits: tuple[Array, Array], kinds: list[int], queue: list[int], ends: list[int]) -> list[int]:
        """One draw. A unit that has left by one clock stays in the heap of the other until its turn comes."""
        order, has_left, own = [0] * len(kinds), [False] * len(kinds), [wait.tolist() for wait in waits]
        for first, last in zip(self.strata.tolist(), self.strata[1:].tolist()):
            heaps: list[list[tuple[float, int]]] = [[], []]
            now = [-math.inf, -math.inf]
            for slot in range(last - 1, first - 1, -1):
                if new := queue[ends[slot] : ends[slot + 1]]:
                    for heap, wait, since in zip(heaps, own, now):
                        for entry in zip(np.logaddexp(since, [wait[unit] for unit in new]).tolist(), new):
                            heapq.heappush(heap, entry)
                heap = heaps[kinds[slot]]
                while has_left[(top := heapq.heappop(heap))[1]]:
                    pass
                now[kinds[slot]], order[slot] = top
                has_left[top[1]] = True
        return order

    def _searched(self, waits: tuple[Array, Array], kinds: list[int], queue: Array, ends: list[int]) -> Array:
        size, count = waits[0].shape
        clocks, order, draws = np.full((2, size, count), np.inf), np.empty((count, size), int), np.arange(size)
        for first, last in zip(self.strata.tolist(), self.strata[1:].tolist()):
            now: list[Array | None] = [None, None]
            for slot in range(last - 1, first - 1, -1):
                if ends[slot] < ends[slot + 1]:
                    new = queue[ends[slot] : ends[slot + 1]]
                    for clock, wait, since in zip(clocks, waits, now):
                        clock[:, new] = wait[:, new] if since is None else np.logaddexp(since[:, None], wait[:, new])
                clock = clocks[kinds[slot]]
                order[slot] = chosen = first + clock[:, first:last].argmin(1)
                if ends[slot] > ends[first]:
                    now[kinds[slot]] = clock[draws, chosen]
                clocks[:, draws, chosen] = np.inf
        return order.T

    def draw(self, theta: Array, size: int, rng: np.random.Generator) -> Members:
        failing, leaving = -rng.gumbel(size=(2, size, len(self.arrivals)))
        return self.units.rearranged(self.orders(failing - self.units.eta(theta[None]), leaving))
