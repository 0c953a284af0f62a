"""Quasi-random points for integrating within planes, and the distributions that place them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array, special
from rootstar.numerics.linalg import outer, spectrum, times

BLOCKS = 8
"""The points come in this many runs, each even in itself. The spread between their results measures the error."""
_MOST_LOG_STRETCH = 3.0


@functools.lru_cache(maxsize=16)
def uniforms(size: int, count: int) -> Array:
    from scipy.stats import qmc

    return qmc.Sobol(size, rng=np.random.default_rng(size)).random(count) + 2.0**-31


class Shape(NamedTuple):
    """A spherical distribution like Student's t: a standard normal whose radius is stretched."""

    size: int
    is_heavy: bool

    @property
    def df(self) -> float:
        return 2 + self.size / 2 if self.is_heavy else 2 + 2 * self.size

    @property
    def _scale(self) -> float:
        return 1.1 * self.size / np.expm1(self.size / self.df)

    @property
    def log_constant(self) -> float:
        """By how much `log_density` is too high."""
        return float(self.size / 2 * np.log(2 * np.pi) + np.log(self._scale / self.df))

    def stretched(self, uniform: Array) -> Array:
        normal = special.ndtri(uniform)
        squares = np.vecdot(normal, normal)[..., None]
        return normal * np.sqrt(self._scale * np.expm1(squares / self.df) / squares)

    def log_density(self, points: Array) -> Array:
        """Up to a constant."""
        if not self.size:
            return np.zeros(points.shape[:-1])
        outer_squares = np.vecdot(points, points) + 1e-300
        growth = np.log1p(outer_squares / self._scale)
        squares = self.df * growth
        return -squares / 2 - growth - (self.size - 2) / 2 * np.log(outer_squares / squares)


@functools.lru_cache(maxsize=16)
def mirrored(shape: Shape, count: int) -> tuple[Array, Array]:
    """Points in antithetic pairs, with their log density."""
    if not shape.size:
        return np.zeros((count, 0)), np.zeros(count)
    # On a line, folding keeps the pairs from repeating the points that the next block has.
    uniform = uniforms(shape.size, count // 2)
    half = shape.stretched(uniform / 2 if shape.size == 1 else uniform)
    points = np.stack([half, -half], axis=1).reshape(count, shape.size)
    return points, shape.log_density(points)


class Proposals(NamedTuple):
    """For each plane, y = mean + root @ z, after the later entries of z are scaled by exp(funnel * change in y[0])."""

    mean: Array
    """(rows, 1 or count, size)"""
    root: Array
    """Lower triangular, if there is a funnel."""
    funnel: float = 0.0

    def take(self, rows: Array | slice) -> Proposals:
        return Proposals(self.mean[rows], self.root[rows], self.funnel)

    def _log_stretch(self, z: Array) -> Array:
        return np.clip(self.funnel * self.root[:, :1, 0] * z[..., 0], -_MOST_LOG_STRETCH, _MOST_LOG_STRETCH)

    def place(self, z: Array) -> tuple[Array, Array]:
        """The points y, and log |dy / dz|."""
        volume = np.linalg.slogdet(self.root)[1][:, None]
        if self.funnel:
            stretch = self._log_stretch(z)
            z = z * np.exp(stretch[..., None] * (np.arange(z.shape[-1]) > 0))
            volume = volume + (z.shape[-1] - 1) * stretch
        return self.mean + z @ self.root.mT, volume

    def log_density(self, y: Array, shape: Shape) -> Array:
        z, volume = (y - self.mean) @ np.linalg.inv(self.root).mT, np.linalg.slogdet(self.root)[1][:, None]
        if self.funnel:
            stretch = self._log_stretch(z)
            z[..., 1:] *= np.exp(-stretch)[..., None]
            volume = volume + (shape.size - 1) * stretch
        return shape.log_density(z) - volume

    def adapted(self, z: Array, log_weights: Array, shape: Shape) -> tuple[Proposals, Array]:
        """Moved towards the weighted points, as far as they can be trusted, and whether they were already close."""
        size = shape.size
        weights, is_whole = _tempered(log_weights, min(max(4 * size, len(z) / 12), len(z) / 3))
        effective = 1 / np.vecdot(weights, weights)
        # As in fitting a t distribution, far points count for less, so a tail without a variance does no harm.
        weights = weights / (shape.df + 3 + np.vecdot(z, z))
        weights /= weights.sum(1, keepdims=True)
        shift = weights @ z
        covariance = (z.T * weights[:, None]) @ z - outer(shift, shift)
        values, vectors = spectrum(covariance)
        # Noise alone spreads the eigenvalues by about this much, so only what lies beyond it is believed.
        noise, logs = np.sqrt(size / effective)[:, None] * (size > 2), np.log(np.maximum(values, 1e-2))
        logs = np.sign(logs) * np.maximum(np.abs(logs) - noise, np.abs(logs) / 4)
        change = lower_root(vectors * np.exp(logs / 2)[:, None])
        is_whole &= (np.abs(logs).max(1) < 0.2 + noise[:, 0] / 4) & (
            np.vecdot(shift, shift) < 0.1 + 4 * size / effective
        )
        root = self.root.copy()
        if self.funnel:
            root[:, :, 1:] *= np.exp(self._log_stretch(shift[:, None]))[:, :, None]
        return Proposals(self.mean + times(root, shift)[:, None], root @ change, self.funnel), is_whole


def lower_root(root: Array) -> Array:
    """The lower triangular matrix with the same product with its transpose. It changes smoothly with the plane."""
    triangle = np.asarray(np.linalg.qr(root.mT, mode="r")).mT
    return triangle * np.where(triangle.diagonal(axis1=-1, axis2=-2) < 0, -1, 1)[..., None, :]


def stacked(parts: Sequence[Proposals]) -> Proposals:
    means, roots, funnels = zip(*parts)
    return Proposals(np.concatenate(means), np.concatenate(roots), funnels[0])


def relative(log_weights: Array) -> tuple[Array, Array]:
    """Weights whose largest in each row is 1, and the log of what they were divided by. An empty row stays 0."""
    top = log_weights.max(-1)
    return np.exp(log_weights - np.where(np.isfinite(top), top, 0)[..., None]), top


def efficiency(weights: Array) -> Array:
    """The effective number of points, as a share of them all."""
    return weights.sum(-1) ** 2 / (np.vecdot(weights, weights) + 1e-300) / weights.shape[-1]


def _tempered(log_weights: Array, fewest: float) -> tuple[Array, Array]:
    """Weights raised to the highest power up to 1 that leaves enough effective points, and whether that is 1."""
    # A plane with no possible point widens its search.
    log_weights = np.where(np.isfinite(log_weights).any(1, keepdims=True), log_weights, 0)
    weights, powers = np.empty(log_weights.shape), np.ones(len(log_weights))
    rows = np.arange(len(weights))
    for _ in range(30):
        weights[rows] = relative(log_weights[rows] * powers[rows, None])[0]
        possible = np.isfinite(log_weights[rows]).sum(1)
        rows = rows[efficiency(weights[rows]) * log_weights.shape[-1] < np.minimum(fewest, possible / 2)]
        if not rows.size:
            break
        powers[rows] /= 2
    return weights / weights.sum(1, keepdims=True), powers == 1
