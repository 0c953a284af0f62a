"""Importance sampling of a batch of densities, each from a mixture of proposals, with the same points for all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.posterior.proposal import BLOCKS, Proposals, Shape, efficiency, mirrored, relative

# Below this share of effective points, a proposal that is to be used again is first fitted to its weights.
_POOR = 0.4


def weigh(
    log_density: Callable[[Array], tuple[Array, Array]],
    layers: list[Proposals],
    shape: Shape,
    z: Array,
    log_z: Array,
    shares: Sequence[float] | None = None,
) -> tuple[Array, Array]:
    """What `log_density` says of each point besides its density, and its log weight, shaped (row, layer, point).

    With each layer's rough share of the mass, a light one uses only the first points of each block.
    """
    if len(layers) == 1:
        y, log_volume = layers[0].place(z)
        x, logs = log_density(y)
        logs = logs + log_volume - log_z
        return x[:, None], np.where(np.isfinite(logs), logs, -np.inf)[:, None]
    count, points, weights = z.shape[-2], [], []
    fractions = np.maximum(2 ** np.ceil(np.log2(shares or [1] * len(layers)) / 2), min(2 * BLOCKS / count, 1))
    for layer, fraction in zip(layers, fractions):
        is_used = np.arange(count) * BLOCKS % count < fraction * count
        x, logs = log_density(y := layer.place(z[..., is_used, :])[0])
        logs = logs - np.logaddexp.reduce(
            [other.log_density(y, shape) + np.log(f) for other, f in zip(layers, fractions)]
        )
        points.append(x[:, is_used.cumsum() - 1])
        weights.append(np.where(is_used, logs[:, is_used.cumsum() - 1], -np.inf))
    logs = np.stack(weights, axis=1)
    return np.stack(points, axis=1), np.where(np.isfinite(logs), logs, -np.inf)


def importance_sample(
    log_density: Callable[[Array, Array], tuple[Array, Array]],
    layers: list[Proposals],
    shape: Shape,
    counts: Iterable[int],
    enough: Callable[[Array, Array, Array], Array] | None = None,
) -> None:
    """Draw each count of points in turn for the rows that are not done, and move their proposals in place.

    `log_density` takes the rows and the points. `enough` takes the rows and what `weigh` gave, keeps what it wants,
    and says which rows are done. Without it, a row is done when its proposals have settled.
    """
    rows = np.arange(len(layers[0].mean))
    for count in counts:
        (z, log_z), is_done = mirrored(shape, count), np.zeros(len(rows), bool)
        for run in chunks(len(rows), count * shape.size, 2**18):
            part, own = rows[run], [layer.take(rows[run]) for layer in layers]
            x, logs = weigh(functools.partial(log_density, part), own, shape, z, log_z)
            if enough is None:
                is_done[run] = _adapt(layers, part, shape, z, logs)
                continue
            is_done[run] = enough(part, x, logs)
            going = np.flatnonzero(~is_done[run])
            if (poor := going[efficiency(relative(logs[going, 0])[0]) < _POOR]).size:
                _adapt(layers, part[poor], shape, z, logs[poor])
        if not (rows := rows[~is_done]).size:
            return


def _adapt(layers: list[Proposals], rows: Array, shape: Shape, z: Array, logs: Array) -> Array:
    """Returns whether each row's heaviest layer was already close, or the row has no possible point."""
    is_close = []
    for index, layer in enumerate(layers):
        moved, close = layer.take(rows).adapted(z, logs[:, index], shape)
        layer.mean[rows], layer.root[rows] = moved.mean, moved.root
        is_close.append(close)
    return np.array(is_close)[logs.max(2).argmax(1), np.arange(len(rows))] | np.isinf(logs.max((1, 2)))


def relative_errors(by_block: Array, areas: Array) -> Array:
    """The standard error of each tail area F over sqrt(F (1 - F)), from each block's own masses below the same points.

    `by_block` is shaped (point, block), and its last row holds the totals, whose mean is 1.
    """
    moved = by_block - areas[:, None] * by_block[-1]
    return np.sqrt(np.vecdot(moved, moved) / (BLOCKS * (BLOCKS - 1)) / np.maximum(areas * (1 - areas), 0.005))
