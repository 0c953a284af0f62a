"""Chains at a grid of interest values, each steered to the constrained maximum of the marginal likelihood.

The interest is the first coordinate of theta, and the posterior is about standard normal in theta.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from rootstar.draws.latent.moments import ScoreMoments, Units, mean_of
from rootstar.draws.latent.program import BLOCK, Chain
from rootstar.errors import FitError
from rootstar.models.user.calculus import Calculus
from rootstar.numerics import Array

# The grid aims at this step in r, and runs until the profile has dropped past its 99.9% limits.
_STRIDE = 0.6
_DROP = 5.6
LEVEL = 0.04
"""A profile that changes by less than this from node to node has levelled off."""
_MOST_NODES_EACH_WAY = 24
_MOST_SEARCHES = 25
# Squared distances from the constrained maximum, in standard errors: close enough, and the most that noise explains.
_CLOSE, _NOISY = 0.05, 3.0
_MOST_DIVERGENT = 0.05
_LOGARITHMIC_STEP = 0.5


@dataclass(frozen=True)
class Setting:
    units: Units
    calculus: Calculus
    sampler: Callable[[dict[str, Array], Array, np.random.Generator], Chain]
    rng: np.random.Generator

    def logarithms(self, move: Array) -> Array:
        """What a move in theta does to each parameter that is held as a logarithm."""
        return (self.calculus.parameters.basis @ move)[self.calculus.space.is_logarithmic]

    def p(self, theta: Array) -> dict[str, Array]:
        values = self.calculus.parameters.grouped(self.calculus.natural(theta))
        return {name: np.asarray(value) for name, value in values.items()}


class GridPoint:
    """One value of the interest. `reference` is a positive guess at the information on the nuisance parameters."""

    def __init__(self, setting: Setting, theta: Array, latents: Array, reference: Array) -> None:
        self._setting, self._reference, self.latents = setting, reference, latents
        self._chain = setting.sampler(setting.p(theta), latents, setting.rng)
        self.blocks: list[ScoreMoments] = []
        self.divergences = 0
        self.is_sound = self._search(theta)

    def _sample(self, theta: Array) -> None:
        run = self._chain(self._setting.p(theta))
        self.latents, self.divergences = run.latents[-1], self.divergences + run.divergences
        moments = self._setting.units.moments(self._setting.calculus, theta, run)
        if not np.isfinite(moments.information).all():
            where = self._setting.calculus.space.shown(self._setting.calculus.natural(theta))
            raise FitError(f"The model's log density has no finite derivatives at {where}. Bound its parameters.")
        self.blocks.append(moments)

    def _search(self, theta: Array) -> bool:
        previous = np.inf
        for _ in range(_MOST_SEARCHES):
            self.blocks, self.divergences = [], 0
            try:
                self._sample(theta)
            except FitError:
                return False
            step = self._step()
            distance = step @ self.blocks[0].scores.sum(0)
            # A variance that is leaving 0 gains little at first, however far it has to go.
            change, place = self._setting.logarithms(step), self._setting.logarithms(theta)
            is_returning = ((np.abs(change) > _LOGARITHMIC_STEP / 2) & (change * place < 0)).any()
            if not is_returning and (distance < _CLOSE or previous / 2 < distance < _NOISY):
                self.extend(2)
                return self.divergences <= _MOST_DIVERGENT * BLOCK * len(self.blocks)
            theta, previous, self._reference = theta + step, distance, self.metric
        return False

    @property
    def metric(self) -> Array:
        """The information, kept near the reference, since a difference of two noisy means need not be positive."""
        if not self._reference.size:
            return self._reference
        values, vectors = eigh(mean_of(self.blocks).information[1:, 1:], self._reference)
        back = self._reference @ vectors
        return (back * np.maximum(values, 0.5)) @ back.T

    def _step(self) -> Array:
        score = mean_of(self.blocks).scores.sum(0)[1:]
        step = np.append(0, np.linalg.solve(self.metric, score))
        excess = np.abs(self._setting.logarithms(step)).max(initial=0) / _LOGARITHMIC_STEP
        return step / max(1, np.sqrt(step[1:] @ score) / 3, np.abs(step).max() / 5, excess)

    def onward(self, move: Array) -> Array:
        """The start of the next node. A logarithm that has run off is brought back, so that it can return."""
        calculus, top = self._setting.calculus, self.top
        basis = calculus.parameters.basis
        variances = np.vecdot(basis[:, 1:] @ np.linalg.inv(self.metric), basis[:, 1:])
        back = np.clip(-basis @ top, -_LOGARITHMIC_STEP, _LOGARITHMIC_STEP)
        return top + np.linalg.solve(
            basis, np.where(calculus.space.is_logarithmic & (variances > 2), back, basis @ move)
        )

    @property
    def top(self) -> Array:
        return mean_of(self.blocks).theta + self._step()

    def extend(self, blocks: int) -> None:
        """Each new block overshoots, so that the mean of them all stays at the maximum."""
        while len(self.blocks) < blocks:
            self._sample(self.top + self._step())


def lay_grid(setting: Setting, latents: Array, index: int) -> list[GridPoint]:
    """Outwards from the posterior's centre, for the parameter `index`. A side ends where its chain fails."""
    calculus, size = setting.calculus, len(setting.calculus.steps)
    is_logarithmic = calculus.space.is_logarithmic[index]
    longest = _LOGARITHMIC_STEP / calculus.parameters.basis[index, 0] if is_logarithmic else np.inf
    nodes = [GridPoint(setting, np.zeros(size), latents, np.eye(size - 1))]
    if not nodes[0].is_sound:
        return []
    uphill = 1 if mean_of(nodes[0].blocks).scores[:, 0].sum() > 0 else -1
    for direction in (uphill, -uphill):
        nodes.sort(key=lambda node: direction * node.top[0])
        for _ in range(_MOST_NODES_EACH_WAY):
            if (move := _next_move(nodes, direction, longest)) is None:
                break
            last = nodes[-1]
            if not (node := GridPoint(setting, last.onward(move), last.latents, last.metric)).is_sound:
                break
            nodes.append(node)
    return sorted(nodes, key=lambda node: node.top[0])


def _next_move(nodes: list[GridPoint], direction: int, longest: float) -> Array | None:
    """From the last node along the path, or None if the profile has dropped far enough or has levelled off."""
    if len(nodes) == 1:
        return direction * min(_STRIDE, longest) * np.eye(len(nodes[0].top))[0]
    means = [mean_of(node.blocks) for node in nodes]
    rises = [(a.scores + b.scores).sum(0) @ (b.theta - a.theta) / 2 for a, b in itertools.pairwise(means)]
    logliks = np.cumsum([0, *rises])
    drop, chord = logliks.max() - logliks[-1], nodes[-1].top - nodes[-2].top
    if drop > _DROP or (len(nodes) > 5 and abs(chord[0]) > 0.99 * longest and np.abs(rises[-2:]).max() < LEVEL / 2):
        return None
    before, slope = (mean.scores.sum(0) @ chord for mean in means[-2:])
    # How much r would change over another step as long as the last.
    pace = max(np.sqrt(max(before - slope, 0)), -slope / np.sqrt(max(2 * drop, 1)), 1e-9)
    return chord * min(np.clip(_STRIDE / pace, 0.6, 1.6), longest / abs(chord[0]))
