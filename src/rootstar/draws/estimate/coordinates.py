"""Working coordinates in which the draws look as nearly standard normal as a smooth map can make them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander

from rootstar.draws.estimate.log_linear import log_variance_fit
from rootstar.numerics import Array
from rootstar.numerics.transforms import Range


@dataclass(frozen=True)
class InterestScale:
    """t = (arcsinh((psi - knee) / width) - centre) / spread: linear, logarithmic or tail-taming as the draws need."""

    knee: float
    width: float
    centre: float
    spread: float

    @classmethod
    def fitted(cls, interest: Array) -> InterestScale:
        """The member of the family under which the draws are most probably normal."""
        sample = np.quantile(interest, (np.arange(200) + 0.5) / 200)
        median, unit = sample[100], sample[168] - sample[31]
        offsets = np.sinh(np.linspace(-4, 4, 41)) / 2
        knees = (median + unit * offsets)[:, None, None]
        widths = (unit * np.geomspace(0.1, 30, 16))[None, :, None]
        misfit = np.log(np.arcsinh((sample - knees) / widths).std(-1))
        misfit += np.log(np.hypot(sample - knees, widths)).mean(-1)
        # A sharp knee near the draws would stretch a thin tail, which the polynomials in t cannot follow.
        gap = np.maximum(np.maximum(interest.min() - knees, knees - interest.max()), 0)
        misfit += 0.001 * (unit / np.hypot(gap, widths))[..., 0]
        row, column = np.unravel_index(misfit.argmin(), misfit.shape)
        knee, width = float(knees[row, 0, 0]), float(widths[0, column, 0])
        raw = np.arcsinh((sample - knee) / width)
        return cls(knee, width, float(raw.mean()), float(raw.std()))

    @classmethod
    def straightening(cls, grid: Array, logliks: Array, degree: int) -> InterestScale:
        """The shifted logarithm, or line, in which heights on a sorted grid are most nearly a polynomial."""
        span, trials = grid[-1] - grid[0], []
        gaps = np.geomspace(100 * span, np.diff(grid).min() / 2, 60)
        for knee, gap in zip([*(grid[0] - gaps), *(grid[-1] + gaps)], [*gaps, *gaps]):
            raw = np.arcsinh((grid - knee) / (gap / 100))
            scale = cls(float(knee), float(gap / 100), float(raw.mean()), float(raw.std()))
            basis = polyvander(scale.position(grid), degree)
            trials.append((np.linalg.norm(logliks - basis @ np.linalg.lstsq(basis, logliks)[0]), scale))
        return min(trials, key=lambda trial: trial[0])[1]

    def position(self, interest: Array) -> Array:
        return (np.arcsinh((interest - self.knee) / self.width) - self.centre) / self.spread

    def value(self, position: Array) -> Array:
        return self.knee + self.width * np.sinh(self.centre + self.spread * position)

    def log_slope(self, position: Array) -> Array:
        """log(d psi / d t), up to a constant."""
        return np.log(np.cosh(self.centre + self.spread * position))


class _Power(NamedTuple):
    """The identity or the square root, with the methods of a `Range`."""

    exponent: float
    low: float
    high: float = np.inf

    def to_line(self, values: Array) -> Array:
        return values**self.exponent

    def from_line(self, x: Array) -> tuple[Array, Array]:
        return x ** (1 / self.exponent), x ** (1 / self.exponent - 1) / self.exponent


_MAPS = (_Power(1, -np.inf), Range(0, np.inf), _Power(0.5, 0), Range(0, 1), Range(-1, 1))


def unbounding_maps(columns: Array, trend: Array) -> list[_Power | Range]:
    """For each column, a map that takes a scale or a proportion to the line, or the identity.

    A map is kept only if it makes the joint distribution about the columns of `trend` more normal, as in Box and Cox's
    rule. Judging each margin alone would bend two strongly correlated coefficients into a banana.
    """
    some = slice(None, None, 1 + len(columns) // 4000)
    mapped, chosen = columns[some].copy(), []
    for index, values in enumerate(columns.T):
        options = [each for each in _MAPS if each.low < values.min() and values.max() < each.high]
        others = np.delete(mapped, index, axis=1)
        design = np.column_stack([trend[some], (others - others.mean(0)) / others.std(0)])
        trials = np.column_stack([each.to_line(values[some]) for each in options])
        misfit = np.log((trials - design @ np.linalg.lstsq(design, trials)[0]).std(0))
        misfit[1:] += [np.log(each.from_line(line)[1]).mean() + 0.003 for each, line in zip(options[1:], trials.T[1:])]
        mapped[:, index] = trials[:, misfit.argmin()]
        chosen.append(options[misfit.argmin()])
    return chosen


def unbounded(nuisance: Array, position: Array, interest: Array) -> tuple[Array, Array]:
    """Nuisance draws under those maps, and each draw's log Jacobian."""
    mapped, log_jacobian = nuisance.copy(), np.zeros(len(nuisance))
    trend = _mean_basis(position, (interest - interest.mean()) / interest.std())
    for index, each in enumerate(unbounding_maps(nuisance, trend)):
        mapped[:, index] = each.to_line(nuisance[:, index])
        log_jacobian += np.log(each.from_line(mapped[:, index])[1])
    return mapped, log_jacobian


