"""Interests that are stated in terms of the data's own columns, and arithmetic on them."""

from __future__ import annotations

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rootstar.data.columns import tidy
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.interest import dose
from rootstar.interest.base import Interest
from rootstar.interest.build import build_interest
from rootstar.model.base import Prediction, Row
from rootstar.numerics import quietly
from rootstar.numerics.expression import FUNCTIONS, Node, number, symbol
from rootstar.questions.averages import Averages
from rootstar.questions.rows import any_row, at_row, by_column, row_weights
from rootstar.text import call_text

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.optimum.estimate import Estimate

_LACKS = dict.fromkeys(("mean", "dose"), "a mean that rootstar knows")
_LACKS |= {"quantile": "quantiles in closed form", "survival": "survival probabilities in closed form"}
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_OTHER_NAMES = {"absolute": "abs", "ndtr": "normal_cdf", "ndtri": "normal_quantile"}


class Setting(NamedTuple):
    """What a target meets."""

    design: Design
    fitted: Estimate
    averages: Averages
    fixed: Mapping[str, Any] | None = None
    """Within a comparison, the columns that it sets. The others are averaged over."""


class Target(ABC):
    """A quantity that becomes an expression in the parameters once it meets a fit.

    Targets combine with each other and with numbers, by `+ - * / **` and by NumPy's functions.
    """

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def expression(self, setting: Setting) -> Node: ...

    @property
    def null(self) -> float | None:
        """The value that means no effect, where there is one."""
        return None

    def interest(self, design: Design | None, fitted: Estimate) -> Interest:
        if design is None:
            raise NotAvailableError(
                f"The {self.name} needs a model with columns. Write the interest as an expression or a function of p."
            )
        averages, ((theta,), (covariance,)) = Averages(fitted.model.parameters), fitted.finite_start
        node = self.expression(Setting(design, fitted, averages))
        if averages:
            interest = averages.interest(self.name, node, theta)
        else:
            interest = build_interest(self.name, node, fitted.model, theta, np.sqrt(covariance.diagonal()))
        if self.null is None:
            return interest
        null = float(interest.position_of(self.null))
        return dataclasses.replace(interest, null=null if math.isfinite(null) else None)

    def __array_ufunc__(self, function: np.ufunc, how: str, *operands: Any, **options: Any) -> Target:
        name = function.__name__
        if how == "__call__" and not options:
            if name in _SIGNS:
                return _combined(_SIGNS[name], *operands)
            if name in ("negative", "square", "reciprocal"):
                return {"negative": -self, "square": self**2, "reciprocal": 1 / self}[name]
            if _OTHER_NAMES.get(name, name) in FUNCTIONS:
                return Combined(_OTHER_NAMES.get(name, name), (self,))
        raise InputError(f"A target cannot go through {name}. It can go through + - * / ** and {listed(FUNCTIONS)}.")

    def __add__(self, other: Target | float) -> Target:
        return _combined("+", self, other)

    def __radd__(self, other: float) -> Target:
        return _combined("+", other, self)

    def __sub__(self, other: Target | float) -> Target:
        return _combined("-", self, other)

    def __rsub__(self, other: float) -> Target:
        return _combined("-", other, self)

    def __mul__(self, other: Target | float) -> Target:
        return _combined("*", self, other)

    def __rmul__(self, other: float) -> Target:
        return _combined("*", other, self)

    def __truediv__(self, other: Target | float) -> Target:
        return _combined("/", self, other)

    def __rtruediv__(self, other: float) -> Target:
        return _combined("/", other, self)

    def __pow__(self, other: Target | float) -> Target:
        return _combined("**", self, other)

    def __rpow__(self, other: float) -> Target:
        return _combined("**", other, self)

    def __neg__(self) -> Target:
        return _combined("*", -1, self)


def _combined(sign: str, *operands: Any) -> Target:
    for operand in operands:
        if not (isinstance(operand, Target) or (isinstance(operand, numbers.Real) and math.isfinite(operand))):
            raise InputError(f"A target combines with other targets and with finite numbers, not with {operand!r}.")
    return Combined(sign, tuple(part if isinstance(part, Target) else float(part) for part in operands))


