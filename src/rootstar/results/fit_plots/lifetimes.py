"""Probability plots and survival curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.numerics import Array, normal
from rootstar.numerics.survival import at_risk, kaplan_meier, turnbull
from rootstar.plotting import BAND, dots, plain, some_of
from rootstar.results.fit_plots.scene import MOST_CURVES, Group, Scene, legend, log_scale

_TICKS = np.array([1e-4, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999])
_QUANTILES = 9
_MOST_MARKS = 500


def probability_plot(scene: Scene, names: Sequence[str], groups: Sequence[Group], ax: Any) -> str:
    shown, paper, is_life = scene.shown, scene.shown.paper, scene.shown.entry is not None
    assert paper is not None
    entries = np.full(len(shown.counts), -np.inf) if shown.entry is None else shown.entry
    points = []
    for group in groups:
        times, left = turnbull(*(part[group.rows] for part in (shown.lower, shown.upper, shown.counts, entries)))
        # An exact failure stands halfway up its step. An inspection shows the whole of it.
        is_exact = np.isin(times, shown.lower[group.rows][(shown.lower == shown.upper)[group.rows]])
        shares = 1 - np.where(is_exact, (left + np.append(1, left[:-1])) / 2, left)
        inside = np.flatnonzero((shares > 1e-9) & (shares < 1 - 1e-9))
        points.append((times[inside[some_of(len(inside))]], shares[inside[some_of(len(inside))]]))
    seen = np.concatenate([[0.05, 0.5], *(shares for _, shares in points)])
    low, high = seen.min() / 2, 1 - (1 - seen.max()) / 2
    ladder = np.geomspace(low / 2, 0.5, 200)
    ladder = np.concatenate([ladder, 1 - np.geomspace(0.5, (1 - high) / 2, 200)])
    heights = np.linspace(paper(low), paper(high), _QUANTILES)
    probabilities = np.interp(heights, paper(ladder), ladder)
    rows = scene.at({name: [group.values[name] for group in groups] for name in names})
    table = np.stack([scene.predict(rows, probability) for probability in probabilities.tolist()], 1)
    forth, back = (np.log, np.exp) if is_life else (np.positive, np.positive)
    shown_times = forth(np.concatenate([table[..., 0].ravel(), *(times for times, _ in points)]))
    first, last = shown_times[np.isfinite(shown_times)].min(), shown_times[np.isfinite(shown_times)].max()
    view = first - 0.12 * (last - first), last + 0.12 * (last - first)
    for index, (group, (times, shares), own) in enumerate(zip(groups, points, table)):
        lines = back(np.clip(forth(own), 2 * view[0] - view[1], 2 * view[1] - view[0]))
        ax.fill_betweenx(heights, lines[:, 1], lines[:, 2], color=f"C{index}", **BAND)
        ax.plot(lines[:, 0], heights, color=f"C{index}", label=group.label)
        dots(ax, times, paper(shares), color=f"C{index}")
    ticks = _ticks(_TICKS[(low <= _TICKS) & (high >= _TICKS)], paper, np.ptp(heights) / 14)
    ax.set_yticks(paper(ticks), [f"{100 * tick:g}" for tick in ticks])
    ax.set(xscale="log" if is_life else "linear", xlim=back(view), ylim=heights[[0, -1]], xlabel=scene.response)
    ax.set_ylabel("failed (%)" if is_life else "at or below (%)")
    ax.grid(color="0.92", zorder=0)
    ax.set_axisbelow(True)
    if is_life:
        log_scale(ax.xaxis)
    legend(ax, names, loc="upper left")
    censored = " The points allow for censoring." * bool((shown.lower != shown.upper).any())
    return f"A probability plot: the data, and the fitted quantiles with their {scene.band} confidence band.{censored}"


def _ticks(candidates: Array, paper: Any, gap: float) -> Array:
    kept = [candidates[0]]
    for tick in candidates[1:]:
        if paper(tick) - paper(kept[-1]) > gap:
            kept.append(tick)
    return np.array(kept)


def _cohorts(scene: Scene, x: str | None) -> tuple[Sequence[str], list[Group]]:
    """By the columns with few values, or else by thirds of a column or of the fitted risk."""
    few = [name for name in scene.sizes if name in scene.design.levels or scene.sizes[name] <= 4]
    for names in [[x]] if x else [few[:count] for count in range(len(few), 0, -1)]:
        if groups := scene.groups(names, MOST_CURVES):
            return names, groups
    x = x or (scene.numbers[0] if len(scene.sizes) == len(scene.numbers) == 1 else None)
    name, values = (x, scene.data[x]) if x in scene.numbers else ("fitted risk", scene.shown.expected)
    assert name is not None and values is not None
    thirds = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)
    groups = [Group(label, np.flatnonzero(thirds == k), {}) for k, label in enumerate(("low", "middle", "high"))]
    return [f"{name}, by thirds"], [group for group in groups if group.rows.size]


def survival_curves(scene: Scene, x: str | None, ax: Any) -> str:
    shown, (names, groups), reach = scene.shown, _cohorts(scene, x), normal.quantile((1 + scene.level) / 2)
    assert shown.entry is not None and shown.survival is not None
    start = max(shown.entry.min(), min(shown.lower.min(), 0))
    for index, group in enumerate(groups):
        exits, upper, counts, entries = (
            part[group.rows] for part in (shown.lower, shown.upper, shown.counts, shown.entry)
        )
        times, left = kaplan_meier(exits, failed := exits == upper, counts, entries)
        # Greenwood's variance, on the log-log scale.
        shares = left / np.append(1, left[:-1])
        spread = reach * np.sqrt(np.cumsum((1 / shares - 1) / at_risk(times, exits, counts, entries))) / np.log(left)
        steps = np.column_stack([left, left ** np.exp(-spread), left ** np.exp(spread)])[some_of(len(times))]
        steps, color = np.vstack([np.ones(3), steps]), f"C{index}"
        moments = np.concatenate([[start], times[some_of(len(times))], [exits.max()]])
        curve, low, high = np.nan_to_num(np.vstack([steps, steps[-1]])).T
        ax.fill_between(moments, low, high, step="post", color=color, alpha=0.12, linewidth=0)
        ax.step(moments, curve, where="post", color=color, label=group.label)
        if len(lost := exits[~failed]) <= _MOST_MARKS:
            ax.plot(lost, np.append(1, left)[np.searchsorted(times, lost, side="right")], "|", color=color)
        grid = np.linspace(start, exits.max(), 200)
        ax.step(grid, shown.survival(group.rows, grid), "--", where="post", color=color, linewidth=1)
    ax.plot([], [], "--", color="0.3", linewidth=1, label="the model")
    ax.set(xlabel=plain(scene.design.responses[0].name), ylabel="share with no event", ylim=(0, 1.03))
    legend(ax, names, loc="best")
    return f"Kaplan-Meier curves with Greenwood's {scene.band} bands. Dashes are the model's mean for the same units."
