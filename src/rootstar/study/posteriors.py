"""Priors in a coverage study: the true posterior, with Reid and Sun's formula standing in where it has been checked.

The formula is about a thousand times faster, and only the side of each threshold matters. So both are computed on a
subsample, and the formula then decides just those replicates that it could not plausibly get wrong.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.bayes.named import read_prior
from rootstar.bayes.tails import tail_scores
from rootstar.curve.basis import Scores
from rootstar.curve.point import Point
from rootstar.numerics import Array
from rootstar.study.audit import Procedure
from rootstar.study.samples import Samples

_POSTERIOR_SECONDS = 2e-3
_POOL = 1_000
_LEAST_POOL = 100
_NEAR_EACH_THRESHOLD = 12
# Checked as well: the replicates at these quantiles of each trait. Beyond the outer ones the formula is not used.
_QUANTILES = (0.003, 0.02, 0.25, 0.75, 0.98, 0.997)
_LARGEST_GAP = 0.5
_SAFETY = 1.5


def prior_procedure(prior: Any, method: str) -> Procedure:
    method_for = functools.partial(tail_scores, prior=read_prior(prior))
    if method == "rstar":
        note = "This is Reid and Sun's formula, not the posterior itself."
        return Procedure(functools.partial(method_for, method="rstar"), "rstar formula", note=note)
    return _Posterior(method_for, "posterior", _POSTERIOR_SECONDS)


class _Posterior(Procedure):
    def checked(self, samples: Samples, thresholds: tuple[float, ...]) -> Procedure:
        tails: Any = self.method
        true = functools.partial(tails, thresholds=thresholds)
        if samples.is_exact or len(samples) <= 2 * _LEAST_POOL:
            return Procedure(true, self.label, self.seconds, "The true posterior was used for every data set.")
        screen, size, largest = _compare(tails, samples.pilot(_POOL), np.array(thresholds))
        if screen is None:
            found = f"was off by {largest:.2g} standard errors" if largest < np.inf else "failed"
            note = f"The true posterior was used for every data set. In a subsample Reid and Sun's formula {found}."
            return Procedure(true, self.label, self.seconds, note)
        note = (
            f"Reid and Sun's formula was within {largest:.2g} standard errors of the true posterior on {size} data "
            "sets, so it decided the clear cases. The true posterior decided the close and the unusual ones."
        )
        return Procedure(screen, "posterior, screened by the formula", 0.0, note)


def _traits(point: Point, formula: Array) -> Array:
    """What marks a replicate as hard for the formula: the size of its correction, and a wide likelihood."""
    return np.column_stack([formula - point.root, point.each(point.profile.spread)])


def _compare(tails: Any, pool: Point, thresholds: Array) -> tuple[_Screen | None, int, float]:
    """The screen, if the formula earns one; the size of the subsample; and the largest gap in it."""
    formula = tails(pool, method="rstar").values
    traits = _traits(pool, formula)
    usable = np.flatnonzero(np.isfinite(traits).all(1))
    if len(usable) < _LEAST_POOL / 2:
        return None, 0, np.inf
    ranks = (np.array(_QUANTILES) * (len(usable) - 1)).round().astype(int)
    spread = usable[traits[usable].argsort(0)[ranks]]
    low, high = traits[spread[0], [0, 1]], traits[spread[-1], [0, 1]]
    usual = np.flatnonzero(((low <= traits) & (traits <= high)).all(1))
    near = usual[np.abs(formula[usual] - thresholds[:, None]).argsort(1)[:, :_NEAR_EACH_THRESHOLD]]
    rows = np.union1d(near, spread)
    gaps = np.zeros(len(pool))
    # Far out in a tail the size of a score no longer matters.
    gaps[rows] = np.clip(tails(pool.take(rows)).values, -4, 4) - np.clip(formula[rows], -4, 4)
    largest = float(np.nan_to_num(np.abs(gaps), nan=np.inf, posinf=np.inf).max())
    if largest > _LARGEST_GAP:
        return None, len(rows), largest
    shifts = np.median(gaps[near], 1)
    margins = _SAFETY * np.abs(gaps[near] - shifts[:, None]).max(1)
    return _Screen(tails, thresholds, shifts, margins, low, high), len(rows), largest


@dataclass(frozen=True, eq=False)
class _Screen:
    tails: Any
    thresholds: Array
    shifts: Array
    """The true score less the formula's, near each threshold."""
    margins: Array
    """How far from that the difference may be."""
    low: Array
    high: Array
    """The range of the traits that was checked."""

    def __call__(self, point: Point) -> Scores:
        scores: Scores = self.tails(point, method="rstar")
        traits = _traits(point, scores.values)
        scores.values[:] += np.interp(scores.values, self.thresholds, self.shifts)
        clear = (np.abs(scores.values[:, None] - self.thresholds) > self.margins).all(1)
        if (rows := np.flatnonzero(~(clear & ((self.low <= traits) & (traits <= self.high)).all(1)))).size:
            scores.put(rows, *self.tails(point.take(rows), thresholds=tuple(self.thresholds.tolist())))
        return scores
