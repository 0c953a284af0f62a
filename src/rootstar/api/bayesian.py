"""Posteriors of an interest, and their sensitivity to the prior."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rootstar.api.auditing import coverage as audit
from rootstar.errors import InputError, check_choice, check_level
from rootstar.formula.design import Design
from rootstar.methods.subject import Subject
from rootstar.numerics import quietly
from rootstar.posterior.distributions import ByFormula
from rootstar.posterior.formula import Formula
from rootstar.posterior.solve import PosteriorSolver
from rootstar.priors.factors import for_design
from rootstar.priors.libraries import is_distribution
from rootstar.priors.named import Prior, read_prior
from rootstar.results.posterior import Posterior
from rootstar.results.sensitivity import REFERENCE, Comparer, Omit, Sensitivity, compare_priors
from rootstar.results.sweep import Sweep, sweep_priors


@functools.singledispatch
def comparer(subject: Subject, level: float, value: float | None) -> Comparer:
    """What turns priors into posteriors for this kind of subject."""
    return Comparer(subject, level, value)


def posterior(subject: Subject, design: Design | None, prior: Any, method: str = "auto") -> Posterior:
    check_choice("method", method, ("auto", "rstar"))
    prior = bound_prior(subject, design, prior)
    with quietly():
        if method == "auto":
            return comparer(subject, 0.95, None).posterior(str(prior), prior, is_alone=True)[0]
        solver = PosteriorSolver(subject.profile())
        solver.check(density := solver.bind(prior))
        formula = ByFormula(solver.profile.estimate, subject.interest, Formula(density))
        return Posterior(subject.interest, formula, prior, method)


def sensitivity(
    subject: Subject,
    design: Design | None,
    priors: Any,
    level: float,
    value: float | None,
    coverage: bool = False,
    replicates: int = 0,
    rng: Any = 0,
    skip_improper: bool = False,
    omit: Omit | None = None,
) -> Sensitivity:
    check_level(level)
    with quietly():
        result = compare_priors(
            comparer(subject, level, value), named_priors(subject, design, priors), skip_improper, omit
        )
    if not coverage:
        return result
    audited = {f"prior {index}": result.priors[name] for index, name in enumerate(result.posteriors)}
    table = audit(subject, ["auto"], audited, replicates=replicates, level=level, rng=rng).table
    rows, notes = dict(result.rows), [f"Coverage is at the fitted parameters, from {replicates:,} replicates."]
    for name, key in zip([REFERENCE, *result.posteriors], ["auto", *audited]):
        rows[name] = rows[name]._replace(coverage=float(table.loc[key, "coverage"]))
        if unanswered := table.loc[key, "unanswered"]:
            notes.append(f"The coverage of {name} leaves out {unanswered:,} replicates that have no answer.")
    return dataclasses.replace(result, rows=rows, notes=(*result.notes, *notes))


def left_out(name: Any, error: Exception) -> str:
    return f"The prior {name!r} is left out. {error}"


def sweep(
    subject: Subject,
    design: Design | None,
    prior: Callable[[float], Any],
    values: Any,
    level: float,
    value: float | None,
) -> Sweep:
    check_level(level)
    if not callable(prior):
        raise InputError('A sweep takes a function that makes a prior, as in lambda sd: {"x": stats.norm(0, sd)}.')
    label = next(iter(inspect.signature(prior).parameters), "hyperparameter")
    with quietly():
        return sweep_priors(
            comparer(subject, level, value), lambda number: bound_prior(subject, design, prior(number)), values, label
        )


def bound_prior(subject: Subject, design: Design | None, prior: Any) -> Prior:
    return read_prior(prior) if design is None else for_design(read_prior(prior), design, subject.fitted.model)


def named_priors(subject: Subject, design: Design | None, priors: Any) -> dict[Any, Prior]:
    """From a dict of them, or from a list, in which each is named for what it is."""
    if isinstance(priors, Mapping):
        if bare := [name for name, prior in priors.items() if is_distribution(prior)]:
            raise InputError(f"Give a name for each prior, as in {{'mine': {{{bare[0]!r}: distribution}}}}.")
        named = {name: bound_prior(subject, design, prior) for name, prior in priors.items()}
    else:
        named = {}
        for given in priors if isinstance(priors, list | tuple) else [priors]:
            prior = bound_prior(subject, design, given)
            named[f"{prior} ({len(named) + 1})" if str(prior) in named else str(prior)] = prior
    if not named:
        raise InputError('There are no priors. Give some, as in {"flat": "flat", "matching": "matching"}.')
    return named
