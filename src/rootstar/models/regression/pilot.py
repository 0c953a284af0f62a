"""Responses for a design that has none yet. They set the scale of a model's coordinates, and nothing else."""

import dataclasses
import numbers
from collections.abc import Mapping

import numpy as np

from rootstar.errors import InputError
from rootstar.formula import design as designs
from rootstar.formula.design import Design
from rootstar.models.builder import Stop
from rootstar.models.families.base import Family, Response
from rootstar.models.nonlinear.reading import mean_in_rows, names_in_mean
from rootstar.models.regression.linear import linear_predictors
from rootstar.models.regression.model import Regression, constant_parameters
from rootstar.numerics import Array
from rootstar.study.truths import check_complete, setting_text, stated_theta


def _with_responses(design: Design, values: Array, **extras: Array) -> Design:
    return dataclasses.replace(design, responses=(designs.Response("y", values),), extras=design.extras | extras)


def _fractions(count: int) -> Array:
    """Irregular, so that no design fits them exactly."""
    return np.random.default_rng(0).uniform(0.2, 0.8, count)


def _floor(design: Design) -> Array | float:
    """What a response must exceed to be seen."""
    return np.maximum(design.extras.get("entry", 0.0), design.extras.get("detection_limit", 0.0))


def with_blank_responses(design: Design, family: Family) -> Design:
    """With responses that the family accepts, so that it reads the trials and weights beside them."""
    if not family.is_discrete:
        return _with_responses(design, _fractions(design.nobs) + _floor(design))
    return _with_responses(design, np.minimum(design.extras.get("trials", np.inf), np.ones(design.nobs)))


def with_censored_responses(design: Design, stop: Stop) -> Design:
    """With responses from which a lifetime family reads this rule for stopping."""
    (time, failures), count, times = stop, design.nobs, _fractions(design.nobs)
    if time is not None and failures is not None:
        raise InputError("Give stop_time= or stop_failures=, not both.")
    if design.extras.keys() & {"weights", "frequencies"}:
        raise InputError("A planned life test needs one row for each unit. Repeat the rows instead of counting them.")
    if time is None:
        if not (isinstance(failures, numbers.Integral) and 1 <= int(failures) <= count):
            raise InputError(f"stop_failures must be a whole number from 1 to the {count} rows, not {failures!r}.")
        times += np.max(_floor(design))
        last = np.sort(times)[int(failures) - 1]
        return _with_responses(design, np.minimum(times, last), event=1.0 * (times <= last))
    if not (isinstance(time, numbers.Real) and 0 < float(time) < np.inf):
        raise InputError(f"stop_time must be a positive number, not {time!r}.")
    failed = np.arange(count) % 2 == 1
    return _with_responses(
        design, float(time) - (float(time) - _floor(design)) * failed * (1 - times), event=1.0 * failed
    )


def draw(design: Design, family: Family, blank: Response, truth: Mapping[str, float]) -> Response:
    """Drawn around the true means. Random effects and correlations hardly matter to the scale, and are left out."""
    constants = constant_parameters(family, design.predictors)
    if family.intercept is not None and "Intercept" in design.names and "Intercept" not in truth:
        check_complete(sorted(family.intercept.names), truth)
        truth = {**truth, "Intercept": float(family.intercept.evaluate(truth))}
    others = {name: truth[name] for name in constants if name in truth and name not in design.names}
    modelled = [name for predictor in design.predictors.values() for name in predictor.parameters]
    if "variances" in design.extras:
        others["sigma"] = float(np.sqrt(np.abs(design.extras["variances"]).mean() + truth.get("tau", 0) ** 2))
    check_complete([*design.names, *constants, *modelled], {**truth, **others})
    if design.mean is None:
        location = design.matrix @ np.array([truth[name] for name in design.names])
    else:
        check_complete(names_in_mean(design), truth)
        location = mean_in_rows(design, truth)
    if not np.isfinite(location).all():
        raise InputError(f"The mean is not finite in every row at {setting_text(truth)}. State other values with at=.")
    offset = location if design.offset is None else location + design.offset
    predictor, parameters = linear_predictors(
        family, blank, np.ones((design.nobs, 1)), ["level"], offset, design.predictors
    )
    model = Regression(family, predictor, blank, parameters)
    theta = stated_theta(
        model,
        {"level": 0} | others | {name: truth[name] for name in modelled},
        np.zeros(parameters.basis.shape[1]),
        truth,
    )
    return family.sample(blank, model.predictors(theta[None]), (1, design.nobs), np.random.default_rng(0))
