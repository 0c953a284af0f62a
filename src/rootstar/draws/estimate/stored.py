"""The profile, the modified profile and r* from log-likelihoods stored at the draws.

The draws serve only as places where the log-likelihood is known, so neither the prior nor the mixing enters.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyvander

from rootstar.draws.estimate.coordinates import conditional, linear_residuals, unbounded
from rootstar.draws.estimate.path import ProfilePath
from rootstar.draws.estimate.surface import Smoother, quadratic_parts, quadratic_terms, tuned
from rootstar.errors import NotAvailableError
from rootstar.model.likelihood import Likelihood, Numerics
from rootstar.numerics import Array
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise

_MOST_PARAMETERS = 40
_STRATA = 24
_RIVAL_LENGTH = 2 / 3


@dataclass(frozen=True)
class _Section(Likelihood):
    """The interpolated log-likelihood, with its first coordinates fixed at a value for each row."""

    smoother: Smoother
    surface: tuple[Array, Array]
    fixed: Array
    numerics = Numerics(noise=1e-10, cost=1e-4)

    def loglik(self, theta: Array) -> Array:
        return self.derivatives(theta)[0]

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        value, gradient, hessian = self.smoother.second_order(np.hstack([self.fixed, theta]), self.surface)
        free = slice(self.fixed.shape[1], None)
        return value, gradient[:, free], -hessian[:, free, free]

    def take(self, rows: Array) -> Self:
        return replace(self, fixed=self.fixed[rows])


class StoredEstimator:
    """`position` is the interest on its working scale, and `blocks` numbers stretches of consecutive draws."""

    def __init__(self, position: Array, interest: Array, nuisance: Array, loglik: Array, blocks: Array) -> None:
        # A Metropolis sampler repeats its draws.
        distinct = np.sort(np.unique(position + nuisance @ (1 / nuisance.std(0)), return_index=True)[1])
        _check_size(len(distinct), nuisance.shape[1] + 1)
        position, interest, loglik = position[distinct], interest[distinct], loglik[distinct]
        mapped, _ = unbounded(nuisance[distinct], position, interest)
        residuals = conditional(mapped, position, interest, np.ones(len(position))).residuals
        points = np.column_stack([position, residuals])
        chosen = _near_path(points, loglik)
        self.rows = distinct[chosen]
        self._values = loglik[chosen] - loglik.max()
        options = [points[chosen], np.column_stack([position, linear_residuals(mapped, interest)])[chosen]]
        trials = [(option, tuned(option, self._values)) for option in options[: points.shape[1]]]
        option, tuning = min(trials, key=lambda trial: trial[1].misfit)
        self._smoother = Smoother(option, tuning)
        self._rival = Smoother(option, tuning._replace(lengths=tuning.lengths * _RIVAL_LENGTH))
        self._blocks = [np.flatnonzero(blocks[self.rows] == block) for block in np.unique(blocks[self.rows])]
        self._replicates = [self._smoother.without(self._values, block) for block in self._blocks]
        self._surface = self._smoother.coefficients(self._values)
        self._reach = np.quantile((self._smoother.points[:, 1:] ** 2).sum(1), 0.95)

    @property
    def unexplained(self) -> float:
        """The typical error in predicting the log-likelihood at draws that were left out."""
        errors = [(self._values - altered)[block] for altered, block in zip(self._replicates, self._blocks)]
        return float(np.median(np.abs(np.concatenate(errors))))

    def constrained_fits(self, nodes: Array) -> Array:
        """The surface's highest point at each node, or NaN where it has none among the draws."""
        start = np.zeros((len(nodes), self._smoother.points.shape[1]))
        start[:, 0] = nodes
        fits = self._maximised(start, 1)
        fits[(fits[:, 1:] ** 2).sum(1) > self._reach] = np.nan
        return fits

    def free_fit(self, fits: Array) -> Array:
        best = self._smoother.second_order(fits, self._surface)[0].argmax()
        return self._maximised(fits[[best]], 0)

    def _maximised(self, points: Array, fixed: int) -> Array:
        """Over all but the first `fixed` coordinates."""
        if points.shape[1] == fixed:
            return points
        fits = maximise(_Section(self._smoother, self._surface, points[:, :fixed]), points[:, fixed:], tolerance=1e-4)
        is_maximum = (fits.status == Status.CONVERGED) & (np.linalg.eigvalsh(np.nan_to_num(fits.information))[:, 0] > 0)
        return np.where(is_maximum[:, None], np.hstack([points[:, :fixed], fits.theta]), np.nan)

    def profiles(self, fits: Array) -> Array:
        """The profile, its jackknife replicates, and a shorter kernel's. Each is stationary, so the path stays."""
        values = np.column_stack([self._values, *self._replicates])
        rival = self._rival.values(fits, self._rival.coefficients(self._values))
        return np.vstack([self._smoother.values(fits, self._smoother.coefficients(values)).T, rival])

    def paths(self, top: Array, fits: Array, units: Array) -> list[ProfilePath]:
        """The path for each of `profiles`. `units` holds each draw's log-likelihoods, unit by unit."""
        points, units = np.vstack([top, fits]), units[self.rows]
        units = units - units.mean(0)
        if units.shape[1] > 2 * points.shape[1]:
            units = units @ self._score_directions(top, units)

        def path(smoother: Smoother, values: Array, by_unit: Array) -> ProfilePath:
            loglik, _, hessian = smoother.second_order(points, smoother.coefficients(values))
            return ProfilePath(
                points[:, 0], loglik, -hessian, *smoother.first_order(points, smoother.coefficients(by_unit))
            )

        smoother, pairs = self._smoother, zip(self._replicates, self._blocks)
        replicates = [path(smoother, values, smoother.without(units, block)) for values, block in pairs]
        return [path(smoother, self._values, units), *replicates, path(self._rival, self._values, units)]

    def _score_directions(self, top: Array, units: Array) -> Array:
        """Phi uses only as many combinations of the units as there are parameters, so only those are smoothed."""
        return np.linalg.qr(units.T @ self._smoother.gradient_weights(top))[0]


