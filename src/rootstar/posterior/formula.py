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
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.result import Optimum
from rootstar.optimum.solver import maximise
from rootstar.posterior.conditional_modes import Within
from rootstar.posterior.joint import JointPosterior
from rootstar.priors.bound import BoundPrior
from rootstar.theory import roots
from rootstar.theory.orthogonal import divergence_integral

# Nearer the mode than this, the correction is too close to 0/0.
_LEAST_ROOT = 0.03


def log_prior_ratio(prior: BoundPrior, point: Point) -> Array:
    """The log of the prior at the estimate over that at each constrained fit."""
    profile, ratio = point.profile, np.zeros(len(point))
    if prior.rule == "matching":
        ratio = divergence_integral(profile, point.positions, point.fits, power=1)
        prior = dataclasses.replace(prior.without_path(), on_theta=())
    logs = prior.across(np.concatenate([profile.estimate.best.theta, point.fits.theta]))
    if prior.on_interest:
        logs = logs + prior.at(np.concatenate([profile.centre, point.positions]))
    return ratio + logs[: len(profile)] - logs[len(profile) :]


@dataclass(frozen=True, eq=False)
class Formula:
    """A method in the sense of `curve.limits`."""

    prior: BoundPrior

    def _correction(self, point: Point) -> Array:
        profile, ratio = point.profile, log_prior_ratio(self.prior, point)
        side = point.side if profile.interest.circular else None
        return _correction(profile.estimate.information, point.fits, point.root, ratio, side)

    def __call__(self, point: Point) -> Scores:
        return corrected(point, point.root + point.bridged(self._correction), Reason.RSTAR)

    def about_the_mode(self, point: Point) -> tuple[Array, Array]:
        """r* and r* - r, from fits that include the prior where it is informative, as that defeats the formula."""
        prior, model, interest = self.prior, point.profile.model, point.profile.interest
        if not prior.factors or prior.rule or model.bounds is not None or interest.circular:
            return (values := self(point).values), values - point.root
        joint, (start, covariance) = JointPosterior(model, prior.joined()), point.profile.estimate.finite_start
        steps = 0.02 * np.sqrt(np.vecdot(joint.gauges @ np.median(covariance, 0), joint.gauges))
        whole = Within(joint, np.zeros((1, joint.size)), np.eye(joint.size)[None], steps[None])
        free = maximise(whole, start)
        fits = maximise(whole, free.theta, LevelSet(interest, point.positions, covariance))
        root = roots.r(free.loglik, fits.loglik, np.sign(fits.multiplier), 0)
        is_regular = (np.abs(root) > _LEAST_ROOT) & (free.status + fits.status == 0)
        correction = np.where(is_regular, _correction(free.information, fits, root, np.zeros(len(root))), np.nan)
        return root + correction, correction


def _correction(information: Array, fits: Optimum, root: Array, ratio: Array, side: Array | None = None) -> Array:
    log_nuisance = roots.log_nuisance_information(fits.information, fits.gradient)
    sign, log_q = roots.q_bayes(log_det(information), fits.multiplier, log_nuisance, ratio)
    return roots.correction(root, sign if side is None else side, log_q)
