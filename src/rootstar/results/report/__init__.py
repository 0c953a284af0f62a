"""The whole analysis of one interest as a self-contained HTML page."""

from __future__ import annotations

import importlib.metadata
import platform
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from rootstar import __version__
from rootstar.errors import FitError, NotAvailableError
from rootstar.results.report import figures, prose
from rootstar.text import html_table

if TYPE_CHECKING:
    from rootstar.api.inference import Inference

# A model that takes longer than this for one evaluation gets fewer priors and replicates by default.
_COSTLY = 2e-5


def render(
    inference: Inference, priors: Any, level: float, value: float | None, replicates: int | None, rng: Any, command: str
) -> str:
    omissions: list[str] = []

    def attempt(what: str, job: Callable[[], Any]) -> Any:
        """A part that has no answer is left out, and the page says why."""
        try:
            return job()
        except (FitError, NotAvailableError) as error:
            omissions.append(f"{what} is left out. {prose.for_readers(error)}")
            return None

    is_costly = inference.fit.estimate.model.numerics.cost > _COSTLY
    replicates = (400 if is_costly else 2_000) if replicates is None else replicates
    comparison = inference.compare(level=level, value=value)
    kinds = ("profile", "modified") if is_costly else ("profile", "modified", "cox_reid")
    curves = {kind: attempt(f"The {kind} likelihood", lambda kind=kind: _usable(inference, kind)) for kind in kinds}  # type: ignore[misc]
    curves = {kind: curve for kind, curve in curves.items() if curve is not None}
    likelihoods = inference.likelihoods(curves, level) if curves else None

    named = inference._named(priors or (("flat",) if is_costly else ("flat", "jeffreys", "matching")))
    named = {
        name: prior
        for name, prior in named.items()
        if attempt(f"The prior “{name}”", lambda prior=prior: inference.posterior(prior)) is not None  # type: ignore[misc]
    }
    audit = attempt("The coverage study", lambda: inference.coverage(replicates=replicates, level=level, rng=rng))
    tested = comparison.tests["auto"].value if "auto" in comparison.tests else None
    sensitivity = None
    if named and audit:
        options = {"coverage": True, "replicates": replicates, "rng": rng}
        sensitivity = attempt("The priors' coverage", lambda: inference.sensitivity(named, level, tested, **options))
    if named and sensitivity is None:
        sensitivity = attempt("The table of priors", lambda: inference.sensitivity(named, level, tested))

    paragraph, references = prose.methods(inference, comparison, audit, sensitivity)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    return environment.get_template("page.html").render(
        table=lambda result: Markup(html_table(result.cells)),
        comparison=comparison,
        answer=prose.answer(comparison),
        pvalue_figure=attempt("The p-value function", lambda: figures.pvalues(inference, comparison)),
        likelihoods=likelihoods and attempt("The table of likelihoods", lambda: likelihoods.cells and likelihoods),
        likelihood_figure=likelihoods and attempt("The plot of likelihoods", lambda: figures.drawn(likelihoods.plot)),
        sensitivity=sensitivity,
        forest_figure=sensitivity and attempt("The plot of priors", lambda: figures.drawn(sensitivity.plot)),
        audit=audit,
        notes=[*comparison.notes, *map(prose.for_readers, comparison.unavailable.values())],
        omissions=omissions,
        paragraph=paragraph,
        references=references,
        command=command,
        versions=_versions(),
    )


def _usable(inference: Inference, kind: str) -> Any:
    curve = inference.likelihood(kind)
    curve.table()
    return curve


def _versions() -> str:
    libraries = [f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "scipy", "formulaic", "symengine")]
    return ", ".join([f"rootstar {__version__}", f"Python {platform.python_version()}", *libraries])
