"""The method "calibrated": the default score, referred to its own distribution at the constrained fit.

The difference between the two is small and changes slowly along the profile. So it is simulated only at the rungs of
a ladder, all with the same random numbers, and interpolated. Limits and tests read the same ladder, and so agree.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, field

import numpy as np

from rootstar.curve.limits import axis_of
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.methods.default import auto
from rootstar.model.base import Model, sampling_of
from rootstar.numerics import Array, normal
from rootstar.optimum.profile import Profile
from rootstar.simulation.samples import Samples, scored
from rootstar.simulation.workers import run

REPLICATES = 50_000
_SEED = 0
# The scores at which rungs stand. A tail beyond 3 holds too few replicates to improve on r*.
_SIMULATED_RUNGS = np.array([-3, -1.96, -0.9, 0.9, 1.96, 3])
# A short enumeration has no noise and costs little, but its correction is less smooth.
_ENUMERATED_RUNGS = np.linspace(-5, 5, 81)
_FEW_OUTCOMES = 2_000
_LEAST_IN_TAIL = 10
_TIE = 1e-5
_MOST_UNANSWERED = 0.02
# Places for rungs, in standard errors from the estimate: 0.07 apart near it, and reaching 300.
_CANDIDATES = np.sinh(np.linspace(-6.4, 6.4, 184))


def calibrated(point: Point) -> Scores:
    """The normal score of the mid-p tail area among 50,000 seeded replicates, or among all outcomes if fewer."""
    scores = auto(point)
    # An exact pivot's score is standard normal, so simulating it could only add noise.
    is_pivot = scores.reasons == int(Reason.EXACT)
    scores.reasons[is_pivot] = Reason.CALIBRATED
    usable = np.flatnonzero(np.isfinite(scores.values) & ~is_pivot)
    for rows in [usable] if len(point.profile) == 1 else usable[:, None]:
        if rows.size:
            profile = point.profile.take(rows)
            correction = profile.derived(_ladder).correction(profile, point.root[rows])
            scores.put(rows, scores.values[rows] + correction, Reason.CALIBRATED)
    return scores


@dataclass(eq=False)
class _Ladder:
    """For each rung, in order of the likelihood root: the constrained fit and the observed score."""

    roots: Array
    thetas: Array
    scores: Array
    corrections: dict[int, float] = field(default_factory=dict)

    def correction(self, profile: Profile, roots: Array) -> Array:
        """Held at its last value beyond the ends, so that r* shapes the far tails."""
        places = np.interp(roots, self.roots, np.arange(len(self.roots)))
        rungs = np.unique([np.floor(places), np.ceil(places)]).astype(int).tolist()
        for rung in set(rungs) - self.corrections.keys():
            score = float(self.scores[rung])
            self.corrections[rung] = _referred(profile.model, profile.interest, self.thetas[rung], score) - score
        return np.interp(places, rungs, [self.corrections[rung] for rung in rungs])


def _ladder(profile: Profile) -> _Ladder:
    axis = axis_of(profile)
    positions = np.unique(np.clip(axis.centre + axis.standard_error * _CANDIDATES, *axis.ends))
    point = Point(profile, positions)
    near = np.flatnonzero(np.abs(point.root) < max(np.nanmin(np.abs(point.root)), 4) + 8)
    point = point.take(near[np.argsort(point.root[near])])
    scores, reasons = auto(point)
    answered = np.flatnonzero(np.isfinite(scores))
    point, scores, reasons = point.take(answered), scores[answered], reasons[answered]
    # Where the score is held, the rungs go on at the pace of r.
    steps = np.diff(scores)
    pace, middle = np.concatenate([[0], np.cumsum(steps)]), np.abs(scores).argmin()
    pace += scores[middle] - pace[middle]
    is_short = sampling_of(profile.model).outcomes(point.fits.theta[middle], _FEW_OUTCOMES) is not None
    targets = _ENUMERATED_RUNGS if is_short else _SIMULATED_RUNGS
    rungs = np.unique(_nearest(pace, targets, np.abs(point.offset)))
    return _Ladder(point.root[rungs], point.fits.theta[rungs], scores[rungs])


def _nearest(pace: Array, targets: Array, distances: Array) -> Array:
    """Of places that do almost equally well, as on a plateau of the likelihood, the one nearest the estimate."""
    return (np.abs(pace[:, None] - targets) + 1e-3 * distances.argsort().argsort()[:, None]).argmin(0)


def _referred(model: Model, interest: Interest, theta: Array, observed: float) -> float:
    samples = Samples.of(model, interest, theta, REPLICATES, _SEED)
    tasks = samples.tasks(functools.partial(_count, samples, observed))
    with contextlib.closing(run(tasks, REPLICATES, None, "Calibration")) as results:
        beyond, tied, unanswered, total = sum((counts for _, counts in results), np.zeros(4))
    if unanswered > _MOST_UNANSWERED * total:
        value = interest.value_at(interest.position(theta[None])[0])
        raise NotAvailableError(
            f"{unanswered / total:.0%} of the data sets simulated at {interest.name} = {value:.4g} have no fit, "
            'which is too many for a tail area. Use method="auto", or simplify the model.'
        )
    # A replicate with no score may lie on either side, as a tie may, so it counts for half.
    tail, least = (beyond + (tied + unanswered) / 2) / total, 1e-11 if samples.is_exact else _LEAST_IN_TAIL / total
    size = -normal.quantile(min(max(tail, least), 1 - least))
    return float(np.copysign(1, observed) * (max(size, abs(observed)) if tail < least else size))


def _count(samples: Samples, observed: float, rows: range) -> Array:
    """The weight of the replicates beyond the observed score, tied with it, with no score, and in all."""
    (scores,) = scored(samples.point(rows), [auto])
    excess = np.copysign(1, observed) * (scores.values - observed)
    kinds = excess > _TIE, np.abs(excess) <= _TIE, np.isnan(excess), np.ones(len(rows))
    return np.array(kinds) @ samples.weights(rows)