@dataclass(frozen=True, repr=False)
class Combined(Target):
    operation: str
    operands: tuple[Target | float, ...]

    def _applied(self, first: Node, second: Node | None = None) -> Node:
        if second is None:
            return first.apply(self.operation)
        return first - second if self.operation == "-" else Node(self.operation, (first, second))

    def expression(self, setting: Setting) -> Node:
        return self._applied(*(x.expression(setting) if isinstance(x, Target) else number(x) for x in self.operands))

    @property
    def null(self) -> float | None:
        """It follows from those of the parts. Failing that, a difference or a ratio of two targets compares them."""
        nulls = [part.null if isinstance(part, Target) else part for part in self.operands]
        if None not in nulls:
            with quietly():
                value = self._applied(*map(symbol, "ab"[: len(nulls)])).evaluate(dict(zip("ab", np.array(nulls))))
            if not math.isnan(value):
                return float(value) + 0.0
        is_pair = all(isinstance(part, Target) for part in self.operands)
        return {"-": 0.0, "/": 1.0}.get(self.operation) if is_pair else None

    @property
    def name(self) -> str:
        parts = [f"({part.name})" if isinstance(part, Target) else f"{part:g}" for part in self.operands]
        return f" {self.operation} ".join(parts) if len(parts) > 1 else self.operation + parts[0]

    def __repr__(self) -> str:
        if len(self.operands) > 1:
            return f"({f' {self.operation} '.join(map(repr, self.operands))})"
        name = next((own for own, usual in _OTHER_NAMES.items() if usual == self.operation), self.operation)
        return f"{'np' if hasattr(np, name) else 'scipy.special'}.{name}({self.operands[0]!r})"


@dataclass(frozen=True, repr=False)
class Contrast(Target):
    """A target with one column set to `first`, against the same with it set to `second`."""

    kind: str
    column: str
    first: Any
    second: Any
    values: Mapping[str, Any]
    of: Target | None

    def __post_init__(self) -> None:
        if not isinstance(self.of, Target | None):
            raise InputError(f"of= takes a target, such as rs.quantile_at(0.5), not {self.of!r}.")
        if not isinstance(self.values, Mapping):
            raise InputError(f"at= takes a value for each column, as in {{'dose': 4}}, not {self.values!r}.")
        if self.column in self.values or str(self.first) == str(self.second):
            raise InputError(f"A {self.kind} needs two different values of {self.column!r}, and none for it in at=.")

    @property
    def null(self) -> float:
        return float(self.kind == "ratio")

    @property
    def name(self) -> str:
        what = f"{self.kind} {'in' if self.kind == 'difference' else 'of'} {(self.of or mean_at()).name}"
        return f"{what} for {self.column} = {self.first} against {self.second}{_where(self.values)}"

    def __repr__(self) -> str:
        call = call_text(f"rs.{self.kind}", self.column, self.first, self.second, at=dict(self.values) or None)
        return call if self.of is None else f"{call[:-1]}, of={self.of!r})"

    def expression(self, setting: Setting) -> Node:
        def at(value: Any) -> Node:
            fixed = _merged(setting.fixed or {}, by_column(setting.design, {**self.values, self.column: value}))
            return (self.of or mean_at()).expression(setting._replace(fixed=fixed))

        return at(self.first) / at(self.second) if self.kind == "ratio" else at(self.first) - at(self.second)


