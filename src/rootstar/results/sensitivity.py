"""One interest under many priors, side by side with its frequentist limits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rootstar.curve.limits import positions_of
from rootstar.curve.point import Point
from rootstar.errors import FitError, InputError, NotAvailableError, RootstarError, check_choice
from rootstar.methods.subject import Subject
from rootstar.numerics import Array, quietly, special
from rootstar.optimum.profile import Profile
from rootstar.posterior.distributions import Integrated
from rootstar.posterior.formula import log_prior_ratio
from rootstar.posterior.propriety import ImproperError
from rootstar.posterior.solve import PosteriorSolver
from rootstar.priors.bound import Binder, BoundPrior
from rootstar.priors.named import Prior, read_prior
from rootstar.results import posterior_plots as plots
from rootstar.results.posterior import Posterior
from rootstar.text import Field, Tabular, digits

if TYPE_CHECKING:
    import pandas as pd

REFERENCE = "frequentist"
Omit = Callable[[Any, RootstarError], str | None]
"""Hears of each prior that has no posterior and is left out. It may return a note for the table."""


class PriorRow(NamedTuple):
    """An entry that does not exist is None."""

    lower: float | None = None
    median: float | None = None
    upper: float | None = None
    probability: float | None = None
    shift: float | None = None
    rstar_change: float | None = None
    coverage: float | None = None


def _number(value: Any) -> float | None:
    return None if value is None or np.isnan(value) else float(value)


class Comparer:
    """A workspace that turns priors into rows, sharing one fit's work between them."""

    def __init__(self, subject: Subject, level: float, value: float | None) -> None:
        self.subject, self.level = subject, level
        self.value = self._null() if value is None else value
        if self.value is not None:
            if np.ndim(self.value):
                raise InputError(f"value= takes one number, not {value!r}.")
            self._position = positions_of(subject.interest, self.value)
        self._direction = subject.interest.scale.direction
        self._is_monotone = not subject.interest.scale.has_pole
        self._probabilities = np.array([(1 - level) / 2, 0.5, (1 + level) / 2])

    @functools.cached_property
    def solver(self) -> PosteriorSolver:
        return PosteriorSolver(self.subject.profile())

    def _null(self) -> float | None:
        """The value that means no effect, if there plainly is one."""
        value, alternative = self.subject.null_hypothesis() or (None, "")
        return value if alternative == "two-sided" else None

    def posterior(self, name: Any, prior: Prior, is_alone: bool = False) -> tuple[Posterior, BoundPrior]:
        """If it `is_alone`, no work is done for the sake of other priors."""
        interest = self.subject.interest
        try:
            density = self.solver.bind(prior)
            marginal, solution = self.solver.marginal(density, is_alone)
        except ImproperError as error:
            if is_alone:
                raise
            raise ImproperError(f"{error.where}, under the prior {name!r}", error.cure) from None
        return Posterior(
            interest, Integrated(interest, marginal, solution), prior, "auto", marginal.tail_error
        ), density

    def row(self, posterior: Posterior, density: BoundPrior) -> PriorRow:
        interest, distribution, falls = posterior.interest, posterior.distribution, self._direction < 0
        if self._is_monotone:
            lower, median, upper = interest.value_at(distribution.quantile(self._probabilities, falls)).tolist()
            probability = None if self.value is None else float(distribution.tail(self._position, not falls)[0])
        else:
            lower, median, upper = posterior.ppf(self._probabilities).tolist()
            probability = None if self.value is None else float(posterior.sf(self.value))
        return PriorRow(lower, median, upper, probability, self._shift(median), self._change(density))

    @functools.cached_property
    def _estimate_and_error(self) -> tuple[float | None, float | None]:
        try:
            return self.subject.estimate_and_error()
        except NotAvailableError:
            return None, None

    def _shift(self, median: float | None) -> float | None:
        estimate, error = self._estimate_and_error
        if median is None or estimate is None or error is None or not 0 < error < np.inf:
            return None
        return _number((median - estimate) / error)

    @functools.cached_property
    def reference(self) -> tuple[PriorRow, tuple[str, ...]]:
        subject = self.subject
        try:
            limits = subject.interval(self.level)
        except RootstarError as error:
            return PriorRow(), (f"There are no frequentist limits, as interval() says: {error}",)
        notes = (f"The frequentist set is {limits.text}; its row shows the hull.",) * (len(limits.pieces) > 1)
        try:
            pvalue = None if self.value is None else subject.test(self.value, alternative="less").pvalue
        except RootstarError as error:
            pvalue, notes = None, (*notes, f"There is no p-value, as test() says: {error}")
        try:
            halfway = subject.interval(0.5, side="lower")
            median = halfway.lower if len(halfway.pieces) == 1 and np.isfinite(halfway.lower) else None
        except RootstarError:
            median = None
        return PriorRow(limits.lower, median, limits.upper, pvalue, self._shift(median)), notes

    @functools.cached_property
    def baseline(self) -> tuple[str, float, Point, float] | None:
        """The prior that changes in r* are measured from, the value at which they are, and its own share of r*."""
        profile, reference = self.solver.profile, self.reference[0]
        at = next(
            (at for at in (self.value, reference.lower, reference.upper) if at is not None and np.isfinite(at)), None
        )
        if at is None or profile.estimate.is_infinite[0] or profile.estimate.best.on_boundary[0]:
            return None
        point = Point(profile, positions_of(profile.interest, at))
        for name in ("matching", "flat"):
            try:
                if np.isfinite(share := _share(self.solver.bind(read_prior(name)), point)):
                    return name, at, point, share
            except NotAvailableError:
                continue
        return None

    def _change(self, density: BoundPrior) -> float | None:
        if self.baseline is None:
            return None
        change = _share(density, self.baseline[2]) - self.baseline[3]
        return self._direction * change + 0.0 if np.isfinite(change) else None

    def result(
        self,
        rows: Mapping[Any, PriorRow],
        priors: Mapping[Any, Prior],
        posteriors: Mapping[Any, Posterior],
        notes: Sequence[str] = (),
    ) -> Sensitivity:
        every = {REFERENCE: self.reference[0], **rows}
        return Sensitivity(self.subject, self.level, self.value, every, priors, posteriors, (*notes, *self.notes()))

    def notes(self) -> tuple[str, ...]:
        notes = ["The shift is the median less the estimate, in standard errors."] * (self._shift(0) is not None)
        if self.value is not None:
            notes.append("In the frequentist row, the probability is the one-sided p-value against smaller values.")
        if self.baseline is not None:
            name, at = self.baseline[:2]
            notes.append(f"The change in r* is Reid and Sun's, at {digits(at)}, from that under the {name} prior.")
        return (*self.reference[1], *notes)


