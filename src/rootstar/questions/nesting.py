"""A smaller fit, as constraints on a larger one.

The constraints are read from the two designs and from the names of the parameters. They are believed only if the
larger model, held to them, reaches the smaller one's likelihood.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rootstar.errors import InputError
from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.interest.joint import Hypothesis, Joint
from rootstar.methods.joint_fits import JointFits
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import symbol
from rootstar.optimum.estimate import Estimate
from rootstar.questions.interests import interest_of
from rootstar.questions.rows import linear_parts
from rootstar.questions.terms import planes

_MOST_GUESSED = 4


class Nested(NamedTuple):
    estimate: Estimate
    design: Design | None
    loglik: float


class _Predictor(NamedTuple):
    matrix: Array
    names: tuple[str, ...]
    offset: Array | float


def nested_hypothesis(larger: Nested, smaller: Nested, name: str) -> Hypothesis:
    _check_rows(larger, smaller)
    model, size = larger.estimate.model, smaller.estimate.best.theta.shape[1]
    if (df := larger.estimate.best.theta.shape[1] - size) <= 0:
        raise InputError(
            f"The fit given as against= has {size} parameters, and this one has {size + df}. "
            "Call test on the larger fit, with the smaller as against=."
        )
    for hypothesis in _candidates(larger, smaller, name):
        if hypothesis.df == df:
            reached = JointFits.of(larger.estimate, hypothesis).constrained.loglik[0] + model.loglik_constant()
            if abs(reached - smaller.loglik) < 1e-4 + 1e-9 * abs(smaller.loglik):
                return hypothesis
    raise InputError(
        "The fit given as against= is not this one with terms dropped or merged, or with parameters held at 0 or 1. "
        "Fits that are not nested have no such test. If they are nested, give test() the constraints as a list."
    )


def _check_rows(larger: Nested, smaller: Nested) -> None:
    first, second = larger.design, smaller.design
    counts = larger.estimate.model.nobs, smaller.estimate.model.nobs
    if first is None or second is None:
        is_same = counts[0] == counts[1]
    else:
        is_same = all(np.array_equal(y.values, z.values, True) for y, z in zip(first.responses, second.responses))
    if not is_same:
        raise InputError(
            f"The two fits are to different responses ({counts[0]:,} rows and {counts[1]:,}), so their likelihoods "
            "cannot be compared. Fit both to the same rows in the same order, leaving out any with missing values."
        )


def _predictors(design: Design | None) -> dict[str, _Predictor]:
    if design is None:
        return {}
    parts = linear_parts(design)
    return {key: _Predictor(X, names, 0.0 if offset is None else offset) for key, (X, names, offset) in parts.items()}


def _within_span(parameters: Parameters, wide: _Predictor, narrow: _Predictor) -> tuple[Array, Array]:
    """The weights and shifts, in theta, of what the wider predictor has beyond the narrower."""
    columns = [index for index, name in enumerate(wide.names) if name in parameters.names]
    rows, matrix = [parameters.names.index(wide.names[index]) for index in columns], wide.matrix[:, columns]
    moved = matrix @ parameters.basis[rows]
    whole = np.column_stack([moved, matrix @ parameters.origin[rows] + wide.offset - narrow.offset])
    # A model with no intercept of its own has absorbed it, as Cox's does.
    has_level = len(columns) < len(wide.names)
    span = np.column_stack([narrow.matrix, np.ones((len(matrix), int(has_level)))])
    span = span / (np.linalg.norm(span, axis=0) + 1e-300)
    rest = whole - span @ np.linalg.lstsq(span, whole, rcond=1e-11)[0]
    axes, sizes, _ = np.linalg.svd(rest[:, :-1], full_matrices=False)
    beyond = axes[:, sizes > 1e-7 * np.linalg.norm(moved)].T @ rest
    return beyond[:, :-1], beyond[:, -1]


def _candidates(larger: Nested, smaller: Nested, name: str) -> Iterator[Hypothesis]:
    fitted, parameters = larger.estimate, larger.estimate.model.parameters
    wide, narrow = _predictors(larger.design), _predictors(smaller.design)
    flat: list[Interest] = []
    accounted = set(smaller.estimate.model.parameters.names)
    for key, predictor in wide.items():
        if key != "mean" or key in narrow:
            constant = _Predictor(np.ones((len(predictor.matrix), 1)), (), 0.0)
            flat += planes(name, *_within_span(parameters, predictor, narrow.get(key, constant))).joint.interests
            accounted.update(predictor.names)

    def interest(first: str, second: str | None = None) -> Interest:
        node = symbol(first) if second is None else symbol(first) - symbol(second)
        return interest_of(first, node, fitted)

    # One parameter of the smaller fit may have become one for each level, as in ec50[A] and ec50[B].
    missing = [own for own in parameters.names if own not in accounted]
    for whole in smaller.estimate.model.parameters.names:
        split = [own for own in missing if own.startswith(f"{whole}[")]
        flat += [interest(own, split[0]) for own in split[1:]]
        missing = [own for own in missing if own not in split]
    held = [interest(own) for own in missing]
    choices = [[at for at in part.position_of([0.0, 1.0]).tolist() if np.isfinite(at)] for part in held]
    for positions in itertools.islice(itertools.product(*choices), 2**_MOST_GUESSED):
        yield Hypothesis(name, Joint((*flat, *held)), np.array([0.0] * len(flat) + list(positions)))
