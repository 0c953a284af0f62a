"""What a study keeps of its replicates: a few sums, however many there are."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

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
