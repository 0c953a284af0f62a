"""What `from_draws` returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, cast

import numpy as np

from rootstar.curve.inverter import Score
from rootstar.curve.results import ALTERNATIVES, ConfidenceSet, TestResult
from rootstar.draws.estimate.curves import RecoveredCurve, Spline
from rootstar.draws.plots import plot_diagnostic
from rootstar.draws.recover import Recovery
from rootstar.draws.reweighting import Reweighter
from rootstar.errors import InputError, NotAvailableError, check_choice, check_level, listed
from rootstar.interest.base import Interest, Linear
from rootstar.interest.scale import Scale
from rootstar.methods.subject import Subject
from rootstar.numerics import Array, quietly
from rootstar.posterior.distributions import Integrated
from rootstar.priors.libraries import is_distribution
from rootstar.priors.named import Prior, read_prior
from rootstar.results.posterior import Posterior
from rootstar.results.sensitivity import Comparer, Sensitivity, compare_priors
from rootstar.results.sweep import Sweep, sweep_priors
from rootstar.text import Readable, bullets, digits

KINDS = ("profile", "modified")
METHODS = ("auto", "profile", "rstar")
_ONE_STANDARD_ERROR = 0.6827


class DrawsInference(Readable):
    """Limits, tests and posteriors for one quantity, recovered from MCMC output."""

    def __init__(self, recovery: Recovery) -> None:
        self._name, self._parameters, self._profiles, self._units, self._reweighter = recovery

    @property
    def name(self) -> str:
        return self._name

    @property
    def nuisance(self) -> tuple[str, ...]:
        """The parameters that were maximised out."""
        return self._parameters.nuisance_names

    @property
    def estimate(self) -> float:
        """The maximum likelihood estimate."""
        return self.likelihood().estimate

    def likelihood(self, kind: str = "profile") -> RecoveredCurve:
        """The "profile" or "modified" profile log-likelihood, with its error band."""
        check_choice("kind of likelihood", kind, KINDS)
        logliks = self._profiles.profile if kind == "profile" else self._adjusted("The modified profile likelihood")[0]
        return self._curve(kind, logliks, np.isfinite(logliks.sum(0)))

    def _curve(self, kind: str, logliks: Array, nodes: Array | slice) -> RecoveredCurve:
        scale, is_positive = self._profiles.scale, bool(self._parameters.interest.min() > 0)
        return RecoveredCurve(kind, self._name, scale, self._profiles.nodes[nodes], logliks[:, nodes], is_positive)

    def _adjusted(self, what: str) -> tuple[Array, Array]:
        modified, correction = self._profiles.modified, self._profiles.correction
        if modified is not None and correction is not None:
            return modified, correction
        if self._units > len(self._parameters.names):
            reason = "it needs a regular maximum of the likelihood among the draws, and there is none"
        elif self._units > 1:
            reason = f"it needs more independent units than parameters, and there are only {self._units}"
        else:
            reason = (
                "the posterior, like the total log-likelihood, fixes only the observed likelihood, and this depends on "
                "the sampling model too. Pass log_likelihood= shaped (chain, draw, independent unit)"
            )
        raise NotAvailableError(f'{what} cannot be recovered: {reason}. The "profile" does not need that.')

    def _score(self, method: str) -> tuple[RecoveredCurve, Score, str]:
        check_choice("method", method, METHODS)
        if method == "profile" or (method == "auto" and self._profiles.correction is None):
            curve = self.likelihood()
            return curve, curve.root, "profile"
        correction = self._adjusted("r*")[1]
        known = np.flatnonzero(np.isfinite(correction))
        curve = self._curve("profile", self._profiles.profile, slice(known[0], known[-1] + 1))
        shift = Spline(self._profiles.scale, self._profiles.nodes[known], correction[known])
        return curve, lambda values: curve.root(values) + shift(values), "rstar"

    def interval(self, level: float = 0.95, method: str = "auto", side: str = "both") -> ConfidenceSet:
        """Confidence limits. "auto" is "rstar" when log-likelihoods are stored unit by unit, and else "profile"."""
        curve, score, used = self._score(method)
        return curve.limits(score, used, level, side)

    def test(self, value: float, method: str = "auto", alternative: str = "two-sided") -> TestResult:
        """Test one value of the interest. "greater" is the alternative that the true value exceeds it."""
        check_choice("alternative", alternative, ALTERNATIVES)
        _, score, used = self._score(method)
        try:
            value = float(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"A test takes one number, not {value!r}.") from None
        return TestResult(value, float(score(np.array([value]))[0]), alternative, used, name=self._name)

    @property
    def prior(self) -> Prior:
        """The one that the draws were made under. Its `replace` swaps some of its parts."""
        return self._sampled().own

    def _sampled(self) -> Reweighter:
        if self._reweighter is None:
            raise NotAvailableError(f"Runs at fixed values give no posterior. Sample {self._name} with the rest.")
        return self._reweighter

    def _comparer(self, level: float, value: float | None) -> _DrawsComparer:
        check_level(level)
        return _DrawsComparer(_DrawsSubject(self, self._parameters.interest), self._sampled(), level, value)

    def posterior(self, prior: Any = "flat") -> Posterior:
        """The marginal posterior under another prior, with tails right to 0.5 of a point, or else a refusal."""
        with quietly():
            return self._comparer(0.95, None).posterior(str(prior := read_prior(prior)), prior)[0]

    def sensitivity(
        self, priors: Mapping[Any, Any] | Sequence[Any] | None = None, level: float = 0.95, value: float | None = None
    ) -> Sensitivity:
        """As `Inference.sensitivity`. By default the priors are the draws' own and, if they reach it, the flat one."""
        given = {"own": self.prior, "flat": "flat"} if priors is None else priors
        if not isinstance(given, Mapping):
            given = {str(read_prior(prior)): prior for prior in (given if isinstance(given, list | tuple) else [given])}
        if not given or any(map(is_distribution, given.values())):
            raise InputError("Give a name for each prior, as in {'mine': {'effect': distribution}}.")
        named = {name: read_prior(prior) for name, prior in given.items()}
        with quietly():
            return compare_priors(
                self._comparer(level, value), named, False, (lambda _, error: str(error)) if priors is None else None
            )

    def sweep(
        self, prior: Callable[[float], Any], values: Any, level: float = 0.95, value: float | None = None
    ) -> Sweep:
        """As `Inference.sweep`."""
        if not callable(prior):
            raise InputError('A sweep takes a function that makes a prior, as in lambda sd: {"x": stats.norm(0, sd)}.')
        label = next(iter(inspect.signature(prior).parameters), "hyperparameter")
        with quietly():
            return sweep_priors(self._comparer(level, value), lambda number: read_prior(prior(number)), values, label)

    def plot_diagnostic(self, nuisance: str | None = None, ax: Any = None) -> Any:
        """A nuisance parameter against the interest, with its conditional mean and spread. Returns the Axes.

        A mean that moves with the interest shows a lack of orthogonality. The default is the one that moves most.
        """
        if not self.nuisance:
            raise NotAvailableError("There are no nuisance parameters to plot.")
        if nuisance is not None:
            check_choice("nuisance parameter", nuisance, self.nuisance)
        return plot_diagnostic(self._name, self._parameters, self._profiles, nuisance, ax)

    def __str__(self) -> str:
        source = ("the draws alone", "stored log-likelihoods", f"the log-likelihoods of {self._units:,} units")
        count = len(self._parameters.interest)
        lines = [
            f"Likelihood for {self._name}, from {source[min(self._units, 2)]} ({count:,} draws)",
            f"Nuisance parameters: {listed(self.nuisance) or 'none'}",
        ]
        try:
            lines.append(f"Estimate: {digits(self.estimate)}")
            for method in ("profile", "rstar")[: 1 + (self._profiles.correction is not None)]:
                lines.append(str(self.interval(method=method)))
        except NotAvailableError as refusal:
            lines[-1] += bullets([str(refusal)])
        return "\n".join(lines)


