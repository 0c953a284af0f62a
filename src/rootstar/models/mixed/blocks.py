"""A stack of equally sized normal vectors, and its share of the likelihood, the information and Skovgaard's phi."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rootstar.models.mixed.covariance import Covariance
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, spectrum

# Past this size the arithmetic on a block costs more than the calls do.
LARGE = 48


@dataclass(frozen=True, eq=False)
class Blocks:
    response: Array
    """(data sets, blocks, size)"""
    design: Array
    """(blocks, size, coefficients)"""
    matrices: dict[str, Array]
    """What the covariance is built from. Each is (blocks or 1, size, size)."""
    weights: Array
    """How many times each block's log-density counts."""
    units: Array
    """The independent unit that each block belongs to."""
    scatter: Array | None = None
    """If given, the log-likelihood is its mean over responses with this covariance about `response`."""

    @property
    def is_noise(self) -> bool:
        """Whether these are independent errors, which no random effect touches."""
        return [name for name, matrix in self.matrices.items() if matrix.any()] == ["identity"]

    def take(self, rows: Array | slice) -> Blocks:
        scatter = None if self.scatter is None else rows_of(self.scatter, rows)  # type: ignore[arg-type]
        return replace(self, response=rows_of(self.response, rows), scatter=scatter)  # type: ignore[arg-type]

    def averaged(self, covariance: Covariance, theta: Array) -> Blocks:
        return replace(self, response=self.mean(theta), scatter=covariance.value(self.working(theta), self.matrices))

    def mean(self, theta: Array) -> Array:
        count, size, coefficients = self.design.shape
        flat = theta[:, :coefficients] @ self.design.reshape(count * size, coefficients).T
        return flat.reshape(len(theta), count, size)

    def working(self, theta: Array) -> Array:
        return theta[:, self.design.shape[2] :]

    def logliks(self, covariance: Covariance, theta: Array) -> Array:
        """(m, blocks)"""
        precision, log_det = _inverse(covariance.value(self.working(theta), self.matrices))
        residual = self.response - self.mean(theta)
        if self.scatter is not None:
            log_det = log_det + (precision * self.scatter).sum((2, 3))
        return (log_det + _dot(residual, _times(precision, residual))) * (-self.weights / 2)

    def derivatives(self, covariance: Covariance, theta: Array) -> tuple[Array, Array, Array]:
        value, slopes, bends = covariance.jet(self.working(theta), self.matrices)
        precision, log_det = _inverse(value)
        residual = self.response - self.mean(theta)
        pull = _times(precision, residual)
        weighted = pull * self.weights[:, None]
        # Twice the derivative of the log-likelihood in each entry of the covariance.
        excess = pull[..., None] * pull[..., None, :] - precision
        columns = self._beside_design(_times(slopes, pull[:, None]))
        information, size = self._gram(precision, columns), self.design.shape[2]
        relative = _relative(precision, slopes)
        information[:, size:, size:] -= self._traces(relative, relative) / 2
        if self.scatter is not None:
            ratio = precision @ self.scatter
            log_det, excess = log_det + ratio.trace(0, 2, 3), excess + ratio @ precision
            information[:, size:, size:] += self._traces(relative, relative @ ratio[:, None])
        excess = self._summed(excess, value)
        for (row, column), bend in bends.items():
            share = (excess * bend).sum((1, 2, 3)) / 2
            information[:, size + row, size + column] -= share
            if row != column:
                information[:, size + column, size + row] -= share
        on_mean = _flat(weighted, 1) @ self.design.reshape(weighted[0].size, size)
        score = np.concatenate([on_mean, np.vecdot(_flat(slopes, 2), _flat(excess, 1)[:, None]) / 2], axis=1)
        return (log_det + _dot(residual, pull)) @ self.weights / -2, score, information

    def canonical(self, covariance: Covariance, fitted: Array, theta: Array) -> tuple[Array, Array]:
        """Skovgaard's phi: how the mean log-likelihood at theta changes with the truth, at `fitted`."""
        value, slopes = covariance.slopes(self.working(theta), self.matrices)
        precision, size = _inverse(value)[0], self.design.shape[2]
        relative = frozen = _relative(precision, slopes)
        if fitted is not theta:
            frozen = _relative(precision, covariance.slopes(self.working(fitted), self.matrices)[1])
        shift = (theta - fitted)[:, :size]
        pull = _times(precision, self.mean(shift))
        jacobian = self._gram(precision, self._beside_design(-_times(slopes, pull[:, None])))
        jacobian[:, size:, :size] = 0
        jacobian[:, size:, size:] = self._traces(frozen, relative) / 2
        traces = np.einsum("mkbii,b->mk", frozen, self._shares(value))
        return np.concatenate([_times(jacobian[:, :size, :size], shift), -traces / 2], axis=1), jacobian

    def expected_information(self, covariance: Covariance, theta: Array) -> tuple[Array]:
        value, slopes = covariance.slopes(self.working(theta), self.matrices)
        precision, size = _inverse(value)[0], self.design.shape[2]
        relative = _relative(precision, slopes)
        information = np.zeros((len(theta), theta.shape[1], theta.shape[1]))
        information[:, :size, :size] = self._gram(precision, self.design.transpose(2, 0, 1)[None])
        information[:, size:, size:] = self._traces(relative, relative) / 2
        return (information,)

    def _shares(self, covariances: Array) -> Array:
        """The weights, added up if one covariance serves for every block."""
        return self.weights if covariances.shape[-3] > 1 else self.weights.sum(keepdims=True)

    def _summed(self, by_block: Array, like: Array) -> Array:
        if like.shape[1] > 1:
            return by_block * self.weights[:, None, None]
        return (self.weights @ _flat(by_block, 2)).reshape(len(by_block), *like.shape[1:])

    def _beside_design(self, columns: Array) -> Array:
        """From (m, k, blocks, size) to (m, coefficients + k, blocks, size)."""
        joined = np.empty((len(columns), self.design.shape[2] + columns.shape[1], *columns.shape[2:]))
        joined[:, : self.design.shape[2]] = self.design.transpose(2, 0, 1)
        joined[:, self.design.shape[2] :] = columns
        return joined

    def _gram(self, precision: Array, columns: Array) -> Array:
        if precision.shape[-1] == 1:
            scaled = columns * (precision[:, None, :, 0] * self.weights[:, None])
        else:
            scaled = (columns.swapaxes(1, 2) @ precision).swapaxes(1, 2) * self.weights[:, None]
        return _flat(scaled, 2) @ _flat(columns, 2).mT

    def _traces(self, left: Array, right: Array) -> Array:
        """The weighted sum over blocks of tr(left[a] right[b])."""
        return _flat(left * self._shares(left)[:, None, None], 2) @ _flat(right.mT, 2).mT

    def drawn(self, covariance: Covariance, theta: Array, size: int, rng: np.random.Generator) -> Blocks:
        """A block of weight w stands for the root mean square of w independent ones whose mean is 0."""
        noise = rng.standard_normal((size, *self.design.shape[:2]))
        if (pooled := self.weights > 1).any():
            degrees = self.weights[pooled]
            noise[:, pooled, 0] = np.sqrt(rng.chisquare(degrees, (size, len(degrees))) / degrees)
        factor = np.linalg.cholesky(covariance.value(self.working(theta[None]), self.matrices))
        return replace(self, response=self.mean(theta[None]) + _times(factor, noise))


