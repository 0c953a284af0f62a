"""Masked values are missing. The user's function still sees full-length data, since its covariates are full-length."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.numerics import Array
from rootstar.numerics.tracing import map_leaves


@dataclass(frozen=True, eq=False)
class Unmasked:
    """Which entries of y, or which of its rows, were observed."""

    is_kept: Array

    @staticmethod
    def of(y: Any, by_row: bool) -> Unmasked | None:
        """None if nothing is masked."""
        if isinstance(y, dict) or (by_row and isinstance(y, list | tuple)):
            map_leaves(_refuse_masked, y)
        if not np.ma.is_masked(y):
            return None
        mask: Any = np.atleast_1d(np.ma.getmaskarray(y))
        if (mask := mask.reshape(len(mask), -1).any(1) if by_row else mask).all():
            raise InputError(f"Every {'row' if by_row else 'entry'} of y is masked, so there are no data.")
        return Unmasked(~mask)

    @property
    def note(self) -> str:
        return f"Dropped {np.count_nonzero(~self.is_kept):,} of {self.is_kept.size:,} rows with masked values."

    @functools.cached_property
    def _sources(self) -> Array:
        return np.maximum(self.is_kept.cumsum() - 1, 0).reshape(self.is_kept.shape)

    def filled(self, kept: Any) -> Any:
        """Full-length data, in which a neighbour stands in for each masked one."""
        return kept[self._sources]

    def call(self, function: Callable[..., Any], p: Any, kept: Any) -> Any:
        return function(p, self.filled(kept))[np.nonzero(self.is_kept)]


def _refuse_masked(leaf: Any) -> None:
    if np.ma.is_masked(leaf):
        raise InputError(
            "y holds a masked array inside a dict, list or tuple, so it is unclear what else to drop with its masked "
            "values. Remove those rows from every array, or pass one masked array with a row for each unit."
        )


def on_unmasked(function: Callable[..., Any], unmasked: Unmasked | None) -> Callable[..., Any]:
    """From a function of p and all the data to one of p and those that were kept."""
    return function if unmasked is None else functools.partial(unmasked.call, function)
