"""The dose at which a curve reaches a given mean: in closed form where that always exists, and else as a root."""

import math
from collections.abc import Mapping

import numpy as np

from rootstar.errors import InputError, NotAvailableError
from rootstar.formula.prediction import FREE
from rootstar.interest.root import Root
from rootstar.interest.shape import folded, is_positive
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, number, solve_for, symbol

# Multiples of the highest dose at which a curve has reached its plateau, if it has one.
_FAR, _FARTHER = 1e6, 1e12
_BEYOND = np.geomspace(1e-2, 1e8, 21)
_PARTIAL = ("log", "log2", "log10", "log1p", "sqrt", "logit", "arctanh", "normal_quantile", "**")


def effective_dose(mean: Node, value: float, relative: bool, estimates: Mapping[str, float], doses: Array) -> Node:
    """`mean` holds the dose as FREE, and `doses` are the observed ones. Of several solutions it takes the lowest."""
    with quietly():
        mean = folded(mean, estimates, FREE)
        if FREE not in mean.names:
            raise InputError("At the values given, the mean does not depend on the dose.")
        curve, target = _relative(mean, value, estimates, float(doses.max())) if relative else (mean, number(value))
        if (dose := solve_for(FREE, curve, target)) is not None:
            if not _is_finite(dose):
                raise InputError(f"The mean cannot reach {value:g}. For a probability, write 0.5 for the ED50.")
            dose = folded(dose, estimates)
            # An even power has a second solution, which may be the one among the doses.
            if _always_exists(dose) and not (doses.max() <= 0 < dose.evaluate(estimates)):
                return dose
        return _root(curve, target, estimates, np.asarray(doses, dtype=float))


def _is_finite(node: Node) -> bool:
    """Whether every part of an expression that holds no parameter is a finite number."""
    return all(map(_is_finite, node.children)) if node.names else math.isfinite(node.evaluate({}))


def _always_exists(node: Node) -> bool:
    """Whether it takes no logarithm or root of something that parameters can make negative."""
    if node.op in _PARTIAL and (inner := node.children[0]).names and not (node.op == "log" and is_positive(inner)):
        return False
    return all(map(_always_exists, node.children))


def _relative(mean: Node, share: float, estimates: Mapping[str, float], highest: float) -> tuple[Node, Node]:
    """The curve without its level and its height, which cancel, and the value that it must then reach."""
    if not 0 < share < 1:
        raise InputError(f"With relative=True give a share between 0 and 1, such as 0.1 for an EC10, not {share:g}.")
    while len(holders := [child for child in mean.children if FREE in child.names]) == 1:
        if not (mean.op in ("+", "*") or (mean.op == "/" and holders[0] is mean.children[0])):
            break
        mean = holders[0]
    # A coefficient that is estimated on its bound of 0 still has the sign of the other side.
    values = {name: value or 1e-9 for name, value in estimates.items()}
    ends = []
    for limit, near, nearer in ((0, 1 / _FAR, 1 / _FARTHER), (math.inf, _FAR, _FARTHER)):
        end = folded(mean.substitute({FREE: limit}), values)
        if math.isnan(end.evaluate(values)):
            end, before = (mean.substitute({FREE: highest * multiple}) for multiple in (nearer, near))
            span = abs(end.evaluate(values) - mean.evaluate({**values, FREE: highest}))
            end = end if abs(end.evaluate(values) - before.evaluate(values)) < span / 2 + 1e-12 else number(math.inf)
        if not math.isfinite(end.evaluate(values)):
            raise NotAvailableError(
                f"relative=True needs a curve that levels off, but this mean has no finite limit "
                f"{'as the dose grows' if limit else 'at a dose of 0'}. Give the mean itself, without relative=True."
            )
        ends.append(end)
    return mean, folded(ends[0] * (1 - share) + ends[1] * share, values)


def _root(curve: Node, target: Node, estimates: Mapping[str, float], doses: Array) -> Node:
    """On the scale of the logarithm, if no dose is negative."""
    is_logged = doses.min() >= 0 < doses.max()
    observed = np.log(doses[doses > 0]) if is_logged else doses
    low, high = observed.min(), observed.max()
    if is_logged:
        curve, beyond = curve.substitute({FREE: symbol(FREE).apply("exp")}), np.geomspace(0.1, 60, 21)
    else:
        beyond = (high - low or 1) * _BEYOND
    grid = np.concatenate([low - beyond[::-1], np.linspace(low, high, 41), high + beyond])
    means, goal = curve.evaluate({**estimates, FREE: grid}), target.evaluate(estimates)
    above, below = means > goal, means <= goal
    cells = np.flatnonzero(above[:-1] & below[1:] | below[:-1] & above[1:])
    if not cells.size:
        raise NotAvailableError(
            f"The fitted curve never reaches {goal:g}: it runs from {np.nanmin(means):.4g} to {np.nanmax(means):.4g}. "
            "Ask for a mean in that range, or for a share of the range with relative=True."
        )
    outside = np.maximum(low - grid[cells], grid[cells + 1] - high).clip(0) * ~(
        (grid[cells] < low) & (doses.min() == 0)
    )
    cell = cells[outside.argmin()]
    root = Root.of(curve - target if above[cell] else target - curve, grid, float(grid[cell + 1]))
    return root.apply("exp") if is_logged else root
