"""The distribution of a new response in some rows, as a function of the parameters."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.interest.build import build_interest
from rootstar.interest.scale import Scale
from rootstar.model.base import Prediction
from rootstar.model.likelihood import Bounds
from rootstar.numerics import Array, differences, special
from rootstar.numerics.batching import Portable
from rootstar.numerics.expression import Node, number, symbol
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import clipped
from rootstar.questions.rows import any_row, at_row

_EFFECTS = 21
_EFFECT = "`effect`"
Cdf = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Numerical:
    """A function of theta (..., p), as an interest's `Smooth`."""

    values: Callable[[Array], Array]
    steps: Array
    bounds: Bounds

    @staticmethod
    def interest(name: str, values: Callable[[Array], Array], fitted: Estimate, scale: Scale | None = None) -> Interest:
        errors = np.sqrt(fitted.finite_start[1][0].diagonal())
        smooth = Numerical(Portable(values), 0.01 * np.minimum(errors, 1), fitted.model.bounds)
        return Interest(name, scale or Scale(), smooth)

    def _at(self, points: Array) -> Array:
        """Past a bound, it goes on as a parabola."""
        theta = points.reshape(-1, points.shape[-1])
        values = self.values(edge := clipped(theta, self.bounds))
        if (rows := (edge != theta).any(1)).any():
            near, far = (self.values(edge[rows] + steps * (edge - theta)[rows]) for steps in (1, 2))
            values[rows] = 3 * (values[rows] - near) + far
        return values.reshape(points.shape[:-1])

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        if order == 0:
            return self._at(theta), np.zeros_like(theta), None
        if order == 1:
            return *differences.jacobian(self._at, theta, self.steps), None
        return differences.hessian(self._at, theta, self.steps)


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
        return super().index(row, y) if node is None or (self._variance and not self._scores) else self._interest(node)

    @functools.cached_property
    def _mean(self) -> Interest | None:
        node = self._prediction.mean(self._predictor)
        return None if node is None or not node.names else self._interest(node)

    def _interest(self, node: Node) -> Interest:
        (theta,), (covariance,) = self.fitted.finite_start
        return build_interest("the prediction", node, self.fitted.model, theta, np.sqrt(covariance.diagonal()))


def variance_in(prediction: Prediction, rows: Design, row: int) -> Node:
    assert prediction.variance is not None
    return prediction.variance([term.matrix[row] for term in rows.random])
