"""The observations of a cumulative link model, with the score test that its slopes are the same at every cut."""

from __future__ import annotations

import functools

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Assumption, Observations, Placement, Predictor, Shown, score_statistic
from rootstar.models.families.base import Predictors, Response
from rootstar.models.families.ordinal import Ordinal
from rootstar.models.families.placement import InFamily
from rootstar.models.ordinal.model import Cumulative
from rootstar.models.regression.counted import in_rows
from rootstar.models.regression.observations import EVALUATIONS, FamilyObservations, refitted
from rootstar.numerics import Array

# Past this many cuts, a slope may vary over them only as a polynomial with this many terms.
MOST_SLOPES = 6


def observations(model: Cumulative, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Categories(model, design, theta)


def _slopes(table: Array) -> Array:
    """For each data set, how many a column may have."""
    return np.minimum(np.count_nonzero(table.sum(1), 1) - 1, MOST_SLOPES)


def scores_shown(family: Ordinal, response: Response, predictors: Predictors, counts: Array) -> Shown:
    """Each category as what it counts for in a mean."""
    scores = np.array(family.scores)
    beyond = [family.tails((np.full((1, 1), k),), predictors)[1][0] for k in range(len(scores) - 1)]
    y = scores[response[0][0].astype(int)]
    return Shown(
        y, y, counts, scores[0] + np.diff(scores) @ beyond, is_categorical=True, levels=dict(zip(family.levels, scores))
    )


def assume_proportional_odds(observations: Observations, cuts: int, coefficients: int) -> None:
    if df := (min(cuts, MOST_SLOPES) - 1) * (coefficients - 1):
        observations.assumption = Assumption("proportional odds", df, "the slopes differ between the thresholds")
        advice = 'Fit each threshold by itself, as in `I(y > 2) ~ x` with family="binomial", or try another link.'
        observations.remedies = {**observations.remedies, "proportional odds": advice}


class _Categories(FamilyObservations):
    def __init__(self, model: Cumulative, design: Design, theta: Array) -> None:
        super().__init__(model.family, design)
        self._model, self._theta, cuts = model, theta, int(_slopes(model.table)[0])
        self.cost += 2 * EVALUATIONS * model.numerics.cost
        assume_proportional_odds(self, cuts, model._design.shape[1])

    def _predictors(self, theta: Array) -> Predictors:
        cuts = self._model._cuts(theta)
        return [-cuts[:, self._model.owners, 0], *np.diff(cuts[:, 0]).T[..., None]]

    @functools.cached_property
    def predictors(self) -> Predictors:
        return self._predictors(self._theta[None])

    @functools.cached_property
    def fitted(self) -> Placement:
        return _Placed(self._model, self._theta[None], self.response, self.predictors)

    @functools.cached_property
    def predictor(self) -> Predictor:
        return self.predictor_with(self._model._design[self._model.owners])

    def shown(self) -> Shown:
        return scores_shown(self._model.family, self.response, self.predictors, self.counts)

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        (ranks,), (_, rows, categories) = self.drawn(self.predictors, size, rng), self._model.table.shape
        cells = (np.arange(size)[:, None] * rows + self._model.owners[self.owners]) * categories + ranks.astype(int)
        table = np.bincount(cells.ravel(), minlength=size * rows * categories).reshape(size, rows, categories)
        # A data set with too few categories has a statistic with fewer degrees of freedom.
        full = np.flatnonzero(_slopes(table) == _slopes(self._model.table))
        if not full.size:
            return None
        model = self._model._with_table(1.0 * table[full])
        kept, theta = refitted(model, self._theta, len(full))
        if not kept.size:
            return None
        return _Placed(
            model.take(kept), theta, (ranks[full[kept]],), in_rows(tuple(self._predictors(theta)), self.owners)
        )


class _Placed(InFamily):
    def __init__(self, model: Cumulative, theta: Array, response: Response, predictors: Predictors) -> None:
        super().__init__(model.family, response, predictors)
        self._model, self._theta = model, theta

    @property
    def own_statistic(self) -> Array:
        model, count = self._model, len(self._theta)
        # The categories that occur come first, so that the cuts around an empty one are one cut.
        is_empty = ~model.table.any(1)
        order, seen = np.argsort(is_empty, 1, kind="stable")[:, None], np.count_nonzero(~is_empty, 1)[:, None, None]
        table, log, down, up = (
            np.take_along_axis(part, order, 2) for part in (model.table, *model._cells(self._theta)[:3])
        )
        down, up = down * (np.arange(log.shape[2]) < seen), up * (np.arange(log.shape[2]) < seen - 1)
        expected, design, cuts = model._totals * np.exp(log), model._design, log.shape[2] - 1
        # The score and the three diagonals of the expected information, in each row's cuts.
        first = (table * up)[..., :-1] - (table * down)[..., 1:]
        diagonal = (expected * up**2)[..., :-1] + (expected * down**2)[..., 1:]
        beside = -(expected * up * down)[..., 1:-1]

        def times(diagonal: Array, beside: Array, ways: Array) -> Array:
            product = diagonal[..., None] * ways
            product[..., :-1, :] += beside[..., None] * ways[1:]
            product[..., 1:, :] += beside[..., None] * ways[:-1]
            return product

        ways = np.polynomial.legendre.legvander(np.linspace(-1, 1, cuts), min(cuts, MOST_SLOPES) - 1)
        pushed = times(diagonal, beside, ways)
        cross = np.einsum("nq,mncd->mcqd", design, pushed, optimize=True).reshape(count, cuts, -1)
        slopes = np.einsum("nq,nr,mnde->mqdre", design, design, ways.T @ pushed, optimize=True)
        thresholds = times(diagonal.sum(1), beside.sum(1), np.eye(cuts))
        information = np.block([[thresholds, cross], [cross.mT, slopes.reshape(count, cross.shape[2], -1)]])
        return score_statistic(information, np.hstack([first.sum(1), (design.T @ first @ ways).reshape(count, -1)]))
