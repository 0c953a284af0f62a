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
from rootstar.interest.base import Interest
from rootstar.model.base import Model, sampling_of
from rootstar.numerics import Array
from rootstar.optimum.answer import answer_each
from rootstar.optimum.estimate import Estimate, estimate
from rootstar.optimum.profile import Profile
from rootstar.simulation.workers import Shared, Task

# A block of data sets shares one random stream. Its size follows from the model alone, so that a seed gives the same
# data sets whatever is asked of them, and on whatever machine. A chunk is a block, or for slow methods a part of one.
_LARGEST_BLOCK = 4096
_BLOCK_CELLS = 2**19
_CHUNK_SECONDS = 0.5
# The error in a log-likelihood is of higher order than the square of this.
_ROUGH = 1e-2
_EVALUATIONS_IN_REPLICATE = 20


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
        holder, probabilities = (exact and sampling_of(model).outcomes(theta, replicates)) or (model, None)
        return Samples(holder, interest, theta, replicates, seed, probabilities)

    def __len__(self) -> int:
        return self.replicates if self.probabilities is None else len(self.probabilities)

    @property
    def is_exact(self) -> bool:
        return self.probabilities is not None

    @property
    def _seconds(self) -> float:
        return _EVALUATIONS_IN_REPLICATE * self.model.numerics.cost + _CHUNK_SECONDS / _LARGEST_BLOCK / 2

    @functools.cached_property
    def block(self) -> int:
        rows = sampling_of(self.model).rows
        fitting = _BLOCK_CELLS / ((rows(self.theta) if rows else self.model.nobs) + len(self.theta) ** 2)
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

    def point(self, rows: range, tolerance: float = 0.0) -> Point:
        """The data sets of one chunk, fitted and ready to test the true value."""
        if self.is_exact:
            return self._fitted(self.model.take(np.array(rows)), len(rows), tolerance)
        index, offset = divmod(rows.start, self.block)
        size = min(self.block, len(self) - index * self.block)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[index]))
        drawn = sampling_of(self.model).simulate(self.theta, size, rng)
        drawn = drawn if len(rows) == size else drawn.take(offset + np.arange(len(rows)))
        return self._fitted(drawn, len(rows), tolerance)

    def roots(self, rows: range) -> Array:
        """r at the true value. A constrained fit that beats its estimate is as near to 0 as makes no difference."""
        point = self.point(rows, _ROUGH)
        return np.where(point.fits.loglik > point.profile.estimate.best.loglik, 0, point.root)

    def pilot(self, size: int) -> Point:
        """Up to `size` data sets for trying a method out, from a random stream of their own."""
        size = min(size, len(self) // 2, 16 * self.block)
        return self._fitted(sampling_of(self.model).simulate(self.theta, size, np.random.default_rng(self.seed)), size)

    def _fitted(self, model: Model, size: int, tolerance: float = 0.0) -> Point:
        profile = Profile(estimate(model, np.tile(self.theta, (size, 1)), tolerance), self.interest).afresh(tolerance)
        return Point(profile, np.repeat(self.interest.position(self.theta[None]), size))


def _power_of_two(size: float) -> int:
    return 2 ** int(np.log2(max(size, 1)))


def scored(point: Point, methods: Sequence[Method]) -> list[Scores]:
    """Each method's scores, from the highest mode that any of them finds for each data set."""
    results = [Scores.of(np.full(len(point), np.nan), Reason.HIGHER_MODE) for _ in methods]

    def question(profile: Profile, rows: Array) -> None:
        profile.survey()
        asked = point if profile is point.profile else Point(profile, point.positions[rows])
        for scores, method in zip(results, methods):
            scores.put(rows, *method(asked))

    answer_each(point.profile, question)
    return results


def irregular_rows(fitted: Estimate) -> Array:
    """The data sets whose fit a user would be refused."""
    rows = np.flatnonzero(fitted.best.found)
    return rows[list(fitted.model.take(rows).irregular(fitted.best.theta[rows]))] if rows.size else rows
