"""Families for extremes, built on sigma * (exp(xi * w) - 1) / xi.

For maxima a location is added, and w is a standard Gumbel. For excesses over a threshold, w is a standard exponential.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from rootstar.errors import FitError, InputError, RootstarError
from rootstar.model.parameters import POSITIVE, WORKING, Parameters, Role
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Submodel, Vector
from rootstar.models.families.links import links
from rootstar.models.families.location_scale import Gumbel
from rootstar.models.families.series import log1p_ratio
from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node, symbol

_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(9)
# The closed forms of the information cancel near xi = 0, so there they are interpolated from these shapes.
_ANCHORS = np.array([-0.06, -0.04, -0.02, 0.02, 0.04, 0.06])


def _closed_information(xi: Array) -> Array:
    """At sigma = 1, by Prescott and Walden's formulas. The matrix is on the first two axes."""
    gamma, euler = special.gamma(2 + xi), 1 - np.euler_gamma
    p = np.where(xi > -0.5, (1 + xi) ** 2 * special.gamma(1 + 2 * xi), np.nan)
    q = gamma * (special.digamma(1 + xi) + (1 + xi) / xi)
    location_scale, location_shape = (gamma - p) / xi, (p / xi - q) / xi
    scale, scale_shape = (1 - 2 * gamma + p) / xi**2, -(euler + (1 - gamma + p) / xi - q) / xi**2
    shape = (np.pi**2 / 6 + (euler + 1 / xi) ** 2 - 2 * q / xi + p / xi**2) / xi**2
    return np.array(
        [
            [p, location_scale, location_shape],
            [location_scale, scale, scale_shape],
            [location_shape, scale_shape, shape],
        ]
    )


def _pinned(fitted: Array) -> Array:
    """The information is infinite from xi = -1/2 down (Smith, 1985), and the score's third moment from -1/3."""
    return np.clip(-2 - 6 * fitted[:, -1], 0, 1)


def _reduced(z: Array, xi: Array) -> tuple[Array, Array, Array]:
    """w = log(1 + xi z) / xi, with two derivatives in xi."""
    ratio, square = list(log1p_ratio(xi * z)), z * z
    return z * ratio[0], square * ratio[1], square * z * ratio[2]


def _reduced_anywhere(z: Array, xi: Array) -> Array:
    """Infinite beyond the end of the support."""
    z = np.clip(z, -1e150, 1e150)
    return np.where(xi * z > -1, z * next(log1p_ratio(np.asarray(xi * z))), np.copysign(np.inf, z))


def _expanded(xi: Node, w: float) -> Node:
    """(exp(xi w) - 1) / xi is the integral of exp(xi s) from 0 to w, and this sum for it has no pole at xi = 0."""
    pieces = math.ceil(abs(w) / 7) or 1
    half = w / pieces / 2
    points = (half * (2 * np.arange(pieces)[:, None] + 1 + _POINTS)).ravel()
    return Node(
        "+", tuple((xi * s).apply("exp") * (half * width) for s, width in zip(points, np.tile(_WIDTHS, pieces)))
    )


def _before_pole(xi: Node) -> Node:
    """1 / (1 - xi). The logarithm leaves a mean undefined from xi = 1 on."""
    return (-(-xi + 1).apply("log")).apply("exp")


class _Extremes(Family):
    """The last predictor is xi."""

    def residual_information(self, response: Response, predictors: Predictors) -> Array:
        """The information itself is infinite in a short tail, but the rows keep the shares that they have at xi = 0."""
        return super().residual_information(response, [*predictors[:-1], np.maximum(predictors[-1], 0)])


class GeneralisedExtremeValue(_Extremes):
    name = "gev"
    links = links("identity")
    parameters: ClassVar = {"sigma": POSITIVE, "xi": WORKING}
    # From -1 down, the likelihood is unbounded at the end of the support.
    floors: ClassVar = {"xi": -0.99}
    pinned = _pinned

    @property
    def description(self) -> str:
        return self.name

    def read(self, observed: Observed) -> Response:
        return (observed.single(self.name)[None],)

    def _standard(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array, Sequence[Array]]:
        """1 / sigma, z, 1 + xi z, and w with its two derivatives in xi."""
        rate = np.exp(-predictors[1])
        z = (response[0] - predictors[0]) * rate
        return rate, z, 1 + predictors[2] * z, _reduced(z, predictors[2])

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        xi = predictors[2]
        rate, z, room, (w, w_shape, w_bend) = self._standard(response, predictors)
        hazard = np.exp(-w)
        yield -predictors[1] - (1 + xi) * w - hazard
        pull = hazard - 1 - xi
        slope = pull / room
        yield [-rate * slope, -1 - slope * z, pull * w_shape - w]
        bend, twist = (hazard + xi * pull) / room**2, -(hazard * w_shape + 1 + slope * z) / room
        cross = bend * z - slope
        yield [
            [rate**2 * bend, rate * cross, rate * twist],
            [rate * cross, z * cross, z * twist],
            [rate * twist, z * twist, (hazard * w_shape + 2) * w_shape - pull * w_bend],
        ]

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        _, first, second = self.terms(response, predictors)
        return -first[0], second[0]

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        rate, z, room, w = self._standard(response, predictors)
        return [1.0, z / rate, -room * w[1] / rate]

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        xi, scales = predictors[2], (np.exp(-predictors[1]), 1, 1)
        series = np.linalg.solve(np.vander(_ANCHORS, increasing=True), _closed_information(_ANCHORS)[..., None])
        near = np.polynomial.polynomial.polyval(xi, np.moveaxis(series[..., 0], -1, 0))
        standard = np.where(np.abs(xi) < 0.02, near, _closed_information(xi))
        return [[standard[row, column] * scales[row] * scales[column] for column in range(3)] for row in range(3)]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        w = rng.gumbel(size=shape)
        return (predictors[0] + np.exp(predictors[1]) * w * special.exprel(predictors[2] * w),)

    def rough_location(self, response: Response) -> Array:
        return response[0]

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        # At xi = 0 the support is the whole line, so it holds every row.
        (log_scale,) = Gumbel.of().rough_parameters(response, location)
        return [log_scale, np.zeros_like(log_scale)]

    def irregular(self, response: Response, predictors: Predictors) -> dict[int, RootstarError]:
        xi = predictors[2].max(1)
        return {
            row: FitError(
                f"The shape xi has run to {xi[row]:.2g}, where the likelihood grows without bound around the smallest "
                'values. Add data, model the logarithm, or use family="gumbel", which fixes xi at 0.'
            )
            for row in np.flatnonzero(xi > 4).tolist()
        }

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return np.exp(-np.exp(-_reduced_anywhere((y - location) / parameters[0], parameters[1])))

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        # (gamma(1 - xi) - 1) / xi is 0/0 at xi = 0, so it is interpolated, once its pole at xi = 1 is taken out.
        smooth = np.polynomial.Chebyshev.interpolate(lambda xi: (special.gamma(2 - xi) - 1 + xi) / xi, 19)
        (sigma, xi), (level, *factors) = parameters, np.polynomial.chebyshev.cheb2poly(smooth.coef)
        series = Node("+", tuple(xi**power * factor for power, factor in enumerate(factors, 1))) + level
        return location + sigma * series * _before_pole(xi)

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node:
        return location + parameters[0] * _expanded(parameters[1], -math.log(-math.log(probability)))

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node:
        sigma, xi = parameters
        w = (xi * (-location + value) / sigma).apply("log1p") * xi**-1
        return -(-(-w).apply("exp")).apply("expm1")


