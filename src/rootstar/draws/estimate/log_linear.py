"""The two log-linear regressions that smooth the draws: one for a density, and one for a variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rootstar.model.likelihood import Likelihood, Numerics
from rootstar.numerics import Array, quietly
from rootstar.optimum.solver import maximise


@dataclass(frozen=True)
class _PoissonRegression(Likelihood):
    basis: Array
    counts: Array
    exposure: Array | float
    numerics = Numerics(is_concave=True)

    def loglik(self, theta: Array) -> Array:
        return self.derivatives(theta)[0]

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        predictor = theta @ self.basis.T
        mean = self.exposure * np.exp(predictor)
        information = (self.basis.T * mean[:, None]) @ self.basis
        return predictor @ self.counts - mean.sum(1), (self.counts - mean) @ self.basis, information

    def take(self, rows: Array) -> Self:
        return self


def log_density_fit(basis: Array, counts: Array) -> Array:
    """Poisson regression, which on fine bins is maximum likelihood for the density (Lindsey's method)."""
    root = np.sqrt(counts + 0.5)
    start = np.linalg.lstsq(basis * root[:, None], root * np.log(counts + 0.5))[0]
    return maximise(_PoissonRegression(basis, counts, 1.0), start[None]).theta[0]


def log_variance_fit(basis: Array, squares: Array, weights: Array) -> Array:
    """Gamma regression, whose likelihood is Poisson's in the precision. The first column of `basis` is constant."""
    start = -np.log(weights @ squares) * np.eye(1, basis.shape[1])
    with quietly():
        return -maximise(_PoissonRegression(basis, weights, weights * squares), start).theta[0]
