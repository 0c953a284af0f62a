"""A formula's text split into responses, fixed terms, offsets and random terms."""

from __future__ import annotations

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass

from rootstar.errors import InputError
from rootstar.formula.terms import Summand, Term, Token, expand
from rootstar.formula.variables import NAME, Variable, column_variable, parse_variable
from rootstar.limits import MAX_EXPRESSION_DEPTH, check_length
from rootstar.numerics.expression import STRING

_LEXEME = re.compile(rf"{STRING}|%in%|(?P<name>{NAME})|\d[\w.]*|\*\*|\|\||\S")
_OPERATORS = frozenset(["+", "-", "*", "/", ":", "**", "^", "%in%", "|", "||"])
_DEPTH = {"(": 1, "{": 1, ")": -1, "}": -1}


@dataclass(frozen=True)
class Offset:
    variable: Variable


@dataclass(frozen=True)
class RandomPart:
    """The terms left of a bar, and the groupings right of it: a/b stands for a and a:b."""

    terms: tuple[Term, ...]
    groupings: tuple[Term, ...]
    independent: bool


@dataclass(frozen=True)
class RightSide:
    terms: tuple[Term, ...] = ()
    offsets: tuple[Variable, ...] = ()
    random: tuple[RandomPart, ...] = ()

    @property
    def variables(self) -> list[Variable]:
        random = (term for part in self.random for term in (*part.terms, *part.groupings))
        return [*dict.fromkeys(itertools.chain(*self.terms, *random)), *self.offsets]


def split_formula(formula: str) -> tuple[str, str]:
    """The text on each side of the tilde."""
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    check_length(formula)
    formula = re.sub(r"\s", " ", unicodedata.normalize("NFC", formula))
    depth, tildes = 0, []
    for match in _LEXEME.finditer(formula):
        depth += _DEPTH.get(match[0], 0)
        if depth > MAX_EXPRESSION_DEPTH:
            raise InputError(f"The formula nests more than {MAX_EXPRESSION_DEPTH} deep, which is the limit.")
        if depth < 0:
            break
        if match[0] == "~" and not depth:
            tildes.append(match.start())
    if depth:
        raise InputError(f"The brackets in the formula {formula!r} do not match.")
    if len(tildes) != 1 or not formula[tildes[0] + 1 :].strip():
        raise InputError(f"The formula {formula!r} must have one ~ with terms after it, as in 'y ~ x' or 'y ~ 1'.")
    return formula[: tildes[0]].strip(), formula[tildes[0] + 1 :].strip()


def names_in(text: str) -> set[str]:
    return {match["name"].strip("`") for match in _LEXEME.finditer(text) if match["name"]}


def respell(text: str, names: Collection[str]) -> str:
    """The text with each call that is part of one of `names`, such as I(1/x), spelt as it is there."""
    check_length(text)
    spelt = "\n".join(name for name in names if "(" in name)
    parts, done = [], 0
    for start, end in _calls(text) if spelt else ():
        with contextlib.suppress(InputError):
            if start >= done and (name := parse_variable(text[start:end]).name) in spelt:
                parts += [text[done:start], name]
                done = end
    return "".join([*parts, text[done:]])


def _calls(text: str) -> list[tuple[int, int]]:
    """The span of each call, an outer one before those inside it."""
    spans, starts = [], []
    for match in re.finditer(rf"{STRING}|(?<![\w.])[\w.]+ *\(|[()]", text):
        if match[0].endswith("("):
            starts.append(match.start())
        elif match[0] == ")" and starts and text[start := starts.pop()] != "(" and len(starts) < MAX_EXPRESSION_DEPTH:
            spans.append((start, match.end()))
    return sorted(spans)


def parse_responses(text: str, columns: Container[str] = ()) -> tuple[Variable, ...]:
    if paired := re.fullmatch(r"cbind *\((.*)\)", text):
        lexemes = list(_LEXEME.finditer(paired[1]))
        depths = itertools.accumulate(_DEPTH.get(match[0], 0) for match in lexemes)
        commas = [match.start() for match, depth in zip(lexemes, depths) if match[0] == "," and not depth]
        parts = (paired[1][start + 1 : end].strip() for start, end in zip([-1, *commas], [*commas, None]))
        return tuple(parse_variable(part, columns) for part in parts)
    tokens = _tokens(text, columns)
    if len(tokens) == 3 and tokens[1] == "/":
        return (parse_variable(text, columns),)
    responses = tuple(token for token in tokens[::2] if isinstance(token, Variable))
    if tokens[1::2] != ["+"] * (len(responses) - 1) or len(responses) != len(tokens[::2]):
        raise InputError(
            f"Cannot read the response {text!r}. Write a column, a function of columns, or successes + failures; "
            "put arithmetic inside I(), and odd names in backticks."
        )
    return responses


