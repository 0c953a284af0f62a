"""The densities behind `rs.priors`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.model.base import Model
from rootstar.numerics import Array
from rootstar.priors.distribution import Distribution
from rootstar.priors.named import Factor, Prior, Stated, Values, select
from rootstar.priors.traits import Traits


class Reciprocal:
    def logpdf(self, values: Array) -> Array:
        return np.where(values > 0, -np.log(values), -np.inf)

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def median(self) -> float:
        return 1.0

    def __str__(self) -> str:
        return "flat on a log scale"


@dataclass(frozen=True)
class _Centred:
    scale: float
    df: float
    is_proper = True

    @property
    def is_normal(self) -> bool:
        return math.isinf(self.df)

    def median(self) -> float:
        return 0.0

    def logpdf(self, values: Array) -> Array:
        if math.isinf(self.df):
            return np.square(values) * (-0.5 / self.scale**2)
        return -(self.df + 1) / 2 * np.log1p((values / self.scale) ** 2 / self.df)

    def __str__(self) -> str:
        return f"norm(0, {self.scale:.4g})" if math.isinf(self.df) else f"t({self.df:g}, 0, {self.scale:.4g})"


@dataclass(frozen=True)
class Standardised(Factor):
    """A prior on the coefficients of standardised columns, which `for_design` turns into one on each coefficient."""

    scale: float
    df: float

    def log_density(self, values: Values) -> Array:
        raise NotAvailableError(
            "weakly_informative needs a fit with coefficients for columns of data. Give a dict of SciPy distributions."
        )

    def __str__(self) -> str:
        return f"weakly informative (scale {self.scale:g})"


def for_design(prior: Prior, design: Any, model: Model) -> Prior:
    if not any(isinstance(factor, Standardised) for factor in prior.factors):
        return prior
    unit = model.prediction.unit if model.prediction else 1.0
    spreads = {name: spread for name, spread in zip(design.names, design.matrix.std(0).tolist()) if spread > 0}
    factors: list[Factor] = []
    for factor in prior.factors:
        if isinstance(factor, Standardised) and design.names:
            scales = {name: factor.scale * unit / spread for name, spread in spreads.items()}
            factors += [Stated(name, Distribution(_Centred(scale, factor.df))) for name, scale in scales.items()]
        else:
            factors.append(factor)
    return Prior(tuple(factors), str(prior))


@dataclass(frozen=True)
class Hierarchy(Factor):
    """Normal entries, with any common mean and any gamma precision integrated out."""

    names: tuple[str, ...]
    has_mean: bool
    sd: float | None = None
    shape: float = 0.0
    scale: float = math.inf

    @property
    def traits(self) -> Traits:
        if self.sd is None:
            return Traits(poles=self.names)
        return Traits(self.names, not self.has_mean, is_opaque=False, is_normal=True, is_separable=not self.has_mean)

    def log_density(self, values: Values) -> Array:
        entries = select(values, self.names)
        squares = ((entries - entries.mean(1, keepdims=True) if self.has_mean else entries) ** 2).sum(1)
        if self.sd is not None:
            return -squares / (2 * self.sd**2)
        return -(self.shape + (entries.shape[1] - self.has_mean) / 2) * np.log(squares / 2 + 1 / self.scale)

    def __str__(self) -> str:
        spread = f"{self.sd:g}" if self.sd else f"tau), 1 / tau^2 ~ gamma({self.shape:g}, scale={self.scale:g}"
        return f"{', '.join(self.names)} ~ norm({'a' if self.has_mean else 0}, {spread})"


@dataclass(frozen=True, eq=False)
class OnInterest(Factor):
    distribution: Distribution
    replaces: str | None

    def log_density(self, values: Values) -> Array:
        raise NotAvailableError("on_interest needs a fitted model. For draws, give the prior by parameter name.")

    def __str__(self) -> str:
        return f"interest ~ {self.distribution}"
