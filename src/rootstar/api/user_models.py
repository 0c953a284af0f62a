"""Fits of models that users write themselves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rootstar.api.fit import Fit
from rootstar.models.user.base import UserModel
from rootstar.models.user.build import Bounds, distribution_model, likelihood_model
from rootstar.models.user.covariates import WithColumns


def fit_distribution(
    build: Callable[..., Any], y: Any, start: Mapping[str, Any], bounds: Bounds | None = None, *, data: Any = None
) -> Fit:
    """Fit a model whose responses are independent draws from a SciPy distribution.

    Args:
        build: Takes `p`, a dict like `start`, and returns the distribution of `y`: frozen or new-style, continuous
            or discrete. Its parameters may be arrays with an entry for each response.
        y: The responses.
        start: A rough value, or an array of them, for each parameter.
        bounds: `(low, high)` for any parameter or entry, with None for no bound. An estimate may lie on a bound.
        data: The covariates, as a frame or a dict. `build` then takes them too, as a dict of arrays, and `predict`
            takes new rows.
    """
    return _fitted(distribution_model(build if data is None else WithColumns.of(build, data), y, start, bounds))


def fit_likelihood(
    loglik: Callable[[dict[str, Any], Any], Any],
    y: Any,
    start: Mapping[str, Any],
    bounds: Bounds | None = None,
    simulate: Callable[[dict[str, Any], np.random.Generator], Any] | None = None,
) -> Fit:
    """Fit any smooth likelihood.

    Args:
        loglik: Takes `p` (a dict like `start`) and `y`, and returns the log-likelihood of each independent unit.
            Write it for one value of `p`, in NumPy and SciPy or in `jax.numpy`.
        y: The data: an array, a tuple or dict of arrays, or a data frame.
        start: A rough value, or an array of them, for each parameter.
        bounds: `(low, high)` for any parameter or entry, with None for no bound. An estimate may lie on a bound.
        simulate: Takes `p` and a NumPy generator, and returns a new `y`. With it r* is Skovgaard's, and coverage can
            be checked. Without it r* is Severini's.
    """
    return _fitted(likelihood_model(loglik, y, start, bounds, simulate))


def _fitted(model: UserModel) -> Fit:
    return Fit.of(model, notes=model.notes)
