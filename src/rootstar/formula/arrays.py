"""A design from a matrix that the user built."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from rootstar.data.columns import Column
from rootstar.data.table import Table
from rootstar.errors import InputError, listed
from rootstar.formula.design import Design, FixedTerm, Response, build_design
from rootstar.formula.frame import check_aligned
from rootstar.formula.new_rows import FREE, NewRows, Schema
from rootstar.formula.variables import column_variable
from rootstar.limits import check_size
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, symbol
from rootstar.numerics.linalg import all_finite


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ArrayDesign(Design):
    """Its columns are those of the matrix. One that is constant, such as an intercept, needs no value."""

    _predictor: Any = dataclasses.field(kw_only=True)

    @property
    def terms(self) -> tuple[FixedTerm, ...]:
        return tuple(FixedTerm(name, (name,), (), (name,), (index,)) for index, name in enumerate(self.names))

    @property
    def sources(self) -> tuple[str, ...]:
        return self.names

    @property
    def data(self) -> dict[str, Array]:
        return dict(zip(self.names, self.matrix.T))

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        return {}

    def at(self, rows: Any, new_groups: bool = False) -> Self:
        """`rows` has the columns by name, or is a matrix like X."""
        if not (isinstance(rows, Mapping) or hasattr(rows, "columns") or getattr(rows, "dtype", np.dtype(float)).names):
            if (matrix := _matrix(rows)).shape[1] != len(self.names):
                raise InputError(f"The new rows have {matrix.shape[1]} columns, but X had {len(self.names)}.")
            rows = dict(zip(self.names, matrix.T))
        table, numbers = rows if isinstance(rows, Table) else Table(rows), Column(np.zeros(0), np.zeros(0))
        new = NewRows(table, Schema(dict.fromkeys(self.names, numbers), {}))
        fixed = {name: np.full(new.size, value) for name, value in self._constants().items() if name not in table}
        matrix = np.column_stack(
            [fixed[name] if name in fixed else column_variable(name).numbers(new) for name in self.names]
        )
        blank: dict[str, Any] = {"responses": (), "offset": None, "extras": {}, "notes": ()}
        return dataclasses.replace(
            self, matrix=matrix, rows=np.arange(new.size), factors=self._factors_at(table, new_groups), **blank
        )

    def _constants(self) -> dict[str, float]:
        return {name: column[0] for name, column in self.data.items() if np.ptp(column) == 0}

    def predictor_at(self, values: Mapping[str, Any], free: str | None = None, key: str | None = None) -> Node:
        constant = self._constants()
        given = {**constant, **values, **({free: symbol(FREE)} if free else {})}
        if given.keys() != set(self.names):
            needed = [name for name in self.names if name not in constant and name != free]
            raise InputError(f"Give a value for each of {listed(needed)}, not for {listed(given.keys() - constant)}.")
        return Node("+", tuple(symbol(name) * given[name] for name in self.names))


def _shape(name: str, values: Any) -> tuple[int, ...]:
    try:
        return np.shape(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give each the same number of values.") from None


def _matrix(X: Any) -> Array:
    shape = _shape("X", X)
    if len(shape) not in (1, 2) or not shape[0]:
        raise InputError(
            f"X must have a row for each observation and a column for each coefficient, not shape {shape}."
        )
    check_size(shape[0], shape[-1] if len(shape) == 2 else 1)
    try:
        X = np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ndarray) and hasattr(X, "filled") else X
        return np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float).reshape(shape[0], -1)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"X must hold numbers only ({error}). For factors, use rs.fit with a formula.") from None


def array_design(
    X: Any,
    y: Any,
    names: Sequence[str] | None,
    offset: Any,
    extras: Mapping[str, Any],
    factors: Mapping[str, Any] = {},
    is_ordinal: bool = False,
) -> Design:
    """`y` may have two columns, for successes and failures. Rows with a missing value are dropped and counted."""
    matrix = _matrix(X)
    names = getattr(X, "columns", None) if names is None else names
    if names is not None and not isinstance(names, Iterable):
        raise InputError(f"names= is a list with a name for each column of X, not {names!r}.")
    names = [names] if isinstance(names, str) else names
    labels = tuple(f"x{index}" for index in range(matrix.shape[1])) if names is None else tuple(map(str, names))
    if not len(labels) == len(set(labels)) == matrix.shape[1]:
        raise InputError(f"X has {matrix.shape[1]} columns, so it needs as many distinct names, not {listed(labels)}.")
    if _shape("y", y)[:1] != matrix.shape[:1] or np.ndim(y) > 2:
        raise InputError(f"X has {len(matrix)} rows, but y has shape {np.shape(y)}. Give one response for each row.")
    check_aligned({"X": X, "y": y, "offset": offset, **extras, **factors})
    # A row's sum is missing exactly when one of its entries is.
    if not all_finite(sums := matrix @ np.ones(matrix.shape[1])):
        extras = {**extras, "X": sums}
    elif offset is None and not extras and not factors and _is_plain(y):
        response, rows = Response("y", np.array(y, dtype=float)), np.arange(len(matrix))
        return ArrayDesign("", (response,), matrix, labels, None, {}, {}, None, {}, (), rows, (), _predictor=None)
    columns = {"y": y} if np.ndim(y) == 1 else {f"y{k}": column for k, column in enumerate(np.asanyarray(y).T)}
    formula = f"{' + '.join(columns)} ~ 0"
    design = build_design(
        formula,
        Table(columns, may_have_totals=False),
        offset=offset,
        extras=extras,
        optional_extras=("upper",),
        factors=factors,
        is_ordinal=is_ordinal,
    )
    matrix = matrix if design.nobs == len(matrix) else matrix[design.rows]
    return ArrayDesign(**{**vars(design), "formula": "", "matrix": matrix, "names": labels})


def _is_plain(y: Any) -> bool:
    return type(y) is np.ndarray and y.ndim == 1 and y.size > 0 and y.dtype.kind in "fiu" and all_finite(y)
