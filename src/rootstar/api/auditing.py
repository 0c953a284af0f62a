"""The coverage of an interest's limits, and the power of its test."""

import numbers
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from rootstar.curve.limits import positions_of
from rootstar.curve.results import score_range
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.methods.subject import Subject, method_named
from rootstar.numerics import quietly
from rootstar.study.audit import Audit, Procedure
from rootstar.study.coverage import Coverage
from rootstar.study.power import Power
from rootstar.study.truths import truths_along, truths_at

_MOST_CALIBRATED = 2_000
_SIDES = {"two-sided": "both", "greater": "lower", "less": "upper"}


def coverage(
    subject: Subject,
    methods: Any,
    priors: Mapping[str, Any],
    posterior_method: str = "auto",
    replicates: Any = 10_000,
    at: Any = None,
    level: float = 0.95,
    rng: Any = 0,
    executor: Executor | None = None,
    values: Any = None,
    side: str = "both",
    exact: bool = True,
    tested: float | None = None,
) -> Coverage:
    """As `Inference.coverage`, once the priors have been read."""
    score_range(level, side)
    names, count = method_names(methods), replicate_count(replicates)
    if at is not None and values is not None:
        raise InputError("Give at= (the true parameters) or values= (true values of the interest), not both.")
    check_study([*names, *priors], count, executor)
    procedures, seed = _procedures(names, priors, posterior_method), seed_from(rng)
    subject = subject.for_study()
    audit = Audit(subject.fitted.model, subject.interest, procedures, level, side, count, seed, exact, tested)
    truths = subject.answer(lambda profile: truths_at(profile, at) if values is None else truths_along(profile, values))
    with quietly():
        return audit.run(truths, executor)


def power(subject: Subject, value: float | None, methods: Any, alternative: str | None, **options: Any) -> Power:
    """As `Inference.power`."""
    null, usual = subject.null_hypothesis() or (None, "two-sided")
    if value is None and (value := null) is None:
        raise InputError(f"{subject.name} has no evident value of no effect. Give the value to test, as in power(0).")
    if np.ndim(value):
        raise InputError("power takes the one value that is tested. For a grid of true values, use at= or values=.")
    alternative = alternative or (usual if value == null else "two-sided")
    check_choice("alternative", alternative, _SIDES)
    tested = float(positions_of(subject.interest, value)[0])
    study = coverage(subject, methods, {}, side=_SIDES[alternative], tested=tested, **options)
    against = "" if alternative == "two-sided" else f" against {alternative} values"
    return Power.of(study, "power", f"{subject.name} = {value:g}{against}", has_truth=True)


def method_names(methods: Any) -> list[str]:
    return [] if methods is None else [methods] if isinstance(methods, str) else list(methods)


def check_study(names: Sequence[str], replicates: int, executor: Executor | None) -> None:
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor= takes a concurrent.futures executor, not {executor!r}.")
    if not names:
        raise InputError("There is nothing to audit. Give at least one method or prior.")
    if "calibrated" in names and replicates > _MOST_CALIBRATED:
        raise NotAvailableError(
            'The method "calibrated" simulates tens of thousands of data sets for each replicate. '
            f"To audit it, ask for at most replicates={_MOST_CALIBRATED:,}."
        )


def _procedures(names: list[str], priors: Mapping[str, Any], posterior_method: str) -> dict[str, Procedure]:
    check_choice("posterior_method", posterior_method, ("auto", "rstar"))
    methods = [method_named(name) for name in names]
    procedures = {name: Procedure(method, name, float(name == "calibrated")) for name, method in zip(names, methods)}
    if shared := [name for name in priors if name in procedures]:
        raise InputError(f"{listed(shared)} names both a method and a prior. Call the prior something else.")
    if priors:
        from rootstar.study.posteriors import prior_procedure

        procedures |= {name: prior_procedure(prior, posterior_method) for name, prior in priors.items()}
    return procedures


def replicate_count(replicates: Any) -> int:
    if not (isinstance(replicates, numbers.Real) and float(replicates) >= 1 and float(replicates).is_integer()):
        raise InputError(f"replicates must be a whole number, 1 or more, not {replicates!r}.")
    return int(float(replicates))


def seed_from(rng: Any) -> int:
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError):
        raise InputError(f"rng= takes a whole number, 0 or more, or a NumPy generator, not {rng!r}.") from None
