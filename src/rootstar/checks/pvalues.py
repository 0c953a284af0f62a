"""The p-value of each check: exact, or among data sets that are simulated from the fit and fitted again."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rootstar.checks.layout import Layout
from rootstar.checks.statistics import Check, Shape, Units
from rootstar.errors import NotAvailableError
from rootstar.model.observations import Observations, Placement
from rootstar.numerics import Array, special
from rootstar.numerics.batching import chunks
from rootstar.text import pvalue_text

FAILS = 0.01
# Fewer replicates than this cannot rank a statistic. They give its mean and variance, which do in a large sample.
RANKING = 199
_MOST, _FEWEST = 1_999, 30
_LARGE = 2_000
# Seconds: what a small sample's simulation aims at, and the most that it may take.
_USUAL, _LONGEST = 0.5, 20.0
# Two moments say little of a tail beyond this.
_LEAST = 1e-6
_CELLS = 2**16


class Outcome(NamedTuple):
    check: Check
    statistic: float
    pvalue: float
    method: str
    detail: str
    remedy: str
    is_bound: bool = False
    """Whether the p-value is only known to be no larger."""

    @property
    def fails(self) -> bool:
        return self.check.is_fault and self.pvalue <= FAILS

    @property
    def pvalue_text(self) -> str:
        return f"< {self.pvalue:.1g}" if self.is_bound else pvalue_text(self.pvalue)

    @property
    def sentence(self) -> str:
        chance = self.pvalue_text if "<" in self.pvalue_text else f"= {self.pvalue_text}"
        return f"{self.check.fault} ({self.detail}; p {chance})"


def usual_replicates(observations: Observations) -> int:
    """It follows from the size of the model alone, so that a seed gives the same answer on any machine."""
    if RANKING * observations.cost > (2 * _USUAL if observations.counts.sum() > _LARGE else _LONGEST):
        return _FEWEST
    return next((count for count in (_MOST, 999, 499) if count * observations.cost < _USUAL), RANKING)


def simulated(observations: Observations, replicates: int, seed: int) -> Iterator[Placement]:
    rng = np.random.default_rng(seed)
    for run in chunks(replicates, max(len(observations.owners), int(observations.cost * 1e5)), _CELLS):
        if placed := observations.simulate(run.stop - run.start, rng):
            yield placed


def observed(layout: Layout, check: Check) -> float:
    return float(check.statistic(layout.observations.fitted, Units(slice(None), layout.observations.counts))[0])


def outcome(layout: Layout, check: Check, value: float, pvalue: float, method: str, is_bound: bool = False) -> Outcome:
    remedy = check.remedy or layout.observations.remedies[check.name]
    return Outcome(check, value, min(float(pvalue), 1.0), method, check.detail(value), remedy, is_bound)


def outcomes(layout: Layout, checks: Sequence[Check], replicates: int, seed: int) -> tuple[list[Outcome], int]:
    """With the number of simulated data sets that had a fit."""
    observations, is_ranked = layout.observations, replicates >= RANKING
    values = {check: observed(layout, check) for check in checks}
    direct = {check: found for check in checks if (found := _direct(layout, check, values[check], is_ranked))}
    if not (left := [check for check in checks if check not in direct]):
        return [outcome(layout, check, values[check], *direct[check]) for check in checks], 0
    units, runs = Units(observations.owners, np.ones(len(observations.owners))), [np.empty((len(left), 0))]
    for placed in simulated(observations, replicates, seed):
        runs.append(np.array([check.statistic(placed, units) for check in left]))
    table = np.hstack(runs)
    table = table[:, np.isfinite(table).all(0)]
    if table.shape[1] < max(replicates / 10, 5):
        raise NotAvailableError(
            f"Only {table.shape[1]} of {replicates:,} data sets simulated from this fit have a fit of their own, which "
            "is too few to check it against. Simplify the model, or add data."
        )
    for check, draws in zip(left, table):
        direct[check] = (_ranked if is_ranked else _smoothed)(layout, check, values[check], draws)
    return [outcome(layout, check, values[check], *direct[check]) for check in checks], table.shape[1]


def _direct(layout: Layout, check: Check, value: float, is_ranked: bool) -> tuple | None:
    """The p-value and its method, if it needs no simulation."""
    if check.exact:
        return check.exact[1](value), check.exact[0]
    if is_ranked:
        return None
    if check.shape is Shape.EXTREME:
        return -np.expm1(layout.observations.counts.sum() * np.log1p(-min(2 * special.ndtr(-value), 1))), "Sidak"
    if check.df and not (check.variances or layout.is_clustered):
        return special.chdtrc(check.df, value), "chi-square"
    return None


def _ranked(layout: Layout, check: Check, value: float, draws: Array) -> tuple[float, str, bool]:
    """Ties count as exceeding, and the data as one more replicate, so a p-value is never too small."""
    tie = 1e-3 * draws.std() + 1e-5
    beyond, sides = np.count_nonzero(draws >= value - tie), 1
    if check.shape is Shape.SIGNED:
        beyond, sides = min(beyond, np.count_nonzero(draws <= value + tie)), 2
    return sides * (beyond + 1) / (len(draws) + 1), "simulated", not beyond


def _smoothed(layout: Layout, check: Check, value: float, draws: Array) -> tuple[float, str, bool]:
    """One more draw from a normal law has Student's law about the others. A cube root makes a sum of squares normal."""
    rare = rare_events(check, value - draws.mean())[0]
    if check.shape is Shape.EXCESS:
        seen, expected = (part[0] @ layout.observations.counts for part in layout.observations.fitted.zeros)
        if expected < 10:
            return special.pdtrc(seen - 1, expected), "Poisson", False
    if check.shape is Shape.SQUARES:
        value, draws = np.cbrt(value), np.cbrt(draws)
    score = (value - draws.mean()) / (draws.std(ddof=1) * np.sqrt(1 + 1 / len(draws)) + 1e-6)
    tail = special.stdtr(len(draws) - 1, -abs(score) if check.shape is Shape.SIGNED else -score)
    pvalue = tail * (1 + (check.shape is Shape.SIGNED)) + rare
    return max(pvalue, _LEAST), "simulated moments", pvalue < _LEAST


def rare_events(check: Check, excess: float) -> tuple[float, float]:
    """An event where next to none is expected adds about 1 / variance to Pearson's statistic.

    Returns the chance of one that adds all of `excess`, and what the other counts add to a chi-square's variance.
    """
    if check.variances is None or excess <= 0:
        return 0.0, 0.0
    variances, counts = check.variances()
    is_rare = variances * excess < 1
    return float(variances[is_rare] @ counts[is_rare]), float(counts[~is_rare] @ (1 / variances[~is_rare]))


def rough_tail(value: float, df: float, added_variance: float = 0.0) -> float:
    """Of a chi-square, by Wilson and Hilferty's formula, which needs no import of SciPy."""
    spread = (2 * df + added_variance) / (9 * df**2)
    return math.erfc(((value / df) ** (1 / 3) - 1 + spread) / math.sqrt(2 * spread)) / 2
