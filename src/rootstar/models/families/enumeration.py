"""Every outcome of independent counts, with those that no statistic can tell apart merged into one."""

from collections.abc import Iterable

import numpy as np

from rootstar.numerics import Array

NEGLIGIBLE = 1e-14
_MOST_CELLS = 4_000_000


def enumerate_counts(rows: Iterable[tuple[Array, Array]], keys: Array, most: int) -> tuple[Array, Array] | None:
    """One data set for each value of `counts @ keys`, and its probability. None once there are more than `most`.

    `rows` gives each row's possible counts with their probabilities.
    """
    totals, masses, history = np.zeros(1), np.ones(1), []
    for key, (counts, probabilities) in zip(keys, rows):
        if len(totals) * len(counts) > _MOST_CELLS:
            return None
        sums, joint = np.add.outer(key * counts, totals).ravel(), np.outer(probabilities, masses).ravel()
        order = np.argsort(sums, kind="stable")
        starts = np.flatnonzero(np.diff(sums[order], prepend=-np.inf) > 1e-12 * np.abs(sums).max())
        merged = np.add.reduceat(joint[order], starts)
        kept = order[starts[merged > NEGLIGIBLE]]
        if len(kept) > most or len(kept) * len(keys) > 5 * _MOST_CELLS:
            return None
        chosen, parents = np.divmod(kept, len(totals))
        history.append((counts[chosen], parents))
        totals, masses = sums[kept], merged[merged > NEGLIGIBLE]
    table, lineage = np.empty((len(totals), len(keys))), np.arange(len(totals))
    for column, (counts, parents) in zip(table.T[::-1], reversed(history)):
        column[:], lineage = counts[lineage], parents[lineage]
    return table, masses / masses.sum()
