"""A fit's picture, with the predictions that make its band."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.prediction import predict
from rootstar.checks.layout import Layout
from rootstar.errors import check_level
from rootstar.methods.subject import method_named
from rootstar.numerics import Array, quietly
from rootstar.plotting import axes
from rootstar.questions.targets import Feature
from rootstar.results.fit_plots import plot_fit

if TYPE_CHECKING:
    from rootstar.api.fit import Fit


def picture(fit: Fit, x: str | None, level: float, method: str, labels: Any, ax: Any) -> tuple[Any, str]:
    """The Axes, and a caption."""
    check_level(level)
    method_named(method)
    design = fit.design
    with quietly():
        shown = (layout := Layout.of(fit.estimate, design)).observations.shown()

    def band(rows: Mapping[str, Any], quantile: float | None = None, is_new: bool = False) -> Array:
        assert design is not None
        new = design.at(rows)
        if shown.is_rate:
            new = dataclasses.replace(new, offset=np.zeros(new.nobs))
        if is_new:
            return predict(fit.estimate, new, None, "prediction", level).values
        of = Feature("mean", {}) if quantile is None else Feature("quantile", {}, quantile)
        return predict(fit.estimate, new, None, "confidence", level, method, of).values

    ax, own = axes(ax), fit.model.prediction
    with quietly():
        return ax, plot_fit(layout, shown, band if own and own.within is None else None, level, x, labels, ax)
