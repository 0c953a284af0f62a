"""Every question about one function of the parameters. What answers each is imported when it is asked for."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rootstar.curve.results import ConfidenceSet, TestResult
from rootstar.errors import InputError, NotAvailableError, check_level
from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.methods.subject import Subject
from rootstar.optimum.estimate import Estimate
from rootstar.results.comparison import Comparison, compare
from rootstar.text import Readable, bullets, digits

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

    from rootstar.curve.likelihood import LikelihoodCurve
    from rootstar.results.likelihoods import Likelihoods
    from rootstar.results.posterior import Posterior
    from rootstar.results.sensitivity import Sensitivity
    from rootstar.results.sweep import Sweep
    from rootstar.study.coverage import Coverage
    from rootstar.study.power import Power


class Fitted(Protocol):
    """What an inference needs of its fit."""

    @property
    def estimate(self) -> Estimate: ...
    @property
    def design(self) -> Design | None: ...
    @property
    def call(self) -> str: ...
    @property
    def prior(self) -> Any: ...
    @property
    def title(self) -> str: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def misfit(self) -> str: ...


@dataclass(frozen=True, eq=False, repr=False)
class Inference(Readable):
    """Limits, tests, likelihoods, posteriors and coverage for one interest. `Fit.infer` makes it."""

    fit: Fitted
    interest: Interest
    asked: str = "interest"
    """How the interest was written, for a report."""
    given: Subject | None = None
    """What answers the questions, where the likelihood is known only through simulation."""

    @functools.cached_property
    def subject(self) -> Subject:
        return self.given or Subject(self.fit.estimate, self.interest)

    @property
    def prior(self) -> Any:
        """The model's own, or the one that the draws were made under. Its `replace` swaps some of its parts."""
        return self.fit.prior

    @property
    def nuisance(self) -> tuple[str, ...]:
        """The other parameters, which are maximised out."""
        from rootstar.api.likelihoods import nuisance_names

        return nuisance_names(self.subject)

    @property
    def name(self) -> str:
        return self.interest.name

    def estimate_and_error(self) -> tuple[float | None, float | None]:
        """The estimate and its standard error, each None if it does not exist."""
        return self.subject.estimate_and_error()

    @property
    def estimate(self) -> float:
        """The maximum likelihood estimate, which is infinite under separation."""
        if (value := self.estimate_and_error()[0]) is None:
            raise NotAvailableError(
                f"{self.name} has no estimate: a whole range of values fits the data equally well (separation). "
                "Use interval() for the values that the data allow."
            )
        return value

    @property
    def median_unbiased(self) -> float:
        """The value at which the default's one-sided p-value is a half. It lies inside every two-sided set."""
        value = self.subject.median_unbiased()
        return self.estimate if value is None else value

    @property
    def standard_error(self) -> float:
        """By the delta method; in a normal model, that of least squares or REML. It is infinite if the estimate is."""
        error = self.estimate_and_error()[1]
        return np.inf if error is None else error

    def interval(
        self, level: float = 0.95, method: str = "auto", side: str = "both", *, continuity: bool = False
    ) -> ConfidenceSet:
        """The confidence set.

        Args:
            level: The coverage. Two-sided limits leave half the rest in each tail.
            method: `"auto"`, `"wald"`, `"profile"`, `"rstar"`, `"lugannani_rice"` or `"calibrated"`.
            side: `"both"`, or `"lower"` or `"upper"` for one limit.
            continuity: For counts, approximate the exact conservative limits instead of the mid-p ones.
        """
        return self.subject.interval(level, method, side, continuity)

    def test(
        self, value: float, method: str = "auto", alternative: str = "two-sided", *, continuity: bool = False
    ) -> TestResult:
        """Test that the interest equals `value`. `"greater"` is the alternative that the true value exceeds it."""
        return self.subject.test(value, method, alternative, continuity)

    def null_hypothesis(self) -> tuple[float, str] | None:
        """The value that means no effect, where there is an evident one, and the alternative to test it against.

        It is 0 for a coefficient, a contrast or a variance, and 1 for the exponential of a coefficient.
        """
        return self.subject.null_hypothesis()

    def compare(
        self,
        methods: Sequence[str] = ("wald", "profile", "rstar"),
        level: float = 0.95,
        side: str = "both",
        value: float | None = None,
        *,
        continuity: bool = False,
    ) -> Comparison:
        """Several methods beside the default, with tests of `value` and a sentence on which limits to report."""
        names = [methods] if isinstance(methods, str) else methods
        fit = self.fit
        return compare(self.subject, fit.title, fit.notes, names, level, side, value, continuity, fit.misfit)

    def pvalue_function(self, values: Any, method: str = "auto") -> pd.DataFrame:
        """For each value, the `statistic` and the `pvalue` against "less", which falls from 1 to 0."""
        from rootstar.api.frequentist import pvalue_function

        return pvalue_function(self.subject, np.asarray(values, dtype=float).ravel(), method)

    def plot(self, methods: Sequence[str] = ("wald", "profile", "auto"), level: float = 0.95, ax: Any = None) -> Any:
        """Draw each method's two-sided p-value against the value tested. Returns the matplotlib Axes."""
        from rootstar.results.pvalue_plots import plot_pvalues

        return plot_pvalues(self.subject, methods, level, ax)

    def adjustments(self, values: Any) -> pd.DataFrame:
        """For each value, `r`, `q` and `rstar`, and the `nuisance` and `information` parts of r* - r."""
        from rootstar.api.frequentist import adjustments

        return adjustments(self.subject, np.asarray(values, dtype=float).ravel())

    def likelihood(self, kind: str = "profile", *, nuisance: Any = None, prior: Any = None) -> LikelihoodCurve:
        """A log-likelihood for the interest alone.

        Args:
            kind: `"profile"`; `"modified"`; `"cox_reid"`, in its 1993 form, which needs no orthogonal parameters; or
                `"integrated"`, the marginal posterior over the interest's own prior.
            nuisance: Makes `"cox_reid"` the bare formula in these nuisance parameters: `"own"` for the model's, a
                list of expressions, or a function of `p` that returns them.
            prior: For `"integrated"`: as for `posterior`, flat by default; or `"orthogonal"`, flat in coefficients
                that are orthogonal to the standard deviation of a random intercept.
        """
        from rootstar.api.likelihoods import likelihood

        return likelihood(self.subject, self.fit.design, kind, nuisance, prior)

    def likelihoods(
        self,
        kinds: Sequence[str] | Mapping[str, LikelihoodCurve] = ("profile", "modified", "cox_reid"),
        level: float = 0.95,
    ) -> Likelihoods:
        """Several likelihoods, to print, tabulate or overlay with `.plot()`. `kinds` may map labels to curves."""
        from rootstar.results.likelihoods import Likelihoods

        check_level(level)
        if not kinds or isinstance(kinds, str):
            raise InputError('Give a list of kinds, such as ["profile", "modified"].')
        curves = dict(kinds) if isinstance(kinds, Mapping) else {kind: self.likelihood(kind) for kind in kinds}
        return Likelihoods(curves, level)

    def plot_diagnostic(self, nuisance: str | None = None, ax: Any = None) -> Any:
        """From MCMC draws: a nuisance parameter against the interest, by default the one that moves most with it.

        A conditional mean or spread that moves shows a lack of orthogonality. Returns the matplotlib Axes.
        """
        from rootstar.api.likelihoods import plot_diagnostic

        return plot_diagnostic(self.subject, nuisance, ax)

    def posterior(self, prior: Any = "flat", method: str = "auto") -> Posterior:
        """The marginal posterior of the interest. An improper one is refused.

        Args:
            prior: `"flat"` in the parameters as they are named, `"jeffreys"`, `"matching"`, a dict of SciPy
                distributions by parameter name, a function of `p` that returns a log density, one of `rs.priors`,
                or a list of these to multiply.
            method: `"auto"` integrates until each 2.5% tail is right to 0.15 of a point. `"rstar"` is Reid and Sun's
                formula, which holds only where the prior is smooth and weak beside the data.
        """
        from rootstar.api import bayesian

        return bayesian.posterior(self.subject, self.fit.design, prior, method)

    def sensitivity(
        self,
        priors: Mapping[Any, Any] | Sequence[Any] | None = None,
        level: float = 0.95,
        value: float | None = None,
        *,
        coverage: bool = False,
        replicates: int = 10_000,
        rng: Any = 0,
        skip_improper: bool = False,
    ) -> Sensitivity:
        """The true posterior under each prior, beside the frequentist limits.

        Args:
            priors: A name for each prior, as in `{"flat": "flat", "sceptical": {"dose": stats.norm(0, 1)}}`, or a list.
                By default the model's own, if it has one, then flat, Jeffreys' and matching.
            level: Of the limits.
            value: The table gives the probability of exceeding this. It is 0 for a coefficient unless given.
            coverage: Whether to add how often each row's limits hold the true value, at the fitted parameters.
            replicates: For the coverage.
            rng: For the coverage.
            skip_improper: Leave the row of an improper posterior empty, with a note, instead of raising.
        """
        from rootstar.api import bayesian

        omit = bayesian.left_out if priors is None and self.fit.prior is not None else None
        priors = self._usual_priors() if priors is None else priors
        return bayesian.sensitivity(
            self.subject, self.fit.design, priors, level, value, coverage, replicates, rng, skip_improper, omit
        )

    def sweep(
        self, prior: Callable[[float], Any], values: Any, level: float = 0.95, value: float | None = None
    ) -> Sweep:
        """Follow a prior along a hyperparameter, and find the tipping point at which a limit passes through `value`.

        Args:
            prior: From the hyperparameter to a prior, as in `lambda sd: {"dose": stats.norm(0, sd)}`.
            values: Of the hyperparameter. Tipping points are found between them.
            level: Of the limits.
            value: The conclusion is whether the limits exclude this. It is 0 for a coefficient unless given.
        """
        from rootstar.api import bayesian

        return bayesian.sweep(self.subject, self.fit.design, prior, values, level, value)

    def prior_ratios(self, priors: Mapping[Any, Any] | Sequence[Any], values: Any) -> pd.DataFrame:
        """For each value and prior, the log of the prior at the estimate over that at the constrained fit.

        Two priors' r* differ by the difference between their ratios, divided by r.
        """
        from rootstar.results.sensitivity import log_ratios

        named = self._named(priors)
        return self.subject.answer(lambda profile: log_ratios(profile, named, values))

    def _usual_priors(self, names: Sequence[str] = ("flat", "jeffreys", "matching")) -> dict[str, Any]:
        return ({} if self.fit.prior is None else {"own": self.fit.prior}) | {name: name for name in names}

    def _named(self, priors: Any) -> dict[Any, Any]:
        from rootstar.api import bayesian

        return bayesian.named_priors(self.subject, self.fit.design, priors)

    def coverage(
        self,
        methods: str | Sequence[str] = ("wald", "profile", "auto"),
        priors: Mapping[str, Any] | Sequence[str] | None = None,
        posterior_method: str = "auto",
        replicates: int = 10_000,
        at: Any = None,
        level: float = 0.95,
        rng: Any = 0,
        executor: Executor | None = None,
        *,
        values: Any = None,
        side: str = "both",
        exact: bool = True,
    ) -> Coverage:
        """How often limits hold the true value on this design, and on which side they miss it.

        Args:
            methods: Any that `interval` takes.
            priors: A name for each prior, as in `{"flat": "flat", "sceptical": {"dose": stats.norm(0, 1)}}`.
            posterior_method: `"auto"` judges the true posterior, and `"rstar"` Reid and Sun's formula.
            replicates: How many data sets to simulate at each true value.
            at: The true parameters as a dict; those left out keep their estimates. Lists as its values, or a list of
                dicts, or a data frame, make a grid.
            level: Of the limits.
            rng: A seed or a NumPy generator. The table depends on this, and not on the workers.
            executor: Any `concurrent.futures` executor. Without one, a long study uses this machine's cores.
            values: True values of the interest, instead of `at`. The other parameters take their best fit at each.
            side: `"both"`, or `"lower"` or `"upper"` for one limit.
            exact: Enumerate every outcome instead, if there are no more of them than `replicates`.
        """
        from rootstar.api.auditing import coverage

        named = self._named(priors) if priors else {}
        return coverage(
            self.subject, methods, named, posterior_method, replicates, at, level, rng, executor, values, side, exact
        )

    def power(
        self,
        value: float | None = None,
        methods: str | Sequence[str] = "auto",
        replicates: int = 10_000,
        at: Any = None,
        level: float = 0.95,
        rng: Any = 0,
        executor: Executor | None = None,
        *,
        values: Any = None,
        alternative: str | None = None,
        exact: bool = True,
    ) -> Power:
        """How often the test of `value`, by default that of no effect, rejects it at the rate 1 - `level`.

        `alternative` is as for `test`, and the rest as for `coverage`.
        """
        from rootstar.api.auditing import power

        options = {"replicates": replicates, "at": at, "level": level, "rng": rng, "executor": executor}
        return power(self.subject, value, methods, alternative, values=values, exact=exact, **options)

    def report(
        self,
        path: str | os.PathLike[str],
        priors: Any = None,
        level: float = 0.95,
        value: float | None = None,
        replicates: int | None = None,
        rng: Any = 0,
        *,
        command: str | None = None,
    ) -> None:
        """As `Fit.report`, for this one interest."""
        from rootstar.api.report import Request, write_report

        write_report(self.fit, [self], path, Request(priors, level, value, replicates, rng), command)

    def __str__(self) -> str:
        value = "not determined"
        try:
            estimate, error = self.estimate_and_error()
            value = value if estimate is None else digits(estimate)
            value += "" if error is None else f" (standard error {digits(error)})"
            limits = str(self.interval())
        except NotAvailableError as refusal:
            limits = f"No 95% limits.{bullets([str(refusal)])}"
        return f"{self.name}: {value}{bullets(self.fit.notes)}\n{limits}"
