"""Linear algebra on stacks of small matrices. One bad matrix never stops the others."""

import math

import numpy as np

from rootstar.numerics import Array

# From this many small matrices on, elimination across the whole stack beats a LAPACK call for each.
_WIDE_STACK = 96
_SMALL_MATRIX = 12


def times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def outer(left: Array, right: Array) -> Array:
    return left[..., :, None] * right[..., None, :]


def block_diagonal(first: Array, second: Array) -> Array:
    matrix = np.zeros((len(first) + len(second), first.shape[1] + second.shape[1]))
    matrix[: len(first), : first.shape[1]], matrix[len(first) :, first.shape[1] :] = first, second
    return matrix


def all_finite(array: Array) -> bool:
    """Quicker than `isfinite(array).all()` on the small arrays of an inner loop."""
    return math.isfinite(np.vdot(array, array)) or bool(np.isfinite(array).all())


def solve_positive(matrices: Array, vectors: Array, check: bool = True) -> Array:
    """Solve symmetric systems. A row is NaN where its matrix is not positive definite, or may be if not `check`."""
    if len(matrices) < _WIDE_STACK or matrices.shape[-1] > _SMALL_MATRIX:
        try:
            if check:
                np.linalg.cholesky(matrices)
            return np.linalg.solve(matrices, vectors[..., None])[..., 0]
        except np.linalg.LinAlgError:
            pass
    size = matrices.shape[-1]
    work = np.empty((size, size + 1, len(matrices)))
    work[:, :size] = matrices.transpose(1, 2, 0)
    work[:, size] = vectors.T
    for k in range(size):
        scaled = work[k, k + 1 :] / np.where(work[k, k] > 0, work[k, k], np.nan)
        work[k + 1 :, k + 1 :] -= work[k, k + 1 : size, None] * scaled
        work[k, k + 1 :] = scaled
    solution = work[:, size]
    for k in range(size - 1, 0, -1):
        solution[:k] -= work[:k, k] * solution[k]
    return solution.T


def solve_gram(left: Array, right: Array, vectors: Array) -> Array:
    """Solve (left right') x = vectors, where left and right are (m, k, p). For k > 1, by least squares."""
    if left.shape[1] == 1:
        return vectors / np.vecdot(left, right)
    gram = left @ right.mT
    scales = np.sqrt(np.abs(gram.diagonal(axis1=1, axis2=2))) + 1e-150
    return times(np.linalg.pinv(np.nan_to_num(gram / outer(scales, scales)), rtol=1e-13), vectors / scales) / scales


def spectrum(matrices: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors. A matrix with a missing entry is read as zero."""
    finite = np.isfinite(matrices).all((-1, -2), keepdims=True)
    return np.linalg.eigh(np.where(finite, matrices, 0))


def from_spectrum(values: Array, vectors: Array) -> Array:
    return (vectors * values[..., None, :]) @ vectors.mT


def positive_inverse(matrices: Array) -> Array:
    """The inverse, or for a matrix that is not positive definite, a positive definite matrix of the same scale."""
    try:
        np.linalg.cholesky(matrices)
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        values, vectors = spectrum(matrices)
        sizes = np.abs(values)
        return from_spectrum(1 / np.maximum(sizes, 1e-14 * sizes.max(-1, keepdims=True) + 1e-100), vectors)


def log_det(matrices: Array) -> Array:
    """NaN where the determinant is not positive."""
    sign, size = np.linalg.slogdet(matrices)
    return np.where(sign > 0, size, np.nan)


def bordered(matrices: Array, columns: Array, rows: Array) -> tuple[Array, Array]:
    """The sign and the log of the size of det(M) det(A M^-1 C'), which stays regular when M is singular.

    C and A are each one border (m, p), or k of them (m, k, p).
    """
    size, count = matrices.shape[-1], 1 if rows.ndim == 2 else rows.shape[1]
    stack = np.zeros((max(len(matrices), len(columns), len(rows)), size + count, size + count))
    stack[:, :size, :size] = matrices
    stack[:, :size, size:] = columns.reshape(-1, count, size).mT
    stack[:, size:, :size] = rows.reshape(-1, count, size)
    sign, log_size = np.linalg.slogdet(stack)
    return (-1) ** count * sign, log_size


def rows_of(array: Array, rows: Array) -> Array:
    """Some rows of a batch. A batch of one stands for every row."""
    return array if len(array) == 1 else array[rows]