def parse_right_side(text: str, unused: Iterable[str], columns: Container[str]) -> RightSide:
    """`unused` names the columns for which a dot stands."""
    tokens: list[Token | Offset] = []
    for token in _tokens(text, columns):
        if token == ".":
            dotted = [part for name in unused for part in ("+", column_variable(name))][1:] or ["1"]
            tokens += dotted if text == "." else ["(", *dotted, ")"]
        else:
            tokens.append(token)
    fixed, offsets, random = [], [], []
    for sign, summand in _summands(tokens, text):
        if sign == "+" and len(summand) == 1 and isinstance(summand[0], Offset):
            offsets.append(summand[0].variable)
        elif "|" in summand or "||" in summand:
            random.append(_random_part(sign, summand, text))
        else:
            fixed.append((sign, summand))
    return RightSide(_terms(fixed, text), tuple(offsets), tuple(random))


def _tokens(text: str, columns: Container[str]) -> list[Token | Offset]:
    """Operators, brackets and numbers as text; each column or call as one variable."""
    lexemes = list(_LEXEME.finditer(text))
    tokens: list[Token | Offset] = []
    position = 0
    while position < len(lexemes):
        first = lexemes[position]
        is_call = first["name"] and position + 1 < len(lexemes) and lexemes[position + 1][0] == "("
        if is_call or first[0] == "{":
            opening = position = position + bool(is_call)
            depth = 1
            while depth:
                position += 1
                depth += _DEPTH.get(lexemes[position][0], 0)
            inside = text[lexemes[opening].end() : lexemes[position].start()].strip()
            if first[0] == "offset":
                tokens.append(Offset(parse_variable(inside, columns)))
            else:
                whole = text[first.start() : lexemes[position].end()]
                tokens.append(parse_variable(whole if is_call else inside, columns))
        else:
            tokens.append(parse_variable(first[0]) if first["name"] else first[0])
        position += 1
    return tokens


def _summands(tokens: list[Token | Offset], text: str) -> list[tuple[str, list[Token | Offset]]]:
    summands: list[tuple[str, list[Token | Offset]]] = []
    sign, depth = "+", 0
    current: list[Token | Offset] = []
    for token in tokens:
        if token in ("+", "-") and not depth:
            if current:
                summands.append((sign, current))
                sign, current = "+", []
            sign = "+" if sign == token else "-"
        else:
            depth += (token == "(") - (token == ")")
            current.append(token)
    summands.append((sign, current))
    if any(not summand or summand[-1] in _OPERATORS for _, summand in summands):
        raise InputError(f"A term is missing after an operator in {text!r}.")
    return summands


def _terms(summands: list[tuple[str, list[Token | Offset]]], text: str) -> tuple[Term, ...]:
    checked: list[Summand] = []
    for sign, summand in summands:
        tokens = [token for token in summand if not isinstance(token, Offset)]
        if len(tokens) < len(summand):
            raise InputError("offset(...) must be added to the fixed terms on its own, as in 'y ~ x + offset(log(t))'.")
        for previous, token in zip(["+", *tokens], tokens):
            is_exponent = previous in ("**", "^") and isinstance(token, str) and token.isdecimal()
            if isinstance(token, str) and token not in {*_OPERATORS, "(", ")", "0", "1"} and not is_exponent:
                raise InputError(
                    f"Cannot read {token!r} in {text!r}. Put arithmetic inside I(), and odd column names in backticks. "
                    "For a nonlinear mean, name its parameters with start=."
                )
        checked.append((sign, tokens))
    return expand(checked, text)


def _random_part(sign: str, tokens: list[Token | Offset], text: str) -> RandomPart:
    refusal = InputError(
        f"Cannot read the bar in {text!r}. A random term is added in its own brackets, as in (1 | g), (1 + x | g), "
        "(x || g), (1 | a/b) or (1 | a:b)."
    )
    bars = [position for position, token in enumerate(tokens) if token in ("|", "||")]
    depths = list(itertools.accumulate((token == "(") - (token == ")") for token in tokens))
    if sign != "+" or len(bars) != 1 or bars[0] < 2 or min(depths[:-1]) < 1 or depths[bars[0]] != 1:
        raise refusal
    left, right = tokens[1 : bars[0]], tokens[bars[0] + 1 : -1]
    groups = [token for token in right[::2] if isinstance(token, Variable)]
    if len(right) != 2 * len(groups) - 1 or any(token not in ("/", ":") for token in right[1::2]):
        raise refusal
    ends = [count for count, token in enumerate([*right[1::2], "/"], 1) if token == "/"]
    terms = _terms(_summands(left, text), text)
    if not terms:
        raise refusal
    return RandomPart(terms, tuple(tuple(dict.fromkeys(groups[:end])) for end in ends), tokens[bars[0]] == "||")
