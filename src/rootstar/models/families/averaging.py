"""Expectations over each row's possible outcomes, for a family that has no pivot: Skovgaard's phi, the information."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rootstar.models.families.base import Family, Matrix, Predictors, Response, Vector
from rootstar.numerics import Array
from rootstar.theory.skovgaard import score_covariance, skovgaard_phi, weighted_scores

_MOST_COUNTS = 40


@dataclass(frozen=True)
class RowOutcomes:
    """Stand-ins for each row's response, along a new last axis, each with its scores and its probability."""

    family: Family
    response: Response
    probabilities: Array
    scores: Array
    weights: Array
    """As `weighted_scores` gives them."""

    @staticmethod
    def of(family: Family, response: Response, scores: Vector, probabilities: Array) -> "RowOutcomes":
        """The probabilities need not sum to 1."""
        stacked = np.where(probabilities[..., None] > 0, _stacked(scores), 0)
        probabilities = probabilities / probabilities.sum(-1, keepdims=True)
        return RowOutcomes(family, response, probabilities, stacked, weighted_scores(probabilities, stacked))

    def information(self) -> Matrix:
        return _entries(score_covariance(self.weights, self.scores))

    def canonical(self) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        def share(predictors: Predictors) -> tuple[Vector, Matrix]:
            loglik, scores = islice(self.family.terms(self.response, widened(predictors)), 2)
            phi, jacobian = skovgaard_phi(self.weights, loglik, _stacked(scores))
            return list(np.moveaxis(phi, -1, 0)), _entries(jacobian)

        return share


@dataclass(frozen=True)
class Averaged:
    """As much of a Family as a likelihood needs. A response is each row's outcomes, and then their probabilities."""

    family: Family

    @staticmethod
    def over(outcomes: RowOutcomes) -> tuple[Any, Response]:
        return Averaged(outcomes.family), (*outcomes.response, outcomes.probabilities)

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        def mean(entry: Any) -> Any:
            return [mean(part) for part in entry] if isinstance(entry, list) else (entry * response[-1]).sum(-1)

        return map(mean, self.family.terms(response[:-1], widened(predictors)))


def _stacked(scores: Vector) -> Array:
    return np.stack(np.broadcast_arrays(*scores), -2).mT


def _entries(matrices: Array) -> Matrix:
    return [list(row) for row in np.moveaxis(matrices, (-2, -1), (0, 1))]


def widened(arrays: Predictors) -> list[Array]:
    return [array[..., None] for array in arrays]


def count_rule(low: Array, high: Array, ceiling: Array) -> tuple[Array, Array]:
    """Nodes and widths that sum a smooth function over the whole numbers from `low` to `high`, within [0, ceiling].

    A short range is summed term by term. A long one is integrated on a grid that keeps unit steps near 0 and near the
    ceiling, where a distribution can change abruptly, and widens geometrically between them.
    """
    low, high, ceiling = widened([np.nan_to_num(low), np.nan_to_num(high), ceiling])
    steps = np.arange(min(_MOST_COUNTS, (high - low).max() + 1))
    excess = np.maximum(high - low - steps[-1], 0)
    if not excess.any():
        return np.minimum(low + steps, high), 1.0 * (low + steps <= high)
    first, last = (np.log((end + 1e-3) / (ceiling - end + 1e-3)) for end in (low, high))
    rate = (last - first) / steps[-1]
    curve = 1 / (1 + np.exp(-first - rate * steps))
    stretch = np.where(excess > 0, excess / (curve[..., -1:] - curve[..., :1]), 0)
    nodes = np.minimum(low + steps + stretch * (curve - curve[..., :1]), high)
    return nodes, (1 + stretch * rate * curve * (1 - curve)) * (low + steps <= high)
