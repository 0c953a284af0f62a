"""Where a score crosses a target between two evaluated positions, or what to evaluate next to find out."""

import math
from typing import NamedTuple, Protocol

_MOST_NODES = 8


class Resolution(Protocol):
    @property
    def standard_error(self) -> float: ...
    @property
    def circular(self) -> bool: ...
    @property
    def breadth(self) -> int: ...
    @property
    def tolerance(self) -> float: ...


class Crossing(NamedTuple):
    position: float
    wanted: list[float]
    """Empty once the position is accurate."""
    width: float = 0.0
    """Of the bracket, while positions are still wanted."""


def locate(
    positions: list[float], scores: list[float], index: int, target: float, axis: Resolution, rounds: int
) -> Crossing:
    """The crossing that lies between nodes `index` and `index + 1`."""
    left, right = positions[index : index + 2]
    width, rise = right - left, scores[index + 1] - scores[index]
    is_edge = not math.isfinite(rise)
    # A separated ratio's profile jumps at a dose, and fits become hopeless right beside it.
    is_jump = axis.circular and abs(rise) > 0.3
    if width < (3e-5 if is_jump else 1e-6 if is_edge else 1e-10) * axis.standard_error + 1e-14 * abs(left):
        if is_jump and abs(math.cos(left)) < 1e-4:
            return Crossing(math.copysign(math.pi / 2, left), [])
        slack = 1e-5 * axis.standard_error if is_edge else 0
        return Crossing(_simplest(left - slack, right + slack), [])
    parts = max(axis.breadth, 3)
    divided = [left + width * part / (parts + 1) for part in range(1, parts + 1)]
    if is_edge:
        # The edge of a range is nearly always a round number, such as 0 or 1.
        edge = _simplest(left, right)
        return Crossing(
            edge, [*divided, edge, edge - 4e-7 * axis.standard_error, edge + 4e-7 * axis.standard_error], width
        )
    guess, error = _interpolate(positions, scores, index, target)
    if min(abs(scores[index] - target), abs(scores[index + 1] - target)) < axis.tolerance / 10:
        return Crossing(left + width * (target - scores[index]) / rise, [])
    if not left < guess < right:
        return Crossing(left + width / 2, divided, width)
    if error * abs(rise) < axis.tolerance * width:
        return Crossing(guess, [])
    wanted = [guess]
    if axis.breadth > 1:
        wanted += [position for position in (guess - error, guess + error) if left < position < right]
    is_slow = rounds > 3 or (error > width / 4 and abs(rise) > (1 if axis.breadth > 1 else 6))
    return Crossing(guess, wanted + divided if is_slow else wanted, width)


def _interpolate(positions: list[float], scores: list[float], index: int, target: float) -> tuple[float, float]:
    """The position as a polynomial in the score, through the nearest nodes, with the size of its last terms."""
    way = math.copysign(1, scores[index + 1] - scores[index])
    first, last = index, index + 1
    while first > 0 and 1e-12 < way * (scores[first] - scores[first - 1]) < math.inf:
        first -= 1
    while last + 1 < len(scores) and 1e-12 < way * (scores[last + 1] - scores[last]) < math.inf:
        last += 1
    chosen = sorted(range(first, last + 1), key=lambda i: abs(scores[i] - target))[:_MOST_NODES]
    gaps, table = [target - scores[i] for i in chosen], [positions[i] for i in chosen]
    guess, product, previous = table[0], 1.0, 0.0
    best = math.nan, math.inf
    for order in range(1, len(chosen)):
        for i in range(len(chosen) - order):
            table[i] = (table[i + 1] - table[i]) / (gaps[i] - gaps[i + order])
        product *= gaps[order - 1]
        term = table[0] * product
        guess += term
        # One small term may be a coincidence of symmetry, so the one before it counts as well.
        error = max(abs(term), abs(previous) / 20)
        best, previous = (guess, error) if error < best[1] else best, term
    return best


def _simplest(low: float, high: float) -> float:
    """The number with the fewest digits between two ends."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    return next(rounded for digits in range(18) if low <= (rounded := float(f"{middle:.{digits}e}")) <= high)
