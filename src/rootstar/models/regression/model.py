"""Independent rows from one family: the sums over rows that turn row-wise terms into a Model."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np

from rootstar.model.base import Canonical, Model
from rootstar.model.parameters import Parameters
from rootstar.models.families.base import Family, Matrix, Predictors, Response, Vector
from rootstar.models.families.enumeration import NEGLIGIBLE, enumerate_counts
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, symbol
from rootstar.numerics.linalg import rows_of

_BLOCK_CELLS = 2**17
_MOST_ENUMERATED_ROWS = 2_000


class Local(Protocol):
    """The predictors of a block of rows at some theta, with the chain rule back to theta."""

    @property
    def values(self) -> Predictors: ...

    def gradient(self, first: Vector) -> Array:
        """The sum over rows of J' first, where J is d predictors / d theta."""

    def information(self, second: Matrix, first: Vector | None = None, left: Any = None) -> Array:
        """The sum of J' second J, less `first` times the predictors' curvature. `left` supplies the first J."""

    def location_gradient(self) -> Array:
        """d location / d theta, (rows, p) or (m, rows, p)."""


class Predictor(Protocol):
    @property
    def is_linear(self) -> bool: ...

    def at(self, theta: Array, rows: slice) -> Local: ...

    def start(self, family: Family, response: Response) -> Array: ...

    def other_starts(self, family: Family, response: Response, fitted: Array) -> list[Array]: ...