def _check_size(draws: int, parameters: int) -> None:
    if parameters > _MOST_PARAMETERS:
        raise NotAvailableError(
            f"Stored log-likelihoods can be interpolated over at most {_MOST_PARAMETERS} parameters, and there are "
            f"{parameters}. Leave latent variables out of nuisance=, or pass log_likelihood=False."
        )
    if draws < (needed := max(50, 3 * (parameters + 1) * (parameters + 2) // 2)):
        raise NotAvailableError(
            f"There are {draws:,} distinct draws, and {parameters} parameters need at least {needed:,}. "
            "Run the sampler for longer."
        )


def _near_path(points: Array, loglik: Array) -> Array:
    """The draws to interpolate: spread evenly along the interest, and near the profile's path."""
    dimension = points.shape[1]
    budget = min(len(points), max(min(200 * dimension, 1500), 4 * dimension**2))
    edges = np.linspace(points[:, 0].min(), points[:, 0].max(), _STRATA + 1)
    strata = np.digitize(points[:, 0], edges[1:-1])
    sizes = np.bincount(strata, minlength=_STRATA)
    quotas = np.arange(1, budget + 1)
    quota = quotas[np.searchsorted(np.minimum(sizes, quotas[:, None]).sum(1), budget)]
    distance = _distance_from_path(points, loglik)
    chosen = []
    for stratum in np.flatnonzero(sizes):
        # In few dimensions the very nearest draws would lie too close to the path to show the curvature across it.
        members = np.flatnonzero(strata == stratum)
        members = members[:: max(1, int(len(members) / (quota * 1.4 ** (dimension - 1))))]
        chosen.append(members[np.argsort(distance[members])[:quota]] if dimension > 1 else members)
    return np.sort(np.concatenate(chosen))


def _distance_from_path(points: Array, loglik: Array) -> Array:
    """Squared, from the path of a rough quadratic fit. An informative prior moves the draws off that path."""
    some = slice(None, None, 1 + len(points) // 8000)
    terms = np.column_stack([quadratic_terms(points[some]), polyvander(points[some, 0], 4)[:, 3:]])
    coefficients = np.linalg.lstsq(terms.T @ terms, terms.T @ (loglik[some] - loglik.max()))[0]
    slope, curvature = quadratic_parts(coefficients[:-2], points.shape[1])
    pull = slope[1:] + np.outer(points[:, 0], curvature[0, 1:])
    centre = pull @ np.linalg.inv(0.1 * np.eye(len(slope) - 1) - curvature[1:, 1:])
    return ((points[:, 1:] - centre) ** 2).sum(1)
