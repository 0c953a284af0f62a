"""Arithmetic expressions as trees: parsed from users' text, never executed."""

from __future__ import annotations

import ast
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.limits import MAX_EXPRESSION_DEPTH, check_length
from rootstar.numerics import special


def lazy_special(name: str) -> Callable[..., Any]:
    """A function of scipy.special for a table of functions, which must not import SciPy by being built."""
    return functools.partial(_call_special, name)


def _call_special(name: str, *arguments: Any) -> Any:
    return getattr(special, name)(*arguments)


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
    "tan": np.tan,
    "arcsin": np.arcsin,
    "arccos": np.arccos,
    "arctan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "arcsinh": np.arcsinh,
    "arccosh": np.arccosh,
    "arctanh": np.arctanh,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logit": lambda x: np.log(x) - np.log1p(-x),
    "normal_cdf": lazy_special("ndtr"),
    "normal_quantile": lazy_special("ndtri"),
    "gamma": lazy_special("gamma"),
}
PAIRWISE: dict[str, Callable[..., Any]] = {"minimum": np.minimum, "maximum": np.maximum}
_R_NAMES = {f"a{name[3:]}": name for name in FUNCTIONS if name.startswith("arc")}
_R_NAMES |= {"plogis": "expit", "qlogis": "logit", "pnorm": "normal_cdf", "qnorm": "normal_quantile"}
_R_NAMES |= {"pmin": "minimum", "pmax": "maximum", "ceiling": "ceil", "ifelse": "where", "as.factor": "factor"}
INVERSES = {"exp": "log", "log1p": "expm1", "expit": "logit", "tanh": "arctanh", "normal_cdf": "normal_quantile"}
INVERSES |= {inverse: name for name, inverse in INVERSES.items()}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: functools.reduce(np.add, terms),
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "student_cdf": lazy_special("stdtr"),
    "student_quantile": lazy_special("stdtrit"),
    **FUNCTIONS,
    **PAIRWISE,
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
        children = tuple(child.substitute(values) for child in self.children)
        if self.op == "expit" and children[0].op == "logit":
            # A probability that is named by its log odds keeps its slope at 0.
            return children[0].children[0]
        return Node(self.op, children, self.value)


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


