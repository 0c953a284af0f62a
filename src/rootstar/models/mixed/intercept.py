"""Counts that share a normal random intercept within each cluster."""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Self

import numpy as np

from rootstar.errors import FitError, RootstarError
from rootstar.model.base import Canonical, Lattice, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Numerics
from rootstar.model.parameters import Role
from rootstar.models.families.base import Family
from rootstar.models.mixed.clusters import Clusters, Pool, distinct_rows, stack_rows
from rootstar.models.mixed.integrals import Integrals
from rootstar.models.mixed.outcomes import (
    ANYWHERE,
    AT_ESTIMATE,
    IN_STUDY,
    WITH_DISPERSION,
    OutcomePlan,
    Outcomes,
    Patterns,
    draw_counts,
)
from rootstar.models.mixed.quadrature import roughness
from rootstar.models.mixed.variances import across_zero, from_variance
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array, quietly
from rootstar.numerics.linalg import solve_positive
from rootstar.optimum.estimate import estimate

# A cluster's outcomes are listed if there are at most this many, or no more than would be drawn for it.
_FEW_OUTCOMES = 64
# Dividing the coefficients by sqrt(1 + this * variance) makes them nearly orthogonal to the variance.
_ATTENUATION = {"logit": 0.3, "probit": 1.0, "log": 0.0}
# Past this standard deviation on the link's scale, a binomial likelihood has all but reached its limit.
_HUGE_SD = 30.0
# A start this far out is at that limit to within the solver's tolerance.
_ENDLESS_SD = 1e9
# From this many clusters on, r* was seldom uneven in the sweep, and its limits agreed with its tests unchecked.
_MANY_CLUSTERS = 8


