"""A model given as a log-likelihood for each independent unit, with or without a simulator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from rootstar.errors import InputError
from rootstar.model.base import Lattice, Sampling, Tangent
from rootstar.models.user.base import PhiWeights, UserModel, centred, event_steps, expected_information
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.scaling import STEP
from rootstar.numerics import Array
from rootstar.numerics.linalg import times
from rootstar.numerics.tracing import map_leaves

_SEED = 20_080_101
_DRAWS = (16, 64, 256, 512, 1024, 4096)
# In a study the error of each replicate's covariances averages out.
_MOST_DRAWS_IN_A_STUDY = 64
# How far two halves of the draws may disagree on phi, in standard errors, two standard errors from the estimate.
_AGREEMENT = 0.004
_MOST_CHECKED = 256
_MOST_CELLS = 2**18
# The expected information reweights draws from so many points, up to this many standard errors from the estimate.
_SOURCES, _FARTHEST_SOURCE = 64, 4.0
_BINS = 64
# Further out, 1 - cdf has too few digits left to be differenced.
_RELIABLE_LOG_ODDS = 20


def fewest_units(parameters: int) -> int:
    """With fewer, the units' own scores estimate their covariances too poorly for Severini's r*."""
    return max(10, 3 * parameters)


class Empirical(UserModel):
    """Severini's version, which stands the observed units in for a sample from the model."""

    description = "a user-written likelihood"
    phi_version = "Severini's"

    @property
    def tangent(self) -> Tangent | None:
        return super().tangent if self.nobs >= fewest_units(len(self.centre)) else None

    def phi_weights(self, fitted: Array) -> PhiWeights:
        return PhiWeights(self.data, self.scores(fitted, self.data)[1])


