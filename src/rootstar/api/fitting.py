"""From a formula or arrays, a family and options, to a Fit."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.api.fit import Fit
from rootstar.errors import InputError, listed
from rootstar.formula.arrays import array_design
from rootstar.formula.design import Design, build_design
from rootstar.limits import check_size
from rootstar.model.base import Model
from rootstar.models.families import family_class
from rootstar.models.families.base import Family, Observed, Response
from rootstar.models.regression.linear import linear_predictor
from rootstar.models.regression.model import Regression
from rootstar.models.regression.normal_linear import NormalLinear
from rootstar.text import call_text

# Options that give a value for each row, as a column, an expression or an array.
_ROW_WISE = ("weights", "frequencies", "trials", "event", "upper", "variances")
_FOR_EVERY_FAMILY = ("offset", "weights", "frequencies", "start", "bounds")
# Options that change the structure of a normal model.
_FOR_NORMAL = ("variance", "variances", "correlation")


def fit(formula: str, data: Any, family: str = "normal", link: str | None = None, **options: Any) -> Fit:
    """Fit a regression model by maximum likelihood.

    Args:
        formula: Such as `"dead ~ log(dose) + sex"`.
        data: A pandas or polars frame, or a dict of columns.
        family: The distribution of the response.
        link: The family's default if not given.
        **options: `offset`, `weights` and `frequencies` for any family, and those of the family itself, such as
            `trials`. Each is a column's name, an expression or an array. For the normal, gamma and inverse Gaussian
            families a weight divides its row's variance; for the others it counts identical rows, as `frequencies`
            does for all.
    """
    distribution, options = chosen_family(family, link, options)
    return _fit(formula_design(formula, data, options), distribution, link, options)


def fit_arrays(
    X: Any, y: Any, family: str = "normal", link: str | None = None, names: Sequence[str] | None = None, **options: Any
) -> Fit:
    """As `fit`, from a design matrix. `X` is used as it is, with no intercept added.

    The coefficients are called `names`, or after a frame's columns, or `x0`, `x1` and so on.
    """
    distribution, options = chosen_family(family, link, options)
    extras = {name: options[name] for name in _ROW_WISE if name in options}
    return _fit(array_design(X, y, names, options.get("offset"), extras), distribution, link, options)


def chosen_family(name: str, link: str | None, options: Mapping[str, Any]) -> tuple[Family, dict[str, Any]]:
    kind = family_class(name)
    given = {option: value for option, value in options.items() if value is not None}
    allowed = dict.fromkeys([*_FOR_EVERY_FAMILY, *kind.options, *(_FOR_NORMAL if name == "normal" else ())])
    if unknown := [option for option in given if option not in allowed]:
        raise InputError(f"The {name} family has no option {listed(unknown)}. It takes {listed(allowed)}.")
    if "start" in given:
        if not hasattr(given["start"], "keys"):
            raise InputError("start= must map each parameter's name to one number, as in {'a': 1, 'b': 0.5}.")
        given["start"] = dict(given["start"])
    settings = {option: given[option] for option in kind.options if option in given and option not in _ROW_WISE}
    return kind(link, **settings), given


def formula_design(formula: str, data: Any, options: Mapping[str, Any]) -> Design:
    return build_design(
        formula,
        data,
        offset=options.get("offset"),
        extras={name: options[name] for name in _ROW_WISE if name in options},
        optional_extras=("upper",),
        parameters=tuple(options.get("start", ())),
        expressions={"variance": options["variance"]} if "variance" in options else {},
        reserved=("mu",),
    )


def _fit(design: Design, family: Family, link: str | None, options: Mapping[str, Any]) -> Fit:
    if not design.responses:
        raise InputError("The formula has no response. Write one left of the tilde, as in `y ~ x`.")
    counted, response, notes = read_response(design, family)
    head = f"rs.fit({design.formula!r}, data, " if design.formula else "rs.fit_arrays(X, y, "
    call = head + call_text("", family=family.name, link=link, **options)[1:]
    return Fit.of(build_model(counted, family, response, options), counted, notes, call)


def read_response(design: Design, family: Family) -> tuple[Design, Response, tuple[str, ...]]:
    """The design with its frequencies applied, the response in the family's form, and notes on both."""
    counted = _with_frequencies(design, family)
    observed = Observed(
        [response.values for response in counted.responses],
        counted.extras,
        counted.rows,
        is_binary_text=any(isinstance((response.levels or [0])[0], str) for response in counted.responses),
    )
    response = family.read(observed)
    return counted, response, (*counted.notes, *observed.notes)


def build_model(design: Design, family: Family, response: Response, options: Mapping[str, Any]) -> Model:
    if design.random or options.keys() & {"variances", "correlation"}:
        from rootstar.models.mixed.build import mixed_model

        return mixed_model(design, family, response, options)
    if options.keys() & {"start", "bounds", "variance"}:
        from rootstar.models.nonlinear.build import nonlinear_model

        return nonlinear_model(design, family, response, options)
    predictor, parameters = linear_predictor(family, response, design.matrix, design.names, design.offset)
    is_normal_linear = (family.name, family.link_name) == ("normal", "identity")
    return (NormalLinear if is_normal_linear else Regression)(family, predictor, response, parameters)


def _with_frequencies(design: Design, family: Family) -> Design:
    """The design with each row standing as many times as it was counted."""
    extras = dict(design.extras)
    counting = [key for key in ("frequencies", "weights") if key in extras and key not in family.options]
    if not counting:
        return design
    counts = np.prod([extras.pop(key) for key in counting], axis=0)
    rule = f"For the {family.name} family, {counting[0]} count identical rows, and must be whole numbers, 0 or more"
    repeats = Observed([], {}, design.rows).counts(counts, rule)
    if not repeats.any():
        raise InputError(f"All the {counting[0]} are 0, so there are no data.")
    if family.discrete and "weights" in family.options:
        # Counts add, so one row with more trials or exposure says the same as many rows.
        extras["weights"], repeats = extras.get("weights", 1) * counts, np.minimum(repeats, 1)
    check_size(int(repeats.sum()), max(len(design.names), 10))
    rows = np.repeat(np.arange(design.nobs), repeats.astype(int))
    return dataclasses.replace(
        design,
        responses=tuple(dataclasses.replace(y, values=y.values[rows]) for y in design.responses),
        matrix=design.matrix[rows],
        offset=None if design.offset is None else design.offset[rows],
        extras={key: values[rows] for key, values in extras.items()},
        columns={key: values[rows] for key, values in design.columns.items()},
        random=tuple(dataclasses.replace(z, codes=z.codes[rows], matrix=z.matrix[rows]) for z in design.random),
        rows=design.rows[rows],
        notes=(*design.notes, f"By their {counting[0]}, {design.nobs:,} rows stand for {counts.sum():,.0f}."),
    )
