"""The checks of a fit, as a table and as plots of its residuals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rootstar.checks.layout import Layout
from rootstar.checks.pvalues import FAILS, Outcome
from rootstar.checks.statistics import share_beyond_chance
from rootstar.text import Field, Tabular

_DOUBTFUL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Tabular):
    """A row for each check that applies. A small `pvalue` is evidence against the model."""

    title: str
    outcomes: tuple[Outcome, ...]
    replicates: int
    """The simulated data sets that had a fit."""
    aic: float
    data_notes: tuple[str, ...]
    _layout: Layout
    _seed: int

    def fields(self) -> list[Field]:
        rows = self.outcomes
        shares = [None if row.check.is_fault else share_beyond_chance(row.statistic, row.check.df or 0) for row in rows]
        return [
            Field("check", [row.check.name for row in rows], ""),
            Field("statistic", [row.statistic for row in rows]),
            Field("df", [row.check.df for row in rows]),
            *[Field("I2", shares)] * any(share is not None for share in shares),
            Field("pvalue", [row.pvalue for row in rows]),
            Field(None, [row.pvalue_text for row in rows], "p-value"),
            Field("method", [row.method for row in rows], "method", is_left=True),
            Field("detail", [row.detail for row in rows], "what was seen", is_left=True),
        ]

    @property
    def failures(self) -> list[Outcome]:
        return [row for row in self.outcomes if row.fails]

    @property
    def verdict(self) -> str:
        """What fails, at the 1% level, and what to do about it."""
        if not self.outcomes:
            return "No check applies, since the model has a parameter for all that these data can show."
        doubtful = [row for row in self.outcomes if row.pvalue <= _DOUBTFUL and not row.fails]
        sentences = [f"The {row.check.name} check fails: {row.check.fault}." for row in self.failures]
        sentences += dict.fromkeys(row.remedy for row in self.failures) or [f"No check fails at the {FAILS:.0%} level."]
        if signs := [row.check.fault for row in doubtful if row.check.is_fault]:
            sentences.append(f"There is some sign that {'; and that '.join(signs)}.")
        sentences += [f"{row.check.fault.capitalize()}. {row.remedy}" for row in doubtful if not row.check.is_fault]
        return " ".join(sentences)

    @property
    def notes(self) -> tuple[str, ...]:
        simulation = f"Simulated p-values are from {self.replicates:,} data sets, drawn from the fit and fitted again."
        return (*self.data_notes, *[simulation] * bool(self.replicates))

    def as_dict(self) -> dict[str, Any]:
        checks = {record.pop("check"): record for record in self.records()}
        failed = [row.check.name for row in self.failures]
        return {"aic": self.aic, "checks": checks, "failed": failed, "verdict": self.verdict, "notes": self.notes}

    def plot(self, ax: Any = None, kind: str | None = None) -> Any:
        """Draw the residuals, with the envelope in which 95% of those from the model lie. Returns the first Axes.

        `kind` is `"normal"` for a normal quantile plot, or `"fitted"` for one against the fitted values. By default
        a new figure has both, and a given `ax` the first.
        """
        from rootstar.results.residual_plots import plot_residuals

        return plot_residuals(self._layout, self._seed, ax, kind)
