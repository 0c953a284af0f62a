"""Interests that hold averages over the rows of the data.

Each average stands in the expression as one more parameter. So the interest is read as any other, with its monotone
steps and its ratios, and only then are the averages put in terms of theta.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rootstar.errors import NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.interest.base import Interest, Ratio, Smooth
from rootstar.interest.build import from_expression
from rootstar.interest.shape import is_positive
from rootstar.model.parameters import POSITIVE, Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, symbol
from rootstar.questions.rows import OverRows, at_row, distinct_rows


@dataclass(frozen=True, eq=False)
class _Logarithm:
    inner: Smooth

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        value, gradient, hessian = self.inner(theta, order)
        gradient = gradient / value[:, None]
        if hessian is not None:
            hessian = hessian / value[:, None, None] - gradient[:, :, None] * gradient[:, None]
        return np.log(value), gradient, hessian


@dataclass(frozen=True, eq=False)
class _Composed:
    """`outer` takes theta and then each of `inners`, over its unit."""

    outer: Smooth
    inners: tuple[Smooth, ...]
    units: Array

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        size, parts = theta.shape[1], [inner(theta, order) for inner in self.inners]
        extra = np.column_stack([part[0] for part in parts]) / self.units
        value, slopes, bends = self.outer(np.column_stack([theta, extra]), order)
        if order == 0:
            return value, slopes[:, :size], None
        lifted = np.stack([part[1] for part in parts], 1) / self.units[:, None]
        gradient = slopes[:, :size] + (slopes[:, None, size:] @ lifted)[:, 0]
        if order == 1:
            return value, gradient, None
        hessian = np.sum([s[:, None, None] * part[2] for s, part in zip((slopes[:, size:] / self.units).T, parts)], 0)
        if bends is not None:
            jacobian = np.concatenate([np.broadcast_to(np.eye(size), (len(theta), size, size)), lifted], 1)
            hessian = hessian + jacobian.mT @ bends @ jacobian
        return value, gradient, hessian


@dataclass
class Averages:
    """Those that one interest has asked for so far."""

    parameters: Parameters
    _asked: dict[str, tuple[Callable[[Parameters], Smooth], bool]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self._asked)

    def of(self, node: Node, design: Design, shares: Array) -> Node:
        """The average of an expression made from `any_row`."""
        from rootstar.numerics.symbolic import Derivatives

        firsts, kinds = distinct_rows(design)
        design, shares = design.take(firsts), np.bincount(kinds, shares)
        if len(firsts) == 1:
            return at_row(node, design, self.parameters, 0)
        if Derivatives(node, sorted(node.names - set(self.parameters.names))).is_linear:
            return at_row(node, design, self.parameters, shares)
        return self.named(lambda own: functools.partial(OverRows(node, design, own).average, shares), is_positive(node))

    def named(self, average: Callable[[Parameters], Smooth], is_positive: bool) -> Node:
        """What stands for an average that is given as a function of theta, for any such coordinates."""
        self._asked[name := f"`average {len(self._asked)}`"] = average, is_positive
        return symbol(name)

    def interest(self, name: str, node: Node, theta: Array) -> Interest:
        parameters = self.parameters
        if parameters.aliases is not None:
            # With every working value free to move, the interest must still not follow the aliased directions.
            scales = np.linalg.norm(np.column_stack([parameters.basis, parameters.aliases]), axis=1)
            free = dataclasses.replace(
                parameters, basis=np.diag(scales), origin=parameters.working(theta), aliases=None
            )
            still = np.zeros((1, len(scales)))
            if confounded := parameters.confounded(self._built(name, node, free, still[0]).core(still)[1][0] / scales):
                raise NotAvailableError(
                    f"{name} is not identified: the data cannot tell {listed(confounded)} apart (they are aliased). "
                    "Drop one of them from the model, or use at= to compare where there are data."
                )
        return self._built(name, node, parameters, theta)

    def _built(self, name: str, node: Node, parameters: Parameters, theta: Array) -> Interest:
        inners = [_Logarithm(each(parameters)) if logged else each(parameters) for each, logged in self._asked.values()]
        values, gradients, _ = zip(*(inner(theta[None], 1) for inner in inners))
        units = np.linalg.norm(np.concatenate(gradients), axis=1) + 1e-100
        transforms = {key: POSITIVE for key, (_, logged) in self._asked.items() if logged}
        extended = parameters.joined(Parameters(tuple(self._asked), np.diag(units), np.zeros(len(units)), transforms))
        outer = from_expression(name, node, extended, np.concatenate([theta, np.concatenate(values) / units]))
        interest = dataclasses.replace(outer, top=_Composed(outer.top, tuple(inners), units), null=None)
        if isinstance(interest, Ratio):
            return dataclasses.replace(interest, bottom=_Composed(interest.bottom, tuple(inners), units))
        return interest
