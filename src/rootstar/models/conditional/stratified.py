"""A logistic or log-linear model whose strata were written as a factor."""

from rootstar.formula.design import Design
from rootstar.models.regression.model import Regression


def with_strata(model: Regression, design: Design) -> Regression:
    return model
