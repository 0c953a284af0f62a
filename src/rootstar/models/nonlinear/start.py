"""Getting from a rough start, in any units, to the neighbourhood of a nonlinear model's estimate.

A *head* is a row of theta without the family's own parameters, for a predictor whose origin is 0 and whose scale is 1.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from rootstar.model.likelihood import Likelihood
from rootstar.models.nonlinear.curves import LOG
from rootstar.models.nonlinear.model import NonlinearRegression
from rootstar.models.nonlinear.predictor import NonlinearPredictor
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, spectrum

_FACTORS = 10 ** np.arange(-9, 9.1, 0.5)
_SEARCHED_ROWS = 200
_PROBES = 200
_NUDGE = 0.003
_FAR = 1e20
_SPARE_FACTOR = 3.0
_MOST_SPARES = 13


class Scoring(Likelihood):
    """The likelihood with Levenberg and Marquardt's matrix for its information. Far from a maximum that is safer."""

    def __init__(self, model: NonlinearRegression, is_projected: bool) -> None:
        self.numerics = replace(model.numerics, tolerance=0.05, is_concave=True)
        self._model, self.bounds, self.linear = model, model.bounds, model.linear if is_projected else None

    def matrix(self, theta: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood, the score, and Gauss and Newton's matrix."""
        local = self._model.predictor.at(theta, slice(None))
        loglik, first, second = self._model.family.terms(self._model.response, local.values)
        diagonal = [[np.abs(entry) if k == j else 0.0 for k, entry in enumerate(row)] for j, row in enumerate(second)]
        return loglik.sum(1), local.gradient(first), local.information(diagonal)

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik, score, matrix = self.matrix(theta)
        # Variable projection takes the place of damping, which would make it crawl.
        ridge = (self.linear is None) * np.abs(score).max(1) / (10 + 3 * np.abs(theta).max(1)) + 1e-12
        matrix = matrix + ridge[:, None, None] * np.eye(theta.shape[1])
        return self._model.walled(theta, loglik, score, matrix)

    def loglik(self, theta: Array) -> Array:
        return self._model.loglik(theta)

    def take(self, rows: Array) -> Self:
        return self


def natural_scale(model: NonlinearRegression, head: Array) -> Array:
    """The change in each named parameter that moves the fit by about one residual. Infinite if none does."""
    predictor, family, response = model.predictor, model.family, model.response
    local = predictor.at(predictor.completed(family, response, head[None]), slice(None))
    unit = family.unit(response, (family.rough_location(response) - local.values[0])[0])
    speeds = np.mean(local.jacobians[:, 0, predictor.named] ** 2, -1)
    return (speeds[0] / max(unit, 1e-13 * np.abs(local.values[0]).max()) ** 2 + speeds[1:].sum(0)) ** -0.5


def standard_errors(model: NonlinearRegression, head: Array) -> Array:
    """Roughly those of the named parameters, or 0 for all if the data leave some combination undetermined."""
    theta = model.predictor.completed(model.family, model.response, head[None])
    (information,) = Scoring(model, False).matrix(theta)[2]
    sizes = np.sqrt(information.diagonal())
    values, vectors = spectrum(information / np.outer(sizes, sizes))
    return (np.sqrt(vectors**2 @ (1 / values)) / sizes)[model.predictor.named] * (values[0] > 1e-11)


def rounding_of(model: NonlinearRegression, head: Array) -> float:
    """The rounding error of a residual, as a share of its size."""
    target, location = (
        model.family.rough_location(model.response),
        model.predictor.at(head[None], slice(None)).curves[0],
    )
    return 0.0 if model.is_discrete else float(np.fmin(2e-16 * np.abs(target).max() / np.std(target - location), 0.01))


def varied(values: Array, is_varied: Array, logged: Array, limits: Array) -> Array:
    """The same values, and then with one at a time made larger and smaller."""
    moves = np.log(_SPARE_FACTOR) * np.eye(len(values))[is_varied]
    moves = np.vstack([np.zeros(len(values)), moves, -moves])[:_MOST_SPARES]
    return np.clip(np.where(logged, values + 2 * moves, values * np.exp(moves)), *limits)


def is_peak(model: NonlinearRegression, theta: Array, loglik: float, information: Array) -> bool:
    """Whether the likelihood falls away as its curvature says. On a plateau, scaling hides that it does not."""
    low, high = model.bounds or (-np.inf, np.inf)
    free = (theta > low + 1e-2) & (theta < high - 1e-2) & np.isfinite(theta)
    values, vectors = spectrum(information[np.ix_(free, free)])
    steps = np.zeros((len(values), len(theta)))
    nudge = max(_NUDGE, 30 * np.sqrt(model.numerics.noise * abs(loglik)))
    steps[:, free] = (vectors / np.sqrt(values)).T * nudge
    drops = (loglik - model.loglik(theta + np.vstack([steps, -steps]))) / (nudge**2 / 2)
    return bool((np.abs(np.log(drops)) < 2).all())


def _means_at(model: NonlinearRegression, values: Array, predictor: NonlinearPredictor | None = None) -> Array:
    rows = slice(None, None, 1 + model.nobs // (100 * _SEARCHED_ROWS))
    return (predictor or model.predictor).at(values, rows).curves[0]


def implied_limits(model: NonlinearRegression, head: Array, limits: Array) -> Array:
    """For counts: a parameter that is itself a mean, as a control mortality or an asymptote is, shares its range."""
    predictor, ceiling = model.predictor, model.family.ceiling
    nearby = (head + 0.01 * (head == 0)) * np.random.default_rng(0).uniform(0.7, 1, (4, len(head)))
    means = [_means_at(model, nearby)]
    for name, column in predictor.columns.items():
        for far in (-_FAR, _FAR) if column.min() < 0 or name.startswith(LOG) else (_FAR,):
            columns = {**predictor.columns, name: np.full(model.nobs, far * np.abs(column).max())}
            means.append(_means_at(model, nearby, replace(predictor, columns=columns)))
    found = np.hstack(means)[:, None]
    # A lapse rate is the distance of an asymptote from 1.
    is_mean = (np.abs(np.dstack([found, ceiling - found]) / nearby[..., None] - 1) < 1e-12).all(0).any(1)
    return np.where(is_mean, np.clip(limits, 0, ceiling), limits)


def is_confined(model: NonlinearRegression, head: Array, limits: Array) -> bool:
    """Whether no parameter values within the limits, of the many that are tried, take a mean out of its range."""
    rng, shape = np.random.default_rng(0), (_PROBES, len(head))
    probes = head + (np.abs(head) + (head == 0)) * rng.standard_normal(shape) * 10 ** rng.uniform(-1, 3, shape)
    means = _means_at(model, np.clip(probes, *limits))
    return not ((means < -1e-12) | (means > model.family.ceiling + 1e-12)).any()


def bends_in_amplitude(model: NonlinearRegression, index: int) -> bool:
    """Whether a factor of the whole mean has a sure sign but a very unsure size, as `a` has in a * exp(b * year)."""
    theta, responses = model.start(), model.family.rough_location(model.response)
    size = model.parameters.natural(theta[0])[index] / model.predictor.scale[index]
    if responses.min() * responses.max() < 0 or not size:
        return False
    _, score, information = model.derivatives(theta)
    covariance = positive_inverse(information)[0]
    is_settled = score[0] @ covariance @ score[0] < 1e-4
    is_sure_alone = size**2 * information[0, index, index] > 100
    return not is_settled or bool(is_sure_alone and size**2 < 4 * covariance[index, index])


def searched(model: NonlinearRegression, head: Array, limits: Array, periodic: Array, logged: Array) -> Array:
    """A better head, or the same one, from trying every order of magnitude for one parameter at a time.

    A `periodic` parameter moves by a factor of 3 at most, since much higher frequencies mimic the true one.
    """
    predictor, named = model.predictor, model.predictor.named
    rows = slice(None, None, 1 + model.nobs // _SEARCHED_ROWS)
    response, powers = model.response_in(rows), np.where(periodic, 0.05, 1)
    for _ in range(3 * len(predictor.names)):
        trials = np.tile(head, (len(predictor.names), len(_FACTORS), 1))
        for trial, index, ends, power, is_log in zip(trials, range(named.start, named.stop), limits.T, powers, logged):
            signs = (-1.0) ** np.arange(len(_FACTORS))
            values = head[index] + power * np.log(_FACTORS) if is_log else _FACTORS**power * (head[index] or signs)
            trial[:, index] = np.clip(values, *ends)
        trials = np.vstack([head, *trials])
        logliks = predictor.logliks(model.family, response, trials, rows)
        logliks[~np.isfinite(logliks)] = -np.inf
        if not logliks.max() > logliks[0] + 0.5:
            break
        # Of the trials that are about as good as the best, the least move stays clear of a plateau.
        moves = np.append(np.inf, np.tile(np.abs(np.log(_FACTORS)), len(predictor.names)))
        head = trials[np.where(logliks > logliks.max() - 0.25, moves, np.inf).argmin()]
    return head
