"""Priors in a coverage study: the true posterior, with Reid and Sun's formula standing in where it has been checked.

The formula is far faster, and only the side of each threshold matters. So both are computed on a subsample, and the
formula then decides just those replicates that it could not plausibly get wrong.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.numerics import Array
from rootstar.posterior.formula import Formula
from rootstar.posterior.tails import tail_scores
from rootstar.priors.bound import Binder
from rootstar.priors.named import Prior, read_prior
from rootstar.simulation.samples import Samples
from rootstar.study.audit import Procedure

# About the likelihood evaluations in one true tail area, counted as evaluations of its derivatives.
_POSTERIOR_EVALUATIONS = 400
_POOL = 1_000
_LEAST_POOL = 100
_NEAR_EACH_THRESHOLD = 12
# Checked as well: the replicates at these quantiles of each trait. Beyond the outer ones the formula is not used.
_QUANTILES = (0.003, 0.02, 0.25, 0.75, 0.98, 0.997)
_LARGEST_GAP = 0.5
_SAFETY = 1.5
# Half the Monte Carlo error of a 2.5% tail, as a shift in the scores, times the root of the number of replicates.
_HARMLESS_SHIFT = 1.3


def prior_procedure(prior: Any, method: str) -> Procedure:
    read = read_prior(prior)
    tails = functools.partial(tail_scores, prior=read, method=method)
    if method == "rstar":
        return Procedure(tails, "rstar formula", note="This is Reid and Sun's formula, not the posterior itself.")
    return _TruePosterior(tails, "posterior", prior=read)


@dataclass(frozen=True)
class _TruePosterior(Procedure):
    prior: Prior = field(kw_only=True)

    def checked(self, samples: Samples, thresholds: tuple[float, ...]) -> Procedure:
        note = "The true posterior was used for every data set."
        if not samples.is_exact and len(samples) > 2 * _LEAST_POOL:
            screen, size, largest = _compare(self.prior, samples.pilot(_POOL), thresholds, len(samples))
            if screen is not None:
                left = "the close and the unusual ones" if screen.margins.any() else "the unusual ones"
                note = (
                    f"Reid and Sun's formula was within {largest:.2g} standard errors of the true posterior on {size} "
                    f"data sets. Less its bias, it decided the replicates, except for {left}."
                )
                return Procedure(screen, "posterior, screened by the formula", note=note)
            found = f"was off by {largest:.2g} standard errors" if largest < np.inf else "failed"
            note += f" In a subsample Reid and Sun's formula {found}."
        true = functools.partial(tail_scores, prior=self.prior, thresholds=thresholds, rough=not samples.is_exact)
        return Procedure(true, self.label, _POSTERIOR_EVALUATIONS * samples.model.numerics.cost, note)


def _with_traits(point: Point, prior: Prior) -> tuple[Array, Array]:
    """The formula, and what marks a replicate as hard for it: the size of its correction, and a wide likelihood."""
    formula, correction = Formula(Binder(point.profile)(prior)).about_the_mode(point)
    return formula, np.column_stack([correction, point.each(point.profile.standard_error)])


def _compare(
    prior: Prior, pool: Point, thresholds: tuple[float, ...], replicates: int
) -> tuple[_Screen | None, int, float]:
    """The screen, if the formula earns one; the size of the subsample; and the largest gap in it."""
    formula, traits = _with_traits(pool, prior)
    usable = np.flatnonzero(np.isfinite(traits).all(1))
    if len(usable) < max(len(pool) / 2, 2 * _NEAR_EACH_THRESHOLD):
        return None, 0, np.inf
    ranks = (np.array(_QUANTILES) * (len(usable) - 1)).round().astype(int)
    varied = usable[traits[usable].argsort(0)[ranks]]
    low, high = traits[varied[0], [0, 1]], traits[varied[-1], [0, 1]]
    usual = np.flatnonzero(((low <= traits) & (traits <= high)).all(1))
    near = usual[np.abs(formula[usual] - np.array(thresholds)[:, None]).argsort(1)[:, :_NEAR_EACH_THRESHOLD]]
    rows = np.union1d(near, varied)
    gaps = np.zeros(len(pool))
    # Far out in a tail the size of a score no longer matters.
    reach = max(np.abs(thresholds).max() + 1, 3)
    gaps[rows] = tail_scores(pool.take(rows), prior).values.clip(-reach, reach) - formula[rows].clip(-reach, reach)
    largest = float(np.nan_to_num(np.abs(gaps), nan=np.inf, posinf=np.inf).max())
    if largest > _LARGEST_GAP:
        return None, len(rows), largest
    shifts = gaps[near].mean(1)
    # Errors around a known shift move as many replicates in as out, so close cases matter only if it is uncertain.
    is_known = gaps[near].std(1, ddof=1) / np.sqrt(near.shape[1]) < _HARMLESS_SHIFT / np.sqrt(max(replicates, 10_000))
    margins = np.where(is_known, 0, _SAFETY * np.abs(gaps[near] - shifts[:, None]).max(1))
    return _Screen(prior, thresholds, shifts, margins, low, high), len(rows), largest


@dataclass(frozen=True, eq=False)
class _Screen:
    prior: Prior
    thresholds: tuple[float, ...]
    shifts: Array
    """The true score less the formula's, near each threshold."""
    margins: Array
    """How near each threshold a replicate is left to the true posterior."""
    low: Array
    high: Array
    """The range of the traits that was checked."""

    def __call__(self, point: Point) -> Scores:
        formula, traits = _with_traits(point, self.prior)
        scores = Scores.of(formula + np.interp(formula, self.thresholds, self.shifts), Reason.POSTERIOR)
        is_clear = (np.abs(scores.values[:, None] - self.thresholds) > self.margins).all(1)
        is_usual = ((self.low <= traits) & (traits <= self.high)).all(1)
        if (rows := np.flatnonzero(~(is_clear & is_usual))).size:
            scores.put(rows, *tail_scores(point.take(rows), self.prior, thresholds=self.thresholds, rough=True))
        return scores
