"""The beta family, whose two shapes are the precision times the mean and times its complement. A response is (y,)."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from rootstar.model.parameters import POSITIVE
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.links import Jet, links
from rootstar.models.families.series import gamma_normaliser
from rootstar.numerics import Array, special


class Beta(Family):
    name = "beta"
    links = links("logit", "probit", "cloglog", "identity")
    parameters: ClassVar = {"precision": POSITIVE}

    def read(self, observed: Observed) -> Response:
        y = observed.single(self.name)
        rule = "A beta response lies strictly between 0 and 1 (divide percentages by 100; for counts use beta_binomial)"
        observed.require((y > 0) & (y < 1), y, rule)
        return (y[None],)

    def _sides(self, predictors: Predictors) -> list[tuple[Array, Jet]]:
        """Each shape, with the logarithm of its share of the precision."""
        shares = self.link.log_mean(predictors[0]), self.link.log_complement(predictors[0])
        return [(np.exp(share[0] + predictors[1]), share) for share in shares]

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        sides, whole = self._sides(predictors), _normaliser(np.exp(predictors[1]))
        logs = np.log(response[0]), np.log1p(-response[0])
        jets = [_normaliser(shape) + shape * (log - share[0]) for (shape, share), log in zip(sides, logs)]
        yield jets[0][0] + jets[1][0] - whole[0]
        yield [sum(jet[1] * share[1] for jet, (_, share) in zip(jets, sides)), jets[0][1] + jets[1][1] - whole[1]]
        yield _information(sides, jets, whole)

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        sides, whole = self._sides(predictors), _normaliser(np.exp(predictors[1]))
        normalisers = [_normaliser(shape) for shape, _ in sides]
        jets = [jet + np.exp(share[0]) * whole[1] - jet[1] for jet, (_, share) in zip(normalisers, sides)]
        return _information(sides, jets, whole)

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        (first, success), (second, failure) = self._sides(predictors)
        up, down = first / response[0], second / (1 - response[0])
        return up - down, [up * success[1] - down * failure[1], up - down]

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        (first, success), (second, failure) = self._sides(predictors)
        y, step = response[0], 1e-4 / np.sqrt(1 + np.minimum(first, second))
        # The cdf has no closed derivative in the shapes. Difference whichever tail is the smaller.
        mirrored = np.where(np.minimum(y, 1 - y) < 1e-6, y > 0.5, y * second > (1 - y) * first)

        def tail(a: Array, b: Array) -> Array:
            return special.betainc(np.where(mirrored, b, a), np.where(mirrored, a, b), np.where(mirrored, 1 - y, y))

        density = np.exp(next(self.terms(response, predictors)) + self.constant(response))
        factor, up = np.where(density > 0, np.where(mirrored, 1, -1) / (2 * step * density), 0), np.exp(step)
        with_first = factor * (tail(first * up, second) - tail(first / up, second))
        with_second = factor * (tail(first, second * up) - tail(first, second / up))
        return [with_first * success[1] + with_second * failure[1], with_first + with_second]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        (first, _), (second, _) = self._sides(predictors)
        return (np.clip(rng.beta(first, second, shape), 1e-150, 1 - 2**-53),)

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        (first, _), (second, _) = self._sides([location, np.log(parameters[0])])
        return special.betainc(first, second, np.clip(y, 0, 1))

    def rough_location(self, response: Response) -> Array:
        # Values that all but touch 0 or 1 would otherwise decide the start.
        return self.link(0.9 * response[0] + 0.1 * response[0].mean(1, keepdims=True))

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        mean = self.link.inverse(location)[0]
        variance = np.where((mean > 0) & (mean < 1), mean * (1 - mean), np.nan)
        return [np.log(np.maximum(variance.sum(1) / ((response[0] - mean) ** 2).sum(1) - 1, 0.5))]

    def constant(self, response: Response) -> Array:
        return -np.log(np.sqrt(2 * np.pi) * response[0] * (1 - response[0]))


def _normaliser(shape: Array) -> Array:
    return np.array(list(gamma_normaliser(shape)))


def _information(sides: list[tuple[Array, Jet]], jets: Sequence[Array], whole: Array) -> Matrix:
    corner = sum((shape - jet[2]) * share[1] ** 2 - jet[1] * share[2] for jet, (shape, share) in zip(jets, sides))
    cross = -sum(jet[2] * share[1] for jet, (_, share) in zip(jets, sides))
    return [[corner, cross], [cross, whole[2] - jets[0][2] - jets[1][2]]]
