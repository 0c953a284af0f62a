"""The options that come with a formula, and the names that its expressions use."""

from collections.abc import Collection
from typing import Any

from rootstar.data.columns import tidy
from rootstar.data.table import Table, is_scalar
from rootstar.errors import InputError, listed
from rootstar.formula.syntax import RightSide, parse_right_side, split_formula
from rootstar.formula.terms import Term
from rootstar.formula.variables import Variable, column_variable, parse_variable
from rootstar.numerics.expression import Node, parse


def read_one_sided(key: str, text: Any, unused: list[str], table: Table) -> RightSide:
    if not isinstance(text, str) or not text.lstrip().startswith("~"):
        raise InputError(f'{key}= is a formula with nothing left of the tilde, such as "~ group", not {text!r}.')
    side = parse_right_side(split_formula(text)[1], unused, table)
    if side.random:
        raise InputError(f"{key}= takes fixed terms only. Random terms belong in the formula of the mean.")
    return side


def read_grouping(key: str, source: Any, table: Table, arrays: dict[str, Any]) -> Term:
    """An option such as strata=. In "a + b", as in "a:b", each combination of levels is a group."""
    if not isinstance(source, str) or table.match(tidy(source)):
        return (read_row_values(key, source, table, arrays),)
    if variables := parse_right_side(split_formula(f"~ {source.lstrip('~ ')}")[1], (), table).variables:
        return tuple(variables)
    raise table.unknown(source)


def read_row_values(key: str, source: Any, table: Table, arrays: dict[str, Any]) -> Variable:
    """An option such as weights=. An array joins `arrays`, under a name that no column has."""
    if isinstance(source, str):
        return column_variable(tidy(source)) if table.match(tidy(source)) else parse_variable(tidy(source), table)
    if is_scalar(source):
        return Variable(key, Node("constant", value=source))
    name = key
    while table.match(name):
        name += "="
    arrays[name] = source
    return column_variable(name)


def refuse_unnamed_parameters(side: RightSide, right: str, table: Table) -> None:
    """Arithmetic on several names that are not columns is more likely a nonlinear mean than several slips."""
    unknown = list(dict.fromkeys(name for term in side.variables for name in term.columns if not table.match(name)))
    if len(unknown) > 1 and ("*" in right or "/" in right):
        hint = f"If {listed(unknown)} are parameters of a nonlinear mean, give each a value in start=."
        raise InputError(f"{table.unknown(unknown[0])} {hint}")


def read_expression(key: str, text: Any, known: Collection[str]) -> Node:
    if not isinstance(text, str):
        raise InputError(f'{key}= is an expression in quotes, such as "mu**2". For known values, use weights=.')
    return parse(text, known)


def columns_in(trees: list[Node], parameters: Collection[str], table: Table) -> list[str]:
    names = sorted({name for tree in trees for name in tree.names})
    for name in names:
        if name in parameters and name in table:
            raise InputError(
                f"{name!r} is both a parameter and a column of the data. Rename one of them, or drop the column."
            )
        if name not in parameters and name not in table:
            raise InputError(
                f"{name!r} is neither a parameter ({listed(parameters) or 'none'}) nor a column ({listed(table)}). "
                "If it is a parameter, give it a value in start=."
            )
    return [name for name in names if name not in parameters]
