"""A method's scores for one data set, turned into a confidence set, a test, or an error that says why not."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from rootstar.curve.inverter import Axis, UnansweredError, invert
from rootstar.curve.point import CLEARLY_NONZERO, Point
from rootstar.curve.reason import Reason, Scores
from rootstar.curve.results import ALTERNATIVES, ConfidenceSet, TestResult, score_range
from rootstar.errors import FitError, InputError, NotAvailableError, check_choice
from rootstar.interest.base import Interest
from rootstar.interest.scale import Pieces
from rootstar.model.base import is_full_exponential, tangent_of
from rootstar.numerics import Array
from rootstar.optimum.profile import Profile

Method = Callable[[Point], Scores]
_ROUND_SECONDS = 1e-4
_LOOSEST_SCORE = 1e-4


def axis_of(profile: Profile) -> Axis:
    interest, model, centre = profile.interest, profile.model, profile.centre
    if not profile.is_determined[0] and not interest.circular:
        centre = interest.position(profile.estimate.finite_start[0])
    standard_error = float(profile.standard_error[0])
    if not (np.isfinite(centre[0]) and 0 < standard_error < np.inf):
        raise NotAvailableError(
            f"{interest.name} has no slope, or no finite one, at the estimate, so likelihood theory gives no limits "
            "for it. Ask about a smooth monotone function of it, or about the parameters that it is made of."
        )
    breadth = int(min(max(_ROUND_SECONDS / (model.numerics.cost + 1e-9), 1), 8))
    modes = tuple(mode for mode in profile.modes() if np.isfinite(mode).all())
    return Axis(
        float(centre[0]),
        standard_error,
        interest.low,
        interest.high,
        interest.circular,
        modes,
        breadth,
        min(model.numerics.tolerance, _LOOSEST_SCORE),
        unit=0.0 if interest.circular else float(np.nan_to_num(np.linalg.norm(profile.gradient), posinf=0)),
        horizon=interest.scale.horizon,
    )


def positions_of(interest: Interest, values: Array | float) -> Array:
    try:
        numbers = np.atleast_1d(np.asarray(values, dtype=float))
    except (OverflowError, TypeError, ValueError):
        raise InputError(f"A value of {interest.name} must be a number, not {values!r}.") from None
    positions = interest.position_of(numbers)
    if np.isnan(positions).any():
        least, greatest = interest.extent
        raise InputError(
            f"{numbers[np.isnan(positions)][0]:g} is not a possible value of {interest.name}, which runs from "
            f"{least:g} to {greatest:g}."
        )
    return positions


def _refuse(name: str, interest: Interest, position: float, reason: int) -> NoReturn:
    reason = Reason(reason)
    where = (
        f" at {interest.value_at(position):.6g}" if reason not in (Reason.INFINITE_ESTIMATE, Reason.ON_BOUNDARY) else ""
    )
    message = f'The method "{name}" has no answer for {interest.name}{where}: {reason.note}.'
    if reason in (Reason.NO_CONSTRAINED_FIT, Reason.NO_ESTIMATE):
        raise FitError(f"{message} Try a lower level or a nearer value, or bound the parameters.")
    raise NotAvailableError(f'{message} Use method="auto", which has a rule for that.')


def _described(reasons: list[int], profile: Profile) -> tuple[str, tuple[str, ...]]:
    distinct = [Reason(reason) for reason in dict.fromkeys(reasons)]
    notes = [reason.note for reason in distinct if reason.note]
    if {Reason.RSTAR, Reason.MODIFIED} & set(distinct) and not is_full_exponential(profile.model):
        notes.append(f"This is {tangent_of(profile.model).version} version of r*.")
    return " and ".join(dict.fromkeys(reason.method for reason in distinct)), tuple(notes)


def _excluded_pole(profile: Profile) -> float | None:
    """The position where a reciprocal passes through infinity, if the data rule it out. The usual order then holds."""
    pole = None if profile.interest.circular else profile.interest.scale.pole
    return pole if pole is not None and abs(Point(profile, np.array([pole])).root[0]) > CLEARLY_NONZERO else None


def confidence_set(profile: Profile, name: str, method: Method, level: float, side: str) -> ConfidenceSet:
    interest = profile.interest
    reasons: dict[float, tuple[int, float]] = {}

    def score(positions: Array) -> Array:
        scores = method(Point(profile, positions))
        reasons.update(zip(positions.tolist(), zip(scores.reasons.tolist(), scores.values.tolist())))
        return scores.values

    floor, ceiling = score_range(level, side)
    if side != "both" and interest.scale.direction < 0:
        floor, ceiling = -ceiling, -floor
    axis = axis_of(profile)
    if side != "both" and (pole := _excluded_pole(profile)) is not None:
        axis = dataclasses.replace(axis, low=pole) if pole < axis.centre else dataclasses.replace(axis, high=pole)
    try:
        positions = invert(score, axis, floor, ceiling)
    except UnansweredError as error:
        if error.position is None:
            raise NotAvailableError(
                f'The method "{name}" turns round before it reaches a limit for {interest.name}. '
                + ('Use method="profile".' if name == "auto" else 'Use method="auto", which has a rule for that.')
            ) from None
        _refuse(name, interest, error.position, reasons[error.position][0])
    if not any(np.isfinite(value) for _, value in reasons.values()):
        _refuse(name, interest, axis.centre, Reason.NO_CONSTRAINED_FIT)
    if not positions:
        raise NotAvailableError(
            f'The method "{name}" rejects every possible value of {interest.name} at the level {level:g}. '
            'Use a higher level, or method="profile".'
        )
    pieces = interest.pieces(positions)
    method_name, notes = _described(_reasons_at_limits(positions, reasons), profile)
    notes += _shape_notes(pieces, interest, side)
    return ConfidenceSet(tuple(pieces), level, method_name, notes, interest.name, side)


def median(profile: Profile, method: Method) -> float | None:
    """Where the score is 0, or the end of the range that it tends to 0 towards. None if that cannot be found."""
    axis = axis_of(profile)
    try:
        below = invert(lambda positions: method(Point(profile, positions)).values, axis, -np.inf, 0.0)
    except UnansweredError:
        return None
    position = min((low for low, _ in below), key=lambda low: abs(low - axis.centre), default=axis.ends[1])
    return float(profile.interest.value_at(position))


def _reasons_at_limits(positions: Pieces, reasons: dict[float, tuple[int, float]]) -> list[int]:
    finite = [position for position, (_, score) in reasons.items() if -np.inf < score < np.inf]
    first, last = min(finite, default=0), max(finite, default=0)
    limits = [end for piece in positions for end in piece if first < end < last]
    if not limits:
        return [Counter(reason for reason, score in reasons.values() if score == score).most_common(1)[0][0]]
    return [reasons[min(finite, key=lambda position: abs(position - limit))][0] for limit in limits]


def _shape_notes(pieces: Pieces, interest: Interest, side: str) -> tuple[str, ...]:
    whole = interest.scale.pieces([(-np.inf, np.inf)])
    if side == "both" and pieces == whole:
        return (f"The data rule out no value of {interest.name} at this level.",)
    if len(pieces) > 1 and (pieces[0][0], pieces[-1][1]) == (whole[0][0], whole[-1][1]):
        return ("The denominator's sign is uncertain, so the set runs through infinity. Only the gap is ruled out.",)
    return ("The set is in several pieces. The gaps between them are ruled out.",) if len(pieces) > 1 else ()


def statistics(profile: Profile, name: str, method: Method, values: Array | float) -> Scores:
    """Scores that fall as the user's values rise."""
    interest, axis = profile.interest, axis_of(profile)
    positions = positions_of(interest, values)
    # An end of the range, such as an odds ratio of 0, is judged by where the score is heading.
    is_end = np.isinf(positions)
    positions = np.where(is_end, axis.centre + np.sign(positions) * 300 * axis.standard_error, positions)
    scores = method(Point(profile, positions))
    if (failed := np.isnan(scores.values)).any():
        _refuse(name, interest, positions[failed][0], scores.reasons[failed][0])
    values = scores.values
    if is_end.any():
        nearer = method(Point(profile, axis.centre + (positions[is_end] - axis.centre) / 10)).values
        values[is_end] *= np.where(np.abs(values[is_end]) > np.abs(nearer) + 0.3, np.inf, 1)
    if (pole := _excluded_pole(profile)) is not None:
        values = np.where((positions < pole) == (axis.centre < pole), values, -values)
    return Scores(interest.scale.direction * values + 0.0, scores.reasons)


def test(profile: Profile, name: str, method: Method, value: float, alternative: str) -> TestResult:
    check_choice("alternative", alternative, ALTERNATIVES)
    if np.ndim(value):
        raise InputError("A test takes one value. For many at once, use pvalue_function(values).")
    scores = statistics(profile, name, method, value)
    described = _described(scores.reasons.tolist(), profile)
    return TestResult(float(value), float(scores.values[0]), alternative, *described, profile.interest.name)
