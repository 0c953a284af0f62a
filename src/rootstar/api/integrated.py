"""The integrated likelihood: the marginal posterior, over the interest's own prior."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.api import bayesian
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.curve.limits import axis_of
from rootstar.errors import NotAvailableError
from rootstar.formula.design import Design
from rootstar.methods.subject import Subject
from rootstar.numerics import Array, quietly
from rootstar.priors import on_interest
from rootstar.priors.factors import OnInterest
from rootstar.priors.named import Prior, Rule, log_density, read_prior
from rootstar.priors.parts import SingleParameter, single_parameter
from rootstar.results.posterior import Posterior


def integrated_curve(subject: Subject, design: Design | None, prior: Any) -> LikelihoodCurve:
    from scipy import stats

    profile, interest, estimate = subject.profile(), subject.interest, subject.estimate_and_error()[0]
    estimate = np.nan if estimate is None else estimate
    with quietly():
        axis = axis_of(profile)
        reach = np.abs(interest.value_at(axis.centre + axis.standard_error * np.array([-1, 1])) - estimate).min()
    if not np.isfinite(estimate + reach):
        raise NotAvailableError(f'{interest.name} has no finite estimate. Use the "profile" likelihood or a posterior.')
    single = single_parameter(profile.model.parameters, interest)
    if isinstance(prior, str) and prior == "orthogonal":
        weight, extra = Prior(()), _orthogonal(subject, single)
        note = "The coefficients are integrated out in a form that is orthogonal to the standard deviation."
    else:
        weight = _on_nuisance(read_prior(prior), single)
        extra = functools.partial(_less_own_prior, weight, single, profile.estimate.finite_start[0])
        note = f"The other parameters are integrated out under the prior: {weight}."
    # The likelihood exists even where a flat prior on the interest has no posterior, so a wide proper one stands in.
    stand_in = stats.cauchy(estimate, 5 * reach)
    posterior = bayesian.posterior(subject, design, [weight, on_interest(stand_in)])
    loglik = functools.partial(_loglik, posterior, stand_in, extra)
    return LikelihoodCurve("integrated", loglik, interest, axis, notes=(note,))


def _loglik(posterior: Posterior, stand_in: Any, extra: Callable[[Array], Array], positions: Array) -> Array:
    interest = posterior.interest
    # The density is not defined exactly on an end of the range, though its limit is.
    values = interest.value_at(np.maximum(positions, interest.low + 1e-9))
    return posterior.logpdf(values) - stand_in.logpdf(values) + extra(positions)


def _on_nuisance(prior: Prior, single: SingleParameter | None) -> Prior:
    if any(isinstance(factor, Rule) for factor in prior.factors):
        raise NotAvailableError(
            f'The {prior} prior has no separate part for the interest to divide by. Use posterior("{prior}") itself.'
        )
    own = (single.name,) if single else None
    return Prior(tuple(part for part in prior.factors if not isinstance(part, OnInterest) and part.traits.names != own))


def _less_own_prior(prior: Prior, single: SingleParameter | None, theta: Array, positions: Array) -> Array:
    """Minus the log prior along the interest's parameter, with the others held at their estimates."""
    if single is None or all(factor.traits.is_separable for factor in prior.factors):
        return np.zeros(len(positions))
    natural = single.parameters.natural(theta).repeat(len(positions), axis=0)
    natural[:, single.index] = single.natural(positions)
    return -log_density(prior, single.parameters.grouped(natural))


def _orthogonal(subject: Subject, single: SingleParameter | None) -> Callable[[Array], Array]:
    theta = subject.fitted.finite_start[0]
    log_prior = subject.fitted.model.parameters.orthogonal_priors.get(single.name) if single else None
    if log_prior is None:
        raise NotAvailableError(
            "Orthogonal coefficients are known for the standard deviation of a random intercept, under the identity, "
            'log or logit link. Use the "cox_reid" likelihood, which needs none.'
        )
    return functools.partial(_along, log_prior, subject.interest, theta)


def _along(log_prior: Callable[[Array], Array], interest: Any, theta: Array, positions: Array) -> Array:
    weights = interest.top.weights
    return log_prior(theta + np.outer(positions - interest.position(theta), weights) / (weights @ weights))
