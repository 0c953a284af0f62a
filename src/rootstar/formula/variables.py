"""One variable of a formula, such as dose, log(dose) or C(week): read into a tree and interpreted, never executed."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rootstar.data.columns import Categories, tidy
from rootstar.data.table import Sample
from rootstar.errors import InputError, RootstarError, listed
from rootstar.formula import transforms
from rootstar.limits import MAX_EXPRESSION_DEPTH, check_length
from rootstar.numerics import Array, quietly

# Words side by side can only be one name, so a name with spaces needs no backticks.
NAME = r"`[^`]*`|(?<![\w.])\.?[^\W\d][\w.]*(?: +\w[\w.]*)*"
STRING = r"""'[^']*'|"[^"]*\""""
_STRING_OR_NAME = re.compile(rf"({STRING})|({NAME})|\^")
_STAND_IN = re.compile(rf"{STRING}|\b_(\d+)\b")
_CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False, "None": None, "np.pi": np.pi}
_CONTROL_HINT = " (A control at dose 0 fits a nonlinear mean, as in `c + (1 - c) * expit(a + b * log(dose))`.)"

Lookup = Callable[[str], Any]


@dataclass(frozen=True)
class Step:
    """A column, a constant, a list, an operator or a call, with the steps that supply its arguments."""

    kind: str
    value: Any = None
    arguments: tuple[Step, ...] = ()
    options: tuple[tuple[str, Step], ...] = ()
    state: dict[str, Any] = field(default_factory=dict, compare=False)

    def columns(self) -> list[str]:
        if self.kind == "column":
            return [self.value]
        return [name for step in (*self.arguments, *dict(self.options).values()) for name in step.columns()]

    def evaluate(self, lookup: Lookup) -> Any:
        arguments = [step.evaluate(lookup) for step in self.arguments]
        match self.kind:
            case "column":
                return lookup(self.value)
            case "list":
                return arguments
            case "contrasts":
                return transforms.contrasts(self.value)
            case "arithmetic":
                return transforms.calculate(self.value, *arguments)
            case "comparison":
                return transforms.compare(self.value, *arguments)
            case "logic":
                return self.value(*map(transforms.condition, arguments))
            case "call":
                options = {key: step.evaluate(lookup) for key, step in self.options}
                return transforms.call(self.value, arguments, options, self.state)
        return self.value


