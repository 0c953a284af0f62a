"""The builder for every row-wise family: it reads the response, and chooses the structure that the options ask for."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.limits import check_size
from rootstar.model.base import Model
from rootstar.models.builder import Builder, Built, Options, Stop
from rootstar.models.families import family_class
from rootstar.models.families.base import Family, Observed, Response
from rootstar.models.regression.linear import linear_predictors
from rootstar.models.regression.model import Regression
from rootstar.models.regression.normal_linear import NormalLinear

_FOR_EVERY_FAMILY = ("offset", "weights", "frequencies", "start", "bounds")
_BY_FAMILY = {
    "normal": ("variance", "variances", "correlation", "time"),
    "binomial": ("strata",),
    "poisson": ("strata",),
}


def builder(name: str) -> Builder:
    return RowWise(family_class(name))


@dataclass(frozen=True)
class RowWise(Builder):
    kind: type[Family]

    @property
    def options(self) -> tuple[str, ...]:
        own = *self.kind.options, *self.kind.submodels(), *_BY_FAMILY.get(self.kind.name, ())
        return tuple(dict.fromkeys([*_FOR_EVERY_FAMILY, *own]))

    def _family(self, design: Design, link: str | None, options: Options) -> Family:
        fields = [field.name for field in dataclasses.fields(self.kind)]
        settings = {option: options[option] for option in self.kind.options if option in options and option in fields}
        # A nonlinear formula gives the mean itself, unless a link is named.
        return self.kind.of("identity" if link is None and design.mean is not None else link, **settings)

    def build(self, design: Design, link: str | None, options: Options) -> Built:
        design, family, response = read_response(design, self._family(design, link, options))
        return _built(design, family, response, options)

    def plan(self, design: Design, link: str | None, options: Options, truth: Mapping[str, float], stop: Stop) -> Built:
        from rootstar.models.regression import pilot

        if stop == Stop():
            family = self._family(design, link, options)
            design, family, blank = read_response(pilot.with_blank_responses(design, family), family)
            return _built(design, family, pilot.draw(design, family, blank, truth), options)
        if "censoring" not in self.options:
            raise InputError(
                f"stop_time= and stop_failures= are for lifetimes, and the {self.kind.name} family has no censoring."
            )
        family = self._family(design, link, {**options, "censoring": "time" if stop.failures is None else "failures"})
        # Censored draws may hold no failure at all, and a logarithm's scale needs no pilot.
        return _built(*read_response(pilot.with_censored_responses(design, stop), family), options)


def read_response(design: Design, family: Family) -> tuple[Design, Family, Response]:
    """The design with its frequencies applied and its notes complete, and the response in the family's form."""
    counted = _with_frequencies(design, family)
    observed = Observed(
        [response.values for response in counted.responses],
        counted.extras,
        counted.rows,
        is_binary_text=any(isinstance((response.levels or [0])[0], str) for response in counted.responses),
    )
    response = family.read(observed)
    if observed.notes:
        counted = dataclasses.replace(counted, notes=(*counted.notes, *observed.notes))
    return counted, family.for_response(response), response


def _built(design: Design, family: Family, response: Response, options: Options) -> Built:
    if "strata" in options:
        from rootstar.models.conditional.build import conditional_model

        return conditional_model(design, family, response, options)
    return Built(_model(design, family, response, options), design, design.notes)


def _model(design: Design, family: Family, response: Response, options: Options) -> Model:
    if design.random or options.keys() & {"variances", "correlation", "time"}:
        from rootstar.models.mixed.build import mixed_model

        return mixed_model(design, family, response, options)
    if options.keys() & {"start", "bounds", "variance"}:
        from rootstar.models.nonlinear.build import nonlinear_model

        if design.predictors:
            raise NotAvailableError(
                f"The option {listed(design.predictors)} needs a linear mean, with no start=, bounds= or variance=. "
                "For a normal response, write the whole variance function in variance=."
            )
        return nonlinear_model(design, family, response, options)
    predictors, parameters = linear_predictors(
        family, response, design.matrix, design.names, design.offset, design.predictors
    )
    is_normal_linear = (family.name, family.link.name) == ("normal", "identity") and predictors.is_linear
    model = (NormalLinear if is_normal_linear else Regression)(family, predictors, response, parameters)
    if family.is_canonical and any(term.factors for term in design.terms):
        from rootstar.models.conditional.stratified import with_strata

        return with_strata(model, design)
    return model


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
    if family.is_discrete and "weights" in family.options:
        # Counts add, so one row with more trials or exposure says the same as many rows.
        extras["weights"], repeats = extras.get("weights", 1) * counts, np.minimum(repeats, 1)
    check_size(int(repeats.sum()), max(len(design.names), 10))
    notes = (*design.notes, f"By their {counting[0]}, {design.nobs:,} rows stand for {counts.sum():,.0f}.")
    counted = dataclasses.replace(design, extras=extras, notes=notes)
    return counted.take(np.repeat(np.arange(design.nobs), repeats.astype(int)))
