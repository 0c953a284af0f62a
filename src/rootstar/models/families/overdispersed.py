"""Counts with extra variation, whose dispersion may be estimated at 0. A response is (events,) or (events, trials)."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from rootstar.errors import InputError
from rootstar.model.parameters import WORKING
from rootstar.models.families.averaging import Averaged, RowOutcomes, count_rule, widened
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.counts import Binomial, read_successes
from rootstar.models.families.links import Jet, links
from rootstar.models.families.series import log1p_ratio, log_rising
from rootstar.numerics import Array, special
from rootstar.numerics.batching import chunks
from rootstar.numerics.expression import number

_TAIL = 1e-10
_TRACE = 1e-12
# With more rows than this, the rows themselves average the nonlinear part of phi as well as a summation would.
_MANY_ROWS = 500
# The double exponential rule for a mean over a standard exponential variable.
_STEPS = np.arange(-2.4, 3.3, 0.35)
_WAITS = np.exp(_STEPS - np.exp(-_STEPS))
_WAIT_WEIGHTS = 0.35 * _WAITS * (1 + np.exp(-_STEPS)) * np.exp(-_WAITS)


@dataclass(frozen=True, eq=False)
class Overdispersed(Family):
    has_many_rows: bool = False
    is_discrete = True

    def for_response(self, response: Response) -> Self:
        return replace(self, has_many_rows=response[0].size > _MANY_ROWS)

    @property
    def phi_version(self) -> str:
        return "Severini's" if self.has_many_rows else "Skovgaard's"

    @abstractmethod
    def moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        """The mean count, its derivative in the location, and the variance over the mean."""

    @abstractmethod
    def likely_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        """The least and the greatest count of any weight, and the greatest possible."""

    def count_moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        mean, _, scale = self.moments(response, predictors)
        return mean, mean * scale

    def residual_information(self, response: Response, predictors: Predictors) -> Array:
        mean, slope, scale = self.moments(response, predictors)
        return slope**2 / (mean * scale)

    def _rule(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        return count_rule(*self.likely_range(response, predictors))

    def _mean_and_slopes(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        mean, slope, _ = self.moments(response, predictors)
        return mean, (slope, 0)

    def _outcomes(self, response: Response, predictors: Predictors) -> RowOutcomes:
        counts, widths = self._rule(response, predictors)
        possible = (counts, *widened(response[1:]))
        log, scores = islice(self.terms(possible, widened(predictors)), 2)
        return RowOutcomes.of(self, possible, scores, widths * np.exp(log + self.constant(possible)))

    @property
    def is_averaged(self) -> bool:
        return not self.has_many_rows

    def averaged(self, response: Response, fitted: Predictors) -> tuple[Family, Response]:
        return Averaged.over(self._outcomes(response, fitted))

    def _own_outcomes(self, response: Response, predictors: Predictors) -> RowOutcomes:
        """The observed count, and two beside the mean that make its covariance with a straight line exact."""
        mean, slopes = self._mean_and_slopes(response, predictors)
        _, scores = islice(self.terms(response, predictors), 2)
        y, below = np.broadcast_arrays(response[0], np.maximum(np.ceil(mean) - 1, 0))
        weights = []
        for score, covariance in zip(scores, slopes):
            above = covariance - score * (y - below)
            weights.append(np.stack([score, -score - above, above], -1))
        return RowOutcomes(
            self,
            (np.stack([y, below, below + 1], -1), *widened(response[1:])),
            np.zeros(0),
            np.zeros(0),
            np.stack(weights, -2),
        )

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        return (self._own_outcomes if self.has_many_rows else self._outcomes)(response, fitted).canonical()

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        return self._outcomes(response, predictors).information()


class NegativeBinomial(Overdispersed):
    name = "negative_binomial"
    links = links("log", "identity")
    parameters: ClassVar = {"alpha": WORKING}
    floors: ClassVar = {"alpha": 0.0}

    def read(self, observed: Observed) -> Response:
        rule = "Negative binomial counts must be whole numbers, 0 or more; for rates use offset=log(exposure)"
        counts = observed.counts(observed.single(self.name), rule)
        if not counts.any():
            raise InputError('Every count is 0, which says nothing about alpha. Use family="poisson".')
        return (counts[None],)

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        y, (eta, alpha) = response[0], predictors
        log, first, second = self.link.log_mean(eta)
        # Where the mean's cube would overflow, the log-likelihood goes on falling in a straight line.
        inverse, capped = 1 / np.maximum(alpha, 1e-30), np.minimum(log, 80)
        log, tail, mean = capped, (log - capped) * inverse, np.exp(capped)
        excess = alpha * mean
        rising, ratio = log_rising(y, alpha), log1p_ratio(excess)
        traced = np.maximum(y, self.link.barrier) if 0 in self.link.edges else y
        yield next(rising) + traced * log - (y * excess + mean) * next(ratio) - tail
        shrink = 1 / (1 + excess)
        pull, damped, square = (traced - mean) * shrink, mean * shrink, mean**2
        yield [pull * first, next(rising) - y * damped - square * next(ratio) + tail * inverse]
        cross = pull * damped * first
        corner = damped * shrink * (1 + alpha * y) * first**2 - pull * second
        in_alpha = square * mean * next(ratio) - y * damped**2 - next(rising) + 2 * tail * inverse**2
        yield [[corner, cross], [cross, in_alpha]]

    def moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        log, first, _ = self.link.log_mean(predictors[0])
        mean = np.exp(np.minimum(log, 80))
        return mean, mean * first, 1 + predictors[1] * mean

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        """That on alpha is Fisher's (1941) series, summed as an integral over an exponential variable."""
        (mean, slope, scale), alpha = self.moments(response, predictors), np.maximum(predictors[1], _TRACE)
        total: Any = 0
        for wait, weight in zip(_WAITS, _WAIT_WEIGHTS):
            reach = -np.expm1(-alpha * wait)
            share = np.clip(alpha * mean / scale * reach, 1e-7, 1 - 1e-16)
            total -= weight * reach / alpha * (np.log1p(-share) + share) / share**2
        none = np.zeros_like(scale)
        return [[slope**2 / np.maximum(mean * scale, 1e-300), none], [none, (mean / scale) ** 2 * total]]

    def likely_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        mean, _, scale = self.moments(response, predictors)
        # From the gamma distribution with the same two moments, whose lower tail is a little too short.
        low = np.floor(np.maximum(scale * special.gammaincinv(mean / scale, _TAIL) - 5, 0))
        high = np.ceil(scale * special.gammainccinv(mean / scale, _TAIL)) + 2
        return low, high, 1e3 * high

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        alpha = np.maximum(predictors[1], 1e-30)
        rate = self.moments(response, predictors)[0] * rng.gamma(1 / alpha, alpha, shape)
        return (rng.poisson(np.minimum(rate, 1e18)).astype(float),)

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        alpha = np.maximum(parameters[0], _TRACE)
        excess = alpha * np.exp(self.link.log_mean(location)[0])
        return np.where(
            y < 0, 0, 1 - special.betainc(np.floor(np.minimum(y, 1e18)) + 1, 1 / alpha, excess / (1 + excess))
        )

    def rough_location(self, response: Response) -> Array:
        return self.link(response[0] + 0.3 + 0.1 * np.minimum(response[0].mean(1, keepdims=True), 4))

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        y, mean = response[0], self.link.inverse(location)[0]
        # Relative to the midpoint of count and mean, no single row can make the start absurd.
        middle = np.where(mean > 0, (y + mean) / 2, np.nan)
        weight = (middle / (1 + middle)) ** 2
        return [np.maximum((((y - mean) ** 2 - middle) / middle**2 * weight).sum(1) / weight.sum(1), 0)]

    def unit(self, response: Response, residuals: Array) -> float:
        return 1.0 if self.link.name == "log" else float(np.sqrt(response[0].mean() + np.mean(residuals**2)))

    def constant(self, response: Response) -> Array:
        return -special.gammaln(response[0] + 1)

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        mean, _, scale = self.moments(response, predictors)
        return mean / scale


