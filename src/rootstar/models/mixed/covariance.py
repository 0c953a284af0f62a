"""The covariance of normal responses, as one expression in their parameters and in fixed matrices.

The response is measured in `unit`s, and each random effect's column in its root mean square.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from rootstar.formula.random_terms import RandomTerm
from rootstar.model.parameters import POSITIVE, WORKING, Role
from rootstar.models.mixed.variances import from_variance
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number, solve_for, symbol

# A correlation has no effect once an sd is 0. This trace keeps its sign alive, so that the sd can leave 0 either way.
_TRACE = 1e-7
# Keeps the slope of sqrt(1 - correlation**2) finite at a correlation of 1.
_ROUNDING = 1e-8


class Kind(Enum):
    """What an entry of theta holds."""

    LOG_SIGMA = auto()
    VARIANCE = auto()
    SD = auto()
    CORRELATION = auto()
    SERIAL = auto()


@dataclass(frozen=True)
class Component:
    name: str
    kind: Kind
    transform: Node = WORKING

    @property
    def role(self) -> Role:
        if self.kind in (Kind.VARIANCE, Kind.SD):
            return Role.VARIANCE
        return Role.SCALE if self.kind is Kind.LOG_SIGMA else Role.CORRELATION


def effect_key(term: int, first: int, second: int) -> str:
    """The name of the matrix that multiplies the covariance of two of a term's effects."""
    return f"effects {term} {first} {second}"


@dataclass(frozen=True, eq=False)
class PooledTerm(RandomTerm):
    """Each row of `matrix` has been multiplied by the root of its count. The counts add up to `nobs`."""

    nobs: float = 0.0


def effect_scales(term: RandomTerm) -> Array:
    return np.sqrt((term.matrix**2).sum(0) / (term.nobs if isinstance(term, PooledTerm) else len(term.matrix)))


def gap_key(lag: int) -> str:
    return f"gap {lag}"


