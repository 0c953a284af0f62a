"""Limits and p-values for every parameter of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rootstar.curve.results import ConfidenceSet
from rootstar.errors import FitError, NotAvailableError
from rootstar.text import Tabular, digits

if TYPE_CHECKING:
    import pandas as pd

    from rootstar.api.fit import Fit
    from rootstar.api.inference import Inference


class Row(NamedTuple):
    """An entry is None where it has no meaning, as a test that a scale is 0 has none."""

    estimate: float | None
    standard_error: float | None
    limits: ConfidenceSet
    pvalue: float | None


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    left_columns = (0, 5)

    title: str
    level: float
    rows: dict[str, Row]
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each parameter. `pvalue` is two-sided, for a value of 0; it is empty where 0 is impossible."""
        import pandas as pd

        cells = [[*row[:2], *row.limits, row.pvalue, row.limits.method] for row in self.rows.values()]
        headings = ["estimate", "standard_error", "lower", "upper", "pvalue", "method"]
        return pd.DataFrame(cells, index=pd.Index(self.rows, name="parameter"), columns=headings)

    @property
    def cells(self) -> list[list[str]]:
        def shown(value: float | None) -> str:
            return "-" if value is None else digits(value)

        def chance(value: float | None) -> str:
            return "-" if value is None else "< 1e-30" if value < 1e-30 else f"{value:.3g}"

        return [["", "estimate", "std. error", f"{100 * self.level:g}% limits", "p-value", "method"]] + [
            [name, *map(shown, row[:2]), row.limits.text, chance(row.pvalue), row.limits.method]
            for name, row in self.rows.items()
        ]

    def as_dict(self) -> dict[str, Any]:
        parameters = {name: {**row._asdict(), **row.limits.as_dict()} for name, row in self.rows.items()}
        for entries in parameters.values():
            del entries["limits"]
        return {"level": self.level, "parameters": parameters, "notes": self.notes}


def _pvalue(inference: Inference, method: str) -> float | None:
    hypothesis = inference.null_hypothesis()
    if hypothesis is None or hypothesis[0] != 0:
        return None
    try:
        return inference.test(0, method, hypothesis[1]).pvalue
    except (FitError, NotAvailableError):
        return None


def summarise(fit: Fit, level: float, method: str, with_tests: bool) -> Summary:
    rows, notes = {}, dict.fromkeys(fit.notes)
    for name in fit.names:
        try:
            inference = fit.infer(name)
        except NotAvailableError:
            continue  # it is aliased, and the fit's notes say so
        limits = inference.interval(level, method)
        pvalue = _pvalue(inference, method) if with_tests else None
        rows[name] = Row(*inference.estimate_and_error(), limits, pvalue)
        notes.update(dict.fromkeys(limits.notes))
    return Summary(fit.title, level, rows, tuple(notes))
