"""Rows that each stand for several identical ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rootstar.errors import InputError, NotAvailableError
from rootstar.formula.design import Design
from rootstar.limits import check_size
from rootstar.model.base import Model
from rootstar.models.families.base import Observed, Response
from rootstar.numerics import Array

if TYPE_CHECKING:
    from rootstar.models.regression.model import Regression

_SKETCH_ROWS = 1_000
_MOST_DRAWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Frequencies:
    counts: Array
    """For each row, or in simulated data (data sets, rows)."""
    sketch: Model
    """The same model on `sketched` rows, for what needs no precision: starts, scales and signs of a degenerate fit."""
    repeated: Callable[[], Model]
    """The same model with a row for each unit."""
    source: Regression | None = None
    """What the data were simulated from, if they were."""

    def drawn_singly(self) -> Model:
        """What to simulate from where every unit has a response of its own."""
        if (units := int(self.counts.sum(-1).max())) > _MOST_DRAWS:
            raise NotAvailableError(
                f"Simulating this model takes a draw for each of the {units:,} units that its rows count, and the "
                f"limit is {_MOST_DRAWS:,}. Divide the frequencies by a common factor, or keep the default limits."
            )
        return self.repeated()


def in_rows(response: Response, rows: Array | slice) -> Response:
    """A part with one entry stands for every row."""
    return tuple(part[:, rows] if part.shape[1] > 1 else part for part in response)


def observed_in(design: Design) -> Observed:
    return Observed(
        [response.values for response in design.responses],
        design.extras,
        design.rows,
        is_binary_text=any(isinstance((response.levels or [0])[0], str) for response in design.responses),
        frequencies=design.extras.get("frequencies"),
    )


def with_frequencies(design: Design, family: str, has_weights: bool = False) -> Design:
    """With the counts of identical rows checked, as its "frequencies". Weights count rows too, unless `has_weights`."""
    extras = dict(design.extras)
    counting = [key for key in ("frequencies", "weights")[: 2 - has_weights] if key in extras]
    if not counting:
        return design
    rule = f"For the {family} family, {counting[0]} count identical rows, and must be whole numbers, 0 or more"
    extras["frequencies"] = counts = observed_in(design).counts(
        np.prod([extras.pop(k) for k in counting], axis=0), rule
    )
    notes = (*design.notes, f"By their {counting[0]}, {design.nobs:,} rows stand for {counts.sum():,.0f}.")
    counted = dataclasses.replace(design, extras=extras, notes=notes)
    if not counts.any():
        raise InputError(f"All the {counting[0]} are 0, so there are no data.")
    return counted if counts.all() else counted.take(np.flatnonzero(counts))


def each_unit(design: Design) -> Array:
    counts = design.extras["frequencies"]
    check_size(int(counts.sum()), max(len(design.names), 10))
    return np.repeat(np.arange(design.nobs), counts.astype(int))


def repeated(design: Design) -> Design:
    """With each row standing as many times as it was counted."""
    if "frequencies" not in design.extras:
        return design
    extras = {key: values for key, values in design.extras.items() if key != "frequencies"}
    return dataclasses.replace(design, extras=extras).take(each_unit(design))


def sketched(counts: Array) -> Array:
    """A short list of rows in which each stands at least once, and about in proportion to its count."""
    share = min(1, max(_SKETCH_ROWS, len(counts)) / counts.sum())
    return np.repeat(np.arange(len(counts)), np.ceil(counts * share).astype(int))