def _flat(array: Array, kept: int) -> Array:
    return array.reshape(*array.shape[:kept], -1)


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("...i,...i->...", left, right)


def _times(matrices: Array, vectors: Array) -> Array:
    return matrices[..., 0] * vectors if matrices.shape[-1] == 1 else np.einsum("...ij,...j->...i", matrices, vectors)


def _relative(precision: Array, slopes: Array) -> Array:
    """The precision times each derivative of the covariance. Some are often diagonal, which saves a product."""
    if precision.shape[-1] == 1:
        return precision[:, None] * slopes
    if precision.shape[-1] <= LARGE:
        return precision[:, None] @ slopes
    relative = np.empty(np.broadcast_shapes(precision[:, None].shape, slopes.shape))
    for slope, out in zip(slopes.swapaxes(0, 1), relative.swapaxes(0, 1)):
        if np.count_nonzero(slope) > np.count_nonzero(diagonal := slope.diagonal(0, -2, -1)):
            np.matmul(precision, slope, out=out)
        else:
            np.multiply(precision, diagonal[..., None, :], out=out)
    return relative


def _inverse(matrices: Array) -> tuple[Array, Array]:
    """With the log determinant, which is NaN where a matrix is not positive definite."""
    size = matrices.shape[-1]
    if size == 1:
        return 1 / matrices, np.log(matrices[..., 0, 0])
    if size == 2:
        first, between, second = matrices[..., 0, 0], matrices[..., 0, 1], matrices[..., 1, 1]
        rest = second - between * between / first
        inverse = np.stack([second, -between, -between, first], -1) / (first * rest)[..., None]
        return inverse.reshape(matrices.shape), np.log(first) + np.log(rest)
    if size > LARGE:
        inverses, log_dets = zip(*map(_large_inverse, matrices.reshape(-1, size, size)))
        return np.reshape(inverses, matrices.shape), np.reshape(log_dets, matrices.shape[:-2])
    try:
        roots = np.linalg.cholesky(matrices).diagonal(0, -2, -1)
        return np.linalg.inv(matrices), 2 * np.log(roots).sum(-1)
    except np.linalg.LinAlgError:
        values, vectors = spectrum(matrices)
        return (vectors / values[..., None, :]) @ vectors.mT, np.log(np.where(values > 0, values, np.nan)).sum(-1)


def _large_inverse(matrix: Array) -> tuple[Array, float]:
    from scipy.linalg.lapack import dpotrf, dpotri

    factor, failed = dpotrf(matrix.T)
    if failed:
        return matrix, np.nan
    upper = dpotri(factor)[0]
    return upper + np.triu(upper, 1).T, 2 * np.log(factor.diagonal()).sum()
