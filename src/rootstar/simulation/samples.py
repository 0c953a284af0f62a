"""The data sets of a study, cut into chunks that any worker can make and fit by itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.curve.limits import Method
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import RootstarError
from rootstar.interest.base import Interest
from rootstar.model.base import Model
from rootstar.numerics import Array
from rootstar.optimum.estimate import Estimate, estimate, with_mode
from rootstar.optimum.profile import Profile
from rootstar.simulation.workers import Shared, Task

# A block of data sets shares one random stream. Its size follows from the model alone, so that a seed gives the same
# data sets whatever is asked of them, and on whatever machine. A chunk is a block, or for slow methods a part of one.
_LARGEST_BLOCK = 4096
_BLOCK_CELLS = 2**19
_CHUNK_SECONDS = 0.5
_EVALUATIONS_IN_REPLICATE = 20
_MOST_REFITS = 4
_PASSES_TO_STOP = 3


@dataclass(frozen=True, eq=False)
class Samples:
    """Every data set that a study takes at one true value, numbered from 0."""

    model: Model
    interest: Interest
    theta: Array
    replicates: int
    seed: int
    probabilities: Array | None = None
    """Given if `model` holds every possible data set."""

    @staticmethod
    def of(model: Model, interest: Interest, theta: Array, replicates: int, seed: int, exact: bool = True) -> Samples:
        """Every outcome, if `exact` allows it and that is no more work than `replicates` random ones."""
        holder, probabilities = (exact and model.outcomes(theta, replicates)) or (model, None)
        return Samples(holder, interest, theta, replicates, seed, probabilities)

    def __len__(self) -> int:
        return self.replicates if self.probabilities is None else len(self.probabilities)

    @property
    def is_exact(self) -> bool:
        return self.probabilities is not None

    @property
    def _seconds(self) -> float:
        return _EVALUATIONS_IN_REPLICATE * self.model.cost + _CHUNK_SECONDS / _LARGEST_BLOCK / 2

    @property
    def block(self) -> int:
        fitting = _BLOCK_CELLS / (self.model.nobs + len(self.theta) ** 2)
        return _power_of_two(min(fitting, _CHUNK_SECONDS / self._seconds, _LARGEST_BLOCK))

    def tasks(self, work: Callable[[range], Any], extra_seconds: float = 0.0) -> Iterator[Task]:
        """`work` on each chunk. `extra_seconds` is about what it takes for a data set beyond the two fits."""
        step = min(self.block, _power_of_two(_CHUNK_SECONDS / (self._seconds + extra_seconds)))
        shared, everything = Shared(work), range(len(self))
        for first in everything[::step]:
            rows = everything[first : first + step]
            yield Task(shared, rows, len(rows) * self.replicates / len(self))

    def weights(self, rows: range) -> Array:
        """1 for a data set that was drawn, and its probability for one that was enumerated."""
        return np.ones(len(rows)) if self.probabilities is None else self.probabilities[rows.start : rows.stop]

    def point(self, rows: range) -> Point:
        """The data sets of one chunk, fitted and ready to test the true value."""
        if self.is_exact:
            return self._fitted(self.model.take(np.array(rows)), len(rows))
        index, offset = divmod(rows.start, self.block)
        size = min(self.block, len(self) - index * self.block)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[index]))
        drawn = self.model.simulate(self.theta, size, rng)
        return self._fitted(drawn if len(rows) == size else drawn.take(offset + np.arange(len(rows))), len(rows))

    def pilot(self, size: int) -> Point:
        """Up to `size` data sets for trying a method out, from a random stream of their own."""
        size = min(size, len(self) // 2, 16 * self.block)
        return self._fitted(self.model.simulate(self.theta, size, np.random.default_rng(self.seed)), size)

    def _fitted(self, model: Model, size: int) -> Point:
        fitted = estimate(model, np.tile(self.theta, (size, 1)))
        return Point(Profile(fitted, self.interest), np.repeat(self.interest.position(self.theta[None]), size))


def _power_of_two(size: float) -> int:
    return 2 ** int(np.log2(max(size, 1)))


def scored(point: Point, methods: Sequence[Method], refits: int = _MOST_REFITS) -> list[Scores]:
    """Each method's scores. A data set whose constrained fit beats its estimate is fitted again from there."""
    results = [method(point) for method in methods]
    beaten = np.array([scores.reasons == int(Reason.HIGHER_MODE) for scores in results])
    if refits and (rows := np.flatnonzero(beaten.any(0))).size:
        higher = with_mode(point.profile.estimate.take(rows), point.fits.theta[rows])
        again = scored(Point(Profile(higher, point.profile.interest), point.positions[rows]), methods, refits - 1)
        for scores, mended, wanted in zip(results, again, beaten[:, rows]):
            scores.put(rows[wanted], mended.values[wanted], mended.reasons[wanted])
    return results


def refused(fitted: Estimate) -> Array:
    """The data sets whose fit a user would be refused.

    A model checks one estimate at a time, and objects only to extreme ones. So each coordinate is searched from both
    ends inwards, until a few estimates in a row pass.
    """
    theta, rows = fitted.best.theta, np.flatnonzero(fitted.best.found)
    verdicts = np.zeros(len(fitted), bool)

    @functools.cache
    def fails(row: int) -> bool:
        try:
            fitted.model.take(np.array([row])).check(theta[row])
        except RootstarError:
            verdicts[row] = True
        return bool(verdicts[row])

    for order in () if fitted.model.concave else rows[theta[rows].argsort(0).T]:
        for inwards in (order, order[::-1]):
            passes = 0
            for row in inwards:
                passes = 0 if fails(row) else passes + 1
                if passes == _PASSES_TO_STOP:
                    break
    return verdicts