def _share(density: BoundPrior, point: Point) -> float:
    """What the prior adds to r*."""
    return float(point.bridged(lambda at: log_prior_ratio(density, at) / at.root)[0])


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Tabular):
    """A row for each prior, after one for the frequentist limits."""

    subject: Subject
    level: float
    value: float | None
    """The table's `probability` is that of exceeding this."""
    rows: Mapping[Any, PriorRow]
    priors: Mapping[Any, Prior]
    posteriors: Mapping[Any, Posterior] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def fields(self) -> list[Field]:
        """`lower`, `median`, `upper`, `probability`, `shift`, `rstar_change` and `coverage`, where they exist."""
        fields, rows = [Field("prior", list(self.rows), "prior", str)], list(self.rows.values())
        headings = {"probability": f"P(> {self.value or 0:g})", "rstar_change": "r* change"}
        for name, values in zip(PriorRow._fields, zip(*rows)):
            if any(value is not None for value in values):
                fields += [
                    Field(name, values),
                    Field(None, rows, headings.get(name, name), functools.partial(_cell, name)),
                ]
        return fields

    @property
    def title(self) -> str:
        return f"{100 * self.level:g}% limits for {self.subject.name} under each prior"

    def plot(self, kind: str = "forest", ax: Any = None) -> Any:
        """Draw the limits (`"forest"`), the survivor and p-value functions (`"survivor"`), or the log prior ratios
        beside that of the matching prior (`"ratios"`). Returns the matplotlib Axes."""
        check_choice("plot", kind, ("forest", "survivor", "ratios"))
        name, values = self.subject.name, np.linspace(*self._span(0.15), 161 if kind == "survivor" else 61)
        if kind == "forest":
            lines = {key: self._line(key, row) for key, row in self.rows.items()}
            return plots.forest(
                lines, self._span(0.08), self.value, f"{name}: median and {100 * self.level:g}% limits", ax
            )
        if kind == "ratios":
            table = log_ratios(self.subject.profile(), {"matching": read_prior("matching"), **self.priors}, values)
            labels = name, "log prior: at the estimate, less at the constrained fit"
            return plots.curves(values, dict(table.items()), "matching", [0], labels, ax)
        curves = {} if (scores := self._scores(values)) is None else {"p-value function": special.ndtr(scores)}
        curves |= {key: posterior.sf(values) for key, posterior in self.posteriors.items()}
        tails, labels = ((1 - self.level) / 2, (1 + self.level) / 2), (name, "posterior probability of a greater value")
        return plots.curves(values, curves, "p-value function", tails, labels, ax)

    def _scores(self, values: Array) -> Array | None:
        """A likelihood from simulation may be known little further than its limits."""
        lower, _, upper = self.rows[REFERENCE][:3]
        with contextlib.suppress(RootstarError):
            return self.subject.scores(values)
        if lower is None or upper is None:
            return None
        with contextlib.suppress(RootstarError):
            return np.where(values == (inside := values.clip(lower, upper)), self.subject.scores(inside), np.nan)
        return None

    def _line(self, name: Any, row: PriorRow) -> plots.Line:
        if row.lower is None or row.upper is None:
            return (), None, "none" if name == REFERENCE else "improper"
        return (
            self.subject.interval(self.level).pieces if name == REFERENCE else [(row.lower, row.upper)],
            row.median,
            "",
        )

    def _span(self, margin: float) -> tuple[float, float]:
        """A range that holds every finite limit, and only values that the interest can take."""
        ends = [end for row in self.rows.values() for end in row[:3] if end is not None and np.isfinite(end)] or [0.0]
        low, high, (least, greatest) = min(ends), max(ends), self.subject.interest.extent
        extra = margin * (high - low) or 1.0
        return max(low - extra, low - 0.9 * (low - least)), min(high + extra, high + 0.9 * (greatest - high))


