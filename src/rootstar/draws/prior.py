"""The stated prior, evaluated at the draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.draws.sample import Sample
from rootstar.errors import InputError, listed
from rootstar.numerics import Array


def foreign_names(prior: Any, sample: Sample, parameters: Sequence[str]) -> list[str]:
    """The names in a dict of priors that vary, but are not among the parameters."""
    names = prior if isinstance(prior, Mapping) else ()
    return [
        name
        for name in names
        if any(element not in parameters and np.ptp(sample.column(element)) for element in sample.elements(name))
    ]


def log_prior_at(prior: Any, sample: Sample) -> Array:
    if isinstance(prior, str) and prior == "flat":
        return np.zeros(len(sample))
    if prior is None or isinstance(prior, str):
        raise InputError(
            f'The prior is {prior!r}. State the one that the draws were made under: "flat", a dict from names to SciPy '
            "distributions, or a function that returns its log density."
        )
    from rootstar.bayes.named import log_density

    values = dict(sample.variables)
    if isinstance(prior, Mapping):
        # The sample knows how its elements are spelled: Stan and JAGS count from 1, and ArviZ may use labels.
        values = {
            f"variable{index}": values[name] if name in values else sample.column(sample.elements(name)[0])
            for index, name in enumerate(prior)
        }
        prior = dict(zip(values, prior.values()))
    log_prior = log_density(prior, values) if values else np.zeros(len(sample))
    if count := (~np.isfinite(log_prior)).sum():
        raise InputError(
            f"The stated prior has no finite, positive density at {count:,} of the {len(sample):,} draws, so they were "
            "not made under it. Check its range. SciPy takes a scale, not a rate or a precision."
        )
    return log_prior


def refuse_foreign(names: Sequence[str], parameters: Sequence[str]) -> InputError:
    return InputError(
        f"The prior is stated for {listed(names)}, but the parameters are {listed(parameters)}. Write the interest as "
        "an expression of the variables that have the priors, list those in nuisance=, and leave out latent variables."
    )
