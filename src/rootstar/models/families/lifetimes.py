"""Lifetimes: log y = location + sigma * e, with censoring and late entry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rootstar.errors import InputError, check_choice
from rootstar.models.families import censoring as schemes
from rootstar.models.families import standard
from rootstar.models.families.base import Observed, Response
from rootstar.models.families.censored import Censored
from rootstar.models.families.times import check_entry, read_ends
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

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
class Lifetime(Censored):
    censoring: str | None = None
    options = ("event", "upper", "entry", "detection_limit", "censoring")
    is_log = True
    vanishing_sigma = (
        "The model fits every failure exactly and no unit outlasts its fit, so the likelihood rises as sigma falls "
        f"to 0. {_FIX_SIGMA}"
    )

    def __post_init__(self) -> None:
        if self.censoring is not None:
            check_choice("censoring", self.censoring, _NOTES)

    def _scheme(self, response: Response) -> str | None:
        """How the rows were censored, if any is on the right and every failure is timed exactly."""
        lower, upper = response[0][0], response[1][0]
        if (lower == upper).all() or ((upper < np.inf) & (lower != upper)).any():
            return None
        if (response[-1] > -np.inf).any() or (response[3].any() and (response[2][..., 0] > -np.inf).any()):
            return "time"
        return self.censoring or ("failures" if schemes.stopped_at_last_failure(lower, upper) else "time")

    def _stopped_at_failures(self, response: Response) -> bool:
        return self._scheme(response) == "failures"

    def predictor_unit(self, response: Response) -> float:
        return 1.0

    def _read_times(self, observed: Observed) -> tuple[Array, Array, Array, Array | None]:
        """The logarithms of the two ends, the entry and any detection limit."""
        extras, (lower, upper) = observed.extras, read_ends(observed, observed.single(self.name))
        lower, entry, limit = np.where(lower == -np.inf, 0, lower), extras.get("entry"), extras.get("detection_limit")
        rule = "A lifetime must be positive (for a failure before some time, give 0 with that time as upper=)"
        observed.require((lower > 0) | ((lower == 0) & (upper > 0) & (upper < np.inf)), lower, rule)
        if entry is not None:
            observed.require(entry >= 0, entry, "entry= is the age at which a unit was first watched, so 0 or more")
            exits = np.where(upper < np.inf, upper, lower)
            check_entry(observed, exits, entry >= exits)
            observed.require((lower >= entry) | (lower == 0), lower, "An interval cannot begin before its entry=")
            lower = np.maximum(lower, entry)
        if limit is not None:
            observed.require(limit >= 0, limit, "detection_limit= cannot be negative")
        with np.errstate(divide="ignore"):
            entry = np.log(np.zeros(1) if entry is None else entry)
            return np.log(lower), np.log(upper), entry, None if limit is None else np.log(limit)

    def read(self, observed: Observed) -> Response:
        lower, upper, entry, limit = self._read_times(observed)
        failed, exact = upper < np.inf, lower == upper
        if self.parameters and (cause := _why_sigma_is_unknown(lower, upper)):
            raise InputError(f"{cause}, so the data say nothing about sigma. {_FIX_SIGMA}")
        if self.censoring == "failures" and ((failed & ~exact).any() or (entry > -np.inf).any() or limit is not None):
            raise InputError(
                'censoring="failures" needs the exact time of every failure, with every unit watched from 0. '
                'Use censoring="time".'
            )
        response = self._response(observed, lower, upper, entry, limit)
        if (failed & ~exact).any() and limit is None:
            observed.notes.append("Inspections are taken to be at set times, which are inferred from the intervals.")
        elif scheme := self._scheme(response):
            if scheme == "failures" and not failed.any():
                raise InputError('No unit failed, so the test did not stop at a failure. Use censoring="time".')
            counts = np.broadcast_to(response[4][0], len(failed))
            advice = f" {_NOTES[scheme]}" * (limit is None and not (entry > -np.inf).any())
            observed.notes.append(f"{counts @ ~failed:,.0f} of {counts.sum():,.0f} rows are censored.{advice}")
        return response

    def constant(self, response: Response) -> Array:
        return np.where(response[0] == response[1], -response[0], 0)

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return super().cdf(np.log(np.maximum(y, 0)), location, parameters, trials)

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
