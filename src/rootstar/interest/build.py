"""From what the user wrote to an Interest in the solver's coordinates."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.syntax import respell
from rootstar.interest.base import Interest, Linear, Ratio, Smooth
from rootstar.interest.functions import Differenced, read_function
from rootstar.interest.index import single_index
from rootstar.interest.scale import Scale
from rootstar.interest.shape import as_fraction, is_positive, peel
from rootstar.model.base import Model
from rootstar.model.parameters import WORKING, Parameters, Role
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, parse, symbol


class Curved:
    """A nonlinear expression in working values, as a function of theta."""

    def __init__(self, derivatives: Any, names: list[str], basis: Array, origin: Array) -> None:
        self._derivatives, self._names, self._basis, self._origin = derivatives, names, basis, origin

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        working = dict(zip(self._names, (self._origin + theta @ self._basis.T).T))
        gradient = np.zeros((len(theta), len(self._names)))
        if order == 0:
            return self._derivatives.value(working), gradient @ self._basis, None
        value, first, *second = self._derivatives(working) if order == 2 else self._derivatives.gradient(working)
        for index, entry in enumerate(first):
            gradient[:, index] = entry
        if order == 1:
            return value, gradient @ self._basis, None
        hessian = np.zeros(gradient.shape + gradient.shape[1:])
        for (row, column), entry in second[0].items():
            hessian[:, row, column] = hessian[:, column, row] = entry
        return value, gradient @ self._basis, self._basis.T @ hessian @ self._basis


def _smooth(node: Node, parameters: Parameters) -> Smooth:
    names = sorted(node.names)
    rows = [parameters.names.index(name) for name in names]
    basis, origin = parameters.basis[rows], parameters.origin[rows]
    if node.op == "name":
        return Linear(basis[0], float(origin[0]))
    from rootstar.numerics.symbolic import Derivatives

    derivatives = Derivatives(node, names)
    if not derivatives.is_linear:
        return Curved(derivatives, names, basis, origin)
    shift, weights, _ = derivatives(dict(zip(names, origin)))
    return Linear(np.array(weights, dtype=float) @ basis, float(shift))


def from_expression(name: str, node: Node, parameters: Parameters, theta: Array) -> Interest:
    natural = {key: step.substitute({WORKING.value: symbol(key)}) for key, step in parameters.transforms.items()}
    core, scale = peel(node.substitute(natural))
    top, bottom = as_fraction(core)
    if bottom.names:
        numerator, denominator = _smooth(top, parameters), _smooth(bottom, parameters)
        (height, (rise,), _), (_, (run,), _) = numerator(theta[None], 1), denominator(theta[None], 1)
        # Make the numerator orthogonal to the denominator, so that equal angles are about equally far apart.
        middle = rise @ run / (run @ run)
        width = np.linalg.norm(rise - middle * run) / np.linalg.norm(run)
        if not width > 1e-13 * abs(middle):
            width = abs(height[0] - middle * denominator(theta[None], 0)[0][0]) / np.linalg.norm(run)
        return Ratio(name, scale, numerator, bottom=denominator, middle=float(middle), width=float(width))
    low, high = scale.steps[0].domain if scale.steps else (-math.inf, math.inf)
    low = max(low, 0.0) if is_positive(core, strictly=False) else low
    smooth = _smooth(core, parameters)
    has_level = node.op != "name" and any(parameters.roles.get(name) is Role.LEVEL for name in core.names)
    is_effect = isinstance(smooth, Linear) and not has_level and (core.op == "name" or core.names.isdisjoint(natural))
    owns_zero = all(step.evaluate({key: np.float64(0)}) == 0 for key, step in natural.items() if key in core.names)
    null = 0.0 if is_effect and owns_zero and scale(0.0) in (0, 1) else None
    return Interest(name, scale, smooth, low, high, null)


def _within_bounds(interest: Interest, model: Model) -> Interest:
    if model.bounds is None or interest.circular or not isinstance(interest.top, Linear):
        return interest
    used = interest.top.weights != 0
    low, high = np.sort([interest.top.weights[used] * edge[used] for edge in model.bounds], axis=0).sum(1)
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
        return _within_bounds(single_index(name, read, theta, errors) or Interest(name, Scale(), read), model)
    return _within_bounds(from_expression(name, read, parameters, theta), model)
