"""Reading tables from CSV, TSV, Excel and Parquet files, and writing results without risk to an existing file."""

from __future__ import annotations

import csv
import functools
import io
import itertools
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rootstar.data.bulk import BulkReader
from rootstar.data.layout import SAMPLE_LINES, Line, find_table
from rootstar.data.numerals import DecimalMark
from rootstar.data.table import Table
from rootstar.errors import InputError, check_choice, import_extra, listed

# In order of preference on a tie: a comma may also be a decimal mark, and a space part of a value.
_SEPARATORS = "\t;|, "
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a file, or standard input for "-", into a table for `fit`. Its format is told from its content.

    `sheet` is a worksheet's name, or its number from 1. `decimal` ("." or ","), `header_line` (from 1) and `encoding`
    are needed only where the file leaves them in doubt.
    """
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    if header_line is not None and not (isinstance(header_line, int) and header_line > 0):
        raise InputError(f"The header's line is a whole number from 1, not {header_line!r}.")
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from None
    notes: list[str] = []
    if content.startswith(_WORKBOOK_SIGNATURES):
        lines = _sheet_lines(content, sheet, decimal or ".", notes)
        return find_table(lines, DecimalMark(decimal), header_line, notes)
    if sheet is not None:
        raise InputError(f"{os.fspath(path)!r} is not a workbook, so it has no sheet {sheet!r}.")
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return Table(_parquet_frame(content), DecimalMark(decimal))
    text = _decode(content, encoding)
    separator = _separator(text)
    likely = "," if separator == ";" else None
    lines = _text_lines(text, separator)
    return find_table(lines, DecimalMark(decimal, likely), header_line, notes, BulkReader(text, separator))


def _decode(content: bytes, encoding: str | None) -> list[str]:
    from charset_normalizer import from_bytes

    # A table is not prose, so no reading is too untidy to accept.
    match = from_bytes(content, cp_isolation=[encoding] if encoding else ["utf_8", "utf_16", "cp1252"], threshold=10)
    if (best := match.best()) is None or "\0" in (text := str(best)):
        raise InputError(
            f"The file is not a workbook, a Parquet file, or text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as CSV in UTF-8, or name its encoding (encoding=)."
        )
    # str.splitlines would also break at form feeds and other characters that a cell may hold.
    return io.StringIO(text, newline="").readlines()


def _separator(text: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells. csv.Sniffer is misled by a title."""

    def agreeing_lines(separator: str) -> int:
        rows = csv.reader(text[:SAMPLE_LINES], delimiter=separator, skipinitialspace=True)
        try:
            widths = Counter(len(row) for row in rows if any(row))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1 and count > widths[1]), default=0)

    # Under one name, commas between digits are decimal marks, and the file has no separator.
    if text and "," not in text[0] and re.fullmatch(r"(?:[-+\d,NA]*[\r\n])*[-+\d,]*", "".join(text[1:SAMPLE_LINES])):
        return "\t"
    best = max(_SEPARATORS[:-1], key=agreeing_lines)
    return best if agreeing_lines(best) or not agreeing_lines(" ") else " "


def _text_lines(text: list[str], separator: str) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Cannot read line {number} ({error}). Look for a quotation mark left open.") from None


def _sheet_lines(content: bytes, sheet: str | int | None, mark: str, notes: list[str]) -> Iterator[Line]:
    calamine = import_extra("python_calamine", "files")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = workbook.sheet_names
        worksheet = functools.cache(functools.partial(workbook.get_sheet_by_name, load_merged_cells=False))
        if sheet is None:
            # A cover sheet has a few lines in one column.
            sheet = max(names, key=lambda name: min(worksheet(name).width, 2))
            if len(names) > 1:
                notes.append(f"Read the sheet {sheet!r}. The workbook has {listed(names)}.")
        choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if str(sheet) not in choices:
            raise InputError(f"The workbook has no sheet {sheet!r}. Choose from {listed(names)}.")
        rows = worksheet(choices[str(sheet)]).to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read the workbook ({error}). Save it again, without a password, or as CSV.") from None

    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return cell.value if isinstance(cell, calamine.CellError) else str(cell)
        return f"{cell:.0f}" if cell.is_integer() else repr(cell).replace(".", mark)

    return zip(itertools.count(1), ([text(cell) for cell in row] for row in rows))


def _parquet_frame(content: bytes) -> Any:
    polars = import_extra("polars", "files")
    try:
        return polars.read_parquet(content)
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException, OSError) as error:
        raise InputError(f"Cannot read the Parquet file: {error}") from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text. The file is replaced only once the whole text is written."""
    try:
        content = text.encode()
        target = Path(path).expanduser()
        if target.exists() and not target.is_file():
            target.write_bytes(content)
            return
        target = target.resolve()
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {os.fspath(path)!r}: the file is read-only.")
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {getattr(error, 'strerror', error)}.") from None


def write_csv(frame: Any, path: str | os.PathLike[str]) -> None:
    """Write a pandas frame, with its index unless that only counts the rows.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """

    def inert(value: Any) -> Any:
        runs = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
        return f"'{value}" if runs else value

    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(allow_duplicates=True)
    write_text(path, frame.astype(object).map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\r\n"))
