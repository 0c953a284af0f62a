"""Prediction limits: those that hold a new response, allowing for the error of the estimates."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable

import numpy as np

from rootstar.curve.point import Point
from rootstar.errors import NotAvailableError
from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.interest.build import build_interest
from rootstar.methods.joint_limits import residual_df
from rootstar.methods.joint_simulation import no_interest
from rootstar.methods.subject import Subject, method_named
from rootstar.model.base import Prediction, sampling_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array, special
from rootstar.numerics.bisection import bisect
from rootstar.numerics.expression import Node
from rootstar.numerics.linalg import positive_inverse
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status
from rootstar.questions.laws import Cdf, InRow, Law, variance_in
from rootstar.questions.rows import OverRows
from rootstar.simulation.samples import Samples
from rootstar.simulation.workers import run

# As many refits as take about a second, within these limits.
_FEWEST, _MOST, _EVALUATIONS = 500, 8_000, 10
_SEED = 0
_VALUES = 48
# On the scale of a log odds or a log rate, a chance that is this far from another is 0 or 1 beside it.
_FAR = 15.0
_LARGEST_COUNT = 1e15


def check_predictable(fitted: Estimate) -> None:
    model, own = fitted.model, fitted.model.prediction
    if own is None or not (own.cdf or own.variance or own.categories or (model.exact and model.exact.residual_df)):
        raise NotAvailableError(
            f"This model ({model.description}) does not give the distribution of a new response. Give predict a "
            'function of p that returns it, or use interval="confidence".'
        )


def prediction_limits(fitted: Estimate, rows: Design, mean: Node | None, trials: Array, level: float) -> Array:
    """(rows, 2). `mean` is made from `any_row`."""
    model, prediction, tails = fitted.model, fitted.model.prediction, np.array([1 - level, 1 + level]) / 2
    assert prediction is not None
    if mean is not None and not model.is_discrete:
        over_rows = OverRows(mean, rows, model.parameters)
        centres, gradients = over_rows.each(fitted.best.theta[0])
        if (df := residual_df(model, gradients)) is not None:
            (scale,) = model.parameters.with_role(Role.SCALE)
            sigma = model.parameters.natural(fitted.best.theta[0])[model.parameters.names.index(scale)]
            variances = (sigma**2 + np.vecdot(gradients @ fitted.covariance[0], gradients)) * model.nobs / df
            return centres[:, None] + np.sqrt(variances)[:, None] * special.stdtrit(df, tails)
        if prediction.cdf is None:
            return _normal(fitted, rows, prediction, over_rows, tails)
    return limits_of((InRow(fitted, rows, prediction, row, trials[row]) for row in range(rows.nobs)), level)


def limits_of(laws: Iterable[Law], level: float) -> Array:
    """For each row of some laws of one fit. Refits serve all rows at once, so they are used where they can be."""
    tails, limits, refits = np.array([[1 - level], [1 + level]]) / 2, [], None
    for law in laws:
        if refits is None and not law.has_one_index:
            refits = _refits(law.fitted)
        if refits is None or not len(refits):
            limits.append(_by_confidence(law, tails))
        else:
            limits.append((_averaged if law.is_discrete else _calibrated)(law, refits, tails))
    return np.hstack(limits).T


def _normal(fitted: Estimate, rows: Design, prediction: Prediction, mean: OverRows, tails: Array) -> Array:
    """Given its variance, a new response is normal about the fitted mean. That is averaged over the confidence
    distribution of the variance, which in the linear model would give Student's limits exactly."""
    mixtures: dict[Node, tuple[Array, Array, Array]] = {}
    limits = np.empty((rows.nobs, 2))
    for row in range(rows.nobs):
        if (node := variance_in(prediction, rows, row)) not in mixtures:
            variances, weights, thetas = _variances(fitted, node, float(tails[0]))
            covariances = positive_inverse(sampling_of(fitted.model).expected_information(thetas))
            centres, gradients = map(np.array, zip(*map(mean.each, thetas)))
            spreads = np.sqrt(variances[:, None] + np.vecdot(gradients @ covariances, gradients))
            mixtures[node] = centres, spreads, weights
        centres, spreads, weights = mixtures[node]
        centre, spread = centres[:, row], spreads[:, row]

        def cdf(y: Array, centre: Array = centre, spread: Array = spread, weights: Array = weights) -> Array:
            return special.ndtr((y[:, None] - centre) / spread) @ weights

        limits[row] = _quantiles(cdf, tails, centre @ weights, spread.min())
    return limits


