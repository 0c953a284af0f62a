"""The forest plot of a meta-analysis."""

from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.numerics import normal
from rootstar.plotting import plain
from rootstar.results.fit_plots.scene import MOST_CURVES, Scene

_MOST_NAMED = 60


def forest(scene: Scene, labels: Any, ax: Any) -> str:
    design, y, variances = scene.design, scene.shown.lower, scene.design.extras["variances"]
    if labels is not None and (np.ndim(labels) != 1 or len(labels) <= design.rows.max()):
        raise InputError('labels= takes a name for each row of the data, as in labels=data["study"].')
    names = list(scene.sizes)
    groups = scene.groups(names, MOST_CURVES)
    order = np.concatenate([group.rows for group in groups]) if groups else np.argsort(scene.shown.expected)  # type: ignore[arg-type]
    is_named = len(y) <= _MOST_NAMED
    order = order if is_named else np.argsort(y)
    # However many the studies, the summaries keep a readable share of the height.
    step, reach = max(1, len(y) / 20), normal.quantile((1 + scene.level) / 2) * np.sqrt(variances[order])
    colors = np.full(len(y), "0.25")
    for index, group in enumerate(groups if names and groups else ()):
        colors[group.rows] = f"C{index}"
    places, look = np.arange(len(y)), {"color": colors[order].tolist(), "rasterized": len(y) > 2_000}
    ax.hlines(places, y[order] - reach, y[order] + reach, linewidth=1 if is_named else 0.3, **look)
    ax.scatter(y[order], places, (8 + 70 * variances.min() / variances[order]) / step, marker="s", linewidths=0, **look)
    ticks: dict[float, str] = {}
    if is_named:
        given = np.asarray(labels)[design.rows] if labels is not None else [f"row {row + 1}" for row in design.rows]
        ticks = {place: plain(given[row]) for place, row in enumerate(order)}
    if not groups:
        ax.plot(scene.shown.expected[order], places, "D", color="C0", markersize=4)  # type: ignore[index]
    for index, group in enumerate(groups or ()):
        place, suffix = len(y) + step * (0.5 + 2 * index), f", {group.label}" * bool(names)
        (centre, lower, upper), (_, least, most) = (
            scene.predict(scene.at(group.values), is_new=new)[0] for new in (False, True)
        )
        ax.fill([lower, centre, upper, centre], place + step * np.array([0, 0.35, 0, -0.35]), color=f"C{index}")
        ax.hlines(place + step, least, most, color=f"C{index}", linewidth=4, alpha=0.5)
        ticks |= {place: f"mean{suffix}", place + step: f"a new study{suffix}"}
    ax.axvline(0, color="0.6", linewidth=0.8, linestyle=":")
    height = 72 * ax.bbox.height / ax.figure.dpi
    ax.set_yticks(list(ticks), ticks.values(), fontsize=min(10, height / (len(ticks) + 2)))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlabel=scene.response, ylim=(max([len(y) - 1, *ticks]) + 0.8 * step, -0.8 * step))
    summary = "The diamond holds the limits of the mean, and the bar is the prediction interval for a new study."
    return f"Each study with its {scene.band} limits. {summary if groups else 'Diamonds are the fitted means.'}"
