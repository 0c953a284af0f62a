"""The cheap checks, which stand between a fit and the advice to report its limits."""

from collections.abc import Callable

from rootstar.checks.layout import Layout
from rootstar.checks.pvalues import (
    RANKING,
    Outcome,
    observed,
    outcome,
    outcomes,
    rare_events,
    rough_tail,
    usual_replicates,
)
from rootstar.checks.statistics import Check, checks_for

# Only a statistic with a rough p-value below this is worth a simulation.
_SUSPECT = 0.03
# In a large sample any misfit is significant. Below this multiple of its df, it widens limits by under a tenth.
_MATTERS = 1.2
_MOST_SECONDS = 2.0


def clear_failures(layout: Layout, seed: Callable[[], int]) -> list[Outcome]:
    found = (_outcome(layout, check, seed) for check in checks_for(layout, only_cheap=True))
    return [each for each in found if each and each.fails]


def _outcome(layout: Layout, check: Check, seed: Callable[[], int]) -> Outcome | None:
    assert check.df is not None
    value, observations = observed(layout, check), layout.observations
    squares = value * check.df if check.exact else value
    if not (squares > _MATTERS * check.df and rough_tail(squares, check.df) < _SUSPECT):
        return None
    replicates = usual_replicates(observations)
    if check.exact or (replicates >= RANKING and replicates * observations.cost < _MOST_SECONDS):
        return outcomes(layout, [check], replicates, seed())[0][0]
    rare, added = rare_events(check, value - check.df)
    return outcome(layout, check, value, rough_tail(value, check.df, added) + rare, "chi-square")


def advice(failures: list[Outcome]) -> str:
    return " ".join(f"The {each.check.name} check fails: {each.sentence}. {each.remedy}" for each in failures)
