"""Constrained fits along an interest, for one data set or a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rootstar.interest.base import Interest
from rootstar.model.base import Exact, Model
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, rows_of, spectrum, times
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.rescue import rescue
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.solver import maximise

T = TypeVar("T")

_STRIDE = 4.0
_MOST_SETBACKS = 4
_SCATTERED_STARTS = 6
_FAR_OUT = 100
# In standard errors on each side: where a profile is surveyed. They are evenly spaced in r for Student's t.
NODES = 1.2 * np.sinh(0.25 + 0.4 * np.arange(14))
# These reach past the usual limits of a parabola. Up to as many again are added, singly, while r is short of them.
USUAL_NODES = 5
_PAST_USUAL_LIMITS = 3.0
# With more rows than this, a profile is close to a parabola for several standard errors.
MANY_ROWS = 300
_SURVEY_TOLERANCE = 3e-3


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
        return [
            (
                self.interest.position(mode.theta)[0],
                self._standard_error_at(mode.theta, positive_inverse(mode.information))[0],
            )
            for mode in self.estimate.rivals
        ]

    def at(self, positions: Array) -> Optimum:
        """The highest likelihood on each level set."""
        finite_start, metric = self.estimate.finite_start
        fits = self._walk(positions, *self._nearest(positions, finite_start), metric)
        if not self.interest.is_flat:
            # With no finite estimate to start from, the path may also have taken the wrong branch of a level set.
            rows = np.flatnonzero(np.isnan(fits.theta[:, 0]) | ~self.is_determined)
            if rows.size:
                fits.improve(rows, self.take(rows)._from_afar(positions[rows]))
        rescue(fits, self.model, LevelSet(self.interest, positions, metric), self.estimate.best, self.tolerance)
        if starts := [*self.model.restarts(fits.theta, True), *self._across_bounds(fits)]:
            self._restart(fits, positions, np.concatenate(starts))
        for mode in self.estimate.rivals:
            rows = np.flatnonzero(np.broadcast_to(mode.found, len(positions)))
            theta, information = rows_of(mode.theta, rows), rows_of(mode.information, rows)
            other = self.take(rows)._walk(positions[rows], theta, None, positive_inverse(information))
            fits.improve(rows, other)
        if (higher := np.flatnonzero(fits.loglik >= self.estimate.best.loglik + self.slack)).size:
            self._record(higher[np.argsort(fits.loglik[higher])], fits)
        if self._remembers:
            known = self._known or (self.centre, finite_start)
            sound = fits.status == Status.CONVERGED
            self._known = np.concatenate([known[0], positions[sound]]), np.concatenate([known[1], fits.theta[sound]])
        return fits

    def _across_bounds(self, fits: Optimum) -> list[Array]:
        """A nuisance variance can have one mode at 0 and another inside, and the path follows only one of them."""
        if self.model.bounds is None or not self.is_surveyed:
            return []
        low, is_free = self.model.bounds[0], ~np.nan_to_num(self.gradient).any(0)
        is_held, was_held = (fits.theta <= low) & is_free, (self.estimate.best.theta <= low) & is_free
        inside = low + np.minimum(1, (self.model.bounds[1] - low) / 2)
        start = np.where(is_held, inside, np.where(was_held, low, fits.theta))
        start[~(is_held | was_held).any(1)] = np.nan
        return [start] if np.isfinite(start).any() else []

    def _record(self, rising: Array, fits: Optimum) -> None:
        data_sets = np.broadcast_to(rows_of(self._rows, rising), len(rising))
        is_new = fits.loglik[rising] > self._higher[data_sets, 0]
        self._higher[data_sets[is_new]] = np.column_stack([fits.loglik, fits.theta])[rising[is_new]]

    def _solve(self, model: Model, start: Array, positions: Array, metric: Array) -> Optimum:
        return maximise(model, start, LevelSet(self.interest, positions, metric), tolerance=self.tolerance)

    def _restart(self, fits: Optimum, positions: Array, starts: Array) -> None:
        tried = np.flatnonzero(np.isfinite(starts).all(1))
        rows = tried % len(positions)
        others = self._solve(self.model.take(rows), starts[tried], positions[rows], np.eye(starts.shape[1])[None])
        # In rising order, so that the highest for each position is put last.
        higher = np.flatnonzero(others.found & ~(others.loglik <= fits.loglik[rows] + 1e-6))
        higher = higher[np.argsort(others.loglik[higher])]
        fits.put(rows[higher], others.take(higher))

    def _from_afar(self, positions: Array) -> Optimum:
        """The best of scattered starts, for a level set that the path cannot reach, as one beyond a saddle."""
        (theta, metric), count = self.estimate.finite_start, len(positions)
        rows = np.tile(np.arange(count), _SCATTERED_STARTS)
        noise = np.random.default_rng(0).normal(0, 3, (_SCATTERED_STARTS, theta.shape[1])).repeat(count, axis=0)
        values, vectors = spectrum(metric := rows_of(metric, rows))
        starts = rows_of(theta, rows) + times(vectors, np.sqrt(np.abs(values)) * noise)
        fits = self._solve(self.model.take(rows), starts, positions[rows], metric)
        best = np.nan_to_num(fits.loglik, nan=-np.inf).reshape(-1, count).argmax(0)
        return fits.take(best * count + np.arange(count))

    def _nearest(self, positions: Array, finite_start: Array) -> tuple[Array, Array | None]:
        """A solved point near each position, and a guess from the parabola through the three nearest."""
        if self._known is None or len(self._known[0]) < 2:
            return finite_start, None
        known, thetas = self._known
        # Seen from the estimate, a point beyond the target may lie on another branch, so nearer ones are preferred.
        # A curved level set often has several, and then only nearer ones are used.
        gaps = self.interest.offset(positions[:, None], known)
        beyond = gaps * self.interest.offset(positions, self.centre)[:, None] < 0
        distances = np.abs(gaps) * np.where(beyond, 3 if self.interest.is_flat else np.inf, 1)
        nearest = np.argsort(distances, axis=1)[:, :3]
        is_usable = np.isfinite(np.take_along_axis(distances, nearest[:, -1:], 1))
        gaps = np.take_along_axis(gaps, nearest, 1)
        # Lagrange's weights. Large ones mean a wild extrapolation, and then the nearest point is the better guess.
        ratios = gaps[:, None] / (gaps[:, None] - gaps[:, :, None])
        weights = np.where(np.eye(gaps.shape[1], dtype=bool), 1, ratios).prod(2)
        start, tame = thetas[nearest[:, 0]], is_usable & (np.abs(weights).sum(1, keepdims=True) < 30)
        return start, np.where(tame, (weights[:, None] @ thetas[nearest])[:, 0], start)

    def _walk(self, targets: Array, theta: Array, guess: Array | None, metric: Array) -> Optimum:
        """Solve at each target, in strides from `theta` if it is too far to trust a single leap."""
        interest, count = self.interest, len(targets)
        theta = theta.repeat(count // len(theta), axis=0)
        here, stride = interest.position(theta), (_STRIDE * self.standard_error).repeat(count // len(self))
        if not interest.is_flat and self.estimate.recession is not None:
            stride = np.where(self.is_determined, stride, stride / 8)
        if interest.circular:
            stride = (
                np.full(count, 2.0) if self.model.numerics.is_concave and interest.is_flat else np.minimum(stride, 0.5)
            )
        remaining = interest.offset(targets, here)
        last = ~(np.abs(remaining) > stride)
        goal = np.where(last, targets, here + np.sign(remaining) * stride)
        start = theta if guess is None else np.where(last[:, None], guess, theta)
        fits = self._solve(self.model, start, goal, metric)
        if (fits.found & last).all():
            return fits
        found = fits.take(np.arange(count))
        rows, setbacks, latest = np.arange(count), np.zeros(count), theta.copy()
        metric = metric.repeat(count // len(metric), axis=0)
        while True:
            success, sound = found.found, found.status == Status.CONVERGED
            # A start of zero likelihood is cheap to try again. A fit that ended out of range settles it.
            unstarted = (found.status == Status.OUT_OF_RANGE) & ~found.on_boundary & np.isfinite(found.theta[:, 0])
            setbacks = setbacks + np.where(success, 0.02, np.where(unstarted, 0.2, 1.5))
            # So far out, a likelihood of zero is overflow, which says nothing about the interest's range.
            fits.status[rows[unstarted & (np.abs(found.theta).max(1) > _FAR_OUT)]] = Status.UNFINISHED
            blocked = (found.status == Status.OUT_OF_RANGE) & found.on_boundary
            hopeful = (setbacks <= _MOST_SETBACKS) & np.isfinite(here + stride) & ~blocked
            # A fit that ran to infinity is a poor start: the likelihood is flat all around it. It serves only
            # if the level set cannot be reached from anywhere else.
            latest[success] = found.theta[success]
            theta = np.where((sound | ~success)[:, None], latest, theta)
            smooth = sound & ~found.on_boundary
            metric[smooth] = positive_inverse(found.information[smooth])
            stride = np.where(success, 2 * stride, np.minimum(stride, np.abs(remaining)) / 4)
            here = np.where(success, goal, here)
            going = np.flatnonzero(np.where(success, ~last, hopeful))
            if not going.size:
                return fits
            state: tuple[Array, ...] = rows, targets, setbacks, metric, theta, latest, here, stride
            rows, targets, setbacks, metric, theta, latest, here, stride = (array[going] for array in state)
            remaining = interest.offset(targets, here)
            last = ~(np.abs(remaining) > stride)
            goal = np.where(last, targets, here + np.sign(remaining) * stride)
            found = self._solve(self.model.take(rows), theta, goal, metric)
            fits.put(rows, found)
