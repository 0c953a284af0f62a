"""Plain-text formatting shared by every result."""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence


class Readable:
    """A result whose `str` is also what a prompt or a notebook shows."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def digits(value: float, width: float = math.inf) -> str:
    """Four significant digits, or as many more as it takes to show a difference of `width` to two."""
    size = abs(value)
    if not 0 < size < math.inf:
        return f"{value:g}"
    count = max(4, min(math.ceil(math.log10(size / width)) + 3, 15)) if 0 < width < size else 4
    return f"{value:.0f}" if 10**count <= size < 1e9 else f"{value:.{count}g}"


def bullets(notes: Iterable[str]) -> str:
    """Notes to append to a text, each starting on a new line."""
    return "".join("\n" + textwrap.fill(note, 100, initial_indent="- ", subsequent_indent="  ") for note in notes)


def columns(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """A table whose columns are aligned to the right, except for those listed in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if i in left else cell.rjust(width) for i, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in rows
    )
