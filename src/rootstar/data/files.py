"""Reading tables from CSV, TSV, Excel and Parquet files, and writing results without risk to an existing file."""

from __future__ import annotations

import csv
import datetime
import functools
import io
import os
import sys
from pathlib import Path
from typing import Any

from rootstar.data.layout import find_table
from rootstar.data.numerals import DecimalMark
from rootstar.data.table import Table
from rootstar.errors import InputError, check_choice, import_extra, listed

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    last_line: int | None = None,
    row_names: bool | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a file, or standard input for "-", into a table for `fit`. Its format is told from its content.

    `sheet` is a worksheet's name, or its number from 1. The rest are needed only where the file leaves them in doubt:
    `decimal` ("." or ","), the lines of the header and of the last observation (from 1), whether a column that the
    header lacks is the first (`row_names`), and `encoding`.
    """
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    if row_names not in (None, True, False):
        raise InputError(f"row_names= is True or False, not {row_names!r}.")
    for line in (header_line, last_line):
        if line is not None and not (isinstance(line, int) and 0 < line < sys.maxsize):
            raise InputError(f"A line's number is a whole number from 1, not {line!r}.")
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from None
    if content.startswith(_WORKBOOK_SIGNATURES):
        text, notes = _sheet_text(content, sheet, decimal or ".")
        table = find_table(text.encode(), ",", decimal, header_line, last_line, row_names)
        table.notes = (*notes, *table.notes)
        return table
    if sheet is not None:
        raise InputError(f"{os.fspath(path)!r} is not a workbook, so it has no sheet {sheet!r}.")
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return Table(_parquet_frame(content), DecimalMark(decimal))
    return find_table(_as_utf8(content, encoding), None, decimal, header_line, last_line, row_names)


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    from charset_normalizer import from_bytes

    # A table is not prose, so no reading is too untidy to accept.
    match = from_bytes(content, cp_isolation=[encoding] if encoding else ["utf_8", "utf_16", "cp1252"], threshold=10)
    best = match.best()
    if best is None or b"\0" in (text := content if best.encoding == "utf_8" and not best.bom else str(best).encode()):
        raise InputError(
            f"The file is not a workbook, a Parquet file, or text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as CSV in UTF-8, or name its encoding (encoding=)."
        )
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    return text + b"\n" * (not text.endswith(b"\n"))


def _sheet_text(content: bytes, sheet: str | int | None, mark: str) -> tuple[str, list[str]]:
    notes, calamine = [], import_extra("python_calamine", "files")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        names, has_merges = workbook.sheet_names, b"opendocument" not in content[:100]
        worksheet = functools.cache(functools.partial(workbook.get_sheet_by_name, load_merged_cells=has_merges))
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
    for (top, left), (bottom, right) in worksheet(choices[str(sheet)]).merged_cell_ranges if has_merges else ():
        # A block that is merged across columns too is a title or a remark.
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]

    def text(cell: Any) -> str:
        if not isinstance(cell, float | datetime.timedelta):
            return cell.value if isinstance(cell, calamine.CellError) else " ".join(str(cell).split())
        cell = cell if isinstance(cell, float) else cell / datetime.timedelta(days=1)
        return f"{cell:.0f}" if cell.is_integer() else repr(cell).replace(".", mark)

    csv.writer(written := io.StringIO(), lineterminator="\n").writerows(map(text, row) for row in rows)
    return written.getvalue(), notes


def _parquet_frame(content: bytes) -> Any:
    arrow, parquet = (import_extra(module, "files") for module in ("pyarrow", "pyarrow.parquet"))
    try:
        return parquet.ParquetFile(arrow.BufferReader(content)).read(use_threads=False)
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read the Parquet file: {error}") from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text. The file is replaced only once the whole text is written."""
    import shutil
    import tempfile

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