_ARITHMETIC = {ast.Add: Node.__add__, ast.Sub: Node.__sub__, ast.Mult: Node.__mul__}
_ARITHMETIC |= {ast.Div: Node.__truediv__, ast.Pow: Node.__pow__}
_SIGNS: dict[type, str] = {ast.Mod: "%", ast.FloorDiv: "//", ast.BitAnd: "&", ast.BitOr: "|", ast.Invert: "~"}
_SIGNS |= {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
STRING = r"""'[^']*'|"[^"]*\""""
# A name in backticks; or a plain one, which may hold dots and end in an index, as in mu[0] or dispersion[g[T.b]].
_NAME = r"`[^`]*`|(?<![\w.])[^\W\d][\w.]*(?:\[(?:[^][]|\[[^][]*\])*\])?"


class Reader:
    """The one reader of Python's syntax. Names, which match the pattern `name`, reach Python only as stand-ins.

    Besides arithmetic, `tree` may hold "text", a "list", comparisons and logic under their signs, and a "call", whose
    named arguments are under "=". The caller refuses those that it has no use for. `grammar` says what it takes.
    """

    def __init__(self, text: str, name: str, grammar: str) -> None:
        check_length(text)
        self._text, self._grammar = text, grammar
        self._names: list[str] = []
        masked = re.sub(rf"({STRING})|({name})|\^", self._stand_in, unicodedata.normalize("NFC", text))
        try:
            self._syntax = ast.parse(" ".join(masked.split()), mode="eval").body
        except (RecursionError, MemoryError):
            raise _too_deep() from None
        except (SyntaxError, ValueError) as error:
            raise (_too_deep() if "too many nested" in str(error) else self.refusal()) from None
        self.tree = self._convert(self._syntax, 0)

    def refusal(self) -> InputError:
        return InputError(f"Cannot read the expression {self._text!r}. It may use {self._grammar}.")

    def spelling(self, spell: Callable[[str], str]) -> str:
        """The text with Python's own spacing and brackets, and each name as `spell` gives it."""
        try:
            text = ast.unparse(self._syntax)
        except RecursionError:
            raise _too_deep() from None
        return re.sub(rf"{STRING}|\b_(\d+)\b", lambda m: spell(self._names[int(m[1])]) if m[1] else m[0], text)

    def _stand_in(self, match: re.Match[str]) -> str:
        if not match[2]:
            return match[1] or "**"
        self._names.append(match[2])
        return f" _{len(self._names) - 1} "

    def _name(self, stand_in: str | None) -> str:
        if not stand_in or not re.fullmatch(r"_\d+", stand_in):
            raise self.refusal()
        return self._names[int(stand_in[1:])]

    def _convert(self, node: ast.expr, depth: int) -> Node:
        if depth > MAX_EXPRESSION_DEPTH:
            raise _too_deep()

        def trees(*nodes: ast.expr) -> tuple[Node, ...]:
            return tuple([self._convert(child, depth + 1) for child in nodes])

        summed = []
        # A long sum is a deep tree to Python, but one level here.
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            summed.append(node)
            node = node.left
        match node:
            case ast.Constant(value=str() as text):
                tree = Node("text", value=text)
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                tree = number(value)
            case ast.Name():
                name = self._name(node.id)
                tree = number(math.pi) if name == "np.pi" else symbol(name[1:-1] if name[0] == "`" else name)
            case ast.List() | ast.Tuple():
                tree = Node("list", trees(*node.elts))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                tree = trees(node.operand)[0] * (-1.0 if isinstance(node.op, ast.USub) else 1.0)
            case ast.UnaryOp(op=ast.Invert()):
                tree = Node("~", trees(node.operand))
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                tree = _ARITHMETIC[type(node.op)](*trees(node.left, node.right))
            case ast.BinOp() if type(node.op) in _SIGNS:
                tree = Node(_SIGNS[type(node.op)], trees(node.left, node.right))
            case ast.Compare(ops=[relation], comparators=[right]) if type(relation) in _SIGNS:
                tree = Node(_SIGNS[type(relation)], trees(node.left, right))
            case ast.Call(func=ast.Name(id=stand_in)):
                function = self._name(stand_in).removeprefix("np.")
                named = (Node("=", trees(option.value), self._name(option.arg)) for option in node.keywords)
                tree = Node("call", (*trees(*node.args), *named), _R_NAMES.get(function, function))
            case _:
                raise self.refusal()
        for step in reversed(summed):
            tree = _ARITHMETIC[type(step.op)](tree, *trees(step.right))
        return tree


def _too_deep() -> InputError:
    return InputError(f"The expression nests more than {MAX_EXPRESSION_DEPTH} deep, which is the limit.")


_GRAMMAR = (
    f"names (odd ones in backticks), numbers, pi, + - * / **, {listed(PAIRWISE)}, "
    f"and these functions of one argument: {listed(FUNCTIONS)}"
)


def parse(text: str, known: Collection[str] | None = None, calls: Mapping[str, Callable[..., Node]] = {}) -> Node:
    """Read arithmetic on names and numbers. Backticks quote odd names, and `^` is a power.

    Given the `known` names, those such as log(dose) or x:g[T.b] need no backticks, and `pi` is the number unless it is
    one of them. Each of `calls` builds the tree for a further function, from its arguments and its named ones.
    """
    odd = sorted((name for name in known or () if ("(" in name or ":" in name) and name in text), key=len, reverse=True)
    reader = Reader(text, "|".join([*(rf"(?<![\w.:]){re.escape(name)}(?![\w.:])" for name in odd), _NAME]), _GRAMMAR)

    def arithmetic(tree: Node) -> Node:
        if tree.op == "call" and tree.value in calls:
            named = {child.value: arithmetic(child.children[0]) for child in tree.children if child.op == "="}
            return calls[tree.value]([arithmetic(child) for child in tree.children if child.op != "="], named)
        children = tuple(map(arithmetic, tree.children))
        match tree.op, tree.value, children:
            case "name", "pi", _ if known is not None and "pi" not in known:
                return number(math.pi)
            case "number" | "name" | "+" | "*" | "/" | "**", _, _:
                return Node(tree.op, children, tree.value)
            case "call", "I", [inner]:
                return inner
            case "call", function, _ if function in {1: FUNCTIONS, 2: PAIRWISE}.get(len(children), ()):
                return Node(function, children)
        raise reader.refusal()

    return arithmetic(reader.tree)


def constant(node: Node) -> float:
    """The value of a tree that holds no names."""
    with np.errstate(all="ignore"):
        value = float(node.evaluate({}))
    if math.isnan(value):
        raise InputError("A constant part of the expression is not a number: look for a log or a root of a negative.")
    return value
