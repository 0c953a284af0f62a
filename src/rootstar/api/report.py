"""The parts of a report, each computed once."""

from typing import Any

from rootstar.api import bayesian
from rootstar.api.auditing import coverage
from rootstar.api.likelihoods import likelihood
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.formula.design import Design
from rootstar.methods.subject import Subject
from rootstar.results.comparison import Comparison
from rootstar.results.likelihoods import Likelihoods
from rootstar.results.report import Omissions, render
from rootstar.results.sensitivity import Sensitivity

# A model that takes longer than this for one evaluation gets fewer priors and replicates by default.
_COSTLY = 2e-5
_METHODS = ("wald", "profile", "auto")


def is_costly(subject: Subject) -> bool:
    return subject.fitted.model.numerics.cost > _COSTLY


def report(
    subject: Subject,
    design: Design | None,
    comparison: Comparison,
    priors: Any,
    replicates: int | None,
    rng: Any,
    command: str,
) -> str:
    omissions, level = Omissions(), comparison.intervals["auto"].level
    kinds = ("profile", "modified") if is_costly(subject) else ("profile", "modified", "cox_reid")
    tried = {kind: omissions.attempt(f"The {kind} likelihood", _curve, subject, design, kind) for kind in kinds}
    curves = {kind: curve for kind, curve in tried.items() if curve is not None}

    value = comparison.tests["auto"].value if "auto" in comparison.tests else None
    sensitivity = _sensitivity(subject, design, bayesian.named_priors(subject, design, priors), level, value, omissions)

    options = {"replicates": (400 if is_costly(subject) else 2_000) if replicates is None else replicates, "rng": rng}
    audit = None
    if sensitivity is not None:
        audited = {f"prior: {name}": prior for name, prior in sensitivity.priors.items()}
        audit = omissions.attempt("The priors' coverage", coverage, subject, _METHODS, audited, level=level, **options)
    audit = audit or omissions.attempt("The coverage study", coverage, subject, _METHODS, {}, level=level, **options)
    likelihoods = Likelihoods(curves, level) if curves else None
    return render(subject, comparison, likelihoods, sensitivity, audit, omissions, command)


def _curve(subject: Subject, design: Design | None, kind: str) -> LikelihoodCurve:
    """One that can be drawn."""
    curve = likelihood(subject, design, kind, None, None)
    curve.table()
    return curve


def _sensitivity(
    subject: Subject, design: Design | None, priors: dict[Any, Any], level: float, value: Any, omissions: Omissions
) -> Sensitivity | None:
    """Of the priors that have a posterior."""

    def omit(name: Any, error: Exception) -> None:
        omissions.add(f"The prior “{name}”", error)

    table = omissions.attempt(
        "The table of priors", bayesian.sensitivity, subject, design, priors, level, value, omit=omit
    )
    return table if table and table.posteriors else None
