"""From MCMC output to curves: the checks and the estimators, in order."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from rootstar.draws.estimate import bands
from rootstar.draws.estimate.coordinates import InterestScale
from rootstar.draws.estimate.curves import Profiles
from rootstar.draws.estimate.density import DensityEstimator
from rootstar.draws.estimate.path import ProfilePath
from rootstar.draws.estimate.stored import StoredEstimator
from rootstar.draws.read.sample import Draws
from rootstar.draws.reweighting import Reweighter
from rootstar.draws.screen import checks
from rootstar.draws.screen.prior import foreign_names, log_prior_at
from rootstar.draws.screen.variables import ParameterDraws, choose_log_likelihood, choose_parameters, interest_tree
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.numerics import Array, quietly
from rootstar.priors.named import Prior, read_prior

_NODES = 41
_LEAST_GRID = 5
_FARTHEST = 4.5
# How many distinct values of the interest must lie beyond each end of the support.
_BEYOND_ALONE = 5
_BEYOND_STORED = 1
_NEAR_MAXIMUM = 0.8
_MOST_CORRECTION = 1.5
_MOST_NOISE = 0.25


class Recovery(NamedTuple):
    name: str
    parameters: ParameterDraws
    profiles: Profiles
    units: int
    """How many log-likelihoods were stored with each draw."""
    prior: Prior
    reweighter: Reweighter | None
    """None for runs at fixed values of the interest, which are no posterior sample."""


def recover(sample: Draws, interest: Any, prior: Any, nuisance: Any, log_likelihood: Any) -> Recovery:
    units, reserved = choose_log_likelihood(sample, log_likelihood)
    order = np.argsort(sample.chain, kind="stable")
    if (np.diff(order) < 0).any():
        variables = {name: values[order] for name, values in sample.variables.items()}
        sample = dataclasses.replace(sample, variables=variables, chain=sample.chain[order])
        units = None if units is None else units[order]
    with quietly():
        tree, interest = interest_tree(sample, interest), "the interest" if callable(interest) else interest
        chosen = choose_parameters(sample, interest, tree, nuisance, reserved)
        log_prior, foreign = log_prior_at(prior, sample), foreign_names(prior, sample, chosen.names)
        grid = _grid_runs(chosen.interest, interest, units is not None)
        loglik = None if units is None else units.sum(1)
        if units is None or loglik is None:
            if foreign:
                raise InputError(
                    f"The prior is stated for {listed(foreign)}, but the parameters are {listed(chosen.names)}. Write "
                    "the interest as an expression of the variables that have priors, and list the rest in nuisance=."
                )
            profiles = _from_draws_alone(chosen.interest, chosen.nuisance, log_prior + chosen.log_jacobian)
        else:
            checks.check_is_concave(sample.columns(chosen.names), loglik)
            profiles = _from_log_likelihoods(chosen.interest, chosen.nuisance, units, grid)
            if grid is None and not foreign:
                checks.check_explains_draws(sample, chosen.names, loglik, prior)
    kept = {name: values for name, values in sample.variables.items() if name not in reserved}
    reweighter = Reweighter(dataclasses.replace(sample, variables=kept), chosen, tree, read_prior(prior), loglik)
    count = 0 if units is None else units.shape[1]
    return Recovery(interest, chosen, profiles, count, reweighter.own, reweighter if grid is None else None)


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


def _even_nodes(scale: InterestScale, position: Array, beyond: int) -> Array:
    """Across the support. A density that stays level down to 0 and stops, as a variance's may, shows an edge there."""
    distinct, zero = np.unique(position), scale.position(np.zeros(()))
    near, further = scale.value(np.quantile(position, [0.005, 0.025]))
    reaches_zero = distinct[beyond] - 0.15 < zero <= distinct[0] and further > 3 * near
    return np.linspace(zero if reaches_zero else distinct[beyond], distinct[-1 - beyond], _NODES)


def _from_draws_alone(interest: Array, nuisance: Array, log_prior: Array) -> Profiles:
    scale = InterestScale.fitted(interest)
    # Conditioning on a range of the interest changes nothing inside it, and a ratio's outliers would sway the fits.
    near = np.abs(scale.position(interest)) < _FARTHEST
    position = scale.position(interest[near])
    checks.check_mixing(position, nuisance[near])
    estimator = DensityEstimator(scale, interest[near], nuisance[near], log_prior[near])
    checks.check_weights(estimator.weights, nuisance.shape[1] + 1)
    estimator.check_fit()
    nodes, blocks = _even_nodes(scale, position, _BEYOND_ALONE), bands.block_numbers(len(position))
    profiles = [estimator.profile(nodes, blocks != block) for block in range(-1, bands.BLOCKS)]
    bias = estimator.laplace_error(nodes, int(profiles[0].argmax()))
    # What the polynomials cannot follow is missing from every replicate, and shows in a fit with more terms.
    smoothing = estimator.profile(nodes, blocks >= 0, extra=2) - profiles[0]
    return Profiles(scale, nodes, bands.allowing_for(np.array(profiles), bias, smoothing))