@dataclass(frozen=True)
class Variable:
    """`name` is spelt as formulaic spells it."""

    name: str
    step: Step = field(hash=False)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.step.columns()))

    def evaluate(self, lookup: Lookup) -> Any:
        if self.step.kind == "column":
            return lookup(self.step.value)
        try:
            with quietly():
                return self.step.evaluate(lookup)
        except transforms.NotInvertibleError:
            raise
        except (RootstarError, ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise InputError(f"Cannot work out {self.name}. {error}") from None

    def numbers(self, sample: Sample) -> Array:
        """The value in each row, which must be a finite number."""
        return self.checked(self.evaluate(sample.__getitem__), sample)

    def checked(self, value: Any, sample: Sample, allowed: Array | None = None) -> Array:
        """The value as floats, refused at the first row where it is neither finite nor `allowed`."""
        try:
            values = transforms.numeric(value)
        except InputError as error:
            raise InputError(f"Cannot use {self.name!r} here. {error}") from None
        if values.ndim == 0:
            values = np.full(sample.size, values)
        sound = np.isfinite(values) if allowed is None else np.isfinite(values) | allowed
        if sound.all():
            return values
        row = int(np.argmin(sound))
        inputs = ", ".join(f"{name} is {_shown(sample[name], row)}" for name in self.columns if name != self.name)
        raise InputError(
            f"{self.name} is {values[row]} in {sample.place(row)}{f', where {inputs}' if inputs else ''}. "
            "It must be a finite number: correct or remove that row, or change the formula."
            + _CONTROL_HINT
            * bool("log" in self.name and values[row] == -np.inf)
        )


def _shown(values: Any, row: int) -> str:
    return repr(values.levels[values.codes[row]]) if isinstance(values, Categories) else f"{values[row]:g}"


def column_variable(name: str) -> Variable:
    return Variable(name, Step("column", name))


def parse_variable(text: str) -> Variable:
    check_length(text)
    if re.fullmatch(NAME, text):
        return column_variable(tidy(text.strip("`")))
    return _Reader(text).variable()


class _Reader:
    """Names are swapped for stand-ins before Python parses the text, so any column name is safe."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []

    def variable(self) -> Variable:
        try:
            syntax = ast.parse(_STRING_OR_NAME.sub(self._stand_in, self.text).strip(), mode="eval").body
        except (RecursionError, MemoryError):
            raise self._too_deep() from None
        except (SyntaxError, ValueError) as error:
            raise (self._too_deep() if "too many nested" in str(error) else self._unreadable()) from None
        step = self._step(syntax, 0)
        return Variable(_STAND_IN.sub(self._spelling, ast.unparse(syntax)), step)

    def _stand_in(self, match: re.Match[str]) -> str:
        if not match[2]:
            return match[1] or "**"
        self.names.append(match[2])
        return f"_{len(self.names) - 1}"

    def _spelling(self, match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        written = self.names[int(match[1])]
        name = tidy(written.strip("`"))
        return name if name.isidentifier() or (name == written and " " not in name) else f"`{name}`"

    def _name(self, stand_in: str | None) -> str:
        if not re.fullmatch(r"_\d+", stand_in or ""):
            raise self._unreadable()
        return self.names[int(str(stand_in)[1:])]

    def _step(self, node: ast.expr, depth: int) -> Step:
        if depth > MAX_EXPRESSION_DEPTH:
            raise self._too_deep()

        def steps(*nodes: ast.expr) -> tuple[Step, ...]:
            return tuple(self._step(child, depth + 1) for child in nodes)

        match node:
            case ast.Constant(value=str() | int() | float() as value) if isinstance(value, str) or value < 1e308:
                return Step("constant", value)
            case ast.Name():
                name = self._name(node.id)
                return (
                    Step("constant", _CONSTANTS[name]) if name in _CONSTANTS else Step("column", tidy(name.strip("`")))
                )
            case ast.List() | ast.Tuple():
                return Step("list", None, steps(*node.elts))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)) if value < 1e308:
                return Step("constant", -value)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                sign = Step("constant", -1 if isinstance(node.op, ast.USub) else 1)
                return Step("arithmetic", "*", (sign, *steps(node.operand)))
            case ast.UnaryOp(op=ast.Invert()):
                return Step("logic", np.logical_not, steps(node.operand))
            case ast.BinOp() if type(node.op) in transforms.ARITHMETIC:
                return Step("arithmetic", transforms.ARITHMETIC[type(node.op)], steps(node.left, node.right))
            case ast.BinOp() if type(node.op) in transforms.LOGIC:
                return Step("logic", transforms.LOGIC[type(node.op)], steps(node.left, node.right))
            case ast.Compare(ops=[relation], comparators=[right]) if type(relation) in transforms.COMPARISONS:
                return Step("comparison", transforms.COMPARISONS[type(relation)], steps(node.left, right))
            case ast.Call(func=ast.Name(id=function)):
                options = tuple((self._name(option.arg), *steps(option.value)) for option in node.keywords)
                return self._call(self._name(function), steps(*node.args), options)
        raise self._unreadable()

    def _call(self, written: str, arguments: tuple[Step, ...], options: tuple[Any, ...]) -> Step:
        name = written.removeprefix("np.")
        if name == "Surv":
            raise InputError("Write the time alone on the left of ~, and name the status column with event=.")
        if name not in transforms.CALLABLE:
            raise InputError(
                f"Unknown function {written!r} in {self.text!r}. A formula may call {listed(transforms.CALLABLE, 60)}. "
                "If the brackets are part of a column's name, put that name in backticks."
            )
        if any(key.startswith("_") for key, _ in options):
            raise self._unreadable()
        if name == "Q":
            if len(arguments) != 1 or arguments[0].kind != "constant":
                raise self._unreadable()
            return Step("column", tidy(str(arguments[0].value)))
        if name in ("C", "factor"):
            arguments = (*arguments[:1], *map(_as_contrasts, arguments[1:]))
            options = tuple((key, _as_contrasts(step)) for key, step in options)
        return Step("call", name, arguments, options)

    def _too_deep(self) -> InputError:
        return InputError(f"A term nests more than {MAX_EXPRESSION_DEPTH} deep, which is the limit.")

    def _unreadable(self) -> InputError:
        return InputError(
            f"Cannot read {self.text!r}. It may use columns (odd names in backticks), numbers, quoted text, "
            "arithmetic, comparisons and known functions."
        )


def _as_contrasts(step: Step) -> Step:
    """Only after the first argument of C() does a name such as Sum mean contrasts. Elsewhere it is a column."""
    return Step("contrasts", step.value) if step.kind == "column" and step.value in transforms.CONTRASTS else step
