"""Plots of a coverage study. Bars and bands reach two Monte Carlo errors each way."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.numerics import Array
from rootstar.plotting import axes
from rootstar.study.tally import CoverageRow

_NOMINAL = {"color": "0.25", "linestyle": "--", "linewidth": 1}


def _percentages(rows: Sequence[CoverageRow], rate: str) -> tuple[Array, Array]:
    rates = [getattr(row, rate) for row in rows]
    errors = [row.error(value) for row, value in zip(rows, rates)]
    return 100 * np.array(rates, dtype=float), 200 * np.array(errors, dtype=float)


def _plain(text: str) -> str:
    """Wrapped, and escaped: Matplotlib would read what lies between two dollar signs as mathematics."""
    return textwrap.fill(text, 55).replace("$", r"\$")


def _label(row: CoverageRow) -> str:
    covered = "" if row.coverage is None else f" ({100 * row.coverage:.1f}%)"
    share = row.unanswered / row.replicates
    return _plain(f"{row.name}{covered}") + f"\n{share:.0%} unanswered" * (share >= 0.01)


def plot_tails(rows: Sequence[CoverageRow], nominals: Mapping[str, float], title: str, ax: Any) -> Any:
    """A bar for each method: leftwards the sets that lie below the truth, rightwards those above it."""
    ax = axes(ax, (6.4, 1.7 + 0.4 * len(rows)))
    places = np.arange(len(rows))
    for rate, sign, label in (("too_low", -1, "set below the truth"), ("too_high", 1, "set above the truth")):
        if nominal := nominals[rate]:
            rates, errors = _percentages(rows, rate)
            ax.barh(places, sign * rates, 0.6, xerr=None if rows[0].exact else errors, label=label)
            ax.axvline(
                sign * 100 * nominal, label="nominal" if sign > 0 or not nominals["too_high"] else None, **_NOMINAL
            )
    ax.set_yticks(places, [_label(row) for row in rows])
    ax.set_ylim(len(rows) - 0.5, -1.3)
    ax.xaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    ax.set(xlabel="Misses (%)", title=_plain(title))
    ax.legend(loc="upper center", ncols=3, fontsize="small", framealpha=1, edgecolor="none", borderaxespad=0)
    return ax


def plot_rates(rows: Sequence[CoverageRow], labels: tuple[str, str], nominal: float, ax: Any) -> Any:
    """A bar for each method's rate of rejection."""
    ax = axes(ax, (6.4, 1.7 + 0.4 * len(rows)))
    rates, errors = _percentages(rows, "power")
    ax.barh([row.name for row in rows], rates, 0.6, xerr=None if rows[0].exact else errors)
    ax.axvline(100 * nominal, **_NOMINAL)
    ax.set(xlabel=labels[1], title=_plain(labels[0]), ylim=(len(rows) - 0.5, -0.5))
    return ax


def plot_grid(
    grid: Sequence[CoverageRow],
    varied: Sequence[str],
    interest: str,
    labels: tuple[str, str],
    rate: str,
    nominal: float,
    ax: Any,
) -> Any:
    """A line for each method, and for each value of any further parameter that the grid varies.

    `labels` are the title and the name of the rate.
    """
    ax = axes(ax)
    truths = np.array([row.truth for row in grid])
    distinct = np.unique(np.round(truths / (np.abs(truths).max() + 1e-6), 8))
    is_crossed = len(distinct) < len({tuple(row.at.items()) for row in grid})
    # One true value of the interest can stand for several settings, and then a stated parameter is the axis.
    axis = max(varied, key=lambda name: len({row.at.get(name) for row in grid})) if is_crossed else None
    axis = varied[0] if len(varied) == 1 else axis
    lines: dict[str, list[CoverageRow]] = {}
    for row in grid:
        rest = [f"{name} = {row.at[name]:g}" for name in varied if axis and name != axis and name in row.at]
        lines.setdefault(", ".join([row.name, *rest]), []).append(row)
    for label, rows in lines.items():
        places = np.array([row.at.get(axis, np.nan) if axis else row.truth for row in rows])
        order = places.argsort()
        rates, errors = (part[order] for part in _percentages(rows, rate))
        (line,) = ax.plot(places[order], rates, marker="o", markersize=3, label=_plain(label))
        ax.fill_between(places[order], rates - errors, rates + errors, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.axhline(100 * nominal, label="nominal", **_NOMINAL)
    ax.set(xlabel=_plain(f"True {axis or interest}"), ylabel=labels[1], title=_plain(labels[0]))
    ax.legend(frameon=False, fontsize="small")
    return ax
