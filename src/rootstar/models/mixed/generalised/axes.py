"""The principal axes of the effects' covariance, and the chain rule from a root along them back to theta.

The integrals need a root, whose derivatives are singular where a variance is 0 or a correlation 1. The likelihood is
regular there in the covariance itself. So the derivatives pass through its entries, on axes that put any 0 last.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from rootstar.formula.random_terms import RandomTerm
from rootstar.models.mixed.covariance import Covariance, effect_key
from rootstar.models.mixed.generalised.layout import EffectsLayout
from rootstar.numerics import Array
from rootstar.numerics.expression import Node, number
from rootstar.numerics.linalg import outer, spectrum


class EffectsCovariance(Covariance):
    """The covariance of one row's effects, in the order of the layout's columns."""

    def __init__(self, terms: Sequence[RandomTerm], layout: EffectsLayout, unit: float) -> None:
        super().__init__(terms, unit, False, None)
        self.layout, self.matrices = layout, {}
        for index, span in enumerate(layout.spans):
            for first, second in combinations_with_replacement(range(span.stop - span.start), 2):
                matrix = np.zeros((layout.matrix.shape[1],) * 2)
                matrix[span, span][[first, second], [second, first]] = unit**2
                self.matrices[effect_key(index, first, second)] = matrix

    def _errors(self, is_known: bool, lags: Array | None, is_grouped: bool) -> tuple[Node, Node]:
        return number(0), number(0)


class Axes:
    """At the covariance's part of theta."""

    def __init__(self, covariance: EffectsCovariance, working: Array) -> None:
        self.covariance, self.working = covariance, working
        matrix = covariance.value(working, covariance.matrices)[:, 0]
        self.variances = matrix.diagonal(0, 1, 2).copy()
        self.rotation = np.tile(np.eye(matrix.shape[1]), (len(matrix), 1, 1))
        for span in covariance.layout.spans:
            if span.stop - span.start > 1:
                values, vectors = spectrum(matrix[:, span, span])
                self.variances[:, span], self.rotation[:, span, span] = values[:, ::-1], vectors[..., ::-1]

    @functools.cached_property
    def _jet(self) -> tuple[Array, Array, dict[tuple[int, int], Array]]:
        return self.covariance.jet(self.working, self.covariance.matrices)

    @property
    def slopes(self) -> Array:
        """Of the covariance, (m, components, columns, columns)."""
        return self._jet[1][:, :, 0]

    def chain(self, size: int) -> Array:
        """d (coefficients, entries on these axes) / d theta, transposed, with `size` coefficients."""
        rotated = (self.rotation.mT[:, None] @ self.slopes @ self.rotation[:, None])[
            ..., *self.covariance.layout.entries
        ]
        chain = np.tile(np.eye(size + rotated.shape[1]), (len(rotated), 1, 1))
        chain[:, size:, size:] = rotated
        return chain

    def to_theta(self, score: Array, information: Array) -> tuple[Array, Array]:
        """From derivatives in the entries."""
        size = score.shape[1] - self.working.shape[1]
        chain = self.chain(size)
        information = chain @ information @ chain.mT
        gradient = self.rotation @ as_matrix(self.covariance.layout, score) @ self.rotation.mT
        for (first, second), bend in self._jet[2].items():
            information[:, size + first, size + second] -= (gradient[:, None] * bend).sum((1, 2, 3))
            information[:, size + second, size + first] = information[:, size + first, size + second]
        return (chain @ score[..., None])[..., 0], information


def to_entries(layout: EffectsLayout, root: Array, score: Array, *information: Array) -> list[Array]:
    """From derivatives in the entries of a diagonal root to those in the entries of its square."""
    (rows, columns), rates = layout.entries, np.ones_like(score)
    size = score.shape[1] - len(rows)
    rates[:, size:] = 1 / (root.diagonal(0, 1, 2)[:, columns] * (1 + (rows == columns)))
    score = score * rates
    for matrix in information:
        matrix[:, size:, size:] += 2 * as_matrix(layout, score)[:, rows[:, None], rows] * (columns[:, None] == columns)
        matrix *= outer(rates, rates)
    return [score, *information]


def as_matrix(layout: EffectsLayout, score: Array) -> Array:
    """The gradient as a matrix, whose inner product with a change of the covariance is the change that it makes."""
    lower = np.zeros((len(score), *(layout.matrix.shape[1],) * 2))
    lower[:, *layout.entries] = score[:, -len(layout.entries[0]) :]
    return (lower + lower.mT) / 2
