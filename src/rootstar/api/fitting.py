"""From a formula or arrays, a family and options, to a Fit."""

from collections.abc import Sequence
from typing import Any

from rootstar.api.fit import Fit
from rootstar.errors import InputError
from rootstar.formula.design import Design
from rootstar.models.builder import Builder, Options
from rootstar.models.registry import builder_for, design_from_arrays, design_from_formula
from rootstar.text import call_text


def fit(formula: str, data: Any, family: str = "normal", link: str | None = None, **options: Any) -> Fit:
    """Fit a regression model by maximum likelihood.

    Args:
        formula: Such as `"dead ~ log(dose) + sex"`.
        data: A pandas or polars frame, or a dict of columns.
        family: The distribution of the response; `"ordinal"` for ordered levels, or `"cox"` for a partial likelihood.
        link: The family's default if not given.
        **options: `offset`, `weights` and `frequencies` for any family, and those of the family itself, such as
            `trials`. Each is a column's name, an expression or an array. For the normal, gamma and inverse Gaussian
            families a weight divides its row's variance; for the others it counts identical rows, as `frequencies`
            does for all. `dispersion` is a formula, such as `"~ g"`, for the logarithm of the family's sigma, shape,
            alpha or precision. `strata` conditions a logistic or log-linear model on the total of each stratum.
            `zero_inflation` is a formula for the log odds of an extra zero. `entry` gives late entry, and
            `detection_limit` censors the values at or below it. `by` splits a nonlinear parameter by level.
    """
    builder, options = builder_for(family, options)
    return _fit(builder, design_from_formula(formula, data, options, builder.is_ordinal), family, link, options)


def fit_arrays(
    X: Any, y: Any, family: str = "normal", link: str | None = None, names: Sequence[str] | None = None, **options: Any
) -> Fit:
    """As `fit`, from a design matrix. `X` is used as it is, with no intercept added.

    The coefficients are called `names`, or after a frame's columns, or `x0`, `x1` and so on.
    """
    builder, options = builder_for(family, options)
    return _fit(builder, design_from_arrays(X, y, names, options, builder.is_ordinal), family, link, options)


def _fit(builder: Builder, design: Design, family: str, link: str | None, options: Options) -> Fit:
    if not design.responses:
        raise InputError("The formula has no response. Write one left of the tilde, as in `y ~ x`.")
    head = f"rs.fit({design.formula!r}, data, " if design.formula else "rs.fit_arrays(X, y, "
    return Fit.of(*builder.build(design, link, options), head + call_text("", family=family, link=link, **options)[1:])
