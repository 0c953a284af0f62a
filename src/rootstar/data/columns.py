"""One column of a frame or a file as numbers, truth values or categories, with its text cleaned."""

from __future__ import annotations

import datetime
import itertools
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.data import dates
from rootstar.data.numerals import DecimalMark, choose_mark, possible_marks, read_number, read_plain_numbers
from rootstar.errors import InputError
from rootstar.numerics import Array

_NEVER_LEVELS = frozenset(["", "NaN", "nan", "#N/A", "<NA>", "NaT"])
MISSING = _NEVER_LEVELS | {"NA", "N/A", "n/a", "NULL", "null"}
# Among words these may be real levels: a treatment called None, or the element Na.
_MISSING_AMONG_NUMBERS = frozenset([".", "na", "n/a", "n.a.", "nan", "none", "null"])
_ANSWERS = frozenset(["yes", "no", "y", "n", "true", "false"])
_WITH_UNIT = re.compile(r"[-+]?[$€£¥]? ?[-+]?[\d.,]*\d ?([%$€£¥]|[^\W\d][^\d]{0,7})?")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_MOST_LEVELS_WITH_UNITS = 12
_WELL_FILLED = 4
_DAY = datetime.timedelta(days=1)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Categories:
    """Codes into `levels`, whose order may have been declared. `doubt` says why only C() may use the column."""

    codes: Array
    levels: tuple[Any, ...]
    doubt: str | None = None
    is_ordered: bool = False

    def observed(self) -> Categories:
        """The same without the levels that no row has."""
        seen = np.bincount(self.codes, minlength=len(self.levels)) > 0
        levels = tuple(level for level, present in zip(self.levels, seen) if present)
        return replace(self, codes=(np.cumsum(seen) - 1)[self.codes], levels=levels)


Values = Array | Categories


def as_categories(values: Values) -> Categories:
    """Declare values to be categories, which settles any doubt."""
    if isinstance(values, Categories):
        return replace(values, doubt=None)
    levels, codes = np.unique(values, return_inverse=True)
    return Categories(codes, tuple(levels.tolist()))


@dataclass(frozen=True)
class Column:
    """Entries of `values` where `missing` is true mean nothing."""

    values: Values
    missing: Array
    notes: tuple[str, ...] = ()
    is_date: bool = False

    def take(self, rows: Array | slice) -> Values:
        if isinstance(self.values, Categories):
            return replace(self.values, codes=self.values.codes[rows])
        if self.missing.any() and (gaps := self.missing[rows]).any():
            return np.where(gaps, np.nan, self.values[rows])
        return self.values[rows]


