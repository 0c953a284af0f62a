"""From a design with random terms, known variances or a correlation to its Model, or to a refusal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.model.base import Model
from rootstar.models.families.base import Family, Response
from rootstar.models.mixed.clusters import distinct_rows
from rootstar.models.mixed.variances import check_groups
from rootstar.models.regression.linear import linear_predictors
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array, quietly

_LINKS = {
    "normal": ("identity",),
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log",),
    "negative_binomial": ("log",),
}


def mixed_model(design: Design, family: Family, response: Response, options: Mapping[str, Any]) -> Model:
    _check_supported(family, options)
    with quietly():
        if family.name == "normal":
            from rootstar.models.mixed.build_normal import normal_model

            return normal_model(design, response, options.get("correlation"))
        return _count_model(design, family, response)


def _check_supported(family: Family, options: Mapping[str, Any]) -> None:
    if refused := sorted(options.keys() & {"start", "bounds", "variance", *family.submodels()}):
        raise NotAvailableError(
            f"The option {listed(refused)} cannot be combined with random terms, variances= or correlation=. "
            "Drop it, or write the likelihood for fit_likelihood."
        )
    if family.name not in _LINKS:
        raise NotAvailableError(
            f"The {family.name} family takes no random terms. They work for {listed(_LINKS)}. "
            "Transform the response, or make the groups a fixed factor."
        )
    if family.link.name not in _LINKS[family.name]:
        raise NotAvailableError(
            f"A {family.name} mixed model cannot take the {family.link.name} link. Use {listed(_LINKS[family.name])}."
        )


def _count_model(design: Design, family: Family, response: Response) -> Model:
    from rootstar.models.mixed.intercept import RandomIntercept

    term, *more = design.random
    if more or term.matrix.shape[1] > 1 or (term.matrix != 1).any():
        raise NotAvailableError(
            f"The {family.name} family takes one random intercept, as in (1 | g). Random slopes and several grouping "
            "factors need a normal response. Make the other terms fixed, or drop them."
        )
    if not design.matrix.any():
        raise NotAvailableError(f"A {family.name} mixed model needs a fixed coefficient. Keep the intercept.")
    offset = np.zeros(design.nobs) if design.offset is None else design.offset
    kinds = distinct_rows(np.column_stack([design.matrix, offset]))[1]
    rows, merged = _merged(family, response, term.codes, kinds)
    codes = term.codes[rows]
    if family.name == "binomial" and np.bincount(codes, merged[1][0]).max() <= 1:
        raise InputError(
            f"Each {term.group!r} has a single trial, which cannot show how groups vary. Drop the random term."
        )
    predictor, parameters = linear_predictors(family, merged, design.matrix[rows], design.names, offset[rows])
    check_groups(replace(term, codes=codes, matrix=term.matrix[rows]), predictor.design)
    kinds = distinct_rows(np.column_stack([kinds[rows], *(part[0] for part in merged[1:])]))[1]
    model = RandomIntercept(Regression(family, predictor, merged, parameters), term.group, codes, kinds)
    model.nobs, model.constant = design.nobs, Regression(family, predictor, response, parameters).loglik_constant
    return model


def _merged(family: Family, response: Response, codes: Array, kinds: Array) -> tuple[Array, Response]:
    """Binomial and Poisson counts add, so rows of a cluster with the same covariates become one."""
    whole = [np.broadcast_to(part[0], len(codes)) for part in response]
    if family.name == "negative_binomial":
        return np.arange(len(codes)), tuple(part[None] for part in whole)
    rows, owners = distinct_rows(np.column_stack([codes, kinds]))
    return rows, tuple(np.bincount(owners, part)[None] for part in whole)
