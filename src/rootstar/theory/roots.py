"""Concept 4, Adjustment: pure functions of a free and a constrained optimum, giving r, q and adjusted likelihoods.

With B(M, c, a) = det(M) a' M^-1 c, none of them needs a nuisance parameterisation. A result is NaN wherever its
formula does not apply: no determinant has its sign thrown away, and no negative deviance is clipped.
"""

from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.linalg import bordered, log_det, times


class AtEstimate(NamedTuple):
    """What the formulas need of the unconstrained fit."""

    phi: Array
    log_scale: Array
    """log(sqrt(det j) / |det M|)"""
    orientation: Array
    """The sign of det M."""
    direction: Array
    """M j^-1 a: the way that phi moves with the interest."""
    log_information: Array


def at_estimate(information: Array, covariance: Array, gradient: Array, phi: Array, jacobian: Array) -> AtEstimate:
    orientation, log_jacobian = np.linalg.slogdet(jacobian)
    log_information = log_det(information)
    direction = times(jacobian, times(covariance, gradient))
    return AtEstimate(phi, log_information / 2 - log_jacobian, orientation, direction, log_information)


def r(highest: Array, constrained: Array, sign: Array, slack: Array | float) -> Array:
    """r. A constrained fit that is higher by more than `slack` shows that `highest` is not the maximum."""
    drop = highest - constrained
    return sign * np.sqrt(2 * np.where((drop < 0) & (drop > -slack), 0, drop))


def log_nuisance_information(information: Array, gradient: Array) -> Array:
    """log D, which stands for the log determinant of the information on the nuisance parameters."""
    sign, size = bordered(information, gradient, gradient)
    return np.where(sign > 0, size, np.nan)


def q(top: AtEstimate, phi: Array, jacobian: Array, gradient: Array, log_nuisance: Array) -> tuple[Array, Array]:
    """The sign of q, and the log of its size."""
    sign, size = bordered(jacobian, top.phi - phi, gradient)
    return sign * top.orientation, size + top.log_scale - log_nuisance / 2


def q_bayes(
    log_information: Array, multiplier: Array, log_nuisance: Array, log_prior_ratio: Array
) -> tuple[Array, Array]:
    """The same for a posterior tail area. The ratio is of the prior at the free fit to that at the constrained one."""
    return np.sign(multiplier), np.log(np.abs(multiplier)) + (log_nuisance - log_information) / 2 + log_prior_ratio


def correction(root: Array, sign: Array, log_q: Array) -> Array:
    """r* - r."""
    return np.where(sign * root > 0, (log_q - np.log(np.abs(root))) / root, np.nan)


def modified_profile(top: AtEstimate, jacobian: Array, gradient: Array, log_nuisance: Array) -> Array:
    """The modified profile log-likelihood less the profile, up to a constant."""
    _, size = bordered(jacobian, top.direction, gradient)
    return log_nuisance / 2 - size - top.log_scale - top.log_information / 2
