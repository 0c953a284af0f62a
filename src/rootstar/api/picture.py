"""A fit's picture, with the predictions that make its band."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.prediction import predict
from rootstar.checks.layout import Layout
from rootstar.errors import FitError, NotAvailableError, check_level
from rootstar.formula.design import Design
from rootstar.methods.subject import method_named
from rootstar.numerics import Array, quietly
from rootstar.optimum.estimate import Estimate
from rootstar.plotting import axes
from rootstar.questions.targets import Feature
from rootstar.results.fit_plots import MOST_MEANS, plot_fit

if TYPE_CHECKING:
    from rootstar.api.fit import Fit

_LARGE = 10_000


def picture(fit: Fit, x: str | None, level: float, method: str, labels: Any, ax: Any) -> tuple[Any, str]:
    """The Axes, and a caption."""
    check_level(level)
    method_named(method)
    layout, own = Layout.of(fit.estimate, fit.design), fit.model.prediction
    with quietly():
        shown, ax = layout.observations.shown(), axes(ax)
        if fit.design is None or own is None or own.within is not None:
            return ax, plot_fit(layout, shown, None, level, x, labels, ax)
        bands = _Bands(fit.estimate, fit.design, level, method, shown.is_rate)
        caption = plot_fit(layout, shown, bands, level, x, labels, ax)
    return ax, caption + " The limits are from the profile likelihood." * (bands.method != method)


@dataclasses.dataclass
class _Bands:
    """As `Predict`."""

    fitted: Estimate
    design: Design
    level: float
    method: str
    is_rate: bool

    def __call__(self, rows: Mapping[str, Any], quantile: float | None = None, is_new: bool = False) -> Array:
        new = self.design.at(rows)
        if self.is_rate:
            new = dataclasses.replace(new, offset=np.zeros(new.nobs))
        if is_new:
            return predict(self.fitted, new, None, "prediction", self.level).values
        of = Feature("mean", {}) if quantile is None else Feature("quantile", {}, quantile)
        is_large = self.fitted.model.nobs > _LARGE and new.mean is None
        if (new.random or is_large) and new.nobs > MOST_MEANS and not self.fitted.is_infinite[0]:
            return self._along_curve(new, of, 3 if is_large else 7)
        return self._limits(new, of)

    def _by(self, method: str, new: Design, of: Feature) -> Array:
        return predict(self.fitted, new, None, "confidence", self.level, method, of).values

    def _limits(self, new: Design, of: Feature) -> Array:
        """Where the default has no limit in some row, the plot would be lost, so it takes the likelihood ratio's."""
        try:
            return self._by(self.method, new, of)
        except (FitError, NotAvailableError):
            if self.method != "auto":
                raise
        values, self.method = self._by("profile", new, of), "profile"
        return values

    def _along_curve(self, new: Design, of: Feature, count: int) -> Array:
        """Each limit of a mixed or large model is slow, and is a slowly changing multiple of Wald's."""
        table, nodes = self._by("wald", new, of), np.linspace(0, new.nobs - 1, count).round().astype(int)
        reach = table[:, 1:] - table[:, :1]
        ratios = np.nan_to_num((self._limits(new.take(nodes), of)[:, 1:] - table[nodes, :1]) / reach[nodes], nan=1.0)
        table[:, 1:] = table[:, :1] + reach * np.transpose([np.interp(range(new.nobs), nodes, x) for x in ratios.T])
        return table
