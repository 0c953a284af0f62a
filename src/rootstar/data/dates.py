"""Dates as people write them, counted in days."""

import contextlib
import re
from datetime import UTC, datetime

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = rf"(\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]*)"
DATE = re.compile(rf"{_PART}[-/. ] ?{_PART}[-/., ] ?(\d{{1,4}})(?:[T ](\d\d?:.*))?", re.I)


def readings(texts: list[str]) -> list[list[float]]:
    """Days from 1970-01-01, for each order of year, month and day that fits every text. A year needs four digits."""
    parts = [match.groups("") for match in map(DATE.fullmatch, texts) if match]
    found = []
    for year, month, day in ((0, 1, 2), (2, 1, 0), (2, 0, 1)):
        with contextlib.suppress(ValueError):
            days = [_days(part[year], part[month], part[day], part[3]) for part in parts]
            found += [days] * (days not in found)
    return found if len(parts) == len(texts) else []


def _days(year: str, month: str, day: str, time: str) -> float:
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    moment = datetime.fromisoformat(f"{year}-{number:02}-{day:0>2}T{'0' * (time[1:2] == ':')}{time or '00:00'}")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
