"""The parts of a report, each computed once."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rootstar.api import bayesian
from rootstar.api.auditing import coverage, replicate_count, seed_from
from rootstar.api.fit import Fit
from rootstar.api.picture import picture
from rootstar.api.tables import each_named
from rootstar.checks.layout import Layout
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.data.files import write_text
from rootstar.errors import NotAvailableError, check_level
from rootstar.model.parameters import Role
from rootstar.numerics import quietly
from rootstar.results.likelihoods import Likelihoods
from rootstar.results.report import Analysis, Answer, Omissions, render
from rootstar.results.report.sample import sample_text
from rootstar.results.sensitivity import Sensitivity
from rootstar.text import call_text

if TYPE_CHECKING:
    from rootstar.api.inference import Fitted, Inference

# By the seconds that one evaluation of the model takes.
_COSTLY = 2e-5
_REPLICATES = {_COSTLY: 2_000, 2e-3: 400}
_METHODS = ("wald", "profile", "auto")
_MOST_UNASKED = 6


class Request(NamedTuple):
    priors: Any
    level: float
    value: float | None
    replicates: int | None
    rng: Any
    units: str | None = None


def asked_of(fit: Fit, interests: Any) -> list[Inference]:
    """By default the first few coefficients, or parameters if there are none."""
    if interests is not None:
        return each_named(interests, fit.infer)
    names = [name for name in fit.model.parameters.with_role(Role.COEFFICIENT) if name in fit.params]
    return [fit.infer(name) for name in (names or list(fit.params))[:_MOST_UNASKED]]


def write_report(
    fit: Fitted,
    asked: Sequence[Inference],
    path: str | os.PathLike[str],
    request: Request,
    command: str | None,
    is_whole: bool = False,
) -> None:
    """`is_whole` says that the interests are the default ones."""
    if not isinstance(fit, Fit):
        raise NotAvailableError(
            "A report needs the model and its data, and draws carry neither. Print compare() instead."
        )
    check_level(request.level)
    seed_from(request.rng)
    if request.replicates is not None:
        replicate_count(request.replicates)
    fit, omissions = fit.source or fit, Omissions()
    attempt, level = omissions.attempt, request.level
    answer = functools.partial(_answer, request=request, is_alone=len(asked) == 1, omissions=omissions)
    # An interest that was not asked for does not stop the page, unless none has an answer.
    tried = (attempt(each.name, answer, each) for each in asked) if is_whole else ()
    answers = [each for each in tried if each] or list(map(answer, asked))
    has_terms = fit.design is not None and any(len(term.columns) > 1 for term in fit.design.terms)
    analysis = Analysis(
        formula=fit.design.formula if fit.design else "",
        model=fit.model.description,
        sample=_sample(fit, request.units),
        answers=answers,
        is_discrete=fit.model.is_discrete,
        draw=lambda ax: picture(fit, None, level, "auto", None, ax)[1],
        summary=attempt("The table of parameters", fit.summary, level),
        anova=attempt("The table of terms", fit.anova) if has_terms else None,
        checks=attempt("The table of checks", fit.check, None, request.rng),
        misfit=fit.misfit,
        notes=fit.notes,
    )
    write_text(path, render(analysis, omissions, command or _command(fit, () if is_whole else asked, path, request)))


def _command(fit: Fit, asked: Sequence[Inference], path: str | os.PathLike[str], request: Request) -> str:
    call = call_text("report", Path(path).name, **request._asdict())
    if not asked:
        return f"fit = {fit.call}\nfit.{call}"
    entries = "".join(f"    {each.name!r}: {each.asked.removesuffix(f', name={each.name!r}')},\n" for each in asked)
    return f"fit = {fit.call}\ninterests = {{\n{entries}}}\nfit.{call[:-1]}, interests=interests)"


def _sample(fit: Fit, units: str | None) -> str:
    try:
        with quietly():
            shown = Layout.of(fit.estimate, fit.design).observations.shown()
    except NotAvailableError:
        shown = None
    return sample_text(fit.design, shown, fit.nobs, units)


def _answer(inference: Inference, request: Request, is_alone: bool, omissions: Omissions) -> Answer:
    subject, level, attempt = inference.subject, request.level, omissions.attempt
    comparison = inference.compare(level=level, value=request.value)
    cost, sensitivity, audit = subject.fitted.model.numerics.cost, None, None
    kinds = ("profile", "modified", "cox_reid")[: 3 - (cost > _COSTLY)] if is_alone else ()
    curves = {kind: curve for kind in kinds if (curve := attempt(f"The {kind} likelihood", _curve, inference, kind))}
    if request.priors:
        value = comparison.tests["auto"].value if "auto" in comparison.tests else None
        sensitivity = _sensitivity(inference, request.priors, level, value, omissions)
    replicates = request.replicates or next((count for most, count in _REPLICATES.items() if cost <= most), 0)
    options = {"replicates": replicates, "rng": request.rng, "level": level}
    what = f"The coverage study of {subject.name}"
    if not replicates:
        omissions.add(what, "This model is too costly to fit hundreds of times, unless replicates= asks for that.")
    else:
        if sensitivity is not None:
            audited = {f"prior: {name}": prior for name, prior in sensitivity.priors.items()}
            audit = attempt("The priors' coverage", coverage, subject, _METHODS, audited, **options)
        audit = audit or attempt(what, coverage, subject, _METHODS, {}, **options)
    return Answer(subject, comparison, Likelihoods(curves, level) if curves else None, sensitivity, audit)


def _curve(inference: Inference, kind: str) -> LikelihoodCurve:
    """One that can be drawn."""
    curve = inference.likelihood(kind)
    curve.table()
    return curve


def _sensitivity(
    inference: Inference, priors: Any, level: float, value: Any, omissions: Omissions
) -> Sensitivity | None:
    """Of the priors that have a posterior."""

    def omit(name: Any, error: Exception) -> None:
        omissions.add(f"The prior “{name}”", error)

    asked = inference.subject, inference.fit.design, priors, level, value
    table = omissions.attempt("The table of priors", bayesian.sensitivity, *asked, omit=omit)
    return table if table and table.posteriors else None
