"""The normal, gamma and inverse Gaussian families. A response is (y, precision weight).

With precision k, each has the log-density c(k) - k deviance(y, mean) / 2, and the variance mean**power / k.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from rootstar.model.parameters import POSITIVE
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.links import Jet, links
from rootstar.models.families.series import gamma_normaliser
from rootstar.numerics import Array, normal, special
from rootstar.numerics.expression import Node


class _Dispersion(Family):
    options = ("weights",)
    power: ClassVar[int]
    precision_power: ClassVar[int] = 1
    """The precision is the other parameter to this power, times the weight."""

    @property
    def is_concave(self) -> bool:
        return self.link.name in {0: ["identity"], 2: ["log", "inverse"], 3: ["inverse"]}[self.power]

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array: ...

    def normaliser(self, precision: Array) -> Jet:
        """c(k), with two derivatives in log k."""
        return np.log(precision) / 2, 0.5, 0.0

    def _precision(self, response: Response, predictors: Predictors) -> Array:
        return response[1] * np.exp(self.precision_power * predictors[1])

    def _mean(self, response: Response, predictors: Predictors) -> Jet:
        return self.link.inverse(predictors[0])

    def read(self, observed: Observed) -> Response:
        y = observed.single(self.name)
        if self.power:
            observed.require(y > 0, y, f"A {self.name} response must be positive")
        if "weights" in observed.extras:
            observed.notes.append(
                "Weights are precision weights: each divides its row's variance. For counts of identical rows, "
                "use frequencies=."
            )
        return y[None], observed.weights()[None]

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        y, precision, chain = response[0], self._precision(response, predictors), self.precision_power
        mean, slope, bend = self._mean(response, predictors)
        misfit = precision * self.deviance(y, mean) / 2
        normaliser = self.normaliser(precision)
        yield normaliser[0] - misfit
        weight = precision / mean**self.power if self.power else precision
        pull = weight * (y - mean)
        score = pull * slope
        yield [score, chain * (normaliser[1] - misfit)]
        curvature = weight + self.power * pull / mean if self.power else weight
        cross = -chain * score
        yield [[curvature * slope**2 - pull * bend, cross], [cross, chain**2 * (misfit - normaliser[2])]]

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        precision = self._precision(response, predictors)
        mean, slope, _ = self.link.inverse(predictors[0])
        _, first, second = self.normaliser(precision)
        return [[precision * slope**2 / mean**self.power, 0.0], [0.0, self.precision_power**2 * (first - second)]]

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        precision, rise = self._precision(response, predictors), 1 - self.power
        mean, slope, _ = self._mean(response, predictors)
        gap = precision * (mean**rise - response[0] ** rise) / rise
        return gap, [precision * slope / mean**self.power, self.precision_power * gap]

    def tails(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        return super().tails(response, [predictors[0], predictors[1] + np.log(response[1]) / self.precision_power])

    def rough_location(self, response: Response) -> Array:
        y = response[0]
        if self.power == 0 and self.link.name != "identity":
            y = np.maximum(y, np.abs(y).mean(1, keepdims=True) / 10)
        return self.link(y)

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        deviance = response[1] * self.deviance(response[0], self.link.inverse(location)[0])
        return [-np.log(deviance.mean(1)) / self.precision_power]

    def constant(self, response: Response) -> Array:
        return -np.log(2 * np.pi * response[0] ** self.power) / 2


class Normal(_Dispersion):
    name = "normal"
    links = links("identity", "log", "inverse")
    parameters: ClassVar = {"sigma": POSITIVE}
    power = 0
    precision_power = -2

    def deviance(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        mean, slope, _ = self.link.inverse(predictors[0])
        return [slope, response[0] - mean]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        errors = rng.standard_normal(shape) / np.sqrt(self._precision(response, predictors))
        return self.link.inverse(predictors[0])[0] + errors, response[1]

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return special.ndtr((y - self.link.inverse(location)[0]) / parameters[0])

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node:
        return self.link.mean(location) + parameters[0] * normal.quantile(probability)

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node:
        return ((self.link.mean(location) - value) / parameters[0]).apply("normal_cdf")


class Gamma(_Dispersion):
    name = "gamma"
    links = links("log", "inverse", "identity")
    parameters: ClassVar = {"shape": POSITIVE}
    power = 2

    def deviance(self, y: Array, mean: Array) -> Array:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def normaliser(self, precision: Array) -> Jet:
        value, slope, bend = gamma_normaliser(precision)
        return value, slope, bend

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        y, shape = response[0], self._precision(response, predictors)
        mean, slope, _ = self.link.inverse(predictors[0])
        ratio, shape = np.broadcast_arrays(y / mean, shape)
        step, change = 1e-4, np.empty(ratio.shape)
        # The cdf has no closed derivative in the shape. Difference whichever tail is the smaller.
        for rows, tail, sign in ((ratio < 1, special.gammainc, 1), (~(ratio < 1), special.gammaincc, -1)):
            up, down = shape[rows] * np.exp(step), shape[rows] * np.exp(-step)
            change[rows] = sign * (tail(up, up * ratio[rows]) - tail(down, down * ratio[rows])) / (2 * step)
        density = np.exp(next(self.terms(response, predictors)) + self.constant(response))
        return [ratio * slope, np.where(density > 0, -change / density, 0)]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        precision = self._precision(response, predictors)
        draws = rng.gamma(precision, self.link.inverse(predictors[0])[0] / precision, shape)
        return np.maximum(draws, 1e-150), response[1]

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return special.gammainc(parameters[0], parameters[0] * np.maximum(y, 0) / self.link.inverse(location)[0])


class InverseGaussian(_Dispersion):
    name = "inverse_gaussian"
    links = Gamma.links
    parameters: ClassVar = {"shape": POSITIVE}
    power = 3

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        if self.link.name != "inverse":
            yield from super().terms(response, predictors)
            return
        # The likelihood is still positive at an infinite mean, so that edge is a wall that the fit may lie against.
        y, eta, precision = response[0], predictors[0], self._precision(response, predictors)
        misfit, score = precision * (y * eta - 1) ** 2 / (2 * y), precision * (1 - y * eta)
        steepness = (eta < 0) * y.mean(1, keepdims=True) ** 2 / self.link.barrier
        yield np.log(precision) / 2 - misfit - steepness * eta**2 / 2
        yield [score - steepness * eta, 0.5 - misfit]
        yield [[precision * y + steepness, -score], [-score, misfit]]

    def margin(self, response: Response, predictors: Predictors) -> Array | None:
        return predictors[0] * response[0].mean(1, keepdims=True) if self.link.name == "inverse" else None

    def _mean(self, response: Response, predictors: Predictors) -> Jet:
        if self.link.name != "log":
            return super()._mean(response, predictors)
        # The likelihood levels off as the mean grows, so a profile may run on to where the mean's cube overflows.
        return self.link.inverse(np.minimum(predictors[0], np.log(response[0].max()) + 100))

    def deviance(self, y: Array, mean: Array) -> Array:
        return np.where(mean > 0, (y / mean - 1) ** 2 / y, np.inf)

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        y, shape = response[0], self._precision(response, predictors)
        mean, slope, _ = self.link.inverse(predictors[0])
        mills = special.erfcx(np.sqrt(shape / y / 2) * (y / mean + 1)) * np.sqrt(np.pi / 2)
        with_mean = 2 * mills * np.sqrt(shape * y) * y / mean**2
        return [with_mean * slope, y - mean * with_mean]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        return rng.wald(self.link.inverse(predictors[0])[0], self._precision(response, predictors), shape), response[1]

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        y, mean = np.clip(y, 1e-150, 1e150), self.link.inverse(location)[0]
        below, above = (np.sqrt(parameters[0] / y) * (y / mean + sign) for sign in (-1, 1))
        return special.ndtr(below) + np.exp(-(below**2) / 2) * special.erfcx(above / np.sqrt(2)) / 2