def _from_log_likelihoods(interest: Array, nuisance: Array, units: Array, grid: Array | None) -> Profiles:
    if grid is None:
        scale = InterestScale.fitted(interest)
    else:
        scale = InterestScale.straightening(np.unique(interest), np.arange(grid.max() + 1), degree=1)
    near = np.abs(scale.position(interest)) < _FARTHEST
    position, units = scale.position(interest[near]), units if near.all() else units[near]
    blocks = bands.block_numbers(len(position)) if grid is None else bands.interleaved_block_numbers(grid[near])
    estimator = StoredEstimator(position, interest[near], nuisance[near], units.sum(1), blocks)
    checks.check_is_marginal(estimator.unexplained, nuisance.shape[1] + 1)
    nodes = _even_nodes(scale, position, _BEYOND_STORED) if grid is None else np.unique(position)
    fits = estimator.constrained_fits(nodes)
    found = _run_around(np.isfinite(fits.sum(1)), int(np.abs(nodes - position[units.sum(1).argmax()]).argmin()))
    nodes, fits = nodes[found], fits[found]
    profiles, top = estimator.profiles(fits), estimator.free_fit(fits)
    is_interior = nodes[0] < top[0, 0] < nodes[-1] and 0 < profiles[0].argmax() < len(nodes) - 1
    if grid is not None:
        values = scale.value(nodes)
        scale = InterestScale.straightening(values, profiles[0], min(len(values) - 3, 4))
        nodes = scale.position(values)
    logliks = Profiles(scale, nodes, _banded(profiles))
    if units.shape[1] <= fits.shape[1] or not is_interior:
        return logliks
    return _with_adjustments(logliks, profiles, estimator.paths(top, fits, units))


def _banded(logliks: Array) -> Array:
    """From an estimate, its replicates and, last, another kernel's estimate, which shows the error that they share."""
    return bands.widened(bands.allowing_for(logliks[:-1], logliks[-1] - logliks[0]))


def _with_adjustments(logliks: Profiles, profiles: Array, paths: list[ProfilePath]) -> Profiles:
    """Add the modified profile and r*, over the stretch where they are sound."""
    modifications, corrections = zip(*(path.adjustments() for path in paths))
    root = np.sign(paths[0].position[0] - paths[0].position[1:]) * np.sqrt(2 * (profiles[0].max() - profiles[0]))
    steady = _steady_corrections(root, np.array(corrections[:-1]))
    if steady.sum() < _LEAST_GRID - 1 or not root[steady].min() < 0 < root[steady].max():
        return logliks
    sound = (root >= root[steady].min()) & (root <= root[steady].max())
    modified = np.where(sound, _banded(profiles + modifications), np.nan)
    return dataclasses.replace(logliks, modified=modified, correction=np.where(steady, corrections[0], np.nan))


def _steady_corrections(root: Array, corrections: Array) -> Array:
    """The nodes around the maximum where r* - r is modest and steady.

    A parameter that peaks on a boundary has no score there, which leaves the correction to noise.
    """
    is_steady = (np.abs(corrections[0]) < _MOST_CORRECTION) & (bands.half_width(corrections[1:], 0.95) < _MOST_NOISE)
    stretch = np.cumsum(~is_steady & (np.abs(root) > _NEAR_MAXIMUM))
    return is_steady & (stretch == stretch[np.abs(root).argmin()])


def _run_around(found: Array, best: int) -> slice:
    """The unbroken run of nodes with a constrained fit that holds the likeliest draw. Any other is a stray maximum."""
    edges = np.flatnonzero(np.diff(found, prepend=False, append=False)).reshape(-1, 2)
    first, last = next((run for run in edges.tolist() if run[0] <= best < run[1]), (0, 0))
    if last - first < _LEAST_GRID:
        raise NotAvailableError(
            "The likelihood has no maximum over the nuisance parameters among these draws. Either the prior holds the "
            "draws away from it: sample under a vaguer one. Or a nuisance parameter is not identified, or peaks on a "
            "boundary such as a variance of 0: sample again with it held fixed there."
        )
    return slice(first, last)
