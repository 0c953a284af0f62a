"""Hamiltonian Monte Carlo for the latent variables alone, at many values of the parameters at once.

Each unit accepts or rejects its own move, so many small units mix as fast as one.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rootstar.models.latent.units import JointDensity, Units
from rootstar.numerics import Array

_ACCEPTANCE = 0.8
_MOST_LEAPS = 256
# The step for a score, in the complete data's standard errors.
_DIFFERENCE = 0.02


class Chains:
    """A workspace, with a chain for each row of the parameters."""

    def __init__(self, joint: JointDensity, units: Units, start: Array, count: int, rng: np.random.Generator) -> None:
        self._joint, self._units, self._rng = joint, units, rng
        # Chains that start apart can disagree, and so show that they do not mix.
        self._latents = start + rng.uniform(-1, 1, (count, len(start))) * units.is_used
        self._steps, self._leaps = np.full((count, units.count), 0.3), 4.0
        self._squares: Array | None = None
        self.evaluations = 0

    def _at(self, natural: Array, latents: Array) -> tuple[Array, Array]:
        self.evaluations += 1
        terms, gradients = self._joint.with_gradients(natural, latents[:, None])
        return terms, gradients[:, 0]

    def move_to(self, natural: Array, places: Array, iterations: int) -> None:
        """And warm up there. `places` are the same points, whitened, along which the scales are smoothed."""
        self._natural = natural
        terms, gradients = self._at(natural, self._latents)
        self._heights, self._gradients = np.fmax(self._units.totals(terms), -np.inf), np.nan_to_num(gradients)
        basis = np.linalg.qr(np.column_stack([np.ones(len(places)), places]))[0]
        for iteration in range(iterations):
            # The mean square of a gradient is the variable's precision, given the others.
            squares = np.clip(self._gradients**2, 1e-30, 1e30)
            self._squares = squares if self._squares is None else (self._squares + squares) / 2
            self._scales = np.exp(-basis @ (basis.T @ np.log(self._squares)) / 2) * self._units.is_used
            chances = self._advance(is_measured=iteration % 4 == 3)
            self._steps *= np.exp((chances - _ACCEPTANCE) * 4 / (4 + iteration))
            self._steps = self._steps.clip(1e-6, 2)

    def _advance(self, is_measured: bool = False) -> Array:
        """A trajectory that `is_measured` runs until most turn back. The others go a random share of that way."""
        units, rng = self._units, self._rng
        steps = self._scales * (self._steps * rng.uniform(0.4, 1.2, self._steps.shape))[:, units.of_latent]
        momenta = rng.standard_normal(steps.shape)
        before, latents, gradients = units.sums(momenta**2) / 2, self._latents, self._gradients
        momenta += steps * gradients / 2
        travel = np.zeros(steps.shape)
        for leap in range(_MOST_LEAPS if is_measured else int(np.ceil(self._leaps * rng.uniform(0.25, 0.85)))):
            latents = latents + steps * momenta
            terms, gradients = self._at(self._natural, latents)
            if is_measured:
                travel += momenta
            momenta += steps * gradients
            if is_measured and (units.sums(travel * momenta) > 0).mean(0) @ units.sizes < units.sizes.sum() / 2:
                self._leaps = (self._leaps + leap + 1) / 2
                break
        else:
            self._leaps = _MOST_LEAPS if is_measured else self._leaps
        momenta -= steps * gradients / 2
        heights = units.totals(terms)
        chances = np.nan_to_num(np.exp(np.minimum(heights - self._heights + before - units.sums(momenta**2) / 2, 0)))
        is_taken = rng.random(chances.shape) < chances
        self._heights = np.where(is_taken, heights, self._heights)
        self._latents = np.where(is_moved := is_taken[:, units.of_latent], latents, self._latents)
        self._gradients = np.where(is_moved, gradients, self._gradients)
        return chances

    def spreads(self, shifted: Callable[[Array], Array], size: int) -> Array:
        """The typical size of the complete data's score along each axis. `shifted` moves the parameters along them."""
        here = self._at(self._natural, self._latents)[0]
        changes = [self._at(shifted(1e-6 * axis), self._latents)[0] - here for axis in np.eye(size)]
        return 1e6 * np.nanmedian(np.linalg.norm(changes, axis=2), axis=1)

    def scores(self, shifted: Callable[[Array], Array], size: int, iterations: int) -> tuple[Array, Array]:
        """Each unit's marginal score (chain, axis, unit), and the draws of their total (draw, chain, axis).

        The mean of the complete data's likelihood ratio is the marginal one. For a short step that is Fisher's
        identity, and it holds across a kink or a jump too. The steps alternate in sign, so their bias cancels.
        """
        steps = _DIFFERENCE / np.fmax(self.spreads(shifted, size), 1)
        points = [[shifted(sign * move) for move in np.diag(steps)] for sign in (1, -1)]
        sums, totals = np.zeros((len(self._steps), size, self._units.count)), []
        for iteration in range(iterations):
            self._advance()
            heights = np.stack([self._units.totals(self._at(at, self._latents)[0]) for at in points[iteration % 2]], 1)
            ratios = np.nan_to_num(np.expm1(np.minimum(heights - self._heights[:, None], 20)))
            sums += (scores := ratios * ((-1) ** iteration / steps[:, None]))
            totals.append(scores.sum(2))
        return sums / iterations, np.array(totals)
