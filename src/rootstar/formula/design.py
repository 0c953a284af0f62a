"""A formula and data turned into the arrays that a model needs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, tidy
from rootstar.data.table import Sample, Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.formula.linear import LinearTerms
from rootstar.formula.outcomes import Response, read_outcomes
from rootstar.formula.prediction import FREE, Predictor
from rootstar.formula.random_terms import RandomTerm, build_random_terms
from rootstar.formula.syntax import RightSide, names_in, parse_responses, parse_right_side, split_formula
from rootstar.formula.variables import Step, Variable, column_variable, parse_variable
from rootstar.limits import check_size
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, parse

__all__ = ["FREE", "Design", "RandomTerm", "Response", "build_design"]


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """Arrays over the kept rows, which share no memory with the data. `rows` gives their positions there, from 0."""

    formula: str
    responses: tuple[Response, ...]
    matrix: Array
    names: tuple[str, ...]
    offset: Array | None
    extras: dict[str, Array]
    columns: dict[str, Array]
    mean: Node | None
    expressions: dict[str, Node]
    random: tuple[RandomTerm, ...]
    rows: Array
    notes: tuple[str, ...]
    _predictor: Predictor = field(kw_only=True)

    @property
    def nobs(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Design({self.formula!r}, {self.nobs:,} rows, {len(self.names):,} coefficients)"

    def predictor_at(self, values: Mapping[str, Any], free: str | None = None) -> Node:
        """The linear predictor or nonlinear mean at values of the data's columns, as a tree in the parameters.

        The column `free` stays as the symbol FREE. Random effects, and an offset given as an array, are taken as 0.
        """
        free = None if free is None else tidy(str(free))
        if self.mean is None:
            return self._predictor.linear_at(values, free)
        return self._predictor.expression_at(self.mean, values, free, with_offsets=True)

    def expression_at(self, key: str, values: Mapping[str, Any]) -> Node:
        """One of `expressions` at values of the data's columns."""
        return self._predictor.expression_at(self.expressions[key], values, None, with_offsets=False)


def build_design(
    formula: str,
    data: Any,
    *,
    offset: Any = None,
    extras: Mapping[str, Any] = {},
    optional_extras: Collection[str] = (),
    parameters: Collection[str] = (),
    expressions: Mapping[str, str] = {},
    reserved: Collection[str] = (),
) -> Design:
    """Read a formula against a pandas or polars frame, a dict of columns, or the result of `read_table`.

    `offset` and each of `extras` is a column's name, an expression, a number or an array; None is left out. Those
    named in `optional_extras` may be missing or infinite. A right side that holds any of `parameters` is a nonlinear
    mean. `expressions` may use parameters, columns and the `reserved` names.
    """
    table = data if isinstance(data, Table) else Table(data)
    left, right = split_formula(formula)
    responses = parse_responses(left)
    arrays: dict[str, Any] = {}
    given = {key: _beside(key, source, table, arrays) for key, source in extras.items() if source is not None}
    offsets = [] if offset is None else [_beside("offset", offset, table, arrays)]
    mean = parse(right) if parameters and names_in(right) & set(parameters) else None
    trees = {key: _expression(key, text) for key, text in expressions.items() if text is not None}
    tree_columns = _columns_in([mean] if mean else [], parameters, table)
    tree_columns += _columns_in(list(trees.values()), [*parameters, *reserved], table)

    taken = {table.match(name) for variable in [*responses, *given.values(), *offsets] for name in variable.columns}
    side = RightSide() if mean else parse_right_side(right, [name for name in table if name not in taken])
    # An interval of lifetimes may be open at either end.
    has_ends = "upper" in given and len(responses) == 1
    required = [*side.variables, *offsets, *(given[key] for key in given if key not in optional_extras)]
    required = required if has_ends else [*responses, *required]
    _refuse_unnamed_parameters(side, right, table)
    sample = Sample(
        table,
        required=[name for variable in required for name in variable.columns] + tree_columns,
        optional=[name for variable in [*responses, *given.values()] for name in variable.columns],
        beside=arrays,
    )
    check_size(sample.size, len(parameters))
    outcomes, extra_values = read_outcomes(responses, given, optional_extras, sample, has_ends)
    linear = LinearTerms.learn(side.terms, sample)
    offsets += side.offsets
    return Design(
        formula=formula,
        responses=outcomes,
        matrix=linear.matrix(sample),
        names=linear.names,
        offset=np.sum([variable.numbers(sample) for variable in offsets], axis=0) if offsets else None,
        extras=extra_values,
        columns={name: np.array(column_variable(name).numbers(sample)) for name in tree_columns},
        mean=mean,
        expressions=trees,
        random=build_random_terms(side.random, sample),
        rows=sample.rows,
        notes=tuple(sample.notes),
        _predictor=Predictor(
            linear,
            tuple(variable for variable in offsets if variable.name not in arrays),
            _levels(sample, [*linear.codings, *offsets, *map(column_variable, tree_columns)]),
            tuple(table),
        ),
    )


def _beside(key: str, source: Any, table: Table, arrays: dict[str, Any]) -> Variable:
    """An option such as weights=. An array joins `arrays`, under a name that no column has."""
    if isinstance(source, str):
        return column_variable(tidy(source)) if table.match(tidy(source)) else parse_variable(tidy(source))
    if is_scalar(source):
        return Variable(key, Step("constant", source))
    name = key
    while table.match(name):
        name += "="
    arrays[name] = source
    return column_variable(name)


def _refuse_unnamed_parameters(side: RightSide, right: str, table: Table) -> None:
    """Arithmetic on several names that are not columns is more likely a nonlinear mean than several slips."""
    unknown = list(dict.fromkeys(name for term in side.variables for name in term.columns if not table.match(name)))
    if len(unknown) > 1 and ("*" in right or "/" in right):
        hint = f"If {listed(unknown)} are parameters of a nonlinear mean, give each a value in start=."
        raise InputError(f"{table.unknown(unknown[0])} {hint}")


def _expression(key: str, text: Any) -> Node:
    if not isinstance(text, str):
        raise InputError(f'{key}= is an expression in quotes, such as "mu**2". For known values, use weights=.')
    return parse(text)


def _columns_in(trees: list[Node], parameters: Collection[str], table: Table) -> list[str]:
    names = sorted({name for tree in trees for name in tree.names})
    for name in names:
        if name in parameters and name in table:
            raise InputError(
                f"{name!r} is both a parameter and a column of the data. Rename one of them, or drop the column."
            )
        if name not in parameters and name not in table:
            raise InputError(
                f"{name!r} is neither a parameter ({listed(parameters) or 'none'}) nor a column ({listed(table)}). "
                "If it is a parameter, give it a value in start=."
            )
    return [name for name in names if name not in parameters]


def _levels(sample: Sample, variables: list[Variable]) -> dict[str, tuple[Any, ...] | None]:
    columns = {name: sample.columns[name].values for variable in variables for name in variable.columns}
    return {name: values.levels if isinstance(values, Categories) else None for name, values in columns.items()}
