"""Skovgaard's phi for the partial likelihood, under the reference censoring model.

It is the covariance of the score at the estimate with the log-likelihood at theta. Given the risk sets that would be
linear in theta, but the score also tells which units were selected out of the later ones.
"""

import numpy as np

from rootstar.models.cox.cohort import Cohort, Members
from rootstar.models.cox.risk import Running, at, onwards, shares
from rootstar.numerics import Array
from rootstar.numerics.linalg import times
from rootstar.theory.skovgaard import skovgaard_phi, weighted_scores

# In standard errors of a limit: about the noise that simulation leaves.
_NEGLIGIBLE = 0.01
# Past this, the orders would take more than a second.
_MOST_SIMULATED_SLOTS = 3_000


def draws_for(cohort: Cohort) -> int:
    """How many orders to simulate, or 0 if `Linearised` serves.

    r* - r is of the order of coefficients / sqrt(failures). `Linearised` misses a part of it that is of the order of
    the coefficients over the size of a risk set.
    """
    steps, size = cohort.steps, cohort.units.design.shape[1]
    if cohort.counts.sum() > _MOST_SIMULATED_SLOTS:
        return 0
    at_risk = Running(steps, cohort.units.entries, np.log(cohort.counts)[None]).log_totals
    error = size**2 * (np.exp(-at_risk[0]) @ steps.weights) / steps.weights.sum() ** 1.5
    return max(128, 8 * size) if error > _NEGLIGIBLE else 0


class OverOrders:
    """For some data sets, frozen at their estimates. It depends on a data set through its estimate alone."""

    def __init__(self, cohort: Cohort, fitted: Array, draws: int) -> None:
        self._cohort, self._draws, eta, count = cohort, draws, cohort.units.eta(fitted), len(cohort.arrivals)
        # Each unit's waits are spread evenly over the draws. They go by its rank in risk, and not by its row.
        even = np.log(-np.log((np.arange(draws) + 0.5) / draws))
        waits = np.random.default_rng(0).permuted(np.broadcast_to(even, (2, count, draws)), axis=2)
        ranks = np.lexsort(np.broadcast_arrays(eta, cohort.arrivals)).argsort(1)
        failing, leaving = waits[:, ranks].mT
        order = cohort.orders((failing - eta[:, None]).reshape(-1, count), leaving.reshape(-1, count))
        self._entries = cohort.units.entries.rearranged(order)
        self._order = order.reshape(len(fitted), draws, count).astype(np.int16)
        logliks, scores = self._outcomes(fitted)
        self._weights = weighted_scores(np.full(draws, 1 / draws), scores)
        self._fitted, self._at_fitted = fitted, skovgaard_phi(self._weights, logliks, scores)

    def _outcomes(self, theta: Array) -> tuple[Array, Array]:
        """The log-likelihood and the score of each draw."""
        steps, units, count = self._cohort.steps, self._cohort.units, self._order.shape[2]
        eta = units.eta(theta)
        slotted = eta.take(self._order + count * np.arange(len(theta))[:, None, None]).reshape(-1, count)
        places = self._order + count * np.arange(len(slotted)).reshape(len(theta), -1, 1)
        logliks, residuals = np.empty(len(slotted)), np.empty(slotted.shape)
        for rows, own in shares(steps, self._entries, slotted):
            logliks[rows], residuals[rows] = -own.log_totals.sum(1), -own.spread(1.0)[:, 0]
        logliks += slotted.take(steps.slots, 1).sum(1)
        residuals[:, steps.slots] += 1
        by_unit = np.empty(slotted.shape)
        by_unit.ravel()[places.ravel()] = residuals.ravel()
        return logliks.reshape(len(theta), -1), (by_unit @ units.design[0].T).reshape(len(theta), self._draws, -1)

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        if np.array_equal(theta, self._fitted):
            return self._at_fitted
        if len(theta) == len(self._fitted) or self._entries.queue is None:
            return skovgaard_phi(self._weights, *self._outcomes(theta))
        phi, jacobian = zip(*map(self, theta[:, None]))
        return np.concatenate(phi), np.concatenate(jacobian)


class Linearised:
    """The same to first order in each unit's influence on its risk sets, taken from the data in linear time.

    A step in theta lowers the log of unit i's chance of lasting to step k by a_ik, the sum over earlier steps j of
    share_ij (x_i - mean x at j), at the estimate. With T(theta) the sum of share_ik(theta) a_ik,

        phi = (information - dT / d theta at the estimate) theta + T(theta).
    """

    def __init__(self, cohort: Cohort, units: Members, fitted: Array) -> None:
        steps, design, entries = cohort.steps, units.design, units.entries
        self._steps, self._units, self._fitted = steps, units, fitted
        own = Running(steps, entries, units.eta(fitted))
        means = own.mean(design)
        # a_ik = hazard_i (x_i baseline_k - drift_k) - unexposed_i, where the last is for the steps before entry.
        each = np.concatenate([1 / own.totals, means / own.totals], 1)
        running = onwards(each * steps.weights)
        # On average, half of the others that a step stands for come before a failure.
        earlier = running[..., 1:] + each * (steps.weights - 1) / 2
        self._hazards, self._unexposed = own.hazards / cohort.counts, None
        self._weighted = self._hazards * design
        if entries.queue is not None:
            unseen = at(running, entries.stops)
            self._unexposed = self._weighted * unseen[:, :1] - self._hazards * unseen[:, 1:]
        elif not steps.is_nested:
            earlier -= at(running, entries.stops[:, steps.slots])
        self._baseline, self._drift = earlier[:, :1], earlier[:, 1:]
        self._total, slope = self._sums(own, means)
        self._information = own.information(design, means)
        self._linear = self._information - slope

    def _sums(self, now: Running, means: Array) -> tuple[Array, Array]:
        """T, and its Jacobian."""
        weighted = now.mean(self._weighted)
        by_step = self._baseline * weighted - self._drift * now.mean(self._hazards)
        by_slot = self._weighted * now.spread(self._baseline)
        if self._unexposed is not None:
            by_step -= now.mean(self._unexposed)
            by_slot -= self._unexposed * now.spread(1.0)
        by_step, drift = by_step * self._steps.weights, self._drift * self._steps.weights
        return by_step.sum(2), by_slot @ self._units.design.mT - drift @ weighted.mT - by_step @ means.mT

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        if np.array_equal(theta, self._fitted):
            return np.zeros_like(theta), self._information
        now = Running(self._steps, self._units.entries, self._units.eta(theta))
        total, slope = self._sums(now, now.mean(self._units.design))
        return times(self._linear, theta - self._fitted) + total - self._total, self._linear + slope
