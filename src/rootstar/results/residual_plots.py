"""Plots of the quantile residuals."""

from typing import Any

import numpy as np

from rootstar.checks.layout import Layout
from rootstar.checks.residuals import envelopes, quantile_residuals
from rootstar.errors import check_choice
from rootstar.numerics import Array, quietly, special
from rootstar.plotting import BAND, axes, bins_of, dots, panels

_KINDS = ("normal", "fitted")
_MOST_RANKS = 400


def plot_residuals(layout: Layout, seed: int, ax: Any, kind: str | None) -> Any:
    check_choice("kind", kind or "normal", _KINDS)
    observations = layout.observations
    with quietly():
        residuals, count = quantile_residuals(observations, seed), len(observations.owners)
        # Evenly spaced on the normal scale, so that the tails are shown whole.
        spaced = special.ndtr(np.linspace(-1, 1, _MOST_RANKS) * -special.ndtri(0.5 / count)) * count
        ranks = np.arange(count) if count <= _MOST_RANKS else np.unique(spaced.astype(int))
        fitted = observations.predictor.values[observations.owners]
        bins = bins_of(fitted)
        order, sizes = np.argsort(bins, kind="stable"), np.bincount(bins)

        def means(values: Array) -> Array:
            return np.add.reduceat(values[..., order], sizes.cumsum() - sizes, -1) / sizes

        ranked, binned = envelopes(observations, seed, [lambda values: np.sort(values)[:, ranks], means])
    both = ax is None and kind is None
    drawn = dict(zip(_KINDS, panels(2))) if both else {kind or "normal": axes(ax)}
    if each := drawn.get("normal"):
        normal = special.ndtri((ranks + 0.625) / (count + 0.25))
        each.fill_between(normal, ranked[0], ranked[2], color="C0", label="95% envelope", **BAND)
        each.plot(normal, ranked[1], color="C0", linewidth=1)
        dots(each, normal, np.sort(residuals)[ranks], color="0.15")
        each.set(xlabel="normal quantile", ylabel="quantile residual")
        each.legend(frameon=False, loc="upper left")
    if each := drawn.get("fitted"):
        places = means(fitted)
        each.axhline(0, color="0.6", linewidth=0.8)
        dots(each, fitted, residuals, color="0.55")
        each.vlines(places, binned[0], binned[2], color="C0", linewidth=9, alpha=0.25, label="95% envelope")
        each.plot(places, means(residuals), "D-", color="C0", markersize=4, linewidth=1, label="local mean")
        each.set(xlabel="fitted predictor", ylabel="quantile residual")
        each.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2)
    return next(iter(drawn.values()))
