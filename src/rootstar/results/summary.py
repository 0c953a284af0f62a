"""Limits and p-values for several interests of one fit."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rootstar.curve.results import ConfidenceSet
from rootstar.errors import FitError, NotAvailableError, check_level
from rootstar.methods.subject import Subject
from rootstar.numerics import quietly
from rootstar.text import Field, Tabular, pvalue_text


class SummaryRow(NamedTuple):
    """An entry is None where it has no meaning, as a test that a scale is 0 has none."""

    estimate: float | None
    standard_error: float | None
    limits: ConfidenceSet
    pvalue: float | None
    median_unbiased: float | None = None


def limit_fields(sets: Sequence[ConfidenceSet], heading: str) -> list[Field]:
    """A set is printed whole. A data frame holds its hull, and JSON its pieces as well."""
    return [
        Field(None, [limits.text for limits in sets], heading),
        Field("lower", [limits.lower for limits in sets]),
        Field("upper", [limits.upper for limits in sets]),
        Field("pieces", [limits.pieces for limits in sets], is_nested=True),
        Field("notes", [limits.notes for limits in sets], is_nested=True),
    ]


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    """A row for each interest. `pvalue` is for its value of no effect, and is empty where it has none."""

    title: str
    level: float
    rows: dict[str, SummaryRow]
    notes: tuple[str, ...]
    label: str = "parameter"
    """What the rows are."""
    misfit: Callable[[], str] = dataclasses.field(default=str, compare=False)
    """It is asked only when the summary is read, so that taking its table costs nothing more."""

    @property
    def verdict(self) -> str:
        return warning(self.misfit())

    def fields(self) -> list[Field]:
        rows = self.rows.values()
        medians = [row.median_unbiased for row in rows]
        return [
            Field(self.label, list(self.rows), ""),
            Field("estimate", [row.estimate for row in rows], "estimate"),
            *[Field("median_unbiased", medians, "median-unbiased")] * any(value is not None for value in medians),
            Field("standard_error", [row.standard_error for row in rows], "std. error"),
            *limit_fields([row.limits for row in rows], f"{100 * self.level:g}% limits"),
            Field("pvalue", [row.pvalue for row in rows], "p-value", pvalue_text),
            Field("method", [row.limits.method for row in rows], "method", is_left=True),
        ]

    def as_dict(self) -> dict[str, Any]:
        parameters = {record.pop(self.label): record for record in self.records()}
        failure = {"model_fails": bool(self.verdict)} | ({"verdict": self.verdict} if self.verdict else {})
        return {"level": self.level, f"{self.label}s": parameters, **failure, "notes": self.notes}


def warning(misfit: str) -> str:
    return misfit and f"Do not rely on these limits. {misfit}"


def median_of(subject: Subject) -> float | None:
    """The median-unbiased estimate, which a table can do without."""
    try:
        return subject.median_unbiased()
    except (FitError, NotAvailableError):
        return None


def _pvalue(subject: Subject, method: str) -> float | None:
    if (hypothesis := subject.null_hypothesis()) is None:
        return None
    try:
        return subject.test(hypothesis[0], method, hypothesis[1]).pvalue
    except (FitError, NotAvailableError):
        return None


def summarise(
    subjects: Sequence[Subject],
    title: str,
    notes: Sequence[str],
    level: float,
    method: str,
    label: str = "parameter",
    *,
    simultaneous: bool = False,
    with_tests: bool = True,
    with_medians: bool = False,
) -> Summary:
    check_level(level)
    largest, single, rows = None, level, {}
    if simultaneous and len(subjects) > 1:
        from rootstar.methods.joint_limits import largest_of

        with quietly():
            single = (largest := largest_of(subjects, method)).single_level(level)
        alone = f"Alone, each misses {100 * (1 - single):.3g}%."
        notes = [*notes, f"Limits and p-values hold for all {len(subjects)} rows at once. {alone}"]
    for subject in subjects:
        limits, pvalue = subject.interval(single, method), _pvalue(subject, method) if with_tests else None
        if largest is not None:
            limits, pvalue = dataclasses.replace(limits, level=level), pvalue and largest.adjusted(pvalue)
        median = median_of(subject) if with_medians else None
        rows[subject.name] = SummaryRow(*subject.estimate_and_error(), limits, pvalue, median)
    notes = [*notes, *(note for row in rows.values() for note in row.limits.notes)]
    return Summary(title, level, rows, tuple(dict.fromkeys(notes)), label)
