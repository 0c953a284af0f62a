"""The curvature of the log density in the latent variables, from differences of its gradient, and roots of its inverse.

Variables of one colour are moved together, since their effects on the gradient do not overlap. A root is a list of
arrays with a row for each value of the parameters, and `owners` gives the unit of each of their cells.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rootstar.models.latent.units import JointDensity, Units, dependence
from rootstar.numerics import Array
from rootstar.numerics.linalg import from_spectrum, outer, spectrum, times

_FEWEST_FOR_BAND = 32
_MOST_COLOURS = 1000
# As many dimensions as there are Sobol sequences for.
_MOST_LINKED = 21_201


class Dense:
    """A full matrix for each unit."""

    def __init__(self, units: Units) -> None:
        self._blocks, self.owners = units.blocks, [block.units[:, None, None] for block in units.blocks]
        self.colours = np.zeros(len(units.of_latent), int)
        """Counting from 1. A variable that no term depends on has 0."""
        for block in units.blocks:
            self.colours[block.latents] = 1 + np.arange(block.latents.shape[1])

    def root(self, falls: Array, shifts: Array) -> list[Array]:
        """From how far the gradient falls (m, colour, d) as each colour moves by its `shifts` (m, d)."""
        parts = (np.moveaxis(falls[:, : own.shape[1], own], 1, 2) / shifts[:, own, None] for _, own in self._blocks)
        return [_root((part + part.mT) / 2) for part in parts]

    def newton(self, root: list[Array], gradient: Array) -> tuple[Array, Array]:
        """The step (m, d), and each variable's standard deviation given the later ones."""
        step, spreads = np.zeros(gradient.shape), np.ones(gradient.shape)
        for (_, own), part in zip(self._blocks, root):
            step[:, own], spreads[:, own] = times(part, times(part.mT, gradient[:, own])), part.diagonal(0, 2, 3)
        return step, spreads

    def spread(self, root: list[Array], points: list[Array], latents: Array) -> None:
        """Add standard normal `points` (k, q) for each block, with this covariance, to `latents` (m, k, d)."""
        for (_, own), part, standard in zip(self._blocks, root, points):
            moves = (part.reshape(-1, part.shape[-1]) @ standard.T).reshape(len(latents), -1, len(standard))
            latents[:, : len(standard), own.ravel()] += moves.mT


class Banded:
    """A band, as in a time series or a lattice, with a full border for the few variables that touch many others."""

    def __init__(self, units: Units, pattern: csr_array, border: Array) -> None:
        self._blocks, self._border, rest = units.blocks, border, np.setdiff1d(np.flatnonzero(units.is_used), border)
        self._band = band = rest[reverse_cuthill_mckee(pattern[rest][:, rest], symmetric_mode=True)]
        self._width = int(np.abs(np.subtract(*pattern[band][:, band].nonzero())).max(initial=0))
        self.colours = np.zeros(len(units.of_latent), int)
        self.colours[border] = 1 + np.arange(len(border))
        self.colours[band] = 1 + len(border) + np.arange(len(band)) % (2 * self._width + 1)
        self.owners = [units.of_latent[band][None], units.of_latent[band][:, None], units.of_latent[border][:, None]]

    def root(self, falls: Array, shifts: Array) -> list[Array]:
        """Cholesky's factor of the curvature itself: its band, its border and its corner."""
        band, border = self._band, self._border
        below = np.arange(len(band)) + np.arange(self._width + 1)[:, None]
        bands = falls[:, self.colours[band] - 1, band[below % len(band)]] / shifts[:, None, band] * (below < len(band))
        edges = (falls[:, : len(border)] / shifts[:, border, None]).mT
        sides, corners = edges[:, band], edges[:, border]
        for inner, side, corner in zip(bands, sides, corners):
            inner[:], side[:], corner[:] = _bordered_factor(inner, side, corner)
        return [bands, sides, corners]

    def _coloured(self, row: tuple[Array, ...], white: Array) -> Array:
        """From (d, k)."""
        (inner, side, corner), moves = row, np.zeros(white.shape)
        moves[self._border] = last = _inverse_of_lower(corner).T @ white[self._border]
        moves[self._band] = lapack.dtbtrs(inner, white[self._band] - side @ last, "L", "T")[0]
        return moves

    def newton(self, root: list[Array], gradient: Array) -> tuple[Array, Array]:
        step, spreads = np.zeros(gradient.shape), np.ones(gradient.shape)
        for index, row in enumerate(zip(*root)):
            white = gradient[index, :, None].copy()
            white[self._band] = first = lapack.dtbtrs(row[0], white[self._band], "L")[0]
            white[self._border] = _inverse_of_lower(row[2]) @ (white[self._border] - row[1].T @ first)
            step[index] = self._coloured(row, white)[:, 0]
        spreads[:, self._band], spreads[:, self._border] = 1 / root[0][:, 0], 1 / root[2].diagonal(0, 1, 2)
        return step, spreads

    def spread(self, root: list[Array], points: list[Array], latents: Array) -> None:
        white = np.zeros(latents.shape[:0:-1])
        for (_, own), standard in zip(self._blocks, points):
            white[own, : len(standard)] = standard.T
        for moved, row in zip(latents, zip(*root)):
            moved += self._coloured(row, white).T


