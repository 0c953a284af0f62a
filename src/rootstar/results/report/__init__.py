"""The whole analysis of one interest as a self-contained HTML page."""

import importlib.metadata
import platform
from collections.abc import Callable
from typing import Any, TypeVar

import jinja2
from markupsafe import Markup

from rootstar import __version__
from rootstar.errors import FitError, NotAvailableError
from rootstar.methods.subject import Subject
from rootstar.results.comparison import Comparison
from rootstar.results.likelihoods import Likelihoods
from rootstar.results.pvalue_plots import plot_pvalues
from rootstar.results.report import prose
from rootstar.results.report.figures import drawn
from rootstar.results.sensitivity import Sensitivity
from rootstar.study.coverage import Coverage
from rootstar.text import html_table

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


def render(
    subject: Subject,
    comparison: Comparison,
    likelihoods: Likelihoods | None,
    sensitivity: Sensitivity | None,
    audit: Coverage | None,
    omissions: Omissions,
    command: str,
) -> str:
    attempt, level = omissions.attempt, comparison.intervals["auto"].level
    methods = [method for method in ("wald", "profile", "auto") if method in comparison.intervals]
    paragraph, references = prose.methods(comparison, audit, sensitivity, __version__)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    return environment.get_template("page.html").render(
        table=lambda result: Markup(html_table(result.cells)),
        comparison=comparison,
        answer=prose.answer(comparison),
        pvalue_figure=attempt("The p-value function", drawn, lambda ax: plot_pvalues(subject, methods, level, ax)),
        likelihoods=likelihoods and attempt("The table of likelihoods", likelihoods.fields) and likelihoods,
        likelihood_figure=likelihoods and attempt("The plot of likelihoods", drawn, likelihoods.plot),
        sensitivity=sensitivity,
        forest_figure=sensitivity and attempt("The plot of priors", drawn, sensitivity.plot),
        audit=audit,
        notes=[*comparison.notes, *map(prose.for_readers, comparison.unavailable.values())],
        omissions=omissions,
        paragraph=paragraph,
        references=references,
        command=command,
        versions=_versions(),
    )


def _versions() -> str:
    libraries = [f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "scipy", "symengine")]
    return ", ".join([f"rootstar {__version__}", f"Python {platform.python_version()}", *libraries])
