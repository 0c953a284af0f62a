"""From the name of a family to its builder, and from the options of `rs.fit` to a design."""

import importlib
from collections.abc import Sequence
from typing import Any

from rootstar.errors import InputError, check_choice, listed
from rootstar.formula.arrays import array_design
from rootstar.formula.design import Design, build_design
from rootstar.models.builder import Builder, Options
from rootstar.models.families import FAMILIES
from rootstar.models.nonlinear.reading import design_options

# The module whose `builder(name)` serves each name. Only the one in use is imported.
BUILDERS = dict.fromkeys(FAMILIES, "regression.build") | {"ordinal": "ordinal.build", "cox": "cox.build"}

# Options that give a number for each row, as a column, an expression or an array; a label for each row; or a formula.
_NUMBERS = ("weights", "frequencies", "trials", "event", "upper", "entry", "detection_limit", "variances", "time")
_LABELS = ("strata",)
_FORMULAS = ("dispersion", "zero_inflation")


def builder_for(family: str, options: Options) -> tuple[Builder, dict[str, Any]]:
    """Also the options that were given, once it is clear that the builder takes them."""
    check_choice("family", family, BUILDERS)
    builder: Builder = importlib.import_module(f"rootstar.models.{BUILDERS[family]}").builder(family)
    given = {option: value for option, value in options.items() if value is not None}
    if unknown := [option for option in given if option not in builder.options]:
        raise InputError(f"The {family} family has no option {listed(unknown)}. It takes {listed(builder.options)}.")
    if "start" in given:
        if not hasattr(given["start"], "keys"):
            raise InputError("start= must map each parameter's name to one number, as in {'a': 1, 'b': 0.5}.")
        given["start"] = dict(given["start"])
    return builder, given


def _among(names: Sequence[str], options: Options) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def design_from_formula(formula: str, data: Any, options: Options, is_ordinal: bool = False) -> Design:
    return build_design(
        formula,
        data,
        offset=options.get("offset"),
        extras=_among(_NUMBERS, options),
        optional_extras=("upper",),
        **design_options(formula, options),
        expressions=_among(["variance"], options),
        reserved=("mu",),
        predictors=_among(_FORMULAS, options),
        factors=_among(_LABELS, options),
        is_ordinal=is_ordinal,
    )


def design_from_arrays(
    X: Any, y: Any, names: Sequence[str] | None, options: Options, is_ordinal: bool = False
) -> Design:
    if formulas := _among(_FORMULAS, options):
        raise InputError(f"{listed(formulas)} is a formula in the columns of the data, so it needs rs.fit.")
    return array_design(
        X, y, names, options.get("offset"), _among(_NUMBERS, options), _among(_LABELS, options), is_ordinal
    )
