"""The map from the solver's coordinates to the parameters that users name.

There are three scales. `theta` is what the solver sees, scaled so that a unit step is a large one. *Working* values
are `origin + basis @ theta`. *Natural* values are the named ones: each is a function of one working value, as `sigma`
is of its logarithm.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, solve_for, symbol
from rootstar.numerics.linalg import block_diagonal

WORKING = symbol("working")
POSITIVE = WORKING.apply("exp")


class Role(Enum):
    """What a parameter is, so that no layer has to guess from its name."""

    COEFFICIENT = auto()
    LEVEL = auto()
    """An intercept that is no effect, so that a sum which holds it has no value of no effect."""
    SCALE = auto()
    VARIANCE = auto()
    """A standard deviation that may be 0. Its working value is proportional to its square, or to itself."""
    CORRELATION = auto()
    SHAPE = auto()


def intercept_role(names: Iterable[str]) -> dict[str, Role]:
    return {name: Role.LEVEL for name in names if name == "Intercept"}


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [name]


@functools.lru_cache(maxsize=256)
def _differentiated(transform: Node) -> Any:
    from rootstar.numerics.symbolic import Derivatives

    return Derivatives(transform, [WORKING.value])


def slope_and_bend(transform: Node, working: Array) -> tuple[Any, Any]:
    """The first and second derivative of a natural value in its working value."""
    _, (slope,), bend = _differentiated(transform)({WORKING.value: working})
    return slope, bend.get((0, 0), 0)


@dataclass(frozen=True, eq=False)
class Parameters:
    names: tuple[str, ...]
    basis: Array
    origin: Array
    transforms: Mapping[str, Node] = field(default_factory=dict)
    """The natural value in terms of WORKING, for each name where they differ."""
    arrays: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The shape of each array parameter. Its elements are consecutive names."""
    aliases: Array | None = None
    """Columns are the working directions along which the likelihood is constant. `basis` leaves them out."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """For each name that is not a plain coefficient."""
    orthogonal_priors: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)
    """For some names, the log density at theta of a prior flat in it and in parameters orthogonal to it."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of an array parameter's elements, where they do not count from 0."""

    def elements(self, name: str) -> list[str]:
        return list(self.labels.get(name) or element_names(name, self.arrays.get(name, ())))

    def joined(self, other: Parameters) -> Parameters:
        """With more parameters, which follow further entries of theta."""
        aliases = [np.zeros((len(part.names), 0)) if part.aliases is None else part.aliases for part in (self, other)]
        return Parameters(
            (*self.names, *other.names),
            block_diagonal(self.basis, other.basis),
            np.concatenate([self.origin, other.origin]),
            {**self.transforms, **other.transforms},
            {**self.arrays, **other.arrays},
            None if self.aliases is None and other.aliases is None else block_diagonal(*aliases),
            {**self.roles, **other.roles},
            labels={**self.labels, **other.labels},
        )

    def with_scalars(self, added: Mapping[str, tuple[Node, Role]], prefix: str) -> Parameters:
        """Each is one more entry of theta. It steps aside for a column of the same name, as in normal_sigma."""
        if not added:
            return self
        named = {f"{prefix}_{name}" if name in self.names else name: entry for name, entry in added.items()}
        transforms = {name: transform for name, (transform, _) in named.items() if transform != WORKING}
        roles = {name: role for name, (_, role) in named.items()}
        return self.joined(Parameters(tuple(named), np.eye(len(named)), np.zeros(len(named)), transforms, roles=roles))

    def with_role(self, *roles: Role) -> list[str]:
        return [name for name in self.names if self.roles.get(name, Role.COEFFICIENT) in roles]

    def check_names(self, names: Any) -> None:
        if unknown := [name for name in names if name not in self.names]:
            raise InputError(
                f"Unknown parameter {listed(sorted(unknown))}. The parameters are {listed(self.names)}. "
                "In an expression, put odd names in backticks."
            )

    def working(self, theta: Array) -> Array:
        return self.origin + theta @ self.basis.T

    def natural(self, theta: Array) -> Array:
        values = self.working(theta)
        for name, transform in self.transforms.items():
            index = self.names.index(name)
            with quietly():
                values[..., index] = transform.evaluate({WORKING.value: values[..., index]})
        return values

    def grouped(self, natural: Array) -> dict[str, Any]:
        """The dict `p` that users' functions take. Batch axes stay in front."""
        values: dict[str, Any] = dict(zip(self.names, np.moveaxis(natural, -1, 0)))
        for name, shape in self.arrays.items():
            elements = self.elements(name)
            first = self.names.index(elements[0])
            values[name] = natural[..., first : first + len(elements)].reshape(natural.shape[:-1] + shape)
            # A label stays a key, so that mu[1] means the element of that name and not the second.
            for element in () if name in self.labels else elements:
                del values[element]
        return values

    def flattened(self, values: Mapping[str, Any]) -> dict[str, float]:
        """One entry for each scalar in `values`, whose arrays may be whole or given by element."""
        flat: dict[str, float] = {}
        for name, value in values.items():
            shape = self.arrays.get(name, ())
            try:
                entries = np.broadcast_to(np.asarray(value, dtype=float), shape)
            except (TypeError, ValueError):
                raise InputError(f"{name!r} takes numbers of shape {shape}, not {value!r}.") from None
            flat.update(zip(self.elements(name), entries.ravel().tolist()))
        self.check_names(flat)
        return flat

    def theta(self, values: Mapping[str, Any], default: Array) -> Array:
        """The solver's coordinates for named values. Names that are left out keep their value at `default`."""
        working = self.working(default)
        for name, value in self.flattened(values).items():
            inverse = solve_for(WORKING.value, self.transforms.get(name, WORKING), symbol(name))
            assert inverse is not None
            with quietly():
                working[self.names.index(name)] = entry = inverse.evaluate({name: value})
                back = self.transforms.get(name, WORKING).evaluate({WORKING.value: entry})
            if not (np.isfinite(entry) and np.isclose(back, value)):
                raise InputError(f"{name} = {value} is outside the range of that parameter. Give a value inside it.")
        square = self.basis if self.aliases is None else np.column_stack([self.basis, self.aliases])
        return np.linalg.solve(square, working - self.origin)[: self.basis.shape[1]]

    def log_jacobian(self, theta: Array) -> Array:
        """log |d natural / d theta| up to a constant: the log density, in theta, of a flat prior."""
        total = np.zeros(theta.shape[:-1])
        for name, transform in self.transforms.items():
            index = self.names.index(name)
            working = self.origin[index] + theta @ self.basis[index]
            slope, _ = slope_and_bend(transform, working)
            total += np.log(np.abs(slope))
        return total

    def confounded(self, gradient: Array) -> list[str]:
        """The parameters that stop the data from identifying a function with this working gradient."""
        if self.aliases is None:
            return []
        terms = gradient[:, None] * self.aliases
        moved = np.abs(terms.sum(0)) > 1e-5 * np.abs(terms).sum(0)
        return [name for name, row in zip(self.names, self.aliases[:, moved]) if row.any()]
