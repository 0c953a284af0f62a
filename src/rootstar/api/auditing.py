"""The coverage of an interest's limits."""

import numbers
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from rootstar.curve.results import score_range
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.methods.calibration import REPLICATES
from rootstar.methods.subject import Subject, method_named
from rootstar.numerics import quietly
from rootstar.study.audit import Audit, Procedure
from rootstar.study.coverage import Coverage
from rootstar.study.truths import truths_along, truths_at

_MOST_CALIBRATED = 2_000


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
) -> Coverage:
    """As `Inference.coverage`, once the priors have been read."""
    score_range(level, side)
    count, names = (
        replicate_count(replicates),
        [] if methods is None else [methods] if isinstance(methods, str) else list(methods),
    )
    if at is not None and values is not None:
        raise InputError("Give at= (the true parameters) or values= (true values of the interest), not both.")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor= takes a concurrent.futures executor, not {executor!r}.")
    procedures = _procedures(names, priors, posterior_method)
    if "calibrated" in names and count > _MOST_CALIBRATED:
        raise NotAvailableError(
            f'The method "calibrated" simulates {REPLICATES:,} data sets for each limit of each replicate. '
            f"To audit it, ask for at most replicates={_MOST_CALIBRATED:,}."
        )
    audit = Audit(subject.fitted.model, subject.interest, procedures, level, side, count, seed_from(rng), exact)
    truths = subject.answer(lambda profile: truths_at(profile, at) if values is None else truths_along(profile, values))
    with quietly():
        return audit.run(truths, executor)


def _procedures(names: list[str], priors: Mapping[str, Any], posterior_method: str) -> dict[str, Procedure]:
    check_choice("posterior_method", posterior_method, ("auto", "rstar"))
    methods = [method_named(name) for name in names]
    procedures = {name: Procedure(method, name, float(name == "calibrated")) for name, method in zip(names, methods)}
    if shared := [name for name in priors if name in procedures]:
        raise InputError(f"{listed(shared)} names both a method and a prior. Call the prior something else.")
    if priors:
        from rootstar.study.posteriors import prior_procedure

        procedures |= {name: prior_procedure(prior, posterior_method) for name, prior in priors.items()}
    if not procedures:
        raise InputError("There is nothing to audit. Give at least one method or prior.")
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
