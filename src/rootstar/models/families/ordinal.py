"""Ordered categories: P(y <= k) = F(threshold k - Xb). A response is (category,), counted from 0.

The location holds minus the first threshold, as its intercept, and the other predictors are the gaps between them.
"""

import dataclasses
import functools
import itertools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.model.parameters import WORKING, Parameters, Role
from rootstar.models.families import standard
from rootstar.models.families.averaging import RowOutcomes, widened
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Submodel, Vector
from rootstar.models.families.links import links
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number, symbol

_ERRORS = {"logit": standard.LogisticErrors(), "probit": standard.NormalErrors(), "cloglog": standard.MinimumErrors()}


@dataclasses.dataclass(frozen=True, eq=False)
class Ordinal(Family):
    levels: tuple[Any, ...] = ()
    name = "ordinal"
    links = links(*_ERRORS)
    is_discrete = is_concave = True
    phi_version = "Davison, Fraser and Reid's"

    @functools.cached_property
    def thresholds(self) -> list[str]:
        return [f"{below}|{above}" for below, above in itertools.pairwise(self.levels)]

    @functools.cached_property
    def parameters(self) -> Mapping[str, Node]:  # type: ignore[override]
        return dict.fromkeys(self.thresholds[1:], WORKING)

    @property
    def floors(self) -> Mapping[str, float]:  # type: ignore[override]
        return dict.fromkeys(self.parameters, 0.0)

    @property
    def errors(self) -> standard.Censorable:
        return _ERRORS[self.link.name]

    @classmethod
    def submodels(cls) -> dict[str, Submodel]:
        return {}

    def named(self, parameters: Parameters) -> Parameters:
        size, count, intercept = len(parameters.names), len(self.thresholds), parameters.names.index("Intercept")
        order = [index for index in range(size) if index != intercept]
        order.insert(size - count, intercept)
        change = np.eye(size)[order]
        change[-count] *= -1
        change[-count:] = change[-count:].cumsum(0)
        return Parameters(
            (*(parameters.names[index] for index in order[:-count]), *self.thresholds),
            change @ parameters.basis,
            change @ parameters.origin,
            aliases=None if parameters.aliases is None else change @ parameters.aliases,
            roles=dict.fromkeys(self.thresholds, Role.LEVEL),
        )

    @property
    def intercept(self) -> Node:
        return number(0)

    def read(self, observed: Observed) -> Response:
        return (observed.single(self.name)[None],)

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        y, (location, *gaps) = response[0], predictors
        # How the category's lower and upper end move with each predictor.
        ways: list[Any] = [(-1.0, -1.0), *((1.0 * (y > k), 1.0 * (y >= k)) for k in range(1, len(gaps) + 1))]
        low, high = (sum(way[end] * value for way, value in zip(ways, [location, *gaps])) for end in (0, 1))
        ends = np.broadcast_arrays(np.where(y > 0, low, -np.inf), np.where(y <= len(gaps), high, np.inf))
        log, pull, slope, _ = self.errors.between(*ends)
        yield log
        yield (first := [way[0] * pull[0] + way[1] * pull[1] for way in ways])
        bend = pull * slope
        lower = [
            [
                own * other - way[0] * across[0] * bend[0] - way[1] * across[1] * bend[1]
                for other, across in zip(first[: row + 1], ways)
            ]
            for row, (own, way) in enumerate(zip(first, ways))
        ]
        yield [[lower[max(j, k)][min(j, k)] for k in range(len(ways))] for j in range(len(ways))]

    def _outcomes(self, predictors: Predictors) -> RowOutcomes:
        possible = (np.arange(len(self.levels), dtype=float)[None, None],)
        log, scores = itertools.islice(self.terms(possible, widened(predictors)), 2)
        return RowOutcomes.of(self, possible, scores, np.exp(log))

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        return self._outcomes(predictors).information()

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        return self._outcomes(fitted).canonical()

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        latent = predictors[0] + self.errors.sample(shape, rng)
        return (sum((latent > cut for cut in itertools.accumulate(predictors[1:], initial=0)), np.zeros(shape)),)  # type: ignore[arg-type]

    def tails(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        y, (location, *gaps) = response[0], predictors
        low, high = (sum(gap * (y + end > k) for k, gap in enumerate(gaps, 1)) - location for end in (0, 1))
        return self.errors.cdf(low) * (y > 0), (1 - self.errors.cdf(high)) * (y <= len(gaps))

    def rough_cuts(self, totals: Array) -> Array:
        """The thresholds with no covariates, from each data set's count in each category."""
        shares = (totals + 0.25).cumsum(1)
        return self.link(shares[:, :-1] / shares[:, -1:])

    def _rough_cuts(self, response: Response) -> Array:
        return self.rough_cuts(np.column_stack([(response[0] == k).sum(1) for k in range(len(self.levels))]))

    def rough_location(self, response: Response) -> Array:
        return np.broadcast_to(-self._rough_cuts(response)[:, :1], response[0].shape)

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        return list(np.diff(self._rough_cuts(response)).T)

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        return self.expected(response, predictors)[0][0]

    @property
    def scores(self) -> list[float]:
        """What each level counts as in a mean: itself if they are rising numbers, and otherwise its rank."""
        levels = self.levels
        is_numeric = all(isinstance(level, numbers.Real) for level in levels) and list(levels) == sorted(levels)
        return [float(score) for score in (levels if is_numeric else range(1, len(levels) + 1))]

    @property
    def categories(self) -> Mapping[Any, float]:
        return dict(zip(self.levels, self.scores))

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        steps = (
            self.survival(location, parameters, low) * (high - low) for low, high in itertools.pairwise(self.scores)
        )
        return Node("+", (number(self.scores[0]), *steps))

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node:
        if not self.scores[0] <= value < self.scores[-1]:
            raise InputError(
                f"The categories count as {self.scores[0]:g} to {self.scores[-1]:g}, so it is certain whether a "
                f"response exceeds {value:g}. Give one below the highest."
            )
        threshold = self.thresholds[np.searchsorted(self.scores, value, side="right") - 1]
        return self.errors.survival(-location + symbol(threshold))
