"""The profile from draws alone: the marginal posterior, with the prior and the nuisance volume divided out.

By Laplace's approximation the flat-prior marginal is the profile likelihood times sqrt(det var(lambda | psi)).
"""

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander

from rootstar.draws.coordinates import InterestScale, conditional, unbounded
from rootstar.numerics import Array

_BINS = 60
_DEGREE = 4


class DensityEstimator:
    """`log_prior` is each draw's prior density as a density in (interest, nuisance)."""

    def __init__(self, scale: InterestScale, interest: Array, nuisance: Array, log_prior: Array) -> None:
        self._scale, self._interest = scale, interest
        self._position = scale.position(interest)
        self._nuisance, log_jacobian = unbounded(nuisance, self._position, interest)
        log_prior = log_prior + log_jacobian
        # The part of the prior that follows the interest is divided out of the curve. Only the rest needs weights.
        basis = polyvander(self._position, _DEGREE)
        self._prior_trend = np.linalg.lstsq(basis, log_prior)[0]
        log_weights = basis @ self._prior_trend - log_prior
        self.weights = np.exp(log_weights - log_weights.max())
        self._edges = np.linspace(self._position.min(), self._position.max(), _BINS + 1)
        self._bins = np.digitize(self._position, self._edges[1:-1])

    def profile(self, nodes: Array, used: Array) -> Array:
        """The log profile, up to a constant, at these values of t, from the draws that `used` marks."""
        weights = self.weights[used]
        counts = np.bincount(self._bins[used], weights / weights.mean(), _BINS)
        log_marginal = _poisson_fit(polyvander((self._edges[1:] + self._edges[:-1]) / 2, _DEGREE), counts)
        spread = conditional(self._nuisance[used], self._position[used], self._interest[used], weights)
        log_volume = polyval(nodes, spread.log_determinant) / 2
        return polyval(nodes, log_marginal - self._prior_trend) - self._scale.log_stretch(nodes) - log_volume


def _poisson_fit(basis: Array, counts: Array) -> Array:
    """Poisson regression with a log link, which on fine bins is maximum likelihood for the density."""
    mean = counts + 0.5
    predictor = np.log(mean)
    for _ in range(50):
        root = np.sqrt(mean)
        coefficients = np.linalg.lstsq(basis * root[:, None], root * predictor + (counts - mean) / root)[0]
        previous, predictor = predictor, np.clip(basis @ coefficients, -30, 30)
        mean = np.exp(predictor)
        if np.abs(predictor - previous).max() < 1e-6:
            break
    return coefficients
