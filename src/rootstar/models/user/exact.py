"""Exact derivatives of a function written in jax.numpy. Only such a function causes this module to be imported."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rootstar.model.parameters import Parameters
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.space import shapes_of, split
from rootstar.numerics import Array
from rootstar.numerics.batching import CHUNK_CELLS, Portable, chunks, rows_in

_WIDEST_BATCH = 50
_FACTORISATION = re.compile(r"= (cholesky|triangular_solve|lu|qr|geqrf|svd|eigh?)\b")
_UNTRACEABLE = (TypeError, IndexError, NotImplementedError, ValueError)


def in_double_precision(function: Callable[..., Any], *arguments: Any) -> Any:
    """The setting holds for this call alone, so the user's own is left as it was."""
    with jax.enable_x64(True):
        return function(*arguments)


def has_factorisations(traced: Any) -> bool:
    return bool(_FACTORISATION.search(str(traced)))


def batched(function: Callable[..., Any], is_looped: bool) -> Callable[..., Any]:
    """XLA's thread pool can deadlock on a batch of matrix factorisations, and a loop over them is no slower."""
    return (lambda *batch: jax.lax.map(lambda point: function(*point), batch)) if is_looped else jax.vmap(function)


class JaxFunction(UnitFunction):
    def __init__(self, function: Callable[..., Any], parameters: Parameters, trials: Array, y: Any) -> None:
        self.function, self.parameters, self.trials = Portable(function), parameters, trials
        traced = in_double_precision(jax.make_jaxpr(self._units), trials[0], y)
        self.units, self._has_factorisations = traced.out_avals[0].size, has_factorisations(traced)
        # Each new shape is compiled afresh, so every batch is padded to one width.
        self._width = int(np.clip(CHUNK_CELLS // (self.units * trials.shape[1]), 1, _WIDEST_BATCH))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @property
    def cost(self) -> float:
        return 4e-8 * self.units + 1e-6

    def tried(self, data: DataSets) -> JaxFunction:
        """Marked as exact if JAX can differentiate it twice."""
        try:
            self.is_exact = all(np.isfinite(part).all() for part in self.derivatives(self.trials, data))
        except _UNTRACEABLE:
            self.is_exact = False
        return self

    def _units(self, natural: Any, y: Any) -> Any:
        return jax.numpy.ravel(self.function(split(natural, shapes_of(self.parameters)), y))

    def _slopes(self, natural: Any, y: Any) -> tuple[Any, Any]:
        return jax.jacfwd(lambda point: (self._units(point, y),) * 2, has_aux=True)(natural)[::-1]

    def _derivatives(self, natural: Any, y: Any) -> tuple[Any, Any, Any]:
        def gradient(point: Any) -> tuple[Any, Any]:
            value, slope = jax.value_and_grad(lambda point: self._units(point, y).sum())(point)
            return slope, (value, slope)

        hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(natural)
        return value, slope, hessian

    @functools.cached_property
    def _compiled(self) -> dict[str, Any]:
        kinds: dict[str, Any] = {
            "values": lambda *point: (self._units(*point),),
            "slopes": self._slopes,
            "total": self._derivatives,
        }
        return {kind: jax.jit(batched(function, self._has_factorisations)) for kind, function in kinds.items()}

    def _run(self, kind: str, natural: Array, data: DataSets) -> Any:
        """Point i goes with data set i, counting round."""
        parts = []
        for run in chunks(len(natural), 1, self._width):
            rows = np.minimum(run.start + np.arange(self._width), run.stop - 1)
            results = in_double_precision(self._compiled[kind], natural[rows], rows_in(data.tree, rows % len(data)))
            parts.append([np.asarray(result)[: run.stop - run.start] for result in results])
        return tuple(np.concatenate(arrays) for arrays in zip(*parts))

    def __call__(self, natural: Array, data: DataSets) -> Array:
        (values,) = self._run("values", natural.reshape(-1, natural.shape[2]), data)
        return values.reshape(*natural.shape[:2], -1)

    def slopes(self, natural: Array, data: DataSets) -> tuple[Array, Array]:
        return self._run("slopes", natural, data)

    def derivatives(self, natural: Array, data: DataSets) -> tuple[Array, Array, Array]:
        return self._run("total", natural, data)


def jax_function(function: Callable[..., Any], parameters: Parameters, trials: Array, y: Any) -> UnitFunction:
    """Code that JAX cannot differentiate twice, or cannot even trace, is differenced, still in double precision."""
    if (data := DataSets.of([y])).is_stacked:
        with contextlib.suppress(*_UNTRACEABLE):
            return JaxFunction(function, parameters, trials, y).tried(data)
    return UnitFunction(functools.partial(in_double_precision, function), parameters, trials, y)
