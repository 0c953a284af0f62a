"""Which random effects each row has, arranged so that their information is a block arrow.

The grouping with the most levels is *inner*: no row has two of its groups. All other effects are *outer*. A *unit* is
a set of rows that share no effect with any other row. Arrays are led by rows, groups or units, and then by the batch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.formula.random_terms import RandomTerm
from rootstar.models.mixed.covariance import effect_scales
from rootstar.numerics import Array

MOST_OUTER_EFFECTS = 2_500
MOST_CROSSINGS = 50_000_000


def _by_columns(values: Array, places: Array, rows: int) -> Any:
    """The sparse matrix with a column for each row of `values`, which stand at `places`."""
    from scipy.sparse import csc_array

    starts = np.arange(0, values.size + 1, values.shape[1])
    return csc_array((values.ravel(), places.ravel(), starts), shape=(rows, len(values)))


class Sum:
    """Adds up the entries of an array that have equal `codes`, which cover its leading axes."""

    def __init__(self, codes: Array, *shape: int) -> None:
        self._shape, self._rank = shape, codes.ndim
        self._matrix = _by_columns(np.ones((codes.size, 1)), codes, math.prod(shape))

    def __call__(self, values: Array) -> Array:
        rest = values.shape[self._rank :]
        return (self._matrix @ values.reshape(self._matrix.shape[1], math.prod(rest))).reshape(*self._shape, *rest)


@dataclass(frozen=True, eq=False)
class EffectsLayout:
    matrix: Array
    """(rows, columns): every term's columns, each of mean square 1, with the `inner` ones first."""
    spans: tuple[slice, ...]
    """The columns of each term."""
    inner: int
    groups: Array
    units: Array
    slots: Array
    """(rows, outer columns): the place of each effect among its unit's `outer` ones."""
    outer: int
    rows: Any
    """Which of the model's rows these are."""

    @staticmethod
    def of(terms: Sequence[RandomTerm]) -> EffectsLayout:
        finest, coarsest = max(terms, key=lambda term: term.size), min(terms, key=lambda term: term.size)
        inner = [term for term in terms if term.size == finest.size and _is_within(term, finest)]
        outer = [term for term in terms if term not in inner]
        units = coarsest.codes
        slots, count = _slots(outer, units)
        # Each inner group carries a square of its unit's outer effects, which pays only if the units are many.
        if not all(_is_within(term, coarsest) for term in terms) or count > max(coarsest.size, slots.shape[1]):
            units = np.zeros_like(units)
            slots, count = _slots(outer, units)
        ends = dict(zip(inner + outer, np.cumsum([len(term.names) for term in inner + outer]).tolist()))
        _check_size(finest, finest.size * ends[inner[-1]], count)
        matrix = np.hstack([term.matrix / effect_scales(term) for term in inner + outer])
        spans = tuple(slice(ends[term] - len(term.names), ends[term]) for term in terms)
        return EffectsLayout(matrix, spans, ends[inner[-1]], finest.codes, units, slots, count, slice(None))

    def parts(self, most: int) -> Iterator[EffectsLayout]:
        """Runs of whole units, of about `most` rows."""
        runs = ((np.cumsum(sizes := np.bincount(self.units)) - sizes) // most)[self.units]
        if not runs.any():
            yield self
            return
        order = np.argsort(runs, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(runs[order])) + 1):
            groups, units = (np.unique(codes[rows], return_inverse=True)[1] for codes in (self.groups, self.units))
            yield replace(self, matrix=self.matrix[rows], groups=groups, units=units, slots=self.slots[rows], rows=rows)

    @property
    def is_tree(self) -> bool:
        """Whether there is one level of groups, or two with one inside the other."""
        return self.outer == self.slots.shape[1]

    @functools.cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and the column of each entry in the lower triangles of the terms' covariances."""
        rows, columns = np.hstack([np.add(np.tril_indices(s.stop - s.start), s.start) for s in self.spans])
        return rows, columns

    @functools.cached_property
    def group_units(self) -> Array:
        owners = np.empty(self.groups.max() + 1, int)
        owners[self.groups] = self.units
        return owners

    @functools.cached_property
    def unit_count(self) -> int:
        return int(self.units.max()) + 1

    @functools.cached_property
    def places(self) -> Array:
        """(rows, columns): where each effect stands in the list of all, which has the inner ones first."""
        first = len(self.group_units) * self.inner + self.units[:, None] * self.outer
        return np.hstack([self.groups[:, None] * self.inner + np.arange(self.inner), first + self.slots])

    @functools.cached_property
    def effect_units(self) -> Array:
        return np.concatenate([self.group_units.repeat(self.inner), np.arange(self.unit_count).repeat(self.outer)])

    @functools.cached_property
    def largest_groups(self) -> Array:
        """For each column, the most rows that share one effect."""
        return np.array([np.bincount(column).max() for column in self.places.T])

    @functools.cached_property
    def by_group(self) -> Sum:
        return Sum(self.groups, len(self.group_units))

    @functools.cached_property
    def by_unit(self) -> Sum:
        return Sum(self.units, self.unit_count)

    @functools.cached_property
    def groups_by_unit(self) -> Sum:
        return Sum(self.group_units, self.unit_count)

    @functools.cached_property
    def effects_by_unit(self) -> Sum:
        return Sum(self.effect_units, self.unit_count)

    @functools.cached_property
    def by_crossing(self) -> Sum:
        return Sum(self.groups[:, None] * self.outer + self.slots, len(self.group_units), self.outer)

    @functools.cached_property
    def by_outer_pair(self) -> Sum:
        rows = self.units[:, None] * self.outer + self.slots
        return Sum(rows[:, :, None] * self.outer + self.slots[:, None], self.unit_count, self.outer, self.outer)

    @functools.cached_property
    def _by_effect(self) -> Sum:
        return Sum(self.places, len(self.effect_units))

    def gather(self, effects: Array) -> Array:
        """From (effects, m, ...) to each row's own, (rows, m, columns, ...)."""
        return effects.take(self.places, axis=0).swapaxes(1, 2)

    def scatter(self, by_row: Array) -> Array:
        """The transpose of `gather`."""
        return self._by_effect(by_row.swapaxes(1, 2))

    def split(self, effects: Array) -> tuple[Array, Array]:
        """From (effects, m, k) to the inner ones, (groups, m, inner, k), and the outer, (units, m, outer, k)."""
        count, rest = len(self.group_units), effects.shape[1:]
        inner = effects[: count * self.inner].reshape(count, self.inner, *rest)
        outer = effects[count * self.inner :].reshape(self.unit_count, self.outer, *rest)
        return inner.swapaxes(1, 2), outer.swapaxes(1, 2)

    def contract(self, left: Array, right: Array) -> Array:
        """Each group's sum of the products of (rows, m, p) and (rows, m, k), as (groups, m, p, k)."""
        rows, count, size = left.shape
        targets = self.groups[:, None] * (count * size) + np.arange(count * size)
        matrix = _by_columns(left.reshape(-1, size), targets, len(self.group_units) * count * size)
        return (matrix @ right.reshape(rows * count, -1)).reshape(-1, count, size, right.shape[2])


