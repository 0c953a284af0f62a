"""Exact first and second derivatives of an expression: SymEngine differentiates, and NumPy evaluates in batches."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import symengine as se

from rootstar.errors import InputError
from rootstar.numerics.expression import Node, constant, lazy_special

_TO_SYMENGINE: dict[str, Callable[..., Any]] = {
    "+": se.Add,
    "*": se.Mul,
    "/": lambda x, y: x / y,
    "**": se.Pow,
    "exp": se.exp,
    "log": se.log,
    "log2": lambda x: se.log(x) / se.log(2.0),
    "log10": lambda x: se.log(x) / se.log(10.0),
    "log1p": lambda x: se.log(1 + x),
    "expm1": lambda x: se.exp(x) - 1,
    "sqrt": se.sqrt,
    "abs": lambda x: (x**2) ** 0.5,
    "sin": se.sin,
    "cos": se.cos,
    "tan": se.tan,
    "arcsin": se.asin,
    "arccos": se.acos,
    "arctan": se.atan,
    "sinh": se.sinh,
    "cosh": se.cosh,
    "tanh": se.tanh,
    "arcsinh": se.asinh,
    "arccosh": se.acosh,
    "arctanh": se.atanh,
    "expit": lambda x: 1 / (1 + se.exp(-x)),
    "logit": lambda x: se.log(x) - se.log(1 - x),
    "normal_cdf": lambda x: se.erfc(-x / se.sqrt(2.0)) / 2,
    "gamma": se.gamma,
    "minimum": lambda x, y: se.Piecewise((x, x < y), (y, True)),
    "maximum": lambda x, y: se.Piecewise((x, y < x), (y, True)),
}
_TO_NUMPY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Mul": np.multiply,
    "Pow": np.power,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "StrictLessThan": np.less,
    "atanh": np.arctanh,
    "erfc": lazy_special("erfc"),
    "gamma": lazy_special("gamma"),
    "polygamma": lazy_special("polygamma"),
}


def _capped_exp(power: Any) -> Any:
    """Never infinite, so that the derivatives of a saturated logistic curve come out as 0 and not as inf * 0."""
    return np.exp(np.minimum(power, 600.0))


def _vanishing_product(left: Any, right: Any) -> Any:
    product = np.multiply(left, right)
    return np.where(product == product, product, 0.0)


def _symbolic(node: Node, symbols: Mapping[str, Any]) -> Any:
    if not node.names:
        value = constant(node)
        # Whole powers let sqrt(v)**2 cancel, which keeps derivatives finite at a variance of 0.
        return se.Integer(int(value)) if value.is_integer() and abs(value) < 100 else se.RealDouble(value)
    if node.op == "name":
        return symbols[node.value]
    if node.op not in _TO_SYMENGINE:
        raise InputError(f"{node.op}() cannot be differentiated here. Apply it to the whole expression, or to numbers.")
    return _TO_SYMENGINE[node.op](*(_symbolic(child, symbols) for child in node.children))


class Derivatives:
    """An expression with its gradient and Hessian in `variables`. Its other names are data."""

    def __init__(self, node: Node, variables: Sequence[str], vanishing: bool = False) -> None:
        """With `vanishing`, 0 * inf is 0 in the derivatives, as it is where a dose of 0 is raised to a power."""
        self._inputs = sorted(node.names | set(variables))
        symbols = {name: se.Symbol(f"x{index}") for index, name in enumerate(self._inputs)}
        self._registers: list[Any] = [None] * len(symbols)
        self._steps: list[tuple[Callable[..., Any], list[int], int]] = []
        self._pairs: dict[tuple[Any, int, int], int] = {}
        known = {symbol: index for index, symbol in enumerate(symbols.values())}

        expression = _symbolic(node, symbols)
        self._value = self._record(expression, known)
        self._value_steps = len(self._steps)
        first = [expression.diff(symbols[name]) for name in variables]
        self._gradient = [self._record(entry, known) for entry in first]
        self._gradient_steps = len(self._steps)
        self._hessian = {
            (row, column): self._record(second, known)
            for row, entry in enumerate(first)
            if not entry.is_Number
            for column in range(row + 1)
            if (second := entry.diff(symbols[variables[column]])) != 0
        }
        self.is_linear = not self._hessian
        if vanishing:
            self._steps[self._value_steps :] = [
                (_vanishing_product if function is np.multiply else function, arguments, target)
                for function, arguments, target in self._steps[self._value_steps :]
            ]

    def _record(self, expression: Any, known: dict[Any, int]) -> int:
        """The register that holds `expression`. A part that several derivatives share is computed once."""
        if expression not in known:
            if not expression.args or expression.is_Number:
                self._registers.append(float(expression))
            elif expression.is_Pow and expression.args[0] == se.E:
                self._step(_capped_exp, [self._record(expression.args[1], known)])
            elif expression.is_Pow and expression.args[1].is_Integer and abs(expression.args[1]) <= 4:
                self._whole_power(expression.args[0], int(expression.args[1]), known)
            elif isinstance(expression, se.Piecewise):
                chosen, condition, otherwise = (self._record(part, known) for part in expression.args[:3])
                self._step(np.where, [condition, chosen, otherwise])
            else:
                function = _TO_NUMPY[type(expression).__name__]
                arguments = [self._record(part, known) for part in expression.args]
                if len(arguments) > 2:
                    # In a fixed order, so that products which begin alike share their beginning.
                    ordered = sorted(arguments, key=lambda index: (self._registers[index] is not None, index))
                    last = functools.reduce(lambda left, right: self._shared(function, left, right), ordered[:-1])
                    self._step(function, [last, ordered[-1]])
                else:
                    self._step(function, arguments)
            known[expression] = len(self._registers) - 1
        return known[expression]

    def _whole_power(self, base: Any, power: int, known: dict[Any, int]) -> None:
        """By multiplication, which is ten times quicker than `np.power`."""
        if power == -1:
            self._step(np.divide, [self._record(se.S.One, known), self._record(base, known)])
        else:
            unit = 1 if power > 0 else -1
            self._step(np.multiply, [self._record(base**unit, known), self._record(base ** (power - unit), known)])

    def _shared(self, function: Callable[..., Any], left: int, right: int) -> int:
        if (key := (function, left, right)) not in self._pairs:
            self._pairs[key] = self._step(function, [left, right])
        return self._pairs[key]

    def _step(self, function: Callable[..., Any], arguments: list[int]) -> int:
        self._steps.append((function, arguments, len(self._registers)))
        self._registers.append(None)
        return len(self._registers) - 1

    def _run(self, values: Mapping[str, Any], steps: int | None = None) -> list[Any]:
        registers = [values[name] for name in self._inputs] + self._registers[len(self._inputs) :]
        for function, arguments, target in self._steps[:steps]:
            if len(arguments) == 2:
                registers[target] = function(registers[arguments[0]], registers[arguments[1]])
            else:
                registers[target] = function(*[registers[index] for index in arguments])
        return registers

    def value(self, values: Mapping[str, Any]) -> Any:
        return self._run(values, self._value_steps)[self._value]

    def gradient(self, values: Mapping[str, Any]) -> tuple[Any, list[Any]]:
        """The value and the gradient, without the work of the Hessian."""
        registers = self._run(values, self._gradient_steps)
        return registers[self._value], [registers[index] for index in self._gradient]

    def __call__(self, values: Mapping[str, Any]) -> tuple[Any, list[Any], dict[tuple[int, int], Any]]:
        """The value, the gradient and the nonzero lower triangle of the Hessian. Entries broadcast; some are floats."""
        registers = self._run(values)
        hessian = {pair: registers[index] for pair, index in self._hessian.items()}
        return registers[self._value], [registers[index] for index in self._gradient], hessian
