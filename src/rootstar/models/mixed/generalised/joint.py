"""The joint density of the responses and the standardised effects z: its mode, and how that moves.

A row's location is its fixed part plus `matrix @ rotation @ root @ z`. Derivatives here are in the coefficients (all
of theta but the covariance), and then in the entries of `root` that `EffectsLayout.entries` lists.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.models.families.base import Matrix
from rootstar.models.mixed.generalised.arrow import Arrow
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array

_MOST_ROUNDS = 100
_MOST_BACKTRACKS = 25


@dataclass(frozen=True, eq=False)
class Candidate:
    """A batch of data sets without their random effects, and a value of the parameters for each."""

    fixed: Regression
    coefficients: Array
    rotation: Array
    root: Array

    def __len__(self) -> int:
        return len(self.root)

    def take(self, rows: Any) -> Candidate:
        return Candidate(self.fixed.take(rows), self.coefficients[rows], self.rotation[rows], self.root[rows])

    @property
    def counts(self) -> Array | float:
        """(rows, 1, 1, 1)"""
        return 1.0 if self.fixed.frequencies is None else self.fixed.frequencies.counts[:, None, None, None]

    def moved(self, layout: EffectsLayout, steps: Array) -> Candidate:
        size, root = self.coefficients.shape[1], self.root.copy()
        root[:, *layout.entries] += steps[:, size:]
        return Candidate(self.fixed, self.coefficients + steps[:, :size], self.rotation, root)


def along_rows(matrix: Array, by_batch: Array) -> Array:
    """(rows, columns) times (m, columns, k), as (rows, m, k)."""
    return (matrix @ by_batch.swapaxes(0, 1).reshape(matrix.shape[1], -1)).reshape(len(matrix), len(by_batch), -1)


def stacked(entries: Matrix, shape: tuple[int, ...]) -> Array:
    """A family's matrix of entries as one array, with two more axes."""
    array = np.empty((*shape, len(entries), len(entries[0])))
    for j, row in enumerate(entries):
        for k, entry in enumerate(row):
            array[..., j, k] = entry
    return array


def summed(left: Array, right: Array) -> Array:
    """The sum of left' right over the first axis, for each member of the batch."""
    left, right = (part.swapaxes(0, 1).reshape(part.shape[1], -1, part.shape[3]) for part in (left, right))
    return left.mT @ right


class LoadedRows:
    """The rows of a layout at one candidate, before the effects are known."""

    def __init__(self, layout: EffectsLayout, candidate: Candidate) -> None:
        self.layout, self.candidate, self.family = layout, candidate, candidate.fixed.family
        self.local: Any = candidate.fixed.predictor.at(candidate.coefficients, layout.rows)
        self.response = tuple(part.swapaxes(0, 1) for part in candidate.fixed.response_in(layout.rows))
        self.offset, *self.others = (value.T for value in self.local.values)
        self.columns = along_rows(layout.matrix, candidate.rotation)
        self.loadings = along_rows(layout.matrix, candidate.rotation @ candidate.root)

    def terms(self, location: Array) -> Iterator[Any]:
        return self.counted(self.family.terms(self.response, [location, *self.others]))

    def counted(self, terms: Iterator[Any]) -> Iterator[Any]:
        """With each row, along the first axis, as often as it was counted."""
        if (frequencies := self.candidate.fixed.frequencies) is None:
            return terms
        counts = frequencies.counts[self.layout.rows]

        def times(entry: Any, shape: tuple[int, ...]) -> Any:
            is_list = isinstance(entry, list | tuple)
            return [times(part, shape) for part in entry] if is_list else entry * counts.reshape(shape)

        first = next(terms)
        return (times(entry, (-1, *[1] * (first.ndim - 1))) for entry in itertools.chain([first], terms))

    def location(self, effects: Array) -> Array:
        return self.offset + np.einsum("nmr,nmr->nm", self.loadings, self.layout.gather(effects))

    def jacobian(self, more: int) -> Array:
        """Of each predictor in the coefficients, (rows, m, predictors, coefficients), and `more` columns of 0."""
        blocks = self.local.blocks
        jacobian = np.zeros((*self.offset.shape, len(blocks), self.candidate.coefficients.shape[1] + more))
        for index, block in enumerate(blocks):
            slope = 1.0 if block.slope is None else np.broadcast_to(block.slope, self.offset.T.shape).T[..., None]
            jacobian[:, :, index, block.columns] = slope if block.design is None else slope * block.design[:, None]
        return jacobian


