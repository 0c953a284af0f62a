"""Further priors from the flat prior's points, with no new evaluation of the likelihood."""

from __future__ import annotations

import copy
import functools

import numpy as np

from rootstar.errors import RootstarError
from rootstar.numerics import Array
from rootstar.posterior.marginal import TOLERANCE, Along, Interpolated, Marginal, along_of, integrate
from rootstar.posterior.slices import Slices, Sums
from rootstar.priors.bound import BoundPrior

_MOST_KEPT = 2**22
_LEAST_EFFICIENCY = 0.25


class Reweighting:
    """No answer depends on which priors came before it."""

    def __init__(self, slices: Slices) -> None:
        self._slices, self._interpolated = slices, Interpolated(slices.sums, slices.planes.grid)
        self._points: dict[int, _Points] = {}

    def under(self, prior: BoundPrior) -> Marginal | None:
        """None if the prior moves the nuisance parameters too far for these points."""
        slices, along = self._slices, along_of(prior)
        if prior.is_flat_across:
            return _accepted(self._interpolated, along, 0) or self._extended(along)
        # A function or a mixture may hide a mode where the flat prior has no points.
        if prior.may_hide_modes or prior.rule or (prior.jacobians and prior.model is not slices.joint.model):
            return None
        for count in (slices.count, 4 * slices.count) if slices.joint.is_cheap else (slices.count,):
            if count * len(slices.nodes) * slices.joint.size > _MOST_KEPT or np.isinf(slices.sums.logs).any():
                break
            if count not in self._points:
                self._points[count] = _Points(slices, count)
            if marginal := _accepted(self._points[count].under(prior), along, _LEAST_EFFICIENCY):
                return marginal
        return None

    def _extended(self, along: Along) -> Marginal | None:
        try:
            return integrate(copy.copy(self._slices), along)
        except RootstarError:
            return None


def _accepted(interpolated: Interpolated, along: Along, least_efficiency: float) -> Marginal | None:
    if (table := interpolated.table(along)) is None:
        return None
    error, efficiency = interpolated.error(table)
    is_good = error <= TOLERANCE and efficiency > least_efficiency and not interpolated.wanted(table).size
    return Marginal(table, interpolated.grid, error) if is_good else None


class _Points:
    """The flat prior's points. Another prior changes each plane's integral smoothly, so one spline serves for all."""

    def __init__(self, slices: Slices, count: int) -> None:
        from scipy.interpolate import make_interp_spline

        nodes, parameters = slices.nodes, slices.joint.parameters
        self._theta, self._logs = slices.points(count)
        self._values = parameters.grouped(np.asfortranarray(parameters.natural(self._theta)))
        self._flat = Interpolated(Sums.of(nodes, self._logs), slices.planes.grid)
        self._spline, cubic = (make_interp_spline(nodes, np.eye(len(nodes)), degree) for degree in (5, 3))
        middles = (nodes[1:] + nodes[:-1]) / 2
        self._at_edges, self._doubt = self._weights(self._flat.edges), self._spline(middles) - cubic(middles)

    def _weights(self, u: Array) -> Array:
        return self._spline(np.clip(u, *self._flat.sums.nodes[[0, -1]]))

    def _curve(self, changes: Array, u: Array) -> Array:
        return self._flat.curve(u) + self._weights(u) @ changes

    def under(self, prior: BoundPrior) -> Interpolated:
        change = prior.stated(self._values)
        for field in prior.on_theta + prior.jacobians:
            change = change + field(self._theta)
        flat, interpolated = self._flat, copy.copy(self._flat)
        interpolated.sums = Sums.of(flat.sums.nodes, self._logs + change.reshape(self._logs.shape))
        changes = interpolated.sums.logs - flat.sums.logs
        interpolated.curve, interpolated.logs = (
            functools.partial(self._curve, changes),
            flat.logs + self._at_edges @ changes,
        )
        interpolated.doubts = np.maximum(flat.doubts, 0) + np.abs(self._doubt @ changes)
        return interpolated
