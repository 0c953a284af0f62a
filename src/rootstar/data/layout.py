"""Finding the table in delimited text: past titles, empty rows, row names and footnotes."""

import csv
import io
import itertools
import re
from collections import Counter

import numpy as np

from rootstar.data.cells import SAMPLE_LINES, Line, read_lines, split_columns
from rootstar.data.columns import MISSING, cell_text, tidy
from rootstar.data.numerals import DecimalMark, evident_mark, possible_marks
from rootstar.data.table import Table
from rootstar.errors import InputError
from rootstar.numerics import Array

# In order of preference on a tie: a comma may also be a decimal mark, and a space part of a value.
_SEPARATORS = "\t;|, "
_HEAD_ROWS = 50
_STATISTIC = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|median|sd|std\.? ?dev\.?):?", re.I)


def find_table(
    text: bytes, sep: str | None, mark: str | None, first: int | None, last: int | None, row_names: bool | None
) -> Table:
    """`text` is UTF-8, with a line feed after each line. The last four arguments are options of `read_table`."""
    notes: list[str] = []
    text = text if last is None else b"\n".join([*text.split(b"\n", last)[:-1], b""])
    top = itertools.islice(io.BytesIO(text), (first or 1) - 1, None)
    separator = sep or _separator([line.decode() for line in itertools.islice(top, SAMPLE_LINES)])
    filled = (line for line in read_lines(text, separator, first or 1) if "".join(line[1]).strip())
    if not (sample := list(itertools.islice(filled, SAMPLE_LINES))):
        raise InputError("The file is empty." if first is None else f"Nothing stands on line {first}.")
    start = 0 if first else _header_position(sample)
    (number, header), body = sample[start], sample[start + 1 :]
    if first is None and not any(map(_is_word, header)):
        raise InputError(f"Line {number} holds numbers where the column names should be. Add a line of names above it.")
    if start:
        notes.append(f"The column names were read from line {number}, and the lines above it were skipped.")
    if not body:
        raise InputError("The data have no rows.")
    rows = [row for _, row in body if _extent(row) > 1 and not row[0].startswith("# ")] or [header]
    if row_names or (row_names is None and _has_row_names(text, header, rows)):
        header = ["", *header]
    width = max(len(header), (max if row_names is False else min)(map(len, rows)))
    lines, columns, lengths = split_columns(text, separator, body, width)
    keep = _observations(lines, columns, lengths, notes)
    lines, lengths, columns = lines[keep], lengths[keep], [column[keep] for column in columns]
    _check_lengths(lines, columns[len(header) :] * (row_names is not False), lengths, header, width, notes)
    heads = [[cell.decode() for cell in column[:_HEAD_ROWS].tolist()] for column in columns]
    _refuse_units_row(lines, heads)
    if last is None:
        _refuse_statistics(lines, columns)
    named: dict[str, Array] = {}
    for name, column in zip(header, columns):
        # A header may repeat a name, and the table sees past spaces.
        named[name + " " * len(named) * (name in named)] = column
    shown = evident_mark(tidy(cell) for head in map(set, heads) if not any(map(_is_word, head)) for cell in head)
    decimal = DecimalMark(mark, shown, {",": ".", ";": ","}.get(separator) if width > 1 else ".")
    return Table({name: named[name] for name in named if tidy(name)}, decimal, lines, notes, last is None)


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells. csv.Sniffer is misled by a title."""

    def agreeing_lines(separator: str) -> int:
        try:
            widths = Counter(
                len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if any(row)
            )
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1 and count > widths[1]), default=0)

    # Under one name, commas between digits are decimal marks, and the file has no separator.
    if lines and "," not in lines[0] and re.fullmatch(r"[-+\d,NA\n]*", "".join(lines[1:])):
        return "\t"
    counts = {separator: agreeing_lines(separator) for separator in _SEPARATORS[:-1]}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] or not agreeing_lines(" ") else " "


def _is_word(cell: str) -> bool:
    return (text := tidy(cell)) not in MISSING and not possible_marks(text)


def _extent(row: list[str]) -> int:
    return next((position for position in range(len(row), 0, -1) if row[position - 1].strip()), 0)


def _header_position(sample: list[Line]) -> int:
    """The line with the most words before the numbers begin. Of equals, the first after the last empty line."""
    has_numbers = [any(possible_marks(tidy(cell)) for cell in row) for _, row in sample[:_HEAD_ROWS]]
    end = next(
        (index for index in range(1, _HEAD_ROWS) if has_numbers[index : index + 3] == [True] * 3), len(has_numbers)
    )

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


def _has_row_names(text: bytes, header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table gives its row numbers no heading, and quotes them as it quotes no other numbers."""
    start = re.escape(f'\n"{rows[0][0]}"'.encode()) + rb"[^\n]*[\t;|, ][-\d]"
    is_numbered = all(len(row) == len(header) + 1 and row[0].isdecimal() for row in rows)
    return is_numbered and re.search(start, text) is not None


