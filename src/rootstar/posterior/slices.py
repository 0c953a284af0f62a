"""The joint posterior integrated within each of a growing set of planes.

Every plane uses the same quasi-random points, placed by a proposal of its own. Their errors are then nearly the same
from plane to plane, and cancel when the marginal density is normalised.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import times
from rootstar.posterior.conditional_modes import climb, narrowed, skew
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.modes import Mode
from rootstar.posterior.planes import Planes
from rootstar.posterior.proposal import BLOCKS, Proposals, Shape, lower_root, mirrored, relative, stacked
from rootstar.posterior.sampling import importance_sample, weigh

_MOST_ADAPTATIONS = 14
_MOST_FOR_SKEW = 24


class Sums(NamedTuple):
    """What a marginal density is made from: the log of each plane's integral, and each block's share of it."""

    nodes: Array
    logs: Array
    blocks: Array
    efficiencies: Array

    @staticmethod
    def of(nodes: Array, log_weights: Array) -> Sums:
        """The weights are shaped (plane, layer, point)."""
        weights, top = relative(log_weights.reshape(len(nodes), -1))
        runs = weights.reshape(len(nodes), -1, BLOCKS, log_weights.shape[2] // BLOCKS)
        blocks = (runs @ np.ones(runs.shape[3])).sum(1) + 1e-300
        total = blocks.sum(1)
        efficiencies = total**2 / (np.vecdot(weights, weights) + 1e-300) / weights.shape[1]
        return Sums(nodes, top + np.log(total), blocks * (BLOCKS / total)[:, None], efficiencies)

    @staticmethod
    def joined(parts: list[Sums], order: Any = slice(None)) -> Sums:
        return Sums(*(np.concatenate(arrays)[order] for arrays in zip(*parts)))


class Slices:
    """A workspace. Its methods replace its arrays and never write into them, so a shallow copy is independent."""

    def __init__(self, joint: JointPosterior, planes: Planes, modes: list[Mode]) -> None:
        self.joint, self.planes, self.modes = joint, planes, modes if planes.size else modes[:1]
        self.shape = Shape(planes.size, planes.size <= 2 or len(modes) > 1)
        self.count = BLOCKS if not planes.size else 256 if joint.is_cheap else 32
        self.nodes = np.empty(0)
        self.layers: list[Proposals] = []
        """One proposal in each plane for each mode. Together they are a mixture."""
        self.is_adapted = False

    def _log_density(self, u: Array, y: Array) -> tuple[Array, Array]:
        x = self.planes.point(u, y)
        return x, self.joint(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1]) + self.planes.log_measure(u, y)

    def weigh(self, u: Array, layers: list[Proposals], z: Array, log_z: Array) -> tuple[Array, Array]:
        """x and the log weight of each point, shaped (plane, layer, point). u is (plane, 1 or point)."""
        shares = [mode.share for mode in self.modes] if z.ndim == 2 else None
        return weigh(lambda y: self._log_density(u, y), layers, self.shape, z, log_z, shares)

    def _sum(self, nodes: Array, layers: list[Proposals]) -> Sums:
        parts = []
        for rows in chunks(len(nodes), self.count * self.joint.size * len(layers), 2**20):
            part = [layer.take(rows) for layer in layers]
            parts.append(
                Sums.of(nodes[rows], self.weigh(nodes[rows, None], part, *mirrored(self.shape, self.count))[1])
            )
        return Sums.joined(parts)

    def add(self, nodes: Array) -> None:
        layers = [self._propose(nodes, index) for index in range(len(self.modes))]
        if self.is_adapted:
            layers = self._adapted(nodes, layers)
        sums = self._sum(nodes, layers)
        if self.nodes.size:
            order = np.concatenate([self.nodes, nodes]).argsort()
            sums = Sums.joined([self.sums, sums], order)
            layers = [stacked(pair).take(order) for pair in zip(self.layers, layers)]
        self.sums: Sums = sums
        self.nodes, self.layers = sums.nodes, layers

    def resample(self, count: int, adapt: bool, rows: Array | None = None) -> None:
        """With more points, and if asked, with heavier tails and proposals that are fitted to the weights.

        Planes other than `rows` hold too little mass to be worth it. They take their neighbours' correction.
        """
        every, old = np.arange(len(self.nodes)), self.sums
        rows = every if rows is None or (adapt and self.joint.is_cheap) else rows
        self.count, others = count, np.setdiff1d(every, rows)
        order, layers = np.concatenate([rows, others]).argsort(), [layer.take(rows) for layer in self.layers]
        if adapt:
            self.shape, self.is_adapted = Shape(self.planes.size, True), True
            layers = self._adapted(self.nodes[rows], layers)
            self.layers = [stacked([new, layer.take(others)]).take(order) for new, layer in zip(layers, self.layers)]
        fresh = self._sum(self.nodes[rows], layers)
        changes = fresh.logs - old.logs[rows]
        known = np.isfinite(changes)
        corrections = np.interp(old.nodes[others], fresh.nodes[known], changes[known]) if known.any() else 0
        kept = Sums(old.nodes[others], old.logs[others] + corrections, old.blocks[others], old.efficiencies[others])
        self.sums = Sums.joined([fresh, kept], order)

    def _adapted(self, nodes: Array, layers: list[Proposals]) -> list[Proposals]:
        count = 2 ** int(np.log2(max(min(self.count // 2, 2048), 48 * self.shape.size, 128)))
        layers, counts = (
            [layer.take(np.arange(len(nodes))) for layer in layers],
            [count] * ((_MOST_ADAPTATIONS if self.joint.is_cheap else 3) * 2 // max(len(layers), 2)),
        )
        importance_sample(lambda rows, y: self._log_density(nodes[rows, None], y), layers, self.shape, counts)
        return layers

    def _propose(self, nodes: Array, index: int) -> Proposals:
        """The normal density at the highest point of each plane, from the best of a few guesses."""
        planes = self.planes
        if not planes.size:
            return Proposals(np.zeros((len(nodes), 1, 0)), np.zeros((len(nodes), 0, 0)))
        mean, root = planes.conditional(nodes, self.modes[index])
        guesses = [mean]
        if self.nodes.size:
            guesses, root = [mean, *self._from_neighbours(nodes, self.layers[index])], self.nearest(nodes, index).root
        joint = self.modes[index].guide or self.joint
        start = self._best(joint, nodes, np.stack(guesses, axis=1), root)
        frame = planes.frame(nodes)
        maxima = climb(joint, start, frame @ root, planes.lean)
        mean, root = planes.within(nodes, maxima.x), lower_root(root @ narrowed(joint, maxima, frame @ root))
        if 2 < planes.size <= _MOST_FOR_SKEW and not planes.funnel and not self.joint.is_costly:
            mean = mean + times(root, skew(self.joint, maxima.x, frame @ root)) * maxima.is_sound[:, None]
        return Proposals(mean[:, None], root, planes.funnel)

    def _alive(self) -> Array:
        alive = np.flatnonzero(np.isfinite(self.sums.logs))
        return alive if alive.size > 1 else np.resize(alive if alive.size else 0, 2)

    def nearest(self, u: Array, index: int) -> Proposals:
        alive = self._alive()
        return self.layers[index].take(alive[np.abs(u[:, None] - self.nodes[alive]).argmin(1)])

    def between(self, u: Array, layer: Proposals, scale: Callable[[Array], Array] = np.sinh) -> Array:
        """The proposals' means, joined up and continued by straight lines on some scale of u."""
        alive = self._alive()
        known, means, wanted = scale(self.nodes[alive]), layer.mean[alive, 0], scale(u)
        left = np.searchsorted(known[1:-1], wanted)
        share = np.nan_to_num((wanted - known[left]) / (known[left + 1] - known[left]), posinf=0, neginf=0)
        return means[left] + share[..., None] * (means[left + 1] - means[left])

    def _from_neighbours(self, nodes: Array, layer: Proposals) -> list[Array]:
        # Far out, a coefficient moves in step with t but the log of a scale moves in step with u.
        with_t, with_u = self.between(nodes, layer), self.between(nodes, layer, np.positive)
        # A plane whose search went astray must not lead those beside it astray.
        alive = self._alive()
        sides = (np.searchsorted(self.nodes[alive], nodes) + np.array([[-1], [0]])).clip(0, len(alive) - 1)
        higher = alive[np.take_along_axis(sides, self.sums.logs[alive][sides].argmax(0)[None], 0)[0]]
        return [with_t, with_u, np.where(np.abs(with_t - with_u) < 30, with_u, with_t), layer.mean[higher, 0]]

    def _best(self, joint: JointPosterior, nodes: Array, guesses: Array, root: Array) -> Array:
        """x at the highest of each plane's guesses, or where all are impossible, at some point around the first."""
        x = self.planes.point(nodes[:, None], guesses)
        if guesses.shape[1] == 1 and not joint.has_prior:
            return x[:, 0]
        logs = joint(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1])
        best = x[np.arange(len(x)), logs.argmax(1)]
        if guesses.shape[1] < 10 and (rows := np.flatnonzero(np.isinf(logs.max(1)))).size:
            z = mirrored(Shape(self.planes.size, True), 256)[0] * np.geomspace(0.5, 30, 256)[:, None]
            best[rows] = self._best(joint, nodes[rows], guesses[rows, :1] + z @ root[rows].mT, root[rows])
        return best

    def points(self, count: int) -> tuple[Array, Array]:
        """So many in each plane: every theta, and the log weights shaped (plane, layer, point)."""
        x, logs = self.weigh(self.nodes[:, None], self.layers, *mirrored(self.shape, count))
        return self.joint.theta(x.reshape(-1, x.shape[-1])), logs
