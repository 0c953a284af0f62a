"""A user's function of `p` and `y`, evaluated on a grid of points and data sets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.batching import Batched, Portable, batch, chunks, length_of, rows_in
from rootstar.numerics.tracing import map_leaves


@dataclass(frozen=True, eq=False)
class DataSets:
    """A batch of values of `y`: one tree of stacked arrays if they allow that, or else an array of objects."""

    tree: Any
    is_stacked: bool = True

    @staticmethod
    def of(values: Sequence[Any]) -> DataSets:
        try:
            return DataSets(map_leaves(_stack, *values))
        except (TypeError, ValueError, KeyError):
            return DataSets(np.fromiter(values, object, len(values)), is_stacked=False)

    def __len__(self) -> int:
        return length_of(self.tree)

    def one(self, row: int) -> Any:
        return rows_in(self.tree, row)

    def take(self, rows: Array | slice) -> DataSets:
        return self if len(self) == 1 else DataSets(rows_in(self.tree, rows), self.is_stacked)


def _stack(*leaves: Any) -> Array:
    if not isinstance(leaves[0], np.ndarray | np.number | float):
        raise TypeError("Only plain arrays are stacked.")
    return np.array(leaves)


class UnitFunction:
    """Gives one number for each unit, at natural values of the parameters."""

    is_exact = False
    """Whether it has exact `slopes` and `derivatives`."""
    has_inner_search = False
    """Whether it iterates, which takes long at points far from the estimate."""
    order = 4
    """Of the differences that otherwise give its Hessian. Order 2 takes half the work, and needs little rounding."""

    def __init__(self, function: Callable[..., Any], parameters: Parameters, trials: Array, y: Any) -> None:
        """`trials` are generic natural values, at which to find out how the function can be batched."""
        self.function, self.parameters, self.trials = Portable(function), parameters, trials
        self._alone = batch(function, parameters.grouped(trials), shared=(y,))
        self.units = int(np.prod(self._alone.shape))
        self._stacked: Batched | None = None

    @property
    def cost(self) -> float:
        """Roughly the seconds for each point. It is not timed, so that no answer depends on the machine's load."""
        return 4e-8 * self.units + (0 if self._alone.layout else 1e-4)

    def __call__(self, natural: Array, data: DataSets) -> Array:
        """From points (offsets, rows, p), with a data set for each row or one for all, to (offsets, rows, units)."""
        offsets, rows, size = natural.shape
        if len(data) == 1:
            return self._for_one(natural.reshape(-1, size), data.one(0)).reshape(offsets, rows, -1)
        if not data.is_stacked or (stacked := self._for_many(data)).layout is None:
            return np.stack([self._for_one(natural[:, row], data.one(row)) for row in range(rows)], 1)
        points, values = natural.reshape(-1, size), np.empty((offsets * rows, self.units))
        for part in chunks(len(points), self.units):
            sets = rows_in(data.tree, np.arange(part.start, part.stop) % rows)
            values[part] = stacked(self.parameters.grouped(points[part].copy()), sets).reshape(-1, self.units)
        return values.reshape(offsets, rows, -1)

    def _for_one(self, natural: Array, y: Any) -> Array:
        return self._alone(self.parameters.grouped(natural.copy()), shared=(y,)).reshape(len(natural), -1)

    def _for_many(self, data: DataSets) -> Batched:
        if self._stacked is None:
            sets = rows_in(data.tree, np.linspace(0, len(data) - 1, len(self.trials)).round().astype(int))
            self._stacked = batch(self.function.function, self.parameters.grouped(self.trials), sets)
        return self._stacked

    def slopes(self, natural: Array, data: DataSets) -> tuple[Array, Array]:
        """Each unit's value (m, units) and gradient (m, units, p)."""
        raise NotImplementedError

    def derivatives(self, natural: Array, data: DataSets) -> tuple[Array, Array, Array]:
        """The total's value, gradient and Hessian."""
        raise NotImplementedError
