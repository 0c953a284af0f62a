"""From the rows of a normal model to small blocks whose log-densities add up to its log-likelihood.

Rows that no random effect links are independent. Where the errors are alike, a rotation shrinks each linked set to
the span of its random effects, and leaves the rest as independent contrasts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from rootstar.errors import InputError
from rootstar.formula.random_terms import RandomTerm
from rootstar.models.mixed.blocks import LARGE, Blocks
from rootstar.models.mixed.clusters import distinct_rows
from rootstar.models.mixed.covariance import effect_key, effect_scales
from rootstar.numerics import Array

MOST_LINKED = 2_500
_MOST_CELLS = 50_000_000
_NO_LENGTH = 1e-10


@dataclass(frozen=True, eq=False)
class Rows:
    """A normal model's data, multiplied through by the roots of any weights. The design's mean square is 1."""

    response: Array
    design: Array
    terms: Sequence[RandomTerm]
    known: Array | None
    """Sampling variances."""
    times: Array | None
    """For AR(1) errors, each row's step in its series."""
    series: Array
    counts: Array
    """How many identical rows each stands for. They count among the weights."""


def reduce_to_blocks(rows: Rows, matrix_names: Sequence[str]) -> list[Blocks]:
    units = _linked_sets(rows.terms, len(rows.response))
    by_size: dict[tuple[int, bool], list[Blocks]] = {}
    for members, effects in _sets_by_shape(rows.terms, units):
        are_alike = rows.known is None and rows.times is None
        for blocks in (_rotated if are_alike else _as_they_are)(rows, members, effects, units[members[:, 0]]):
            by_size.setdefault((blocks.design.shape[1], len(blocks.matrices) > 1), []).append(blocks)
    return [_joined(parts, matrix_names) for parts in by_size.values() if any(len(part.units) for part in parts)]


def _linked_sets(terms: Sequence[RandomTerm], count: int) -> Array:
    if len({term.group for term in terms}) < 2:
        return terms[0].codes if terms else np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.cumsum([term.size for term in terms])
    levels = np.concatenate([term.codes + end - term.size for term, end in zip(terms, ends)])
    links = coo_array((np.ones(len(levels)), (np.tile(terms[0].codes, len(terms)), levels)), (ends[-1], ends[-1]))
    return connected_components(links, directed=False)[1][terms[0].codes]


def _sets_by_shape(terms: Sequence[RandomTerm], units: Array) -> Iterator[tuple[Array, list[Array]]]:
    """Row numbers (sets, rows), and for each term its random design (effects, sets, rows, levels)."""
    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    places, level_counts = [], []
    for term in terms:
        firsts, ranks = distinct_rows(np.column_stack([units, term.codes]))
        level_counts.append(counts := np.bincount(units[firsts]))
        places.append(ranks - (np.cumsum(counts) - counts)[units])
    shapes = np.column_stack([sizes, *level_counts])
    firsts, kinds = distinct_rows(shapes)
    starts, columns = np.cumsum(sizes) - sizes, [(term.matrix / effect_scales(term)).T for term in terms]
    for kind, (size, *counts) in enumerate(shapes[firsts]):
        members = order[starts[kinds == kind, None] + np.arange(size)]
        width = sum(count * len(column) for count, column in zip(counts, columns))
        _check_linked(min(width, size), members.size * width, "random effects")
        indicators = (place[members, None] == np.arange(count) for place, count in zip(places, counts))
        yield members, [column[:, members, None] * indicator for column, indicator in zip(columns, indicators)]


def _check_linked(size: int, cells: int, what: str) -> None:
    if size > MOST_LINKED or cells > _MOST_CELLS:
        raise InputError(
            f"The random terms link {size:,} {what} in one set, which takes {cells:,} cells. The limits are "
            f"{MOST_LINKED:,} and {_MOST_CELLS:,}. Drop the term that links them, or analyse fewer groups."
        )


def _effect_matrices(effects: Sequence[Array]) -> dict[str, Array]:
    matrices = {}
    for index, designs in enumerate(effects):
        for first, second in combinations_with_replacement(range(len(designs)), 2):
            product = designs[first] @ designs[second].mT
            matrices[effect_key(index, first, second)] = product if first == second else product + product.mT
    return matrices


def _serial_matrices(rows: Rows, members: Array) -> dict[str, Array]:
    assert rows.times is not None
    times, series = rows.times[members], rows.series[members]
    lags = np.abs(times[:, :, None] - times[:, None]) * (series[:, :, None] == series[:, None])
    return {"next": 1.0 * (lags == 1), "later": 1.0 * (lags > 1), "lag": np.maximum(lags, 2.0)}


