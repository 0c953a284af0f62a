"""The generalised extreme value family: y = location + sigma * (exp(xi * w) - 1) / xi, for a standard Gumbel w."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from rootstar.errors import FitError, RootstarError
from rootstar.model.parameters import POSITIVE, WORKING
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.links import links
from rootstar.models.families.location_scale import Gumbel
from rootstar.models.families.series import log1p_ratio
from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node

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


def _irregular_shape(xi: float) -> FitError:
    if xi < 0:
        return FitError(
            f"The shape xi is estimated at {xi:.2g}. From -0.5 down, the largest values pin the end of the support "
            'and likelihood theory does not apply. Add data, or use family="gumbel", which fixes xi at 0.'
        )
    return FitError(
        f"The shape xi has run to {xi:.2g}, where the likelihood grows without bound around the smallest "
        'values. Add data, model the logarithm, or use family="gumbel", which fixes xi at 0.'
    )


class GeneralisedExtremeValue(Family):
    name = "gev"
    links = links("identity")
    parameters: ClassVar = {"sigma": POSITIVE, "xi": WORKING}
    # From -1 down, the likelihood is unbounded at the end of the support.
    floors: ClassVar = {"xi": -0.99}

    @property
    def description(self) -> str:
        return self.name

    def read(self, observed: Observed) -> Response:
        return (observed.single(self.name)[None],)

    def _standard(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array, Sequence[Array]]:
        """1 / sigma, z, 1 + xi z, and w with its two derivatives in xi."""
        rate = np.exp(-predictors[1])
        z = (response[0] - predictors[0]) * rate
        ratio, square = list(log1p_ratio(predictors[2] * z)), z * z
        return rate, z, 1 + predictors[2] * z, (z * ratio[0], square * ratio[1], square * z * ratio[2])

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
        return {row: _irregular_shape(xi[row]) for row in np.flatnonzero((xi <= -0.5) | (xi > 4)).tolist()}

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        # (gamma(1 - xi) - 1) / xi is 0/0 at xi = 0, so it is interpolated, once its pole at xi = 1 is taken out.
        smooth = np.polynomial.Chebyshev.interpolate(lambda xi: (special.gamma(2 - xi) - 1 + xi) / xi, 19)
        (sigma, xi), (level, *factors) = parameters, np.polynomial.chebyshev.cheb2poly(smooth.coef)
        series = Node("+", tuple(xi**power * factor for power, factor in enumerate(factors, 1))) + level
        # The logarithm leaves the mean undefined from xi = 1 on.
        return location + sigma * series * (-(-xi + 1).apply("log")).apply("exp")

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node:
        # (exp(xi w) - 1) / xi is the integral of exp(xi s) from 0 to w, and this sum for it has no pole at xi = 0.
        (sigma, xi), half = parameters, -math.log(-math.log(probability)) / 2
        terms = ((xi * (half * (1 + point))).apply("exp") * (half * width) for point, width in zip(_POINTS, _WIDTHS))
        return location + sigma * Node("+", tuple(terms))

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node:
        sigma, xi = parameters
        w = (xi * (-location + value) / sigma).apply("log1p") * xi**-1
        return -(-(-w).apply("exp")).apply("expm1")
