"""Where each row stands in its AR(1) series."""

import numpy as np

from rootstar.errors import InputError, NotAvailableError
from rootstar.formula.design import Design
from rootstar.numerics import Array

# Working days fill five sevenths of the calendar. Unplanned values crowd together, and fill far less of their grid.
_FILLED = 2 / 3
_MOST_STEPS = 1e9


def series_of(design: Design) -> Array:
    """A series runs within each of the smallest groups."""
    return max((term.codes for term in design.random), key=np.max, default=np.zeros(design.nobs, int))


def steps_of(design: Design) -> Array:
    """Each row's step, by time= or else by the order of the rows."""
    series, time = series_of(design), design.extras.get("time")
    order = np.argsort(series, kind="stable") if time is None else np.lexsort((time, series))
    is_same = np.diff(series[order]) == 0
    if any((np.diff(term.codes[order])[is_same] != 0).any() for term in design.random):
        raise NotAvailableError(
            'correlation="ar1" runs within the smallest groups, but these grouping factors are crossed. Keep one of '
            "them, or nest them as in (1 | a / b)."
        )
    if len(np.unique(design.rows)) < design.nobs:
        raise NotAvailableError('correlation="ar1" needs one row for each step, so it cannot take frequencies=.')
    lags = _by_rows(design, order, is_same) if time is None else _by_time(time[order], design.rows[order], is_same)
    steps = np.empty(design.nobs, int)
    steps[order] = np.concatenate([[0], np.cumsum(lags)])
    return steps


def _by_time(time: Array, rows: Array, is_same: Array) -> Array:
    """The shortest gap is one step, so that the units of time do not matter."""
    gaps = np.where(is_same, np.diff(time), np.nan)
    if (tied := np.flatnonzero(gaps == 0)).size:
        raise InputError(
            f"Rows {rows[tied[0]] + 1} and {rows[tied[0] + 1] + 1} have the same time, but an AR(1) series has one row "
            "for each step. If there are several series, name them with a random term, as in (1 | subject)."
        )
    step = gaps[is_same].min(initial=np.inf)
    lags = np.where(is_same, gaps / step, 1)
    if (uneven := np.flatnonzero((np.abs(lags - np.rint(lags)) > 1e-4) | (lags > _MOST_STEPS))).size:
        raise InputError(
            f"AR(1) errors move in equal steps. The shortest gap in time= is {step:g}, and the gap of "
            f"{gaps[uneven[0]]:g} before row {rows[uneven[0] + 1] + 1} is no multiple of it. Give time= as a count of "
            "steps, such as the number of the month or of the visit."
        )
    return np.rint(lags).astype(int)


def _by_rows(design: Design, order: Array, is_same: Array) -> Array:
    """A dropped row still takes a step."""
    _check_order(design, order, is_same)
    dropped = np.diff((design.rows - np.arange(design.nobs))[order]) * is_same
    if (dropped * (np.diff(order) - 1)).any():
        raise InputError(
            "Rows with missing values were dropped where the groups take turns, so it is not clear which AR(1) series "
            "has the gap. Name the column of times with time=, or sort the data by group and then by time."
        )
    return 1 + dropped


def _check_order(design: Design, order: Array, is_same: Array) -> None:
    """Refuse rows that run in the order of none of the covariates that could be their time."""
    series, unordered = series_of(design), []
    for name, values in design.data.items():
        if values.dtype.kind in "fi" and _could_be_time(values, series, name in design.dates):
            moves = np.diff(values[order])[is_same]
            if (moves > 0).all() or (moves < 0).all():
                return
            unordered.append(name)
    if unordered:
        raise InputError(
            f"AR(1) errors follow the order of the rows, which are not in the order of {unordered[0]!r}. If that is "
            f"the time, give time={unordered[0]!r}. If the rows are in order of time, give time= a count of them."
        )


def _could_be_time(values: Array, series: Array, is_date: bool) -> bool:
    """No series repeats a value; and they are dates, or nearly evenly spaced, or a schedule that the series share."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(distinct) < 3 or len(np.unique(series * len(distinct) + ranks)) < len(values):
        return False
    is_shared = series.max() > 0 and len(values) >= _FILLED * len(distinct) * (series.max() + 1)
    return is_date or is_shared or np.diff(distinct).min() >= _FILLED * np.diff(distinct).mean()
