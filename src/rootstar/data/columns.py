"""One column of a frame or a file as numbers, truth values or categories, with its text cleaned."""

from __future__ import annotations

import contextlib
import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.data.numerals import DecimalMark, choose_mark, possible_marks, read_number
from rootstar.errors import InputError, listed
from rootstar.numerics import Array

MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT"])
# Among words these may be real levels: a treatment called None, or the element Na.
_MISSING_AMONG_NUMBERS = frozenset([".", "na", "n/a", "n.a.", "nan", "none", "null"])
_ANSWERS = frozenset(["yes", "no", "y", "n", "true", "false"])
_WITH_UNIT = re.compile(r"[-+]?[$€£¥]? ?[-+]?[\d.,]*\d ?([%$€£¥]|[^\W\d][^\d]{0,7})?")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_MOST_LEVELS_WITH_UNITS = 12
_WELL_FILLED = 4
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Categories:
    """Codes into `levels`. `doubt` says why the column may be used only where it is declared to be categories."""

    codes: Array
    levels: tuple[Any, ...]
    doubt: str | None = None

    def observed(self) -> Categories:
        """The same without the levels that no row has."""
        seen = np.bincount(self.codes, minlength=len(self.levels)) > 0
        levels = tuple(level for level, present in zip(self.levels, seen) if present)
        return Categories((np.cumsum(seen) - 1)[self.codes], levels, self.doubt)


Values = Array | Categories


def as_categories(values: Values) -> Categories:
    """Declare values to be categories, which settles any doubt."""
    if isinstance(values, Categories):
        return Categories(values.codes, values.levels)
    levels, codes = np.unique(values, return_inverse=True)
    return Categories(codes, tuple(levels.tolist()))


@dataclass(frozen=True)
class Column:
    """Entries of `values` where `missing` is true mean nothing."""

    values: Values
    missing: Array
    notes: tuple[str, ...] = ()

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


