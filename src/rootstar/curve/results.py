"""Confidence sets and tests, as users see them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import MIN_EMIN, Context, Decimal
from typing import Any

from rootstar.errors import check_choice, check_level
from rootstar.numerics import normal
from rootstar.text import Readable, bullets, digits

SIDES = ("both", "lower", "upper")
ALTERNATIVES = ("two-sided", "greater", "less")


def score_range(level: float, side: str = "both") -> tuple[float, float]:
    """The lowest and highest normal score inside a confidence set."""
    check_level(level)
    check_choice("side", side, SIDES)
    size = -normal.quantile((1 - level) / 2 if side == "both" else 1 - level)
    return -math.inf if side == "lower" else -size, math.inf if side == "upper" else size


@dataclass(frozen=True, repr=False)
class ConfidenceSet(Readable):
    """The values that a test does not reject. It unpacks as `lower, upper`, and supports `value in limits`."""

    pieces: tuple[tuple[float, float], ...]
    """Sorted (low, high) pairs, whose ends may be infinite."""
    level: float
    method: str
    notes: tuple[str, ...] = ()
    name: str = "the interest"
    side: str = "both"

    @property
    def heading(self) -> str:
        """Such as `95% limits` or `90% lower limit`."""
        return f"{100 * self.level:g}% {'limits' if self.side == 'both' else f'{self.side} limit'}"

    @property
    def lower(self) -> float:
        return self.pieces[0][0]

    @property
    def upper(self) -> float:
        return self.pieces[-1][1]

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))

    def __contains__(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self.pieces)

    @property
    def text(self) -> str:
        """The pieces alone, such as `(-inf, -31.78) and (3.899, inf)`."""
        return " and ".join(f"({digits(low, high - low)}, {digits(high, high - low)})" for low, high in self.pieces)

    def as_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("lower", "upper", "pieces", "method", "notes")}

    def __str__(self) -> str:
        return f"{self.heading} for {self.name} ({self.method}): {self.text}{bullets(self.notes)}"


@dataclass(frozen=True, repr=False)
class TestResult(Readable):
    """A test of one value of the interest. `statistic` is a normal score that falls as the value rises."""

    __test__ = False

    value: float
    statistic: float
    alternative: str
    method: str
    notes: tuple[str, ...] = ()
    name: str = "the interest"

    @property
    def log_pvalue(self) -> float:
        if self.alternative == "two-sided":
            return min(math.log(2) + normal.log_cdf(-abs(self.statistic)), 0.0)
        return normal.log_cdf(-self.statistic if self.alternative == "greater" else self.statistic)

    @property
    def pvalue(self) -> float:
        return math.exp(self.log_pvalue)

    @property
    def pvalue_text(self) -> str:
        tiny = -math.inf < self.log_pvalue < -700
        return f"{Decimal(self.log_pvalue).exp(Context(Emin=MIN_EMIN)):.3g}" if tiny else f"{self.pvalue:.3g}"

    def __str__(self) -> str:
        return (
            f"Test of {self.name} = {self.value:g} ({self.method}, {self.alternative}): "
            f"statistic {self.statistic:.4g}, p = {self.pvalue_text}{bullets(self.notes)}"
        )
