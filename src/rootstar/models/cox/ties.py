"""Efron's rule for tied failures, which has a term for each of them.

Counted rows can tie millions. The terms are smooth in how many failures remain, so a quadrature rule sums them.
"""

import functools

import numpy as np

from rootstar.numerics import Array

# Each stretch of the sum is 4 times as far from its singularity as the last, so the error is 3**-24 of the terms.
_NODES, _RATIO = 12, 4


@functools.lru_cache(maxsize=4096)
def _stretch(length: int) -> tuple[Array, Array]:
    """Gauss's rule for a sum over 0 to `length` - 1, by Golub and Welsch's method."""
    if length <= _NODES:
        return np.arange(length, dtype=float), np.ones(length)
    k = np.arange(1.0, _NODES)
    nodes, vectors = np.linalg.eigh(np.diag(k * np.sqrt((length**2 - k**2) / (4 * k**2 - 1)) / 2, -1))
    return nodes + (length - 1) / 2, length * vectors[0] ** 2


def _rule(failures: int) -> tuple[Array, Array]:
    """Nodes and weights for a sum over 1 to `failures`."""
    starts = [start for power in range(32) if (start := _RATIO**power) <= failures]
    nodes, weights = zip(*(_stretch(min(_RATIO * start, failures + 1) - start) for start in starts))
    return np.concatenate([start + own for start, own in zip(starts, nodes)]), np.concatenate(weights)


def copies(keys: Array, failures: Array) -> Array:
    """Into how many slots to split each row, so that a tie has a step for each node. Rows with one key are tied."""
    ties = np.unique(keys, return_inverse=True)[1]
    totals, kinds = np.unique(np.maximum(np.bincount(ties, failures), 1), return_inverse=True)
    sizes = np.array([len(_rule(round(total))[0]) for total in totals.tolist()])
    return np.maximum(np.ceil(failures * sizes[kinds][ties] / totals[kinds][ties]), 1).astype(int)


def efron(starts: Array, stops: Array, counts: Array) -> tuple[Array, Array]:
    """`Steps.spent` and `Steps.weights`, from each step's run of ties and the failures in its slot."""
    spent, weights = (stops - 1 - np.arange(len(counts))) / (stops - starts), np.ones(len(counts))
    for start in np.unique(starts[counts > 1]).tolist():
        failures = round(counts[start : stops[start]].sum())
        remaining, own = _rule(failures)
        weights[start : stops[start]] = 0
        spent[start : start + len(own)], weights[start : start + len(own)] = 1 - remaining / failures, own
    return spent, weights
