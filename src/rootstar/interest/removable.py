"""Quotients whose numerator vanishes with their denominator, such as (100**xi - 1) / xi. They are smooth there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rootstar.interest.base import Smooth
from rootstar.interest.root import Root
from rootstar.interest.shape import factors, is_positive
from rootstar.interest.smooth import Jet, smooth_of
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, constant

# In theta's units. Nearer to 0 / 0 than this, rounding spoils the second derivatives.
_HALF_WIDTH = 3e-3
_NODES = np.array([-2.0, -1, 1, 2])
_POWERS = np.linalg.inv(np.vander(_NODES))
_PROBES = 12


def _across(denominator: Smooth, theta: Array) -> tuple[Array, Array]:
    """The distance from each row to the denominator's zero, were it flat, and the unit vector away from it."""
    value, gradient, _ = denominator(theta, 1)
    length = np.linalg.norm(gradient, axis=1)
    return value / length, np.broadcast_to(gradient / length[:, None], theta.shape)


def is_removable(quotient: Node, denominator: Node, parameters: Parameters, theta: Array) -> bool:
    """Whether the quotient is continuous across some stretch of the denominator's zeros."""
    noise = np.random.default_rng(0).standard_normal((_PROBES, len(theta)))
    points, divisor = theta + noise * np.geomspace(0.1, 10, _PROBES)[:, None], smooth_of(denominator, parameters)
    for _ in range(30):
        distance, way = _across(divisor, points)
        if not (np.abs(distance) > 1e-9).any():
            break
        points = points - distance[:, None] * way
    steps = _HALF_WIDTH * np.multiply.outer([1, 10], _NODES)[..., None, None] * way
    heights = quotient.evaluate(dict(zip(parameters.names, np.moveaxis(parameters.working(points + steps), -1, 0))))
    near, far = np.ptp(heights, axis=1)
    is_settling = near <= far / 2 + 1e-9 * np.abs(heights[1, 0])
    return bool((is_settling & np.isfinite(far) & (np.abs(distance) <= 1e-9)).any())


@dataclass(frozen=True, eq=False)
class Bridged:
    """Beside the zeros of `denominator`, a cubic through two points on each side."""

    quotient: Smooth
    denominator: Smooth

    def __call__(self, theta: Array, order: int) -> Jet:
        jet = self.quotient(theta, order)
        distance, way = _across(self.denominator, theta)
        if not (rows := np.flatnonzero(np.abs(distance) < _HALF_WIDTH)).size:
            return jet
        points = theta[rows, None] + (_HALF_WIDTH * _NODES - distance[rows, None])[..., None] * way[rows, None]
        weights = np.vander(distance[rows] / _HALF_WIDTH, len(_NODES)) @ _POWERS
        for entry, around in zip(jet, self.quotient(points.reshape(-1, theta.shape[1]), order)):
            if entry is not None and around is not None and len(around) == weights.size:
                cubic = np.einsum("rk,rk...->r...", weights, around.reshape(*weights.shape, *around.shape[1:]))
                entry[rows] = np.where(np.isfinite(cubic), cubic, entry[rows])
        return jet


def _denominators(node: Node) -> Iterator[Node]:
    match node.op, node.children:
        case "/", (_, below):
            yield from factors(below)
        case "**", (base, power) if not power.names and constant(power) < 0:
            yield from factors(base)
    for child in () if isinstance(node, Root) else node.children:
        yield from _denominators(child)


def bridged(node: Node, parameters: Parameters, theta: Array) -> Smooth:
    smooth = smooth_of(node, parameters)
    bases = (f.children[0] if f.op == "**" and not f.children[1].names else f for f in _denominators(node))
    for base in dict.fromkeys(bases):
        if base.names and not is_positive(base, strictly=False) and is_removable(node, base, parameters, theta):
            smooth = Bridged(smooth, smooth_of(base, parameters))
    return smooth
