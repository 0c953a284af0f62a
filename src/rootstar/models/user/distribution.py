"""A model given as a SciPy distribution, whose cdf is the pivot and whose sampler is the simulator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rootstar.errors import InputError, NotAvailableError, RootstarError
from rootstar.model.base import Lattice, Prediction, Sampling
from rootstar.models.user.base import PhiWeights, UserModel, centred, event_steps, expected_information
from rootstar.models.user.covariates import prediction_of
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.masks import Unmasked, on_unmasked
from rootstar.numerics import Array
from rootstar.numerics.distributions import call, is_discrete, is_distribution, log_odds

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.model.observations import Observations

_NEGLECTED_TAIL = 1e-10
_MOST_OUTCOMES = 1000
_NODES = 24


def checked_is_discrete(distribution: Any) -> bool:
    if not is_distribution(distribution):
        raise InputError(
            "The function must return a univariate SciPy distribution with its parameters filled in, such as "
            f'stats.norm(p["mu"], p["sigma"]), not {distribution!r}. For any other model use fit_likelihood.'
        )
    return is_discrete(distribution)


def log_density(build: Callable[..., Any], discrete: bool, p: Any, y: Any) -> Any:
    return call(build(p), "logpmf" if discrete else "logpdf", y)


def _log_odds(build: Callable[..., Any], p: Any, y: Any) -> Any:
    return log_odds(build(p), y)


def _quantile(build: Callable[..., Any], p: Any, probability: Any) -> Any:
    return call(build(p), "ppf", probability)


def _end(build: Callable[..., Any], side: int, p: Any, y: Any) -> Any:
    return np.asarray(build(p).support()[side]) + 0 * np.asarray(y)


class _Distribution(UserModel):
    description = "a user-written distribution"

    def __init__(self, build: Callable[..., Any], function: UnitFunction, y: Array, unmasked: Unmasked | None) -> None:
        super().__init__(function, DataSets(y[None]))
        self._build, self._shape, self._unmasked = build, y.shape, unmasked
        self._quantile = self._companion(functools.partial(_quantile, build), np.full(y.shape, 0.3))

    def _companion(self, function: Callable[..., Any], y: Array) -> UnitFunction:
        return UnitFunction(on_unmasked(function, self._unmasked), self.function.parameters, self.function.trials, y)

    def _sets(self, values: Array) -> DataSets:
        return DataSets(values.reshape(-1, *self._shape))

    def _quantiles(self, theta: Array, probabilities: Array) -> Array:
        """(m, probabilities, units)"""
        levels = self._sets(np.tile(probabilities, len(theta)).repeat(self.nobs))
        values = self.calculus.values(self._quantile, theta.repeat(len(probabilities), 0), levels)
        return values.reshape(len(theta), len(probabilities), -1)

    def _expectation(self, theta: Array) -> tuple[DataSets, Array, Array]:
        """Outcomes of each unit, with their scores and the weights that give a mean."""
        raise NotImplementedError

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._simulate, self._expected_information)

    @property
    def prediction(self) -> Prediction:
        return prediction_of(self._build)

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        from rootstar.models.user.observations import observations

        return observations(self, design, theta)

    @property
    def _all_shape(self) -> tuple[int, ...]:
        """Of y, with any masked entries."""
        return self._shape if self._unmasked is None else self._unmasked.is_kept.shape

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        distribution = self._build(self.parameters.grouped(self.calculus.natural(theta)))
        shape = (size, *self._all_shape)
        if hasattr(distribution, "rvs"):
            draws = distribution.rvs(size=shape, random_state=rng).astype(float)
        else:
            draws = distribution.icdf(rng.random(shape))
        return self.changed(data=DataSets(draws if self._unmasked is None else draws[:, self._unmasked.is_kept]))

    def _expected_information(self, theta: Array) -> Array:
        runs = self.runs(len(theta), max(_NODES, self.phi_data_sets))
        return np.concatenate([expected_information(*self._expectation(theta[rows])[1:]) for rows in runs])


class Continuous(_Distribution):
    phi_version = "Fraser, Reid and Wu's"
    phi_data_sets = 2

    def __init__(self, build: Callable[..., Any], function: UnitFunction, y: Array, unmasked: Unmasked | None) -> None:
        super().__init__(build, function, y, unmasked)
        self._pivot = self._companion(functools.partial(_log_odds, build), y)
        self._ends = [self._companion(functools.partial(_end, build, side), y) for side in (0, 1)]

    def _support(self, theta: Array) -> Array:
        return np.array([self.calculus.values(end, theta, self.data) for end in self._ends])

    def phi_weights(self, fitted: Array) -> PhiWeights:
        room = np.abs(self._support(fitted) - self.data.tree.reshape(len(self.data), -1)).min(0)
        return self.pivot_weights(self._pivot, fitted, room)

    def _expectation(self, theta: Array) -> tuple[DataSets, Array, Array]:
        from scipy.special import ndtr

        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        kept = np.abs(nodes) < 7
        outcomes = self._sets(self._quantiles(theta, ndtr(nodes[kept])))
        # An outcome far in a tail lies near the end of a support that moves, so the steps are short.
        scores = self.changed(calculus=self.calculus.with_steps(self.calculus.steps / 20)).scores(theta, outcomes)[1]
        weights = weights[kept, None] * np.isfinite(scores).all(3)
        return outcomes, scores, weights / weights.sum(1, keepdims=True)

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        """Theory allows a support that moves only if the density meets its end more flatly than a straight line."""
        ends, steps = self._support(self.calculus.inside(fitted)), np.diag(self.calculus.steps)
        moves = np.any([self._support(self.calculus.inside(fitted + step)) != ends for step in steps], axis=0)
        if not (moves := moves & np.isfinite(ends)).any():
            return {}
        near, far = 1e-8, 1e-6
        quantiles = self._quantiles(fitted, np.array([near, far, 1 - near, 1 - far])).reshape(len(fitted), 2, 2, -1)
        gaps = np.abs(quantiles.transpose(2, 1, 0, 3) - ends)
        is_abrupt = moves & ~(np.log(far / near) > 2.001 * np.log(gaps[1] / gaps[0]))
        return {
            row: NotAvailableError(
                "The support of the distribution moves with a parameter, and the density does not fade out at its end "
                f"(at {self.calculus.space.shown(self.calculus.natural(fitted[row]))}). Likelihood theory does not "
                "apply. Fix the end of the support at a known value, or choose a distribution whose support stays put."
            )
            for row in np.flatnonzero(is_abrupt.any((0, 2))).tolist()
        }


class Discrete(_Distribution):
    phi_version = "Skovgaard's"
    is_discrete = True

    def completed(self) -> Self:
        return self.changed(phi_data_sets=self._outcomes(self.centre[None])[0].shape[1])

    def _outcomes(self, theta: Array) -> tuple[Array, Array]:
        """Values (m, outcomes, units) that cover each unit's support, and how many outcomes each stands for."""
        low, high = np.split(self._quantiles(theta, np.array([_NEGLECTED_TAIL, 1 - _NEGLECTED_TAIL])), 2, axis=1)
        width = np.nan_to_num(high - low, posinf=0)
        count = int(min(width.max() + 2, _MOST_OUTCOMES))
        # A very wide support is thinned, and least at its lower end, where a skewed distribution has its mass.
        index = np.arange(count + 1.0)[:, None]
        edges = index + np.floor(np.maximum(width + 1 - count, 0) * (index / count) ** 3)
        return low + np.floor((edges[:, :-1] + edges[:, 1:] - 1) / 2), np.diff(edges, axis=1)

    def _expectation(self, theta: Array) -> tuple[DataSets, Array, Array]:
        outcomes, multiplicity = self._outcomes(theta)
        logliks, scores = self.scores(theta, self._sets(outcomes))
        possible = np.isfinite(scores).all(3)
        weights = np.where(possible, multiplicity * np.exp(logliks), 0)
        # An impossible outcome has no weight, but its log-likelihood must still be a number.
        outcomes = np.where(possible, outcomes, outcomes[:, :1])
        return self._sets(outcomes), scores, weights / weights.sum(1, keepdims=True)

    def phi_weights(self, fitted: Array) -> PhiWeights:
        outcomes, scores, weights = self._expectation(fitted)
        return PhiWeights(outcomes, centred(scores, weights))

    @property
    def lattice(self) -> Lattice:
        return Lattice(self._events, is_empty=self._is_empty)

    def _events(self, theta: Array) -> tuple[Array, Array]:
        outcomes, scores, weights = self._expectation(np.nan_to_num(theta))
        return event_steps(outcomes.tree.reshape(weights.shape), scores, weights)
