"""The algebra of terms (Wilkinson and Rogers, 1973) as R reads it, and which factors lose a level in each term."""

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence

from rootstar.errors import InputError
from rootstar.formula.variables import Variable
from rootstar.limits import MAX_FORMULA_PRODUCTS, check_size

Token = Variable | str
Summand = tuple[str, list[Token]]
Term = tuple[Variable, ...]
# Variables to multiply together, each with whether it is coded without its first level. The intercept has none.
Block = tuple[tuple[Variable, bool], ...]
# Terms in order of appearance, by their variables, since a:b and b:a are one term.
_Terms = dict[frozenset[Variable], Term]

_PRECEDENCE: dict[Token, int] = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "**": 5, "^": 5}


def expand(summands: Sequence[Summand], text: str) -> tuple[Term, ...]:
    """The terms of a signed sum, by degree. The intercept is the empty term."""
    expansion = _Expansion(["1", *(token for sign, tokens in summands for token in (sign, *tokens))], text)
    terms = expansion.bracket(is_added=True)
    check_size(0, len(terms) + expansion.has_intercept)
    return tuple(sorted([()] * expansion.has_intercept + [*terms.values()], key=len))


class _Expansion:
    """Multiplies out by precedence climbing. As in R, a 0 or 1 is no term: it sets the intercept, in brackets too."""

    def __init__(self, tokens: list[Token], text: str) -> None:
        self._rest, self._text = [")", *reversed(tokens)], text
        self._constants = self._products = 0
        self.has_intercept = True

    def bracket(self, is_added: bool) -> _Terms:
        terms = self._climb(1, is_added)
        if self._next() != ")":
            raise self._unreadable()
        return terms

    def _next(self) -> Token:
        if not self._rest:
            raise self._unreadable()
        return self._rest.pop()

    def _climb(self, lowest: int, is_added: bool) -> _Terms:
        constants = self._constants
        left = {} if lowest == 1 and self._rest[-1] in ("+", "-") else self._operand(is_added)
        while self._rest and (precedence := _PRECEDENCE.get(self._rest[-1], 0)) >= lowest:
            operator = self._next()
            if operator in ("**", "^"):
                left = self._power(left, self._next())
                continue
            right = self._climb(precedence + 1, is_added != (operator == "-"))
            if operator == "+":
                left.update({key: term for key, term in right.items() if key not in left})
            elif operator == "-":
                left = {key: term for key, term in left.items() if key not in right}
            elif not (left and right) or (operator != "*" and self._constants > constants):
                raise InputError(
                    f"In a formula {operator} joins terms, and 0 or 1 only sets the intercept, so {self._text!r} is "
                    "unclear. Put arithmetic inside I(), as in I(1 / x), and add the 0 or 1 on its own."
                )
            else:
                left = self._joined(operator, [*left.values()], [*right.values()])
        return left

    def _operand(self, is_added: bool) -> _Terms:
        token = self._next()
        if isinstance(token, Variable):
            return _distinct([(token,)])
        if token == "(":
            return self.bracket(is_added)
        if token not in ("0", "1"):
            raise self._unreadable()
        self.has_intercept = is_added == (token == "1")
        self._constants += 1
        return {}

    def _joined(self, operator: Token, left: list[Term], right: list[Term]) -> _Terms:
        match operator:
            case "*":
                return _distinct([*left, *right, *self._crossed(left, right)])
            case "/":
                return _distinct([*left, *self._crossed([_product(left)], right)])
            case "%in%":
                return _distinct(self._crossed(left, [_product(right)]))
        return _distinct(self._crossed(left, right))

    def _power(self, base: _Terms, exponent: Token) -> _Terms:
        if not (base and isinstance(exponent, str) and exponent.isdecimal() and float(exponent) > 0):
            raise self._unreadable()
        if len(base) == 1:
            name = ":".join(variable.name for variable in _product(base.values()))
            raise InputError(
                f"In a formula a power crosses terms, so that of {name} is just {name}. For arithmetic, "
                f"write I({name.replace(':', ' * ')} ** 2); for a nonlinear mean, name its parameters with start=."
            )
        terms = base
        for _ in range(int(min(float(exponent), len(base))) - 1):
            terms = _distinct(self._crossed([*terms.values()], [*base.values()]))
        return terms

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        self._products += len(left) * len(right)
        if self._products > MAX_FORMULA_PRODUCTS:
            raise InputError(
                f"The formula multiplies out to more than {MAX_FORMULA_PRODUCTS:,} products, which is the limit. "
                "Use a lower power, or cross fewer terms."
            )
        return [_product(pair) for pair in itertools.product(left, right)]

    def _unreadable(self) -> InputError:
        return InputError(
            f"Cannot read the terms {self._text!r}. Join columns with + - * : or /, and put arithmetic inside I()."
        )


def _product(terms: Iterable[Term]) -> Term:
    return tuple(dict.fromkeys(itertools.chain(*terms)))


def _distinct(terms: Iterable[Term]) -> _Terms:
    found: _Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return found


def margins(term: Term, spanning: Collection[Variable]) -> list[Term]:
    """The term without each subset of its `spanning` variables, whose columns sum to a constant. It spans them all."""
    choices = [((variable,), ()) if variable in spanning else ((variable,),) for variable in term]
    return [_product(choice) for choice in itertools.product(*choices)]


def full_rank_blocks(
    terms: Sequence[Term], spanning: Collection[Variable], factors: Collection[Variable]
) -> list[list[Block]]:
    """Code each term by the margins that it spans in R, less those that an earlier term spans, as patsy does.

    R gives one of the `factors` contrasts if the rest of its term is within an earlier term, whether or not that term
    spans it (Chambers and Hastie, 1992). Without an intercept, the first factor keeps all its levels regardless.
    """
    spanned: set[frozenset[Variable]] = set()
    holders: dict[Variable, set[int]] = collections.defaultdict(set)
    coded, has_constant = [], False
    for index, term in enumerate(terms):
        whole = [
            variable
            for variable in term
            if variable in spanning and not (has_constant and variable in factors and _is_held(term, variable, holders))
        ]
        new = [margin for margin in margins(term, whole) if frozenset(margin) not in spanned]
        spanned.update(map(frozenset, new))
        coded.append(_merged([tuple((variable, variable in spanning) for variable in margin) for margin in new]))
        has_constant = has_constant or not term or any(variable in factors for variable in term)
        for variable in term:
            holders[variable].add(index)
    return coded


def _is_held(term: Term, without: Variable, holders: dict[Variable, set[int]]) -> bool:
    """Whether one term holds all the other variables of this one. `holders` numbers the terms that hold each."""
    others = [holders[variable] for variable in term if variable != without]
    return not others or bool(set.intersection(*others))


def _merged(blocks: list[Block]) -> list[Block]:
    """A block, and the same block times a reduced factor, are together that block times the whole factor."""
    merged: list[Block] = []
    for block in sorted(blocks, key=len):
        for other in merged:
            if len(block) == len(other) + 1 and len(extra := set(block) - set(other)) == 1:
                factor, is_reduced = extra.pop()
                if is_reduced:
                    merged.remove(other)
                    whole = tuple((variable, reduced and variable != factor) for variable, reduced in block)
                    merged = _merged([*merged, whole])
                    break
        else:
            merged.append(block)
    return merged
