"""A nonlinear model's expressions, compiled so that a dose of 0 has finite derivatives at no cost to the other rows."""

import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number, symbol
from rootstar.numerics.symbolic import Derivatives

# No expression can spell these names, since backticks are what quote one.
LINEAR, WIDTH, LOG = "`linear`", "`width`", "`log"
# Stands for log(0). Any power above 0.0001 of its exponential is 0, yet its products stay finite.
_LOG_OF_ZERO = -1e6
_ONE = number(1)
# A screen fits one formula to many data sets.
_differentiated = functools.lru_cache(maxsize=32)(Derivatives)


class Curves:
    """`start` holds a value of each variable."""

    def __init__(self, trees: Sequence[Node], start: Mapping[str, float], columns: Mapping[str, Array]) -> None:
        self.columns = dict(columns)
        """The data's columns, and the logarithms that were taken in advance."""
        point = {name: np.float64(value + 0.37 * (value == 0)) for name, value in {**start, WIDTH: 1.0}.items()}
        self.compiled = [self._compile(self._rewritten(tree), list(start), point) for tree in trees]
        rounded = [self._rounded(tree, point) for tree in trees]
        has_corners = any(WIDTH in tree.names for tree in rounded)
        self.rounded = [self._compile(self._rewritten(tree), list(start), point) for tree in rounded if has_corners]

    def _rounded(self, tree: Node, point: Mapping[str, np.float64]) -> Node:
        """With a hyperbola in each corner that a parameter can move, over WIDTH times the spread of its two sides."""
        if tree.names <= self.columns.keys() or not tree.children:
            return tree
        children = tuple(self._rounded(child, point) for child in tree.children)
        if tree.op not in ("minimum", "maximum", "abs"):
            return Node(tree.op, children)
        left, right = (children[0], -children[0]) if tree.op == "abs" else children
        spread = np.nan_to_num(np.std((left - right).evaluate({**self.columns, **point, WIDTH: 0.0}))) or 1.0
        gap = ((left - right) ** 2 + (symbol(WIDTH) * float(spread)) ** 2).apply("sqrt")
        return (left + right + (-gap if tree.op == "minimum" else gap)) / 2

    def _compile(self, tree: Node, variables: list[str], point: Mapping[str, np.float64]) -> Derivatives:
        plain = _differentiated(tree, tuple(variables), False)
        if all(column.all() for name, column in self.columns.items() if name in tree.names):
            return plain
        # A zero may still stand under a root or a fraction bar, and that takes slower arithmetic.
        _, gradient, hessian = plain({**self.columns, **point})
        is_finite = all(np.isfinite(entry).all() for entry in [*gradient, *hessian.values()])
        return plain if is_finite else _differentiated(tree, tuple(variables), True)

    def _rewritten(self, tree: Node) -> Node:
        tree = Node(tree.op, tuple(map(self._rewritten, tree.children)), tree.value)
        match tree.op, tree.children:
            case (("log" | "log2" | "log10"), (inner,)) if log := self._logarithm(inner):
                return log if tree.op == "log" else log / np.log(float(tree.op[3:]))
            case "**", (base, power) if power.names and (log := self._logarithm(base)):
                return (power * log).apply("exp")
            case "/", (Node(op="exp") as odds, total) if total in (odds + _ONE, _ONE + odds):
                return odds.children[0].apply("expit")
            case "+", (level, Node("/" | "*", (Node("+", (other, minus)), part)) as rise) if minus == -level:
                # As a weighted mean, it keeps its digits when one asymptote is far beyond the data.
                if (logit := _logit_of(rise.op, part)) is not None:
                    return level * (-logit).apply("expit") + other * logit.apply("expit")
        return tree

    def _logarithm(self, tree: Node) -> Node | None:
        """Of a product, one of whose factors is a column that is never negative."""
        match tree.op, tree.children:
            case "name", _ if tree.value in self.columns and self.columns[tree.value].min() >= 0:
                name = f"{LOG} {tree.value}`"
                self.columns[name] = np.maximum(np.log(self.columns[tree.value]), _LOG_OF_ZERO)
                return symbol(name)
            case (("*" | "/"), (left, right)) if any(logs := (self._logarithm(left), self._logarithm(right))):
                first, second = logs[0] or _log(left), logs[1] or _log(right)
                return first + second if tree.op == "*" else first - second
        return None


def _logit_of(op: str, part: Node) -> Node | None:
    match op, part:
        case "*", Node("expit", (logit,)):
            return logit
        case "/", Node("+", (one, Node("exp", (power,))) | (Node("exp", (power,)), one)) if one == _ONE:
            return -power
    return None


def positive_names(tree: Node, columns: Mapping[str, Array]) -> set[str]:
    """Parameters that must be positive, since a logarithm or an unknown power is taken of them, as in (x / e)**b."""
    found = set().union(*(positive_names(child, columns) for child in tree.children))
    is_power = tree.op == "**" and tree.children[1].names - columns.keys()
    if (is_power or tree.op in ("log", "log2", "log10")) and _is_product(base := tree.children[0]):
        own = base.names - columns.keys()
        if len(own) == 1 and all(columns[name].min() >= 0 for name in base.names - own):
            found |= own
    return found


def _is_product(tree: Node) -> bool:
    return tree.op == "name" or (tree.op in ("*", "/") and all(map(_is_product, tree.children)))


def _log(tree: Node) -> Node:
    return tree.children[0] if tree.op == "exp" else tree.apply("log")


def periodic_names(tree: Node) -> frozenset[str]:
    """The names that stand inside a sine or a cosine."""
    return tree.names if tree.op in ("sin", "cos") else frozenset().union(*map(periodic_names, tree.children))


def amplitude_of(mean: Node, parameters: Collection[str]) -> str | None:
    """The parameter, if any, that only multiplies a mean with an exponential or a power among its other factors."""

    def factors(tree: Node) -> list[Node]:
        if tree.op == "/":
            return [*factors(tree.children[0]), _ONE / tree.children[1]]
        return [factor for child in tree.children for factor in factors(child)] if tree.op == "*" else [tree]

    parts = factors(mean)
    if not any(part.op in ("exp", "**") and part.names & set(parameters) for part in parts):
        return None
    alone = (part.value for part in parts if part.op == "name" and part.value in parameters)
    return next((name for name in alone if sum(name in part.names for part in parts) == 1), None)


def linear_names(mean: Node, parameters: Sequence[str]) -> list[str]:
    """Parameters in which the mean is jointly linear, apart from any outer function such as a logarithm."""
    while len(mean.children) == 1:
        mean = mean.children[0]
    chosen: list[str] = []
    for name in parameters:
        if name in mean.names and _is_affine(mean, {*chosen, name}):
            chosen.append(name)
    return chosen


def _is_affine(tree: Node, names: set[str]) -> bool:
    holders = [child for child in tree.children if child.names & names]
    is_product = len(holders) == 1 and (tree.op == "*" or (tree.op == "/" and holders[0] is tree.children[0]))
    return not holders or ((tree.op == "+" or is_product) and all(_is_affine(child, names) for child in holders))
