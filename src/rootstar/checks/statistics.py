"""The checks that apply to a model, each a statistic of where the responses lie in their fitted laws."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from rootstar.checks.layout import Layout
from rootstar.model.observations import Placement
from rootstar.numerics import Array, special
from rootstar.text import digits

# Anderson and Darling's statistic is a series in Legendre's polynomials (Durbin and Knott, 1972).
_COMPONENTS = 8


class Units(NamedTuple):
    """The columns of a placement: their rows, and how many units each stands for."""

    rows: Any
    counts: Array


class Shape(Enum):
    """Of a statistic's law when the model holds."""

    SQUARES = auto()
    SIGNED = auto()
    EXCESS = auto()
    EXTREME = auto()


@dataclass(frozen=True)
class Check:
    name: str
    statistic: Callable[[Placement, Units], Array]
    shape: Shape
    fault: str
    """What a failure means."""
    detail: Callable[[float], str]
    """The observed statistic, in words."""
    df: int | None = None
    """Given if it is a chi-square in a large sample, or an F."""
    exact: tuple[str, Callable[[float], float]] | None = None
    """The name of its law, and its p-value, if that needs no simulation."""
    variances: Callable[[], tuple[Array, Array]] | None = None
    """If it is Pearson's: the variance of each count in it, and how often that occurs."""
    is_fault: bool = True
    remedy: str | None = None
    """In place of the model's own."""


def _on(name: str, df: int) -> Callable[[float], str]:
    return lambda value: f"{name} is {digits(value)} on {df:,} degree{'s' * (df != 1)} of freedom"


def _overdispersion(layout: Layout) -> Check | None:
    observations, df = layout.observations, layout.residual_df
    if df < 1:
        return None
    check = functools.partial(Check, "dispersion", shape=Shape.SQUARES, df=df)
    fault = "the counts vary more than the model allows"
    if layout.is_clustered:
        # Random effects skew a count's law, and a few rows would then decide Pearson's statistic.
        detail = _on("the residuals' sum of squares", df)
        return check(lambda placed, units: (1 + placed.moments[1]) @ units.counts, fault=fault, detail=detail)
    return check(
        lambda placed, units: placed.residuals**2 @ units.counts,
        fault=fault,
        detail=_on("Pearson's statistic", df),
        variances=lambda: (observations.fitted.variances[0], observations.counts),
    )


def _changing_spread(layout: Layout) -> Check | None:
    if (trend := layout.trend) is None or layout.residual_df < 2:
        return None
    return Check(
        "dispersion",
        lambda placed, units: placed.moments[1] @ (trend[units.rows] * units.counts) / np.sqrt(2),
        Shape.SIGNED,
        "the spread changes with the fitted value in a way that the model lacks",
        lambda value: f"the score for a spread that rises with the fit is {value:.2f}",
    )


def _lack_of_fit(layout: Layout) -> Check | None:
    """The score statistic for a free location in each set of replicates."""
    observations, groups, information = layout.observations, layout.groups, layout.information
    sizes = np.bincount(groups, observations.counts)
    df, within = len(sizes) - layout.coefficients, int(sizes.sum()) - len(sizes)
    # A few chance ties are no replicates, unless the test is exact.
    if df < 1 or within < (1 if observations.is_least_squares else sizes.sum() / 3):
        return None
    totals = np.bincount(groups, information * observations.counts)
    shares = np.sqrt(information / (totals[groups] + 1e-300))

    def between(placed: Placement, units: Units) -> Array:
        terms = placed.residuals * (shares[units.rows] * units.counts)
        cells = np.arange(len(terms))[:, None] * len(sizes) + groups[units.rows]
        return (np.bincount(cells.ravel(), terms.ravel()).reshape(len(terms), -1) ** 2).sum(1)

    def ratio(placed: Placement, units: Units) -> Array:
        misfit = between(placed, units)
        return misfit / df / (np.maximum(placed.residuals**2 @ units.counts - misfit, 1e-12) / within)

    def variances() -> tuple[Array, Array]:
        return np.bincount(groups, observations.fitted.variances[0] * observations.counts), np.ones(len(sizes))

    check = functools.partial(Check, "lack of fit", shape=Shape.SQUARES, df=df)
    fault = "the fit misses the groups of replicates by more than chance"
    if observations.is_least_squares:
        return check(
            ratio,
            fault=fault,
            detail=lambda value: f"F is {digits(value)} on {df:,} and {within:,} degrees of freedom",
            exact=("F", lambda value: special.fdtrc(df, within, value)),
        )
    if observations.has_fixed_variance and not layout.is_clustered:
        return check(between, fault=fault, detail=_on("their Pearson's statistic", df), variances=variances)
    return check(between, fault=fault, detail=lambda _: f"there are {len(sizes):,} groups", df=None)


def _curvature(layout: Layout) -> Check | None:
    """Tukey's one degree of freedom, which is Pregibon's test of the link."""
    if (bend := layout.bend) is None or (df := layout.residual_df - 1) < 1:
        return None

    def along(placed: Placement, units: Units) -> Array:
        return placed.residuals @ (bend[units.rows] * units.counts)

    def student(placed: Placement, units: Units) -> Array:
        part = along(placed, units)
        return part / np.sqrt(np.maximum(placed.residuals**2 @ units.counts - part**2, 1e-12) / df)

    is_exact = layout.observations.is_least_squares
    return Check(
        "curvature",
        student if is_exact else along,
        Shape.SIGNED,
        "the residuals follow a curve in the fitted values",
        lambda value: f"the score for an upward bend is {value:.2f}",
        exact=("t", lambda value: 2 * special.stdtr(df, -abs(value))) if is_exact else None,
    )


