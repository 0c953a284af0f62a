"""How responses came to be censored, as far as the data show it, and the same censoring for new responses.

A row lies between `lower` and `upper`, which are equal for an exact value, and stands for `counts` units. It was
followed from `entry`. A lifetime comes here as its logarithm.
"""

import numpy as np

from rootstar.numerics import Array

_MOST_VISITS = 40


def stopped_at_last_failure(lower: Array, upper: Array) -> bool:
    exact = lower == upper
    return bool(exact.any() and (np.abs(lower[~exact] - lower[exact].max()) < 1e-9).all())


def _at_or_before(times: Array, counts: Array, limits: Array) -> Array:
    order = np.argsort(times)
    return np.append(0, counts[order].cumsum())[np.searchsorted(times[order], limits, side="right")]


def removals(lower: Array, upper: Array, counts: Array) -> tuple[Array, Array]:
    """The counts of failures at which units were taken off test, and how many each time."""
    exact = lower == upper
    before = _at_or_before(lower[exact], counts[exact], lower[~exact] + 1e-9)
    stages, owners = np.unique(np.maximum(before, 1), return_inverse=True)
    return stages.astype(int), np.bincount(owners, counts[~exact]).astype(int)


def censor_at_failures(times: Array, stages: tuple[Array, Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """At each stage's failure, its number of survivors are picked at random and removed."""
    lower, upper = times.copy(), times.copy()
    for failures, removed in zip(*stages):
        now = np.partition(upper, failures - 1)[:, failures - 1, None]
        lots = np.where((upper > now) & (upper < np.inf), rng.random(times.shape), 2)
        leaving = lots <= np.partition(lots, removed - 1)[:, removed - 1, None]
        lower, upper = np.where(leaving, now, lower), np.where(leaving, np.inf, upper)
    return lower, upper


def censor_at_visits(times: Array, visits: Array, watched: Array) -> tuple[Array, Array]:
    """A time is known only up to the visits around it, unless its row was watched from its first visit to its last."""
    lower, upper = np.full(times.shape, -np.inf), np.full(times.shape, np.inf)
    for visit in np.moveaxis(visits, -1, 0):
        lower, upper = np.where(visit < times, visit, lower), np.where(visit >= times, np.minimum(upper, visit), upper)
    seen = watched & (times > visits[..., 0]) & (times <= visits[..., -1])
    return np.where(seen, times, lower), np.where(seen, times, upper)


def _ends(lower: Array, upper: Array, counts: Array) -> Array:
    """When each row's follow-up would have ended.

    For a failure that is unknown. It is taken as the median of the later censoring times, by Kaplan and Meier's
    estimate with the roles reversed, which is the common stopping time whenever there is one.
    """
    censored = upper == np.inf
    last_seen = np.where(censored, lower, upper)
    stops, owners = np.unique(lower[censored], return_inverse=True)
    stopped = np.bincount(owners, counts[censored])
    at_risk = counts.sum() - _at_or_before(last_seen, counts, stops) + stopped
    remaining = np.cumprod(np.append(1, 1 - stopped / at_risk))
    half = remaining[np.searchsorted(stops, last_seen)] / 2
    median = np.append(stops, np.inf)[np.searchsorted(-remaining[1:], -half * (1 + 1e-9))]
    return np.where(censored, lower, median)


def _ends_after_entry(lower: Array, upper: Array, counts: Array, entry: Array) -> Array:
    """Unless every unit stops at one age, it is the length of follow-up that units have in common."""
    censored = upper == np.inf
    if (entry == -np.inf).all() or len(np.unique(lower[censored])) < 2:
        return _ends(lower, upper, counts)
    lengths = _ends(np.exp(lower) - np.exp(entry), np.exp(upper) - np.exp(entry), counts)
    return np.where(censored, lower, np.maximum(np.log(np.exp(entry) + lengths), upper))


def schedule(lower: Array, upper: Array, counts: Array, entry: Array, is_log: bool) -> tuple[Array, Array]:
    """Each row's visits in order (rows, visits), and whether it was watched between them, for `censor_at_visits`."""
    exact, left = lower == upper, (lower == entry) & (upper < np.inf)
    bracketed = ~exact & ~left & (upper < np.inf)
    if not (exact | bracketed).any():
        return np.where(left, upper, lower)[:, None], exact
    ends = _ends_after_entry(lower, upper, counts, entry)
    # Among exact times, left censoring is a limit of detection. A row is given the highest one that it cleared.
    limits = np.append(-np.inf, np.unique(upper[left]))
    first = np.where(left, upper, limits[np.maximum(np.searchsorted(limits, lower, side="right") - 1, 0)])
    watching = np.column_stack([first, ends])
    if not bracketed.any():
        return watching, ~bracketed
    watched = ~bracketed & exact.any()
    visits = np.minimum(_inspections(lower, upper, counts * bracketed, ~watched, is_log), ends[:, None])
    watching = np.pad(watching, ((0, 0), (0, visits.shape[1] - 2)), mode="edge")
    return np.where(watched[:, None], watching, visits), watched


def _inspections(lower: Array, upper: Array, bracketed: Array, inspected: Array, is_log: bool) -> Array:
    """One timetable for all if the intervals fit one. Otherwise each row's own interval, repeated.

    `bracketed` counts each row's units that have two finite ends.
    """
    failed = inspected & (upper < np.inf)
    dates = np.unique([lower[failed], upper[failed]])
    dates = dates[dates > -np.inf]
    spans = np.searchsorted(dates, upper[failed]) - np.searchsorted(dates, lower[failed], side="right")
    if len(dates) <= _MOST_VISITS and not spans.any():
        dates = np.append(dates, np.inf)
        return np.broadcast_to(dates, (len(lower), len(dates)))
    lower, upper = (np.exp(lower), np.exp(upper)) if is_log else (lower, upper)
    gaps, steps, known = upper - lower, np.arange(_MOST_VISITS // 2), bracketed > 0
    usual = np.quantile(gaps[known], 0.5, weights=bracketed[known], method="inverted_cdf")
    gaps = np.where(gaps < np.inf, gaps, usual)[:, None]
    if not is_log:
        return np.where(lower > -np.inf, lower, upper)[:, None] + gaps * (steps - len(steps) // 2)
    with np.errstate(divide="ignore"):
        before = np.minimum(np.floor(lower[:, None] / gaps), len(steps) // 2)
        return np.log(np.maximum(lower[:, None] + gaps * (steps - before), 0))
