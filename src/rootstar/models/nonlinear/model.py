"""Regression whose location, or whose variance, is an expression in named parameters and columns."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from rootstar.errors import FitError, NotAvailableError, RootstarError
from rootstar.model.base import Row
from rootstar.model.parameters import Parameters
from rootstar.models.families.base import Family, Matrix, Response, Vector
from rootstar.models.nonlinear.curves import LINEAR
from rootstar.models.regression.linear import LinearPredictors
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array
from rootstar.numerics.expression import Node
from rootstar.numerics.symbolic import Derivatives

_NEAR_EDGE = 1e-6


@dataclass(frozen=True, eq=False)
class NonlinearPredictor:
    """Theta holds the coefficients of any linear part, then the named parameters, then the family's own.

    A named parameter is `origin + scale * theta`.
    """

    curves: Sequence[Derivatives]
    """The location and, with a variance function, what it adds to log sigma. Their variables are `names`, LINEAR."""
    columns: Mapping[str, Array]
    names: Sequence[str]
    linear: LinearPredictors | None
    nobs: int
    origin: Array
    scale: Array
    starts: Sequence[Array] = ()
    """The coefficients and named parameters from which to look for the estimate, and then for other modes."""

    is_linear = False
    modelled: ClassVar[Mapping[str, Any]] = {}

    @functools.cached_property
    def named(self) -> slice:
        first = 0 if self.linear is None else self.linear.design.shape[1]
        return slice(first, first + len(self.names))

    def at(self, theta: Array, rows: slice) -> _Local:
        inputs = {name: column[rows] for name, column in self.columns.items()}
        inputs.update(zip(self.names, (self.origin + self.scale * theta[:, self.named]).T[..., None]))
        if self.linear is not None:
            inputs[LINEAR] = self.linear.at(theta[:, : self.named.start], rows).values[0]
        return _Local(self, theta, rows, inputs)

    def completed(self, family: Family, response: Response, head: Array) -> Array:
        """With starting values of the family's own parameters after `head`."""
        return self._completed(family, response, head, self.at(head, slice(None)).curves)

    def logliks(self, family: Family, response: Response, heads: Array, rows: slice) -> Array:
        """The log-likelihood of some rows at each head, once it is completed."""
        curves = self.at(heads, rows).curves
        local = self.at(self._completed(family, response, heads, curves), rows)
        local.curves = curves
        return next(family.terms(response, local.values)).sum(1)

    def _completed(self, family: Family, response: Response, head: Array, curves: list[Array]) -> Array:
        location, *spread = curves
        if spread:
            response = (response[0], response[1] * np.exp(-2 * spread[0]))
        return np.column_stack([head, *family.rough_parameters(response, location)])

    def start(self, family: Family, response: Response) -> Array:
        return self.completed(family, response, np.tile(self.starts[0], (len(response[0]), 1)))

    def restarts(self, family: Family, response: Response, fitted: Array) -> list[Array]:
        return [self.completed(family, response, np.tile(head, (len(fitted), 1))) for head in self.starts[1:]]


