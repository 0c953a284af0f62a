"""Orthogonal columns for a design, so that no answer depends on the units or the origin of a covariate."""

from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.numerics import Array

_ALIASED = 1e-11


def orthogonalise(design: Array) -> tuple[Array, Array | None]:
    """A basis that gives `design @ basis` orthogonal columns of mean square 1, and any aliased directions."""
    rows, size = design.shape
    gram = design.T @ design
    lengths = np.sqrt(gram.diagonal())
    if not np.isfinite(lengths).all():
        raise InputError("The design holds a missing, infinite or astronomically large value. Remove or rescale it.")
    try:
        triangle = np.linalg.cholesky(gram, upper=True)
        # Squaring the design squares its condition number, so the quick route is trusted only far from collinearity.
        if (triangle.diagonal() > 1e-4 * lengths).all():
            return np.linalg.inv(triangle) * np.sqrt(rows), None
    except np.linalg.LinAlgError:
        pass
    lengths = np.where(lengths > 0, lengths, 1)
    scaled: Any = np.zeros((0, size))
    for first in range(0, rows, 20_000):
        scaled = np.linalg.qr(np.vstack([scaled, design[first : first + 20_000] / lengths]), mode="r")
    kept = _independent_columns(scaled)
    orthonormal, triangle = np.linalg.qr(scaled[:, kept])
    basis = np.zeros((size, len(kept)))
    basis[kept] = np.linalg.inv(triangle)
    dropped = np.setdiff1d(np.arange(size), kept)
    aliases = np.eye(size)[:, dropped] - basis @ orthonormal.T @ scaled[:, dropped]
    aliases[np.abs(aliases) < 1e-9] = 0
    return basis * np.sqrt(rows) / lengths[:, None], aliases / lengths[:, None] if dropped.size else None


def kinds_of_rows(matrix: Array) -> tuple[Array, Array]:
    """The first of each distinct row, and each row's kind. The columns share a scale, so a generic sum sorts them."""
    keys = np.vecdot(matrix, np.sqrt(np.arange(2.0, matrix.shape[1] + 2) + np.pi))
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _independent_columns(matrix: Array) -> list[int]:
    """From left to right, so that a later column is the one called aliased."""
    kept: list[int] = []
    spanned = np.zeros((len(matrix), 0))
    for index, column in enumerate(matrix.T):
        for _ in range(2):
            column = column - spanned @ (column @ spanned)
        if (length := np.linalg.norm(column)) > _ALIASED:
            kept.append(index)
            spanned = np.column_stack([spanned, column / length])
    return kept
