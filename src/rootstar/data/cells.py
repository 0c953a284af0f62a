"""Delimited text cut into columns by NumPy's parser. Cells stay text until a model uses their column."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from rootstar.errors import InputError
from rootstar.limits import check_sparsity
from rootstar.numerics import Array

# A line's number in its file, from 1, and its cells.
Line = tuple[int, list[str]]

SAMPLE_LINES = 200
_END = b"\x01"
_WIDEST_PACKED = 48


def read_lines(text: bytes, separator: str, first: int) -> Iterator[Line]:
    """For the few lines that show where the table is."""
    lines = (line.decode().strip(" \n") + "\n" for line in itertools.islice(io.BytesIO(text), first - 1, None))
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), first
    try:
        for row in reader:
            yield number, row
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"Cannot read line {number} ({error}). Look for a quotation mark left open.") from None


def split_columns(text: bytes, separator: str, sample: list[Line], width: int) -> tuple[Array, list[Array], Array]:
    """From the sample's first line on: each row's line, `width` columns of UTF-8, and each row's count of cells."""
    mark, first = separator.encode(), sample[0][0]
    if mark == b" " or (b'"' in text and b' "' in text):
        text = re.sub(rb"(?m)^ +| +$|(?<=%s) +" % re.escape(mark), b"", text)
    count = int(np.count_nonzero(np.frombuffer(text, "u1") == ord("\n"))) - first + 1
    check_sparsity(count * width, len(text))
    # NumPy wants full rows, so each line gains a cell that marks its end, and enough empty ones.
    padding = mark + _END + mark * (width - 1) + b"\n"
    source = text.replace(b"\n", padding)
    cells = itertools.zip_longest([""] * width, *(row[:width] for _, row in sample), fillvalue="")
    sizes = [max(map(len, column)) + 5 for column in cells]
    lines = np.arange(first, first + count)
    while True:
        *columns, ends = _parse(source, separator, first, count, [*sizes, 1], padding)
        if is_folded := len(ends) < len(lines):
            lines = np.array([number for number, _ in read_lines(text, separator, first)])
        # A cell that fills its field may have been cut short, and one with a line break holds padding.
        packed = [k for k, size in enumerate(sizes) if size <= _WIDEST_PACKED]
        if not (cut := [k for k in packed if is_folded or columns[k][:, None].view("u1")[:, -1].any()]):
            break
        for k in cut:
            sizes[k] = _WIDEST_PACKED + (is_folded or sizes[k] == _WIDEST_PACKED)
    odd = np.flatnonzero(ends != _END)
    lengths = np.full(len(ends), width)
    lengths[odd] += 1
    for position, column in enumerate(columns):
        ending = odd[column[odd] == _END]
        lengths[ending], column[ending] = position, b""
    return lines, columns, lengths


def _parse(source: bytes, separator: str, first: int, count: int, sizes: list[int], padding: bytes) -> list[Array]:
    """Latin-1 passes each byte through. Long text is held as objects, since one cell would widen all its column."""
    fields = [(f"f{k}", f"S{size}" if size <= _WIDEST_PACKED else "O") for k, size in enumerate(sizes)]
    long = [k for k, size in enumerate(sizes) if size > _WIDEST_PACKED]
    converters = dict.fromkeys(long, lambda cell: cell.encode("latin-1").replace(padding, b" "))
    layout = {"skiprows": first - 1, "max_rows": count, "usecols": range(len(sizes)), "ndmin": 1, "encoding": "latin-1"}
    try:
        rows = np.loadtxt(io.BytesIO(source), fields, None, separator, converters, quotechar='"', **layout)  # type: ignore[call-overload]
    except ValueError as error:
        raise InputError(f"Cannot read the table ({error}). Look for a quotation mark left open.") from None
    return [rows[name] for name, _ in fields]