def tidy(text: str) -> str:
    """Text without stray or invisible spaces, and with one encoding of each accent."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.split())


class ColumnReader:
    """Reads the column called `name`. `place` turns a position into words such as "row 3"."""

    def __init__(self, name: str, place: Callable[[int], str], decimal: DecimalMark, is_declared: bool) -> None:
        self._name, self._place, self._decimal, self._is_declared = name, place, decimal, is_declared

    def read(self, source: Any) -> Column:
        dtype = getattr(source, "dtype", getattr(source, "type", None))
        if dtype is None:
            return self._from_cells(list(source))
        if isinstance(source, np.ndarray) and hasattr(source, "mask"):
            return self.read((source.astype(f"{dtype.kind}8[us]") if dtype.kind in "mM" else source).tolist())
        if hasattr(getattr(dtype, "categories", None), "to_list"):
            return _from_declared(list(source), dtype.categories.to_list(), getattr(dtype, "ordered", True))
        if kind := "" if isinstance(dtype, np.dtype) else str(dtype).lower():
            as_list = getattr(source, "to_pylist", lambda: list(source))
            # Polars' Categorical and Arrow's dictionary declare an order only if they say so.
            if kind.startswith(("categorical", "dictionary")):
                return self.read(source.to_pandas()) if "ordered=1" in kind else _from_declared(as_list())
            # NumPy has no integers of 128 bits, and makes floats of those with gaps.
            if "int" in kind and ("128" in kind or np.asarray(source).dtype.kind == "f"):
                return self._from_cells(as_list())
        if (array := np.asarray(source)).ndim != 1:
            raise InputError(f"{self._name!r} must hold one value for each row, but has the shape {array.shape}.")
        if array.dtype.kind == "M" and self._is_declared:
            return self._from_cells(np.datetime_as_string(array, "auto"))
        if array.dtype.kind in "mM":
            days = array.astype(f"{array.dtype.kind}8[us]").view("m8[us]") / np.timedelta64(_DAY)
            return self._in_days(days, is_date=array.dtype.kind == "M")
        return Column(array, array != array) if array.dtype.kind in "fiub" else self._from_cells(array)

    def _in_days(self, days: Array, is_date: bool) -> Column:
        note = f"{self._name!r} is counted in days{' from 1970-01-01' * is_date}."
        return replace(_from_numbers(days), notes=(note,), is_date=is_date)

    def _from_cells(self, cells: Array | list[Any]) -> Column:
        if not self._is_declared and (plain := read_plain_numbers(cells, self._decimal, MISSING)) is not None:
            return _from_numbers(plain)
        cells = cells if isinstance(cells, list) else cells.tolist()
        try:
            distinct = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            raise InputError(f"{self._name!r} must hold one number or word for each row, not lists.") from None
        self._codes = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
        self._texts = [cell_text(cell) for cell in distinct]
        present = set(self._texts) - MISSING
        spans = {text: cell / _DAY for cell, text in zip(distinct, self._texts) if isinstance(cell, datetime.timedelta)}
        if spans and spans.keys() == present:
            return self._in_days(self._spread(spans), is_date=False)
        numerals = set(filter(possible_marks, present))
        words = {text for text in present - numerals if not numerals or text.lower() not in _MISSING_AMONG_NUMBERS}
        if not words:
            return self._from_numerals([isinstance(cell, str | bytes) for cell in distinct], numerals)
        if {text.lower() for text in present} <= {"true", "false"}:
            truth = self._spread({text: text.lower() == "true" for text in present})
            return Column(truth == 1, np.isnan(truth))
        is_dated = 2 * sum(1 for text in words if dates.DATE.fullmatch(text)) > len(present)
        if self._is_declared:
            return self._levels(present if is_dated else set(self._texts) - _NEVER_LEVELS)
        return self._from_dates(sorted(present)) if is_dated else self._from_words(words, numerals)

    def _from_numerals(self, was_text: list[bool], numerals: set[str]) -> Column:
        written = dict.fromkeys(text for text in itertools.compress(self._texts, was_text) if text in numerals)
        mark = choose_mark(list(written), self._decimal)
        values = {text: read_number(text, mark if mark and text in written else ".") for text in numerals}
        if mark is None or None in values.values():
            suspect = min(written, key=lambda text: (values[text] is not None, "," not in text, "." not in text))
            remedy = "Write all its numbers in one way, or give the file's decimal mark (decimal=',' or decimal='.')"
            return self._doubted(numerals, "has {}, whose mark may be for decimals or thousands. " + remedy, suspect)
        would_merge = self._is_declared and len(set(values.values())) < len(values)
        return self._levels(numerals) if would_merge else _from_numbers(self._spread(values))

    def _from_dates(self, present: list[str]) -> Column:
        if len(found := dates.readings(present)) == 1:
            return self._in_days(self._spread(dict(zip(present, found[0]))), is_date=True)
        suspect = next((text for text in present if not dates.readings([text])), present[-1])
        cause = "where either the day or the month may come first" if found else "which cannot be read as the rest are"
        return self._doubted(present, f"looks like dates, but has {{}}, {cause}. Write them as in 2024-01-31", suspect)

    def _from_words(self, words: set[str], numerals: set[str]) -> Column:
        counts: Counter[str] = Counter()
        for text, count in zip(self._texts, np.bincount(self._codes).tolist()):
            counts.update({} if text in MISSING else {text: count})
        rarest_first = sorted(counts, key=lambda text: (counts[text], text))
        if (usual := {_folded(text): text for text in rarest_first}).keys() <= _ANSWERS:
            self._texts = [usual.get(_folded(text), text) for text in self._texts]
            return self._levels(usual.values())
        if error := next(filter(_SPREADSHEET_ERROR.fullmatch, counts), None):
            return self._doubted(counts, "has the spreadsheet error {}. Correct it, or empty it if missing", error)
        if stray := _stray_word(counts, words, numerals):
            return self._doubted(counts, "looks like numbers, but has {}. Correct it, or empty it if missing", stray)
        if twin := alike(rarest_first):
            return self._doubted(
                counts, "has {}, and the same in other case or with a full stop. Spell them alike", twin
            )
        # A level of one row among well-filled ones takes that row out of the comparison, and is often a slip.
        is_lone = len(counts) > 2 and counts[rarest_first[0]] == 1 and counts[rarest_first[1]] >= _WELL_FILLED
        note = f"{self._name!r} has {self._locate(rarest_first[0])} only. Check its spelling."
        return replace(self._levels(counts), notes=(note,) * is_lone)

    def _spread(self, values: Mapping[str, Any], absent: float = np.nan) -> Array:
        """Each row's value, from that of its text."""
        return np.array([values.get(text, absent) for text in self._texts], type(absent))[self._codes]

    def _levels(self, kept: Collection[str], doubt: str | None = None) -> Column:
        levels = sorted(kept, key=(lambda text: (text.lower(), text)) if {*map(_folded, kept)} <= _ANSWERS else None)
        codes = self._spread({level: position for position, level in enumerate(levels)}, -1)
        return Column(Categories(codes, tuple(levels), doubt), codes < 0)

    def _locate(self, text: str) -> str:
        return f"{text!r} in {self._place(int(np.argmax(self._codes == self._texts.index(text))))}"

    def _doubted(self, levels: Collection[str], reason: str, suspect: str) -> Column:
        quoted = self._name if self._name.isidentifier() else f"`{self._name}`"
        doubt = f"The column {self._name!r} {reason.format(self._locate(suspect))}."
        return self._levels(levels, f"{doubt} If its values are categories as they stand, write C({quoted}).")


