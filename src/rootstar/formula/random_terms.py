"""Random terms as group codes and a small matrix each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rootstar.data.columns import Categories, alike, as_categories
from rootstar.errors import InputError
from rootstar.formula.frame import ModelFrame
from rootstar.formula.linear import LinearTerms
from rootstar.formula.syntax import RandomPart
from rootstar.formula.terms import Term
from rootstar.formula.transforms import Declared
from rootstar.formula.variables import Variable
from rootstar.numerics import Array


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Correlated effects, one for each column of `matrix`, in each of `size` groups. `codes` gives each row's group."""

    group: str
    codes: Array
    size: int
    matrix: Array
    names: tuple[str, ...]
    linear: LinearTerms | None = None

    def at(self, rows: ModelFrame) -> Self:
        """The same effects at new rows, each in a new group."""
        assert self.linear is not None
        matrix = self.linear.matrix(rows)[:, [self.linear.names.index(name) for name in self.names]]
        return replace(self, codes=np.arange(rows.size), size=rows.size, matrix=matrix)


def build_random_terms(parts: Sequence[RandomPart], frame: ModelFrame) -> tuple[RandomTerm, ...]:
    terms = tuple(term for part in parts for term in _build(part, frame))
    seen = set()
    for term in terms:
        for name in term.names:
            if (effect := (frozenset(term.group.split(":")), name)) in seen:
                raise InputError(
                    f"The formula gives {term.group!r} a random {name} twice. For a slope that is independent of the "
                    "intercept, write (1 | g) + (0 + x | g)."
                )
            seen.add(effect)
    return terms


def _build(part: RandomPart, frame: ModelFrame) -> Iterator[RandomTerm]:
    linear = LinearTerms.learn(part.terms, frame)
    matrix = linear.matrix(frame)
    spans = [slice(index, index + 1) for index in range(len(linear.names))] if part.independent else [slice(None)]
    for grouping in part.groupings:
        codes = crossed_groups(grouping, frame).codes
        group = ":".join(variable.name for variable in grouping)
        for span in spans:
            yield RandomTerm(group, codes, int(codes.max()) + 1, matrix[:, span], linear.names[span], linear)


def crossed_groups(grouping: Term, frame: ModelFrame) -> Categories:
    """The combinations of levels that occur. Those of several variables are named as in `a:b`."""
    groups = _groups(grouping[0], frame)
    for variable in grouping[1:]:
        inner = _groups(variable, frame)
        pairs, codes = np.unique(groups.codes * len(inner.levels) + inner.codes, return_inverse=True)
        outers, inners = (part.tolist() for part in np.divmod(pairs, len(inner.levels)))
        groups = Categories(codes, tuple(f"{groups.levels[i]}:{inner.levels[j]}" for i, j in zip(outers, inners)))
    return groups


def _groups(variable: Variable, frame: ModelFrame) -> Categories:
    value = variable.evaluate(frame)
    if variable.tree.op == "name" and not isinstance(value, Categories):
        variable.checked(value, frame)
        value = frame.labels(variable.tree.value)
    if isinstance(value, Declared):
        value = value.categories
    elif not isinstance(value, Categories):
        numbers = variable.checked(value, frame)
        value = value if np.shape(value) == numbers.shape else numbers
    elif value.doubt and alike(value.levels):
        raise InputError(value.doubt)
    return as_categories(value).observed()
