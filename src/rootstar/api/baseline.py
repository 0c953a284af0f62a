"""Predictions of a model that leaves its baseline hazard out. Each time that is asked about adds a parameter."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.data.columns import tidy
from rootstar.errors import InputError, listed
from rootstar.formula.design import Design
from rootstar.model.base import Baseline, Row
from rootstar.numerics import Array, normal, quietly
from rootstar.numerics.expression import Node, number
from rootstar.optimum.estimate import Estimate, estimate
from rootstar.questions.arithmetic import Combined
from rootstar.questions.band import Band
from rootstar.questions.rows import distinct_rows
from rootstar.questions.targets import Contrast, Feature

_SCORES, _WEIGHTS = (part[2:] for part in np.polynomial.hermite_e.hermegauss(4))


@dataclass(frozen=True, repr=False)
class _Survival(Feature):
    stratum: int = 0
    place: str = ""

    @property
    def name(self) -> str:
        return super().name + self.place

    def _feature(self, row: Row, fitted: Estimate) -> Node:
        return super()._feature(lambda key: number(self.stratum) if key == "stratum" else row(key), fitted)


def _baseline(fitted: Estimate) -> Baseline:
    prediction = fitted.model.prediction
    assert prediction is not None and prediction.baseline is not None
    return prediction.baseline


def _joined(fitted: Estimate, asked: list[tuple[int, float]]) -> Estimate:
    model, start = _baseline(fitted).joined(fitted.best.theta[0], asked)
    return estimate(model, None if fitted.is_infinite[0] else start)


def _checked(design: Design, time: float) -> float:
    if not (time > 0 or "entry" in design.extras):
        raise InputError(f"The time of a survival probability must be positive, not {time:g}.")
    return time


def _strata(design: Design, rows: Design) -> Array:
    if "strata" not in design.factors:
        return np.zeros(rows.nobs, int)
    if "strata" not in rows.factors:
        raise InputError(
            f"Each stratum has its own baseline hazard, so give a value for {listed(design.factor_columns['strata'])}."
        )
    fitted, own = design.factors["strata"].observed().levels, rows.factors["strata"].observed()
    if unknown := [level for level in own.levels if level not in fitted]:
        raise InputError(f"The fit has no rows in the stratum {listed(unknown)}.")
    return np.array([fitted.index(level) for level in own.levels])[own.codes]


def with_baseline(fitted: Estimate, design: Design, interests: Any) -> tuple[Estimate, Any]:
    """The estimate with the hazards that some interests need, and the same interests in terms of it."""
    columns, asked = design.factor_columns.get("strata", ()), []

    def split(values: Mapping[str, Any], outer: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values for the predictor, and those that name the stratum."""
        named = {tidy(str(name)): value for name, value in values.items()}
        own = {name: value for name, value in named.items() if name not in columns or name in design.sources}
        return own, {**outer, **{name: named[name] for name in columns if name in named}}

    def restated(interest: Any, where: Mapping[str, Any]) -> Any:
        if isinstance(interest, Mapping):
            return {name: restated(part, where) for name, part in interest.items()}
        if isinstance(interest, list | tuple):
            return tuple(restated(part, where) for part in interest)
        if isinstance(interest, Combined):
            return dataclasses.replace(interest, operands=restated(interest.operands, where))
        if isinstance(interest, Contrast):
            if tidy(interest.column) in columns:
                raise InputError("To compare two strata, take one rs.survival_at(time, values) from another.")
            values, where = split(interest.values, where)
            return dataclasses.replace(interest, values=values, of=restated(interest.of, where))
        if type(interest) is not Feature or interest.kind != "survival":
            return interest
        values, where = split(interest.values, where)
        (stratum,) = _strata(design, design.at({name: x[:1] for name, x in design.data.items()} | where))
        asked.append((int(stratum), _checked(design, interest.number)))
        place = "".join(f" in {name} {value}" for name, value in where.items())
        return _Survival("survival", values, interest.number, stratum=int(stratum), place=place)

    interests = restated(interests, {})
    with quietly():
        return _joined(fitted, asked) if asked else fitted, interests


