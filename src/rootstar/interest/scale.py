"""The monotone steps from an interest's core, where the work is done, out to the scale that the user asked for."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.numerics import quietly
from rootstar.numerics.expression import Node, solve_for, symbol

Pieces = list[tuple[float, float]]
INNER = symbol("inner")
_ALL = (-math.inf, math.inf)
_DOMAINS = dict.fromkeys(("log", "log2", "log10", "sqrt"), (0.0, math.inf))
_DOMAINS |= {"logit": (0.0, 1.0), "normal_quantile": (0.0, 1.0), "log1p": (-1.0, math.inf), "arctanh": (-1.0, 1.0)}


@dataclass(frozen=True)
class Step:
    """One operation on INNER. It is monotone over its domain, or on each side of a pole at 0."""

    forward: Node
    domain: tuple[float, float] = _ALL
    has_pole: bool = False

    def __call__(self, inner: Any) -> Any:
        return self.forward.evaluate({INNER.value: np.clip(inner, *self.domain)})

    def inverse(self, outer: Any) -> Any:
        """NaN for a value that the step cannot reach."""
        node = solve_for(INNER.value, self.forward, symbol("outer"))
        assert node is not None
        low, high = _ALL if self.has_pole else sorted(self(np.array(self.domain)))
        return np.where((low <= outer) & (outer <= high), node.evaluate({"outer": outer}), np.nan)

    @property
    def direction(self) -> int:
        low, high = self(np.array([0.25, 0.5] if self.has_pole else self.domain))
        return 1 if high > low else -1

    def pieces(self, pieces: Pieces) -> Pieces:
        if self.has_pole:
            below = [(low, min(high, -0.0) or -0.0) for low, high in pieces if low < 0]
            pieces = below + [(max(low, 0.0) or 0.0, high) for low, high in pieces if high > 0]
        ends = [sorted(self(np.array(piece)).tolist()) for piece in pieces]
        return [(low, high) for low, high in ends]


def step_for(forward: Node, inner_is_positive: bool) -> Step | None:
    """The step that applies one operation to INNER and numbers, or None if that is not monotone."""
    if solve_for(INNER.value, forward, INNER) is None:
        return None
    numbers = [child.value for child in forward.children if child != INNER]
    first = forward.children[0] == INNER
    if forward.op in ("*", "/", "**") and (numbers[0] == 0 or not math.isfinite(numbers[0])):
        return None
    if forward.op == "**" and not first:
        return Step(forward) if 0 < numbers[0] != 1 else None
    if forward.op == "**" or (forward.op == "/" and not first):
        if inner_is_positive or (forward.op == "**" and not numbers[0].is_integer()):
            return Step(forward, (0.0, math.inf))
        return Step(forward, has_pole=True) if forward.op == "/" or numbers[0] == -1 else None
    return Step(forward, _DOMAINS.get(forward.op, _ALL))


def merged(pieces: Pieces) -> Pieces:
    """Sorted, with pieces that touch made one."""
    joined: Pieces = []
    for low, high in sorted(pieces):
        if joined and (low <= joined[-1][1] or math.isclose(low, joined[-1][1], rel_tol=1e-11, abs_tol=1e-300)):
            low, previous = joined.pop()
            high = max(high, previous)
        joined.append((low + 0.0, high + 0.0))
    return joined


@dataclass(frozen=True)
class Scale:
    steps: tuple[Step, ...] = ()
    """Innermost first."""

    def __call__(self, core: Any) -> Any:
        with quietly():
            for step in self.steps:
                core = step(core)
        return core

    def inverse(self, value: Any) -> Any:
        with quietly():
            for step in reversed(self.steps):
                value = step.inverse(value)
        return value

    @property
    def direction(self) -> int:
        with quietly():
            return math.prod(step.direction for step in self.steps)

    @property
    def horizon(self) -> float:
        """A change in the core that is as good as infinite: a factor of 1e13, for a logarithm or Fisher's z."""
        return 30.0 if self.steps and self.steps[0].forward.op in ("exp", "tanh") else math.inf

    @property
    def has_pole(self) -> bool:
        return any(step.has_pole for step in self.steps)

    @property
    def pole(self) -> float | None:
        """The core at which a reciprocal passes through infinity."""
        poles = (Scale(self.steps[:index]).inverse(0.0) for index, step in enumerate(self.steps) if step.has_pole)
        return next((float(pole) for pole in poles if np.isfinite(pole)), None)

    def pieces(self, pieces: Pieces) -> Pieces:
        with quietly():
            for step in self.steps:
                pieces = step.pieces(pieces)
        return merged(pieces)

    def slope(self, core: Any, standard_error: Any) -> Any:
        """|d value / d core|, where `standard_error` is a distance over which the core is uncertain."""
        step = 1e-5 * standard_error
        return np.abs(self(core + step) - self(core - step)) / (2 * step) if self.steps else 1.0
