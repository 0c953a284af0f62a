"""From a design with an ordered response to its cumulative link model, or to a refusal."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rootstar.errors import InputError, listed
from rootstar.formula.design import Design, Response
from rootstar.limits import check_size
from rootstar.model.base import Model
from rootstar.models.builder import Builder, Built, Options, Stop
from rootstar.models.families.ordinal import Ordinal
from rootstar.models.ordinal.model import Cumulative
from rootstar.models.regression.counted import with_frequencies
from rootstar.models.regression.linear import linear_predictors
from rootstar.models.regression.model import Regression
from rootstar.models.regression.orthogonal import kinds_of_rows
from rootstar.numerics import Array

_MOST_LEVELS = 200


def builder(name: str) -> Builder:
    return OrdinalBuilder()


class OrdinalBuilder(Builder):
    options = ("offset", "weights", "frequencies")
    is_ordinal = True

    def build(self, design: Design, link: str | None, options: Options) -> Built:
        design, levels = _with_ranks(with_frequencies(design, "ordinal"))
        return _built(design, Ordinal.of(link, levels=levels), options)

    def plan(self, design: Design, link: str | None, options: Options, truth: Mapping[str, float], stop: Stop) -> Built:
        if stop != Stop():
            raise InputError(
                "stop_time= and stop_failures= are for lifetimes, and the ordinal family has no censoring."
            )
        design, family = with_frequencies(design, "ordinal"), Ordinal.of(link, levels=_planned_levels(design, truth))
        blank = Response("y", np.arange(design.nobs) % len(family.levels) * 1.0)
        return _built(dataclasses.replace(design, responses=(blank,)), family, options, is_planned=True)


def _with_ranks(design: Design) -> tuple[Design, tuple[Any, ...]]:
    """With the response counted from 0 over its levels, and those levels. A declared one need not occur."""
    if len(design.responses) != 1:
        raise InputError("The ordinal family takes one response. For a table of counts, give frequencies=.")
    (response,) = design.responses
    values, ranks = np.unique(response.values, return_inverse=True)
    order = response.order or response.levels or ()
    seen = tuple(order[int(value)] if order else value for value in values.tolist())
    if len(seen) < 2:
        raise InputError(
            f"Every row of {response.name!r} is {_plain(seen[0])!r}. An ordinal response needs two categories."
        )
    notes = [f"The order of {response.name} is {' < '.join(str(_plain(level)) for level in order)}."] * bool(order)
    levels, ranks = (order, response.values) if order and not design.random else (seen, ranks)
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{response.name!r} has {len(levels):,} distinct values, and an ordinal response may have {_MOST_LEVELS}. "
            "Group them, or choose a continuous family."
        )
    if empty := [_plain(level) for level in order if level not in seen]:
        kept = "An empty category's thresholds meet, or at an end are infinite"
        notes.append(
            f"No row has {listed(empty)}. {'The thresholds lie between the others' if design.random else kept}."
        )
    levels = tuple(map(_plain, levels))
    ranked = dataclasses.replace(response, values=ranks.astype(float), levels=None, order=levels)
    return dataclasses.replace(design, responses=(ranked,), notes=(*design.notes, *notes)), levels


def _plain(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _planned_levels(design: Design, truth: Mapping[str, float]) -> tuple[Any, ...]:
    names = sorted((name for name in truth if name.count("|") == 1 and name not in design.names), key=truth.__getitem__)
    pairs: Sequence[Sequence[str]] = [name.split("|") for name in names]
    is_chain = all(low[1] == high[0] for low, high in itertools.pairwise(pairs))
    if not (pairs and is_chain and len({truth[name] for name in names}) == len(names)):
        raise InputError(
            "An ordinal plan needs its thresholds in at=, each named for the categories on its two sides and above the "
            "one before, as in {'1|2': -1, '2|3': 0.5}."
        )
    levels = [pairs[0][0], *(pair[1] for pair in pairs)]
    return tuple(int(level) if level.isdecimal() and level == str(int(level)) else level for level in levels)


def _built(design: Design, family: Ordinal, options: Options, is_planned: bool = False) -> Built:
    whole, response = design, (design.responses[0].values[None],)
    if "Intercept" not in design.names:
        # The thresholds take its place, whatever the formula says.
        matrix = np.column_stack([design.matrix, np.ones(design.nobs)])
        whole = dataclasses.replace(design, matrix=matrix, names=(*design.names, "Intercept"))
    model: Model
    if design.random:
        from rootstar.models.mixed.build import mixed_model

        model = mixed_model(whole, family, response, options)
    else:
        predictors, parameters = linear_predictors(family, response, whole.matrix, whole.names, whole.offset)
        offset = np.zeros(design.nobs) if design.offset is None else design.offset
        firsts, owners = kinds_of_rows(np.column_stack([predictors.design, offset]))
        table = _table(owners, response[0][0], design.extras.get("frequencies"), len(family.levels))
        if is_planned:
            table = np.broadcast_to(table.mean(2, keepdims=True), table.shape)
        rows = Regression(family, predictors.take(firsts[:1]), (response[0][:, :1],), parameters)
        model = Cumulative(rows, predictors.design[firsts], offset[firsts], table)
        model.owners = owners
    return Built(model, design, design.notes)


def _table(owners: Array, ranks: Array, counts: Array | None, categories: int) -> Array:
    size = int(owners.max()) + 1
    check_size(size, categories)
    cells = np.bincount(owners * categories + ranks.astype(int), counts, size * categories)
    return cells.reshape(1, size, categories).astype(float)