def cheapest_curvature(joint: JointDensity, units: Units, natural: Array, start: Array) -> Dense | Banded | None:
    """The form with the fewest colours, or None if there are too many to afford."""
    forms: list[Dense | Banded] = [Dense(units)]
    if _FEWEST_FOR_BAND < units.widest <= _MOST_LINKED:
        links = dependence(lambda points: joint.with_gradients(natural[None], points[None])[1][0], start)
        pattern = csr_array(links + links.T)
        order = np.argsort(-(degrees := np.diff(pattern.indptr)), kind="stable")[: units.is_used.sum()]
        # A border ends where the number of neighbours drops sharply.
        drops = degrees[order[:-1]] / np.maximum(degrees[order[1:]], 1)
        sizes = [0, *(1 + index for index in np.argsort(-drops)[:2] if drops[index] > 1.5)]
        banded = (Banded(units, pattern, order[:size]) for size in sizes)
        forms += [form for form in banded if form.colours.max() < units.widest / 2]
    best = min(forms, key=lambda form: form.colours.max())
    return best if best.colours.max() <= _MOST_COLOURS else None


def _bordered_factor(band: Array, side: Array, corner: Array) -> tuple[Array | float, ...]:
    """Where the density is not concave, a heavier diagonal still gives a step uphill."""
    for extra in (0, *np.geomspace(1e-3, 1e5, 9)) if np.isfinite(band.sum() + side.sum() + corner.sum()) else ():
        heavier = np.vstack([band[0] + extra * (np.abs(band[0]) + 1e-100), band[1:]])
        factor, has_failed = lapack.dpbtrf(heavier, lower=1)
        if has_failed:
            continue
        edge = lapack.dtbtrs(factor, side, "L")[0] if side.size else side
        rest = corner + extra * np.diag(np.abs(corner.diagonal())) - edge.T @ edge
        last, has_failed = lapack.dpotrf(rest, lower=1) if rest.size else (rest, 0)
        if not has_failed:
            return factor, edge, last
    return np.nan, np.nan, np.nan


def _root(curvature: Array) -> Array:
    """Where the density is not concave, the size of its curvature still gives a step uphill and a scale."""
    if curvature.shape[-1] == 1:
        return (np.abs(curvature) + 1e-100) ** -0.5
    is_known = np.isfinite(curvature).all((-1, -2), keepdims=True)
    curvature = np.where(is_known, curvature, np.eye(curvature.shape[-1]))
    try:
        factor = np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        scales = np.sqrt(np.abs(curvature.diagonal(0, -1, -2))) + 1e-100
        values, vectors = spectrum(curvature / outer(scales, scales))
        floor = 1e-13 * np.abs(values).max(-1, keepdims=True) + 1e-13
        factor = scales[..., None] * np.linalg.cholesky(from_spectrum(np.maximum(np.abs(values), floor), vectors))
    return np.where(is_known, _inverse_of_lower(factor).mT, np.nan)


def _inverse_of_lower(factor: Array) -> Array:
    """By halves, since NumPy has no batched triangular solver and its general one raises for the whole batch."""
    size = factor.shape[-1]
    if size <= 1:
        return 1 / factor
    half, inverse = size // 2, np.zeros(factor.shape)
    inverse[..., :half, :half] = first = _inverse_of_lower(factor[..., :half, :half])
    inverse[..., half:, half:] = second = _inverse_of_lower(factor[..., half:, half:])
    inverse[..., half:, :half] = -second @ factor[..., half:, :half] @ first
    return inverse
