"""The method "calibrated": r, referred to its own distribution at the constrained fit (Lee and Young, 2005).

The result differs little from the default's score, and the difference changes slowly along the profile. So it is
simulated only at a few nodes, all with the same random numbers, and interpolated. Limits and tests read the same
nodes, and so agree.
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
from rootstar.methods.conditional import given_strata
from rootstar.methods.default import auto
from rootstar.model.base import sampling_of
from rootstar.numerics import Array, normal
from rootstar.optimum.profile import Profile
from rootstar.simulation.samples import Samples
from rootstar.simulation.workers import run

# The Monte Carlo error of a 2.5% tail is then a tenth of a point.
REPLICATES = 24_000
_SEED = 0
# The scores at which nodes stand. A tail much beyond the usual limits holds too few replicates to improve on r*.
_SIMULATED_NODES = np.array([-1.96, 1.96])
# A short enumeration has no noise and costs little, but its correction is less smooth.
_ENUMERATED_NODES = np.linspace(-5, 5, 81)
_FEW_OUTCOMES = 2_000
_LEAST_IN_TAIL = 10
_TIE = 1e-5
_MOST_UNANSWERED = 0.02
# Places for nodes, in standard errors from the estimate: 0.07 apart near it, and reaching 300.
_CANDIDATES = np.sinh(np.linspace(-6.4, 6.4, 184))
# An exact score is standard normal already, so simulating it could only add noise.
_EXACT = [int(reason) for reason in (Reason.EXACT, Reason.MID_P, Reason.EXTREME_MID_P, Reason.INTEGRATED)]


def calibrated(point: Point) -> Scores:
    """The normal score of the mid-p tail area among seeded replicates, or among all outcomes if they are fewer."""
    if (reduced := point.profile.derived(given_strata)) is not None:
        return calibrated(Point(reduced.afresh(), point.positions))
    scores = auto(point)
    is_exact = np.isin(scores.reasons, _EXACT)
    scores.reasons[is_exact] = Reason.CALIBRATED
    usable = np.flatnonzero(np.isfinite(scores.values) & ~is_exact)
    for rows in [usable] if len(point.profile) == 1 else usable[:, None]:
        if rows.size:
            profile = point.profile.take(rows)
            correction = profile.derived(_nodes).correction(profile, point.root[rows])
            scores.put(rows, scores.values[rows] + correction, Reason.CALIBRATED)
    return scores


@dataclass(eq=False)
class _Corrections:
    """In order of r: the constrained fits and the default's scores."""

    roots: Array
    thetas: Array
    scores: Array
    corrections: dict[int, float] = field(default_factory=dict)

    def correction(self, profile: Profile, roots: Array) -> Array:
        """Held at its last value beyond the ends, so that the default shapes the far tails."""
        places = np.interp(roots, self.roots, np.arange(len(self.roots)))
        nodes = np.unique([np.floor(places), np.ceil(places)]).astype(int).tolist()
        for node in set(nodes) - self.corrections.keys():
            score = float(self.scores[node])
            self.corrections[node] = _referred(profile, self.thetas[node], float(self.roots[node]), score) - score
        return np.interp(places, nodes, [self.corrections[node] for node in nodes])


def _nodes(profile: Profile) -> _Corrections:
    axis = axis_of(profile)
    # Counts have nodes out to a score of 5. Others have them at the usual limits, which are nearer.
    places, reach = (_CANDIDATES, 8) if profile.model.is_discrete else (_CANDIDATES[np.abs(_CANDIDATES) < 30], 1)
    point = Point(profile, np.unique(np.clip(axis.centre + axis.standard_error * places, *axis.ends)))
    near = np.flatnonzero(np.abs(point.root) < max(np.nanmin(np.abs(point.root)), 4) + reach)
    point = point.take(near[np.argsort(point.root[near])])
    scores = auto(point).values
    answered = np.flatnonzero(np.isfinite(scores))
    point, scores = point.take(answered), scores[answered]
    is_short = sampling_of(profile.model).outcomes(point.fits.theta[np.abs(scores).argmin()], _FEW_OUTCOMES) is not None
    # Of places that do almost equally well, as on a plateau of the likelihood, the one nearest the estimate.
    misses = np.abs(scores[:, None] - (_ENUMERATED_NODES if is_short else _SIMULATED_NODES))
    nodes = np.unique((misses + 1e-3 * np.abs(point.offset).argsort().argsort()[:, None]).argmin(0))
    return _Corrections(point.root[nodes], point.fits.theta[nodes], scores[nodes])


def _referred(profile: Profile, theta: Array, root: float, score: float) -> float:
    interest = profile.interest
    signs = np.array([1, -1] if _is_symmetric(profile) else [1])
    samples = Samples.of(profile.model, interest, theta, REPLICATES // len(signs), _SEED)
    tasks = samples.tasks(functools.partial(_count, samples, root, signs))
    with contextlib.closing(run(tasks, samples.replicates, None, "Calibration")) as results:
        beyond, tied, unanswered, total = sum((counts for _, counts in results), np.zeros(4))
    if unanswered > _MOST_UNANSWERED * total:
        value = interest.value_at(interest.position(theta[None])[0])
        raise NotAvailableError(
            f"{unanswered / total:.0%} of the data sets simulated at {interest.name} = {value:.4g} have no fit, "
            'which is too many for a tail area. Use method="auto", or simplify the model.'
        )
    # A replicate with no root may lie on either side, as a tie may, so it counts for half.
    tail, least = (beyond + (tied + unanswered) / 2) / total, 1e-11 if samples.is_exact else _LEAST_IN_TAIL / total
    size = -normal.quantile(min(max(tail, least), 1 - least))
    return float(np.copysign(1, root) * (max(size, abs(score)) if tail < least else size))


def _is_symmetric(profile: Profile) -> bool:
    """Reflecting normal errors changes only the sign of r for a linear mean, so each data set serves twice."""
    size, is_linear = profile.exact.normal_mean, sampling_of(profile.model).expected_loglik is not None
    is_plane = profile.interest.is_flat and not profile.interest.circular
    return bool(size) and is_linear and is_plane and not profile.gradient[:, size:].any()


def _count(samples: Samples, observed: float, signs: Array, rows: range) -> Array:
    """The weight of the replicates beyond the observed root, tied with it, with no root, and in all."""
    excess = np.copysign(1, observed) * (signs[:, None] * samples.roots(rows) - observed)
    kinds = excess > _TIE, np.abs(excess) <= _TIE, np.isnan(excess), np.ones_like(excess)
    return np.sum(kinds, 1) @ samples.weights(rows)
