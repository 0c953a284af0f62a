"""A logistic or log-linear model in which many small strata were written as a factor."""

import copy
import dataclasses
from typing import Self

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.base import Exact, Sampling, Strata
from rootstar.model.parameters import Parameters
from rootstar.models.conditional.build import stacks_of, within_strata
from rootstar.models.conditional.model import Conditional
from rootstar.models.mixed.clusters import distinct_rows
from rootstar.models.regression.model import Regression
from rootstar.models.regression.orthogonal import orthogonalise
from rootstar.numerics import Array


def with_strata(model: Regression, design: Design) -> Regression:
    """r* holds while the strata are fewer than the trials in each (Sartori, 2003). Past that, they are conditioned on.

    Poisson strata need no such care: their profile likelihood is already the conditional one.
    """
    factors = [term for term in design.terms if term.factors and term.factors == term.variables]
    if not factors or model.family.ceiling != 1:
        return model
    columns = list(max(factors, key=lambda term: len(term.columns)).columns)
    if (len(columns) + 1) ** 2 <= np.broadcast_to(model.response[1][0], model.nobs).sum():
        return model
    codes = distinct_rows(design.matrix[:, columns])[1]
    within = within_strata(design.matrix, codes)
    if not within.any():
        return model
    within = within[:, within.any(0)]
    within = within @ orthogonalise(within)[0]
    # Unless the other columns that are constant within strata span them all, the strata's levels are not free.
    if within.shape[1] + codes.max() + 1 != model.parameters.basis.shape[1]:
        return model
    return Stratified(model, codes, within)


class Stratified(Regression):
    """`within` holds orthogonal columns for all that varies within the strata."""

    def __init__(self, model: Regression, codes: Array, within: Array) -> None:
        vars(self).update(vars(model))
        self._codes, self._within, self._keeps_totals = codes, within, False
        local = self.predictor.at(np.zeros((1, self._size)), slice(None))
        self._offset = local.values[0][0]
        self._matrix = within.T @ within_strata(local.location_gradient(), codes) / self.nobs

    @property
    def exact(self) -> Exact:
        return dataclasses.replace(super().exact, strata=Strata(self._matrix, self._conditional, self._given_totals))

    def _conditional(self) -> Conditional:
        size, trials = len(self._matrix), np.broadcast_to(self.response[1][0], self.nobs)
        stacks, counts = stacks_of(self._codes, self._within, self._offset, self.response[0], trials, 1)
        parameters = Parameters(tuple(map(str, range(size))), np.eye(size), np.zeros(size))
        return Conditional(stacks, counts, parameters, self.nobs, self.description, is_binomial=True)

    def _given_totals(self) -> Self:
        twin = copy.copy(self)
        twin._keeps_totals = True
        return twin

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._with_same_totals, self._expected_information) if self._keeps_totals else super().sampling

    def _with_same_totals(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        return self.with_response((self._conditional().drawn_rows(self._matrix @ theta, size, rng), self.response[1]))
