"""Reaching a level set: where to start from, and how to get there when one leap is too far."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rootstar.model.base import Model
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, rows_of, spectrum, times
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.solver import maximise

if TYPE_CHECKING:
    from rootstar.optimum.profile import Profile

_STRIDE = 4.0
_MOST_SETBACKS = 4
_SCATTERED_STARTS = 6
_FAR_OUT = 100


def walk(
    profile: Profile, targets: Array, theta: Array, guess: Array | None, metric: Array, leaps: Array | bool = False
) -> Optimum:
    """Solve at each target, in strides from `theta` if it is too far to trust a single leap.

    A row that `leaps` tries the whole way first, as suits a start that is itself as good as infinitely far.
    """
    interest, count = profile.interest, len(targets)
    theta = theta.repeat(count // len(theta), axis=0)
    here, stride = interest.position(theta), (_STRIDE * profile.standard_error).repeat(count // len(profile))
    if not interest.is_flat and profile.estimate.recession is not None:
        stride = np.where(profile.is_determined, stride, stride / 8)
    if interest.circular:
        stride = (
            np.full(count, 2.0) if profile.model.numerics.is_concave and interest.is_flat else np.minimum(stride, 0.5)
        )
    remaining = interest.offset(targets, here)
    stride = np.where(leaps, np.fmax(stride, np.abs(remaining)), stride)
    last = ~(np.abs(remaining) > stride)
    goal = np.where(last, targets, here + np.sign(remaining) * stride)
    start = theta if guess is None else np.where(last[:, None], guess, theta)
    fits = _solve(profile, profile.model, start, goal, metric)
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
        found = _solve(profile, profile.model.take(rows), theta, goal, metric)
        fits.put(rows, found)


def nearest_start(profile: Profile, solved: tuple[Array, Array] | None, positions: Array) -> tuple[Array, Array | None]:
    """A solved point near each position, and a guess from the parabola through the three nearest."""
    if solved is None or len(solved[0]) < 2:
        return profile.estimate.finite_start[0], None
    known, thetas = solved
    # Seen from the estimate, a point beyond the target may lie on another branch, so nearer ones are preferred.
    # A curved level set often has several, and then only nearer ones are used.
    gaps = profile.interest.offset(positions[:, None], known)
    beyond = gaps * profile.interest.offset(positions, profile.centre)[:, None] < 0
    distances = np.abs(gaps) * np.where(beyond, 3 if profile.interest.is_flat else np.inf, 1)
    nearest = np.argsort(distances, axis=1)[:, :3]
    is_usable = np.isfinite(np.take_along_axis(distances, nearest[:, -1:], 1))
    gaps = np.take_along_axis(gaps, nearest, 1)
    # Lagrange's weights. Large ones mean a wild extrapolation, and then the nearest point is the better guess.
    ratios = gaps[:, None] / (gaps[:, None] - gaps[:, :, None])
    weights = np.where(np.eye(gaps.shape[1], dtype=bool), 1, ratios).prod(2)
    start, tame = thetas[nearest[:, 0]], is_usable & (np.abs(weights).sum(1, keepdims=True) < 30)
    return start, np.where(tame, (weights[:, None] @ thetas[nearest])[:, 0], start)


def from_afar(profile: Profile, positions: Array) -> Optimum:
    """The best of scattered starts, for a level set that the path cannot reach, as one beyond a saddle."""
    (theta, metric), count = profile.estimate.finite_start, len(positions)
    rows = np.tile(np.arange(count), _SCATTERED_STARTS)
    noise = np.random.default_rng(0).normal(0, 3, (_SCATTERED_STARTS, theta.shape[1])).repeat(count, axis=0)
    values, vectors = spectrum(metric := rows_of(metric, rows))
    starts = rows_of(theta, rows) + times(vectors, np.sqrt(np.abs(values)) * noise)
    fits = _solve(profile, profile.model.take(rows), starts, positions[rows], metric)
    best = np.nan_to_num(fits.loglik, nan=-np.inf).reshape(-1, count).argmax(0)
    return fits.take(best * count + np.arange(count))


def restart(profile: Profile, fits: Optimum, positions: Array, starts: Array) -> None:
    tried = np.flatnonzero(np.isfinite(starts).all(1))
    rows = tried % len(positions)
    others = _solve(profile, profile.model.take(rows), starts[tried], positions[rows], np.eye(starts.shape[1])[None])
    # In rising order, so that the highest for each position is put last.
    higher = np.flatnonzero(others.found & ~(others.loglik <= fits.loglik[rows] + 1e-6))
    higher = higher[np.argsort(others.loglik[higher])]
    fits.put(rows[higher], others.take(higher))


def across_bounds(profile: Profile, fits: Optimum) -> list[Array]:
    """A nuisance variance can have one mode at 0 and another inside, and the path follows only one of them."""
    if profile.model.bounds is None or not profile.is_surveyed:
        return []
    low, is_free = profile.model.bounds[0], ~np.nan_to_num(profile.gradient).any(0)
    is_held, was_held = (fits.theta <= low) & is_free, (profile.estimate.best.theta <= low) & is_free
    inside = low + np.minimum(1, (profile.model.bounds[1] - low) / 2)
    start = np.where(is_held, inside, np.where(was_held, low, fits.theta))
    start[~(is_held | was_held).any(1)] = np.nan
    return [start] if np.isfinite(start).any() else []


def _solve(profile: Profile, model: Model, start: Array, positions: Array, metric: Array) -> Optimum:
    return maximise(model, start, LevelSet(profile.interest, positions, metric), tolerance=profile.tolerance)
