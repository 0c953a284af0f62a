"""The covariates of a user's distribution, where they are given apart from its function so that they can change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.table import Table, is_scalar
from rootstar.errors import InputError
from rootstar.numerics import Array
from rootstar.numerics.batching import Portable


@dataclass(frozen=True, eq=False)
class WithColumns:
    function: Portable
    columns: dict[str, Array]

    @staticmethod
    def of(function: Callable[..., Any], data: Any) -> WithColumns:
        """A single value stands for every row."""
        table = Table(data)
        columns = {name: np.full(table.height(), x) if is_scalar(x) else np.array(x) for name, x in table.items()}
        return WithColumns(Portable(function), columns)

    def __call__(self, p: dict[str, Any]) -> Any:
        try:
            return self.function(p, self.columns)
        except KeyError as error:
            raise InputError(
                f"The function asked for {error}, which is neither a parameter nor a column of the rows given."
            ) from error


def at_rows(build: Callable[..., Any], rows: Any) -> Callable[..., Any]:
    """As `Prediction.distribution`."""
    if rows is None:
        return build
    if not isinstance(build, WithColumns):
        raise InputError(
            "The covariates of this model are inside its function, so new rows cannot take their place. Fit it with "
            "data= and a function of (p, data), or give predict a function of p that returns the new distribution."
        )
    return WithColumns.of(build.function.function, rows)
