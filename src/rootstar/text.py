"""Formatting, as text and as HTML, shared by every result."""

import ast
import html
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar


class Readable:
    """A result whose `str` is also what a prompt or a notebook shows."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


class Tabular(Readable):
    """A result that shows as a title, a table, perhaps a verdict, and notes."""

    left_columns: ClassVar[Sequence[int]] = (0,)

    def _parts(self) -> tuple[str, Sequence[Sequence[str]], str, Iterable[str]]:
        parts: Any = self
        return parts.title, parts.cells, getattr(self, "verdict", ""), parts.notes

    def __str__(self) -> str:
        title, cells, verdict, notes = self._parts()
        closing = f"\n\n{textwrap.fill(verdict, 100)}" if verdict else ""
        return f"{title}\n\n{columns(cells, self.left_columns)}{closing}{bullets(notes)}"

    def _repr_html_(self) -> str:
        title, cells, verdict, notes = self._parts()
        heading = html.escape(title).replace("\n", "<br>")
        items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
        return f"<p><b>{heading}</b></p>{html_table(cells)}<p>{html.escape(verdict)}</p><ul>{items}</ul>"


def html_table(cells: Sequence[Sequence[str]]) -> str:
    """The first row and the first column are headings."""
    head = "".join(f'<th scope="col">{html.escape(cell)}</th>' for cell in cells[0])
    body = "".join(
        f'<tr><th scope="row">{html.escape(first)}</th>{"".join(f"<td>{html.escape(cell)}</td>" for cell in rest)}</tr>'
        for first, *rest in cells[1:]
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def digits(value: float, width: float = math.inf) -> str:
    """Four significant digits, or as many more as it takes to show a difference of `width` to two."""
    size = abs(value)
    if not 0 < size < math.inf:
        return f"{value:g}"
    count = max(4, min(math.ceil(math.log10(size / width)) + 3, 15)) if 0 < width < size else 4
    return f"{value:.0f}" if 10**count <= size < 1e9 else f"{value:.{count}g}"


def call_text(function: str, *arguments: object, **options: object) -> str:
    """A call as it might have been typed. An option that is None is left out, and one that is no literal stands as
    its name."""
    given = [f"{name}={_literal(value) or name}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*map(repr, arguments), *given])})"


def _literal(value: object) -> str | None:
    if hasattr(value, "shape"):
        return None if value.shape else str(value)
    try:
        ast.literal_eval(text := repr(value))
    except (SyntaxError, ValueError):
        return None
    return text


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
