"""Arithmetic expressions as trees: parsed from users' text, never executed."""

from __future__ import annotations

import ast
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.limits import MAX_EXPRESSION_DEPTH, check_length


def special(name: str) -> Callable[..., Any]:
    """A function of scipy.special, imported on first use because that takes a fifth of a second."""
    return functools.partial(_call_special, name)


def _call_special(name: str, *arguments: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(*arguments)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "arctanh": np.arctanh,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logit": lambda x: np.log(x) - np.log1p(-x),
    "normal_cdf": special("ndtr"),
    "normal_quantile": special("ndtri"),
    "gamma": special("gamma"),
}
INVERSES = {"exp": "log", "log1p": "expm1", "expit": "logit", "tanh": "arctanh", "normal_cdf": "normal_quantile"}
INVERSES |= {inverse: name for name, inverse in INVERSES.items()}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: functools.reduce(np.add, terms),
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "student_cdf": special("stdtr"),
    "student_quantile": special("stdtrit"),
    **FUNCTIONS,
}


@dataclass(frozen=True)
class Node:
    """A number, a name, or one of OPERATIONS applied to children. Python's operators build larger trees."""

    op: str
    children: tuple[Node, ...] = ()
    value: Any = None

    def __add__(self, other: Node | float) -> Node:
        return Node("+", (*(self.children if self.op == "+" else (self,)), as_node(other)))

    def __sub__(self, other: Node | float) -> Node:
        return self + -as_node(other)

    def __mul__(self, other: Node | float) -> Node:
        return Node("*", (self, as_node(other)))

    def __truediv__(self, other: Node | float) -> Node:
        return Node("/", (self, as_node(other)))

    def __pow__(self, other: Node | float) -> Node:
        return Node("**", (self, as_node(other)))

    def __neg__(self) -> Node:
        return self * -1.0

    def apply(self, function: str) -> Node:
        return Node(function, (self,))

    @functools.cached_property
    def names(self) -> frozenset[str]:
        if self.op == "name":
            return frozenset([self.value])
        return frozenset().union(*(child.names for child in self.children))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        if self.op == "number":
            return self.value
        if self.op == "name":
            return values[self.value]
        return OPERATIONS[self.op](*(child.evaluate(values) for child in self.children))

    def substitute(self, values: Mapping[str, Node | float]) -> Node:
        if self.op == "name" and self.value in values:
            return as_node(values[self.value])
        return Node(self.op, tuple(child.substitute(values) for child in self.children), self.value)


def number(value: float) -> Node:
    return Node("number", value=float(value))


def symbol(name: str) -> Node:
    return Node("name", value=name)


def as_node(value: Node | float) -> Node:
    return value if isinstance(value, Node) else number(value)


def solve_for(name: str, left: Node, right: Node) -> Node | None:
    """The value of `name` at which `left` equals `right`, or None unless it stands once, under invertible steps."""
    while left.op != "name":
        holders = [index for index, child in enumerate(left.children) if name in child.names]
        if len(holders) != 1:
            return None
        first = holders[0] == 0
        others = [child for child in left.children if name not in child.names]
        match left.op:
            case "+":
                right = functools.reduce(Node.__sub__, others, right)
            case "*":
                right = right / others[0]
            case "/":
                right = right * others[0] if first else others[0] / right
            case "**":
                right = right ** (number(1) / others[0]) if first else right.apply("log") / others[0].apply("log")
            case "sqrt":
                right = right**2
            case "log2" | "log10":
                right = number(float(left.op[3:])) ** right
            case "student_cdf" if not first:
                right = Node("student_quantile", (others[0], right))
            case function if function in INVERSES:
                right = right.apply(INVERSES[function])
            case _:
                return None
        left = left.children[holders[0]]
    return right if left.value == name else None


_BINARY = {ast.Add: Node.__add__, ast.Sub: Node.__sub__, ast.Mult: Node.__mul__}
_BINARY |= {ast.Div: Node.__truediv__, ast.Pow: Node.__pow__}
# A name in backticks; or a plain one, which may hold dots and end in an index, as in mu[0] or dispersion[trt[T.drug]].
_NAME = re.compile(r"`([^`]*)`|(?<![\w.])([^\W\d][\w.]*(?:\[(?:[^][]|\[[^][]*\])*\])?)")


def parse(text: str) -> Node:
    """Read arithmetic on names and numbers. Backticks quote odd names, and `^` is a power."""
    check_length(text)
    text = unicodedata.normalize("NFC", text)
    too_deep = InputError(f"The expression nests more than {MAX_EXPRESSION_DEPTH} deep, which is the limit.")
    unreadable = InputError(
        f"Cannot read the expression {text!r}. It may use names (odd ones in backticks), numbers, + - * / **, "
        f"and these functions of one argument: {listed(FUNCTIONS)}."
    )
    names: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        names.append(match[2] or match[1])
        return f"_{len(names) - 1}"

    def convert(node: ast.expr, depth: int) -> Node:
        if depth > MAX_EXPRESSION_DEPTH:
            raise too_deep
        steps = []
        # A long sum is a deep tree to Python, but one level here.
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            steps.append(node)
            node = node.left
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                tree = number(value)
            case ast.Name(id=index) if index[1:].isdigit():
                tree = symbol(names[int(index[1:])])
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                tree = convert(node.operand, depth + 1) * (-1.0 if isinstance(node.op, ast.USub) else 1.0)
            case ast.BinOp() if type(node.op) in _BINARY:
                tree = _BINARY[type(node.op)](convert(node.left, depth + 1), convert(node.right, depth + 1))
            case ast.Call(func=ast.Name(id=index), args=[argument], keywords=[]):
                function = names[int(index[1:])].removeprefix("np.")
                if function not in FUNCTIONS and function != "I":
                    raise unreadable
                tree = convert(argument, depth + 1)
                tree = tree if function == "I" else tree.apply(function)
            case _:
                raise unreadable
        for step in reversed(steps):
            tree = _BINARY[type(step.op)](tree, convert(step.right, depth + 1))
        return tree

    try:
        syntax = ast.parse(" ".join(_NAME.sub(stand_in, text).replace("^", "**").split()), mode="eval")
    except (RecursionError, MemoryError):
        raise too_deep from None
    except (SyntaxError, ValueError) as error:
        raise (too_deep if "too many nested" in str(error) else unreadable) from None
    return convert(syntax.body, 0)


def constant(node: Node) -> float:
    """The value of a tree that holds no names."""
    with np.errstate(all="ignore"):
        value = float(node.evaluate({}))
    if math.isnan(value):
        raise InputError("A constant part of the expression is not a number: look for a log or a root of a negative.")
    return value
