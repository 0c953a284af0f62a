"""How often a test rejects: its size where the hypothesis holds, and its power elsewhere."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rootstar.study.coverage import Coverage, percent
from rootstar.study.figures import plot_grid, plot_rates
from rootstar.text import Field, Tabular


@dataclass(frozen=True, repr=False)
class Power(Tabular):
    """Its table is indexed by method, and on a grid each has a row for every true value."""

    study: Coverage
    """Of the limits that match the test, with the tested value in place of the true one."""
    rate: str
    """Either "power" or "size"."""
    hypothesis: str
    has_truth: bool
    """Whether one interest is tested, so that it has a true value."""

    @staticmethod
    def of(study: Coverage, rate: str, hypothesis: str, has_truth: bool, renamed: Mapping[str, str] = {}) -> Power:
        rows = [row._replace(formulas={renamed.get(k, k): v for k, v in row.formulas.items()}) for row in study.rows]
        return Power(dataclasses.replace(study, rows=tuple(rows)), rate, hypothesis, has_truth)

    @property
    def subject(self) -> str:
        return f"{self.rate.capitalize()} of the {100 * (1 - self.study.level):g}% test of {self.hypothesis}"

    @property
    def title(self) -> str:
        return self.subject + self.study.setting(self.has_truth)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.study.notes

    def fields(self) -> list[Field]:
        rows = self.study.rows
        rates = [
            Field(None, [percent(row, "power") for row in rows], f"{self.rate} %"),
            Field(self.rate, [row.power for row in rows]),
            Field(f"{self.rate}_error", [row.error(row.power) for row in rows]),
        ]
        return self.study.fields_around(rates, self.has_truth)

    def plot(self, ax: Any = None) -> Any:
        """The rate against the truth, or for one truth a bar for each method. Returns the matplotlib Axes."""
        study, labels = self.study, (self.subject, f"{self.rate.capitalize()} (%)")
        if study.is_grid:
            ax = plot_grid(study.rows, study.varied, study.name, labels, "power", 1 - study.level, ax)
            ax.set_ylim(0, 100 if self.rate == "power" else None)
            return ax
        return plot_rates(study.rows, labels, 1 - study.level, ax)
