"""The estimate, limits and tests of one function of the parameters."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rootstar.curve import limits
from rootstar.curve.estimates import estimate_and_error
from rootstar.curve.point import Point
from rootstar.curve.results import ConfidenceSet, TestResult
from rootstar.errors import NotAvailableError, check_choice
from rootstar.interest.base import Interest
from rootstar.methods import default, named
from rootstar.methods.continuity import continuity_corrected
from rootstar.numerics import quietly
from rootstar.optimum.estimate import with_mode
from rootstar.optimum.profile import Profile
from rootstar.results.comparison import Comparison, compare
from rootstar.text import Readable, bullets, digits

if TYPE_CHECKING:
    import pandas as pd

    from rootstar.api.fit import Fit

METHODS: dict[str, limits.Method] = {
    "auto": default.auto,
    "wald": named.wald,
    "profile": named.profile,
    "rstar": named.rstar,
    "lugannani_rice": named.lugannani_rice,
}
_MOST_REFITS = 4
Result = TypeVar("Result", ConfidenceSet, TestResult)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Frequentist(Readable):
    """The part of `Inference` that the others build on."""

    fit: Fit
    interest: Interest
    asked: str = "interest"
    """How the interest was written, for a report."""

    @property
    def name(self) -> str:
        return self.interest.name

    def profile(self) -> Profile:
        """A new workspace of constrained fits, so that no answer depends on what was asked before it."""
        return Profile(self.fit.estimate, self.interest)

    @functools.cached_property
    def _estimate_and_error(self) -> tuple[float | None, float | None]:
        with quietly():
            return estimate_and_error(self.profile())

    def estimate_and_error(self) -> tuple[float | None, float | None]:
        """The estimate and its standard error, each None if it does not exist."""
        return self._estimate_and_error

    @property
    def estimate(self) -> float:
        """The maximum likelihood estimate, which is infinite under separation."""
        if (value := self._estimate_and_error[0]) is None:
            raise NotAvailableError(
                f"{self.name} has no estimate: a whole range of values fits the data equally well (separation). "
                "Use interval() for the values that the data allow."
            )
        return value

    @property
    def standard_error(self) -> float:
        """By the delta method, from the observed information. It is infinite where the estimate is."""
        error = self._estimate_and_error[1]
        return np.inf if error is None else error

    def interval(
        self, level: float = 0.95, method: str = "auto", side: str = "both", *, continuity: bool = False
    ) -> ConfidenceSet:
        """The confidence set.

        Args:
            level: The coverage. Two-sided limits leave half the rest in each tail.
            method: `"auto"`, `"wald"`, `"profile"`, `"rstar"`, `"lugannani_rice"` or `"calibrated"`.
            side: `"both"`, or `"lower"` or `"upper"` for one limit.
            continuity: For counts, approximate the exact conservative limits instead of the mid-p ones.
        """
        tail = {"lower": 1, "upper": -1}.get(str(side), 0)
        return self._answer(functools.partial(limits.confidence_set, level=level, side=side), method, continuity, tail)

    def test(
        self, value: float, method: str = "auto", alternative: str = "two-sided", *, continuity: bool = False
    ) -> TestResult:
        """Test that the interest equals `value`. `"greater"` is the alternative that the true value exceeds it."""
        tail = {"greater": 1, "less": -1}.get(str(alternative), 0)
        question = functools.partial(limits.test, value=value, alternative=alternative)
        return self._answer(question, method, continuity, tail)

    def null_hypothesis(self) -> tuple[float, str] | None:
        """The value that means no effect, where there is an evident one, and the alternative to test it against.

        It is 0 for a coefficient, a contrast or a variance, and 1 for the exponential of a coefficient.
        """
        interest = self.interest
        if interest.null is None:
            return None
        return float(interest.value_at(interest.null)), "greater" if interest.null == interest.low else "two-sided"

    def compare(
        self,
        methods: Sequence[str] = ("wald", "profile", "rstar"),
        level: float = 0.95,
        side: str = "both",
        value: float | None = None,
        *,
        continuity: bool = False,
    ) -> Comparison:
        """Several methods beside the default, with tests of `value` and a sentence on which limits to report."""
        return compare(self, [methods] if isinstance(methods, str) else methods, level, side, value, continuity)

    def _method(self, name: str) -> limits.Method:
        check_choice("method", name, [*METHODS, "calibrated"])
        if name == "calibrated":
            from rootstar.methods.calibration import calibrated

            return calibrated
        return METHODS[name]

    def _answer(
        self, question: Callable[[Profile, str, limits.Method], Result], name: str, continuity: bool, tail: int
    ) -> Result:
        profile, method = self.profile(), self._method(name)
        notes: list[str] = []
        with quietly():
            if continuity:
                method = continuity_corrected(profile, method, tail * self.interest.scale.direction)
                notes.append("A continuity correction is applied.")
            for refits in range(_MOST_REFITS + 1):
                try:
                    result: Result = question(profile, name, method)
                    if "higher mode" in profile.cache:
                        raise limits.HigherModeError(profile.cache["higher mode"])
                    break
                except limits.HigherModeError as higher:
                    if refits == _MOST_REFITS:
                        raise
                    profile = Profile(with_mode(profile.estimate, higher.theta), self.interest)
                    profile.model.check(profile.estimate.best.theta[0])
            if refits:
                value = digits(self.interest.value_at(profile.centre[0]))
                notes.append(f"The profile led to a higher mode than the fit's, at {value}. This answer uses it.")
        return dataclasses.replace(result, notes=(*result.notes, *notes)) if notes else result

    def pvalue_function(self, values: Any, method: str = "auto") -> pd.DataFrame:
        """For each value, the `statistic` and the `pvalue` against "less", which falls from 1 to 0."""
        import pandas as pd
        from scipy.special import ndtr

        values = np.asarray(values, dtype=float).ravel()
        with quietly():
            scores = limits.statistics(self.profile(), method, self._method(method), values).values
        return pd.DataFrame({"value": values, "statistic": scores, "pvalue": ndtr(scores)})

    def plot(self, methods: Sequence[str] = ("wald", "profile", "auto"), level: float = 0.95, ax: Any = None) -> Any:
        """Draw each method's two-sided p-value against the value tested. Returns the matplotlib Axes."""
        from rootstar.results.pvalue_plots import pvalue_functions

        with quietly():
            return pvalue_functions(self.profile(), {name: self._method(name) for name in methods}, level, ax)

    def adjustments(self, values: Any) -> pd.DataFrame:
        """For each value, `r`, `q` and `rstar`, and the `nuisance` and `information` parts of r* - r."""
        import pandas as pd

        values = np.asarray(values, dtype=float).ravel()
        with quietly():
            rstar = limits.statistics(self.profile(), "rstar", named.rstar, values).values
            point, sign = (
                Point(self.profile(), limits.positions_of(self.interest, values)),
                self.interest.scale.direction,
            )
            root, nuisance = sign * point.root, sign * point.nuisance_part
            q = root * np.exp(root * (rstar - root))
        parts = {"r": root, "q": q, "rstar": rstar, "nuisance": nuisance, "information": rstar - root - nuisance}
        return pd.DataFrame({"value": values, **parts})

    def __str__(self) -> str:
        estimate, error = self._estimate_and_error
        value = "not determined" if estimate is None else digits(estimate)
        spread = "" if error is None else f" (standard error {digits(error)})"
        return f"{self.name}: {value}{spread}{bullets(self.fit.notes)}\n{self.interval()}"
