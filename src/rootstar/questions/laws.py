"""The distribution of a new response in some rows, as a function of the parameters."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.model.base import Prediction
from rootstar.numerics import Array, special
from rootstar.numerics.bisection import bisect
from rootstar.numerics.expression import Node, number, symbol
from rootstar.optimum.estimate import Estimate
from rootstar.questions.interests import Numerical, interest_of
from rootstar.questions.rows import any_row, at_row

_LARGEST_COUNT = 1e15
_EFFECTS = 21
_EFFECT = "`effect`"
Cdf = Callable[[Array], Array]


class Law(ABC):
    fitted: Estimate
    is_discrete: bool
    rows = 1
    has_one_index = False
    """Whether each probability depends on the parameters only through a simple `index`."""

    @abstractmethod
    def at(self, theta: Array) -> Cdf:
        """For each row of theta (m, p), at values (..., m, rows)."""

    def to_response(self) -> Callable[[Array], Array]:
        """From the whole line onto the support of a continuous response."""
        return np.asarray

    def index(self, row: int, y: float) -> Interest | None:
        """What decides the chance that the response in this row is at most y. None if that is certain."""
        # In a light tail even the log odds grow exponentially.
        return Numerical.interest("the chance", lambda theta: np.arcsinh(self._log_odds(row, y, theta)), self.fitted)

    def _log_odds(self, row: int, y: float, theta: Array) -> Array:
        return special.logit(self.at(theta)(np.full((len(theta), self.rows), y))[:, row])


class InRow(Law):
    """In one row of a design. Ordered categories count from 0."""

    def __init__(self, fitted: Estimate, rows: Design, prediction: Prediction, row: int, trials: float) -> None:
        model = fitted.model
        self.fitted, self.is_discrete, self._parameters = fitted, model.is_discrete, model.parameters
        self._prediction, self._rows, self._row, self._trials = prediction, rows, row, trials
        self._variance = variance_in(prediction, rows, row) if prediction.variance else None
        self._scores = list(prediction.categories.values())[:-1]
        self.has_one_index = not self._variance and bool(self._scores or (model.exact and model.exact.counts))
        self._nodes: dict[str, Node] = {}

    def _predictor(self, key: str) -> Node:
        if key not in self._nodes:
            self._nodes[key] = at_row(
                any_row(self._rows, self._parameters)(key), self._rows, self._parameters, self._row
            )
        return self._nodes[key]

    def at(self, theta: Array, mean: float | None = None) -> Cdf:
        """`mean` takes the place of that predictor."""
        cdf, natural = self._prediction.cdf or self._of_categories, self._parameters.natural(theta)
        values: dict[str, Array] = dict(zip(self._parameters.names, natural.T[..., None]))
        values["trials"], weights = np.array(self._trials), np.ones(1)
        if self._variance is not None:
            nodes, weights = np.polynomial.hermite_e.hermegauss(_EFFECTS)
            values[_EFFECT], weights = np.sqrt(self._variance.evaluate(values)) * nodes, weights / weights.sum()

        def row(key: str) -> Node:
            if key != "mean":
                return self._predictor(key)
            if mean is not None:
                return number(mean)
            return self._predictor(key) + symbol(_EFFECT) if self._variance else self._predictor(key)

        return lambda y: (cdf(row, values, y) * weights).sum(-1, keepdims=True)

    def _of_categories(self, row: Callable[[str], Node], values: dict[str, Array], y: Array) -> Array:
        above = (self._prediction.survival(row, score) for score in self._scores)
        return (y >= 0) - sum((np.floor(y) == rank) * node.evaluate(values) for rank, node in enumerate(above) if node)

    def to_response(self) -> Callable[[Array], Array]:
        """The support shows in the tails when the predictor is 0 and 1."""
        theta = self.fitted.finite_start[0]
        if 0 < self.at(theta, 0.0)(np.zeros((1, 1))).item() < 1:
            return np.asarray
        return special.expit if self.at(theta, 1.0)(np.ones((1, 1))).item() > 1 - 1e-12 else np.exp

    def index(self, row: int, y: float) -> Interest | None:
        if self._scores and not 0 <= y < len(self._scores):
            return None
        if self.is_discrete and not self._scores:
            return self._mean
        node = self._prediction.survival(self._predictor, self._scores[int(y)] if self._scores else y)
        return (
            super().index(row, y)
            if node is None or (self._variance and not self._scores)
            else interest_of("the prediction", node, self.fitted)
        )

    @functools.cached_property
    def _mean(self) -> Interest | None:
        node = self._prediction.mean(self._predictor)
        return None if node is None or not node.names else interest_of("the prediction", node, self.fitted)


def variance_in(prediction: Prediction, rows: Design, row: int) -> Node:
    assert prediction.variance is not None
    return prediction.variance([term.matrix[row] for term in rows.random])


def quantiles(
    cdf: Cdf, probabilities: Array, centre: Array | float, spread: Array | float, width: float = 1e-5
) -> Array:
    """Of a continuous law, to this share of the spread or of the distance from the centre."""
    ends = np.full(np.broadcast(probabilities, centre).shape, 40.0)
    found = bisect(lambda at: cdf(centre + spread * np.sinh(at)) < probabilities, -ends, ends, width)
    return centre + spread * np.sinh(np.mean(found, axis=0))


def rough_position(law: Law, theta: Array, probabilities: Array) -> tuple[Array, Array]:
    """The median and a spread of each row's fitted law, on the whole line."""
    cdf, response = law.at(theta), law.to_response()
    rough = quantiles(lambda y: cdf(response(y)), probabilities, np.zeros(law.rows), 1e-8)
    return rough[1], (rough[2] - rough[0]) / 4 + 1e-6 * np.abs(rough[1])


def count_quantiles(cdf: Cdf, probabilities: Array) -> Array:
    """The quantiles of a count. Being whole, they hold more than was asked."""

    def is_short(counts: Array) -> Array:
        return cdf(np.floor(counts)) < probabilities

    low, high = np.full(probabilities.shape, -1.0), np.ones(probabilities.shape)
    while (is_open := ~is_short(low) & (low > -_LARGEST_COUNT)).any():
        low[is_open] *= 2
    while (is_open := is_short(high) & (high < _LARGEST_COUNT)).any():
        high[is_open] *= 2
    counts = np.floor(bisect(is_short, low, high, 0.5)[1])
    return np.where(high < _LARGEST_COUNT, counts, np.inf)
