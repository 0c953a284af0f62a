"""Estimates and limits in new rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, check_choice, check_level
from rootstar.formula.design import Design
from rootstar.methods.subject import method_named
from rootstar.numerics import Array, quietly
from rootstar.optimum.estimate import Estimate
from rootstar.questions.band import Band
from rootstar.questions.rows import OverRows, distinct_rows, trials_of
from rootstar.questions.targets import Feature
from rootstar.text import Field, Tabular


@dataclass(frozen=True, repr=False)
class Predictions(Tabular):
    title: str
    labels: Sequence[Any]
    rows: Design
    values: Array
    """The estimate, the lower limit and the upper limit in each row."""
    notes: tuple[str, ...] = ()
    has_columns: bool = False
    """Whether the table repeats the columns of the rows."""

    def fields(self) -> list[Field]:
        names = "estimate", "lower", "upper"
        shown = self.rows.data.items() if self.has_columns else ()
        given = [Field(f"{name} given" if name in (*names, "row") else name, x.tolist(), name) for name, x in shown]
        return [Field("row", self.labels, "row"), *given, *map(Field, names, self.values.T.tolist(), names)]


def predict(
    fitted: Estimate,
    design: Design | None,
    rows: Any,
    interval: str,
    level: float,
    method: str = "auto",
    of: Any = None,
    simultaneous: bool = False,
    trials: Any = None,
) -> Predictions:
    check_choice("interval", interval, ("confidence", "prediction"))
    check_level(level)
    method_named(method)
    if design is None:
        raise NotAvailableError(
            "A model that you wrote yourself has no columns to predict from. Give summary() a function of p for each "
            "row, as interests=."
        )
    if of is not None and not (isinstance(of, Feature) and of.kind != "dose" and not of.values):
        raise InputError(f"of= takes rs.quantile_at(probability) or rs.survival_at(time), with no values, not {of!r}.")
    new, feature = design if rows is None else design.at(rows), of or Feature("mean", {})
    with quietly():
        if interval == "prediction":
            if of is not None or simultaneous or method != "auto":
                raise InputError('method=, of= and simultaneous= belong to interval="confidence".')
            values, what = _new_responses(fitted, new, _trials(design, new, trials), level), "a new response"
        elif trials is not None:
            raise InputError('trials= belongs to interval="prediction". Confidence limits are for a probability.')
        else:
            values, what = _band(fitted, new, feature, level, method, simultaneous), f"the {feature.name}"
    labels = design.rows if rows is None else rows.index if hasattr(rows, "iloc") else np.arange(new.nobs)
    title = f"{100 * level:g}% {'simultaneous ' * simultaneous}{interval} limits for {what}"
    return Predictions(title, labels.tolist(), new, values)


def _band(fitted: Estimate, rows: Design, feature: Feature, level: float, method: str, simultaneous: bool) -> Array:
    firsts, kinds = distinct_rows(rows)
    distinct = rows.take(firsts)
    band = Band(f"the {feature.name}", feature.in_any_row(distinct, fitted), distinct, fitted, method)
    if simultaneous and len(free := np.flatnonzero(~band.is_known)) > 1:
        from rootstar.methods.joint_limits import Largest, shared_df

        # The rows share one variance, so a few of them show its degrees of freedom.
        few = np.unique(free[[0, len(free) // 2, -1]])
        df = shared_df([band.subject(row) for row in few.tolist()], fitted, band.gradients[few], method)
        level = Largest.of(fitted, band.gradients[free], df).single_level(level)
    return band.limits(level)[kinds]


def _trials(design: Design, new: Design, trials: Any) -> Array:
    own = trials_of(design)
    if trials is None and new is not design and np.ptp(own):
        raise InputError("The rows of the data have different numbers of trials. Give that of the new ones as trials=.")
    if trials is None:
        return own if new is design else np.full(new.nobs, own[0])
    try:
        counts = np.broadcast_to(np.asarray(trials, dtype=float), new.nobs)
    except (TypeError, ValueError):
        counts = np.zeros(1)
    if not ((counts >= 1) & (counts % 1 == 0)).all():
        raise InputError(f"trials= takes a whole number, 1 or more, or one for each row, not {trials!r}.")
    return counts


def _new_responses(fitted: Estimate, rows: Design, trials: Array, level: float) -> Array:
    """The estimate is the mean, or the median where the tails are too heavy for one."""
    from rootstar.questions.new_response import check_predictable, prediction_limits

    check_predictable(fitted)
    _, firsts, kinds = np.unique(distinct_rows(rows)[1] + 1j * trials, return_index=True, return_inverse=True)
    distinct, trials = rows.take(firsts), trials[firsts]
    try:
        centre = mean = Feature("mean", {}).in_any_row(distinct, fitted)
    except NotAvailableError:
        centre, mean = Feature("quantile", {}, 0.5).in_any_row(distinct, fitted), None
    estimates, _ = OverRows(centre, distinct, fitted.model.parameters).each(fitted.best.theta[0])
    if fitted.model.parameters.aliases is not None:
        band = Band("the mean", centre, distinct, fitted, "auto")
        for row in range(distinct.nobs):
            band.subject(row)  # to refuse a row that the data do not identify
    return np.column_stack([estimates * trials, prediction_limits(fitted, distinct, mean, trials, level)])[kinds]
