"""The builder for every row-wise family: it reads the response, and chooses the structure that the options ask for."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.model.base import Model
from rootstar.model.parameters import Parameters
from rootstar.models.builder import Builder, Built, Options, Stop
from rootstar.models.families import family_class
from rootstar.models.families.base import Family, Response
from rootstar.models.nonlinear.reading import names_in_mean
from rootstar.models.regression.counted import (
    Frequencies,
    each_unit,
    in_rows,
    observed_in,
    repeated,
    sketched,
    with_frequencies,
)
from rootstar.models.regression.linear import LinearPredictors, linear_predictors
from rootstar.models.regression.model import Regression
from rootstar.models.regression.normal_linear import NormalLinear
from rootstar.models.regression.spread import check_spreads
from rootstar.models.regression.tall import MANY_ROWS, Tall

_FOR_EVERY_FAMILY = ("offset", "weights", "frequencies", "start", "bounds", "by")
_LIMITS = ("event", "upper", "detection_limit")
_MIXED = ("variances", "correlation", "time")
_NONLINEAR = ("start", "bounds", "by", "variance")
_BY_FAMILY = {
    "normal": ("variance", *_MIXED, *_LIMITS),
    "binomial": ("strata", "zero_inflation"),
    "poisson": ("strata", "zero_inflation"),
    "negative_binomial": ("zero_inflation",),
    "beta_binomial": ("zero_inflation",),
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

    def _kind(self, options: Options) -> type[Family]:
        if "zero_inflation" in options:
            from rootstar.models.families.inflated import inflated

            return inflated(self.kind)
        if "event" in self.kind.options or not options.keys() & set(_LIMITS):
            return self.kind
        from rootstar.models.families.detection import CensoredNormal

        if refused := [name for name in ("weights", "variance", *_MIXED) if name in options]:
            raise NotAvailableError(
                f"A censored normal response cannot take {listed(refused)}. Model its sigma with dispersion=, and "
                "count identical rows with frequencies=."
            )
        return CensoredNormal

    def _family(self, design: Design, link: str | None, options: Options) -> Family:
        kind = self._kind(options)
        fields = [field.name for field in dataclasses.fields(kind)]
        settings = {option: options[option] for option in kind.options if option in options and option in fields}
        # A nonlinear formula gives the mean itself, unless a link is named.
        return kind.of("identity" if link is None and design.mean is not None else link, **settings)

    def build(self, design: Design, link: str | None, options: Options) -> Built:
        # A known variance, or a step in time, belongs to one row alone.
        is_weighted = not options.keys() & set(_MIXED)
        design, family, response = read_response(design, self._family(design, link, options), is_weighted)
        return _built(design, family, response, options)

    def plan(self, design: Design, link: str | None, options: Options, truth: Mapping[str, float], stop: Stop) -> Built:
        from rootstar.models.regression import pilot

        if true_start := {name: truth[name] for name in names_in_mean(design) if name in truth}:
            options = {**options, "start": {**options.get("start", {}), **true_start}}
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


def read_response(design: Design, family: Family, is_weighted: bool = False) -> tuple[Design, Family, Response]:
    """The design with its notes complete, and the response in the family's form.

    Counted rows are repeated, unless `is_weighted`. Then the design's "frequencies" count them.
    """
    counted = with_frequencies(_with_constant_inflation(design), family.name, "weights" in family.options)
    if "frequencies" in counted.extras and family.is_plain_count:
        # Counts add, so one row with more trials or exposure says the same as many rows.
        extras = dict(counted.extras)
        extras["weights"] = extras.get("weights", 1) * extras.pop("frequencies")
        counted = dataclasses.replace(counted, extras=extras)
    counted = counted if is_weighted else repeated(counted)
    observed = observed_in(counted)
    response = family.read(observed)
    if observed.notes:
        counted = dataclasses.replace(counted, notes=(*counted.notes, *observed.notes))
    return counted, family.for_response(response), response


def _with_constant_inflation(design: Design) -> Design:
    """One probability for all rows is a parameter of the family, and so can reach 0 at a finite theta."""
    zeros = design.predictors.get("zero_inflation")
    if zeros is None or zeros.names != ("Intercept",) or zeros.offset is not None:
        return design
    return dataclasses.replace(design, predictors={k: v for k, v in design.predictors.items() if v is not zeros})


def _built(design: Design, family: Family, response: Response, options: Options) -> Built:
    if "strata" in options:
        from rootstar.models.conditional.build import conditional_model

        return conditional_model(design, family, response, options)
    return Built(_model(design, family, response, options), design, design.notes)


def _model(design: Design, family: Family, response: Response, options: Options) -> Model:
    if design.random or options.keys() & set(_MIXED):
        from rootstar.models.mixed.build import mixed_model

        if "entry" in options:
            raise NotAvailableError(
                "Late entry selects among the random effects too, which rootstar does not allow for. Make the groups "
                'a fixed factor, or use family="cox" with strata=.'
            )
        return mixed_model(design, family, response, options)
    if design.mean is not None or options.keys() & set(_NONLINEAR):
        from rootstar.models.nonlinear.build import nonlinear_model

        return nonlinear_model(design, family, response, options)
    if "dispersion" in design.predictors and not family.is_discrete:
        check_spreads(design, family, response)
    if "frequencies" in design.extras:
        return counted_model(design, family, response)
    model = _regression(family, response, *_linear(design, family, response))
    if family.is_canonical and any(term.factors for term in design.terms):
        from rootstar.models.conditional.stratified import with_strata

        return with_strata(model, design)
    return model


def _linear(design: Design, family: Family, response: Response) -> tuple[LinearPredictors, Parameters]:
    return linear_predictors(family, response, design.matrix, design.names, design.offset, design.predictors)


def _regression(
    family: Family, response: Response, predictors: LinearPredictors, parameters: Parameters, *frequencies: Frequencies
) -> Regression:
    is_normal_linear = (family.name, family.link.name) == ("normal", "identity") and predictors.is_linear
    is_tall = family.is_canonical and predictors.is_linear and not frequencies and len(predictors.design) >= MANY_ROWS
    kind = NormalLinear if is_normal_linear else Tall if is_tall else Regression
    return kind(family, predictors, response, parameters, *frequencies)


def counted_model(design: Design, family: Family, response: Response) -> Regression:
    counts = design.extras["frequencies"]
    rows = sketched(counts)
    some = in_rows(response, rows)
    predictors, parameters = _linear(design.take(rows), family, some)
    once = predictors.take(np.searchsorted(rows, np.arange(design.nobs)))
    whole = functools.partial(_repeated_model, design, family, once, parameters)
    frequencies = Frequencies(counts, _regression(family, some, predictors, parameters), whole)
    return _regression(family, response, once, parameters, frequencies)


def _repeated_model(design: Design, family: Family, once: LinearPredictors, parameters: Parameters) -> Regression:
    response = family.read(observed_in(repeated(design)))
    return _regression(family, response, once.take(each_unit(design)), parameters)
