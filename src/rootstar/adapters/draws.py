"""Inference from MCMC output, with the prior stated or read from the sampler's own model."""

from __future__ import annotations

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.draws import inference_from
from rootstar.api.inference import Inference
from rootstar.draws.read import read
from rootstar.draws.read.sample import Draws, variable_of
from rootstar.draws.recover import recover
from rootstar.draws.screen.variables import choose_log_likelihood, interest_tree, names_in
from rootstar.errors import InputError, listed

if TYPE_CHECKING:
    from rootstar.adapters.program import Program


def from_draws(
    draws: Any, interest: Any, prior: Any = None, nuisance: Any = None, log_likelihood: Any = None
) -> Inference:
    """Recover frequentist likelihoods, limits and tests for one quantity from MCMC output, and try other priors.

    Args:
        draws: NumPyro's `MCMC` after its run, ArviZ data, a data frame with a row per draw, a dict of arrays shaped
            (chain, draw, ...), a netCDF, Stan CSV or CODA index file, or a list of these with one entry for each run.
        interest: A variable, an element such as `"beta[1]"`, an expression of those, or a function of their dict.
        prior: The prior that the draws were made under: `"flat"`, a dict from names to SciPy, NumPyro or PyMC
            distributions (the rest are flat), a function of a dict of parameters that returns a log density, or the
            PyMC model. NumPyro's `MCMC` needs none.
        nuisance: The names of the model's other parameters, without latent variables or derived quantities. By default
            every other variable, if that is clearly right.
        log_likelihood: A variable's name, or an array shaped (chain, draw) or (chain, draw, independent unit), with any
            latent variables integrated out. By default one that the sampler stored or the model gives, and with
            `False` none.
    """
    program, sample = _program(draws, prior), read(draws)
    if program is not None:
        sample, prior, log_likelihood = _from_program(program, sample, interest, nuisance, log_likelihood)
    return inference_from(recover(sample, interest, prior, nuisance, log_likelihood))


def _program(draws: Any, prior: Any) -> Program | None:
    if "pymc" in sys.modules and isinstance(prior, sys.modules["pymc"].Model):
        from rootstar.adapters.pymc_program import PyMCProgram

        return PyMCProgram(prior)
    if prior is None and (model := getattr(getattr(draws, "sampler", None), "model", None)) is not None:
        from rootstar.adapters.numpyro import numpyro_program

        return numpyro_program(model, draws._args, draws._kwargs)
    return None


def _from_program(program: Program, sample: Draws, interest: Any, nuisance: Any, stored: Any) -> tuple[Draws, Any, Any]:
    """The draws without their deterministic sites, the prior of the parameters, and the log-likelihoods."""
    from rootstar.adapters.layout import Layout
    from rootstar.adapters.own_prior import own_prior

    if program.factors:
        raise InputError(
            f"The model adds {listed(program.factors)} to its log density, which could be data or prior. State the "
            "prior yourself, or fit the model with factors= and pass that fit's prior."
        )
    if missing := [name for name in program.sites if name not in sample.variables and nuisance is None]:
        raise InputError(f"The draws lack {listed(missing)}. Pass those of this model, or list nuisance=[...].")
    own = {variable_of(name) for name in interest_tree(sample, interest).names}
    wanted = {*own, *(program.sites if nuisance is None else map(variable_of, names_in(nuisance, "nuisance")))}
    if derived := sorted(wanted & set(program.deterministics)):
        raise InputError(f"{listed(derived)} is deterministic. Write it as an expression of {listed(program.sites)}.")
    latent = [name for name in program.sites if name not in wanted]
    parameters = {name: site.start for name, site in program.sites.items() if name in wanted}
    if odd := [name for name in parameters if program.sites[name].support in ("other", "discrete")]:
        raise InputError(f"The entries of {listed(odd)} are not free parameters. Leave it out of nuisance=[...].")
    if nested := [name for name in parameters if program.parents[name] & set(latent if nuisance else parameters)]:
        raise InputError(
            f"The distribution of {listed(nested)} depends on other variables. List the model's parameters with "
            "nuisance=[...], leaving out random effects and other latent variables."
        )
    if stored is None and latent:
        # What the sampler stored is conditional on them.
        stored = False
    elif stored is None and choose_log_likelihood(sample, None)[0] is None:
        values = np.hstack([sample.variables[name].reshape(len(sample), -1) for name in parameters])
        terms = program.densities(program.observed, ())(values, np.zeros((len(sample), 1, 0)))[:, 0]
        stored = terms.sum(1) if program.is_chained else terms
    kept = {name: values for name, values in sample.variables.items() if name not in program.deterministics}
    prior = own_prior(program, Layout(program, parameters), latent, ())
    return dataclasses.replace(sample, variables=kept), prior, stored
