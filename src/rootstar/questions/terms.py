"""The hypothesis that a term of the formula has no effect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.interest.base import Interest, Linear
from rootstar.interest.joint import Hypothesis, Joint
from rootstar.interest.scale import Scale
from rootstar.model.parameters import Parameters, Role
from rootstar.model.transformed import cleaned
from rootstar.numerics import Array
from rootstar.optimum.estimate import Estimate


class NamedTerm(NamedTuple):
    predictor: str
    variables: frozenset[str]
    sources: tuple[str, ...]
    coefficients: tuple[str, ...]


def terms_of(design: Design | None) -> dict[str, NamedTerm]:
    """By label, without the intercepts. Those of another predictor are labelled as in `dispersion[g]`."""
    if design is None:
        return {}
    predictors = {"": (design.terms, design.names)} | {k: (p.terms, p.parameters) for k, p in design.predictors.items()}
    return {
        f"{key}[{term.label}]" if key else term.label: NamedTerm(
            key, frozenset(term.variables), term.sources, tuple(names[column] for column in term.columns)
        )
        for key, (terms, names) in predictors.items()
        for term in terms
        if term.variables
    }


def find_term(text: str, terms: dict[str, NamedTerm]) -> str | None:
    """Its label. Spaces and the order of an interaction do not matter, and `week` stands for `C(week)`."""

    def parts(label: str) -> set[str]:
        return set("".join(label.replace("`", "").split()).split(":"))

    exact = [label for label in terms if parts(label) == parts(text)]
    loose = [label for label, term in terms.items() if not term.predictor and set(term.sources) == parts(text)]
    return exact[0] if exact else loose[0] if len(loose) == 1 else None


def null_space(rows: Array) -> Array:
    """An orthonormal basis, as columns, of the directions that no row sees."""
    _, sizes, axes = np.linalg.svd(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300))
    return axes[np.count_nonzero(sizes > 1e-8) :].T


def planes(name: str, weights: Array, shifts: Array, **details: object) -> Hypothesis:
    """That `weights @ theta + shifts` is 0."""
    lengths = np.linalg.norm(weights, axis=1)
    parts = [Linear(row, float(shift)) for row, shift in zip(cleaned(weights) / lengths[:, None], shifts / lengths)]
    interests = tuple(Interest(name, Scale(), part, null=0.0) for part in parts)
    return Hypothesis(name, Joint(interests), np.zeros(len(parts)), **details)  # type: ignore[arg-type]


def _estimable(parameters: Parameters, names: Sequence[str]) -> tuple[Array, Array]:
    """The weights in theta, and the shifts, of all that the data can tell about these coefficients."""
    rows = [parameters.names.index(name) for name in names if name in parameters.names]
    weights, shifts = parameters.basis[rows], parameters.origin[rows]
    if parameters.aliases is None or not parameters.aliases[rows].any():
        return weights, shifts
    combinations = null_space(parameters.aliases[rows].T).T
    return combinations @ weights, combinations @ shifts


def _containing(label: str, terms: dict[str, NamedTerm]) -> list[str]:
    term = terms[label]
    return [
        key for key, other in terms.items() if other.predictor == term.predictor and other.variables > term.variables
    ]


def term_interests(
    label: str, tested: Sequence[str | None], terms: dict[str, NamedTerm], parameters: Parameters
) -> tuple[Interest, ...]:
    """The coefficients of one of several terms that are tested together."""
    if kept := [key for key in _containing(label, terms) if key not in tested]:
        raise InputError(
            f"While {listed(kept)} stays in the model, the coefficients of {label} depend on which level is the "
            f"baseline. Add that to the list, or test {label!r} by itself."
        )
    return planes(label, *_estimable(parameters, terms[label].coefficients)).joint.interests


def term_hypothesis(label: str, terms: dict[str, NamedTerm], fitted: Estimate, method: str) -> Hypothesis:
    """The term after all those that do not contain it: a test of type II."""
    term, parameters = terms[label], fitted.model.parameters
    higher = _containing(label, terms)
    above = [name for key in higher for name in terms[key].coefficients]
    (weights, shifts), (held, held_shifts) = (_estimable(parameters, n) for n in ([*term.coefficients, *above], above))
    if len(weights) <= len(held):
        raise NotAvailableError(
            f"The data cannot tell {label} from the other terms (it is aliased), so it has no test. Drop one of them."
        )
    if not len(held):
        return planes(label, weights, shifts)
    notes = (f"{label} is tested after the terms that do not contain it, and so ignoring {listed(higher)}.",)
    has_noise = len(parameters.with_role(Role.COEFFICIENT, Role.LEVEL)) < len(parameters.names)
    # Only the whole model can be conditioned on the totals of its strata.
    has_strata = fitted.model.exact is not None and fitted.model.exact.strata is not None
    if method == "wald" or (method != "profile" and (has_strata or (has_noise and not fitted.is_infinite[0]))):
        # The noise is judged in the whole model, as in an analysis of variance. So the test is of those combinations
        # whose estimates are uncorrelated with those of the higher terms.
        combinations = null_space(held @ fitted.finite_start[1][0] @ weights.T).T
        return planes(label, combinations @ weights, combinations @ shifts, notes=notes)
    matrix, shift = _without(held, held_shifts)
    combinations = null_space(held @ weights.T).T
    weights, shifts = combinations @ weights, combinations @ shifts
    return planes(label, weights @ matrix, shifts + weights @ shift, maintained=(matrix, shift), notes=notes)


def _without(weights: Array, shifts: Array) -> tuple[Array, Array]:
    """The points where `weights @ theta + shifts` is 0, as a matrix and a shift. Other coordinates stay as they are."""
    is_used, identity = cleaned(weights).any(0), np.eye(weights.shape[1])
    matrix = np.column_stack([identity[:, is_used] @ null_space(weights[:, is_used]), identity[:, ~is_used]])
    return matrix, -np.linalg.lstsq(weights, shifts)[0] * is_used


def check_has_terms(terms: dict[str, NamedTerm], names: Sequence[str]) -> None:
    if not terms:
        raise InputError(
            "This model has no terms to test: that needs a linear formula with more than an intercept. "
            f"Give test() a list of expressions in {listed(names)}, or a smaller fit as against=."
        )