class _Local:
    """Derivatives are worked out only when asked for, and held as (data sets, parameters, rows)."""

    def __init__(self, predictor: NonlinearPredictor, theta: Array, rows: slice, inputs: Mapping[str, Any]) -> None:
        self._predictor, self._theta, self._inputs = predictor, theta, inputs
        self._design = None if predictor.linear is None else predictor.linear.design[rows]
        self._shape = len(theta), len(range(predictor.nobs)[rows])
        self._jets: list[tuple[Any, ...]] = []

    @functools.cached_property
    def curves(self) -> list[Array]:
        return [self._spread(curve.value(self._inputs)) for curve in self._predictor.curves]

    @functools.cached_property
    def values(self) -> Sequence[Array]:
        location, *spread = self.curves
        others = list(self._theta[:, self._predictor.named.stop :].T[..., None])
        return [location, others[0] + spread[0]] if spread else [location, *others]

    def _spread(self, entry: Any) -> Array:
        shape: tuple[int, ...] = getattr(entry, "shape", ())
        if len(shape) == 2 and shape[1] == self._shape[1] and shape[0] >= self._shape[0]:
            return entry
        return np.full(self._shape, entry)

    @functools.cached_property
    def jacobians(self) -> Array:
        """One for each predictor."""
        named, size = self._predictor.named, self._theta.shape[1]
        jacobians = np.zeros((len(self.values), self._shape[0], size, self._shape[1]))
        jets = self._jets or [curve.gradient(self._inputs) for curve in self._predictor.curves]
        for jacobian, (_, gradient, *_) in zip(jacobians, jets):
            for index, entry in zip(range(named.start, named.stop), gradient):
                jacobian[:, index] = entry
            jacobian[:, named] *= self._predictor.scale[:, None]
            if self._design is not None:
                jacobian[:, : named.start] = self._spread(gradient[-1])[:, None] * self._design.T
        for jacobian, index in zip(jacobians[1:], range(named.stop, size)):
            jacobian[:, index] = 1
        return jacobians

    def gradient(self, first: Vector) -> Array:
        parts = (np.vecdot(jacobian, self._spread(entry)[:, None]) for jacobian, entry in zip(self.jacobians, first))
        return functools.reduce(np.add, parts)

    def information(self, second: Matrix, first: Vector | None = None, left: Any = None) -> Array:
        # The curvature comes first, since it leaves the gradients behind it.
        total: Any = 0 if first is None else -self._curvature(first)
        for outer, row in zip((left or self).jacobians, second):
            inner: Any = sum(jacobian * self._spread(entry)[:, None] for jacobian, entry in zip(self.jacobians, row))
            total = total + outer @ inner.mT
        return total

    def _curvature(self, first: Vector) -> Array:
        named, scale, count = self._predictor.named, self._predictor.scale, len(self._predictor.names)
        size, design = self._theta.shape[1], self._design
        lower = np.zeros((self._shape[0], size, size))
        self._jets = [curve(self._inputs) for curve in self._predictor.curves]
        for (_, _, hessian), pull in zip(self._jets, first):
            for (row, column), entry in hessian.items():
                if row < count:
                    lower[:, named.start + row, named.start + column] += np.vecdot(pull, self._spread(entry))
                elif column < count:
                    lower[:, named.start + column, : named.start] += (pull * entry) @ design
                elif design is not None:
                    lower[:, : named.start, : named.start] += np.tril((design.T * (pull * entry)[:, None]) @ design)
        lower[:, named] *= scale[:, None]
        lower[:, :, named] *= scale
        return lower + lower.mT - lower * np.eye(size)

    def location_gradient(self) -> Array:
        return self.jacobians[0].mT


class NonlinearRegression(Regression):
    predictor: NonlinearPredictor

    def __init__(
        self,
        family: Family,
        predictor: NonlinearPredictor,
        response: Response,
        parameters: Parameters,
        limits: Array,
        variance: Node | None,
    ) -> None:
        """`limits` holds the lower and the upper bound of each named parameter, as two rows."""
        super().__init__(family, predictor, response, parameters)
        self._variance = variance
        self.numerics = replace(self.numerics, cost=self.numerics.cost + self.nobs * 9e-9 * self._size**2)
        self.description = f"{family.name}, {'linear' if predictor.linear else 'nonlinear'} predictor"
        self.description += f", {family.link.name} link" * (family.link.name != "identity")
        self.description += ", with a variance function" * (variance is not None)
        if np.isfinite(limits).any():
            low, high = self.bounds or np.outer([-np.inf, np.inf], np.ones(self._size))
            low[predictor.named], high[predictor.named] = (limits - predictor.origin) / predictor.scale
            self.bounds = low, high

    def _margin(self, theta: Array) -> Array:
        """A curve that only levels off towards an edge, or that no parameter moves from it, is not held there."""
        margins = self._row_margins(theta)
        if (margins < _NEAR_EDGE).any():
            speed = np.linalg.norm(self.predictor.at(theta, slice(None)).jacobians[0], axis=1)
            margins = np.where(margins > -1e-12, (np.abs(margins) + 1e-15) / np.minimum(1e2 * speed, 1), margins)
        return margins.min(1)

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        if not self.family.parameters or self.is_discrete:
            return super().irregular(fitted)
        target, location = self.family.rough_location(self.response), self.predictors(fitted)[0]
        is_exact = np.abs(target - location).max(1) < 1e-12 * np.abs(target).max(1)
        error = FitError(
            f"The model fits every response exactly, so nothing is left to estimate {self._constants[0]} from, and "
            "the likelihood is unbounded. Drop terms or add data."
        )
        return dict.fromkeys(np.flatnonzero(is_exact).tolist(), error) | super().irregular(fitted)

    def _symbols_in(self, row: Row) -> Sequence[Node]:
        others = self._symbols()
        if self._variance is None:
            return others
        if self._variance.names & self.predictor.columns.keys():
            raise NotAvailableError(
                "With a variance that depends on columns, write a quantile or a survival probability as an expression."
            )
        return [others[0] * self._variance.substitute({"mu": self.family.link.mean(row("mean"))}).apply("sqrt")]
