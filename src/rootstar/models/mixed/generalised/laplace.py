"""Laplace's approximation, for effects that are too many, or too entangled, for a product rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rootstar.models.mixed.generalised.joint import Candidate, JointMode
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks

_CELLS = 2**15
_SETTLED = 1e-11
STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Laplace:
    layout: EffectsLayout

    def over(self, layout: EffectsLayout) -> Laplace:
        return Laplace(layout)

    def _runs(self, count: int) -> list[slice]:
        layout = self.layout
        return list(chunks(count, len(layout.groups) + len(layout.effect_units) * layout.outer // 10, _CELLS))

    def logliks(self, candidate: Candidate) -> Array:
        """(m, units)"""
        return np.vstack(
            [_logliks(JointMode(self.layout, candidate.take(run), _SETTLED)) for run in self._runs(len(candidate))]
        )

    def derivatives(self, candidate: Candidate, order: int) -> list[Array]:
        """The log-likelihood, the score and, if `order` is 2, the information."""
        runs = []
        for run in self._runs(len(candidate)):
            mode = JointMode(self.layout, candidate.take(run), _SETTLED)
            score = _score(mode)
            runs.append([_logliks(mode).sum(1), score, *([self._information(mode, score)] if order > 1 else [])])
        return [np.concatenate(parts) for parts in zip(*runs)]

    def _information(self, mode: JointMode, score: Array) -> Array:
        """By differences of the score. Over so short a step the mode moves in a straight line."""
        (count, size), candidate, shift = score.shape, mode.candidate, mode.motion[0]
        sizes = steps_of(self.layout, candidate)
        members, ways = np.divmod(np.arange(count * size), size)
        information = np.empty((count, size, size))
        for run in self._runs(count * size):
            member, way = members[run], ways[run]
            step = sizes[member, way]
            moved = candidate.take(member).moved(self.layout, np.eye(size)[way] * step[:, None])
            there = JointMode(self.layout, moved, None, mode.effects[:, member] + shift[:, member, way] * step)
            information[member, way] = (score[member] - _score(there)) / step[:, None]
        return (information + information.mT) / 2


def steps_of(layout: EffectsLayout, candidate: Candidate) -> Array:
    """For differences in each coefficient, and in each entry of the root."""
    roots = candidate.root.diagonal(0, 1, 2)[:, layout.entries[1]]
    return STEP * np.hstack([np.ones_like(candidate.coefficients), roots])


def _logliks(mode: JointMode) -> Array:
    return (mode.height + mode.arrow.log_spread()).T


def _score(mode: JointMode) -> Array:
    """The determinant moves with the weights, whose slopes are the family's third derivatives, and with the root."""
    layout, (columns, effects), loadings = mode.layout, mode.layout.entries, mode.loadings
    leaning = np.einsum("nmrs,nms->nmr", mode.arrow.covariances(), loadings)
    leverage = np.einsum("nmr,nmr->nm", leaning, loadings)
    step = 1e-3 * np.sqrt(leverage) + 1e-6 * mode.candidate.fixed.predictor.unit  # type: ignore[attr-defined]
    above, below = (list(mode.terms(mode.centre + way))[2][0] for way in (step, -step))
    drags = [(low - high) * leverage / (4 * step) for high, low in zip(above, below)]
    # What is left of the way to the mode counts too, since a large information would magnify it.
    pull = layout.scatter(loadings * (drags[0] + mode.first[0])[..., None]) - mode.effects
    response = layout.gather(mode.arrow.solve(pull[..., None])[..., 0])
    change = np.einsum("nmr,nmr->nm", loadings, response)
    first = [slope + drag - weight * change for slope, drag, weight in zip(mode.first, drags, mode.second[0])]
    by_effect = first[0][..., None] * layout.gather(mode.effects) + mode.first[0][..., None] * response
    by_effect -= mode.weights[..., None] * leaning
    of_root = (mode.columns.transpose(1, 2, 0) @ by_effect.swapaxes(0, 1))[:, columns, effects]
    return np.hstack([mode.local.gradient([entry.T for entry in first]), of_root])
