"""What a study keeps of its replicates: a few sums, however many there are, and the rates that they give."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import Array


@dataclass
class Tally:
    """The weight of the data sets whose score fell below, inside and above a range, and of those with no score."""

    below: float = 0.0
    inside: float = 0.0
    above: float = 0.0
    causes: Counter[Reason] = field(default_factory=Counter)
    """Why there was no score."""
    reasons: Counter[Reason] = field(default_factory=Counter)
    """What the scores rested on."""

    @staticmethod
    def of(scores: Scores, weights: Array, floor: float, ceiling: float) -> Tally:
        values, missing = scores.values, np.isnan(scores.values)
        parts = values < floor, (floor <= values) & (values <= ceiling), values > ceiling
        below, inside, above = (float(weights[part].sum()) for part in parts)
        causes, reasons = (_by_basis(scores.reasons[rows], weights[rows]) for rows in (missing, ~missing))
        return Tally(below, inside, above, causes, reasons)

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values())))

    @property
    def answered(self) -> float:
        return self.below + self.inside + self.above

    @property
    def total(self) -> float:
        return self.answered + self.causes.total()


def _by_basis(reasons: Array, weights: Array) -> Counter[Reason]:
    sums = np.bincount(reasons, weights)
    return Counter({Reason(int(reason)): sums[reason].item() for reason in np.flatnonzero(sums)})


class CoverageRow(NamedTuple):
    """One method or prior at one true value. Its rates are None if it answered no replicate."""

    name: str
    method: str
    truth: float
    at: dict[str, float]
    coverage: float | None
    too_high: float | None
    too_low: float | None
    replicates: int
    exact: bool
    """Whether every outcome was enumerated. Counts are then those expected in `replicates`."""
    causes: dict[str, float]
    """The number of replicates with no answer, by cause."""
    formulas: dict[str, float]
    """The share of the answers that each formula gave."""
    note: str

    @property
    def unanswered(self) -> int:
        return round(sum(self.causes.values()))

    @property
    def power(self) -> float | None:
        """The share of the sets that miss the value."""
        return None if self.coverage is None else max(1 - self.coverage, 0.0)

    def error(self, rate: float | None) -> float | None:
        """The Monte Carlo standard error of one of the rates."""
        if rate is None:
            return None
        return 0.0 if self.exact else math.sqrt(rate * (1 - rate) / (self.replicates - self.unanswered))
