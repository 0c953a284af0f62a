"""The one inverter: from a normal score that falls along an axis, to the set where it lies between two values.

The score is evaluated in batches, because a batch of fits costs little more than one. An infinite score marks a
position beyond the axis's range, and NaN one where the score could not be computed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from rootstar.curve.crossing import Crossing, locate
from rootstar.interest.scale import Pieces
from rootstar.numerics import Array

Score = Callable[[Array], Array]
_MOST_ROUNDS = 80
_FARTHEST = 1e12
_NARROW_ARC = 0.6
# A model that asks for more accuracy than this is too small for Wald's limits to be so close.
_WORTH_A_TRY = 5e-5
# In standard errors: nearer than this, a flat stretch of the profile may be only a shoulder.
_LEVELLED = 20


@dataclass(frozen=True)
class Axis:
    centre: float
    standard_error: float
    """About the distance over which the score changes by 1."""
    low: float = -math.inf
    high: float = math.inf
    circular: bool = False
    """Whether positions are angles, which repeat after pi."""
    modes: tuple[tuple[float, float], ...] = ()
    """The centre and spread of other places where the score may come back."""
    breadth: int = 8
    """How many positions are worth evaluating at once for each limit."""
    tolerance: float = 1e-6
    """In the score."""
    unit: float = 0.0
    """A large change by the measure of the data. A spike in the likelihood has a far smaller standard error."""
    horizon: float = math.inf
    """A distance from the centre that is as good as infinite."""

    @property
    def ends(self) -> tuple[float, float]:
        return (self.centre - math.pi / 2, self.centre + math.pi / 2) if self.circular else (self.low, self.high)


class UnansweredError(Exception):
    """A limit lies where the score is missing, or (with no position) the score turns round before reaching it."""

    def __init__(self, position: float | None) -> None:
        self.position = position


def invert(score: Score, axis: Axis, floor: float, ceiling: float) -> Pieces:
    """The positions where floor <= score <= ceiling. Either may be infinite."""
    return _Search(score, axis, floor, ceiling).run()


class _Search:
    def __init__(self, score: Score, axis: Axis, floor: float, ceiling: float) -> None:
        self.score, self.axis, self.floor, self.ceiling = score, axis, floor, ceiling
        self.targets = [target for target in (ceiling, floor) if math.isfinite(target)]
        self.scans, self.far = bool(axis.modes), min(max(_LEVELLED * axis.standard_error, axis.unit), axis.horizon)
        self.known: dict[float, float] = {}
        self.failed: list[float] = []

    def run(self) -> Pieces:
        if (pieces := self._beside_wald()) is not None:
            return pieces
        if len(self.known) < 2:
            self._add(self._first_positions())
        if not self.known:
            self._add(self.axis.centre + self.axis.standard_error * step for step in (-0.3, -0.05, 0, 0.05, 0.3))
        if not self.known:
            raise UnansweredError(self.failed[0])
        while self._add([*self._further(-1), *self._further(1)]):
            pass
        if self.axis.circular and not self._is_narrow():
            self._scan_circle()
        for rounds in range(_MOST_ROUNDS):
            positions, scores = self._nodes()
            first, last = self._span(positions, scores)
            crossings = self._crossings(positions, scores, first, last, rounds)
            wanted = [position for crossing in crossings for position in crossing.wanted]
            if not wanted:
                return self._pieces(crossings, scores[first])
            if not self._add(wanted) or len(self.failed) > 20 + 4 * self.axis.breadth:
                break
        # A profile can jump, as a separated one does at a dose, and fits fail beside the jump.
        if all(crossing.width < 1e-2 * self.axis.standard_error for crossing in crossings if crossing.wanted):
            return self._pieces(crossings, scores[first])
        raise UnansweredError(min(self.failed, key=lambda failure: abs(failure - wanted[0]), default=None))

    def _beside_wald(self) -> Pieces | None:
        """Where fits are dear the data are many, and one Newton step from each of Wald's limits is often enough."""
        axis = self.axis
        if axis.breadth > 1 or self.scans or axis.circular or len(self.targets) < 2 or axis.tolerance < _WORTH_A_TRY:
            return None
        low, high = (axis.centre - target * axis.standard_error for target in self.targets)
        if not axis.low < low < high < axis.high:
            return None
        self._add([low, high])
        below, above = (self.known.get(end, math.nan) - target for end, target in zip((low, high), self.targets))
        # The slope is out by about as much as the score is, so the step's error is the square of that.
        if below**2 + above**2 < 2 * axis.tolerance:
            return [(low + below * axis.standard_error, high + above * axis.standard_error)]
        return None

    def _is_narrow(self) -> bool:
        """Whether a ratio is so well determined that the rest of its circle is surely outside the set."""
        scores = self._nodes()[1]
        both_passed = self._passed(scores[0], -1) and self._passed(scores[-1], 1)
        return both_passed and len(self.targets) == 2 and self.axis.standard_error < _NARROW_ARC / 4

    def _scan_circle(self) -> None:
        self.scans, pole = True, math.copysign(math.pi / 2, self.axis.centre)
        self._add([*np.linspace(*self.axis.ends, 17).tolist(), pole - 1e-10, pole + 1e-10])
        for _ in range(2):
            self._add(self._around_antipode())

    def _add(self, positions: Iterable[float]) -> bool:
        low, high = self.axis.ends
        fresh = sorted({min(max(position, low), high) for position in positions} - self.known.keys() - {*self.failed})
        for position, score in zip(fresh, self.score(np.array(fresh)).tolist() if fresh else ()):
            if math.isnan(score):
                self.failed.append(position)
            else:
                self.known[position] = score
        return bool(fresh)

    def _nodes(self) -> tuple[list[float], list[float]]:
        positions = sorted(self.known)
        return positions, [self.known[position] for position in positions]

    def _first_positions(self) -> list[float]:
        axis = self.axis
        steps = [0.3 * (index - (axis.breadth - 1) / 2) for index in range(axis.breadth)]
        positions = [
            axis.centre + axis.standard_error * (step - 1.05 * target) for target in self.targets for step in steps
        ]
        if axis.modes:
            for centre, standard_error in ((axis.centre, axis.standard_error), *axis.modes):
                positions += np.linspace(centre - 3 * standard_error, centre + 3 * standard_error, 19).tolist()
            positions += np.linspace(min(positions), max(positions), 33).tolist()
        return positions

    def _passed(self, score: float, side: int) -> bool:
        """Whether a score lies beyond every target on this side, so that the search can stop."""
        return score < self.targets[-1] if side > 0 else score > self.targets[0]

    def _further(self, side: int) -> list[float]:
        """Where to look next on one side of the centre, if the score has not yet passed its target there."""
        axis, outward = self.axis, sorted(self.known, reverse=side < 0)
        run = [position for position in outward if side * (position - axis.centre) > 0] or outward[-1:]
        last, score = run[-1], self.known[run[-1]]
        if any(self._passed(self.known[position], side) for position in (run[-1:] if self.scans else run)):
            return []
        distance = max(abs(last - axis.centre), 0.25 * axis.standard_error)
        farthest = _NARROW_ARC if axis.circular else _FARTHEST * axis.standard_error
        if last == axis.ends[side > 0] or distance > farthest or self._levels_off(run, side):
            return []
        if blocked := [abs(failure - last) for failure in self.failed if side * (failure - last) > 0]:
            # Past the horizon the value is the end of its range, to rounding, so fits there are not needed.
            if axis.circular or distance > axis.horizon:
                return []
            if min(blocked) < 0.01 * distance:
                raise UnansweredError(last + side * min(blocked))
            return [last + side * min(blocked) * share for share in (0.25, 0.5, 0.75)]
        gap = abs(score - self.targets[-1 if side > 0 else 0])
        if axis.breadth == 1 and distance < 4 * axis.standard_error:
            return [last + side * max(min(1.2 * gap, 2) * axis.standard_error, 0.01 * distance * len(run) ** 3)]
        # A profile that levels off must be seen to do so before its fits are so far out that they overflow.
        if distance < self.far:
            return [last + side * min(distance * growth, 1.001 * self.far - distance) for growth in (0.3, 1)]
        return [last + side * distance * growth for growth in (1, 4)]

    def _levels_off(self, run: list[float], side: int) -> bool:
        """Whether the score has slowed so much, far out, that it will never reach the target."""
        distances = [abs(position - self.axis.centre) for position in run]
        earlier = [position for position, distance in zip(run, distances) if 2 * distance <= distances[-1]]
        if not earlier or distances[-1] < self.far:
            return False
        score, before = self.known[run[-1]], self.known[earlier[-1]]
        rise, halfway = abs(score - before), distances[len(earlier) - 1]
        span = distances[-1] / max(halfway, 1e-300)
        # A score that is gathering pace, against the log of the distance, is on a shoulder.
        nearer = [position for position, distance in zip(run, distances) if span * distance <= halfway]
        is_slowing = not nearer or rise <= abs(before - self.known[nearer[-1]]) + self.axis.tolerance * 100
        return is_slowing and 30 * rise < abs(score - self.targets[-1 if side > 0 else 0])

    def _around_antipode(self) -> list[float]:
        """The lowest point of a ratio's profile shows as a rise in the score, and may hide a narrow gap in the set."""
        positions, scores = self._nodes()
        return [
            position
            for index in range(len(positions) - 1)
            if 0.8 * self.floor > scores[index] >= self.floor or 0.8 * self.ceiling < scores[index + 1] <= self.ceiling
            if scores[index] < 0 < scores[index + 1]
            for position in np.linspace(positions[index], positions[index + 1], 7).tolist()
        ]

    def _span(self, positions: list[float], scores: list[float]) -> tuple[int, int]:
        """The first and last nodes that matter: the crossings nearest the centre are the ones to believe."""
        if self.scans:
            return 0, len(positions) - 1
        indices, centre = range(len(positions)), self.axis.centre
        first = max((i for i in indices if positions[i] <= centre and self._passed(scores[i], -1)), default=0)
        last = min((i for i in indices if positions[i] >= centre and self._passed(scores[i], 1)), default=indices[-1])
        return first, last

    def _crossings(
        self, positions: list[float], scores: list[float], first: int, last: int, rounds: int
    ) -> list[Crossing]:
        crossings = []
        for index in range(first, last):
            left, right = scores[index], scores[index + 1]
            crossed = [target for target in self.targets if (left > target) != (right > target)]
            if left < right and crossed:
                if not self.scans and right - left > 0.5:
                    raise UnansweredError(None)
                if len(crossed) == 2:
                    continue
            crossings += [locate(positions, scores, index, target, self.axis, rounds) for target in crossed]
        return crossings

    def _pieces(self, crossings: list[Crossing], first_score: float) -> Pieces:
        edges = [crossing.position for crossing in crossings]
        if self.floor < first_score <= self.ceiling:
            edges.insert(0, self.axis.ends[0])
        if len(edges) % 2:
            edges.append(self.axis.ends[1])
        pieces = list(zip(edges[::2], edges[1::2]))
        # A score that leaps over the whole range at one point accepts nothing there.
        return [(low, high) for low, high in pieces if low < high] or pieces
