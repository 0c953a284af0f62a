"""The units of a study, and other orders in which they might have left it.

Those follow the reference censoring model of Pierce and Bellio (2015). It keeps the observed sequence of failures and
censorings, and draws each failure from those at risk by its hazard, and each censoring uniformly.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootstar.models.cox.risk import Entries, Steps
from rootstar.numerics import Array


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
    """How many identical censored units each slot stands for. The offset holds the logarithm."""

    def orders(self, failing: Array, leaving: Array) -> Array:
        """The unit in each slot, from the logarithms of exponential waits for failure and for censoring.

        Each is (draws, units). A clock of either kind runs only from one event of that kind to the next.
        """
        (size, count), waits = failing.shape, (leaving, failing)
        clocks, order = np.full((2, size, count), np.inf), np.empty((count, size), int)
        kinds, draws = np.bincount(self.steps.slots, minlength=count).tolist(), np.arange(size)
        queue = np.argsort(self.arrivals, kind="stable")
        ends = np.searchsorted(self.arrivals[queue], np.arange(count + 1)).tolist()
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
