"""The hypothesis that a user wrote: a term, or some expressions that are all 0."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.interest.joint import Hypothesis, Joint
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import LevelSet
from rootstar.questions.terms import find_term, term_hypothesis, term_interests, terms_of


def read_hypothesis(
    stated: Any, fitted: Estimate, design: Design | None, build: Callable[[Any], Interest], method: str
) -> Hypothesis:
    """`build` makes an interest from a name, an expression, a function or a target."""
    terms, parameters = terms_of(design), fitted.model.parameters
    if isinstance(stated, str) and (label := find_term(stated, terms)):
        return term_hypothesis(label, terms, fitted, method)
    entries = list(stated) if isinstance(stated, Iterable) and not isinstance(stated, str) else [stated]
    if not entries:
        raise InputError(f"There is nothing to test. Give a term, or expressions in {listed(parameters.names)}.")
    labels = [find_term(entry, terms) if isinstance(entry, str) else None for entry in entries]
    interests: list[Interest] = []
    values = []
    for entry, label in zip(entries, labels):
        if label and entry not in parameters.names:
            interests += term_interests(label, labels, terms, parameters)
        elif isinstance(entry, str) and entry in parameters.arrays:
            interests += map(build, parameters.elements(entry))
        elif isinstance(entry, str):
            interests.append(_from_text(entry, build, [*terms]))
        else:
            interests.append(built := build(entry))
            values.append(0.0 if built.null is None or callable(entry) else float(built.value_at(built.null)))
        values += [0.0] * (len(interests) - len(values))
    name = ", ".join(entry if isinstance(entry, str) else getattr(entry, "name", "a function") for entry in entries)
    return _all_hold(name, interests, values, fitted)


def _from_text(text: str, build: Callable[[Any], Interest], terms: Sequence[str]) -> Interest:
    try:
        return build(_difference_of_sides(text))
    except InputError as error:
        raise InputError(f"{error} The terms are {listed(terms)}." if terms else str(error)) from None


def _difference_of_sides(text: str) -> str:
    """`a = b` as `(a) - (b)`. A sign within backticks or brackets belongs to a name."""
    depth, is_quoted = 0, False
    for index, character in enumerate(text):
        is_quoted ^= character == "`"
        depth += 0 if is_quoted else (character in "([") - (character in ")]")
        if character == "=" and not (depth or is_quoted):
            return f"({text[:index].strip()}) - ({text[index:].lstrip('=').strip()})"
    return text


def _all_hold(name: str, interests: Sequence[Interest], values: Sequence[float], fitted: Estimate) -> Hypothesis:
    """That each interest has its value. One that follows from those before it is left out."""
    positions = np.array([interest.position_of(value) for interest, value in zip(interests, values)], dtype=float)
    for interest, value, position in zip(interests, values, positions):
        if not np.isfinite(position):
            low, high = interest.extent
            raise InputError(
                f"{interest.name} runs from {low:g} to {high:g}, so it cannot be held at {value:g}. "
                "Write each constraint as an expression that is 0, or as an equation such as 'sigma = 1'."
            )
    whole, (theta, metric) = Hypothesis(name, Joint(tuple(interests)), positions), fitted.finite_start
    if whole.df == 1:
        return whole
    # Curved constraints may be dependent only where they hold, as a = b, b = c and a / c = 1 are.
    on_them = LevelSet(whole.joint, positions[None], metric).project(theta, fitted.model.bounds)
    if whole.joint.is_flat and np.isnan(on_them).any():
        raise InputError(f"No value of the parameters meets all of these constraints at once: {name}.")
    gradients = whole.equations(theta if np.isnan(on_them).any() else on_them)[1][0]
    if not (np.isfinite(gradients).all() and gradients.any(1).all()):
        raise NotAvailableError(f"A constraint has no slope where it holds, as a square has none: {name}. Rewrite it.")
    gradients, kept = gradients / np.linalg.norm(gradients, axis=1, keepdims=True), [0]
    for index in range(1, whole.df):
        if np.linalg.matrix_rank(gradients[[*kept, index]], tol=1e-7) > len(kept):
            kept.append(index)
    if len(kept) == whole.df:
        return whole
    notes = (f"Only {len(kept)} of the {whole.df} constraints are independent.",)
    joint = Joint(tuple(interests[index] for index in kept))
    return dataclasses.replace(whole, joint=joint, positions=positions[kept], notes=notes)
