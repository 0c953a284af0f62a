"""A stand-in for an array that carries a hidden batch axis through ordinary NumPy code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rootstar.numerics import Array

_REDUCTIONS = (np.sum, np.prod, np.mean, np.max, np.min, np.any, np.all)
_ELEMENTWISE = (np.where, np.clip)


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply a function to matching leaves of nested dicts, tuples and lists."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple | list):
        parts = [map_leaves(function, *group) for group in zip(tree, *others, strict=True)]
        return getattr(type(tree), "_make", type(tree))(parts)
    return function(tree, *others)


class Stacked(np.lib.mixins.NDArrayOperatorsMixin):
    """Acts as each of `stack[0]`, `stack[1]`, ... at once. Whatever it cannot do for all of them raises.

    Code that insists on a real array, as scipy.stats does, gets the stack with `rank` axes after the batch axis.
    """

    __pandas_priority__ = 5000

    def __init__(self, stack: Array, rank: int) -> None:
        self._stack, self._rank = stack, rank
        self.shape, self.ndim, self.size, self.dtype = stack.shape[1:], stack.ndim - 1, stack[0].size, stack.dtype

    def _padded(self, rank: int) -> Array:
        return self._stack[(slice(None),) + (None,) * (rank - self.ndim)]

    def _like(self, stack: Any) -> Any:
        return map_leaves(lambda part: Stacked(part, self._rank), stack)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._padded(self._rank), dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        if ufunc is np.matmul:
            result = self._product(*inputs)
        elif method == "__call__" and ufunc.signature is None and not options:
            result = self._elementwise(ufunc, inputs)
        else:
            result = self._one_by_one(getattr(ufunc, method), *inputs, **options)
        if out is None:
            return result
        out[0].__init__(result._stack, self._rank)
        return out[0] if isinstance(out[0], Stacked) else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: tuple[Any, ...], options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size):
            return function(self._stack[0], *arguments[1:], **options)
        if function in _ELEMENTWISE and len(arguments) == 3 and not options:
            return self._elementwise(function, arguments)
        if function in _REDUCTIONS and len(arguments) < 3 and set(options) <= {"axis"}:
            axis = options.get("axis", (*arguments, None)[1])
            axes = np.arange(1, self.ndim + 1)[slice(None) if axis is None else np.atleast_1d(axis)]
            return self._like(function(self._stack, tuple(axes)))
        if function is np.dot and all(np.ndim(factor) in (1, 2) for factor in arguments):
            return self._product(*arguments)
        return self._one_by_one(function, *arguments, **options)

    def _elementwise(self, function: Any, operands: tuple[Any, ...]) -> Any:
        rank = max(getattr(operand, "ndim", None) or np.ndim(operand) for operand in operands)
        return self._like(function(*(x._padded(rank) if isinstance(x, Stacked) else _plain(x) for x in operands)))

    def _product(self, left: Any, right: Any) -> Any:
        if not isinstance(left, Stacked) and right.ndim == 1 and np.ndim(left) <= 2:
            return self._like(right._stack @ np.asarray(left).T)
        if not isinstance(right, Stacked) and np.ndim(right) <= 2:
            return self._like(left._stack @ np.asarray(right))
        if np.ndim(right) == 1:
            return np.sum(left * right, axis=-1)
        if np.ndim(left) == 1:
            return np.sum(left[:, None] * right, axis=-2)
        return self._elementwise(np.matmul, (left, right))

    def _one_by_one(self, function: Any, *arguments: Any, **options: Any) -> Any:
        """Loop over this one operation, so that the rest of the function can stay batched."""

        def call(row: int) -> Any:
            these, named = map_leaves(lambda x: x._stack[row] if isinstance(x, Stacked) else x, (arguments, options))
            return function(*these, **named)

        return self._like(map_leaves(lambda *parts: np.stack(parts), *map(call, range(len(self._stack)))))

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, Stacked) for part in parts):
            return self._one_by_one(lambda array, index: array[index], self, index)
        # With the batch axis last, no rule of fancy indexing can move it.
        return self._like(np.moveaxis(np.moveaxis(self._stack, 0, -1)[(*parts, slice(None))], -1, 0))

    def __getattr__(self, name: str) -> Any:
        if name == "T":
            return self._like(self._stack.transpose(0, *range(self.ndim, 0, -1)))
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        if getattr(np, name, None) in (*_REDUCTIONS, np.dot, np.clip):
            return functools.partial(getattr(np, name), self)
        return functools.partial(self._one_by_one, lambda x, *args, **named: getattr(x, name)(*args, **named), self)

    def __len__(self) -> int:
        return len(self._stack[0])

    def __iter__(self) -> Iterator[Any]:
        return iter([self[index] for index in range(len(self))])

    def __bool__(self) -> bool:
        if self.size != 1 or self._stack.any() != self._stack.all():
            raise TypeError("The rows of the batch take different branches.")
        return bool(self._stack.all())


def _plain(operand: Any) -> Any:
    return operand if operand is None or np.isscalar(operand) else np.asarray(operand)
