"""Where to put the nodes for each cluster's integral over its standardised random intercept z.

The integrand is log-concave. Where it is close to normal, adaptive Gauss-Hermite rules serve. With a large standard
deviation and few events it is a normal density cut off by a steep edge, for which they would need hundreds of nodes,
so a trapezoid rule between the points where it vanishes takes over. Either way a cluster's log-likelihood is right to
ACCURACY. The constants were fitted to that against dense grids.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.numerics import Array

ACCURACY = 1e-8

# From z (..., m, clusters) to the log of the integrand, its slope, and minus its second derivative.
Integrand = Callable[[Array], tuple[Array, Array, Array]]

# Gauss-Hermite rules by size, and the widest integrand that each can take, in units of the likelihood's finest detail.
_HERMITE_SIZES = np.array([5, 7, 9, 13, 17])
_HERMITE_WIDTHS = np.array([0.02, 0.055, 0.09, 0.17, 0.25])
# The integrand has vanished once its logarithm has dropped by this much.
_DROP = 22.0
_FEWEST_STEPS = 14
_STEPS_PER_DETAIL = 1.9
# Edges lie near the ends, so the steps widen inwards: they have doubled at this distance on the link's scale.
_DOUBLING = 40.0
_MOST_ROUNDS = 200


def roughness(link: str, most_trials: float) -> float:
    """The inverse width of the likelihood's sharpest edge on the link's scale."""
    size = np.log(max(most_trials, 1))
    by_link = {"logit": min(0.5 + 0.09 * size, 1.05), "probit": 0.55 + 0.3 * size, "cloglog": 1 + 0.5 * size}
    return by_link.get(link, 1.1)


@functools.cache
def _hermite(size: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    return nodes, np.log(weights) + nodes**2 / 2


@dataclass(frozen=True, eq=False)
class Placement:
    """Each cluster's rule is a standard one, moved to `centre` and multiplied by `width`. Both are (m, clusters)."""

    centre: Array
    width: Array
    needs: Array
    """For each theta, the widest of its integrands on the link's scale."""
    rough: float
    is_hermite: bool

    def rule(self, rows: slice) -> tuple[Array, Array]:
        """Standard nodes and log weights that serve these rows."""
        need = self.needs[rows].max()
        if self.is_hermite:
            return _hermite(_HERMITE_SIZES[np.searchsorted(_HERMITE_WIDTHS, need * self.rough)])
        stretch = min(math.log1p(2 * need / _DOUBLING) / 2 + 1e-6, 10)
        # The length that the rule would span if every step were as short as the first.
        length = 2 * stretch * (1 + math.tanh(stretch)) * _DOUBLING
        steps = int(_FEWEST_STEPS + length * _STEPS_PER_DETAIL * self.rough)
        bent = np.tanh(np.arange(-steps, steps + 1, 2) * (stretch / steps))
        return bent / bent[-1], np.log((1 - bent * bent) * (2 * stretch / steps / bent[-1]))


def place(integrand: Integrand, sd: Array, start: Array, rough: float) -> Placement:
    """`sd` is (m, 1), and `start` is a z for each cluster from which to look for the mode."""
    centre, peak, width = _mode(integrand, sd, start)
    is_hermite = not (width * sd * rough > _HERMITE_WIDTHS[-1]).any()
    if not is_hermite:
        below, above = _reaches(integrand, centre, peak, width)
        centre, width = centre + (above - below) / 2, (above + below) / 2
    return Placement(centre, width, np.fmax.reduce(width * sd, axis=1, initial=0), rough, is_hermite)


def _mode(integrand: Integrand, sd: Array, start: Array) -> tuple[Array, Array, Array]:
    """The mode, the height there, and the standard deviation of the normal density that matches."""
    search = _RootSearch(start)
    while True:
        height, slope, curvature = integrand(search.point)
        step, spread = slope / curvature, curvature**-0.5
        if search.is_over(step, np.abs(step) > np.minimum(0.1 * spread, 0.05 / sd), 3 / sd + np.abs(search.point)):
            return search.point + step, height + slope * step / 2, spread


def _reaches(integrand: Integrand, mode: Array, peak: Array, spread: Array) -> Array:
    """How far below and above the mode the integrand vanishes. The drop is nearly a power of the distance."""
    sides = np.array([-1.0, 1.0])[:, None, None]
    search = _RootSearch(np.log(np.sqrt(2 * _DROP) * spread) + 0 * sides)
    while True:
        shift = sides * np.exp(search.point)
        height, slope, _ = integrand(mode + shift)
        drop = np.maximum(peak - height, 1e-9)
        gap = np.log(drop / _DROP)
        step = gap * drop / (slope * shift)
        # After an overflow, or on a plateau, only the direction is known.
        step = np.where(step * gap <= 0, step, np.where(gap < 0, 1.0, -1.0))
        if search.is_over(step, ~(np.abs(gap) < 0.3) & np.isfinite(peak), 2.0):
            return np.exp(search.point + step)


class _RootSearch:
    """Newton's steps towards the root of a monotone function, cell by cell.

    Where they shrink slowly, as they do on an exponential, the moves double until they pass the root, and then bisect.
    """

    def __init__(self, start: Array) -> None:
        self.point, self._rounds = start, 0
        self._last_step: Array | float = np.inf
        self._last_move: Array | float = np.inf
        self._low: Array | float = -np.inf
        self._high: Array | float = np.inf

    def is_over(self, step: Array, unsettled: Array, longest: Array | float) -> bool:
        """Move on, unless every cell has settled."""
        self._rounds += 1
        if not unsettled.any() or self._rounds > _MOST_ROUNDS:
            return True
        move, size = step, np.abs(step)
        if self._rounds > 2:
            self._low = np.where(step > 0, self.point, self._low)
            self._high = np.where(step < 0, self.point, self._high)
            middle = (self._low + self._high) / 2 - self.point
            bolder = np.where(np.isfinite(middle), middle, np.copysign(np.maximum(size, 2 * self._last_move), step))
            strays = (self.point + step > self._high) | (self.point + step < self._low)
            move = np.where(unsettled & (strays | (size > 0.6 * self._last_step)), bolder, step)
        move = np.minimum(np.maximum(move, -longest), longest)
        self.point, self._last_step, self._last_move = self.point + move, size, np.abs(move)
        return False
