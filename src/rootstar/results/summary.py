"""Limits and p-values for several interests of one fit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rootstar.curve.results import ConfidenceSet
from rootstar.errors import FitError, NotAvailableError
from rootstar.methods.subject import Subject
from rootstar.text import Field, Tabular, pvalue_text


class SummaryRow(NamedTuple):
    """An entry is None where it has no meaning, as a test that a scale is 0 has none."""

    estimate: float | None
    standard_error: float | None
    limits: ConfidenceSet
    pvalue: float | None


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
    """A row for each parameter. `pvalue` is for a value of 0, and is empty where 0 is impossible."""

    title: str
    level: float
    rows: dict[str, SummaryRow]
    notes: tuple[str, ...]

    def fields(self) -> list[Field]:
        rows = self.rows.values()
        return [
            Field("parameter", list(self.rows), ""),
            Field("estimate", [row.estimate for row in rows], "estimate"),
            Field("standard_error", [row.standard_error for row in rows], "std. error"),
            *limit_fields([row.limits for row in rows], f"{100 * self.level:g}% limits"),
            Field("pvalue", [row.pvalue for row in rows], "p-value", pvalue_text),
            Field("method", [row.limits.method for row in rows], "method", is_left=True),
        ]

    def as_dict(self) -> dict[str, Any]:
        parameters = {record.pop("parameter"): record for record in self.records()}
        return {"level": self.level, "parameters": parameters, "notes": self.notes}


def _pvalue(subject: Subject, method: str) -> float | None:
    hypothesis = subject.null_hypothesis()
    if hypothesis is None or hypothesis[0] != 0:
        return None
    try:
        return subject.test(0, method, hypothesis[1]).pvalue
    except (FitError, NotAvailableError):
        return None


def summarise(
    subjects: Iterable[Subject], title: str, notes: Sequence[str], level: float, method: str, with_tests: bool
) -> Summary:
    rows = {}
    for subject in subjects:
        limits, pvalue = subject.interval(level, method), _pvalue(subject, method) if with_tests else None
        rows[subject.name] = SummaryRow(*subject.estimate_and_error(), limits, pvalue)
    notes = [*notes, *(note for row in rows.values() for note in row.limits.notes)]
    return Summary(title, level, rows, tuple(dict.fromkeys(notes)))
