"""One interest of one fit: its highest mode, and its limits and tests by any method."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rootstar.curve import limits
from rootstar.curve.estimates import estimate_and_error
from rootstar.curve.results import ConfidenceSet, TestResult
from rootstar.errors import check_choice
from rootstar.interest.base import Interest
from rootstar.methods import default, named
from rootstar.methods.conditional import given_strata, strata_beside
from rootstar.methods.continuity import continuity_corrected
from rootstar.numerics import Array, quietly
from rootstar.optimum.answer import answer
from rootstar.optimum.estimate import Estimate, estimate
from rootstar.optimum.profile import Profile
from rootstar.text import digits

T = TypeVar("T")
Result = TypeVar("Result", ConfidenceSet, TestResult)

_METHODS: dict[str, limits.Method] = {
    "auto": default.auto,
    "wald": named.wald,
    "profile": named.profile,
    "rstar": named.rstar,
    "lugannani_rice": named.lugannani_rice,
}


def method_named(name: str) -> limits.Method:
    check_choice("method", name, [*_METHODS, "calibrated"])
    if name == "calibrated":
        from rootstar.methods.calibration import calibrated

        return calibrated
    return _METHODS[name]


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """What it keeps depends on the estimate and the interest alone, so no answer depends on an earlier question."""

    fitted: Estimate
    interest: Interest

    def __post_init__(self) -> None:
        fitted, model = self.fitted, self.fitted.model
        with quietly():
            suited = model.suited_to(lambda theta: self.interest.core(theta)[1], fitted.best.theta[0])
            if suited is not model:
                # A plan's estimate is its stated truth.
                is_planned = np.isinf(fitted.best.loglik[0])
                object.__setattr__(self, "fitted", Estimate(suited, fitted.best) if is_planned else estimate(suited))

    @property
    def name(self) -> str:
        return self.interest.name

    @functools.cached_property
    def _surveyed(self) -> Profile:
        profile = Profile(self.fitted, self.interest)
        with quietly():
            return answer(profile, Profile.survey)[1] if profile.is_surveyed else profile

    def profile(self) -> Profile:
        """At the highest mode that is known, for a result that goes on making constrained fits after it is returned."""
        return self._surveyed.for_new_question()

    def answer(self, question: Callable[[Profile], T]) -> T:
        """Asked again from any higher mode that it comes upon."""
        with quietly():
            return answer(self._surveyed, question)[0]

    @functools.cached_property
    def _estimate_and_error(self) -> tuple[float | None, float | None]:
        return self.answer(estimate_and_error)

    def estimate_and_error(self) -> tuple[float | None, float | None]:
        return self._estimate_and_error

    @functools.cached_property
    def _median_unbiased(self) -> float | None:
        if (value := self.estimate_and_error()[0]) is None or np.isinf(value):
            return value
        return self.answer(lambda profile: limits.median(profile, default.auto))

    def median_unbiased(self) -> float | None:
        """None where the data do not determine the interest."""
        return self._median_unbiased

    def for_study(self) -> Subject:
        """What to simulate from. With many small strata it is the fit given their totals, which new data keep.

        The ordinary fit is then inflated, and data drawn from it would not be like the ones in hand.
        """
        with quietly():
            profile = self.profile()
            strata, reduced = strata_beside(profile), profile.derived(given_strata)
            if strata is None or reduced is None or np.isinf(self.fitted.best.loglik[0]):
                return self
            best = self.fitted.best.take(np.zeros(1, int))
            best.theta += (reduced.estimate.best.theta - best.theta @ strata.matrix.T) @ np.linalg.pinv(strata.matrix).T
            best.loglik[:], best.status[:] = np.inf, reduced.estimate.best.status
        return Subject(Estimate(strata.given_totals(), best), self.interest)

    def null_hypothesis(self) -> tuple[float, str] | None:
        interest = self.interest
        if interest.null is None:
            return None
        return float(interest.value_at(interest.null)), "greater" if interest.null == interest.low else "two-sided"

    def interval(
        self, level: float = 0.95, method: str = "auto", side: str = "both", continuity: bool = False
    ) -> ConfidenceSet:
        tail = {"lower": 1, "upper": -1}.get(str(side), 0)
        return self._scored(functools.partial(limits.confidence_set, level=level, side=side), method, continuity, tail)

    def test(
        self, value: float, method: str = "auto", alternative: str = "two-sided", continuity: bool = False
    ) -> TestResult:
        tail = {"greater": 1, "less": -1}.get(str(alternative), 0)
        question = functools.partial(limits.test, value=value, alternative=alternative)
        return self._scored(question, method, continuity, tail)

    def scores(self, values: Array, name: str = "auto") -> Array:
        """The normal score at each value of the interest."""
        method = method_named(name)
        return self.answer(lambda profile: limits.statistics(profile, name, method, values).values)

    def _scored(
        self, question: Callable[[Profile, str, limits.Method], Result], name: str, continuity: bool, tail: int
    ) -> Result:
        plain = method_named(name)

        def with_notes(profile: Profile) -> Result:
            method = continuity_corrected(profile, plain, tail * self.interest.scale.direction) if continuity else plain
            result: Result = question(profile, name, method)
            notes: list[str] = [*profile.model.notes, *["A continuity correction is applied."] * continuity]
            if profile.estimate is not self.fitted:
                value = digits(self.interest.value_at(profile.centre[0]))
                notes.append(f"The profile led to a higher mode than the fit's, at {value}. This answer uses it.")
            return dataclasses.replace(result, notes=(*result.notes, *notes)) if notes else result

        return self.answer(with_notes)
