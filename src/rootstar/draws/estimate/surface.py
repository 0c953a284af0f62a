"""A smooth surface through values stored at the draws: a quadratic plus Gaussian-kernel interpolation."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array

_LENGTHS = [(2.0, 3.0), (3.0, 6.0), (6.0, 6.0), (5.0, 12.0)]
_JITTERS = [1e-10, 1e-8, 1e-6, 1e-4, 1e-2]
_TUNING_POINTS = 250


def quadratic_terms(points: Array) -> Array:
    rows, columns = np.triu_indices(points.shape[1])
    return np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns]])


def quadratic_parts(coefficients: Array, dimension: int) -> tuple[Array, Array]:
    """The gradient at 0 and the Hessian of a quadratic, from the coefficients of `quadratic_terms`."""
    upper = np.zeros((dimension, dimension))
    upper[np.triu_indices(dimension)] = coefficients[dimension + 1 :]
    return coefficients[1 : dimension + 1], upper + upper.T


def _kernel(left: Array, right: Array) -> Array:
    exponent = left @ right.T
    exponent -= (left**2).sum(1)[:, None] / 2
    exponent -= (right**2).sum(1) / 2
    return np.exp(exponent, out=exponent)


def _inverse(kernel: Array, jitter: float) -> Array:
    from scipy.linalg import cho_factor, lapack

    factor, _ = cho_factor(kernel + jitter * np.eye(len(kernel)), overwrite_a=True, check_finite=False)
    upper = np.triu(lapack.dpotri(factor, overwrite_c=True)[0])
    return upper + np.triu(upper, 1).T


class Tuning(NamedTuple):
    misfit: float
    lengths: Array
    jitter: float
    """It absorbs rounding: samplers write six digits, or work in single precision."""


def tuned(points: Array, values: Array) -> Tuning:
    """The kernel lengths, along the interest and across it, and the jitter that best predict left-out values."""
    dimension = points.shape[1]
    count = (dimension + 1) * (dimension + 2) // 2
    some = np.linspace(0, len(points) - 1, min(len(points), count + _TUNING_POINTS)).astype(int)
    contrasts = np.linalg.qr(quadratic_terms(points[some]), mode="complete")[0][:, count:]
    trials = []
    for along, across in _LENGTHS:
        lengths = np.array([along, *itertools.repeat(across, dimension - 1)]) * max(1, np.sqrt(dimension / 6))
        kernel = _kernel(points[some] / lengths, points[some] / lengths)
        eigenvalues, vectors = np.linalg.eigh(contrasts.T @ kernel @ contrasts)
        vectors = contrasts @ vectors
        for jitter in _JITTERS:
            scaled = vectors / (eigenvalues + jitter)
            left_out = scaled @ (values[some] @ vectors) / (scaled * vectors).sum(1)
            trials.append(Tuning(np.sqrt(np.abs(left_out)).mean(), lengths, jitter))
    return min(trials, key=lambda trial: trial.misfit)


class Smoother:
    """The linear map from values at `points` to a surface."""

    def __init__(self, points: Array, tuning: Tuning) -> None:
        self.points, self.lengths = points, tuning.lengths
        inverse = _inverse(_kernel(points / self.lengths, points / self.lengths), tuning.jitter)
        self._terms = quadratic_terms(points)
        self._rough_trend = np.linalg.solve(self._terms.T @ self._terms, self._terms.T)
        weighted = self._terms.T @ inverse
        self._to_trend = np.linalg.solve(weighted @ self._terms, weighted)
        self._to_weights = inverse - weighted.T @ self._to_trend

    def coefficients(self, values: Array) -> tuple[Array, Array]:
        """The quadratic's coefficients and the kernels' weights, for one column of values or several."""
        # Taking out a rough quadratic first keeps the ill-conditioned kernel matrix away from the large numbers.
        rough = self._rough_trend @ values
        rest = values - self._terms @ rough
        return rough + self._to_trend @ rest, self._to_weights @ rest

    def without(self, values: Array, block: Array) -> Array:
        """`values` with a block replaced by its prediction from the others: smoothing these ignores the block."""
        rest = values - self._terms @ (self._rough_trend @ values)
        altered = values.copy()
        altered[block] -= np.linalg.solve(self._to_weights[np.ix_(block, block)], self._to_weights[block] @ rest)
        return altered

    def left_out_errors(self, values: Array) -> Array:
        """Each value less its prediction from all the others."""
        return self.coefficients(values)[1] / np.diag(self._to_weights)

    def values(self, at: Array, coefficients: tuple[Array, Array]) -> Array:
        trend, weights = coefficients
        return quadratic_terms(at) @ trend + _kernel(at / self.lengths, self.points / self.lengths) @ weights

    def first_order(self, at: Array, coefficients: tuple[Array, Array]) -> tuple[Array, Array]:
        """Values (node, column) and gradients (node, column, coordinate) of several surfaces."""
        trend, weights = coefficients
        kernel, kernel_slopes, term_slopes = self._slopes(at)
        return quadratic_terms(at) @ trend + kernel @ weights, trend.T @ term_slopes + weights.T @ kernel_slopes

    def gradient_weights(self, at: Array) -> Array:
        """The weights (point, coordinate) that turn any values into their surface's gradient at one node."""
        _, kernel_slopes, term_slopes = self._slopes(at)
        weights = self._to_trend.T @ term_slopes[0] + self._to_weights @ kernel_slopes[0]
        return weights + self._rough_trend.T @ (term_slopes[0] - self._terms.T @ weights)

    def _slopes(self, at: Array) -> tuple[Array, Array, Array]:
        kernel = _kernel(at / self.lengths, self.points / self.lengths)
        # Central differences are exact for a quadratic.
        differences = [(quadratic_terms(at + step) - quadratic_terms(at - step)) / 2 for step in np.eye(at.shape[1])]
        return kernel, kernel[..., None] * (self.points - at[:, None]) / self.lengths**2, np.stack(differences, -1)

    def second_order(self, at: Array, coefficients: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        """The value, gradient and Hessian of one surface at each node."""
        trend, weights = coefficients
        slope, curvature = quadratic_parts(trend, at.shape[1])
        parts = _kernel(at / self.lengths, self.points / self.lengths) * weights
        offsets = (self.points - at[:, None]) / self.lengths**2
        weighted, total = offsets * parts[..., None], parts.sum(1)
        hessian = curvature + weighted.mT @ offsets - total[:, None, None] * np.diag(self.lengths**-2.0)
        return quadratic_terms(at) @ trend + total, slope + at @ curvature + weighted.sum(1), hessian
