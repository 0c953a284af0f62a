"""Reid and Sun's formula: r* with the Bayesian q, whose tail area approximates the posterior survivor function."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.scores import corrected
from rootstar.numerics import Array
from rootstar.numerics.linalg import log_det
from rootstar.priors.density import Density
from rootstar.theory import roots
from rootstar.theory.orthogonal import divergence_integral


def log_prior_ratio(density: Density, point: Point) -> Array:
    """The log of the prior at the estimate over that at each constrained fit."""
    profile, ratio = point.profile, np.zeros(len(point))
    if density.rule == "matching":
        ratio = divergence_integral(profile, point.positions, point.fits, power=1)
        density = dataclasses.replace(density.without_path(), fields=())
    logs = density.across(np.concatenate([profile.estimate.best.theta, point.fits.theta]))
    if density.along:
        logs = logs + density.at(np.concatenate([profile.centre, point.positions]))
    return ratio + logs[: len(profile)] - logs[len(profile) :]


@dataclass(frozen=True, eq=False)
class Formula:
    """A method in the sense of `curve.limits`."""

    density: Density

    def _correction(self, point: Point) -> Array:
        fits, log_information = point.fits, log_det(point.profile.estimate.information)
        ratio = log_prior_ratio(self.density, point)
        sign, log_q = roots.q_bayes(log_information, fits.multiplier, point.log_nuisance, ratio)
        return roots.correction(point.root, point.side if point.profile.interest.circular else sign, log_q)

    def __call__(self, point: Point) -> Scores:
        return corrected(point, point.root + point.bridged(self._correction), Reason.RSTAR)
