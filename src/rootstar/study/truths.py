"""The true parameters that a study simulates from, read from what the user stated."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rootstar.curve.limits import positions_of
from rootstar.errors import InputError, NotAvailableError, RootstarError, listed
from rootstar.interest.base import Interest
from rootstar.model.base import Model, sampling_of
from rootstar.model.likelihood import margin_of
from rootstar.numerics import Array
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import clipped
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status

_EDGE_SLACK = 1e-7


class Truth(NamedTuple):
    theta: Array
    value: float
    """Of the interest."""
    stated: dict[str, float]


def settings_in(at: Any, model: Model) -> list[dict[str, float]]:
    """A dict, in which lists of values are crossed; or a list of dicts; or a data frame with a row for each."""
    if hasattr(at, "columns"):
        at = [dict(zip(at.columns, row)) for row in at.to_numpy()]
    several = [dict(at)] if hasattr(at, "keys") else at
    if not isinstance(several, Sequence) or not all(isinstance(entry, Mapping) for entry in several):
        raise InputError(
            f"at= takes a dict of true parameters, such as {{{model.parameters.names[0]!r}: 1.0}}, or a list of such "
            f"dicts, not {at!r}. For true values of the interest itself, use values=."
        )
    settings = [
        model.parameters.flattened(dict(zip(entry, combination)))
        for entry in several
        for combination in itertools.product(*(_choices(name, entry[name], model) for name in entry))
    ]
    if not settings:
        raise InputError("at= holds an empty list. Give at least one true value.")
    return settings


def _choices(name: str, value: Any, model: Model) -> Sequence[Any]:
    is_grid = np.asarray(value, dtype=object).ndim == len(model.parameters.arrays.get(name, ())) + 1
    return list(value) if is_grid else [value]


def check_complete(names: Sequence[str], truth: Mapping[str, float]) -> None:
    if missing := [name for name in names if name not in truth]:
        raise InputError(f"A plan needs the true value of every parameter. Add {listed(missing)} to at=.")


def stated_theta(
    model: Model, stated: Mapping[str, float], default: Array, shown: Mapping[str, float] | None = None
) -> Array:
    """The solver's coordinates, checked against the parameter space. A refusal quotes `shown`, if that is given."""
    theta = model.parameters.theta(stated, default)
    inside = clipped(theta, model.bounds)
    if np.abs(inside - theta).max() > 1e-9 or not _is_possible(model, inside):
        raise InputError(
            f"The true parameters ({setting_text(shown or stated) or 'the estimates'}) are outside the model's range: "
            "a bound is broken, or some row has an impossible mean. Give values inside it with at=."
        )
    return inside


def _is_possible(model: Model, theta: Array) -> bool:
    margin = margin_of(model, theta[None])
    if margin is not None and margin[0] < -_EDGE_SLACK:
        return False
    try:
        drawn = sampling_of(model).simulate(theta, 1, np.random.default_rng(0))
    except RootstarError:
        raise
    except ValueError:
        # This is how NumPy's and SciPy's samplers refuse a parameter.
        return False
    return margin is not None or bool(np.isfinite(drawn.loglik(theta[None])).all())


def setting_text(stated: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in stated.items())


def truths_at(profile: Profile, at: Any) -> list[Truth]:
    return [truth_of(profile.interest, theta, stated) for theta, stated in stated_thetas(profile.estimate, at)]


def stated_thetas(fitted: Estimate, at: Any) -> Iterator[tuple[Array, dict[str, float]]]:
    """Parameters that `at` leaves out keep their estimates."""
    for stated in settings_in({} if at is None else at, fitted.model):
        if fitted.is_infinite[0]:
            _check_finite(fitted, stated)
        yield stated_theta(fitted.model, stated, fitted.best.theta[0]), stated


def _check_finite(fitted: Estimate, stated: Mapping[str, float]) -> None:
    parameters, recession = fitted.model.parameters, fitted.recession
    assert recession is not None
    lost = np.vecdot(parameters.basis @ recession[0], parameters.basis) > 1e-8 * (parameters.basis**2).sum(1)
    if missing := [name for name, is_lost in zip(parameters.names, lost) if is_lost and name not in stated]:
        raise NotAvailableError(
            f"The fit has no finite estimate of {listed(missing)} (separation, or no events), so there is nothing to "
            f"simulate from. State the truth, as in at={{{', '.join(f'{name!r}: ...' for name in missing[:5])}}}."
        )


def truths_along(profile: Profile, values: Any) -> list[Truth]:
    """True values of the interest, each with the other parameters at their best fit for it."""
    interest = profile.interest
    positions = positions_of(interest, values).ravel()
    if not positions.size:
        raise InputError("values= is empty. Give at least one true value.")
    fits = profile.at(positions)
    if (failed := fits.status != Status.CONVERGED).any():
        raise NotAvailableError(
            f"The data have no finite fit with {interest.name} held at {np.ravel(values)[failed][0]}. "
            "State all the true parameters with at=."
        )
    return [
        truth_of(interest, theta, {})._replace(value=float(value)) for theta, value in zip(fits.theta, np.ravel(values))
    ]


def truth_of(interest: Interest, theta: Array, stated: dict[str, float]) -> Truth:
    (core,), (gradient,) = interest.core(theta[None])
    # An exact 0, in the value or in its denominator, comes back from the solver's coordinates as rounding error.
    is_zero = abs(core) < 1e-14 * np.abs(gradient) @ (1 + np.abs(theta))
    value = float(interest.scale(np.float64(0) if is_zero else core)) + 0.0
    at_pole = interest.circular and abs(np.cos(interest.position_at(core))) < 1e-12
    if at_pole or not np.isfinite(value) or not interest.low - 1e-9 <= core <= interest.high + 1e-9:
        raise InputError(
            f"{interest.name} has no finite value at the true parameters ({setting_text(stated) or 'the fit'}), so "
            "there is nothing to cover. State others with at=."
        )
    return Truth(theta, stated.get(interest.name, value), stated)