def _is_within(term: RandomTerm, other: RandomTerm) -> bool:
    owners = np.empty(term.size, int)
    owners[term.codes] = other.codes
    return bool((owners[term.codes] == other.codes).all())


def _slots(terms: Sequence[RandomTerm], units: Array) -> tuple[Array, int]:
    """A unit with fewer levels than the largest has spare slots, which no row uses."""
    slots, count = [np.empty((len(units), 0), int)], 0
    for term in terms:
        pairs, ranks = np.unique(units * term.size + term.codes, return_inverse=True)
        ranks = ranks - np.searchsorted(pairs, units * term.size)
        slots.append(count + ranks[:, None] * len(term.names) + np.arange(len(term.names)))
        count += (int(ranks.max()) + 1) * len(term.names)
    return np.hstack(slots), count


def _check_size(finest: RandomTerm, inner: int, outer: int) -> None:
    if outer > MOST_OUTER_EFFECTS or inner * outer > MOST_CROSSINGS:
        raise NotAvailableError(
            f"The {inner:,} random effects of {finest.group!r} are linked to {outer:,} others. The limit is "
            f"{MOST_OUTER_EFFECTS:,} others, and {MOST_CROSSINGS:,} for the product of the two numbers. "
            "Drop a random term, or merge some of its levels."
        )
