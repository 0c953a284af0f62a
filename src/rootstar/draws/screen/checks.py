"""Refusals for draws that are too few, and for stored values that are not the marginal log-likelihood."""

import numpy as np

from rootstar.draws.estimate.bands import effective_size
from rootstar.draws.estimate.coordinates import whitened
from rootstar.errors import InputError, NotAvailableError
from rootstar.numerics import Array

_LEAST_EFFECTIVE = 200
_LEAST_EFFECTIVE_EACH = 25
_MOST_UNEXPLAINED = 0.12
_MISFIT = 4.0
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


def check_is_not_posterior(columns: Array, loglik: Array, log_prior: Array, blocks: Array) -> None:
    if np.ptp(log_prior) > 0 and misfit(columns, loglik + log_prior, blocks) > _MISFIT * max(
        misfit(columns, loglik, blocks), 1
    ):
        raise InputError(
            "The draws follow the stored values themselves, not those plus the stated prior. So either they are a log "
            f"posterior, or the draws were not made under that prior. Subtract the log prior from them, {_WITHOUT}"
        )


def check_is_not_conditional(columns: Array, log_posterior: Array, blocks: Array, effects: str | None) -> None:
    if effects and misfit(columns, log_posterior, blocks) > _MISFIT:
        raise InputError(
            f"The log-likelihood and the prior do not account for the draws, and {effects}. Leave those out of "
            f"nuisance=, and store the log-likelihood with them integrated out, {_WITHOUT}"
        )


def misfit(columns: Array, log_density: Array, blocks: Array) -> float:
    """About 1 if the draws come from this density, and larger if not.

    Reweighted from the right density to a truncated normal, the draws have that normal's moments.
    """
    points, count = whitened(columns), columns.shape[1]
    variance, reach = 1 - 0.5 / np.sqrt(count), count + np.sqrt(2 * count)
    target = np.random.default_rng(0).standard_normal((40_000, count)) * np.sqrt(variance)
    unwhitened = target @ np.linalg.lstsq(points, columns - columns.mean(0))[0] + columns.mean(0)
    is_possible = ((unwhitened > columns.min(0)) & (unwhitened < columns.max(0))).all(1)
    target = target[is_possible & ((target**2).sum(1) < reach)]
    squares = (points**2).sum(1)
    log_weights = np.where(squares < reach, -squares / (2 * variance) - log_density, -np.inf)
    weights = np.exp(log_weights - log_weights.max())
    expected = np.hstack([target, target**2])
    gaps = (np.hstack([points, points**2]) - expected.mean(0)) * (weights / weights.sum())[:, None]
    sums = np.array([gaps[blocks == block].sum(0) for block in np.unique(blocks)])
    return float(np.mean(sums.sum(0) ** 2 / (len(sums) * sums.var(0, ddof=1) + expected.var(0) / len(expected))))
