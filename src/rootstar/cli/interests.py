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


def feature(asked: tuple[str, Any], where: dict[str, str], relative: bool = False) -> Any:
    flag, value = asked
    if flag == "effective-dose":
        return rs.effective_dose(value[0], value[1], where, relative=relative)
    return rs.mean_at(where) if flag == "mean" else getattr(rs, f"{flag}_at")(value, where)


def _comparison(compared: tuple[str, list[str]], where: dict[str, str], of: Any) -> Any:
    flag, (column, a, b) = compared
    target = (rs.ratio if flag == "ratio" else rs.difference)(column, a, b, where, of)
    return 1 / target if flag == "number-needed" else target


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
    found = []
    for each in asked:
        if each[0] == "interest":
            found.append(each[1])
        elif not compared:
            found += [feature(each, where, options.relative) for where in places]
    ofs = [feature(each, {}, options.relative) for each in asked if each[0] != "interest"] or [None]
    found += [_comparison(each, where, of) for each in compared for of in ofs for where in places]
    if options.name and len(options.name) != len(found):
        raise InputError(f"Give one --name for each interest. There are {len(found)}, and {len(options.name)} names.")
    return list(zip(found, options.name or itertools.repeat(None)))
