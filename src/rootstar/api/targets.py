"""Interests that are stated in terms of the data's own columns."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rootstar.errors import InputError, NotAvailableError
from rootstar.formula.prediction import FREE
from rootstar.model.base import Model, Prediction
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, number, solve_for
from rootstar.text import call_text

if TYPE_CHECKING:
    from rootstar.formula.design import Design


_LACKS = dict.fromkeys(("mean", "dose"), "a mean that rootstar knows")
_LACKS |= {"quantile": "quantiles in closed form", "survival": "survival probabilities in closed form"}


@dataclass(frozen=True, repr=False)
class Target:
    """A quantity that becomes an expression in the parameters once it meets a fit."""

    kind: str
    values: Mapping[str, Any]
    number: float = 0.0
    column: str = ""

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
            return call_text("rs.effective_dose", self.number, self.column, at=self.values or None)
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
        where = ", ".join(f"{column} = {value}" for column, value in self.values.items())
        return f"{what} at {where}" if where else what

    def expression(self, design: Design | None, model: Model, theta: Array) -> Node:
        """`theta` is the estimate."""
        if design is None:
            raise NotAvailableError(
                f"The {self.name} needs a model with columns. Write the interest as an expression or a function of p."
            )
        prediction, row = model.prediction or Prediction(lambda row: None), functools.partial(self._predictor, design)
        if self.kind in ("quantile", "survival"):
            feature = getattr(prediction, self.kind)(row, self.number)
        else:
            feature = prediction.mean(row)
        if feature is None:
            raise NotAvailableError(
                f"This model ({model.description}) lacks {_LACKS[self.kind]}. "
                "Write the interest as an expression or a function."
            )
        if self.kind in ("mean", "dose"):
            _check_exists(prediction.mean(lambda key: number(0.5) if key == "mean" else row(key)), model, theta)
        return self._dose(feature) if self.kind == "dose" else feature

    def _predictor(self, design: Design, key: str) -> Node:
        if key == "mean":
            return design.predictor_at(self.values, self.column or None)
        return design.predictor_at(self.values, key=key)

    def _dose(self, mean: Node) -> Node:
        dose = solve_for(FREE, mean, number(self.number))
        if dose is None:
            raise NotAvailableError(
                f"The mean cannot be solved for {self.column!r}, which must stand in it once. "
                "Write the effective dose as an expression or a function of p."
            )
        if not _is_finite(dose):
            raise InputError(f"The mean cannot reach {self.number:g}. For a probability, write 0.5 for the ED50.")
        return dose


def _check_exists(mean: Node | None, model: Model, theta: Array) -> None:
    """A tail can be so heavy that there is no mean, wherever the predictor lies."""
    assert mean is not None
    with quietly():
        estimates = dict(zip(model.parameters.names, model.parameters.natural(theta)))
        if not math.isnan(mean.evaluate(estimates)):
            return
    where = ", ".join(f"{name} = {estimates[name]:.3g}" for name in sorted(mean.names))
    raise NotAvailableError(
        f"At the estimates ({where}) the tail is so heavy that the mean is infinite. "
        "Ask about a quantile, with rs.quantile_at."
    )


def _is_finite(node: Node) -> bool:
    """Whether every part of an expression that holds no parameter is a finite number."""
    with quietly():
        return all(map(_is_finite, node.children)) if node.names else math.isfinite(node.evaluate({}))


def mean_at(values: Mapping[str, Any] | None = None) -> Target:
    """The mean response (for a binomial, the probability) where the data's columns take these values."""
    return Target("mean", {} if values is None else values)


def quantile_at(probability: float, values: Mapping[str, Any] | None = None) -> Target:
    """A quantile of the response where the data's columns take these values: 0.1 gives the B10 life."""
    return Target("quantile", {} if values is None else values, probability)


def survival_at(time: float, values: Mapping[str, Any] | None = None) -> Target:
    """The probability that the response exceeds `time` where the data's columns take these values."""
    return Target("survival", {} if values is None else values, time)


def effective_dose(mean: float, column: str, at: Mapping[str, Any] | None = None) -> Target:
    """The value of `column` that gives this mean (0.5 for an ED50), with any other columns as in `at`."""
    return Target("dose", {} if at is None else at, mean, str(column))
