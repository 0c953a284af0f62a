"""A design that has no responses yet.

A model needs responses to set the scale of its coordinates, so one pilot data set is drawn at the true parameters.
Nothing that a user sees is computed from it.
"""

from __future__ import annotations

import copy
import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.api.fit import Fit
from rootstar.api.fitting import build_model, chosen_family, formula_design, read_response
from rootstar.api.inference import Inference
from rootstar.api.targets import Target
from rootstar.data.table import Table
from rootstar.errors import InputError, listed
from rootstar.formula import design as designs
from rootstar.formula.design import Design
from rootstar.formula.syntax import names_in, parse_responses, split_formula
from rootstar.limits import check_size
from rootstar.model.base import Model
from rootstar.models.families.base import Family, Response
from rootstar.models.regression.linear import linear_predictor
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array, quietly
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.result import Optimum, Status
from rootstar.study.truths import setting_text, stated_theta, truth_of
from rootstar.text import Readable, bullets, digits

if TYPE_CHECKING:
    from rootstar.study.coverage import Coverage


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

    def __str__(self) -> str:
        return f"Plan for {self._pilot.title}\nat {setting_text(self.at)}{bullets(self._pilot.data_notes)}"


@dataclass(frozen=True, eq=False, repr=False)
class PlannedInference(Readable):
    """One interest of a planned design. With no responses it has no estimate and no limits, only their coverage."""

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
        if options.get("values") is not None:
            raise InputError("values= fits the other parameters to data, and a plan has none. Give a grid with at=.")
        return self._inference.coverage(*arguments, **options)

    def __str__(self) -> str:
        return f"{self.plan}\nThe true value of {self._inference.name} is {digits(self.truth)}."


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
    is_censored = stop_time is not None or stop_failures is not None
    if is_censored and "censoring" not in chosen_family(family, link, {})[0].options:
        raise InputError(f"stop_time= and stop_failures= are for lifetimes, and the {family} family has no censoring.")
    scheme = {"censoring": "time" if stop_failures is None else "failures"} if is_censored else {}
    distribution, options = chosen_family(family, link, options | scheme)
    design = formula_design(f"~ {right}", table, options)
    blank = _censored(design, stop_time, stop_failures) if is_censored else _blank(design, distribution)
    with quietly():
        counted, response, _ = read_response(blank, distribution)
        pilot = _pilot_response(counted, distribution, response, truth)
        # Censored draws may hold no failure at all, and a logarithm's scale needs no pilot.
        model = build_model(counted, distribution, response if is_censored else pilot, options)
        _check_complete(model.parameters.names, truth)
        theta = stated_theta(model, truth, np.zeros(model.parameters.basis.shape[1]))
        stop = f"at time {stop_time:g}" if stop_time else f"at failure number {stop_failures}"
        notes = (*counted.notes, *[f"The test stops {stop}."] * is_censored)
        return Plan(truth, Fit(_as_estimate(model, theta), counted, notes))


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


def _check_complete(names: Sequence[str], truth: Mapping[str, float]) -> None:
    if missing := [name for name in names if name not in truth]:
        raise InputError(f"A plan needs the true value of every parameter. Add {listed(missing)} to at=.")


def _with_responses(design: Design, values: Array, **extras: Array) -> Design:
    return dataclasses.replace(design, responses=(designs.Response("y", values),), extras=design.extras | extras)


def _fractions(count: int) -> Array:
    """Irregular, so that no design fits them exactly."""
    return np.random.default_rng(0).uniform(0.2, 0.8, count)


def _blank(design: Design, family: Family) -> Design:
    """With responses that the family accepts, so that it reads the trials and weights beside them."""
    if not family.discrete:
        return _with_responses(design, _fractions(design.nobs))
    return _with_responses(design, np.minimum(design.extras.get("trials", np.inf), np.ones(design.nobs)))


def _censored(design: Design, time: Any, failures: Any) -> Design:
    """With responses from which a lifetime family reads this rule for stopping."""
    count, times = design.nobs, _fractions(design.nobs)
    if time is not None and failures is not None:
        raise InputError("Give stop_time= or stop_failures=, not both.")
    if design.extras.keys() & {"weights", "frequencies"}:
        raise InputError("A planned life test needs one row for each unit. Repeat the rows instead of counting them.")
    if time is None:
        if not (isinstance(failures, numbers.Integral) and 1 <= int(failures) <= count):
            raise InputError(f"stop_failures must be a whole number from 1 to the {count} rows, not {failures!r}.")
        last = np.sort(times)[int(failures) - 1]
        return _with_responses(design, np.minimum(times, last), event=1.0 * (times <= last))
    if not (isinstance(time, numbers.Real) and 0 < float(time) < np.inf):
        raise InputError(f"stop_time must be a positive number, not {time!r}.")
    failed = np.arange(count) % 2 == 1
    return _with_responses(design, float(time) * np.where(failed, times, 1), event=1.0 * failed)


def _pilot_response(design: Design, family: Family, blank: Response, truth: Mapping[str, float]) -> Response:
    """Drawn around the true means. Random effects and correlations hardly matter to the scale, and are left out."""
    others = {name: truth[name] for name in family.parameters if name in truth and name not in design.names}
    if "variances" in design.extras:
        others["sigma"] = float(np.sqrt(np.abs(design.extras["variances"]).mean() + truth.get("tau", 0) ** 2))
    _check_complete([*design.names, *family.parameters], {**truth, **others})
    if design.mean is None:
        location = design.matrix @ np.array([truth[name] for name in design.names])
    else:
        _check_complete(sorted(design.mean.names - design.columns.keys()), truth)
        location = np.broadcast_to(design.mean.evaluate({**design.columns, **truth}), design.nobs)
        if family.has_default_link:
            family = copy.copy(family)
            family.set_link("identity")
    if not np.isfinite(location).all():
        raise InputError(f"The mean is not finite in every row at {setting_text(truth)}. State other values with at=.")
    offset = location if design.offset is None else location + design.offset
    predictor, parameters = linear_predictor(family, blank, np.ones((design.nobs, 1)), ["level"], offset)
    model = Regression(family, predictor, blank, parameters)
    theta = stated_theta(model, {"level": 0} | others, np.zeros(len(parameters.names)), truth)
    return model.simulate(theta, 1, np.random.default_rng(0)).response


def _as_estimate(model: Model, theta: Array) -> Estimate:
    """The truth where an estimate would stand, so that an interest is built around it."""
    best = Optimum.failed(1, len(theta))
    best.theta[0], best.status[0] = theta, Status.CONVERGED
    best.loglik, _, best.information = model.derivatives(theta[None])
    return Estimate(model, best)
