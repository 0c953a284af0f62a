"""The one place that fits again when a constrained fit shows that the estimate is not the highest mode."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rootstar.errors import FitError, RootstarError
from rootstar.numerics import Array
from rootstar.optimum.checked import check_regular
from rootstar.optimum.estimate import with_mode
from rootstar.optimum.profile import Profile

T = TypeVar("T")

_MOST_REFITS = 4


def answer_each(profile: Profile, question: Callable[[Profile, Array], object]) -> Profile | None:
    """Ask of every data set, and again of those whose estimate is beaten. The rows passed count from the first profile.

    Returns the last profile that was asked, or None if some estimate is still beaten.
    """
    rows = np.arange(len(profile))
    for _ in range(_MOST_REFITS + 1):
        question(profile, rows)
        if not (beaten := np.flatnonzero(profile.is_beaten)).size:
            return profile
        refitted = with_mode(profile.estimate.take(beaten), profile.higher[beaten])
        profile, rows = Profile(refitted, profile.interest), rows[beaten]
    return None


def answer(profile: Profile, question: Callable[[Profile], T]) -> tuple[T, Profile]:
    """The answer for one data set, and the profile that gave it. Earlier questions leave no trace in it."""
    answers: list[T] = []

    def ask(asked: Profile, rows: Array) -> None:
        if asked.estimate is not profile.estimate:
            check_regular(asked.estimate)
        try:
            answers.append(question(asked))
        except RootstarError:
            if not asked.is_beaten[0]:
                raise

    if (last := answer_each(profile.for_new_question(), ask)) is None:
        raise FitError(
            "The likelihood keeps rising beyond each maximum that was found, so it may be unbounded. "
            "Bound the parameters, or simplify the model."
        )
    return answers[-1], last
