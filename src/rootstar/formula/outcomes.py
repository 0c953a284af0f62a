"""The responses, and the options that give a value for each row, as numbers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import Categories
from rootstar.errors import InputError, listed
from rootstar.formula.frame import ModelFrame
from rootstar.formula.transforms import Declared
from rootstar.formula.variables import Variable
from rootstar.numerics import Array

_EVENT_WORDS = {
    **dict.fromkeys(["yes", "y", "t", "event", "observed", "dead", "died", "death", "failed", "failure", "fail"], 1),
    **dict.fromkeys(["no", "n", "censored", "alive", "survived", "suspended", "suspension", "running", "working"], -1),
}


@dataclass(frozen=True, eq=False)
class Response:
    """One term left of the tilde. `levels` is (failure, success) where truth values or text became 0 and 1.

    `order` holds the levels of an ordinal response whose values are codes into them, even those that no row has.
    """

    name: str
    values: Array
    levels: tuple[Any, Any] | None = None
    order: tuple[Any, ...] = ()


def read_outcomes(
    responses: Sequence[Variable],
    options: Mapping[str, Variable],
    optional: Collection[str],
    frame: ModelFrame,
    has_ends: bool,
    is_ordinal: bool,
) -> tuple[tuple[Response, ...], dict[str, Array]]:
    """Rows that hold no observation leave the sample. With `has_ends`, the response is an interval's lower end."""
    outcomes = tuple(_ranks(y, frame) if is_ordinal else _response(y, frame, has_ends) for y in responses)
    extras = {key: _response(variable, frame, key in optional, is_option=True) for key, variable in options.items()}
    for reason, empty in _empty_rows(outcomes, extras, has_ends).items():
        if empty.any():
            frame.drop(empty, reason)
            return read_outcomes(responses, options, optional, frame, has_ends, is_ordinal)
    if has_ends:
        outcomes = (_lower_end(responses[0], outcomes[0], frame),)
    if "event" in extras:
        extras["event"] = _events(extras["event"])
    frame.notes += [
        f"{y.name} = {y.levels[1]!r} is the success, and {y.levels[0]!r} the failure." for y in outcomes if y.levels
    ]
    frame.notes += [
        f"For {key}, {coded.name} = {coded.levels[1]!r} counts as 1, and {coded.levels[0]!r} as 0."
        for key, coded in extras.items()
        if coded.levels and coded.levels != (False, True)
    ]
    return outcomes, {key: coded.values for key, coded in extras.items()}


def _empty_rows(outcomes: Sequence[Response], extras: Mapping[str, Response], has_ends: bool) -> dict[str, Array]:
    empty = {f"{key} of 0": extras[key].values == 0 for key in ("weights", "frequencies") if key in extras}
    counts = [*outcomes, extras["trials"]] if "trials" in extras else outcomes if len(outcomes) == 2 else []
    if counts:
        empty["no trials"] = ~np.any([count.values for count in counts], axis=0)
    if has_ends:
        empty["both times missing"] = ~np.isfinite(outcomes[0].values) & ~np.isfinite(extras["upper"].values)
    return empty


def _lower_end(variable: Variable, lower: Response, frame: ModelFrame) -> Response:
    """A missing one marks a value below the upper end, as in R. Dropping it would lose the smallest values."""
    is_open = ~(lower.values > -np.inf)
    closed = variable.checked(np.where(is_open, 0.0, lower.values), frame)
    return Response(lower.name, np.where(is_open, -np.inf, closed), lower.levels)


def _events(coded: Response) -> Response:
    """Alphabetical order would put "suspended" after "failed", so words are read by their meaning."""
    if not coded.levels or not isinstance(coded.levels[0], str):
        return coded
    first, second = (_EVENT_WORDS.get(str(level).casefold(), 0) for level in coded.levels)
    if first == second:
        raise InputError(
            f"{coded.name!r} holds {listed(coded.levels)}, and it is unclear which is the failure. "
            f'Name it: event="`{coded.name}` == CODE", with the failure\'s code in quotes.'
        )
    return coded if second > first else Response(coded.name, 1 - coded.values, (coded.levels[1], coded.levels[0]))


def _response(variable: Variable, frame: ModelFrame, optional: bool = False, is_option: bool = False) -> Response:
    value = variable.evaluate(frame)
    if isinstance(value, Declared):
        value = value.in_order(variable.name)
    # Weights or event codes that are stored as categories are still numbers.
    if isinstance(value, Categories) and (not is_option or any(isinstance(level, str) for level in value.levels)):
        return _two_levels(variable.name, value, frame)
    allowed = None
    if optional:
        allowed = np.isinf(value) if isinstance(value, np.ndarray | float) else np.zeros(frame.size, bool)
        for name in variable.columns:
            allowed = allowed | frame.columns[name].missing[frame.rows]
    is_truth = getattr(value, "dtype", None) == np.dtype(bool)
    return Response(
        variable.name, np.array(variable.checked(value, frame, allowed)), (False, True) if is_truth else None
    )


def _ranks(variable: Variable, frame: ModelFrame) -> Response:
    value = variable.evaluate(frame)
    if isinstance(value, Declared):
        listed_order, value = value.order, value.in_order(variable.name)
        if listed_order is not None:
            order = tuple(dict.fromkeys(listed_order))
            codes = np.array([order.index(level) for level in value.levels])[value.codes]
            value = Categories(codes, order, is_ordered=True)
    if not isinstance(value, Categories):
        response = _response(variable, frame)
        return Response(response.name, response.values, order=response.levels or ())
    if not value.is_ordered and any(isinstance(level, str) for level in value.levels):
        column = variable.bare_column or "y"
        column = column if column.isidentifier() else f"`{column}`"
        raise InputError(
            value.doubt
            or f"An ordinal response needs the order of its levels, {listed(value.levels, 10)}. List them from lowest "
            f"to highest, as in C({column}, levels=['low', 'medium', 'high']) ~ x, or use an ordered categorical."
        )
    return Response(variable.name, value.codes.astype(float), order=value.levels)


def _alphabetical(level: Any) -> tuple[str, Any]:
    return level.casefold() if isinstance(level, str) else "", level


def _two_levels(name: str, categories: Categories, frame: ModelFrame) -> Response:
    if categories.doubt:
        raise InputError(categories.doubt)
    present = categories.codes >= 0
    levels = categories.levels
    if len(levels) != 2:
        levels = Categories(categories.codes[present], levels).observed().levels
    if not levels:
        return Response(name, np.full(frame.size, np.nan))
    if len(levels) != 2:
        counts = np.bincount(categories.codes[present])
        row = int(np.argmax(categories.codes == np.where(counts, counts, frame.size + 1).argmin()))
        rarest = f" (the rarest is {categories.levels[categories.codes[row]]!r}, in {frame.place(row)})"
        raise InputError(
            f"{name!r} must hold numbers or two levels, but has {len(levels)}: {listed(levels, 10)}"
            f"{rarest * (len(levels) > 2)}. Recode it as 0 and 1."
        )
    failure, success = levels if categories.is_ordered else sorted(levels, key=_alphabetical)
    values = np.where(present, categories.codes == categories.levels.index(success), np.nan)
    return Response(name, values, (failure, success))
