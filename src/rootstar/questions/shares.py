"""What a model that is conditional on its strata predicts: which row of a stratum an event falls in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.formula.design import Design
from rootstar.interest.base import Interest, Linear
from rootstar.interest.shape import peel
from rootstar.numerics import Array, special
from rootstar.numerics.expression import symbol
from rootstar.optimum.estimate import Estimate
from rootstar.questions.laws import Cdf, Law
from rootstar.questions.rows import trials_of


@dataclass(frozen=True, eq=False)
class _LogOdds:
    """Of one row against the others, whose predictors exceed its own by `weights @ theta + shifts`."""

    weights: Array
    shifts: Array

    def __call__(self, theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        gaps = theta @ self.weights.T + self.shifts
        total = np.logaddexp.reduce(gaps, axis=1)
        shares = np.exp(gaps - total[:, None])
        mean = shares @ self.weights
        if order < 2:
            return -total, -mean, None
        return -total, -mean, mean[:, :, None] * mean[:, None] - (self.weights.T * shares[:, None]) @ self.weights


def shares(fitted: Estimate, rows: Design, key: str) -> Iterator[Interest]:
    """For each row, the chance that its stratum's one event is there. Rows with no strata are all in one."""
    parameters, codes = fitted.model.parameters, rows.factors[key].codes if key in rows.factors else np.zeros(rows.nobs)
    matrix, scale = rows.matrix[:, list(map(rows.names.index, parameters.names))], peel(symbol("x").apply("expit"))[1]
    offset = np.log(trials_of(rows) * rows.extras.get("weights", 1)) + (0 if rows.offset is None else rows.offset)
    for row in range(rows.nobs):
        others = np.setdiff1d(np.flatnonzero(codes == codes[row]), row)
        if not others.size:
            raise InputError(
                "Given the totals of its strata, a model only compares rows within one, and a row here is alone in its "
                f"stratum. Give two or more. For a mean, write {listed(rows.factor_columns[key])} as a factor or as a "
                f"random term instead of {key}=."
            )
        gaps = matrix[others] - matrix[row]
        if parameters.aliases is not None and (confounded := [*filter(None, map(parameters.confounded, gaps))]):
            raise NotAvailableError(
                f"These rows are not identified: within strata, the data cannot tell {listed(confounded[0])} apart."
            )
        core = _LogOdds(gaps @ parameters.basis, gaps @ parameters.origin + offset[others] - offset[row])
        if np.ptp(core.weights, axis=0).any():
            yield Interest("the share", scale, core)
        else:
            yield Interest("the share", scale, Linear(-core.weights[0], -np.logaddexp.reduce(core.shifts)))


class InStratum(Law):
    """How many of some events fall in one row of their stratum."""

    is_discrete = has_one_index = True

    def __init__(self, fitted: Estimate, share: Interest, events: float) -> None:
        self.fitted, self._share, self._events = fitted, share, int(events)

    def at(self, theta: Array) -> Cdf:
        chance = special.expit(self._share.position(theta))[:, None]
        return lambda y: (y >= 0) * special.bdtr(np.clip(y, 0, self._events), self._events, chance)

    def index(self, row: int, y: float) -> Interest | None:
        return self._share if self._share.core(self.fitted.finite_start[0])[1].any() else None
