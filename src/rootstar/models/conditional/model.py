"""The conditional likelihood of a logistic or log-linear model, given the total of each stratum."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rootstar.formula.design import Design
from rootstar.model.base import Counts, Exact, Lattice, Model, Prediction, Sampling, Tangent
from rootstar.model.likelihood import Numerics
from rootstar.model.observations import Observations
from rootstar.model.parameters import Parameters
from rootstar.models.conditional.strata import Hypergeometric, Moments, Multinomial
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import rows_of
from rootstar.numerics.spacing import spacing


@dataclass(frozen=True, eq=False)
class Stack:
    """Strata of similar size."""

    law: Hypergeometric | Multinomial
    design: Array
    """(rows of a stratum, coefficients, strata)"""
    offset: Array
    rows: Array
    """Where each count stands in the data, or -1 for padding."""

    def take(self, rows: Array | slice) -> Stack:
        if len(self.law.totals) == 1:
            return self
        return replace(self, law=replace(self.law, totals=self.law.totals[rows]))

    def eta(self, theta: Array) -> Array:
        return theta @ self.design + self.offset

    def statistics(self, counts: Array) -> Array:
        return (counts @ self.design.mT).sum(0)

    def information(self, moments: Moments) -> Array:
        assert moments.variances is not None and moments.between is not None
        weights, vectors = moments.between
        within = ((self.design[:, None] * moments.variances[:, :, None]) @ self.design.mT[:, None]).sum(0)
        sums = (vectors[:, :, :, None] * self.design[:, None, None]).sum(0)
        return within + ((weights[:, :, None] * sums) @ sums.mT).real.sum(0)


class Conditional(Model):
    """A full exponential family whose canonical parameter is theta. `counts` has an array for each stack."""

    is_discrete = True

    def __init__(
        self,
        stacks: list[Stack],
        counts: list[Array],
        parameters: Parameters,
        nobs: int,
        description: str,
        is_binomial: bool,
    ) -> None:
        self.stacks, self.parameters, self.nobs, self.description = stacks, parameters, nobs, description
        self._is_binomial, size = is_binomial, parameters.basis.shape[1]
        # Each row takes a few terms of a sum where a stratum has several successes.
        self._cells = size * sum(s.offset.size * (1 if isinstance(s.law, Multinomial) else 6) for s in stacks)
        cost = 1e-8 * self._cells * (1 + 2 / size)
        self.numerics = Numerics(cost, 1e-6 * max(1, nobs / 100) ** 0.5, noise=2e-15, is_concave=True)
        self._observe(counts)

    def _observe(self, counts: list[Array]) -> None:
        self._counts = counts
        self._statistics = np.sum([stack.statistics(own) for stack, own in zip(self.stacks, counts)], axis=0)
        self._level = np.sum([(own * stack.offset).sum((0, 2)) for stack, own in zip(self.stacks, counts)], axis=0)

    def _with_counts(self, counts: list[Array]) -> Self:
        twin = copy.copy(self)
        twin._observe(counts)
        return twin

    def take(self, rows: Array) -> Self:
        if len(self._level) == 1:
            return self
        twin = copy.copy(self)
        twin.stacks = [stack.take(rows) for stack in self.stacks]
        twin._counts = [own[:, rows] for own in self._counts]
        twin._statistics, twin._level = rows_of(self._statistics, rows), self._level[rows]
        return twin

    def start(self) -> Array:
        return np.zeros_like(self._statistics)

    def _moments(self, theta: Array, is_wanted: bool) -> Iterator[tuple[slice, Stack, Moments]]:
        for rows in chunks(len(theta), self._cells):
            for stack in self.stacks:
                yield rows, stack, stack.take(rows).law.moments(stack.eta(theta[rows]), is_wanted)

    def loglik(self, theta: Array) -> Array:
        loglik = np.vecdot(theta, self._statistics) + self._level
        for rows, _, moments in self._moments(theta, False):
            loglik[rows] -= moments.log_constant.sum(1)
        return loglik

    def unit_logliks(self, theta: Array) -> Array:
        """One for each stratum."""
        etas = [stack.eta(theta) for stack in self.stacks]
        return np.hstack(
            [
                (counts * eta).sum(0) - stack.law.moments(eta, False).log_constant + stack.law.log_ways(counts)
                for stack, counts, eta in zip(self.stacks, self._counts, etas)
            ]
        )

    def loglik_constant(self) -> float:
        return float(sum(stack.law.log_ways(own[:, :1]).sum() for stack, own in zip(self.stacks, self._counts)))

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik = np.vecdot(theta, self._statistics) + self._level
        score, information = self._statistics + np.zeros_like(theta), np.zeros(theta.shape + theta.shape[1:])
        for rows, stack, moments in self._moments(theta, True):
            assert moments.means is not None
            loglik[rows] -= moments.log_constant.sum(1)
            score[rows] -= stack.statistics(moments.means)
            information[rows] += stack.information(moments)
        return loglik, score, information

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        from rootstar.models.conditional.observations import observations

        return observations(self, design, theta)

    @property
    def tangent(self) -> Tangent:
        identity = np.eye(self._statistics.shape[1])[None]
        return Tangent(lambda fitted: lambda theta: (theta, identity), "Barndorff-Nielsen's", is_full_exponential=True)

    @property
    def sampling(self) -> Sampling:
        """New data keep each stratum's total."""
        return Sampling(self._simulate, lambda theta: self.derivatives(theta)[2])

    def _drawn(self, theta: Array, size: int, rng: np.random.Generator) -> list[Array]:
        return [stack.law.sample(stack.eta(theta[None]), size, rng) for stack in self.stacks]

    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        return self._with_counts(self._drawn(theta, size, rng))

    def drawn_rows(self, theta: Array, size: int, rng: np.random.Generator) -> Array:
        """New counts, (data sets, rows), for a model that has every row of its data."""
        counts = np.empty((size, self.nobs))
        for stack, drawn in zip(self.stacks, self._drawn(theta, size, rng)):
            counts[:, stack.rows[stack.rows >= 0]] = drawn.swapaxes(0, 1)[:, stack.rows >= 0]
        return counts

    @property
    def lattice(self) -> Lattice:
        return Lattice(self._events, self._half_steps)

    @property
    def prediction(self) -> Prediction:
        return Prediction(lambda row: None, within="strata")

    @property
    def exact(self) -> Exact:
        """Only a model with one coefficient has a statistic whose exact law is free of other parameters."""
        return Exact(counts=self._as_counts()) if self._statistics.shape[1] == 1 else Exact()

    def _as_counts(self) -> Counts:
        def by_row(parts: list[Array]) -> Array:
            return np.hstack([part.transpose(1, 2, 0).reshape(part.shape[1], -1) for part in parts])

        design, offset = by_row([stack.design for stack in self.stacks]).T, by_row([s.offset for s in self.stacks])
        widths = np.concatenate([np.full(stack.offset.shape[2], len(stack.offset)) for stack in self.stacks])
        return Counts(
            by_row(self._counts),
            by_row([stack.law.sizes for stack in self.stacks])[0],
            self._is_binomial,
            lambda theta: (theta @ design.T + offset, design),
            np.arange(len(widths)).repeat(widths),
        )

    def _half_steps(self, direction: Array) -> tuple[Model, Model] | None:
        basis = self.parameters.basis
        shares = direction @ np.linalg.pinv(basis) * np.linalg.norm(basis, axis=1)
        index = int(np.abs(shares).argmax())
        if self.parameters.aliases is not None or np.abs(shares).sum() > (1 + 1e-6) * abs(shares[index]):
            return None
        column = np.linalg.inv(basis)[:, index]
        if (step := spacing(np.concatenate([(column @ stack.design).ravel() for stack in self.stacks]), 1000)) is None:
            return None
        twins = copy.copy(self), copy.copy(self)
        for twin, sign in zip(twins, (-1, 1)):
            twin._statistics = self._statistics + sign * np.sign(shares[index]) * basis[index] * step / 2
        return twins

    def _events(self, theta: Array) -> tuple[Array, Array]:
        """An event can only move within its stratum, so its step is measured from the stratum's mean."""
        variances, steps = [], []
        for stack in self.stacks:
            own = np.maximum(stack.law.moments(stack.eta(theta), True).variances, 1e-300)  # type: ignore[arg-type]
            design = stack.design[:, None]
            centred = design - (own[:, :, None] * design).sum(0) / own.sum(0)[:, None]
            variances.append(own.transpose(1, 0, 2).reshape(len(theta), -1))
            steps.append(centred.transpose(1, 0, 3, 2).reshape(len(theta), -1, theta.shape[1]))
        return np.hstack(variances), np.concatenate(steps, axis=1)
