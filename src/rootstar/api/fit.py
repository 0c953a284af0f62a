"""A fitted model."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.inference import Inference
from rootstar.api.targets import Target
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.interest.build import build_interest
from rootstar.methods.subject import Subject
from rootstar.model.base import Model
from rootstar.numerics import quietly
from rootstar.numerics.expression import Node
from rootstar.optimum.checked import checked_estimate
from rootstar.optimum.estimate import Estimate
from rootstar.results.summary import Summary, summarise
from rootstar.text import Field, Tabular

if TYPE_CHECKING:
    import pandas as pd

    from rootstar.api.joint import Anova, JointTest
    from rootstar.formula.design import Design
    from rootstar.interest.joint import Hypothesis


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
        notes, best = list(self.data_notes), self.estimate.best
        infinite = [name for name, value in self._estimates.items() if np.isinf(value)]
        if infinite and self.estimate.is_infinite[0]:
            notes.append(f"Separation, or a lack of events, makes the estimate infinite for {listed(infinite)}.")
        if missing := [name for name in self.names if name not in self._estimates]:
            cause = "separation" if self.model.parameters.aliases is None else "aliased"
            notes.append(f"The data do not determine {listed(missing)} ({cause}).")
        if best.on_boundary[0]:
            notes.append("The estimate is on the boundary of the parameter space.")
        if self.estimate.rivals:
            drop = best.loglik[0] - self.estimate.rivals[0].loglik[0]
            notes.append(f"The likelihood has another mode, {drop:.2g} log-likelihood units below the highest.")
        return tuple(notes)

    def infer(self, interest: str | Target | Callable[[dict[str, Any]], Any], name: str | None = None) -> Inference:
        """Ask about a parameter by name, an expression in the parameters, a function of `p`, or `rs.mean_at(...)`.

        `name` is what tables, plots and reports call it.
        """
        source: str | Node | Callable[..., Any]
        if isinstance(interest, Target):
            written, source = interest.name, interest.expression(self.design, self.model, self.estimate.best.theta[0])
        elif isinstance(interest, str):
            written = source = interest
        elif callable(interest):
            written, source = getattr(interest, "__name__", "<lambda>").replace("<lambda>", "the interest"), interest
        else:
            raise InputError(
                f"The interest must be a name, an expression, a function of p, or a target such as rs.mean_at(...), "
                f"not {interest!r}. The parameters are {listed(self.names)}."
            )
        with quietly():
            (theta,), (covariance,) = self.estimate.finite_start
            built = build_interest(written, source, self.model, theta, np.sqrt(covariance.diagonal()))
        asked = "interest" if callable(interest) else repr(interest)
        if name is None:
            return Inference(self, built, asked)
        return Inference(self, dataclasses.replace(built, name=str(name)), f"{asked}, name={name!r}")

    def test(self, hypothesis: Any = None, method: str = "auto", *, against: Fit | None = None) -> JointTest:
        """Test several constraints at once.

        Args:
            hypothesis: A term of the formula, tested as in `anova`; or a list of terms, equations such as `"a = b"`,
                and interests that are all 0. A comparison such as `rs.ratio(...)` is held at its value of no effect.
            method: `"auto"`, `"wald"`, `"profile"` for the likelihood ratio, or `"calibrated"`.
            against: Instead of a hypothesis, a fit of a smaller model to the same rows.
        """
        from rootstar.api import joint

        return joint.test(self.estimate, self.hypothesis(hypothesis, method, against), method)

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

    def summary(self, level: float = 0.95, method: str = "auto") -> Summary:
        """Every parameter with its limits and p-value. Print it, or take its `.table`."""
        return summarise(self._identified(), self.title, self.notes, level, method, with_tests=True)

    def conf_int(self, level: float = 0.95, method: str = "auto") -> pd.DataFrame:
        """The `lower` and `upper` limit of each parameter that the data identify."""
        return summarise(self._identified(), "", (), level, method, with_tests=False).table[["lower", "upper"]]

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
