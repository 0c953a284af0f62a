"""Likelihood curves that are known at some nodes, carry an error band, and end where their evidence ends."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.curve.inverter import Axis, Score, invert
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.curve.results import ConfidenceSet, score_range
from rootstar.draws.estimate.bands import half_width
from rootstar.draws.estimate.coordinates import InterestScale
from rootstar.errors import NotAvailableError, check_level
from rootstar.interest.base import Interest, Linear
from rootstar.interest.scale import Scale
from rootstar.numerics import Array, quietly
from rootstar.text import bullets, digits

if TYPE_CHECKING:
    import pandas as pd

_REACH_FURTHER = "Run the sampler for longer, or make draws at a grid of fixed values that reaches further."


@dataclass(frozen=True)
class Profiles:
    """Log-likelihoods at nodes of the working scale. The first row is the estimate, and the rest are its jackknife."""

    scale: InterestScale
    nodes: Array
    profile: Array
    modified: Array | None = None
    correction: Array | None = None
    """r* - r at each node, or NaN where it is to be interpolated."""


@dataclass(frozen=True)
class Spline:
    """A cubic spline in the interest's working scale, through `logliks` (..., node). NaN beyond the nodes."""

    scale: InterestScale
    nodes: Array
    logliks: Array

    def __call__(self, values: Array, degree: int = 3) -> Array:
        from scipy.interpolate import make_interp_spline

        positions = self.scale.position(values)
        inside = (positions > self.nodes[0] - 1e-9) & (positions < self.nodes[-1] + 1e-9)
        spline = make_interp_spline(self.nodes, self.logliks, min(degree, len(self.nodes) - 1), axis=-1)
        return spline(np.where(inside, positions, np.nan))


def plain_interest(name: str) -> Interest:
    """One whose positions are its values."""
    return Interest(name, Scale(), Linear(np.ones(1), 0.0))


