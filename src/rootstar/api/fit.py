"""A fitted model."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.inference import Inference
from rootstar.api.tables import each_named, exponential
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.interest.base import Interest
from rootstar.interest.build import build_interest
from rootstar.methods.subject import Subject
from rootstar.model.base import Model
from rootstar.model.parameters import Role
from rootstar.numerics import quietly
from rootstar.optimum.checked import checked_estimate
from rootstar.optimum.estimate import Estimate
from rootstar.questions.arithmetic import Target
from rootstar.results.summary import Summary, summarise
from rootstar.text import Field, Tabular

if TYPE_CHECKING:
    import pandas as pd

    from rootstar.api.joint import Anova, JointTest
    from rootstar.formula.design import Design
    from rootstar.interest.joint import Hypothesis
    from rootstar.results.checks import Checks


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Tabular):
    """A model at its maximum likelihood. `infer` asks about any one function of its parameters."""

    estimate: Estimate
    design: Design | None = None
    data_notes: tuple[str, ...] = ()
    call: str = "...  # your model"
    """How it was made, for a report."""
    prior: Any = None
    """The model's own prior, if it came from NumPyro or PyMC."""
    source: Fit | None = None
    """The user's own fit, if this one has further parameters for some interest."""

    @staticmethod
    def of(model: Model, design: Design | None = None, notes: tuple[str, ...] = (), call: str = call) -> Fit:
        return Fit(checked_estimate(model), design, notes, call)

    @property
    def model(self) -> Model:
        return self.estimate.model

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return self.model.parameters.names

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.model.nobs

    @property
    def loglik(self) -> float:
        """The maximum of the log-likelihood."""
        return float(self.estimate.best.loglik[0]) + self.model.loglik_constant()

    @property
    def aic(self) -> float:
        """Akaike's criterion, which counts every parameter that the data identify. Lower is better."""
        return 2 * (self.estimate.best.theta.shape[1] - self.loglik)

    @property
    def params(self) -> dict[str, float]:
        """The estimates, which may be infinite. A parameter that the data do not determine is left out."""
        return dict(self._estimates)

    @functools.cached_property
    def _estimates(self) -> dict[str, float]:
        parameters = self.model.parameters
        if parameters.aliases is None and not self.estimate.is_infinite[0]:
            return dict(zip(self.names, parameters.natural(self.estimate.best.theta[0]).tolist()))
        estimates = {subject.name: subject.estimate_and_error()[0] for subject in self._identified()}
        return {name: value for name, value in estimates.items() if value is not None}

    def _identified(self) -> Iterator[Subject]:
        """Each parameter that is not aliased."""
        for name in self.names:
            with contextlib.suppress(NotAvailableError):
                yield self.infer(name).subject

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know: dropped rows, the kind of weights, anything unusual about the estimate."""
        notes, best = list(dict.fromkeys([*self.data_notes, *self.model.notes])), self.estimate.best
        infinite = [name for name, value in self._estimates.items() if np.isinf(value)]
        has_events = self.model.is_discrete or self.model.lattice is not None
        if infinite and self.estimate.is_infinite[0]:
            notes.append(
                f"Separation, or a lack of events, makes the estimate infinite for {listed(infinite)}."
                if has_events
                else "The likelihood is bounded, but highest in a limit, as when a curve shows no plateau. "
                f"The estimate is infinite for {listed(infinite)}."
            )
        if missing := [name for name in self.names if name not in self._estimates]:
            limit = "separation" if has_events else "the best fit is a limit"
            cause = limit if self.model.parameters.aliases is None else "aliased"
            notes.append(f"The data do not determine {listed(missing)} ({cause}).")
        if best.on_boundary[0]:
            notes.append("The estimate is on the boundary of the parameter space.")
        if self.estimate.rivals:
            drop = best.loglik[0] - self.estimate.rivals[0].loglik[0]
            notes.append(f"The likelihood has another mode, {drop:.2g} log-likelihood units below the highest.")
        return tuple(notes)

    @property
    def random_effects(self) -> pd.DataFrame:
        """The conditional mode and standard deviation of each random effect, with the parameters taken as known."""
        from rootstar.results.effects import random_effects

        return random_effects(self.estimate, self.design, self.title).table.reset_index()

    def infer(self, interest: str | Target | Callable[[dict[str, Any]], Any], name: str | None = None) -> Inference:
        """Ask about a parameter by name, an expression in the parameters, a function of `p`, or `rs.mean_at(...)`.

        `name` is what tables, plots and reports call it.
        """
        asked = "interest" if callable(interest) else repr(interest)
        fit, interest = self._answering(interest)
        with quietly():
            built = fit._interest(interest)
        if name is None:
            return Inference(fit, built, asked)
        return Inference(fit, dataclasses.replace(built, name=str(name)), f"{asked}, name={name!r}")

    def _answering(self, interests: Any) -> tuple[Fit, Any]:
        """This fit, with any baseline hazard that the interests need, and the interests in terms of it."""
        if isinstance(interests, str) or not ((own := self.model.prediction) and own.baseline and self.design):
            return self, interests
        from rootstar.api.baseline import with_baseline

        fitted, restated = with_baseline(self.estimate, self.design, interests)
        if fitted is self.estimate:
            return self, interests
        return dataclasses.replace(self, estimate=fitted, source=self), restated

    def _interest(self, interest: Any) -> Interest:
        if isinstance(interest, Target):
            return interest.interest(self.design, self.estimate)
        if not (isinstance(interest, str) or callable(interest)):
            raise InputError(
                f"The interest must be a name, an expression, a function of p, or a target such as rs.mean_at(...), "
                f"not {interest!r}. The parameters are {listed(self.names)}."
            )
        name = interest if isinstance(interest, str) else getattr(interest, "__name__", "<lambda>")
        (theta,), (covariance,) = self.estimate.finite_start
        errors = np.sqrt(covariance.diagonal())
        return build_interest(name.replace("<lambda>", "the interest"), interest, self.model, theta, errors)

    def test(self, hypothesis: Any = None, method: str = "auto", *, against: Fit | None = None) -> JointTest:
        """Test several constraints at once.

        Args:
            hypothesis: A term of the formula, tested as in `anova`; or a list of terms, equations such as `"a = b"`,
                and interests that are all 0. A comparison such as `rs.ratio(...)` is held at its value of no effect.
            method: `"auto"`, `"wald"`, `"profile"` for the likelihood ratio, or `"calibrated"`.
            against: Instead of a hypothesis, a fit of a smaller model to the same rows.
        """
        from rootstar.api import joint

        fit, hypothesis = self._answering(hypothesis)
        return joint.test(fit.estimate, fit.hypothesis(hypothesis, method, against), method)

    def hypothesis(self, stated: Any, method: str = "auto", against: Fit | None = None) -> Hypothesis:
        """The arguments of `test`, as constraints on the parameters."""
        from rootstar.questions.constraints import read_hypothesis
        from rootstar.questions.nesting import Nested, nested_hypothesis

        if (stated is None) == (against is None) or not isinstance(against, Fit | None) or isinstance(stated, Fit):
            raise InputError("Give test either a term or a list of constraints, or else a smaller fit as against=.")
        with quietly():
            if against is None:
                return read_hypothesis(stated, self.estimate, self.design, lambda x: self.infer(x).interest, method)
            larger, smaller = (Nested(fit.estimate, fit.design, fit.loglik) for fit in (self, against))
            return nested_hypothesis(larger, smaller, f"the smaller model ({against.title})")

    def anova(self, method: str = "auto") -> Anova:
        """A test of each term after those that do not contain it (type II). `method` is as for `test`."""
        from rootstar.api.joint import anova

        return anova(self.estimate, self.design, self.title, self.notes, method)

    def summary(
        self,
        level: float = 0.95,
        method: str = "auto",
        *,
        interests: Any = None,
        simultaneous: bool = False,
        exponentiate: bool = False,
    ) -> Summary:
        """Every parameter with its limits and p-value. Print it, or take its `.table`.

        Args:
            level: Of the limits.
            method: As for `Inference.interval`.
            interests: Instead of the parameters, a dict from names to anything that `infer` takes, or a list.
            simultaneous: Make the limits and p-values hold for all the rows at once.
            exponentiate: Give the exponential of each coefficient or interest: an odds, rate or hazard ratio.
        """
        if interests is None:
            subjects, label = list(self._identified()), "parameter"
            raised = self.model.parameters.with_role(Role.COEFFICIENT, Role.LEVEL)
        else:
            fit, interests = self._answering(interests) if simultaneous else (self, interests)
            subjects, label = [each.subject for each in each_named(interests, fit.infer)], "interest"
            raised = [subject.name for subject in subjects]
        notes = self.notes
        if exponentiate:
            subjects = [exponential(subject) if subject.name in raised else subject for subject in subjects]
            notes += (f"Each {'interest' if interests else 'coefficient'} is shown as its exponential.",)
        flags = {"simultaneous": simultaneous, "with_medians": method == "auto"}
        return self._warned(summarise(subjects, self.title, notes, level, method, label, **flags))

    def _warned(self, summary: Summary) -> Summary:
        return dataclasses.replace(summary, misfit=functools.partial(getattr, self, "misfit"))

    def conf_int(self, level: float = 0.95, method: str = "auto") -> pd.DataFrame:
        """The `lower` and `upper` limit of each parameter that the data identify."""
        return summarise(list(self._identified()), "", (), level, method, with_tests=False).table[["lower", "upper"]]

    def pairwise(
        self,
        factor: str,
        control: Any = None,
        at: Mapping[str, Any] | None = None,
        simultaneous: bool = True,
        *,
        level: float = 0.95,
        method: str = "auto",
        exponentiate: bool = False,
    ) -> Summary:
        """Differences between the levels of a factor, on the scale of the predictor.

        Args:
            factor: A column that enters the formula as a factor.
            control: Compare each other level with this one, instead of every pair.
            at: Values of other columns. Otherwise the levels of other factors have equal weights, and numbers stand
                at their means.
            simultaneous: Make the limits and p-values hold for all the comparisons at once.
            level: Of the limits.
            method: As for `Inference.interval`.
            exponentiate: Give odds, rate or hazard ratios instead of their logarithms.
        """
        from rootstar.questions.pairwise import contrasts

        with quietly():
            interests, notes = contrasts(self.estimate, self.design, factor, control, at)
        subjects = [Subject(self.estimate, interest) for interest in interests]
        if exponentiate:
            subjects, notes = list(map(exponential, subjects)), [*notes, "Each is shown as its exponential, a ratio."]
        title, notes = f"{self.title}\nDifferences between the levels of {factor}", [*self.notes, *notes]
        return self._warned(summarise(subjects, title, notes, level, method, "comparison", simultaneous=simultaneous))

    def predict(
        self,
        rows: Any = None,
        interval: str = "confidence",
        level: float = 0.95,
        method: str = "auto",
        *,
        of: Target | None = None,
        simultaneous: bool = False,
        trials: Any = None,
    ) -> pd.DataFrame:
        """The `estimate` of the mean response in each row, with `lower` and `upper` limits.

        Args:
            rows: A frame or a dict of columns, in which a single value stands for every row. By default, the data.
                Or a function of `p` that returns the SciPy distribution of some new responses, or a number for each.
            interval: `"confidence"` for limits on the mean, or `"prediction"` for limits on a new response. With
                random effects that is in a new cluster, and in a meta-analysis it is a new study's true effect.
            level: Of the limits.
            method: For confidence limits, as for `Inference.interval`.
            of: Instead of the mean, `rs.quantile_at(probability)` or `rs.survival_at(time)`. An ordinal fit gives the
                probability of each category, unless this is `rs.mean_at()` or `rs.probability_at(category)`.
            simultaneous: Make the confidence limits hold for all the rows at once.
            trials: For a new binomial response, their number, if the data do not all have the same.
        """
        from rootstar.api.prediction import predict

        return predict(self.estimate, self.design, rows, interval, level, method, of, simultaneous, trials).table

    def check(self, replicates: int | None = None, rng: Any = 0) -> Checks:
        """Test the model against its data. Print the result, take its `.table`, or `.plot()` the residuals.

        Args:
            replicates: How many data sets to simulate where no p-value is exact. By default 1,999, or fewer for a
                costly model.
            rng: A seed or a NumPy generator.
        """
        from rootstar.api.checking import check

        return check(self, replicates, rng)

    def residuals(self, rng: Any = 0) -> pd.Series:
        """Quantile residuals, which are standard normal if the model holds. They are indexed by row, from 0.

        A count or a censored value gets a random one among those that it allows, from the seed `rng`. A row that
        stands for several identical ones gets one for each.
        """
        from rootstar.api.checking import residuals

        return residuals(self, rng)

    @functools.cached_property
    def misfit(self) -> str:
        """What the cheapest checks find clearly wrong with the model, and what to do. It is empty if nothing is."""
        from rootstar.api.checking import misfit

        return self.source.misfit if self.source else misfit(self)

    def plot(
        self, x: str | None = None, level: float = 0.95, ax: Any = None, *, method: str = "auto", labels: Any = None
    ) -> Any:
        """Draw the data with the fit and its confidence band, in the way that suits the model. Returns the Axes.

        Args:
            x: The column to plot against, where there is a choice. Other numbers then stand at their means.
            level: Of the band.
            ax: Matplotlib Axes to draw on.
            method: Of the band, as for `Inference.interval`.
            labels: For a forest plot, a name for each row of the data.
        """
        from rootstar.api.picture import picture

        return picture(self, x, level, method, labels, ax)[0]

    def report(
        self,
        path: str | os.PathLike[str],
        interests: Any = None,
        *,
        priors: Any = None,
        level: float = 0.95,
        value: float | None = None,
        replicates: int | None = None,
        rng: Any = 0,
        units: str | None = None,
        command: str | None = None,
    ) -> None:
        """Write the whole analysis as one HTML page that needs no network. A failure leaves `path` untouched.

        Args:
            path: The file to write.
            interests: A dict from names to anything that `infer` takes, or a list. By default, the coefficients.
            priors: To add posteriors under these, as for `Inference.sensitivity`.
            level: Of the limits.
            value: The value to test, by default that of no effect.
            replicates: For the coverage. By default 2,000, or fewer for a costly model.
            rng: For the checks and the coverage.
            units: What to call the things that were observed, such as "moths".
            command: What the page shows as the way to reproduce it, by default the calls that led here.
        """
        from rootstar.api.report import Request, asked_of, write_report

        request = Request(priors, level, value, replicates, rng, units)
        write_report(self, asked_of(self, interests), path, request, command, is_whole=interests is None)

    @property
    def title(self) -> str:
        formula = f"{self.design.formula}: " if self.design and self.design.formula else ""
        levels = [response.levels for response in self.design.responses] if self.design else []
        success = "".join(f", success is {pair[1]!r}" for pair in levels if pair and pair != (False, True))
        return f"{formula}{self.model.description}{success}, {self.nobs:,} row{'s' * (self.nobs != 1)}"

    def fields(self) -> list[Field]:
        return [
            Field("parameter", list(self._estimates), ""),
            Field("estimate", [*self._estimates.values()], "estimate"),
        ]
