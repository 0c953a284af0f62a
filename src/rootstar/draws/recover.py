"""From MCMC output to curves: the checks and the estimators, in order."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from rootstar.draws import bands, checks, screening
from rootstar.draws.coordinates import InterestScale
from rootstar.draws.curves import Heights
from rootstar.draws.density import DensityEstimator
from rootstar.draws.prior import foreign_names, log_prior_at
from rootstar.draws.readers import read
from rootstar.draws.result import DrawsInference
from rootstar.draws.stored import StoredEstimator
from rootstar.draws.variables import choose_log_likelihood, choose_parameters
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.numerics import Array, quietly

_NODES = 41
_LEAST_GRID = 5
_FARTHEST = 4.5
# How many distinct values of the interest must lie beyond each end of the support.
_BEYOND_ALONE = 5
_BEYOND_STORED = 1


def from_draws(
    draws: Any, interest: str, prior: Any, nuisance: Any = None, log_likelihood: Any = None
) -> DrawsInference:
    """Recover frequentist likelihoods, limits and tests for one quantity from MCMC output.

    Args:
        draws: ArviZ data, a data frame with a row per draw, a dict of arrays shaped (chain, draw, ...), a netCDF,
            CmdStan CSV or CODA index file, or a list of these with one entry for each run.
        interest: A variable, an element such as `"beta[1]"`, or an expression of those.
        prior: The prior that the draws were made under: `"flat"`, a dict from names to SciPy distributions (the
            rest are flat), or a function of a dict of parameters that returns a log density.
        nuisance: The names of the model's other parameters, without latent variables or derived quantities. By default
            every other variable, if that is clearly right.
        log_likelihood: A variable's name, or an array shaped (chain, draw) or (chain, draw, independent unit), with any
            latent variables integrated out. By default one that the sampler stored, and with `False` none.
    """
    sample = read(draws)
    units, reserved = choose_log_likelihood(sample, log_likelihood)
    order = np.argsort(sample.chain, kind="stable")
    if (np.diff(order) < 0).any():
        variables = {name: values[order] for name, values in sample.variables.items()}
        sample = dataclasses.replace(sample, variables=variables, chain=sample.chain[order])
        units = None if units is None else units[order]
    with quietly():
        chosen = choose_parameters(sample, interest, nuisance, reserved)
        log_prior, foreign = log_prior_at(prior, sample), foreign_names(prior, sample, chosen.names)
        grid = _grid_runs(chosen.interest, interest, units is not None)
        if units is None:
            if foreign:
                raise InputError(
                    f"The prior is stated for {listed(foreign)}, but the parameters are {listed(chosen.names)}. Write "
                    "the interest as an expression of the variables that have priors, and list the rest in nuisance=."
                )
            heights = _from_draws_alone(chosen.interest, chosen.nuisance, log_prior + chosen.log_jacobian)
        else:
            columns, loglik, blocks = sample.columns(chosen.names), units.sum(1), bands.block_numbers(len(sample))
            checks.check_is_concave(columns, loglik)
            heights = _from_log_likelihoods(chosen.interest, chosen.nuisance, units, grid)
            if grid is None and not foreign:
                checks.check_is_not_posterior(columns, loglik, log_prior, blocks)
                effects = screening.random_effects(sample, chosen.names)
                checks.check_is_not_conditional(columns, loglik + log_prior, blocks, effects)
        return DrawsInference(interest, chosen, heights, 0 if units is None else units.shape[1])


def _grid_runs(interest: Array, name: str, has_loglik: bool) -> Array | None:
    """Which fixed value of the interest each draw was made at, or None if the interest was sampled."""
    values, runs = np.unique(interest, return_inverse=True)
    if len(values) > len(interest) / 20 or (len(values) > 30 and np.count_nonzero(np.diff(runs)) > 2 * len(values)):
        return None
    if not has_loglik or len(values) < _LEAST_GRID:
        raise NotAvailableError(
            f"{name} takes only {len(values)} values. Draws at fixed values say nothing of the likelihood's height at "
            f"each, so they need stored log-likelihoods, and at least {_LEAST_GRID} values. If {name} was sampled, its "
            "chain is stuck."
        )
    return runs


def _even_nodes(position: Array, beyond: int) -> Array:
    distinct = np.unique(position)
    return np.linspace(distinct[beyond], distinct[-1 - beyond], _NODES)


def _from_draws_alone(interest: Array, nuisance: Array, log_prior: Array) -> Heights:
    scale = InterestScale.fitted(interest)
    # Conditioning on a range of the interest changes nothing inside it, and a ratio's outliers would sway the fits.
    near = np.abs(scale.position(interest)) < _FARTHEST
    position = scale.position(interest[near])
    checks.check_enough_draws(position, np.ones(len(position)), nuisance.shape[1] + 1)
    estimator = DensityEstimator(scale, interest[near], nuisance[near], log_prior[near])
    checks.check_enough_draws(position, estimator.weights, nuisance.shape[1] + 1)
    nodes, blocks = _even_nodes(position, _BEYOND_ALONE), bands.block_numbers(len(position))
    profiles = [estimator.profile(nodes, blocks != block) for block in range(-1, bands.BLOCKS)]
    return Heights(scale, nodes, np.array(profiles))


def _from_log_likelihoods(interest: Array, nuisance: Array, units: Array, grid: Array | None) -> Heights:
    scale = InterestScale.fitted(interest)
    near = np.abs(scale.position(interest)) < _FARTHEST
    position, units = scale.position(interest[near]), units if near.all() else units[near]
    blocks = bands.block_numbers(len(position)) if grid is None else bands.interleaved_block_numbers(grid[near])
    estimator = StoredEstimator(position, interest[near], nuisance[near], units.sum(1), blocks)
    checks.check_is_marginal(estimator.unexplained, nuisance.shape[1] + 1)
    nodes = _even_nodes(position, _BEYOND_STORED) if grid is None else np.unique(position)
    fits = estimator.constrained_fits(nodes)
    found = _longest_run(np.isfinite(fits).all(1))
    nodes, fits = nodes[found], fits[found]
    profiles, top = estimator.profiles(fits), estimator.free_fit(fits)
    if units.shape[1] <= fits.shape[1] or not np.isfinite(top).all():
        return Heights(scale, nodes, bands.widened(profiles))
    modifications, corrections = zip(*(path.adjustments() for path in estimator.paths(top, fits, units)))
    return Heights(scale, nodes, bands.widened(profiles), bands.widened(profiles + modifications), corrections[0])


def _longest_run(found: Array) -> slice:
    edges = np.flatnonzero(np.diff(found, prepend=False, append=False)).reshape(-1, 2)
    first, last = max(edges.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    if last - first < _LEAST_GRID:
        raise NotAvailableError(
            "The likelihood has no maximum over the nuisance parameters among these draws. The prior holds the draws "
            "away from it, or a nuisance parameter is on a boundary or not identified. Sample under a vaguer prior."
        )
    return slice(first, last)
