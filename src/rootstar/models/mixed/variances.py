"""The variances of any mixed model: check that the groups inform them, and look for a second mode."""

from collections.abc import Sequence

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.formula.random_terms import RandomTerm
from rootstar.model.base import Model, sampling_of
from rootstar.model.parameters import WORKING
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

# A variance this many standard errors from 0 has no rival mode there.
_CLEAR_OF_ZERO = 4.0
# A restart from 0 begins at this working value, a large share of the total variance.
_INSIDE = 0.7


def from_variance(unit: float) -> Node:
    """A standard deviation whose working value is its square, so that derivatives are regular at 0."""
    return WORKING.apply("sqrt") * float(np.sqrt(unit))


def across_zero(fitted: Array, indices: Sequence[int], inside: float) -> list[Array]:
    """For each variance, a start at 0 where its estimate is positive, and at `inside` where it is 0."""
    starts = [fitted.copy() for _ in indices]
    for start, index in zip(starts, indices):
        start[:, index] = np.where(fitted[:, index] > 0, 0, inside)
    return starts


def rival_starts(fitted: Array, indices: Sequence[int], information: Array) -> list[Array]:
    """As `across_zero`, for the variances that are not clear of 0 by their expected `information`."""
    near = fitted**2 * information.diagonal(0, 1, 2) < _CLEAR_OF_ZERO**2
    starts = across_zero(fitted, indices, _INSIDE)
    return [np.where(near[:, [i]], start, np.nan) for i, start in zip(indices, starts) if near[:, i].any()]


def singular_starts(theta: Array, sds: Sequence[int], correlations: Sequence[int]) -> list[Array]:
    """A singular fit can be trapped with a correlation of the wrong sign, so each is tried both ways round."""
    is_singular = (theta[:, sds] <= 0).any(1) | (np.abs(theta[:, correlations]) >= 1).any(1)
    if not is_singular.any():
        return []
    inside = np.where(np.expand_dims(is_singular, 1), theta, np.nan)
    inside[:, sds] = np.maximum(inside[:, sds], _INSIDE)
    inside[:, correlations] *= 0.8
    return [inside, *(inside * sign for sign in 1 - 2 * np.eye(theta.shape[1])[correlations])]


def check_components(model: Model, count: int, least: float) -> None:
    """The likelihood must change with each mix of the last `count` parameters, at a point that is nothing special."""
    theta = model.start()
    theta[0, -count:] = np.linspace(0.3, 0.6, count)
    information = sampling_of(model).expected_information(theta)[0, -count:, -count:]
    scales = np.sqrt(np.abs(information.diagonal())) + 1e-100
    values, vectors = np.linalg.eigh(information / np.outer(scales, scales))
    if values[0] < least:
        names = [name for name, share in zip(model.parameters.names[-count:], vectors[:, 0]) if abs(share) > 1e-2]
        raise InputError(
            f"These groups cannot {'tell apart' if len(names) > 1 else 'show'} {listed(names)}. "
            "Drop a random term or the correlation, or add rows within the groups."
        )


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