def log_ratios(profile: Profile, priors: Mapping[Any, Prior], values: Any) -> pd.DataFrame:
    import pandas as pd

    if profile.estimate.is_infinite[0]:
        raise NotAvailableError("Prior ratios are measured from the estimate, which is infinite. Use sensitivity().")
    with quietly():
        point, bind = Point(profile, positions_of(profile.interest, values).ravel()), Binder(profile)
        ratios = {name: log_prior_ratio(bind(prior), point) for name, prior in priors.items()}
    return pd.DataFrame(ratios, pd.Index(np.ravel(values).astype(float), name="value"))


def _cell(name: str, row: PriorRow) -> str:
    if (entry := getattr(row, name)) is None:
        return ""
    if name in ("lower", "median", "upper"):
        return digits(entry, row.upper - row.lower if row.upper is not None and row.lower is not None else np.inf)
    if name == "coverage":
        return f"{100 * entry:.1f}%"
    if name == "probability":
        return "<0.0001" if entry < 1e-4 else ">0.9999" if entry > 0.9999 else f"{entry:.4f}"
    return f"{round(entry, 2) + 0.0:+.2f}"


def compare_priors(
    comparer: Comparer, priors: Mapping[Any, Prior], skip_improper: bool, omit: Omit | None = None
) -> Sensitivity:
    if REFERENCE in priors:
        raise InputError(f"{REFERENCE!r} names the reference row. Call the prior something else.")
    rows, posteriors, notes = {}, {}, []
    for name, prior in priors.items():
        try:
            posteriors[name], density = comparer.posterior(name, prior)
            rows[name] = comparer.row(posteriors[name], density)
        except (FitError, NotAvailableError) as error:
            if skip_improper and isinstance(error, ImproperError):
                rows[name] = PriorRow()
                notes.append(str(error))
            elif omit is None:
                raise
            elif note := omit(name, error):
                notes.append(note)
    return comparer.result(rows, {name: priors[name] for name in rows}, posteriors, notes)
