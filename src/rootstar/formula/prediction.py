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
from rootstar.numerics.expression import Node, number, solve_for, symbol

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
        moving = [variable for variable in self.linear.codings if free in variable.columns]
        moving_offsets = [variable for variable in self.offsets if free in variable.columns]
        shapes = {self._symbolic(variable, point, free) for variable in [*moving, *moving_offsets]}
        if len(shapes) > 1 or len(moving) > 1:
            raise InputError(
                f"{free!r} enters the formula in several ways ({listed(v.name for v in [*moving, *moving_offsets])}), "
                "so a given mean may be reached at several of its values. Keep one, or write the interest yourself."
            )
        intercept = [
            self._symbolic(variable, point, None) for variable in self.offsets if variable not in moving_offsets
        ]
        slope = [number(1)] * len(moving_offsets)
        for name, (moves, column) in zip(self.parameters, self.linear.columns(point, *moving)):
            if weight := np.asarray(column, dtype=float).item():
                (slope if moves else intercept).append(symbol(name) if weight == 1 else symbol(name) * weight)
        if free is None:
            return _total(intercept)
        if not slope:
            raise InputError(f"At the values given, the mean does not depend on {free!r}.")
        return _total([*intercept, _total(slope) * shapes.pop()])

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
        if not isinstance(tree, Node) or solve_for(FREE, tree, number(0)) is None:
            raise InputError(
                f"{variable.name} cannot be solved for {free!r}. Let {free!r} enter once, as it is or through a "
                "function such as log, sqrt or scale."
            )
        return tree


def total_offset(offsets: Sequence[Variable], frame: ModelFrame) -> Array | None:
    return np.sum([variable.numbers(frame) for variable in offsets], axis=0) if offsets else None


def _total(parts: list[Node]) -> Node:
    return functools.reduce(Node.__add__, parts) if parts else number(0)
