"""The one place that starts a figure, so that matplotlib is imported only for a plot."""

from typing import Any


def axes(ax: Any = None, size: tuple[float, float] = (6.4, 4.0)) -> Any:
    """The given Axes, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax
