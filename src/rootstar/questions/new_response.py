"""Prediction limits: those that hold a new response, allowing for the error of the estimates."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.formula.design import Design
from rootstar.methods.joint_limits import residual_df
from rootstar.methods.joint_simulation import no_interest
from rootstar.model.base import Prediction, sampling_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node
from rootstar.numerics.linalg import positive_inverse
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.result import Status
from rootstar.questions.confidence import by_confidence, likely_variances
from rootstar.questions.laws import InRow, Law, count_quantiles, quantiles, rough_position, variance_in
from rootstar.questions.rows import OverRows
from rootstar.simulation.samples import Samples
from rootstar.simulation.workers import run

# As many refits as take about a second, within these limits.
_FEWEST, _MOST, _EVALUATIONS = 500, 8_000, 10
_SEED = 0
# The cost of a model that takes a hundredth of a second for the confidence distribution of each row.
_QUICK = 5e-5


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
    """For each row of some laws of one fit. Refits serve all rows at once, so they are used where they can be, but
    for a small sample of counts: a confidence distribution is then quick, and has the skewness that refits reverse."""
    tails, limits, refits = np.array([[1 - level], [1 + level]]) / 2, [], None
    for law in laws:
        if refits is None and not (law.has_one_index and law.fitted.model.numerics.cost < _QUICK):
            refits = _refits(law.fitted)
        if refits is None or not len(refits):
            limits.append(by_confidence(law, tails))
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
            variances, weights, thetas = likely_variances(fitted, node, float(tails[0]))
            covariances = positive_inverse(sampling_of(fitted.model).expected_information(thetas))
            centres, gradients = map(np.array, zip(*map(mean.each, thetas)))
            spreads = np.sqrt(variances[:, None] + np.vecdot(gradients @ covariances, gradients))
            mixtures[node] = centres, spreads, weights
        centres, spreads, weights = mixtures[node]
        centre, spread = centres[:, row], spreads[:, row]

        def cdf(y: Array, centre: Array = centre, spread: Array = spread, weights: Array = weights) -> Array:
            return special.ndtr((y[:, None] - centre) / spread) @ weights

        limits[row] = quantiles(cdf, tails, centre @ weights, spread.min())
    return limits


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


def _calibrated(law: Law, refits: Array, tails: Array) -> Array:
    """The fitted quantile, moved away from the fitted median by the factor that gives the right coverage among the
    refits. That is exact in a location-scale model, whether of the response or of its logarithm."""
    response, theta, probabilities = law.to_response(), law.fitted.best.theta, np.insert(tails, 1, 0.5, 0)[:, None]
    fitted, refitted, (centre, spread) = law.at(theta), law.at(refits), rough_position(law, theta, probabilities)
    own = quantiles(lambda y: fitted(response(y)), probabilities, centre, spread)[:, 0]
    # The errors of these average out.
    others = quantiles(lambda y: refitted(response(y)), probabilities, centre.repeat(len(refits), 0), spread, 1e-2)
    signs = np.array([[-1.0], [1.0]]).repeat(law.rows, 1)

    def coverage(steps: Array) -> Array:
        return fitted(response(others[1] + (signs * steps)[:, None] * (others[::2] - others[1]))).mean(1)

    return response(own[1] + signs * quantiles(coverage, tails, signs, 1.0, 2e-4) * (own[::2] - own[1]))


def _averaged(law: Law, refits: Array, tails: Array) -> Array:
    """The quantiles of the fitted law of a count, averaged over the refits."""
    refitted = law.at(refits)
    return count_quantiles(lambda y: refitted(y[:, None]).mean(1), tails.repeat(law.rows, 1))
