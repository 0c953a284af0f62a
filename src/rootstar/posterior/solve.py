"""From a prior to the marginal posterior of the interest, sharing the work between priors where that is accurate."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.errors import RootstarError
from rootstar.numerics import Array
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.posterior.boxed import boxed
from rootstar.posterior.cloud import curved_marginal
from rootstar.posterior.marginal import Marginal, along_of, first_nodes, integrate
from rootstar.posterior.modes import finite_starts, likelihood_anchors, posterior_anchors
from rootstar.posterior.planes import Planes, are_planes
from rootstar.posterior.propriety import ImproperError, check_proper, is_proper
from rootstar.posterior.reweighting import Reweighting
from rootstar.posterior.slices import Slices
from rootstar.posterior.softening import sharpened, softened
from rootstar.posterior.spike import Spike
from rootstar.posterior.target import Target
from rootstar.priors.density import Binder, Density
from rootstar.priors.named import Prior


@dataclass(frozen=True, eq=False)
class Solution:
    marginal: Marginal
    density: Density
    slices: Slices | None = None
    """The planes, if the interest's level sets are planes."""


class Solver:
    """A workspace for any number of priors on one fit."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.bind = profile, Binder(profile)

    def check(self, density: Density) -> Array:
        """Raise if the posterior is improper. Returns any theta, (count, p), where the probes met another hill."""
        target = Target(self.profile.model, density).joined()
        anchor = likelihood_anchors(target, *finite_starts(self.profile, density))[0]
        return target.theta(check_proper(target, density.factors, anchor, bool(self.profile.estimate.is_infinite[0])))

    def _slices(self, density: Density, hills: Array) -> Slices:
        theta, covariance = finite_starts(self.profile, density)
        theta, covariance = np.concatenate([theta, hills]), np.concatenate([covariance, covariance[[0] * len(hills)]])
        is_infinite = bool(self.profile.estimate.is_infinite[0])
        moved, forward = boxed(density, self.bind.trials, theta[0], covariance[0], is_infinite)
        target = Target(moved.model, moved)
        target = target if are_planes(target, moved.interest) else target.joined()
        starts = theta @ forward.T, forward @ covariance @ forward.T
        anchors = likelihood_anchors(target, *starts)[:1]
        # A search for the mode would fall into the pole.
        anchors = anchors if Spike.find(target, anchors[0]) else posterior_anchors(target, *starts)
        slices = Slices(target, Planes(target, moved.interest, anchors[0]), anchors)
        modes = slices.planes.index(np.array([mode.x for mode in anchors]))
        slices.add(first_nodes(slices.planes.ruler, modes, target.is_cheap))
        return slices

    def solve(self, density: Density, looseness: float = 1.0) -> Solution:
        """`looseness` multiplies the tolerance of the integration across the planes."""
        hills, interest = self.check(density), self.profile.interest
        is_exact = are_planes(Target(self.profile.model, density), interest)
        soft = density if is_exact else softened(self.profile, density)
        slices = self._slices(soft, hills)
        try:
            marginal = integrate(slices, along_of(slices.target.density), looseness if is_exact else 10)
        except ImproperError as error:
            way = "rises" if error.side * interest.scale.direction > 0 else "falls"
            raise ImproperError(f"as {interest.name} {way}" if is_exact else "far from the estimate") from None
        if slices.planes.is_exact:
            return Solution(marginal, density, slices)
        marginal = curved_marginal(slices, marginal.table, slices.target.density.interest)
        return Solution(marginal if soft is density else sharpened(marginal, soft, density), density)

    @functools.cached_property
    def _flat(self) -> Reweighting | None:
        if not are_planes(Target(self.profile.model, self.bind(Prior(()))), self.profile.interest):
            return None
        try:
            slices = self.solve(self.bind(Prior(()))).slices
        except RootstarError:
            return None
        return None if slices is None else Reweighting(slices)

    def marginal(self, density: Density) -> tuple[Marginal, Solution | Callable[[], Solution]]:
        """From the flat prior's points if they serve. The second part is for the moments, which need planes."""
        if density.rule or self._flat is None or (marginal := self._flat.under(density)) is None:
            return (solution := self.solve(density)).marginal, solution
        # A proper factor cannot spoil a posterior that is proper without it.
        if not all(map(is_proper, density.factors)):
            self.check(density)
        return marginal, functools.partial(_solved, self.profile.estimate, density)


def _solved(estimate: Estimate, density: Density) -> Solution:
    return Solver(Profile(estimate, density.interest)).solve(density)
