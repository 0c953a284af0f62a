"""Independent rows from one family: the sums over rows that turn row-wise terms into a Model."""

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from rootstar.errors import RootstarError
from rootstar.model.base import (
    Canonical,
    Counts,
    Exact,
    Lattice,
    Model,
    Prediction,
    Row,
    Sampling,
    Tangent,
    sampling_of,
)
from rootstar.model.likelihood import Inequalities, Likelihood, Numerics
from rootstar.model.parameters import WORKING, Parameters
from rootstar.models.families.base import Family, Predictors, Response
from rootstar.models.families.enumeration import NEGLIGIBLE, enumerate_counts
from rootstar.models.regression.counted import Frequencies
from rootstar.models.regression.local import CountedLocal, Local
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, symbol
from rootstar.numerics.linalg import rows_of
from rootstar.numerics.spacing import spacing

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.model.observations import Observations

_BLOCK_CELLS = 2**17
_MOST_ENUMERATED_ROWS = 2_000


class Predictor(Protocol):
    @property
    def is_linear(self) -> bool:
        """Whether the location is linear in theta, and the family's other parameters are constants."""

    @property
    def modelled(self) -> Mapping[str, Any]:
        """By keyword, the family's submodels that are in use. Its other parameters end theta."""

    def at(self, theta: Array, rows: slice) -> Local: ...

    def start(self, family: Family, response: Response) -> Array: ...

    def restarts(self, family: Family, response: Response, fitted: Array) -> list[Array]: ...


