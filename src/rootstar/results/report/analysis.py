"""What a report holds. A part is None where it has no answer, or was not asked for."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rootstar.methods.subject import Subject
from rootstar.results.checks import Checks
from rootstar.results.comparison import Comparison
from rootstar.results.likelihoods import Likelihoods
from rootstar.results.sensitivity import Sensitivity
from rootstar.results.summary import Summary
from rootstar.study.coverage import Coverage


class Answer(NamedTuple):
    subject: Subject
    comparison: Comparison
    likelihoods: Likelihoods | None
    sensitivity: Sensitivity | None
    audit: Coverage | None


class Analysis(NamedTuple):
    formula: str
    model: str
    sample: str
    is_discrete: bool
    answers: Sequence[Answer]
    draw: Callable[..., str]
    """Plots the data with the fit on an `ax`, and returns a caption."""
    summary: Summary | None
    anova: Any
    checks: Checks | None
    misfit: str
    notes: Sequence[str]