class _DrawsSubject:
    """What a table of priors asks of a `Subject`, answered from the draws."""

    def __init__(self, inference: DrawsInference, values: Array) -> None:
        self._inference, self._is_signed = inference, values.min() < 0
        self.name, self.interval, self.test = inference.name, inference.interval, inference.test
        self.interest = Interest(inference.name, Scale(), Linear(np.ones(1), 0.0))

    def null_hypothesis(self) -> tuple[float, str] | None:
        return (0.0, "two-sided") if self._is_signed else None

    def estimate_and_error(self) -> tuple[float | None, float | None]:
        try:
            limits = self._inference.interval(_ONE_STANDARD_ERROR, "profile")
            return self._inference.estimate, (limits.upper - limits.lower) / 2
        except NotAvailableError:
            return None, None

    def scores(self, values: Array) -> Array:
        curve, score, _ = self._inference._score("auto")
        return np.where(values == (inside := np.clip(values, *curve.support)), score(inside), np.nan)

    def profile(self) -> NoReturn:
        raise NotAvailableError('Prior ratios need a model, and draws carry none. Plot the "forest" or the "survivor".')


class _DrawsComparer(Comparer):
    baseline = None

    def __init__(self, subject: _DrawsSubject, reweighter: Reweighter, level: float, value: float | None) -> None:
        super().__init__(cast(Subject, subject), level, value)
        self._reweighter = reweighter

    def posterior(self, name: Any, prior: Prior) -> tuple[Posterior, Any]:
        interest, marginal = self.subject.interest, self._reweighter.marginal(name, prior)
        return Posterior(interest, Integrated(interest, marginal), prior, "auto", marginal.tail_error), None
