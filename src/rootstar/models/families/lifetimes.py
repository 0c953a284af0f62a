"""log y = location + sigma * e, with censoring.

A response is (lower, upper, visits, watched): the logarithms of each row's ends, and the schedule that censored it.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from rootstar.errors import FitError, InputError, RootstarError, check_choice
from rootstar.models.families import censoring as schemes
from rootstar.models.families import standard
from rootstar.models.families.averaging import Outcomes, widened
from rootstar.models.families.base import Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.location_scale import LocationScale, Motions, motions_of
from rootstar.numerics import Array
from rootstar.numerics.bisection import bisect
from rootstar.numerics.expression import Node

# With this many failures the scheme moves a limit by about 0.01 standard errors, so the cheaper phi serves for both.
_MANY_FAILURES = 500
# Gauss-Legendre nodes on (0, 1), drawn towards the ends, where a score is singular in the probability.
_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(20)
_SHARES = 0.5 + (15 * _POINTS - 10 * _POINTS**3 + 3 * _POINTS**5) / 16
_SHARE_WIDTHS = _WIDTHS * 15 / 16 * (1 - _POINTS**2) ** 2
_FIX_SIGMA = 'Use family="exponential", which fixes sigma at 1.'
_NOTES = {
    "failures": "The test is taken to have stopped at a set number of failures. If its times were set instead, "
    'use censoring="time", which changes the limits.',
    "time": "Censoring is taken to be at times set without regard to the failures. If the test stopped at a set number "
    'of failures, use censoring="failures", which changes the limits.',
}


def _why_sigma_is_unknown(lower: Array, upper: Array) -> str:
    if (upper == np.inf).all():
        return "No unit failed"
    if (lower == -np.inf).all():
        return "Every unit failed before it was first seen"
    ends = np.concatenate([lower, upper])
    is_one_visit = np.ptp(ends[np.isfinite(ends)]) == 0 and not (lower == upper).any()
    return "Every unit was seen once, at the same time" if is_one_visit else ""


@dataclass(frozen=True, eq=False)
class Lifetime(LocationScale):
    censoring: str | None = None
    is_censored: bool = False
    stages: tuple[Array, Array] | None = None
    """The removals at each failure, for a test that stopped at a set number of them."""
    averages_phi: bool = False
    options = ("event", "upper", "censoring")

    def __post_init__(self) -> None:
        if self.censoring is not None:
            check_choice("censoring", self.censoring, _NOTES)

    @property
    @abstractmethod
    def errors(self) -> standard.Censorable: ...

    @property
    def phi_version(self) -> str:
        return "Skovgaard's" if self.averages_phi else super().phi_version

    def _scheme(self, lower: Array, upper: Array) -> str | None:
        """How the rows were censored, if any is on the right and every failure is timed exactly."""
        if (lower == upper).all() or ((upper < np.inf) & (lower != upper)).any():
            return None
        return self.censoring or ("failures" if schemes.stopped_at_last_failure(lower, upper) else "time")

    def for_response(self, response: Response) -> Self:
        lower, upper = response[0][0], response[1][0]
        stages = schemes.removals(lower, upper) if self._scheme(lower, upper) == "failures" else None
        is_censored, informative = bool((lower != upper).any()), min((upper < np.inf).sum(), (lower > -np.inf).sum())
        averages_phi = is_censored and stages is None and informative < _MANY_FAILURES
        return replace(self, is_censored=is_censored, stages=stages, averages_phi=averages_phi)

    def exact_responses(self, response: Response) -> int | None:
        """A stop at a failure moves with the data, and a set time does not."""
        is_exact = self.parameters and (not self.is_censored or self.stages is not None)
        return int((response[0][0] == response[1][0]).sum()) if is_exact else None

    def predictor_unit(self, response: Response) -> float:
        return 1.0

    def _read_ends(self, observed: Observed) -> tuple[Array, Array]:
        times, extras = observed.single(self.name), observed.extras
        if "event" in extras and "upper" in extras:
            raise InputError("Give event= or upper=, not both. With upper=, leave it missing for right-censored rows.")
        upper = np.where(np.isnan(extras["upper"]), np.inf, extras["upper"]) if "upper" in extras else times
        if (event := extras.get("event")) is not None:
            rule = "event= is 1 for a failure and 0 for a censored row (or name the failure, as in `status == CODE`)"
            observed.require((event == 0) | (event == 1), event, rule)
            upper = np.where(event == 1, times, np.inf)
        observed.require(upper >= times, upper, "upper= cannot be below the response, which is the lower end")
        rule = "A lifetime must be positive (for a failure before some time, give 0 with that time as upper=)"
        observed.require((times > 0) | ((times == 0) & (upper > 0) & (upper < np.inf)), times, rule)
        with np.errstate(divide="ignore"):
            return np.log(times), np.log(upper)

    def read(self, observed: Observed) -> Response:
        lower, upper = self._read_ends(observed)
        failed, exact = upper < np.inf, lower == upper
        if self.parameters and (cause := _why_sigma_is_unknown(lower, upper)):
            raise InputError(f"{cause}, so the data say nothing about sigma. {_FIX_SIGMA}")
        if (failed & ~exact).any():
            if self.censoring == "failures":
                raise InputError('censoring="failures" needs the exact time of every failure. Use censoring="time".')
            observed.notes.append("Inspections are taken to be at set times, which are inferred from the intervals.")
        elif scheme := self._scheme(lower, upper):
            if scheme == "failures" and not failed.any():
                raise InputError('No unit failed, so the test did not stop at a failure. Use censoring="time".')
            observed.notes.append(f"{(~failed).sum():,} of {len(failed):,} rows are censored. {_NOTES[scheme]}")
        return tuple(part[None] for part in (lower, upper, *schemes.schedule(lower, upper)))

    def motions(self, response: Response, location: Array, rate: Array) -> tuple[Motions, Any]:
        if not self.is_censored:
            return super().motions(response, location, rate)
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
        tails, is_open = self.errors.tails, low == -np.inf
        # The difference is taken in whichever tail is the smaller.
        larger = np.where(low > 0, tails.log_complement(low)[0], tails.log_mean(high)[0])
        smaller = np.where(low > 0, tails.log_complement(high)[0], tails.log_mean(low)[0])
        log = larger + np.log(-np.expm1(np.subtract(smaller, larger)))
        ends = np.array([np.where(is_open, high, low), high])
        density, slope, _ = self.errors.log_density(ends)
        pull = np.exp(density - log) * np.array([is_open - 1.0, np.ones(len(low))])
        shift, stretch, bend, mixed, far = (part.sum(0) for part in motions_of((0, pull, pull * slope), ends)[1:])
        return log, shift, stretch, bend - shift**2, mixed - shift * stretch, far - stretch**2

    def _outcomes(self, visits: Array, watched: Array, predictors: Predictors) -> Outcomes:
        """The cells between visits and, in place of those that are watched, a quadrature over exact times."""
        location, scale, watched = widened([predictors[0], np.exp(np.asarray(self.log_scale(predictors))), watched])
        below = np.exp(self.errors.tails.log_mean((visits - location) / scale)[0])
        shares = np.diff(below, prepend=0, append=1)
        shares[..., 1:-1] *= ~watched
        edges = np.pad(visits, ((0, 0), (0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        lower, upper = (np.broadcast_to(end, shares.shape) for end in (edges[..., :-1], edges[..., 1:]))
        if watched.any():
            span = below[..., -1:] - below[..., :1]
            times = location + scale * self.errors.quantile(np.clip(below[..., :1] + span * _SHARES, 1e-300, 1 - 1e-16))
            lower, upper = np.concatenate([lower, times], -1), np.concatenate([upper, times], -1)
            shares = np.concatenate([shares, watched * span * _SHARE_WIDTHS], -1)
        # An outcome that cannot happen, or is certain, carries no weight. A harmless time stands in for it.
        real = (shares > 1e-300) & ((lower > -np.inf) | (upper < np.inf))
        lower, upper = np.where(real, lower, location), np.where(real, upper, location)
        _, scores = islice(self.terms((lower, upper), widened(predictors)), 2)
        return Outcomes.of(self, (lower, upper), scores, shares)

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        # A stop at a failure moves with the data, as a pivot does. A set time does not.
        if self.averages_phi:
            return self._outcomes(response[2], response[3], fitted).canonical()
        return super().canonical(response, fitted)

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        if not self.is_censored:
            return super().expected(response, predictors)
        visits = response[2] if self.stages is None else self._expected_stop(response, predictors)
        if not (response[3].all() and (visits[..., 0] == -np.inf).all()):
            return self._outcomes(visits, response[3], predictors).information()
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
        information: Array = np.array(self._outcomes(visits, np.ones(z.shape, bool), predictors).information())
        return CubicSpline(z[0], information[:, :, 0] / np.exp(self.errors.tails.log_mean(z)[0]), axis=2)

    def _expected_stop(self, response: Response, predictors: Predictors) -> Array:
        """Visits that end, by bisection, when as many failures are expected as were seen."""
        location, scale = predictors[0], np.exp(self.log_scale(predictors))
        share = np.clip((response[0] == response[1]).mean(1, keepdims=True), 1e-9, 1 - 1e-9)
        alone = location + scale * self.errors.quantile(share)
        low, high = alone.min(1, keepdims=True), alone.max(1, keepdims=True)

        def is_early(end: Array) -> Array:
            return np.exp(self.errors.tails.log_mean((end - location) / scale)[0]).mean(1, keepdims=True) < share

        low = bisect(is_early, low, high, 1e-13 * (np.abs(low) + np.abs(high) + np.min(scale)))[0]
        return np.stack([np.full_like(low, -np.inf), low], -1)

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        (times,), schedule = super().sample(response, predictors, shape, rng), response[2:]
        if self.stages is not None:
            return *schemes.censor_at_failures(times, self.stages, rng), *schedule
        return *schemes.censor_at_visits(times, *schedule), *schedule

    def rough_location(self, response: Response) -> Array:
        lower, upper = response[:2]
        # A row known on one side only is put a little beyond that side, by as much as such rows are common.
        finite = np.where(lower > -np.inf, lower, upper), np.where(upper < np.inf, upper, lower)
        middle, beyond = (finite[0] + finite[1]) / 2, 1.0 * (upper == np.inf) - (lower == -np.inf)
        failed = (beyond == 0).sum(1, keepdims=True)
        spread = np.sqrt(middle.var(1, keepdims=True) * beyond.shape[1] / (failed + 1)) if self.parameters else 1
        return middle + beyond * np.where(spread > 1e-9, spread, 1) * np.abs(beyond).mean(1, keepdims=True)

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
        error = FitError(
            "The model fits every failure exactly and no unit outlasts its fit, so the likelihood rises as sigma "
            f"falls to 0. {_FIX_SIGMA}"
        )
        return dict.fromkeys(np.flatnonzero(has_vanished & (response[0] == response[1]).any(1)).tolist(), error)

    def constant(self, response: Response) -> Array:
        return np.where(response[0] == response[1], -response[0], 0)

    @property
    def has_events(self) -> bool:
        return self.is_censored

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        """The information on the standardised location, which for a Weibull is the expected count of failures."""
        return np.maximum(-self.motions(response, predictors[0], np.exp(-self.log_scale(predictors)))[0][3], 0)

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        return location.apply("exp")

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node:
        return super().quantile(location, parameters, probability).apply("exp")

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node | None:
        if not 0 < value < math.inf:
            raise InputError(f"The time of a survival probability must be positive and finite, not {value:g}.")
        return super().survival(location, parameters, math.log(value))


class Weibull(Lifetime):
    name = "weibull"
    errors = standard.MinimumErrors()

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        return (location + (parameters[0] + 1).apply("gamma").apply("log")).apply("exp")


class Exponential(Lifetime):
    name = "exponential"
    errors = standard.MinimumErrors()
    parameters: ClassVar = {}


class Lognormal(Lifetime):
    name = "lognormal"
    errors = standard.NormalErrors()

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        return (location + parameters[0] ** 2 / 2).apply("exp")


class Loglogistic(Lifetime):
    name = "loglogistic"
    errors = standard.LogisticErrors()

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node:
        # The mean is infinite from sigma = 1 on. Its reciprocal passes smoothly through 0 there, and a logarithm cuts
        # off what lies beyond.
        angle = parameters[0] * math.pi
        return (-((-location).apply("exp") * angle.apply("sin") / angle).apply("log")).apply("exp")
