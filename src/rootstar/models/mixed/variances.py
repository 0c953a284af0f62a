"""The variances of any mixed model: check that the groups inform them, and look for a second mode."""

from collections.abc import Sequence

import numpy as np

from rootstar.errors import InputError
from rootstar.formula.random_terms import RandomTerm
from rootstar.model.parameters import WORKING
from rootstar.numerics import Array
from rootstar.numerics.expression import Node


def from_variance(unit: float) -> Node:
    """A standard deviation whose working value is its square, so that derivatives are regular at 0."""
    return WORKING.apply("sqrt") * float(np.sqrt(unit))


def across_zero(fitted: Array, indices: Sequence[int], inside: float) -> list[Array]:
    """For each variance, a start at 0 where its estimate is positive, and at `inside` where it is 0."""
    starts = [fitted.copy() for _ in indices]
    for start, index in zip(starts, indices):
        start[:, index] = np.where(fitted[:, index] > 0, 0, inside)
    return starts


def check_groups(term: RandomTerm, design: Array) -> None:
    """Refuse groups that cannot show how groups vary. The columns of the fixed `design` are orthogonal."""
    if term.size < 2:
        raise InputError(
            f"{term.group!r} has a single level, which cannot show how groups vary. Add groups, or drop the random "
            "term and draw conclusions about this one group alone."
        )
    axes = (design / np.linalg.norm(design, axis=0)).T
    for name, column in zip(term.names, term.matrix.T):
        if sum((np.bincount(term.codes, column * axis) ** 2).sum() for axis in axes) >= (1 - 1e-11) * (column @ column):
            raise InputError(
                f"The fixed effects already give each {term.group!r} its own {name}, so nothing is left to estimate "
                "the random one from. Drop the random term, or the fixed terms that tell the groups apart."
            )
