"""The densities behind `rs.priors`."""

import math
from dataclasses import dataclass

import numpy as np

from rootstar.bayes.named import Distribution, Factor, Values, select
from rootstar.errors import NotAvailableError
from rootstar.numerics import Array


class Reciprocal:
    def logpdf(self, values: Array) -> Array:
        return np.where(values > 0, -np.log(values), -np.inf)

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def __str__(self) -> str:
        return "flat on a log scale"


@dataclass(frozen=True)
class Standardised:
    scale: float
    df: float
    is_proper = True

    def logpdf(self, values: Array) -> Array:
        squares = (values / self.scale) ** 2
        return -squares / 2 if math.isinf(self.df) else -(self.df + 1) / 2 * np.log1p(squares / self.df)

    def __str__(self) -> str:
        return f"norm(0, {self.scale:.4g})" if math.isinf(self.df) else f"t({self.df:g}, 0, {self.scale:.4g})"


@dataclass(frozen=True)
class Hierarchy(Factor):
    """Normal entries, with any common mean and any gamma precision integrated out."""

    names: tuple[str, ...]
    has_mean: bool
    sd: float | None = None
    shape: float = 0.0
    scale: float = math.inf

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
