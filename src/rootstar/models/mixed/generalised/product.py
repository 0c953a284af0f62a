"""Adaptive Gauss-Hermite quadrature for one level of groups, or for two with one inside the other.

The nodes are those of the normal density that matches each unit's integrand at its mode. Given a node of the outer
effects, the inner groups are independent, so the work is linear in their number.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.models.families.base import Family, Response
from rootstar.models.mixed.generalised.joint import Candidate, JointMode, stacked, summed
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.models.mixed.quadrature import roughness
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import outer

_PART_CELLS = 50_000
_MOST_CELLS = 20_000_000
_FEWEST_NODES = 5
# Few distinct sizes let the members of a batch share a rule.
_SIZES = np.array([_FEWEST_NODES, 7, 9, 11, 14, 18, 23, 30, 40, 54, 74, 100, 140, 200])
_MOST_NODES = 100_000
_MODE_CELLS = 2**14
_NODE_CELLS = 2**16


@functools.cache
def _rule(sizes: tuple[int, ...]) -> tuple[Array, Array]:
    """Nodes (dimensions, count), and log weights for an integrand over the standard normal density."""
    nodes, logs = np.empty((0, 1)), np.zeros(1)
    for size in sizes:
        points, weights = np.polynomial.hermite_e.hermegauss(size)
        nodes = np.vstack([nodes.repeat(size, axis=1), np.tile(points, len(logs))])
        logs = np.add.outer(logs, np.log(weights / weights.sum()) + points**2 / 2).ravel()
    # The corners lie further out than any axis reaches.
    kept = (nodes**2).sum(0) <= max(36, (nodes**2).max(initial=0) + 4)
    return nodes[:, kept], logs[kept]


@dataclass(frozen=True, eq=False)
class Product:
    parts: tuple[EffectsLayout, ...]
    roughness: float
    """The inverse width of the likelihood's finest detail: on the link's scale, or in units of sigma."""
    has_scale: bool
    digits: float
    """Wanted in each group's log-likelihood."""
    refinements: int = 0
    """How many sizes above the usual one each axis takes."""

    @staticmethod
    def serves(layout: EffectsLayout) -> bool:
        columns = layout.matrix.shape[1]
        return layout.is_tree and max(layout.inner, layout.outer) <= 3 and columns <= 4

    @staticmethod
    def of(layout: EffectsLayout, family: Family, response: Response) -> Product:
        has_scale = family.link.has_units and "sigma" in family.parameters
        detail = roughness(family.link.name, response[1].max() if family.ceiling == 1 else 1)
        return Product((), detail, has_scale, 3.5 + np.log10(len(layout.group_units))).over(layout)

    def over(self, layout: EffectsLayout) -> Product:
        columns, largest = layout.matrix.shape[1], np.bincount(layout.units).max()
        if largest > (most := _MOST_CELLS // _FEWEST_NODES**columns):
            raise NotAvailableError(
                f"One cluster has {largest:,} rows, and with {columns} random effects in each row the limit is "
                f"{most:,}. Pool identical rows, or drop a random term."
            )
        return replace(self, parts=tuple(layout.parts(_PART_CELLS // 7**columns)))

    def logliks(self, candidate: Candidate) -> Array:
        """(m, units)"""
        return np.hstack([self._over(layout, candidate, 0)[0] for layout in self.parts])

    def derivatives(self, candidate: Candidate, order: int) -> list[Array]:
        """The log-likelihood, the score and, if `order` is 2, the information."""
        shares = [self._over(layout, candidate, order) for layout in self.parts]
        return [np.sum(share, axis=0) for share in zip(*([logliks.sum(1), *rest] for logliks, *rest in shares))]

    def _over(self, layout: EffectsLayout, candidate: Candidate, order: int) -> list[Array]:
        size = candidate.coefficients.shape[1] + len(layout.entries[0])
        results = [
            np.empty((len(candidate), *shape)) for shape in [(layout.unit_count,), (size,), (size, size)][: order + 1]
        ]
        for run in chunks(len(candidate), len(layout.groups), _MODE_CELLS):
            mode = JointMode(layout, candidate.take(run), 1e-3)
            spread = _spread(mode)
            reach = np.einsum("nmr,nmrs->nms", mode.loadings, spread[layout.groups])
            rules, kinds = np.unique(self._sizes(mode, reach), axis=0, return_inverse=True)
            for kind, sizes in enumerate(map(tuple, rules.tolist())):
                alike = np.flatnonzero(kinds.ravel() == kind)
                for some in chunks(len(alike), len(layout.groups) * math.prod(sizes), _NODE_CELLS):
                    nodes = _Nodes(mode, alike[some], sizes, spread, reach)
                    for result, values in zip(results, nodes.results()):
                        result[run][alike[some]] = values
        return results

    def _sizes(self, mode: JointMode, reach: Array) -> Array:
        """The nodes along each axis, (m, columns). Each theta has its own, whatever batch it is in."""
        details = np.abs(reach) * np.exp(-mode.others[0])[..., None] if self.has_scale else np.abs(reach)
        width = np.nan_to_num(details.max(0) * self.roughness * self.digits)
        ranks = np.minimum(np.searchsorted(_SIZES, 3 + 2 * width) + self.refinements, len(_SIZES) - 1)
        most = min(_MOST_NODES, _MOST_CELLS / len(reach))
        while (rows := np.flatnonzero((_SIZES[ranks].prod(1) > most) & ranks.any(1))).size:
            ranks[rows, ranks[rows].argmax(1)] -= 1
        return _SIZES[ranks]


def _spread(mode: JointMode) -> Array:
    """From a standard node to each group's effects, measured from the mode: (groups, m, columns, columns)."""
    arrow, size, columns = mode.arrow, mode.layout.inner, mode.loadings.shape[2]
    spread = np.zeros((*arrow.pull.shape[:2], columns, columns))
    spread[..., :size, :size] = arrow.inner_root
    spread[..., size:, size:] = arrow.outer_root[mode.layout.group_units]
    spread[..., :size, size:] = -arrow.pull @ spread[..., size:, size:]
    return spread


class _NodeWeights(NamedTuple):
    logliks: Array
    outer: Array
    """The probability of each outer node, (units, m, outer nodes)."""
    inner: Array
    """That of each inner node given the outer, (groups, m, outer nodes, inner nodes)."""


class _Nodes:
    """One rule at some members of a batch. A node's index runs through the inner nodes within the outer."""

    def __init__(self, mode: JointMode, members: Array, sizes: tuple[int, ...], spread: Array, reach: Array) -> None:
        self.mode, self.layout, self.members = mode, mode.layout, members
        layout, pick = mode.layout, self._pick
        (inner, self.inner_logs), (others, self.outer_logs) = _rule(sizes[: layout.inner]), _rule(sizes[layout.inner :])
        self.standard = np.vstack([np.tile(inner, others.shape[1]), others.repeat(inner.shape[1], axis=1)])
        self.spread, (own, shared) = pick(spread), layout.split(pick(mode.effects)[..., None])
        self.reach = pick(reach)
        self.deviations = self.spread @ self.standard
        self.inner_effects = own + self.deviations[:, :, : layout.inner]
        self.outer_effects = shared + pick(mode.arrow.outer_root) @ others
        location = pick(mode.centre)[..., None] + np.tensordot(self.reach, self.standard, 1)
        response, rest = ([pick(part)[:, :, None] for part in parts] for parts in (mode.response, mode.others))
        self.terms = mode.counted(mode.family.terms(tuple(response), [location, *rest]))

    def _pick(self, array: Array) -> Array:
        return array if array.shape[1] in (1, len(self.members)) else array[:, self.members]

    @functools.cached_property
    def _leaning(self) -> tuple[Array, Array]:
        """The derivatives, in each entry of the root, of a row's location and of its group's inner effects.

        Each is a multiple of the standard node: (rows, m, entries, columns) and (groups, m, entries, inner, columns).
        An axis is sheared only along later ones, so that volumes stay as they are.
        """
        layout, (columns, effects), size = self.layout, self.layout.entries, self.layout.inner
        levers = self._pick(self.mode.columns)[..., columns, None] * self.spread[:, :, effects][layout.groups]
        weighted = self.reach * self._pick(self.mode.weights)[..., None]
        half = layout.by_group(weighted[:, :, None, :, None] * levers[:, :, :, None])
        shear = np.triu(half + half.mT, 1)[..., :size, :]
        levers -= np.einsum("nmi,nmlir->nmlr", self.reach[..., :size], shear[layout.groups])
        return levers, -self.spread[:, :, None, :size, :size] @ shear

    def _posterior(self) -> _NodeWeights:
        layout = self.layout
        heights = layout.by_group(next(self.terms)) - np.einsum("gmrk,gmrk->gmk", *[self.inner_effects] * 2) / 2
        heights = heights.reshape(*heights.shape[:2], -1, len(self.inner_logs)) + self.inner_logs
        logliks, inner = _normalised(heights)
        logliks, chances = _normalised(
            layout.groups_by_unit(logliks) + self.outer_logs - (self.outer_effects**2).sum(2) / 2
        )
        return _NodeWeights(logliks + self._pick(self.mode.arrow.log_spread()), chances, inner)

    def results(self) -> Iterator[Array]:
        """Yield the units' log-likelihoods, the score by Fisher's identity, and the information by Louis's.

        The nodes move and lean with the integrand as theta changes. That leaves the identities true, and without it the
        two terms of Louis's would nearly cancel, and magnify the rule's error.
        """
        posterior, layout = self._posterior(), self.layout
        yield posterior.logliks.T
        weights = (posterior.inner * posterior.outer[layout.group_units, ..., None]).reshape(
            *posterior.inner.shape[:2], -1
        )
        by_row = weights[layout.groups]
        # At a node that cannot happen, the derivatives may have overflowed.
        is_possible = None if weights.min() > 0 else by_row > 0

        def dense(entry: Any) -> Array:
            return np.broadcast_to(entry, by_row.shape) if is_possible is None else np.where(is_possible, entry, 0)

        first = [dense(entry) for entry in next(self.terms)]
        shift, jacobian = map(self._pick, self.mode.motion)
        inner_shift, outer_shift = layout.split(shift)
        scores = self._scores(first, jacobian) - inner_shift.mT @ self.inner_effects
        scores = scores.reshape(*scores.shape[:3], *posterior.inner.shape[2:])
        given_outer = np.vecdot(scores, posterior.inner[:, :, None])
        of_units = layout.groups_by_unit(given_outer) - outer_shift.mT @ self.outer_effects
        means = np.vecdot(of_units, posterior.outer[:, :, None])
        yield means.sum(0)
        scores -= given_outer[..., None]
        variance = _moment(scores.reshape(*scores.shape[:3], -1), weights)
        if layout.outer:
            variance += _moment(of_units - means[..., None], posterior.outer)
        second = [[dense(entry) for entry in row] for row in next(self.terms)]
        yield self._mean_information(first, second, by_row, shift, jacobian) + self._of_prior(weights, shift) - variance

    def _scores(self, first: list[Array], jacobian: Array) -> Array:
        """Of each group's responses at each node, (groups, m, p, nodes)."""
        layout, (columns, effects), size = self.layout, self.layout.entries, jacobian.shape[3]
        columns_of_rows, loadings = self._pick(self.mode.columns), self._pick(self.mode.loadings)[..., : layout.inner]
        sums = layout.contract(np.concatenate([jacobian[:, :, 0], columns_of_rows, loadings], 2), first[0])
        scores = sums[:, :, :size]
        scores[:, :, -len(columns) :] += sums[:, :, size + columns] * self.deviations[:, :, effects]
        for axis in range(min(layout.inner, len(self.standard) - 1)):
            slope = sums[:, :, axis - layout.inner] - self.inner_effects[:, :, axis]
            scores[:, :, -len(columns) :] += slope[:, :, None] * (self._leaning[1][:, :, :, axis] @ self.standard)
        for index, entry in enumerate(first[1:], 1):
            scores += layout.contract(jacobian[:, :, index], entry)
        return scores

    @property
    def _squares(self) -> Array:
        return outer(self.standard.T, self.standard.T)

    def _of_prior(self, weights: Array, shift: Array) -> Array:
        """The information that the effects' own density adds, as the nodes move."""
        lean, inner = self._leaning[1].swapaxes(2, 3), self.layout.split(shift)[0]
        information, size = summed(shift[:, :, None], shift[:, :, None]), shift.shape[2] - lean.shape[3]
        mixed = summed(np.vecdot(lean, (weights @ self.standard.T)[:, :, None, None]), inner)
        information[:, size:] += mixed
        information[:, :, size:] += mixed.mT
        squares = np.tensordot(weights, self._squares, 1)
        information[:, size:, size:] += (lean @ squares[:, :, None] @ lean.mT).sum((0, 2))
        return information

    def _mean_information(self, first: Any, second: Any, weights: Array, shift: Array, jacobian: Array) -> Array:
        """The mean over the nodes of the information with the effects known."""
        layout, mode, (columns, effects) = self.layout, self.mode, self.layout.entries
        means = stacked([[np.vecdot(entry, weights) for entry in row] for row in second], weights.shape[:2])
        slopes, matrix = [np.vecdot(entry, weights) for entry in first], self._pick(mode.columns)[..., columns]
        information = summed(jacobian, means @ jacobian)
        (levers, lean), standard = self._leaning, self.standard
        weighted = [entry * weights for entry in second[0]]
        tilted = np.stack([np.tensordot(entry, standard.T, 1) for entry in weighted], 2)
        squares = np.tensordot(weighted[0], self._squares, 1)
        mixed = summed(tilted @ levers.mT, jacobian)
        mixed -= np.einsum("nml,nmlp->mlp", matrix * slopes[0][..., None], layout.gather(shift)[:, :, effects])
        size, is_inner = information.shape[1] - len(columns), effects < layout.inner
        drift = np.einsum("nmlir,nmr->nmil", lean[layout.groups], np.tensordot(first[0] * weights, standard.T, 1))
        mixed[:, is_inner, size:] -= np.einsum("nmk,nmkl->mkl", matrix[..., is_inner], drift[:, :, effects[is_inner]])
        information[:, size:] += mixed
        information[:, :, size:] += mixed.mT
        information[:, size:, size:] += summed(levers.mT, squares @ levers.mT)
        for block, slope in zip(mode.local.blocks, slopes):
            if block.bend is not None:
                bend = slope * self._pick(np.broadcast_to(block.bend, mode.centre.T.shape).T)
                information[:, block.columns, block.columns] -= (block.design.T * bend.T[:, None]) @ block.design
        return information


def _normalised(heights: Array) -> tuple[Array, Array]:
    """The log of the sum of the exponentials along the last axis, and their shares. NaN counts as impossible."""
    heights = np.fmax(heights, -1e300)
    top = heights.max(-1, keepdims=True)
    weights = np.exp(heights - top)
    mass = weights.sum(-1, keepdims=True)
    return np.where(top > -1e299, top + np.log(mass), -np.inf)[..., 0], weights / mass


def _moment(centred: Array, weights: Array) -> Array:
    return ((centred * weights[:, :, None]) @ centred.mT).sum(0)
