"""Call a function that was written for one point at many points, in one call wherever its code allows that.

A *tree* is an array, or a dict, tuple or list of trees. In a batch, every array has an extra first axis.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.numerics import Array, quietly
from rootstar.numerics.tracing import Stacked, map_leaves

# Temporaries of about this many numbers stay in the processor's cache, and still hide the cost of a call.
CHUNK_CELLS = 2**17


def _padded(leaf: Array, rank: int) -> Array:
    return leaf[(slice(None),) + (None,) * (rank + 1 - leaf.ndim)]


def _column(leaf: Array, rank: int) -> Array:
    return np.moveaxis(leaf, 0, -1)[(..., *(None,) * rank)]


def _last(leaf: Array, rank: int) -> Array:
    return np.moveaxis(leaf, 0, -1)


# Ways to show a batch to a function whose result has `rank` axes: for its first argument, and for the others.
_LAYOUTS: dict[str, tuple[Callable[[Array, int], Any], Callable[[Array, int], Any]]] = {
    "hidden": (Stacked, Stacked),
    "first": (_padded, _padded),
    "column": (_column, _padded),
    "last": (_last, _last),
}


def chunks(count: int, cells_each: int, most: int = CHUNK_CELLS) -> Iterator[slice]:
    """Runs of rows that hold about `most` numbers."""
    length = max(1, most // max(1, cells_each))
    return (slice(first, min(first + length, count)) for first in range(0, count, length))


def rows_in(tree: Any, rows: Any) -> Any:
    return map_leaves(lambda leaf: leaf[rows], tree)


def length_of(tree: Any) -> int:
    while not isinstance(tree, np.ndarray):
        tree = next(iter(tree.values() if isinstance(tree, dict) else tree))
    return len(tree)


@dataclass(frozen=True)
class Portable:
    """A function that pickles even if it is a lambda or a closure."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.function),)


def _unpickled(pickled: bytes) -> Portable:
    import cloudpickle

    return Portable(cloudpickle.loads(pickled))


@dataclass(frozen=True)
class Batched:
    """Call it with batches of trees, and any `shared` last arguments. The result is shaped (batch, *shape).

    A point at which the function raises an arithmetic error or a ValueError gives NaN.
    """

    function: Portable
    shape: tuple[int, ...]
    layout: str | None = None
    """None if the function must be called for each point in turn."""

    def __call__(self, *batches: Any, shared: tuple[Any, ...] = ()) -> Array:
        values = np.empty((length_of(batches), *self.shape))
        with quietly():
            for rows in chunks(len(values), values[:1].size):
                part = rows_in(batches, rows)
                together = self._together(part, shared) if self.layout and rows.stop - rows.start > 1 else None
                values[rows] = self._in_turn(part, shared) if together is None else together
        return values

    def _together(self, batches: tuple[Any, ...], shared: tuple[Any, ...]) -> Array | None:
        assert self.layout is not None
        rank, (first, later) = len(self.shape), _LAYOUTS[self.layout]
        head = map_leaves(lambda leaf: first(leaf, rank), batches[0])
        rest = map_leaves(lambda leaf: later(leaf, rank), batches[1:])
        if self.layout == "last":
            shared = map_leaves(lambda leaf: leaf[..., None] if isinstance(leaf, np.ndarray) else leaf, shared)
        try:
            values = np.asarray(self.function(head, *rest, *shared), dtype=float)
            values = np.moveaxis(values, -1, 0) if self.layout == "last" else values
        except Exception:  # anything may go wrong in code that was not written for a batch, and a loop remains
            return None
        return values if values.shape == (length_of(batches), *self.shape) else None

    def _in_turn(self, batches: tuple[Any, ...], shared: tuple[Any, ...]) -> Array:
        values = np.full((length_of(batches), *self.shape), np.nan)
        for row in range(len(values)):
            try:
                values[row] = self.function(*rows_in(batches, row), *shared)
            except (ArithmeticError, ValueError):
                continue
        return values


def batch(function: Callable[..., Any], *trials: Any, shared: tuple[Any, ...] = ()) -> Batched:
    """Find how `function` can be batched, by comparing with plain calls at a few trial points.

    Args:
        function: Takes one tree for each of `trials`, then `shared`, and returns a number or an array.
        *trials: Batches of three to seven generic points, at which the function is finite. An error that it raises
            at the first is passed on.
        shared: Arguments that are the same for the whole batch.
    """
    with quietly():
        shape = np.shape(function(*rows_in(trials, 0), *shared))
        looped = Batched(Portable(function), shape)
        expected = looped(*trials, shared=shared)
        slack = 1e-11 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        # Two batch sizes, so that one which happens to equal a length in the data proves nothing.
        sizes = (slice(None), slice(1, None))
        for layout in _LAYOUTS if np.isfinite(expected).any() else ():
            candidate = replace(looped, layout=layout)
            results = ((candidate._together(rows_in(trials, rows), shared), expected[rows]) for rows in sizes)
            if all(got is not None and np.allclose(got, want, 1e-9, slack, equal_nan=True) for got, want in results):
                return candidate
    return looped
