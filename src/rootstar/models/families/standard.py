"""The standard distributions of the error e in y = location + sigma * e."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from rootstar.models.families.links import LINKS, Jet, Link
from rootstar.numerics import Array, normal, special
from rootstar.numerics.expression import Node, number

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_TAIL_CURVATURE = 1e-4
# It stands in for an infinite end, at which the density times any power is still 0.
_FAR = 1e8


class Errors(ABC):
    information: tuple[float, float, float]
    """Of one row at sigma = 1: on the location, on it and log sigma together, and on log sigma."""
    mean: float | None = 0.0

    @abstractmethod
    def log_density(self, z: Array) -> Jet: ...

    @abstractmethod
    def quantile(self, probability: Any) -> Any: ...

    @abstractmethod
    def cdf(self, z: Array) -> Array: ...

    def sample(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        return self.quantile(rng.random(shape))

    def survival(self, z: Node) -> Node | None:
        return None


class Censorable(Errors):
    """Errors whose distribution function is the inverse of a link, which knows both its tails accurately."""

    tails: Link

    def survival(self, z: Node) -> Node:
        return self.tails.mean(-z)

    def quantile(self, probability: Any) -> Any:
        return self.tails(probability)

    def cdf(self, z: Array) -> Array:
        return np.exp(self.tails.log_mean(z)[0])

    @abstractmethod
    def exceeded(self, log_probability: Array) -> Array:
        """The quantile, from the logarithm of the area above it."""

    def between(self, low: Array, high: Array) -> tuple[Array, Array, Array, Array]:
        """log P(low < e <= high). Then, stacked for the two ends: its slope, the log-density's slope, and the end."""
        ends = np.clip([low, high], -_FAR, _FAR)
        # The difference is taken in whichever tail is the smaller.
        larger, smaller = np.where(low > 0, self.tails.log_complement(ends)[0], self.tails.log_mean(ends)[0][::-1])
        log = larger + np.log(-np.expm1(smaller - larger))
        density, slope, _ = self.log_density(ends)
        pull = np.exp(density - log)
        pull[0] *= -1
        return log, pull, slope, ends


class NormalErrors(Censorable):
    information = (1, 0, 2)
    tails = LINKS["probit"]

    def log_density(self, z: Array) -> Jet:
        return -(z**2) / 2 - _LOG_ROOT_TWO_PI, -z, -1.0

    def exceeded(self, log_probability: Array) -> Array:
        return -special.ndtri_exp(log_probability)


class LogisticErrors(Censorable):
    information = (1 / 3, 0, (math.pi**2 + 3) / 9)
    tails = LINKS["logit"]

    def log_density(self, z: Array) -> Jet:
        log, complement, bend = self.tails.log_mean(z)
        return 2 * log - z, 2 * complement - 1, 2 * bend

    def exceeded(self, log_probability: Array) -> Array:
        return np.log(-np.expm1(log_probability)) - log_probability


class MinimumErrors(Censorable):
    """The logarithm of a standard exponential."""

    information = (1, 1 - np.euler_gamma, math.pi**2 / 6 + (1 - np.euler_gamma) ** 2)
    mean = -np.euler_gamma
    tails = LINKS["cloglog"]

    def log_density(self, z: Array) -> Jet:
        log, slope, bend = self.tails.log_complement(z)
        return z + log, 1 + slope, bend

    def exceeded(self, log_probability: Array) -> Array:
        return np.log(-log_probability)

    def survival(self, z: Node) -> Node:
        return (-z.apply("exp")).apply("exp")


class MaximumErrors(Errors):
    information = (1, -MinimumErrors.information[1], MinimumErrors.information[2])
    mean = np.euler_gamma

    def log_density(self, z: Array) -> Jet:
        log, slope, bend = MinimumErrors().log_density(-z)
        return log, -slope, bend

    def quantile(self, probability: Any) -> Any:
        return -np.log(-np.log(probability))

    def cdf(self, z: Array) -> Array:
        return np.exp(-np.exp(-z))

    def survival(self, z: Node) -> Node:
        return MinimumErrors.tails.mean(-z)


class StudentErrors(Errors):
    def __init__(self, df: float) -> None:
        self.df = df
        self.information = ((df + 1) / (df + 3), 0, 2 * df / (df + 3))
        self.mean = 0.0 if df > 1 else None
        self._peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(math.pi * df) / 2

    def log_density(self, z: Array) -> Jet:
        square, power = z * z, self.df + 1
        total = square + self.df
        weight = -power / total
        log = self._peak - power / 2 * np.log1p(square / self.df)
        return log, weight * z, weight * (self.df - square) / total

    def quantile(self, probability: Any) -> Any:
        return special.stdtrit(self.df, probability)

    def cdf(self, z: Array) -> Array:
        return special.stdtr(self.df, z)

    def survival(self, z: Node) -> Node:
        return Node("student_cdf", (number(self.df), -z))

    def sample(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        return rng.standard_t(self.df, shape)


class HuberErrors(Errors):
    """Normal within `tuning` of 0, with exponential tails beyond."""

    def __init__(self, tuning: float) -> None:
        self.tuning = tuning
        edge, self._cut = math.exp(-(tuning**2) / 2), math.exp(normal.log_cdf(-tuning))
        middle = math.sqrt(2 * math.pi) * (1 - 2 * self._cut)
        self._total = middle + 2 * edge / tuning
        self._tail = edge / tuning / self._total
        self.information = (middle / self._total, 0, 1 + (middle - 2 * tuning * edge) / self._total)

    def log_density(self, z: Array) -> Jet:
        inner = np.clip(z, -self.tuning, self.tuning)
        # With all of a group's rows in the tails the likelihood is flat. A trace of curvature keeps its steps finite.
        bend = np.where(inner == z, 1.0, _TAIL_CURVATURE * self.tuning / np.maximum(np.abs(z), self.tuning))
        return inner * (inner / 2 - z) - math.log(self._total), -inner, -bend

    def quantile(self, probability: Any) -> Any:
        area = np.minimum(probability, 1 - probability)
        inner = special.ndtri(self._cut + np.maximum(area - self._tail, 0) * self._total / math.sqrt(2 * math.pi))
        return np.sign(0.5 - probability) * (inner + np.log(area / np.maximum(area, self._tail)) / self.tuning)

    def cdf(self, z: Array) -> Array:
        inner = np.minimum(np.abs(z), self.tuning)
        area = self._tail * np.exp(self.tuning * (inner - np.abs(z)))
        area = area + (special.ndtr(-inner) - self._cut) * math.sqrt(2 * math.pi) / self._total
        return np.where(z < 0, area, 1 - area)
