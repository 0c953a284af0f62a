"""Differences between the levels of a factor, on the scale of the predictor."""

import itertools
import math
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.interest.build import build_interest
from rootstar.numerics.expression import Node, number
from rootstar.optimum.estimate import Estimate
from rootstar.questions.rows import any_row, at_row, by_column, row_weights
from rootstar.questions.terms import find_term, terms_of

MAX_COMPARISONS = 2_000
MAX_GRID = 100_000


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
    means = {level: _mean_predictor(fitted, design.at(grid | {column: level})) for level in levels}
    (theta,), (covariance,) = fitted.finite_start
    interests, unidentified = [], []
    for later, earlier in pairs:
        name, node = f"{later} - {earlier}", means[later] - means[earlier]
        try:
            interests.append(build_interest(name, node, fitted.model, theta, np.sqrt(covariance.diagonal())))
        except NotAvailableError:
            unidentified.append(name)
    if unidentified:
        raise NotAvailableError(
            f"The data do not identify {listed(unidentified)}: some combination of levels has no rows, or terms are "
            f"aliased. They identify {listed(each.name for each in interests) or 'no comparison here'}. Use at= to "
            "compare where there are data, or drop a term."
        )
    if not all(interest.core(theta[None])[1].any() for interest in interests):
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
    """Every combination of the factors that interact with the column, and numbers at their means. The rest cancel."""
    linked = {name for term in design.terms if column in term.sources for name in term.sources}
    linked = (set(design.sources) if design.mean is not None else linked) - {column, *given}
    data, levels = design.data, design.levels
    grid = {
        name: values[0] if values.dtype == object or name in levels else shares @ values
        for name, values in data.items()
    }
    crossed = [name for name in levels if name in linked]
    if math.prod(len(levels[name]) for name in crossed) > MAX_GRID:
        raise InputError(f"The levels of {listed(crossed)} make over {MAX_GRID:,} combinations. Fix some with at=.")
    grid |= zip(crossed, map(list, zip(*itertools.product(*(levels[name] for name in crossed)))))
    places = {name: f"{grid[name]:.4g} (its mean)" for name in data if name in linked and name not in levels} | given
    notes = [f"The levels of {listed(crossed)} are weighted equally."] if crossed else []
    notes += [f"They are compared at {', '.join(f'{name} = {x}' for name, x in places.items())}."] if places else []
    return grid | given, notes


def _mean_predictor(fitted: Estimate, rows: Design) -> Node:
    parameters = fitted.model.parameters
    predictor = any_row(rows, parameters)("mean")
    if rows.mean is None:
        mean = at_row(predictor, rows, parameters, np.full(rows.nobs, 1 / rows.nobs))
        return mean.substitute({name: number(0) for name in mean.names if name not in parameters.names})
    return Node("+", (number(0), *(at_row(predictor, rows, parameters, row) / rows.nobs for row in range(rows.nobs))))
