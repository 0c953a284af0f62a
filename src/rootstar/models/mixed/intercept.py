"""Binomial or Poisson counts with one random intercept.

The likelihood is the general one, reached by a quicker route: clusters that need the same integral share it. Its rule
also follows a standard deviation all the way to infinity, and small clusters can have every outcome listed.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Self

import numpy as np

from rootstar.errors import RootstarError
from rootstar.formula.random_terms import RandomTerm
from rootstar.model.base import Canonical, Tangent
from rootstar.models.mixed.clusters import Clusters, Pool, distinct_rows, stack_rows
from rootstar.models.mixed.generalised.model import ATTENUATION, MANY_GROUPS, Generalised
from rootstar.models.mixed.integrals import Integrals
from rootstar.models.mixed.outcomes import ClusterOutcomes, every_outcome
from rootstar.models.mixed.quadrature import roughness
from rootstar.models.mixed.variances import across_zero
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array
from rootstar.numerics.linalg import solve_positive

# Standard deviations on the link's scale. Past the first, a binomial likelihood depends on little but the ratios of the
# coefficients to it. At the second it has reached its limit, to within the solver's tolerance.
_FAR_SD, _ENDLESS_SD = 30.0, 1e7


class RandomIntercept(Generalised):
    """Rows of equal `kinds` have the same covariates and trials."""

    def __init__(self, fixed: Regression, term: RandomTerm, kinds: Array) -> None:
        super().__init__(fixed, [term])
        self._codes, self._kinds, self._clusters = term.codes, kinds, term.size
        self._layouts = list(stack_rows(term.codes, kinds))
        self.description = f"{fixed.description}, random intercept for {term.group}"
        events, trials = (np.bincount(term.codes, part[0]) for part in fixed.response)
        mixed_clusters = int(np.count_nonzero((events > 0) & (events < trials * self.family.ceiling)))
        rough = roughness(self.family.link.name, trials.max())
        self.integrals = Integrals(self.family, self.unit, rough, 1e-7 * self._least_blur / self.unit)
        self.numerics = dataclasses.replace(
            self.numerics,
            cost=30 * fixed.numerics.cost,
            tolerance=1e-5,
            # Besides rounding, each cluster's value steps slightly where its rule gains a node.
            noise=4e-16 + 4e-12 / max(1, abs(fixed.loglik(fixed.start())[0]) / self._clusters),
            slack=0.0,
            # It can also be nearly flat if few clusters have outcomes that differ among themselves.
            is_rugged=self.numerics.is_rugged or mixed_clusters < MANY_GROUPS // 2,
        )
        self._attenuation = ATTENUATION.get(self.family.link.name, 0.0) * self.unit
        if self.family.link.name in ATTENUATION:
            prior = {self.parameters.names[-1]: functools.partial(_orthogonal_prior, self._size, self._attenuation)}
            self.parameters = dataclasses.replace(self.parameters, orthogonal_priors=prior)

    @functools.cached_property
    def _stacks(self) -> list[Clusters]:
        local = self.fixed.predictor.at(np.zeros((1, self._size)), slice(None))
        design, offset = local.location_gradient(), local.values[0][0]
        stacks = []
        for layout in self._layouts:
            rows, present = np.where(layout < 0, layout[0], layout), layout >= 0
            patterns = distinct_rows(np.where(present, self._kinds[rows], -1).T)[1]
            response = tuple(np.ascontiguousarray(part[:, rows].transpose(1, 0, 2)) for part in self.fixed.response)
            stacks.append(Clusters(design[rows], offset[rows], present.astype(float), patterns, response))
        return stacks

    @functools.cached_property
    def _pools(self) -> list[Pool]:
        return [Pool.of(stack, self.family.is_canonical) for stack in self._stacks]

    @functools.cached_property
    def _outcomes(self) -> list[ClusterOutcomes]:
        return every_outcome(self.integrals, self._stacks)

    def _around(self, fixed: Regression) -> Self:
        twin = super()._around(fixed)
        # The outcomes depend on the design alone, so all the data sets of a study share them.
        twin._outcomes = self._outcomes
        for name in ("_stacks", "_pools"):
            vars(twin).pop(name, None)
        return twin

    def take(self, rows: Array) -> Self:
        if (twin := super().take(rows)) is not self:
            twin._stacks = [stack.take(rows) for stack in self._stacks]
        return twin

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        return self._at_infinity(fits, is_constrained) + ([] if is_constrained else self._across_zero(fits))

    def _across_zero(self, fitted: Array) -> list[Array]:
        (start,) = across_zero(fitted, [-1], 3.0)
        # There is no mode at 0 if the likelihood rises from there once the other parameters have adjusted.
        start[:, :-1] /= np.sqrt(1 + self._attenuation * fitted[:, -1])[:, None] ** (start[:, -1:] == 0)
        _, score, information = self.derivatives(start)
        slope = score[:, -1] - np.vecdot(
            information[:, -1, :-1], solve_positive(information[:, :-1, :-1], score[:, :-1])
        )
        start[(start[:, -1] == 0) & (slope > 0.5 * np.sqrt(np.abs(information[:, -1, -1])))] = np.nan
        return [start] if np.isfinite(start).any() else []

    def _is_far(self, theta: Array, sd: float = _FAR_SD) -> Array:
        return (self.unit * theta[:, -1] > sd**2) & (self.family.ceiling == 1)

    def _at_end_of_ray(self, theta: Array) -> Array:
        factor = _ENDLESS_SD / np.sqrt(self.unit * theta[:, -1:])
        return np.hstack([theta[:, :-1] * factor, theta[:, -1:] * factor**2])

    def _runs_off(self, theta: Array, loglik: Array) -> Array:
        return self.loglik(self._at_end_of_ray(theta)) > loglik - 1e-6

    def _at_infinity(self, theta: Array, is_constrained: bool) -> list[Array]:
        """For a fit that has run off. And if clusters are all successes or all failures, infinity explains any fit.

        Otherwise a constraint may hold back a coefficient that has to grow with the standard deviation.
        """
        is_far, is_short = self._is_far(theta, _FAR_SD / 6), ~(self.unit * theta[:, -1] > _ENDLESS_SD**2 / 4)
        wanted = self._is_all_or_nothing & is_short
        if not is_constrained and (rows := np.flatnonzero(is_far & is_short & ~wanted)).size:
            part = self.take(rows)
            # A maximum well short of that can be a mere bump on the ridge, and the best ray may be another.
            wanted[rows] = part._runs_off(theta[rows], part.loglik(theta[rows]) - 1)
        if not wanted.any():
            return []
        start = self._at_end_of_ray(np.where(is_far[:, None], theta, np.eye(theta.shape[1])[-1]))
        return [np.where(wanted[:, None], start, np.nan)]

    @property
    def _is_all_or_nothing(self) -> Array:
        """For each data set, whether no cluster has both successes and failures."""
        if self.family.ceiling != 1:
            return np.zeros(1, bool)
        mixed = (s.total(s.response[0]) * s.total(s.response[1] - s.response[0]) for s in self._stacks)
        return ~np.any([products.any(1) for products in mixed], axis=0)

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        return {}

    def unit_logliks(self, theta: Array) -> Array:
        logliks = np.empty((len(theta), self._clusters))
        for layout, pool in zip(self._layouts, self._pools):
            logliks[:, self._codes[layout[0]]] = pool.logliks(self.integrals.logliks(pool.distinct, theta), theta)
        return logliks

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        count, size = theta.shape
        loglik, score, information = np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
        for pool in self._pools:
            repeats, slopes = np.bincount(pool.index).astype(float), pool.slopes.sum(0)
            logliks, scores, share = self.integrals.derivatives(pool.distinct, theta, repeats)
            loglik += logliks @ repeats + theta[:, :-1] @ slopes + pool.levels.sum()
            score += repeats @ scores
            score[:, :-1] += slopes
            information += share
        if (rows := np.flatnonzero(self._is_far(theta) & (np.abs(theta[:, -1] * score[:, -1]) < 0.1))).size:
            # The ridge to infinity is a parabola in theta, along which Newton's method would crawl. Once it is nearly
            # level, the variance is shown as a direction with no information, and a restart goes to its end.
            rows = rows[self.take(rows)._runs_off(theta[rows], loglik[rows])]
            information[rows, -1] = information[rows, :, -1] = 0
            score[rows, -1], information[rows, -1, -1] = 1e-32, 1e-30
        return loglik, score, information

    def _expected_information(self, theta: Array) -> Array:
        if not self._outcomes:
            return super()._expected_information(theta)
        return np.sum([outcomes.information(theta) for outcomes in self._outcomes], axis=0)

    @property
    def tangent(self) -> Tangent:
        return Tangent(self._canonical, "Skovgaard's") if self._outcomes else super().tangent

    def _canonical(self, fitted: Array) -> Canonical:
        shares = [outcomes.canonical(fitted) for outcomes in self._outcomes]

        def canonical(theta: Array) -> tuple[Array, Array]:
            phis, jacobians = zip(*(share(theta) for share in shares))
            return np.sum(phis, axis=0), np.sum(jacobians, axis=0)

        return canonical


def _orthogonal_prior(coefficients: int, attenuation: float, theta: Array) -> Array:
    """Under the log link, orthogonality only shifts the intercept, by half the variance."""
    return -coefficients / 2 * np.log1p(attenuation * theta[:, -1])
