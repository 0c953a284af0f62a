"""The stated prior, evaluated at the draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.draws.read.sample import Draws
from rootstar.errors import InputError
from rootstar.numerics import Array
from rootstar.priors.named import Stated, log_density, read_prior


def _stated_names(prior: Any) -> list[str]:
    groups = [factor.names for factor in read_prior(prior).factors if isinstance(factor, Stated)]
    return [name for group in groups for name in (group if isinstance(group, tuple) else [str(group)])]


def foreign_names(prior: Any, sample: Draws, parameters: Sequence[str]) -> list[str]:
    """The names with a stated distribution that vary, but are not among the parameters."""
    return [
        name
        for name in _stated_names(prior)
        if any(element not in parameters and np.ptp(sample.column(element)) for element in sample.elements(name))
    ]


def log_prior_of(prior: Any, sample: Draws) -> Array:
    # The sample knows how its elements are spelled: Stan and JAGS count from 1, and ArviZ may use labels.
    elements = [name for name in _stated_names(prior) if name not in sample.variables]
    return log_density(prior, {**sample.variables, **{x: sample.column(sample.elements(x)[0]) for x in elements}})


def log_prior_among(prior: Any, sample: Draws, names: Sequence[str], columns: Array) -> Array | None:
    """At other values of the parameters. None if the prior is a function that needs other variables too."""
    owners = {sample.owner(name) for name in names}
    kept = [name for name, values in sample.variables.items() if name in owners or not np.ptp(values, axis=0).any()]
    variables = {name: sample.variables[name][:1].repeat(len(columns), 0) for name in kept}
    moved = Draws(variables, np.zeros(len(columns), int), sample.labels)
    for name, values in zip(names, columns.T):
        moved.column(name)[:] = values
    try:
        return log_prior_of(prior, moved)
    except InputError:
        return None


def log_prior_at(prior: Any, sample: Draws) -> Array:
    """Of the prior that the draws were made under."""
    if prior is None:
        raise InputError(
            'State the prior that the draws were made under: "flat", a dict from names to distributions, a function '
            "that returns its log density, or the PyMC model."
        )
    log_prior = log_prior_of(prior, sample)
    if count := (~np.isfinite(log_prior)).sum():
        raise InputError(
            f"The stated prior has no finite, positive density at {count:,} of the {len(sample):,} draws, so they were "
            "not made under it. Check its range. SciPy takes a scale, not a rate or a precision."
        )
    return log_prior
