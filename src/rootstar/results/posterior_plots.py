"""Figures of posteriors and of their sensitivity to the prior. Each returns its Axes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.numerics import Array
from rootstar.plotting import axes

Line = tuple[Sequence[tuple[float, float]], float | None, str]
"""A row of a forest plot: the pieces of its set, its median, and what to write if it has no set."""

_GUIDE = {"color": "0.6", "linewidth": 0.8, "linestyle": ":", "zorder": 0}
_MOST_LABELS = 12


def _labelled(ax: Any, across: str, up: str, lines: Mapping[Any, Any] | None = None) -> Any:
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    if shown := list((lines or {}).items())[:_MOST_LABELS]:
        # A label is set after the legend is made, because one that starts with an underscore would be dropped.
        legend = ax.legend([line for _, line in shown], ["-"] * len(shown), frameon=False)
        for text, (name, _) in zip(legend.get_texts(), shown):
            text.set(text=str(name), parse_math=False, fontsize="small")
    return ax


def density(values: Array, densities: Array, is_shaded: Sequence[bool], name: str, ax: Any) -> Any:
    ax = axes(ax)
    (line,) = ax.plot(values, densities)
    ax.fill_between(values, densities, where=is_shaded, color=line.get_color(), alpha=0.15)
    ax.set_ylim(0, None)
    return _labelled(ax, name, "posterior density (95% shaded)")


def forest(rows: Mapping[Any, Line], span: tuple[float, float], value: float | None, label: str, ax: Any) -> Any:
    """The first row is the reference."""
    ax, (left, right) = axes(ax, (6.4, min(1.3 + 0.38 * len(rows), 12))), span
    if value is not None and left - (right - left) < value < right + (right - left):
        left, right = min(left, value - 0.03 * (right - left)), max(right, value + 0.03 * (right - left))
        ax.axvline(value, **_GUIDE)
    for index, (pieces, median, words) in enumerate(rows.values()):
        colour = "C0" if index else "black"
        if not pieces:
            ax.text((left + right) / 2, index, words, ha="center", va="center")
            continue
        for piece in pieces:
            ax.plot(np.clip(piece, left, right), [index] * 2, color=colour, linewidth=2)
        marks = {"o": median, "<": left if pieces[0][0] < left else None, ">": right if pieces[-1][1] > right else None}
        for marker, place in marks.items():
            if place is not None:
                ax.plot(place, index, marker, color=colour, clip_on=False)
    every = -(-len(rows) // 40)
    ax.set_yticks(range(0, len(rows), every), list(map(str, rows))[::every], parse_math=False)
    ax.set(xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    return _labelled(ax, label, "")


def curves(
    values: Array, named: Mapping[Any, Array], reference: str, guides: Iterable[float], labels: tuple[str, str], ax: Any
) -> Any:
    ax, lines = axes(ax), {}
    for name, curve in named.items():
        style = {"color": "black", "linewidth": 2} if name == reference else {"linestyle": "--", "linewidth": 1.4}
        (lines[name],) = ax.plot(values, curve, **style)
    for guide in guides:
        ax.axhline(guide, **_GUIDE)
    return _labelled(ax, *labels, lines)


def sweep(table: Any, level: float, value: Any, tipping_points: Sequence[float], name: str, ax: Any) -> Any:
    ax, grid = axes(ax), table.index.to_numpy()
    lines = {f"{100 * level:g}% limits": ax.fill_between(grid, table["lower"], table["upper"], alpha=0.2)}
    (lines["median"],) = ax.plot(grid, table["median"])
    ax.axhline(value, **_GUIDE)
    for point in tipping_points:
        (lines[f"tipping point {point:.3g}"],) = ax.plot(point, value, "o", color="C3")
    if grid[0] > 0 and np.diff(grid).max() > 5 * np.diff(grid).min():
        ax.set_xscale("log")
    return _labelled(ax, table.index.name, name, lines)
