"""The fits with and without a hypothesis of several constraints, for one data set or a batch."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from rootstar.interest.joint import Hypothesis, Joint
from rootstar.methods.conditional import given_strata, strata_beside
from rootstar.model.base import Model
from rootstar.model.transformed import Transformed
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, times
from rootstar.optimum.estimate import Estimate, estimate, with_mode
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.solver import maximise

_STRIDES = 12


def alternative(fitted: Estimate, hypothesis: Hypothesis) -> Estimate:
    """The estimate in the model that the hypothesis is tested against."""
    if hypothesis.maintained is None:
        return fitted
    model, (matrix, shift) = fitted.model, hypothesis.maintained
    # A coordinate that has a bound is a column of the matrix by itself.
    kept = np.abs(matrix).argmax(0)
    part = Transformed(model, matrix, shift, model.bounds and (model.bounds[0][kept], model.bounds[1][kept]))
    return estimate(part, (fitted.finite_start[0] - shift) @ matrix)


def is_beside_strata(fitted: Estimate, hypothesis: Hypothesis) -> bool:
    """Whether the model has many small strata, and the hypothesis is not about them."""
    return all(strata_beside(Profile(fitted, interest)) for interest in hypothesis.joint.interests)


@dataclass(frozen=True, eq=False)
class JointFits:
    hypothesis: Hypothesis
    estimate: Estimate
    constrained: Optimum

    @staticmethod
    def of(fitted: Estimate, hypothesis: Hypothesis) -> JointFits:
        fits = _constrained(fitted, hypothesis)
        if (is_beaten := fits.loglik > fitted.best.loglik + 1e-6).any():
            fitted = with_mode(fitted, np.where(is_beaten[:, None], fits.theta, fitted.best.theta))
        return JointFits(hypothesis, fitted, fits)

    def __len__(self) -> int:
        return len(self.constrained)

    def given_totals(self) -> JointFits:
        """With many small strata, the fits of the likelihood given their totals, as for one interest."""
        if not is_beside_strata(self.estimate, self.hypothesis):
            return self
        parts = [given_strata(Profile(self.estimate, interest)) for interest in self.hypothesis.joint.interests]
        profiles = [part for part in parts if part is not None]
        joint = Joint(tuple(profile.interest for profile in profiles))
        return JointFits.of(profiles[0].estimate, dataclasses.replace(self.hypothesis, joint=joint))

    def take(self, rows: Array) -> JointFits:
        return JointFits(self.hypothesis, self.estimate.take(rows), self.constrained.take(rows))

    @property
    def model(self) -> Model:
        return self.estimate.model

    @property
    def w(self) -> Array:
        """Twice the log of the likelihood ratio: NaN where a fit failed."""
        return 2 * np.maximum(self.estimate.best.loglik - self.constrained.loglik, 0)

    @property
    def is_determined(self) -> Array:
        """Whether the data pin down what is tested, as they may although other parameters are infinite."""
        if (recession := self.estimate.recession) is None:
            return np.ones(len(self), bool)
        gradients = self.hypothesis.equations(self.estimate.best.theta)[1]
        lost = np.vecdot(gradients, times(recession[:, None], gradients)) > 1e-8 * np.vecdot(gradients, gradients)
        return ~lost.any(1)

    @property
    def on_boundary(self) -> Array:
        return self.estimate.best.on_boundary | self.constrained.on_boundary


def _constrained(fitted: Estimate, hypothesis: Hypothesis) -> Optimum:
    model, (start, metric) = fitted.model, fitted.finite_start
    targets = np.tile(hypothesis.positions, (len(fitted), 1))

    def solve(rows: Array, theta: Array, positions: Array) -> Optimum:
        return maximise(model.take(rows), theta, LevelSet(hypothesis.joint, positions, rows_of(metric, rows)))

    fits = maximise(model, start, LevelSet(hypothesis.joint, targets, metric))
    # Constraints cannot make a finite estimate infinite, so such a fit has only strayed onto a plateau.
    has_strayed = (fits.status == Status.INFINITE) & ~fitted.is_infinite
    if (rows := np.flatnonzero(fitted.best.found & (has_strayed | ~fits.found))).size:
        # One leap may land where the data are impossible, so the constraints are moved there by stages.
        theta = start[rows]
        origins = np.column_stack([interest.position(theta) for interest in hypothesis.joint.interests])
        for share in np.linspace(0, 1, _STRIDES + 1)[1:]:
            reached = solve(rows, theta, (1 - share) * origins + share * targets[rows])
            theta = np.where(reached.found[:, None], reached.theta, theta)
        fits.improve(rows, reached)
    if (rows := np.flatnonzero(fitted.best.found & ~fits.found)).size:
        # At an estimate that pins the end of the support, no stage is short enough.
        fits.improve(rows, solve(rows, model.take(rows).start(), targets[rows]))
    # A hypothesis can move the fit far, into the reach of a mode that the estimate never saw. A model with bounds has
    # its other modes on them, and knows which of those matter to a constrained fit.
    others = model.restarts(np.where(fits.found[:, None], fits.theta, start), model.bounds is not None)
    for other in [*others, *(np.where(rival.found[:, None], rival.theta, np.nan) for rival in fitted.rivals)]:
        if (rows := np.flatnonzero(np.isfinite(other).all(1))).size:
            fits.improve(rows, solve(rows, other[rows], targets[rows]))
    return fits
