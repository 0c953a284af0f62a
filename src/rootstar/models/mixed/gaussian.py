"""Normal responses with a linear mean and a structured covariance."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.base import Exact, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Bounds, Likelihood, Numerics
from rootstar.model.observations import Observations
from rootstar.model.parameters import Parameters, Role
from rootstar.models.mixed.blocks import Blocks
from rootstar.models.mixed.covariance import Covariance, Kind
from rootstar.models.mixed.variances import rival_starts, singular_starts
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import rows_of

_TRACE_OF_SD = 0.1
_COSTLY = 2e-3


class Gaussian(Model):
    """theta holds the coefficients, named by `fixed`, and then the components of the covariance."""

    def __init__(
        self,
        stacks: list[Blocks],
        covariance: Covariance,
        fixed: Parameters,
        constant: float,
        description: str,
        unit: float,
    ) -> None:
        self.stacks, self.covariance, self._constant, self.description = stacks, covariance, constant, description
        self.nobs = round(sum(stack.weights.sum() * stack.design.shape[1] for stack in stacks))
        named = fixed.with_scalars({part.name: (part.transform, part.role) for part in covariance.components}, "random")
        # The coefficients of a normal mean are orthogonal to its covariance as they stand.
        self.parameters = dataclasses.replace(
            named, orthogonal_priors=dict.fromkeys(named.with_role(Role.VARIANCE), _flat)
        )
        self._unit = unit
        self._size, size = fixed.basis.shape[1], self.parameters.basis.shape[1]
        self.bounds = self._bounds_on(Kind.VARIANCE, Kind.SD, Kind.CORRELATION)
        shapes = [stack.design.shape[:2] for stack in stacks]
        self._cells = sum(count * width * (size + width * (size - self._size)) for count, width in shapes)
        cost = 1.5e-8 * self._cells + 1e-10 * (size - self._size + 2) * sum(n * width**3 for n, width in shapes)
        self.numerics = Numerics(cost, 1e-6 * max(1, self.nobs / 100) ** 0.5, noise=1e-15, is_rugged=True)
        self._is_extended = False

    def _indices(self, *kinds: Kind) -> list[int]:
        return [self._size + index for index in self.covariance.indices(*kinds)]

    def _bounds_on(self, *kinds: Kind) -> Bounds:
        low, high = np.outer([-np.inf, np.inf], np.ones(self.parameters.basis.shape[1]))
        low[self._indices(*kinds)] = 0
        if Kind.CORRELATION in kinds:
            low[self._indices(Kind.CORRELATION)], high[self._indices(Kind.CORRELATION)] = -1, 1
        return (low, high) if np.isfinite(low).any() else None

    def _with_stacks(self, stacks: list[Blocks]) -> Self:
        twin = copy.copy(self)
        twin.stacks = stacks
        return twin

    def take(self, rows: Array) -> Self:
        return self if len(self.stacks[0].response) == 1 else self._with_stacks([s.take(rows) for s in self.stacks])

    @property
    def sampling(self) -> Sampling:
        # A design that costs more has so many groups that its observed information is steady.
        expected = self._expected_loglik if self.numerics.cost < _COSTLY else None
        return Sampling(self._simulate, self._expected_information, expected_loglik=expected)

    def _expected_loglik(self, fitted: Array) -> tuple[Likelihood, Array]:
        """It is bounded wherever the covariance is positive, so variances and correlations may pass their bounds."""
        centre, sds = fitted.copy(), self._indices(Kind.SD)
        # At a standard deviation of 0 its correlations have no information.
        centre[:, sds] = np.hypot(centre[:, sds], _TRACE_OF_SD)
        centre[:, self._indices(Kind.CORRELATION)] *= 1 - _TRACE_OF_SD
        twin = self._with_stacks([stack.averaged(self.covariance, centre) for stack in self.stacks])
        twin.bounds = self._bounds_on(Kind.SD, Kind.CORRELATION)
        return twin, centre

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        return self._with_stacks([stack.drawn(self.covariance, theta, size, rng) for stack in self.stacks])

    def _runs(self, count: int) -> Iterator[slice]:
        """Runs of rows of theta whose work fits the processor's cache."""
        return chunks(max(count, 1), self._cells)

    def _total(self, share: Callable[..., tuple[Array, ...]], *thetas: Array) -> Any:
        runs = []
        for rows in self._runs(len(thetas[-1])):
            points = {id(theta): rows_of(theta, rows) for theta in thetas}  # type: ignore[arg-type]
            shares = (share(s.take(rows), self.covariance, *(points[id(t)] for t in thetas)) for s in self.stacks)
            runs.append([sum(parts) for parts in zip(*shares)])
        return tuple(np.concatenate(parts) for parts in zip(*runs))

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        return self._total(Blocks.derivatives, theta)

    def loglik(self, theta: Array) -> Array:
        return self._total(lambda stack, *rest: (stack.logliks(*rest).sum(1),), theta)[0]

    def unit_logliks(self, theta: Array) -> Array:
        logliks = np.zeros((1 + max(stack.units.max() for stack in self.stacks), len(theta)))
        for stack in self.stacks:
            np.add.at(logliks, stack.units, stack.logliks(self.covariance, theta).T)
        return logliks.T

    def loglik_constant(self) -> float:
        return self._constant

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        from rootstar.models.mixed.observations import observations

        return observations(self, design, theta)

    @property
    def tangent(self) -> Tangent:
        return Tangent(lambda fitted: functools.partial(self._total, Blocks.canonical, fitted), "Skovgaard's")

    def _expected_information(self, theta: Array) -> Array:
        return self._total(Blocks.expected_information, theta)[0]

    def _residual_squares(self, theta: Array) -> Array:
        """The mean square of all residuals, for each data set."""
        squares = [((stack.response - stack.mean(theta)) ** 2).sum(2) @ stack.weights for stack in self.stacks]
        return np.sum(squares, axis=0) / self.nobs

    def pure_noise(self) -> tuple[float, Array]:
        """The degrees of freedom that no coefficient or random effect touches, and their sum of squares."""
        for stack in self.stacks:
            if stack.is_noise:
                roots = np.sqrt(stack.weights)
                design, response = stack.design[:, 0] * roots[:, None], stack.response[..., 0] * roots
                axes, lengths, _ = np.linalg.svd(design, full_matrices=False)
                axes = axes[:, lengths > 1e-9 * np.sqrt(self.nobs)]
                return stack.weights.sum() - axes.shape[1], ((response - response @ axes @ axes.T) ** 2).sum(1)
        return 0, np.zeros(1)

    def start(self) -> Array:
        """Least squares, with the variance beyond the pure noise shared among the random effects."""
        theta = np.zeros((len(self.stacks[0].response), self.parameters.basis.shape[1]))
        for stack in self.stacks:
            weighted = stack.response * stack.weights[:, None]
            theta[:, : self._size] += np.tensordot(weighted, stack.design, 2) / self.nobs
        total, (degrees, squares) = self._residual_squares(theta), self.pure_noise()
        variances, sds = self._indices(Kind.VARIANCE), self._indices(Kind.SD)
        noise = squares / degrees if degrees else total / (1 + bool(variances or sds))
        share = (np.maximum(total - noise, noise / 10) / max(len(variances + sds), 1))[:, None]
        theta[:, variances], theta[:, sds] = share, np.sqrt(share)
        theta[:, self._indices(Kind.LOG_SIGMA)] = np.log(noise)[:, None] / 2
        return theta

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        if self._is_extended:
            return []
        starts = singular_starts(fits, self._indices(Kind.SD), self._indices(Kind.CORRELATION))
        if is_constrained or not (indices := self._indices(Kind.VARIANCE, Kind.SD)):
            return starts
        return rival_starts(fits, indices, self._expected_information(fits)) + starts

    @property
    def extended(self) -> Model | None:
        """A variance may be negative while the responses' covariance stays positive.

        That needs balanced groups. Otherwise one group's variance reaches 0 first, and the likelihood is unbounded.
        """
        if self.bounds is None or self._is_extended or self._indices(Kind.SD):
            return None
        first, *others = (stack for stack in self.stacks if not stack.is_noise)
        if others or len(first.units) == 1 or any(len(matrix) > 1 for matrix in first.matrices.values()):
            return None
        twin = copy.copy(self)
        twin.bounds, twin._is_extended = None, True
        return twin

    @property
    def exact(self) -> Exact:
        return Exact(normal_mean=self._size)

    @property
    def prediction(self) -> Prediction:
        """The mean is that over all groups, which is also that of a group whose random effects are 0."""
        names = self.parameters.names[-len(self.covariance.components) :]
        variance = functools.partial(self.covariance.of_new_row, names)
        return Prediction(lambda row: row("mean"), unit=self._unit, variance=variance)


def _flat(theta: Array) -> Array:
    return np.zeros(len(theta))
