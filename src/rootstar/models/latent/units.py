"""The joint density of the data and the latent variables, and the independent units that it falls into."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import block_array, coo_array, csr_array, vstack
from scipy.sparse.csgraph import connected_components

from rootstar.numerics import Array


class JointDensity(Protocol):
    """Takes parameters (m, p), and for each of them k values (m, k, d) of the latent variables, on the whole line."""

    def __call__(self, natural: Array, latents: Array) -> Array:
        """The terms of the log density, (m, k, terms)."""

    def with_gradients(self, natural: Array, latents: Array) -> tuple[Array, Array]:
        """The terms at the first of the k values, and the gradient of their sum at each, (m, k, d)."""


class Latents(NamedTuple):
    joint: JointDensity
    start: Array
    seed: int


class Block(NamedTuple):
    """The units that have the same number q of latent variables."""

    units: Array
    latents: Array
    """(units, q)"""


class Units:
    """Terms are in one unit if latent variables link them. A variable that no term depends on is left out."""

    def __init__(self, joint: JointDensity, natural: Array, start: Array) -> None:
        links = dependence(lambda points: joint(natural[None], points[None])[0], start)
        used = np.flatnonzero(links.sum(1))
        graph = block_array([[None, links[used]], [links[used].T, None]])
        self.count, labels = connected_components(graph, directed=False)
        of_latent, of_term = np.split(labels, [len(used)])
        self.terms = len(of_term)
        self._sums = csr_array((np.ones(self.terms), (of_term, np.arange(self.terms))), shape=(self.count, self.terms))
        sizes, order = np.bincount(of_latent, minlength=self.count), used[np.argsort(of_latent, kind="stable")]
        self.widest = int(sizes.max())
        self.sizes, self.is_used = sizes, np.isin(np.arange(len(start)), used)
        self.of_latent = np.zeros(len(start), int)
        self.of_latent[used] = of_latent
        self._owned = csr_array((np.ones(len(used)), (of_latent, used)), shape=(self.count, len(start)))
        firsts = np.cumsum(sizes) - sizes
        groups = (np.flatnonzero(sizes == size) for size in np.unique(sizes[sizes > 0]))
        self.blocks = [Block(units, order[firsts[units, None] + np.arange(sizes[units[0]])]) for units in groups]

    def totals(self, terms: Array) -> Array:
        """The sum for each unit, on the last axis."""
        return (self._sums @ terms.reshape(-1, self.terms).T).T.reshape(*terms.shape[:-1], self.count)

    def sums(self, values: Array) -> Array:
        """The same for values (m, d) of the latent variables."""
        return (self._owned @ values.T).T


def dependence(function: Callable[[Array], Array], start: Array) -> csr_array:
    """(latent variables, outputs): which outputs change when each variable alone moves, from either of two points."""
    ends, found = start + np.random.default_rng(0).uniform(-0.1, 0.1, (2, len(start))), []
    for here, there in (ends, ends[::-1]):
        parts, width = [], min(max(2**18 // (len(here) + function(here[None]).size), 8), len(here))
        for first in range(0, len(here), width):
            # The first point does not move. All are in one batch of one shape, so they are rounded alike.
            values = function(
                np.where(np.eye(width + 1, len(here), first - 1) * np.arange(width + 1)[:, None], there, here)
            )
            parts.append(coo_array(values[1:] != values[0], dtype=int))
        found.append(csr_array(vstack(parts))[: len(here)])
    return found[0] + found[1]