def cell_text(cell: Any) -> str:
    """A value as tidy text, with full-width letters and digits in their usual form."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    text = "" if cell is None else tidy(str(cell))
    text = text.removesuffix(" 00:00:00") if isinstance(cell, datetime.date) else text
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def _from_numbers(values: Array) -> Column:
    """Whole numbers become integers, so that a level is named 2 however it was written."""
    missing = np.isnan(values)
    filled = np.where(missing, 0.0, values)
    whole = ((np.abs(filled) < 2**53) & (filled == np.rint(filled))).all()
    return Column(filled.astype(np.int64) if whole else values, missing)


def _from_declared(cells: list[Any], order: list[Any] | None = None, is_ordered: bool = False) -> Column:
    """A column that its frame declares to be categories keeps every level, in any order that it declares."""
    positions = {level: position for position, level in enumerate(order or sorted(set(cells) - {None}))}
    codes = np.array([positions.get(cell, -1) for cell in cells], dtype=np.intp)
    levels = tuple(level if isinstance(level, numbers.Real) else cell_text(level) for level in positions)
    levels = levels if len(set(levels)) == len(levels) else tuple(map(str, positions))
    return Column(
        Categories(codes, levels, None, is_ordered or (bool(order) and order != sorted(positions, key=str))), codes < 0
    )


def _folded(text: str) -> str:
    return text.casefold().rstrip(".")


def alike(levels: Iterable[str]) -> str | None:
    """The first of two levels that may be one, as Placebo and placebo are, or may not, as Aa and aa are not."""
    first: dict[str, str] = {}
    return next((other for text in levels if (other := first.setdefault(_folded(text), text)) != text), None)


def _stray_word(counts: dict[str, int], words: set[str], numerals: set[str]) -> str | None:
    """The first word of a column that is mostly numbers, or numbers that each carry a unit."""
    strays = [text for text in counts if text in words]
    if len(numerals) > len(strays) or sum(map(counts.__getitem__, numerals)) >= sum(map(counts.__getitem__, strays)):
        return strays[0]
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, strays)}
    if len(units) == 1 and _WITH_UNIT.fullmatch(strays[0]):
        is_symbol = not (units.pop() or "%")[0].isalpha()
        return strays[0] if is_symbol or len(strays) > _MOST_LEVELS_WITH_UNITS else None
    return None
