"""The one place that starts a figure, so that matplotlib is imported only for a plot; and what plots share."""

from typing import Any

import numpy as np

BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
_CROWD = 2_000


def axes(ax: Any = None, size: tuple[float, float] = (6.4, 4.0)) -> Any:
    """The given Axes, or new ones."""
    return panels(1, size)[0] if ax is None else ax


def panels(count: int, size: tuple[float, float] = (8.4, 3.8)) -> list[Any]:
    """The Axes of a new figure."""
    from matplotlib import pyplot

    return side_by_side(pyplot.figure(figsize=size, layout="constrained"), count)


def side_by_side(figure: Any, count: int = 1) -> list[Any]:
    row = figure.subplots(1, count, squeeze=False)[0]
    for ax in row:
        ax.spines[["top", "right"]].set_visible(False)
    return list(row)


def dots(ax: Any, x: Any, y: Any, areas: Any = 1.0, **style: Any) -> None:
    """They shrink as they crowd, and past a crowd go into a vector file as one image."""
    shrink = min(1.0, (60 / max(len(x), 1)) ** 0.4)
    look = {"linewidths": 0, "alpha": 0.4 + 0.5 * shrink, "zorder": 1.5, "rasterized": len(x) > _CROWD}
    ax.scatter(x, y, s=26 * shrink * areas, **look | style)


def bins_of(values: Any) -> Any:
    """Numbers, in order, up to a dozen runs of about as many values each. Equal values stay together."""
    count, reach = int(np.clip(np.sqrt(len(values)) * 0.8, 3, 12)), np.ptp(values)
    rounded = np.round((values - values.min()) / reach, 9) if reach > 1e-10 * np.abs(values).max() else 0 * values
    distinct, codes = np.unique(rounded, return_inverse=True)
    if len(distinct) <= count:
        return codes
    cuts = np.quantile(rounded, np.arange(1, count) / count)
    return np.unique(np.searchsorted(cuts, rounded), return_inverse=True)[1]


def plain(text: object) -> str:
    """A user's own words, which matplotlib must not read as mathematics or as a hidden label."""
    from matplotlib import rcParams

    words = str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)
    return f" {words}" if words.startswith("_") else words


def some_of(count: int) -> Any:
    """Enough places in a rising sequence to draw it, with both its ends whole."""
    if count <= _CROWD:
        return np.arange(count)
    ends = np.geomspace(1, count, _CROWD // 4).astype(int) - 1
    return np.unique([ends, count - 1 - ends])
