"""Random terms as group codes and a small matrix each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rootstar.data.columns import Categories, alike, as_categories
from rootstar.errors import InputError, listed
from rootstar.formula.frame import ModelFrame
from rootstar.formula.linear import LinearTerms
from rootstar.formula.syntax import RandomPart
from rootstar.formula.terms import Term
from rootstar.formula.transforms import Declared
from rootstar.formula.variables import Variable
from rootstar.numerics import Array

# A covariance's information is conditioned as the fourth power of a covariate's mean over its spread. At the first of
# these it loses six digits, and past the second, too many to find the maximum.
_FAR, _WORST_CONDITION = 30, 400


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Correlated effects, one for each column of `matrix`, in each of `size` groups. `codes` gives each row's group.

    `levels` labels the groups. `origin` was taken from the columns that `linear` makes. Where it is not 0, the
    intercept's name says where it is.
    """

    group: str
    codes: Array
    size: int
    matrix: Array
    names: tuple[str, ...]
    linear: LinearTerms | None = None
    origin: Array | float = 0.0
    levels: tuple[Any, ...] = ()

    def at(self, rows: ModelFrame) -> Self:
        """The same effects at new rows, each in a new group."""
        assert self.linear is not None
        columns = slice(None) if len(self.names) > 1 else [self.linear.names.index(self.names[0])]
        matrix = self.linear.matrix(rows)[:, columns] - self.origin
        return replace(self, codes=np.arange(rows.size), size=rows.size, matrix=matrix, levels=())


def build_random_terms(parts: Sequence[RandomPart], frame: ModelFrame) -> tuple[RandomTerm, ...]:
    terms = tuple(term for part in parts for term in _build(part, frame))
    seen = set()
    for term in terms:
        for name in term.linear.names if term.linear and len(term.names) > 1 else term.names:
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
        groups = crossed_groups(grouping, frame)
        group = ":".join(variable.name for variable in grouping)
        for span in spans:
            term = RandomTerm(
                group,
                groups.codes,
                len(groups.levels),
                matrix[:, span],
                linear.names[span],
                linear,
                levels=groups.levels,
            )
            yield term if len(term.names) == 1 else _near_origin(term, frame)


def _near_origin(term: RandomTerm, frame: ModelFrame) -> RandomTerm:
    """The same model, with the random intercept at the first value of any covariate that lies far from 0.

    At 0, the correlation of the intercept with a slope on calendar years differs from -1 only in its last digits.
    """
    matrix = term.matrix
    is_far = (np.abs(matrix.mean(0)) > _FAR * matrix.std(0)) & (np.ptp(matrix, axis=0) > 0)
    if term.names[0] == "Intercept" and is_far.any():
        origin = np.where(is_far, np.abs(matrix).min(0) * np.sign(matrix.mean(0)), 0)
        where = " and ".join(f"{name} {_shown(name, value, frame)}" for name, value in zip(term.names, origin) if value)
        term = replace(term, matrix=matrix - origin, names=(f"at {where}", *term.names[1:]), origin=origin)
        frame.notes.append(f"The random intercept of {term.group!r} is taken at {where}, since 0 is far from the data.")
    lengths = np.linalg.norm(term.matrix, axis=0)
    if lengths.all() and np.linalg.cond(term.matrix / lengths) > _WORST_CONDITION:
        raise InputError(
            f"The random effects {listed(term.names)} of {term.group!r} are too nearly collinear to tell apart. "
            "Measure a covariate from a value within its range, as in I(year - 2020), or drop one of them."
        )
    return term


def _shown(name: str, value: float, frame: ModelFrame) -> str:
    is_date = name in frame.columns and frame.columns[name].is_date
    return str(np.datetime_as_string(np.datetime64(round(value * 86_400), "s"), "auto")) if is_date else f"{value:.12g}"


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
