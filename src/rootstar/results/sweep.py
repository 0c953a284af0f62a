"""A family of priors followed along one hyperparameter, with the values at which the conclusion changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.priors.named import Prior
from rootstar.results import posterior_plots as plots
from rootstar.results.sensitivity import Comparer, Sensitivity
from rootstar.text import Field, Tabular, digits


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Tabular):
    """Limits under each value of a hyperparameter. The conclusion is whether they exclude a stated value."""

    sensitivity: Sensitivity
    label: str
    tipping_points: tuple[float, ...]
    """Each hyperparameter at which a limit passes through the stated value, in rising order."""

    @property
    def tipping_point(self) -> float | None:
        """The first of them, or None if the conclusion is the same throughout."""
        return self.tipping_points[0] if self.tipping_points else None

    def fields(self) -> list[Field]:
        """As the sensitivity table, by hyperparameter, with `excludes`. The frequentist row is only printed."""
        first, *rest = self.sensitivity.fields()
        value: Any = self.sensitivity.value
        rows: list[Any] = list(self.sensitivity.rows.values())[1:]
        return [
            Field(self.label, first.values[1:]),
            Field(None, first.values, self.label),
            *(field._replace(values=field.values[1:]) if field.key else field for field in rest),
            Field("excludes", [not row.lower <= value <= row.upper for row in rows]),
        ]

    @property
    def verdict(self) -> str:
        value, (_, first, *_) = self.sensitivity.value, self.sensitivity.rows.values()
        assert value is not None and first.lower is not None and first.upper is not None
        words = ("include", "exclude") if first.lower <= value <= first.upper else ("exclude", "include")
        if not self.tipping_points:
            return f"No tipping point: the limits {words[0]} {value:g} throughout."
        points = ", ".join(map(digits, self.tipping_points))
        return (
            f"Tipping point: {self.label} = {points}. The limits {words[0]} {value:g} below it and {words[1]} it above."
        )

    @property
    def title(self) -> str:
        return self.sensitivity.title

    @property
    def notes(self) -> tuple[str, ...]:
        return self.sensitivity.notes

    def plot(self, ax: Any = None) -> Any:
        """Draw the limits against the hyperparameter, and return the matplotlib Axes."""
        result = self.sensitivity
        return plots.sweep(self.table, result.level, result.value, self.tipping_points, result.subject.name, ax)


def _grid(values: Any) -> list[float]:
    try:
        grid = np.unique(np.asarray(values, dtype=float))
    except (TypeError, ValueError):
        grid = np.empty(0)
    if len(grid) < 2 or not np.isfinite(grid).all():
        raise InputError(f"A sweep takes two or more finite values of the hyperparameter, not {values!r}.")
    return list(grid.tolist())


def sweep_priors(comparer: Comparer, family: Callable[[float], Prior], values: Any, label: str) -> Sweep:
    from scipy.optimize import brentq

    grid, level = _grid(values), comparer.level
    if comparer.value is None:
        raise InputError(f"Say which value of {comparer.subject.name} the conclusion is about, with value=.")
    priors = {number: family(number) for number in grid}
    solved = {number: comparer.posterior(number, prior) for number, prior in priors.items()}
    rows = {number: comparer.row(*pair) for number, pair in solved.items()}

    def gap(number: float, threshold: float) -> float:
        return float(comparer.posterior(number, family(number))[0].sf(comparer.value)) - threshold

    areas = np.array([row.probability for row in rows.values()])
    points = [
        brentq(gap, grid[index], grid[index + 1], (threshold,), xtol=1e-9 * (grid[index + 1] - grid[index]), rtol=1e-5)
        for threshold in ((1 - level) / 2, (1 + level) / 2)
        for index in np.flatnonzero(np.diff(areas > threshold))
    ]
    posteriors = {number: pair[0] for number, pair in solved.items()}
    return Sweep(comparer.result(rows, priors, posteriors), label, tuple(sorted(points)))
