"""The fitted random effects."""

from dataclasses import dataclass

from rootstar.errors import NotAvailableError
from rootstar.formula.design import Design
from rootstar.numerics import quietly
from rootstar.optimum.estimate import Estimate
from rootstar.text import Field, Tabular

_COLUMNS = ("group", "level", "effect", "estimate", "sd")


@dataclass(frozen=True, repr=False)
class RandomEffects(Tabular):
    title: str
    rows: list[tuple[str, str, str, float, float]]
    notes = ("These are conditional modes and standard deviations, with the parameters taken as known.",)

    def fields(self) -> list[Field]:
        return [Field(key, values, key) for key, values in zip(_COLUMNS, zip(*self.rows))]


def random_effects(fitted: Estimate, design: Design | None, title: str) -> RandomEffects:
    if design is None or not design.random or fitted.model.random_effects is None:
        raise NotAvailableError("This model has no random terms. Add one to the formula, as in y ~ x + (1 | g).")
    if fitted.is_infinite[0]:
        raise NotAvailableError(
            "An estimate is infinite (separation, or no events), so the random effects are not determined. "
            "Drop the term that causes it."
        )
    with quietly():
        found = fitted.model.random_effects(fitted.best.theta[0])
    rows = [
        (term.group, level, name, float(modes[row, column]), float(sds[row, column]))
        for term, (modes, sds) in zip(design.random, found)
        for column, name in enumerate(term.names)
        for row, level in enumerate(term.levels)
    ]
    return RandomEffects(title, rows)
