"""A likelihood plus a multiple of the log determinant of an information, as Firth's and the restricted one are."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from rootstar.model.base import Model
from rootstar.model.likelihood import Likelihood
from rootstar.numerics import Array, differences

_STEP = 1e-6


class Penalised(Likelihood):
    """`penalty(model, theta)` is differenced.

    If it depends only on a few last coordinates, from `first` on, that gives its curvature too. Otherwise the curvature
    is left out, which slows the solver but does not move the maximum.
    """

    def __init__(self, model: Model, penalty: Callable[[Model, Array], Array], first: int = 0) -> None:
        self._model, self._penalty, self._first, self.bounds = model, penalty, first, model.bounds
        self.numerics = dataclasses.replace(model.numerics, tolerance=1e-4, slack=1e-9)

    def take(self, rows: Array) -> Penalised:
        return Penalised(self._model.take(rows), self._penalty, self._first)

    def loglik(self, theta: Array) -> Array:
        return self._model.loglik(theta) + self._penalty(self._model, theta)

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        (loglik, score, information), first = self._model.derivatives(theta), self._first

        def penalties(points: Array) -> Array:
            whole = np.concatenate([np.broadcast_to(theta[:, :first], (*points.shape[:2], first)), points], axis=2)
            each = self._model.take(np.tile(np.arange(len(theta)), len(points)))
            return self._penalty(each, whole.reshape(-1, theta.shape[1])).reshape(points.shape[:2])

        if first:
            steps = np.full(theta.shape[1] - first, 100 * _STEP)
            penalty, slope, bend = differences.hessian(penalties, theta[:, first:], steps)
            information[:, first:, first:] -= bend
        else:
            *moved, penalty = penalties(theta + _STEP * np.eye(theta.shape[1] + 1, theta.shape[1])[:, None])
            slope = (np.array(moved) - penalty).T / _STEP
        score[:, first:] += slope
        return loglik + penalty, score, information
