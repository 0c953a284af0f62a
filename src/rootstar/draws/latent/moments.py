"""The score and the information of the marginal likelihood, from draws of the latent variables at one theta.

The score is the mean of the complete-data score (Fisher's identity). The information is the mean of the complete-data
information, less the variance of that score (Louis's). Both are taken unit by unit.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_array, coo_array, csr_array, vstack
from scipy.sparse.csgraph import connected_components

from rootstar.draws.latent.controls import control_weights
from rootstar.draws.latent.program import Run
from rootstar.models.user.calculus import Calculus
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks


class ScoreMoments(NamedTuple):
    theta: Array
    scores: Array
    """(units, p)"""
    information: Array


def mean_of(blocks: list[ScoreMoments]) -> ScoreMoments:
    return ScoreMoments(*(np.mean(parts, axis=0) for parts in zip(*blocks)))


class Units:
    """The independent units of a model: terms of its log density are in one unit if latent variables link them."""

    def __init__(self, function: UnitFunction, natural: Array, draws: Array) -> None:
        """`draws` are two typical values of the latent variables."""
        self._function = function
        links = _links(function, natural, *draws) + _links(function, natural, *draws[::-1])
        self.count, labels = connected_components(block_array([[None, links], [links.T, None]]), directed=False)
        of_latent, self._of_term = np.split(labels, [draws.shape[1]])
        self.idle = np.flatnonzero(links.sum(1) == 0)
        """Latent variables that no term depends on."""
        terms = np.arange(function.units)
        self._sums = csr_array((np.ones(len(terms)), (self._of_term, terms)), shape=(self.count, len(terms)))
        sizes, order = np.bincount(of_latent, minlength=self.count), np.argsort(of_latent, kind="stable")
        firsts = np.cumsum(sizes) - sizes
        groups = (np.flatnonzero(sizes == size) for size in np.unique(sizes))
        self._groups = [(units, order[firsts[units, None] + np.arange(sizes[units[0]])]) for units in groups]

    def count_among(self, terms: Array) -> int:
        return len(np.unique(self._of_term[terms]))

    def moments(self, calculus: Calculus, theta: Array, run: Run) -> ScoreMoments:
        count, size = len(run.latents), len(theta)
        weights = np.empty((2, self.count, count))
        for units, latents in self._groups:
            draws, gradients = (np.moveaxis(array[:, latents], 0, 1) for array in (run.latents, run.gradients))
            weights[:, units] = control_weights(draws, gradients)
        both, points = weights.mean(0), np.tile(theta, (count, 1))
        plain = DataSets((run.latents, np.ones((count, self._function.units))))
        by_term = np.moveaxis(calculus.slopes(self._function, points, plain)[1], 0, 1)
        scores = (self._sums @ by_term.reshape(len(by_term), -1)).reshape(self.count, count, size)
        hessian = calculus.derivatives(self._function, points, DataSets((run.latents, both[self._of_term].T)))[2]
        first, second = np.einsum("hun,unp->hup", weights, scores)
        # The product of two independent means, unlike the square of one, is unbiased.
        variance = np.tensordot(scores * both[..., None], scores, ((0, 1), (0, 1))) - first.T @ second
        return ScoreMoments(theta, (first + second) / 2, -hessian.sum(0) - (variance + variance.T) / 2)


def _links(function: UnitFunction, natural: Array, here: Array, there: Array) -> csr_array:
    """(latent variables, terms): which terms change when each variable alone moves."""

    def terms(latents: Array) -> Array:
        data = DataSets((latents, np.ones((len(latents), function.units))))
        return function(np.tile(natural, (1, len(latents), 1)), data)[0]

    before, parts = terms(here[None]), []
    for run in chunks(len(here), len(here) + function.units):
        is_moved = np.arange(len(here)) == np.arange(run.start, run.stop)[:, None]
        changes = np.abs(terms(np.where(is_moved, there, here)) - before)
        parts.append(coo_array(~(changes <= 1e-12 * (1 + np.abs(before))), dtype=int))
    return csr_array(vstack(parts))
