"""The profile from draws alone: the marginal posterior, with the prior and the nuisance volume divided out.

By Laplace's approximation the flat-prior marginal is the profile likelihood times sqrt(det var(lambda | psi)).
"""

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander

from rootstar.draws.estimate.bands import effective_size
from rootstar.draws.estimate.coordinates import InterestScale, conditional, unbounded
from rootstar.draws.estimate.log_linear import log_density_fit
from rootstar.errors import NotAvailableError
from rootstar.numerics import Array

_BINS = 60
_DEGREES = (4, 6)
# The drop in deviance that earns the higher degree, as the tail of a variance component near 0 does.
_EVIDENCE = 3.0


class DensityEstimator:
    """`log_prior` is each draw's prior density as a density in (interest, nuisance)."""

    def __init__(self, scale: InterestScale, interest: Array, nuisance: Array, log_prior: Array) -> None:
        self._scale, self._interest = scale, interest
        self._position = scale.position(interest)
        self._nuisance, log_jacobian = unbounded(nuisance, self._position, interest)
        log_prior = log_prior + log_jacobian
        # The part of the prior that follows the interest is divided out of the curve. Only the rest needs weights.
        basis = polyvander(self._position, _DEGREES[0])
        self._prior_trend = np.linalg.lstsq(basis, log_prior)[0]
        log_weights = basis @ self._prior_trend - log_prior
        self.weights = np.exp(log_weights - log_weights.max())
        self._edges = np.linspace(self._position.min(), self._position.max(), _BINS + 1)
        self._bins = np.digitize(self._position, self._edges[1:-1])
        self._effective = effective_size(self._position) / np.mean((self.weights / self.weights.mean()) ** 2)
        low, high = (self._marginal(slice(None), degree)[1] for degree in _DEGREES)
        self._degree = _DEGREES[bool((low - high) * self._effective > _EVIDENCE)]

    def _marginal(self, used: Array | slice, degree: int) -> tuple[Array, float]:
        """The log density of t as a polynomial, and its deviance for each draw."""
        weights = self.weights[used]
        counts = np.bincount(self._bins[used], weights / weights.mean(), _BINS)
        basis = polyvander((self._edges[1:] + self._edges[:-1]) / 2, degree)
        coefficients = log_density_fit(basis, counts)
        return coefficients, 2 * counts @ (np.log(counts + 1e-300) - basis @ coefficients) / len(weights)

    def check_fit(self) -> None:
        if self._marginal(slice(None), self._degree)[1] > 0.02 + 3 * _BINS / self._effective:
            raise NotAvailableError(
                "The draws of the interest do not follow a smooth curve with one peak: they have several modes or a "
                "spike, or the chain stuck. The profile cannot be recovered from them alone. Store log-likelihoods."
            )

    def laplace_error(self, nodes: Array, best: int) -> Array:
        """How far Laplace's approximation may be off, relative to one node.

        It grows with the volume that is divided out, and stayed under 0.1 in trials on known likelihoods.
        """
        spread = conditional(self._nuisance, self._position, self._interest, self.weights)
        log_determinant = polyval(nodes, spread.log_determinant)
        return 0.1 * np.tanh(log_determinant - log_determinant[best])

    def profile(self, nodes: Array, used: Array, extra: int = 0) -> Array:
        """The log profile, up to a constant, at these values of t, from the draws that `used` marks.

        Its polynomials have `extra` more terms.
        """
        weights = self.weights[used]
        log_marginal = polyval(nodes, self._marginal(used, self._degree + extra)[0]) - self._scale.log_slope(nodes)
        spread = conditional(self._nuisance[used], self._position[used], self._interest[used], weights, 2 + extra)
        log_volume = polyval(nodes, spread.log_determinant) / 2
        return log_marginal - polyval(nodes, self._prior_trend) - log_volume
