"""From a design with strata to its conditional model, or to a refusal."""

from collections.abc import Sequence

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.limits import check_size
from rootstar.model.parameters import Parameters
from rootstar.models.builder import Built, Options
from rootstar.models.conditional.model import Conditional, Stack
from rootstar.models.conditional.strata import Hypergeometric, Multinomial
from rootstar.models.families.base import Family, Response
from rootstar.models.mixed.clusters import stack_rows
from rootstar.models.regression.orthogonal import orthogonalise
from rootstar.numerics import Array


def conditional_model(design: Design, family: Family, response: Response, options: Options) -> Built:
    if not family.is_canonical or design.random or options.keys() & {"start", "bounds"}:
        raise NotAvailableError(
            "strata= conditions a logistic or log-linear model, with its default link, a linear formula and no random "
            "terms. Otherwise write the strata as a factor, C(column), or as a random effect, (1 | column)."
        )
    strata = design.factors["strata"]
    counts, sizes = (np.broadcast_to(part[0], design.nobs) for part in response)
    is_used = informative(strata.codes, counts, sizes * family.ceiling)
    kept = [index for term in design.terms if term.variables for index in term.columns]
    if not is_used.any() or not kept:
        raise InputError(
            "The strata's levels take the place of the intercept, so the model has no parameters. Add a term to it."
            if is_used.any()
            else "No stratum has outcomes that differ, so given their totals the data say nothing. Use wider strata."
        )
    check_size(design.nobs, len(kept))
    rows = np.flatnonzero(is_used[strata.codes])
    matrix = within_strata(design.matrix[:, kept][rows], strata.codes[rows])
    names = tuple(design.names[index] for index in kept)
    if not matrix.any():
        raise InputError(
            f"{listed(names)} cannot be told from the strata, since nothing varies within a stratum whose outcomes "
            "differ. Drop strata=, or add a term that varies within them."
        )
    basis, aliases = orthogonalise(matrix)
    offset = np.zeros(len(rows)) if design.offset is None else design.offset[rows]
    stacks, stacked = stacks_of(
        strata.codes[rows], matrix @ basis, offset, counts[None, rows], sizes[rows], family.ceiling
    )
    parameters = Parameters(names, basis, np.zeros(len(names)), aliases=aliases)
    description = f"{family.description}, given the totals of {len(is_used):,} strata"
    model = Conditional(stacks, stacked, parameters, design.nobs, description, family.ceiling == 1)
    return Built(model, design, (*design.notes, *_unused(strata.levels, is_used)))


def informative(codes: Array, counts: Array, ceilings: Array) -> Array:
    """Which strata could have had other counts with the same total."""
    totals, is_possible = np.bincount(codes, counts), ceilings > 0
    return (totals > 0) & (totals < np.bincount(codes, ceilings)) & (np.bincount(codes, is_possible) > 1)


def within_strata(matrix: Array, codes: Array) -> Array:
    """Measured from each stratum's first row, so that a column which is constant within strata is exactly 0."""
    firsts = np.zeros(codes.max() + 1, int)
    firsts[codes[::-1]] = np.arange(len(codes))[::-1]
    return matrix - matrix[firsts[codes]]


def stacks_of(
    codes: Array, design: Array, offset: Array, counts: Array, sizes: Array, ceiling: float
) -> tuple[list[Stack], list[Array]]:
    """Also the counts (data sets, rows), in the same layout."""
    stacks, stacked = [], []
    is_shared_out = (((np.bincount(codes, counts[0]) == 1) & (len(counts) == 1)) | (ceiling > 1))[codes]
    for law, members in (
        (Multinomial, np.flatnonzero(is_shared_out)),
        (Hypergeometric, np.flatnonzero(~is_shared_out)),
    ):
        for layout in stack_rows(np.unique(codes[members], return_inverse=True)[1], members) if members.size else ():
            rows, is_present = members[np.where(layout < 0, layout[0], layout)], layout >= 0
            stacked.append((counts[:, rows] * is_present).swapaxes(0, 1))
            own = law((sizes[rows] * is_present)[:, None], stacked[-1].sum(0))
            stacks.append(
                Stack(own, np.ascontiguousarray(design[rows].mT), offset[rows][:, None], np.where(is_present, rows, -1))
            )
    return stacks, stacked


def _unused(levels: Sequence[object], is_used: Array) -> list[str]:
    unused = [level for level, used in zip(levels, is_used) if not used] if not is_used.all() else []
    cause = f"say nothing, since their totals fix every count: {listed(unused, 10)}."
    return [f"{len(unused):,} of {len(is_used):,} strata {cause}"] * bool(unused)
