"""A prior with narrow peaks, as a mixture of smooth priors: one for each way of choosing a peak for each parameter.

Newton's method would find one peak, or slide from a slab into the spike on it. So the smooth priors place the
proposals, and the true one weighs their points.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from dataclasses import dataclass

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.maxima import zoom
from rootstar.priors.bound import BoundPrior
from rootstar.priors.named import Factor, Values, indices_of, select
from rootstar.priors.parts import SingleParameter

# In standard errors: where each parameter's prior is scanned, and where a peak's width is looked for.
_SCAN = 3 * np.sinh(np.linspace(-6.5, 6.5, 4097))
_FALLS = np.geomspace(1e-7, 1e2, 120)
# The tails of a proposal reach a slab from a peak that is wider than this.
_NARROW = 0.2
_MOST_CHOICES = 256

Bump = tuple[float, float, float]
"""The centre and the standard deviation of a normal curve in a working value, and its log at the centre."""


def too_many_modes() -> NotAvailableError:
    return NotAvailableError(
        "The posterior has too many modes to integrate. Give fewer of the nuisance parameters a prior with several "
        "peaks, or use a sampler."
    )


@dataclass(frozen=True, eq=False)
class _Fixed(Factor):
    """A factor with some parameters fixed at their natural values in `base`."""

    whole: Factor
    parameters: Parameters
    is_fixed: Array
    base: Array

    def log_density(self, values: Values) -> Array:
        natural = np.where(self.is_fixed, self.base, select(values, self.parameters.names))
        return self.whole.log_density(self.parameters.grouped(natural))


@dataclass(frozen=True, eq=False)
class _Bumps:
    parameters: Parameters
    indices: list[int]
    bumps: Array

    def __call__(self, theta: Array) -> Array:
        centres, widths, tops = self.bumps.T
        return (tops - ((self.parameters.working(theta)[:, self.indices] - centres) / widths) ** 2 / 2).sum(1)


class Peaks:
    """Found by scanning the prior along each parameter, from the first of `trials` at which it is not zero."""

    def __init__(self, prior: BoundPrior, trials: Array, theta: Array, covariance: Array) -> None:
        self._prior, self._parameters = prior, (parameters := prior.model.parameters)
        self.bumps: dict[int, list[Bump]] = {}
        scanned = [f.traits for f in prior.on_values if f.traits.is_opaque or f.traits.is_separable]
        if not (scanned := [traits for traits in scanned if not traits.is_normal]):
            return
        self._trials = parameters.natural(trials)
        self._trials = np.vstack([self._trials, *(np.where(np.isnan(at), self._trials[0], at) for at in prior.spikes)])
        self._base = self._trials[np.isfinite(self._logs(self._trials)).argmax()]
        known = {k: traits.peaks for traits in scanned for k in indices_of(parameters, traits.names).tolist()}
        errors = np.sqrt(np.vecdot(parameters.basis @ covariance, parameters.basis))
        for k in range(len(errors)) if any(traits.is_opaque for traits in scanned) else known:
            if (
                errors[k] > 0
                and len(bumps := self._scan(k, parameters.working(theta)[k], errors[k], known.get(k, ()))) > 1
            ):
                self.bumps[k] = bumps

    def _logs(self, natural: Array) -> Array:
        logs = self._prior.stated(self._parameters.grouped(natural))
        return np.where(np.isfinite(logs), logs, -np.inf)

    def _scan(self, index: int, estimate: float, error: float, known: tuple[float, ...]) -> list[Bump]:
        """A bump for each peak, and one for any slab beneath them. Their logs are measured from that at the base."""
        single, at_base = SingleParameter(self._parameters, index), self._logs(self._base[None])[0]

        def along(working: Array) -> Array:
            natural = np.tile(self._base, (working.size, 1))
            natural[:, index] = single.natural(working.ravel())
            return self._logs(natural).reshape(working.shape) - at_base

        marks = single.position(np.array([0.0, *known]))
        grid = np.union1d(estimate + error * _SCAN, marks[np.isfinite(marks)])
        logs = along(grid)
        if not (tops := _prominent(logs)).size:
            return []
        centres, highest = zoom(along, grid[tops - 1], grid[tops + 1], 6)
        centres, highest = np.where(highest > logs[tops], centres, grid[tops]), np.fmax(highest, logs[tops])
        has_fallen = along(centres[:, None, None] + error * np.outer([-1, 1], _FALLS)) < highest[:, None, None] - 0.5
        left, right = error * _FALLS[np.where(has_fallen.any(2), has_fallen.argmax(2), -1)].T
        centres, widths = centres + (right - left) / 2, (right + left) / 2
        bumps = list(zip(centres, widths, highest))
        # Beyond its shoulders a log-concave peak falls at least twice as much when the distance doubles. One that does
        # not, like Cauchy's or a spike on a slab, leaves the likelihood a mode of its own.
        near, middle, far = along(centres[0] + widths[0] * np.outer([6, 12, 24], [-1, 1]))
        has_tail = (middle - far < 1.5 * (near - middle)) | (near - middle < np.log(2))
        if widths.min() > _NARROW * error or (len(bumps) == 1 and not has_tail.any()):
            return bumps
        logs = np.where((np.abs(grid - centres[:, None]) > 6 * widths[:, None]).all(0), logs, -np.inf)
        # Beside normal peaks, all that is left is their own tails.
        with_bumps = (highest[:, None] - ((grid - centres[:, None]) / (1.3 * widths[:, None])) ** 2 / 2).max(0)
        if not (logs > with_bumps).any():
            return bumps
        # A pole such as the horseshoe's is high but holds nothing.
        holds_mass = highest + np.log(widths / error) > along(centres + error * np.array([[-1], [1]])).max(0) - 10
        return [*itertools.compress(bumps, holds_mass), _slab(grid, logs, estimate, error)]

    def are_independent(self) -> bool:
        """Whether each of these parameters has its own factor, so that its peaks do not move with the others."""
        is_own = np.eye(len(self._base), dtype=bool)[list(self.bumps)]
        parts = [self._logs(np.where(own, self._trials, self._base)) - self._logs(self._base[None]) for own in is_own]
        whole, rest = self._logs(self._trials), self._logs(np.where(is_own.any(0), self._base, self._trials))
        return np.allclose(whole, rest + sum(parts), rtol=1e-8, atol=1e-8 * (1 + np.abs(self._logs(self._base[None]))))

    def priors(self, moved: BoundPrior) -> list[BoundPrior]:
        """The smooth priors, in the coordinates of `moved`."""
        if math.prod(map(len, self.bumps.values())) > _MOST_CHOICES:
            raise too_many_modes()
        parameters, indices, kept = moved.model.parameters, list(self.bumps), []
        is_fixed = np.isin(np.arange(len(self._base)), indices)
        for factor in moved.on_values:
            own = is_fixed if factor.traits.is_opaque else is_fixed[indices_of(parameters, factor.traits.names)]
            if not own.all() or factor.traits.is_opaque:
                kept.append(_Fixed(factor, parameters, is_fixed, self._base) if own.any() else factor)
        each = (_Bumps(parameters, indices, np.array(choice)) for choice in itertools.product(*self.bumps.values()))
        return [dataclasses.replace(moved, on_values=tuple(kept), on_theta=(*moved.on_theta, part)) for part in each]


def _prominent(logs: Array) -> Array:
    """The local maxima that a valley parts from every higher point."""
    inner, found = logs[1:-1], []
    for top in np.flatnonzero((inner > logs[:-2] + 1e-9) & (inner >= logs[2:] - 1e-9)) + 1:
        sides = logs[top - 1 :: -1] >= logs[top], logs[top + 1 :] > logs[top]
        falls = logs[top - 1 :: -1] < logs[top] - 0.5, logs[top + 1 :] < logs[top] - 0.5
        if all(not higher.any() or fallen[: higher.argmax()].any() for higher, fallen in zip(sides, falls)):
            found.append(top)
    return np.array(found, int)


def _slab(grid: Array, logs: Array, estimate: float, error: float) -> Bump:
    """The bump whose product with a normal likelihood has the same total and mean as the prior's has."""
    offsets = (grid - estimate) / error
    logs = logs - offsets**2 / 2
    masses = np.exp(logs - logs.max()) * np.gradient(offsets)
    mean = np.average(offsets, weights=masses)
    # It stays about as wide as the likelihood, since the other priors may move this parameter.
    precision = np.clip(1 / np.average((offsets - mean) ** 2, weights=masses) - 1, 0.1, 4)
    centre = mean * (1 + 1 / precision)
    top = logs.max() + np.log(masses.sum() * np.sqrt((1 + precision) / (2 * np.pi))) + centre * mean / 2
    return estimate + error * centre, error / np.sqrt(precision), top