class Regression(Model):
    def __init__(self, family: Family, predictor: Predictor, response: Response, parameters: Parameters) -> None:
        self.family, self.predictor, self.response, self.parameters = family, predictor, response, parameters
        self.nobs = max(part.shape[1] for part in response)
        self.description, self.phi_version, self.discrete = family.description, family.phi_version, family.discrete
        self.concave, self.kinked = family.concave and predictor.is_linear, family.kinked
        self.is_full_exponential = family.is_canonical and predictor.is_linear
        self._size = size = parameters.basis.shape[1]
        self.cost = self.nobs * (2e-8 * (1 + 2 * len(family.parameters)) + 1e-10 * size**2) + 1e-9 * size**3
        # With more rows the information changes less over a standard error, so the solver can stop further out.
        self.tolerance = 1e-6 * max(1, self.nobs / 100) ** 0.5
        if family.floors:
            floors = [family.floors.get(name, -np.inf) for name in family.parameters]
            self.bounds = np.array([-np.inf] * (size - len(floors)) + floors), np.full(size, np.inf)

    def with_response(self, response: Response) -> Self:
        twin = copy.copy(self)
        twin.response = response
        return twin

    def take(self, rows: Array) -> Self:
        if all(len(part) == 1 for part in self.response):
            return self
        return self.with_response(tuple(rows_of(part, rows) for part in self.response))

    def _blocks(self, batch: int) -> Iterator[tuple[slice, Response]]:
        """Runs of rows that are short enough to stay in the processor's cache."""
        length = max(256, _BLOCK_CELLS // (batch + self._size))
        if self.nobs <= length:
            yield slice(None), self.response
            return
        for first in range(0, self.nobs, length):
            rows = slice(first, first + length)
            yield rows, self.response_in(rows)

    def response_in(self, rows: slice) -> Response:
        return tuple(part[:, rows] if part.shape[1] > 1 else part for part in self.response)

    def predictors(self, theta: Array) -> Predictors:
        return self.predictor.at(theta, slice(None)).values

    def start(self) -> Array:
        return self.predictor.start(self.family, self.response)

    def other_starts(self, fitted: Array) -> list[Array]:
        return self.predictor.other_starts(self.family, self.response, fitted)

    def check(self, fitted: Array) -> None:
        with quietly():
            self.family.check(self.response, self.predictors(fitted[None]))

    def unit_logliks(self, theta: Array) -> Array:
        return next(self.family.terms(self.response, self.predictors(theta)))

    def loglik(self, theta: Array) -> Array:
        return _total(
            (next(self.family.terms(response, self.predictor.at(theta, rows).values)).sum(1),)
            for rows, response in self._blocks(len(theta))
        )[0]

    def loglik_constant(self) -> float:
        return float(np.broadcast_to(self.family.constant(self.response), (1, self.nobs)).sum())

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        def block(rows: slice, response: Response) -> tuple[Array, Array, Array]:
            local = self.predictor.at(theta, rows)
            loglik, first, second = self.family.terms(response, local.values)
            information = local.information(second, first)
            return loglik.sum(1), local.gradient(first), information

        return _total(itertools.starmap(block, self._blocks(len(theta))))

    def expected_information(self, theta: Array) -> Array:
        def block(rows: slice, response: Response) -> tuple[Array]:
            local = self.predictor.at(theta, rows)
            return (local.information(self.family.expected(response, local.values)),)

        return _total(block(*part) for part in self._blocks(len(theta)))[0]

    def canonical(self, fitted: Array) -> Canonical:
        if self.is_full_exponential:
            identity = np.eye(self._size)[None]
            return lambda theta: (theta, identity)
        frozen = []
        for rows, response in self._blocks(len(fitted)):
            anchor = self.predictor.at(fitted, rows)
            frozen.append((rows, anchor, self.family.canonical(response, anchor.values)))

        def block(theta: Array, rows: slice, anchor: Local, share: Any) -> tuple[Array, Array]:
            local = self.predictor.at(theta, rows)
            phi, jacobian = share(local.values)
            return anchor.gradient(phi), local.information(jacobian, left=anchor)

        return lambda theta: _total(block(theta, *part) for part in frozen)

    def simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        predictors = self.predictors(theta[None])
        return self.with_response(self.family.sample(self.response, predictors, (size, self.nobs), rng))

    def outcomes(self, theta: Array, most: int) -> tuple[Self, Array] | None:
        if self.nobs > _MOST_ENUMERATED_ROWS:
            return None
        predictors = self.predictors(theta[None])
        ranges = self.family.count_range(self.response, predictors)
        if ranges is None or not (ranges[1] - ranges[0]).max() < 4 * most + 100:
            return None
        fixed = [np.broadcast_to(part, (1, self.nobs))[0] for part in self.response[1:]]

        def distribution(row: int) -> tuple[Array, Array]:
            counts = np.arange(ranges[0][0, row], ranges[1][0, row] + 1)
            response = (counts, *(part[row] for part in fixed))
            log = next(self.family.terms(response, [predictors[0][:, row]])) + self.family.constant(response)
            likely = log > np.log(NEGLIGIBLE)
            return counts[likely], np.exp(log[likely])

        found = enumerate_counts(map(distribution, range(self.nobs)), self._pooling_keys(theta), most)
        return found and (self.with_response((found[0], *self.response[1:])), found[1])

    def _pooling_keys(self, theta: Array) -> Array:
        """Generic numbers, one for each row, such that data sets with equal `counts @ keys` have equal likelihoods."""
        rng = np.random.default_rng(0)
        direction = rng.standard_normal(self._size)
        local = self.predictor.at(theta[None] + 1e-3 * direction, slice(None))
        if self.is_full_exponential:
            return local.location_gradient() @ direction
        location = local.values[0][0]
        _, groups = np.unique(np.round(location / np.abs(location).max(), 13), return_inverse=True)
        return rng.random(self.nobs)[groups]

    def with_barrier(self, trace: float) -> Self | None:
        if self.is_full_exponential or self.family.margin(self.response, [np.zeros((1, 1))]) is None:
            return None
        twin = copy.copy(self)
        twin.family = copy.copy(self.family)
        twin.family.link = copy.copy(self.family.link)
        twin.family.link.trace = trace
        return twin

    @property
    def rugged(self) -> bool:
        return not self.concave or self.with_barrier(1) is not None

    def inequalities(self, theta: Array) -> Array | None:
        return None if self.is_full_exponential else self.family.margin(self.response, self.predictors(theta))

    def lattice(self, theta: Array) -> tuple[Array, Array] | None:
        local = self.predictor.at(theta, slice(None))
        variance = self.family.event_variance(self.response, local.values)
        return None if variance is None else (variance, local.location_gradient())

    def half_steps(self, direction: Array) -> tuple[Model, Model] | None:
        if not self.is_full_exponential or self.parameters.aliases is not None:
            return None
        design = self.predictor.at(np.zeros((1, self._size)), slice(None)).location_gradient()
        inverse = np.linalg.inv(self.parameters.basis)
        shares = direction @ inverse * np.linalg.norm(self.parameters.basis, axis=1)
        index = int(np.abs(shares).argmax())
        step = _spacing(design @ inverse[:, index])
        if step is None or np.abs(shares).sum() > (1 + 1e-6) * abs(shares[index]):
            return None
        # The likelihood is linear in the counts, so a fractional change moves this statistic and no other.
        change = np.linalg.lstsq(design.T, self.parameters.basis[index])[0] * np.sign(shares[index]) * step / 2
        counts, *rest = self.response
        return self.with_response((counts - change, *rest)), self.with_response((counts + change, *rest))

    def mean_of(self, predictor: Node) -> Node:
        return self.family.mean(predictor, self._others()) or super().mean_of(predictor)

    def quantile_of(self, predictor: Node, probability: float) -> Node:
        quantile = self.family.quantile(predictor, self.parameters_at(predictor), probability)
        return quantile or super().quantile_of(predictor, probability)

    def survival_of(self, predictor: Node, value: float) -> Node:
        survival = self.family.survival(predictor, self.parameters_at(predictor), value)
        return survival or super().survival_of(predictor, value)

    def parameters_at(self, predictor: Node) -> Sequence[Node]:
        """The family's other parameters for a row with this predictor."""
        return self._others()

    def _others(self) -> Sequence[Node]:
        names = self.parameters.names
        return [symbol(name) for name in names[len(names) - len(self.family.parameters) :]]


def _total(blocks: Iterator[tuple[Array, ...]]) -> Any:
    total = next(blocks)
    for block in blocks:
        total = tuple(left + right for left, right in zip(total, block))
    return total


def _spacing(column: Array) -> float | None:
    """The largest step of which every difference in a column is a multiple, if there are at most 1,000 steps."""
    gaps = np.unique(column) - column.min()
    if gaps[-1] < 1e-9 * np.abs(column).max():
        return float(abs(column[0]))
    for count in range(1, 1001):
        multiples = gaps * count / gaps[-1]
        if np.abs(multiples - np.rint(multiples)).max() < 1e-5:
            return float(gaps[-1] / count)
    return None
