"""The questions of an `Inference`, answered from MCMC output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from rootstar.api import bayesian, likelihoods
from rootstar.api.inference import Inference
from rootstar.curve.inverter import Score
from rootstar.curve.limits import positions_of
from rootstar.curve.results import ALTERNATIVES, ConfidenceSet, TestResult
from rootstar.draws import plots
from rootstar.draws.estimate.curves import RecoveredCurve, Spline, plain_interest
from rootstar.draws.recover import Recovery
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.methods.subject import Subject, method_named
from rootstar.numerics import Array
from rootstar.posterior.distributions import Integrated
from rootstar.priors.named import Prior
from rootstar.results.posterior import Posterior
from rootstar.results.sensitivity import Comparer


def inference_from(recovery: Recovery) -> Inference:
    source = ("the draws alone", "stored log-likelihoods", f"the log-likelihoods of {recovery.units:,} units")
    title = f"{len(recovery.parameters.interest):,} MCMC draws"
    notes = (
        f"The likelihood is recovered from {source[min(recovery.units, 2)]} ({title}).",
        f"Nuisance parameters: {listed(recovery.parameters.nuisance_names) or 'none'}.",
    )
    subject = DrawsSubject(recovery)
    return Inference(_Origin(recovery.prior, title, notes), subject.interest, repr(recovery.name), subject)


def _needs_model(what: str) -> NotAvailableError:
    return NotAvailableError(
        f"{what} needs the model, and draws carry none. Fit it with rs.from_numpyro, rs.from_pymc or rs.fit_likelihood."
    )


@dataclass(frozen=True)
class _Origin:
    """What stands in for a fit."""

    prior: Prior
    title: str
    notes: tuple[str, ...]
    design = None
    misfit = ""
    call = "...  # your draws"

    @property
    def estimate(self) -> NoReturn:
        raise _needs_model("This")


class DrawsSubject(Subject):
    recovery: Recovery

    def __init__(self, recovery: Recovery) -> None:
        vars(self).update(recovery=recovery, interest=plain_interest(recovery.name))

    @property
    def fitted(self) -> NoReturn:  # type: ignore[override]
        raise _needs_model("This")

    def curve(self, kind: str = "profile", nodes: Array | slice | None = None) -> RecoveredCurve:
        profiles, is_positive = self.recovery.profiles, bool(self.recovery.parameters.interest.min() > 0)
        logliks = profiles.profile if kind == "profile" else self._adjusted("The modified profile likelihood")[0]
        nodes = np.isfinite(logliks.sum(0)) if nodes is None else nodes
        return RecoveredCurve(kind, self.name, profiles.scale, profiles.nodes[nodes], logliks[:, nodes], is_positive)

    def _adjusted(self, what: str) -> tuple[Array, Array]:
        profiles, units = self.recovery.profiles, self.recovery.units
        if profiles.modified is not None and profiles.correction is not None:
            return profiles.modified, profiles.correction
        if units > len(self.recovery.parameters.names):
            reason = "it needs a regular maximum of the likelihood among the draws, and there is none"
        elif units > 1:
            reason = f"it needs more independent units than parameters, and there are only {units}"
        else:
            reason = (
                "the posterior, like the total log-likelihood, fixes only the observed likelihood, and this depends on "
                "the sampling model too. Pass log_likelihood= shaped (chain, draw, independent unit)"
            )
        raise NotAvailableError(f'{what} cannot be recovered: {reason}. The "profile" does not need that.')

    def _score(self, method: str, continuity: bool = False) -> tuple[RecoveredCurve, Score, str]:
        method_named(method)
        if continuity or method not in ("auto", "profile", "rstar"):
            raise _needs_model("A continuity correction" if continuity else f"The method {method!r}")
        profiles = self.recovery.profiles
        if method == "profile" or (method == "auto" and profiles.correction is None):
            curve = self.curve()
            return curve, curve.root, "profile"
        correction = self._adjusted("r*")[1]
        known = np.flatnonzero(np.isfinite(correction))
        curve = self.curve("profile", slice(known[0], known[-1] + 1))
        shift = Spline(profiles.scale, profiles.nodes[known], correction[known])
        return curve, lambda values: curve.root(values) + shift(values), "rstar"

    def estimate_and_error(self) -> tuple[float, float | None]:
        return (curve := self.curve()).estimate, curve.standard_error

    def median_unbiased(self) -> float:
        return self.interval(0.5, side="lower").lower

    def null_hypothesis(self) -> tuple[float, str] | None:
        return (0.0, "two-sided") if self.recovery.parameters.interest.min() < 0 else None

    def interval(
        self, level: float = 0.95, method: str = "auto", side: str = "both", continuity: bool = False
    ) -> ConfidenceSet:
        curve, score, used = self._score(method, continuity)
        return curve.limits(score, used, level, side)

    def test(
        self, value: float, method: str = "auto", alternative: str = "two-sided", continuity: bool = False
    ) -> TestResult:
        check_choice("alternative", alternative, ALTERNATIVES)
        _, score, used = self._score(method, continuity)
        if np.ndim(value):
            raise InputError(f"A test takes one number, not {value!r}.")
        (value,) = values = positions_of(self.interest, value).ravel()
        return TestResult(float(value), float(score(values)[0]), alternative, used, name=self.name)

    def scores(self, values: Array, name: str = "auto") -> Array:
        return self._score(name)[1](values)


@likelihoods.likelihood.register(DrawsSubject)
def _likelihood(subject: DrawsSubject, design: None, kind: str, nuisance: Any, prior: Any) -> RecoveredCurve:
    likelihoods.check_options(kind, nuisance, prior)
    if kind not in ("profile", "modified"):
        raise _needs_model(f"The {kind} likelihood")
    return subject.curve(kind)


@likelihoods.nuisance_names.register(DrawsSubject)
def _nuisance_names(subject: DrawsSubject) -> tuple[str, ...]:
    return subject.recovery.parameters.nuisance_names


@likelihoods.plot_diagnostic.register(DrawsSubject)
def _plot_diagnostic(subject: DrawsSubject, nuisance: str | None, ax: Any) -> Any:
    return plots.plot_diagnostic(subject.name, subject.recovery.parameters, subject.recovery.profiles, nuisance, ax)


@bayesian.comparer.register(DrawsSubject)
class _DrawsComparer(Comparer):
    subject: DrawsSubject
    baseline = None

    def posterior(self, name: Any, prior: Prior, is_alone: bool = False) -> tuple[Posterior, Any]:
        if (reweighter := self.subject.recovery.reweighter) is None:
            raise NotAvailableError(
                f"Runs at fixed values give no posterior. Sample {self.subject.name} with the rest."
            )
        interest, marginal = self.subject.interest, reweighter.marginal(name, prior)
        return Posterior(interest, Integrated(interest, marginal), prior, "auto", marginal.tail_error), None
