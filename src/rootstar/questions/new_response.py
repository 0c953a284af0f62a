"""Prediction limits: those that hold a new response, allowing for the error of the estimates."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

import numpy as np

from rootstar.curve.point import Point
from rootstar.errors import NotAvailableError
from rootstar.formula.design import Design
from rootstar.interest.build import build_interest
from rootstar.methods.joint import residual_df
from rootstar.methods.joint_simulation import no_interest
from rootstar.methods.subject import Subject, method_named
from rootstar.model.base import Prediction, sampling_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array, special
from rootstar.numerics.bisection import bisect
from rootstar.numerics.expression import Node, number, symbol
from rootstar.numerics.linalg import positive_inverse
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status
from rootstar.questions.rows import OverRows, any_row, at_row
from rootstar.simulation.samples import Samples
from rootstar.simulation.workers import run

# As many refits as take about a second, within these limits.
_FEWEST, _MOST, _EVALUATIONS = 500, 8_000, 10
_SEED = 0
_VARIANCES = 48
_EFFECTS = 21
_EFFECT = "`effect`"
Cdf = Callable[[Array], Array]


def check_predictable(fitted: Estimate) -> None:
    model, prediction = fitted.model, fitted.model.prediction
    if prediction is None or not (prediction.cdf or prediction.variance or (model.exact and model.exact.residual_df)):
        raise NotAvailableError(
            f"This model ({model.description}) does not give the distribution of a new response. "
            'Use interval="confidence".'
        )
    if fitted.is_infinite[0]:
        raise NotAvailableError(
            "The estimate is infinite (separation, or no events), so there is no fitted distribution to predict from. "
            'Use interval="confidence", or a simpler model.'
        )


def prediction_limits(fitted: Estimate, rows: Design, mean: Node | None, trials: Array, level: float) -> Array:
    """(rows, 2). `mean` is made from `any_row`."""
    model, prediction, tails = fitted.model, fitted.model.prediction, np.array([1 - level, 1 + level]) / 2
    assert prediction is not None
    if mean is not None:
        over_rows = OverRows(mean, rows, model.parameters)
        centres, gradients = over_rows.each(fitted.best.theta[0])
        if (df := residual_df(model, gradients)) is not None:
            (scale,) = model.parameters.with_role(Role.SCALE)
            sigma = model.parameters.natural(fitted.best.theta[0])[model.parameters.names.index(scale)]
            variances = (sigma**2 + np.vecdot(gradients @ fitted.covariance[0], gradients)) * model.nobs / df
            return centres[:, None] + np.sqrt(variances)[:, None] * special.stdtrit(df, tails)
        if prediction.cdf is None:
            return _normal(fitted, rows, prediction, over_rows, tails)
    refits = _refits(fitted)
    laws = (_Law(fitted, rows, prediction, row, trials[row]) for row in range(rows.nobs))
    return np.array(
        [(_counts if model.is_discrete else _calibrated)(law, fitted.best.theta, refits, tails) for law in laws]
    )


def _variance(prediction: Prediction, rows: Design, row: int) -> Node:
    assert prediction.variance is not None
    return prediction.variance([term.matrix[row] for term in rows.random])


def _normal(fitted: Estimate, rows: Design, prediction: Prediction, mean: OverRows, tails: Array) -> Array:
    """Given its variance, a new response is normal about the fitted mean. That is averaged over the confidence
    distribution of the variance, which in the linear model would give Student's limits exactly."""
    mixtures: dict[Node, tuple[Array, Array, Array]] = {}
    limits = np.empty((rows.nobs, 2))
    for row in range(rows.nobs):
        if (node := _variance(prediction, rows, row)) not in mixtures:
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
    values = np.geomspace(low + floor, high + floor, _VARIANCES) - floor
    values[0] = low

    def question(profile: Profile) -> tuple[Array, Array]:
        point = Point(profile, np.fmax(interest.position_of(values), interest.low))
        return method_named("auto")(point).values, point.fits.theta

    scores, thetas = subject.answer(question)
    found = np.isfinite(scores)
    below = np.maximum.accumulate(special.ndtr(-interest.scale.direction * scores[found]))
    return values[found], np.diff([0, *(below[1:] + below[:-1]) / 2, 1]), thetas[found]


def _quantiles(
    cdf: Cdf, probabilities: Array, centre: Array | float, spread: Array | float, width: float = 1e-5
) -> Array:
    """Of a continuous law, to this share of the spread or of the distance from the centre."""
    ends = np.full(np.broadcast(probabilities, centre).shape, 40.0)
    found = bisect(lambda at: cdf(centre + spread * np.sinh(at)) < probabilities, -ends, ends, width)
    return centre + spread * np.sinh(np.mean(found, axis=0))


