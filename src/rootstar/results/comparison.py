"""The methods side by side, with a sentence on which to report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rootstar.curve.results import ConfidenceSet, TestResult
from rootstar.errors import FitError, NotAvailableError
from rootstar.methods.subject import Subject
from rootstar.results.summary import limit_fields, median_of, warning
from rootstar.text import Field, Tabular, digits

_TITLES = {"wald": "Wald", "profile": "profile", "rstar": "r*", "lugannani_rice": "Lugannani-Rice"}


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """Its table has a row for each method that has an answer."""

    name: str
    model: str
    estimate: float | None
    standard_error: float | None
    intervals: dict[str, ConfidenceSet]
    """By method. `"auto"` is always among them."""
    tests: dict[str, TestResult]
    unavailable: dict[str, str]
    """Why each of the other methods has no answer."""
    fit_notes: tuple[str, ...]
    median_unbiased: float | None
    corrected: tuple[str, ...]
    """The methods that have a continuity correction."""
    misfit: str = ""
    """What is clearly wrong with the model, if anything."""

    @property
    def title(self) -> str:
        value = "not determined" if self.estimate is None else digits(self.estimate)
        error = "" if self.standard_error is None else f" (standard error {digits(self.standard_error)})"
        return f"{self.model}\n{self.name}: {value}{error}"

    def _used(self, method: str) -> str:
        used, test = self.intervals[method].method, self.tests.get(method)
        tested = f"; p-value by {test.method}" if test and test.method not in used.split(" and ") else ""
        return used + " with continuity" * (method in self.corrected) + tested

    def _label(self, method: str) -> str:
        return (
            f"auto ({self._used(method)})"
            if method == "auto"
            else method + " with continuity" * (method in self.corrected)
        )

    def fields(self) -> list[Field]:
        sets, tests = list(self.intervals.values()), [self.tests.get(method) for method in self.intervals]
        fields = [
            Field("method", list(self.intervals)),
            Field(None, list(map(self._label, self.intervals)), "method"),
            Field("estimate", [self.estimate] * len(sets)),
            Field("median_unbiased", [self.median_unbiased] * len(sets)),
            *limit_fields(sets, self.intervals["auto"].heading),
            Field("used", list(map(self._used, self.intervals))),
        ]
        if self.tests:
            heading = f"p-value for {next(iter(self.tests.values())).value:g}"
            fields.append(Field("pvalue", [test and test.pvalue for test in tests]))
            fields.append(Field(None, [test and test.pvalue_text for test in tests], heading))
        return fields

    @property
    def cells(self) -> list[list[str]]:
        cells = super().cells
        return cells + [[method, "not available", "-"][: len(cells[0])] for method in self.unavailable]

    @property
    def verdict(self) -> str:
        """Which limits and estimate to report, and whether the first-order limits would have misled."""
        if self.misfit:
            return warning(self.misfit)
        median = self.median_unbiased
        return self._on_limits + (
            "" if median is None else f" Report {digits(median)} as the median-unbiased estimate."
        )

    @property
    def _on_limits(self) -> str:
        best = self.intervals["auto"]
        sentence = f"Report {best.text} as the {best.heading} for {self.name}"
        if "auto" not in self.tests:
            return f"{sentence}."
        value = self.tests["auto"].value
        verb, opposite = ("include", "exclude") if value in best else ("exclude", "include")
        sentence += f". They {verb} {value:g}"
        others = [_TITLES[m] for m in ("wald", "profile") if (value in self.intervals.get(m, best)) != (value in best)]
        # Where the default had to fall back on the likelihood ratio, it has no claim to be the more accurate.
        rank = "" if "profile" in best.method else "less accurate "
        return f"{sentence}; the {rank}{' and '.join(others)} limits {opposite} it." if others else f"{sentence}."

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.fit_notes, *self.intervals["auto"].notes]))

    def as_dict(self) -> dict[str, Any]:
        tests = {"tested_value": self.tests["auto"].value} if "auto" in self.tests else {}
        pvalues = {method: {"pvalue": test.pvalue, "pvalue_method": test.method} for method, test in self.tests.items()}
        return {
            "interest": self.name,
            "estimate": self.estimate,
            "median_unbiased": self.median_unbiased,
            "standard_error": self.standard_error,
            "level": self.intervals["auto"].level,
            **tests,
            "intervals": {name: limits.as_dict() | pvalues.get(name, {}) for name, limits in self.intervals.items()},
            "unavailable": self.unavailable,
            "model_fails": bool(self.misfit),
            "verdict": self.verdict,
            "notes": self.notes,
        }


def compare(
    subject: Subject,
    title: str,
    notes: tuple[str, ...],
    methods: Sequence[str],
    level: float,
    side: str,
    value: float | None,
    continuity: bool,
    misfit: str = "",
) -> Comparison:
    intervals, tests, unavailable = {}, {}, {}
    alternative = {"lower": "greater", "upper": "less"}.get(str(side), "two-sided")
    if value is None and (natural := subject.null_hypothesis()):
        value, alternative = natural if side == "both" else (natural[0], alternative)
    methods = list(dict.fromkeys([*methods, "auto"]))
    corrected = tuple(method for method in methods if continuity and method not in ("wald", "profile"))
    for method in methods:
        try:
            intervals[method] = subject.interval(level, method, side, continuity=method in corrected)
            if value is not None:
                tests[method] = subject.test(value, method, alternative, continuity=method in corrected)
        except (NotAvailableError, FitError) as error:
            if method not in intervals:
                if method == "auto":
                    raise
                unavailable[method] = str(error)
    return Comparison(
        subject.name,
        title,
        *subject.estimate_and_error(),
        intervals,
        tests,
        unavailable,
        notes,
        median_of(subject),
        corrected,
        misfit,
    )
