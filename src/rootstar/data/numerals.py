"""Numbers as people write them: decimal points or commas, and marks between the thousands."""

import contextlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.numerics import Array


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_SAMPLE_CELLS, _LONGEST_NUMERAL = 50, 48
_TO_PYTHON = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}


@dataclass(frozen=True)
class DecimalMark:
    """The decimal mark that the user stated, the one that a file's numbers show, and the one usual in such a file."""

    stated: str | None = None
    shown: str | None = None
    usual: str | None = "."


def read_number(text: str, mark: str) -> float | None:
    text = text.replace("\u2212", "-")
    return float(text.translate(_TO_PYTHON[mark])) if _GRAMMARS[mark].fullmatch(text) else None


def read_plain_numbers(cells: Any, decimal: DecimalMark, missing: Collection[str]) -> Array | None:
    """The usual column in one step: numbers, or text whose only mark is one that a sample shows to be for decimals."""
    is_packed = isinstance(cells, np.ndarray) and cells.dtype.kind == "S"
    kinds = set() if is_packed else set(map(type, cells))
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if not is_packed and (kinds not in ({str}, {bytes}) or max(map(len, cells)) > _LONGEST_NUMERAL):
            return np.array(cells, float) if kinds <= {int, float, np.float64, type(None)} else None
        sample = {cell.decode().strip() for cell in np.array(cells[:: len(cells) // _SAMPLE_CELLS + 1], "S").tolist()}
        if not all(map(possible_marks, numerals := list(sample.difference(missing)))):
            return None
        mark, text = choose_mark(numerals, decimal), (cells := np.ascontiguousarray(cells, "S")).tobytes()
        # Python would read 1_2 as twelve.
        if mark and not any(sign.encode() in text for sign in "_.," if sign != mark or mark not in "".join(sample)):
            cells = np.frombuffer(text.replace(b",", b"."), cells.dtype) if mark == "," else cells
            with contextlib.suppress(ValueError):
                return cells.astype(float)
            return np.where(np.isin(cells, [word.encode() for word in missing]), b"nan", cells).astype(float)
    return None


def possible_marks(text: str) -> str:
    """The decimal marks under which the text is a number: both for 12 or 1,234, and none for a word."""
    if text.isdecimal():
        return ".,"
    text = text.replace("\u2212", "-")
    return "." * bool(_GRAMMARS["."].fullmatch(text)) + "," * bool(_GRAMMARS[","].fullmatch(text))


def evident_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some of the texts can be read in only one way, and they all agree."""
    evidence = {possible_marks(text) for text in texts} & {".", ","}
    return evidence.pop() if len(evidence) == 1 else None


def choose_mark(numerals: list[str], decimal: DecimalMark) -> str | None:
    """The decimal mark of one column, or None where a guess could be wrong by a factor of a thousand."""
    if decimal.stated:
        return decimal.stated
    if grouped := evident_mark(text for text in numerals if text.count(",") + text.count(".") > 1):
        return grouped
    with_comma, with_point = ([text for text in numerals if mark in text] for mark in ",.")
    if not (marked := with_comma or with_point):
        return "."
    if (with_comma and with_point) or evident_mark(marked):
        return None if with_comma and with_point else evident_mark(marked)
    # Each is now like 1,200. Whoever writes 300 with no decimals hardly writes 1.2 with three.
    among_whole = len(marked) < len(numerals)
    if with_point:
        is_padded = among_whole and any(text.endswith("0") for text in marked)
        return "." if (decimal.shown or decimal.usual) == "." and not is_padded else None
    is_agreed = decimal.usual in (None, decimal.shown) and not (among_whole and decimal.shown == ",")
    return decimal.shown if is_agreed else None
