"""The parameters that a user names, with their bounds, and a working scale on which the solver may roam."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.limits import check_size
from rootstar.model.parameters import WORKING, Parameters, Role, element_names, intercept_role
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, number
from rootstar.numerics.transforms import Range


@dataclass(frozen=True, eq=False)
class Space:
    names: tuple[str, ...]
    arrays: Mapping[str, tuple[int, ...]]
    limits: Array
    """The user's lower and upper bounds, (2, p)."""
    contact: Array
    """For each bound, 0 if an estimate cannot lie on it. Else the power of the distance that the likelihood follows."""
    labels: Mapping[str, tuple[str, ...]]

    def touching(self, side: int, index: int, power: int) -> Space:
        contact = self.contact.copy()
        contact[side, index] = power
        return dataclasses.replace(self, contact=contact)

    def _scale(self, index: int | np.integer) -> tuple[Node, float, float]:
        """The natural value in terms of the working one, and the bounds of the working one."""
        low, high = self.limits[:, index].tolist()
        below, above = self.contact[:, index]
        if below == 2:
            return WORKING.apply("sqrt") + number(low) if low else WORKING.apply("sqrt"), 0, (high - low) ** 2
        avoided = Range(-np.inf if below else low, np.inf if above else high)
        if np.isinf(avoided).all():
            return WORKING, low, high
        with quietly():
            first, last = avoided.to_line(np.array([low, high])).tolist()
        return avoided.expression(WORKING), first if below else -np.inf, last if above else np.inf

    def parameters(self) -> Parameters:
        """With theta equal to the working values."""
        size = len(self.names)
        scales = {self.names[index]: self._scale(index)[0] for index in np.flatnonzero(np.isfinite(self.limits).any(0))}
        transforms = {name: scale for name, scale in scales.items() if scale is not WORKING}
        variances = {self.names[index]: Role.VARIANCE for index in np.flatnonzero(self.contact[0] == 2)}
        roles = intercept_role(self.names) | variances
        return Parameters(
            self.names, np.eye(size), np.zeros(size), transforms, self.arrays, roles=roles, labels=self.labels
        )

    def box(self) -> Array:
        """The bounds of the working values, (2, p)."""
        box = np.array([[-np.inf], [np.inf]]).repeat(len(self.names), 1)
        for index in np.flatnonzero(self.is_boxed):
            box[:, index] = self._scale(index)[1:]
        return box

    @property
    def is_boxed(self) -> Array:
        return np.asarray(self.contact.any(0))

    @property
    def is_logarithmic(self) -> Array:
        return (np.isfinite(self.limits) & (self.contact == 0)).any(0) & (self.contact[0] != 2)

    def working(self, natural: Array) -> Array:
        """A value on a bound that the working scale cannot reach is moved just inside it."""
        (low, high), width = self.limits, np.minimum(np.diff(self.limits, axis=0)[0], 1)
        inset = np.where(self.contact == 0, np.maximum(1e-300, 1e-15 * np.abs(self.limits)), 0)
        inside = np.where(natural - low < inset[0], low + 1e-3 * width, natural)
        inside = np.where(high - natural < inset[1], high - 1e-3 * width, inside)
        return self.parameters().theta(dict(zip(self.names, inside)), np.zeros(len(natural)))

    def limits_of(self, bounds: Any) -> Array:
        """From the user's dict of bounds. A later key overrides an earlier one."""
        if not isinstance(bounds, Mapping):
            raise InputError('bounds must be a dict from names to (low, high), such as {"sigma": (0, None)}.')
        if odd := [name for name, pair in bounds.items() if not isinstance(pair, tuple | list) or len(pair) != 2]:
            raise InputError(f"The bounds of {listed(odd)} must be a pair (low, high), with None for no bound.")
        parameters, limits = self.parameters(), []
        for side, endless in enumerate((-np.inf, np.inf)):
            given = parameters.flattened(
                {key: endless if ends[side] is None else ends[side] for key, ends in bounds.items()}
            )
            limits.append([given.get(name, endless) for name in parameters.names])
        for name, low, high in zip(self.names, *limits):
            if not low < high:
                raise InputError(f"The bounds of {name} are ({low:g}, {high:g}). The lower must be below the upper.")
        return np.array(limits)

    def moved_inside(self, natural: Array) -> Array:
        """Any value that is not within its limits, moved well inside them."""
        low, high = self.limits
        nearest = np.clip(natural, low, high)
        inset = np.minimum((high - low) / 2, np.abs(natural - nearest))
        return np.where(natural < low, low + inset, nearest - inset)

    def shown(self, natural: Array) -> str:
        pairs = [f"{name} = {value:.6g}" for name, value in zip(self.names, natural)]
        return ", ".join(pairs[:20]) + (", ..." if len(pairs) > 20 else "")


def read_space(start: Any, bounds: Any, labels: Mapping[str, tuple[str, ...]] | None = None) -> tuple[Space, Array]:
    """The space, and the start as natural values."""
    if not isinstance(start, Mapping) or not start or not all(isinstance(name, str) for name in start):
        raise InputError('start must be a dict from names to rough values, such as {"mu": 0.0, "b": np.zeros(3)}.')
    values = {name: _numbers(name, value) for name, value in start.items()}
    check_size(1, sum(value.size for value in values.values()))
    labels = labels or {}
    names = tuple(x for name, value in values.items() for x in labels.get(name) or element_names(name, value.shape))
    if len(set(names)) < len(names):
        raise InputError("start names an array and also one of its entries. Rename one of them.")
    arrays = {name: value.shape for name, value in values.items() if value.ndim}
    natural = np.concatenate([value.ravel() for value in values.values()])
    endless = np.array([[-np.inf], [np.inf]]).repeat(len(names), 1)
    space = Space(names, arrays, endless, np.zeros(endless.shape, int), labels)
    space = dataclasses.replace(space, limits=space.limits_of({} if bounds is None else bounds))
    for name, value, (low, high) in zip(names, natural, space.limits.T):
        if not low <= value <= high:
            raise InputError(f"The start {name} = {value:g} is outside its bounds ({low:g}, {high:g}). Move it inside.")
    return space, natural


def _numbers(name: str, value: Any) -> Array:
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"The start of {name!r} must be a finite number or an array of them, not {value!r}.")
    return numbers


def shapes_of(parameters: Parameters) -> dict[str, tuple[int, ...]]:
    """The shape of each entry of `p`, in the order of the names."""
    owners = {element: name for name in parameters.arrays for element in parameters.elements(name)}
    return {(owner := owners.get(name, name)): parameters.arrays.get(owner, ()) for name in parameters.names}


def split(vector: Any, shapes: Mapping[Any, tuple[int, ...]]) -> dict[Any, Any]:
    """Cut the last axis of an array or a symbolic tensor into named arrays."""
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes.values()]).tolist()
    return {
        name: vector[..., first:end].reshape((*vector.shape[:-1], *shape))
        for (name, shape), first, end in zip(shapes.items(), [0, *ends], ends)
    }
