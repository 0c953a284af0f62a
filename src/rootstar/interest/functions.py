"""A user's function of `p` as an interest: traced into an expression if possible, else differenced."""

from __future__ import annotations

import math
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array, differences
from rootstar.numerics.batching import Portable
from rootstar.numerics.expression import FUNCTIONS, Node, number, symbol

# In standard errors: as far as the limits at any usual level.
_NEAR = 3.0
_OPERATORS: dict[str, Callable[..., Node]] = {
    "add": Node.__add__,
    "subtract": Node.__sub__,
    "multiply": Node.__mul__,
    "divide": Node.__truediv__,
    "power": Node.__pow__,
    "negative": Node.__neg__,
    "square": lambda node: node**2,
    "absolute": lambda node: node.apply("abs"),
    "ndtr": lambda node: node.apply("normal_cdf"),
}


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for a number and records what is done to it. Anything it cannot record raises."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        name = ufunc.__name__
        operation = (lambda node: node.apply(name)) if name in FUNCTIONS else _OPERATORS[name]
        if method != "__call__":
            return NotImplemented

        def record(*operands: Any) -> Traced:
            return Traced(operation(*(x.node if isinstance(x, Traced) else number(x) for x in operands)))

        return np.frompyfunc(record, len(inputs), 1)(*(np.array(operand, dtype=object) for operand in inputs))

    def __bool__(self) -> bool:
        raise TypeError("A branch cannot be traced.")

    def __getattr__(self, name: str) -> Any:
        # NumPy applies exp to an array of objects by calling each one's method of that name.
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return lambda: Traced(self.node.apply(name))


@dataclass(frozen=True, eq=False)
class Differenced:
    function: Callable[[dict[str, Any]], Any]
    parameters: Parameters
    steps: Array

    def one(self, natural: Array) -> float:
        try:
            return float(np.asarray(self.function(self.parameters.grouped(natural)), dtype=float).item())
        except (ArithmeticError, ValueError):
            return np.nan

    def _values(self, theta: Array) -> Array:
        return np.apply_along_axis(self.one, -1, self.parameters.natural(theta))

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        if order == 0:
            return self._values(theta), np.zeros_like(theta), None
        if order == 1:
            return *differences.jacobian(self._values, theta, self.steps), None
        return differences.hessian(self._values, theta, self.steps)


def _with_numpy_for_math(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy that sees NumPy in place of the math module, whose functions cannot be traced."""
    if not isinstance(function, types.FunctionType):
        return function
    scope = {name: np if value is math else value for name, value in function.__globals__.items()}
    return types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


def check_continuous(name: str, function: Differenced, theta: Array, errors: Array) -> None:
    """Refuse a function with a pole or a jump near the estimate, since differences cannot follow it across."""
    errors = np.minimum(errors, 1)
    _, (gradient,), hessian = function(theta[None], 2)
    assert hessian is not None
    # A ratio's denominator changes fastest in the plane of the gradient and the gradient's own change.
    plane = np.linalg.qr(
        np.nan_to_num(np.column_stack([gradient, hessian[0] @ (errors**2 * gradient)])) * errors[:, None]
    )[0]
    turns = np.linspace(0, np.pi, 8, endpoint=False)
    lines = np.column_stack([np.cos(turns), np.sin(turns)])[:, : len(theta)] @ plane.T * errors
    distances, rows, jumps = np.tile(np.linspace(-_NEAR, _NEAR, 9), (len(lines), 1)), np.arange(len(lines)), []
    for _ in range(6):
        values = function((theta + distances[..., None] * lines[:, None]).reshape(-1, len(theta)), 0)[0]
        changes = np.nan_to_num(np.abs(np.diff(values.reshape(distances.shape))))
        cells = changes.argmax(1)
        jumps.append(changes[rows, cells])
        distances = np.linspace(distances[rows, cells], distances[rows, cells + 1], 9, axis=1)
    # Over a stretch 30,000 times shorter, a continuous function changes far less.
    if (jumps[-1] > jumps[0] / 10 + 1e-6 * np.median(jumps[0])).any():
        raise NotAvailableError(
            f"Near the estimate, {name} jumps or passes through infinity, and its code cannot be traced. Write it as "
            "an expression, or with NumPy's functions and no branches."
        )


def read_function(
    function: Callable[..., Any], parameters: Parameters, theta: Array, errors: Array
) -> Node | Differenced:
    """`theta` is the estimate and `errors` its standard errors."""
    natural = parameters.natural(theta)
    values = parameters.grouped(natural)
    try:
        expected = float(np.asarray(function(values), dtype=float).item())
    except Exception as error:
        raise InputError(
            f"The interest must be a function of p that returns one number, but it raised {error!r}. "
            f"The keys of p are {listed(values)}."
        ) from error
    try:
        stand_ins = np.array([Traced(symbol(name)) for name in parameters.names], dtype=object)
        node = np.asarray(_with_numpy_for_math(function)(parameters.grouped(stand_ins))).item().node
        if np.isclose(node.evaluate(dict(zip(parameters.names, natural))), expected, rtol=1e-6, atol=0):
            return node
    except Exception:  # the function uses something that only takes real numbers, so it is differenced instead
        pass
    return Differenced(Portable(function), parameters, 0.01 * np.minimum(errors, 1))
