"""From a marginal likelihood by Laplace's approximation to a model whose integrals are accurate enough."""

from __future__ import annotations

import dataclasses
from typing import cast

import numpy as np

from rootstar.errors import FitError, NotAvailableError
from rootstar.models.latent.curvature import cheapest_curvature
from rootstar.models.latent.marginal import ByPanels, MarginalFunction
from rootstar.models.latent.rules import FINEST, MOST_FOR_QUADRATURE
from rootstar.models.latent.sampled import sampled_model
from rootstar.models.latent.units import Latents, Units
from rootstar.models.user.base import UserModel
from rootstar.models.user.function import DataSets
from rootstar.models.user.likelihood import Empirical
from rootstar.models.user.scaling import STEP
from rootstar.models.user.search import climb, settled
from rootstar.models.user.space import Space
from rootstar.numerics import Array
from rootstar.optimum.solver import maximise

# Errors in the log-likelihood, at about the 95% limits. Sampling gains accuracy slowly, so less is asked of it.
# An error of e moves a tail area by about the share e of itself.
_WANTED_OF_QUADRATURE, _WANTED_OF_SAMPLING, _MOST_ERROR = 0.003, 0.1, 0.25
_MOST_CELLS = 2**21
_PROBES = 8
_FAR_DOWN = 10.0
# The inner search for a mode, and the outer one for a constrained fit, are good to about this.
_LEAST_ERROR = 1e-4
# What a floor on a scale may change the log-likelihood by.
_FLOOR_EFFECT = 1e-7


class LatentModel(Empirical):
    function: MarginalFunction

    def __init__(self, function: MarginalFunction, description: str) -> None:
        super().__init__(function, DataSets(np.zeros((1, 1))))
        self.description = description

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        """Far down, a peak along an axis is only a search for the latent variables that failed."""
        starts = super().restarts(fits, is_constrained)
        return [start for start in starts if (self.loglik(start) > self.loglik(fits) - _FAR_DOWN).any()]

    def probes(self) -> Array:
        """The natural values of the centre, and of points about two standard errors from it."""
        moves = np.random.default_rng(0).normal(size=(_PROBES // 2, len(self.centre)))
        moves *= 2 / np.linalg.norm(moves, axis=1, keepdims=True)
        moves = np.vstack([np.zeros(len(self.centre)), moves, -moves]) * self.calculus.steps / STEP
        # Where the likelihood is skewed, a move is shortened to about the same drop.
        heights = self.loglik(self.calculus.inside(self.centre + moves))
        drops = np.nan_to_num(heights[0] - heights, nan=np.inf, posinf=np.inf)
        return self.calculus.natural(self.centre + moves * np.sqrt(2 / np.maximum(drops, 2))[:, None])

    def errors(self, natural: Array, level: float) -> Array:
        """A bound at this level on the error of the log-likelihood at each point, relative to that at the first."""
        return self.function.errors(natural, level, is_audit=True)[1:] + _LEAST_ERROR

    def with_draws(self, draws: int) -> UserModel:
        """Sampling at least so many points, if the integrals are sampled at all."""
        if not self.function.is_sampled or self.function.points >= draws:
            return self
        function = self.function
        while function.points < draws:
            function = function.changed(fineness=function.fineness + 1)
        return self._with(function)

    def _with(self, function: MarginalFunction) -> LatentModel:
        if function.is_sampled:
            # Laplace's approximation has found the coordinates and the bounds, so only the maximum is left to move.
            model = self.changed(function=function, notes=(function.note,)).with_numerics(is_rugged=False)
            top = maximise(model, model.start(), tolerance=0.01)
            return model.rescaled(self.calculus, top.theta[0] if top.found[0] else self.centre)
        plain = dataclasses.replace(self.calculus.space, contact=np.zeros_like(self.calculus.space.contact))
        found = settled(LatentModel(function, self.description), plain, self.calculus.natural(self.centre))
        return cast(LatentModel, found.changed(notes=(function.note,)))


def latent_model(latents: Latents, space: Space, start: Array, trials: Array, description: str) -> UserModel:
    """By a rule if one is accurate and affordable, and otherwise by sampling. Call it under `quietly`."""
    units = Units(latents.joint, trials[0], latents.start)
    form = cheapest_curvature(latents.joint, units, trials[0], latents.start)
    for kind in (MarginalFunction, ByPanels)[: 1 + (units.widest == 1)]:
        if form is None:
            break
        function = kind(latents, units, form, space.parameters(), trials)
        if not np.isfinite(function.totals(start[None])[0]):
            raise FitError(
                f"The latent variables have no finite density at the start ({space.shown(start)}). "
                "Check the data for missing values, or give rough values of the parameters in start=."
            )
        try:
            return _by_rule(function, space, start, description)
        except (_NoRuleError, FitError, NotAvailableError):
            # Panels are exact, so what they refuse is a fault of the likelihood itself.
            if kind is ByPanels:
                raise
    return sampled_model(latents, units, space, start, trials, description)


class _NoRuleError(Exception):
    pass


def _by_rule(function: MarginalFunction, space: Space, start: Array, description: str) -> UserModel:
    function = _smooth_at(function, start)
    model = cast(LatentModel, climb(LatentModel(function, description), space, start)[0])
    centre = model.calculus.natural(model.centre)
    function = _smooth_at(function, centre)
    function = function.changed(floors=_floors(function, space, centre))
    # Laplace's approximation may peak where the integrals are easier than at the true estimate, so both are tried.
    finer = _fine_enough(function, model.probes())
    if function.structure.widest > MOST_FOR_QUADRATURE:
        model = model._with(function)
    while True:
        function, model = finer, model if finer is model.function else model._with(finer)
        if (finer := _fine_enough(function, model.probes())) is function:
            return model


def _smooth_at(function: MarginalFunction, natural: Array) -> MarginalFunction:
    """Started there. With a corner or a second mode, every rule that is centred on one would err alike."""
    function = function.started_at(natural)
    if not isinstance(function, ByPanels) and (function.has_corner(natural) or function.has_other_modes(natural)):
        raise _NoRuleError
    return function


def _fine_enough(function: MarginalFunction, probes: Array) -> MarginalFunction:
    wanted = _WANTED_OF_QUADRATURE if function.structure.widest <= MOST_FOR_QUADRATURE else _WANTED_OF_SAMPLING
    while not (error := function.errors(probes).max()) <= (wanted if function.fineness else _WANTED_OF_QUADRATURE):
        finer = function.changed(fineness=function.fineness + 1)
        if finer.fineness == FINEST or finer.cells - function.cells > _MOST_CELLS / 2:
            if error <= (_MOST_ERROR if function.structure.widest > 1 else wanted):
                break
            raise _NoRuleError
        function = finer
    return function


def _floors(function: MarginalFunction, space: Space, centre: Array) -> Array:
    """For each scale at whose 0 the joint density is undefined, although the marginal likelihood has a limit there."""
    floors = np.zeros(len(centre))
    for index in np.flatnonzero(space.limits[0] == 0):
        points = np.tile(centre, (17, 1))
        points[:, index] *= np.append(4.0 ** -np.arange(16), 0)
        *heights, at_zero = function.totals(points)
        if not np.isfinite(at_zero) and (level := np.flatnonzero(np.abs(np.diff(heights)) < _FLOOR_EFFECT)).size:
            floors[index] = points[level[0], index]
    return floors
