"""What every target can do: become an interest, and combine with others."""

from __future__ import annotations

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.interest.base import Interest
from rootstar.numerics import quietly
from rootstar.numerics.expression import FUNCTIONS, Node, number, symbol
from rootstar.questions.averages import Averages
from rootstar.questions.interests import interest_of

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.optimum.estimate import Estimate

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_OTHER_NAMES = {"absolute": "abs", "ndtr": "normal_cdf", "ndtri": "normal_quantile"}


class Setting(NamedTuple):
    """What a target meets."""

    design: Design | None
    """None for a user's distribution that was given its covariates."""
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
        if design is None and not (fitted.model.prediction and fitted.model.prediction.columns):
            raise NotAvailableError(
                f"The {self.name} needs a model with columns. Write the interest as an expression or a function of p, "
                "or give fit_distribution its covariates as data=."
            )
        averages = Averages(fitted.model.parameters)
        node = self.expression(Setting(design, fitted, averages))
        if averages:
            interest = averages.interest(self.name, node, fitted.finite_start[0][0])
        else:
            interest = interest_of(self.name, node, fitted)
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
