"""The covariance behind standard errors and Wald's limits."""

import functools

import numpy as np

from rootstar.model.base import Model, sampling_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import log_det, positive_inverse
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.penalised import Penalised
from rootstar.optimum.solver import maximise


def wald_covariance(estimate: Estimate) -> Array:
    """The inverse of the observed information, except that a normal mean allows for having been fitted, as by REML."""
    model, theta, exact = estimate.model, estimate.best.theta, estimate.model.exact
    if not model.numerics.is_smooth:
        # The observed information counts the rows between the kinks, and there may be none.
        return positive_inverse(sampling_of(model).expected_information(theta))
    if exact is None or not (size := exact.normal_mean) or estimate.recession is not None:
        return estimate.covariance
    if exact.residual_df is not None:
        mean = estimate.covariance[:, :size, :size] * model.nobs / exact.residual_df
    else:
        restricted = maximise(Penalised(model, functools.partial(_restriction, size), size), theta)
        mean = positive_inverse(_on_mean(size, model, np.where(restricted.found[:, None], restricted.theta, theta)))
    covariance = estimate.covariance.copy()
    covariance[:, :size], covariance[:, :, :size] = 0, 0
    covariance[:, :size, :size] = mean
    return covariance


def _on_mean(size: int, model: Model, theta: Array) -> Array:
    return sampling_of(model).expected_information(theta)[:, :size, :size]


def _restriction(size: int, model: Model, theta: Array) -> Array:
    return -log_det(_on_mean(size, model, theta)) / 2
