"""From start=, bounds= and by= to the named parameters of a nonlinear model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.model.parameters import POSITIVE, WORKING
from rootstar.models.families.base import Family, Response
from rootstar.models.nonlinear.curves import positive_names
from rootstar.models.nonlinear.log_logistic import order_of, self_start, spare_starts
from rootstar.models.nonlinear.reading import CURVE, curve_in, elements
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, symbol


@dataclass(frozen=True)
class Named:
    variables: list[str]
    """The parameters as the expressions name them."""
    names: list[str]
    """The same with one for each level. The arrays hold working values, in this order."""
    start: Array
    limits: Array
    ordered: Array
    transforms: Mapping[str, Node]
    """By variable."""
    spares: Array | None = None
    """Other starts, if the curve found its own."""
    slopes: tuple[str, ...] = ()
    """The names that then say how steep it is."""

    def logged(self, design: Design, variable: str, sign: float = 1.0) -> "Named":
        """With the logarithm of a variable's size for its working value."""
        index = [self.names.index(name) for name in elements(design, variable)]
        start, limits = self.start.copy(), self.limits.copy()
        start[index] = np.log(np.abs(start[index]))
        limits[:, index] = np.sort(np.log(np.maximum(sign * limits[:, index], 0)), axis=0)
        transforms = {**self.transforms, variable: POSITIVE if sign > 0 else -POSITIVE}
        return replace(self, start=start, limits=limits, transforms=transforms)

    def in_working_values(self, tree: Node) -> Node:
        return tree.substitute(
            {key: step.substitute({WORKING.value: symbol(key)}) for key, step in self.transforms.items()}
        )


def read_named(design: Design, family: Family, response: Response, options: Mapping[str, Any]) -> Named:
    trees = [tree for tree in (design.mean, design.expressions.get("variance")) if tree is not None]
    if not trees:
        raise InputError(
            "start=, bounds= and by= are for a nonlinear formula, such as `y ~ a * x**b` with start={'a': 1, 'b': 1}, "
            "and variance= needs rs.fit. This model uses no parameter named in start=."
        )
    if design.predictors and (design.predictors.keys() != {"dispersion"} or "variance" in options):
        raise NotAvailableError(
            f"The option {listed(design.predictors)} does not go with "
            + ("variance=. Write the whole variance function there." if "variance" in options else "a nonlinear mean.")
        )
    used, curve = {name for tree in trees for name in tree.names} - design.columns.keys(), curve_in(design.formula)
    if unused := [name for name in design.by if name not in used]:
        raise InputError(f"by= names {listed(unused)}, but the formula's parameters are {listed(sorted(used))}.")
    given = _read_start(options.get("start", {}), design, used, family)
    owners = {each: name for name in used for each in elements(design, name)}
    variables = list(dict.fromkeys([*(curve.free if curve else ()), *(owners[name] for name in given), *design.by]))
    names = [each for name in variables for each in elements(design, name)]
    if missing := [name for name in names if name not in given and not (curve and owners[name] in curve.free)]:
        raise InputError(f"Give {listed(missing)} a value in start=.")
    limits, ordered = _read_bounds(options.get("bounds", {}), design, names, given), np.zeros((0, len(names)))
    if curve is not None:
        is_mean = family.link.name == "identity" and curve.around == symbol(CURVE) and design.offset is None
        is_count = is_mean and family.is_discrete
        extent = (0.0, family.ceiling) if is_count else (-np.inf, np.inf)
        target = np.broadcast_to(family.rough_location(response)[0], design.nobs)
        given = (
            self_start(curve, design, target if design.offset is None else target - design.offset, given, extent)
            | given
        )
        ordered, bounds = order_of(curve, design, names)
        for index, owner in enumerate(map(owners.get, names)):
            if owner in ("bottom", "top") and owner in curve.free:
                limits[:, index] = np.clip(np.clip(limits[:, index], *extent), *bounds.get(owner, extent))
    start = np.clip([given[name] for name in names], *limits)
    named = Named(variables, names, start, limits, ordered, {})
    # On the scale of its logarithm a parameter cannot leave its range, and the likelihood's ridges are straighter.
    for name in sorted(positive_names(design.mean, design.columns) if design.mean else ()):
        if all(start[names.index(each)] > 0 for each in elements(design, name)):
            named = named.logged(design, name)
    if curve is not None and variables == curve.free:
        spares = spare_starts(curve, design, [owners[name] for name in names], named.start)
        return replace(
            named, spares=np.clip(spares, *named.limits), slopes=tuple(n for n in names if owners[n] == "slope")
        )
    return named


def _for_each_level(values: Mapping[str, Any], design: Design) -> dict[str, Any]:
    """What is given for a parameter serves for those of its levels that have nothing of their own."""
    return {each: values.get(each, value) for name, value in values.items() for each in elements(design, name)}


def _read_start(start: Any, design: Design, used: set[str], family: Family) -> dict[str, float]:
    try:
        given = _for_each_level({name: float(value) for name, value in start.items()}, design)
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError("start= must map each parameter's name to one number, as in {'a': 1, 'b': 0.5}.") from None
    known = {each for name in used for each in elements(design, name)}
    if unused := [name for name in given if name not in known and name not in family.parameters]:
        raise InputError(f"start= names {listed(unused)}, which neither the formula nor variance= uses. Remove it.")
    if missing := [name for name, value in given.items() if not np.isfinite(value)]:
        raise InputError(f"The start of {listed(missing)} must be a finite number.")
    # The family starts its own parameters from the residuals.
    return {name: value for name, value in given.items() if name in known}


def _read_bounds(bounds: Any, design: Design, names: list[str], start: Mapping[str, float]) -> Array:
    limits = dict.fromkeys(names, (-np.inf, np.inf))
    try:
        for name, (low, high) in _for_each_level(bounds, design).items():
            limits[name] = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError("bounds= must map a name to (low, high), with None for no bound: {'c': (0, 1)}.") from None
    for name, (low, high) in limits.items():
        if name not in names:
            raise InputError(f"bounds= names {name!r}, but only the formula's parameters take one: {listed(names)}.")
        if not low < high:
            raise InputError(f"The bounds of {name!r} must be a low number and then a higher one.")
        if not low <= start.get(name, low) <= high:
            raise InputError(f"{name!r} starts at {start[name]:g}, which must lie in a range ({low:g}, {high:g}).")
    return np.array(list(limits.values())).reshape(-1, 2).T
