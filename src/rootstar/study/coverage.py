"""The result of a coverage study, as users see it."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rootstar.study.truths import setting_text
from rootstar.text import Tabular, digits

if TYPE_CHECKING:
    import pandas as pd

RATES = ("coverage", "too_high", "too_low")


class CoverageRow(NamedTuple):
    """One method or prior at one true value. Its rates are None if it answered no replicate."""

    name: str
    method: str
    truth: float
    at: dict[str, float]
    coverage: float | None
    too_high: float | None
    too_low: float | None
    replicates: int
    exact: bool
    """Whether every outcome was enumerated. Counts are then those expected in `replicates`."""
    causes: dict[str, float]
    """The number of replicates with no answer, by cause."""
    formulas: dict[str, float]
    """The share of the answers that each formula gave."""
    note: str

    @property
    def unanswered(self) -> int:
        return round(sum(self.causes.values()))

    def error(self, rate: float | None) -> float | None:
        """The Monte Carlo standard error of one of the rates."""
        if rate is None:
            return None
        return 0.0 if self.exact else math.sqrt(rate * (1 - rate) / (self.replicates - self.unanswered))


@dataclass(frozen=True, repr=False)
class Coverage(Tabular):
    """How often limits hold the true value, and on which side they miss it."""

    name: str
    level: float
    side: str
    rows: tuple[CoverageRow, ...]
    interrupted: bool = False

    @property
    def nominal(self) -> dict[str, float]:
        """The rates of perfect limits."""
        miss = (1 - self.level) / (2 if self.side == "both" else 1)
        return dict(zip(RATES, (self.level, miss * (self.side != "upper"), miss * (self.side != "lower"))))

    @property
    def is_grid(self) -> bool:
        return len({row.name for row in self.rows}) < len(self.rows)

    @property
    def varied(self) -> list[str]:
        """The stated parameters that differ between the true values of a grid."""
        names = dict.fromkeys(name for row in self.rows for name in row.at)
        return [name for name in names if len({row.at.get(name) for row in self.rows}) > 1]

    @property
    def table(self) -> pd.DataFrame:
        """Indexed by method or prior. On a grid each has a row for every true value.

        `too_high` is the share of the answered replicates whose set lies above the truth, and `too_low` below it.
        """
        import pandas as pd

        varied = self.varied
        records = [
            {rate: getattr(row, rate) for rate in RATES}
            | {f"{rate}_error": row.error(getattr(row, rate)) for rate in RATES}
            | {key: getattr(row, key) for key in ("unanswered", "replicates", "exact", "method", "truth")}
            | {f"true_{name}": row.at.get(name) for name in varied}
            for row in self.rows
        ]
        return pd.DataFrame(records, index=pd.Index([row.name for row in self.rows], name="procedure"))

    @property
    def notes(self) -> tuple[str, ...]:
        """How the figures were made, which remedies were used, and why any replicate has no answer."""
        notes = ["The study was interrupted. These are the replicates that were done."] * self.interrupted
        for name in dict.fromkeys(row.name for row in self.rows):
            notes += _notes_on(name, [row for row in self.rows if row.name == name])
        if any(row.exact and row.unanswered for row in self.rows):
            notes.append(f"For an enumeration, counts are those expected in {self.rows[0].replicates:,} replicates.")
        return tuple(notes)

    @property
    def subject(self) -> str:
        kind = "limits" if self.side == "both" else f"{self.side} limits"
        return f"Coverage of {100 * self.level:g}% {kind} for {self.name}"

    @property
    def title(self) -> str:
        truth = "" if self.is_grid else f", whose true value is {digits(self.rows[0].truth)}"
        sources = dict.fromkeys(
            "exact, from every possible outcome" if row.exact else f"{row.replicates:,} replicates" for row in self.rows
        )
        varied = self.varied
        fixed = setting_text({name: value for name, value in self.rows[0].at.items() if name not in varied})
        return f"{self.subject}{truth} ({' or '.join(sources)})" + f"\nat {fixed}" * bool(fixed)

    @property
    def cells(self) -> list[list[str]]:
        """The table as text, headings first. Rates are percentages, with any Monte Carlo errors in brackets."""
        varied, is_grid = self.varied, self.is_grid

        def where(row: CoverageRow) -> list[str]:
            stated = [digits(row.at[name]) if name in row.at else "" for name in varied if name != self.name]
            return [digits(row.truth), *stated] * is_grid

        places = ["truth", *(name for name in varied if name != self.name)] * is_grid
        return [["", *places, "coverage %", "too high %", "too low %", "unanswered"]] + [
            [row.name, *where(row), *(_percent(row, rate) for rate in RATES), f"{row.unanswered:,}"]
            for row in self.rows
        ]

    def plot(self, ax: Any = None) -> Any:
        """Each tail's misses beside the nominal rate; for a grid, coverage against the truth. Returns the Axes."""
        from rootstar.study.figures import plot_grid, plot_tails

        return (plot_grid if self.is_grid else plot_tails)(self, ax)


def _percent(row: CoverageRow, name: str) -> str:
    rate = getattr(row, name)
    if (error := row.error(rate)) is None:
        return "-"
    return f"{100 * rate:.2f}" + f" ({100 * error:.2f})" * (not row.exact)


def _notes_on(name: str, rows: list[CoverageRow]) -> list[str]:
    causes: Counter[str] = Counter()
    formulas: Counter[str] = Counter()
    for row in rows:
        causes.update(row.causes)
        formulas.update(row.formulas)
    notes = [f"{name} has no answer in {count:,.0f}: {cause}." for cause, count in causes.items() if round(count)]
    notes += [f"{name}: {note}" for note in dict.fromkeys(row.note for row in rows) if note]
    if name == "auto":
        shares = [(formula, share / formulas.total()) for formula, share in formulas.most_common()]
        used = [f"{formula} ({100 * share:.{4 if share > 0.1 else 2}g}%)" for formula, share in shares if share >= 1e-5]
        notes += [f"auto used {', '.join(used)}."] * bool(used)
    return notes
