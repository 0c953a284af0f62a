"""The p-value function."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.curve.inverter import UnansweredError, invert
from rootstar.curve.likelihood import display_grid, label_axis
from rootstar.curve.limits import Method, axis_of, positions_of
from rootstar.curve.point import Point
from rootstar.curve.results import score_range
from rootstar.errors import NotAvailableError
from rootstar.methods.default import auto
from rootstar.methods.subject import Subject, method_named
from rootstar.numerics import Array, special
from rootstar.optimum.profile import Profile
from rootstar.plotting import axes

_STYLES: dict[str, dict[str, Any]] = {
    "wald": {"linestyle": "-.", "color": "0.55"},
    "profile": {"linestyle": "--", "color": "C1"},
}


def plot_pvalues(subject: Subject, names: Sequence[str], level: float, ax: Any = None) -> Any:
    methods = {name: method_named(name) for name in names}
    values, curves = subject.answer(lambda profile: _pvalue_functions(profile, methods, level))
    ax = axes(ax)
    for name, scores in curves.items():
        ax.plot(values, 2 * special.ndtr(-np.abs(scores)), label=name, **_STYLES.get(name, {}))
    ax.axhline(1 - level, color="0.6", linewidth=0.8, linestyle=":")
    label_axis(ax, subject.interest, values)
    ax.set(ylabel="two-sided p-value", ylim=(0, 1.03))
    ax.legend(frameon=False)
    return ax


def _pvalue_functions(profile: Profile, methods: Mapping[str, Method], level: float) -> tuple[Array, dict[str, Array]]:
    """Values that span the limits, and each method's scores there."""
    interest, axis = profile.interest, axis_of(profile)
    reach = score_range(level)[1] + 0.9
    try:
        span = invert(lambda positions: auto(Point(profile, positions)).values, axis, -reach, reach)
    except UnansweredError:
        span = [(axis.centre - 3 * axis.standard_error, axis.centre + 3 * axis.standard_error)]
    if not span:
        raise NotAvailableError(f"Every value of {interest.name} is rejected, so there is nothing to draw.")
    values = display_grid(interest, axis, span, 161)
    return values, {
        name: method(Point(profile, positions_of(interest, values))).values for name, method in methods.items()
    }
