"""Linear predictors: one for the location, and one for each other parameter that is given a formula."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rootstar.errors import FitError, InputError
from rootstar.formula.design import PredictorDesign
from rootstar.limits import check_size
from rootstar.model.parameters import WORKING, Parameters, Role, intercept_role, slope_and_bend
from rootstar.models.families.base import Family, Matrix, Response, Submodel, Vector
from rootstar.models.families.resistant import resistant_fit, rival_starts
from rootstar.models.regression.model import constant_parameters
from rootstar.models.regression.orthogonal import orthogonalise
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, solve_for, symbol

_MOST_PAIRS = 2**19
_FURTHEST = 32.0


@dataclass(frozen=True, eq=False)
class Further:
    """The predictor of one of the family's other parameters, on an orthogonal design."""

    position: int
    """Among the family's predictors, of which the location is the first."""
    columns: slice
    """Its coefficients in theta."""
    design: Array
    offset: Array
    working: Node
    """The parameter's working value, in terms of this predictor as WORKING."""

    def jet(self, theta: Array, rows: slice) -> tuple[Array, Any, Any]:
        """The working value in each row, with two derivatives in the predictor unless it is the predictor itself."""
        eta = theta[:, self.columns] @ self.design[rows].T + self.offset[rows]
        if self.working == WORKING:
            return eta, None, None
        # Further out, a probability would round to 1 and its slopes overflow.
        eta = np.clip(eta, -_FURTHEST, _FURTHEST)
        return self.working.evaluate({WORKING.value: eta}), *slope_and_bend(self.working, eta)

    def start(self, working: Array) -> Array:
        """The coefficients that come closest to one working value for each data set."""
        if self.working != WORKING:
            # The edge of the range is at infinity on this scale, so the start is moved off it.
            inverse = solve_for(WORKING.value, self.working, symbol("value"))
            assert inverse is not None
            working = inverse.evaluate({"value": np.maximum(working, 0.05)})
        return (working[:, None] - self.offset) @ self.design / len(self.design)


