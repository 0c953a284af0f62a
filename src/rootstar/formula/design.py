"""A formula and data turned into the arrays that a model needs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rootstar.data.columns import Categories, Values, tidy
from rootstar.data.table import Table
from rootstar.errors import InputError
from rootstar.formula.frame import ModelFrame
from rootstar.formula.linear import FixedTerm, LinearTerms
from rootstar.formula.new_rows import FREE, NewRows, Schema, coded
from rootstar.formula.options import (
    columns_in,
    read_expression,
    read_grouping,
    read_one_sided,
    read_row_values,
    refuse_unnamed_parameters,
)
from rootstar.formula.outcomes import Response, read_outcomes
from rootstar.formula.prediction import PointPredictor, total_offset
from rootstar.formula.random_terms import RandomTerm, build_random_terms, crossed_groups
from rootstar.formula.syntax import RightSide, names_in, parse_responses, parse_right_side, split_formula
from rootstar.formula.terms import Term
from rootstar.formula.variables import Variable, column_variable
from rootstar.limits import check_size
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, parse

__all__ = ["FREE", "Design", "FixedTerm", "PredictorDesign", "RandomTerm", "Response", "build_design"]


@dataclass(frozen=True, eq=False, repr=False)
class PredictorDesign:
    """A linear predictor beside the mean's. `parameters` are its `names` as in `dispersion[Intercept]`."""

    matrix: Array
    names: tuple[str, ...]
    offset: Array | None
    _predictor: PointPredictor

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._predictor.parameters

    @property
    def terms(self) -> tuple[FixedTerm, ...]:
        return self._predictor.linear.terms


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
    predictors: dict[str, PredictorDesign] = field(default_factory=dict)
    factors: dict[str, Categories] = field(default_factory=dict)
    by: dict[str, PredictorDesign] = field(default_factory=dict)
    """For each name in `mean` that differs by level, the levels' indicators and parameters, such as `ec50[A]`."""
    _predictor: PointPredictor = field(kw_only=True)
    _data: dict[str, Values] = field(kw_only=True, default_factory=dict)
    _groupings: dict[str, tuple[Term, Schema]] = field(kw_only=True, default_factory=dict)

    @property
    def nobs(self) -> int:
        return len(self.rows)

    @property
    def terms(self) -> tuple[FixedTerm, ...]:
        """The fixed terms of a linear mean, in the order of the matrix."""
        return self._predictor.linear.terms

    @property
    def sources(self) -> tuple[str, ...]:
        """The data's columns on which a prediction may depend. `predictor_at` refuses a value for any other."""
        return self._predictor.sources

    @property
    def data(self) -> dict[str, Array]:
        """The `sources`, and the columns of random slopes, over the kept rows. Labels are objects, and dates days."""
        return {
            name: np.array(values.levels, object)[values.codes] if isinstance(values, Categories) else values
            for name, values in self._data.items()
        }

    @property
    def factor_columns(self) -> dict[str, tuple[str, ...]]:
        """The columns from which each of `factors` is made. One that was given as an array goes by its keyword."""
        return {key: tuple(schema.columns) for key, (_, schema) in self._groupings.items()}

    @property
    def dates(self) -> tuple[str, ...]:
        """The columns of `data` that hold dates."""
        return tuple(name for name in self._data if self._predictor.schema.columns[name].is_date)

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels, with the reference first unless contrasts choose it, of each source that enters as a factor."""
        predictors = [self._predictor, *(other._predictor for other in (self.predictors | self.by).values())]
        codings = [coding for predictor in reversed(predictors) for coding in predictor.linear.codings.values()]
        found = {c.variable.bare_column: c.levels for c in codings if c.levels and c.variable.bare_column}
        # Text may also enter through a comparison, and truth values through arithmetic.
        for name, values in self._data.items():
            if name not in found and (isinstance(values, Categories) or values.dtype == bool):
                found[name] = values.observed().levels if isinstance(values, Categories) else (False, True)
        return {name: found[name] for name in self.sources if name in found}

    def __repr__(self) -> str:
        return f"Design({self.formula!r}, {self.nobs:,} rows, {len(self.names):,} coefficients)"

    def predictor_at(self, values: Mapping[str, Any], free: str | None = None, key: str | None = None) -> Node:
        """The linear predictor or nonlinear mean at values of the data's columns, as a tree in the parameters.

        The column `free` stays as the symbol FREE. Random effects, and an offset given as an array, are taken as 0.
        `key` chooses one of `predictors` in place of the mean.
        """
        free = None if free is None else tidy(str(free))
        if key is not None:
            return self.predictors[key]._predictor.linear_at(values, free)
        if self.mean is None:
            return self._predictor.linear_at(values, free)
        split = {name: by._predictor.linear_at(values, None) for name, by in self.by.items() if name in self.mean.names}
        return self._predictor.expression_at(self.mean.substitute(split), values, free)

    def at(self, rows: Any, new_groups: bool = False) -> Self:
        """The same predictors at new rows, from a frame or a dict, whose other columns are ignored.

        There are no responses or extras, and only those factors whose columns are given, with the levels that they
        had unless `new_groups`. Each row is a new group of each random term, and an offset given as an array is 0.
        """
        table = rows if isinstance(rows, Table) else Table(rows)
        new = NewRows(table, schema := self._predictor.schema)
        matrix, offset = self._predictor.arrays_at(new)
        others = {key: other._predictor.arrays_at(new) for key, other in self.predictors.items()}
        return replace(
            self,
            responses=(),
            matrix=matrix,
            offset=offset,
            extras={},
            columns={name: column_variable(name).numbers(new) for name in self.columns},
            random=tuple(term.at(new) for term in self.random),
            rows=np.arange(new.size),
            notes=(),
            predictors={key: replace(self.predictors[key], matrix=X, offset=o) for key, (X, o) in others.items()},
            factors=self._factors_at(table, new_groups),
            by={name: replace(by, matrix=by._predictor.arrays_at(new)[0]) for name, by in self.by.items()},
            _data={name: new.labels(name) if name in schema.declared else new[name] for name in schema.columns},
        )

    def _factors_at(self, table: Table, new_groups: bool) -> dict[str, Categories]:
        factors = {}
        for key, (grouping, schema) in self._groupings.items():
            if not all(map(table.match, schema.columns)):
                continue
            if new_groups:
                frame = ModelFrame(table, (), schema.columns, schema.declared, {})
                if gaps := [name for name, column in frame.columns.items() if column.missing.any()]:
                    raise InputError(f"{gaps[0]!r} is missing in some of the new rows. Give it for all or for none.")
                factors[key] = crossed_groups(grouping, frame)
            else:
                found = crossed_groups(grouping, NewRows(table, schema))
                known = coded(":".join(schema.columns), list(found.levels), self.factors[key].levels)
                factors[key] = replace(known, codes=known.codes[found.codes])
        return factors

    def take(self, rows: Array) -> Self:
        """The rows at these positions, which may repeat. Levels and groups that lose every row are numbered out."""

        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        def random(term: RandomTerm) -> RandomTerm:
            groups, codes = np.unique(term.codes[rows], return_inverse=True)
            levels = term.levels and tuple(term.levels[group] for group in groups)
            return replace(term, codes=codes, size=len(groups), matrix=term.matrix[rows], levels=levels)

        return replace(
            self,
            responses=tuple(replace(y, values=y.values[rows]) for y in self.responses),
            matrix=self.matrix[rows],
            offset=cut(self.offset),
            extras={key: values[rows] for key, values in self.extras.items()},
            columns={key: values[rows] for key, values in self.columns.items()},
            random=tuple(map(random, self.random)),
            rows=self.rows[rows],
            predictors={k: replace(p, matrix=p.matrix[rows], offset=cut(p.offset)) for k, p in self.predictors.items()},
            factors={key: replace(f, codes=f.codes[rows]).observed() for key, f in self.factors.items()},
            by={name: replace(by, matrix=by.matrix[rows]) for name, by in self.by.items()},
            _data={
                k: replace(v, codes=v.codes[rows]) if isinstance(v, Categories) else v[rows]
                for k, v in self._data.items()
            },
        )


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
    predictors: Mapping[str, str | None] = {},
    factors: Mapping[str, Any] = {},
    calls: Mapping[str, Callable[..., Node]] = {},
    by: Mapping[str, str] = {},
    is_ordinal: bool = False,
) -> Design:
    """Read a formula against a pandas or polars frame, a dict of columns, or the result of `read_table`.

    `offset` and each of `extras` is a column's name, an expression, a number or an array; None is left out. Those
    named in `optional_extras` may be missing or infinite. A right side that holds any of `parameters` is a nonlinear
    mean. `expressions` may use parameters, columns and the `reserved` names. `predictors` are one-sided formulas.
    Each of `factors` is a column's name, several crossed as in "a:b", or an array. `calls` are as for `parse`,
    and make the mean nonlinear. `by` names the column for each level of which a parameter has a value.
    """
    table = data if isinstance(data, Table) else Table(data)
    left, right = split_formula(formula)
    responses = parse_responses(left, table)
    arrays: dict[str, Any] = {}
    given = {key: read_row_values(key, source, table, arrays) for key, source in extras.items() if source is not None}
    offsets = [] if offset is None else [read_row_values("offset", offset, table, arrays)]
    groupings = {
        key: read_grouping(key, source, table, arrays) for key, source in factors.items() if source is not None
    }
    grouped = [variable for grouping in groupings.values() for variable in grouping]
    known = {"pi"} & {*parameters, *table}
    mean = parse(right, known, calls) if calls or (parameters and names_in(right) & set(parameters)) else None
    trees = {key: read_expression(key, text, known) for key, text in expressions.items() if text is not None}
    tree_columns = columns_in([mean] if mean else [], parameters, table)
    tree_columns += columns_in(list(trees.values()), [*parameters, *reserved], table)

    taken = {table.match(name) for v in [*responses, *given.values(), *offsets, *grouped] for name in v.columns}
    unused = [name for name in table if name not in taken]
    side = RightSide() if mean else parse_right_side(right, unused, table)
    sides = {key: read_one_sided(key, text, unused, table) for key, text in predictors.items() if text is not None}
    sides |= {name: read_one_sided("by", f"~ 0 + C(`{column}`)", unused, table) for name, column in by.items()}
    # An interval of lifetimes may be open at either end.
    has_ends = "upper" in given and len(responses) == 1
    required = [*side.variables, *offsets, *(given[key] for key in given if key not in optional_extras), *grouped]
    required += [variable for other in sides.values() for variable in other.variables]
    required = required if has_ends else [*responses, *required]
    refuse_unnamed_parameters(side, right, table)
    everything = [*required, *responses, *given.values()]
    frame = ModelFrame(
        table,
        required=[name for variable in required for name in variable.columns] + tree_columns,
        optional=[name for variable in [*responses, *given.values()] for name in variable.columns],
        declared=set(_columns(everything, "labels")).difference(_columns(everything, "name"), tree_columns),
        beside=arrays,
    )
    check_size(frame.size, len(parameters))
    outcomes, extra_values = read_outcomes(responses, given, optional_extras, frame, has_ends, is_ordinal)
    fixed = [variable for each in (side, *sides.values()) for variable in itertools.chain(*each.terms, each.offsets)]
    fixed += [*(variable for variable in offsets if variable.name not in arrays), *map(column_variable, tree_columns)]
    used = [*fixed, *(variable for part in side.random for variable in itertools.chain(*part.terms))]
    for name in (declared := _columns(used, "labels")):
        frame.labels(name)
    schema = Schema.of(frame, _columns(used, "name", "labels"), declared)

    def linear_design(terms: Sequence[Term], offsets: list[Variable], key: str | None = None) -> PredictorDesign:
        linear = LinearTerms.learn(terms, frame)
        parameters = linear.names if key is None else tuple(f"{key}[{name}]" for name in linear.names)
        if key in by:
            parameters = tuple(f"{key}[{level}]" for coding in linear.codings.values() for level in coding.levels or ())
        named = tuple(variable for variable in offsets if variable.name not in arrays)
        predictor = PointPredictor(linear, named, parameters, schema, _columns(fixed, "name", "labels"), tuple(table))
        return PredictorDesign(linear.matrix(frame), linear.names, total_offset(offsets, frame), predictor)

    main = linear_design(side.terms, [*offsets, *side.offsets])
    others = {key: linear_design(other.terms, list(other.offsets), key) for key, other in sides.items()}
    return Design(
        formula=formula,
        responses=outcomes,
        matrix=main.matrix,
        names=main.names,
        offset=main.offset,
        extras=extra_values,
        columns={name: np.array(column_variable(name).numbers(frame)) for name in tree_columns},
        mean=mean,
        expressions=trees,
        random=build_random_terms(side.random, frame),
        predictors={key: other for key, other in others.items() if key not in by},
        by={name: others[name] for name in by},
        factors={key: crossed_groups(grouping, frame) for key, grouping in groupings.items()},
        rows=frame.rows,
        notes=tuple(frame.notes),
        _predictor=main._predictor,
        _data=_kept_data(frame, schema, main),
        _groupings={key: (grouping, _schema_of(grouping, frame)) for key, grouping in groupings.items()},
    )


def _schema_of(grouping: Term, frame: ModelFrame) -> Schema:
    names = _columns(list(grouping), "name", "labels")
    return Schema.of(frame, names, [name for name in names if name in frame.declared])


def _columns(variables: list[Variable], *ops: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for variable in variables for name in variable.columns_as(*ops)))


def _kept_data(frame: ModelFrame, schema: Schema, main: PredictorDesign) -> dict[str, Values]:
    """A column of numbers that is a term of its own is not copied a second time."""
    held = {name: column for name, column in zip(main.names, main.matrix.T) if name in schema.columns}
    kept: dict[str, Values] = {}
    for name in schema.columns:
        values = frame.labels(name) if name in schema.declared else frame[name]
        if not isinstance(values, Categories):
            is_held = name in held and values.dtype == float and np.array_equal(held[name], values)
            kept[name] = held[name] if is_held else values.copy()
        else:
            kept[name] = values
    return kept
