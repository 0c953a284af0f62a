"""From a model that was written for MCMC to a fit of its likelihood, with any latent variables integrated out."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.adapters import checks
from rootstar.adapters.fit import ProgramFit
from rootstar.adapters.layout import LaidOut, LaidOutJoint, Layout
from rootstar.adapters.own_prior import OfSites, own_prior
from rootstar.adapters.program import Program
from rootstar.adapters.ranges import likelihood_limits
from rootstar.errors import InputError, listed
from rootstar.models.latent.build import latent_model
from rootstar.models.latent.units import Latents
from rootstar.models.user.base import UserModel
from rootstar.models.user.build import Bounds, check_units
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.likelihood import Empirical, Pivotal, Simulated
from rootstar.models.user.scaling import generic_points
from rootstar.models.user.search import settled
from rootstar.models.user.space import Space, read_space
from rootstar.numerics import Array, quietly
from rootstar.numerics.batching import Portable
from rootstar.optimum.checked import checked_estimate

Factors = str | Mapping[str, str] | None


def fit_program(
    program: Program,
    latent: str | Sequence[str] | None,
    factors: Factors,
    start: Mapping[str, Any] | None,
    bounds: Bounds | None,
    rng: Any,
) -> ProgramFit:
    hidden = [latent] if isinstance(latent, str) else list(dict.fromkeys(latent or ()))
    evidence, of_prior = checks.sorted_factors(program, factors, hidden)
    checks.check_sites(program, hidden, evidence, is_stated=latent is not None)
    starts = _starts(program, hidden, start or {})
    with quietly():
        likelihood = _Likelihood(program, hidden, evidence, Layout(program, starts), rng)
        if any(program.sites[name].support == "simplex" for name in starts):
            likelihood.lay_out(Layout(program, starts, likelihood.slopes()))
        if latent is None or hidden:
            checks.check_is_centred(likelihood.terms, likelihood.space, likelihood.trials[0])
        space, notes = likelihood.widened(bounds or {})
        model = likelihood.model(space)
    held = Portable(lambda: program)
    derived = [name for name in starts if program.sites[name].support == "other"] + list(program.deterministics)
    return ProgramFit(
        checked_estimate(model),
        data_notes=(*model.notes, *notes),
        prior=own_prior(program, likelihood.layout, hidden, of_prior),
        program=held,
        layout=likelihood.layout,
        derived={name: OfSites(held, tuple(hidden), name, is_density=False) for name in derived},
    )


def _starts(program: Program, latent: list[str], given: Mapping[str, Any]) -> dict[str, Array]:
    sites = {name: site for name, site in program.sites.items() if name not in latent}
    starts = {name: site.as_parameter for name, site in sites.items()}
    for name, value in given.items():
        if name not in (settable := [key for key, site in sites.items() if site.support != "other"]):
            raise InputError(f"start names {name!r}, but it can set only {listed(settable)}.")
        try:
            starts[name] = np.broadcast_to(np.asarray(value, dtype=float), starts[name].shape)
        except (TypeError, ValueError):
            raise InputError(f"The start of {name!r} takes numbers of shape {starts[name].shape}.") from None
    return starts


class _Likelihood:
    """A workspace, which compiles the program's likelihood once and then finds its parameters and their ranges."""

    def __init__(self, program: Program, latent: list[str], factors: list[str], layout: Layout, rng: Any) -> None:
        self._program, self._latent, self._factors = program, latent, factors
        self._data, self._seed = DataSets(program.y[None]), int(np.random.default_rng(rng).integers(2**63))
        self.lay_out(layout)
        if latent:
            self._joint = program.densities([*program.observed, *factors, *latent], latent)
            self._latents = program.latent_start(latent)
        else:
            self._function = program.likelihood(layout.of_sites, layout.values(self.trials), factors)

    def lay_out(self, layout: Layout) -> None:
        self.layout = layout
        self.space, start = read_space(layout.start, None, layout.labels)
        # A stated start may lie outside the prior's range, if the likelihood reaches there.
        limits = self.space.limits_of(layout.bounds)
        limits = np.where([start < limits[0], start > limits[1]], self.space.limits, limits)
        self.space = dataclasses.replace(self.space, limits=limits)
        working = self.space.working(start)
        points = np.vstack([working, generic_points(self.space, working, 1e-2 * (np.abs(working) + 0.1), 4)])
        self._start, *trials = self.space.parameters().natural(points)
        self.trials = np.array(trials)

    def _of_sites(self, values: Array) -> Array:
        if not self._latent:
            return self._function(values[None], self._data)[0]
        latents = self._latents + np.random.default_rng(0).uniform(-0.1, 0.1, len(self._latents))
        return self._joint(values, np.broadcast_to(latents, (len(values), 1, len(latents))))[:, 0]

    def terms(self, natural: Array) -> Array:
        """With any latent variables held still."""
        return self._of_sites(self.layout.values(natural))

    def slopes(self) -> dict[str, Array]:
        """How the likelihood rises with each entry of each site, at the start."""
        values = self.layout.values(self._start)
        return self.layout.of_sites.grouped(self._of_sites(values + 1e-7 * np.eye(len(values))).sum(1))

    def _signature(self, natural: Array) -> Array:
        """What shows whether the likelihood is defined at each point, and the same as at another."""
        terms = np.where(self.layout.is_possible(self.layout.values(natural))[:, None], self.terms(natural), -np.inf)
        if not self._latent:
            return terms
        # A scale that multiplies symmetric latent variables changes only the sign of the slope at their centre.
        around = np.broadcast_to(self._latents + np.array([[-1e-9], [1e-9]]), (len(natural), 2, len(self._latents)))
        slopes = self._joint.with_gradients(self.layout.values(natural), around)[1].mean(1)
        return np.hstack([np.abs(np.nan_to_num(slopes)), 1e-6 * terms])

    def widened(self, stated: Bounds) -> tuple[Space, list[str]]:
        """The space in which the likelihood is defined, within any stated bounds, and a note on what that changed."""
        space, sites = self.space, self._program.sites
        plain = [name for name in self.layout.keys if sites[name].support == "interval"]
        fixed = space.parameters().flattened(dict.fromkeys(stated, 0))
        free = [name for name in space.parameters().flattened(dict.fromkeys(plain, 0)) if name not in fixed]
        limits = likelihood_limits(self._signature, space, map(space.names.index, free), self._start, self.trials[0])
        moved = {name.partition("[")[0]: 0 for name, ends in zip(space.names, (limits != space.limits).T) if any(ends)}
        note = f"The likelihood is defined beyond the range of the prior of {listed(moved)}. To keep that, use bounds=."
        bounds = dict(zip(space.names, map(tuple, limits.T))) | dict(stated)
        space = dataclasses.replace(space, limits=space.limits_of(bounds))
        # The start came from the prior, which knows nothing of the stated bounds.
        self._start = space.moved_inside(self._start)
        return space, [note] * bool(moved)

    def model(self, space: Space) -> UserModel:
        description = f"a {self._program.library} model"
        if self._latent:
            latents = Latents(LaidOutJoint(self._joint, self.layout), self._latents, self._seed)
            description += f" with {listed(self._latent)} integrated out"
            return latent_model(latents, space, self._start, self.trials, description)
        function = LaidOut(self._function, self.layout, space.parameters(), self.trials)
        check_units(function(self._start[None, None], self._data)[0, 0], None, None, space.shown(self._start))
        return settled(self._with_sampling(function).changed(description=description), space, self._start)

    def _with_sampling(self, function: UnitFunction) -> UserModel:
        program, layout, data = self._program, self.layout, self._data
        if self._factors or (simulator := program.simulator()) is None:
            return Empirical(function, data)
        simulate = Portable(_of_parameters(simulator, layout))
        is_elementwise = not program.is_discrete and not program.is_chained and function.units == len(program.y)
        if is_elementwise and (pivot := program.log_odds(layout.of_sites, layout.values(self.trials))) is not None:
            return Pivotal(function, data, simulate, LaidOut(pivot, layout, function.parameters, self.trials))
        return Simulated(function, data, simulate, program.is_discrete)


def _of_parameters(simulator: Callable[..., Array], layout: Layout) -> Callable[..., Array]:
    def simulate(p: dict[str, Any], rng: np.random.Generator) -> Array:
        return simulator(layout.of_sites.grouped(layout.values(layout.vector(p))), rng)

    return simulate
