"""A model's predictor at chosen values of the data's own columns, as a tree in its parameters."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, Column, cell_text, tidy
from rootstar.data.table import ModelFrame, Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.formula.linear import LinearTerms
from rootstar.formula.transforms import NotInvertibleError
from rootstar.formula.variables import Variable, column_variable
from rootstar.numerics.expression import Node, number, solve_for, symbol

# No expression can spell this name, since backticks are what quote one.
FREE = "`free`"


class _Point(ModelFrame):
    """A sample of one row, whose text takes the levels of the data."""

    def __init__(self, values: Mapping[str, Any], levels: Mapping[str, tuple[Any, ...] | None]) -> None:
        self.size = 1
        self.columns = {name: self._read(name, value, levels[name]) for name, value in values.items()}
        self._kept = slice(None)

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name) if name in self.columns else symbol(FREE)

    def place(self, position: int) -> str:
        return "the values given"

    @staticmethod
    def _read(name: str, value: Any, levels: tuple[Any, ...] | None) -> Column:
        if not is_scalar(value):
            raise InputError(f"Give one value for {name!r}, not several.")
        column = Table({}).read(name, [value])
        if levels is None:
            if isinstance(column.values, Categories) or column.missing[0]:
                raise InputError(f"{name!r} holds numbers, but the value given for it is {value!r}.")
            return column
        text = cell_text(value)
        matches = [level for level in levels if level == text or (not column.missing[0] and level == value)]
        matches = matches or [level for level in levels if str(level).casefold() == text.casefold()]
        if len(matches) != 1:
            raise InputError(f"{name!r} has no level {value!r}. Its levels are {listed(levels)}.")
        return Column(Categories(np.array([levels.index(matches[0])]), levels), np.zeros(1, bool))


@dataclass(frozen=True)
class PointPredictor:
    """`levels` has an entry for each column used, None for numbers. `known` names all the data's columns."""

    linear: LinearTerms
    offsets: tuple[Variable, ...]
    levels: dict[str, tuple[Any, ...] | None]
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
        variables = [column_variable(name) for name in sorted(tree.names) if name in self.levels]
        offsets = self.offsets
        point = self._point(values, (name for variable in [*variables, *offsets] for name in variable.columns), free)
        tree = tree.substitute({variable.name: self._symbolic(variable, point, free) for variable in variables})
        return _total([tree, *(self._symbolic(variable, point, free) for variable in offsets)])

    def _point(self, values: Mapping[str, Any], used: Iterable[str], free: str | None) -> _Point:
        if not hasattr(values, "items"):
            raise InputError("Give the values as a dict from column names, such as {'dose': 4}.")
        needed = list(dict.fromkeys(used))
        given = {tidy(str(name)): value for name, value in values.items()}
        if unknown := [name for name in given if name not in self.known and name not in self.levels]:
            raise InputError(f"The data have no column {unknown[0]!r}. The mean depends on {listed(needed) or 'none'}.")
        if free is not None and (free not in needed or self.levels[free] is not None):
            choices = listed(name for name in needed if self.levels[name] is None) or "none"
            raise InputError(f"{free!r} is not a column of numbers on which the mean depends. Those are: {choices}.")
        if absent := [name for name in needed if name not in given and name != free]:
            raise InputError(f"Give a value for {listed(absent)}. The mean depends on {listed(needed)}.")
        return _Point({name: given[name] for name in needed if name != free}, self.levels)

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
