"""What is needed of a model that was written for MCMC, whichever library it was written in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rootstar.model.parameters import Parameters
from rootstar.models.user.function import UnitFunction
from rootstar.numerics import Array

BLOCK = 200
"""The draws in each run of a sampler."""


class Site(NamedTuple):
    """An unobserved variable."""

    start: Array
    bounds: tuple[Any, Any] | None
    """None unless the support is a fixed interval for each entry."""
    is_discrete: bool
    parents: frozenset[str]
    """The unobserved variables that its distribution depends on."""


class Run(NamedTuple):
    """Draws (BLOCK, d) of the latent variables, flattened and on the sampler's unconstrained scale."""

    latents: Array
    gradients: Array
    """Of the log density, in the latent variables."""
    divergences: int


# A tuned chain for the latent variables. Each call continues it, at the parameter values given.
Chain = Callable[[dict[str, Any]], Run]


class Program(ABC):
    library: str
    variables: dict[str, Site]
    y: Array
    """Every observed value, in one vector."""
    is_discrete: bool
    has_factors: bool
    """Whether some terms of the log density belong to no variable, so that data cannot be simulated."""
    is_chained: bool
    """Whether one observed variable's distribution depends on another's value."""

    @abstractmethod
    def likelihood(self, parameters: Parameters, trials: Array) -> UnitFunction:
        """Of p and y: the terms of the observed variables and factors, or if `is_chained` their total."""

    @abstractmethod
    def prior(self, parameters: Parameters, trials: Array) -> UnitFunction:
        """Of p and y: the terms of the unobserved variables."""

    @abstractmethod
    def log_odds(self, parameters: Parameters, trials: Array) -> UnitFunction | None:
        """Of p and y: the log odds of each response's cdf, if the library has them all."""

    @abstractmethod
    def simulator(self) -> Callable[[dict[str, Any], np.random.Generator], Array] | None: ...

    @abstractmethod
    def complete(self, parameters: Parameters, trials: Array, latent: Sequence[str]) -> UnitFunction:
        """Of p and (latents, weights): each weighted term of the log density of the data and the latent variables."""

    @abstractmethod
    def posterior(self, latent: Sequence[str], rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """A short run of the model's own sampler: the parameters by name, and the latent variables as in a Run."""

    @abstractmethod
    def sampler(self, latent: Sequence[str]) -> Callable[[dict[str, Any], Array, np.random.Generator], Chain]:
        """A function that tunes a new chain, from parameter values and a start for the latent variables."""
