"""Who is at risk at each failure, and each one's share of the hazard then.

Units fill *slots*, in order of stratum and then of falling exit time, with the failures last among equal times. Each
failure is a *step*, in the same order, so a unit is at risk over one run of steps. Where rows are counted, a slot
stands for several units and a step for several failures.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.batching import chunks

# Running sums are given up where a risk set's hazard is below this share of the mean one, if others are subtracted
# from it, or else where it may underflow.
_CANCELS, _UNDERFLOWS = 1e-4, 1e-100
_MOST_DENSE_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Steps:
    """The order of failures and censorings, which every data set of a batch shares."""

    slots: Array
    """Of the failures."""
    tie_starts: Array
    tie_stops: Array
    """The run of steps at the same time as each."""
    exits: Array
    """For each slot, the first step at which it is at risk."""
    is_nested: bool
    """Whether every unit is at risk from the last step on, as with one stratum and no late entry."""
    spent: Array
    """Efron's rule: the share of the tied failures that have gone by each step."""
    weights: Array
    """How many failures each step stands for."""

    @functools.cached_property
    def has_ties(self) -> bool:
        return bool((self.tie_stops - self.tie_starts > 1).any())

    @functools.cached_property
    def tied_slots(self) -> tuple[Array, Array]:
        return self.slots[self.tie_starts], self.slots[self.tie_stops - 1] + 1


class Entries(NamedTuple):
    """Where each slot's run of steps ends, since its unit entered later than that or the stratum is another."""

    stops: Array
    """(data sets or 1, slots)"""
    queue: Array | None
    """The slots in order of `stops`, unless they are so already."""
    absent: Array
    """For each step, how many of that queue have stopped. It is the same for every data set."""

    def take(self, rows: Array | slice) -> Entries:
        if self.queue is None or len(self.stops) == 1:
            return self
        return Entries(self.stops[rows], self.queue[rows], self.absent)

    def rearranged(self, order: Array) -> Entries:
        """For data sets whose slots are filled from the slots `order` of this one."""
        if self.queue is None:
            return self
        stops = self.stops[0, order]
        return Entries(stops, np.argsort(stops, 1, kind="stable"), self.absent)


def at(values: Array, places: Array) -> Array:
    """Along the last axis of (data sets, columns, places), with `places` given for each data set or for all."""
    return values.take(places[0], -1) if len(places) == 1 else np.take_along_axis(values, places[:, None], -1)


def before(values: Array) -> Array:
    """The sum of the entries before each place, up to one past the last."""
    sums = np.empty((*values.shape[:-1], values.shape[-1] + 1))
    sums[..., 0] = 0
    np.cumsum(values, -1, out=sums[..., 1:])
    return sums


def onwards(values: Array) -> Array:
    """The sum of the entries from each place on."""
    sums = np.empty((*values.shape[:-1], values.shape[-1] + 1))
    sums[..., -1] = 0
    np.cumsum(values[..., ::-1], -1, out=sums[..., -2::-1])
    return sums


class Shares(ABC):
    """The chance that each slot is the one to fail at each step. Arrays are (data sets, columns, slots or steps)."""

    steps: Steps
    log_totals: Array
    """Of the hazards at risk, (data sets, steps)."""

    @abstractmethod
    def mean(self, by_slot: Array) -> Array:
        """At each step."""

    @abstractmethod
    def spread(self, by_step: Array | float) -> Array:
        """For each slot, the sum over failures of its share of these."""

    def information(self, design: Array, means: Array) -> Array:
        """The sum over failures of the covariance of the design, whose `mean` is given."""
        return (design * self.spread(1.0)) @ design.mT - (means * self.steps.weights) @ means.mT


class Running(Shares):
    """By running sums, in a time proportional to the slots."""

    def __init__(self, steps: Steps, entries: Entries, eta: Array) -> None:
        self.steps, self._entries, top = steps, entries, eta.max(1, keepdims=True)
        self.hazards = np.exp(eta - top)[:, None]
        self.totals = self._sums(self.hazards)
        self.log_totals = np.log(self.totals[:, 0]) + top

    @property
    def is_inaccurate(self) -> Array:
        least = _UNDERFLOWS if self.steps.is_nested else _CANCELS * self.hazards.mean(2)
        return (self.totals[:, 0] - least).min(1) < 0

    def _sums(self, values: Array) -> Array:
        steps, entries, running = self.steps, self._entries, before(values)
        first, last = steps.tied_slots
        sums = running.take(last, -1)
        if steps.has_ties:
            sums -= steps.spent * (sums - running.take(first, -1))
        if not steps.is_nested:
            sums -= (running if entries.queue is None else before(at(values, entries.queue))).take(entries.absent, -1)
        return sums

    def mean(self, by_slot: Array) -> Array:
        sums = self._sums(self.hazards * by_slot)
        sums /= self.totals
        return sums

    def spread(self, by_step: Array | float) -> Array:
        steps, rates = self.steps, by_step * self.steps.weights / self.totals
        running = onwards(rates)
        sums = running.take(steps.exits, -1)
        if steps.has_ties:
            spent = onwards(steps.spent * rates)
            sums[..., steps.slots] -= spent.take(steps.tie_starts, -1) - spent.take(steps.tie_stops, -1)
        if not steps.is_nested:
            sums -= at(running, self._entries.stops)
        sums *= self.hazards
        return sums


class Dense(Shares):
    """As a matrix, which keeps its digits however far apart the hazards are, as on the way to an infinite estimate."""

    def __init__(self, steps: Steps, entries: Entries, eta: Array) -> None:
        step, slot = np.ogrid[: len(steps.slots), : eta.shape[1]]
        first, last = (end[:, None] for end in steps.tied_slots)
        logs = np.where((steps.exits <= step) & (step < entries.stops[:, None]), eta[:, None], -np.inf)
        top = logs.max(2, keepdims=True)
        hazards = np.exp(logs - top) * (1 - steps.spent[:, None] * ((first <= slot) & (slot < last)))
        totals = hazards.sum(2, keepdims=True)
        self.steps, self.matrix, self.log_totals = steps, hazards / totals, (np.log(totals) + top)[..., 0]

    def mean(self, by_slot: Array) -> Array:
        return by_slot @ self.matrix.mT

    def spread(self, by_step: Array | float) -> Array:
        return np.atleast_2d(by_step * self.steps.weights) @ self.matrix


def shares(steps: Steps, entries: Entries, eta: Array) -> Iterator[tuple[Array | slice, Shares]]:
    """For the whole batch, and then again for those of its rows that need more care."""
    yield slice(None), (running := Running(steps, entries, eta))
    if (cells := len(steps.slots) * len(steps.exits)) <= _MOST_DENSE_CELLS:
        rows = np.flatnonzero(running.is_inaccurate)
        for run in chunks(len(rows), cells):
            yield rows[run], Dense(steps, entries.take(rows[run]), eta[rows[run]])