def _geometric_sum(ratio: Node, count: int) -> Node:
    """1 + ratio + ... to `count` terms, by halving, so that the expression is short and divides by nothing."""
    if count % 2 == 0:
        return (ratio ** (count // 2) + 1) * _geometric_sum(ratio, count // 2)
    return ratio * _geometric_sum(ratio, count - 1) + 1 if count > 1 else number(1)


def _chain_pattern(working: Node, lags: Array) -> Node:
    """1 +- rho**lag: the line through its values at rho = 1 and -1, and a multiple of 1 - rho**2."""
    rho, up, down = working.apply("tanh"), (working * 2).apply("expit"), (working * -2).apply("expit")
    pattern = up * symbol("at one") + down * symbol("at minus one")
    for lag in np.unique(lags[lags > 1]).tolist():
        pattern -= up * down * 4 * rho ** (lag % 2) * _geometric_sum(rho**2, lag // 2) * symbol(gap_key(lag))
    return pattern


class Covariance:
    """`lags` is None unless the errors are AR(1). Then it holds the steps between neighbouring rows."""

    def __init__(self, terms: Sequence[RandomTerm], unit: float, is_known: bool, lags: Array | None) -> None:
        self.components: list[Component] = []
        self._unit = unit
        self._scales = [effect_scales(term) for term in terms]
        errors, own = self._errors(is_known, lags, bool(terms))
        effects = [self._effects(index, term) for index, term in enumerate(terms)]
        self._total, self._of_one_row = sum(effects, errors), sum(effects, own)
        self._variables = [f"theta {index}" for index in range(len(self.components))]
        self.matrix_names = sorted(self._total.names - set(self._variables))

    @functools.cached_property
    def _derivatives(self) -> Any:
        from rootstar.numerics.symbolic import Derivatives

        return Derivatives(self._total, self._variables)

    def _add(self, name: str, kind: Kind, transform: Node = WORKING) -> Node:
        self.components.append(Component(name, kind, transform))
        return symbol(f"theta {len(self.components) - 1}")

    def _errors(self, is_known: bool, lags: Array | None, is_grouped: bool) -> tuple[Node, Node]:
        """Their covariance, and the variance of one new error beyond any that is known."""
        identity = symbol("identity")
        if is_known:
            variance = self._add("tau", Kind.VARIANCE, from_variance(self._unit**2))
            return symbol("known") + variance * identity, variance
        variance = (self._add("sigma", Kind.LOG_SIGMA, POSITIVE * self._unit) * 2).apply("exp")
        if lags is None:
            return variance * identity, variance
        working = self._add("rho", Kind.SERIAL, WORKING.apply("tanh"))
        if not is_grouped:
            return variance * _chain_pattern(working, lags), variance
        rho = working.apply("tanh")
        # With lags below 2 written out, no derivative is 0 * inf at rho = 0.
        return variance * (identity + rho * symbol("next") + rho ** symbol("lag") * symbol("later")), variance

    def _effects(self, index: int, term: RandomTerm) -> Node:
        names = [f"sd_{term.group}" + f"[{name}]" * (name != "Intercept") for name in term.names]
        units = (self._unit / effect_scales(term)).tolist()
        if len(names) == 1:
            return self._add(names[0], Kind.VARIANCE, from_variance(units[0] ** 2)) * symbol(effect_key(index, 0, 0))
        sds = [self._add(name, Kind.SD, WORKING * unit) + _TRACE for name, unit in zip(names, units)]
        parts = [sd**2 * symbol(effect_key(index, own, own)) for own, sd in enumerate(sds)]
        for (first, second), correlation in self._correlations(term).items():
            parts.append(sds[first] * sds[second] * correlation * symbol(effect_key(index, first, second)))
        return Node("+", tuple(parts))

    def _correlations(self, term: RandomTerm) -> dict[tuple[int, int], Node]:
        """From those with the first effect, and partial ones given earlier effects. Any values of these are valid."""
        partial = {}
        for pair in combinations(range(len(term.names)), 2):
            effects = ",".join(term.names[effect] for effect in pair if term.names[effect] != "Intercept")
            partial[pair] = self._add(f"{'pcor' if pair[0] else 'cor'}_{term.group}[{effects}]", Kind.CORRELATION)
        correlations = {}
        for (first, second), value in partial.items():
            for given in reversed(range(first)):
                left, right = partial[given, first], partial[given, second]
                room = (number(1 + _ROUNDING) - left**2) * (number(1 + _ROUNDING) - right**2)
                value = left * right + value * room.apply("sqrt")
            correlations[first, second] = value
        return correlations

    def of_new_row(self, names: Sequence[str], rows: Sequence[Array]) -> Node:
        """The variance in a new group, given one row of each term's matrix. `names` end with the components' own."""
        values: dict[str, Any] = {
            variable: solve_for(WORKING.value, part.transform, symbol(name))
            for variable, part, name in zip(self._variables, self.components, names[-len(self.components) :])
        }
        for index, row in enumerate(map(np.divide, rows, self._scales)):
            for first, second in combinations_with_replacement(range(len(row)), 2):
                values[effect_key(index, first, second)] = number(row[first] * row[second] * (1 + (first != second)))
        return self._of_one_row.substitute(values) * self._unit**2

    def indices(self, *kinds: Kind) -> list[int]:
        return [index for index, component in enumerate(self.components) if component.kind in kinds]

    def _values(self, working: Array, matrices: dict[str, Array]) -> dict[str, Array]:
        return matrices | dict(zip(self._variables, working.T[:, :, None, None, None]))

    def value(self, working: Array, matrices: dict[str, Array]) -> Array:
        """(m, blocks or 1, size, size)"""
        return self._derivatives.value(self._values(working, matrices))

    def jet(self, working: Array, matrices: dict[str, Array]) -> tuple[Array, Array, dict[tuple[int, int], Array]]:
        """The value, its derivatives along a new second axis, and the lower triangle of its second derivatives."""
        value, first, second = self._derivatives(self._values(working, matrices))
        return value, _stacked(value, first), second

    def slopes(self, working: Array, matrices: dict[str, Array]) -> tuple[Array, Array]:
        """As `jet`, without the second derivatives."""
        value, first = self._derivatives.gradient(self._values(working, matrices))
        return value, _stacked(value, first)


def _stacked(value: Array, entries: list[Array]) -> Array:
    stack = np.empty((len(value), len(entries), *value.shape[1:]))
    for index, entry in enumerate(entries):
        stack[:, index] = entry
    return stack
