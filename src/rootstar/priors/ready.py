"""The ready-made priors that `rs.priors` offers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from rootstar.errors import InputError
from rootstar.optimum.estimate import Estimate
from rootstar.priors.distribution import Distribution
from rootstar.priors.factors import Hierarchy, OnInterest, Reciprocal, Standardised
from rootstar.priors.historical import Historical
from rootstar.priors.named import Prior, Stated

# Those that the command line can write, which has no way to name a second fit.
__all__ = ["common_mean", "gamma_precision", "hierarchical", "log_flat", "normal", "on_interest", "weakly_informative"]
Names = str | Sequence[str]


def log_flat(*names: str) -> Prior:
    """Flat in the logarithm of each of these positive parameters: the density is 1 / sigma in `sigma` itself."""
    if not names:
        raise InputError('Name the parameters that are flat on a log scale, as in log_flat("sigma").')
    return Prior(tuple(Stated(name, Distribution(Reciprocal())) for name in names))


def on_interest(distribution: Any, replaces: str | None = None) -> Prior:
    """A distribution for the interest itself, on the scale that you asked for, such as an odds ratio.

    The interest takes the place of one parameter, and the others stay flat. That is the one called `replaces`, or the
    first that the interest depends on (for a ratio, in its numerator). For a linear interest the choice has no effect.
    """
    return Prior((OnInterest(Distribution(distribution), replaces),))


def weakly_informative(scale: float = 2.5, df: float = math.inf) -> Prior:
    """Independent N(0, scale^2) priors on the coefficients of standardised columns, or t priors if `df` is given.

    Each column of the design is divided by its standard deviation, and under the identity link the response is too.
    The intercept and the other parameters stay flat.
    """
    _check_positive(scale=scale, df=df)
    return Prior((Standardised(scale, df),))


def normal(names: Names, sd: float) -> Prior:
    """Independent N(0, sd^2) priors on the entries of an array, or on a list of parameters."""
    _check_positive(sd=sd)
    return Prior((Hierarchy(_names(names), has_mean=False, sd=sd),))


def common_mean(names: Names, sd: float) -> Prior:
    """Each entry is N(a, sd^2), and their common mean a is flat."""
    _check_positive(sd=sd)
    return Prior((Hierarchy(_names(names), has_mean=True, sd=sd),))


def gamma_precision(names: Names, shape: float, scale: float) -> Prior:
    """Each entry is N(0, tau^2), and 1 / tau^2 has a gamma distribution.

    With an infinite `scale` the density is |mu|^-(k + 2 shape), and the posterior is improper unless `shape` < 0.
    """
    _check_gamma(shape, scale)
    return Prior((Hierarchy(_names(names), has_mean=False, shape=shape, scale=scale),))


def hierarchical(names: Names, shape: float, scale: float) -> Prior:
    """Both layers: each entry is N(a, tau^2), a is flat, and 1 / tau^2 has a gamma distribution.

    With an infinite `scale` the density is |mu - mean(mu)|^-(k - 1 + 2 shape).
    """
    _check_gamma(shape, scale)
    return Prior((Hierarchy(_names(names), has_mean=True, shape=shape, scale=scale),))


def power(fit: Any, weight: float) -> Prior:
    """The likelihood of a fit to earlier data, raised to `weight`: 0 ignores those data, and 1 pools them.

    Each of that fit's parameters must be one of the present model's, with the same name and meaning.
    """
    if not isinstance(estimate := getattr(fit, "estimate", None), Estimate):
        raise InputError(
            f"A power prior takes a fit to the earlier data, as rs.fit returns, not a {type(fit).__name__}."
        )
    if not (isinstance(weight, Real) and 0 <= float(weight) <= 1):
        raise InputError(f"A power prior's weight must be a number from 0 to 1, not {weight!r}.")
    return Prior((Historical(estimate, float(weight)),) * bool(weight))


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _check_gamma(shape: float, scale: float) -> None:
    _check_positive(scale=scale)
    if scale < math.inf:
        _check_positive(shape=shape)


def _check_positive(**numbers: float) -> None:
    for name, value in numbers.items():
        if isinstance(value, str) or not value > 0:
            raise InputError(f"The prior's {name} must be a positive number, not {value!r}.")
