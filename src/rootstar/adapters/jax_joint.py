"""A JAX function of the parameters and the latent variables, compiled for batches of both."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rootstar.models.user.exact import batched, has_factorisations, in_double_precision
from rootstar.numerics import Array
from rootstar.numerics.batching import Portable, chunks

_CELLS = 2**15
_WIDEST = 256


class JaxJoint:
    def __init__(self, function: Callable[[Any, Any], Any], parameters: int, latents: int) -> None:
        self._function = Portable(function)
        traced = in_double_precision(jax.make_jaxpr(function), np.zeros(parameters), np.zeros(latents))
        self._cells, self._is_looped = traced.out_avals[0].size + latents, has_factorisations(traced)
        # So many values of the latent variables share the work that depends on the parameters alone.
        self._shared = 1 if not latents else 32 if self._is_looped else 4

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_compiled")}

    @functools.cached_property
    def _compiled_terms(self) -> Any:
        terms = jax.vmap(self._function.function, (None, 0))
        return jax.jit(batched(lambda natural, latents: (terms(natural, latents),), self._is_looped))

    @functools.cached_property
    def _compiled_gradients(self) -> Any:
        def with_gradient(natural: Any, latents: Any) -> Any:
            terms, pull = jax.vjp(lambda point: self._function(natural, point), latents)
            return terms, pull(np.ones(terms.shape))[0]

        def at_each(natural: Any, latents: Any) -> Any:
            terms, gradients = jax.vmap(with_gradient, (None, 0))(natural, latents)
            return terms[0], gradients

        return jax.jit(batched(at_each, self._is_looped))

    def _run(self, compiled: Any, natural: Array, latents: Array, widest: int) -> Any:
        """Each new shape is compiled afresh, so every batch is padded to one width."""
        width, parts = int(np.clip(_CELLS // (self._cells * latents.shape[1]), 1, widest)), []
        for run in chunks(len(natural), 1, width):
            count = run.stop - run.start
            rows = run if count == width else np.minimum(run.start + np.arange(width), run.stop - 1)
            results = in_double_precision(compiled, natural[rows], latents[rows])
            parts.append([np.asarray(result)[:count] for result in results])
        return tuple(np.concatenate(arrays) for arrays in zip(*parts))

    def __call__(self, natural: Array, latents: Array) -> Array:
        rows, count, size = latents.shape
        groups = -(-count // self._shared)
        if groups * self._shared > count:
            latents = latents[:, np.minimum(np.arange(groups * self._shared), count - 1)]
        grouped = latents.reshape(rows * groups, self._shared, size)
        (terms,) = self._run(self._compiled_terms, natural.repeat(groups, 0), grouped, _WIDEST)
        return terms.reshape(rows, groups * self._shared, -1)[:, :count]

    def with_gradients(self, natural: Array, latents: Array) -> tuple[Array, Array]:
        return self._run(self._compiled_gradients, natural, latents, 1 if self._is_looped else _WIDEST)