def _anderson_darling(placed: Placement, units: Units) -> Array:
    """A count or a censored value is spread evenly over its own probability, so nothing is left to chance."""
    low, width = 2 * placed.tails[0] - 1, 2 * placed.mass
    is_spread, total = (width > 1e-9).any(), np.zeros(len(low))
    high, values, earlier = low + width, low, np.ones_like(low)
    # Divided differences of the polynomials between the two ends, by their own recurrence.
    slopes, before = np.ones_like(low), np.zeros_like(low)
    for k in range(1, _COMPONENTS + 1):
        means = values
        if is_spread:
            following = ((2 * k + 1) * (values + high * slopes) - k * before) / (k + 1)
            means, before, slopes = (following - before) / (2 * k + 1), slopes, following
        total += (means @ units.counts) ** 2 * ((2 * k + 1) / (k * (k + 1)))
        earlier, values = values, ((2 * k + 1) * low * values - k * earlier) / (k + 1)
    return total / units.counts.sum()


def _distribution(layout: Layout) -> Check | None:
    if layout.residual_df < 3:
        return None
    fault, remedy, observations = "the residuals do not follow the model's distribution", None, layout.observations
    if (
        observations.has_fixed_variance
        and observations.fitted.residuals[0] ** 2 @ observations.counts < layout.residual_df
    ):
        fault, remedy = f"{fault}, and vary less than it expects", "Such counts tend to make the limits too wide."
    return Check("distribution", _anderson_darling, Shape.SQUARES, fault, "A² is {:.3g}".format, remedy=remedy)


def _outliers(layout: Layout) -> Check | None:
    if layout.residual_df < 2:
        return None
    # A row that pulls the fit towards itself has a residual that is too small.
    room = 1 - layout.leverages if layout.observations.is_least_squares else np.ones(len(layout.labels))
    stretch = np.where(room > 1e-8, np.maximum(room, 1e-8) ** -0.5, 0)

    def distances(placed: Placement, rows: Any) -> Array:
        """Of a count or a censored value, only the nearer end is known to have been reached."""
        if (placed.mass > 1e-12).any():
            nearer = np.minimum(np.minimum(*placed.tails) + placed.mass, 0.5)
            return -special.ndtri(np.maximum(nearer, 1e-16))
        return np.abs(placed.scores(0.5)) * stretch[rows]

    def detail(value: float) -> str:
        row = layout.labels[distances(layout.observations.fitted, slice(None)).argmax()]
        return f"the furthest is row {row + 1:,}, at {value:.2g} standard deviations"

    fault = "a response lies too far from its fit"
    return Check("outliers", lambda placed, units: distances(placed, units.rows).max(1), Shape.EXTREME, fault, detail)


def _zeros(layout: Layout) -> Check | None:
    if layout.residual_df < 1 or not layout.observations.fitted.zeros[0].any():
        return None

    def excess(placed: Placement, units: Units) -> Array:
        return np.subtract(*placed.zeros) @ units.counts

    def detail(value: float) -> str:
        seen = layout.observations.fitted.zeros[0][0] @ layout.observations.counts
        return f"{seen:,.0f} seen and {seen - value:,.1f} expected"

    return Check("zeros", excess, Shape.EXCESS, "there are more zeros than the model allows", detail)


def _own(layout: Layout) -> Check | None:
    if (own := layout.observations.assumption) is None or own.df < 1:
        return None
    detail = _on("the score statistic", own.df)
    if not own.is_fault:

        def detail(value: float) -> str:
            return f"{_on('Q', own.df)(value)}, and I² is {100 * share_beyond_chance(value, own.df):.1f}%"

    return Check(
        own.name,
        lambda placed, units: placed.own_statistic,
        Shape.SQUARES,
        own.finding,
        detail,
        own.df,
        ("chi-square", lambda value: special.chdtrc(own.df, value)) if own.is_exact else None,
        is_fault=own.is_fault,
    )


def share_beyond_chance(statistic: float, df: int) -> float:
    """Higgins and Thompson's I²."""
    return 1 - df / max(statistic, df)


def checks_for(layout: Layout, only_cheap: bool = False) -> list[Check]:
    """The cheap ones take one pass over the data, and have a law in a large sample."""
    observations = layout.observations

    def built(name: str, build: Callable[[Layout], Check | None]) -> list[Check]:
        return [check] if name in observations.remedies and (check := build(layout)) else []

    def cheap() -> Iterator[Check]:
        if observations.has_fixed_variance:
            yield from built("dispersion", _overdispersion)
        if observations.has_fixed_variance or observations.is_least_squares:
            yield from built("lack of fit", _lack_of_fit)
        if observations.assumption and observations.assumption.is_fault:
            yield from filter(None, [_own(layout)])

    if only_cheap:
        return [check for check in cheap() if check.df]
    return [
        *filter(None, [_own(layout)]),
        *built("dispersion", _overdispersion if observations.has_fixed_variance else _changing_spread),
        *(built("lack of fit", _lack_of_fit) or built("curvature", _curvature)),
        *built("distribution", _distribution),
        *built("outliers", _outliers),
        *built("zeros", _zeros),
    ]
