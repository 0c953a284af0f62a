"""A model in other linear coordinates, or in fewer, with every capability carried over."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from rootstar.errors import RootstarError
from rootstar.formula.design import Design
from rootstar.model.base import Canonical, Exact, Lattice, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Bounds, Inequalities, Likelihood
from rootstar.model.observations import Observations
from rootstar.numerics import Array


def cleaned(rows: Array) -> Array:
    """With rounding error set to 0, so that a parameter follows only the coordinates that it depends on."""
    return np.where(np.abs(rows) < 1e-11 * np.abs(rows).max(-1, keepdims=True), 0, rows)


class Transformed(Model):
    """`whole` at `shift + matrix @ theta`. `bounds` are on the new theta, and must imply those of `whole`."""

    def __init__(self, whole: Model, matrix: Array, shift: Array, bounds: Bounds, start: Array | None = None) -> None:
        self._whole, self._matrix, self._shift, self.bounds, self._start = whole, matrix, shift, bounds, start
        self._inverse, self._is_square = np.linalg.pinv(matrix), len(matrix) == matrix.shape[1]
        self.nobs, self.description, self.is_discrete = whole.nobs, whole.description, whole.is_discrete
        if whole.random_effects is not None:
            self.random_effects = functools.partial(_at, whole.random_effects, matrix, shift)
        self.numerics, self.notes, old = whole.numerics, whole.notes, whole.parameters
        priors = {name: functools.partial(_at, prior, matrix, shift) for name, prior in old.orthogonal_priors.items()}
        self.parameters = dataclasses.replace(
            old, basis=cleaned(old.basis @ matrix), origin=old.working(shift), orthogonal_priors=priors
        )

    def _around(self, whole: Model) -> Self:
        twin = copy.copy(self)
        twin._whole, twin.numerics = whole, whole.numerics
        return twin

    def _out(self, theta: Array) -> Array:
        moved = self._shift + theta @ self._matrix.T
        return moved if self._whole.bounds is None else np.clip(moved, *self._whole.bounds)

    def _back(self, theta: Array) -> Array:
        return (theta - self._shift) @ self._inverse.T

    def _both_sides(self, matrices: Array) -> Array:
        return self._matrix.T @ matrices @ self._matrix

    def take(self, rows: Array) -> Self:
        return self if (whole := self._whole.take(rows)) is self._whole else self._around(whole)

    def start(self) -> Array:
        starts = self._whole.start()
        return self._back(starts) if self._start is None else np.tile(self._start, (len(starts), 1))

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        return [self._back(start) for start in self._whole.restarts(self._out(fits), is_constrained)]

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        return self._whole.irregular(self._out(fitted))

    def loglik(self, theta: Array) -> Array:
        return self._whole.loglik(self._out(theta))

    def unit_logliks(self, theta: Array) -> Array:
        return self._whole.unit_logliks(self._out(theta))

    def loglik_constant(self) -> float:
        return self._whole.loglik_constant()

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik, score, information = self._whole.derivatives(self._out(theta))
        return loglik, score @ self._matrix, self._both_sides(information)

    @property
    def inequalities(self) -> Inequalities | None:
        if (own := self._whole.inequalities) is None:
            return None
        return Inequalities(
            lambda theta: own.margin(self._out(theta)),
            lambda width: self._around(own.with_barrier(width)),  # type: ignore[arg-type]
        )

    @property
    def tangent(self) -> Tangent | None:
        if (own := self._whole.tangent) is None:
            return None

        def canonical(fitted: Array) -> Canonical:
            whole = own.canonical(self._out(fitted))

            def local(theta: Array) -> tuple[Array, Array]:
                phi, jacobian = whole(self._out(theta))
                return phi @ self._matrix, self._both_sides(jacobian)

            return local

        return dataclasses.replace(own, canonical=canonical)

    @property
    def sampling(self) -> Sampling | None:
        if (own := self._whole.sampling) is None:
            return None

        def outcomes(theta: Array, most: int) -> tuple[Model, Array] | None:
            found = own.outcomes(self._out(theta), most)
            return found and (self._around(found[0]), found[1])

        def expected_loglik(fitted: Array) -> tuple[Likelihood, Array]:
            assert own.expected_loglik is not None
            whole, centre = own.expected_loglik(self._out(fitted))
            twin = self._around(whole)  # type: ignore[arg-type]
            twin.bounds = _selected(whole.bounds, self._matrix)
            return twin, self._back(centre)

        return Sampling(
            lambda theta, size, rng: self._around(own.simulate(self._out(theta), size, rng)),
            lambda theta: self._both_sides(own.expected_information(self._out(theta))),
            outcomes,
            expected_loglik if own.expected_loglik else None,
        )

    @property
    def lattice(self) -> Lattice | None:
        if (own := self._whole.lattice) is None:
            return None

        def events(theta: Array) -> tuple[Array, Array]:
            variances, steps = own.events(self._out(theta))
            return variances, steps @ self._matrix

        def half_steps(direction: Array) -> tuple[Model, Model] | None:
            pair = own.half_steps(direction @ self._inverse) if self._is_square else None
            return pair and (self._around(pair[0]), self._around(pair[1]))

        return Lattice(events, half_steps, own.is_empty)

    @property
    def exact(self) -> Exact | None:
        """It belongs to the whole model, and not to a part of it. Strata are found only in a model's own columns."""
        if (own := self._whole.exact) is None or not self._is_square:
            return None

        def pivot(fitted: Array, constrained: Array, gradient: Array, root: Array) -> Array | None:
            assert own.pivot is not None
            return own.pivot(self._out(fitted), self._out(constrained), cleaned(gradient @ self._inverse), root)

        def natural(theta: Array) -> tuple[Array, Array]:
            assert own.counts is not None
            values, gradients = own.counts.natural(self._out(theta))
            return values, gradients @ self._matrix

        keeps_scale = np.array_equal(self._matrix[-1], self._matrix[:, -1]) and self._matrix[-1, -1] == 1
        return Exact(
            pivot if own.pivot else None,
            own.counts and dataclasses.replace(own.counts, natural=natural),
            None,
            own.location_scale_df if keeps_scale and not self._matrix[-1, :-1].any() else None,
            own.residual_df,
            None,
            own.normal_mean if not self._matrix[own.normal_mean :, : own.normal_mean].any() else None,
        )

    @property
    def prediction(self) -> Prediction | None:
        return self._whole.prediction

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        return self._whole.observations(design, self._out(theta))

    @property
    def extended(self) -> Model | None:
        """Only bounds that are the whole model's own can be lifted."""
        wider = self._whole.extended
        if wider is None or not np.array_equal(self.bounds, _selected(self._whole.bounds, self._matrix)):  # type: ignore[arg-type]
            return None
        twin = self._around(wider)
        twin.bounds = _selected(wider.bounds, self._matrix)
        return twin


def _at(function: Callable[[Array], Any], matrix: Array, shift: Array, theta: Array) -> Any:
    return function(shift + theta @ matrix.T)


def _selected(bounds: Bounds, matrix: Array) -> Bounds:
    kept = np.abs(matrix).argmax(0)
    return bounds and (bounds[0][kept], bounds[1][kept])


def without_flat_directions(whole: Model, point: Array, flat: Array) -> Transformed:
    """With coordinates held at `point`, one for each column of `flat`, along which the likelihood does not change."""
    from scipy.linalg import qr

    free = np.sort(qr(flat.T, pivoting=True)[2][flat.shape[1] :])
    matrix, shift = np.eye(len(point))[:, free], point.copy()
    shift[free] = 0
    model, old = Transformed(whole, matrix, shift, _selected(whole.bounds, matrix), point[free]), whole.parameters
    aliases = old.basis @ flat
    aliases[np.abs(aliases) < 1e-5 * np.linalg.norm(old.basis, axis=1, keepdims=True)] = 0
    aliases = aliases if old.aliases is None else np.column_stack([old.aliases, aliases])
    model.parameters = dataclasses.replace(model.parameters, aliases=aliases)
    return model
