"""What a nonlinear mean adds to the reading of a formula: named curves, and parameters that differ by level."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.formula.design import Design
from rootstar.formula.syntax import split_formula
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number, parse, symbol

# No expression can spell this name, since backticks are what quote one.
CURVE = "`curve`"
_PARTS = ("bottom", "top", "ec50", "slope")


class LogLogistic(NamedTuple):
    dose: Node
    bottom: Node = symbol("bottom")
    top: Node = symbol("top")
    ec50: Node = symbol("ec50")
    slope: Node = symbol("slope")
    around: Node = symbol(CURVE)
    """The whole right side of the formula, with CURVE for the curve."""

    @property
    def mean(self) -> Node:
        return self.bottom + (self.top - self.bottom) / (number(1) + (self.ec50 / self.dose) ** self.slope)

    @property
    def free(self) -> list[str]:
        """The parts that are parameters under their own names."""
        return [name for name in _PARTS if getattr(self, name) == symbol(name)]


def _log_logistic(arguments: Sequence[Node], parts: Mapping[str, Node]) -> LogLogistic:
    if len(arguments) != 1 or not arguments[0].names or parts.keys() - set(_PARTS):
        raise InputError(
            f"log_logistic takes the dose, and then by name any of {listed(_PARTS)} that you want to "
            "fix, as in log_logistic(dose, bottom=0)."
        )
    return LogLogistic(arguments[0], **parts)


def curve_in(formula: str) -> LogLogistic | None:
    if not re.search(r"\blog_logistic\s*\(", formula):
        return None
    curves: list[LogLogistic] = []

    def record(arguments: Sequence[Node], parts: Mapping[str, Node]) -> Node:
        curves.append(_log_logistic(arguments, parts))
        return symbol(CURVE)

    around = parse(split_formula(formula)[1], (), calls={"log_logistic": record})
    if len(curves) > 1:
        raise InputError("A formula takes one log_logistic curve. For a curve in each group, use by=.")
    return curves[0]._replace(around=around) if curves else None


def design_options(formula: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `build_design` that make a mean nonlinear."""
    by, curve = options.get("by", {}), curve_in(formula)
    if not (hasattr(by, "items") and all(isinstance(part, str) for pair in by.items() for part in pair)):
        raise InputError("by= must map a parameter to a column, as in {'ec50': 'compound'}.")
    names = [*(curve.free if curve else ()), *options.get("start", ()), *by]
    calls = {"log_logistic": lambda arguments, parts: curve.mean} if curve else {}
    return {"parameters": tuple(dict.fromkeys(names)), "calls": calls, "by": by}


def elements(design: Design, name: str) -> Sequence[str]:
    """The names of a parameter's values: one for each level, or just its own."""
    return design.by[name].parameters if name in design.by else [name]


def mean_in_rows(design: Design, values: Mapping[str, float]) -> Array:
    assert design.mean is not None
    rows = {name: by.matrix @ [values[each] for each in by.parameters] for name, by in design.by.items()}
    return np.broadcast_to(design.mean.evaluate({**design.columns, **values, **rows}), design.nobs)


def names_in_mean(design: Design) -> list[str]:
    used = sorted(design.mean.names - design.columns.keys()) if design.mean else []
    return [each for name in {**dict.fromkeys(used), **design.by} for each in elements(design, name)]
