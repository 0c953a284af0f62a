"""Cox's model with its baseline hazard over some stretches of time as further parameters.

Given the coefficients, the estimate of that hazard is a sum over the stretch's events of 1 / the hazard at risk, and is
uncorrelated with the partial likelihood's score. It is treated as a multiple of a Poisson count with the same variance,
as directly standardised rates are (Fay and Feuer, 1997). That is exact while the hazard at risk stays the same.
"""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple, NoReturn, Self

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.model.base import Canonical, Lattice, Model, Prediction, Row, Sampling, Tangent
from rootstar.model.parameters import Parameters, Role
from rootstar.models.cox.model import Cox
from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node, number, symbol
from rootstar.numerics.linalg import outer

# A mid-p limit allows for half an event more than was seen. That one would come from those still at risk at the end.
_NEXT = 0.5


def no_mean(row: Row) -> NoReturn:
    raise NotAvailableError(
        "Cox's model says nothing of the times after the last event, so it has no mean. Ask about "
        'rs.survival_at(time), or fit family="weibull".'
    )


def no_quantile(row: Row, probability: float) -> NoReturn:
    raise NotAvailableError(
        "In Cox's model a quantile moves in steps from one event to the next, so it is no smooth function of the "
        f"parameters. For its limits use predict(rows, of=rs.quantile_at({probability:g})), or ask about "
        "rs.survival_at(time)."
    )


def _steps_in(cox: Cox, stratum: int) -> Array:
    """In order of time."""
    return np.arange(*np.searchsorted(cox.cohort.steps.slots, cox.cohort.strata[stratum : stratum + 2]))[::-1]


def curve(cox: Cox, theta: Array, stratum: int) -> tuple[Array, Array, float]:
    """Breslow's estimate, with Efron's rule for ties."""
    cohort, steps = cox.cohort, _steps_in(cox, stratum)
    logs = np.logaddexp.accumulate(np.log(cohort.steps.weights[steps]) - cox.shares_at(theta).log_totals[0, steps])
    centre = cox.centres.columns[stratum] @ cox.parameters.working(theta) + cox.centres.offset[stratum]
    is_last = cohort.steps.tie_starts[steps] == steps
    times = cohort.times[cohort.steps.slots[steps]]
    return times[is_last], logs[is_last] - centre, float(cohort.times[cohort.strata[stratum]])


class _Stretch(NamedTuple):
    stratum: int
    end: float
    name: str
    steps: Array
    remaining: Array
    """The slots that are at risk as it ends."""


def _stretch(cox: Cox, stratum: int, begin: float, end: float) -> _Stretch:
    cohort, steps = cox.cohort, _steps_in(cox, stratum)
    slots, times = np.arange(*cohort.strata[stratum : stratum + 2]), cohort.times[cohort.steps.slots[steps]]
    slots = slots[(cohort.times[slots] >= end) & (cohort.entered[slots] < end)]
    if not slots.size:
        raise NotAvailableError(
            f"No unit{' of that stratum' * (len(cohort.strata) > 2)} was at risk at {end:g}, so Cox's model does not "
            f"know the hazard then. The last left at {cohort.times[cohort.strata[stratum]]:g}. To go beyond the data, "
            'fit family="weibull".'
        )
    steps = steps[(begin < times) & (times <= end) & (cohort.steps.weights[steps] > 0)]
    survivors = slots[(cohort.times[slots] > end) | ~np.isin(slots, cohort.steps.slots)]
    name = f"log_baseline[{f'stratum {stratum + 1}, ' * (len(cohort.strata) > 2)}{max(begin, 0):.12g} to {end:.12g}]"
    return _Stretch(stratum, end, name, steps, survivors if survivors.size else slots)


def joined(cox: Cox, theta: Array, asked: Sequence[tuple[int, float]]) -> tuple[Model, Array]:
    stretches = [
        _stretch(cox, stratum, begin, end)
        for stratum, pairs in itertools.groupby(sorted(set(asked)), lambda pair: pair[0])
        for begin, end in itertools.pairwise([-np.inf, *(time for _, time in pairs)])
    ]
    model = WithBaseline(cox, stretches, theta)
    levels = np.log(np.maximum(model.events, 1e-12)) - model.log_exposures(theta[None])[0]
    return model, np.column_stack([theta[None], levels])


