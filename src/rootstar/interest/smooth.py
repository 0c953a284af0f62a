"""An expression in working values as a function of theta, with two derivatives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.interest.base import Interest, Linear, Smooth
from rootstar.interest.root import Root
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, symbol
from rootstar.numerics.linalg import outer

Jet = tuple[Array, Array, Array | None]


def _jet(derivatives: Any, names: list[str], values: Array, order: int) -> Jet:
    """The value and derivatives in `names`, whose values are the columns."""
    named, gradient = dict(zip(names, values.T)), np.zeros(values.shape)
    if order == 0:
        return derivatives.value(named), gradient, None
    value, first, *second = derivatives(named) if order == 2 else derivatives.gradient(named)
    for index, entry in enumerate(first):
        gradient[:, index] = entry
    if order == 1:
        return value, gradient, None
    hessian = np.zeros(gradient.shape + gradient.shape[1:])
    for (row, column), entry in second[0].items():
        hessian[:, row, column] = hessian[:, column, row] = entry
    return value, gradient, hessian


@dataclass(frozen=True, eq=False)
class Curved:
    derivatives: Any
    names: list[str]
    basis: Array
    origin: Array

    def __call__(self, theta: Array, order: int) -> Jet:
        value, gradient, hessian = _jet(self.derivatives, self.names, self.origin + theta @ self.basis.T, order)
        return value, gradient @ self.basis, None if hessian is None else self.basis.T @ hessian @ self.basis


@dataclass(frozen=True, eq=False)
class Solved:
    """A root, differentiated through its equation. That is a function of theta and then of the unknown."""

    root: Root
    equation: Curved

    def at(self, theta: Array, unknowns: Array, order: int) -> Jet:
        rows = max(len(theta), len(unknowns))
        points = np.column_stack([np.broadcast_to(theta, (rows, theta.shape[1])), np.broadcast_to(unknowns, rows)])
        return self.equation(points, order)

    def __call__(self, theta: Array, order: int) -> Jet:
        equation = self.equation
        value = self.root.evaluate(dict(zip(equation.names, (equation.origin + theta @ equation.basis[:, :-1].T).T)))
        if order == 0:
            return value, np.zeros_like(theta), None
        _, first, second = self.at(theta, value, order)
        gradient = -first[:, :-1] / first[:, -1:]
        if second is None:
            return value, gradient, None
        mixed = outer(second[:, :-1, -1] + second[:, -1:, -1] * gradient / 2, gradient)
        return value, gradient, -(second[:, :-1, :-1] + mixed + mixed.mT) / first[:, -1:, None]


class Implicit(Interest):
    """Held by its equation, which is regular even where some parameters leave it with no root."""

    def constraint(self, theta: Array, positions: Array, order: int) -> Jet:
        if not isinstance(self.top, Solved):
            return super().constraint(theta, positions, order)
        value, gradient, hessian = self.top.at(theta, positions, order)
        return value, gradient[:, :-1], None if hessian is None else hessian[:, :-1, :-1]

    def slope(self, theta: Array, positions: Array) -> Any:
        return -self.top.at(theta, positions, 1)[1][:, -1] if isinstance(self.top, Solved) else 1.0


@dataclass(frozen=True, eq=False)
class Chained:
    """An expression in other functions of theta."""

    derivatives: Any
    parts: dict[str, Smooth]

    def __call__(self, theta: Array, order: int) -> Jet:
        values, gradients, hessians = zip(*(part(theta, order) for part in self.parts.values()))
        value, first, second = _jet(self.derivatives, list(self.parts), np.column_stack(values), order)
        jacobian = np.stack(np.broadcast_arrays(*gradients), 1)
        gradient = (first[:, None] @ jacobian)[:, 0]
        if second is None:
            return value, gradient, None
        bends = (share[:, None, None] * bend for share, bend in zip(first.T, hessians) if bend is not None)
        return value, gradient, sum(bends, jacobian.mT @ second @ jacobian)


def smooth_of(node: Node, parameters: Parameters) -> Smooth:
    names = sorted(node.names)
    rows = [parameters.names.index(name) for name in names]
    basis, origin = parameters.basis[rows], parameters.origin[rows]
    if node.op == "name":
        return Linear(basis[0], float(origin[0]))
    from rootstar.numerics.symbolic import Derivatives

    if isinstance(node, Root):
        names, wider = [*names, node.unknown], np.pad(basis, (0, 1))
        wider[-1, -1] = 1
        return Solved(node, Curved(Derivatives(node.equation, names), names, wider, np.append(origin, 0)))
    roots: dict[str, Node] = {}
    outside = _without_roots(node, roots)
    if roots:
        parts = {name: smooth_of(roots.get(name, symbol(name)), parameters) for name in sorted(outside.names)}
        return Chained(Derivatives(outside, list(parts)), parts)
    derivatives = Derivatives(node, names)
    if not derivatives.is_linear:
        return Curved(derivatives, names, basis, origin)
    shift, weights, _ = derivatives(dict(zip(names, origin)))
    return Linear(np.array(weights, dtype=float) @ basis, float(shift))


def _without_roots(node: Node, roots: dict[str, Node]) -> Node:
    if isinstance(node, Root):
        roots[name := f"`root {len(roots)}`"] = node
        return symbol(name)
    return Node(node.op, tuple(_without_roots(child, roots) for child in node.children)) if node.children else node
