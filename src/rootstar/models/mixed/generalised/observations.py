"""Each response in its law given the other rows, with its random effects taken as normal about their mode."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Observations, Placement, Predictor, Shown, score_statistic
from rootstar.models.families.base import Predictors, Response
from rootstar.models.families.ordinal import Ordinal
from rootstar.models.families.placement import InFamily
from rootstar.models.mixed.generalised.joint import LoadedRows
from rootstar.models.mixed.generalised.layout import Sum
from rootstar.models.mixed.generalised.model import _HIGHEST_LOG_MEAN, Generalised
from rootstar.models.ordinal.observations import MOST_SLOPES, assume_proportional_odds, scores_shown
from rootstar.models.regression.counted import in_rows
from rootstar.models.regression.observations import EVALUATIONS, FamilyObservations, of_sets, refitted
from rootstar.numerics import Array

_MOST_NODES = 81


def observations(model: Generalised, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Clustered(model, design, theta)


class _Clustered(FamilyObservations):
    def __init__(self, model: Generalised, design: Design, theta: Array) -> None:
        super().__init__(model.family, design)
        self._model, self._theta = model, theta
        self._local = model.fixed.predictor.at(theta[None, : model._size], slice(None))
        self._left_out = self._without_each(model, theta[None], self.response, model.owners)
        # Nodes lie about as far apart as the width of the law that they move.
        blur = np.quantile(self._left_out[1] ** 2 * self.predictor.information, 0.95)
        self._nodes = int(min(10 * np.sqrt(1 + blur), _MOST_NODES)) | 1
        self.cost = self.cost * self._nodes + EVALUATIONS * model.numerics.cost * model.nobs / design.nobs
        if isinstance(self.family, Ordinal):
            assume_proportional_odds(self, len(self.family.thresholds), self._local.location_gradient().shape[1])

    @functools.cached_property
    def predictors(self) -> Predictors:
        return in_rows(tuple(self._local.values), self._model.owners)

    @functools.cached_property
    def predictor(self) -> Predictor:
        return self.predictor_with(self._local.location_gradient()[self._model.owners])

    def _without_each(
        self, model: Generalised, theta: Array, response: Response, rows: Array
    ) -> tuple[Response, Array]:
        """The predictors and the standard deviation of each location, once its own response is taken away."""
        mode = model._mode_at(theta)[0]
        variance = np.vecdot(mode.loadings, (mode.arrow.covariances() @ mode.loadings[..., None])[..., 0])[rows].T
        location, *others = in_rows((mode.centre.T, *mode.local.values[1:]), rows)
        _, (slope, *_), ((weight, *_), *_) = self.family.terms(response, [location, *others])
        most = np.vecdot(mode.loadings, mode.loadings)[rows].T
        variance = np.minimum(variance / np.maximum(1 - weight * variance, 1e-12), most)
        return (location - slope * variance, *others), np.sqrt(variance)

    @functools.cached_property
    def fitted(self) -> Placement:
        return self._placed(self.response, self._left_out, self._model.owners, self.counts[:, None])

    def _placed(self, response: Response, left_out: tuple[Response, Array], rows: Array, counts: Any = 1) -> Placement:
        placed = _Placed(self.family, response, *left_out, self._nodes)
        placed.design, placed.counts = self._local.location_gradient()[rows], counts
        return placed

    def shown(self) -> Shown:
        if isinstance(self.family, Ordinal):
            return scores_shown(self.family, self.response, self.predictors, self.counts)
        return super().shown()

    @functools.cached_property
    def _each_unit(self) -> Generalised:
        return self._model.each_unit()

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        model, layout, units = self._model, self._model.layout, self._model.owners[self.owners]
        rows = LoadedRows(layout, model._candidates(self._theta[None], 0)[1][0])
        effects = layout.gather(rng.standard_normal((len(layout.effect_units), size)))
        location = (rows.offset + np.vecdot(rows.loadings, effects))[model.owners].T
        location = np.minimum(location, _HIGHEST_LOG_MEAN) if model.is_discrete else location
        response = merged = self.drawn([location, *self.predictors[1:]], size, rng)
        if self.family.is_plain_count:
            merged = Sum(units, len(rows.offset))(response[0].T).T, model.fixed.response[1]
        whole = self._each_unit
        model = whole._around(whole.fixed.with_response(merged))
        kept, theta = refitted(model, self._theta, size)
        if not kept.size:
            return None
        response = of_sets(response, kept)
        places = units if self.family.is_plain_count else np.arange(len(units))
        return self._placed(response, self._without_each(model.take(kept), theta, response, places), units)


class _Placed(InFamily):
    design: Array
    counts: Any

    @property
    def own_statistic(self) -> Array:
        """For ordered categories: whether the columns foretell which responses pass each of some thresholds."""
        last = len(self.predictors) - 1
        cuts = np.unique(np.linspace(0, last, MOST_SLOPES).round())
        chances = np.stack(self._mean(lambda at: [self.family.tails((np.full((1, 1), k),), at)[1] for k in cuts]), -1)
        errors, each = (self.response[0][..., None] > cuts) - chances, chances[..., None]
        covariances = np.minimum(each, each.mT) - each * each.mT
        information = np.einsum("nq,nr,mnkl->mqkrl", self.design * self.counts, self.design, covariances, optimize=True)
        score = (self.design.T @ (self.counts * errors)).reshape(len(errors), -1)
        return score_statistic(information.reshape(*score.shape, -1), score)
