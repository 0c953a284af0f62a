"""Regression whose location, or whose variance, is an expression in named parameters and columns."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from rootstar.errors import FitError, NotAvailableError, RootstarError
from rootstar.model.base import Exact, Row
from rootstar.model.likelihood import Inequalities
from rootstar.model.parameters import Parameters
from rootstar.models.families.base import Family, Response
from rootstar.models.nonlinear.predictor import NonlinearPredictor
from rootstar.models.regression.counted import Frequencies
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array
from rootstar.numerics.expression import Node
from rootstar.numerics.linalg import solve_positive
from rootstar.optimum.ridges import Ridged

_NEAR_EDGE = 1e-6
_STEEPER = 2.0 ** np.arange(-2, 6)
# Between two of those slopes, the likelihood rises by less than this.
_RIVAL = 2.0
# The information of one event whose probability is lost to rounding.
_IMPOSSIBLE = 1e26
# In theta's units: a wall that has been passed by this much costs half a unit of log-likelihood.
_WALL = 3e-3
# Along a ridge the information is a small difference of large terms, so smaller gains cannot be seen.
_VANISHING_GAIN = 1e-8


class Structure(NamedTuple):
    """What is known of the working values of the named parameters."""

    limits: Array
    """Their lower and upper bounds, as two rows."""
    ordered: Array
    """Each row of weights gives a difference that is never negative, such as top - bottom."""
    linear: Array
    """Marks those in which the mean is linear, once any outer function is taken off."""
    variance: Node | None
    spares: Array | None = None
    """Rows of values from which a fit may be tried again."""
    rounding: float = 0.0
    """The rounding error of a residual, as a share of its size."""
    slopes: tuple[int, ...] = ()
    """The places of those that say how steep a sigmoid is."""


class NonlinearRegression(Regression, Ridged):
    predictor: NonlinearPredictor

    def __init__(
        self,
        family: Family,
        predictor: NonlinearPredictor,
        response: Response,
        parameters: Parameters,
        structure: Structure,
        frequencies: Frequencies | None = None,
    ) -> None:
        super().__init__(family, predictor, response, parameters, frequencies)
        self._structure, self._variance, named = structure, structure.variance, predictor.named
        numerics = self.numerics
        self.numerics = replace(
            numerics,
            cost=numerics.cost + self._rows * 9e-9 * self._size**2,
            tolerance=max(numerics.tolerance, 3 * structure.rounding),
            vanishing_gain=_VANISHING_GAIN,
            noise=max(numerics.noise, structure.rounding / 1000),
            is_smooth=numerics.is_smooth and not predictor.rounded,
        )
        self.description = f"{family.name}, {'linear' if predictor.linear else 'nonlinear'} predictor"
        self.description += f", {family.link.name} link" * (family.link.name != "identity")
        self.description += ", with a variance function" * (structure.variance is not None)
        if np.isfinite(structure.limits).any():
            low, high = self.bounds or np.outer([-np.inf, np.inf], np.ones(self._size))
            low[named], high[named] = (structure.limits - predictor.origin) / predictor.scale
            self.bounds = low, high
        self.linear = np.zeros(self._size, bool)
        self.linear[named] = structure.linear
        if structure.spares is not None:
            self.spare_starts = np.full((len(structure.spares), self._size), np.nan)
            self.spare_starts[:, named] = (structure.spares - predictor.origin) / predictor.scale
        self._walls = np.zeros((len(structure.ordered), self._size))
        self._walls[:, named] = structure.ordered * predictor.scale
        widths = _WALL * np.where(self._walls, np.abs(self._walls), np.inf).min(1)
        self._walls /= widths[:, None]
        self._clearances = structure.ordered @ predictor.origin / widths

    def in_rows(self, rows: Array, response: Response, frequencies: Frequencies | None = None) -> Self:
        """The same curve in the same coordinates, for some of its rows, which may repeat."""
        return type(self)(
            self.family, self.predictor.take(rows), response, self.parameters, self._structure, frequencies
        )

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        """A constrained sigmoid can have a second mode in its slope, such as one with a single dose on its rise."""
        starts, slopes = super().restarts(fits, is_constrained), list(self._structure.slopes)
        if not (is_constrained and slopes):
            return starts
        predictor, ladder = self.predictor, np.tile(fits, (len(_STEEPER), 1, 1))
        places, zero = np.add(slopes, predictor.named.start), -(predictor.origin / predictor.scale)[slopes]
        ladder[..., places] = zero + _STEEPER[:, None, None] * (fits[:, places] - zero)
        each, linear = self.take(np.tile(np.arange(len(fits)), len(_STEEPER))), np.flatnonzero(self._structure.linear)
        heights, score, information = each.derivatives(ladder.reshape(-1, self._size))
        score, information = score[:, linear], information[:, linear[:, None], linear] + 1e-12 * np.eye(len(linear))
        if linear.size:
            heights += np.vecdot(score, solve_positive(information, score)) / 2
        # With the asymptotes at their best, the likelihood falls from the fit's own slope unless there is another.
        heights, own = heights.reshape(len(_STEEPER), -1), np.flatnonzero(_STEEPER == 1)[0]
        inward = np.arange(len(_STEEPER)) + np.sign(own - np.arange(len(_STEEPER)))
        rises = (heights > heights[inward] + 1e-3) & (heights > heights[own] - _RIVAL)
        start = ladder[np.where(rises, heights, -np.inf).argmax(0), np.arange(len(fits))]
        return [*starts, np.where(rises.any(0)[:, None], start, np.nan)] if rises.any() else starts

    def _overshoots(self, theta: Array) -> Array:
        return np.minimum(theta @ self._walls.T + self._clearances, 0)

    def loglik(self, theta: Array) -> Array:
        loglik = super().loglik(theta)
        return loglik - (self._overshoots(theta) ** 2).sum(1) / 2 if len(self._walls) else loglik

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        return self.walled(theta, *super().derivatives(theta))

    def walled(self, theta: Array, loglik: Array, score: Array, information: Array) -> tuple[Array, Array, Array]:
        """Bounds cannot keep two parameters in order, so the likelihood falls as a steep parabola where they cross."""
        if self.is_discrete and self.bounds is not None:
            # An event in a row whose mean is held at 0 is impossible, and no step can be taken from there.
            loglik = np.where(information.diagonal(0, 1, 2).max(1) < _IMPOSSIBLE, loglik, np.nan)
        if not len(self._walls) or not (overshoots := self._overshoots(theta)).any():
            return loglik, score, information
        curvature = (self._walls.T * (overshoots < 0)[:, None]) @ self._walls
        return loglik - (overshoots**2).sum(1) / 2, score - overshoots @ self._walls, information + curvature

    @property
    def exact(self) -> Exact:
        df = self.nobs - self._size + 1
        has_scale = len(self._constants) == 1 and not self.is_discrete and df > 0
        is_normal = has_scale and self.family.name == "normal" and len(self.predictor.curves) == 1
        return replace(
            super().exact, curve_df=df if has_scale else None, normal_mean=self._size - 1 if is_normal else None
        )

    @property
    def inequalities(self) -> Inequalities | None:
        """A corner jams the solver as an edge does, and is approached by the same stages."""
        return Inequalities(self._margin, self._with_barrier) if self._has_edges or self.predictor.rounded else None

    def _with_barrier(self, width: float) -> Self:
        twin = super()._with_barrier(width) if self._has_edges else copy.copy(self)
        if self.predictor.rounded:
            twin.predictor = replace(self.predictor, width=width)
        return twin

    def _margin(self, theta: Array) -> Array:
        """A curve that only levels off towards an edge, or that no parameter moves from it, is not held there."""
        if not self._has_edges:
            return np.full(len(theta), np.inf)
        margins = self._row_margins(theta)
        if (margins < _NEAR_EDGE).any():
            speed = np.linalg.norm(self.predictor.at(theta, slice(None)).jacobians[0], axis=1)
            margins = np.where(margins > -1e-12, (np.abs(margins) + 1e-15) / np.minimum(1e2 * speed, 1), margins)
        return margins.min(1)

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        if not self.family.parameters or self.is_discrete:
            return super().irregular(fitted)
        target, location = self.family.rough_location(self.response), self.predictors(fitted)[0]
        is_exact = np.abs(target - location).max(1) < 1e-14 * np.abs(target).max(1)
        error = FitError(
            f"The model fits every response exactly, so nothing is left to estimate "
            f"{next(iter(self.family.parameters))} from, and the likelihood is unbounded. Drop terms or add data."
        )
        return dict.fromkeys(np.flatnonzero(is_exact).tolist(), error) | super().irregular(fitted)

    def _symbols_in(self, row: Row) -> Sequence[Node]:
        others = self._symbols()
        if self._variance is None:
            return others
        if self._variance.names & {*self.predictor.columns, *self.predictor.blocks} - {*self.predictor.names}:
            raise NotAvailableError(
                "With a variance that depends on columns, write a quantile or a survival probability as an expression."
            )
        return [others[0] * self._variance.substitute({"mu": self.family.link.mean(row("mean"))}).apply("sqrt")]
