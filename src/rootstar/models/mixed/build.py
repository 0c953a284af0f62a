"""From a design with random terms, known variances or a correlation to its Model, or to a refusal."""

from collections.abc import Mapping
from typing import Any

from rootstar.errors import NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.model.base import Model
from rootstar.models.families.base import Family, Response
from rootstar.numerics import quietly

_FOR_NORMAL_ERRORS = {"variances", "correlation", "time"}


def mixed_model(design: Design, family: Family, response: Response, options: Mapping[str, Any]) -> Model:
    is_gaussian = (family.name, family.link.name) == ("normal", "identity") and not design.predictors
    if refused := sorted(options.keys() & {"start", "bounds", "variance"}):
        raise NotAvailableError(
            f"The option {listed(refused)} cannot be combined with random terms, variances= or correlation=. "
            "Drop it, or write the likelihood for fit_likelihood."
        )
    if not is_gaussian and (refused := sorted(options.keys() & _FOR_NORMAL_ERRORS)):
        raise NotAvailableError(
            f"The option {listed(refused)} needs the identity link, and cannot be combined with dispersion=. "
            "Drop one of them, or write the likelihood for fit_likelihood."
        )
    with quietly():
        if is_gaussian:
            from rootstar.models.mixed.build_normal import normal_model

            return normal_model(design, response, options.get("correlation"))
        from rootstar.models.mixed.build_generalised import generalised_model

        return generalised_model(design, family, response)