class LinearPredictors:
    """The location is `offset + design @ theta[:size]`. The coefficients of `modelled` follow, then constants."""

    def __init__(self, design: Array, offset: Array | None, unit: float, modelled: Mapping[str, Further] = {}) -> None:
        self.design, self.offset, self.unit, self.modelled = design, offset, unit, dict(modelled)
        self.is_linear = not modelled
        rows, size = design.shape
        self._first_constant = max((further.columns.stop for further in modelled.values()), default=size)
        # With every product of two columns at hand, a whole batch of informations is one matrix product.
        small = rows * size**2 <= _MOST_PAIRS
        self.pairs = (design[:, :, None] * design[:, None]).reshape(rows, size**2) if small else None

    def at(self, theta: Array, rows: slice) -> _LinearLocal:
        design = self.design[rows]
        size = design.shape[1]
        location = theta[:, :size] @ design.T
        if self.offset is not None:
            location += self.offset[rows]
        values, blocks = [location], [_Block(slice(size), design)]
        for index in range(self._first_constant, theta.shape[1]):
            values.append(theta[:, index, None])
            blocks.append(_Block(slice(index, index + 1)))
        for further in self.modelled.values() if theta.shape[1] > size else ():
            value, slope, bend = further.jet(theta, rows)
            values.insert(further.position, value)
            blocks.insert(further.position, _Block(further.columns, further.design[rows], slope, bend))
        return _LinearLocal(values, blocks, theta.shape[1], None if self.pairs is None else self.pairs[rows])

    def take(self, rows: Array) -> LinearPredictors:
        """For some of the rows, which may repeat, in the same coordinates."""
        modelled = {k: replace(v, design=v.design[rows], offset=v.offset[rows]) for k, v in self.modelled.items()}
        offset = None if self.offset is None else self.offset[rows]
        return LinearPredictors(np.asfortranarray(self.design[rows]), offset, self.unit, modelled)

    def project(self, location: Array) -> Array:
        """The coefficients that come closest to a location."""
        shifted = location if self.offset is None else location - self.offset
        return shifted @ self.design / (len(self.design) * self.unit**2)

    def start(self, family: Family, response: Response) -> Array:
        rough = family.rough_location(response)
        if family.tail_df is not None:
            return self._with_parameters(family, response, resistant_fit(self.design, rough - self.offset))
        coefficients = self._within_edges(family, response, rough, self.project(rough))
        if not family.parameters:
            return coefficients
        theta = self._with_parameters(family, response, coefficients)
        # Least squares can leave the range of a mean. A constant one cannot.
        if (outside := ~np.isfinite(theta).all(1, keepdims=True)).any():
            level = self.project(np.broadcast_to(rough.mean(1, keepdims=True), rough.shape))
            theta = np.where(outside, self._with_parameters(family, response, level), theta)
        return theta

    def _within_edges(self, family: Family, response: Response, rough: Array, coefficients: Array) -> Array:
        """Least squares can take a probability or a rate past its edge. It is then drawn back towards a constant."""
        if family.margin(response, [rough[:, :1]]) is None:
            return coefficients
        level = self.project(np.broadcast_to(rough.mean(1, keepdims=True), rough.shape))
        own, room = (
            np.min(family.margin(response, self.at(theta, slice(None)).values), axis=1, keepdims=True)  # type: ignore[arg-type]
            for theta in (coefficients, level)
        )
        return level + np.where((own < room / 10) & (room > 0), 0.9 * room / (room - own), 1) * (coefficients - level)

    def restarts(self, family: Family, response: Response, fitted: Array) -> list[Array]:
        size = self.design.shape[1]
        # A constant location with a free scale has one mode, unless the tails are heavier than the Cauchy's.
        if (
            family.tail_df is None
            or size == 0
            or (family.tail_df >= 1 and np.allclose(self.design, self.design[0, 0], atol=0))
        ):
            return []
        if self.modelled:
            flat = np.column_stack([fitted[:, :size], np.mean(self.at(fitted, slice(None)).values[1], 1)])
            starts = rival_starts(self.design, response[0] - self.offset, flat, family.tail_df)
            return [self._with_parameters(family, response, start[:, :size]) for start in starts]
        return rival_starts(self.design, response[0] - self.offset, fitted, family.tail_df)

    def _with_parameters(self, family: Family, response: Response, coefficients: Array) -> Array:
        (location,) = self.at(coefficients, slice(None)).values
        rough = dict(enumerate(family.rough_parameters(response, location), 1))
        modelled = [further.start(rough.pop(further.position)) for further in self.modelled.values()]
        return np.column_stack([coefficients, *modelled, *rough.values()])


class _Block(NamedTuple):
    """How one predictor depends on theta. A constant has no design, and a plain predictor no slope or bend."""

    columns: slice
    design: Array | None = None
    slope: Any = None
    bend: Any = None


@dataclass
class _LinearLocal:
    values: Sequence[Array]
    blocks: Sequence[_Block]
    size: int
    pairs: Array | None

    def gradient(self, first: Vector) -> Array:
        if len(first) == 1:
            return first[0] @ self.blocks[0].design
        parts = [self._summed(_scaled(entry, block.slope), block.design) for entry, block in zip(first, self.blocks)]
        gradient = np.empty((max(map(len, parts)), self.size))
        for part, block in zip(parts, self.blocks):
            gradient[:, block.columns] = part
        return gradient

    def information(self, second: Matrix, first: Vector | None = None, left: Any = None) -> Array:
        corner = self._weighted_gram(self._spread(second[0][0]))
        if len(second) == 1:
            return corner
        matrix = np.empty((len(corner), self.size, self.size))
        for j, (entries, above) in enumerate(zip(second, (left or self).blocks)):
            for k, (entry, beside) in enumerate(zip(entries, self.blocks)):
                weights = _scaled(_scaled(entry, above.slope), beside.slope)
                if j == k and first is not None and beside.bend is not None:
                    weights = weights - first[k] * beside.bend
                block = self._crossed(above.design, weights, beside.design) if j or k else corner
                matrix[:, above.columns, beside.columns] = block
        return matrix

    def _summed(self, entry: Any, design: Array | None) -> Array:
        return self._spread(entry).sum(1, keepdims=True) if design is None else self._spread(entry) @ design

    def _crossed(self, left: Array | None, weights: Any, right: Array | None) -> Array:
        if left is None:
            return self._summed(weights, right)[:, None]
        if right is None:
            return self._summed(weights, left)[:, :, None]
        return (left.T * self._spread(weights)[:, None]) @ right

    @property
    def design(self) -> Array:
        return self.blocks[0].design  # type: ignore[return-value]

    def location_gradient(self) -> Array:
        extra = self.size - self.design.shape[1]
        return np.pad(self.design, ((0, 0), (0, extra))) if extra else self.design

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


