"""The continuity correction: each tail area is taken half a step of the sufficient statistic nearer the centre."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Linear
from rootstar.methods.conditional import given_strata
from rootstar.methods.default import auto
from rootstar.methods.mid_p import mid_p
from rootstar.numerics import special
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile


def continuity_corrected(profile: Profile, method: Callable[[Point], Scores], tail: int) -> Callable[[Point], Scores]:
    """`tail` is 1 when only high scores reject, -1 when only low ones do, and 0 for both."""
    if method is auto and (reduced := profile.derived(given_strata)) is not None:
        corrected = continuity_corrected(reduced, method, tail)
        return lambda point: corrected(Point(reduced.afresh(), point.positions))
    exact = (
        mid_p(Point(profile, profile.interest.position(profile.estimate.finite_start[0]))) if method is auto else None
    )
    if exact is not None and np.isfinite(exact.values[0]):
        return functools.partial(_either_tail, lambda point: mid_p(point, 0.0), lambda point: mid_p(point, 1.0), tail)
    if not profile.is_determined[0]:
        return lambda point: _whole_probability(method(point))
    top, lattice = profile.interest.top, profile.model.lattice
    is_component = isinstance(top, Linear) and not profile.interest.circular
    neighbours = lattice.half_steps(top.weights) if is_component and lattice else None  # type: ignore[attr-defined]
    if neighbours is None:
        raise NotAvailableError(
            "A continuity correction needs a coefficient of a logistic or log-linear model whose column takes evenly "
            "spaced values. Leave it off: without it the answer approximates the exact mid-p one."
        )
    lower, upper = (
        Profile(estimate(model, profile.estimate.finite_start[0]), profile.interest) for model in neighbours
    )

    def one_tail(shifted: Profile, point: Point, beyond: float) -> Scores:
        if shifted.estimate.best.found[0]:
            return method(Point(shifted, point.positions))
        # Half a step further lies outside the sample space, so that tail holds every outcome.
        return Scores.of(np.full(len(point), beyond), Reason.RSTAR)

    return functools.partial(
        _either_tail, lambda point: one_tail(lower, point, -38.0), lambda point: one_tail(upper, point, 38.0), tail
    )


def _either_tail(above: Callable[[Point], Any], below: Callable[[Point], Any], tail: int, point: Point) -> Scores:
    if tail:
        return above(point) if tail > 0 else below(point)
    high, low = above(point), below(point)
    return Scores(np.maximum(high.values, 0) + np.minimum(low.values, 0), np.maximum(high.reasons, low.reasons))


def _whole_probability(scores: Scores) -> Scores:
    """The most extreme outcome counts in full, not by half."""
    log_tail = np.minimum(special.log_ndtr(-np.abs(scores.values)) + np.log(2), -np.log(2))
    return Scores(-np.sign(scores.values) * special.ndtri_exp(log_tail), scores.reasons)