def _observations(lines: Array, columns: list[Array], lengths: Array, notes: list[str]) -> Array | slice:
    """The rows that are neither empty nor remarks: comments, and words that stand alone on a line or after a gap."""
    # Only a row that starts with # or whose second cell looks empty needs a closer look.
    firsts = [column.astype("S1") for column in columns[:2]]
    empty, remarks, previous = [], [], -2
    for row in np.flatnonzero((firsts[0] == b"#") | (firsts[-1] <= b" ")).tolist():
        cell = cell_text(columns[0][row])
        is_alone = not any(column[row].strip() for column in columns[1:])
        after_gap = previous == row - 1
        if is_alone and not cell:
            empty.append(previous := row)
        elif len(columns) > 1 and (
            cell[:2] == "# " or (is_alone and _is_word(cell) and (lengths[row] == 1 or after_gap))
        ):
            remarks.append(previous := row)
    if remarks:
        notes.append(f"Skipped {len(remarks):,} line(s) of remarks, the first being line {lines[remarks[0]]}.")
    return np.delete(np.arange(len(lines)), empty + remarks) if empty or remarks else slice(None)


def _check_lengths(
    lines: Array, unnamed: list[Array], lengths: Array, header: list[str], width: int, notes: list[str]
) -> None:
    is_long = np.any([lengths > width, *(np.strings.strip(column.astype("S9")) != b"" for column in unnamed)], axis=0)
    if is_long.any():
        raise InputError(
            f"Line {lines[is_long.argmax()]} has more cells than the header's {len(header)}. If its first cell names "
            "the row, give row_names=True; if the last column has no name, give row_names=False. Put quotes round a "
            "value that holds the separator, such as a decimal comma. Or give header_line= and last_line=."
        )
    if len(short := lines[lengths < _extent(header)]):
        notes.append(
            f"{len(short):,} line(s) end early, the first being line {short[0]}: their last cells are missing."
        )


def _refuse_units_row(lines: Array, heads: list[list[str]]) -> None:
    """A row of units would pass for an observation where its columns are used as categories."""
    if len(lines) < 4 or any(possible_marks(tidy(head[0])) for head in heads):
        return
    above_numbers = [head[0] for head in heads if not any(map(_is_word, head[1:])) and any(map(possible_marks, head))]
    if above_numbers and all(map(_is_word, above_numbers)):
        raise InputError(
            f"A column of numbers has {above_numbers[0]!r} in row 1 (line {lines[0]} of the file). "
            "Delete that line if it holds units, or else correct it."
        )


def _refuse_statistics(lines: Array, columns: list[Array]) -> None:
    """A median, or a total that is out of date, shows only by its label."""
    for row in range(max(1, len(lines) - 3), len(lines)):
        column = next(column for column in columns if column[row].strip())
        if _STATISTIC.fullmatch(label := cell_text(column[row])) and np.count_nonzero(column == column[row]) == 1:
            raise InputError(
                f"Line {lines[row]}, labelled {label!r}, looks like a summary of the rows above it. "
                "Delete it, or give the line of the last observation (last_line=)."
            )