def _variances(fitted: Estimate, node: Node, tail: float) -> tuple[Array, Array, Array]:
    """Values that span the confidence distribution, with their probabilities and their constrained fits."""
    (theta,), (covariance,) = fitted.finite_start
    interest = build_interest("the variance", node, fitted.model, theta, np.sqrt(covariance.diagonal()))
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


def _quantiles(
    cdf: Cdf, probabilities: Array, centre: Array | float, spread: Array | float, width: float = 1e-5
) -> Array:
    """Of a continuous law, to this share of the spread or of the distance from the centre."""
    ends = np.full(np.broadcast(probabilities, centre).shape, 40.0)
    found = bisect(lambda at: cdf(centre + spread * np.sinh(at)) < probabilities, -ends, ends, width)
    return centre + spread * np.sinh(np.mean(found, axis=0))


def _refits(fitted: Estimate) -> Array:
    """The finite estimates from data sets that are simulated at this one.

    There are none if most are infinite, or if the model cannot be simulated.
    """
    model, theta = fitted.model, fitted.best.theta[0]
    if model.sampling is None or fitted.is_infinite[0]:
        return np.empty(0)
    count = int(round(np.clip(1 / (_EVALUATIONS * model.numerics.cost + 1e-9), _FEWEST, _MOST), -2))
    samples = Samples.of(model, no_interest("", len(theta)), theta, count, _SEED, exact=False)
    tasks, refits = samples.tasks(functools.partial(_fitted, samples)), np.empty(0)
    with contextlib.suppress(NotAvailableError), contextlib.closing(run(tasks, count, None, "Prediction")) as done:
        refits = np.concatenate([thetas for _, thetas in done])
    return refits if len(refits) >= count / 2 else np.empty(0)


def _fitted(samples: Samples, rows: range) -> Array:
    best = samples.point(rows).profile.estimate.best
    return best.theta[best.status == Status.CONVERGED]


def _rough(law: Law, theta: Array, probabilities: Array) -> tuple[Array, Array]:
    """The median and a spread of each row's fitted law, on the whole line."""
    cdf, response = law.at(theta), law.to_response()
    rough = _quantiles(lambda y: cdf(response(y)), probabilities, np.zeros(law.rows), 1e-8)
    return rough[1], (rough[2] - rough[0]) / 4 + 1e-6 * np.abs(rough[1])


def _calibrated(law: Law, refits: Array, tails: Array) -> Array:
    """The fitted quantile, moved away from the fitted median by the factor that gives the right coverage among the
    refits. That is exact in a location-scale model, whether of the response or of its logarithm."""
    response, theta, probabilities = law.to_response(), law.fitted.best.theta, np.insert(tails, 1, 0.5, 0)[:, None]
    fitted, refitted, (centre, spread) = law.at(theta), law.at(refits), _rough(law, theta, probabilities)
    own = _quantiles(lambda y: fitted(response(y)), probabilities, centre, spread)[:, 0]
    # The errors of these average out.
    others = _quantiles(lambda y: refitted(response(y)), probabilities, centre.repeat(len(refits), 0), spread, 1e-2)
    signs = np.array([[-1.0], [1.0]]).repeat(law.rows, 1)

    def coverage(steps: Array) -> Array:
        return fitted(response(others[1] + (signs * steps)[:, None] * (others[::2] - others[1]))).mean(1)

    return response(own[1] + signs * _quantiles(coverage, tails, signs, 1.0, 2e-4) * (own[::2] - own[1]))


def _averaged(law: Law, refits: Array, tails: Array) -> Array:
    """The quantiles of the fitted law of a count, averaged over the refits."""
    refitted = law.at(refits)
    return _counts(lambda y: refitted(y[:, None]).mean(1), tails.repeat(law.rows, 1))


def _counts(cdf: Cdf, probabilities: Array) -> Array:
    """The quantiles of a count. Being whole, they hold more than was asked."""

    def is_short(counts: Array) -> Array:
        return cdf(np.floor(counts)) < probabilities

    low, high = np.full(probabilities.shape, -1.0), np.ones(probabilities.shape)
    while (is_open := ~is_short(low) & (low > -_LARGEST_COUNT)).any():
        low[is_open] *= 2
    while (is_open := is_short(high) & (high < _LARGEST_COUNT)).any():
        high[is_open] *= 2
    counts = np.floor(bisect(is_short, low, high, 0.5)[1])
    return np.where(high < _LARGEST_COUNT, counts, np.inf)


def _by_confidence(law: Law, tails: Array) -> Array:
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
        return _counts(lambda y: each(np.arange(law.rows), y), tails.repeat(law.rows, 1))
    response, theta = law.to_response(), start if fitted.is_infinite[0] else fitted.best.theta
    (centres,), (spreads,) = _rough(law, theta, np.insert(tails, 1, 0.5, 0)[:, None])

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
