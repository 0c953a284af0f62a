"""The observations of a model given as a SciPy distribution."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rootstar.model.observations import Observations, Placed, Placement, Predictor, Shown
from rootstar.models.families.placement import LOOK_AT_ROW
from rootstar.models.regression.observations import EVALUATIONS, refitted
from rootstar.models.user.distribution import _Distribution
from rootstar.numerics import Array


def observations(model: _Distribution, design: object, theta: Array) -> Observations:
    return _Written(model, theta)


def _cdf(build: Any, p: Any, y: Any) -> Any:
    return build(p).cdf(y)


class _Written(Observations):
    def __init__(self, model: _Distribution, theta: Array) -> None:
        self._model, self._theta, self.counts = model, theta, np.ones(model.nobs)
        self._cdf = model._companion(functools.partial(_cdf, model._build), model.data.tree[0])
        self.cost = 4e-4 + model.nobs * (1e-6 + 1e-7 * EVALUATIONS * len(theta) ** 2)
        self.remedies = {"distribution": "Compare the AIC of other distributions.", "outliers": LOOK_AT_ROW}

    def _placed(self, model: _Distribution, theta: Array) -> Placement:
        within = model.calculus.values(self._cdf, theta, model.data)
        return Placed(within - (np.exp(model.unit_logliks(theta)) if model.is_discrete else 0), 1 - within)

    @functools.cached_property
    def fitted(self) -> Placement:
        return self._placed(self._model, self._theta[None])

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self._model._quantiles(self._theta[None], np.array([0.5]))[0, 0])

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        model = self._model._simulate(self._theta, size, rng)
        kept, theta = refitted(model, self._theta, size)
        if not kept.size:
            return None
        return self._placed(model.take(kept), theta)

    def shown(self) -> Shown:
        y = self._model.data.tree.ravel()
        return Shown(y, y, self.counts, self.predictor.values, is_median=True)
