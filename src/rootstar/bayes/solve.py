"""From a prior to the marginal posterior of the interest, sharing the work between priors where that is accurate."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.bayes.anchors import likelihood_anchors, posterior_anchors
from rootstar.bayes.boxed import boxed
from rootstar.bayes.cloud import curved_marginal
from rootstar.bayes.density import Binder, Density
from rootstar.bayes.marginal import TOLERANCE, Along, Grid, Marginal, first_nodes, integrate
from rootstar.bayes.named import Prior, Stated
from rootstar.bayes.planes import Planes, are_planes
from rootstar.bayes.propriety import ImproperError, check_proper, is_proper
from rootstar.bayes.slices import Slices, Sums
from rootstar.bayes.target import Target
from rootstar.errors import RootstarError
from rootstar.numerics import Array
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile

_MOST_KEPT = 2**22


@dataclass(frozen=True, eq=False)
class Solution:
    marginal: Marginal
    density: Density
    slices: Slices | None = None
    """The planes, if the interest's level sets are planes."""

    @property
    def along(self) -> Along:
        return along_of(self.density)


def along_of(density: Density) -> Along:
    return Along(density.at if density.along else None, density.landmarks)


class Solver:
    """A workspace for any number of priors on one fit."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.bind = profile, Binder(profile)

    def check(self, density: Density) -> None:
        """Raise if the posterior is improper."""
        target, estimate = Target(self.profile.model, density).joined(), self.profile.estimate
        check_proper(target, density.factors, likelihood_anchors(target, estimate)[0], bool(estimate.is_infinite[0]))

    def solve(self, density: Density) -> Solution:
        self.check(density)
        estimate = self.profile.estimate
        (theta,), (covariance,) = estimate.foothold
        moved, forward = boxed(density, self.bind.trials, theta, covariance, bool(estimate.is_infinite[0]))
        target, interest = Target(moved.model, moved), moved.interest
        is_exact = are_planes(target, interest)
        target = target if is_exact else target.joined()
        anchors = posterior_anchors(target, estimate, forward)
        slices = Slices(target, Planes(target, interest, anchors[0]), anchors)
        slices.add(first_nodes(slices.planes.ruler, slices.planes.index(np.array([mode.x for mode in anchors]))))
        try:
            marginal = integrate(slices, along_of(target.density), looseness=1 if is_exact else 10)
        except ImproperError as error:
            way = "rises" if error.side * interest.scale.direction > 0 else "falls"
            raise ImproperError(f"as {interest.name} {way}" if is_exact else "far from the estimate") from None
        if is_exact:
            return Solution(marginal, density, slices)
        return Solution(curved_marginal(slices, marginal.table, interest), density)

    @functools.cached_property
    def _flat(self) -> _Reweighting | None:
        if not are_planes(Target(self.profile.model, self.bind(Prior(()))), self.profile.interest):
            return None
        try:
            return _Reweighting(self.solve(self.bind(Prior(()))))
        except RootstarError:
            return None

    def marginal(self, density: Density) -> tuple[Marginal, Solution | Callable[[], Solution]]:
        """From the flat prior's points if they serve. The second part is for the moments, which need planes."""
        if self._flat is None or (marginal := self._flat.under(density)) is None:
            return (solution := self.solve(density)).marginal, solution
        # A proper factor cannot spoil a posterior that is proper without it.
        if not all(map(is_proper, density.factors)):
            self.check(density)
        return marginal, functools.partial(_solved, self.profile.estimate, density)


def _solved(estimate: Estimate, density: Density) -> Solution:
    return Solver(Profile(estimate, density.interest)).solve(density)


class _Reweighting:
    def __init__(self, flat: Solution) -> None:
        assert flat.slices is not None
        self._slices, self._ruler = flat.slices, flat.marginal.ruler
        self._grid = Grid(flat.slices.sums, self._ruler)
        self._denser: dict[int, _Points] = {}

    def under(self, density: Density) -> Marginal | None:
        slices, along = self._slices, along_of(density)
        if density.is_flat_across:
            return self._accepted(self._grid, along) or self._extended(along)
        # A function may hide a mode where the flat prior has no points. A stated distribution is known not to.
        if not all(isinstance(factor, Stated) for factor in density.named) or density.rule:
            return None
        for count in (slices.count, 4 * slices.count):
            if count * len(slices.nodes) * slices.target.size > _MOST_KEPT:
                break
            if count not in self._denser:
                self._denser[count] = _Points(slices, count)
            if marginal := self._accepted(Grid(self._denser[count].under(density), self._ruler), along, 0.2):
                return marginal
        return None

    def _accepted(self, grid: Grid, along: Along, least_efficiency: float = 0.0) -> Marginal | None:
        if (table := grid.table(along)) is None or grid.wanted(table).size:
            return None
        error, efficiency = grid.error(table)
        return Marginal(table, self._ruler, error) if error <= TOLERANCE and efficiency > least_efficiency else None

    def _extended(self, along: Along) -> Marginal | None:
        """On a copy, so that no answer depends on which priors came before."""
        try:
            return integrate(copy.copy(self._slices), along)
        except RootstarError:
            return None


class _Points:
    """The flat prior's points, with their named values and log weights."""

    def __init__(self, slices: Slices, count: int) -> None:
        self._nodes, parameters = slices.nodes, slices.target.parameters
        self._theta, self._logs = slices.points(count)
        self._values = parameters.grouped(np.asfortranarray(parameters.natural(self._theta)))

    def under(self, density: Density) -> Sums:
        change: Array = density.stated(self._values) + sum(
            field(self._theta) for field in density.fields + density.jacobians
        )
        logs = self._logs + change.reshape(self._logs.shape)
        return Sums.of(self._nodes, np.where(logs < np.inf, logs, -np.inf))
