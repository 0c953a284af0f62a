"""What every plot of a fit starts from: the responses, the columns that explain them, and a way to predict."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Shown
from rootstar.numerics import Array
from rootstar.plotting import plain
from rootstar.text import cell

MOST_CURVES = 8


class Predict(Protocol):
    def __call__(self, rows: Mapping[str, Any], quantile: float | None = None, is_new: bool = False) -> Array:
        """The estimate and the limits in each row: of the mean, of a quantile, or of a new response."""


class Group(NamedTuple):
    label: str
    rows: Array
    values: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Scene:
    design: Design
    shown: Shown
    predict: Predict
    level: float

    @functools.cached_property
    def data(self) -> dict[str, Array]:
        return self.design.data

    @functools.cached_property
    def sizes(self) -> dict[str, int]:
        """How many values each column takes, for those that vary and move what is shown."""
        design = self.design
        terms = [*design.terms, *(term for other in design.predictors.values() for term in other.terms)]
        in_terms = {name for term in terms for name in term.sources}
        names = [name for name in design.sources if name in in_terms or design.mean or not self.shown.is_rate]
        sizes = {name: len(design.levels.get(name) or np.unique(self.data[name])) for name in names}
        return {name: size for name, size in sizes.items() if size > 1}

    @property
    def numbers(self) -> list[str]:
        """The columns along which a curve can run, those with the most values first."""
        names = [name for name in self.sizes if name not in self.design.levels]
        return sorted(names, key=self.sizes.__getitem__, reverse=True)

    @property
    def response(self) -> str:
        return response_label(self.design, self.shown)

    @property
    def band(self) -> str:
        return f"{100 * self.level:g}%"

    def groups(self, names: Sequence[str], most: int) -> list[Group] | None:
        """The rows with each combination of values that occurs, unless there are more than `most`."""
        data, codes = self.data, np.zeros(self.design.nobs, int)
        for name in names:
            if data[name].dtype == object:
                levels = self.design.levels.get(name) or dict.fromkeys(data[name].tolist())
                places = {level: place for place, level in enumerate(levels)}
                own = np.fromiter(map(places.__getitem__, data[name]), int, len(codes))
            else:
                own = np.unique(data[name], return_inverse=True)[1]
            codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
            if codes.max() >= most:
                return None
        found = []
        for rows in (np.flatnonzero(codes == code) for code in range(codes.max() + 1)):
            values = {name: data[name][rows[:1]].tolist()[0] for name in names}
            found.append(Group(plain(", ".join(map(cell, values.values()))), rows, values))
        return found

    def usual(self, names: Iterable[str]) -> dict[str, Any]:
        """A number's mean, and a factor's first level."""
        levels, counts = self.design.levels, self.shown.counts
        return {
            name: levels[name][0] if name in levels else np.average(self.data[name], weights=counts) for name in names
        }

    @functools.cached_property
    def _everything(self) -> dict[str, Any]:
        return self.usual(name for name, x in self.data.items() if name in self.design.levels or x.dtype != object) | {
            name: x[0] for name, x in self.data.items() if name not in self.design.levels and x.dtype == object
        }

    def at(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return self._everything | dict(values)

    def centre(self, values: Mapping[str, Any]) -> Array:
        """The fit to the middle of the responses."""
        return self.predict(self.at(values), 0.5 if self.shown.is_median else None)

    @property
    def what(self) -> str:
        typical = " in a typical group" * bool(self.design.random)
        return f"fitted {'median' if self.shown.is_median else 'mean'}{typical}"


def response_label(design: Design | None, shown: Shown) -> str:
    name = design.responses[0].name if design else "y"
    if design and (levels := design.responses[0].levels):
        name += f" = {levels[1]}" * (levels != (False, True))
    return plain(f"{name} (proportion)" if shown.is_share else f"{name} (rate)" if shown.is_rate else name)


def legend(ax: Any, names: Sequence[str], **where: Any) -> None:
    if names:
        ax.legend(title=plain(", ".join(names)), frameon=False, **where)


def log_scale(axis: Any) -> None:
    """With plain numbers, which suit doses and hours better than powers do."""
    from matplotlib import ticker

    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 0.7 else range(1, 10)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
