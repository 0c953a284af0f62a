"""What `from_draws` returns."""

from __future__ import annotations

from typing import Any

import numpy as np

from rootstar.curve.inverter import Score
from rootstar.curve.results import ALTERNATIVES, ConfidenceSet, TestResult
from rootstar.draws.estimate.curves import Profiles, RecoveredCurve, Spline
from rootstar.draws.plots import plot_diagnostic
from rootstar.draws.screen.variables import ParameterDraws
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.numerics import Array
from rootstar.text import Readable, bullets, digits

KINDS = ("profile", "modified")
METHODS = ("auto", "profile", "rstar")


class DrawsInference(Readable):
    """Likelihood inference for one quantity, recovered from MCMC output."""

    def __init__(self, name: str, parameters: ParameterDraws, logliks: Profiles, units: int) -> None:
        """`units` is how many log-likelihoods were stored with each draw."""
        self._name, self._parameters, self._profiles, self._units = name, parameters, logliks, units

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
