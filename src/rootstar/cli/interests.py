"""From the flags that ask about something, to interests."""

import itertools
from argparse import Namespace
from typing import Any

import rootstar as rs
from rootstar.errors import InputError


def settings(options: Namespace) -> list[dict[str, str]]:
    """Uses of --where that all name the same columns are a setting each. Otherwise the columns' values are crossed."""
    uses = options.where or [[]]
    if all(len(dict(use)) == len(use) and dict(use).keys() == dict(uses[0]).keys() for use in uses):
        return list(map(dict, uses))
    values: dict[str, list[str]] = {}
    for column, value in itertools.chain(*uses):
        values.setdefault(column, []).append(value)
    return [dict(zip(values, combination)) for combination in itertools.product(*values.values())]


def feature(flag: str, value: Any, where: dict[str, str], relative: bool = False) -> Any:
    if flag == "effective-dose":
        return rs.effective_dose(*value, where, **({"relative": True} if relative else {}))
    return rs.mean_at(where) if flag == "mean" else getattr(rs, f"{flag}_at")(value, where)


def _comparison(flag: str, levels: list[str], where: dict[str, str], of: Any) -> Any:
    if flag == "ratio":
        return rs.ratio(*levels, where, of)
    return rs.difference(*levels, where, of) if flag == "difference" else 1 / rs.difference(*levels, where, of)


def interests(options: Namespace) -> list[tuple[Any, str | None]]:
    """Each with its name, if one was given."""
    asked, compared, places = options.asked or [], options.compared or [], settings(options)
    flags = {flag for flag, _ in asked}
    if options.relative and "effective-dose" not in flags:
        raise InputError("--relative goes with --effective-dose. Add that.")
    if options.where and not (compared or flags - {"interest"}):
        raise InputError(
            "--where goes with --mean, --quantile, --survival, --effective-dose, --difference or --ratio. Add one."
        )
    found = [value for flag, value in asked if flag == "interest"] if compared else []
    if compared:
        ofs = [feature(flag, value, {}, options.relative) for flag, value in asked if flag != "interest"] or [None]
        found += [_comparison(*pair, where, of) for pair in compared for of in ofs for where in places]
    for flag, value in [] if compared else asked:
        found += [value] if flag == "interest" else [feature(flag, value, where, options.relative) for where in places]
    if options.name and len(options.name) != len(found):
        raise InputError(f"Give one --name for each interest. There are {len(found)}, and {len(options.name)} names.")
    return list(zip(found, options.name or itertools.repeat(None)))