def _mean_basis(position: Array, standard_interest: Array) -> Array:
    """A cubic in t, and psi itself, on which a regression coefficient can depend almost exactly linearly."""
    return np.column_stack([polyvander(position, 3), standard_interest])


@dataclass(frozen=True)
class NuisanceRegression:
    """The nuisance parameters given the interest: whitened residuals, and log det var(lambda | t) as a polynomial."""

    residuals: Array
    log_determinant: Array


def conditional(
    nuisance: Array, position: Array, interest: Array, weights: Array, degree: int = 2
) -> NuisanceRegression:
    """Weighted regression of the nuisance's mean and covariance on the interest. `degree` is the log variance's."""
    count = nuisance.shape[1]
    if count == 0:
        return NuisanceRegression(nuisance, np.zeros(degree + 1))
    weights = weights / weights.sum()
    basis = _mean_basis(position, (interest - interest.mean()) / interest.std())
    centred = (nuisance - weights @ nuisance) / nuisance.std(0)
    powers = polyvander(position, degree)
    log_variance = np.zeros(degree + 1)
    for _ in range(2):
        precision = weights * np.exp(-powers @ log_variance)
        weighted = basis.T * precision
        residuals = centred - basis @ np.linalg.lstsq(weighted @ basis, weighted @ centred, rcond=1e-11)[0]
        residuals = residuals @ _whitener((residuals.T * precision) @ residuals)
        log_variance = log_variance_fit(powers, (residuals**2).mean(1), weights)

    # Some directions may widen faster than others, as a scale's own spread does beside a location's.
    residuals *= np.exp(-powers @ log_variance / 2)[:, None]
    rates, directions = _uneven_widening(residuals, position, weights)
    residuals = residuals @ directions * np.exp(-np.outer(position, rates) / 2)
    covariance = (residuals.T * weights) @ residuals
    residuals = residuals @ _whitener(covariance)
    remainder = log_variance_fit(powers, (residuals**2).mean(1), weights)
    residuals *= np.exp(-powers @ remainder / 2)[:, None]
    return NuisanceRegression(residuals, count * (log_variance + remainder) + rates.sum() * np.eye(degree + 1)[1])


def _whitener(covariance: Array) -> Array:
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def _uneven_widening(residuals: Array, position: Array, weights: Array) -> tuple[Array, Array]:
    """Directions, and the rates at which their log variances grow with t, shrunk towards 0 as their noise warrants."""
    offset = position - weights @ position
    lever = weights * offset / (weights @ offset**2)
    slope = (residuals.T * lever) @ residuals
    rates, directions = np.linalg.eigh(slope)
    # Slopes from alternate stretches of the chain have independent noise, so their product measures the signal.
    alternate = np.arange(len(lever)) * 16 // len(lever) % 2 * 2 - 1
    noise = (((residuals.T * (lever * alternate)) @ residuals) ** 2).sum() / len(rates)
    return np.sign(rates) * np.sqrt(np.maximum(rates**2 - 2 * noise, 0)), directions


def linear_residuals(nuisance: Array, interest: Array) -> Array:
    """Whitened residuals of a straight-line regression, which leave a nearly quadratic log-likelihood so."""
    return whitened(np.column_stack([interest, nuisance]))[:, 1:]


def whitened(columns: Array) -> Array:
    """Centred and uncorrelated, each column depending only on those up to it."""
    return np.linalg.qr(columns - columns.mean(0))[0] * np.sqrt(len(columns))
