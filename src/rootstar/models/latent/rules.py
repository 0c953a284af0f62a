"""Rules for integrating a density that is roughly standard normal, from coarse to fine.

Fineness 0 is Laplace's approximation. The others are product Gauss-Hermite rules in few dimensions, and antithetic
scrambled Sobol points in more. Their tails are stretched, so that heavier ones than the normal's are reached, and they
are scaled to be exact for the normal itself.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array, special

MOST_FOR_QUADRATURE = 3
_NODES = (1, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 200)
FINEST = len(_NODES) - 1
_STRETCH = 0.2


class IntegrationRule(NamedTuple):
    points: Array
    """(count, dimension)"""
    log_weights: Array
    """For the integrand itself, not its ratio to a normal density."""


def size_of(dimension: int, fineness: int) -> int:
    if dimension <= MOST_FOR_QUADRATURE or fineness == 0:
        return _NODES[fineness] ** dimension
    return 32 * 2**fineness


@functools.lru_cache(maxsize=32)
def integration_rule(dimension: int, fineness: int, seed: tuple[int, ...]) -> IntegrationRule:
    """Rules that differ in the last entry of `seed` have unrelated errors."""
    if fineness == 0:
        return IntegrationRule(np.zeros((1, dimension)), np.array([dimension * np.log(2 * np.pi) / 2]))
    if dimension <= MOST_FOR_QUADRATURE:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES[fineness] + seed[-1])
        cells = np.array(list(itertools.product(range(len(nodes)), repeat=dimension)))
        points, log_weights = nodes[cells], np.log(weights)[cells].sum(1)
    else:
        from scipy.stats import qmc

        sobol = qmc.Sobol(dimension, rng=np.random.default_rng([*seed, fineness]))
        half = special.ndtri(sobol.random(size_of(dimension, fineness) // 2) + 2.0**-31)
        points, log_weights = np.vstack([half, -half]), np.zeros(2 * len(half))
    rate = _STRETCH / dimension**0.25
    stretched = np.sinh(rate * points) / rate
    log_weights = log_weights + (points**2 / 2 + np.log(np.cosh(rate * points))).sum(1)
    of_normal = np.logaddexp.reduce(log_weights - (stretched**2).sum(1) / 2)
    return IntegrationRule(stretched, log_weights - of_normal + dimension * np.log(2 * np.pi) / 2)
