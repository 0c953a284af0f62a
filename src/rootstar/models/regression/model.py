"""Independent rows from one family: the sums over rows that turn row-wise terms into a Model."""

import copy
import functools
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
from rootstar.models.regression.counted import Frequencies, in_rows
from rootstar.models.regression.lattice import lattice_of, outcomes
from rootstar.models.regression.local import CountedLocal, Local
from rootstar.models.regression.stopped import stopped_canonical
from rootstar.models.regression.tallies import tallies_of
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, symbol
from rootstar.numerics.linalg import rows_of

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.model.observations import Observations

_BLOCK_CELLS = 2**17
# About how many outcomes of each row an expected likelihood holds.
_AVERAGED_OUTCOMES = 40


class Predictor(Protocol):
    @property
    def is_linear(self) -> bool:
        """Whether the location is linear in theta, and the family's other parameters are constants."""

    @property
    def modelled(self) -> Mapping[str, Any]:
        """By keyword, the family's submodels that are in use. Its other parameters end theta."""

    def at(self, theta: Array, rows: slice) -> Local: ...

    def take(self, rows: Array) -> Self: ...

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
        self.nobs = self._rows if frequencies is None else int(frequencies.counts.sum(-1).max())
        self.description, self.is_discrete = family.description, family.is_discrete
        self._is_full_exponential = family.is_canonical and predictor.is_linear
        self._size = size = parameters.basis.shape[1]
        self._has_edges = not self._is_full_exponential and family.margin(response, [np.zeros((1, 1))]) is not None
        is_concave = family.is_concave and predictor.is_linear
        self.numerics = Numerics(
            cost=self._rows * (2e-8 * (1 + 2 * len(family.parameters)) + 1e-10 * size**2) + 1e-9 * size**3,
            # With more rows the information changes less over a standard error, so the solver can stop further out,
            # provided that its last step moves no row's predictor by more than 0.03.
            tolerance=min(max((self._rows / 1e6) ** 2, 1e-6), 1e-2),
            last_step=0.03 / self._rows**0.5 if self._rows > 1000 else np.inf,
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
        twin = self.with_response(tuple(rows_of(part, rows) for part in self.response))
        if self.frequencies is not None and self.frequencies.counts.ndim > 1:
            twin.frequencies = replace(self.frequencies, counts=self.frequencies.counts[rows])
        return twin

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
        return in_rows(self.response, rows)

    def predictors(self, theta: Array) -> Predictors:
        return self.predictor.at(theta, slice(None)).values

    def _at(self, theta: Array, rows: slice) -> Local:
        local = self.predictor.at(theta, rows)
        return (
            local if self.frequencies is None else CountedLocal(local, np.atleast_2d(self.frequencies.counts)[:, rows])
        )

    def _counted(self, values: Array, rows: slice = slice(None)) -> Array:
        return values if self.frequencies is None else values * self.frequencies.counts[..., rows]

    def start(self) -> Array:
        if self.frequencies is not None:
            return self.frequencies.sketch.start().repeat(len(np.atleast_2d(self.frequencies.counts)), 0)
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
        return Tangent(self._canonical, (self._as_if_timed or self.family).phi_version, self._is_full_exponential)

    @property
    def sampling(self) -> Sampling:
        # It is for a bound. A parameter that has a formula reaches its own only at infinity.
        expected = self._expected_loglik if self.family.is_averaged and not self.predictor.modelled else None
        return Sampling(
            self._simulate, self._expected_information, functools.partial(outcomes, self), expected, self._drawn_rows
        )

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
        is_equivariant = self.predictor.is_linear and self._as_if_timed is None
        if is_equivariant and (observed := family.exact_responses(self.response)) is not None:
            df = int(self._counted(observed).sum()) - (self._size - 1)
        spread = self.predictor.modelled["dispersion"].columns if "dispersion" in self.predictor.modelled else None
        return Exact(counts=counts, location_scale_df=df, spread=spread, pinned=type(family).pinned)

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
        if (timed := self._as_if_timed) is None:
            return self._summed_canonical(self.family, fitted)
        anchor = self._at(fitted, slice(None))
        both = (self._summed_canonical(family, fitted) for family in (self.family, timed))
        return stopped_canonical(next(both), next(both), anchor, self.family.expected(self.response, anchor.values))

    @property
    def _as_if_timed(self) -> Family | None:
        return self.family.as_if_timed() if self._size > 1 + len(self.family.parameters) else None

    def _summed_canonical(self, family: Family, fitted: Array) -> Canonical:
        frozen = []
        for rows, response in self._blocks(len(fitted)):
            anchor = self._at(fitted, rows)
            frozen.append((rows, anchor, family.canonical(response, anchor.values)))

        def block(theta: Array, rows: slice, anchor: Local, share: Any) -> tuple[Array, Array]:
            local = self._at(theta, rows)
            phi, jacobian = share(local.values)
            return anchor.gradient(phi), local.information(jacobian, left=anchor)

        return lambda theta: _total(block(theta, *part) for part in frozen)

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Model:
        if self.frequencies is None:
            predictors = self.predictors(theta[None])
            return self.with_response(self.family.sample(self.response, predictors, (size, self._rows), rng))
        source = self.frequencies.source or self
        if (tallies := tallies_of(source, theta)) is None:
            return sampling_of(self.frequencies.drawn_singly()).simulate(theta, size, rng)
        rows, response, counts = tallies.draw(size, rng)
        frequencies = replace(self.frequencies, counts=counts, source=source)
        return Regression(self.family, source.predictor.take(rows), response, self.parameters, frequencies)

    def _drawn_rows(self, theta: Array) -> int:
        tallies = self.frequencies and tallies_of(self.frequencies.source or self, theta)
        return (tallies.size if tallies else self.nobs) * (_AVERAGED_OUTCOMES if self.family.is_averaged else 1)

    @property
    def inequalities(self) -> Inequalities | None:
        return Inequalities(self._margin, self._with_barrier) if self._has_edges else None

    def _margin(self, theta: Array) -> Array:
        least = self._row_margins(theta).min(1)
        # The barrier gives way in proportion to the pull on it, and every other row may pull.
        return np.where(least < 0, least / self.nobs, least)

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
        return lattice_of(self) if self.family.has_events else None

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
