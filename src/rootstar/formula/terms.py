"""The algebra of terms, and which factors lose a level in each.

Both are formulaic's, which sees only stand-ins for the variables. Sums of single variables skip it, since
importing it takes longer than a whole analysis.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from rootstar.errors import InputError
from rootstar.formula.variables import Variable
from rootstar.limits import MAX_FORMULA_PRODUCTS, check_size

Token = Variable | str
Summand = tuple[str, list[Token]]
Term = tuple[Variable, ...]
# Variables to multiply together, each with whether it is coded without its first level. The intercept has none.
Block = tuple[tuple[Variable, bool], ...]


def expand(summands: Sequence[Summand], text: str) -> tuple[Term, ...]:
    """The terms of a signed sum, by degree. The intercept is the empty term."""
    for base, operator in (pair for _, tokens in summands for pair in itertools.pairwise(tokens)):
        if isinstance(base, Variable) and operator in ("**", "^"):
            raise InputError(
                f"In a formula a power crosses terms, so that of {base.name} is just {base.name}. For arithmetic, "
                f"write I({base.name} ** 2); for a nonlinear mean, name its parameters with start=."
            )
    if any(len(tokens) > 1 for _, tokens in summands):
        return _expand_products(summands, text)
    terms: dict[Term, None] = {(): None}
    for sign, (token,) in summands:
        term = (token,) if isinstance(token, Variable) else ()
        if (sign == "+") != (token == "0"):
            terms[term] = None
        else:
            terms.pop(term, None)
    check_size(0, len(terms))
    return tuple(sorted(terms, key=len))


def _expand_products(summands: Sequence[Summand], text: str) -> tuple[Term, ...]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    stand_ins: dict[Variable, str] = {}
    skeleton = " ".join(
        token if isinstance(token, str) else stand_ins.setdefault(token, f"v{len(stand_ins)}")
        for sign, tokens in summands
        for token in (sign, *tokens)
    )
    variables = {name: variable for variable, name in stand_ins.items()}
    parser = DefaultFormulaParser()
    try:
        syntax = parser.get_ast(skeleton)
        _most_terms(syntax)
        expanded: Any = parser.get_terms_from_ast(syntax, context={})
    except InputError:
        raise
    except (FormulaicError, TypeError, ValueError, StopIteration, RecursionError):
        raise InputError(
            f"Cannot read the terms {text!r}. Join columns with + - * : or /, and put arithmetic inside I()."
        ) from None
    terms = (tuple(variables[factor.expr] for factor in term.factors if factor.expr != "1") for term in expanded)
    distinct = dict.fromkeys(terms)
    check_size(0, len(distinct))
    return tuple(sorted(distinct, key=len))


def _most_terms(syntax: Any) -> int:
    """How many products formulaic would form, refused before it starts on too many."""
    count = 0
    # A long sum is a deep tree, so its spine is walked without recursion.
    while hasattr(syntax, "operator") and syntax.operator.symbol in "+-":
        count += sum(map(_most_terms, syntax.args[1:]))
        syntax = syntax.args[0]
    if not hasattr(syntax, "operator"):
        count += 1
    elif syntax.operator.symbol in ("**", "^"):
        exponent = int(getattr(syntax.args[1], "token", ""))
        count += max(_most_terms(syntax.args[0]) ** min(exponent, 64), exponent)
    else:
        left, right = map(_most_terms, syntax.args)
        count += {":": left * right, "*": left * right + left + right}.get(syntax.operator.symbol, left + right)
    if count > MAX_FORMULA_PRODUCTS:
        raise InputError(
            f"The formula multiplies out to more than {MAX_FORMULA_PRODUCTS:,} products, which is the limit. "
            "Use a lower power, or cross fewer terms."
        )
    return count


def full_rank_blocks(terms: Sequence[Term], spanning: Collection[Variable]) -> list[list[Block]]:
    """Code each term so that no column repeats what earlier ones span. `spanning` variables sum to a constant."""
    if any(len(term) > 1 and variable in spanning for term in terms for variable in term):
        return _blocks_with_interactions(terms, spanning)
    blocks, has_constant = [], False
    for term in terms:
        blocks.append([tuple((variable, has_constant and variable in spanning) for variable in term)])
        has_constant = has_constant or not term or term[0] in spanning
    return blocks


def _blocks_with_interactions(terms: Sequence[Term], spanning: Collection[Variable]) -> list[list[Block]]:
    """Ask formulaic how it codes a table of one row, which depends only on the variables' kinds."""
    import pandas as pd
    from formulaic import model_matrix

    stand_ins = {variable: f"v{index}" for index, variable in enumerate({v: 0 for term in terms for v in term})}
    variables = {name: variable for variable, name in stand_ins.items()}
    row = {name: pd.Categorical([0], [0, 1]) if variable in spanning else [0.0] for variable, name in stand_ins.items()}
    skeleton = [":".join(stand_ins[variable] for variable in term) or "1" for term in terms]
    coded: Any = model_matrix(skeleton, pd.DataFrame(row), context={}, output="numpy", na_action="ignore")
    return [
        [tuple((variables[f.factor.expr], f.reduced) for f in block.factors) for block in term.scoped_terms]
        for term in coded.model_spec.structure
    ]