class Simulated(UserModel):
    """Skovgaard's version, with the covariances of each unit estimated from seeded draws."""

    description = "a user-written likelihood"
    phi_version = "Skovgaard's"

    def __init__(self, function: UnitFunction, data: DataSets, simulator: Callable[..., Any], discrete: bool) -> None:
        super().__init__(function, data)
        self._simulator, self.is_discrete = simulator, discrete

    def _draws(self, theta: Array, size: int, rng: np.random.Generator) -> list[Any]:
        natural = self.calculus.natural(theta)
        p = self.parameters.grouped(natural)
        try:
            return [self._simulator(p, rng) for _ in range(size)]
        except Exception as error:
            raise InputError(
                f"simulate(p, rng) raised {error!r} at {self.calculus.space.shown(natural)}. "
                "It must return a new y, using the NumPy generator rng."
            ) from error

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._simulate, self._expected_information)

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        draws = min(self.phi_data_sets, _MOST_DRAWS_IN_A_STUDY)
        return self.changed(data=DataSets.of(self._draws(theta, size, rng)), phi_data_sets=draws)

    def _seeded(self, fitted: Array, size: int) -> DataSets:
        return DataSets.of([y for theta in fitted for y in self._draws(theta, size, np.random.default_rng(_SEED))])

    def phi_weights(self, fitted: Array) -> PhiWeights:
        data, shares = self._tallied(self._seeded(fitted, self.phi_data_sets), len(fitted))
        return PhiWeights(data, centred(self.scores(fitted, data)[1], shares))

    def _tallied(self, data: DataSets, rows: int) -> tuple[DataSets, Array]:
        """Each unit's distinct outcomes among so many equal runs of draws, with their shares (rows, sets, units).

        Outcomes are told apart by their log-likelihood at a generic point, so y may have any form that has a row for
        each unit. If it has not, or if a unit depends on other rows than its own, the draws are left as they are.
        """
        size = len(data) // rows
        untallied = data, np.full((rows, size, self.nobs), 1 / size)
        if not data.is_stacked:
            return untallied
        generic = self.calculus.natural(
            self._interior + np.random.default_rng(0).uniform(-9, 9, len(self.centre)) * self.calculus.steps
        )

        def keys(sets: DataSets) -> Array:
            return self.function(np.tile(generic, (1, len(sets), 1)), sets).reshape(rows, -1, self.nobs)

        order = (plain := keys(data)).argsort(1)
        ordered = np.take_along_axis(plain, order, 1)
        ranks = (np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0).cumsum(1)
        if (count := int(ranks.max()) + 1) > size / 2:
            return untallied
        cells = np.arange(rows)[:, None, None], ranks, np.arange(self.nobs)
        chosen, shares = order[:, :1].repeat(count, 1), np.zeros((rows, count, self.nobs))
        chosen[cells] = order
        np.add.at(shares, cells, 1 / size)
        sources = (chosen + size * cells[0]).reshape(-1, self.nobs)

        def gathered(leaf: Array) -> Array:
            return leaf[sources, cells[2]] if leaf.shape[1:2] == (self.nobs,) else leaf[sources[:, 0]]

        tallied = DataSets(map_leaves(gathered, data.tree))
        is_faithful = np.allclose(keys(tallied), np.take_along_axis(plain, chosen, 1), rtol=1e-12, atol=1e-12)
        return (tallied, shares) if is_faithful else untallied

    def completed(self) -> Self:
        """With as many draws as the model needs. For an exponential family any number gives the exact r*."""
        affordable = [size for size in _DRAWS if size * self.nobs * len(self.centre) <= _MOST_CELLS] or [_DRAWS[0]]
        size = next((size for size in affordable if self._disagreement(size) < _AGREEMENT), affordable[-1])
        note = f"Skovgaard's covariances for r* come from {size:,} seeded simulations."
        return self.changed(phi_data_sets=size, notes=(note,))

    @property
    def _interior(self) -> Array:
        """The estimate, moved off any bound, where the draws might all be the same."""
        if self.bounds is None:
            return self.centre
        low, high = self.bounds
        margin = np.minimum(self.calculus.steps / STEP, (high - low) / 4)
        return np.clip(self.centre, low + margin, high - margin)

    def _disagreement(self, size: int) -> float:
        centre, data = self._interior[None], self._seeded(self._interior[None], size)
        if size <= _MOST_CHECKED:
            self._check_simulator(*(part[0] for part in self.scores(centre, data)))
        moves = np.random.default_rng(0).normal(size=(6, len(self.centre)))
        information = np.abs(self.derivatives(centre)[2][0].diagonal())
        points = self.calculus.natural(centre + moves * 2 / np.sqrt(moves**2 @ information)[:, None])
        estimates = []
        for half in (slice(size // 2), slice(size // 2, None)):
            outcomes, shares = self._tallied(data.take(half), 1)
            logliks, scores = self.scores(centre, outcomes)
            changes = self.function(points[:, None].repeat(len(outcomes), 1), outcomes) - logliks
            phi = np.tensordot(changes, centred(scores, shares)[0], 2)
            estimates.append(times(np.linalg.pinv(np.nan_to_num(expected_information(scores, shares))), phi))
        return float(np.sqrt(np.nan_to_num((estimates[0] - estimates[1]) ** 2 @ information).max()))

    def _check_simulator(self, logliks: Array, scores: Array) -> None:
        """Data from the model have a finite likelihood, and a score that varies about 0."""
        where = self.calculus.space.shown(self.calculus.natural(self._interior))
        if not np.isfinite(logliks).all():
            raise InputError(
                f"The log-likelihood of a simulated y is not finite, or has another shape, at {where}. "
                "simulate(p, rng) must return data of the same form as y."
            )
        totals = scores.sum(1)
        if not np.ptp(scores, axis=0).any():
            raise InputError("simulate(p, rng) gives the same data each time. Draw from rng, and use y in loglik.")
        if (np.abs(totals.mean(0)) > 0.2 + 12 * totals.std(0) / np.sqrt(len(totals))).any():
            raise InputError(
                f"simulate and loglik describe different models: at {where}, the score of simulated data does not "
                "average 0. Check that both use the parameters in the same way, and that loglik drops no term in p."
            )

    @functools.cached_property
    def _pool(self) -> tuple[DataSets, Array]:
        """Draws from around the estimate, with the log of each unit's density under that mixture, less its count."""
        rng, size = np.random.default_rng(_SEED), len(self.centre)
        moves = rng.normal(size=(_SOURCES // 2, size)) * np.linspace(0, _FARTHEST_SOURCE, _SOURCES // 2)[:, None]
        sources = self.calculus.inside(self._interior + np.vstack([moves, -moves]) * self.calculus.steps / STEP)
        sources = sources[np.isfinite(self.take(np.zeros(1, int)).loglik(sources))]
        data = DataSets.of([y for theta in sources for y in self._draws(theta, 1, rng)])
        is_elementwise = self._is_elementwise(data)
        each = int(np.clip((300_000 if is_elementwise else 5_000) // self.nobs, 128, 16_384)) // _SOURCES
        data, counts = DataSets.of([y for theta in sources for y in self._draws(theta, each, rng)]), np.ones(1)
        if is_elementwise:
            outcomes, counts = _binned(data.tree)
            data = DataSets(outcomes)
        densities = self.function(self.calculus.natural(sources)[:, None].repeat(len(data), 1), data)
        return data, np.logaddexp.reduce(densities) - np.log(counts)

    def _is_elementwise(self, data: DataSets) -> bool:
        """Whether y is a vector, and each unit depends on its own entry alone."""
        if not data.is_stacked or getattr(data.tree, "shape", ())[1:] != (self.nobs,):
            return False
        points, order = np.tile(self.centre, (len(data), 1)), data.tree.argsort(0)
        plain = self.calculus.values(self.function, points, data)
        shuffled = self.calculus.values(self.function, points, DataSets(np.take_along_axis(data.tree, order, 0)))
        return bool(np.allclose(shuffled, np.take_along_axis(plain, order, 0)))

    def _reweighted(self, theta: Array) -> tuple[Array, Array]:
        """The pool's scores and weights. One pool serves every theta, because fresh draws would not be smooth in it."""
        data, density = self._pool
        logliks, scores = self.scores(theta, data.take(np.tile(np.arange(len(data)), len(theta))))
        ratios = np.where(np.isfinite(scores).all(3), logliks - density, -np.inf)
        weights = np.exp(ratios - ratios.max(1, keepdims=True))
        return scores, weights / weights.sum(1, keepdims=True)

    def _expected_information(self, theta: Array) -> Array:
        runs = self.runs(len(theta), len(self._pool[0]))
        return np.concatenate([expected_information(*self._reweighted(theta[rows])) for rows in runs])

    @property
    def lattice(self) -> Lattice | None:
        is_counts = self.is_discrete and getattr(self._pool[0].tree, "shape", ())[1:] == (self.nobs,)
        return Lattice(self._events, is_empty=self._is_empty) if is_counts else None

    def _events(self, theta: Array) -> tuple[Array, Array]:
        counts = self._pool[0].tree
        parts = [
            event_steps(counts[None], *self._reweighted(theta[rows])) for rows in self.runs(len(theta), len(counts))
        ]
        return np.concatenate([variance for variance, _ in parts]), np.concatenate([steps for _, steps in parts])


def _binned(draws: Array) -> tuple[Array, Array]:
    """A few values for each column, closest together in the tails, with how many draws lie nearest to each."""
    ordered = np.sort(draws, axis=0)
    shares = (1 + np.tanh(np.linspace(-4, 4, _BINS))) / 2
    columns = [np.unique(column) for column in ordered[(shares * len(draws)).astype(int)].T]
    outcomes = np.tile(ordered[0], (max(map(len, columns)), 1))
    counts = np.zeros(outcomes.shape)
    for unit, values in enumerate(columns):
        edges = np.searchsorted(ordered[:, unit], (values[1:] * 1.0 + values[:-1]) / 2)
        outcomes[: len(values), unit], counts[: len(values), unit] = values, np.diff([0, *edges, len(draws)])
    return outcomes, counts


class Pivotal(Simulated):
    """With each response's cdf at hand too, r* can be Fraser, Reid and Wu's, which is the most accurate."""

    phi_version = "Fraser, Reid and Wu's"

    def __init__(
        self, function: UnitFunction, data: DataSets, simulator: Callable[..., Any], log_odds: UnitFunction
    ) -> None:
        super().__init__(function, data, simulator, discrete=False)
        self._log_odds = log_odds

    def completed(self) -> Any:
        pivot = self.calculus.values(self._log_odds, self.centre[None], self.data)
        # A censored response has no density on one side, and so no finite phi.
        phi = self._canonical(self.centre[None])(self.centre[None])[0]
        if (np.abs(pivot) < _RELIABLE_LOG_ODDS).all() and np.isfinite(phi).all():
            return self.changed(phi_data_sets=2)
        plain = Simulated.__new__(Simulated)
        vars(plain).update(vars(self))
        return plain.completed()

    def phi_weights(self, fitted: Array) -> PhiWeights:
        return self.pivot_weights(self._log_odds, fitted, np.inf)
