"""Constrained fits along an interest, for one data set or a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rootstar.interest.base import Interest
from rootstar.model.base import Exact
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, rows_of, times
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.rescue import rescue
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.walk import across_bounds, from_afar, nearest_start, restart, walk

T = TypeVar("T")

# In standard errors on each side: where a profile is surveyed. They are evenly spaced in r for Student's t.
NODES = 1.2 * np.sinh(0.25 + 0.4 * np.arange(14))
# These reach past the usual limits of a parabola. Up to as many again are added, singly, while r is short of them.
USUAL_NODES = 5
_PAST_USUAL_LIMITS = 3.0
# With more rows than this, a profile is close to a parabola for several standard errors.
MANY_ROWS = 300
_SURVEY_TOLERANCE = 3e-3
# In standard errors: where a mode at infinity is looked for.
_AS_IF_INFINITE = 100


class Profile:
    """A workspace for one question. With one data set it remembers its fits, as starts for the next ones.

    Wherever positions are passed, there is one for each data set, or any number for the only one.
    """

    def __init__(self, estimate: Estimate, interest: Interest) -> None:
        self.estimate, self.interest, self.model = estimate, interest, estimate.model
        self.tolerance = 0.0
        """For constrained fits, if that is looser than the model's own."""
        self._known: tuple[Array, Array] | None = None
        self._seeds: tuple[Array, Array] | None = None
        self._derived: dict[Callable[[Profile], Any], Any] = {}
        # The rest have a row for each data set of the profile that this one was taken from, and are shared with it.
        self._rows = np.arange(len(estimate))
        self._higher = np.full((len(estimate), estimate.best.theta.shape[1] + 1), -np.inf)
        self._by_row: dict[Callable[[Profile], Array], tuple[Array, Array]] = {}

    def __len__(self) -> int:
        return len(self.estimate)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "exact"} | {"_derived": {}, "_by_row": {}}

    def take(self, rows: Array) -> Profile:
        if len(self._higher) == 1:
            return self
        part = Profile(self.estimate.take(rows), self.interest)
        part.tolerance, part._higher, part._by_row = self.tolerance, self._higher, self._by_row
        part._rows = rows_of(self._rows, rows)
        return part

    def afresh(self, tolerance: float = 0.0) -> Profile:
        """The same, without the memory of fits, for a verdict that must not depend on what was asked before it."""
        twin = object.__new__(Profile)
        vars(twin).update(vars(self), _known=self._seeds, tolerance=tolerance)
        return twin

    def for_new_question(self) -> Profile:
        """It keeps only what was derived from the estimate and the interest alone."""
        twin = self.afresh()
        twin._higher = np.full_like(self._higher, -np.inf)
        return twin

    @property
    def is_beaten(self) -> Array:
        """For each data set, whether some constrained fit has been higher than the estimate."""
        return self._higher[self._rows, 0] > -np.inf

    @property
    def higher(self) -> Array:
        """The highest such fit."""
        return self._higher[self._rows, 1:]

    def derived(self, function: Callable[[Profile], T]) -> T:
        """A function of the estimate and the interest alone, worked out once."""
        if function in self._derived:
            return self._derived[function]
        value = function(self.afresh())
        # What found a higher mode must find it again for the next question.
        if not self.is_beaten.any():
            self._derived[function] = value
        return value

    def derived_rows(self, function: Callable[[Profile], Array], rows: Array) -> Array:
        """The same for a function with a row for each data set. Only these rows are worked out."""
        if len(self._higher) == 1:
            return self.derived(function).repeat(len(rows), axis=0)
        wanted = np.broadcast_to(rows_of(self._rows, rows), len(rows))
        known, values = self._by_row.get(function) or (np.zeros(len(self._higher), bool), None)
        missing, firsts = np.unique(wanted, return_index=True)
        if (is_new := ~known[missing]).any() or values is None:
            found = function(self.take(rows[firsts[is_new]]).afresh())
            values = np.empty((len(known), *found.shape[1:]), found.dtype) if values is None else values
            values[missing[is_new]], known[missing] = found, True
            self._by_row[function] = known, values
        return values[wanted]

    @property
    def is_surveyed(self) -> bool:
        numerics = self.model.numerics
        return numerics.is_rugged and not numerics.is_concave and self.model.nobs <= MANY_ROWS

    def survey(self) -> None:
        """Look for a higher mode, if there may be one. Every later fit starts from those that this makes."""
        if not self.is_surveyed:
            return
        positions, _, thetas = self.surveyed(np.arange(len(self)))
        if self._remembers:
            sound = np.isfinite(thetas[..., 0])
            self._seeds = np.append(self.centre, positions[sound]), np.vstack([self.estimate.best.theta, thetas[sound]])
            self._known = self._seeds

    @property
    def _remembers(self) -> bool:
        return len(self) == 1 and self.estimate.finite_start[0] is self.estimate.best.theta and not self.estimate.rivals

    def surveyed(self, rows: Array) -> tuple[Array, Array, Array]:
        """At positions that depend on the data and the interest alone: each one, its deviance and its theta.

        They are shaped (rows, side, node), lower side first, and are NaN where no fit was made or found. So is a
        theta that ran to infinity.
        """
        table = self.derived_rows(Profile._surveyed, rows)
        return table[..., 0], table[..., 1], table[..., 2:]

    def _surveyed(self) -> Array:
        table = np.full((len(self), 2, 2 * USUAL_NODES, 2 + self.estimate.best.theta.shape[1]), np.nan)
        wanted = (self.is_determined & np.isfinite(self.centre + self.standard_error))[:, None].repeat(2, 1)
        for stage in np.split(np.arange(table.shape[2]), range(USUAL_NODES, table.shape[2])):
            rows, sides, nodes = np.nonzero(wanted[..., None] & np.isin(np.arange(table.shape[2]), stage))
            if rows.size:
                positions = self.at_nodes(rows, sides, nodes)
                fits = self.take(rows).afresh(_SURVEY_TOLERANCE).at(positions)
                deviances = 2 * (self.estimate.best.loglik[rows] - fits.loglik)
                thetas = np.where((fits.status == Status.CONVERGED)[:, None], fits.theta, np.nan)
                table[rows, sides, nodes] = np.column_stack([positions, deviances, thetas])
            last = table[:, :, stage[-1]]
            wanted = (last[..., 1] < _PAST_USUAL_LIMITS**2) & (last[..., 0] != [self.interest.low, self.interest.high])
        return table

    def at_nodes(self, rows: Array, sides: Array, nodes: Array) -> Array:
        """The positions of some nodes. Side 0 is below the estimate."""
        offsets = self.standard_error[rows] * NODES[nodes]
        if self.interest.circular:
            # They stop short of half way round, where the two sides meet.
            offsets = np.arctan(offsets) * 2 / 3
        elif not self.interest.is_flat:
            # A curved level set shrinks to a point at the end of the range, so they close in on it by degrees.
            room = np.abs(np.where(sides, self.interest.high, self.interest.low) - self.centre[rows])
            offsets = np.where((room > 0) & (room < np.inf), room * np.tanh(offsets / room), offsets)
        return np.clip(self.centre[rows] + (2 * sides - 1) * offsets, self.interest.low, self.interest.high)

    @functools.cached_property
    def exact(self) -> Exact:
        return self.model.exact or Exact()

    @functools.cached_property
    def slack(self) -> Array:
        """How far rounding may lift a constrained fit above the estimate."""
        return self.estimate.slack

    @functools.cached_property
    def centre(self) -> Array:
        """The estimate's position."""
        return self.interest.position(self.estimate.best.theta)

    @functools.cached_property
    def gradient(self) -> Array:
        """The gradient of the constraint at the estimate."""
        return self.interest.constraint(self.estimate.best.theta, self.centre, 1)[1]

    @functools.cached_property
    def is_determined(self) -> Array:
        """Whether the data pin the interest down, as they may although other parameters are infinite."""
        if self.estimate.recession is None:
            return np.ones(len(self), bool)
        turns = (0, np.pi / 2) if self.interest.circular else (0,)
        gradients = [self.interest.constraint(self.estimate.best.theta, self.centre + turn, 1)[1] for turn in turns]
        return np.all([self.estimate.determines(gradient) for gradient in gradients], axis=0)

    @functools.cached_property
    def is_at_bound(self) -> Array:
        """Whether the interest depends on a parameter that is estimated on its bound."""
        return (self.estimate.at_bound & (self.gradient != 0)).any(1)

    @functools.cached_property
    def standard_error(self) -> Array:
        """The standard error of the position. For an estimate at an extreme, some distance that matters."""
        best, (finite_start, metric) = self.estimate.best, self.estimate.finite_start
        standard_error = self._standard_error_at(best.theta, self.estimate.covariance)
        if finite_start is not best.theta:
            standard_error = np.where(
                self.is_determined & ~best.on_boundary, standard_error, self._standard_error_at(finite_start, metric)
            )
        return np.minimum(standard_error, 1) if self.interest.circular else standard_error

    def _standard_error_at(self, theta: Array, covariance: Array) -> Array:
        position = self.interest.position(theta)
        gradient = self.interest.constraint(theta, position, 1)[1]
        return np.sqrt(np.vecdot(gradient, times(covariance, gradient))) / np.abs(self.interest.slope(theta, position))

    def modes(self) -> list[tuple[float, float]]:
        """The position and spread of each rival mode of the only data set."""
        modes, reach = [], _AS_IF_INFINITE * self.standard_error[0]
        for mode in self.estimate.rivals:
            position = self.interest.position(mode.theta)[0]
            spread = self._standard_error_at(mode.theta, positive_inverse(mode.information))[0]
            if mode.status[0] == Status.INFINITE:
                # Where its climb happened to stop means nothing, and fits are dear so far out.
                position, spread = np.clip(position, *self.centre + np.array([-reach, reach])), min(spread, reach / 3)
            modes.append((position, spread))
        return modes

    def at(self, positions: Array) -> Optimum:
        """The highest likelihood on each level set."""
        finite_start, metric = self.estimate.finite_start
        fits = walk(self, positions, *nearest_start(self, self._known, positions), metric)
        if not self.interest.is_flat:
            # With no finite estimate to start from, the path may also have taken the wrong branch of a level set.
            rows = np.flatnonzero(np.isnan(fits.theta[:, 0]) | ~self.is_determined)
            if rows.size:
                fits.improve(rows, from_afar(self.take(rows), positions[rows]))
        rescue(fits, self.model, LevelSet(self.interest, positions, metric), self.estimate.best, self.tolerance)
        if starts := [*self.model.restarts(fits.theta, True), *across_bounds(self, fits)]:
            restart(self, fits, positions, np.concatenate(starts))
        for mode in self.estimate.rivals:
            rows = np.flatnonzero(np.broadcast_to(mode.found, len(positions)))
            theta, information = rows_of(mode.theta, rows), rows_of(mode.information, rows)
            leaps = (
                (rows_of(mode.status, rows) == Status.INFINITE) & self.interest.is_flat & (not self.interest.circular)
            )
            other = walk(self.take(rows), positions[rows], theta, None, positive_inverse(information), leaps)
            fits.improve(rows, other)
        if (higher := np.flatnonzero(fits.loglik >= self.estimate.best.loglik + self.slack)).size:
            self._record(higher[np.argsort(fits.loglik[higher])], fits)
        if self._remembers:
            known = self._known or (self.centre, finite_start)
            sound = fits.status == Status.CONVERGED
            self._known = np.concatenate([known[0], positions[sound]]), np.concatenate([known[1], fits.theta[sound]])
        return fits

    def _record(self, rising: Array, fits: Optimum) -> None:
        data_sets = np.broadcast_to(rows_of(self._rows, rising), len(rising))
        is_new = fits.loglik[rising] > self._higher[data_sets, 0]
        self._higher[data_sets[is_new]] = np.column_stack([fits.loglik, fits.theta])[rising[is_new]]