class GeneralisedPareto(_Extremes):
    """The location predictor is that of sigma. A response is (excess,)."""

    name = "generalised_pareto"
    links = links("log", "identity")
    parameters: ClassVar = {"xi": WORKING}
    floors = GeneralisedExtremeValue.floors
    pinned = _pinned

    @classmethod
    def submodels(cls) -> dict[str, Submodel]:
        return {}

    def named(self, parameters: Parameters) -> Parameters:
        if "Intercept" not in parameters.names or "sigma" in parameters.names or self.link.name != "log":
            return parameters
        roles = {name: role for name, role in parameters.roles.items() if name != "Intercept"}
        return dataclasses.replace(
            parameters,
            names=tuple("sigma" if name == "Intercept" else name for name in parameters.names),
            transforms={**parameters.transforms, "sigma": POSITIVE},
            roles={**roles, "sigma": Role.SCALE},
        )

    @property
    def intercept(self) -> Node | None:
        return symbol("sigma").apply("log") if self.link.name == "log" else None

    def read(self, observed: Observed) -> Response:
        y = observed.single(self.name)
        rule = "An excess must be positive (keep the rows above the threshold, and subtract it, as in `I(y - 30) ~ 1`)"
        observed.require(y > 0, y, rule)
        return (y[None],)

    def _log_scale(self, predictors: Predictors) -> tuple[Array, Any, Any]:
        eta = predictors[0]
        return (eta, 1.0, 0.0) if self.link.name == "log" else (np.log(eta), 1 / eta, -1 / eta**2)

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        (log, first, second), xi = self._log_scale(predictors), predictors[1]
        z = response[0] * np.exp(-log)
        (w, w_shape, w_bend), room = _reduced(z, xi), 1 + xi * z
        yield -log - (1 + xi) * w
        pull, share = (z - 1) / room, z / room
        yield [pull * first, -w - (1 + xi) * w_shape]
        cross = pull * share * first
        yield [[(1 + xi) * share / room * first**2 - pull * second, cross], [cross, 2 * w_shape + (1 + xi) * w_bend]]

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        (log, first, _), xi = self._log_scale(predictors), predictors[1]
        scale = np.exp(log)
        room = scale + xi * response[0]
        return -(1 + xi) / room, [(1 + xi) * scale * first / room**2, (response[0] - scale) / room**2]

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        (log, first, _), y, xi = self._log_scale(predictors), response[0], predictors[1]
        return [y * first, -(np.exp(log) + xi * y) * _reduced(y * np.exp(-log), xi)[1]]

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        first, xi = self._log_scale(predictors)[1], np.where(predictors[1] > -0.5, predictors[1], np.nan)
        cross = 1 / (1 + xi) / (1 + 2 * xi)
        return [[first**2 / (1 + 2 * xi), first * cross], [first * cross, 2 * cross]]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        w = rng.exponential(size=shape)
        return (self.link.inverse(predictors[0])[0] * w * special.exprel(predictors[1] * w),)

    def rough_location(self, response: Response) -> Array:
        return self.link(response[0] + np.median(response[0], 1, keepdims=True) / 2)

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        # With xi above 0 the support has no end, so it holds every row.
        return [np.where((self.link.inverse(location)[0] > 0).all(1), 0.1, np.nan)]

    def unit(self, response: Response, residuals: Array) -> float:
        return 1.0 if self.link.name == "log" else float(np.median(response[0]))

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return -np.expm1(-_reduced_anywhere(np.maximum(y, 0) / self.link.inverse(location)[0], parameters[0]))

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        return self.link.mean(location) * _before_pole(parameters[0])

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node:
        return self.link.mean(location) * _expanded(parameters[0], -math.log1p(-probability))

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node:
        if not 0 < value < math.inf:
            raise InputError(f"The excess of a survival probability must be positive and finite, not {value:g}.")
        xi = parameters[0]
        return (-(xi * value / self.link.mean(location)).apply("log1p") * xi**-1).apply("exp")
