"""A narrow prior on a curved interest makes a thin shell, which planes cut badly.

So a wide bump stands in for it while the nuisance parameters are integrated out, and is exchanged for it afterwards.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from rootstar.numerics import Array
from rootstar.optimum.profile import Profile
from rootstar.posterior.marginal import Marginal
from rootstar.posterior.piecewise import tabulate
from rootstar.priors.bound import BoundPrior


@dataclass(frozen=True)
class _Bump:
    middle: float
    width: float
    tilt: float
    """It cancels the slope of the likelihood, so that the posterior under the bump stays where the prior is."""

    def __call__(self, positions: Array) -> Array:
        steps = (positions - self.middle) / self.width
        return -(steps**2) / 2 - self.tilt * self.width * steps


def _marks(prior: BoundPrior, spread: float) -> Array:
    return np.ravel([mark + spread * np.array([-1e-9, 1e-9]) for mark in prior.landmarks if np.isfinite(mark)])


def softened(profile: Profile, prior: BoundPrior) -> BoundPrior:
    """The density itself unless its factor along the interest confines the posterior to a fraction of its width."""
    if not prior.on_interest or prior.rule or not profile.is_determined[0]:
        return prior
    centre, spread = float(profile.centre[0]), float(profile.standard_error[0])

    def rough(positions: Array) -> Array:
        return prior.at(positions) - 2 * np.log1p(((positions - centre) / spread) ** 2 / 4)

    edges = np.union1d(centre + spread * np.sinh(np.linspace(-8, 8, 401)), _marks(prior, spread))
    low, middle, high = tabulate(rough, edges, rough(edges)).ppf(np.array([0.001, 0.5, 0.999]))
    if not high - low < 3 * spread or not (fit := profile.at(np.array([middle]))).found[0]:
        return prior
    tilt = float((fit.multiplier * profile.interest.slope(fit.theta, np.array([middle])))[0])
    bump = _Bump(float(middle), float(max(0.5 * spread, (high - low) / 2.5)), tilt)
    return dataclasses.replace(prior, on_interest=(bump,), landmarks=())


def sharpened(marginal: Marginal, soft: BoundPrior, prior: BoundPrior) -> Marginal:
    """From the marginal under the bump to that under the prior."""
    table, grid = marginal.table, marginal.grid

    def function(u: Array) -> Array:
        positions = grid.position(u)
        return table.log_density(u) + prior.at(positions) - soft.at(positions)

    ends = table.ppf(np.array([1e-5, 1 - 1e-5]))
    edges = np.unique(np.union1d(table.edges, grid.locate(_marks(prior, grid.width))).clip(*ends))
    return marginal._replace(table=tabulate(function, edges, function(edges)))
