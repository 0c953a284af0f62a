"""The normal linear model, which has sufficient statistics and exact pivots."""

import functools
from dataclasses import replace
from typing import Self

import numpy as np

from rootstar.model.base import Exact
from rootstar.model.parameters import Parameters
from rootstar.models.families.base import Family, Response
from rootstar.models.regression.counted import Frequencies
from rootstar.models.regression.linear import LinearPredictors
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import rows_of


class NormalLinear(Regression):
    predictor: LinearPredictors

    def __init__(
        self,
        family: Family,
        predictor: LinearPredictors,
        response: Response,
        parameters: Parameters,
        frequencies: Frequencies | None = None,
    ) -> None:
        super().__init__(family, predictor, response, parameters, frequencies)
        self._gram = (predictor.design.T * self._counted(response[1])) @ predictor.design
        self._log_weight = float(self._counted(np.log(response[1])).mean()) * self._rows / 2
        self.numerics = replace(self.numerics, cost=1e-9 * len(self._gram) ** 3)

    @functools.cached_property
    def _least_squares(self) -> tuple[Array, Array]:
        """The coefficients and the residual sum of squares of each data set."""
        y, weights = self.response[0], self._counted(self.response[1])
        centred, design = y - self.predictor.offset, self.predictor.design
        coefficients = np.linalg.solve(self._gram, ((centred * weights) @ design).T).T
        return coefficients, (weights * (centred - coefficients @ design.T) ** 2).sum(1)

    def with_response(self, response: Response) -> Self:
        twin = super().with_response(response)
        vars(twin).pop("_least_squares", None)
        return twin

    def take(self, rows: Array) -> Self:
        twin = super().take(rows)
        if twin is not self:
            twin._least_squares = rows_of(self._least_squares[0], rows), rows_of(self._least_squares[1], rows)
        return twin

    def start(self) -> Array:
        coefficients, squares = self._least_squares
        return np.column_stack([coefficients, np.log(squares / self.nobs) / 2])

    def _misfit(self, theta: Array) -> tuple[Array, Array, Array]:
        coefficients, squares = self._least_squares
        precision, gap = np.exp(-2 * theta[:, -1]), coefficients - theta[:, :-1]
        pull = gap @ self._gram
        misfit = precision * (squares + np.vecdot(gap, pull))
        return self._log_weight - self.nobs * theta[:, -1] - misfit / 2, precision[:, None] * pull, misfit

    def loglik(self, theta: Array) -> Array:
        return self._misfit(theta)[0]

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik, pull, misfit = self._misfit(theta)
        information = np.empty(theta.shape + theta.shape[1:])
        information[:, :-1, :-1] = np.exp(-2 * theta[:, -1, None, None]) * self._gram
        information[:, -1, :-1] = information[:, :-1, -1] = 2 * pull
        information[:, -1, -1] = 2 * misfit
        return loglik, np.column_stack([pull, misfit - self.nobs]), information

    @property
    def exact(self) -> Exact:
        return Exact(pivot=self._pivot, residual_df=self.nobs - len(self._gram), normal_mean=len(self._gram))

    def _pivot(self, fitted: Array, constrained: Array, gradient: Array, root: Array) -> Array | None:
        df, gradient = self.nobs - len(self._gram), np.nan_to_num(gradient)
        if not gradient[:, -1].any():
            student = np.sqrt(df * np.expm1(root**2 / self.nobs))
            return -np.sign(root) * special.ndtri(special.stdtr(df, -student))
        if not gradient[:, :-1].any():
            chi_square = self.nobs * np.exp(2 * (fitted[:, -1] - constrained[:, -1]))
            below, above = special.chdtr(df, chi_square), special.chdtrc(df, chi_square)
            return np.sign(np.nansum(gradient[:, -1]) * (above - below)) * special.ndtri(np.minimum(below, above))
        return None
