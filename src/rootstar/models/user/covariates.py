"""The covariates of a user's distribution, where they are given apart from its function so that they can change."""

from __future__ import annotations

import functools
from collections import UserDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.table import Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.model.base import Prediction
from rootstar.numerics import Array
from rootstar.numerics.batching import Portable


class Columns(UserDict[str, Array]):
    """It notes which are read, so that a value for any other is not quietly ignored."""

    def __init__(self, data: Any) -> None:
        """A single value stands for every row."""
        table, self.used = Table(data), set[str]()
        super().__init__(
            {name: np.full(table.height(), x) if is_scalar(x) else np.array(x) for name, x in table.items()}
        )

    def __getitem__(self, name: str) -> Array:
        if name not in self.data:
            raise InputError(f"The function asked for {name!r}, but the rows given have {listed(self.data) or 'none'}.")
        self.used.add(name)
        return self.data[name]


@dataclass(frozen=True, eq=False)
class WithColumns:
    function: Portable
    columns: Columns

    @staticmethod
    def of(function: Callable[..., Any], data: Any) -> WithColumns:
        return WithColumns(Portable(function), Columns(data))

    def __call__(self, p: dict[str, Any]) -> Any:
        return self.function(p, self.columns)


def prediction_of(build: Callable[..., Any]) -> Prediction:
    own = build.columns if isinstance(build, WithColumns) else Columns({})
    used = {name: column for name, column in own.data.items() if name in own.used}
    return Prediction(lambda row: None, distribution=functools.partial(_at_rows, build, used), columns=used)


def _at_rows(build: Callable[..., Any], used: dict[str, Array], rows: Any) -> Callable[..., Any]:
    if rows is None:
        return build
    if not isinstance(build, WithColumns):
        raise InputError(
            "The covariates of this model are inside its function, so new rows cannot take their place. Fit it with "
            "data= and a function of (p, data), or give predict a function of p that returns the new distribution."
        )
    new = Columns(rows)
    for name in (name for name in used if name in new and used[name].dtype.kind in "OU"):
        levels = dict.fromkeys(used[name].tolist())
        if unknown := [level for level in new[name].tolist() if level not in levels]:
            raise InputError(f"{name!r} has no level {unknown[0]!r}. Its levels are {listed(levels)}.")
    return WithColumns(build.function, new)
