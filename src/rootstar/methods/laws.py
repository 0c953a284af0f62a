"""The exact laws of a sufficient statistic T, the sum of the counts times whole numbers.

`log_tails` takes T's natural parameter, one for each data set or any number for the only one. It gives the logs of the
chances that T is below, at and above its observed value.
"""

import functools

import numpy as np

from rootstar.model.base import Counts
from rootstar.numerics import Array, special

# A statistic that can take more values than this is so nearly continuous that r* has its mid-p value to 0.01 of a
# point. The work grows with the square.
MOST_STEPS = 1000


class OneCount:
    """The rows that are `used` pool into one binomial or Poisson count. `sign` is T's step for one event."""

    def __init__(self, counts: Counts, used: Array, sign: int, offsets: Array) -> None:
        self._events, self._sign, self._is_binomial = counts.events[:, used].sum(1), sign, counts.is_binomial
        self._offset = offsets[used].max()
        self._size = counts.sizes[used] @ np.exp(offsets[used] - self._offset)

    def log_tails(self, natural: Array) -> tuple[Array, Array, Array]:
        y, size, eta = self._events, self._size, self._offset + self._sign * natural
        if self._is_binomial:
            at = y * eta - size * np.logaddexp(0, eta) - np.log(size + 1) - special.betaln(y + 1, size - y + 1)
            below = np.where(y > 0, special.betainc(size - y + 1, y, special.expit(-eta)), 0)
            above = np.where(y < size, special.betainc(y + 1, size - y, special.expit(eta)), 0)
        else:
            mean = size * np.exp(eta)
            at = y * (eta + np.log(size)) - mean - special.gammaln(y + 1)
            below, above = np.where(y > 0, special.gammaincc(y, mean), 0), special.gammainc(y + 1, mean)
        below, above = (below, above)[:: self._sign]
        return np.log(below), np.where(at > np.log(np.finfo(float).tiny), at, np.nan), np.log(above)


class GivenTotals:
    """Given the total of each stratum. A row whose stratum is -1 adds nothing that could vary."""

    def __init__(self, counts: Counts, strata: Array, steps: Array, offsets: Array) -> None:
        kept = np.flatnonzero(strata >= 0)
        # Rows that differ in nothing pool, and so do the Poisson rows of a step.
        levels = offsets[kept] * counts.is_binomial
        table = np.column_stack([strata[kept], steps[kept], np.round(levels, 10)])
        cells, owners = np.unique(table, axis=0, return_inverse=True)
        sizes = np.bincount(owners, counts.sizes[kept] * np.exp(offsets[kept] - levels))
        events = np.zeros((len(cells), len(counts.events)))
        np.add.at(events, owners, counts.events[:, kept].T)
        firsts = np.flatnonzero(np.diff(cells[:, 0], prepend=-1))
        starts = firsts.repeat(np.diff(firsts, append=len(cells)))
        rows = np.column_stack([cells[:, 1:] - cells[starts, 1:], sizes])
        self._patterns = [tuple(map(tuple, pattern.tolist())) for pattern in np.split(rows, firsts[1:])]
        self._totals = np.add.reduceat(events, firsts).T.astype(int)
        self._observed, self._is_binomial = np.rint(rows[:, 0] @ events).astype(int), counts.is_binomial
        self._laws: dict[tuple[int, ...], tuple[int, Array] | None] = {}

    def _law(self, totals: tuple[int, ...]) -> tuple[int, Array] | None:
        """T's least value, and the log of the ways to reach each value from there. None if there are too many."""
        if totals not in self._laws:
            parts = [_stratum(pattern, total, self._is_binomial) for pattern, total in zip(self._patterns, totals)]
            known = [part for part in parts if part is not None]
            self._laws[totals] = None
            if len(known) == len(parts) and sum(len(ways) - 1 for _, ways in known) <= MOST_STEPS:
                varying = [ways for _, ways in known if len(ways) > 1]
                self._laws[totals] = sum(low for low, _ in known), functools.reduce(_convolved, varying, np.zeros(1))
        return self._laws[totals]

    def log_tails(self, natural: Array) -> tuple[Array, Array, Array]:
        tails = np.full((3, len(natural)), np.nan)
        for index, (totals, observed) in enumerate(zip(self._totals.tolist(), self._observed.tolist())):
            if (law := self._law(tuple(totals))) is not None:
                rows, place = slice(None) if len(self._totals) == 1 else slice(index, index + 1), observed - law[0]
                logs = law[1] + natural[rows, None] * (np.arange(len(law[1])) - place)
                parts = [np.logaddexp.reduce(part, axis=1) for part in np.split(logs, [place, place + 1], axis=1)]
                tails[:, rows] = parts - np.logaddexp.reduce(parts)
        return tails[0], tails[1], tails[2]


def _convolved(first: Array, second: Array) -> Array:
    first, second = sorted((first, second), key=len)
    total = np.full(len(first) + len(second) - 1, -np.inf)
    for shift, ways in enumerate(first.tolist()):
        part = total[shift : shift + len(second)]
        np.logaddexp(part, ways + second, out=part)
    return total


@functools.lru_cache(maxsize=4096)
def _stratum(pattern: tuple[tuple[float, ...], ...], total: int, is_binomial: bool) -> tuple[int, Array] | None:
    """As `GivenTotals._law`. `pattern` holds each row's step, offset and size, in rising order of step from 0."""
    most = [int(min(size, total)) if is_binomial else total for *_, size in pattern]
    widest = int(pattern[-1][0])
    if len(pattern) == 2:
        counts = np.arange(total - most[0], min(most[1], total - most[0] + MOST_STEPS + 1) + 1)
        ways = np.full(widest * (len(counts) - 1) + 1, -np.inf)
        both = _log_ways(pattern[0], total - counts, is_binomial) + _log_ways(pattern[1], counts, is_binomial)
        ways[:: max(widest, 1)] = both if widest else 0
        return widest * int(counts[0]), ways
    if sum(most) * total * total * widest > MOST_STEPS**2 * 10:
        return None
    # By the count so far, and the value of T.
    table = np.full((total + 1, widest * total + 1), -np.inf)
    table[0, 0] = 0
    for row, limit in zip(pattern, most):
        before, step = table.copy(), int(row[0])
        for count, ways in enumerate(_log_ways(row, np.arange(1, limit + 1), is_binomial).tolist(), 1):
            part = table[count:, count * step :]
            np.logaddexp(part, before[:-count, : part.shape[1]] + ways, out=part)
    possible = np.flatnonzero(table[total] > -np.inf)
    return int(possible[0]), table[total, possible[0] : possible[-1] + 1]


def _log_ways(row: tuple[float, ...], counts: Array, is_binomial: bool) -> Array:
    _, offset, size = row
    if is_binomial:
        return counts * offset - np.log(size + 1) - special.betaln(counts + 1, size - counts + 1)
    return special.xlogy(counts, size) - special.gammaln(counts + 1)
