"""Finding a row that sums or averages the rows above it, whatever its label."""

from collections.abc import Iterable

import numpy as np

from rootstar.data.columns import Categories, Column
from rootstar.numerics import Array, quietly

# The chance of a coincidence below which a row is a summary. Programs make frames, by the thousand in a simulation.
_SUSPECT_IN_FILE, _SUSPECT_IN_FRAME = 0.02, 1e-6
# The first subtotal stands near the top, and a grand total near the bottom.
_REACH = 200
_SCALES = 10.0 ** np.arange(10)


def summary_row(columns: Iterable[Column], height: int, is_file: bool) -> int | None:
    """The first row that matches in every column of numbers. Columns are read only while some row still does."""
    top = range(2, min(_REACH, height - _REACH) if is_file else 0)
    rows = np.array([*top, *range(max(2, height - (_REACH if is_file else 1)), height)], int)
    alike, labels, numbers = np.ones((2, len(rows)), bool), [], []
    for column in columns:
        if isinstance(column.values, Categories):
            labels.append(column.values.codes)
        elif len(rows):
            is_sum, is_mean = matches = _matches(column.values, column.missing, rows)
            rows, alike = rows[is_sum | is_mean], (alike & matches)[:, is_sum | is_mean]
            numbers.append(column)
        if not len(rows):
            return None
    for row, is_sum, is_one_kind in zip(rows.tolist(), alike[0], alike[0] | alike[1]):
        is_apart = any(codes[row] < 0 or codes[row] not in codes[:row] for codes in labels)
        chance = (height - row) * np.prod([_chance(column, row) for column in numbers])
        is_likely = is_file and (is_apart or (is_one_kind and not labels and (row > 2 or row == height - 1)))
        # No program gives its last row a label of its own, and then makes two columns add up to it.
        is_likely |= is_apart and is_sum and len(numbers) > 1 and row > 3
        if chance < (_SUSPECT_IN_FILE if is_likely else _SUSPECT_IN_FRAME):
            return row
    return None


def _matches(values: Array, missing: Array, rows: Array) -> Array:
    """Whether each row is the sum, and whether it is the mean, to the decimals that it shows. An empty cell is both."""
    with quietly():
        values, starts = np.where(missing, 0.0, values), np.concatenate([[0], rows])
        total, count = (np.add.reduceat(part, starts, dtype=float).cumsum()[:-1] for part in (values, ~missing))
        scaled = values[rows, None] * _SCALES
        unit = 1 / np.where(abs(scaled - np.rint(scaled)) < 1e-6, _SCALES, _SCALES[-1]).min(1)
        # The rows above may be rounded too, and their errors add up.
        slack = 0.501 * unit * np.array([np.where(unit < 1, np.sqrt(count), 1), np.ones(len(rows))])
        return missing[rows] | (abs(values[rows] - [total, total / count]) <= slack + 1e-12 * abs(total))


def _chance(column: Column, row: int) -> float:
    """That an observation has this very value, under a Cauchy law on the grid of the values above it."""
    values = np.asarray(column.take(slice(max(0, row - _REACH), row + 1)), dtype=float)
    above, value = values[:-1][np.isfinite(values[:-1])], values[-1]
    if not (len(above) and np.isfinite(value)) or value in above:
        return 1.0
    step = np.diff(np.sort([*set(above), value])).min()
    spread = max(above.std(), step)
    return min(1.0, step / (np.pi * spread * (1 + ((value - above.mean()) / spread) ** 2)))
