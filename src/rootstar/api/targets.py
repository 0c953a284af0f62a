"""Interests that are stated in terms of the data's own columns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rootstar.errors import InputError, NotAvailableError
from rootstar.formula.prediction import FREE
from rootstar.model.base import Model
from rootstar.numerics import quietly
from rootstar.numerics.expression import Node, number, solve_for
from rootstar.text import call_text

if TYPE_CHECKING:
    from rootstar.formula.design import Design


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

    def expression(self, design: Design | None, model: Model) -> Node:
        if design is None:
            raise NotAvailableError(
                f"The {self.name} needs a model with columns. Write the interest as an expression or a function of p."
            )
        predictor = design.predictor_at(self.values, self.column or None)
        if self.kind == "quantile":
            return model.quantile_of(predictor, self.number)
        if self.kind == "survival":
            return model.survival_of(predictor, self.number)
        mean = model.mean_of(predictor)
        return mean if self.kind == "mean" else self._dose(mean)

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