def _merged(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> dict[str, Any]:
    if twice := [name for name in inner if name in outer]:
        raise InputError(f"{listed(twice)} is set both by a comparison and by the target in its of=. Keep one.")
    return {**outer, **inner}


def _where(values: Mapping[str, Any]) -> str:
    return f" at {', '.join(f'{column} = {value}' for column, value in values.items())}" if values else ""


@dataclass(frozen=True, repr=False)
class Feature(Target):
    """A feature of the response where the columns take some values, or the dose that gives a mean."""

    kind: str
    values: Mapping[str, Any]
    number: float = 0.0
    column: str = ""
    relative: bool = False

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "values", dict(self.values))
            object.__setattr__(self, "number", float(self.number))
        except (OverflowError, TypeError, ValueError):
            raise InputError(
                f"The {self.kind} needs a number first, and then the columns by name, not {self.number!r} and "
                f"{self.column or self.values!r}."
            ) from None
        if self.kind == "quantile" and not 0 < self.number < 1:
            raise InputError(
                f"A quantile's probability must lie between 0 and 1: write 0.1 for B10, not {self.number:g}."
            )

    def __repr__(self) -> str:
        if self.kind == "dose":
            return call_text(
                "rs.effective_dose", self.number, self.column, at=self.values or None, relative=self.relative or None
            )
        return call_text(f"rs.{self.kind}_at", *[self.number] * (self.kind != "mean"), self.values)

    @property
    def name(self) -> str:
        what = {
            "mean": "mean",
            "quantile": f"{self.number:g} quantile",
            "survival": f"survival past {self.number:g}",
            "dose": f"ED{100 * self.number:g} of {self.column}"
            if 0 < self.number < 1
            else f"{self.column} for a mean of {self.number:g}",
        }[self.kind]
        return "relative " * self.relative + what + _where(self.values)

    def expression(self, setting: Setting) -> Node:
        design, model, values = setting.design, setting.fitted.model, _merged(setting.fixed or {}, self.values)
        if setting.fixed is not None and self.kind != "dose":
            rows = design.at(design.data | by_column(design, values))
            shares = row_weights(design, model.is_discrete)
            node = self.in_any_row(rows, setting.fitted)
            return setting.averages.of(node, rows, shares if rows.nobs > 1 else np.ones(1))

        def row(key: str) -> Node:
            return (
                design.predictor_at(values, self.column or None)
                if key == "mean"
                else design.predictor_at(values, key=key)
            )

        feature = self._feature(row, setting.fitted)
        if self.kind in ("mean", "dose"):
            _check_exists(self._feature(_at_ordinary_mean(row), setting.fitted), setting.fitted)
        return self._dose(feature, setting) if self.kind == "dose" else feature

    def in_any_row(self, design: Design, fitted: Estimate) -> Node:
        """With names standing for what differs between the rows of this design."""
        parameters = fitted.model.parameters
        row = any_row(design, parameters)
        if self.kind == "mean":
            _check_exists(at_row(self._feature(_at_ordinary_mean(row), fitted), design, parameters, 0), fitted)
        return self._feature(row, fitted)

    def _feature(self, row: Row, fitted: Estimate) -> Node:
        prediction = fitted.model.prediction or Prediction(lambda row: None)
        has_number = self.kind in ("quantile", "survival")
        feature = getattr(prediction, self.kind)(row, self.number) if has_number else prediction.mean(row)
        if feature is None:
            raise NotAvailableError(
                f"This model ({fitted.model.description}) lacks {_LACKS[self.kind]}. "
                "Write the interest as an expression or a function."
            )
        return feature

    def _dose(self, mean: Node, setting: Setting) -> Node:
        parameters, doses = setting.fitted.model.parameters, setting.design.data[tidy(self.column)]
        estimates = dict(zip(parameters.names, parameters.natural(setting.fitted.best.theta[0]).tolist()))
        return dose.effective_dose(mean, self.number, self.relative, estimates, doses)


def _at_ordinary_mean(row: Row) -> Row:
    return lambda key: number(0.5) if key == "mean" else row(key)


def _check_exists(mean: Node, fitted: Estimate) -> None:
    """A tail can be so heavy that there is no mean, wherever the predictor lies."""
    parameters = fitted.model.parameters
    with quietly():
        estimates = dict(zip(parameters.names, parameters.natural(fitted.best.theta[0])))
        if not math.isnan(mean.evaluate(estimates)):
            return
    where = ", ".join(f"{name} = {estimates[name]:.3g}" for name in sorted(mean.names))
    raise NotAvailableError(
        f"At the estimates ({where}) the tail is so heavy that the mean is infinite. "
        "Ask about a quantile, with rs.quantile_at."
    )


def mean_at(values: Mapping[str, Any] | None = None) -> Target:
    """The mean response (for a binomial, the probability) where the data's columns take these values."""
    return Feature("mean", {} if values is None else values)


def quantile_at(probability: float, values: Mapping[str, Any] | None = None) -> Target:
    """A quantile of the response where the data's columns take these values: 0.1 gives the B10 life."""
    return Feature("quantile", {} if values is None else values, probability)


def survival_at(time: float, values: Mapping[str, Any] | None = None) -> Target:
    """The probability that the response exceeds `time` where the data's columns take these values."""
    return Feature("survival", {} if values is None else values, time)


def effective_dose(mean: float, column: str, at: Mapping[str, Any] | None = None, *, relative: bool = False) -> Target:
    """The value of `column` that gives this mean (0.5 for an ED50), with any other columns as in `at`.

    With `relative`, `mean` is a share of the way from the mean at dose 0 to its far limit: 0.1 for a benchmark dose.
    """
    return Feature("dose", {} if at is None else at, mean, str(column), bool(relative))


def difference(column: str, a: Any, b: Any, at: Mapping[str, Any] | None = None, of: Target | None = None) -> Target:
    """The mean response with `column` set to `a`, less that with it set to `b`, each averaged over the data's rows.

    `at` fixes other columns. `of` compares another target, such as `rs.survival_at(12)` or an effective dose.
    """
    return Contrast("difference", str(column), a, b, {} if at is None else at, of)


def ratio(column: str, a: Any, b: Any, at: Mapping[str, Any] | None = None, of: Target | None = None) -> Target:
    """As `difference`, but the first over the second: a risk ratio, or with `of` a relative potency."""
    return Contrast("ratio", str(column), a, b, {} if at is None else at, of)
