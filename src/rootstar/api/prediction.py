"""Estimates and limits in new rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, check_choice, check_level
from rootstar.formula.design import Design
from rootstar.interest.base import Interest
from rootstar.methods.subject import Subject, method_named
from rootstar.model.base import Prediction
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
    rows: Design | None
    values: Array
    """The estimate, the lower limit and the upper limit in each row, or for each of `categories` in each."""
    categories: Sequence[Any] = ()
    notes: tuple[str, ...] = ()
    has_columns: bool = False
    """Whether the table repeats the columns of the rows."""

    def fields(self) -> list[Field]:
        names, taken = ("estimate", "lower", "upper"), ("row", "category")
        shown = self.rows.data.items() if self.has_columns and self.rows else ()
        given = [Field(f"{name} given" if name in (*names, *taken) else name, x.tolist(), name) for name, x in shown]
        fields = [Field("row", self.labels, "row"), *given]
        if self.categories:
            fields = [own._replace(values=[x for x in own.values for _ in self.categories]) for own in fields]
            fields.append(Field("category", [*self.categories] * len(self.labels), "category"))
        return [*fields, *map(Field, names, self.values.T.tolist(), names)]


@dataclass(frozen=True)
class _Asked:
    fitted: Estimate
    is_response: bool
    level: float
    method: str
    of: Feature | None
    simultaneous: bool
    trials: Any

    def title(self, what: str) -> str:
        kind = "prediction limits for" if self.is_response else "confidence limits for the"
        return f"{100 * self.level:g}% {'simultaneous ' * self.simultaneous}{kind} {what}"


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
    if of is not None and not (isinstance(of, Feature) and of.kind != "dose" and not of.values):
        raise InputError(
            "of= takes rs.mean_at(), rs.quantile_at(probability), rs.survival_at(time) or rs.probability_at(category), "
            f"with no values, not {of!r}."
        )
    if interval == "prediction" and (of is not None or simultaneous or method != "auto"):
        raise InputError('method=, of= and simultaneous= belong to interval="confidence".')
    if interval == "confidence" and trials is not None:
        raise InputError('trials= belongs to interval="prediction". Confidence limits are for a probability.')
    asked = _Asked(fitted, interval == "prediction", level, method, of, simultaneous, trials)
    own = fitted.model.prediction or Prediction(lambda row: None)
    with quietly():
        if design is None or callable(rows):
            values, what = _written(asked, own, rows)
            return Predictions(asked.title(what), _labels(rows, len(values)), None, values)
        new, categories = design if rows is None else design.at(rows, new_groups=own.within is not None), []
        if own.within is not None:
            values, what = _within(asked, new, own.within)
        elif own.baseline is not None:
            values, what = _from_baseline(asked, design, new)
        elif asked.is_response:
            values, what = _new_responses(fitted, new, _trials(design, new, trials), level), "a new response"
        elif own.categories and of is None:
            categories, what = list(own.categories), "probability of each category"
            values = _bands(asked, new, [Feature("probability", {}, category=each) for each in categories])
        else:
            feature = of or Feature("mean", {})
            values, what = _bands(asked, new, [feature]), feature.name
    labels = design.rows.tolist() if rows is None else _labels(rows, new.nobs)
    return Predictions(asked.title(what), labels, new, values, categories)


def _labels(rows: Any, count: int) -> list[Any]:
    return rows.index.tolist() if hasattr(rows, "iloc") else list(range(count))


def _bands(asked: _Asked, rows: Design, features: Sequence[Feature]) -> Array:
    """Each row's features come together."""
    (firsts, kinds), fitted, level = distinct_rows(rows), asked.fitted, asked.level
    distinct = rows.take(firsts)
    bands = [Band(f"the {x.name}", x.in_any_row(distinct, fitted), distinct, fitted, asked.method) for x in features]
    if asked.simultaneous:
        free = [(band, row) for band in bands for row in np.flatnonzero(~band.is_known).tolist()]
        if len(free) > 1:
            from rootstar.methods.joint_limits import Largest, shared_df

            # The rows share one variance, so a few of them show its degrees of freedom.
            gradients, few = (
                np.array([band.gradients[row] for band, row in free]),
                [*{0, len(free) // 2, len(free) - 1}],
            )
            subjects = [band.subject(row) for band, row in map(free.__getitem__, few)]
            df = shared_df(subjects, fitted, gradients[few], asked.method)
            level = Largest.of(fitted, gradients, df).single_level(level)
    return np.stack([band.limits(level)[kinds] for band in bands], 1).reshape(-1, 3)


def _each(asked: _Asked, interests: Sequence[Interest]) -> Array:
    """The estimate and the limits of each. One that no parameter moves is known."""
    start, level = asked.fitted.finite_start[0], asked.level
    table = np.array([each.value_at(each.position(start)) for each in interests]).repeat(3, 1)
    free = {row: Subject(asked.fitted, each) for row, each in enumerate(interests) if each.core(start)[1].any()}
    if asked.simultaneous and len(free) > 1:
        from rootstar.methods.joint_limits import largest_of

        level = largest_of([*free.values()], asked.method).single_level(level)
    for row, subject in free.items():
        table[row] = subject.estimate_and_error()[0], *subject.interval(level, asked.method)
    return table


def _written(asked: _Asked, own: Prediction, rows: Any) -> tuple[Array, str]:
    from rootstar.questions.new_response import limits_of
    from rootstar.questions.written import Written

    if not callable(rows) and own.distribution is None:
        raise NotAvailableError(
            "A likelihood does not say what its response or its covariates are. Give predict a function of p that "
            'returns the distribution of the new responses, as in lambda p: stats.poisson(p["rate"] * hours), or for '
            "confidence limits a number for each row."
        )
    law = Written(asked.fitted, rows if callable(rows) or own.distribution is None else own.distribution(rows))
    if not law.is_distribution and (asked.is_response or asked.of is not None):
        raise InputError('For interval="prediction" or of=, the function must return a SciPy distribution.')
    if asked.trials is not None or (asked.of is not None and asked.of.kind == "probability"):
        raise InputError("trials= and rs.probability_at are for built-in families. Put them in your function of p.")
    if asked.is_response:
        return np.column_stack([law.centres(), limits_of([law], asked.level)]), "a new response"
    feature = asked.of or Feature("mean", {})
    interests, kinds = law.interests(feature.kind, feature.number)
    return _each(asked, interests)[kinds], feature.name if law.is_distribution else "function"


def _from_baseline(asked: _Asked, design: Design, rows: Design) -> tuple[Array, str]:
    from rootstar.api.baseline import predicted

    def band(fitted: Estimate, rows: Design, feature: Feature, level: float) -> Array:
        return _bands(replace(asked, fitted=fitted, level=level), rows, [feature])

    feature = None if asked.is_response else asked.of or Feature("quantile", {}, 0.5)
    values = predicted(asked.fitted, design, rows, feature, asked.level, asked.method, asked.simultaneous, band)
    return values, feature.name if feature else "a new response"


def _within(asked: _Asked, rows: Design, key: str) -> tuple[Array, str]:
    from rootstar.questions.new_response import limits_of
    from rootstar.questions.shares import InStratum, shares

    if asked.of is not None:
        raise NotAvailableError(
            f"{key}= leaves the level of each stratum unknown, so there is no {asked.of.name}. Leave out of=, for "
            "each row's share of its stratum, or write the strata as a factor or a random term."
        )
    interests = list(shares(asked.fitted, rows, key))
    if not asked.is_response:
        return _each(asked, interests), "chance that a stratum's one event is in this row"
    events = _checked_trials(1 if asked.trials is None else asked.trials, rows.nobs)
    estimates = [each.value_at(each.position(asked.fitted.best.theta))[0] for each in interests]
    limits = limits_of((InStratum(asked.fitted, *pair) for pair in zip(interests, events)), asked.level)
    return np.column_stack([events * estimates, limits]), "how many of a stratum's events are in this row"


def _trials(design: Design, new: Design, trials: Any) -> Array:
    own = trials_of(design)
    if trials is None and new is not design and np.ptp(own):
        raise InputError("The rows of the data have different numbers of trials. Give that of the new ones as trials=.")
    if trials is None:
        return own if new is design else np.full(new.nobs, own[0])
    return _checked_trials(trials, new.nobs)


def _checked_trials(trials: Any, rows: int) -> Array:
    try:
        counts = np.broadcast_to(np.asarray(trials, dtype=float), rows)
    except (TypeError, ValueError):
        counts = np.zeros(1)
    if not ((counts >= 1) & (counts % 1 == 0)).all():
        raise InputError(f"trials= takes a whole number, 1 or more, or one for each row, not {trials!r}.")
    return counts


def _new_responses(fitted: Estimate, rows: Design, trials: Array, level: float) -> Array:
    """The estimate is the mean, or the median of categories and where the tails are too heavy for a mean."""
    from rootstar.questions.laws import InRow
    from rootstar.questions.new_response import check_predictable, prediction_limits

    check_predictable(fitted)
    _, firsts, kinds = np.unique(distinct_rows(rows)[1] + 1j * trials, return_index=True, return_inverse=True)
    distinct, trials, own = rows.take(firsts), trials[firsts], fitted.model.prediction
    try:
        centre = mean = Feature("mean", {}).in_any_row(distinct, fitted)
    except NotAvailableError:
        centre, mean = Feature("quantile", {}, 0.5).in_any_row(distinct, fitted), None
    estimates = OverRows(centre, distinct, fitted.model.parameters).each(fitted.best.theta[0])[0]
    if fitted.model.parameters.aliases is not None or fitted.is_infinite[0]:
        # This also refuses a row that the data do not identify.
        band = Band("the mean", centre, distinct, fitted, "auto")
        estimates = np.array([band.subject(row).estimate_and_error()[0] for row in range(distinct.nobs)], float)
    limits = prediction_limits(fitted, distinct, mean, trials, level)
    if own is None or not own.categories:
        return np.column_stack([estimates * trials, limits])[kinds]
    ranks = np.arange(len(own.categories))[:, None, None]
    laws = (InRow(fitted, distinct, own, row, 1).at(fitted.best.theta) for row in range(distinct.nobs))
    medians = [np.count_nonzero(cdf(ranks) < 0.5) for cdf in laws]
    return np.array([*own.categories], object)[np.column_stack([medians, limits]).astype(int)][kinds]
