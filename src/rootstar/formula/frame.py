"""The model frame: the columns that a model uses, and the rows of them that it keeps."""

import contextlib
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rootstar.data.columns import MISSING, Categories, Column, Values, alike
from rootstar.data.table import Table
from rootstar.data.totals import summary_row
from rootstar.errors import InputError
from rootstar.numerics import Array


def check_aligned(sources: Mapping[Any, Any]) -> None:
    """Rows are matched by position, which pandas users would not expect of Series."""
    indexes = {key: source.index for key, source in sources.items() if hasattr(getattr(source, "index", 0), "equals")}
    for (first, left), (second, right) in itertools.pairwise(indexes.items()):
        if len(left) == len(right) and not left.equals(right):
            raise InputError(
                f"{first!r} and {second!r} have different indexes, so their rows may not match. To go by the index, "
                "join them into one data frame; to go by position, pass .to_numpy()."
            )


class ModelFrame:
    """The rows with no missing value in a required column. Columns are cut on demand, to keep one copy at most."""

    def __init__(
        self,
        table: Table,
        required: Iterable[str],
        optional: Iterable[str],
        declared: Container[str],
        beside: Mapping[str, Any],
    ) -> None:
        """The `declared` columns are used only as categories."""
        required = dict.fromkeys(required)
        used = required | dict.fromkeys(optional)
        self.notes, self._sources = list(table.notes), {}
        for name in used:
            column = name if name in beside else table.match(name)
            if column is None or (column != name and column in used):
                raise table.unknown(name)
            if column != name:
                self.notes.append(f"The column {column!r} was taken for {name!r}.")
            self._sources[name] = beside[name] if name in beside else table[column]
        self.columns = {name: table.read(name, source, name in declared) for name, source in self._sources.items()}
        self.declared = {name: column for name, column in self.columns.items() if name in declared}
        height = self._common_height() if self.columns else table.height()
        is_dict = isinstance(table.data, Mapping)
        check_aligned(self._sources if is_dict else {"data": table.data, **beside})
        if table.may_have_totals:
            _refuse_totals(
                table, {str(table.match(name)): self.columns[name] for name in used if name not in beside}, height
            )
        gaps = {name: count for name in required if (count := np.count_nonzero(self.columns[name].missing))}
        dropped = np.zeros(height, bool)
        for name in gaps:
            dropped |= self.columns[name].missing
        self.rows: Array = np.flatnonzero(~dropped)
        self.size = len(self.rows)
        self.notes += [note for column in self.columns.values() for note in column.notes]
        self.notes += [note for name, column in self.declared.items() for note in _kept_apart(name, column.values)]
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
        """The column as categories take it: texts such as 1.1 and 1.10 stay apart, and dates keep their names."""
        if name not in self.declared:
            self.declared[name] = self._table.read(name, self._sources[name], is_declared=True)
        return self.declared[name].take(self._kept)

    def place(self, position: int) -> str:
        return self._table.place(int(self.rows[position]))


def _kept_apart(name: str, values: Values) -> Iterator[str]:
    words = [level for level in values.levels if isinstance(level, str)] if isinstance(values, Categories) else []
    if twin := alike(words):
        yield f"In {name!r}, {twin!r} is kept apart from a level that differs only in case or a full stop."
    if marker := next((word for word in words if word in MISSING), None):
        yield f"In {name!r}, {marker!r} is kept as a level. If it marks missing values, empty those cells."


def _refuse_totals(table: Table, read: Mapping[str, Column], height: int) -> None:
    """The columns that are already `read` nearly always settle it."""

    def others() -> Iterator[Column]:
        for name in (name for name in table if name not in read):
            with contextlib.suppress(InputError):
                if len((column := table.read(name, table[name])).missing) == height:
                    yield column

    is_file = table.lines is not None
    # A column with decimals rules out the most rows.
    first = sorted(read.values(), key=lambda column: getattr(column.values, "dtype", int) != np.float64)
    if row := summary_row(itertools.chain(first, others()), height, is_file):
        remedy = "give the line of the last observation (last_line=)" if is_file else "move it up if it is one"
        raise InputError(
            f"Each number in {table.place(row)} is the sum or the mean of those above it, so it may be a summary and "
            f"not an observation. Delete it, or {remedy}."
        )
