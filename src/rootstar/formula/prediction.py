"""A model's predictor at chosen values of the data's own columns, as a tree in its parameters."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, Column, Values, cell_text, tidy
from rootstar.data.table import Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.formula.frame import ModelFrame
from rootstar.formula.linear import LinearTerms
from rootstar.formula.transforms import NotInvertibleError
from rootstar.formula.variables import Variable, column_variable
from rootstar.numerics.expression import Node, number, solve_for, symbol

# No expression can spell this name, since backticks are what quote one.
FREE = "`free`"


class _Point(ModelFrame):
    """One row, whose values are read as the data's columns were. A column with no value stays as the symbol FREE."""

    def __init__(self, values: Mapping[str, Any], columns: dict[str, Column], declared: dict[str, Column]) -> None:
        self.size, self.columns, self.declared, self._values = 1, columns, declared, values

    def __getitem__(self, name: str) -> Any:
        return _read(name, self._values[name], self.columns[name]) if name in self._values else symbol(FREE)

    def labels(self, name: str) -> Any:
        return _read(name, self._values[name], self.declared[name]) if name in self._values else symbol(FREE)

    def place(self, position: int) -> str:
        return "the values given"


def _read(name: str, value: Any, like: Column) -> Values:
    if not is_scalar(value):
        raise InputError(f"Give one value for {name!r}, not several.")
    given = Table({}).read(name, np.array([value]) if isinstance(value, np.datetime64 | np.timedelta64) else [value])
    if not isinstance(like.values, Categories):
        if isinstance(given.values, Categories) or given.missing[0] or given.is_date > like.is_date:
            kind = "dates, such as 2024-01-31" if like.is_date else "numbers"
            raise InputError(f"{name!r} holds {kind}, but the value given for it is {value!r}.")
        if like.values.dtype != bool:
            return given.values.astype(np.result_type(given.values, int))
        if given.values[0] not in (0, 1):
            raise InputError(f"{name!r} is True or False, but the value given for it is {value!r}.")
        return given.values.astype(bool)
    levels, text = like.values.levels, cell_text(value)
    matches = [level for level in levels if isinstance(value, str | numbers.Real) and level == value]
    matches = matches or [level for level in levels if str(level) == text]
    matches = matches or [level for level in levels if str(level).casefold() == text.casefold()]
    if len(matches) != 1:
        raise InputError(f"{name!r} has no level {value!r}. Its levels are {listed(levels)}.")
    return Categories(np.array([levels.index(matches[0])]), levels)


@dataclass(frozen=True)
class PointPredictor:
    """`columns` outlines each column on which a prediction may depend, and `declared` the same as C() reads them.

    `known` names all the data's columns, and `parameters` the coefficients.
    """

    linear: LinearTerms
    offsets: tuple[Variable, ...]
    columns: dict[str, Column]
    declared: dict[str, Column]
    known: tuple[str, ...]
    parameters: tuple[str, ...]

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
        variables = [column_variable(name) for name in sorted(tree.names) if name in self.columns]
        point = self._point(
            values, (name for variable in [*variables, *self.offsets] for name in variable.columns), free
        )
        tree = tree.substitute({variable.name: self._symbolic(variable, point, free) for variable in variables})
        return _total([tree, *(self._symbolic(variable, point, free) for variable in self.offsets)])

    def _point(self, values: Mapping[str, Any], used: Iterable[str], free: str | None) -> _Point:
        if not hasattr(values, "items"):
            raise InputError("Give the values as a dict from column names, such as {'dose': 4}.")
        needed = list(dict.fromkeys(used))
        given = {tidy(str(name)): value for name, value in values.items()}
        for name in (name for name in given if name not in self.columns):
            if name not in self.known:
                raise InputError(f"The data have no column {name!r}. The mean depends on {listed(needed) or 'none'}.")
            raise InputError(
                f"The prediction would ignore {name!r}, which is in no fixed term or offset. Leave it out. If an "
                'offset was made from it, fit again with the offset as an expression, as in offset="log(t)".'
            )
        numeric = [name for name in needed if not isinstance(self.columns[name].values, Categories)]
        if free is not None and free not in numeric:
            choices = listed(numeric) or "none"
            raise InputError(f"{free!r} is not a column of numbers on which the mean depends. Those are: {choices}.")
        if free in given:
            raise InputError(f"{free!r} is the column to solve for, so it takes no value. Leave it out.")
        if absent := [name for name in needed if name not in given and name != free]:
            raise InputError(f"Give a value for {listed(absent)}. The mean depends on {listed(needed)}.")
        return _Point(given, self.columns, self.declared)

    @staticmethod
    def _symbolic(variable: Variable, point: _Point, free: str | None) -> Node:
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


def _total(parts: list[Node]) -> Node:
    return functools.reduce(Node.__add__, parts) if parts else number(0)
