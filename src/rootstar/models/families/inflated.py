"""Counts with extra zeros. The last predictor is the probability of one, so that none is a point on its edge."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from rootstar.errors import InputError
from rootstar.model.parameters import WORKING, Role
from rootstar.models.families.averaging import count_rule
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Submodel, Vector
from rootstar.models.families.counts import Binomial, Poisson
from rootstar.models.families.overdispersed import BetaBinomial, NegativeBinomial, Overdispersed
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

_LOG_ODDS = "zero_inflation[Intercept]"


class ZeroInflated(Overdispersed):
    kind: ClassVar[type[Family]]
    """The family of the counts that are not extra zeros."""
    wider: ClassVar[type[Overdispersed]]
    """The same, or the family of which it is the case with no overdispersion."""

    def __init_subclass__(cls) -> None:
        kind = cls.kind
        cls.name, cls.links, cls.ceiling = f"zero_inflated_{kind.name}", kind.links, kind.ceiling
        cls.parameters, cls.floors = (
            {**kind.parameters, _LOG_ODDS: WORKING.apply("logit")},
            {**kind.floors, _LOG_ODDS: 0},
        )
        # Such counts do not add, so a weight can only count identical rows.
        cls.options = cls.wider.options

    @classmethod
    def submodels(cls) -> dict[str, Submodel]:
        return {**cls.kind.submodels(), "zero_inflation": Submodel(_LOG_ODDS, WORKING)}

    @property
    def roles(self) -> dict[str, Role]:
        return {**super().roles, _LOG_ODDS: Role.LEVEL}

    @functools.cached_property
    def counts(self) -> Family:
        return self.kind(self.link)

    def read(self, observed: Observed) -> Response:
        response = self.counts.read(observed)
        if not response[0].any():
            raise InputError("Every count is 0, so extra zeros cannot be told from the others. Drop zero_inflation=.")
        if self.ceiling == 1 and response[1].max() == 1:
            raise InputError("With one trial in each row, an extra zero is just a failure. Drop zero_inflation=.")
        return response

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        *own, extra = predictors
        terms, is_zero = self.counts.terms(response, own), response[0] == 0
        plain = next(terms) + np.log1p(-extra)
        log = np.where(is_zero, np.logaddexp(np.log(extra), plain), plain)
        yield log
        # The chance that the row is not an extra zero.
        share, first = np.exp(plain - log), next(terms)
        pull = np.exp(-log * is_zero) * is_zero - share / (1 - extra)
        yield [*(share * entry for entry in first), pull]
        crosses = [entry * share * (pull + 1 / (1 - extra)) for entry in first]
        rows = [
            [*(share * (entry - (1 - share) * left * right) for entry, right in zip(row, first)), cross]
            for row, left, cross in zip(next(terms), first, crosses)
        ]
        yield [*rows, [*crosses, pull**2]]

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        """It differs from that of the plain counts only through the chance of a zero."""
        *own, extra = predictors
        zeros = (np.zeros((1, 1)), *response[1:])
        log, scores = itertools.islice(self.counts.terms(zeros, own), 2)
        log = log + self.counts.constant(zeros)
        chance = np.maximum(extra + (1 - extra) * np.exp(log), 1e-300)
        crosses = [score * np.exp(log) / chance for score in scores]
        rows = [
            [*((1 - extra) * (entry - extra * cross * score) for entry, score in zip(row, scores)), cross]
            for row, cross in zip(self.counts.expected(response, own), crosses)
        ]
        return [*rows, [*crosses, -np.expm1(log) / (1 - extra) / chance]]

    def _widened(self, predictors: Predictors) -> tuple[Overdispersed, Predictors]:
        return self.wider(self.link), predictors[:2] if self.kind.parameters else [predictors[0], np.zeros((1, 1))]

    def moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        (wider, own), extra = self._widened(predictors), predictors[-1]
        mean, slope, scale = wider.moments(response, own)
        return (1 - extra) * mean, (1 - extra) * slope, scale + extra * mean

    def _mean_and_slopes(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        mean, slope, _ = self.moments(response, predictors)
        return mean, (slope, *[0] * len(self.kind.parameters), -mean / (1 - predictors[-1]))

    def likely_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        """Apart from 0."""
        wider, own = self._widened(predictors)
        low, high, ceiling = wider.likely_range(response, own)
        return np.maximum(low, 1), np.maximum(high, 1), ceiling

    def _rule(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        counts, widths = np.broadcast_arrays(*count_rule(*self.likely_range(response, predictors)))
        return np.insert(counts, 0, 0, -1), np.insert(widths, 0, 1, -1)

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        counts, *rest = self.counts.sample(response, predictors[:-1], shape, rng)
        return counts * (rng.random(shape) >= predictors[-1]), *rest

    def rough_location(self, response: Response) -> Array:
        """A zero says little of its row's mean, so it is put halfway to the level of the other rows."""
        rough, is_positive = self.counts.rough_location(response), response[0] > 0
        level = (rough * is_positive).sum(1, keepdims=True) / np.maximum(is_positive.sum(1, keepdims=True), 1)
        return np.where(is_positive | ~is_positive.any(1, keepdims=True), rough, (rough + level) / 2)

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        own = [value / 2 for value in self.counts.rough_parameters(response, location)]
        return [*own, np.clip((response[0] == 0).mean(1) / 2, 0.02, 0.5)]

    def unit(self, response: Response, residuals: Array) -> float:
        return self.counts.unit(response, residuals)

    def constant(self, response: Response) -> Array:
        return self.counts.constant(response)

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        return self.counts.event_variance(response, predictors[:-1]) * (1 - predictors[-1])

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        extra = 1 / (1 + np.exp(-parameters[-1]))
        return extra * (y >= 0) + (1 - extra) * self.counts.cdf(y, location, parameters[:-1], trials)

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        return self.link.mean(location) * (-parameters[-1].apply("expit") + 1)


class ZeroInflatedPoisson(ZeroInflated):
    kind, wider = Poisson, NegativeBinomial


class ZeroInflatedNegativeBinomial(ZeroInflated):
    kind = wider = NegativeBinomial


class ZeroInflatedBinomial(ZeroInflated):
    kind, wider = Binomial, BetaBinomial


class ZeroInflatedBetaBinomial(ZeroInflated):
    kind = wider = BetaBinomial


def inflated(kind: type[Family]) -> type[Family]:
    return next(inflated for inflated in ZeroInflated.__subclasses__() if inflated.kind is kind)
