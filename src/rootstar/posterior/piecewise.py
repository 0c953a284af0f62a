"""A distribution on a line, as cells within each of which the log density is straight."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.numerics import Array

_SPLIT = np.arange(1, 8) / 8
_CELL_ERROR = 3e-5
_DEGREE = 5


def _cells(edges: Array, logs: Array) -> tuple[Array, Array, Array, Array]:
    """Each cell's width, rise, mass and greatest possible mass. It has none across an edge of the support."""
    widths, rises = edges[1:] - edges[:-1], logs[1:] - logs[:-1]
    most, falls = widths * np.exp(np.maximum(logs[1:], logs[:-1]) - logs.max()), -1e-12 - np.abs(rises)
    return widths, rises, most * np.fmax(np.expm1(falls) / falls, 0), most


def _normalised(edges: Array, logs: Array, masses: Array) -> PiecewiseDensity:
    total = masses.sum()
    return PiecewiseDensity(edges, logs - np.log(total), masses / total)


@dataclass(frozen=True, eq=False)
class PiecewiseDensity:
    edges: Array
    logs: Array
    """The log density at each edge."""
    masses: Array
    """They add up to 1."""

    @staticmethod
    def of(edges: Array, logs: Array) -> PiecewiseDensity:
        """From a log density that is known up to a constant."""
        return _normalised(edges, logs - logs.max(), _cells(edges, logs)[2])

    @functools.cached_property
    def _below(self) -> Array:
        return np.concatenate([[0], self.masses.cumsum()])

    @functools.cached_property
    def mirror(self) -> PiecewiseDensity:
        """The same for -u, so that the upper tail keeps its digits too."""
        return PiecewiseDensity(-self.edges[::-1], self.logs[::-1], self.masses[::-1])

    def _rise(self, cells: Array) -> Array:
        rise = self.logs[cells + 1] - self.logs[cells]
        return np.fmin(np.fmax(rise, -600), 600) + 1e-12

    def cells(self, u: Array) -> tuple[Array, Array]:
        """The cell of each point, and how far through it the point is."""
        cells = np.searchsorted(self.edges[1:-1], u)
        left = self.edges[cells]
        return cells, np.minimum(np.maximum((u - left) / (self.edges[cells + 1] - left), 0), 1)

    def cdf(self, u: Array) -> Array:
        cells, share = self.cells(u)
        rise = self._rise(cells)
        below = self._below[cells] + self.masses[cells] * np.expm1(rise * share) / np.expm1(rise)
        return np.minimum(below / self._below[-1], 1)

    def rough_cdf(self, u: Array) -> Array:
        """Exact at the edges, and quick."""
        return np.interp(u, self.edges, self._below)

    def ppf(self, probabilities: Array) -> Array:
        cells = np.searchsorted(self._below[1:-1], np.maximum(probabilities, 1e-300))
        part = np.fmin((probabilities - self._below[cells]) / self.masses[cells], 1)
        rise, left = self._rise(cells), self.edges[cells]
        return left + (self.edges[cells + 1] - left) * np.minimum(np.log1p(part * np.expm1(rise)) / rise, 1)

    def log_density(self, u: Array) -> Array:
        cells, share = self.cells(u)
        logs = self.logs[cells] * (1 - share) + self.logs[cells + 1] * share
        return np.where((self.edges[0] <= u) & (u <= self.edges[-1]) & ~np.isnan(logs), logs, -np.inf)


def tabulate(function: Callable[[Array], Array], edges: Array, logs: Array) -> PiecewiseDensity:
    """Split the cells in which the log density is not straight enough for the mass that they may hold."""
    for _ in range(16):
        logs = np.where(logs < np.inf, logs, -np.inf)
        widths, rises, masses, most = _cells(edges, logs)
        slopes = rises / widths
        bends = np.abs(slopes[1:] - slopes[:-1]) / (widths[1:] + widths[:-1])
        bulges = np.concatenate([bends[:1], np.maximum(bends[1:], bends[:-1]), bends[-1:]]) * widths**2 / 6
        rough = np.flatnonzero(most * np.fmin(bulges, 1) > _CELL_ERROR * most.sum())
        if not rough.size or not (rough := rough[widths[rough] > 1e-14]).size:
            return _normalised(edges, logs - logs.max(), masses)
        fresh = (edges[rough, None] + widths[rough, None] * _SPLIT).ravel()
        edges, order = np.unique(np.concatenate([edges, fresh]), return_index=True)
        logs = np.concatenate([logs, function(fresh)])[order]
    return PiecewiseDensity.of(edges, np.where(logs < np.inf, logs, -np.inf))


