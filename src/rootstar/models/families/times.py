"""The options that say how much of a response was seen: event=, upper=, detection_limit= and entry=."""

import numpy as np

from rootstar.errors import InputError
from rootstar.models.families.base import Observed
from rootstar.numerics import Array


def read_events(observed: Observed) -> Array:
    """Which rows are exact."""
    event = observed.extras["event"]
    rule = "event= is 1 for a failure and 0 for a censored row (or name the failure, as in `status == CODE`)"
    observed.require((event == 0) | (event == 1), event, rule)
    return event == 1


def read_ends(observed: Observed, lower: Array) -> tuple[Array, Array]:
    """Either may be infinite."""
    extras = observed.extras
    if "upper" in extras and (others := extras.keys() & {"event", "detection_limit"}):
        raise InputError(f"Give {min(others)}= or upper=, not both. With upper=, leave an open end missing.")
    upper = np.where(np.isnan(extras["upper"]), np.inf, extras["upper"]) if "upper" in extras else lower
    if "event" in extras:
        upper = np.where(read_events(observed), lower, np.inf)
    observed.require(upper >= lower, upper, "upper= cannot be below the response, which is the lower end")
    if count := np.count_nonzero(lower == -np.inf):
        observed.notes.append(f"{count:,} row(s) with no response are taken to lie below their upper end.")
    if (limit := extras.get("detection_limit")) is not None:
        is_below = upper <= limit
        observed.notes.append(f"{is_below.sum():,} of {len(lower):,} rows are at or below the detection limit.")
        return np.where(is_below, -np.inf, lower), np.where(is_below, limit, upper)
    return lower, upper


def check_entry(observed: Observed, exits: Array, is_late: Array) -> None:
    entry = observed.extras["entry"]
    if (late := np.flatnonzero(is_late)).size:
        raise InputError(
            f"entry= must come before the unit's exit, and does not in {observed.place(late)}: the first enters at "
            f"{entry[late[0]]:g} and leaves at {exits[late[0]]:g}. Correct or drop those rows, and measure both times "
            "from one origin."
        )
