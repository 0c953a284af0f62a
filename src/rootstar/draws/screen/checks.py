"""Refusals for draws that are too few, and for stored values that are not the marginal log-likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.draws.estimate.bands import effective_size
from rootstar.draws.estimate.coordinates import whitened
from rootstar.draws.estimate.interpolated import fresh_points
from rootstar.draws.read.sample import Draws
from rootstar.draws.screen.parameters import random_effects
from rootstar.draws.screen.prior import log_prior_among
from rootstar.errors import InputError, NotAvailableError
from rootstar.numerics import Array

_LEAST_EFFECTIVE = 200
_LEAST_EFFECTIVE_EACH = 25
_MOST_UNEXPLAINED = 0.12
_KNOTS, _POINTS = 250, 2**14
_STANDARD_ERRORS = 4.0
# A shift of so many standard deviations moves a 2.5% tail by about 0.1 of a point.
_NEGLIGIBLE = 0.02
_WITHOUT = "or pass log_likelihood=False to use the draws alone."


def _needed(parameters: int) -> int:
    return max(_LEAST_EFFECTIVE, _LEAST_EFFECTIVE_EACH * parameters)


def check_mixing(position: Array, nuisance: Array) -> None:
    """The nuisance parameters supply only a mean and a variance, for which half as many draws will do."""
    effective = min([effective_size(position), *(2 * effective_size(column) for column in nuisance.T)])
    if effective < (needed := _needed(nuisance.shape[1] + 1)):
        raise NotAvailableError(
            f"The {len(position):,} draws are worth about {effective:.0f} independent ones, and {needed} are needed. "
            "The chains are short, mix slowly or disagree. Run them for longer, drop the warm-up, or store "
            "log-likelihoods."
        )


def check_weights(weights: Array, parameters: int) -> None:
    effective = weights.sum() ** 2 / (weights**2).sum()
    if effective < max(_needed(parameters), 0.1 * len(weights)):
        raise NotAvailableError(
            f"The prior is too informative to divide out: that leaves about {effective:.0f} effective draws of "
            f"{len(weights):,}. Sample under a vaguer prior, or store log-likelihoods."
        )


def check_is_concave(columns: Array, loglik: Array) -> None:
    if np.ptp(loglik) == 0:
        raise InputError(f"The log-likelihood is the same at every draw. Store its value at each one, {_WITHOUT}")
    if np.corrcoef((whitened(columns) ** 2).sum(1), loglik)[0, 1] > 0.4:
        raise InputError(
            "The stored values rise away from the centre of the draws, as a deviance or an energy does. "
            f"Pass the log-likelihood itself, which is -deviance / 2, {_WITHOUT}"
        )


def check_is_marginal(unexplained: float, parameters: int) -> None:
    """A marginal log-likelihood is a smooth function of the parameters. A conditional one moves with the latents."""
    if unexplained > _MOST_UNEXPLAINED * max(1, parameters / 12):
        raise InputError(
            f"The stored log-likelihood is not a smooth function of the parameters: it strays from one by about "
            f"{unexplained:.2g}. It is conditional on latent variables such as random effects, or its rows are out of "
            f"order, or nuisance= leaves out a parameter. Store it with the latent variables integrated out, {_WITHOUT}"
        )


def check_explains_draws(sample: Draws, names: Sequence[str], loglik: Array, prior: Any) -> None:
    """The stored values and the prior imply a posterior, which must be the one that was sampled."""
    columns = sample.columns(names)
    fresh = fresh_points(columns, loglik, _KNOTS, _POINTS)
    log_prior = log_prior_among(prior, sample, names, fresh.columns)
    if log_prior is None or (shift := _discrepancy(columns, fresh.columns, fresh.log_weights + log_prior)) is None:
        return
    if effects := random_effects(sample, names):
        raise InputError(
            f"The log-likelihood and the prior do not account for the draws, and {effects}. Leave those out of "
            f"nuisance=, and store the log-likelihood with them integrated out, {_WITHOUT}"
        )
    if _discrepancy(columns, fresh.columns, fresh.log_weights) is None:
        raise InputError(
            "The draws follow the stored values themselves, not those plus the stated prior. So either they are a log "
            f"posterior, or the draws were not made under that prior. Subtract the log prior from them, {_WITHOUT}"
        )
    raise InputError(
        f"The log-likelihood and the prior do not account for the draws: they miss {names[shift[0]]} by about "
        f"{shift[1]:.2g} standard deviations. Either the stated prior is not the sampler's, or the stored values "
        f"lack a term, such as censored rows written as a Potential or with target +=. Add it, {_WITHOUT}"
    )


def _discrepancy(columns: Array, fresh: Array, log_weights: Array) -> tuple[int, float] | None:
    """The column that departs most clearly, with the size of that, if the two samples differ by more than their errors.

    They are compared on the first two moments of the columns' ranks, which no long tail can sway, and of each
    column given the others, which shows a shift across a ridge.
    """
    weights = np.exp(log_weights - log_weights.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    standard = [(part - columns.mean(0)) / columns.std(0) for part in (columns, fresh)]
    precision = np.linalg.pinv(standard[0].T @ standard[0])
    drawn, implied = (np.hstack([part, part @ precision]) for part in standard)
    grid = np.linspace(0, 1, 201)
    tables = np.quantile(drawn, grid, axis=0).T
    ranks = [
        np.column_stack([np.interp(x, table, 2 * grid - 1) for x, table in zip(part.T, tables)])
        for part in (drawn, implied)
    ]
    drawn, implied = (np.hstack([part, part**2]) for part in ranks)
    gaps = np.abs(weights @ implied - drawn.mean(0)) / drawn.std(0)
    noise = np.sqrt([1 / effective_size(column) + (weights**2).sum(1).max() / 4 for column in drawn.T])
    # What the two interpolations disagree on is their error.
    excess = (gaps.min(0) - _NEGLIGIBLE - np.ptp(weights @ implied, axis=0) / drawn.std(0)) / noise
    worst = int(excess.argmax())
    return (worst % columns.shape[1], float(gaps[:, worst].mean())) if excess[worst] > _STANDARD_ERRORS else None
