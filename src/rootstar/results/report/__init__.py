"""A whole analysis as a self-contained HTML page."""

import functools
import importlib.metadata
import platform
from collections.abc import Callable
from typing import Any, TypeVar

import jinja2
from markupsafe import Markup

from rootstar import __version__
from rootstar.errors import FitError, NotAvailableError
from rootstar.results.pvalue_plots import plot_pvalues
from rootstar.results.report import prose
from rootstar.results.report.analysis import Analysis, Answer
from rootstar.results.report.figures import drawn
from rootstar.text import html_table

__all__ = ["Analysis", "Answer", "Omissions", "render"]

T = TypeVar("T")


class Omissions(list[str]):
    """A part that has no answer is left out, and the page says why."""

    def add(self, what: str, refusal: object) -> None:
        self.append(f"{what} is left out. {prose.for_readers(refusal)}")

    def attempt(self, what: str, job: Callable[..., T], *arguments: Any, **options: Any) -> T | None:
        try:
            return job(*arguments, **options)
        except (FitError, NotAvailableError) as error:
            self.add(what, error)
            return None


def render(analysis: Analysis, omissions: Omissions, command: str) -> str:
    attempt, checks = omissions.attempt, analysis.checks
    figures = {"fit": attempt("The plot of the fit", drawn, analysis.draw, (5.6, 3.7))}
    for kind in ("normal", "fitted") if checks else ():
        figures[kind] = attempt("A plot of the residuals", drawn, functools.partial(checks.plot, kind=kind))  # type: ignore[union-attr]
    parts = [(answer, _parts(answer, omissions)) for answer in analysis.answers]
    unavailable = [text for answer in analysis.answers for text in answer.comparison.unavailable.values()]
    notes = [*analysis.notes, *(note for answer in analysis.answers for note in answer.comparison.notes)]
    paragraph, references = prose.methods(analysis, __version__)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    return environment.get_template("page.html").render(
        table=lambda result, *minor: Markup(html_table(result.cells, minor)),
        prose=prose,
        analysis=analysis,
        figures=figures,
        parts=parts,
        notes=list(dict.fromkeys([*notes, *map(prose.for_readers, unavailable), *omissions])),
        paragraph=paragraph,
        references=references,
        command=command,
        versions=_versions(),
    )


def _parts(answer: Answer, omissions: Omissions) -> dict[str, Any]:
    attempt, (subject, comparison, likelihoods, sensitivity, _) = omissions.attempt, answer
    methods = [method for method in ("wald", "profile", "auto") if method in comparison.intervals]
    pvalues = functools.partial(plot_pvalues, subject, methods, comparison.intervals["auto"].level)
    return {
        "pvalues": attempt(f"The p-value function of {subject.name}", drawn, pvalues),
        "has_likelihoods": likelihoods and attempt("The table of likelihoods", likelihoods.fields),
        "likelihoods": likelihoods and attempt("The plot of likelihoods", drawn, likelihoods.plot),
        "priors": sensitivity and attempt("The plot of priors", drawn, sensitivity.plot),
    }


def _versions() -> str:
    libraries = [f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "scipy", "symengine")]
    return ", ".join([f"rootstar {__version__}", f"Python {platform.python_version()}", *libraries])
