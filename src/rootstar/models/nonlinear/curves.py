"""A nonlinear model's expressions, compiled so that a dose of 0 has finite derivatives at no cost to the other rows."""

from collections.abc import Mapping

import numpy as np

from rootstar.models.families.base import Family
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number, symbol
from rootstar.numerics.symbolic import Derivatives

# No expression can spell this name, since backticks are what quote one.
LINEAR = "`linear`"
# Stands for log(0). Any power above 0.0001 of its exponential is 0, yet its products stay finite.
_LOG_OF_ZERO = -1e6
_ONE = number(1)


class Curves:
    """The location and, with a variance function, what it adds to log sigma. Without a `location`, it is LINEAR."""

    def __init__(
        self,
        location: Node | None,
        variance: Node | None,
        family: Family,
        start: Mapping[str, float],
        columns: Mapping[str, Array],
    ) -> None:
        self.columns = dict(columns)
        """The data's columns, and the logarithms that were taken in advance."""
        trees = [location or symbol(LINEAR)]
        if variance is not None:
            mean = {} if "mu" in start else {"mu": family.link.mean(trees[0])}
            trees.append(variance.substitute(mean).apply("log") / 2)
        variables = [*start, LINEAR] if location is None else list(start)
        point = {name: np.float64(value + 0.37 * (value == 0)) for name, value in {**start, LINEAR: 1.0}.items()}
        self.compiled = [self._compile(self._rewritten(tree), variables, point) for tree in trees]

    def _compile(self, tree: Node, variables: list[str], point: Mapping[str, np.float64]) -> Derivatives:
        plain = Derivatives(tree, variables)
        if all(column.all() for name, column in self.columns.items() if name in tree.names):
            return plain
        # A zero may still stand under a root or a fraction bar, and that takes slower arithmetic.
        _, gradient, hessian = plain({**self.columns, **point})
        is_finite = all(np.isfinite(entry).all() for entry in [*gradient, *hessian.values()])
        return plain if is_finite else Derivatives(tree, variables, vanishing=True)

    def _rewritten(self, tree: Node) -> Node:
        tree = Node(tree.op, tuple(map(self._rewritten, tree.children)), tree.value)
        match tree.op, tree.children:
            case (("log" | "log2" | "log10"), (inner,)) if log := self._logarithm(inner):
                return log if tree.op == "log" else log / np.log(float(tree.op[3:]))
            case "**", (base, power) if power.names and (log := self._logarithm(base)):
                return (power * log).apply("exp")
            case "/", (Node(op="exp") as odds, total) if total in (odds + _ONE, _ONE + odds):
                return odds.children[0].apply("expit")
        return tree

    def _logarithm(self, tree: Node) -> Node | None:
        """Of a product, one of whose factors is a column that is never negative."""
        match tree.op, tree.children:
            case "name", _ if tree.value in self.columns and self.columns[tree.value].min() >= 0:
                name = f"`log {tree.value}`"
                self.columns[name] = np.maximum(np.log(self.columns[tree.value]), _LOG_OF_ZERO)
                return symbol(name)
            case (("*" | "/"), (left, right)) if any(logs := (self._logarithm(left), self._logarithm(right))):
                first, second = logs[0] or left.apply("log"), logs[1] or right.apply("log")
                return first + second if tree.op == "*" else first - second
        return None


def periodic_names(tree: Node) -> frozenset[str]:
    """The names that stand inside a sine or a cosine."""
    return tree.names if tree.op in ("sin", "cos") else frozenset().union(*map(periodic_names, tree.children))


def amplitude_of(mean: Node, parameters: Mapping[str, float]) -> str | None:
    """The parameter, if any, that only multiplies a mean with an exponential or a power among its other factors."""

    def factors(tree: Node) -> list[Node]:
        if tree.op == "/":
            return [*factors(tree.children[0]), _ONE / tree.children[1]]
        return [factor for child in tree.children for factor in factors(child)] if tree.op == "*" else [tree]

    parts = factors(mean)
    if not any(part.op in ("exp", "**") and part.names & parameters.keys() for part in parts):
        return None
    alone = (part.value for part in parts if part.op == "name" and part.value in parameters)
    return next((name for name in alone if sum(name in part.names for part in parts) == 1), None)
