"""Confidence limits for a feature of the response in many rows."""

from __future__ import annotations

import numpy as np

from rootstar.formula.design import Design
from rootstar.interest.shape import peel
from rootstar.methods.joint_limits import residual_df
from rootstar.methods.subject import Subject
from rootstar.numerics import Array, special
from rootstar.numerics.expression import Node
from rootstar.optimum.estimate import Estimate
from rootstar.questions.interests import interest_of
from rootstar.questions.rows import OverRows, at_row

# In standard errors: how well a curve through some rows must foretell the rows between them. The curve through all of
# those, which is the one that is used, is far closer.
_TOLERANCE = 4e-3
_FIRST_NODES = 5


class Band:
    """The estimate, lower limit and upper limit in each of some distinct rows.

    Along a line of rows the limits change slowly, if they are measured in standard errors from the estimate and
    against the angle that the gradient has turned through. So they are found at a few rows, and interpolated.
    """

    def __init__(self, name: str, feature: Node, rows: Design, fitted: Estimate, method: str) -> None:
        self._name, self._feature, self._rows, self._fitted, self._method = name, feature, rows, fitted, method
        core, self._scale = peel(feature)
        self._is_linear = core.op == "name"
        self._cores, self.gradients = OverRows(core, rows, fitted.model.parameters).each(fitted.finite_start[0][0])
        self._whitened = self.gradients @ np.linalg.cholesky(fitted.finite_start[1][0])
        self._errors = np.linalg.norm(self._whitened, axis=1)

    def subject(self, row: int) -> Subject:
        node = at_row(self._feature, self._rows, self._fitted.model.parameters, row)
        return Subject(self._fitted, interest_of(self._name, node, self._fitted))

    @property
    def is_known(self) -> Array:
        """Rows in which the model fixes the feature, as a curve through the origin does at 0."""
        return self._errors == 0

    def limits(self, level: float) -> Array:
        """(rows, 3)"""
        fitted, table = self._fitted, np.full((self._rows.nobs, 3), np.nan)
        table[self.is_known] = np.reshape(self._scale(self._cores[self.is_known]), (-1, 1))
        is_regular = fitted.finite_start[0] is fitted.best.theta and fitted.model.parameters.aliases is None
        df = residual_df(fitted.model, self.gradients) if is_regular and self._is_linear else None
        if df is not None and self._method == "auto":
            reach = special.stdtrit(df, (1 + level) / 2) * np.sqrt(fitted.model.nobs / df)
            return self._from_offsets(np.arange(len(table)), np.array([[-reach, reach]]))
        for line in self._lines() if is_regular else ():
            self._interpolate(table, line, level)
        self._solve(table, np.flatnonzero(np.isnan(table[:, 1])), level)
        return table

    def _solve(self, table: Array, rows: Array, level: float) -> None:
        for row in rows[np.isnan(table[rows, 1])].tolist():
            subject = self.subject(row)
            is_regular = self._fitted.finite_start[0] is self._fitted.best.theta
            estimate = self._scale(self._cores[row]) if is_regular else subject.estimate_and_error()[0]
            table[row] = np.nan if estimate is None else estimate, *subject.interval(level, self._method)

    def _from_offsets(self, rows: Array, offsets: Array) -> Array:
        limits = self._scale(self._cores[rows, None] + self._errors[rows, None] * offsets)
        return np.column_stack([self._scale(self._cores[rows]), limits[:, :: self._scale.direction]])

    def _lines(self) -> list[Array]:
        """Runs of rows that differ in one column of numbers alone, in its order."""
        data, rows = self._rows.data, np.flatnonzero(~self.is_known)
        codes = {
            name: np.unique(x[rows].astype(str) if x.dtype == object else x[rows], return_inverse=True)[1]
            for name, x in data.items()
        }
        numeric = [name for name in data if name not in self._rows.levels and data[name].dtype != object]
        if not numeric or len(rows) < 3 * _FIRST_NODES:
            return []
        along = codes.pop(max(numeric, key=lambda name: codes[name].max()))
        order = np.lexsort([along, *codes.values()])
        changes = np.any([np.zeros(len(rows) - 1), *(np.diff(code[order]) for code in codes.values())], axis=0)
        return [line for line in np.split(rows[order], np.flatnonzero(changes) + 1) if len(line) >= 3 * _FIRST_NODES]

    def _interpolate(self, table: Array, line: Array, level: float) -> None:
        """Through more and more of Chebyshev's points, until the limits at the new ones were foretold."""
        turns = np.linalg.norm(np.diff(self._whitened[line] / self._errors[line, None], axis=0), axis=1)
        places = np.concatenate([[0], np.cumsum(turns + 1e-9)])
        places = 2 * places / places[-1] - 1
        count, foretold = _FIRST_NODES, np.full((len(line), 2), np.nan)
        errors = np.diff(self._from_offsets(line, np.array([[-1e-3, 1e-3]]))[:, 1:]) / 2e-3
        while 2 * count < len(line):
            ideal = -np.cos(np.linspace(0, np.pi, count))
            nodes = np.unique(np.rint(np.interp(ideal, places, np.arange(len(line)))).astype(int))
            self._solve(table, rows := line[nodes], level)
            cores = self._scale.inverse(table[rows, 1:])[:, :: self._scale.direction]
            if not np.isfinite(offsets := (cores - self._cores[rows, None]) / self._errors[rows, None]).all():
                return
            series = np.linalg.lstsq(np.polynomial.chebyshev.chebvander(places[nodes], len(nodes) - 1), offsets)[0]
            last, foretold = foretold, np.polynomial.chebyshev.chebval(places, series).T
            # On the scale of the answer, which can stretch far more at a limit than at the estimate.
            changes = self._from_offsets(line, foretold) - self._from_offsets(line, last)
            is_close = (np.abs(changes) <= _TOLERANCE * errors).all() and len(nodes) > count * 2 / 3
            count = 2 * count - 1
            if is_close:
                rest = np.isnan(table[line, 1])
                filled = self._from_offsets(line[rest], foretold[rest])
                # Limits that do not enclose their estimate have passed through infinity, and are left to be solved.
                is_whole = (filled[:, 1] < filled[:, 0]) & (filled[:, 0] < filled[:, 2])
                table[line[rest][is_whole]] = filled[is_whole]
                return
