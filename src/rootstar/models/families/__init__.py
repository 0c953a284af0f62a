"""Row-wise response distributions, for regression."""

import importlib

from rootstar.models.families.base import Family

# Each family's module and class. Only the one in use is imported.
FAMILIES = {
    "normal": "dispersion.Normal",
    "binomial": "counts.Binomial",
    "poisson": "counts.Poisson",
    "gamma": "dispersion.Gamma",
    "inverse_gaussian": "dispersion.InverseGaussian",
    "negative_binomial": "overdispersed.NegativeBinomial",
    "beta": "proportions.Beta",
    "beta_binomial": "overdispersed.BetaBinomial",
    "student_t": "location_scale.StudentT",
    "cauchy": "location_scale.Cauchy",
    "logistic_errors": "location_scale.Logistic",
    "gumbel": "location_scale.Gumbel",
    "huber": "location_scale.Huber",
    "gev": "extremes.GeneralisedExtremeValue",
    "generalised_pareto": "extremes.GeneralisedPareto",
    "weibull": "lifetimes.Weibull",
    "lognormal": "lifetimes.Lognormal",
    "loglogistic": "lifetimes.Loglogistic",
    "exponential": "lifetimes.Exponential",
}


def family_class(name: str) -> type[Family]:
    module, _, attribute = FAMILIES[name].partition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
