"""Limits and p-values that hold for several interests at once.

Each interest keeps its own accurate score. That is compared with the largest of correlated normal variables, or of
Student's where they share an estimated variance. In the normal linear model this is Tukey's or Dunnett's test.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rootstar.errors import RootstarError
from rootstar.methods.mid_p import score_step
from rootstar.methods.subject import Subject
from rootstar.model.base import Model
from rootstar.model.parameters import Role
from rootstar.numerics import Array, special
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import positive_inverse, spectrum
from rootstar.optimum.estimate import Estimate

_BINS = 64
_NORMAL = 1e7


@dataclass(frozen=True)
class Largest:
    """The law of the largest in size of some correlated variables.

    Their vector is a direction times a length. The square of the length is `rank` times F, and along each direction
    the largest variable is some share of the length. So a tail area is an average of those of F.
    """

    shares: Array
    weights: Array
    rank: int
    count: int
    df: float
    steps: Array | float = 0.0
    """For each variable that is the mid-p score of a count, how far one more event moves it."""

    @staticmethod
    def of(fitted: Estimate, gradients: Array, df: float, steps: Array | float = 0.0) -> Largest:
        """For the estimates of interests with these gradients (k, p)."""
        values, vectors = spectrum(fitted.finite_start[1][0])
        loadings = gradients @ (vectors * np.sqrt(np.abs(values)))
        axes, sizes, _ = np.linalg.svd(loadings / np.linalg.norm(loadings, axis=1, keepdims=True), full_matrices=False)
        loadings = (axes * sizes)[:, sizes > 1e-7]
        directions = _directions(rank := loadings.shape[1])
        blocks = chunks(len(loadings), directions.shape[1])
        shares = np.max([np.abs(loadings[rows] @ directions).max(0) for rows in blocks], axis=0)
        bins = (np.minimum(shares, 1) * (_BINS - 1)).astype(int)
        counts = np.bincount(bins)
        means = np.bincount(bins, shares)[counts > 0] / counts[counts > 0]
        return Largest(means, counts[counts > 0] / len(shares), rank, len(gradients), min(df, _NORMAL), steps)

    def adjusted(self, pvalue: float) -> float:
        """The chance that some variable has a two-sided p-value as small as this."""
        size = special.stdtrit(self.df, pvalue / 2) if pvalue > 1e-300 else np.inf
        tail = self.weights @ special.fdtrc(self.rank, self.df, (size / self.shares) ** 2 / self.rank)
        # A mid-p value is below a level less often than that, the more so the faster its tail falls from one count to
        # the next. This is the ratio, averaged over where the level lies between two counts.
        falls = np.clip(np.abs(size) * (self.steps + 1e-9) / 2, 1e-9, 1e9)
        tail *= np.mean(np.tanh(falls) / falls)
        # Far out, few directions count, and the bounds are closer than their average.
        return float(np.clip(tail, pvalue, min(self.count * pvalue, 1)))

    def single_level(self, level: float) -> float:
        """The level of each set that makes all of them hold at this one."""
        pvalue = 1 - level
        for _ in range(30):
            # The adjustment is nearly a constant factor, so this settles quickly.
            pvalue *= (factor := (1 - level) / self.adjusted(pvalue))
            if abs(factor - 1) < 1e-6:
                break
        return 1 - pvalue


@functools.lru_cache(maxsize=8)
def _directions(rank: int) -> Array:
    """Unit vectors, as columns, spread evenly by the multiples of the square roots of the primes."""
    count = 2 ** min(7 + 2 * rank, 16)
    if rank == 2:
        angles = np.pi * np.arange(count) / count
        return np.array([np.cos(angles), np.sin(angles)])
    numbers = np.arange(2, 12 * rank + 2)
    primes = [n for n in numbers.tolist() if (n % numbers[: int(n**0.5) - 1]).all()][:rank]
    points = special.ndtri((np.sqrt(primes)[:, None] * np.arange(1, count + 1)) % 1)
    return points / np.linalg.norm(points, axis=0)


def residual_df(model: Model, gradients: Array) -> int | None:
    """In the normal linear model, if these gradients (..., p) are those of coefficients alone."""
    if model.exact is None or model.exact.residual_df is None:
        return None
    parameters = model.parameters
    scales = parameters.basis[[parameters.names.index(name) for name in parameters.with_role(Role.SCALE)]]
    return None if (gradients @ scales.T).any() else model.exact.residual_df


def shared_df(subjects: Sequence[Subject], fitted: Estimate, gradients: Array, method: str) -> float:
    """The degrees of freedom of the variance that the interests' scores share, or a huge number if it is known.

    Satterthwaite's count n for the maximum likelihood estimate of that variance ignores the fitted coefficients. But a
    t on df degrees has a normal score near r sqrt((df - 1/2) / n), so the accurate score shows what they cost.
    """
    model, theta = fitted.model, fitted.best.theta
    if method in ("wald", "profile"):
        return _NORMAL
    if (df := residual_df(model, gradients)) is not None and all(subject.interest.is_flat for subject in subjects):
        return df
    names, plain = model.parameters.names, model.parameters.with_role(Role.COEFFICIENT, Role.LEVEL)
    is_noise = np.asarray(model.parameters.basis[[name not in plain for name in names]].any(0))
    if model.sampling is None or fitted.is_infinite[0]:
        return _NORMAL
    covariance = fitted.covariance[0]
    # A variance of 0 is still uncertain, but only these models' scores allow for that.
    if model.sampling.expected_loglik is None and model.extended is None:
        is_noise &= ~fitted.at_bound[0]
    elif fitted.at_bound.any():
        covariance = positive_inverse(model.sampling.expected_information(theta))[0]
    if not is_noise.any():
        return _NORMAL
    covariance = covariance[np.ix_(is_noise, is_noise)]
    steps = 1e-3 * np.sqrt(covariance.diagonal())
    points = np.concatenate([theta, theta + np.eye(len(is_noise))[is_noise] * steps[:, None]])
    variances = np.vecdot(gradients @ positive_inverse(model.sampling.expected_information(points)), gradients)
    slopes = np.log(variances[1:] / variances[0]).T / steps
    counts = 2 / (np.vecdot(slopes @ covariance, slopes) + 1 / _NORMAL)
    dfs = []
    for subject, count in zip(subjects, counts):
        with contextlib.suppress(RootstarError):
            profile = subject.profile()
            values = subject.interest.value_at(profile.centre + profile.standard_error * np.array([-1, 1]))
            (accurate,), (root,) = (np.diff(subject.scores(values, name)) for name in ("auto", "profile"))
            dfs.append(count * (accurate / root) ** 2 + 0.5)
    found = [df for df in dfs if df < np.inf]
    return max(float(1 / np.mean(np.reciprocal(found))), 1.0) if found else _NORMAL


def largest_of(subjects: Sequence[Subject], method: str) -> Largest:
    fitted = subjects[0].fitted
    theta = fitted.finite_start[0]
    interests = [subject.interest for subject in subjects]
    gradients = np.concatenate([each.constraint(theta, each.position(theta), 1)[1] for each in interests])
    steps = np.array([score_step(subject.profile()) if method == "auto" else 0.0 for subject in subjects])
    return Largest.of(fitted, gradients, shared_df(subjects, fitted, gradients, method), steps)
