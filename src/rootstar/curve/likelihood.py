"""A log-likelihood for the interest alone, as an object to call, invert, tabulate and plot."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.curve.inverter import Axis, UnansweredError, invert
from rootstar.curve.limits import positions_of
from rootstar.curve.results import ConfidenceSet, score_range
from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.numerics import Array, quietly
from rootstar.numerics.maxima import polish, zoom
from rootstar.plotting import axes
from rootstar.text import Readable, digits

if TYPE_CHECKING:
    import pandas as pd

# From positions to log-likelihoods, up to a constant: -inf beyond the interest's range, and NaN where unknown.
LogLikelihood = Callable[[Array], Array]


class LikelihoodCurve(Readable):
    """Call it on values of the interest for log-likelihoods whose maximum is 0."""

    def __init__(
        self,
        kind: str,
        loglik: LogLikelihood,
        interest: Interest,
        axis: Axis,
        peak: tuple[float, float] | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        """`peak` is the position and height of the maximum, which is searched for unless it is given."""
        self.kind, self.name, self.notes = kind, interest.name, notes
        self._loglik, self._interest = loglik, interest
        with quietly():
            self._peak, self._height = peak or self._find_peak(axis)
        self._axis = dataclasses.replace(axis, centre=self._peak) if np.isfinite(self._peak) else axis

    def _find_peak(self, axis: Axis) -> tuple[float, float]:
        """The local maximum nearest the centre: an adjustment may rise without limit far from the data."""

        def curves(positions: Array) -> Array:
            inside = (positions >= axis.low) & (positions <= axis.high)
            return np.where(inside, self._loglik(np.clip(positions[0], axis.low, axis.high)), np.nan)

        centre, step = axis.centre, min(axis.standard_error, 0.3) / 2 if axis.circular else axis.standard_error / 2
        for _ in range(30):
            positions = np.clip(centre + step * np.arange(-2.0, 3.0), axis.low, axis.high)
            heights = np.nan_to_num(self._loglik(positions), nan=-np.inf, neginf=-np.inf)
            centre = positions[best := heights.argmax()]
            if not np.isfinite(heights[best]):
                break
            if best in (0, 4) and axis.low < centre < axis.high:
                continue
            start, width = np.array([centre]), np.array([step])
            if not (np.isfinite(heights).all() and axis.low < positions[0] and positions[-1] < axis.high):
                start, height = zoom(curves, np.maximum(start - step, axis.low), np.minimum(start + step, axis.high), 9)
            else:
                start, height = polish(curves, start, width)
            return float(start[0]), float(height[0])
        raise NotAvailableError(
            f"The {self.kind} likelihood of {self.name} has no maximum near the estimate. "
            'Use the "profile" likelihood, or interval() for limits.'
        )

    @property
    def estimate(self) -> float:
        if np.isnan(self._peak):
            raise NotAvailableError(f"The {self.kind} likelihood of {self.name} is flat, so it has no maximum.")
        return float(self._interest.value_at(self._peak))

    def _missing(self, position: float | None) -> NotAvailableError:
        where = "so far from its maximum" if position is None else f"at {self._interest.value_at(position):.6g}"
        return NotAvailableError(
            f"The {self.kind} likelihood of {self.name} is not available {where}. "
            'Ask nearer its maximum, or use the "profile" likelihood.'
        )

    def __call__(self, values: Any) -> Any:
        reach = 300 * self._axis.standard_error
        positions = positions_of(self._interest, values).ravel()
        positions = np.where(np.isinf(positions), self._axis.centre + np.sign(positions) * reach, positions)
        with quietly():
            heights = self._loglik(positions) - self._height
        if np.isnan(heights).any():
            raise self._missing(positions[np.isnan(heights)][0])
        return heights.reshape(np.shape(values))[()]

    def _positions(self, level: float) -> list[tuple[float, float]]:
        def root(positions: Array) -> Array:
            above = self._interest.offset(positions, np.array(self._peak)) > 0
            if self._interest.circular:
                above = positions > self._axis.centre
            return np.where(above, -1, 1) * np.sqrt(2 * np.maximum(self._height - self._loglik(positions), 0))

        try:
            with quietly():
                pieces = invert(root, self._axis, *score_range(level))
        except UnansweredError as error:
            raise self._missing(error.position) from None
        if self.kind == "profile" or not self._axis.circular:
            return pieces
        # Far round a ratio's circle an adjustment has a pole, and the sliver around it means nothing.
        return [(low, high) for low, high in pieces if low <= self._peak <= high]

    def interval(self, level: float = 0.95) -> ConfidenceSet:
        """The values whose log-likelihood is within half the chi-square quantile of the maximum."""
        pieces = tuple(self._interest.pieces(self._positions(level)))
        return ConfidenceSet(pieces, level, f"{self.kind} likelihood", self.notes, self.name)

    def table(self, values: Any = None) -> pd.DataFrame:
        """The curve at `values`, or on a grid that spans its 99% limits."""
        import pandas as pd

        if values is None:
            values = display_grid(self._interest, self._axis, self._positions(0.99))
        values = np.asarray(values, dtype=float).ravel()
        return pd.DataFrame({"value": values, "loglik": self(values)})

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the curve, with a line at the height of the 95% limits. Returns the matplotlib Axes."""
        ax, table = axes(ax), self.table()
        if not ax.lines:
            ax.axhline(-(score_range(0.95)[1] ** 2) / 2, color="0.6", linewidth=0.8, linestyle=":")
        ax.plot(table["value"], table["loglik"], **{"label": self.kind.replace("_", " "), **style})
        label_axis(ax, self._interest, table["value"].to_numpy())
        ax.set(ylabel="log-likelihood", ylim=(-3.4, 0.15))
        ax.legend(frameon=False)
        return ax

    def __str__(self) -> str:
        maximum = "flat" if np.isnan(self._peak) else f"maximum at {digits(self.estimate)}"
        return f"The {self.kind} likelihood of {self.name}: {maximum}\n{self.interval()}"


def display_grid(interest: Interest, axis: Axis, pieces: list[tuple[float, float]], count: int = 81) -> Array:
    """Values that span a set of positions, or the part of it near the centre if it has no end."""
    low, high = pieces[0][0], pieces[-1][1]
    anchor = high if low == -np.inf and high < np.inf else low if high == np.inf and low > -np.inf else axis.centre
    low, high = (end if np.isfinite(end) else anchor + np.sign(end) * 8 * axis.standard_error for end in (low, high))
    if interest.circular and not -1.5 < low < high < 1.5:
        low, high = np.clip([min(low, axis.centre - 0.5), max(high, axis.centre + 0.5)], -1.35, 1.35)
    values = interest.value_at(np.linspace(low, high, count + 2)[1:-1])
    if interest.scale.steps and interest.scale.steps[0].domain[0] == 0:
        # Even steps in a variance would jump over the small values of its root.
        values = np.linspace(interest.value_at(low), interest.value_at(high), count + 2)[1:-1]
    return np.sort(values[np.isfinite(values)])


def label_axis(ax: Any, interest: Interest, values: Array) -> None:
    """A positive interest that spans a wide range, as a dose may, gets a logarithmic axis."""
    ax.set_xlabel(interest.name, parse_math=False)
    steps = interest.scale.steps
    if steps and steps[-1].forward.op == "exp" and values.max() > 10 * values.min() > 0:
        ax.set_xscale("log")
        if values.max() < 300 * values.min():
            ax.xaxis.get_major_locator().set_params(subs=(1, 2, 5))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