class WithBaseline(Model):
    """theta is Cox's, and then the log of the hazard over each stretch at its stratum's centre."""

    def __init__(self, cox: Cox, stretches: Sequence[_Stretch], fitted: Array) -> None:
        self._cox, self._observed, self._stretches, self._size = cox, cox, stretches, len(fitted)
        self.nobs, self.description, self.parameters = cox.nobs, cox.description, self._named()
        self.numerics = dataclasses.replace(cox.numerics, is_concave=False, cost=2 * cox.numerics.cost)
        log_totals, eta = cox.shares_at(fitted).log_totals, cox.units.eta(fitted[None])
        self.events, self._log_scales = np.empty((2, 1, len(stretches)))
        for index, stretch in enumerate(stretches):
            shares = self._terms(stretch, log_totals, eta)[1][0]
            seen = shares[:-1].sum()
            variance = shares**2 @ (1 / np.append(cox.cohort.steps.weights[stretch.steps], _NEXT))
            # The count is seen * exposure, and with the half event its variance is variance * exposure**2.
            exposure = (seen + np.sqrt(seen**2 + 4 * _NEXT * variance)) / (2 * variance)
            self.events[0, index], self._log_scales[0, index] = seen * exposure, np.log(exposure)

    def _named(self) -> Parameters:
        own, names = self._cox.parameters, tuple(stretch.name for stretch in self._stretches)
        columns, offset = (part[[stretch.stratum for stretch in self._stretches]] for part in self._cox.centres)
        levels = Parameters(names, np.eye(len(names)), -offset, roles=dict.fromkeys(names, Role.LEVEL))
        both, change = own.joined(levels), np.eye(len(own.names) + len(names))
        change[len(own.names) :, : len(own.names)] = -columns
        aliases = None if both.aliases is None else change @ both.aliases
        return dataclasses.replace(both, basis=change @ both.basis, origin=change @ both.origin, aliases=aliases)

    def _terms(self, stretch: _Stretch, log_totals: Array, eta: Array) -> tuple[Array, Array, Array]:
        """The log of the estimate with the half event, each event's share of it, and each remaining slot's hazard."""
        last = np.logaddexp.reduce(eta[:, stretch.remaining], 1, keepdims=True)
        weights = np.append(self._cox.cohort.steps.weights[stretch.steps], _NEXT)
        logs = np.log(weights) - np.hstack([log_totals[:, stretch.steps], last])
        total = np.logaddexp.reduce(logs, 1, keepdims=True)
        return total[:, 0], np.exp(logs - total), np.exp(eta[:, stretch.remaining] - last)

    def log_exposures(self, theta: Array) -> tuple[Array, Array, Array]:
        """At Cox's theta, for each stretch: its log mean count less its log hazard, with two derivatives."""
        shape = len(theta), len(self._stretches), self._size, self._size
        values, slopes, bends = np.empty(shape[:2]), np.empty(shape[:3]), np.empty(shape)
        weights = self._cox.cohort.steps.weights
        for rows, design, _, own in self._observed.shares(theta):
            eta, means = self._observed.units.eta(theta[rows]), own.mean(design)
            for index, stretch in enumerate(self._stretches):
                total, shares, hazards = self._terms(stretch, own.log_totals, eta)
                by_step = np.zeros((len(eta), 1, len(weights)))
                by_step[:, 0, stretch.steps] = shares[:, :-1] / weights[stretch.steps]
                by_slot = own.spread(by_step)
                by_slot[:, 0, stretch.remaining] += shares[:, -1:] * hazards
                each = np.concatenate(
                    [means[..., stretch.steps], design[..., stretch.remaining] @ hazards[..., None]], 2
                )
                values[rows, index], slopes[rows, index] = -total, (slope := np.vecdot(each, shares[:, None]))
                squares = (design * by_slot) @ design.mT - 2 * (each * shares[:, None]) @ each.mT
                bends[rows, index] = squares + outer(slope, slope)
        return values + self._log_scales, slopes, bends

    def _counts(self, theta: Array) -> tuple[Array, Array, Array]:
        """The log of each mean count, its gradient in theta, and its curvature in Cox's part."""
        values, slopes, bends = self.log_exposures(theta[:, : self._size])
        own = np.broadcast_to(np.eye(values.shape[1]), (*values.shape, values.shape[1]))
        return values + theta[:, self._size :], np.concatenate([slopes, own], 2), bends

    def _padded(self, array: Array, axes: int) -> Array:
        """With zeros for the baseline along its last axes."""
        return np.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, len(self._stretches))] * axes)

    def _with_data(self, cox: Cox, events: Array) -> Self:
        twin = copy.copy(self)
        twin._cox, twin.events = cox, events
        return twin

    def take(self, rows: Array) -> Self:
        return self if len(self.events) == 1 else self._with_data(self._cox.take(rows), self.events[rows])

    def start(self) -> Array:
        start = self._cox.start()
        return np.hstack([start, np.log(self.events + _NEXT) - self.log_exposures(start[:1])[0]])

    def _poisson(self, logs: Array) -> Array:
        return self.events * logs - np.exp(logs) - special.gammaln(self.events + 1)

    def unit_logliks(self, theta: Array) -> Array:
        return np.hstack([self._cox.unit_logliks(theta[:, : self._size]), self._poisson(self._counts(theta)[0])])

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        (loglik, score, information), (logs, slopes, bends) = (
            self._cox.derivatives(theta[:, : self._size]),
            self._counts(theta),
        )
        means = np.exp(logs)[..., None]
        excess = self.events[..., None] - means
        information = self._padded(information - (excess[..., None] * bends).sum(1), 2) + slopes.mT @ (means * slopes)
        return loglik + self._poisson(logs).sum(1), self._padded(score, 1) + (excess * slopes).sum(1), information

    @property
    def tangent(self) -> Tangent:
        return Tangent(self._canonical, self._cox.tangent.version)

    def _canonical(self, fitted: Array) -> Canonical:
        own = self._cox.tangent.canonical(fitted[:, : self._size])

        def canonical(theta: Array) -> tuple[Array, Array]:
            (phi, jacobian), (logs, slopes, _) = own(theta[:, : self._size]), self._counts(theta)
            return np.hstack([phi, logs]), np.concatenate([self._padded(jacobian, 1), slopes], 1)

        return canonical

    @property
    def sampling(self) -> Sampling:
        return Sampling(self._simulate, self._expected_information)

    def _expected_information(self, theta: Array) -> Array:
        logs, slopes, _ = self._counts(theta)
        own = self._cox.sampling.expected_information(theta[:, : self._size])
        return self._padded(own, 2) + slopes.mT @ (np.exp(logs)[..., None] * slopes)

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        """The counts keep the exposures of the data in hand."""
        cox, means = self._cox.sampling.simulate(theta[: self._size], size, rng), np.exp(self._counts(theta[None])[0])
        assert isinstance(cox, Cox)
        return self._with_data(cox, rng.poisson(means, (size, means.shape[1])).astype(float))

    @property
    def lattice(self) -> Lattice:
        return Lattice(self._events)

    def _events(self, theta: Array) -> tuple[Array, Array]:
        (variances, steps), (logs, slopes, _) = self._cox.lattice.events(theta[:, : self._size]), self._counts(theta)
        return np.hstack([variances, np.exp(logs)]), np.concatenate([self._padded(steps, 1), slopes], 1)

    @property
    def prediction(self) -> Prediction:
        return Prediction(no_mean, no_quantile, self._survival)

    def _survival(self, row: Row, time: float) -> Node:
        eta, stratum = row("mean").substitute({"Intercept": number(0)}), row("stratum").value
        names = [own.name for own in self._stretches if own.stratum == stratum and own.end <= time]
        hazards = [(eta + symbol(name)).apply("exp") for name in names]
        return (-sum(hazards[1:], hazards[0])).apply("exp")
