"""The exact mid-p value, for one proportion, one rate, or one coefficient beside an intercept or a stratum factor.

Given the total of each stratum, the law of the interest's sufficient statistic T is free of the other parameters.
The structure is found in the natural parameters, so it does not matter how the model or the interest is written.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.interest.base import Linear
from rootstar.methods.boundary import within_reach
from rootstar.methods.laws import MOST_STEPS, GivenTotals, OneCount
from rootstar.model.base import Counts, is_full_exponential, sampling_of
from rootstar.numerics import Array, special
from rootstar.numerics.spacing import spacing
from rootstar.optimum.profile import Profile


@dataclass(frozen=True)
class _Statistic:
    law: OneCount | GivenTotals
    natural: Callable[[Point], Array]
    """The natural parameter of T at each position."""


def mid_p(point: Point, share: float = 0.5) -> Scores | None:
    """`share` is how much of the observed outcome counts as below itself: 0 or 1 give the conservative tails."""
    if (statistic := point.profile.derived(_statistic)) is None:
        return None
    below, at, above = statistic.law.log_tails(statistic.natural(point))
    lower, upper = np.logaddexp(below, at + np.log(share)), np.logaddexp(above, at + np.log(1 - share))
    values = np.where(lower < upper, special.ndtri_exp(lower), -special.ndtri_exp(upper))
    # A tail that holds every outcome is no evidence of any size. One that underflows is left to the next rule.
    values = np.where(np.isfinite(at), np.clip(values, -1e3, 1e3), np.nan)
    if point.profile.model.bounds is not None:
        values = within_reach(values, point.root)
    reasons = np.where(point.each(point.profile.is_determined), int(Reason.MID_P), int(Reason.EXTREME_MID_P))
    return Scores(values, reasons)


def score_step(profile: Profile) -> float:
    """About how far one step of T moves the score of the only data set. It is 0 where the mid-p rule does not apply."""
    if (statistic := profile.derived(_statistic)) is None:
        return 0.0
    centre, error = profile.interest.position(profile.estimate.finite_start[0]), profile.standard_error
    ends = statistic.natural(Point(profile, centre + error * np.array([-0.1, 0.1])))
    return float(np.nan_to_num(5 * abs(ends[1] - ends[0])))


def _statistic(profile: Profile) -> _Statistic | None:
    model, interest = profile.model, profile.interest
    if (counts := profile.exact.counts) is None or interest.circular:
        return None
    if is_full_exponential(model) and isinstance(interest.top, Linear):
        direction, shift = interest.top.weights, interest.top.shift
        offsets, design = counts.natural(np.zeros((1, len(direction))))
        found = design, direction, offsets[0], lambda point: point.positions - shift
    elif (found := _saturated(profile, counts)) is None:  # type: ignore[assignment]
        return None
    design, direction, offsets, natural = found
    if (strata := _strata(design, direction, counts.given)) is None:
        return None
    x, firsts = design @ direction / (direction @ direction), np.unique(strata, return_index=True)
    gaps = np.where(strata < 0, x, x - x[firsts[1]][np.searchsorted(firsts[0], strata)])
    if not (used := np.abs(gaps) > 1e-9 * np.abs(x).max()).any() or (step := spacing(gaps, MOST_STEPS)) is None:
        return None
    steps = np.rint(gaps / step).astype(int)
    law: OneCount | GivenTotals
    if (strata[used] >= 0).all():
        law = GivenTotals(counts, np.where(np.isin(strata, strata[used]), strata, -1), steps, offsets)
    elif (strata[used] < 0).all() and np.ptp(steps[used]) == 0 and not (counts.is_binomial and np.ptp(offsets[used])):
        law = OneCount(counts, used, int(steps[used][0]), offsets)
    else:
        return None
    return _Statistic(law, lambda point: step * natural(point))


def _strata(design: Array, direction: Array, given: Array | None) -> Array | None:
    """The stratum of each row, or -1 for one that no nuisance parameter touches. None unless they are a factor's."""
    size = len(direction)
    if given is not None or size == 1:
        return None if size > 1 else np.full(len(design), -1) if given is None else given
    generic = _generic(size) - direction * (_generic(size) @ direction) / (direction @ direction)
    # The first few rows usually show that there are too many kinds.
    if len(set((design[: 2 * size] @ generic).round(7).tolist())) > 1.5 * size:
        return None
    kinds, codes = _kinds(np.append(design @ generic, 0))
    return np.where(codes == codes[-1], -1, codes)[:-1] if kinds == size else None


@functools.lru_cache(maxsize=32)
def _generic(size: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, size)


def _kinds(values: Array) -> tuple[int, Array]:
    """How many values differ by more than rounding, and which of them each is."""
    order = np.argsort(values)
    is_new = np.diff(values[order]) > 1e-9 * np.abs(values).max()
    codes = np.zeros(len(values), int)
    codes[order[1:]] = np.cumsum(is_new)
    return int(is_new.sum()) + 1, codes


def _saturated(profile: Profile, counts: Counts) -> tuple[Array, Array, Array, Callable[[Point], Array]] | None:
    """With a parameter for each kind of row, an interest may be linear in the natural parameters under any link."""
    model, interest = profile.model.take(np.zeros(1, int)), profile.interest
    start = model.start()
    size = start.shape[1]
    if counts.given is not None or (model.bounds is not None and size > 1):
        return None
    nudge = 1e-3 * _generic(size) / np.sqrt(sampling_of(model).expected_information(start)[0].diagonal())
    points = start + np.outer([1, 2], nudge)
    values, gradients = counts.natural(points)
    gradients = np.broadcast_to(gradients, (*values.shape, size))
    # Rows are told apart on a scale on which one at the edge of its range, which is huge, cannot swamp the others.
    lengths = np.linalg.norm(gradients[0], axis=1) + 1e-300
    kinds, codes = _kinds(np.arcsinh(values[0]) + gradients[0] @ _generic(size) / lengths)
    if kinds != size or not np.isfinite(values).all():
        return None
    firsts = np.unique(codes, return_index=True)[1]
    slopes = np.broadcast_to(interest.top(points, 1)[1], points.shape)
    directions = (slopes[:, None] @ np.linalg.pinv(gradients[:, firsts]))[:, 0]
    direction, other = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    if not np.abs(direction - other).max() < 1e-9:
        return None

    def natural(point: Point) -> Array:
        return np.where(np.isfinite(point.root), counts.natural(point.fits.theta)[0][:, firsts] @ direction, np.nan)

    return np.eye(size)[codes], direction, np.zeros(len(codes)), natural
