"""Named columns from any source."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rootstar.data.columns import Column, ColumnReader, tidy
from rootstar.data.numerals import DecimalMark
from rootstar.errors import InputError, listed
from rootstar.numerics import Array


class Table(Mapping[str, Any]):
    """Columns as they were given, by their tidied names. `lines` holds each row's line in its file."""

    def __init__(
        self,
        data: Any,
        decimal: DecimalMark | None = None,
        lines: Array | None = None,
        notes: Iterable[str] = (),
        may_have_totals: bool = True,
    ) -> None:
        if isinstance(data, Mapping):
            keys = list(data)
        elif hasattr(data, "shape") and hasattr(data, "columns"):
            keys = list(getattr(data, "column_names", data.columns))
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys = list(data.dtype.names)
        else:
            raise InputError(
                f"The data must be a pandas or polars frame, or a dict of columns, not {type(data).__name__}. "
                "To read a file, use rootstar.data.files.read_table(path). For a lazy frame, call its collect()."
            )
        self.data, self._decimal, self.lines = data, decimal or DecimalMark(), lines
        self.notes, self.may_have_totals = tuple(notes), may_have_totals
        self._keys: dict[str, list[Any]] = {}
        for key in keys:
            self._keys.setdefault(tidy(str(key)), []).append(key)

    def __getitem__(self, name: str) -> Any:
        keys = self._keys[name]
        if len(keys) > 1:
            raise InputError(f"The data have {len(keys)} columns named {name!r}. Rename all but one.")
        return self.data[keys[0]]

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
        line = "" if self.lines is None else f" (line {self.lines[position]} of the file)"
        return f"row {position + 1}{line}"

    def read(self, name: str, source: Any, is_declared: bool = False) -> Column:
        """Clean one column, or an array given beside the data. `is_declared` says that its values are categories."""
        if is_scalar(source):
            source = [source] * self.height()
        elif isinstance(source, Mapping | set):
            raise InputError(f"{name!r} must be a list or an array, not a {type(source).__name__}.")
        return ColumnReader(name, self.place, self._decimal, is_declared).read(source)

    def height(self) -> int:
        sources = (self.data[keys[0]] for keys in self._keys.values())
        return next((len(source) for source in sources if not is_scalar(source)), min(len(self), 1))


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0
