"""From what the user wrote to an Interest in the solver's coordinates."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.syntax import respell
from rootstar.interest.base import Interest, Linear, Ratio, Smooth
from rootstar.interest.functions import Differenced, check_continuous, read_function
from rootstar.interest.index import single_index, wrapped, wrappings
from rootstar.interest.removable import bridged, is_removable
from rootstar.interest.root import Root
from rootstar.interest.scale import Scale
from rootstar.interest.shape import as_fraction, factors, folded, is_positive, peel
from rootstar.interest.smooth import Implicit, smooth_of
from rootstar.model.base import Model
from rootstar.model.likelihood import Bounds
from rootstar.model.parameters import WORKING, Parameters, Role
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, parse, symbol


def from_expression(name: str, node: Node, parameters: Parameters, theta: Array, bounds: Bounds = None) -> Interest:
    natural = {key: step.substitute({WORKING.value: symbol(key)}) for key, step in parameters.transforms.items()}
    working = node.substitute(natural)
    if node.op != "name":
        working = folded(working, dict(zip(parameters.names, parameters.working(theta))))
    if not working.names:
        raise InputError(f"{name} is {working.value:g} whatever the parameters are, so there is nothing to infer.")
    interest, core = _shaped(name, working, parameters, theta, bounds)
    has_level = node.op != "name" and any(parameters.roles.get(name) is Role.LEVEL for name in core.names)
    is_linear = isinstance(interest.top, Linear) and not interest.circular
    is_effect = is_linear and not has_level and (core.op == "name" or core.names.isdisjoint(natural))
    owns_zero = all(step.evaluate({key: np.float64(0)}) == 0 for key, step in natural.items() if key in core.names)
    if is_effect and owns_zero and interest.scale(0.0) in (0, 1):
        return dataclasses.replace(interest, null=0.0)
    return interest


def _shaped(name: str, node: Node, parameters: Parameters, theta: Array, bounds: Bounds) -> tuple[Interest, Node]:
    """The interest with the simplest core that gives the same level sets, and that core."""
    core, scale = peel(node)
    interest = _of_core(name, core, scale, parameters, theta)
    if interest.is_flat:
        return interest, core
    for part, rest in wrappings(core):
        inner, inner_core = _shaped(name, part, parameters, theta, bounds)
        if (found := wrapped(_within_bounds(inner, bounds), rest, theta)) is not None:
            return dataclasses.replace(found, scale=Scale(found.scale.steps + scale.steps)), inner_core
    return interest, core


def _of_core(name: str, core: Node, scale: Scale, parameters: Parameters, theta: Array) -> Interest:
    top, bottom = as_fraction(core)
    if bottom.names:
        numerator, denominator = smooth_of(top, parameters), smooth_of(bottom, parameters)
        if isinstance(numerator, Linear) and isinstance(denominator, Linear):
            return _ratio(name, scale, numerator, denominator, theta)
        poles = []
        for factor in factors(bottom):
            if factor.names and not is_removable(top / factor, factor, parameters, theta):
                poles.append(factor)
            else:
                top = top / factor
        if poles:
            parts = (bridged(part, parameters, theta) for part in (top, functools.reduce(Node.__mul__, poles)))
            return _ratio(name, scale, next(parts), next(parts), theta)
    low, high = scale.steps[0].domain if scale.steps else (-math.inf, math.inf)
    low = max(low, 0.0) if is_positive(core, strictly=False) else low
    return (Implicit if isinstance(core, Root) else Interest)(name, scale, bridged(core, parameters, theta), low, high)


def _ratio(name: str, scale: Scale, numerator: Smooth, denominator: Smooth, theta: Array) -> Ratio:
    (height, (rise,), _), (depth, (run,), _) = numerator(theta[None], 1), denominator(theta[None], 1)
    # Make the numerator orthogonal to the denominator, so that equal angles are about equally far apart.
    middle = rise @ run / (run @ run)
    width = np.linalg.norm(rise - middle * run) / np.linalg.norm(run)
    if not width > 1e-13 * abs(middle):
        width = abs(height[0] - middle * depth[0]) / np.linalg.norm(run)
    return Ratio(name, scale, numerator, bottom=denominator, middle=float(middle), width=float(width))


def _within_bounds(interest: Interest, bounds: Bounds) -> Interest:
    if bounds is None or interest.circular or not isinstance(interest.top, Linear):
        return interest
    used = interest.top.weights != 0
    low, high = np.sort([interest.top.weights[used] * edge[used] for edge in bounds], axis=0).sum(1)
    low, high = low + interest.top.shift, high + interest.top.shift
    low, high = max(interest.low, float(low)), min(interest.high, float(high))
    return dataclasses.replace(interest, low=low, high=high, null=interest.null if low <= 0 <= high else None)


def _check_identified(name: str, source: Node | Differenced, parameters: Parameters, theta: Array) -> None:
    if parameters.aliases is None:
        return
    # With every working value free to move, the interest must still not follow the aliased directions.
    scales = np.linalg.norm(np.column_stack([parameters.basis, parameters.aliases]), axis=1)
    free = dataclasses.replace(parameters, basis=np.diag(scales), origin=parameters.working(theta), aliases=None)
    still = np.zeros((1, len(scales)))
    if isinstance(source, Differenced):
        gradient = dataclasses.replace(source, parameters=free, steps=np.full(len(scales), 1e-3))(still, 1)[1]
    else:
        gradient = from_expression(name, source, free, still[0]).core(still)[1]
    if confounded := parameters.confounded(gradient[0] / scales):
        raise NotAvailableError(
            f"{name} is not identified: the data cannot tell {listed(confounded)} apart (they are aliased). "
            "Drop one of them from the model, or ask about a combination that the data do determine."
        )


def build_interest(
    name: str, source: str | Node | Callable[..., Any], model: Model, theta: Array, errors: Array
) -> Interest:
    """`theta` is the estimate, or an ordinary point if that is extreme, and `errors` its standard errors."""
    parameters = model.parameters
    read: Node | Differenced
    if isinstance(source, str):
        source = respell(source, parameters.names)
        read = symbol(source) if source in parameters.names else parse(source, parameters.names)
    else:
        read = source if isinstance(source, Node) else read_function(source, parameters, theta, errors)
    if isinstance(read, Node):
        parameters.check_names(read.names)
        if not read.names:
            raise InputError(f"The interest {name} holds no parameter. The parameters are {listed(parameters.names)}.")
    _check_identified(name, read, parameters, theta)
    if isinstance(read, Differenced):
        interest = Interest(name, Scale(), read)
    else:
        interest = from_expression(name, read, parameters, theta, model.bounds)
    if not interest.is_flat:
        interest = single_index(interest, theta, errors) or interest
    if isinstance(interest.top, Differenced):
        check_continuous(name, interest.top, theta, errors)
    return _within_bounds(interest, model.bounds)
