"""A design that has no responses yet.

A model needs responses to set the scale of its coordinates, so one pilot data set is drawn at the true parameters.
Nothing that a user sees is computed from it.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.fit import Fit
from rootstar.api.inference import Inference
from rootstar.data.table import Table
from rootstar.errors import InputError, listed
from rootstar.formula.syntax import names_in, parse_responses, split_formula
from rootstar.limits import check_size
from rootstar.model.base import Model
from rootstar.models.builder import Stop
from rootstar.models.registry import builder_for, design_from_formula
from rootstar.numerics import Array, quietly
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.result import Optimum, Status
from rootstar.questions.arithmetic import Target
from rootstar.study.truths import check_complete, setting_text, stated_theta, truth_of
from rootstar.text import Readable, bullets, digits

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from rootstar.interest.joint import Hypothesis
    from rootstar.study.coverage import Coverage
    from rootstar.study.power import Power


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Readable):
    """A design with its true parameters. `infer(interest).coverage()` shows how limits from it would behave."""

    at: dict[str, float]
    _pilot: Fit

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return self._pilot.names

    def infer(
        self, interest: str | Target | Callable[[dict[str, Any]], Any], name: str | None = None
    ) -> PlannedInference:
        """Choose the interest, as for a fit."""
        return PlannedInference(self, self._pilot.infer(interest, name))

    def test(self, hypothesis: Any) -> PlannedTest:
        """Choose a term or a list of constraints, as for a fit."""
        return PlannedTest(self, self._pilot.estimate, self._pilot.hypothesis(hypothesis))

    def __str__(self) -> str:
        return f"Plan for {self._pilot.title}\nat {setting_text(self.at)}{bullets(self._pilot.data_notes)}"


@dataclass(frozen=True, eq=False, repr=False)
class PlannedInference(Readable):
    """One interest of a planned design. With no responses it has no estimate and no limits, only studies of them."""

    plan: Plan
    _inference: Inference

    @property
    def name(self) -> str:
        return self._inference.name

    @property
    def truth(self) -> float:
        """The interest's value at the plan's parameters."""
        with quietly():
            return truth_of(self._inference.interest, self._inference.fit.estimate.best.theta[0], self.plan.at).value

    def coverage(self, *arguments: Any, **options: Any) -> Coverage:
        """As `Inference.coverage`. Parameters that `at` leaves out keep their planned values."""
        return self._inference.coverage(*arguments, **_without_values(options))

    def power(self, *arguments: Any, **options: Any) -> Power:
        """As `Inference.power`. Parameters that `at` leaves out keep their planned values."""
        return self._inference.power(*arguments, **_without_values(options))

    def __str__(self) -> str:
        return f"{self.plan}\nThe true value of {self._inference.name} is {digits(self.truth)}."


@dataclass(frozen=True, eq=False, repr=False)
class PlannedTest(Readable):
    """A joint test of a planned design. With no responses it has no p-value, only a power."""

    plan: Plan
    _truth: Estimate
    _hypothesis: Hypothesis

    def power(
        self,
        methods: str | Sequence[str] = "auto",
        replicates: int = 10_000,
        at: Any = None,
        level: float = 0.95,
        rng: Any = 0,
        executor: Executor | None = None,
    ) -> Power:
        """As `JointTest.power`. Where the hypothesis holds, this is the size."""
        from rootstar.api.joint import rejections

        return rejections(self._truth, self._hypothesis, False, methods, replicates, at, level, rng, executor)

    def __str__(self) -> str:
        return f"{self.plan}\nThe test is of {self._hypothesis.name}, on {self._hypothesis.df} degrees of freedom."


def _without_values(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("values") is not None:
        raise InputError("values= fits the other parameters to data, and a plan has none. Give a grid with at=.")
    return options


def plan(
    formula: str,
    data: Any,
    family: str = "normal",
    link: str | None = None,
    *,
    at: Mapping[str, float] | None = None,
    stop_time: float | None = None,
    stop_failures: int | None = None,
    **options: Any,
) -> Plan:
    """Describe a study before it is run.

    Args:
        formula: Such as `"~ log(dose)"`. A name left of the tilde is ignored.
        data: The planned rows, or for `"~ 1"` just their number.
        family: As for `fit`.
        link: As for `fit`.
        at: The true value of every parameter. One that the formula names, and the data do not, makes it nonlinear.
        stop_time: For lifetimes, the time at which units that have not failed are censored.
        stop_failures: For lifetimes, the number of failures at which the test ends.
        **options: As for `fit`, such as `trials`.
    """
    truth = _numbers(at)
    if given := [name for name in ("event", "upper", "censoring") if options.get(name) is not None]:
        raise InputError(f"{listed(given)} describes responses, and a plan has none. Use stop_time= or stop_failures=.")
    left, right = split_formula(formula)
    if len(parse_responses(left)) > 1:
        raise InputError('A plan has no successes and failures to add up. Write "~ ..." and give trials=.')
    table = _table(data)
    if nonlinear := [name for name in truth if name in names_in(right) and name not in table]:
        options["start"] = dict.fromkeys(nonlinear) | dict(options.get("start") or {})
    if "start" in options:
        options["start"] = {name: truth.get(name, value) for name, value in options["start"].items()}
    builder, options = builder_for(family, options)
    with quietly():
        design = design_from_formula(f"~ {right}", table, options)
        model, design, notes = builder.plan(design, link, options, truth, Stop(stop_time, stop_failures))
        if model.prediction is not None and model.prediction.within is not None and "Intercept" in truth:
            # Given the totals, the intercept is no parameter. It serves only to draw them.
            notes += (f"The strata's totals were drawn once, at Intercept = {truth['Intercept']:g}, and stay fixed.",)
            truth = {name: value for name, value in truth.items() if name != "Intercept"}
        check_complete(model.parameters.names, truth)
        theta = stated_theta(model, truth, np.zeros(model.parameters.basis.shape[1]))
        if stop_time or stop_failures:
            notes += (
                f"The test stops at {f'time {stop_time:g}' if stop_time else f'failure number {stop_failures}'}.",
            )
        return Plan(truth, Fit(_as_estimate(model, theta), design, notes))


def _numbers(at: Any) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in dict({} if at is None else at).items()}
    except (TypeError, ValueError):
        raise InputError(
            "at= takes one number for each parameter, as in {'Intercept': -2, 'dose': 0.5}. "
            "For a grid, pass lists to coverage(at=...)."
        ) from None


def _table(data: Any) -> Table:
    if isinstance(data, numbers.Integral):
        if int(data) < 1:
            raise InputError(f"A plan needs at least one row, not {data}.")
        check_size(int(data), 10)
        data = {"row": np.arange(int(data))}
    return data if isinstance(data, Table) else Table(data)


def _as_estimate(model: Model, theta: Array) -> Estimate:
    """The truth where an estimate would stand, so that an interest is built around it."""
    best = Optimum.failed(1, len(theta))
    best.theta[0], best.status[0] = theta, Status.CONVERGED
    # No fit to the pilot data may take its place.
    best.loglik[0], best.information = np.inf, model.derivatives(theta[None])[2]
    return Estimate(model, best)
