"""Cox-Snell residuals, and Grambsch and Therneau's (1994) score test that the hazard ratios do not drift."""

from __future__ import annotations

import functools

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Assumption, Observations, Placement, Predictor, Shown, score_statistic
from rootstar.models.cox import baseline
from rootstar.models.cox.model import Cox
from rootstar.models.regression.observations import EVALUATIONS, refitted
from rootstar.numerics import Array
from rootstar.numerics.survival import kaplan_meier

_ADVICE = 'Move a factor whose effect changes into strata=, or use family="lognormal" or family="loglogistic".'


def observations(model: Cox, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Lifetimes(model, design, theta)


class _Lifetimes(Observations):
    def __init__(self, model: Cox, design: Design, theta: Array) -> None:
        self._model, self._design, self._theta = model, design, theta
        self._times, self._entry = design.responses[0].values, design.extras.get("entry", np.full(design.nobs, -np.inf))
        self._failed = design.extras.get("event", np.ones(design.nobs)) == 1
        self.counts = design.extras.get("frequencies", np.ones(design.nobs))
        self.cost, self.remedies = model.nobs * (2e-6 + 2e-8 * EVALUATIONS * (len(theta) + 2)), {}
        self._moments, self._left = kaplan_meier(self._times, self._failed, self.counts, self._entry)
        if len(self._moments) > 1:
            self.assumption = Assumption("proportional hazards", len(theta), "a hazard ratio changes with time")
            self.remedies = {"proportional hazards": _ADVICE}

    def _placed(self, model: Cox, theta: Array, slots: Array) -> Placement:
        """Time runs by the share that has failed, as in survival's cox.zph."""
        steps = model.cohort.steps
        clock = np.append(0, 1 - self._left)[np.searchsorted(self._moments, model.cohort.times[steps.slots])]
        return _Placed(model, theta, clock - np.average(clock, weights=steps.weights), slots)

    @functools.cached_property
    def fitted(self) -> Placement:
        slots = np.empty((1, len(self.counts)), int)
        slots[0, self._model.cohort.rows] = np.arange(len(self._model.cohort.rows))
        return self._placed(self._model, self._theta[None], slots)

    @functools.cached_property
    def predictor(self) -> Predictor:
        names, design = self._model.parameters.names, self._design
        columns = design.matrix[:, [design.names.index(name) for name in names]]
        offset = 0 if design.offset is None else design.offset
        return Predictor(columns @ self._model.parameters.working(self._theta) + offset)

    @functools.cached_property
    def _each_unit(self) -> Cox:
        return self._model._each_unit()

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        whole = self._each_unit
        failing, leaving = -rng.gumbel(size=(2, size, whole.nobs))
        order = whole.cohort.orders(failing - whole.units.eta(self._theta[None]), leaving)
        model = whole._with_units(whole.units.rearranged(order))
        kept, theta = refitted(model, self._theta, size)
        return self._placed(model.take(kept), theta, whole.cohort.rows[order[kept]].argsort(1)) if kept.size else None

    def shown(self) -> Shown:
        upper = np.where(self._failed, self._times, np.inf)
        return Shown(self._times, upper, self.counts, self.predictor.values, self._entry, survival=self._survival)

    def _survival(self, rows: Array, times: Array) -> Array:
        cohort, total = self._model.cohort, np.zeros(len(times))
        strata = np.empty(len(self.counts), int)
        strata[cohort.rows] = np.arange(len(cohort.strata) - 1).repeat(np.diff(cohort.strata))
        order = rows[np.argsort(strata[rows])]
        for own in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            moments, logs, _ = baseline.curve(self._model, self._theta, strata[own[0]])
            steps, kinds = np.unique(np.searchsorted(moments, times, side="right"), return_inverse=True)
            counts, eta = self.counts[own], self.predictor.values[own]
            total += np.array([counts @ np.exp(-np.exp(eta + log)) for log in np.append(-np.inf, logs)[steps]])[kinds]
        return total / self.counts[rows].sum()


class _Placed(Placement):
    def __init__(self, model: Cox, theta: Array, clock: Array, slots: Array) -> None:
        self._model, self._theta, self._clock, self._slots = model, theta, clock, slots

    def find_tails(self) -> tuple[Array, Array]:
        cohort = self._model.cohort
        hazards = np.empty((len(self._theta), len(cohort.counts)))
        for rows, _, _, own in self._model.shares(self._theta):
            hazards[rows] = own.spread(1.0)[:, 0] / cohort.counts
        failed = np.bincount(cohort.steps.slots, minlength=hazards.shape[1])[self._slots]
        hazards = np.take_along_axis(hazards, self._slots, 1)
        return -np.expm1(-hazards), np.exp(-hazards) * failed

    @property
    def own_statistic(self) -> Array:
        statistics, cohort, clock = np.empty(len(self._theta)), self._model.cohort, self._clock
        for rows, design, _, own in self._model.shares(self._theta):
            means, powers = own.mean(design), [clock[None, None] ** power for power in range(3)]
            level, drift, bend = (
                (design * own.spread(power)) @ design.mT - (means * power * cohort.steps.weights) @ means.mT
                for power in powers
            )
            gaps = design[..., cohort.steps.slots] * cohort.counts[cohort.steps.slots] - means * cohort.steps.weights
            score = np.hstack([gaps.sum(2), gaps @ clock])
            statistics[rows] = score_statistic(np.block([[level, drift], [drift, bend]]), score)
        return statistics
