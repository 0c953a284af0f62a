"""The functions that a formula may call. Nothing else is within its reach."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, as_categories, cell_text
from rootstar.errors import InputError, listed
from rootstar.limits import check_size
from rootstar.numerics import Array
from rootstar.numerics.expression import FUNCTIONS, OPERATIONS, Node, as_node

ELEMENTWISE = FUNCTIONS | {name: getattr(np, name) for name in ["ceil", "exp2", "floor", "round", "sign", "square"]}
_SEVERAL_ARGUMENTS = {"minimum": 2, "maximum": 2, "power": 2, "clip": 3, "where": 3}
_SCALINGS = ("center", "scale", "standardize")
STATEFUL = (*_SCALINGS, "poly", "bs", "cr", "cs", "cc")
CONTRASTS: tuple[str, ...] = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
CONTRASTS += tuple(f"contr.{name}" for name in ["treatment", "sum", "helmert", "diff", "poly", "SAS"])
CALLABLE = ("C", "factor", "I", "Q", *ELEMENTWISE, *_SEVERAL_ARGUMENTS, *STATEFUL, *CONTRASTS)

LOGIC = {"&": np.logical_and, "|": np.logical_or, "~": np.logical_not}
LOGIC_RULE = "& | and ~ join comparisons, each in its own brackets: I((x > 1) & (z < 2))."
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARISONS |= {">": operator.gt, ">=": operator.ge}
_NUMERIC = OPERATIONS | ELEMENTWISE | {"%": np.mod, "//": np.floor_divide}
_NUMERIC |= {name: getattr(np, name) for name in _SEVERAL_ARGUMENTS}


class NotInvertibleError(InputError):
    """A column left as a symbol met a function that has no inverse."""


@dataclass(frozen=True)
class Declared:
    """The result of C(): categories, with the order of levels and the contrasts that were asked for."""

    categories: Categories
    contrasts: Any = None
    order: list[Any] | None = None

    def in_order(self, name: str) -> Categories:
        """The levels that occur, in any order that was asked for."""
        old = self.categories
        if self.order is None:
            return old
        levels = replace(old, codes=old.codes[old.codes >= 0]).observed().levels
        if unlisted := [level for level in levels if level not in self.order]:
            raise InputError(f"The levels given in {name} leave out {listed(unlisted)}.")
        positions = {level: position for position, level in enumerate(sorted(levels, key=self.order.index))}
        codes = np.array([*(positions.get(level, -1) for level in old.levels), -1])[old.codes]
        return Categories(codes, tuple(positions), is_ordered=True)


@dataclass(frozen=True)
class Basis:
    """Several columns made from one, by their labels."""

    columns: dict[str, Array]
    spans_intercept: bool = False


def numeric(value: Any) -> Array:
    if isinstance(value, Categories):
        if not value.doubt and all(isinstance(level, int | float) for level in value.levels):
            return np.where(value.codes < 0, np.nan, np.array(value.levels, dtype=float)[value.codes])
        raise InputError(value.doubt or f"Numbers are needed, not the text {listed(value.levels, 5)}.")
    if isinstance(value, Node):
        raise NotInvertibleError
    if not isinstance(value, np.ndarray | np.generic | int | float):
        raise InputError("Numbers are needed, not text, a list, categories or several columns.")
    try:
        return np.asarray(value, dtype=float)
    except OverflowError:
        raise InputError("A number may be at most 1e308. Change its units.") from None


def operate(sign: str, *operands: Any) -> Any:
    if sign in COMPARISONS:
        return _compare(COMPARISONS[sign], *operands)
    if sign not in LOGIC:
        return _calculate(sign, *operands)
    if any(getattr(operand, "dtype", None) != np.dtype(bool) for operand in operands):
        raise InputError(LOGIC_RULE)
    return LOGIC[sign](*operands)


def _calculate(operation: str, *operands: Any) -> Any:
    """Arithmetic on columns, or on trees where an operand is a symbol."""
    if not any(isinstance(operand, Node) for operand in operands):
        return _NUMERIC[operation](*map(numeric, operands))
    nodes = tuple(x if isinstance(x, Node) else as_node(numeric(x).item()) for x in operands)
    if operation not in OPERATIONS:
        raise NotInvertibleError
    return Node(operation, nodes)


def _compare(relation: Callable[..., Any], left: Any, right: Any) -> Array:
    if isinstance(right, Categories) and isinstance(left, str):
        left, right = right, left
    if isinstance(left, Categories) and isinstance(right, str) and relation in (operator.eq, operator.ne):
        if cell_text(right) not in left.levels:
            raise InputError(f"There is no level {right!r}. The levels are {listed(left.levels)}.")
        return relation(left.codes, left.levels.index(cell_text(right)))
    left, right = numeric(left), numeric(right)
    undefined = np.isnan(left) | np.isnan(right)
    return np.where(undefined, np.nan, relation(left, right)) if undefined.any() else relation(left, right)


def contrasts(name: str) -> Callable[..., Any]:
    from formulaic.transforms import TRANSFORMS

    first, *rest = name.split(".")
    return functools.reduce(getattr, rest, TRANSFORMS[first])


def call(name: str, arguments: list[Any], options: dict[str, Any], state: dict[str, Any]) -> Any:
    """Apply one of CALLABLE. A transform that learns from the data keeps what it learnt in `state`."""
    if name in ("C", "factor"):
        return _declare(*arguments, **options)
    if name in CONTRASTS:
        return contrasts(name)(*arguments, **options)
    if name in STATEFUL and arguments:
        return _stateful(name, arguments[0], arguments[1:], options, state)
    if options or len(arguments) != (count := _SEVERAL_ARGUMENTS.get(name, 1)):
        raise InputError(f"{name} takes {_SEVERAL_ARGUMENTS.get(name, 1)} argument(s), without names.")
    if name == "I":
        return arguments[0]
    result = _calculate("**" if name == "power" else name, *arguments[:count])
    return np.where(np.isnan(numeric(arguments[0])), np.nan, result) if name == "where" else result


def _declare(data: Any, contrasts: Any = None, *, levels: list[Any] | None = None) -> Declared | Array:
    if not isinstance(data, Categories | np.ndarray):
        raise NotInvertibleError if isinstance(data, Node) else InputError("C() needs a column.")
    if isinstance(data, np.ndarray) and data.dtype.kind == "f" and not np.isfinite(data).all():
        # Left as numbers, so that the caller names the first such row.
        return data
    contrasts = contrasts() if callable(contrasts) else contrasts
    if contrasts is not None and not hasattr(contrasts, "get_coding_matrix"):
        raise InputError("The second argument of C() must be contrasts, such as Treatment('placebo') or Sum.")
    return Declared(as_categories(data), contrasts, None if levels is None else list(levels))


def _stateful(name: str, data: Any, arguments: list[Any], options: dict[str, Any], state: dict[str, Any]) -> Any:
    from formulaic.transforms import TRANSFORMS

    if isinstance(data, Node) and "center" in state:
        return (data - float(state["center"] or 0)) / float(state["scale"] or 1)
    data = numeric(data)
    if data.ndim == 0 or any(np.ndim(argument) for argument in [*arguments, *options.values()] if name in _SCALINGS):
        raise InputError(f"{name} takes one column, and then only constants.")
    if not np.isfinite(data).all():
        # The caller then names the first such row, where a mean or a knot would spoil them all.
        return data
    if name not in _SCALINGS:
        sizes = [size for size in [*arguments, *options.values()] if isinstance(size, int)]
        widths = [options.get("df"), options.get("degree"), *arguments[:3]]
        check_size(data.size, max((size for size in widths if isinstance(size, int)), default=1))
        if name == "poly" and not state and not options.get("raw") and max(sizes, default=1) >= len(np.unique(data)):
            raise InputError("The degree must be less than the number of distinct values.")
    result = TRANSFORMS[name](data, *arguments, **options, _state=state)
    metadata = getattr(result, "__formulaic_metadata__", None)
    if isinstance(result, dict):
        spans_intercept = metadata is not None and metadata.spans_intercept
        return Basis({str(label): np.asarray(column) for label, column in result.items()}, spans_intercept)
    result = np.asarray(getattr(result, "__wrapped__", result))
    if result.ndim < 2:
        return result
    return Basis(dict(zip(map(str, getattr(metadata, "column_names", None) or range(result.shape[1])), result.T)))