@dataclass(frozen=True)
class ColumnReader:
    """Reads the column called `name`. `place` turns a position into words such as "row 3"."""

    name: str
    place: Callable[[int], str]
    decimal: DecimalMark

    def read(self, source: Any) -> Column:
        dtype = getattr(source, "dtype", None)
        if isinstance(source, np.ma.MaskedArray):
            return self._from_cells(source.tolist())
        if dtype is None:
            return self._from_cells(list(source))
        if str(dtype) in ("Int128", "UInt128"):
            # These types of polars have no counterpart in NumPy.
            return self._from_cells(source.to_list())
        if str(dtype) == "Categorical":
            # Unlike an Enum, this type of polars declares no order.
            return self._from_declared(source.to_list(), None)
        if hasattr(dtype, "categories"):
            return self._from_declared(list(source), dtype.categories.to_list())
        array = np.asarray(source)
        if array.ndim != 1:
            raise InputError(f"{self.name!r} must hold one value for each row, but has the shape {array.shape}.")
        if array.dtype.kind == "f":
            missing = np.isnan(array)
            # Nullable integers arrive as floats once one of them is missing.
            nullable = not isinstance(dtype, np.dtype) and "int" in str(dtype).lower()
            return self._from_cells(list(source)) if nullable else Column(array, missing)
        if array.dtype.kind in "iub":
            return Column(array, np.zeros(len(array), bool))
        if array.dtype.kind in "mM":
            column = self._from_declared(array.astype(str).tolist(), None)
            return self._doubted(column, "holds dates or durations. Convert them to numbers, such as days")
        return self._from_cells(array.tolist())

    def _from_cells(self, cells: list[Any]) -> Column:
        if (plain := self._plain_numbers(cells)) is not None:
            return _from_numbers(plain)
        distinct, codes = self._factorize(cells)
        texts = [cell_text(cell) for cell in distinct]
        present = {text for text in texts if text not in MISSING}
        if present and {text.lower() for text in present} <= {"true", "false"}:
            truth = np.array([text.lower() == "true" for text in texts])
            return Column(truth[codes], np.array([text in MISSING for text in texts])[codes])
        words = {text for text in present if not possible_marks(text) and text.lower() not in _MISSING_AMONG_NUMBERS}
        if words or (present and not any(possible_marks(text) for text in present)):
            return self._from_words(texts, codes, words)
        return self._from_numerals(distinct, texts, codes)

    def _plain_numbers(self, cells: list[Any]) -> Array | None:
        """The usual column of numbers, or of their text, converted in one step."""
        kinds = set(map(type, cells))
        if kinds == {str}:
            joined, mark = "".join(cells), self.decimal.stated or self.decimal.likely
            # Python would read 1_2 as twelve.
            if "_" in joined or (mark == "," and "." in joined):
                return None
            if mark == "," or "N" in joined or not all(cells):
                cells = ["nan" if cell in MISSING else cell.replace("," if mark == "," else ".", ".") for cell in cells]
        elif not kinds <= {int, float, np.float64}:
            return None
        with contextlib.suppress(ValueError, OverflowError):
            values = np.fromiter(map(float, cells), float, len(cells))
            return None if (np.abs(values) >= EXACT_INTEGERS).any() else values
        return None

    def _factorize(self, cells: list[Any]) -> tuple[list[Any], Array]:
        try:
            positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            raise InputError(f"{self.name!r} must hold one number or word for each row, not lists.") from None
        return list(positions), np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))

    def _from_numerals(self, cells: list[Any], texts: list[str], codes: Array) -> Column:
        written = [text for cell, text in zip(cells, texts) if isinstance(cell, str) and possible_marks(text)]
        mark = choose_mark(written, self.decimal)
        values: list[float | None] = [
            read_number(text, (mark or ".") if isinstance(cell, str) else ".") if possible_marks(text) else np.nan
            for cell, text in zip(cells, texts)
        ]
        if mark is None or None in values:
            suspects = [text for text, value in zip(texts, values) if value is None]
            suspect = (suspects or [text for text in written if "," in text] or [t for t in written if "." in t])[0]
            return self._doubted(
                self._from_words(texts, codes, set()),
                f"has {self._locate(suspect, texts, codes)}, and its decimal mark is unclear. Write all its numbers "
                "in one way, or give the file's mark (decimal=',' or decimal='.')",
            )
        if all(text.isdigit() or text in MISSING for text in texts) and max(map(len, texts), default=0) > 15:
            exact = np.array([0 if text in MISSING else int(text) for text in texts], dtype=object)
            if exact.max() < 2**63:
                return Column(exact.astype(np.int64)[codes], np.array([text in MISSING for text in texts])[codes])
        return _from_numbers(np.array(values, dtype=float)[codes])

    def _from_words(self, texts: list[str], codes: Array, words: set[str]) -> Column:
        counts: dict[str, int] = defaultdict(int)
        for text, count in zip(texts, np.bincount(codes).tolist()):
            if text not in MISSING:
                counts[text] += count
        spellings, clash = _common_spellings(counts)
        names = {spellings.get(text, text) for text in counts}
        ignore_case = spellings or {name.lower() for name in names} <= _ANSWERS
        levels = sorted(names, key=(lambda name: (name.casefold(), name)) if ignore_case else None)
        column = _coded([spellings.get(text, text) for text in texts], codes, levels)
        if spellings:
            changes = ", ".join(f"{rare!r} as {usual!r}" for rare, usual in list(spellings.items())[:10])
            column = replace(
                column, notes=(f"In {self.name!r}, letter case and final full stops were ignored, reading {changes}.",)
            )
        if lone := _lone_level(counts, spellings):
            found = self._locate(lone, texts, codes)
            column = replace(column, notes=(*column.notes, f"{self.name!r} has {found} only. Check its spelling."))
        if error := next(filter(_SPREADSHEET_ERROR.fullmatch, counts), None):
            found = self._locate(error, texts, codes)
            return self._doubted(column, f"has the spreadsheet error {found}. Correct it, or empty it if missing")
        if stray := _stray_word(counts, words):
            found = self._locate(stray, texts, codes)
            column = replace(column, notes=(*column.notes, f"{self.name!r} is used as categories, with {found}."))
            return self._doubted(column, f"looks like numbers, but has {found}. Correct it, or empty it if missing")
        if clash:
            return self._doubted(
                column, f"has levels that differ only in case or a full stop: {listed(clash)}. Spell them alike"
            )
        return column

    def _from_declared(self, cells: list[Any], order: list[Any] | None) -> Column:
        """A column that its frame declares to be categories keeps the declared order of its levels."""

        def label(cell: Any) -> Any:
            text = cell_text(cell)
            return None if text in MISSING else cell if isinstance(cell, numbers.Real) else text

        distinct, codes = self._factorize(cells)
        labels = [label(cell) for cell in distinct]
        if _common_spellings(dict.fromkeys((name for name in labels if isinstance(name, str)), 1))[0]:
            return self._from_words([cell_text(cell) for cell in distinct], codes, set())
        levels = sorted(set(labels) - {None}) if order is None else list(dict.fromkeys(map(label, order)))
        return _coded(labels, codes, [level for level in levels if level is not None])

    def _locate(self, text: str, texts: list[str], codes: Array) -> str:
        return f"{text!r} in {self.place(int(np.argmax(codes == texts.index(text))))}"

    def _doubted(self, column: Column, reason: str) -> Column:
        quoted = self.name if self.name.isidentifier() else f"`{self.name}`"
        doubt = f"The column {self.name!r} {reason}. If its values are categories as they stand, write C({quoted})."
        return replace(column, values=replace(as_categories(column.values), doubt=doubt))