class Interpolant:
    """A polynomial for each gap between nodes, through the neighbours on whichever side is smoother.

    So a kink, a jump or a stretch of -inf spoils only the gap that holds it, and `errors` shows which that is.
    Beyond the nodes it continues in a straight line.
    """

    def __init__(self, nodes: Array, values: Array) -> None:
        self._nodes, count = nodes, len(nodes)
        gaps, middles = np.arange(count - 1), (nodes[1:] + nodes[:-1]) / 2
        widths = nodes[1:] - nodes[:-1]
        differences = slopes = (values[1:] - values[:-1]) / widths
        is_known = np.isfinite(differences)
        self._roots, self._terms = np.zeros((2, _DEGREE + 1, count + 1))
        roots, terms = self._roots[:, 1:-1], self._terms[:, 1:-1]
        terms[0], terms[1] = np.where(is_known, values[:-1], np.maximum(values[1:], values[:-1])), differences
        roots[0], roots[1], first = nodes[:-1], nodes[1:], gaps
        product = (widths / 2) ** 2
        self.errors = np.full(count - 1, np.inf)
        for order in range(2, min(_DEGREE + 1, count)):
            differences = (differences[1:] - differences[:-1]) / (nodes[order:] - nodes[:-order])
            padded = np.concatenate([[np.inf], differences, np.full(order, np.inf)])
            sizes = np.fmin(np.abs(padded), np.inf)
            # Where both sides are about as smooth, a centred stencil is the more accurate.
            favour = np.where(2 * (gaps - first) < order - 2, 3, 1 / 3) if order % 2 else 1
            leftwards = sizes[first] < favour * sizes[first + 1]
            term = padded[first + ~leftwards]
            first = first - leftwards
            roots[order] = nodes[np.minimum(first + order * ~leftwards, count - 1)]
            terms[order] = term
            # One small term may be a coincidence, so the one before it counts as well.
            earlier = np.where(np.isfinite(self.errors) & (order == _DEGREE), self.errors / 4, 0)
            self.errors = np.where(np.isfinite(term), np.abs(term * product), self.errors)
            self.errors = np.maximum(self.errors, earlier)
            product = product * (middles - roots[order])
        self._terms[1:][~np.isfinite(self._terms[1:])] = 0
        self._roots[0, [0, -1]], self._terms[0, [0, -1]] = nodes[[0, -1]], values[[0, -1]]
        self._terms[1, [0, -1]] = self._terms[1, [1, -2]]
        # Through a jump, a polynomial may swing high enough to hold all the mass.
        self._ceilings = np.concatenate([[np.inf], np.maximum(values[1:], values[:-1]) + 3, [np.inf]])
        # One side may be smooth by chance, so the cubic through the two nodes on each side gives a second opinion.
        bends = (slopes[1:] - slopes[:-1]) / (widths[1:] + widths[:-1])
        bend = bends[:-1] + (bends[1:] - bends[:-1]) * (middles[1:-1] - nodes[:-3]) / (nodes[3:] - nodes[:-3])
        cubic = (values[1:-2] + values[2:-1]) / 2 - bend * widths[1:-1] ** 2 / 4
        misses = np.abs(cubic - self(middles[1:-1])) / 4
        self.errors[1:-1] = np.maximum(self.errors[1:-1], np.where(np.isfinite(misses), misses, 0))

    def __call__(self, u: Array) -> Array:
        gaps = np.searchsorted(self._nodes, u)
        distances, terms = u - self._roots[:, gaps], self._terms[:, gaps]
        total = terms[-1]
        for order in range(_DEGREE - 1, -1, -1):
            total = terms[order] + distances[order] * total
        return np.minimum(total, self._ceilings[gaps])
