"""Normal responses with a structured covariance, each against what the other rows foretell of it.

AR(1) errors are first turned into their innovations. New data sets keep the fitted shape of the covariance, and have
their coefficients and their scale fitted afresh.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Assumption, Observations, Placement, Predictor, Scored, Shown
from rootstar.models.families.placement import ADD_TERMS, LOOK_AT_ROW
from rootstar.models.mixed.covariance import Covariance, Kind
from rootstar.models.mixed.gaussian import Gaussian
from rootstar.models.mixed.generalised.arrow import Arrow
from rootstar.models.mixed.generalised.axes import Axes, EffectsCovariance
from rootstar.models.mixed.generalised.effects import NormalEffects
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.models.mixed.reduction import Rows
from rootstar.models.mixed.steps import series_of, steps_of
from rootstar.models.regression.counted import repeated
from rootstar.models.regression.orthogonal import orthogonalise
from rootstar.numerics import Array


def observations(model: Gaussian, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Correlated(model, design, theta)


class _Correlated(Observations):
    def __init__(self, model: Gaussian, design: Design, theta: Array) -> None:
        self._model, self._design, self._working = model, design, theta[model._size :]
        self._y, self._known = design.responses[0].values, design.extras.get("variances")
        offset = 0 if design.offset is None else design.offset
        self._mean = offset + design.matrix @ model.parameters.working(theta)[: len(design.names)]
        self.counts = design.extras.get("frequencies", np.ones(design.nobs))
        self.cost = model.nobs * (3e-7 + 2e-8 * len(theta))
        self.remedies = {"lack of fit": ADD_TERMS, "curvature": ADD_TERMS, "outliers": LOOK_AT_ROW}
        if self._known is None:
            self.remedies["distribution"] = "Transform the response, or choose another family."
            self.remedies["dispersion"] = 'Transform the response, or give the spread a formula with dispersion="~ x".'
        else:
            self.remedies["distribution"] = "Look for a moderator that splits the studies."
            df, finding = design.nobs - model._size, "the studies differ by more than their own errors"
            self.assumption = Assumption("heterogeneity", df, finding, is_exact=True, is_fault=False)
            self.remedies["heterogeneity"] = "The model allows for that. A prediction interval shows how much."

    @functools.cached_property
    def _matrix(self) -> Array:
        return self._design.matrix @ orthogonalise(self._design.matrix)[0]

    @functools.cached_property
    def _units(self) -> _Whitened:
        columns = np.column_stack([self._y - self._mean, self._matrix])[self.owners]
        return _Whitened(repeated(self._design), self._model.covariance, self._working, columns)

    @property
    def _firsts(self) -> Array:
        return (self.counts.cumsum() - self.counts).astype(int)

    @functools.cached_property
    def fitted(self) -> Placement:
        scores = self._units.scores()[:, self._firsts]
        if self._known is None:
            return Scored(scores)
        roots = self._known**-0.5
        errors, matrix = (self._y - self._mean) * roots, self._matrix * roots[:, None]
        return _Studies(scores, ((errors - matrix @ np.linalg.lstsq(matrix, errors)[0]) ** 2).sum(keepdims=True))

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self._mean, self._matrix, self._units.information[self._firsts])

    def simulate(self, size: int, rng: np.random.Generator) -> Placement:
        return Scored(self._units.drawn(size, rng))

    def shown(self) -> Shown:
        return Shown(
            self._y, self._y, self.counts, self._mean, is_series=bool(self._model.covariance.indices(Kind.SERIAL))
        )


class _Whitened:
    """The errors and then the design's `columns`, in order of time, and scaled so that the covariance is the identity
    plus that of the random effects."""

    def __init__(self, design: Design, covariance: Covariance, working: Array, columns: Array) -> None:
        unit, ones = covariance._unit, np.ones(design.nobs)
        steps = steps_of(design) if covariance.indices(Kind.SERIAL) else None
        self._order = order = np.arange(design.nobs) if steps is None else np.argsort(steps)
        design = design.take(order)
        roots = np.sqrt(design.extras.get("weights", ones))[:, None]
        known = design.extras["variances"] / unit**2 if "variances" in design.extras else None
        terms = [replace(term, matrix=term.matrix * roots) for term in design.random]
        rows = Rows(ones, columns, terms, known, None if steps is None else steps[order], series_of(design), ones)
        whitened = functools.partial(NormalEffects(rows, covariance, unit)._whitened, working=working)
        self._errors, self._columns = np.hsplit(whitened(columns[order] * roots / unit), [1])
        self._arrow: Arrow | None = None
        self._precisions = ones
        if terms:
            own = EffectsCovariance(terms, layout := EffectsLayout.of(terms), 1.0)
            axes = Axes(own, working[None, -len(own.components) :])
            loadings = whitened(layout.matrix) @ (axes.rotation[0] * np.sqrt(np.maximum(axes.variances[0], 0)))
            self._arrow = Arrow(layout, loadings[:, None], ones[:, None])
            self._precisions = 1 - np.einsum("ni,nij,nj->n", loadings, self._arrow.covariances()[:, 0], loadings)
        self.information = self._in_rows(
            self._precisions * roots[:, 0] ** 2 / (1 if known is None else known + working[0])
        )

    def _from_effects(self, effects: Array) -> Array:
        assert self._arrow is not None
        return np.einsum("nr,nrk->nk", self._arrow.loadings[:, 0], self._arrow.layout.gather(effects)[:, 0])

    def _solved(self, columns: Array) -> Array:
        """The inverse of the covariance times these."""
        if (arrow := self._arrow) is None:
            return columns
        pulls = arrow.layout.scatter(arrow.loadings[..., None] * columns[:, None, None])
        return columns - self._from_effects(arrow.solve(pulls))

    def _in_rows(self, values: Array) -> Array:
        return values[np.argsort(self._order)].T

    def scores(self) -> Array:
        return self._in_rows(self._solved(self._errors) / np.sqrt(self._precisions)[:, None])

    @functools.cached_property
    def _projection(self) -> tuple[Array, Any]:
        """From errors to their generalised least-squares coefficients; and the size of the observed residuals."""
        solved = self._solved(self._columns)
        return np.linalg.solve(self._columns.T @ solved, solved.T), np.vdot(self._errors, self._solved(self._errors))

    def drawn(self, size: int, rng: np.random.Generator) -> Array:
        errors, (projection, observed) = rng.standard_normal((len(self._order), size)), self._projection
        if self._arrow is not None:
            errors += self._from_effects(rng.standard_normal((len(self._arrow.layout.effect_units), 1, size)))
        errors -= self._columns @ (projection @ errors)
        solved = self._solved(errors)
        return self._in_rows(solved * np.sqrt(observed / (errors * solved).sum(0) / self._precisions[:, None]))


class _Studies(Scored):
    def __init__(self, scores: Array, cochran: Array) -> None:
        super().__init__(scores)
        self._cochran = cochran

    @property
    def own_statistic(self) -> Array:
        return self._cochran