class RandomIntercept(Model):
    """theta is that of `fixed`, the same model without the random intercept, and then the scaled variance.

    Rows of equal `kinds` have the same covariates and trials.
    """

    is_discrete = True

    def __init__(self, fixed: Regression, group: str, codes: Array, kinds: Array) -> None:
        self.fixed, self.group, self._codes, self._kinds = fixed, group, codes, kinds
        self._clusters = int(codes.max()) + 1
        self._layout = list(stack_rows(codes, kinds))
        self._truth: Array | None = None
        self._samples: dict[OutcomePlan, list[Outcomes]] = {}
        self.nobs, self.constant = fixed.nobs, fixed.loglik_constant
        self.description = f"{fixed.description}, random intercept for {group}"
        precision, between = self._rough_levels()
        unit = float(between + 1 / precision.mean())
        self._blur, self._first_variance = 1 / (precision.mean() * unit), between / unit
        trials = np.bincount(codes, np.broadcast_to(fixed.response[-1][0], len(codes)))
        events = np.bincount(codes, fixed.response[0][0])
        mixed_clusters = int(np.count_nonzero((events > 0) & (events < trials * self.family.ceiling)))
        rough = roughness(self.family.link.name, trials.max())
        self.integrals = Integrals(self.family, unit, rough, 1e-7 / (precision.max() * unit))
        self.parameters = fixed.parameters.with_scalars({f"sd_{group}": (from_variance(unit), Role.VARIANCE)}, "random")
        size = self.parameters.basis.shape[1]
        floors = np.full(size - 1, -np.inf) if fixed.bounds is None else fixed.bounds[0]
        self.bounds: tuple[Array, Array] = np.append(floors, 0.0), np.full(size, np.inf)
        self.numerics = Numerics(
            cost=30 * fixed.numerics.cost,
            tolerance=1e-5,
            # Besides rounding, each cluster's value steps slightly where its rule gains a node.
            noise=4e-16 + 4e-12 / max(1, abs(fixed.loglik(fixed.start())[0]) / self._clusters),
            # With few clusters, or few whose outcomes differ among themselves, the likelihood can be nearly flat.
            is_rugged=self._clusters < _MANY_CLUSTERS or mixed_clusters < _MANY_CLUSTERS // 2,
        )
        self._attenuation = _ATTENUATION.get(self.family.link.name, 0.0) * unit
        if self.family.link.name in _ATTENUATION:
            prior = {self.parameters.names[-1]: functools.partial(_orthogonal_prior, self._size, self._attenuation)}
            self.parameters = dataclasses.replace(self.parameters, orthogonal_priors=prior)

    @property
    def family(self) -> Family:
        return self.fixed.family

    def _rough_levels(self) -> tuple[Array, float]:
        """Roughly each cluster's information on its own level, and the variance of those levels."""
        response, predictors = self.fixed.response, self.fixed.predictors(self.fixed.start())
        rough = self.family.rough_location(response)
        *_, second = self.family.terms(response, [rough, *predictors[1:]])
        weights = second[0][0][0]
        precision = np.bincount(self._codes, weights) + 0.01
        levels = np.bincount(self._codes, weights * (rough - predictors[0])[0]) / precision
        return precision, float(levels.var())

    @functools.cached_property
    def _stacks(self) -> list[Clusters]:
        local = self.fixed.predictor.at(np.zeros((1, len(self.bounds[0]) - 1)), slice(None))
        design, offset = local.location_gradient()[:, : self._size], local.values[0][0]
        stacks = []
        for layout in self._layout:
            rows, present = np.where(layout < 0, layout[0], layout), layout >= 0
            patterns = distinct_rows(np.where(present, self._kinds[rows], -1).T)[1]
            whole = (np.broadcast_to(part, (len(part), len(offset))) for part in self.fixed.response)
            response = tuple(np.ascontiguousarray(part[:, rows].transpose(1, 0, 2)) for part in whole)
            stacks.append(Clusters(design[rows], offset[rows], present.astype(float), patterns, response))
        return stacks

    @property
    def _size(self) -> int:
        return len(self.bounds[0]) - len(self.family.parameters) - 1

    @functools.cached_property
    def _pools(self) -> list[Pool]:
        return [Pool.of(stack, self.family.is_canonical) for stack in self._stacks]

    def _around(self, fixed: Regression) -> Self:
        twin = copy.copy(self)
        twin.fixed, twin.constant = fixed, fixed.loglik_constant
        vars(twin).pop("_pools", None)
        return twin

    def take(self, rows: Array) -> Self:
        if len(self.fixed.response[0]) == 1:
            return self
        twin = self._around(self.fixed.take(rows))
        twin._stacks = [stack.take(rows) for stack in self._stacks]
        return twin

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._simulate, self._expected_information)

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        sd, response = np.sqrt(self.integrals.unit * theta[-1]), self.fixed.response
        levels = sd * rng.standard_normal((size, self._clusters))
        location = self.fixed.predictors(theta[None, :-1])[0] + levels[:, self._codes]
        counts = draw_counts(self.family, response, location, theta[self._size : -1], rng)
        twin = self._around(self.fixed.with_response((counts, *response[1:])))
        vars(twin).pop("_stacks", None)
        twin._truth, twin._samples = theta, {}
        # A replicate is only judged against a limit, and the solver takes its last step unchecked.
        twin.numerics = dataclasses.replace(self.numerics, tolerance=2e-3)
        # Some replicates have an infinite variance. Stopping far out gives them nearly their likelihood ratio.
        ceiling = max(_HUGE_SD, 10 * sd) ** 2 / self.integrals.unit
        twin.bounds = self.bounds[0], np.append(self.bounds[1][:-1], ceiling)
        return twin

    def start(self) -> Array:
        fixed = self.fixed.start()
        return np.column_stack([fixed, np.full(len(fixed), self._first_variance)])

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        return self._from_infinity(fits) if is_constrained else self._across_zero(fits)

    def _across_zero(self, fitted: Array) -> list[Array]:
        (start,) = across_zero(fitted, [-1], 3.0)
        # There is no mode at 0 if the likelihood rises from there once the other parameters have adjusted.
        start[:, : self._size] /= np.sqrt(1 + self._attenuation * fitted[:, -1])[:, None] ** (start[:, -1:] == 0)
        _, score, information = self.derivatives(start)
        slope = score[:, -1] - np.vecdot(
            information[:, -1, :-1], solve_positive(information[:, :-1, :-1], score[:, :-1])
        )
        start[(start[:, -1] == 0) & (slope > 0.5 * np.sqrt(np.abs(information[:, -1, -1])))] = np.nan
        return [start] if np.isfinite(start).any() else []

    def _from_infinity(self, theta: Array) -> list[Array]:
        """If each cluster is all successes or all failures, an infinite variance explains it whatever its mean."""
        trapped = self._is_all_or_nothing & ~(self.integrals.unit * theta[:, -1] > _ENDLESS_SD**2)
        start = np.zeros_like(theta)
        start[:, -1] = np.where(trapped, _ENDLESS_SD**2 / self.integrals.unit, np.nan)
        return [start] if trapped.any() else []

    @property
    def _is_all_or_nothing(self) -> Array:
        """For each data set, whether no cluster has both successes and failures."""
        if self.family.name != "binomial":
            return np.zeros(1, bool)
        mixed = (s.total(s.response[0]) * s.total(s.response[1] - s.response[0]) for s in self._stacks)
        return ~np.any([products.any(1) for products in mixed], axis=0)

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        if not (rows := np.flatnonzero(self.integrals.unit * fitted[:, -1] >= _HUGE_SD**2)).size:
            return {}
        model, theta = self.take(rows), fitted[rows]
        further = np.hstack([2 * theta[:, : self._size], theta[:, self._size : -1], 4 * theta[:, -1:]])
        error = FitError(
            f"The estimate of {self.parameters.names[-1]} is infinite: within each {self.group!r} the outcomes are "
            "all alike, or are split perfectly by the covariates. Where they are alike, keep one row for each "
            f"{self.group!r} and drop the random term; otherwise drop the covariate or add data."
        )
        return dict.fromkeys(rows[model.loglik(further) > model.loglik(theta) - 1e-6].tolist(), error)

    def unit_logliks(self, theta: Array) -> Array:
        logliks = np.empty((len(theta), self._clusters))
        for layout, pool in zip(self._layout, self._pools):
            logliks[:, self._codes[layout[0]]] = pool.logliks(self.integrals.logliks(pool.distinct, theta), theta)
        return logliks

    def loglik_constant(self) -> float:
        return self.constant()

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        count, size = theta.shape
        loglik, score, information = np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
        for pool in self._pools:
            repeats, slopes = np.bincount(pool.index).astype(float), pool.slopes.sum(0)
            logliks, scores, share = self.integrals.derivatives(pool.distinct, theta, repeats)
            loglik += logliks @ repeats + theta[:, : self._size] @ slopes + pool.levels.sum()
            score += repeats @ scores
            score[:, : self._size] += slopes
            information += share
        return loglik, score, information

    def _outcomes(self, plan: OutcomePlan) -> list[Outcomes]:
        """Drawn once, and shared by all the data sets of a study."""
        if plan not in self._samples:
            self._samples[plan] = self._outcomes_near(self._truth, plan)
        return self._samples[plan]

    def _outcomes_near(self, theta: Array | None, plan: OutcomePlan) -> list[Outcomes]:
        each, rng, outcomes = plan.draws / self._clusters, np.random.default_rng(0), []
        for patterns in map(Patterns.of, self._stacks):
            few = np.zeros(len(patterns.repeats), bool)
            if self.family.name == "binomial":
                few = np.log(patterns.choices()).sum(0) < np.log(
                    np.maximum(_FEW_OUTCOMES, each * patterns.repeats) + 0.5
                )
            if few.any():
                outcomes.append(patterns.pick(few).listed(self.integrals))
            if not few.all():
                with quietly():
                    theta = estimate(self).finite_start[0][0] if theta is None else theta
                outcomes.append(patterns.pick(~few).sampled(self.integrals, theta, plan, each, self._blur, rng))
        return outcomes

    def _expected_information(self, theta: Array) -> Array:
        sample = self._outcomes(WITH_DISPERSION if self.family.parameters and self._truth is None else ANYWHERE)
        return np.sum([outcomes.information(theta) for outcomes in sample], axis=0)

    @property
    def tangent(self) -> Tangent:
        return Tangent(self._canonical, "Skovgaard's")

    def _canonical(self, fitted: Array) -> Canonical:
        sample = self._outcomes_near(fitted[0], AT_ESTIMATE) if self._truth is None else self._outcomes(IN_STUDY)
        shares = [outcomes.canonical(fitted) for outcomes in sample]

        def canonical(theta: Array) -> tuple[Array, Array]:
            phis, jacobians = zip(*(share(theta) for share in shares))
            return np.sum(phis, axis=0), np.sum(jacobians, axis=0)

        return canonical

    @property
    def lattice(self) -> Lattice:
        def events(theta: Array) -> tuple[Array, Array]:
            assert self.fixed.lattice is not None
            variances, steps = self.fixed.lattice.events(theta[:, :-1])
            return variances, np.pad(steps, ((0, 0), (0, 1)))

        return Lattice(events)

    @property
    def prediction(self) -> Prediction:
        """The mean is that in the median cluster, whose random intercept is 0. It is not the mean over clusters."""
        return Prediction(self.fixed.prediction.mean)


def _orthogonal_prior(coefficients: int, attenuation: float, theta: Array) -> Array:
    """Under the log link, orthogonality only shifts the intercept, by half the variance."""
    return -coefficients / 2 * np.log1p(attenuation * theta[:, -1])
