"""Estimates of a distribution from censored values."""

import numpy as np

from rootstar.numerics import Array

_MOST_ROUNDS = 500


def at_risk(moments: Array, exits: Array, weights: Array, entries: Array) -> Array:
    """The weight of the units that entered before each moment and had not left before it."""

    def from_on(times: Array) -> Array:
        order = np.argsort(times)
        return np.append(weights[order][::-1].cumsum()[::-1], 0)[np.searchsorted(times[order], moments)]

    return from_on(exits) - from_on(entries)


def kaplan_meier(exits: Array, failed: Array, counts: Array, entries: Array) -> tuple[Array, Array]:
    """The distinct times of failure, and the share that outlasts each."""
    moments, owners = np.unique(exits[failed], return_inverse=True)
    return moments, np.cumprod(1 - np.bincount(owners, counts[failed]) / at_risk(moments, exits, counts, entries))


def turnbull(lower: Array, upper: Array, counts: Array, entries: Array) -> tuple[Array, Array]:
    """As `kaplan_meier`, for failures in (lower, upper]. Turnbull's (1976) iteration puts each at an upper end."""
    if ((lower == upper) | (upper == np.inf)).all():
        return kaplan_meier(lower, lower == upper, counts, entries)
    moments, lasts = np.unique(upper, return_inverse=True)
    firsts = np.minimum(np.searchsorted(moments, lower, side="right"), lasts)
    seen, size = np.minimum(np.searchsorted(moments, entries, side="right"), firsts), len(moments) + 1
    masses = np.full(len(moments), 1 / len(moments))
    for _ in range(_MOST_ROUNDS):
        sums = np.append(0, masses.cumsum())
        inside, unseen = counts / (sums[lasts + 1] - sums[firsts]), counts / (1 - sums[seen])
        steps = np.bincount(firsts, inside, size) - np.bincount(lasts + 1, inside, size)
        expected = masses * (unseen.sum() + (steps - np.bincount(seen, unseen, size)).cumsum()[:-1])
        masses, previous = expected / expected.sum(), masses
        if np.abs(np.cumsum(masses - previous)).max() < 1e-6:
            break
    kept = (moments < np.inf) & (masses > 0.01 / counts.sum())
    return moments[kept], np.maximum(1 - masses.cumsum(), 0)[kept]
