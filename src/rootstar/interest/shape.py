"""Reading the shape of an interest's expression: its monotone outer steps, and whether it is a ratio."""

import functools
import math
from collections.abc import Mapping

from rootstar.interest.root import Root
from rootstar.interest.scale import INNER, Scale, Step, step_for
from rootstar.numerics.expression import PAIRWISE, Node, constant, number

_ONE = number(1)


def is_positive(node: Node, strictly: bool = True) -> bool:
    """Whether the expression is positive (or, not strictly, never negative) whatever its names stand for."""
    if not node.names:
        return constant(node) > 0
    match node.op:
        case "exp" | "expit" | "normal_cdf":
            return True
        case "+":
            never_negative = all(is_positive(child, False) for child in node.children)
            return never_negative and (not strictly or any(map(is_positive, node.children)))
        case "*" | "/":
            return all(is_positive(child, strictly) for child in node.children)
        case "**":
            base, power = node.children
            return is_positive(base, strictly) or (not strictly and not power.names and constant(power) % 2 == 0)
        case "sqrt" | "abs":
            return not strictly or is_positive(node.children[0])
    return False


def factors(node: Node) -> list[Node]:
    return [factor for child in node.children for factor in factors(child)] if node.op == "*" else [node]


def folded(node: Node, values: Mapping[str, float], unknown: str = "") -> Node:
    """With a number for each part that a 0, a 1 or an infinity settles, as a dose of 0 settles `(ec50 / dose)**b`.

    Signs are those at `values`, which hold every name but `unknown`.
    """
    if not node.children or isinstance(node, Root):
        return node
    node = Node(node.op, tuple(folded(child, values, unknown) for child in node.children))
    numbers = [child.value for child in node.children if not child.names]
    is_settled = not node.names or any(
        (not math.isfinite(value) and node.op not in PAIRWISE) or (value == 0 and node.op in ("*", "/", "**"))
        for value in numbers
    )
    if is_settled or (node.op == "**" and node.children[0] == _ONE):
        return number(node.evaluate({**values, unknown: 1.0}))
    return node


def _logarithm(node: Node) -> Node:
    match node.op, node.children:
        case "exp", (inner,):
            return inner
        case "*", (left, right):
            return _logarithm(left) + _logarithm(right)
        case "/", (left, right):
            return _logarithm(left) - _logarithm(right)
        case "**", (base, power):
            return _logarithm(base) * power
    return node.apply("log")


def _has_root(node: Node) -> bool:
    return node.op == "sqrt" or (node.op in ("*", "/") and any(map(_has_root, node.children)))


def _squared(node: Node) -> Node:
    return Node(node.op, tuple(map(_squared, node.children))) if node.op in ("*", "/") else node**2


def peel(node: Node) -> tuple[Node, Scale]:
    """Split off every outer step that is monotone. What is left is the core."""
    steps: list[Step] = []
    while node.op != "name" and not isinstance(node, Root):
        varying = [child for child in node.children if child.names]
        step, inner = None, varying[0]
        if len(varying) == 1:
            children = tuple(INNER if child.names else number(constant(child)) for child in node.children)
            step = step_for(Node(node.op, children), is_positive(inner, strictly=False))
        elif node.op in ("*", "/") and is_positive(node):
            step, inner = Step(INNER.apply("exp")), _logarithm(node)
        elif node.op in ("*", "/") and _has_root(node) and is_positive(node, strictly=False):
            # The square is regular where a variance is 0.
            step, inner = Step(INNER.apply("sqrt"), (0.0, math.inf)), _squared(node)
        elif node.op == "/" and is_positive(inner) and not is_positive(varying[1], strictly=False):
            # A coefficient of variation never crosses 0, so its reciprocal is the regular one.
            step, inner = Step(_ONE / INNER, has_pole=True), varying[1] / inner
        if step is None:
            break
        steps.append(step)
        node = inner
    return node, Scale(tuple(reversed(steps)))


def as_fraction(node: Node) -> tuple[Node, Node]:
    """A numerator, and the product of the denominators that may change sign (the number 1 if there are none)."""
    if node.op not in ("+", "*", "/"):
        return node, _ONE
    parts = [as_fraction(child) for child in node.children]
    if node.op == "/" and not is_positive(node.children[1], strictly=False):
        (top, bottom), (divisor, multiplier) = parts
        return (_product(top, multiplier), _product(bottom, divisor)) if divisor.names else (top / divisor, bottom)
    if all(bottom == _ONE for _, bottom in parts):
        return node, _ONE
    if node.op == "+":
        return functools.reduce(_sum_of_fractions, parts)
    (top, bottom), right = parts
    return (top * right[0], _product(bottom, right[1])) if node.op == "*" else (top / node.children[1], bottom)


def _product(left: Node, right: Node) -> Node:
    return right if left == _ONE else left if right == _ONE else left * right


def _sum_of_fractions(left: tuple[Node, Node], right: tuple[Node, Node]) -> tuple[Node, Node]:
    if left[1] == right[1]:
        return left[0] + right[0], left[1]
    return _product(left[0], right[1]) + _product(right[0], left[1]), _product(left[1], right[1])
