"""The data sets of a study, cut into chunks that any worker can make and fit by itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rootstar.curve.basis import Basis, Scores
from rootstar.curve.limits import Method
from rootstar.curve.point import Point
from rootstar.interest.base import Interest
from rootstar.model.base import Model
from rootstar.numerics import Array
from rootstar.optimum.estimate import estimate, with_mode
from rootstar.optimum.profile import Profile

# A block of data sets shares one random stream. Its size follows from the model's shape alone, so that a seed gives
# the same data sets whatever is asked of them, and on whatever machine.
_LARGEST_BLOCK = 2048
_BLOCK_CELLS = 2**17
# A chunk is a block, or for slow work a part of one.
_CHUNK_SECONDS = 0.5
_MOST_CHUNKS_IN_BLOCK = 32
_EVALUATIONS_IN_REPLICATE = 20
_MOST_REFITS = 4


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some data sets from `theta`, each with its weight: 1 if it was drawn, its probability if it was enumerated."""

    model: Model
    theta: Array
    weights: Array
    draw: tuple[np.random.SeedSequence, int, int] | None = None
    """The seed and size of the block to draw, and where this chunk starts in it. None if `model` holds the data."""

    def __len__(self) -> int:
        return len(self.weights)

    def point(self, interest: Interest) -> Point:
        """The data sets fitted, and ready to test the true value."""
        model = self.model
        if self.draw is not None:
            seed, size, first = self.draw
            model = model.simulate(self.theta, size, np.random.default_rng(seed))
            if len(self) < size:
                model = model.take(np.arange(first, first + len(self)))
        fitted = estimate(model, np.tile(self.theta, (len(self), 1)))
        return Point(Profile(fitted, interest), np.repeat(interest.position(self.theta[None]), len(self)))


@dataclass(frozen=True, eq=False)
class Samples:
    """Every data set that a study takes at one true value."""

    model: Model
    theta: Array
    count: int
    seed: int
    probabilities: Array | None = None
    """Given if `model` holds every possible data set."""

    @staticmethod
    def of(model: Model, theta: Array, replicates: int, seed: int, may_enumerate: bool = True) -> Samples:
        """Every outcome if that is no more work than `replicates` random ones."""
        listed = model.outcomes(theta, replicates) if may_enumerate else None
        if listed is None:
            return Samples(model, theta, replicates, seed)
        return Samples(listed[0], theta, len(listed[1]), seed, listed[1])

    @property
    def is_exact(self) -> bool:
        return self.probabilities is not None

    def chunks(self, extra_seconds: float = 0.0) -> Iterator[Chunk]:
        """`extra_seconds` is about what each data set will take beyond its two fits."""
        block = _power_of_two(min(_BLOCK_CELLS / (self.model.nobs + len(self.theta) ** 2), _LARGEST_BLOCK))
        affordable = _CHUNK_SECONDS / (_EVALUATIONS_IN_REPLICATE * self.model.cost + extra_seconds + 1e-9)
        step = _power_of_two(np.clip(affordable, block / _MOST_CHUNKS_IN_BLOCK, block))
        for first in range(0, self.count, step):
            rows = np.arange(first, min(first + step, self.count))
            if self.probabilities is not None:
                yield Chunk(self.model.take(rows), self.theta, self.probabilities[rows])
                continue
            index, offset = divmod(first, block)
            seed, size = np.random.SeedSequence(self.seed, spawn_key=[index]), min(block, self.count - index * block)
            yield Chunk(self.model, self.theta, np.ones(len(rows)), (seed, size, offset))


def _power_of_two(size: float) -> int:
    return 2 ** int(np.log2(max(size, 1)))


def scored(point: Point, methods: Sequence[Method], refits: int = _MOST_REFITS) -> list[Scores]:
    """Each method's scores. A data set whose constrained fit beats its estimate is fitted again from there."""
    results = [method(point) for method in methods]
    beaten = np.array([scores.bases == int(Basis.HIGHER_MODE) for scores in results])
    for row in np.flatnonzero(beaten.any(0)) if refits else ():
        rows = np.array([row])
        higher = with_mode(point.profile.estimate.take(rows), point.fits.theta[row])
        again = scored(Point(Profile(higher, point.profile.interest), point.positions[rows]), methods, refits - 1)
        for scores, mended, wanted in zip(results, again, beaten[:, row]):
            if wanted:
                scores.put(rows, *mended)
    return results
