"""One variable of a formula, such as dose, log(dose) or C(week): read into a tree and interpreted, never executed."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, tidy
from rootstar.errors import InputError, RootstarError, listed
from rootstar.formula import transforms
from rootstar.formula.frame import ModelFrame
from rootstar.limits import check_length
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, Reader, number, symbol

# Words side by side can only be one name, so a name with spaces needs no backticks.
NAME = r"`[^`]*`|(?<![\w.])\.?[^\W\d][\w.]*(?: +\w[\w.]*)*"
_GRAMMAR = "columns (odd names in backticks), numbers, quoted text, arithmetic, comparisons and known functions"
_CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False, "None": None}
_CONTROL_HINT = " (A control at dose 0 fits a nonlinear mean, as in `c + (1 - c) * expit(a + b * log(dose))`.)"


@dataclass(frozen=True)
class Variable:
    """`name` is spelt as formulaic spells it. In `tree`, a column directly under C() has the op "labels"."""

    name: str
    tree: Node = field(hash=False)
    _learnt: dict[Node, dict[str, Any]] = field(default_factory=dict, compare=False)

    @property
    def columns(self) -> list[str]:
        return self.columns_as("name", "labels")

    @property
    def bare_column(self) -> str:
        """The column that this variable is, as it stands or under C(). Empty for any other variable."""
        leaf = self.tree.children[0] if self.tree.value in ("C", "factor") and self.tree.children else self.tree
        return leaf.value if leaf.op in ("name", "labels") else ""

    def columns_as(self, *ops: str) -> list[str]:
        return list(dict.fromkeys(leaf.value for leaf in _leaves(self.tree) if leaf.op in ops))

    def evaluate(self, frame: ModelFrame) -> Any:
        if self.tree.op == "name":
            return frame[self.tree.value]
        try:
            with quietly():
                return self._value(self.tree, frame)
        except transforms.NotInvertibleError:
            raise
        except (RootstarError, ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise InputError(f"Cannot work out {self.name}. {error}") from None

    def _value(self, tree: Node, frame: ModelFrame) -> Any:
        operands = [self._value(child, frame) for child in tree.children]
        match tree.op:
            case "name":
                return frame[tree.value]
            case "labels":
                return frame.labels(tree.value)
            case "number" | "text" | "constant":
                return tree.value
            case "contrasts":
                return transforms.contrasts(tree.value)
            case "list":
                return [*map(_whole, operands)]
            case "=":
                return operands[0]
            case "call":
                pairs = [(child, _whole(operand)) for child, operand in zip(tree.children, operands)]
                arguments = [operand for child, operand in pairs if child.op != "="]
                options = {child.value: operand for child, operand in pairs if child.op == "="}
                return transforms.call(tree.value, arguments, options, self._learnt.setdefault(tree, {}))
        return transforms.operate(tree.op, *operands)

    def numbers(self, frame: ModelFrame) -> Array:
        """The value in each row, which must be a finite number."""
        return self.checked(self.evaluate(frame), frame)

    def checked(self, value: Any, frame: ModelFrame, allowed: Array | None = None) -> Array:
        """The value as floats, refused at the first row where it is neither finite nor `allowed`."""
        try:
            values = transforms.numeric(value)
        except InputError as error:
            raise InputError(f"Cannot use {self.name!r} here. {error}") from None
        if values.ndim == 0:
            values = np.full(frame.size, values)
        sound = np.isfinite(values) if allowed is None else np.isfinite(values) | allowed
        if sound.all():
            return values
        row = int(np.argmin(sound))
        inputs = ", ".join(f"{name} is {_shown(frame[name], row)}" for name in self.columns if name != self.name)
        raise InputError(
            f"{self.name} is {values[row]} in {frame.place(row)}{f', where {inputs}' if inputs else ''}. "
            "It must be a finite number: correct or remove that row, or change the formula."
            + _CONTROL_HINT
            * bool("log" in self.name and values[row] == -np.inf)
        )


def _shown(values: Any, row: int) -> str:
    return repr(values.levels[values.codes[row]]) if isinstance(values, Categories) else f"{values[row]:g}"


def _leaves(tree: Node) -> Iterator[Node]:
    if not tree.children:
        yield tree
    for child in tree.children:
        yield from _leaves(child)


def _whole(value: Any) -> Any:
    """A degree, a count or a level, such as the 2 of poly(x, 2), must reach its function as an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def column_variable(name: str) -> Variable:
    return Variable(name, symbol(name))


def parse_variable(text: str, columns: Container[str] = ()) -> Variable:
    """`pi` is the number unless it is one of the data's `columns`."""
    check_length(text)
    if re.fullmatch(NAME, text):
        return column_variable(tidy(text.strip("`")))
    reader = Reader(text, NAME, _GRAMMAR)

    def resolved(tree: Node) -> Node:
        if tree.op == "call" and tree.value not in transforms.CALLABLE:
            raise _unknown_function(tree.value, text)
        children = tuple(map(resolved, tree.children))
        match tree.op, tree.value, children:
            case "name", "pi", _ if "pi" not in columns:
                return number(math.pi)
            case "name", name, _:
                return Node("constant", value=_CONSTANTS[name]) if name in _CONSTANTS else symbol(tidy(name))
            case "call", "Q", [Node("text") as quoted]:
                return symbol(tidy(quoted.value))
            case "call", "C" | "factor", [first, *rest]:
                first = Node("labels", value=first.value) if first.op == "name" else first
                children = (first, *map(_as_contrasts, rest))
            case "=", key, _ if key.startswith("_"):
                raise reader.refusal()
            case "call", "Q", _:
                raise reader.refusal()
            case sign, _, _ if sign in transforms.COMPARISONS and any(part.op in transforms.LOGIC for part in children):
                # R and Python disagree on which binds more tightly.
                raise InputError(f"Cannot read {text!r}. {transforms.LOGIC_RULE}")
        return Node(tree.op, children, tree.value)

    return Variable(reader.spelling(_spelling), resolved(reader.tree))


def _spelling(written: str) -> str:
    name = tidy(written.strip("`"))
    return name if name.isidentifier() or (name == written and " " not in name) else f"`{name}`"


def _unknown_function(name: str, text: str) -> InputError:
    if name == "Surv":
        return InputError("Write the time alone on the left of ~, and name the status column with event=.")
    return InputError(
        f"Unknown function {name!r} in {text!r}. A formula may call {listed(transforms.CALLABLE, 70)}. "
        "If the brackets are part of a column's name, put that name in backticks."
    )


def _as_contrasts(tree: Node) -> Node:
    """Only after the first argument of C() does a name such as Sum mean contrasts. Elsewhere it is a column."""
    if tree.op == "=":
        return Node("=", (_as_contrasts(tree.children[0]),), tree.value)
    return Node("contrasts", value=tree.value) if tree.op == "name" and tree.value in transforms.CONTRASTS else tree
