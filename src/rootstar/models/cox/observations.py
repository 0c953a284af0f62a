"""Cox-Snell residuals, and Grambsch and Therneau's (1994) score test that the hazard ratios do not drift."""

from __future__ import annotations

import functools

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Assumption, Observations, Placement, Predictor, Shown, score_statistic
from rootstar.models.cox.build import _layout
from rootstar.models.cox.model import Cox
from rootstar.models.regression.counted import repeated
from rootstar.models.regression.observations import EVALUATIONS, refitted
from rootstar.numerics import Array
from rootstar.numerics.survival import at_risk, kaplan_meier

_ADVICE = 'Move a factor whose effect changes into strata=, or use family="lognormal" or family="loglogistic".'


def observations(model: Cox, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Lifetimes(model, design, theta)


class _Lifetimes(Observations):
    def __init__(self, model: Cox, design: Design, theta: Array) -> None:
        self._model, self._design, self._theta = model, design, theta
        self._times, self._entry = design.responses[0].values, design.extras.get("entry", np.full(design.nobs, -np.inf))
        self._failed = design.extras.get("event", np.ones(design.nobs)) == 1
        self.counts = design.extras.get("frequencies", np.ones(design.nobs))
        # Drawing an order of failures looks through the units at risk for each unit.
        self.cost = model.nobs * (3e-7 + 2e-9 * model.nobs + 2e-8 * EVALUATIONS * (len(theta) + 2))
        self.remedies = {}
        self._rows = _layout(design).rows
        self._slots = np.empty(design.nobs, int)
        self._slots[self._rows] = np.arange(len(self._rows))
        # Time runs by the share that has failed, as in survival's cox.zph.
        moments, left = kaplan_meier(self._times, self._failed, self.counts, self._entry)
        clock = np.append(1, left)[np.searchsorted(moments, self._times[self._rows[model.cohort.steps.slots]])]
        self._clock = clock - clock.mean()
        if len(moments) > 1:
            self.assumption = Assumption("proportional hazards", len(theta), "a hazard ratio changes with time")
            self.remedies = {"proportional hazards": _ADVICE}

    @functools.cached_property
    def fitted(self) -> Placement:
        return _Placed(self._model, self._theta[None], self._clock, self._slots[None])

    @functools.cached_property
    def predictor(self) -> Predictor:
        names, design = self._model.parameters.names, self._design
        columns = design.matrix[:, [design.names.index(name) for name in names]]
        eta = columns @ self._model.parameters.working(self._theta) + (0 if design.offset is None else design.offset)
        return Predictor(eta - eta.mean())

    @functools.cached_property
    def _each_unit(self) -> tuple[Cox, Array]:
        """With the unit in each of its slots."""
        return self._model._each_unit(), _layout(repeated(self._design)).rows

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        whole, units = self._each_unit
        failing, leaving = -rng.gumbel(size=(2, size, len(units)))
        order = whole.cohort.orders(failing - whole.units.eta(self._theta[None]), leaving)
        model = whole._with_units(whole.units.rearranged(order))
        kept, theta = refitted(model, self._theta, size)
        if not kept.size:
            return None
        return _Placed(model.take(kept), theta, self._clock, units[order[kept]].argsort(1))

    def shown(self) -> Shown:
        upper = np.where(self._failed, self._times, np.inf)
        return Shown(self._times, upper, self.counts, self.predictor.values, self._entry, survival=self._survival)

    def _survival(self, rows: Array, times: Array) -> Array:
        """From Breslow's baseline hazard."""
        risks, total = np.exp(self.predictor.values - self.predictor.values.max()), np.zeros(len(times))
        strata = self._design.factors["strata"].codes if self._design.factors else np.zeros(len(risks), int)
        for stratum in np.unique(strata[rows]):
            own, asked = strata == stratum, rows[strata[rows] == stratum]
            failed = own & self._failed
            order = np.argsort(moments := self._times[failed])
            hazards = at_risk(moments[order], self._times[own], (self.counts * risks)[own], self._entry[own])
            steps = np.append(0, np.cumsum(self.counts[failed][order] / hazards))
            baseline = steps[np.searchsorted(moments[order], times, side="right")]
            total += [self.counts[asked] @ np.exp(-risks[asked] * each) for each in baseline]
        return total / self.counts[rows].sum()


class _Placed(Placement):
    def __init__(self, model: Cox, theta: Array, clock: Array, slots: Array) -> None:
        self._model, self._theta, self._clock, self._slots = model, theta, clock, slots

    def find_tails(self) -> tuple[Array, Array]:
        cohort = self._model.cohort
        hazards = np.empty((len(self._theta), len(cohort.counts)))
        for rows, _, _, own in self._model._shares(self._theta):
            hazards[rows] = own.spread(1.0)[:, 0] / cohort.counts
        failed = np.bincount(cohort.steps.slots, minlength=hazards.shape[1])[self._slots]
        hazards = np.take_along_axis(hazards, self._slots, 1)
        return -np.expm1(-hazards), np.exp(-hazards) * failed

    @property
    def own_statistic(self) -> Array:
        statistics, failures = np.empty(len(self._theta)), self._model.cohort.steps.slots
        for rows, design, _, own in self._model._shares(self._theta):
            means, clock = own.mean(design), self._clock[None, None]
            level, drift, bend = (
                (design * own.spread(weights)) @ design.mT - (means * weights) @ means.mT
                for weights in (clock**0, clock, clock**2)
            )
            gaps = design[..., failures] - means
            score = np.hstack([gaps.sum(2), gaps @ self._clock])
            statistics[rows] = score_statistic(np.block([[level, drift], [drift, bend]]), score)
        return statistics
