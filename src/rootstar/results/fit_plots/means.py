"""Plots of the responses about their fitted mean or median."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.model.observations import Shown
from rootstar.numerics import Array, special
from rootstar.plotting import BAND, bins_of, dots, plain, some_of
from rootstar.results.fit_plots.scene import Group, Scene, legend, log_scale

_POINTS = 61
_MOST_TRACKS = 40


def _responses(ax: Any, shown: Shown, rows: Any, x: Array, color: str, weights: Array | None = None) -> None:
    """Areas follow the units behind each point. A triangle points to where a censored response lies."""
    lower, upper, weights = shown.lower[rows], shown.upper[rows], shown.counts if weights is None else weights
    areas = np.clip(weights[rows] / np.median(weights), 0.3, 8)
    is_above, is_below = upper == np.inf, lower == (-np.inf if shown.entry is None else 0)
    dots(ax, x[is_exact := lower == upper], lower[is_exact], areas[is_exact], color=color)
    for marker, which, ends in (("^", is_above, lower), ("v", is_below & ~is_exact & ~is_above, upper)):
        if which.any():
            style = {"marker": marker, "facecolors": "none", "edgecolors": color, "linewidths": 0.9}
            dots(ax, x[which], ends[which], 1.3 * areas[which], **style)
    if (between := ~(is_exact | is_above | is_below)).any():
        ax.vlines(x[between], lower[between], upper[between], color=color, alpha=0.5, rasterized=between.sum() > 2_000)


def _points(
    ax: Any, shown: Shown, rows: Any, x: Array, color: str, weights: Array | None = None, bins: Any = None
) -> None:
    """Outcomes that fall in a few categories show nothing one by one, so they are pooled."""
    if not shown.is_categorical:
        _responses(ax, shown, rows, x, color, weights)
        return
    y, counts, bins = shown.lower[rows], shown.counts[rows], bins_of(x) if bins is None else bins
    dots(ax, x, y, 1.5, color=color, marker="|", linewidths=0.8, alpha=0.35)
    totals = np.bincount(bins, counts)
    places, means = (np.bincount(bins, counts * values) / totals for values in (x, y))
    dots(ax, places, means, 1.4 * np.clip(totals / np.median(totals), 0.3, 4), color=color)


def _finish(ax: Any, shown: Shown, label: str) -> str:
    """Returns what a caption must add about the points."""
    ax.set_ylabel(label)
    if shown.entry is not None:
        ax.set_yscale("log")
        ax.set_ylim(ax.get_ylim())
        log_scale(ax.yaxis)
    if shown.levels:
        ax.set_yticks(list(shown.levels.values()), map(plain, shown.levels))
    censored = " Triangles point to where a censored response lies." * bool((shown.lower != shown.upper).any())
    return censored + " Dots are the means of pooled rows." * shown.is_categorical


def _grid(scene: Scene, x: str, ax: Any) -> Array:
    """Doses go on a logarithmic axis, which has a place at its left for a control."""
    values, formula = scene.data[x].astype(float), scene.design.formula
    low, high, least = values.min(), values.max(), values[values > 0].min(initial=np.inf)
    is_logged = re.search(rf"\blog(2|10|_logistic)?\(\s*`?{re.escape(x)}(?!\w)", formula)
    if low < 0 or not (is_logged or (scene.design.mean is not None and high > 100 * least)):
        if x in scene.design.dates:
            from matplotlib import dates

            ax.xaxis_date()
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        return np.linspace(low, high, _POINTS)
    if low > 0:
        ax.set_xscale("log")
        return np.geomspace(low, high, _POINTS)
    ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.6)
    ax.xaxis.set_major_formatter("{x:g}")
    return np.concatenate([[0], np.geomspace(least / 30, high, _POINTS)])


def curves(scene: Scene, x: str, names: Sequence[str], groups: Sequence[Group], ax: Any) -> str:
    design, shown, grid, values = scene.design, scene.shown, _grid(scene, x, ax), scene.data[x]
    weights = 1 / design.extras["variances"] if "variances" in design.extras else None
    tables = [scene.centre({**group.values, x: grid}) for group in groups]
    for index, (group, table) in enumerate(zip(groups, tables)):
        color, centre = f"C{index}", table[:, 0]
        _points(ax, shown, group.rows, values[group.rows].astype(float), color, weights)
        ax.plot(grid, centre, color=color, label=group.label)
        if design.random and design.random[0].size <= _MOST_TRACKS and not shown.is_categorical:
            codes = design.random[0].codes[group.rows]
            for rows in (group.rows[codes == code] for code in np.unique(codes)):
                rows = rows[np.argsort(values[rows])]
                ax.plot(values[rows], shown.lower[rows], color=color, linewidth=0.5, alpha=0.35)
    for index, table in enumerate(_within_view(ax, np.array(tables), shown)):
        ax.fill_between(grid, table[:, 1], table[:, 2], color=f"C{index}", **BAND)
    ax.set_xlabel(plain(x))
    if ax.get_xscale() == "log":
        log_scale(ax.xaxis)
    legend(ax, names, loc="best" if design.nobs < 2_000 else "upper left")
    return f"The data, and the {scene.what} with its {scene.band} confidence band.{_finish(ax, shown, scene.response)}"


def _within_view(ax: Any, limits: Array, shown: Shown) -> Array:
    """Sets the view. A limit that is infinite, or so far off that the data would vanish, runs out of it."""
    forth, back = (np.positive, np.positive) if shown.entry is None else (np.log, np.exp)
    (low, high), scaled = forth(ax.dataLim.intervaly), forth(limits)
    reach = 1.0 if shown.is_share else 2 * ((high - low) or abs(high) or 1.0)
    seen = np.clip(np.append(scaled[~np.isnan(scaled)], [low, high]), low - reach, high + reach)
    ends = np.array([seen.min(), seen.max()])
    ends += np.array([-0.05, 0.05]) * (np.ptp(ends) or reach) * (ends != [low - reach, high + reach])
    ax.set_ylim(back(ends))
    return back(np.clip(scaled, low - 2 * reach, high + 2 * reach))


def _spread(count: int, width: float) -> Array:
    """Offsets that keep equal values apart, and are the same on every run."""
    return (np.arange(count) * 0.618034 % 1 - 0.5) * width * (count > 1)


def _limits(ax: Any, places: Any, table: Array, color: str, label: str = "") -> None:
    ax.vlines(places, table[:, 1], table[:, 2], color=color, linewidth=2, zorder=3)
    ax.plot(places, table[:, 0], "D", color=color, markersize=6, markeredgecolor="white", label=label, zorder=4)


def group_means(scene: Scene, names: Sequence[str], groups: Sequence[Group], ax: Any) -> str:
    """The first column runs along the axis. The others go by colour, if they have few enough values."""
    shown, firsts = scene.shown, list(dict.fromkeys(tuple(group.values.values())[:1] for group in groups))
    rests = [tuple(group.values.values())[1:] for group in groups]
    kinds = list(dict.fromkeys(rests))
    is_nested = len(kinds) <= 8
    width = 0.8 / len(kinds) if is_nested else 0.8
    table = scene.centre({name: [group.values[name] for group in groups] for name in names})
    places = []
    for index, (group, rest) in enumerate(zip(groups, rests)):
        kind = kinds.index(rest) if is_nested else 0
        place = firsts.index(tuple(group.values.values())[:1]) - 0.4 + width * (kind + 0.5) if is_nested else index
        places.append((place, kind))
        if shown.is_categorical:
            mean = np.average(shown.lower[group.rows], weights=shown.counts[group.rows])
            dots(ax, [place - width / 6], [mean], 1.4, color=f"C{kind}", alpha=0.9)
            values, codes = np.unique(shown.lower[group.rows], return_inverse=True)
            shares = np.bincount(codes, shown.counts[group.rows]) / shown.counts[group.rows].sum()
            dots(ax, np.full(len(values), place - width / 6), values, 16 * shares, color=f"C{kind}", alpha=0.18)
        else:
            _responses(ax, shown, group.rows, place - width / 8 + _spread(len(group.rows), width / 3), f"C{kind}")
    table = _within_view(ax, table, shown)
    for kind in sorted({kind for _, kind in places}):
        own = [index for index, (_, each) in enumerate(places) if each == kind]
        color = f"C{kind}" if len(kinds) > 1 and is_nested else "0.15"
        label = plain(", ".join(map(str, kinds[kind])))
        _limits(ax, [places[index][0] + width / 5 for index in own], table[own], color, label)
    labels = [plain(", ".join(map(str, first))) for first in firsts] if is_nested else [g.label for g in groups]
    slant = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 55 else {}
    ax.set_xticks(range(len(labels)), labels, **slant)
    ax.set(xlabel=plain(", ".join(names[:1] if is_nested else names)), xlim=(-0.6, len(labels) - 0.4))
    legend(ax, names[1:] if is_nested else (), loc="upper left", bbox_to_anchor=(1, 1))
    return f"The data, and each {scene.what} with its {scene.band} limits.{_finish(ax, shown, scene.response)}"


def sequence(scene: Scene, ax: Any) -> str:
    """For a model with one mean: its rows by group, or its series in order."""
    design, shown = scene.design, scene.shown
    if design.random:
        term = design.random[0]
        x, label = term.codes.astype(float), term.group
        if term.size <= _MOST_TRACKS:
            ax.set_xticks(range(term.size), map(plain, term.levels), rotation=90 * (term.size > 12))
    else:
        x, label = design.extras.get("time", design.rows + 1.0), "time" if "time" in design.extras else "row"
        ax.plot(np.sort(x), shown.lower[np.argsort(x)], color="C0", linewidth=0.7, rasterized=len(x) > 2_000)
    _points(ax, shown, slice(None), x, "C0", bins=design.random[0].codes if design.random else None)
    centre, lower, upper = _within_view(ax, scene.centre({})[0], shown)
    ends = np.array([x.min() - 0.4, x.max() + 0.4])
    ax.plot(ends, [centre] * 2, color="0.15")
    ax.fill_between(ends, lower, upper, color="0.15", **BAND)
    ax.set_xlabel(plain(label))
    return f"The data, and the {scene.what} with its {scene.band} limits.{_finish(ax, shown, scene.response)}"


def against_fitted(shown: Shown, response: str, ax: Any) -> str:
    """For a model whose columns no one plot can show."""
    assert shown.expected is not None
    _points(ax, shown, slice(None), shown.expected, "C0")
    ends = [shown.expected.min(), shown.expected.max()]
    ax.plot(ends, ends, color="0.15", linewidth=1)
    ax.set_xlabel(f"fitted {'median' if shown.is_median else 'mean'}")
    if shown.entry is not None:
        ax.set_xscale("log")
        log_scale(ax.xaxis)
    return f"The data against their fitted values, which are equal on the line.{_finish(ax, shown, response)}"


def distribution(shown: Shown, within: Array, response: str, level: float, ax: Any) -> str:
    """For one sample. `within` is the fitted probability of each response or a lower one."""
    values, firsts, codes = np.unique(shown.lower, return_index=True, return_inverse=True)
    total, kept = shown.counts.sum(), some_of(len(values))
    seen, fitted = np.bincount(codes, shown.counts).cumsum()[kept] / total, within[firsts[kept]]
    ends = [
        np.ceil(special.bdtrik(tail, total, fitted.clip(1e-12, 1 - 1e-12))) / total
        for tail in ((1 - level) / 2, (1 + level) / 2)
    ]
    ax.fill_between(values[kept], *ends, color="C0", **BAND)
    ax.plot(values[kept], fitted, color="C0")
    dots(ax, values[kept], seen, color="0.15")
    ax.set(xlabel=response, ylabel="share at or below", ylim=(0, 1.03))
    return f"The data, and the fitted distribution with the band in which {100 * level:g}% of such shares would lie."
