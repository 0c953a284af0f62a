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
    design = fit.design
    with quietly():
        shown = (layout := Layout.of(fit.estimate, design)).observations.shown()

    methods, is_large = [method], fit.nobs > _LARGE and design is not None and design.mean is None

    def limits(new: Design, of: Feature) -> Array:
        """Where the default has no limit in some row, the plot would be lost, so it takes the likelihood ratio's."""
        try:
            return predict(fit.estimate, new, None, "confidence", level, methods[-1], of).values
        except (FitError, NotAvailableError):
            if methods[-1] != "auto":
                raise
        values = predict(fit.estimate, new, None, "confidence", level, "profile", of).values
        methods.append("profile")
        return values

    def band(rows: Mapping[str, Any], quantile: float | None = None, is_new: bool = False) -> Array:
        assert design is not None
        new = design.at(rows)
        if shown.is_rate:
            new = dataclasses.replace(new, offset=np.zeros(new.nobs))
        if is_new:
            return predict(fit.estimate, new, None, "prediction", level).values
        of = Feature("mean", {}) if quantile is None else Feature("quantile", {}, quantile)
        if not (design.random or is_large) or fit.estimate.is_infinite[0] or new.nobs <= MOST_MEANS:
            return limits(new, of)
        # Each limit of a mixed or large model is slow. Along a curve they are a slowly changing multiple of Wald's.
        table = predict(fit.estimate, new, None, "confidence", level, "wald", of).values
        nodes, reach = (
            np.linspace(0, new.nobs - 1, 3 if is_large else 7).round().astype(int),
            table[:, 1:] - table[:, :1],
        )
        ratios = np.nan_to_num((limits(new.take(nodes), of)[:, 1:] - table[nodes, :1]) / reach[nodes], nan=1.0)
        table[:, 1:] = table[:, :1] + reach * np.transpose([np.interp(range(new.nobs), nodes, x) for x in ratios.T])
        return table

    ax, own = axes(ax), fit.model.prediction
    with quietly():
        caption = plot_fit(layout, shown, band if own and own.within is None else None, level, x, labels, ax)
    return ax, caption + " The limits are from the profile likelihood." * (methods[-1] != method)