def _refits(fitted: Estimate) -> Array:
    """The finite estimates from data sets that are simulated at this one."""
    model, theta = fitted.model, fitted.best.theta[0]
    count = int(round(np.clip(1 / (_EVALUATIONS * model.numerics.cost + 1e-9), _FEWEST, _MOST), -2))
    samples = Samples.of(model, no_interest("", len(theta)), theta, count, _SEED, exact=False)
    with contextlib.closing(run(samples.tasks(functools.partial(_fitted, samples)), count, None, "Prediction")) as done:
        refits = np.concatenate([thetas for _, thetas in done])
    if len(refits) < count / 2:
        raise NotAvailableError(
            "Most data sets simulated from this fit have no finite estimate, so its prediction limits cannot be "
            'calibrated. Use interval="confidence", or a simpler model.'
        )
    return refits


def _fitted(samples: Samples, rows: range) -> Array:
    best = samples.point(rows).profile.estimate.best
    return best.theta[best.status == Status.CONVERGED]


class _Law:
    """The distribution of a new response in one row."""

    def __init__(self, fitted: Estimate, rows: Design, prediction: Prediction, row: int, trials: float) -> None:
        self._parameters, self._rows, self._row, self._trials = fitted.model.parameters, rows, row, trials
        self._prediction = prediction
        self._variance = _variance(prediction, rows, row) if prediction.variance else None
        self._predictors: dict[str, Node] = {}

    def _predictor(self, key: str) -> Node:
        if key not in self._predictors:
            node = at_row(any_row(self._rows, self._parameters)(key), self._rows, self._parameters, self._row)
            self._predictors[key] = node + symbol(_EFFECT) if key == "mean" and self._variance else node
        return self._predictors[key]

    def at(self, theta: Array, mean: float | None = None) -> Cdf:
        """For each row of theta (m, p), at values (..., m). `mean` takes the place of that predictor."""
        cdf, natural = self._prediction.cdf, self._parameters.natural(theta)
        assert cdf is not None
        values: dict[str, Array] = dict(zip(self._parameters.names, natural.T[..., None]))
        values["trials"], weights = np.array(self._trials), np.ones(1)
        if self._variance is not None:
            nodes, weights = np.polynomial.hermite_e.hermegauss(_EFFECTS)
            values[_EFFECT], weights = np.sqrt(self._variance.evaluate(values)) * nodes, weights / weights.sum()

        def row(key: str) -> Node:
            return number(mean) if key == "mean" and mean is not None else self._predictor(key)

        return lambda y: (cdf(row, values, np.expand_dims(y, -1)) * weights).sum(-1)

    def to_response(self, theta: Array) -> Callable[[Array], Array]:
        """From the whole line onto the support, which shows in the tails when the predictor is 0 and 1."""
        if 0 < self.at(theta, 0.0)(np.zeros(1))[0] < 1:
            return np.asarray
        return special.expit if self.at(theta, 1.0)(np.ones(1))[0] > 1 - 1e-12 else np.exp


def _calibrated(law: _Law, theta: Array, refits: Array, tails: Array) -> Array:
    """The fitted quantile, moved away from the fitted median by the factor that gives the right coverage among the
    refits. That is exact in a location-scale model, whether of the response or of its logarithm."""
    response, probabilities = law.to_response(theta), np.array([[tails[0]], [0.5], [tails[1]]])
    fitted, refitted = law.at(theta), law.at(refits)
    rough = _quantiles(lambda y: fitted(response(y)), probabilities, 0.0, 1e-8)
    centre, spread = rough[1], (rough[2] - rough[0]) / 4 + 1e-6 * np.abs(rough[1])
    own = _quantiles(lambda y: fitted(response(y)), probabilities, centre, spread)[:, 0]
    # The errors of these average out.
    others = _quantiles(lambda y: refitted(response(y)), probabilities, centre.repeat(len(refits)), spread, 1e-2)
    signs = np.array([-1.0, 1.0])

    def coverage(steps: Array) -> Array:
        return fitted(response(others[1] + (signs * steps)[:, None] * (others[::2] - others[1]))).mean(1)

    return response(own[1] + signs * _quantiles(coverage, tails, signs, 1.0, 2e-4) * (own[::2] - own[1]))


def _counts(law: _Law, theta: Array, refits: Array, tails: Array) -> Array:
    """The quantiles of the fitted distribution, averaged over the refits. Being whole, they hold more than asked."""
    refitted = law.at(refits)

    def is_short(counts: Array) -> Array:
        return refitted(np.floor(counts)[:, None]).mean(1) < tails

    high = np.ones(2)
    while (short := is_short(high) & (high < 1e15)).any():
        high[short] *= 2
    return np.floor(bisect(is_short, np.full(2, -1.0), high, 0.5)[1])
