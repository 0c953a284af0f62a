"""Fast approximations to a batch of posterior tail areas. None is trusted until it has been checked."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rootstar.curve.point import Point
from rootstar.model.likelihood import Likelihood, Numerics
from rootstar.numerics import Array
from rootstar.numerics.linalg import log_det
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.solver import maximise
from rootstar.posterior.formula import Formula
from rootstar.posterior.target import Target
from rootstar.priors.density import Binder
from rootstar.priors.named import Prior
from rootstar.theory import roots

# Nearer the mode than this, the correction is too close to 0/0.
_LEAST_ROOT = 0.03


def formula_scores(point: Point, prior: Prior) -> tuple[Array, Array]:
    """Reid and Sun's r*, and its correction to r. An informative prior defeats it unless the fits include the prior."""
    model, density = point.profile.model, Binder(point.profile)(prior)
    if density.factors and not density.rule and model.bounds is None and not point.profile.interest.circular:
        return _about_the_mode(point, Target(model, density.joined()))
    values = Formula(density)(point).values
    return values, values - point.root


@dataclass(frozen=True, eq=False)
class _Joint(Likelihood):
    """The likelihood times the prior."""

    target: Target
    steps: Array
    numerics = Numerics(tolerance=1e-3)

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        return self.target.derivatives(theta, np.broadcast_to(self.steps, theta.shape))

    def loglik(self, theta: Array) -> Array:
        return self.target.model.loglik(theta) + self.target.log_prior(theta)

    def take(self, rows: Array) -> _Joint:
        return replace(self, target=self.target.take(rows))


def _about_the_mode(point: Point, target: Target) -> tuple[Array, Array]:
    start, covariance = point.profile.estimate.finite_start
    errors = np.sqrt(np.vecdot(target.gauges @ np.median(covariance, 0), target.gauges))
    joint, interest = _Joint(target, 0.02 * errors), point.profile.interest
    free = maximise(joint, start)
    constrained = maximise(joint, free.theta, LevelSet(interest, point.positions, covariance))
    root = roots.r(free.loglik, constrained.loglik, np.sign(constrained.multiplier), 0)
    log_nuisance = roots.log_nuisance_information(constrained.information, constrained.gradient)
    sign, log_q = roots.q_bayes(log_det(free.information), constrained.multiplier, log_nuisance, np.zeros(len(root)))
    is_regular = (np.abs(root) > _LEAST_ROOT) & (free.status + constrained.status == 0)
    correction = np.where(is_regular, roots.correction(root, sign, log_q), np.nan)
    return root + correction, correction
