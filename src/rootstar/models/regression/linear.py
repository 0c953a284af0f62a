"""A linear predictor on an orthogonalised design, so that no answer depends on the units of a column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import FitError, InputError
from rootstar.limits import check_size
from rootstar.model.parameters import Parameters
from rootstar.models.families.base import Family, Matrix, Response, Vector
from rootstar.models.families.resistant import resistant_fit, rival_starts
from rootstar.numerics import Array

_ALIASED = 1e-11
_MOST_PAIRS = 2**19


def orthogonalise(design: Array) -> tuple[Array, Array | None]:
    """A basis that gives `design @ basis` orthogonal columns of mean square 1, and any aliased directions."""
    rows, size = design.shape
    gram = design.T @ design
    lengths = np.sqrt(gram.diagonal())
    if not np.isfinite(lengths).all():
        raise InputError("The design holds a missing, infinite or astronomically large value. Remove or rescale it.")
    try:
        triangle = np.linalg.cholesky(gram, upper=True)
        # Squaring the design squares its condition number, so the quick route is trusted only far from collinearity.
        if (triangle.diagonal() > 1e-4 * lengths).all():
            return np.linalg.inv(triangle) * np.sqrt(rows), None
    except np.linalg.LinAlgError:
        pass
    lengths = np.where(lengths > 0, lengths, 1)
    scaled: Any = np.zeros((0, size))
    for first in range(0, rows, 20_000):
        scaled = np.linalg.qr(np.vstack([scaled, design[first : first + 20_000] / lengths]), mode="r")
    kept = _independent_columns(scaled)
    orthonormal, triangle = np.linalg.qr(scaled[:, kept])
    basis = np.zeros((size, len(kept)))
    basis[kept] = np.linalg.inv(triangle)
    dropped = np.setdiff1d(np.arange(size), kept)
    aliases = np.eye(size)[:, dropped] - basis @ orthonormal.T @ scaled[:, dropped]
    aliases[np.abs(aliases) < 1e-9] = 0
    return basis * np.sqrt(rows) / lengths[:, None], aliases / lengths[:, None] if dropped.size else None


def _independent_columns(matrix: Array) -> list[int]:
    """From left to right, so that a later column is the one called aliased."""
    kept: list[int] = []
    spanned = np.zeros((len(matrix), 0))
    for index, column in enumerate(matrix.T):
        for _ in range(2):
            column = column - spanned @ (column @ spanned)
        if (length := np.linalg.norm(column)) > _ALIASED:
            kept.append(index)
            spanned = np.column_stack([spanned, column / length])
    return kept


class LinearPredictor:
    """The location is `offset + design @ theta[:size]`. Each later entry of theta is a predictor by itself."""

    is_linear = True

    def __init__(self, design: Array, offset: Array | None, unit: float) -> None:
        self.design, self.offset, self.unit = design, offset, unit
        rows, size = design.shape
        # With every product of two columns at hand, a whole batch of informations is one matrix product.
        small = rows * size**2 <= _MOST_PAIRS
        self.pairs = (design[:, :, None] * design[:, None]).reshape(rows, size**2) if small else None

    def at(self, theta: Array, rows: slice) -> _Local:
        design = self.design[rows]
        size = design.shape[1]
        location = theta[:, :size] @ design.T
        if self.offset is not None:
            location += self.offset[rows]
        others = [theta[:, index, None] for index in range(size, theta.shape[1])]
        return _Local([location, *others], design, None if self.pairs is None else self.pairs[rows])

    def project(self, location: Array) -> Array:
        """The coefficients that come closest to a location."""
        shifted = location if self.offset is None else location - self.offset
        return shifted @ self.design / (len(self.design) * self.unit**2)

    def start(self, family: Family, response: Response) -> Array:
        rough = family.rough_location(response)
        if family.df is not None:
            return self._with_parameters(family, response, resistant_fit(self.design, rough - self.offset))
        coefficients = self.project(rough)
        if not family.parameters:
            return coefficients
        theta = self._with_parameters(family, response, coefficients)
        # Least squares can leave the range of a mean. A constant one cannot.
        if (outside := ~np.isfinite(theta).all(1, keepdims=True)).any():
            level = self.project(np.broadcast_to(rough.mean(1, keepdims=True), rough.shape))
            theta = np.where(outside, self._with_parameters(family, response, level), theta)
        return theta

    def other_starts(self, family: Family, response: Response, fitted: Array) -> list[Array]:
        size = self.design.shape[1]
        # A constant location with a free scale has one mode, unless the tails are heavier than the Cauchy's.
        if family.df is None or size == 0 or (family.df >= 1 and np.allclose(self.design, self.design[0, 0], atol=0)):
            return []
        return rival_starts(self.design, response[0] - self.offset, fitted, family.df)

    def _with_parameters(self, family: Family, response: Response, coefficients: Array) -> Array:
        (location,) = self.at(coefficients, slice(None)).values
        return np.column_stack([coefficients, *family.rough_parameters(response, location)])


@dataclass
class _Local:
    values: Sequence[Array]
    design: Array
    pairs: Array | None

    def gradient(self, first: Vector) -> Array:
        coefficients = first[0] @ self.design
        if len(first) == 1:
            return coefficients
        return np.column_stack([coefficients, *(self._spread(entry).sum(1) for entry in first[1:])])

    def information(self, second: Matrix, first: Vector | None = None, left: Any = None) -> Array:
        corner = self._weighted_gram(self._spread(second[0][0]))
        if len(second) == 1:
            return corner
        size = corner.shape[1]
        matrix = np.empty((len(corner), size + len(second) - 1, size + len(second) - 1))
        matrix[:, :size, :size] = corner
        for row in range(1, len(second)):
            matrix[:, size + row - 1, :size] = self._spread(second[row][0]) @ self.design
            matrix[:, :size, size + row - 1] = self._spread(second[0][row]) @ self.design
            for column in range(1, len(second)):
                matrix[:, size + row - 1, size + column - 1] = self._spread(second[row][column]).sum(1)
        return matrix

    def location_gradient(self) -> Array:
        return np.pad(self.design, ((0, 0), (0, len(self.values) - 1)))

    def _spread(self, entry: Any) -> Array:
        shape = self.values[0].shape
        return (
            entry if getattr(entry, "shape", ())[-1:] == shape[1:] and len(entry) >= shape[0] else np.full(shape, entry)
        )

    def _weighted_gram(self, weights: Array) -> Array:
        size = self.design.shape[1]
        if self.pairs is not None:
            return (weights @ self.pairs).reshape(len(weights), size, size)
        grams = np.empty((len(weights), size, size))
        for gram, row in zip(grams, weights):
            if row.min() >= 0:
                # The product of a matrix with itself takes half the work.
                scaled = self.design * np.sqrt(row)[:, None]
                np.matmul(scaled.T, scaled, out=gram)
            else:
                np.matmul(self.design.T * row, self.design, out=gram)
        return grams


def linear_predictor(
    family: Family, response: Response, design: Array, names: Sequence[str], offset: Array | None
) -> tuple[LinearPredictor, Parameters]:
    """The predictor in the solver's coordinates, and the map back to the named coefficients."""
    rows, size = design.shape
    check_size(rows, size)
    basis, aliases = orthogonalise(design)
    # Column-major order makes the row-by-row scaling in `_weighted_gram` run along memory.
    orthogonal = (basis.T @ design.T).T
    rough = np.broadcast_to(family.rough_location(response)[0], rows)
    target = rough if offset is None else rough - offset
    centre = target @ orthogonal / rows
    if family.df is not None:
        centre += resistant_fit(orthogonal, (target - orthogonal @ centre)[None])[0]
    fitted = orthogonal @ centre
    unit = family.unit(response, target - fitted)
    origin = np.zeros(size)
    if not family.discrete:
        # Measuring from the least-squares fit keeps the digits of a response that has a large mean.
        origin, offset = basis @ centre, fitted if offset is None else offset + fitted
        unit = _checked_unit(family, unit, rough, basis.shape[1], np.abs(origin) @ np.abs(design).max(0, initial=0))
    if unit != 1:
        orthogonal *= unit
    return LinearPredictor(orthogonal, offset, unit), named_parameters(family, names, basis * unit, origin, aliases)


