"""Differences between the levels of a factor, on the scale of the predictor."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.interest.base import Interest, Linear
from rootstar.interest.scale import Scale
from rootstar.model.transformed import cleaned
from rootstar.numerics.expression import Node
from rootstar.optimum.estimate import Estimate
from rootstar.questions.interests import interest_of
from rootstar.questions.rows import any_row, at_row, by_column, row_weights
from rootstar.questions.terms import find_term, terms_of

MAX_COMPARISONS = 2_000
MAX_GRID = 100_000
# From a name and the places of two levels to their difference, or None if the data do not identify it.
Contraster = Callable[[str, int, int], Interest | None]


def contrasts(
    fitted: Estimate, design: Design | None, factor: str, control: Any, at: Any
) -> tuple[list[Interest], list[str]]:
    """Also notes on where they are made."""
    if design is None or not design.levels:
        raise InputError(
            "This model has no factor to compare. Write C(column) in the formula to take numbers as levels, or give "
            "summary() your own contrasts as interests=, with simultaneous=True."
        )
    column = _column(design, factor)
    levels, given = design.levels[column], by_column(design, {} if at is None else at)
    if column in given:
        raise InputError(f"{column!r} is the factor to compare, so at= takes no value for it.")
    pairs = _pairs(column, levels, control)
    grid, notes = _grid(design, column, given, row_weights(design, fitted.model.is_discrete))
    rows = design.at(grid)
    contrast = _linear(fitted, rows, len(levels)) if design.mean is None else _nonlinear(fitted, rows, len(levels))
    found = {f"{a} - {b}": contrast(f"{a} - {b}", levels.index(a), levels.index(b)) for a, b in pairs}
    interests = [interest for interest in found.values() if interest is not None]
    unidentified = [name for name, interest in found.items() if interest is None]
    if unidentified:
        raise NotAvailableError(
            f"The data do not identify {listed(unidentified)}: some combination of levels has no rows, or terms are "
            f"aliased. They identify {listed(each.name for each in interests) or 'no comparison here'}. Use at= to "
            "compare where there are data, or drop a term."
        )
    if not all(interest.core(fitted.finite_start[0])[1].any() for interest in interests):
        raise InputError(f"Here the predictor of the mean does not tell every level of {column!r} from the others.")
    return interests, notes


def _column(design: Design, factor: str) -> str:
    terms = terms_of(design)
    label = find_term(str(factor), terms)
    sources = (factor,) if factor in design.levels or label is None else terms[label].sources
    if len(sources) != 1 or sources[0] not in design.levels:
        raise InputError(
            f"{factor!r} is not a factor of this model. Its factors are {listed(design.levels)}. "
            "Write C(column) in the formula to take numbers as levels."
        )
    return sources[0]


def _pairs(column: str, levels: tuple[Any, ...], control: Any) -> list[tuple[Any, Any]]:
    if control is None:
        if math.comb(len(levels), 2) > MAX_COMPARISONS:
            raise InputError(
                f"{len(levels):,} levels make more than {MAX_COMPARISONS:,} pairs, which is the limit. Give a control=."
            )
        return [(later, earlier) for earlier, later in itertools.combinations(levels, 2)]
    matches = [level for level in levels if level == control] or [x for x in levels if str(x) == str(control)]
    if not matches:
        raise InputError(f"{column!r} has no level {control!r}. Its levels are {listed(levels)}.")
    return [(level, matches[0]) for level in levels if level != matches[0]]


def _grid(design: Design, column: str, given: dict[str, Any], shares: Any) -> tuple[dict[str, Any], list[str]]:
    """For each level, every combination of the factors that interact with it, and numbers at their means."""
    linked = {name for term in design.terms if column in term.sources for name in term.sources}
    linked = (set(design.sources) if design.mean is not None else linked) - {column, *given}
    data, levels = design.data, design.levels
    grid = {
        name: values[0] if values.dtype == object or name in levels else shares @ values
        for name, values in data.items()
    }
    crossed = [name for name in levels if name in linked]
    if math.prod(len(levels[name]) for name in [column, *crossed]) > MAX_GRID:
        raise InputError(f"The levels of {listed(crossed)} make over {MAX_GRID:,} combinations. Fix some with at=.")
    grid |= zip([column, *crossed], map(list, zip(*itertools.product(*(levels[name] for name in [column, *crossed])))))
    places = {name: f"{grid[name]:.4g} (its mean)" for name in data if name in linked and name not in levels} | given
    notes = [f"The levels of {listed(crossed)} are weighted equally."] if crossed else []
    notes += [f"They are compared at {', '.join(f'{name} = {x}' for name, x in places.items())}."] if places else []
    return grid | given, notes


def _linear(fitted: Estimate, rows: Design, count: int) -> Contraster:
    """A coefficient that is no parameter, such as the intercept of Cox's model, cancels."""
    parameters = fitted.model.parameters
    means = np.zeros((count, len(parameters.names)))
    for name, values in zip(rows.names, rows.matrix.reshape(count, -1, len(rows.names)).mean(1).T):
        if name in parameters.names:
            means[:, parameters.names.index(name)] = values
    offsets = np.zeros(count) if rows.offset is None else rows.offset.reshape(count, -1).mean(1)

    def contrast(name: str, first: int, second: int) -> Interest | None:
        if parameters.confounded(weights := cleaned(means[first] - means[second])):
            return None
        shift = float(weights @ parameters.origin + offsets[first] - offsets[second])
        return Interest(name, Scale(), Linear(weights @ parameters.basis, shift), null=0.0)

    return contrast


def _nonlinear(fitted: Estimate, rows: Design, count: int) -> Contraster:
    model = fitted.model
    predictor, places = any_row(rows, model.parameters)("mean"), np.arange(rows.nobs).reshape(count, -1).tolist()
    means = [
        functools.reduce(Node.__add__, (at_row(predictor, rows, model.parameters, row) / len(own) for row in own))
        for own in places
    ]

    def contrast(name: str, first: int, second: int) -> Interest | None:
        try:
            built = interest_of(name, means[first] - means[second], fitted)
        except NotAvailableError:
            return None
        return dataclasses.replace(built, null=float(built.position_of(0.0)))

    return contrast
