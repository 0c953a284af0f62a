"""The free parameters behind a model's sites.

A site whose entries each have a range is its own parameters. A simplex leaves out one entry, and an ordered vector is
its first entry and the gaps, so that a flat prior is flat in the entries too. Any other site, such as a correlation
matrix, has its sampler's unconstrained values.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.adapters.program import Program
from rootstar.model.parameters import Parameters, element_names
from rootstar.models.latent.units import JointDensity
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.space import read_space
from rootstar.numerics import Array
from rootstar.numerics.linalg import block_diagonal


class Layout:
    """The sites' values, as one vector, are `parameters @ matrix + shift`."""

    def __init__(
        self, program: Program, starts: Mapping[str, Array], slopes: Mapping[str, Array] | None = None
    ) -> None:
        """A simplex leaves out the entry in which the likelihood `slopes` most, which is the least likely to be 0."""
        self.start: dict[str, Any] = {}
        self.bounds: dict[str, tuple[Any, Any]] = {}
        self.keys: dict[str, list[str]] = {}
        """The entries of `start` behind each site."""
        plain = [name for name in starts if program.sites[name].support == "interval"]
        self.labels = {name: labels for name, labels in program.labels.items() if name in plain}
        self.matrix, shifts, lows, self.entries = np.zeros((0, 0)), [], [], list[str]()
        for name, start in starts.items():
            site, before = program.sites[name], set(self.start)
            entries = list(program.labels.get(name) or element_names(name, start.shape))
            if site.support == "simplex":
                part, shift = self._add_simplex(entries, start, start if slopes is None else slopes[name])
            elif site.support == "ordered":
                part, shift = self._add_ordered(name, entries, start, site.bounds[0]), np.zeros(start.size)
            else:
                key = name if site.support == "interval" else f"{name}_free"
                entries = entries if key == name else element_names(key, start.shape)
                self.start[key], self.bounds[key] = start, site.bounds if key == name else (None, None)
                part, shift = np.eye(start.size), np.zeros(start.size)
            self.keys[name] = [key for key in self.start if key not in before]
            self.matrix = block_diagonal(self.matrix, part)
            self.entries += entries
            shifts.append(shift)
            lows.append(np.full(start.size, 0 if site.support == "simplex" else -np.inf))
        self.shift, self._lows = np.concatenate(shifts), np.concatenate(lows)
        self.of_sites = read_space(starts, None)[0].parameters()

    def _add_simplex(self, entries: list[str], start: Array, slopes: Array) -> tuple[Array, Array]:
        size = start.shape[-1]
        rows, shift = [], np.zeros(start.size)
        for first, row in zip(range(0, start.size, size), slopes.reshape(-1, size)):
            shift[dropped := first + size - 1 - row[::-1].argmax()] = 1
            for index in (index for index in range(first, first + size) if index != dropped):
                self.start[entries[index]], self.bounds[entries[index]] = start.flat[index], (0, 1)
                rows.append(np.eye(start.size)[index] - np.eye(start.size)[dropped])
        return np.array(rows), shift

    def _add_ordered(self, name: str, entries: list[str], start: Array, low: float) -> Array:
        size, gaps = start.shape[-1], np.diff(start, prepend=0).ravel()
        for index, entry in enumerate(entries):
            key = f"{name}_gap{entry[len(name) :]}" if index % size else entry
            self.start[key], self.bounds[key] = gaps[index], (0 if index % size else low, None)
        return np.kron(np.eye(start.size // size), np.triu(np.ones((size, size))))

    def vector(self, p: Mapping[str, Any]) -> Array:
        return np.concatenate([np.ravel(p[key]) for key in self.start])

    def values(self, natural: Array) -> Array:
        return natural @ self.matrix + self.shift

    def is_possible(self, values: Array) -> Array:
        return np.logical_not((values < self._lows).any(-1))

    def values_of_objects(self, natural: Array) -> Array:
        """As `values`, for stand-ins that record arithmetic. It adds no term that is 0."""
        entries = []
        for column, shift in zip(self.matrix.T, self.shift.tolist()):
            total = functools.reduce(operator.add, natural[column != 0])
            entries.append(shift - total if shift else total)
        return np.fromiter(entries, object)


class LaidOut(UnitFunction):
    """A function of the sites' values, as one of the parameters."""

    def __init__(self, inner: UnitFunction, layout: Layout, parameters: Parameters, trials: Array) -> None:
        self._inner, self._layout, self.parameters, self.trials = inner, layout, parameters, trials
        self.units, self.is_exact = inner.units, inner.is_exact

    @property
    def cost(self) -> float:
        return self._inner.cost

    def __call__(self, natural: Array, data: DataSets) -> Array:
        values = self._layout.values(natural)
        return np.where(self._layout.is_possible(values)[..., None], self._inner(values, data), -np.inf)

    def slopes(self, natural: Array, data: DataSets) -> tuple[Array, Array]:
        values = self._layout.values(natural)
        heights, slopes = self._inner.slopes(values, data)
        return np.where(self._layout.is_possible(values)[:, None], heights, -np.inf), slopes @ self._layout.matrix.T

    def derivatives(self, natural: Array, data: DataSets) -> tuple[Array, Array, Array]:
        values, matrix = self._layout.values(natural), self._layout.matrix
        total, gradient, hessian = self._inner.derivatives(values, data)
        total = np.where(self._layout.is_possible(values), total, -np.inf)
        return total, gradient @ matrix.T, matrix @ hessian @ matrix.T


@dataclass(frozen=True, eq=False)
class LaidOutJoint:
    inner: JointDensity
    layout: Layout

    def __call__(self, natural: Array, latents: Array) -> Array:
        return self.inner(self.layout.values(natural), latents)

    def with_gradients(self, natural: Array, latents: Array) -> tuple[Array, Array]:
        values = self.layout.values(natural)
        terms, gradients = self.inner.with_gradients(values, latents)
        return np.where(self.layout.is_possible(values)[:, None], terms, -np.inf), gradients