def _scaled(entry: Any, slope: Any) -> Any:
    return entry if slope is None else entry * slope


def linear_predictors(
    family: Family,
    response: Response,
    design: Array,
    names: Sequence[str],
    offset: Array | None,
    formulas: Mapping[str, PredictorDesign] = {},
) -> tuple[LinearPredictors, Parameters]:
    """The predictors in the solver's coordinates, and the map back to the named coefficients."""
    rows, size = design.shape
    check_size(rows, size)
    basis, aliases = orthogonalise(design)
    # Column-major order makes the row-by-row scaling in `_weighted_gram` run along memory.
    orthogonal = (basis.T @ design.T).T
    rough = np.broadcast_to(family.rough_location(response)[0], rows)
    target = rough if offset is None else rough - offset
    centre = target @ orthogonal / rows
    if family.tail_df is not None:
        centre += resistant_fit(orthogonal, (target - orthogonal @ centre)[None])[0]
    fitted = orthogonal @ centre
    unit = family.unit(response, target - fitted)
    origin = np.zeros(size)
    if not family.is_discrete:
        # Measuring from the least-squares fit keeps the digits of a response that has a large mean.
        origin, offset = basis @ centre, fitted if offset is None else offset + fitted
        unit = _checked_unit(family, unit, rough, basis.shape[1], np.abs(origin) @ np.abs(design).max(0, initial=0))
    if unit != 1:
        orthogonal *= unit
    parameters, modelled = coefficients(names, basis * unit, origin, aliases), {}
    for key, submodel in family.submodels().items():
        if key in formulas:
            modelled[key], own = _further(family, submodel, formulas[key], parameters.basis.shape[1])
            parameters = parameters.joined(own)
    check_size(rows, len(parameters.names))
    return LinearPredictors(orthogonal, offset, unit, modelled), family.named(
        with_constants(parameters, family, modelled)
    )


def _further(family: Family, submodel: Submodel, design: PredictorDesign, first: int) -> tuple[Further, Parameters]:
    basis, aliases = orthogonalise(design.matrix)
    transform = family.parameters[submodel.parameter]
    working = WORKING if transform == submodel.natural else solve_for(WORKING.value, transform, submodel.natural)
    assert working is not None
    further = Further(
        1 + list(family.parameters).index(submodel.parameter),
        slice(first, first + basis.shape[1]),
        design.matrix @ basis,
        np.zeros(len(design.matrix)) if design.offset is None else design.offset,
        working,
    )
    levels = {name: Role.LEVEL for name, own in zip(design.parameters, design.names) if own == "Intercept"}
    return further, Parameters(tuple(design.parameters), basis, np.zeros(len(basis)), aliases=aliases, roles=levels)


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


def coefficients(names: Sequence[str], basis: Array, origin: Array, aliases: Array | None) -> Parameters:
    return Parameters(tuple(names), basis, origin, aliases=aliases, roles=intercept_role(names))


def with_constants(parameters: Parameters, family: Family, modelled: Mapping[str, Further] = {}) -> Parameters:
    """With those of the family's own parameters that have no predictor."""
    added = {name: (family.parameters[name], family.roles[name]) for name in constant_parameters(family, modelled)}
    if not parameters.basis.shape[1] + len(added):
        raise InputError("The model has no parameters. Add a term to it.")
    return parameters.with_scalars(added, family.name)
