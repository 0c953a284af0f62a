"""The questions of an `Inference`, where the likelihood has latent variables integrated out and so has an error."""

from __future__ import annotations

import dataclasses
from typing import Any, cast

import numpy as np

from rootstar.api import bayesian, likelihoods
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.curve.limits import positions_of
from rootstar.curve.results import ConfidenceSet, TestResult
from rootstar.draws.estimate.curves import BandedCurve
from rootstar.draws.reweighting import TAILS, check_tails, too_far
from rootstar.errors import NotAvailableError, check_level
from rootstar.methods.subject import Subject
from rootstar.models.latent.build import LatentModel
from rootstar.models.latent.sampled import SampledModel
from rootstar.numerics import Array, quietly
from rootstar.posterior.distributions import Integrated
from rootstar.posterior.solve import Solution
from rootstar.priors.bound import BoundPrior
from rootstar.priors.named import Prior
from rootstar.results.posterior import Posterior
from rootstar.results.sensitivity import Comparer
from rootstar.text import digits

# In a likelihood root: an error that would move a 2.5% tail by about 0.8 of a point.
_MOST_ERROR = 0.15
_MOST_POINTS = 1500


class LatentSubject(Subject):
    def errors(self, positions: Array, level: float = 0.95, origin: float | None = None) -> tuple[Array, Array]:
        """How far the profile falls to each position from the estimate, or from `origin`, and a bound on its error."""
        profile = self.profile()
        model = cast(LatentModel | SampledModel, profile.model)
        with quietly():
            fits = profile.at(np.append(profile.centre[0] if origin is None else origin, positions))
            return fits.loglik[0] - fits.loglik[1:], model.errors(model.calculus.natural(fits.theta), level)

    def check_known(self, values: Any, what: str) -> Array:
        """Returns the error of the likelihood root at each value. A rule serves anywhere."""
        return np.zeros(1)


class SampledSubject(LatentSubject):
    """Nothing is extrapolated beyond the points at which the latent variables were sampled."""

    def check_known(self, values: Any, what: str) -> Array:
        positions, values = positions_of(self.interest, values).ravel(), np.ravel(values)
        falls, errors = np.zeros(len(values)), np.full(len(values), np.inf)
        is_finite = np.isfinite(positions)
        falls[is_finite], errors[is_finite] = self.errors(positions[is_finite])
        # Within the usual limits no conclusion turns on it, so no more is asked than at them.
        errors /= np.sqrt(np.maximum(2 * falls, 4))
        if (unknown := ~(errors < _MOST_ERROR)).any():
            raise NotAvailableError(
                f"{what} {digits(values[unknown][0])} lies beyond the draws' support, where the likelihood of "
                f"{self.name} is not extrapolated. Ask nearer the estimate, or for one limit, or for more draws=."
            )
        return errors

    def interval(
        self, level: float = 0.95, method: str = "auto", side: str = "both", continuity: bool = False
    ) -> ConfidenceSet:
        limits = super().interval(level, method, side, continuity)
        ends = np.ravel(limits.pieces)[int(side == "upper") : -1 if side == "lower" else None]
        error = self.check_known(ends, "A limit near").max()
        note = f"Simulation error in the limits: about {error:.2g} standard errors either way."
        return dataclasses.replace(limits, notes=(*limits.notes, note))

    def test(
        self, value: float, method: str = "auto", alternative: str = "two-sided", continuity: bool = False
    ) -> TestResult:
        self.check_known(value, "The value")
        return super().test(value, method, alternative, continuity)

    def scores(self, values: Array, name: str = "auto") -> Array:
        self.check_known(values, "The value")
        return super().scores(values, name)


@likelihoods.likelihood.register(LatentSubject)
def _likelihood(subject: LatentSubject, *options: Any) -> LikelihoodCurve:
    return _IntegratedCurve(likelihoods.likelihood.dispatch(Subject)(subject, *options), subject)


class _IntegratedCurve(BandedCurve):
    def __init__(self, curve: LikelihoodCurve, subject: LatentSubject) -> None:
        vars(self).update(vars(curve))
        self._subject = subject

    def __call__(self, values: Any) -> Any:
        self._subject.check_known(values, "The value")
        return super().__call__(values)

    def interval(self, level: float = 0.95) -> ConfidenceSet:
        limits = super().interval(level)
        self._subject.check_known(limits.pieces, "A limit near")
        return limits

    def error(self, values: Any, level: float = 0.95) -> Any:
        """The half-width of the error band at each value: the integration's error, not the data's."""
        check_level(level)
        self(values)
        errors = self._subject.errors(self._interest.position_of(values), level, self._peak)[1]
        # An adjustment rests on derivatives of the same integrals, whose error is allowed as much again.
        return (errors * (1 if self.kind == "profile" else 2)).reshape(np.shape(values))[()]


@bayesian.comparer.register(SampledSubject)
class _SampledComparer(Comparer):
    def posterior(self, name: Any, prior: Prior, is_alone: bool = False) -> tuple[Posterior, BoundPrior]:
        posterior, density = super().posterior(name, prior, is_alone=True)
        model = cast(SampledModel, self.solver.profile.model)
        natural, positions = cast(Solution, cast(Integrated, posterior.distribution).solution).sample(_MOST_POINTS)
        terms = positions.argsort().argsort()[:, None] < TAILS * len(positions)
        terms = (terms - terms.mean(0)) / len(positions)
        # The surface is bent down out there, so the true share is larger than the one that is seen.
        if (unseen := 3 * model.surface.is_beyond(natural).mean()) > TAILS[0]:
            raise too_far(name, "it puts much of the posterior where there are none. Narrow it, or run a sampler")
        error = float(np.hypot(model.surface.errors(natural, terms.T).max(), posterior.error or 0))
        check_tails(name, error, unseen, "Ask infer for more draws=")
        return dataclasses.replace(posterior, error=error), density
