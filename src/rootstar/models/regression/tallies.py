"""Simulation of counted rows. Units that share an outcome stay one row, so only their number is drawn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rootstar.model.parameters import WORKING
from rootstar.models.families.base import Predictors, Response
from rootstar.models.families.censored import Censored
from rootstar.models.regression.counted import in_rows
from rootstar.numerics import Array

if TYPE_CHECKING:
    from rootstar.models.regression.model import Regression

# The chance that any unit of a data set is past the last count that is allowed for.
_NEGLECTED = 1e-6
_MOST_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class _Counts:
    """The units of each row are shared out among the counts from 0 up."""

    response: Response
    units: Array
    shares: Array
    """(rows, outcomes)"""

    @property
    def size(self) -> int:
        return self.shares.size

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Response, Array]:
        """For each new row: the one that it comes from, its response, and its units in each data set."""
        tallies = rng.multinomial(self.units, self.shares, (size, len(self.units)))
        rows, outcomes = np.nonzero(tallies.any(0))
        response = np.tile(outcomes * 1.0, (size, 1)), *in_rows(self.response[1:], rows)
        return rows, response, tallies[:, rows, outcomes] * 1.0


@dataclass(frozen=True, eq=False)
class _Lifetimes:
    """The units of each row are shared out among the spans between its visits. A watched span's each get a time."""

    family: Censored
    response: Response
    units: Array
    location: Array
    scale: Array
    """These two are (rows, 1)."""

    def _spans(self) -> tuple[Array, Array, Array]:
        """The ends of each row's spans, the log of the chance of outliving each end, and which spans are watched."""
        visits, watched, _, entry = (np.broadcast_to(x[0], (len(self.units), *x.shape[2:])) for x in self.response[2:])
        edges = np.maximum(np.pad(visits, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf)), entry[:, None])
        z, is_watched = (edges - self.location) / self.scale, np.zeros(edges[:, 1:].shape, bool)
        is_watched[:, 1:-1] = watched[:, None]
        return (
            edges,
            np.where(np.isinf(z), np.minimum(-z, 0), self.family.errors.tails.log_complement(z)[0]),
            is_watched,
        )

    @staticmethod
    def _shares(beyond: Array) -> Array:
        return np.maximum(np.diff(-np.expm1(beyond - beyond[:, :1])), 0)

    @property
    def size(self) -> int:
        _, beyond, is_watched = self._spans()
        shares = self._shares(beyond)
        means = (self.units[:, None] * shares)[is_watched]
        return int((means + 4 * np.sqrt(means) + 1).sum() + np.count_nonzero(shares[~is_watched]))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Response, Array]:
        """As for counts. There are times enough for the data set with the most failures, and the rest count 0."""
        edges, beyond, is_watched = self._spans()
        tallies = rng.multinomial(self.units, self._shares(beyond), (size, len(self.units)))
        copies = np.where(is_watched, tallies.max(0), tallies.any(0)).ravel()
        rows, spans = np.unravel_index(np.arange(copies.size).repeat(copies), is_watched.shape)
        ranks = np.arange(len(rows)) - (copies.cumsum() - copies).repeat(copies)
        is_exact, first, last = is_watched[rows, spans], beyond[rows, spans], beyond[rows, spans + 1]
        reached = first + np.log1p(rng.random((size, len(rows))) * np.expm1(last - first))
        times = self.location[rows, 0] + self.scale[rows, 0] * self.family.errors.exceeded(reached)
        ends = (np.where(is_exact, times, edges[rows, spans + end]) for end in (0, 1))
        counts = np.where(is_exact, ranks < tallies[:, rows, spans], tallies[:, rows, spans])
        return rows, (*ends, *in_rows(self.response[2:], rows)), counts * 1.0


def tallies_of(model: Regression, theta: Array) -> _Counts | _Lifetimes | None:
    """None unless that takes far fewer rows than there are units. A stop at a failure orders every unit."""
    family, most = model.family, min(model.nobs // 2, _MOST_ROWS)
    if model.frequencies is None or model.linear is not None:
        return None
    units = model.frequencies.counts.astype(int)
    predictors = [np.broadcast_to(part, (1, model._rows)).T for part in model.predictors(theta[None])]
    if family.is_discrete:
        return _counts(model, units, predictors, most)
    if not (isinstance(family, Censored) and family.is_censored and family.stages is None):
        return None
    scale = np.broadcast_to(np.exp(family.log_scale(predictors)), predictors[0].shape)
    lifetimes = _Lifetimes(family, model.response, units, predictors[0], scale)
    return lifetimes if lifetimes.size <= most else None


def _counts(model: Regression, units: Array, predictors: Predictors, most: int) -> _Counts | None:
    family, (location, *working), count = model.family, predictors, 4
    others = [step.evaluate({WORKING.value: value}) for step, value in zip(family.parameters.values(), working)]
    trials = model.response[1].T if family.ceiling == 1 else np.ones(1)
    while count * len(units) <= most:
        below = family.cdf(np.arange(count * 1.0), location, others, trials)
        if units @ (1 - below[:, -1]) < _NEGLECTED + 1e-15 * model.nobs:
            shares = np.maximum(np.diff(below, prepend=0), 0)
            return _Counts(model.response, units, shares / shares.sum(1, keepdims=True))
        count *= 2
    return None