class JointMode(LoadedRows):
    """Newton's method stops after a step that gains less than `enough`, so the next would gain about its square.

    With `enough` None, `start` is taken as the mode.
    """

    def __init__(
        self, layout: EffectsLayout, candidate: Candidate, enough: float | None, start: Array | None = None
    ) -> None:
        super().__init__(layout, candidate)
        self._move(self._rough_effects() if start is None else start)
        if start is None and not np.isfinite(self.height).all():
            self._move(np.where(np.isfinite(self.height)[layout.effect_units], self.effects, 0))
        is_going = enough is not None
        for _ in range(_MOST_ROUNDS):
            self.arrow = self._arrow()
            if not is_going:
                break
            slope = layout.scatter(self.loadings * self.first[0][..., None]) - self.effects
            step = self.arrow.solve(slope[..., None])[..., 0]
            gain = layout.effects_by_unit(step * slope)
            is_going = bool((gain > enough).any())
            self._climb(step, gain)

    def _rough_effects(self) -> Array:
        """The mode if each row's log-likelihood were a parabola about the location that its own response suggests."""
        rough = self.family.rough_location(self.candidate.fixed.response_in(self.layout.rows)).T
        rough = np.broadcast_to(rough, self.offset.shape)
        _, (slope, *_), ((weights, *_), *_) = self.terms(rough)
        weights = np.broadcast_to(np.fmax(weights, 0), rough.shape)
        pull = self.layout.scatter(self.loadings * (slope + weights * (rough - self.offset))[..., None])
        return Arrow(self.layout, self.loadings, weights).solve(pull[..., None])[..., 0]

    def _move(self, effects: Array) -> None:
        self.effects, self.centre = effects, self.location(effects)
        logliks, self.first, self.second = self.terms(self.centre)
        self.height = self.layout.by_unit(logliks) - self.layout.effects_by_unit(effects * effects) / 2

    def _arrow(self) -> Arrow:
        self.weights = weights = np.broadcast_to(self.second[0][0], self.centre.shape)
        arrow = Arrow(self.layout, self.loadings, weights)
        if (weights < 0).any() and (is_convex := ~np.isfinite(arrow.log_spread())).any():
            return Arrow(self.layout, self.loadings, np.where(is_convex[self.layout.units], abs(weights), weights))
        return arrow

    def _climb(self, step: Array, gain: Array) -> None:
        start, lowest, length = self.effects, self.height - 1e-12 * (100 + np.abs(self.height)), np.ones_like(gain)
        for _ in range(_MOST_BACKTRACKS):
            self._move(start + step * length[self.layout.effect_units])
            if not (fallen := ~(self.height >= lowest) & (gain > 1e-9)).any():
                return
            length[fallen] *= 0.3

    @functools.cached_property
    def motion(self) -> tuple[Array, Array]:
        """The derivatives of the mode (effects, m, p), and with it of each predictor (rows, m, predictors, p)."""
        layout, (columns, effects), size = self.layout, self.layout.entries, self.candidate.coefficients.shape[1]
        jacobian = self.jacobian(len(columns))
        jacobian[:, :, 0, size:] = self.columns[..., columns] * layout.gather(self.effects)[..., effects]
        coupling = np.einsum("nmj,nmjp->nmp", stacked(self.second[:1], self.centre.shape)[:, :, 0], jacobian)
        push = -self.loadings[..., None] * coupling[:, :, None]
        push[:, :, effects, size + np.arange(len(columns))] += self.columns[..., columns] * self.first[0][..., None]
        shift = self.arrow.solve(layout.scatter(push))
        jacobian[:, :, 0] += np.einsum("nmr,nmrp->nmp", self.loadings, layout.gather(shift))
        return shift, jacobian