def _checked_unit(family: Family, unit: float, rough: Array, rank: int, magnitude: float) -> float:
    if unit > 3e-14 * max(magnitude, np.abs(rough).max()) and len(rough) > rank:
        return unit
    if not family.parameters:
        return 1.0
    cause = (
        f"There are {len(rough)} rows for {rank} independent coefficients"
        if len(rough) <= rank
        else "The model fits every response exactly"
    )
    raise FitError(
        f"{cause}, so nothing is left to estimate {next(iter(family.parameters))} from, and the likelihood is "
        "unbounded. Drop terms or add data."
    )


def named_parameters(
    family: Family, names: Sequence[str], basis: Array, origin: Array, aliases: Array | None
) -> Parameters:
    # A column keeps its name. A family's parameter of the same name steps aside, as in normal_sigma.
    others = {f"{family.name}_{name}" if name in names else name: node for name, node in family.parameters.items()}
    count, (size, rank) = len(others), basis.shape
    if rank + count == 0:
        raise InputError("The model has no parameters. Add a term to it.")
    full = np.zeros((size + count, rank + count))
    full[:size, :rank] = basis
    full[size:, rank:] = np.eye(count)
    aliases = None if aliases is None else np.pad(aliases, ((0, count), (0, 0)))
    return Parameters((*names, *others), full, np.concatenate([origin, np.zeros(count)]), others, aliases=aliases)