class BandedCurve(LikelihoodCurve):
    """A likelihood curve that is known only to within a band."""

    def error(self, values: Any, level: float = 0.95) -> Any:
        """The half-width of the band at each value."""
        raise NotImplementedError

    def band(self, values: Any, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper edges of a pointwise error band."""
        logliks, error = self(values), self.error(values, level)
        return logliks - error, logliks + error

    def table(self, values: Any = None) -> pd.DataFrame:
        """The curve and its 95% error band at `values`, or over its 99% region."""
        table = super().table(values)
        table["lower"], table["upper"] = self.band(table["value"].to_numpy())
        return table

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the curve with its error band. Returns the matplotlib Axes."""
        ax, table = super().plot(ax, **style), self.table()
        colour = ax.lines[-1].get_color()
        ax.fill_between(table["value"], table["lower"], table["upper"], color=colour, alpha=0.2, linewidth=0)
        return ax


class RecoveredCurve(BandedCurve):
    """A likelihood curve estimated by simulation. `support` is the range of values where it is known."""

    def __init__(
        self, kind: str, name: str, scale: InterestScale, nodes: Array, logliks: Array, is_positive: bool = False
    ) -> None:
        """`logliks` holds the log-likelihood at the nodes, and then one row for each jackknife replicate.

        If the interest `is_positive`, a first node at 0 is the edge of its range, and may be a limit or the maximum.
        """
        self._replicates = Spline(scale, nodes, logliks)
        low, high = scale.value(nodes[[0, -1]]).tolist()
        self._starts_at_zero = is_positive and abs(low) < 1e-9 * (high - low)
        self.support = low, high = 0.0 if self._starts_at_zero else low, high
        self.kind, self.name = kind, name
        best = int(logliks[0].argmax())
        if best == len(nodes) - 1 or (best == 0 and not self._starts_at_zero):
            raise NotAvailableError(
                f"The {kind} likelihood of {name} is still rising at {digits(self.support[best > 0])}, where the draws "
                f"run out, so its maximum is on a boundary or beyond them. {_REACH_FURTHER}"
            )
        centre, beside = scale.value(nodes[best] + np.array([0, 0.5]))
        axis = Axis(max(float(centre), low), float(2 * (beside - centre)), low, high)
        super().__init__(kind, Spline(scale, nodes, logliks[0]), plain_interest(name), axis)

    def _missing(self, position: float | None) -> NotAvailableError:
        what = "This limit" if position is None else f"{self.name} = {position:.6g}"
        low, high = self.support
        return NotAvailableError(
            f"{what} lies beyond the draws' support, which runs from {digits(low, high - low)} to "
            f"{digits(high, high - low)}, and the {self.kind} likelihood is not extrapolated. {_REACH_FURTHER}"
        )

    def error(self, values: Any, level: float = 0.95) -> Any:
        """The half-width of the error band at each value: the simulation's error, not the data's."""
        check_level(level)
        self(values)
        points = np.append(np.asarray(values, dtype=float), self._peak)
        logliks, smoother = (x[:, :-1] - x[:, -1:] for x in (self._replicates(points), self._replicates(points, 5)))
        # Between the nodes of a coarse grid the spline errs too, by about its gap from one of higher degree.
        error = half_width(logliks[1:], level) + 2 * np.abs(logliks[0] - smoother[0])
        return np.hypot(error, self._height_error(level)).reshape(np.shape(values))[()]

    def _height_error(self, level: float) -> float:
        """The true curve is 0 at its own maximum, so an error in the place of ours lowers all of it."""
        near = np.clip(self._peak + self._axis.standard_error * np.linspace(-0.3, 0.3, 301), *self.support)
        logliks = self._replicates(np.append(near, self._peak))[1:]
        roots = np.sqrt(logliks.max(1) - logliks[:, -1]) * np.sign(near[logliks[:, :-1].argmax(1)] - self._peak)
        return float(half_width(roots, level) ** 2)

    @property
    def standard_error(self) -> float | None:
        """From the curvature at the maximum, unless that is on the edge."""
        step = min(0.1 * self._axis.standard_error, self._peak - self.support[0], self.support[1] - self._peak)
        fall = -self(self._peak + step * np.array([-1, 1])).sum()
        return float(step / np.sqrt(fall)) if fall > 1e-9 else None

    def root(self, values: Array) -> Array:
        """The signed likelihood root."""
        return np.sign(self._peak - values) * np.sqrt(2 * np.maximum(-self(values), 0))

    def limits(self, score: Score, method: str, level: float, side: str) -> ConfidenceSet:
        """Invert a normal score that rests on this curve. A limit beyond the support is refused."""
        with quietly():
            pieces = invert(score, self._axis, *score_range(level, side))
        if not pieces:
            raise self._missing(None)
        ends = {"lower": pieces[0][0], "upper": pieces[-1][1]}
        notes = []
        for (end, value), edge, other in zip(ends.items(), self.support, ("upper", "lower")):
            if side == other:
                continue
            if abs(value - edge) > 1e-4 * self._axis.standard_error:
                notes.append(self._limit_error(end, value))
            elif end == "lower" and self._starts_at_zero:
                notes.append(f"The data do not rule out {self.name} = 0, which is taken as the edge of its range.")
            else:
                raise NotAvailableError(
                    f"{self._missing(None)} The {end} limit is the one out of reach: a lower level, or "
                    f'side="{other}", may be answered.'
                )
        if side == "lower":
            pieces[-1] = pieces[-1][0], np.inf
        elif side == "upper":
            pieces[0] = 0.0 if self._starts_at_zero else -np.inf, pieces[0][1]
        return ConfidenceSet(tuple(pieces), level, method, tuple(notes), self.name, side)

    def _limit_error(self, end: str, value: float) -> str:
        inner = value + 1e-3 * (self._peak - value)
        with quietly():
            error = self.error(value) * np.abs((value - inner) / (self(value) - self(inner)))
        return f"Simulation error in the {end} limit: about {error:.2g} either way."

    def interval(self, level: float = 0.95, side: str = "both") -> ConfidenceSet:
        """The values whose log-likelihood is within half the chi-square quantile of the maximum."""
        return self.limits(self.root, f"{self.kind} likelihood", level, side)

    def table(self, values: Any = None) -> pd.DataFrame:
        """The curve and its 95% error band at `values`, or over as much of its 99% region as the draws support."""
        if values is None:
            pieces = self._positions(0.99)
            low, high = pieces[0][0], pieces[-1][1]
            values = np.linspace(max(low, self.support[0]), min(high, self.support[1]), 81)
        return super().table(values)

    def __str__(self) -> str:
        try:
            limits = str(self.interval())
        except NotAvailableError as refusal:
            limits = f"No 95% limits.{bullets([str(refusal)])}"
        return f"The {self.kind} likelihood of {self.name}: maximum at {digits(self.estimate)}\n{limits}"
