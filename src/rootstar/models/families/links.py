"""Links: each gives a function of the predictor with its first two derivatives."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node, number

Jet = tuple[Any, Any, Any]
# Newton's method takes a step for each unit of an exponent, so past this one a hazard continues as a parabola.
_STEEP = 15.0


def _log_with_barrier(mean: Jet, barrier: float) -> Jet:
    value, slope, bend = mean
    inside = np.maximum(value, barrier)
    overshoot = (value - inside) / barrier
    first = (1 - overshoot) / inside
    return np.log(inside) + overshoot - overshoot**2 / 2, first * slope, first * bend - (slope / inside) ** 2


def _complement(probability: Jet) -> Jet:
    value, slope, bend = probability
    return 1 - value, -slope, -bend


def _mirrored(jet: Jet) -> Jet:
    return jet[0], -jet[1], jet[2]


@dataclass(frozen=True)
class Link:
    """The identity. Other links override what differs, or what they can compute more accurately in the tails."""

    name: ClassVar[str] = "identity"
    has_units: ClassVar[bool] = True
    """Whether the predictor changes scale with the response."""
    edges: ClassVar[tuple[float, ...]] = (0, 1)
    """The edges of a mean's range that a finite predictor can reach."""
    barrier: float = 1e-9
    """Below this a mean is at its edge. The logarithm continues as a steep parabola, so the solver can slide along."""

    def __call__(self, mean: Array) -> Array:
        return mean

    def mean(self, predictor: Node) -> Node:
        return predictor

    def inverse(self, eta: Array) -> Jet:
        return eta, 1.0, 0.0

    def log_mean(self, eta: Array) -> Jet:
        return _log_with_barrier(self.inverse(eta), self.barrier)

    def log_complement(self, eta: Array) -> Jet:
        return _log_with_barrier(_complement(self.inverse(eta)), self.barrier)

    def margin(self, eta: Array, ceiling: float) -> Array | None:
        """How far each mean is inside the edges that it can reach."""
        if not (0 in self.edges or ceiling in self.edges):
            return None
        mean = self.inverse(eta)[0]
        return np.minimum(mean if 0 in self.edges else np.inf, ceiling - mean)


class Confined(Link):
    """The identity, for a nonlinear mean that can touch the edges of its range but never cross them."""

    edges = ()

    def log_mean(self, eta: Array) -> Jet:
        mean = np.maximum(eta, 1e-100)
        return np.log(mean), 1 / mean, -1 / mean**2

    def log_complement(self, eta: Array) -> Jet:
        return _mirrored(self.log_mean(np.maximum(1 - eta, 1e-16)))


class Log(Link):
    name, has_units = "log", False
    edges = (1,)

    def __call__(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, predictor: Node) -> Node:
        return predictor.apply("exp")

    def inverse(self, eta: Array) -> Jet:
        mean = np.exp(eta)
        return mean, mean, mean

    def log_mean(self, eta: Array) -> Jet:
        return eta, 1.0, 0.0

    def log_complement(self, eta: Array) -> Jet:
        # Past the edge the probability goes on in a straight line, which Newton's method comes back from in one step.
        inside = np.minimum(eta, 0)
        slope = -np.exp(inside)
        return _log_with_barrier((inside - eta - np.expm1(inside), slope, slope * (eta < 0)), self.barrier)


class Inverse(Link):
    name = "inverse"

    def __call__(self, mean: Array) -> Array:
        return 1 / mean

    def mean(self, predictor: Node) -> Node:
        return number(1) / predictor

    def inverse(self, eta: Array) -> Jet:
        mean = 1 / eta
        return mean, -(mean**2), 2 * mean**3


class _Probability(Link):
    """A link onto (0, 1). Unless it says otherwise, it is symmetric."""

    has_units = False
    edges = ()

    def inverse(self, eta: Array) -> Jet:
        log, first, second = self.log_mean(eta)
        mean = np.exp(log)
        return mean, mean * first, mean * (first**2 + second)

    def log_complement(self, eta: Array) -> Jet:
        return _mirrored(self.log_mean(-eta))


class Logit(_Probability):
    name = "logit"

    def __call__(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def mean(self, predictor: Node) -> Node:
        return predictor.apply("expit")

    def log_mean(self, eta: Array) -> Jet:
        log = np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))
        return log, np.exp(log - eta), -np.exp(2 * log - eta)


class Probit(_Probability):
    name = "probit"

    def __call__(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def mean(self, predictor: Node) -> Node:
        return predictor.apply("normal_cdf")

    def log_mean(self, eta: Array) -> Jet:
        log = special.log_ndtr(eta)
        ratio = np.exp(-(eta**2) / 2 - log) / np.sqrt(2 * np.pi)
        return log, ratio, -ratio * (ratio + eta)


class ComplementaryLogLog(_Probability):
    name = "cloglog"

    def __call__(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def mean(self, predictor: Node) -> Node:
        return -(-predictor.apply("exp")).apply("expm1")

    def log_mean(self, eta: Array) -> Jet:
        clipped = np.clip(eta, -40, 6)
        hazard = np.exp(clipped)
        mean = -np.expm1(-hazard)
        ratio = hazard * np.exp(-hazard) / mean
        return np.log(mean) + np.minimum(eta - clipped, 0), ratio, ratio * (1 - hazard - ratio)

    def log_complement(self, eta: Array) -> Jet:
        log = -np.exp(np.minimum(eta, _STEEP))
        if not (eta > _STEEP).any():
            return log, log, log
        beyond = np.maximum(eta - _STEEP, 0)
        return log * (1 + beyond + beyond**2 / 2), log * (1 + beyond), log


LINKS = {link.name: link for link in (Link(), Log(), Inverse(), Logit(), Probit(), ComplementaryLogLog())}


def links(*names: str) -> dict[str, Link]:
    return {name: LINKS[name] for name in names}
