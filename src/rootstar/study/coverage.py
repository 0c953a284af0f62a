"""The result of a coverage study, as users see it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from rootstar.study.figures import plot_grid, plot_tails
from rootstar.study.tally import CoverageRow
from rootstar.study.truths import setting_text
from rootstar.text import Field, Tabular, digits

RATES = ("coverage", "too_high", "too_low")


@dataclass(frozen=True, repr=False)
class Coverage(Tabular):
    """How often limits hold the true value, and on which side they miss it.

    Its table is indexed by method or prior, and on a grid each has a row for every true value. `too_high` is the share
    of the answered replicates whose set lies above the truth, and `too_low` below it.
    """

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

    def fields(self) -> list[Field]:
        """Rates are printed as percentages, with any Monte Carlo errors in brackets."""
        rows = self.rows
        rates = [
            *(Field(None, [percent(row, rate) for row in rows], f"{rate.replace('_', ' ')} %") for rate in RATES),
            *(Field(rate, [getattr(row, rate) for row in rows]) for rate in RATES),
            *(Field(f"{rate}_error", [row.error(getattr(row, rate)) for row in rows]) for rate in RATES),
        ]
        return self.fields_around(rates, has_truth=True)

    def fields_around(self, rates: list[Field], has_truth: bool) -> list[Field]:
        def of(key: str) -> list[Any]:
            return [getattr(row, key) for row in self.rows]

        truth = {"truth": of("truth")} if has_truth else {}
        stated = {name: [row.at.get(name) for row in self.rows] for name in self.varied}
        places = truth | {name: values for name, values in stated.items() if not (truth and name == self.name)}
        return [
            Field("procedure", of("name"), ""),
            *(Field(None, values, name) for name, values in places.items() if self.is_grid),
            *rates,
            Field("unanswered", of("unanswered"), "unanswered", "{:,}".format),
            *(Field(key, of(key)) for key in ("replicates", "exact", "method", *truth)),
            *(Field(f"true_{name}", values) for name, values in stated.items()),
        ]

    @property
    def notes(self) -> tuple[str, ...]:
        """How the figures were made, which rules were used, and why any replicate has no answer."""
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
        return self.subject + self.setting(has_truth=True)

    def setting(self, has_truth: bool) -> str:
        truth = "" if self.is_grid or not has_truth else f", whose true value is {digits(self.rows[0].truth)}"
        sources = dict.fromkeys(
            "exact, from every possible outcome" if row.exact else f"{row.replicates:,} replicates" for row in self.rows
        )
        varied = self.varied
        fixed = setting_text({name: value for name, value in self.rows[0].at.items() if name not in varied})
        return f"{truth} ({' or '.join(sources)})" + f"\nat {fixed}" * bool(fixed)

    def plot(self, ax: Any = None) -> Any:
        """Each tail's misses beside the nominal rate; for a grid, coverage against the truth. Returns the Axes."""
        if self.is_grid:
            return plot_grid(
                self.rows, self.varied, self.name, (self.subject, "Coverage (%)"), "coverage", self.level, ax
            )
        return plot_tails(self.rows, self.nominal, self.subject, ax)


def percent(row: CoverageRow, name: str) -> str:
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
