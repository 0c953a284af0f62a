"""A model with some coordinates held fixed, because the data identify only combinations of its parameters."""

import dataclasses
from typing import Self

import numpy as np

from rootstar.model.base import Canonical, Model
from rootstar.numerics import Array
from rootstar.numerics.expression import Node


class Restricted(Model):
    """`flat` holds the directions, as columns, in which the likelihood does not change at `point`."""

    def __init__(self, whole: Model, point: Array, flat: Array) -> None:
        from scipy.linalg import qr

        self._whole = whole
        self._free = np.sort(qr(flat.T, pivoting=True)[2][flat.shape[1] :])
        self._held = point.copy()
        self._held[self._free] = 0
        self._start = point[self._free]
        for name in ("nobs", "description", "phi_version", "discrete", "cost", "tolerance", "vanishing_gain", "noise"):
            setattr(self, name, getattr(whole, name))
        if whole.bounds is not None:
            self.bounds = whole.bounds[0][self._free], whole.bounds[1][self._free]
        old = whole.parameters
        aliases = old.basis @ flat
        aliases[np.abs(aliases) < 1e-5 * np.linalg.norm(old.basis, axis=1, keepdims=True)] = 0
        self.parameters = dataclasses.replace(
            old,
            basis=old.basis[:, self._free],
            origin=old.working(self._held),
            aliases=aliases if old.aliases is None else np.column_stack([old.aliases, aliases]),
        )

    def _fill(self, theta: Array) -> Array:
        filled = np.tile(self._held, (len(theta), 1))
        filled[:, self._free] = theta
        return filled

    def _cut(self, matrices: Array) -> Array:
        return matrices[:, self._free[:, None], self._free]

    def _around(self, whole: Model) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _whole=whole)
        return twin

    def start(self) -> Array:
        return np.tile(self._start, (len(self._whole.start()), 1))

    def take(self, rows: Array) -> Self:
        return self._around(self._whole.take(rows))

    def simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        return self._around(self._whole.simulate(self._fill(theta[None])[0], size, rng))

    def unit_logliks(self, theta: Array) -> Array:
        return self._whole.unit_logliks(self._fill(theta))

    def loglik_constant(self) -> float:
        return self._whole.loglik_constant()

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik, score, information = self._whole.derivatives(self._fill(theta))
        return loglik, score[:, self._free], self._cut(information)

    def expected_information(self, theta: Array) -> Array:
        return self._cut(self._whole.expected_information(self._fill(theta)))

    def canonical(self, fitted: Array) -> Canonical:
        whole = self._whole.canonical(self._fill(fitted))

        def canonical(theta: Array) -> tuple[Array, Array]:
            phi, jacobian = whole(self._fill(theta))
            return phi[:, self._free], self._cut(jacobian)

        return canonical

    def mean_of(self, predictor: Node) -> Node:
        return self._whole.mean_of(predictor)
