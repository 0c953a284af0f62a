"""What is needed of a model that was written for MCMC, whichever library it was written in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rootstar.model.parameters import Parameters
from rootstar.models.latent.units import JointDensity
from rootstar.models.user.function import UnitFunction
from rootstar.numerics import Array

Support = Literal["interval", "simplex", "ordered", "other", "discrete"]
Shapes = Mapping[str, tuple[int, ...]]
Simulator = Callable[[dict[str, Any], np.random.Generator], Array]


class Site(NamedTuple):
    """An unobserved variable."""

    start: Array
    unconstrained: Array
    """The start, on the scale that the library's sampler uses."""
    support: Support
    bounds: tuple[Any, Any]
    """Of each entry. They are infinite if they depend on another variable."""
    distribution: Any
    """The library's own, if it is proper and is the whole of the variable's prior."""
    is_proper: bool

    @property
    def as_parameter(self) -> Array:
        """The start, on the scale on which the site is a parameter."""
        return self.unconstrained if self.support == "other" else self.start


class Program(ABC):
    """Functions take the parameters as one vector. Latent and "other" sites are on their unconstrained scale."""

    library: str
    sites: dict[str, Site]
    observed: list[str]
    """Without any whose distribution is fixed, such as a parameter that was conditioned on."""
    factors: list[str]
    """The terms of the log density that belong to no variable."""
    deterministics: dict[str, tuple[int, ...]]
    parents: dict[str, frozenset[str]]
    """For all of those, the unobserved variables that they depend on."""
    labels: dict[str, tuple[str, ...]]
    """The names of an array's entries, where they do not count from 0."""
    y: Array
    """Every observed value, in one vector."""
    is_discrete: bool
    is_chained: bool
    """Whether one observed variable's distribution depends on another's value."""

    def shapes(self, names: Sequence[str], are_latent: bool = False) -> Shapes:
        sites = {name: self.sites[name] for name in names}
        return {name: (site.unconstrained if are_latent else site.as_parameter).shape for name, site in sites.items()}

    def latent_start(self, latent: Sequence[str]) -> Array:
        return np.concatenate([np.zeros(0), *(self.sites[name].unconstrained.ravel() for name in latent)])

    @abstractmethod
    def likelihood(self, parameters: Parameters, trials: Array, factors: Sequence[str]) -> UnitFunction:
        """Of p and y: the terms of the observed variables and of these factors, or if `is_chained` their total."""

    @abstractmethod
    def log_odds(self, parameters: Parameters, trials: Array) -> UnitFunction | None:
        """Of p and y: the log odds of each response's cdf, if the library has them all."""

    @abstractmethod
    def simulator(self) -> Simulator | None: ...

    @abstractmethod
    def densities(self, names: Sequence[str], latent: Sequence[str]) -> JointDensity:
        """The terms of these variables and factors, with the Jacobian of any that is on its unconstrained scale."""

    @abstractmethod
    def values(self, name: str, latent: Sequence[str]) -> JointDensity:
        """The entries of a deterministic quantity or a variable, in place of terms."""
