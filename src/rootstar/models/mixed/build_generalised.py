"""From a design with random terms and any row-wise family to its model, or to a refusal."""

from dataclasses import replace

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.formula.random_terms import RandomTerm
from rootstar.model.base import Model
from rootstar.models.families.base import Family, Response
from rootstar.models.mixed.clusters import distinct_rows
from rootstar.models.mixed.generalised.endless import Endless
from rootstar.models.mixed.generalised.laplace import Laplace
from rootstar.models.mixed.generalised.model import Generalised
from rootstar.models.mixed.intercept import RandomIntercept
from rootstar.models.mixed.variances import check_components, check_groups
from rootstar.models.regression.build import counted_model
from rootstar.models.regression.linear import linear_predictors
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise

_ACCURACY = 1e-3
_ROUGH_STEPS = 30
_MOST_REFINEMENTS = 12


def generalised_model(design: Design, family: Family, response: Response) -> Model:
    _check_link(family)
    if not design.matrix.any():
        raise NotAvailableError(f"A {family.name} mixed model needs a fixed coefficient. Keep the intercept.")
    offset = np.zeros(design.nobs) if design.offset is None else design.offset
    kinds = distinct_rows(np.column_stack([design.matrix, offset]))[1]
    rows, owners, merged = _merged(design, family, response, kinds)
    terms = [replace(term, codes=term.codes[rows], matrix=term.matrix[rows]) for term in design.random]
    if "frequencies" in design.extras:
        whole = fixed = counted_model(design, family, response)
    else:
        predictor, parameters = linear_predictors(
            family, merged, design.matrix[rows], design.names, offset[rows], design.predictors
        )
        fixed, whole = (Regression(family, predictor, own, parameters) for own in (merged, response))
    for term in terms:
        _check_room(family, merged, term, design.extras.get("frequencies"))
        check_groups(term, np.linalg.qr(fixed.predictor.design)[0])  # type: ignore[attr-defined]
    model: Generalised
    far = None
    if family.is_plain_count and len(terms) == 1 and terms[0].matrix.shape[1] == 1 and (terms[0].matrix == 1).all():
        model = RandomIntercept(fixed, terms[0], distinct_rows(np.column_stack([kinds[rows], merged[1][0]]))[1])
    else:
        model = Generalised(fixed, terms)
        check_components(model, len(model.covariance.components), 1e-4)
        far = _settle_integrator(model)
    model.nobs, model.constant, model.owners = whole.nobs, whole.loglik_constant, owners
    return model if far is None else Endless(model, far)


def _check_link(family: Family) -> None:
    """A normal effect takes the predictor everywhere, so every predictor must give a possible mean."""
    default = next(iter(family.links))
    whole = {default, "logit", "probit", "cloglog", *(["log"] if family.ceiling > 1 else [])}
    if family.link.name not in whole:
        raise NotAvailableError(
            f"A {family.name} mixed model cannot take the {family.link.name} link, with which a random effect could "
            f"put a mean out of its range. Use {listed([name for name in family.links if name in whole])}."
        )


def _merged(design: Design, family: Family, response: Response, kinds: Array) -> tuple[Array, Array, Response]:
    """Binomial and Poisson counts add, so rows with the same groups and covariates become one."""
    if not family.is_plain_count:
        return np.arange(design.nobs), np.arange(design.nobs), response
    columns = [part for term in design.random for part in (term.codes, term.matrix)]
    rows, owners = distinct_rows(np.column_stack([*columns, kinds]))
    return rows, owners, tuple(np.bincount(owners, np.broadcast_to(part[0], design.nobs))[None] for part in response)


def _check_room(family: Family, response: Response, term: RandomTerm, counts: Array | None) -> None:
    group, codes, effects = term.group, term.codes, len(term.names)
    if family.is_plain_count:
        if family.ceiling == 1 and np.bincount(codes, response[1][0]).max() <= 1:
            raise InputError(
                f"Each {group!r} has a single trial, which cannot show how groups vary. Drop the random term."
            )
    elif np.bincount(codes, counts).max() <= (
        family.name == "ordinal" if family.is_discrete else effects * bool(family.parameters)
    ):
        raise InputError(
            f"Each {group!r} has so few rows that its random effects can fit every one, which leaves nothing to "
            "tell them from the family's own spread. Drop a random term or a slope, or add rows within the groups."
        )


def _settle_integrator(model: Generalised) -> Array | None:
    """Returns a point on the way, if the estimate is infinite."""
    if is_laplace := isinstance(model.integrator, Laplace):
        if not model.family.is_smooth:
            raise NotAvailableError(
                f"These random terms need Laplace's approximation, which the kinks of the {model.family.name} family "
                'rule out. Use family="student_t", or keep to one grouping factor or two nested ones.'
            )
        model.description += ", by Laplace's approximation"
        model.notes = ("The likelihood is Laplace's approximation, since these random effects allow no quadrature.",)
    theta = (rough := maximise(model, model.start(), tolerance=0.1, iterations=_ROUGH_STEPS)).theta
    errors = model.runaways(theta)
    if errors and model.family.link.name == "log":
        raise errors[0]
    # With few groups a start must also serve fits far from the estimate, and under separation it must be finite.
    if not errors and not model.numerics.is_rugged and rough.status[0] == Status.CONVERGED:
        model.rough_estimate = theta
    if not is_laplace:
        _refine(model, Endless(model, theta).near if errors else theta)
    return theta if errors else None


def _refine(model: Generalised, theta: Array) -> None:
    """Add nodes until more of them change nothing at theta. A note owns up to any larger error."""
    rule = model.integrator
    assert not isinstance(rule, Laplace)
    logliks = [model.loglik(theta)[0]]
    for refinements in range(1, _MOST_REFINEMENTS):
        model.integrator = replace(rule, refinements=refinements)
        logliks.append(model.loglik(theta)[0])
        if not abs(logliks[-1] - logliks[-2]) > _ACCURACY / 4:
            break
    # Two rules agree exactly only if no larger one can be afforded.
    is_stuck = logliks[-1] == logliks[-2] or abs(logliks[-1] - logliks[-2]) > _ACCURACY
    if is_stuck and len(changes := np.trim_zeros(np.abs(np.diff(logliks)))) and changes[-1] > _ACCURACY:
        model.notes = (
            f"The largest quadrature rule leaves an error of about {changes[-1]:.1g} in the log-likelihood.",
        )
    model.integrator = replace(rule, refinements=len(logliks) - 2)
