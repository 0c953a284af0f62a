"""A nonlinear model's predictors at some theta, with the chain rule back to it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rootstar.models.families.base import Family, Matrix, Response, Vector
from rootstar.models.nonlinear.curves import LINEAR, WIDTH
from rootstar.models.regression.linear import LinearPredictors
from rootstar.numerics import Array
from rootstar.numerics.symbolic import Derivatives


class CurveInput(NamedTuple):
    """The entries of theta that make one variable of the curves: a single one, or the coefficients of a design."""

    columns: slice
    design: Array | None = None


@dataclass(frozen=True, eq=False)
class NonlinearPredictor:
    """Theta holds the coefficients of any linear part, then the named parameters, then the family's own.

    A named parameter's working value is `origin + scale * theta`.
    """

    curves: Sequence[Derivatives]
    """The location, and then any curve for the family's first parameter: all of it if `modelled`, else an addition."""
    columns: Mapping[str, Array]
    blocks: Mapping[str, CurveInput]
    """For each variable of the curves, in their order."""
    names: Sequence[str]
    linear: LinearPredictors | None
    nobs: int
    origin: Array
    scale: Array
    starts: Sequence[Array] = ()
    """The coefficients and named parameters from which to look for the estimate, and then for other modes."""
    modelled: Mapping[str, Any] = field(default_factory=dict)
    rounded: Sequence[Derivatives] = ()
    """If the curves have corners, the same with each rounded over `width`."""
    width: float = 0.0

    is_linear = False

    @functools.cached_property
    def named(self) -> slice:
        first = 0 if self.linear is None else self.linear.design.shape[1]
        return slice(first, first + len(self.names))

    def take(self, rows: Array) -> NonlinearPredictor:
        blocks = {name: CurveInput(own, None if x is None else x[rows]) for name, (own, x) in self.blocks.items()}
        columns, linear = {name: x[rows] for name, x in self.columns.items()}, self.linear and self.linear.take(rows)
        return replace(self, columns=columns, blocks=blocks, linear=linear, nobs=len(rows))

    def at(self, theta: Array, rows: slice) -> _Local:
        inputs: dict[str, Any] = {name: column[rows] for name, column in self.columns.items()}
        working = theta[:, : self.named.stop].copy()
        working[:, self.named] = self.origin + self.scale * theta[:, self.named]
        for name, (columns, design) in self.blocks.items():
            inputs[name] = working[:, columns] if design is None else working[:, columns] @ design[rows].T
        if self.linear is not None and self.linear.offset is not None:
            inputs[LINEAR] += self.linear.offset[rows]
        inputs[WIDTH] = self.width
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
        if spread and not self.modelled:
            response = (response[0], response[1] * np.exp(-2 * spread[0]))
        return np.column_stack([head, *family.rough_parameters(response, location)[len(self.modelled) :]])

    def start(self, family: Family, response: Response) -> Array:
        return self.completed(family, response, np.tile(self.starts[0], (len(response[0]), 1)))

    def restarts(self, family: Family, response: Response, fitted: Array) -> list[Array]:
        return [self.completed(family, response, np.tile(head, (len(fitted), 1))) for head in self.starts[1:]]


class _Local:
    """Derivatives are worked out only when asked for, and held as (data sets, parameters, rows)."""

    def __init__(self, predictor: NonlinearPredictor, theta: Array, rows: slice, inputs: Mapping[str, Any]) -> None:
        self._predictor, self._theta, self._rows, self._inputs = predictor, theta, rows, inputs
        self._compiled = predictor.rounded if predictor.width else predictor.curves
        self._shape = len(theta), len(range(predictor.nobs)[rows])
        self._jets: list[tuple[Any, ...]] = []

    @functools.cached_property
    def curves(self) -> list[Array]:
        return [self._spread(curve.value(self._inputs)) for curve in self._compiled]

    @functools.cached_property
    def values(self) -> Sequence[Array]:
        location, *spread = self.curves
        others = list(self._theta[:, self._predictor.named.stop :].T[..., None])
        if spread and not self._predictor.modelled:
            return [location, others[0] + spread[0]]
        return [location, *spread, *others]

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
        jets = self._jets or [curve.gradient(self._inputs) for curve in self._compiled]
        for jacobian, (_, gradient, *_) in zip(jacobians, jets):
            for (columns, design), entry in zip(self._predictor.blocks.values(), gradient):
                if design is None:
                    jacobian[:, columns.start] = entry
                else:
                    jacobian[:, columns] = self._spread(entry)[:, None] * design[self._rows].T
            jacobian[:, named] *= self._predictor.scale[:, None]
        for jacobian, index in zip(jacobians[::-1], reversed(range(named.stop, size))):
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
        named, scale, blocks = self._predictor.named, self._predictor.scale, list(self._predictor.blocks.values())
        size = self._theta.shape[1]
        half = np.zeros((self._shape[0], size, size))
        self._jets = [curve(self._inputs) for curve in self._compiled]
        for (_, _, hessian), pull in zip(self._jets, first):
            for (row, column), entry in hessian.items():
                (above, left), (beside, right) = blocks[row], blocks[column]
                if left is None and right is None:
                    part = np.vecdot(pull, self._spread(entry))[:, None, None]
                else:
                    part = self._spread(pull * entry)[:, None] * (1 if left is None else left[self._rows].T)
                    part = part.sum(2, keepdims=True) if right is None else part @ right[self._rows]
                half[:, above, beside] += part / 2 if row == column else part
        half[:, named] *= scale[:, None]
        half[:, :, named] *= scale
        return half + half.mT

    def location_gradient(self) -> Array:
        return self.jacobians[0].mT
