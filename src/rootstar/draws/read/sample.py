"""Draws in one form, whichever sampler or file they came from."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.model.parameters import element_names
from rootstar.numerics import Array

_ELEMENT = re.compile(r"(.+?)\[(.*)\]")


@dataclass(frozen=True)
class Draws:
    variables: Mapping[str, Array]
    """Each shaped (draw, ...), with the chains end to end."""
    chain: Array
    """The chain of each draw, counting from 0."""
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of a variable's elements, where the source gives them. Otherwise they count from 0."""

    def __len__(self) -> int:
        return len(self.chain)

    def element_names(self, variable: str) -> list[str]:
        if variable in self.labels:
            return list(self.labels[variable])
        return element_names(variable, self.variables[variable].shape[1:])

    @functools.cached_property
    def _places(self) -> dict[str, tuple[str, int]]:
        return {
            name: (variable, index)
            for variable in self.variables
            for index, name in enumerate(self.element_names(variable))
        }

    def elements(self, name: str) -> list[str]:
        """The scalars that a variable's or an element's name stands for."""
        if name in self.variables:
            return self.element_names(name)
        for spelling in (name, re.sub(r",\s+", ",", name), bracketed(name)):
            if spelling in self._places:
                return [spelling]
        variable = variable_of(name)
        known = self.element_names(variable) if variable in self.variables else self.variables
        raise InputError(f"The draws have nothing named {name!r}. They have {listed(known)}.")

    def owner(self, element: str) -> str:
        return self._places[element][0]

    def column(self, element: str) -> Array:
        variable, index = self._places[element]
        return self.variables[variable].reshape(len(self), -1)[:, index]

    def columns(self, elements: Sequence[str]) -> Array:
        return np.array([self.column(element) for element in elements]).reshape(len(elements), len(self)).T


def variable_of(name: str) -> str:
    return match[1] if (match := _ELEMENT.fullmatch(name)) else name


def bracketed(name: str) -> str:
    """Stan's files write beta[1,2] as beta.1.2."""
    match = re.fullmatch(r"(\w+?)\.(\d+(?:\.\d+)*)", name)
    return f"{match[1]}[{match[2].replace('.', ',')}]" if match else name


def from_columns(columns: Mapping[str, Array], chain: Array) -> Draws:
    """Gather columns such as beta[1] and beta[2] into a variable, in the order of their indices if those are whole."""
    groups: dict[str, list[str]] = {}
    for name in columns:
        variable = variable_of(name)
        groups.setdefault(name if variable in columns else variable, []).append(name)
    variables, labels = {}, {}
    for variable, names in groups.items():
        if names == [variable]:
            variables[variable] = columns[variable]
            continue
        shape: tuple[int, ...] = (len(names),)
        indices = {name: name[len(variable) + 1 : -1].replace(" ", "").split(",") for name in names}
        if all(part.isdecimal() for index in indices.values() for part in index):
            names.sort(key=lambda name: [int(part) for part in indices[name]])
            full = tuple(len(set(parts)) for parts in zip(*indices.values()))
            shape = full if np.prod(full) == len(names) else shape
        variables[variable] = np.column_stack([columns[name] for name in names]).reshape(-1, *shape)
        labels[variable] = names
    return Draws(variables, chain, labels)


def joined(samples: Sequence[Draws]) -> Draws:
    """Several runs as one sample."""
    shapes = [{name: values.shape[1:] for name, values in sample.variables.items()} for sample in samples]
    for other in shapes[1:]:
        if differing := {name for name, _ in shapes[0].items() ^ other.items()}:
            raise InputError(f"The runs differ in {listed(sorted(differing))}. Pass runs of one model.")
    starts = np.cumsum([0, *(sample.chain.max() + 1 for sample in samples)])
    return Draws(
        {name: np.concatenate([sample.variables[name] for sample in samples]) for name in shapes[0]},
        np.concatenate([sample.chain + start for sample, start in zip(samples, starts)]),
        samples[0].labels,
    )