class Regression(Model):
    def __init__(
        self,
        family: Family,
        predictor: Predictor,
        response: Response,
        parameters: Parameters,
        frequencies: Frequencies | None = None,
    ) -> None:
        self.family, self.predictor, self.response, self.parameters = family, predictor, response, parameters
        self._rows, self.frequencies = max(part.shape[1] for part in response), frequencies
        self.nobs = self._rows if frequencies is None else int(frequencies.counts.sum())
        self.description, self.is_discrete = family.description, family.is_discrete
        self._is_full_exponential = family.is_canonical and predictor.is_linear
        self._size = size = parameters.basis.shape[1]
        self._has_edges = not self._is_full_exponential and family.margin(response, [np.zeros((1, 1))]) is not None
        is_concave = family.is_concave and predictor.is_linear
        self.numerics = Numerics(
            cost=self._rows * (2e-8 * (1 + 2 * len(family.parameters)) + 1e-10 * size**2) + 1e-9 * size**3,
            # With more rows the information changes less over a standard error, so the solver can stop further out.
            tolerance=1e-6 * max(1, self._rows / 100) ** 0.5,
            is_concave=is_concave,
            is_smooth=family.is_smooth,
            is_rugged=not is_concave or self._has_edges,
        )
        self._constants = constant_parameters(family, predictor.modelled)
        if family.floors.keys() & set(self._constants):
            floors = [family.floors.get(name, -np.inf) for name in self._constants]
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
        if self._rows <= length:
            yield slice(None), self.response
            return
        for first in range(0, self._rows, length):
            rows = slice(first, first + length)
            yield rows, self.response_in(rows)

    def response_in(self, rows: slice) -> Response:
        return tuple(part[:, rows] if part.shape[1] > 1 else part for part in self.response)

    def predictors(self, theta: Array) -> Predictors:
        return self.predictor.at(theta, slice(None)).values

    def _at(self, theta: Array, rows: slice) -> Local:
        local = self.predictor.at(theta, rows)
        return local if self.frequencies is None else CountedLocal(local, self.frequencies.counts[None, rows])

    def _counted(self, values: Array, rows: slice = slice(None)) -> Array:
        return values if self.frequencies is None else values * self.frequencies.counts[rows]

    def start(self) -> Array:
        if self.frequencies is not None:
            return self.frequencies.sketch.start()
        return self.predictor.start(self.family, self.response)

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        if self.frequencies is not None:
            return self.frequencies.sketch.restarts(fits, is_constrained)
        return [] if is_constrained else self.predictor.restarts(self.family, self.response, fits)

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        if self.frequencies is not None:
            return self.frequencies.sketch.irregular(fitted)
        return self.family.irregular(self.response, self.predictors(fitted)) if self.family.parameters else {}

    def unit_logliks(self, theta: Array) -> Array:
        return self._counted(next(self.family.terms(self.response, self.predictors(theta))))

    def loglik(self, theta: Array) -> Array:
        return _total(
            (self._counted(next(self.family.terms(response, self.predictor.at(theta, rows).values)), rows).sum(1),)
            for rows, response in self._blocks(len(theta))
        )[0]

    def loglik_constant(self) -> float:
        return float(self._counted(np.broadcast_to(self.family.constant(self.response), (1, self._rows))).sum())

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        def block(rows: slice, response: Response) -> tuple[Array, Array, Array]:
            local = self._at(theta, rows)
            loglik, first, second = self.family.terms(response, local.values)
            information = local.information(second, first)
            return self._counted(loglik, rows).sum(1), local.gradient(first), information

        return _total(itertools.starmap(block, self._blocks(len(theta))))

    def observations(self, design: "Design | None", theta: Array) -> "Observations | None":
        from rootstar.models.regression.observations import observations

        return observations(self, design, theta)

    @property
    def tangent(self) -> Tangent:
        return Tangent(self._canonical, self.family.phi_version, self._is_full_exponential)

    @property
    def sampling(self) -> Sampling:
        # It is for a bound. A parameter that has a formula reaches its own only at infinity.
        expected = self._expected_loglik if self.family.is_averaged and not self.predictor.modelled else None
        return Sampling(self._simulate, self._expected_information, self._outcomes, expected)

    def _expected_loglik(self, fitted: Array) -> tuple[Likelihood, Array]:
        twin = copy.copy(self)
        twin._has_edges = False
        twin.family, twin.response = self.family.averaged(self.response, self.predictors(fitted))
        return twin, fitted

    @property
    def exact(self) -> Exact:
        family, counts, df = self.family, None, None
        if family.is_plain_count:
            sizes = np.broadcast_to(self.response[1][0], self._rows)
            counts = Counts(self.response[0], sizes, family.ceiling == 1, self._natural)
        if self.predictor.is_linear and (observed := family.exact_responses(self.response)) is not None:
            df = int(self._counted(observed).sum()) - (self._size - 1)
        return Exact(counts=counts, location_scale_df=df, pinned=type(family).pinned)

    def _natural(self, theta: Array) -> tuple[Array, Array]:
        local = self.predictor.at(theta, slice(None))
        if self.family.is_canonical:
            return local.values[0], local.location_gradient()
        natural, (slope,) = self.family.dl_dy(self.response, local.values)
        return natural, np.asarray(slope)[..., None] * local.location_gradient()

    def _expected_information(self, theta: Array) -> Array:
        def block(rows: slice, response: Response) -> tuple[Array]:
            local = self._at(theta, rows)
            return (local.information(self.family.expected(response, local.values)),)

        return _total(block(*part) for part in self._blocks(len(theta)))[0]

    def _canonical(self, fitted: Array) -> Canonical:
        if self._is_full_exponential:
            identity = np.eye(self._size)[None]
            return lambda theta: (theta, identity)
        frozen = []
        for rows, response in self._blocks(len(fitted)):
            anchor = self._at(fitted, rows)
            frozen.append((rows, anchor, self.family.canonical(response, anchor.values)))

        def block(theta: Array, rows: slice, anchor: Local, share: Any) -> tuple[Array, Array]:
            local = self._at(theta, rows)
            phi, jacobian = share(local.values)
            return anchor.gradient(phi), local.information(jacobian, left=anchor)

        return lambda theta: _total(block(theta, *part) for part in frozen)

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Model:
        if self.frequencies is not None:
            return sampling_of(self.frequencies.repeated()).simulate(theta, size, rng)
        predictors = self.predictors(theta[None])
        return self.with_response(self.family.sample(self.response, predictors, (size, self._rows), rng))

    def _outcomes(self, theta: Array, most: int) -> tuple[Self, Array] | None:
        if self._rows > _MOST_ENUMERATED_ROWS:
            return None
        predictors = self.predictors(theta[None])
        ranges = self.family.count_range(self.response, predictors)
        if ranges is None or not (ranges[1] - ranges[0]).max() < 4 * most + 100:
            return None
        fixed = [np.broadcast_to(part, (1, self._rows))[0] for part in self.response[1:]]

        def distribution(row: int) -> tuple[Array, Array]:
            counts = np.arange(ranges[0][0, row], ranges[1][0, row] + 1)
            response = (counts, *(part[row] for part in fixed))
            log = next(self.family.terms(response, [predictors[0][:, row]])) + self.family.constant(response)
            likely = log > np.log(NEGLIGIBLE)
            return counts[likely], np.exp(log[likely])

        found = enumerate_counts(map(distribution, range(self._rows)), self._pooling_keys(theta), most)
        return found and (self.with_response((found[0], *self.response[1:])), found[1])

    def _pooling_keys(self, theta: Array) -> Array:
        """Generic numbers, one for each row, such that data sets with equal `counts @ keys` have equal likelihoods."""
        rng = np.random.default_rng(0)
        direction = rng.standard_normal(self._size)
        local = self.predictor.at(theta[None] + 1e-3 * direction, slice(None))
        if self._is_full_exponential:
            return local.location_gradient() @ direction
        location = local.values[0][0]
        _, groups = np.unique(np.round(location / np.abs(location).max(), 13), return_inverse=True)
        return rng.random(self._rows)[groups]

    @property
    def inequalities(self) -> Inequalities | None:
        return Inequalities(self._margin, self._with_barrier) if self._has_edges else None

    def _margin(self, theta: Array) -> Array:
        return self._row_margins(theta).min(1)

    def _row_margins(self, theta: Array) -> Array:
        margins = self.family.margin(self.response, self.predictors(theta))
        assert margins is not None
        return margins

    def _with_barrier(self, width: float) -> Self:
        twin = copy.copy(self)
        twin.family = replace(self.family, link=replace(self.family.link, barrier=width))
        return twin

    @property
    def lattice(self) -> Lattice | None:
        if not self.family.has_events:
            return None
        return Lattice(self._events, self._half_steps, lambda: (self.response[0].max(1) == 0) & self.is_discrete)

    def _events(self, theta: Array) -> tuple[Array, Array]:
        local = self.predictor.at(theta, slice(None))
        return self._counted(self.family.event_variance(self.response, local.values)), local.location_gradient()

    def _half_steps(self, direction: Array) -> tuple[Model, Model] | None:
        if not self._is_full_exponential or self.parameters.aliases is not None:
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

    @property
    def prediction(self) -> Prediction:
        family = self.family
        if self.frequencies is not None and (sketched := self.frequencies.sketch.prediction):
            return sketched
        return Prediction(
            lambda row: self._feature(row, family.mean, self._symbols()),
            lambda row, probability: self._feature(row, family.quantile, self._symbols_in(row), probability),
            lambda row, value: self._feature(row, family.survival, self._symbols_in(row), value),
            family.predictor_unit(self.response),
            None if type(family).cdf is Family.cdf else self._cdf,
            categories=family.categories,
        )

    def _cdf(self, row: Row, values: Mapping[str, Array], y: Array) -> Array:
        nodes = [self._location(row), *(self._modelled(row, node) for node in self._symbols_in(row))]
        location, *others = (np.asarray(node.evaluate(values), float) for node in nodes)
        return self.family.cdf(np.asarray(y, float), location, others, np.asarray(values.get("trials", 1.0)))

    def _location(self, row: Row) -> Node:
        if self.family.intercept is None or "Intercept" in self.parameters.names:
            return row("mean")
        return row("mean").substitute({"Intercept": self.family.intercept})

    def _feature(self, row: Row, feature: Callable[..., Node | None], *arguments: Any) -> Node | None:
        node = feature(self._location(row), *arguments)
        return None if node is None else self._modelled(row, node)

    def _modelled(self, row: Row, node: Node) -> Node:
        """A submodel's columns are asked for only if the feature depends on its parameter."""
        submodels = self.family.submodels()
        for key in self.predictor.modelled:
            if (name := _placeholder(submodels[key].parameter)) in node.names:
                node = node.substitute({name: submodels[key].natural.substitute({WORKING.value: row(key)})})
        return node

    def _symbols(self) -> Sequence[Node]:
        """The family's other parameters."""
        names = dict(zip(reversed(self._constants), reversed(self.parameters.names)))
        return [symbol(names.get(name, _placeholder(name))) for name in self.family.parameters]

    def _symbols_in(self, row: Row) -> Sequence[Node]:
        return self._symbols()


def constant_parameters(family: Family, modelled: Mapping[str, Any]) -> list[str]:
    submodels = family.submodels() if modelled else {}
    return [name for name in family.parameters if all(submodels[key].parameter != name for key in modelled)]


def _placeholder(name: str) -> str:
    """No expression can spell it, since backticks are what quote a name."""
    return f"`{name}`"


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
    return spacing(gaps, 1000, tolerance=1e-5)
