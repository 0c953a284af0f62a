"""Several likelihoods for one interest, side by side."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.curve.results import ConfidenceSet
from rootstar.plotting import axes
from rootstar.results.summary import limit_fields
from rootstar.text import Field, Tabular

_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (9, 2)))


@dataclass(frozen=True, repr=False)
class Likelihoods(Tabular):
    """Several curves for one interest. Index it by kind for one of them."""

    curves: Mapping[str, LikelihoodCurve]
    level: float

    def __getitem__(self, kind: str) -> LikelihoodCurve:
        return self.curves[kind]

    @property
    def title(self) -> str:
        return f"Likelihoods for {next(iter(self.curves.values())).name}"

    @property
    def notes(self) -> list[str]:
        return [f"{kind}: {note}" for kind, curve in self.curves.items() for note in curve.notes]

    @functools.cached_property
    def _sets(self) -> list[ConfidenceSet]:
        return [curve.interval(self.level) for curve in self.curves.values()]

    def fields(self) -> list[Field]:
        return [
            Field("kind", list(self.curves), ""),
            Field("estimate", [curve.estimate for curve in self.curves.values()], "maximum"),
            *limit_fields(self._sets, f"{100 * self.level:g}% likelihood limits"),
        ]

    def plot(self, ax: Any = None) -> Any:
        """Overlay the curves. Each has its own dashes, since two often coincide. Returns the matplotlib Axes."""
        ax = axes(ax)
        for index, (kind, curve) in enumerate(self.curves.items()):
            curve.plot(ax, label=kind.replace("cox_reid", "Cox-Reid"), linestyle=_DASHES[index % len(_DASHES)])
        return ax
