"""Named columns from any source, and the rows of them that a model keeps."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import Column, ColumnReader, Values, tidy
from rootstar.data.numerals import DecimalMark
from rootstar.errors import InputError, listed
from rootstar.numerics import Array


def _check_aligned(columns: Mapping[Any, Any]) -> None:
    """A dict's columns are matched by position, which pandas users would not expect of Series."""
    indexes = {key: column.index for key, column in columns.items() if hasattr(getattr(column, "index", 0), "equals")}
    for (first, left), (second, right) in itertools.pairwise(indexes.items()):
        if len(left) == len(right) and not left.equals(right):
            raise InputError(
                f"The Series {first!r} and {second!r} have different indexes, so their rows may not match. "
                "Join them into one data frame, or pass their .to_numpy()."
            )


class Table(Mapping[str, Any]):
    """Columns as they were given, by their tidied names. `lines` holds each row's line in its file."""

    def __init__(
        self,
        data: Any,
        decimal: DecimalMark | None = None,
        lines: Sequence[int] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.notes = tuple(notes)
        if isinstance(data, Mapping):
            keys = list(data)
            _check_aligned(data)
        elif hasattr(data, "shape") and hasattr(data, "columns"):
            keys = list(getattr(data, "column_names", data.columns))
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys = list(data.dtype.names)
        else:
            raise InputError(
                f"The data must be a pandas or polars frame, or a dict of columns, not {type(data).__name__}. "
                "To read a file, use rootstar.data.files.read_table(path). For a lazy frame, call its collect()."
            )
        self._data, self._decimal, self._lines = data, decimal or DecimalMark(), lines
        self._keys: dict[str, list[Any]] = {}
        for key in keys:
            # A file's header is a list of names, which may repeat.
            self._keys.setdefault(tidy(key.name if isinstance(key, Heading) else str(key)), []).append(key)

    def __getitem__(self, name: str) -> Any:
        keys = self._keys[name]
        if len(keys) > 1:
            raise InputError(f"The data have {len(keys)} columns named {name!r}. Rename all but one.")
        return self._data[keys[0]]

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"Table with the columns {listed(self)}"

    def match(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs from it just in letter case."""
        if name in self:
            return name
        alike = [column for column in self if column.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def unknown(self, name: str) -> InputError:
        odd = not all(re.fullmatch(r"[^\W\d][\w. ]*", column) for column in self)
        hint = " Put backticks round a name that holds signs or starts with a digit." * odd
        message = f"The data have no column {name!r}. Their columns are {listed(self)}.{hint}"
        return InputError(" ".join([message, *self.notes]))

    def place(self, position: int) -> str:
        line = "" if self._lines is None else f" (line {self._lines[position]} of the file)"
        return f"row {position + 1}{line}"

    def read(self, name: str, source: Any) -> Column:
        """Clean one column, or an array given beside the data."""
        if is_scalar(source):
            source = [source] * self.height()
        elif isinstance(source, Mapping | set):
            raise InputError(f"{name!r} must be a list or an array, not a {type(source).__name__}.")
        return ColumnReader(name, self.place, self._decimal).read(source)

    def height(self) -> int:
        sources = (self._data[keys[0]] for keys in self._keys.values())
        return next((len(source) for source in sources if not is_scalar(source)), min(len(self), 1))

    def to_pandas(self) -> Any:
        """A pandas frame of the cleaned columns."""
        import pandas as pd

        def cleaned(name: str) -> Any:
            values = self.read(name, self[name]).take(slice(None))
            return values if isinstance(values, np.ndarray) else np.array([*values.levels, None], object)[values.codes]

        return pd.DataFrame({name: cleaned(name) for name in self})


@dataclass(frozen=True)
class Heading:
    """The key of a file's column."""

    name: str
    position: int


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


class ModelFrame:
    """The rows with no missing value in a required column. Columns are cut on demand, to keep one copy at most."""

    def __init__(
        self, table: Table, required: Iterable[str], optional: Iterable[str] = (), beside: Mapping[str, Any] = {}
    ) -> None:
        required = dict.fromkeys(required)
        self.columns: dict[str, Column] = {}
        self.notes = list(table.notes)
        used = required | dict.fromkeys(optional)
        for name in used:
            column = name if name in beside else table.match(name)
            if column is None or (column != name and column in used):
                raise table.unknown(name)
            if column != name:
                self.notes.append(f"The column {column!r} was taken for {name!r}.")
            self.columns[name] = table.read(name, beside[name] if name in beside else table[column])
        height = self._common_height() if self.columns else table.height()
        gaps = {name: count for name in required if (count := np.count_nonzero(self.columns[name].missing))}
        dropped = np.zeros(height, bool)
        for name in gaps:
            dropped |= self.columns[name].missing
        self.rows: Array = np.flatnonzero(~dropped)
        self.size = len(self.rows)
        self.notes += [note for column in self.columns.values() for note in column.notes]
        self._kept: Array | slice = self.rows if gaps else slice(None)
        self._table = table
        causes = ", ".join(f"{count:,} in {name!r}" for name, count in gaps.items())
        if not self.size:
            raise InputError(f"Every row has a missing value: {causes}." if height else "The data have no rows.")
        if gaps:
            self.notes.insert(0, f"Dropped {height - self.size:,} of {height:,} rows for missing values: {causes}.")

    def drop(self, unwanted: Array, reason: str) -> None:
        """Leave out some of the kept rows, and count them."""
        if unwanted.all():
            raise InputError(f"Every row has {reason}, so there are no data.")
        self.notes.append(f"Dropped {np.count_nonzero(unwanted):,} of {self.size:,} rows for having {reason}.")
        self._kept = self.rows = self.rows[~unwanted]
        self.size = len(self.rows)

    def _common_height(self) -> int:
        heights = {len(column.missing): name for name, column in self.columns.items()}
        if len(heights) > 1:
            lengths = ", ".join(f"{name!r} has {height:,}" for height, name in heights.items())
            raise InputError(f"Every column must have the same number of values, but {lengths}.")
        return next(iter(heights))

    def __getitem__(self, name: str) -> Values:
        return self.columns[name].take(self._kept)

    def labels(self, name: str) -> Values:
        return self[name]

    def place(self, position: int) -> str:
        return self._table.place(int(self.rows[position]))
