"""A model whose log-likelihood is a surface through sampled scores."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.models.latent.surface import Surface
from rootstar.models.latent.survey import Survey
from rootstar.models.latent.units import Latents, Units
from rootstar.models.user.base import UserModel
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.likelihood import Empirical
from rootstar.models.user.search import settled
from rootstar.models.user.space import Space
from rootstar.numerics import Array, special

# The draws that are asked for are those within each half of a standard error, out to three on either side.
_STRETCHES = 12


class _OnSurface(UnitFunction):
    has_inner_search = True

    def __init__(self, surface: Surface, trials: Array, by_unit: bool) -> None:
        self._surface, self.trials, self._by_unit = surface, trials, by_unit
        self.units = surface.scores.values.shape[2] if by_unit else 1

    @property
    def cost(self) -> float:
        return 1e-8 * len(self._surface.scores.natural)

    def __call__(self, natural: Array, data: DataSets) -> Array:
        values = self._surface(natural.reshape(-1, natural.shape[2]), self._by_unit)
        return values.reshape(*natural.shape[:2], self.units)


class SampledModel(Empirical):
    """Only r* needs the units, so everything else works on their total."""

    def __init__(self, surface: Surface, trials: Array, draws: int, again: Callable[[int], UserModel]) -> None:
        super().__init__(_OnSurface(surface, trials, False), DataSets(np.zeros((1, 1))))
        self.surface, self._by_unit, self._draws, self._again = surface, _OnSurface(surface, trials, True), draws, again
        self.nobs, self.numerics = self._by_unit.units, dataclasses.replace(self.numerics, is_rugged=False)

    def unit_logliks(self, theta: Array) -> Array:
        return self.calculus.values(self._by_unit, theta, self.data)

    def scores(self, theta: Array, data: DataSets) -> tuple[Array, Array]:
        return Empirical.scores(self.changed(function=self._by_unit), theta, data)

    def loglik_constant(self) -> float:
        raise NotAvailableError(
            "These latent variables are integrated out by MCMC, which gives the log-likelihood only up to a constant. "
            "Test a smaller model as a list of constraints."
        )

    def errors(self, natural: Array, level: float) -> Array:
        """As `LatentModel.errors`, and infinite beyond the points that were sampled."""
        errors = special.ndtri((1 + level) / 2) * self.surface.errors(natural)
        # The true curve is 0 at its own maximum, so an error in the place of ours lowers all of it.
        errors += self.surface.typical_error**2 / 8 + 0.002
        return np.where(self.surface.is_beyond(natural[1:]), np.inf, errors)

    def with_draws(self, draws: int) -> UserModel:
        return self if _STRETCHES * draws <= self._draws else self._again(_STRETCHES * draws)


def sampled_model(
    latents: Latents, units: Units, space: Space, start: Array, trials: Array, description: str, least_draws: int = 0
) -> UserModel:
    survey = Survey(latents.joint, units, latents.start, space, latents.seed)
    surface = survey.surface(start, least_draws)
    again = functools.partial(sampled_model, latents, units, space, start, trials, description)
    points = surface.scores.natural
    best = points[surface(points).argmax()]
    for side, index in np.argwhere(np.isfinite(space.limits)):
        if not surface.is_beyond(np.where(np.arange(len(best)) == index, space.limits[side], best)[None])[0]:
            space = space.touching(side, index, 1 if side else int(surface.straightening.powers[index]))
    model = settled(SampledModel(surface, points[:4], survey.draws, again), space, best)
    note = f"The latent variables are integrated out by MCMC, with {survey.draws:,} draws at {len(points)} points."
    return model.changed(description=description, notes=(note,))
