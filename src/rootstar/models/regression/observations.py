"""The observations of a row-wise family."""

from __future__ import annotations

import functools
from abc import abstractmethod

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.base import Model
from rootstar.model.observations import Observations, Placement, Predictor, Scored, Shown
from rootstar.models.families.base import Family, Predictors, Response
from rootstar.models.families.placement import InFamily, is_count, remedies, wider_family
from rootstar.models.regression.counted import in_rows, observed_in
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array, special
from rootstar.numerics.expression import symbol
from rootstar.numerics.linalg import rows_of
from rootstar.optimum.solver import maximise

# A fit and its checks take about this many evaluations of the derivatives.
EVALUATIONS = 8


def observations(model: Regression, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Rows(model, design, theta)


def refitted(model: Model, theta: Array, size: int) -> tuple[Array, Array]:
    """Which of a batch of data sets have an estimate that a user would be given, and those estimates."""
    best = maximise(model, np.tile(theta, (size, 1)), tolerance=1e-3)
    kept = np.flatnonzero(best.found)
    if kept.size:
        kept = np.delete(kept, list(model.take(kept).irregular(best.theta[kept])))
    return kept, best.theta[kept]


def of_sets(response: Response, kept: Array) -> Response:
    return tuple(rows_of(part, kept) for part in response)


def one_unit(design: Design, family: Family, response: Response) -> tuple[Response, Array]:
    """The response of one unit in each row, and the number of units.

    Binomial and Poisson rows hold the sums over their units. A weighted response that is a whole number is a count
    that recurred, and otherwise it is a mean.
    """
    weights = design.extras.get("weights")
    if family.is_plain_count and weights is not None:
        whole = [weights, *(part[0] / weights for part in response)]
        if all(np.allclose(part, np.rint(part), rtol=0, atol=1e-9) for part in whole):
            return tuple(np.rint(part / weights) for part in response), weights
    return response, design.extras.get("frequencies", np.ones(design.nobs))


class FamilyObservations(Observations):
    """What all models with a row-wise family share."""

    def __init__(self, family: Family, design: Design, response: Response | None = None) -> None:
        self.family, self.design = family, design
        self.response, self.counts = one_unit(design, family, response or family.read(observed_in(design)))
        self.remedies = remedies(family, is_binary=family.ceiling == 1 and self.response[1].max() == 1)
        self.has_fixed_variance = wider_family(family) is not None
        # The law of a beta-binomial count is summed one outcome at a time.
        outcomes = self.response[1].max() if family.ceiling == 1 and family.parameters else 0
        self.cost = self.counts.sum() * (3e-7 + 3e-8 * outcomes)

    @property
    @abstractmethod
    def predictors(self) -> Predictors:
        """In each row, without any random effects."""

    def drawn(self, predictors: Predictors, size: int, rng: np.random.Generator) -> Response:
        """For each unit, from its row's predictors."""
        owners = self.owners
        return self.family.sample(
            in_rows(self.response, owners), in_rows(tuple(predictors), owners), (size, len(owners)), rng
        )

    def predictor_with(self, gradient: Array) -> Predictor:
        gradient = gradient.reshape(gradient.shape[-2:])
        information = self.family.residual_information(self.response, self.predictors)
        information = np.broadcast_to(information, (1, len(gradient)))
        return Predictor(self.predictors[0][0], gradient[:, gradient.any(0)], np.fmax(information[0], 0))

    def shown(self) -> Shown:
        from rootstar.models.families.censored import Censored
        from rootstar.models.families.location_scale import LocationScale

        family, location = self.family, self.predictors[0][0]
        y, last = (np.broadcast_to(self.response[index][0], len(self.counts)) for index in (0, -1))
        if is_count(family):
            is_share, sizes = family.ceiling == 1, last if len(self.response) > 1 else 1.0
            is_rate = (offset := self.design.offset) is not None and family.link.name == "log" and not is_share
            sizes = sizes * np.exp(offset) if is_rate and offset is not None else sizes
            mean, is_binary = (
                family.count_moments(self.response, self.predictors)[0][0],
                is_share and bool(last.max() == 1),
            )
            shown = Shown(y / sizes, y / sizes, self.counts * sizes, mean / sizes)
            return shown._replace(
                is_share=is_share, is_rate=is_rate, is_categorical=is_binary, exposed=self.counts.sum()
            )
        paper = family.errors.quantile if isinstance(family, LocationScale) else special.ndtri
        others = [symbol(name) for name in family.parameters]
        is_life = isinstance(family, Censored) and family.is_log
        # A lifetime's mean lies far out in its tail, and some laws have none.
        centre = None if is_life else family.mean(symbol("`location`"), others)
        node = centre or family.quantile(symbol("`location`"), others, 0.5)
        assert node is not None
        expected = node.evaluate(
            {"`location`": location} | dict(zip(family.parameters, family.natural(self.predictors)))
        )
        upper = self.response[1][0] if isinstance(family, Censored) else y
        shown = Shown(y, upper, self.counts, np.ravel(expected), paper=paper, is_median=centre is None)
        return shown._replace(lower=np.exp(y), upper=np.exp(upper), entry=np.exp(last)) if is_life else shown


class _Rows(FamilyObservations):
    def __init__(self, model: Regression, design: Design, theta: Array) -> None:
        super().__init__(model.family, design, model.response)
        self._model, self._theta = model, theta
        self.is_least_squares = self.family.name == "normal" and self.predictors[1].shape[1] == 1
        self.cost += EVALUATIONS * model.numerics.cost * model.nobs / design.nobs
        if design.mean is not None:
            curves = dict.fromkeys(("lack of fit", "curvature"), "Use another curve, or free a parameter of this one.")
            self.remedies = {**self.remedies, **curves}
            if self.family.name == "normal":
                self.remedies["dispersion"] = 'Let the variance follow the mean, as in variance="mu**g".'

    @functools.cached_property
    def predictors(self) -> Predictors:
        return self._model.predictors(self._theta[None])

    def _placed(self, response: Response, predictors: Predictors) -> Placement:
        if self.family.name != "normal":
            return InFamily(self.family, response, predictors)
        errors = response[0] - self.family.link.inverse(predictors[0])[0]
        return Scored(errors * np.sqrt(response[1]) * np.exp(-predictors[1]))

    @functools.cached_property
    def fitted(self) -> Placement:
        return self._placed(self.response, self.predictors)

    @functools.cached_property
    def predictor(self) -> Predictor:
        return self.predictor_with(self._model.predictor.at(self._theta[None], slice(None)).location_gradient())

    @functools.cached_property
    def _each_unit(self) -> Regression:
        return self._model.frequencies.repeated() if self._model.frequencies else self._model  # type: ignore[return-value]

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        model, is_summed = self._each_unit, self.family.is_plain_count
        if is_summed:
            response, firsts = self.drawn(self.predictors, size, rng), np.cumsum(self.counts) - self.counts
            model = model.with_response((np.add.reduceat(response[0], firsts.astype(int), 1), model.response[1]))
        else:
            predictors = model.predictors(self._theta[None])
            response = self.family.sample(model.response, predictors, (size, model.nobs), rng)
            model = model.with_response(response)
        kept, theta = refitted(model, self._theta, size)
        if not kept.size:
            return None
        predictors = model.predictors(theta)
        return self._placed(
            of_sets(response, kept), in_rows(tuple(predictors), self.owners) if is_summed else predictors
        )
