"""Responses placed in the laws of a row-wise family, and what to do if they sit badly there."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rootstar.model.observations import Placement
from rootstar.models.families.base import Family, Predictors, Response
from rootstar.numerics import Array

_WIDER = {"binomial": "beta_binomial", "poisson": "negative_binomial"}
_OTHERS = {
    "normal": 'Transform the response, or use family="gamma" for a skewed one or family="student_t" for heavy tails.',
    "exponential": 'Use family="weibull" or family="lognormal".',
    "weibull": 'Compare the AIC of family="lognormal" and family="loglogistic".',
    "lognormal": 'Compare the AIC of family="weibull" and family="loglogistic".',
    "loglogistic": 'Compare the AIC of family="weibull" and family="lognormal".',
    "gumbel": 'Use family="gev".',
    "gamma": 'Compare the AIC of family="lognormal" and family="inverse_gaussian".',
    "inverse_gaussian": 'Compare the AIC of family="gamma" and family="lognormal".',
}
ADD_TERMS = "Add a term, such as a square or an interaction, or transform a covariate."
LOOK_AT_ROW = "Check that row against its source."


class InFamily(Placement):
    """With `spread`, each location is itself normal with that standard deviation, and `nodes` integrate over it."""

    def __init__(
        self, family: Family, response: Response, predictors: Predictors, spread: Array | None = None, nodes: int = 1
    ) -> None:
        self.family, self.response, self.predictors = family, response, predictors
        self._spread, self._nodes = spread, nodes

    def _mean(self, parts: Callable[[Predictors], Sequence[Array]]) -> list[Array]:
        if self._spread is None:
            return list(parts(self.predictors))
        return [sum(part) for part in zip(*self._weighted(parts))]  # type: ignore[misc]

    def _weighted(self, parts: Callable[[Predictors], Sequence[Array]]) -> Iterator[list[Array]]:
        (location, *others), places = self.predictors, np.linspace(-5, 5, self._nodes)
        weights = np.exp(-(places**2) / 2)
        for place, weight in zip(places, weights / weights.sum()):
            yield [weight * part for part in parts([location + place * self._spread, *others])]

    def find_tails(self) -> tuple[Array, Array]:
        below, above = self._mean(functools.partial(self.family.tails, self.response))
        return below, above

    @functools.cached_property
    def count_moments(self) -> tuple[Array, Array]:
        def raw(predictors: Predictors) -> tuple[Array, Array, Array]:
            mean, variance = self.family.count_moments(self.response, predictors)
            return mean, mean**2, variance

        mean, square, variance = self._mean(raw)
        return mean, variance + np.maximum(square - mean**2, 0)

    @property
    def variances(self) -> Array:
        return self.count_moments[1]

    @property
    def residuals(self) -> Array:
        if not is_count(self.family):
            return super().residuals
        return pearson(self.response[0], *self.count_moments)

    @property
    def zeros(self) -> tuple[Array, Array]:
        none = (np.zeros((1, 1)), *self.response[1:])
        return self.response[0] == 0, self._mean(lambda predictors: [self.family.probability(none, predictors)])[0]


def pearson(counts: Array, mean: Array, variance: Array) -> Array:
    """0 for a count that is fitted perfectly, as under separation."""
    return np.where(np.abs(counts - mean) > 1e-7, (counts - mean) / np.sqrt(variance + 1e-12), 0)


def is_count(family: Family) -> bool:
    return type(family).count_moments is not Family.count_moments


def wider_family(family: Family) -> str | None:
    """For counts whose variance follows from their mean, the family in which it is free."""
    return _WIDER.get(family.name.removeprefix("zero_inflated_"))


def remedies(family: Family, is_binary: bool) -> dict[str, str]:
    found = dict.fromkeys(("lack of fit", "curvature"), ADD_TERMS)
    if is_binary:
        pooled = ' If such groups vary by chance, give each one row of counts, with family="beta_binomial".'
        return found | {"lack of fit": ADD_TERMS + pooled}
    if family.is_discrete and not is_count(family):
        return found
    if wider := wider_family(family):
        found["dispersion"] = found["distribution"] = f'Use family="{wider}", or add what the mean lacks.'
    else:
        found["distribution"] = _OTHERS.get(family.name, "Compare the AIC of other families.")
        if "dispersion" in family.submodels():
            found["dispersion"] = 'Give the spread a formula, as in dispersion="~ x".'
    if is_count(family) and not family.name.startswith("zero_inflated"):
        found["zeros"] = 'Add zero_inflation="~ 1"' + f', or use family="{wider}"' * bool(wider) + "."
    resistant = ' If it is right, family="student_t" resists it.' * (family.name == "normal")
    return found | {"outliers": LOOK_AT_ROW + resistant}
