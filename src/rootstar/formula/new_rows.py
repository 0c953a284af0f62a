"""Rows at which to predict, read as the data's own columns were."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rootstar.data.columns import Categories, Column, Values, cell_text
from rootstar.data.table import Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.formula.frame import ModelFrame
from rootstar.numerics.expression import symbol

# No expression can spell this name, since backticks are what quote one.
FREE = "`free`"


@dataclass(frozen=True)
class Schema:
    """The kind and levels of some columns, without their rows. `declared` holds those under C(), as it reads them."""

    columns: dict[str, Column]
    declared: dict[str, Column]

    @classmethod
    def of(cls, frame: ModelFrame, names: Iterable[str], declared: Iterable[str]) -> Self:
        return cls(
            {name: _empty(frame.columns[name]) for name in names}, {n: _empty(frame.declared[n]) for n in declared}
        )


def _empty(column: Column) -> Column:
    values, nothing = column.values, np.zeros(0, int)
    empty = replace(values, codes=nothing) if isinstance(values, Categories) else np.zeros(0, values.dtype)
    return Column(empty, nothing, is_date=column.is_date)


class NewRows(ModelFrame):
    """No row is dropped, and a single value stands for every row. The column `free` stays as the symbol FREE."""

    def __init__(self, table: Table, schema: Schema, free: str | None = None) -> None:
        self._table, self._schema, self._free = table, schema, free
        self.size = table.height() if len(table) else 1
        if not self.size:
            raise InputError("There are no rows to predict at.")

    def __getitem__(self, name: str) -> Any:
        return symbol(FREE) if name == self._free else self._read(name, self._schema.columns[name])

    def labels(self, name: str) -> Any:
        return symbol(FREE) if name == self._free else self._read(name, self._schema.declared[name])

    def place(self, position: int) -> str:
        return "the values given" if self.size == 1 else self._table.place(position)

    def _read(self, name: str, like: Column) -> Values:
        if (column := self._table.match(name)) is None:
            raise InputError(f"Give a value for {name!r}. The model uses {listed(self._schema.columns)}.")
        if is_scalar(source := self._table[column]):
            source = np.full(self.size, source) if isinstance(source, np.generic) else [source] * self.size
        if len(source) != self.size:
            raise InputError(f"{name!r} has {len(source):,} values, but another column has {self.size:,}.")
        if isinstance(like.values, Categories):
            return coded(name, list(source), like.values.levels)
        given = self._table.read(name, source)
        if isinstance(given.values, Categories) or given.missing.any() or given.is_date > like.is_date:
            kind = "dates, such as 2024-01-31" if like.is_date else "numbers"
            row = int(given.missing.argmax())
            found = f"it is {cell_text(list(source)[row]) or 'missing'!r} in {self.place(row)}."
            raise InputError(getattr(given.values, "doubt", None) or f"{name!r} holds {kind}, but {found}")
        if like.values.dtype == bool and not np.isin(given.values, (0, 1)).all():
            raise InputError(f"{name!r} is True or False, but other values were given for it.")
        return given.values.astype(bool if like.values.dtype == bool else np.result_type(given.values, int))


def coded(name: str, cells: list[Any], levels: tuple[Any, ...]) -> Categories:
    exact = {level: code for code, level in enumerate(levels)}

    def code(cell: Any) -> int:
        if isinstance(cell, str | numbers.Real) and cell in exact:
            return exact[cell]
        text = cell_text(cell)
        matches = [level for level in levels if str(level) == text]
        matches = matches or [level for level in levels if str(level).casefold() == text.casefold()]
        if len(matches) != 1:
            raise InputError(f"{name!r} has no level {text!r}. Its levels are {listed(levels)}.")
        return exact[matches[0]]

    try:
        codes = {cell: code(cell) for cell in dict.fromkeys(cells)}
    except TypeError:
        raise InputError(f"{name!r} must hold one level for each row, not lists.") from None
    return Categories(np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), levels)
