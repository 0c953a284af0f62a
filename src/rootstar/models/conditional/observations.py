"""Each count in its law given its stratum's total."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.observations import Observations, Placement, Predictor, Shown
from rootstar.models.conditional.build import informative
from rootstar.models.conditional.model import Conditional, Stack
from rootstar.models.conditional.strata import Hypergeometric
from rootstar.models.families.counts import Binomial, Poisson
from rootstar.models.families.placement import pearson, remedies, wider_family
from rootstar.models.regression.counted import observed_in
from rootstar.models.regression.observations import EVALUATIONS, one_unit, refitted
from rootstar.numerics import Array, special


def observations(model: Conditional, design: Design | None, theta: Array) -> Observations | None:
    return None if design is None else _Strata(model, design, theta)


class _Strata(Observations):
    def __init__(self, model: Conditional, design: Design, theta: Array) -> None:
        family = (Binomial if model._is_binomial else Poisson).of()
        response, codes = family.read(observed_in(design)), design.factors["strata"].codes
        self._events, self._sizes = (np.broadcast_to(part[0], design.nobs) for part in response)
        self._used = np.flatnonzero(informative(codes, self._events, self._sizes * family.ceiling)[codes])
        self._model, self._theta, self.counts = model, theta, np.ones(design.nobs)
        self.has_fixed_variance, self._codes, self.absorbed = True, codes, len(np.unique(codes[self._used]))
        unit, counts = one_unit(design, family, response)
        self._units = counts.sum()
        # Identical units that were pooled into a row say nothing of the law of its count.
        is_grouped = counts.max() == 1 and not (model._is_binomial and unit[1].max() == 1)
        advice = remedies(family, is_binary=not is_grouped)
        self.remedies = {name: advice[name] for name in ("curvature", "outliers") if name in advice}
        if is_grouped:
            self.remedies["dispersion"] = f'Use family="{wider_family(family)}", with the strata as a random effect.'
        trials = np.bincount(codes, self._sizes).max() if model._is_binomial and self._sizes.max() > 1 else 0
        self.cost = 2 * EVALUATIONS * model.numerics.cost + design.nobs * (3e-7 + 1e-7 * trials)

    def by_row(self, parts: list[Any], elsewhere: Array | float) -> Array:
        """From an array for each stack. A row whose stratum says nothing takes its value from `elsewhere`."""
        table = np.zeros((max(part.shape[1] for part in parts), len(self.counts))) + elsewhere
        for stack, part in zip(self._model.stacks, parts):
            table[:, self._used[stack.rows[stack.rows >= 0]]] = part.swapaxes(0, 1)[:, stack.rows >= 0]
        return table

    @functools.cached_property
    def fitted(self) -> _Placed:
        return _Placed(self, self._model, self._theta[None])

    @functools.cached_property
    def predictor(self) -> Predictor:
        """Measured from the middle of each stratum."""
        stacks, weights = self._model.stacks, self.fitted.variances[0]
        columns = self.by_row([np.concatenate([s.eta(self._theta[None]), s.design], 1) for s in stacks], 0)
        for column in columns:
            column -= (np.bincount(self._codes, weights * column) / (np.bincount(self._codes, weights) + 1e-300))[
                self._codes
            ]
        return Predictor(columns[0] * (weights > 0), columns[1:].T, weights)

    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        model = self._model._simulate(self._theta, size, rng)
        kept, theta = refitted(model, self._theta, size)
        if not kept.size:
            return None
        return _Placed(self, model.take(kept), theta)

    def shown(self) -> Shown:
        shares = self._events / self._sizes
        expected, is_share = shares - self.fitted.deviations[0] / self._sizes, self._model._is_binomial
        is_binary = is_share and bool((shares % 1 == 0).all())
        return Shown(
            shares, shares, self._sizes, expected, is_share=is_share, is_categorical=is_binary, exposed=self._units
        )


class _Placed(Placement):
    def __init__(self, strata: _Strata, model: Conditional, theta: Array) -> None:
        self._strata, self._stacks, self._counts, self._theta = strata, model.stacks, model._counts, theta
        moments = [stack.law.moments(stack.eta(theta), True) for stack in model.stacks]
        self._means: list[Any] = [each.means for each in moments]
        # These are about what the variances would be with the totals free, as Pearson's statistic takes them.
        self._variances = np.maximum(strata.by_row([each.variances for each in moments], 0), 0)
        self.deviations = strata.by_row([own - mean for own, mean in zip(self._counts, self._means)], 0)

    @property
    def variances(self) -> Array:
        return self._variances

    @property
    def residuals(self) -> Array:
        return pearson(self.deviations, np.zeros(1), self._variances)

    def find_tails(self) -> tuple[Array, Array]:
        below, above = zip(*map(self._stack_tails, self._stacks, self._counts, self._means))
        return self._strata.by_row(list(below), 0), self._strata.by_row(list(above), 0)

    def _stack_tails(self, stack: Stack, counts: Array, means: Array) -> tuple[Array, Array]:
        law = stack.law
        if isinstance(law, Hypergeometric) and law.sizes.max() > 1:
            return _given_total(law, stack.eta(self._theta), counts)
        # One trial, or one row's share of a total, is binomial.
        trials = 1 if isinstance(law, Hypergeometric) else law.totals
        share = np.clip(means / trials, 0, 1)
        below = np.where(counts > 0, special.betainc(trials - counts + 1, counts, 1 - share), 0)
        return below, np.where(counts < trials, special.betainc(counts + 1, trials - counts, share), 0)


def _given_total(law: Hypergeometric, eta: Array, counts: Array) -> tuple[Array, Array]:
    """A count's own binomial law times that of the rest of its stratum, both from their characteristic functions."""
    period = 2 * int(law.sizes.sum(0).max() // 2) + 3
    chances, outcomes = special.expit(law._tilted(eta))[..., None], np.arange(period)
    logs = law.sizes[..., None] * np.log(1 + chances * np.expm1(-2j * np.pi * np.fft.rfftfreq(period)))
    own, rest = (np.fft.irfft(np.exp(part), period).clip(0) for part in (logs, logs.sum(0) - logs))
    left = law.totals.astype(int)[None, ..., None] - outcomes
    masses = own * np.take_along_axis(rest, left.clip(0), -1) * (left >= 0)
    masses /= masses.sum(-1, keepdims=True)
    return (masses * (outcomes < counts[..., None])).sum(-1), (masses * (outcomes > counts[..., None])).sum(-1)
