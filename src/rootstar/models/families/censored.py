"""y = location + sigma * e, where a row may be known only to lie in an interval, or be seen only if past an entry.

A response is (lower, upper, visits, watched, counts, entry): each row's ends, the schedule that censored it, the units
that it stands for, and the value that it had to exceed.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from rootstar.errors import FitError, RootstarError
from rootstar.models.families import censoring as schemes
from rootstar.models.families import standard
from rootstar.models.families.averaging import RowOutcomes, widened
from rootstar.models.families.base import Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.location_scale import LocationScale, Motions, motions_of
from rootstar.numerics import Array
from rootstar.numerics.bisection import bisect

# With this many failures the scheme moves a limit by about 0.01 standard errors, so the cheaper phi serves for both.
_MANY_FAILURES = 500
# Gauss-Legendre nodes on (0, 1), drawn towards the ends, where a score is singular in the probability.
_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(20)
_SHARES = 0.5 + (15 * _POINTS - 10 * _POINTS**3 + 3 * _POINTS**5) / 16
_SHARE_WIDTHS = _WIDTHS * 15 / 16 * (1 - _POINTS**2) ** 2


@dataclass(frozen=True, eq=False)
class Censored(LocationScale):
    is_censored: bool = False
    """Whether a data set like this one may have a row that is not exact."""
    has_entry: bool = False
    stages: tuple[Array, Array] | None = None
    """The removals at each failure, for a test that stopped at a set number of them."""
    averages_phi: bool = False
    is_log: ClassVar[bool]
    """Whether y is the logarithm of the response."""
    vanishing_sigma: ClassVar[str]
    """Why the likelihood is unbounded, if it is."""

    @property
    @abstractmethod
    def errors(self) -> standard.Censorable: ...

    @property
    def is_concave(self) -> bool:  # type: ignore[override]
        return not (self.has_entry and self.parameters)

    @property
    def phi_version(self) -> str:
        return "Skovgaard's" if self.averages_phi else super().phi_version

    def _response(self, observed: Observed, lower: Array, upper: Array, entry: Array, limit: Array | None) -> Response:
        counts = np.ones(1) if observed.frequencies is None else observed.frequencies
        visits, watched = schemes.schedule(lower, upper, np.broadcast_to(counts, lower.shape), entry, self.is_log)
        if limit is not None:
            ends = visits[:, 1] if visits.shape[1] > 1 else np.where(upper == np.inf, lower, np.inf)
            visits, watched = np.column_stack([limit, np.maximum(ends, limit)]), np.ones(len(lower), bool)
        return tuple(part[None] for part in (lower, upper, visits, watched, counts, entry))

    def _stopped_at_failures(self, response: Response) -> bool:
        return False

    def for_response(self, response: Response) -> Self:
        lower, upper, counts, entry = np.broadcast_arrays(*(response[index][0] for index in (0, 1, 4, 5)))
        stages = schemes.removals(lower, upper, counts) if self._stopped_at_failures(response) else None
        has_entry = bool((entry > -np.inf).any())
        is_censored = bool((lower != upper).any() or (response[2][..., 0] > -np.inf).any())
        informative = min(counts @ (upper < np.inf), counts @ (lower > -np.inf))
        averages_phi = bool((is_censored or has_entry) and stages is None and informative < _MANY_FAILURES)
        return replace(self, is_censored=is_censored, has_entry=has_entry, stages=stages, averages_phi=averages_phi)

    def exact_responses(self, response: Response) -> Array | None:
        """A stop at a failure moves with the data. A set time does not, whether it ends the watch or begins it."""
        is_exact = self.parameters and not self.has_entry and (not self.is_censored or self.stages is not None)
        return response[0][0] == response[1][0] if is_exact else None

    def as_if_timed(self) -> Self | None:
        if self.stages is None or not self.is_censored or self.stages[0][-1] >= _MANY_FAILURES:
            return None
        return replace(self, averages_phi=True)

    def motions(self, response: Response, location: Array, rate: Array) -> tuple[Motions, Any]:
        motions, exact = (self._censored if self.is_censored or self.has_entry else super().motions)(
            response, location, rate
        )
        if not self.has_entry:
            return motions, exact
        is_late = response[-1] > -np.inf
        z = np.where(is_late, (response[-1] - location) * rate, 0)
        before = motions_of(self.errors.tails.log_complement(z), z)
        return [whole - part * is_late for whole, part in zip(motions, before)], exact

    def _censored(self, response: Response, location: Array, rate: Array) -> tuple[Motions, Any]:
        lower, upper = response[:2]
        z, exact = (lower - location) * rate, lower == upper
        jets = zip(self.errors.log_density(z), self.errors.tails.log_complement(z))
        value, slope, bend = (np.where(exact, density, survival) for density, survival in jets)
        motions = motions_of((value, slope, bend), z)
        if (between := ~exact & (upper < np.inf)).any():
            between = np.broadcast_to(between, z.shape)
            for whole, part in zip(motions, self._between(z[between], ((upper - location) * rate)[between])):
                whole[between] = part
        return motions, exact * 1.0

    def _between(self, low: Array, high: Array) -> Motions:
        log, pull, slope, ends = self.errors.between(low, high)
        shift, stretch, bend, mixed, far = (part.sum(0) for part in motions_of((0, pull, pull * slope), ends)[1:])
        return log, shift, stretch, bend - shift**2, mixed - shift * stretch, far - stretch**2

    def _log_beyond(self, ends: Array, location: Array, scale: Array) -> Array:
        z = (ends - location) / scale
        return np.where(np.isinf(z), np.minimum(-z, 0), self.errors.tails.log_complement(z)[0])

    def tails(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        scale = np.exp(self.log_scale(predictors))
        lower, upper, entry = (self._log_beyond(response[index], predictors[0], scale) for index in (0, 1, -1))
        return -np.expm1(lower - entry), np.exp(upper - entry)

    def _outcomes(self, visits: Array, watched: Array, entry: Array, predictors: Predictors) -> RowOutcomes:
        """The cells between visits and, in place of those that are watched, a quadrature over exact times."""
        scale = np.exp(np.asarray(self.log_scale(predictors)))
        location, scale, watched, entry = widened([predictors[0], scale, watched, entry])
        edges = np.maximum(np.pad(visits, ((0, 0), (0, 0), (1, 1)), constant_values=(-np.inf, np.inf)), entry)
        beyond = self._log_beyond(edges, location, scale)
        below = -np.expm1(beyond - beyond[..., :1])
        shares = np.diff(below)
        shares[..., 1:-1] *= ~watched
        lower, upper = (np.broadcast_to(end, shares.shape) for end in (edges[..., :-1], edges[..., 1:]))
        if watched.any():
            span = below[..., -2:-1] - below[..., 1:2]
            reached = np.clip(below[..., 1:2] + span * _SHARES, 1e-300, 1 - 1e-16)
            times = location + scale * self.errors.exceeded(beyond[..., :1] + np.log1p(-reached))
            lower, upper = np.concatenate([lower, times], -1), np.concatenate([upper, times], -1)
            shares = np.concatenate([shares, watched * span * _SHARE_WIDTHS], -1)
        # An outcome that cannot happen, or is certain, carries no weight. A harmless time stands in for it.
        real, harmless = (shares > 1e-300) & ((lower > -np.inf) | (upper < np.inf)), np.maximum(location, entry)
        possible = np.where(real, lower, harmless), np.where(real, upper, harmless), entry
        _, scores = islice(self.terms(possible, widened(predictors)), 2)
        return RowOutcomes.of(self, possible, scores, shares)

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        # A stop at a failure moves with the data, as a pivot does. A set time does not.
        if self.averages_phi:
            visits = response[2]
            if self.stages is not None:
                stop = response[0].max(1, keepdims=True)
                visits = np.stack([np.full_like(stop, -np.inf), stop], -1)
            return self._outcomes(visits, response[3], response[-1], fitted).canonical()
        return super().canonical(response, fitted)

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        if not (self.is_censored or self.has_entry):
            return super().expected(response, predictors)
        visits = response[2] if self.stages is None else self._expected_stop(response, predictors)
        if self.has_entry or not (response[3].all() and (visits[..., 0] == -np.inf).all()):
            return self._outcomes(visits, response[3], response[-1], predictors).information()
        rate, spline = np.exp(-self.log_scale(predictors)), self._information_by_end
        z = (visits[..., -1] - predictors[0]) * rate
        table = spline(np.clip(z, spline.x[0], spline.x[-1])) * np.exp(self.errors.tails.log_mean(z)[0])
        units = (rate, 1)[: len(predictors)]
        return [[entry * left * right for entry, right in zip(row, units)] for row, left in zip(table, units)]

    @functools.cached_property
    def _information_by_end(self) -> Any:
        """Under right censoring alone, the information for each expected failure depends only on the standard end."""
        from scipy.interpolate import CubicSpline

        z = np.linspace(self.errors.quantile(1e-12), self.errors.quantile(1 - 1e-12), 800)[None]
        visits, predictors = np.stack([z - np.inf, z], -1), [0 * z] * (1 + len(self.parameters))
        information: Array = np.array(
            self._outcomes(visits, np.ones(z.shape, bool), z - np.inf, predictors).information()
        )
        return CubicSpline(z[0], information[:, :, 0] / np.exp(self.errors.tails.log_mean(z)[0]), axis=2)

    def _expected_stop(self, response: Response, predictors: Predictors) -> Array:
        """Visits that end, by bisection, when as many failures are expected as were seen."""
        location, scale = predictors[0], np.exp(self.log_scale(predictors))
        weights = np.broadcast_to(response[4][0], location.shape[1])[:, None]
        share = np.clip((response[0] == response[1]) @ weights / weights.sum(), 1e-9, 1 - 1e-9)
        alone = location + scale * self.errors.quantile(share)
        low, high = alone.min(1, keepdims=True), alone.max(1, keepdims=True)

        def is_early(end: Array) -> Array:
            return self.errors.cdf((end - location) / scale) @ weights < share * weights.sum()

        low = bisect(is_early, low, high, 1e-13 * (np.abs(low) + np.abs(high) + np.min(scale)))[0]
        return np.stack([np.full_like(low, -np.inf), low], -1)

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        design, entry = response[2:], response[-1]
        if self.has_entry:
            location, scale = predictors[0], np.exp(self.log_scale(predictors))
            beyond = self._log_beyond(entry, location, scale) - rng.exponential(size=shape)
            times = location + scale * self.errors.exceeded(beyond)
        else:
            (times,) = super().sample(response, predictors, shape, rng)
        if self.stages is not None:
            return *schemes.censor_at_failures(times, self.stages, rng), *design
        lower, upper = schemes.censor_at_visits(times, *design[:2])
        return np.maximum(lower, entry), upper, *design

    def rough_location(self, response: Response) -> Array:
        lower, upper = response[:2]
        # A row known on one side only is put a little beyond that side, by as much as such rows are common.
        finite = np.where(lower > -np.inf, lower, upper), np.where(upper < np.inf, upper, lower)
        middle, beyond = (finite[0] + finite[1]) / 2, 1.0 * (upper == np.inf) - (lower == -np.inf)
        failed = (beyond == 0).sum(1, keepdims=True)
        spread = np.sqrt(middle.var(1, keepdims=True) * beyond.shape[1] / (failed + 1)) if self.parameters else 1
        return middle + beyond * np.where(spread > 1e-9 * np.abs(middle).max(1, keepdims=True), spread, 1) * np.abs(
            beyond
        ).mean(1, keepdims=True)

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        if not self.parameters:
            return []
        failed = np.maximum((response[1] < np.inf).mean(1), 1 / location.shape[1])
        return [super().rough_parameters(response, location)[0] - np.log(failed) / 2]

    def unit(self, response: Response, residuals: Array) -> float:
        failed = max(float(np.mean(response[1] < np.inf)), 1 / len(residuals))
        return super().unit(response, residuals) / math.sqrt(failed) if self.parameters else 1.0

    def irregular(self, response: Response, predictors: Predictors) -> dict[int, RootstarError]:
        if not self.parameters:
            return {}
        has_vanished = np.exp(predictors[1]).max(1) < 1e-6 * np.ptp(self.rough_location(response), axis=1)
        rows = np.flatnonzero(has_vanished & (response[0] == response[1]).any(1))
        return dict.fromkeys(rows.tolist(), FitError(self.vanishing_sigma))

    @property
    def has_events(self) -> bool:
        return self.is_censored

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        """The information on the standardised location, which for a Weibull is the expected count of failures."""
        return np.maximum(-self.motions(response, predictors[0], np.exp(-self.log_scale(predictors)))[0][3], 0)
