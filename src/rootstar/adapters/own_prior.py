"""A model's own prior, with one factor for each site."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.adapters.layout import Layout
from rootstar.adapters.program import Program
from rootstar.errors import InputError, listed
from rootstar.numerics import Array
from rootstar.numerics.batching import Portable, length_of
from rootstar.priors.named import Factor, Prior, Values, log_density, read_prior, select
from rootstar.priors.traits import Traits


@dataclass(frozen=True, eq=False)
class OfSites:
    """A deterministic quantity or a log density that the library works out from the values of the parameters."""

    program: Portable
    """Returns the Program, so that the user's model pickles."""
    latent: tuple[str, ...]
    name: str
    is_density: bool

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_joint"}

    @functools.cached_property
    def _joint(self) -> tuple[Any, Array]:
        program = self.program()
        joint = (
            program.densities([self.name], self.latent) if self.is_density else program.values(self.name, self.latent)
        )
        return joint, program.latent_start(self.latent)

    def __call__(self, values: Array) -> Array:
        """From the sites' values (m, p), to entries or terms (m, count)."""
        joint, latents = self._joint
        return joint(values, np.broadcast_to(latents, (len(values), 1, len(latents))))[:, 0]


def site_values(layout: Layout, p: Values) -> Array:
    """From a batch of the parameters by name or, as a sampler stores them, of the sites."""
    whole = [name for name, keys in layout.keys.items() if name in p and f"{name}_free" not in keys]
    if missing := [name for name, keys in layout.keys.items() if name not in whole and not set(keys) <= set(p)]:
        raise InputError(f"The model's prior needs {listed(missing)}, which is not among {listed(p)}.")
    count = length_of(dict(p))
    if len(whole) == len(layout.keys):
        return np.hstack([p[name].reshape(count, -1) for name in whole])
    return layout.values(np.hstack([select(p, key).reshape(count, -1) for key in layout.start]))


@dataclass(frozen=True, eq=False)
class SiteFactor(Factor):
    """The prior of a site that depends on others or whose entries are tied, or a term that belongs to no site."""

    name: str
    layout: Layout
    density: Callable[[Array], Array]
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    is_proper: bool = False

    @property
    def traits(self) -> Traits:
        return Traits(tuple(self.layout.keys.get(self.name, ())), is_proper=self.is_proper)

    def log_density(self, values: Values) -> Array:
        sites = site_values(self.layout, values)
        is_possible = self.layout.is_possible(sites)
        if self.name in self.layout.keys:
            own = self.layout.of_sites.grouped(sites)[self.name]
            is_possible &= ((own >= self.bounds[0]) & (own <= self.bounds[1])).reshape(len(sites), -1).all(1)
        return np.where(is_possible, self.density(sites).sum(1), -np.inf)

    def __str__(self) -> str:
        return f"{self.name} as in the model"


@dataclass(frozen=True, repr=False, kw_only=True)
class OwnPrior(Prior):
    """The prior of a NumPyro or PyMC model. Called on a dict `p`, it gives the log density up to a constant."""

    layout: Layout

    def __call__(self, p: Mapping[str, Any]) -> Any:
        name, start = next(iter(self.layout.start.items()))
        batch = np.shape(p[name])[: np.ndim(p[name]) - np.ndim(start)]
        rows = {key: np.reshape(p[key], (-1, *np.shape(start))) for key, start in self.layout.start.items()}
        return log_density(self, rows).reshape(batch)[()]

    def replace(self, mapping: Mapping[Any, Any] | None = None, /, **named: Any) -> OwnPrior:
        """The same with the priors of some sites, or of some factors, swapped. `"flat"` removes one."""
        given = {**(mapping or {}), **named}
        own = {factor.name: factor for factor in self.factors if isinstance(factor, SiteFactor)}
        # The parameters behind these are not the site's entries, so its new prior must be evaluated on the entries.
        tied = [name for name in own if name in given and self.layout.keys.get(name) != [name]]
        factors = [factor for factor in self.factors if all(factor is not own[name] for name in tied)]
        for name in tied:
            prior = read_prior({name: given.pop(name)})
            density = functools.partial(_stated_density, self.layout, prior)
            is_proper = all(factor.traits.is_proper for factor in prior.factors)
            if name in self.layout.keys:
                factors.append(SiteFactor(name, self.layout, density, is_proper=is_proper and bool(prior.factors)))
        rest = Prior(tuple(factors))
        return OwnPrior((rest.replace(given) if given else rest).factors, layout=self.layout)


def _stated_density(layout: Layout, prior: Prior, sites: Array) -> Array:
    return log_density(prior, layout.of_sites.grouped(sites))[:, None]


def own_prior(program: Program, layout: Layout, latent: Sequence[str], factors: Sequence[str]) -> OwnPrior:
    held, found = Portable(lambda: program), list[Factor]()
    for name in [*layout.keys, *factors]:
        density = OfSites(held, tuple(latent), name, is_density=True)
        if (site := program.sites.get(name)) is None:
            found.append(SiteFactor(name, layout, density))
        elif site.support == "interval" and site.distribution is not None:
            found += read_prior({name: site.distribution}).factors
        else:
            bounds = (-np.inf, np.inf) if site.support == "other" else site.bounds
            found.append(SiteFactor(name, layout, density, bounds, site.is_proper))
    return OwnPrior(tuple(found), "the model's own", layout=layout)
