"""Long, regular text tables, read by pandas' parser. It is the quicker once a file repays the import."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import EXACT_INTEGERS, MISSING

FEWEST_LINES = 30_000


@dataclass(frozen=True)
class BulkReader:
    text: list[str]
    separator: str

    def columns(self, first_line: int, width: int, mark: str) -> list[Any] | None:
        """From that line on. None unless each line is one full row, since any other needs a note or a refusal."""
        lines = self.text[first_line - 1 :]
        while lines and not lines[-1].strip():
            lines.pop()
        if len(lines) < FEWEST_LINES:
            return None
        body = "".join(lines)
        if body.count(self.separator) != len(lines) * (width - 1) or "# " in body or mark == self.separator:
            return None
        import pandas as pd

        layout = {"sep": self.separator, "header": None, "skipinitialspace": True, "skip_blank_lines": False}
        values = {"decimal": mark, "na_values": list(MISSING), "keep_default_na": False, "low_memory": False}
        try:
            frame = pd.read_csv(io.BytesIO(body.encode()), **layout, **values)
        except (ValueError, OverflowError):
            return None
        if frame.shape != (len(lines), width) or frame.isna().all(axis=1).any():
            return None
        columns = [frame[position].to_numpy() for position in range(width)]
        if any(column.dtype == float and (np.abs(column) >= EXACT_INTEGERS).any() for column in columns):
            return None
        # From a list, whole numbers become integers, as they do from text.
        return [column.tolist() if _is_whole(column) else column for column in columns]


def _is_whole(column: Any) -> bool:
    return column.dtype == float and np.array_equal(column, np.rint(column), equal_nan=True)
