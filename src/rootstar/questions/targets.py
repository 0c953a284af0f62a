"""Interests that are stated in terms of the data's own columns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.data.columns import tidy
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.new_rows import coded
from rootstar.interest import dose
from rootstar.model.base import Prediction, Row
from rootstar.numerics import quietly
from rootstar.numerics.expression import Node, number
from rootstar.questions.arithmetic import Setting, Target
from rootstar.questions.rows import any_row, at_row, by_column, row_weights
from rootstar.text import call_text

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.optimum.estimate import Estimate

_LACKS = dict.fromkeys(("mean", "dose"), "a mean that rootstar knows")
_LACKS |= {"quantile": "quantiles in closed form", "survival": "survival probabilities in closed form"}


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
            own = {**self.values, self.column: value}
            fixed = _merged(setting.fixed or {}, own if setting.design is None else by_column(setting.design, own))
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
    category: Any = None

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
        first = {"mean": [], "probability": [self.category]}.get(self.kind, [self.number])
        return call_text(f"rs.{self.kind}_at", *first, self.values)

    @property
    def name(self) -> str:
        what = {
            "mean": "mean",
            "quantile": f"{self.number:g} quantile",
            "survival": f"survival past {self.number:g}",
            "probability": f"probability of {self.category}",
            "dose": f"ED{100 * self.number:g} of {self.column}"
            if 0 < self.number < 1
            else f"{self.column} for a mean of {self.number:g}",
        }[self.kind]
        return "relative " * self.relative + what + _where(self.values)

    def expression(self, setting: Setting) -> Node:
        design, model, values = setting.design, setting.fitted.model, _merged(setting.fixed or {}, self.values)
        if design is None:
            from rootstar.questions.written import written_feature

            return written_feature(setting, self.kind, self.number, values)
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
        return self._dose(feature, design, setting.fitted) if self.kind == "dose" else feature

    def in_any_row(self, design: Design, fitted: Estimate) -> Node:
        """With names standing for what differs between the rows of this design."""
        parameters = fitted.model.parameters
        row = any_row(design, parameters)
        if self.kind == "mean":
            _check_exists(at_row(self._feature(_at_ordinary_mean(row), fitted), design, parameters, 0), fitted)
        return self._feature(row, fitted)

    def _feature(self, row: Row, fitted: Estimate) -> Node:
        prediction = fitted.model.prediction or Prediction(lambda row: None)
        if self.kind == "probability":
            return _probability(prediction, row, self.category, fitted.is_infinite[0])
        if prediction.within is not None:
            raise NotAvailableError(
                f"{prediction.within}= leaves the level of each stratum unknown, so there is no {self.name}. Use "
                "pairwise for odds or rate ratios, or write the strata as a factor or a random term."
            )
        has_number = self.kind in ("quantile", "survival")
        feature = getattr(prediction, self.kind)(row, self.number) if has_number else prediction.mean(row)
        if feature is None:
            raise NotAvailableError(
                f"This model ({fitted.model.description}) lacks {_LACKS[self.kind]}. "
                "Write the interest as an expression or a function."
            )
        return feature

    def _dose(self, mean: Node, design: Design, fitted: Estimate) -> Node:
        parameters, doses = fitted.model.parameters, design.data[tidy(self.column)]
        estimates = dict(zip(parameters.names, parameters.natural(fitted.best.theta[0]).tolist()))
        return dose.effective_dose(mean, self.number, self.relative, estimates, doses)


def _probability(prediction: Prediction, row: Row, category: Any, is_separated: bool) -> Node:
    if not prediction.categories:
        raise NotAvailableError('rs.probability_at is for family="ordinal". For a binomial, rs.mean_at is the chance.')
    rank, scores = coded("the response", [category], (*prediction.categories,)).codes[0], prediction.categories.values()
    above = [prediction.survival(row, score) or number(0) for score in [*scores][:-1]]
    if rank in (0, len(above)):
        return above[-1] if rank else number(1) - above[0]
    some, fewer = above[rank - 1 : rank + 1]
    if is_separated:
        return some - fewer
    # By way of its log odds, which are near to linear in either tail and have no end for a search to overshoot.
    logs = some.apply("log") + (number(1) - fewer / some).apply("log") - (number(1) - some + fewer).apply("log")
    return logs.apply("expit")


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


def probability_at(category: Any, values: Mapping[str, Any] | None = None) -> Target:
    """The probability of one category of an ordinal response where the data's columns take these values."""
    return Feature("probability", {} if values is None else values, category=category)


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
