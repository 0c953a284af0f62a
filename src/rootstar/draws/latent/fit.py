"""What `from_numpyro` and `from_pymc` return for a model with latent variables."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from rootstar.draws.estimate.bands import half_width
from rootstar.draws.estimate.curves import Profiles
from rootstar.draws.latent.curves import GROUPS, profiles_of
from rootstar.draws.latent.grid import GridPoint, Setting, lay_grid
from rootstar.draws.latent.moments import Units
from rootstar.draws.latent.program import BLOCK, Program
from rootstar.draws.result import DrawsInference
from rootstar.draws.screen.variables import ParameterDraws
from rootstar.errors import FitError, InputError, NotAvailableError, listed
from rootstar.models.user.calculus import Calculus
from rootstar.models.user.function import DataSets
from rootstar.models.user.likelihood import fewest_units
from rootstar.models.user.scaling import STEP
from rootstar.models.user.space import Space
from rootstar.numerics import Array, quietly
from rootstar.text import Readable, bullets

# By default the draws double until the error band is this narrow over the 95% region, or the blocks reach the limit.
_WANTED_ERROR = 0.05
_MOST_BLOCKS = 64
_FEWEST_NODES = 5


class LatentFit(Readable):
    """A model whose latent variables are integrated out by simulation. `infer` asks about one parameter."""

    def __init__(
        self, program: Program, latent: Sequence[str], space: Space, trials: Array, rng: np.random.Generator
    ) -> None:
        self._program, self._space, self._seed = program, space, int(rng.integers(2**63))
        self._latent = tuple(name for name in program.variables if name in latent)
        self._function = program.complete(space.parameters(), trials, self._latent)
        posterior, self._latents = program.posterior(self._latent, rng)
        self._draws = np.hstack([draws.reshape(len(draws), -1) for draws in posterior.values()])
        if not np.isfinite(self._draws).all() or len(np.unique(self._draws[:, 0])) < len(self._draws) / 10:
            raise FitError(
                "The model's sampler is stuck. Check that MCMC runs on this model, and scale its covariates."
            )
        self._units = Units(self._function, self._draws[-1], self._latents[[-1, len(self._latents) // 2]])
        self._informative = self._count_units()

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        return {"state": cloudpickle.dumps({name: value for name, value in vars(self).items() if name != "_sampler"})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import cloudpickle

        vars(self).update(cloudpickle.loads(state["state"]))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return self._space.names

    @functools.cached_property
    def _sampler(self) -> Any:
        return self._program.sampler(self._latent)

    def _count_units(self) -> int:
        """Those that depend on a parameter. A variable or a parameter that no term depends on is refused."""
        if self._units.idle.size:
            raise NotAvailableError(
                f"{len(self._units.idle)} of the latent values have no density, as obs_mask leaves those that were "
                "observed. Give the missing values a sample site of their own, and name that in latent=."
            )
        points = np.where(np.eye(len(self.names) + 1, len(self.names), -1), self._draws[0], self._draws[-1])
        terms = self._function(points[:, None], DataSets((self._latents[-1:], np.ones((1, self._function.units)))))[
            :, 0
        ]
        matters = ~(np.abs(terms[1:] - terms[0]) <= 1e-12 * (1 + np.abs(terms[0])))
        if unused := [name for name, row in zip(self.names, matters) if not row.any()]:
            raise NotAvailableError(f"The likelihood does not depend on {listed(unused)}. Fix it at a value.")
        return self._units.count_among(matters.any(0))

    def _calculus(self, index: int) -> Calculus:
        """Coordinates that whiten the posterior, of which only the first moves the interest."""
        working = np.array([self._space.working(draw) for draw in self._draws])
        order = np.append(index, np.delete(np.arange(len(self.names)), index))
        basis = np.linalg.cholesky(np.atleast_2d(np.cov(working[:, order].T)))[np.argsort(order)]
        parameters = dataclasses.replace(self._space.parameters(), basis=basis, origin=working.mean(0))
        return Calculus(self._space, parameters, np.full(len(order), STEP))

    def infer(self, name: str, draws: int | None = None) -> LatentInference:
        """Sample the latent variables at a grid of values of one parameter.

        Args:
            name: A parameter, or an entry such as `"b[1]"`.
            draws: How many at each value. By default as many as bring the error band within 0.05, up to 12,800.
        """
        if not isinstance(name, str) or name not in self.names:
            raise InputError(
                f"With latent variables the interest must be one of the parameters {listed(self.names)}, not {name!r}. "
                "For a function of them, write the model with that function as a parameter."
            )
        if draws is not None and (not isinstance(draws, Integral) or draws < GROUPS * BLOCK):
            raise InputError(f"draws must be a whole number, at least {GROUPS * BLOCK:,}, not {draws!r}.")
        index = self.names.index(name)
        with quietly():
            calculus = self._calculus(index)
            nodes = self._grid(calculus, index)
            logliks = self._profiles(nodes, calculus, index, draws)
        others = np.delete(self._draws, index, 1)
        nuisance = tuple(other for other in self.names if other != name)
        posterior = ParameterDraws(self._draws[:, index], nuisance, others, self.names, np.zeros(len(others)))
        return LatentInference(name, posterior, logliks, self._informative, nodes)

    def _grid(self, calculus: Calculus, index: int) -> list[GridPoint]:
        setting = Setting(self._units, calculus, self._sampler, np.random.default_rng([self._seed, index]))
        nodes = lay_grid(setting, self._latents[-1], index)
        if len(nodes) < _FEWEST_NODES:
            raise FitError(
                f"With {self.names[index]} held fixed, the sampler diverges or the likelihood has no maximum that it "
                "can find. Check that the data identify every parameter, and try non-centred latent variables."
            )
        return nodes

    def _profiles(self, nodes: list[GridPoint], calculus: Calculus, index: int, draws: int | None) -> Profiles:
        def value(positions: Array) -> Array:
            return calculus.natural(positions[:, None] * np.eye(len(self.names))[0])[:, index]

        blocks = GROUPS * -(-(draws or 1) // (GROUPS * BLOCK))
        while True:
            for node in nodes:
                node.extend(blocks)
            logliks = profiles_of(
                [node.blocks for node in nodes], value, self._informative >= fewest_units(len(self.names))
            )
            if draws or blocks >= _MOST_BLOCKS or _widest_band(logliks) <= _WANTED_ERROR:
                return logliks
            blocks *= 2

    def __str__(self) -> str:
        return (
            f"A {self._program.library} model with {listed(self._latent)} integrated out, in {self._informative:,} "
            f"independent unit{'s' * (self._informative != 1)}\nParameters: {listed(self.names)}"
        )


def _widest_band(logliks: Profiles) -> float:
    widest = 0.0
    for curve in (logliks.profile, logliks.modified):
        if curve is not None:
            relative = curve - curve[:, [np.nanargmax(curve[0])]]
            widest = np.nanmax([widest, *half_width(relative[1:], 0.95)[relative[0] > -1.92]])
    return float(widest)


class LatentInference(DrawsInference):
    """Likelihood curves with error bands, limits and tests for one parameter of a model with latent variables."""

    def __init__(
        self, name: str, posterior: ParameterDraws, logliks: Profiles, units: int, nodes: list[GridPoint]
    ) -> None:
        super().__init__(name, posterior, logliks, units)
        self._effort = f"{len(nodes[0].blocks) * BLOCK:,} draws at each of {len(nodes)} values"
        self._divergences, self._error = sum(node.divergences for node in nodes), _widest_band(logliks)

    def _adjusted(self, what: str) -> tuple[Array, Array]:
        if self._units < (needed := fewest_units(len(self._parameters.names))):
            raise NotAvailableError(
                f"{what} needs at least {needed} independent units, and the latent variables tie these data into "
                f'{self._units}. The "profile" does not need that.'
            )
        if self._profiles.modified is None:
            raise NotAvailableError(
                f'{what} does not exist here: a parameter lies on or near its boundary. Use the "profile".'
            )
        return super()._adjusted(what)

    def __str__(self) -> str:
        notes = [f"Over the 95% region the simulation error in the log-likelihood is within {self._error:.2g}."]
        if self._divergences:
            notes.append(f"The sampler diverged {self._divergences:,} times, which may bias the curves.")
        results = super().__str__().partition("\n")[2]
        return f"Likelihood for {self.name}, by Fisher's identity ({self._effort})\n{results}{bullets(notes)}"
