"""Weights that take most of the noise out of a mean over MCMC draws, by Stein's identity.

For any polynomial g, the Laplacian of g plus grad g . grad log density has mean 0. Regressing on those terms is exact
for a polynomial of normal draws, and comes close whenever a unit has few latent variables.
"""

import functools
import itertools
import math

import numpy as np

from rootstar.numerics import Array

_HIGHEST_DEGREE = 4
_DRAWS_FOR_EACH_TERM = 5


@functools.cache
def _exponents(dimension: int, most: int) -> Array:
    """A row for each monomial, up to the highest degree that has at most so many."""
    degrees = [d for d in range(1, _HIGHEST_DEGREE + 1) if math.comb(dimension + d, d) - 1 <= most]
    factors = [f for d in degrees for f in itertools.combinations_with_replacement(range(dimension), d)]
    return np.array([np.bincount(f, minlength=dimension) for f in factors], dtype=int).reshape(len(factors), dimension)


def _stein_terms(latents: Array, gradients: Array, exponents: Array) -> Array:
    spread = latents.std(1, keepdims=True) + 1e-300
    standard, slopes = (latents - latents.mean(1, keepdims=True)) / spread, gradients * spread
    powers = np.polynomial.polynomial.polyvander(standard, _HIGHEST_DEGREE)
    axes = np.arange(latents.shape[2])

    def monomials(lowered: Array) -> Array:
        return powers[:, :, axes, np.maximum(exponents - lowered, 0)].prod(-1)

    terms = np.zeros((*latents.shape[:2], len(exponents)))
    for axis, (power, unit) in enumerate(zip(exponents.T, np.eye(len(axes), dtype=int))):
        terms += power * ((power - 1) * monomials(2 * unit) + monomials(unit) * slopes[..., axis, None])
    return terms


def control_weights(latents: Array, gradients: Array) -> Array:
    """From draws (units, draws, d), two nearly independent sets of weights (2, units, draws) that each sum to 1.

    Each averages one half of the draws, with the regression fitted on the other half, so that neither is biased.
    """
    units, count, dimension = latents.shape
    halves = slice(count // 2), slice(count // 2, None)
    weights = np.zeros((2, units, count))
    exponents = _exponents(dimension, count // 2 // _DRAWS_FOR_EACH_TERM)
    terms = _stein_terms(latents, gradients, exponents) if len(exponents) else np.zeros((units, count, 1))
    for row, (own, other) in zip(weights, (halves, halves[::-1])):
        centred = terms[:, other] - terms[:, other].mean(1, keepdims=True)
        row[:, own] = 1 / (count // 2)
        row[:, other] = -(terms[:, own].mean(1, keepdims=True) @ np.linalg.pinv(centred, 1e-8))[:, 0]
    return weights
