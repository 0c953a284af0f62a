"""Terms as columns of numbers: for all the rows of the data, or at one point."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, as_categories
from rootstar.errors import InputError, listed
from rootstar.formula.frame import ModelFrame
from rootstar.formula.terms import Block, Term, full_rank_blocks, margins
from rootstar.formula.transforms import Basis, Declared
from rootstar.formula.variables import Variable
from rootstar.limits import MAX_CROSSED_FACTORS, MAX_PARAMETERS, check_size
from rootstar.numerics import Array, quietly


@dataclass(frozen=True)
class Coding:
    """How one variable becomes columns. `suffixes` end their names; `reduced` are those beside an intercept."""

    variable: Variable
    suffixes: tuple[str, ...] = ("",)
    reduced: tuple[str, ...] | None = None
    levels: tuple[Any, ...] | None = None
    contrasts: Array | None = None

    def names(self, reduced: bool) -> list[str]:
        return [self.variable.name + suffix for suffix in ((self.reduced or ()) if reduced else self.suffixes)]

    def columns(self, frame: ModelFrame, reduced: bool) -> list[Callable[[], Array]]:
        """A maker for each column, so that a factor with many levels never stands in memory twice."""
        value = self.variable.evaluate(frame)
        if self.levels is None:
            parts = list(value.columns.values())[reduced:] if isinstance(value, Basis) else [value]
            return [functools.partial(np.asarray, self.variable.checked(part, frame)) for part in parts]
        if not isinstance(value, Declared | Categories):
            self.variable.checked(value, frame)
        codes = self._codes(value.categories if isinstance(value, Declared) else as_categories(value))
        if reduced and self.contrasts is not None:
            return [functools.partial(column.take, codes) for column in self.contrasts.T]
        return [functools.partial(np.equal, codes, level) for level in range(reduced, len(self.levels))]

    def _codes(self, categories: Categories) -> Array:
        positions = {level: position for position, level in enumerate(self.levels or ())}
        codes = np.array([positions.get(level, -1) for level in categories.levels])[categories.codes]
        if codes.min() < 0:
            unknown = categories.levels[categories.codes[codes.argmin()]]
            raise InputError(f"{self.variable.name} has no level {unknown!r}. Its levels are {listed(positions)}.")
        return codes


def _learn_coding(variable: Variable, frame: ModelFrame) -> Coding:
    is_column = variable.tree.op == "name"
    value = frame.columns[variable.tree.value].values if is_column else variable.evaluate(frame)
    if isinstance(value, np.ndarray) and value.dtype == bool:
        # A factor, as in R. Its contrast needs no suffix, being the variable itself.
        return Coding(variable, ("[False]", "[True]"), ("",), (False, True))
    if isinstance(value, Basis):
        suffixes = tuple(f"[{label}]" for label in value.columns)
        return Coding(variable, suffixes, suffixes[1:] if value.spans_intercept else None)
    if isinstance(value, Categories):
        if value.doubt:
            raise InputError(value.doubt)
        value = Declared(variable.evaluate(frame) if is_column else value)
    return _factor_coding(variable, value) if isinstance(value, Declared) else Coding(variable)


def _factor_coding(variable: Variable, declared: Declared) -> Coding:
    if (count := len(declared.categories.observed().levels)) > MAX_PARAMETERS:
        check_size(len(declared.categories.codes), count)
    levels = declared.in_order(variable.name).observed().levels
    if len(levels) < 2:
        raise InputError(f"{variable.name} is {levels[0]!r} in every row used. Take it out of the formula.")
    suffixes = tuple(f"[{level}]" for level in levels)
    if (contrasts := declared.contrasts) is None:
        return Coding(variable, suffixes, tuple(f"[T.{level}]" for level in levels[1:]), levels)
    try:
        matrix = contrasts.get_coding_matrix(list(levels))
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot code {variable.name}, whose levels are {listed(levels)}. {error}") from None
    reduced = tuple(contrasts.get_factor_format(levels).format(name="", field=field) for field in matrix.columns)
    return Coding(variable, suffixes, reduced, levels, matrix.to_numpy(float))


@dataclass(frozen=True)
class FixedTerm:
    """A term such as `C(week):log(dose)`. The intercept is the term with no variables.

    `variables` are spelt as in `label`, and `factors` are those of them that have levels. `sources` names the data's
    columns that they use, and `columns` gives the term's positions in the design matrix.
    """

    label: str
    variables: tuple[str, ...]
    factors: tuple[str, ...]
    sources: tuple[str, ...]
    columns: tuple[int, ...]


@dataclass(frozen=True)
class LinearTerms:
    """Terms with the levels, knots and scales that they took from the data."""

    blocks: tuple[Block, ...]
    codings: dict[Variable, Coding]
    names: tuple[str, ...]
    widths: dict[Term, int]

    @classmethod
    def learn(cls, terms: Sequence[Term], frame: ModelFrame) -> LinearTerms:
        codings = {variable: _learn_coding(variable, frame) for variable in dict.fromkeys(itertools.chain(*terms))}
        _check_width(terms, codings, frame.size)
        spanning = {variable for variable in codings if codings[variable].reduced is not None}
        blocks = full_rank_blocks(terms, spanning, {variable for variable in spanning if codings[variable].levels})
        by_term = [[name for block in own for name in _block_names(block, codings)] for own in blocks]
        names = tuple(itertools.chain(*by_term))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Two coefficients would be named {repeated[0]!r}. Rename the column of that name.")
        return cls(tuple(itertools.chain(*blocks)), codings, names, dict(zip(terms, map(len, by_term))))

    @property
    def terms(self) -> tuple[FixedTerm, ...]:
        return tuple(
            FixedTerm(
                ":".join(variable.name for variable in term) or "Intercept",
                tuple(variable.name for variable in term),
                tuple(variable.name for variable in term if self.codings[variable].levels is not None),
                tuple(dict.fromkeys(name for variable in term for name in variable.columns)),
                tuple(range(end - width, end)),
            )
            for (term, width), end in zip(self.widths.items(), itertools.accumulate(self.widths.values()))
        )

    def matrix(self, frame: ModelFrame) -> Array:
        """Stored by columns, which is how frames hold them: each is then one contiguous copy."""
        matrix = np.empty((frame.size, len(self.names)), order="F")
        for name, target, (_, column) in zip(self.names, matrix.T, self.columns(frame)):
            target[:] = column
            if ":" in name and not np.isfinite(target).all():
                raise InputError(f"{name} overflows in {frame.place(int(np.argmin(np.isfinite(target))))}. Rescale it.")
        return matrix

    def columns(self, frame: ModelFrame, *without: Variable) -> Iterator[tuple[Term, Array | float]]:
        """Each column with the variables `without` set to 1, after those of them that it holds."""
        for block in self.blocks:
            others = [(variable, reduced) for variable, reduced in block if variable not in without]
            for makers in _products([self.codings[variable].columns(frame, reduced) for variable, reduced in others]):
                with quietly():
                    column = functools.reduce(np.multiply, (make() for make in makers)) if makers else 1.0
                yield tuple(variable for variable, _ in block if variable in without), column


def _block_names(block: Block, codings: dict[Variable, Coding]) -> list[str]:
    parts = [codings[variable].names(reduced) for variable, reduced in block]
    return [":".join(product) or "Intercept" for product in _products(parts)]


def _check_width(terms: Sequence[Term], codings: dict[Variable, Coding], rows: int) -> None:
    """Count the columns before any is named: a term spans each margin of its factors, and no margin counts twice."""
    widths: dict[frozenset[Variable], int] = {}
    for term in terms:
        factors = [variable for variable in term if codings[variable].reduced is not None]
        if len(factors) > MAX_CROSSED_FACTORS:
            raise InputError(
                f"A term crosses {len(factors)} factors, and the limit is {MAX_CROSSED_FACTORS}. "
                "Combine them into one column, or drop the highest interactions."
            )
        for margin in margins(term, factors):
            widths[frozenset(margin)] = math.prod(len(codings[v].reduced or codings[v].suffixes) for v in margin)
        if len(widths) > MAX_PARAMETERS:
            break
    check_size(rows, sum(widths.values()))


def _products(choices: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    """Every choice of one from each list, the first varying fastest, as in formulaic and R."""
    return (product[::-1] for product in itertools.product(*reversed(choices)))
