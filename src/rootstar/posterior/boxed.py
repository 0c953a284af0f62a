"""Coordinates in which the edges of a prior's range are bounds, so that the integrand is smooth up to them."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.interest.base import Interest, Linear, Ratio, Smooth
from rootstar.model.transformed import Transformed, cleaned
from rootstar.numerics import Array
from rootstar.numerics.bisection import bisect
from rootstar.priors.bound import BoundPrior
from rootstar.priors.parts import SingleParameter

# An edge this many standard errors from the estimate is left as a cliff, which few points meet.
_FAR = 5.0
_FARTHEST = 2e3


@dataclass(frozen=True, eq=False)
class _Field:
    function: Any
    matrix: Array

    def __call__(self, theta: Array) -> Array:
        return self.function(theta @ self.matrix.T)


@dataclass(frozen=True, eq=False)
class _Smooth(_Field):
    def __call__(self, theta: Array, order: int = 0) -> Any:
        value, gradient, hessian = self.function(theta @ self.matrix.T, order)
        return value, gradient @ self.matrix, None if hessian is None else self.matrix.T @ hessian @ self.matrix


def _moved(smooth: Smooth, matrix: Array) -> Smooth:
    return (
        Linear(cleaned(smooth.weights @ matrix), smooth.shift)
        if isinstance(smooth, Linear)
        else _Smooth(smooth, matrix)
    )


def _parts(interest: Interest) -> dict[str, Smooth]:
    return {"top": interest.top, "bottom": interest.bottom} if isinstance(interest, Ratio) else {"top": interest.top}


def _stated_edges(prior: BoundPrior) -> Array:
    """The range of each working value, (p, 2)."""
    parameters, edges = prior.model.parameters, np.column_stack(prior.traits.support)
    for index in np.flatnonzero(np.isfinite(edges).any(1)):
        own = SingleParameter(parameters, int(index))
        working = own.position(edges[index])
        # A value outside the parameter's own range, such as a negative standard deviation, is no edge.
        is_edge = np.isclose(own.natural(working), edges[index]) & ~np.isnan(working)
        edges[index] = np.where(is_edge, working, [-np.inf, np.inf])
    return edges


def _found_edges(prior: BoundPrior, trials: Array, spreads: Array) -> Array:
    """The same for a function: values of one parameter beyond which it is zero, whatever the others are."""
    parameters, working = prior.model.parameters, prior.model.parameters.working(trials)
    plain = dataclasses.replace(parameters, basis=np.eye(len(spreads)), origin=np.zeros(len(spreads)))
    edges, moved = np.tile([-np.inf, np.inf], (len(spreads), 1)), np.eye(len(spreads), dtype=bool).repeat(2, axis=0)

    def is_possible(points: Array) -> Array:
        return prior.stated(plain.grouped(plain.natural(points))) > -np.inf

    if (possible := is_possible(working)).all() or not possible.any():
        return edges
    base, reach = working[possible.argmax()], np.outer(spreads, [-_FARTHEST, _FARTHEST]).ravel()
    own = base.repeat(2)
    found = bisect(
        lambda at: is_possible(np.where(moved, at[:, None], base)), own, own + reach, 1e-12 * (abs(reach) + abs(own))
    )[1]
    is_edge = [not is_possible(np.where(row, edge, working)).any() for row, edge in zip(moved, found)]
    return np.where(is_edge, found, edges.ravel()).reshape(-1, 2)


def _is_new(rows: list[Array], row: Array) -> bool:
    return bool(np.linalg.matrix_rank(np.array([*rows, row]), 1e-9) > len(rows))


def _near_edges(prior: BoundPrior, trials: Array, theta: Array, covariance: Array, is_infinite: bool) -> Array:
    parameters = prior.model.parameters
    if not prior.on_values or parameters.aliases is not None:
        return np.tile([-np.inf, np.inf], (len(parameters.names), 1))
    spreads = np.sqrt(np.vecdot(parameters.basis @ covariance, parameters.basis))
    edges = _stated_edges(prior)
    if prior.traits.is_opaque:
        found = _found_edges(prior, trials, spreads)
        edges = np.column_stack([np.maximum(edges, found)[:, 0], np.minimum(edges, found)[:, 1]])
    is_far = (edges - parameters.working(theta)[:, None]) * [-1, 1] > _FAR * spreads[:, None]
    return np.where(is_far & (not is_infinite), [-np.inf, np.inf], edges)


def leans_on_bounds(prior: BoundPrior) -> bool:
    """Whether a flat interest follows bounded coordinates and free ones, so that it needs new ones to have planes."""
    if prior.model.bounds is None or not prior.interest.is_flat:
        return False
    weights = np.array([part.weights for part in _parts(prior.interest).values() if isinstance(part, Linear)])
    is_bounded = np.isfinite(prior.model.bounds).any(0)
    free = weights[:, ~is_bounded] / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-300)
    return bool(weights[:, is_bounded].any() and free.size and np.linalg.matrix_rank(free, 1e-6) == len(weights))


def boxed(
    prior: BoundPrior, trials: Array, theta: Array, covariance: Array, is_infinite: bool
) -> tuple[BoundPrior, Array]:
    """The density in new coordinates, and the matrix that takes theta to them. `theta` (p,) is the estimate."""
    model, parameters, size = prior.model, prior.model.parameters, len(theta)
    edges = _near_edges(prior, trials, theta, covariance, is_infinite)
    if not np.isfinite(edges).any() and not leans_on_bounds(prior):
        return prior, np.eye(size)
    forward, bounds = _box(prior, edges - parameters.origin[:, None], covariance)
    matrix = np.linalg.inv(forward)
    interest = copy.copy(prior.interest)
    vars(interest).update({name: _moved(part, matrix) for name, part in _parts(interest).items()})
    on_theta, jacobians = (tuple(_Field(part, matrix) for part in parts) for parts in (prior.on_theta, prior.jacobians))
    moved = Transformed(model, matrix, np.zeros(size), bounds)
    return dataclasses.replace(prior, model=moved, interest=interest, on_theta=on_theta, jacobians=jacobians), forward


def _box(prior: BoundPrior, edges: Array, covariance: Array) -> tuple[Array, tuple[Array, Array]]:
    """Rows that measure each bounded thing, then the interest, then whatever is uncorrelated with those."""
    model, size = prior.model, len(covariance)
    low, high = model.bounds or (np.full(size, -np.inf), np.full(size, np.inf))
    own = np.flatnonzero(np.isfinite(low) | np.isfinite(high)).tolist()
    rows, limits = list(np.eye(size)[own]), [np.array([low[index], high[index]]) for index in own]
    lines: list[Array] = []
    for part in _parts(prior.interest).values() if prior.interest.is_flat else ():
        assert isinstance(part, Linear)
        if part.weights.any() and _is_new([*rows, *lines], line := part.weights / np.linalg.norm(part.weights)):
            lines.append(line)
    for index in np.flatnonzero(np.isfinite(edges).any(1)):
        row = model.parameters.basis[index]
        if np.count_nonzero(row) == 1 and (axis := int(np.abs(row).argmax())) in own:
            known, (first, last) = limits[own.index(axis)], np.sort(edges[index] / row[axis])
            known[:] = max(known[0], first), min(known[1], last)
        elif _is_new([*rows, *lines], row / np.linalg.norm(row)):
            rows.append(row / np.linalg.norm(row))
            limits.append(edges[index] / np.linalg.norm(row))
    chosen = np.array([*rows, *lines])
    rest = np.linalg.qr(covariance @ chosen.T, mode="complete")[0][:, len(chosen) :].T
    low, high = np.array([*limits, *[[-np.inf, np.inf]] * (size - len(limits))]).T
    return np.vstack([chosen, rest]), (low, high)
