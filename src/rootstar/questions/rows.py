"""An expression in a row's predictors, at every row of a design at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rootstar.data.columns import tidy
from rootstar.errors import InputError, listed
from rootstar.formula.design import Design
from rootstar.model.base import Row
from rootstar.model.parameters import WORKING, Parameters
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.expression import Node, number, symbol

_OFFSET = "`offset`"


def _placeholder(key: str) -> str:
    """No expression can spell it, since backticks are what quote a name."""
    return f"`{key}`"


def linear_parts(design: Design) -> dict[str, tuple[Array, tuple[str, ...], Array | None]]:
    parts = {key: (part.matrix, part.parameters, part.offset) for key, part in design.predictors.items()}
    return parts if design.mean is not None else parts | {"mean": (design.matrix, design.names, design.offset)}


def _constants(design: Design) -> dict[str, Array]:
    """What a nonlinear mean takes from the data."""
    if design.mean is None:
        return {}
    indicators = {_placeholder(name): x for by in design.by.values() for name, x in zip(by.parameters, by.matrix.T)}
    return design.columns | indicators | ({} if design.offset is None else {_OFFSET: design.offset})


def any_row(design: Design, parameters: Parameters) -> Row:
    """The predictors with a name standing for what differs between rows."""

    def row(key: str) -> Node:
        if key == "mean" and design.mean is not None:
            return design.mean if design.offset is None else design.mean + symbol(_OFFSET)
        # A model that has no intercept by that name looks for it here, to put its own in its place.
        is_renamed = key == "mean" and "Intercept" in design.names and "Intercept" not in parameters.names
        return symbol("Intercept") + symbol(_placeholder(key)) if is_renamed else symbol(_placeholder(key))

    return row


def at_row(node: Node, design: Design, parameters: Parameters, weights: Array | int) -> Node:
    """An expression made from `any_row`, at one row, or at the weighted mean of the rows' predictors."""

    def of(values: Array) -> Any:
        return values[weights] if isinstance(weights, int) else weights @ values

    filled = {name: number(of(values)) for name, values in _constants(design).items() if name in node.names}
    sums = {_placeholder(key): part for key, part in linear_parts(design).items()}
    sums |= {name: (levels.matrix, levels.parameters, None) for name, levels in design.by.items()}
    for key, (matrix, names, offset) in sums.items():
        if key in node.names:
            entries = [(name, x) for name, x in zip(names, of(matrix).tolist()) if x and name in parameters.names]
            parts = [symbol(name) if x == 1 else symbol(name) * x for name, x in entries]
            parts += [] if offset is None else [number(of(offset))]
            filled[key] = Node("+", tuple(parts)) if len(parts) > 1 else parts[0] if parts else number(0)
    return node.substitute(filled)


def distinct_rows(design: Design) -> tuple[Array, Array]:
    """The first row of each kind that the predictors can tell apart, and each row's kind."""
    parts = [part for matrix, _, offset in linear_parts(design).values() for part in (matrix, offset)]
    parts += [*_constants(design).values(), *(term.matrix for term in design.random), np.zeros(design.nobs)]
    table = np.ascontiguousarray(np.column_stack([part for part in parts if part is not None]) + 0.0)
    return np.unique(table.view(f"V{table.strides[0]}")[:, 0], return_index=True, return_inverse=True)[1:]


def row_weights(design: Design, is_discrete: bool) -> Array:
    """Each row's share of the units, so that grouping the data changes no average."""
    keys = ("frequencies", "weights") if is_discrete else ("frequencies",)
    counts = np.prod([np.ones(design.nobs), *(design.extras[key] for key in keys if key in design.extras)], axis=0)
    counts = counts * trials_of(design)
    return counts / counts.sum()


def trials_of(design: Design) -> Array:
    if len(design.responses) == 2:
        return design.responses[0].values + design.responses[1].values
    return design.extras.get("trials", np.ones(design.nobs))


def by_column(design: Design, values: Any) -> dict[str, Any]:
    """Single values for some columns on which predictions depend."""
    if not isinstance(values, Mapping) or any(np.ndim(value) for value in values.values()):
        raise InputError(f"at= takes one value for each column, as in {{'dose': 4}}, not {values!r}.")
    given = {tidy(str(name)): value for name, value in values.items()}
    check_sources(design, given)
    return given


def check_sources(design: Design, names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in design.sources]:
        raise InputError(f"The model does not depend on {listed(unknown)}. It uses {listed(design.sources) or 'none'}.")


class OverRows:
    """An expression made from `any_row`, as a function of theta with a value for each row."""

    def __init__(self, node: Node, design: Design, parameters: Parameters) -> None:
        from rootstar.numerics.symbolic import Derivatives

        for name, levels in design.by.items():
            each = (symbol(_placeholder(own)) * symbol(own) for own in levels.parameters)
            node = node.substitute({name: Node("+", tuple(each))})
        natural = {key: step.substitute({WORKING.value: symbol(key)}) for key, step in parameters.transforms.items()}
        forms = {
            name: (parameters.basis[[index]], parameters.origin[[index]])
            for index, name in enumerate(parameters.names)
            if name in node.names
        }
        for key, (matrix, names, offset) in linear_parts(design).items():
            if _placeholder(key) in node.names:
                columns = [index for index, name in enumerate(names) if name in parameters.names]
                rows, matrix = [parameters.names.index(names[index]) for index in columns], matrix[:, columns]
                shift = matrix @ parameters.origin[rows] + (0 if offset is None else offset)
                forms[_placeholder(key)] = matrix @ parameters.basis[rows], shift
        self._forms, self._constants, self._count = forms, _constants(design), design.nobs
        self._derivatives = Derivatives(node.substitute(natural), list(forms), vanishing=design.mean is not None)

    def _inputs(self, theta: Array) -> dict[str, Array]:
        return self._constants | {name: theta @ weights.T + shift for name, (weights, shift) in self._forms.items()}

    def each(self, theta: Array) -> tuple[Array, Array]:
        """At one theta (p,): the value (rows,) and the gradient (rows, p)."""
        value, slopes = self._derivatives.gradient(self._inputs(theta))
        gradient = np.zeros((self._count, len(theta)))
        for slope, (weights, _) in zip(slopes, self._forms.values()):
            gradient += np.reshape(slope, (-1, 1)) * weights
        return np.broadcast_to(value, self._count), gradient

    def average(self, shares: Array, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        """As an interest's `Smooth`, once it is given each row's share."""
        size = theta.shape[1]
        value, gradient, hessian = np.zeros(len(theta)), np.zeros(theta.shape), np.zeros((len(theta), size, size))
        forms = [np.broadcast_to(weights, (self._count, size)) for weights, _ in self._forms.values()]
        for rows in chunks(len(theta), self._count * (size if order == 2 else 1)):
            inputs = self._inputs(theta[rows])
            if order == 0:
                value[rows] = (self._derivatives.value(inputs) * shares).sum(-1)
                continue
            own, slopes, *bends = self._derivatives(inputs) if order == 2 else self._derivatives.gradient(inputs)
            value[rows] = (own * shares).sum(-1)
            for slope, weights in zip(slopes, forms):
                gradient[rows] += (slope * shares) @ weights
            for (first, second), bend in bends[0].items() if bends else ():
                block = (forms[first].T * (bend * shares)[..., None, :]) @ forms[second]
                hessian[rows] += block if first == second else block + block.mT
        return value, gradient, hessian if order == 2 else None
