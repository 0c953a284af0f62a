"""A model's predictor at chosen values of the data's own columns, as a tree in its parameters."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, tidy
from rootstar.data.table import Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.formula.frame import ModelFrame
from rootstar.formula.linear import LinearTerms
from rootstar.formula.new_rows import FREE, NewRows, Schema
from rootstar.formula.transforms import NotInvertibleError
from rootstar.formula.variables import Variable, column_variable
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number, symbol

__all__ = ["FREE", "PointPredictor"]


@dataclass(frozen=True)
class PointPredictor:
    """`sources` are the columns on which a prediction may depend, among the data's `known` ones."""

    linear: LinearTerms
    offsets: tuple[Variable, ...]
    parameters: tuple[str, ...]
    schema: Schema
    sources: tuple[str, ...]
    known: tuple[str, ...]

    def arrays_at(self, rows: NewRows) -> tuple[Array, Array | None]:
        """The matrix and the offset."""
        return self.linear.matrix(rows), total_offset(self.offsets, rows)

    def linear_at(self, values: Mapping[str, Any], free: str | None) -> Node:
        variables = [*self.linear.codings, *self.offsets]
        point = self._point(values, (name for variable in variables for name in variable.columns), free)
        shapes = {v: self._symbolic(v, point, free) for v in self.linear.codings if free in v.columns}
        # What multiplies each function of the free column. Where there is only one, the column then stands once.
        slopes: dict[Node | None, list[Node]] = {None: []}
        for offset in self.offsets:
            tree = self._symbolic(offset, point, free)
            slopes.setdefault(tree if FREE in tree.names else None, []).append(
                number(1) if FREE in tree.names else tree
            )
        for name, (moving, column) in zip(self.parameters, self.linear.columns(point, *shapes)):
            if weight := np.asarray(column, dtype=float).item():
                shape = functools.reduce(Node.__mul__, map(shapes.__getitem__, moving)) if moving else None
                slopes.setdefault(shape, []).append(symbol(name) if weight == 1 else symbol(name) * weight)
        if free is not None and len(slopes) == 1:
            raise InputError(f"At the values given, the mean does not depend on {free!r}.")
        return _total([*slopes[None], *(_total(parts) * shape for shape, parts in slopes.items() if shape)])

    def expression_at(self, tree: Node, values: Mapping[str, Any], free: str | None) -> Node:
        variables = [column_variable(name) for name in sorted(tree.names) if name in self.sources]
        point = self._point(
            values, (name for variable in [*variables, *self.offsets] for name in variable.columns), free
        )
        tree = tree.substitute({variable.name: self._symbolic(variable, point, free) for variable in variables})
        return _total([tree, *(self._symbolic(variable, point, free) for variable in self.offsets)])

    def _point(self, values: Mapping[str, Any], used: Iterable[str], free: str | None) -> NewRows:
        if not hasattr(values, "items"):
            raise InputError("Give the values as a dict from column names, such as {'dose': 4}.")
        needed = list(dict.fromkeys(used))
        given = {tidy(str(name)): value for name, value in values.items()}
        for name in (name for name in given if name not in self.sources):
            if name not in self.known:
                raise InputError(f"The data have no column {name!r}. The mean depends on {listed(needed) or 'none'}.")
            raise InputError(
                f"The prediction would ignore {name!r}, which is in no fixed term or offset. Leave it out. If an "
                'offset was made from it, fit again with the offset as an expression, as in offset="log(t)".'
            )
        numeric = [name for name in needed if not isinstance(self.schema.columns[name].values, Categories)]
        if free is not None and free not in numeric:
            choices = listed(numeric) or "none"
            raise InputError(f"{free!r} is not a column of numbers on which the mean depends. Those are: {choices}.")
        if free in given:
            raise InputError(f"{free!r} is the column to solve for, so it takes no value. Leave it out.")
        if absent := [name for name in needed if name not in given and name != free]:
            raise InputError(f"Give a value for {listed(absent)}. The mean depends on {listed(needed)}.")
        if several := [name for name, value in given.items() if not is_scalar(value)]:
            raise InputError(f"Give one value for {several[0]!r}, not several.")
        return NewRows(Table(given), self.schema, free)

    @staticmethod
    def _symbolic(variable: Variable, point: NewRows, free: str | None) -> Node:
        if free not in variable.columns:
            return number(variable.numbers(point).item())
        try:
            tree = variable.evaluate(point)
        except NotInvertibleError:
            tree = None
        if not isinstance(tree, Node):
            raise InputError(
                f"{variable.name} cannot be solved for {free!r}. Let {free!r} enter through arithmetic and smooth "
                f"functions, as in log({free}) or {free} + I({free}**2)."
            )
        return tree


def total_offset(offsets: Sequence[Variable], frame: ModelFrame) -> Array | None:
    return np.sum([variable.numbers(frame) for variable in offsets], axis=0) if offsets else None


def _total(parts: list[Node]) -> Node:
    return functools.reduce(Node.__add__, parts) if parts else number(0)