def predicted(
    fitted: Estimate,
    design: Design,
    rows: Design,
    feature: Feature | None,
    level: float,
    method: str,
    simultaneous: bool,
    band: Callable[[Estimate, Design, Feature, float], Array],
) -> Array:
    """(rows, 3). With no `feature`, the median and limits for a new time. `band` gives those of a smooth feature."""
    strata, table = _strata(design, rows), np.empty((rows.nobs, 3))
    if feature and feature.kind not in ("survival", "quantile"):
        raise InputError(
            f"This model has no {feature.name}. of= takes rs.survival_at(time) or rs.quantile_at(probability)."
        )
    if simultaneous and not (feature and feature.kind == "survival"):
        raise InputError("In this model, simultaneous= is for of=rs.survival_at(time).")
    for stratum in (distinct := np.unique(strata).tolist()):
        part = rows.take(own := np.flatnonzero(strata == stratum))
        if feature and feature.kind == "survival":
            joined, survival = (
                _joined(fitted, [(stratum, _checked(design, feature.number))]),
                _Survival("survival", {}, feature.number, stratum=stratum),
            )
            # Sidak's rule shares the level among the strata.
            each = level ** (1 / len(distinct)) if simultaneous else level
            table[own] = band(joined, part, survival, each)
            continue
        firsts, kinds = distinct_rows(part)
        curves = _Curves(fitted, stratum, part.take(firsts), method)
        limits = functools.partial(curves.quantile, feature.number) if feature else curves.new_time
        table[own] = np.array([limits(level, row) for row in range(len(firsts))])[kinds]
    return table


class _Curves:
    """The survival curves of some rows in one stratum. Step 0 is before the first event, and step k after the kth."""

    def __init__(self, fitted: Estimate, stratum: int, rows: Design, method: str) -> None:
        self._fitted, self._stratum, self._rows, self._method = fitted, stratum, rows, method
        self._times, self._logs, self._last = _baseline(fitted).curve(fitted.best.theta[0], stratum)
        working = dict(zip(fitted.model.parameters.names, fitted.model.parameters.working(fitted.best.theta[0])))
        self._eta = rows.matrix @ [working.get(name, 0) for name in rows.names] + (
            0 if rows.offset is None else rows.offset
        )
        self._band = functools.cache(self._band_at)

    def _band_at(self, step: int) -> Band:
        time = self._times[step - 1] if step else np.nextafter(np.append(self._times, self._last)[0], -np.inf)
        feature = _Survival("survival", {}, time, stratum=self._stratum)
        joined = _joined(self._fitted, [(self._stratum, feature.number)])
        return Band(feature.name, feature.in_any_row(self._rows, joined), self._rows, joined, self._method)

    def _step(self, row: int, share: float) -> int:
        """The first by which that share is estimated to have failed."""
        return int(np.searchsorted(self._logs + self._eta[row], _log_hazard(share))) + 1

    def _time(self, step: int) -> float:
        return np.inf if step > len(self._times) else float(self._times[step - 1]) if step else 0.0

    def quantile(self, share: float, level: float, row: int) -> tuple[float, float, float]:
        """Its limits hold each time at which that share is not rejected (Brookmeyer and Crowley, 1982)."""

        @functools.cache
        def score(step: int) -> float:
            return -float(self._band(step).subject(row).scores(np.array([1 - share]), self._method)[0])

        step, reach = self._step(row, share), normal.quantile((1 + level) / 2)
        lower, upper = (self._time(self._first(score, target, step)) for target in (-reach, reach))
        return self._time(step), min(lower, self._last), upper

    def new_time(self, level: float, row: int) -> tuple[float, float, float]:
        """From the mean of the survival curve over its confidence distribution."""

        @functools.cache
        def failed(step: int) -> float:
            subject = self._band(step).subject(row)
            sets = [subject.interval(math.erf(score / 2**0.5)) for score in _SCORES]
            return _log_hazard(1 - np.average([(own.lower + own.upper) / 2 for own in sets], weights=_WEIGHTS))

        tails = (1 - level) / 2, (1 + level) / 2
        lower, upper = (self._time(self._first(failed, _log_hazard(tail), self._step(row, tail))) for tail in tails)
        return self._time(self._step(row, 0.5)), min(lower, self._last), upper

    def _first(self, rising: Callable[[int], float], target: float, step: int) -> int:
        """The first step at which `rising` reaches `target`, by secants in the log of the hazard from a guess."""
        below, above, tried = -1, len(self._times) + 1, []
        while above - below > 1:
            step = min(max(step, below + 1), above - 1)
            below, above = (step, above) if (excess := rising(step) - target) < 0 else (below, step)
            tried.append((self._logs[step - 1] if step else np.nan, excess))
            # At first the slope is that of a Poisson count's score.
            (x, y), (before, then) = tried[-1], tried[-2] if len(tried) > 1 else (tried[0][0] - 1, excess - step**0.5)
            guess = x - y * (x - before) / (y - then)
            is_sound = np.isfinite(guess) and len(tried) < 8
            step = int(np.searchsorted(self._logs, guess)) + 1 if is_sound else (below + above) // 2
        return above


def _log_hazard(share: Any) -> float:
    return float(np.log(-np.log1p(-share)))
