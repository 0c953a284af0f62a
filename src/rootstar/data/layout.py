"""Finding the table in rows of cells: past titles, empty rows, row names and footnotes."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rootstar.data.bulk import BulkReader
from rootstar.data.columns import MISSING, tidy
from rootstar.data.numerals import DecimalMark, evident_mark, possible_marks
from rootstar.data.table import Heading, Table
from rootstar.errors import InputError

# A line's number in its file, from 1, and its cells.
Line = tuple[int, list[str]]

SAMPLE_LINES = 200
_CHUNK_LINES = 200
_SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|median|sd|std\.? ?dev\.?):?", re.I)


class _Cells:
    """A column's text, joined in chunks, since separate Python strings take eight times the memory."""

    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._length = 0

    def extend(self, cells: tuple[str, ...]) -> None:
        self._chunks.append("\0".join(cells))
        self._length += len(cells)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(chunk.split("\0") for chunk in self._chunks)

    def last(self, count: int) -> list[str]:
        return "\0".join(self._chunks[-2:]).split("\0")[-count:]


def find_table(
    lines: Iterable[Line],
    decimal: DecimalMark,
    header_line: int | None,
    notes: list[str],
    bulk: BulkReader | None = None,
) -> Table:
    filled = (line for line in lines if "".join(line[1]).strip() and line[0] >= (header_line or 0))
    sample = list(itertools.islice(filled, SAMPLE_LINES))
    if not sample:
        raise InputError("The file is empty." if header_line is None else f"Nothing stands on line {header_line}.")
    start = 0 if header_line else _header_position(sample)
    number, header = sample[start]
    if header_line is None and not any(map(_is_word, header)):
        raise InputError(f"Line {number} holds numbers where the column names should be. Add a line of names above it.")
    if start:
        notes.append(f"The column names were read from line {number}, and the lines above it were skipped.")
    body = sample[start + 1 :]
    if _has_row_names(header, body):
        header = ["", *header]
    likely = evident_mark(tidy(cell) for _, row in body for cell in row) or decimal.likely
    cells = bulk.columns(body[0][0], len(header), decimal.stated or likely or ".") if bulk and body else None
    numbers: Sequence[int]
    if cells and not any(_SUMMARY.fullmatch(str(cell).strip()) for column in cells for cell in column[-3:]):
        _refuse_units_row(*_rectangle(iter(body), len(header), []))
        numbers = range(body[0][0], body[0][0] + len(cells[0]))
    else:
        numbers, cells = _rectangle(itertools.chain(body, filled), len(header), notes)
        _refuse_units_row(numbers, cells)
        _refuse_summary_rows(numbers, cells)
    columns = {Heading(name, position): cells[position] for position, name in enumerate(header) if tidy(name)}
    return Table(columns, DecimalMark(decimal.stated, likely), numbers, notes)


def _is_word(cell: str) -> bool:
    return (text := tidy(cell)) not in MISSING and not possible_marks(text)


def _extent(row: list[str]) -> int:
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


def _header_position(sample: list[Line]) -> int:
    """The line with the most words before the numbers begin. Of equals, the first after the last empty line."""
    has_numbers = [any(possible_marks(tidy(cell)) for cell in row) for _, row in sample[:50]]
    end = next((index for index in range(1, 50) if has_numbers[index : index + 3] == [True] * 3), len(has_numbers))

    def words(row: list[str]) -> int:
        # R leaves the corner above its row names empty; and a comment is no header, however many commas it has.
        is_comment = row[0].startswith("# ")
        return 0 if is_comment else sum(map(_is_word, row)) + (not row[0].strip() and all(map(_is_word, row[1:])))

    counts = [words(row) for _, row in sample[: end + 1]]
    best = counts.index(max(counts))
    for index in range(best + 1, len(counts) - 1):
        after_gap = sample[index][0] > sample[index - 1][0] + 1
        if after_gap and counts[index] == counts[best] > counts[index + 1] and not has_numbers[index]:
            best = index if sample[index][1] != sample[best][1] else best
    return best


def _has_row_names(header: list[str], body: list[Line]) -> bool:
    """R's write.table gives the column of row names no heading at all."""
    if not body or Counter(_extent(row) for _, row in body).most_common(1)[0][0] != len(header) + 1:
        return False
    names = [row[0].strip() for _, row in body]
    looks_named = all(map(_is_word, names)) or (all(map(str.isdecimal, names)) and len(header) > 1)
    return names == [str(count) for count in range(1, len(body) + 1)] or (looks_named and len(set(names)) == len(names))


def _rectangle(body: Iterator[Line], width: int, notes: list[str]) -> tuple[list[int], list[_Cells]]:
    """The line of each row, and the cells of each column."""
    numbers: list[int] = []
    remarks: list[int] = []
    short: list[int] = []

    def rows() -> Iterator[list[str]]:
        for number, row in body:
            if width > 1 and _is_remark(row, after_gap=bool(numbers) and number > numbers[-1] + 1):
                remarks.append(number)
                continue
            if len(row) > width and _extent(row) > width:
                raise InputError(
                    f"Line {number} has {_extent(row)} cells, but the header has {width}. Put quotes round a value "
                    "that holds the separator, such as a decimal comma; or give the header's line (header_line=)."
                )
            if len(row) < width:
                short.append(number)
            numbers.append(number)
            yield row if len(row) == width else (row + [""] * width)[:width]

    remaining = rows()
    columns = [_Cells() for _ in range(width)]
    while chunk := list(itertools.islice(remaining, _CHUNK_LINES)):
        for column, cells in zip(columns, zip(*chunk)):
            column.extend(cells)
    if remarks:
        notes.append(f"Skipped {len(remarks):,} line(s) of remarks, the first being line {remarks[0]}.")
    if short:
        notes.append(
            f"{len(short):,} line(s) end early, the first being line {short[0]}: their last cells are missing."
        )
    return numbers, columns


def _is_remark(row: list[str], after_gap: bool) -> bool:
    if row[0].startswith("# "):
        return True
    return (len(row) == 1 or after_gap) and _extent(row) == 1 and _is_word(row[0])


def _refuse_units_row(numbers: list[int], columns: list[_Cells]) -> None:
    """A row of units would pass for an observation where its columns are used as categories."""
    heads = [list(itertools.islice(column, 50)) for column in columns]
    if len(numbers) < 4 or any(possible_marks(tidy(head[0])) for head in heads):
        return
    above_numbers = [
        column[0] for column in heads if not any(map(_is_word, column[1:])) and any(map(possible_marks, column))
    ]
    if above_numbers and all(map(_is_word, above_numbers)):
        raise InputError(
            f"A column of numbers has {above_numbers[0]!r} in row 1 (line {numbers[0]} of the file). "
            "Delete that line if it holds units, or else correct it."
        )


def _refuse_summary_rows(numbers: list[int], columns: list[_Cells]) -> None:
    """A total below the data would pass for an observation when its label's column is not in the formula."""
    count = min(len(numbers) - 1, 3)
    if count < 1:
        return
    rows = list(zip(*(column.last(count) for column in columns)))
    for number, row in zip(numbers[::-1], rows[::-1]):
        label, column = next((cell, column) for cell, column in zip(row, columns) if cell.strip())
        if _SUMMARY.fullmatch(label.strip()) and list(column).count(label) == 1:
            raise InputError(
                f"Line {number}, labelled {label.strip()!r}, looks like a summary of the rows above it. "
                "Delete it, or give it another label if it is an observation."
            )
