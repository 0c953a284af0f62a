"""The cumulative link model, on a table with a row for each distinct design row and a column for each category.

A row's likelihood depends on theta through its cuts, threshold k less the location. A category lies between two
neighbouring cuts, so every matrix of second derivatives in the cuts has three diagonals.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.base import Canonical, Lattice, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Numerics
from rootstar.model.observations import Observations
from rootstar.models.families.ordinal import Ordinal
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks

# The thresholds around an empty category meet. Its gap is taken out of the likelihood and held at 0 with this much
# information, which leaves the other answers as they are without that category.
_STIFFNESS = 1e6


class _Cells(NamedTuple):
    """Each is (data sets, rows, categories), and 0 for a category that is left out."""

    log: Array
    """Of the probability."""
    down: Array
    """Minus its slope in the lower cut."""
    up: Array
    """Its slope in the upper cut."""
    slope: Array
    """Of the log-density at each cut, so with one column fewer."""


class Cumulative(Model):
    """`rows` gives the design, the names and the predictions. `table` is (data sets, its rows, categories)."""

    is_discrete = True
    _is_open = False
    owners: Array
    """The row of the table that holds each row of the design."""

    def __init__(self, rows: Regression, design: Array, offset: Array, table: Array) -> None:
        assert isinstance(rows.family, Ordinal)
        self.family, self.parameters, self.description = rows.family, rows.parameters, rows.description
        self._rows, self._design, self._offset, self._totals = rows, design, offset, table[0].sum(1, keepdims=True)
        self.nobs, (count, self._size), categories = int(self._totals.sum().round()), design.shape, table.shape[2]
        self._cells_each = count * (categories + self._size)
        cost = count * (2e-7 * categories + 1e-9 * self._size**2) + 1e-9 * (self._size + categories) ** 3
        self.numerics = Numerics(cost, 1e-6 * max(1, self.nobs / 100) ** 0.5, is_concave=True, is_steady=True)
        self._observe(table)

    def _observe(self, table: Array) -> None:
        self.table, is_seen = table, table.sum(1) > 0
        is_seen[:, [0, -1]] = True
        self._is_kept, self._held = is_seen[:, None], _STIFFNESS * ~(is_seen[:, 1:-1] | self._is_open)
        # From the gaps to the thresholds, of which the first is 0.
        self._sums = np.tri(table.shape[2] - 1, table.shape[2] - 2, -1) * (self._held[:, None] == 0)

    def _with_table(self, table: Array) -> Self:
        twin = copy.copy(self)
        twin._observe(table)
        return twin

    def suited_to(self, gradient: Callable[[Array], Array], fitted: Array) -> Self:
        """If the interest vanishes with one gap, as a category's probability does, that gap must be free to open."""
        gaps = np.eye(len(fitted), dtype=bool)[self._size :]
        if self._is_open or not len(gaps):
            return self
        slopes = np.abs(np.broadcast_to(gradient(np.where(gaps, 0, fitted)), gaps.shape))
        if not ((slopes * ~gaps).max(1) < 1e-9 * slopes[gaps]).any():
            return self
        twin = copy.copy(self)
        twin._is_open, twin.bounds = True, (np.where(gaps.any(0), 0, -np.inf), np.full(len(fitted), np.inf))
        return twin._with_table(self.table)

    def take(self, rows: Array) -> Self:
        return self if len(self.table) == 1 else self._with_table(self.table[rows])

    def _parts(self, theta: Array) -> Iterator[tuple[Cumulative, slice]]:
        """Runs of a batch that stay in the processor's cache."""
        for rows in chunks(len(theta), self._cells_each):
            is_whole = len(self.table) == 1 or rows.stop - rows.start == len(theta)
            yield self if is_whole else self._with_table(self.table[rows]), rows

    def start(self) -> Array:
        cuts = self.family.rough_cuts(self.table.sum(1))
        level = np.linalg.lstsq(self._design, np.column_stack([np.ones(len(self._offset)), self._offset]))[0].T
        return np.column_stack([-cuts[:, :1] * level[0] - level[1], np.diff(cuts)])

    def _cuts(self, theta: Array) -> Array:
        location = theta[:, : self._size] @ self._design.T + self._offset
        return (self._sums @ theta[:, self._size :, None]).mT - location[..., None]

    def _cells(self, theta: Array) -> _Cells:
        cuts = self._cuts(theta)
        edges = np.full((*cuts.shape[:2], cuts.shape[2] + 2), np.inf)
        edges[..., 0], edges[..., 1:-1] = -np.inf, cuts
        log, (down, up), slope, _ = self.family.errors.between(edges[..., :-1], edges[..., 1:])
        if not self._is_kept.all():
            log, down, up = (np.where(self._is_kept, part, 0) for part in (log, down, up))
        return _Cells(log, -down, up, slope[1, ..., :-1])

    def _loglik(self, theta: Array, log: Array) -> Array:
        return (self.table * log).sum((1, 2)) - np.vecdot(self._held, theta[:, self._size :] ** 2) / 2

    def loglik(self, theta: Array) -> Array:
        return np.hstack([part._loglik(theta[rows], part._cells(theta[rows]).log) for part, rows in self._parts(theta)])

    def unit_logliks(self, theta: Array) -> Array:
        """One for each cell. Once gaps may open, the first is that no row falls in an empty category."""
        logliks = (self.table * self._cells(theta).log).reshape(len(theta), -1)
        if not self._is_open:
            return logliks
        chances = np.diff(self.family.errors.cdf(self._cuts(theta))) * ~self._is_kept[..., 1:-1]
        empty = np.log1p(-chances.sum(2)) @ self._totals
        return np.hstack([empty, logliks.sum(1, keepdims=True) - empty])

    def _vector(self, by_cut: Array, gaps: Array) -> Array:
        """The sum over rows of J' `by_cut`, where J is d cuts / d theta. `gaps` enter where they are held."""
        own = (by_cut.sum(1, keepdims=True) @ self._sums)[:, 0] + self._held * gaps
        return np.concatenate([-by_cut.sum(2) @ self._design, own], 1)

    def _matrix(self, diagonal: Array, above: Array, below: Array) -> Array:
        """The sum over rows of J' D J, from the three diagonals of D."""
        size, design, sums, cuts = self._size, self._design, self._sums, np.arange(diagonal.shape[2])
        across, down = diagonal.copy(), diagonal.copy()
        across[..., :-1] += above
        across[..., 1:] += below
        down[..., :-1] += below
        down[..., 1:] += above
        band = np.zeros((len(diagonal), len(cuts), len(cuts)))
        band[:, cuts, cuts] = diagonal.sum(1)
        band[:, cuts[:-1], cuts[1:]], band[:, cuts[1:], cuts[:-1]] = above.sum(1), below.sum(1)
        matrix = np.empty((len(diagonal), size + len(cuts) - 1, size + len(cuts) - 1))
        matrix[:, :size, :size] = (design.T * across.sum(2)[:, None]) @ design
        matrix[:, :size, size:], matrix[:, size:, :size] = -(design.T @ down @ sums), -(design.T @ across @ sums).mT
        matrix[:, size:, size:] = sums.mT @ band @ sums + self._held[:, None] * np.eye(len(cuts) - 1)
        return matrix

    def _derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        log, down, up, slope = self._cells(theta)
        falling, rising = self.table * down, self.table * up
        first, cross = rising[..., :-1] - falling[..., 1:], -(falling * up)[..., 1:-1]
        diagonal = (rising * up)[..., :-1] + (falling * down)[..., 1:] - first * slope
        score = self._vector(first, -theta[:, self._size :])
        return self._loglik(theta, log), score, self._matrix(diagonal, cross, cross)

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        parts = [part._derivatives(theta[rows]) for part, rows in self._parts(theta)]
        loglik, score, information = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))
        return loglik, score, information

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        from rootstar.models.ordinal.observations import observations

        return observations(self, design, theta)

    @property
    def tangent(self) -> Tangent:
        return Tangent(self._canonical, self.family.phi_version)

    def _canonical(self, fitted: Array) -> Canonical:
        """phi is the sum over cells of d mean count / d theta at the estimate, times the log of the probability."""
        densities = self._totals * np.exp(self.family.errors.log_density(self._cuts(fitted))[0])

        def some(part: Cumulative, theta: Array, weights: Array) -> tuple[Array, Array]:
            log, down, up, _ = part._cells(theta)
            diagonal = weights * (up[..., :-1] + down[..., 1:])
            jacobian = part._matrix(diagonal, -weights[..., :-1] * up[..., 1:-1], -weights[..., 1:] * down[..., 1:-1])
            return part._vector(-weights * np.diff(log), theta[:, self._size :]), jacobian

        def canonical(theta: Array) -> tuple[Array, Array]:
            weights = np.broadcast_to(densities, (len(theta), *densities.shape[1:]))
            phi, jacobian = zip(*(some(part, theta[rows], weights[rows]) for part, rows in self._parts(theta)))
            return np.concatenate(phi), np.concatenate(jacobian)

        return canonical

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._simulate, lambda theta: self._canonical(theta)(theta)[1])

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        whole = self._with_table(np.ones_like(self.table[:1]))
        shares = np.diff(self.family.errors.cdf(whole._cuts(theta[None]))[0], prepend=0, append=1).clip(0)
        totals = self._totals[:, 0].round().astype(int)
        return self._with_table(rng.multinomial(totals, shares, (size, len(totals))).astype(float))

    @property
    def lattice(self) -> Lattice:
        return Lattice(self._events)

    def _events(self, theta: Array) -> tuple[Array, Array]:
        """An event is a response's passing one cut."""
        below = self.family.errors.cdf(self._cuts(theta))
        count, cuts = below.shape[1:]
        steps = np.column_stack([self._design.repeat(cuts, 0), -np.tile(np.tri(cuts, cuts - 1, -1), (count, 1))])
        # Cuts that have met are one, and what holds them together counts as events do.
        variances = self._totals * below * (1 - below) * np.insert(self._held == 0, 0, True, 1)[:, None]
        held = np.broadcast_to(self._held, (len(theta), cuts - 1))
        return np.hstack([variances.reshape(len(theta), -1), held]), np.vstack(
            [steps, np.eye(theta.shape[1])[self._size :]]
        )

    @property
    def prediction(self) -> Prediction:
        return self._rows.prediction
