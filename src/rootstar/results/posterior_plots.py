"""Figures of posteriors and of their sensitivity to the prior. Each returns its Axes."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.errors import RootstarError
from rootstar.numerics import Array, special
from rootstar.plotting import axes
from rootstar.priors.named import read_prior
from rootstar.results.sensitivity import REFERENCE, Sensitivity, log_ratios

if TYPE_CHECKING:
    from rootstar.results.posterior import Posterior
    from rootstar.results.sweep import Sweep

_GUIDE = {"color": "0.6", "linewidth": 0.8, "linestyle": ":", "zorder": 0}
_MOST_LABELS = 12


def _legend(ax: Any, lines: dict[Any, Any]) -> None:
    shown = list(lines.items())[:_MOST_LABELS]
    # A label is set after the legend is made, because one that starts with an underscore would be dropped.
    for text, (name, _) in zip(
        ax.legend([line for _, line in shown], ["-"] * len(shown), frameon=False).get_texts(), shown
    ):
        text.set(text=str(name), parse_math=False, fontsize="small")


def _span(result: Sensitivity, margin: float) -> tuple[float, float]:
    """A range that holds every finite limit, and only values that the interest can take."""
    ends = np.array([end for row in result.rows.values() for end in row[:3] if end is not None and np.isfinite(end)])
    low, high = (ends.min(), ends.max()) if ends.size else (0.0, 0.0)
    (least, greatest), extra = result.subject.interest.extent, margin * (high - low) or 1.0
    return max(low - extra, low - 0.9 * (low - least)), min(high + extra, high + 0.9 * (greatest - high))


def _values(result: Sensitivity, count: int) -> Array:
    return np.linspace(*_span(result, 0.15), count)


def density(posterior: Posterior, ax: Any = None) -> Any:
    ax, limits = axes(ax), posterior.interval()
    low, high = posterior.ppf([0.002, 0.998])
    reach = 0.5 * (limits.upper - limits.lower)
    values = np.linspace(max(low, limits.lower - reach), min(high, limits.upper + reach), 401)
    heights = posterior.pdf(values)
    (line,) = ax.plot(values, heights)
    ax.fill_between(values, heights, where=[value in limits for value in values], color=line.get_color(), alpha=0.15)
    ax.set_xlabel(posterior.name, parse_math=False)
    ax.set(ylabel="posterior density (95% shaded)", ylim=(0, None))
    return ax


def forest(result: Sensitivity, ax: Any = None) -> Any:
    ax = axes(ax, (6.4, min(1.3 + 0.38 * len(result.rows), 12)))
    left, right = _span(result, 0.08)
    if result.value is not None and left - (right - left) < result.value < right + (right - left):
        left, right = min(left, result.value - 0.03 * (right - left)), max(right, result.value + 0.03 * (right - left))
        ax.axvline(result.value, **_GUIDE)
    for height, (name, row) in enumerate(result.rows.items()):
        colour = "black" if name == REFERENCE else "C0"
        if row.lower is None or row.upper is None:
            ax.text((left + right) / 2, height, "none" if name == REFERENCE else "improper", ha="center", va="center")
            continue
        pieces = result.subject.interval(result.level).pieces if name == REFERENCE else [(row.lower, row.upper)]
        for piece in pieces:
            ax.plot(np.clip(piece, left, right), [height] * 2, color=colour, linewidth=2)
        marks = (
            (row.median, "o"),
            (left if row.lower < left else None, "<"),
            (right if row.upper > right else None, ">"),
        )
        for place, marker in marks:
            if place is not None:
                ax.plot(place, height, marker, color=colour, clip_on=False)
    every = -(-len(result.rows) // 40)
    ax.set_yticks(range(0, len(result.rows), every), list(map(str, result.rows))[::every], parse_math=False)
    ax.set(xlim=(left, right), ylim=(len(result.rows) - 0.4, -0.6))
    ax.set_xlabel(f"{result.subject.name}: median and {100 * result.level:g}% limits", parse_math=False)
    return ax


def survivor(result: Sensitivity, ax: Any = None) -> Any:
    ax, values, lines = axes(ax), _values(result, 161), {}
    with contextlib.suppress(RootstarError):
        pvalues = special.ndtr(result.subject.scores(values))
        (lines["p-value function"],) = ax.plot(values, pvalues, color="black", linewidth=2)
    for name, posterior in result.posteriors.items():
        (lines[name],) = ax.plot(values, posterior.sf(values), linestyle="--", linewidth=1.4)
    for tail in ((1 - result.level) / 2, (1 + result.level) / 2):
        ax.axhline(tail, **_GUIDE)
    ax.set_xlabel(result.subject.name, parse_math=False)
    ax.set_ylabel("posterior probability of a greater value")
    _legend(ax, lines)
    return ax


def ratios(result: Sensitivity, ax: Any = None) -> Any:
    table = log_ratios(
        result.subject.profile(), {**result.priors, "matching": read_prior("matching")}, _values(result, 61)
    )
    ax, lines = axes(ax), {}
    (lines["matching"],) = ax.plot(table.index, table.pop("matching"), color="black", linewidth=2)
    for name, column in table.items():
        (lines[name],) = ax.plot(table.index, column, linestyle="--", linewidth=1.4)
    ax.axhline(0, **_GUIDE)
    ax.set_xlabel(result.subject.name, parse_math=False)
    ax.set_ylabel("log prior: at the estimate, less at the constrained fit")
    _legend(ax, lines)
    return ax


def sweep(result: Sweep, ax: Any = None) -> Any:
    ax, table, sensitivity = axes(ax), result.table, result.sensitivity
    grid = table.index.to_numpy()
    lines = {f"{100 * sensitivity.level:g}% limits": ax.fill_between(grid, table["lower"], table["upper"], alpha=0.2)}
    (lines["median"],) = ax.plot(grid, table["median"])
    ax.axhline(sensitivity.value, **_GUIDE)
    for point in result.tipping_points:
        (lines[f"tipping point {point:.3g}"],) = ax.plot(point, sensitivity.value, "o", color="C3")
    if grid[0] > 0 and np.diff(grid).max() > 5 * np.diff(grid).min():
        ax.set_xscale("log")
    ax.set_xlabel(result.label, parse_math=False)
    ax.set_ylabel(sensitivity.subject.name, parse_math=False)
    _legend(ax, lines)
    return ax
