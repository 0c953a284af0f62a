"""From a prior to the marginal posterior of the interest, sharing the work between priors where that is accurate."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.errors import NotAvailableError, RootstarError
from rootstar.model.base import sampling_of
from rootstar.numerics import Array
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.posterior.boxed import boxed, leans_on_bounds
from rootstar.posterior.curved import curved_marginal
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.marginal import Marginal, along_of, first_nodes, integrate
from rootstar.posterior.modes import finite_starts, likelihood_modes, posterior_modes
from rootstar.posterior.peaks import Peaks
from rootstar.posterior.piecewise import PiecewiseDensity
from rootstar.posterior.planes import Planes, are_planes
from rootstar.posterior.pole import Pole
from rootstar.posterior.proposal import relative
from rootstar.posterior.propriety import ImproperError, check_proper
from rootstar.posterior.reweighting import Reweighting
from rootstar.posterior.slices import Slices
from rootstar.posterior.softening import sharpened, softened
from rootstar.priors.bound import Binder, BoundPrior
from rootstar.priors.named import Prior


@dataclass(frozen=True, eq=False)
class Solution:
    marginal: Marginal
    prior: BoundPrior
    planes: Slices
    across: PiecewiseDensity
    """The marginal across those planes."""

    @property
    def slices(self) -> Slices | None:
        """The planes, if they are the interest's level sets."""
        return self.planes if self.planes.planes.is_exact else None

    def sample(self, count: int) -> tuple[Array, Array]:
        """A rough one of equal weights, that lies in the planes: natural values, and the interest's positions."""
        nodes, (theta, logs) = self.planes.nodes, self.planes.points(self.planes.count)
        masses = np.diff(self.across.cdf((nodes[1:] + nodes[:-1]) / 2), prepend=0, append=1)
        weights = relative(logs.reshape(len(nodes), -1))[0]
        below = (weights * (masses / (weights.sum(1) + 1e-300))[:, None]).cumsum()
        theta = theta[np.searchsorted(below, below[-1] * (np.arange(count) + 0.5) / count)]
        return self.planes.joint.parameters.natural(theta), self.planes.joint.prior.interest.position(theta)


class PosteriorSolver:
    """A workspace for any number of priors on one fit."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.bind = profile, Binder(profile)

    @functools.cached_property
    def _has_planes(self) -> bool:
        flat = self.bind(Prior(()))
        return leans_on_bounds(flat) or are_planes(JointPosterior(flat.model, flat), flat.interest)

    def check(self, prior: BoundPrior) -> Array:
        """Raise if the posterior is improper. Returns any theta, (count, p), where the probes met another hill."""
        joint = JointPosterior(self.profile.model, prior).joined()
        mode = likelihood_modes(joint, *finite_starts(self.profile, prior))[0]
        if (
            prior.rule
            and not np.isfinite(sampling_of(joint.model).expected_information(joint.theta(mode.x[None]))).all()
        ):
            raise NotAvailableError(
                f"The {prior.rule} prior does not exist: the expected information is infinite at the estimate, as it "
                "is where the data pin the end of their range. Use a flat or a stated prior."
            )
        return joint.theta(check_proper(joint, mode, bool(self.profile.estimate.is_infinite[0])))

    def _slices(self, prior: BoundPrior, hills: Array) -> Slices:
        theta, covariance = finite_starts(self.profile, prior)
        theta, covariance = np.concatenate([theta, hills]), np.concatenate([covariance, covariance[[0] * len(hills)]])
        is_infinite = bool(self.profile.estimate.is_infinite[0])
        moved, forward = boxed(prior, self.bind.trials, theta[0], covariance[0], is_infinite)
        joint = JointPosterior(moved.model, moved)
        joint = joint if are_planes(joint, moved.interest) else joint.joined()
        starts = likelihood_modes(joint, theta @ forward.T, forward @ covariance @ forward.T)
        if Pole.find(joint, starts[0]):
            # A search for the mode would fall into the pole.
            modes = starts[:1]
        else:
            modes = posterior_modes(joint, starts, Peaks(prior, self.bind.trials, theta[0], covariance[0]))
        families = [Planes(joint, moved.interest, mode) for mode in modes]
        # The grid of a spike would be too fine to reach the rest.
        widest = max(families, key=lambda planes: planes.grid.width)
        slices = Slices(
            joint, widest if widest.is_exact and widest.grid.width > 3 * families[0].grid.width else families[0], modes
        )
        slices.add(first_nodes(slices.planes, modes, joint.is_cheap))
        return slices

    def has_several_modes(self, prior: BoundPrior) -> bool:
        """On account of a prior for the nuisance parameters."""
        return prior.may_hide_modes and len(self._slices(prior, self.bind.trials[:0]).modes) > 1

    def solve(self, prior: BoundPrior, looseness: float = 1.0) -> Solution:
        """`looseness` multiplies the tolerance of the integration across the planes."""
        hills, interest = self.check(prior), self.profile.interest
        is_exact = self._has_planes
        soft = prior if is_exact else softened(self.profile, prior)
        slices = self._slices(soft, hills)
        try:
            marginal = integrate(slices, along_of(slices.joint.prior), looseness if is_exact else 10)
        except ImproperError as error:
            way = "rises" if error.side * interest.scale.direction > 0 else "falls"
            raise ImproperError(f"as {interest.name} {way}" if is_exact else "far from the estimate") from None
        if slices.planes.is_exact:
            return Solution(marginal, prior, slices, marginal.table)
        curved = curved_marginal(slices, marginal.table, slices.joint.prior.interest)
        return Solution(curved if soft is prior else sharpened(curved, soft, prior), prior, slices, marginal.table)

    @functools.cached_property
    def _flat(self) -> Reweighting | None:
        if not self._has_planes:
            return None
        try:
            slices = self.solve(self.bind(Prior(()))).slices
        except RootstarError:
            return None
        return None if slices is None else Reweighting(slices)

    def marginal(self, prior: BoundPrior, is_alone: bool = False) -> tuple[Marginal, Solution | Callable[[], Solution]]:
        """From the flat prior's points if they serve. The second part is for the moments, which need planes."""
        if is_alone or prior.rule or self._flat is None or (marginal := self._flat.under(prior)) is None:
            return (solution := self.solve(prior)).marginal, solution
        # A proper factor cannot spoil a posterior that is proper without it.
        if not all(factor.traits.is_proper for factor in prior.factors):
            self.check(prior)
        return marginal, functools.partial(_solved, self.profile.estimate, prior)


def _solved(estimate: Estimate, prior: BoundPrior) -> Solution:
    return PosteriorSolver(Profile(estimate, prior.interest)).solve(prior)
