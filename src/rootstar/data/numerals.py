"""Numbers as people write them: decimal points or commas, and marks between the thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}


@dataclass(frozen=True)
class DecimalMark:
    """The decimal mark that the user stated, and the one that the rest of the file suggests."""

    stated: str | None = None
    likely: str | None = None


def read_number(text: str, mark: str) -> float | None:
    text = text.replace("\u2212", "-")
    return float(text.translate(_TO_PYTHON[mark])) if _GRAMMARS[mark].fullmatch(text) else None


def possible_marks(text: str) -> str:
    """The decimal marks under which the text is a number: both for 12 or 1,234, and none for a word."""
    text = text.replace("\u2212", "-")
    return "".join(mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(text))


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
    if with_comma:
        return None if with_point else evident_mark(with_comma) or decimal.likely
    return evident_mark(with_point) if with_point and decimal.likely == "," else "."
