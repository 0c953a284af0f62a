"""Formatting, as text and as HTML, shared by every result."""

from __future__ import annotations

import ast
import html
import math
import textwrap
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Readable:
    """A result whose `str` is also what a prompt or a notebook shows."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def cell(value: Any) -> str:
    return "-" if value is None else digits(value) if isinstance(value, float) else str(value)


def pvalue_text(value: float | None) -> str:
    return "-" if value is None else "< 1e-30" if value < 1e-30 else f"{value:.3g}"


class Field(NamedTuple):
    """One column of a result. A value is None where it has no meaning."""

    key: str | None
    """Its name in `.table` and in JSON, or None if it is only printed."""
    values: Sequence[Any]
    heading: str | None = None
    """Its heading in print, or None if it is not printed."""
    show: Callable[[Any], str] = cell
    is_left: bool = False
    is_nested: bool = False
    """Whether its values are lists, which JSON holds and a data frame does not."""


class Tabular(Readable):
    """A result that shows as a `title`, a table, perhaps a `verdict`, and `notes`. It lists its columns once."""

    def fields(self) -> Sequence[Field]:
        """The first labels the rows."""
        return ()

    @property
    def table(self) -> pd.DataFrame:
        """As a data frame."""
        import pandas as pd

        index, *fields = (field for field in self.fields() if field.key and not field.is_nested)
        labels = pd.Index(list(index.values), name=index.key, tupleize_cols=False)
        return pd.DataFrame({field.key: _with_gaps(field.values) for field in fields}, labels)

    @property
    def cells(self) -> list[list[str]]:
        """As text, headings first."""
        printed = [
            [field.heading, *map(field.show, field.values)] for field in self.fields() if field.heading is not None
        ]
        return [list(row) for row in zip(*printed)]

    def records(self) -> list[dict[str, Any]]:
        """A dict for each row."""
        keyed = {field.key: field.values for field in self.fields() if field.key}
        return [dict(zip(keyed, row)) for row in zip(*keyed.values())]

    def as_dict(self) -> dict[str, Any]:
        """What the command line prints as JSON."""
        return {"table": self.records(), "notes": self._parts()[2]}

    def _parts(self) -> tuple[str, str, Sequence[str]]:
        parts: Any = self
        return parts.title, getattr(self, "verdict", ""), parts.notes

    def __str__(self) -> str:
        title, verdict, notes = self._parts()
        closing = f"\n\n{textwrap.fill(verdict, 100)}" if verdict else ""
        printed = [field for field in self.fields() if field.heading is not None]
        left = [0, *(index for index, field in enumerate(printed) if field.is_left)]
        return f"{title}\n\n{columns(self.cells, left)}{closing}{bullets(notes)}"

    def _repr_html_(self) -> str:
        title, verdict, notes = self._parts()
        heading = html.escape(title).replace("\n", "<br>")
        items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
        return f"<p><b>{heading}</b></p>{html_table(self.cells)}<p>{html.escape(verdict)}</p><ul>{items}</ul>"


def _with_gaps(values: Sequence[Any]) -> list[Any]:
    return [math.nan if value is None else value for value in values]


def html_table(cells: Sequence[Sequence[str]], minor: Container[str] = ()) -> str:
    """The first row and the first column are headings. The columns with `minor` headings get that class."""
    marks = [' class="minor"' * (heading in minor) for heading in cells[0]]
    head = "".join(f'<th scope="col"{mark}>{html.escape(cell)}</th>' for mark, cell in zip(marks, cells[0]))
    body = ""
    for first, *rest in cells[1:]:
        entries = "".join(f"<td{mark}>{html.escape(cell)}</td>" for mark, cell in zip(marks[1:], rest))
        body += f'<tr><th scope="row">{html.escape(first)}</th>{entries}</tr>'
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
    if type(value) is str:
        return repr(value)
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