def cell_text(cell: Any) -> str:
    """A value as tidy text, with full-width letters and digits in their usual form."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    text = "" if cell is None else tidy(str(cell))
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def _from_numbers(values: Array) -> Column:
    """Whole numbers become integers, so that a level is named 2 however it was written."""
    missing = np.isnan(values)
    filled = np.where(missing, 0.0, values)
    whole = ((np.abs(filled) < EXACT_INTEGERS) & (filled == np.rint(filled))).all()
    return Column(filled.astype(np.int64) if whole else values, missing)


def _coded(labels: list[Any], codes: Array, levels: list[Any]) -> Column:
    positions = {level: position for position, level in enumerate(levels)}
    codes = np.array([positions.get(label, -1) for label in labels], dtype=np.intp)[codes]
    return Column(Categories(codes, tuple(levels)), codes < 0)


def _common_spellings(counts: dict[str, int]) -> tuple[dict[str, str], list[str]]:
    """Rarer capitalisations mapped to the commonest; and codes whose case may carry meaning, such as Aa and aa."""
    groups = defaultdict(list)
    for text in counts:
        groups[text.casefold().rstrip(".")].append(text)
    spellings: dict[str, str] = {}
    clash: list[str] = []
    for folded, group in groups.items():
        if len(group) == 1:
            continue
        ordinary = all(text in (text.lower(), text.upper(), text.title(), text.capitalize()) for text in group)
        if folded in _ANSWERS or (ordinary and len(folded) > 2):
            usual = max(group, key=lambda text: (counts[text], text))
            spellings |= {text: usual for text in group if text != usual}
        else:
            clash = clash or group
    return spellings, clash


def _lone_level(counts: dict[str, int], spellings: dict[str, str]) -> str | None:
    """A level of one row among well-filled ones. It takes that row out of the comparison, and is often a slip."""
    rare = [text for text, count in counts.items() if count < _WELL_FILLED and text not in spellings]
    return rare[0] if len(rare) == 1 < len(counts) - 1 and counts[rare[0]] == 1 else None


def _stray_word(counts: dict[str, int], words: set[str]) -> str | None:
    """The first word of a column that is mostly numbers, or numbers that each carry a unit."""
    strays = [text for text in counts if text in words]
    numerals = [text for text in counts if text not in words and possible_marks(text)]
    if not strays:
        return None
    if len(numerals) > len(strays) or sum(map(counts.__getitem__, numerals)) >= sum(map(counts.__getitem__, strays)):
        return strays[0]
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, strays)}
    if len(units) == 1 and _WITH_UNIT.fullmatch(strays[0]):
        is_symbol = not (units.pop() or "%")[0].isalpha()
        return strays[0] if is_symbol or len(strays) > _MOST_LEVELS_WITH_UNITS else None
    return None
