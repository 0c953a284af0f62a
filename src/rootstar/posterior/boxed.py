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
from rootstar.posterior.modes import indices_of
from rootstar.priors.density import Density
from rootstar.priors.named import Stated
from rootstar.priors.parts import Lone

# An edge this many standard errors from the estimate is left as a cliff, which few points meet.
_FAR = 5.0
_LADDER = np.concatenate([[0], np.geomspace(0.02, 2e3, 23)])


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


def _stated_edges(density: Density) -> Array:
    """The range of each working value, (p, 2)."""
    parameters = density.model.parameters
    edges = np.tile([-np.inf, np.inf], (len(parameters.names), 1))
    for factor in density.named:
        if isinstance(factor, Stated) and not factor.distribution.is_normal:
            columns = np.broadcast_arrays(indices_of(parameters, factor), *factor.distribution.support)
            for index, *support in zip(*map(np.ravel, columns)):
                own = Lone(parameters, parameters.names[index], 0.0, 1.0)
                working = own.position(np.array(support))
                # A value outside the parameter's own range, such as a negative standard deviation, is no edge.
                low, high = np.where(np.isclose(own.natural(working), support), working, np.nan)
                edges[index] = np.fmax(edges[index, 0], low), np.fmin(edges[index, 1], high)
    return edges


def _found_edges(density: Density, trials: Array, spreads: Array) -> Array:
    """The same for a function: values of one parameter beyond which it is zero, whatever the others are."""
    parameters, working = density.model.parameters, density.model.parameters.working(trials)
    plain = dataclasses.replace(parameters, basis=np.eye(len(spreads)), origin=np.zeros(len(spreads)))
    edges = np.tile([-np.inf, np.inf], (len(spreads), 1))

    def is_possible(points: Array, index: int, values: Array) -> Array:
        points = np.array(np.broadcast_to(points, (len(values), len(spreads))))
        points[:, index] = values
        return density.stated(plain.grouped(plain.natural(points))) > -np.inf

    possible = is_possible(working, 0, working[:, 0])
    for index, side in np.ndindex(edges.shape) if 0 < possible.sum() < len(possible) else ():
        base = working[possible.argmax()]
        values = base[index] + (2 * side - 1) * spreads[index] * _LADDER
        if (inside := is_possible(base, index, values))[-1]:
            continue
        for _ in range(7):
            last = np.flatnonzero(inside)[-1]
            values = np.linspace(values[last], values[last + 1], 17)
            inside = is_possible(base, index, values)
        edge = values[np.flatnonzero(inside)[-1] + 1]
        if not is_possible(working, index, np.full(len(working), edge)).any():
            edges[index, side] = edge
    return edges


def _is_new(rows: list[Array], row: Array) -> bool:
    return bool(np.linalg.matrix_rank(np.array([*rows, row]), 1e-9) > len(rows))


def boxed(density: Density, trials: Array, theta: Array, covariance: Array, is_infinite: bool) -> tuple[Density, Array]:
    """The density in new coordinates, and the matrix that takes theta to them. `theta` (p,) is the estimate."""
    model, parameters, size = density.model, density.model.parameters, len(theta)
    if not density.named or parameters.aliases is not None:
        return density, np.eye(size)
    spreads = np.sqrt(np.vecdot(parameters.basis @ covariance, parameters.basis))
    edges = _stated_edges(density)
    if not all(isinstance(factor, Stated) for factor in density.named):
        found = _found_edges(density, trials, spreads)
        edges = np.column_stack([np.maximum(edges, found)[:, 0], np.minimum(edges, found)[:, 1]])
    if not is_infinite:
        is_far = (edges - parameters.working(theta)[:, None]) * [-1, 1] > _FAR * spreads[:, None]
        edges = np.where(is_far, [-np.inf, np.inf], edges)
    if not np.isfinite(edges).any():
        return density, np.eye(size)
    forward, bounds = _box(density, edges - parameters.origin[:, None], covariance)
    matrix = np.linalg.inv(forward)
    interest = copy.copy(density.interest)
    vars(interest).update({name: _moved(part, matrix) for name, part in _parts(interest).items()})
    fields, jacobians = (tuple(_Field(part, matrix) for part in parts) for parts in (density.fields, density.jacobians))
    moved = Transformed(model, matrix, np.zeros(size), bounds)
    return dataclasses.replace(density, model=moved, interest=interest, fields=fields, jacobians=jacobians), forward


def _box(density: Density, edges: Array, covariance: Array) -> tuple[Array, tuple[Array, Array]]:
    """Rows that measure each bounded thing, then the interest, then whatever is uncorrelated with those."""
    model, size = density.model, len(covariance)
    low, high = model.bounds or (np.full(size, -np.inf), np.full(size, np.inf))
    own = np.flatnonzero(np.isfinite(low) | np.isfinite(high)).tolist()
    rows, limits = list(np.eye(size)[own]), [np.array([low[index], high[index]]) for index in own]
    lines: list[Array] = []
    for part in _parts(density.interest).values() if density.interest.is_flat else ():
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
