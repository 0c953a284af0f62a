"""Averages over the confidence distribution of one interest, which is read from the default's scores."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from rootstar.curve.point import Point
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.methods.subject import Subject, method_named
from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.questions.interests import interest_of
from rootstar.questions.laws import Cdf, Law, count_quantiles, rough_position

_VALUES = 48
# On the scale of a log odds or a log rate, a chance that is this far from another is 0 or 1 beside it.
_FAR = 15.0


def likely_variances(fitted: Estimate, node: Node, tail: float) -> tuple[Array, Array, Array]:
    """Values that span the confidence distribution, with their probabilities and their constrained fits."""
    interest = interest_of("the variance", node, fitted)
    subject = Subject(fitted, interest)
    low, high = subject.interval(1 - tail / 10)
    if not high < np.inf:
        raise NotAvailableError(
            "There are too few clusters or studies to bound their variance, or to predict a new one."
        )
    # Even steps in the logarithm, except where the variance is small beside its own uncertainty.
    floor = subject.interval(0.7).upper / 10
    values = np.geomspace(low + floor, high + floor, _VALUES) - floor
    values[0] = low
    found, weights, thetas = _confidence(subject, np.fmax(interest.position_of(values), interest.low))
    return values[found], weights, thetas


def _confidence(subject: Subject, positions: Array) -> tuple[Array, Array, Array]:
    """Which of some positions, in order, have a score, with the probabilities nearest to those, and their fits."""

    def question(profile: Profile) -> tuple[Array, Array]:
        point = Point(profile, positions)
        return method_named("auto")(point).values, point.fits.theta

    scores, thetas = subject.answer(question)
    found = ~np.isnan(scores) & np.isfinite(thetas).all(1)
    rising = np.maximum.accumulate(np.clip(scores[found], -_FAR, _FAR) * (-1 if positions[0] < positions[-1] else 1))
    return found, np.diff([0, *special.ndtr((rising[1:] + rising[:-1]) / 2), 1]), thetas[found]


def by_confidence(law: Law, tails: Array) -> Array:
    """The chance of each value is averaged over its own confidence distribution, which needs neither a simulator nor
    a finite estimate. In a location-scale model that is the law of the pivot, so it is as accurate as the default."""
    fitted, start = law.fitted, law.fitted.finite_start[0]

    @functools.cache
    def mixture(index: Interest | None) -> tuple[Cdf, Array]:
        weights, thetas = (np.ones(1), start) if index is None else _spanned(Subject(fitted, index), tails.min())
        return law.at(thetas), weights

    @functools.cache
    def chance(row: int, y: float) -> float:
        cdf, weights = mixture(law.index(row, y))
        return float(weights @ cdf(np.full((len(weights), law.rows), y))[:, row])

    if law.is_discrete:
        each = np.vectorize(chance)
        return count_quantiles(lambda y: each(np.arange(law.rows), y), tails.repeat(law.rows, 1))
    response, theta = law.to_response(), start if fitted.is_infinite[0] else fitted.best.theta
    (centres,), (spreads,) = rough_position(law, theta, np.insert(tails, 1, 0.5, 0)[:, None])

    def limit(row: int, tail: float) -> float:
        def at(step: float) -> Array:
            return response(centres[row] + spreads[row] * step)

        return float(at(_root(lambda step: special.ndtri(chance(row, float(at(step)))) - special.ndtri(tail), tail)))

    return np.vectorize(limit, otypes=[float])(np.arange(law.rows), tails)


def _root(rising: Callable[[float], float], tail: float) -> float:
    """Searched for outwards from the normal quantile, in standard deviations."""
    from scipy.optimize import brentq

    near = float(special.ndtri(tail))
    step = -np.sign(rising(near)) / 2
    while rising(near + step) * step < 0:
        if abs(step) > _FAR:
            return step * np.inf
        near, step = near + step, 2 * step
    return brentq(lambda at: np.clip(rising(at), -_FAR, _FAR), near, near + step, xtol=2e-3)


def _spanned(subject: Subject, tail: float) -> tuple[Array, Array]:
    """Probabilities and constrained fits that span the confidence distribution of a log odds, or its like."""
    interest = subject.interest
    low, high = np.sort(interest.scale.inverse(np.array([*subject.interval(1 - tail / 25)])))
    even = np.nan_to_num(interest.scale.inverse(np.array(0.5)))
    low, high = low if low > -np.inf else min(high, even) - _FAR, high if high < np.inf else max(low, even) + _FAR
    return _confidence(subject, interest.position_at(np.linspace(low, high, _VALUES)))[1:]
