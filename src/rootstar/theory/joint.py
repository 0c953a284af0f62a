"""Skovgaard's (2001) adjustment to the likelihood ratio of d constraints, with no nuisance parameterisation.

The notation is that of `roots`. Besides, w = 2 (l^ - l~), U is the score and K the expected information at the
constrained fit, and A holds the gradients of the constraints.
"""

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.linalg import bordered, log_det


def log_gamma(
    w: Array,
    score: Array,
    gradients: Array,
    expected: Array,
    informations: tuple[Array, Array],
    phis: tuple[Array, Array],
    jacobians: tuple[Array, Array],
) -> Array:
    """Each pair is at the estimate and then at the constrained fit. It is NaN where gamma is not positive.

        gamma = (U' K^-1 U)^(d/2) / (w^(d/2 - 1) (phi^ - phi~)' M~'^-1 U) * |det M^ / det M~|
                * sqrt(det K / det j^ * B(j~, A, A) / B(K, A, A))

    With one constraint K cancels, and gamma = r / q.
    """
    half, log_expected = gradients.shape[1] / 2, log_det(expected)
    orientation, log_jacobian = np.linalg.slogdet(jacobians[0])
    sign, log_slope = bordered(jacobians[1], phis[0] - phis[1], score)
    quadratic = _log_form(expected, score) - log_expected
    nuisance = _log_form(informations[1], gradients) - _log_form(expected, gradients)
    spread = (log_expected - log_det(informations[0]) + nuisance) / 2
    total = half * quadratic - (half - 1) * np.log(w) - log_slope + log_jacobian + spread
    return np.where(sign * orientation > 0, total, np.nan)


def _log_form(matrices: Array, borders: Array) -> Array:
    sign, size = bordered(matrices, borders, borders)
    return np.where(sign > 0, size, np.nan)


def w_star(w: Array, log_gamma: Array) -> Array:
    """w (1 - log(gamma) / w)^2, which for one constraint is the square of r*."""
    return w * np.maximum(1 - log_gamma / w, 0) ** 2


def w_double_star(w: Array, log_gamma: Array) -> Array:
    """w - 2 log(gamma), which may fall below 0 where w is small. Both are referred to chi-square on d degrees."""
    return np.maximum(w - 2 * log_gamma, 0)
