"""The data with the fit. Each kind of plot draws on the Axes that it is given, and returns a caption."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.checks.layout import Layout
from rootstar.errors import FitError, InputError, NotAvailableError, listed
from rootstar.model.observations import Shown
from rootstar.plotting import plain
from rootstar.results.fit_plots import lifetimes, means, studies
from rootstar.results.fit_plots.scene import MOST_CURVES, Predict, Scene, response_label

MOST_MEANS = 30


def plot_fit(layout: Layout, shown: Shown, predict: Predict | None, level: float, x: Any, labels: Any, ax: Any) -> str:
    design = layout.design
    if labels is not None and not (design and "variances" in design.extras):
        raise InputError("labels= names the studies of a meta-analysis, and this fit has no variances=. Leave it out.")
    if design is None or (predict is None and shown.survival is None):
        if x is not None:
            raise NotAvailableError("This model predicts no mean from its columns, so it has no curve. Leave out x=.")
        return _without_columns(layout, shown, level, ax)
    scene = Scene(design, shown, predict, level)  # type: ignore[arg-type]
    if x is not None and x not in scene.sizes:
        raise InputError(f"x= takes a column on which the fit depends: {listed(scene.sizes) or 'here there is none'}.")
    if shown.survival is not None:
        return lifetimes.survival_curves(scene, x, ax)
    if x is not None:
        return _against(scene, x, ax)
    try:
        return _suitable(layout, scene, labels, ax)
    except (FitError, NotAvailableError):
        # The mean has no limits somewhere, and the data can still be shown.
        ax.set_xscale("linear")
        return means.against_fitted(shown, scene.response, ax)


def _without_columns(layout: Layout, shown: Shown, level: float, ax: Any) -> str:
    response = response_label(layout.design, shown)
    if layout.trend is None and not shown.is_share and (shown.lower == shown.upper).all():
        return means.distribution(shown, 1 - layout.observations.fitted.tails[1][0], response, level, ax)
    return means.against_fitted(shown, response, ax)


def _against(scene: Scene, x: str, ax: Any) -> str:
    """The other columns make groups while those are few, and the rest are held."""
    is_curve, others = x in scene.numbers, [name for name in scene.sizes if name != x]
    names: Sequence[str] = [] if is_curve else [x]
    for name in sorted(others, key=scene.sizes.__getitem__):
        if scene.groups([*names, name], MOST_CURVES if is_curve else MOST_MEANS):
            names = [*names, name]
    groups = scene.groups(names, len(scene.shown.counts))
    assert groups is not None
    caption = means.curves(scene, x, names, groups, ax) if is_curve else means.group_means(scene, names, groups, ax)
    held = scene.usual(name for name in others if name not in names)
    if scene.design.offset is not None and not scene.shown.is_rate and scene.design.at(scene.at({})).offset is None:
        held["offset"] = 0
    setting = ", ".join(
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}" for name, value in held.items()
    )
    if held:
        ax.set_title(plain(f"fit at {setting}"), fontsize="small", color="0.35", wrap=True)
    return caption + f" The fit is drawn at {setting}, and the data as they are." * bool(held)


def _suitable(layout: Layout, scene: Scene, labels: Any, ax: Any) -> str:
    design, shown, names = scene.design, scene.shown, list(scene.sizes)
    along = [name for name in scene.numbers if scene.sizes[name] > 2 or design.mean]
    if "variances" in design.extras and (len(along) != 1 or labels is not None):
        return studies.forest(scene, labels, ax)
    if design.offset is not None and not shown.is_rate:
        return means.against_fitted(shown, scene.response, ax)
    is_one_sample = not (
        names or design.random or shown.is_series or shown.is_rate or (shown.paper and "weights" in design.extras)
    )
    # A probability plot needs a sample in each group, and quantiles in closed form.
    has_samples = shown.paper and (is_one_sample or (shown.entry is not None and not design.random))
    most = min(MOST_CURVES, int(shown.counts.sum()) // 3)
    if has_samples and (shown.upper < np.inf).any() and (groups := scene.groups(names, most)):
        with contextlib.suppress(NotAvailableError):
            return lifetimes.probability_plot(scene, names, groups, ax)
    if along and scene.groups([name for name in names if name != along[0]], MOST_CURVES):
        return _against(scene, along[0], ax)
    if not names and (design.random or shown.is_series):
        return means.sequence(scene, ax)
    if is_one_sample and not (shown.is_share or shown.is_categorical or (shown.lower != shown.upper).any()):
        return _without_columns(layout, shown, scene.level, ax)
    if not along and (groups := scene.groups(names, MOST_MEANS)):
        return means.group_means(scene, names, groups, ax)
    return means.against_fitted(shown, scene.response, ax)
