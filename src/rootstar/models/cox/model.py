"""The partial likelihood, with Efron's rule for ties."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.base import Baseline, Canonical, Lattice, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Numerics
from rootstar.model.observations import Observations
from rootstar.model.parameters import Parameters
from rootstar.models.cox import risk
from rootstar.models.cox.cohort import Centres, Cohort, Members
from rootstar.models.cox.phi import Linearised, OverOrders, draws_for
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks


class Cox(Model):
    """If some slot stands for several units, `repeated` gives the same model with a slot for each."""

    def __init__(
        self,
        cohort: Cohort,
        centres: Centres,
        parameters: Parameters,
        description: str,
        repeated: Callable[[], Cox] | None = None,
    ) -> None:
        self.cohort, self.parameters, self.description, self._repeated = cohort, parameters, description, repeated
        self.centres = centres
        (_, size, count), self._failures = cohort.units.design.shape, cohort.steps.slots
        self.nobs, self._cells, self._draws = round(cohort.counts.sum()), count * (size + 2), draws_for(cohort)
        self.numerics = Numerics(
            # Simulating phi takes longer than all of a fit's steps, so it is shared out among them.
            cost=1e-8 * self._cells * (1 + size / 50) + 5e-9 * self._draws * count,
            tolerance=1e-6 * max(1, len(self._failures) / 100) ** 0.5,
            # The information is a difference of sums, which leaves too few digits to follow it any further down.
            vanishing_gain=1e-9,
            noise=2e-15,
            is_concave=True,
            is_steady=True,
        )
        self._observe(cohort.units)

    def _observe(self, units: Members) -> None:
        failed = np.bincount(self._failures, self.cohort.counts[self._failures], units.offset.shape[1])
        self.units, self._failed = units, units.design @ failed

    def _with_units(self, units: Members) -> Self:
        twin = copy.copy(self)
        twin._observe(units)
        return twin

    def take(self, rows: Array) -> Self:
        return self if len(self._failed) == 1 else self._with_units(self.units.take(rows))

    def start(self) -> Array:
        return np.zeros_like(self._failed)

    def shares(self, theta: Array) -> Iterator[tuple[Array, Array, Array, risk.Shares]]:
        """Rows of the batch, which may come again, with their design, their failures' log-likelihoods and shares."""
        weights, counts = self.cohort.steps.weights, self.cohort.counts[self._failures]
        for run in chunks(len(theta), self._cells):
            units, whole = self.units.take(run), np.arange(run.start, run.stop)
            eta = units.eta(theta[run])
            for rows, own in risk.shares(self.cohort.steps, units.entries, eta):
                logliks = counts * (eta[rows].take(self._failures, 1) - np.log(counts)) - weights * own.log_totals
                yield whole[rows], units.take(rows).design, logliks, own

    def shares_at(self, theta: Array) -> risk.Shares:
        """At one theta (p,)."""
        return [own for *_, own in self.shares(theta[None])][-1]

    def unit_logliks(self, theta: Array) -> Array:
        """One for each step."""
        logliks = np.empty((len(theta), len(self._failures)))
        for rows, _, own, _ in self.shares(theta):
            logliks[rows] = own
        return logliks

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik, expected = np.empty(len(theta)), np.empty_like(theta)
        information = np.empty(theta.shape + theta.shape[1:])
        for rows, design, logliks, own in self.shares(theta):
            means = own.mean(design)
            loglik[rows], expected[rows], information[rows] = (
                logliks.sum(1),
                means @ self.cohort.steps.weights,
                own.information(design, means),
            )
        return loglik, self._failed - expected, information

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        from rootstar.models.cox.observations import observations

        return observations(self, design, theta)

    @property
    def tangent(self) -> Tangent:
        return Tangent(self._canonical, "Skovgaard's")

    def _canonical(self, fitted: Array) -> Canonical:
        cohort, draws = self._each_unit().cohort if self._draws else self.cohort, self._draws
        cells = draws * self.nobs or self._cells
        frozen: list[Canonical] = [
            OverOrders(cohort, fitted[run], draws) if draws else Linearised(cohort, self.units.take(run), fitted[run])
            for run in chunks(len(fitted), cells)
        ]

        def canonical(theta: Array) -> tuple[Array, Array]:
            runs = enumerate(chunks(len(theta), cells))
            phi, jacobian = zip(*(frozen[index * (len(fitted) > 1)](theta[run]) for index, run in runs))
            return np.concatenate(phi), np.concatenate(jacobian)

        return canonical

    def _each_unit(self) -> Cox:
        return self if self._repeated is None else self._repeated()

    @property
    def sampling(self) -> Sampling:
        """Given the risk sets, the observed information is the expected one."""
        return Sampling(self._simulate, lambda theta: self.derivatives(theta)[2])

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Cox:
        whole = self._each_unit()
        return whole._with_units(whole.cohort.draw(theta, size, rng))

    @property
    def lattice(self) -> Lattice:
        return Lattice(self._events)

    def _events(self, theta: Array) -> tuple[Array, Array]:
        """A failure can only pass to another unit at risk, so its step is measured from the mean of its risk sets."""
        variances = np.empty((len(theta), self.units.offset.shape[1]))
        steps = np.empty(variances.shape + theta.shape[1:])
        for rows, design, _, own in self.shares(theta):
            expected = np.maximum(own.spread(1.0), 1e-300)
            variances[rows], steps[rows] = expected[:, 0], (design - own.spread(own.mean(design)) / expected).mT
        return variances, steps

    @property
    def prediction(self) -> Prediction:
        from rootstar.models.cox import baseline

        curve, joined = functools.partial(baseline.curve, self), functools.partial(baseline.joined, self)
        return Prediction(baseline.no_mean, baseline.no_quantile, baseline=Baseline(curve, joined))