class BetaBinomial(Overdispersed):
    """The working value is 1 / precision, so that the binomial is an ordinary point on its edge."""

    name = "beta_binomial"
    links = links("logit", "probit", "cloglog", "identity")
    parameters: ClassVar = {"precision": number(1) / WORKING}
    floors: ClassVar = {"precision": 0.0}
    options = ("trials",)
    ceiling = 1.0

    def read(self, observed: Observed) -> Response:
        successes, trials = read_successes(observed)
        if not ((successes > 0) & (successes < trials)).any():
            raise InputError(
                "No row has both successes and failures, so the precision cannot be estimated. Give counts, as in "
                '`successes + failures ~ ...`; or, if each row is all or nothing, use family="binomial" on 0 and 1.'
            )
        return successes, trials

    def _side(self, count: Array, trials: Array, log_share: Jet, spread: Array) -> Iterator[Any]:
        """The terms of the successes, or of the failures."""
        log, first, second = log_share
        inverse = np.exp(np.minimum(-log, 100))
        step = spread * inverse
        rising = log_rising(count, step)
        traced = np.maximum(count, self.link.barrier * trials) if self.link.edges else count
        yield traced * log + next(rising)
        slope = next(rising)
        pull = traced - step * slope
        yield pull * first, slope * inverse
        bend = next(rising)
        mixed = slope + step * bend
        yield -step * mixed * first**2 - pull * second, inverse * mixed * first, -bend * inverse**2

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        (successes, trials), (eta, spread) = response, predictors
        sides = zip(
            self._side(successes, trials, self.link.log_mean(eta), spread),
            self._side(trials - successes, trials, self.link.log_complement(eta), spread),
        )
        total = log_rising(trials, spread)
        yield sum(next(sides)) - next(total)
        location, dispersion = map(np.add, *next(sides))
        yield [location, dispersion - next(total)]
        corner, cross, far = map(np.add, *next(sides))
        yield [[corner, cross], [cross, far + next(total)]]

    def _shares(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        """The probability of a success, that of a failure, and the variance over the binomial's."""
        eta, spread = predictors
        inflation = (1 + response[1] * spread) / (1 + spread)
        return np.exp(self.link.log_mean(eta)[0]), np.exp(self.link.log_complement(eta)[0]), inflation

    def moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        success, failure, inflation = self._shares(response, predictors)
        slope = response[1] * self.link.inverse(predictors[0])[1]
        return response[1] * np.minimum(success, 1), slope, failure * inflation

    def likely_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array, Array]:
        trials = response[1]
        if trials.max() < 40:
            return np.zeros_like(trials), trials, trials
        success, failure, inflation = self._shares(response, predictors)
        # From the beta distribution with the same two moments.
        size = np.maximum(trials / inflation - 1, 1e-3)
        low, short = (
            np.floor(np.fmax(trials * special.betaincinv(size * share, size * rest, _TAIL) - 5, 0))
            for share, rest in ((success, failure), (failure, success))
        )
        return low, trials - short, trials

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        precision = 1 / np.maximum(predictors[1], 1e-15)
        shapes = (np.maximum(share * precision, 1e-300) for share in self._shares(response, predictors)[:2])
        return rng.binomial(response[1].astype(int), rng.beta(*shapes, shape)).astype(float), response[1]

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        """Each probability is a simple multiple of the one before."""
        shares = self._shares((y, trials), [location, 1 / parameters[0]])[:2]
        arrays = np.broadcast_arrays(y, trials, 1 / parameters[0], *np.maximum(shares, 1e-300))
        columns, counts = np.reshape(arrays, (5, -1, 1)), np.arange(np.max(trials))
        totals = np.empty(columns.shape[1])
        for run in chunks(len(totals), len(counts)):
            ends, sizes, spread, success, failure = columns[:, run]
            left = np.maximum(sizes - counts, 0)
            ratios = left * (success + counts * spread) / ((counts + 1) * (failure + np.abs(left - 1) * spread))
            logs = np.pad(np.log(np.maximum(ratios, 1e-300)).cumsum(1), ((0, 0), (1, 0)))
            masses = np.exp(logs - logs.max(1, keepdims=True)) * (np.arange(len(counts) + 1) <= sizes)
            totals[run] = masses.sum(1, where=np.arange(len(counts) + 1) <= ends) / masses.sum(1)
        return totals.reshape(arrays[0].shape)

    def rough_location(self, response: Response) -> Array:
        return self.link(0.01 + 0.98 * (response[0] + 0.3) / (response[1] + 0.6))

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        (successes, trials), mean = response, self.link.inverse(location)[0]
        variance = np.where((mean > 0) & (mean < 1), trials * mean * (1 - mean), np.nan)
        correlation = ((successes - trials * mean) ** 2 - variance).sum(1) / (variance * (trials - 1)).sum(1)
        return [np.clip(correlation, 0, 0.7)]

    def constant(self, response: Response) -> Array:
        return Binomial.of().constant(response)

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        success, failure, inflation = self._shares(response, predictors)
        return response[1] * success * failure / inflation
