"""r, q, r* and the modified profile likelihood, as pure functions of a free and a constrained optimum.

A hat marks the estimate and a tilde the fit with the interest psi held. j is the observed information, a the gradient
of the constraint, nu its multiplier (the slope of the profile), and M the Jacobian of the canonical parameter phi.
With B(M, c, a) = det(M) a' M^-1 c, no formula needs a nuisance parameter lambda. Each reduces to the partitioned form
given with it when theta = (psi, lambda). A result is NaN wherever its formula does not apply: no determinant has its
sign thrown away, and no negative deviance is clipped.

Equation numbers are those of Reid and Sun (2010), Assessing sensitivity to priors using higher order approximations,
Communications in Statistics 39. Their r and q have the opposite sign to ours, which fall as psi rises.
"""

from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array, special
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
    """The likelihood root, sign(psi^ - psi) sqrt(2 (l^ - l~)): equation (9).

    A constrained fit that is higher by more than `slack` shows that `highest` is not the maximum.
    """
    drop = highest - constrained
    return sign * np.sqrt(2 * np.where((drop < 0) & (drop > -slack), 0, drop))


def log_nuisance_information(information: Array, gradient: Array) -> Array:
    """log D, where D = B(j~ + nu Hess psi, a, a) stands for det j~_lambda,lambda, the corner of equation (5)."""
    sign, size = bordered(information, gradient, gradient)
    return np.where(sign > 0, size, np.nan)


def q(top: AtEstimate, phi: Array, jacobian: Array, gradient: Array, log_nuisance: Array) -> tuple[Array, Array]:
    """The sign and the log of the size of the frequentist q = B(M~, phi^ - phi~, a) / det M^ * sqrt(det j^ / D).

    Partitioned, the first factor is det[phi^ - phi~, d phi~ / d lambda] / det M^ (Fraser, Reid and Wu, 1999). For the
    normal circle it gives equation (16). Versions of r* differ only in phi.
    """
    sign, size = bordered(jacobian, top.phi - phi, gradient)
    return sign * top.orientation, size + top.log_scale - log_nuisance / 2


def q_bayes(
    log_information: Array, multiplier: Array, log_nuisance: Array, log_prior_ratio: Array
) -> tuple[Array, Array]:
    """The same for a posterior tail area, nu sqrt(D / det j^) prior^ / prior~: equation (10)."""
    return np.sign(multiplier), np.log(np.abs(multiplier)) + (log_nuisance - log_information) / 2 + log_prior_ratio


def correction(root: Array, sign: Array, log_q: Array) -> Array:
    """r* - r = log(q / r) / r. It is 0/0 at the estimate, so it is kept apart from r, to be joined up across there."""
    return np.where(sign * root > 0, (log_q - np.log(np.abs(root))) / root, np.nan)


def rstar(root: Array, correction: Array) -> Array:
    """r* = r + log(q / r) / r (Barndorff-Nielsen, 1986): equation (6)."""
    return root + correction


def lugannani_rice(root: Array, side: Array, correction: Array) -> Array:
    """The normal score of Phi(r) + phi(r) (1/r - 1/q), equation (11). `side` is the sign of r.

    It is worked in the smaller tail, so that it cannot underflow.
    """
    size = np.abs(root)
    gap = correction * special.exprel(-root * correction)
    mills = special.erfcx(size / np.sqrt(2)) * np.sqrt(np.pi / 2)
    return -side * special.ndtri_exp(np.log(mills - side * gap) - size**2 / 2 - np.log(2 * np.pi) / 2)


def modified_profile(top: AtEstimate, jacobian: Array, gradient: Array, log_nuisance: Array) -> Array:
    """The modified profile log-likelihood less the profile, up to a constant (Barndorff-Nielsen, 1983).

    It is log(D) / 2 - log |B(N, a^, a)|, with N = j^ (M^)^-1 M~. Partitioned, that is
    log(det j~_lambda,lambda) / 2 - log |det N_lambda,lambda|.
    """
    _, size = bordered(jacobian, top.direction, gradient)
    return log_nuisance / 2 - size - top.log_scale - top.log_information / 2