def _as_they_are(rows: Rows, members: Array, effects: Sequence[Array], units: Array) -> Iterator[Blocks]:
    count, size = members.shape
    _check_linked(size, count * size**2, "rows")
    matrices = _effect_matrices(effects) | {"identity": np.eye(size)[None]}
    if rows.known is None:
        matrices |= _serial_matrices(rows, members)
    else:
        matrices["known"] = rows.known[members, None] * np.eye(size)
    yield Blocks(rows.response[members][None], rows.design[members], matrices, np.ones(count), units)


def _rotated(rows: Rows, members: Array, effects: Sequence[Array], units: Array) -> Iterator[Blocks]:
    data = np.concatenate([rows.response[members, None], rows.design[members]], axis=2)
    designs = sorted((design for term in effects for design in term), key=lambda design: -design.shape[2])
    is_many = LARGE < sum(design.shape[2] for design in designs) < members.shape[1]
    axes, ranks = _span_of_many(designs) if is_many else _span(np.concatenate(designs, axis=2))
    turned = axes.mT @ data
    for rank in np.unique(ranks[ranks > 0]):
        sets = ranks == rank
        own = slice(None) if sets.all() else sets
        loadings = [axes[own, :, :rank].mT @ designs[:, own] for designs in effects]
        matrices = _effect_matrices([part * (np.abs(part) > _NO_LENGTH) for part in loadings])
        yield _plain(turned[sets, :rank], np.ones(sets.sum()), units[sets], matrices)

    data -= axes @ turned
    axes, more = _span(data[..., 1:])
    turned, used = axes.mT @ data, np.arange(axes.shape[2]) < more[:, None]
    yield _plain(turned[used][:, None], np.ones(more.sum()), units.repeat(more), {})

    degrees = rows.counts[members].sum(1) - ranks - more
    sets = degrees > 0
    noise = np.zeros((sets.sum(), 1, data.shape[2]))
    noise[:, 0, 0] = np.linalg.norm((data[..., :1] - axes @ turned[..., :1])[sets, :, 0], axis=1) / np.sqrt(
        degrees[sets]
    )
    yield _plain(noise, degrees[sets].astype(float), units[sets], {})


def _span(matrices: Array) -> tuple[Array, Array]:
    """Orthonormal axes for the columns of each matrix, followed by columns of 0, and their number."""
    axes, lengths, _ = np.linalg.svd(matrices, full_matrices=False)
    real = lengths > _NO_LENGTH * np.sqrt(matrices.shape[1])
    return axes * real[:, None], real.sum(1)


def _span_of_many(designs: Sequence[Array]) -> tuple[Array, Array]:
    """As `_span` of them side by side, several times faster.

    The first one's columns are orthogonal already, and as axes they make its matrix diagonal. Squaring the rest is safe
    because columns that mark groups are far from collinear.
    """
    lengths = np.sqrt(np.einsum("snk,snk->sk", designs[0], designs[0]))
    first = designs[0] / np.maximum(lengths, _NO_LENGTH)[:, None]
    rest = np.concatenate([first[..., :0], *designs[1:]], axis=2)
    least = 1e-12 * np.einsum("snk,snk->s", rest, rest)[:, None]
    rest -= first @ (first.mT @ rest)
    squares, vectors = np.linalg.eigh(rest.mT @ rest)
    axes = np.concatenate([first, rest @ (vectors / np.sqrt(np.where(squares > least, squares, np.inf))[:, None])], 2)
    real = np.hstack([lengths > _NO_LENGTH, squares > least])
    order = np.argsort(~real, axis=1, kind="stable")
    return np.stack([own.take(places, 1) for own, places in zip(axes, order)]), real.sum(1)


def _plain(data: Array, weights: Array, units: Array, matrices: dict[str, Array]) -> Blocks:
    """The first column of `data` is the response."""
    return Blocks(
        data[None, ..., 0], data[..., 1:], matrices | {"identity": np.eye(data.shape[1])[None]}, weights, units
    )


def _joined(parts: Sequence[Blocks], matrix_names: Sequence[str]) -> Blocks:
    """A matrix that all blocks share is kept once, so that a balanced design takes a single inversion."""
    shapes = [(*part.design.shape[:2], part.design.shape[1]) for part in parts]
    matrices = {}
    for name in matrix_names:
        stack = np.concatenate([np.broadcast_to(part.matrices.get(name, 0.0), at) for part, at in zip(parts, shapes)])
        is_shared = (np.abs(stack - stack[:1]) <= 1e-14 * np.abs(stack[:1]).max(initial=0)).all()
        matrices[name] = stack[:1].copy() if is_shared else stack
    return Blocks(
        np.concatenate([part.response for part in parts], axis=1),
        np.concatenate([part.design for part in parts]),
        matrices,
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.units for part in parts]),
    )
