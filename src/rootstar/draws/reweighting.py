"""The posterior under another prior than the one that the draws were made under."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.draws.estimate.bands import BLOCKS, effective_size
from rootstar.draws.estimate.interpolated import FreshPoints, fresh_points
from rootstar.draws.read.sample import Draws
from rootstar.draws.screen.prior import foreign_names, log_prior_among, log_prior_of
from rootstar.draws.screen.variables import ParameterDraws
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.numerics import Array
from rootstar.numerics.expression import Node
from rootstar.posterior.curved import smoothed
from rootstar.posterior.marginal import Marginal
from rootstar.priors.named import Prior

TAILS = np.array([0.025, 0.975])
# So many standard errors of a tail area, and what may lie beyond the draws, must fit within this.
_STANDARD_ERRORS, _TOLERANCE = 3, 0.005
_MOST_UNSEEN = 0.02
_KNOTS, _POINTS = 700, 2**16
_INSTEAD = "Sample under it, or fit the model itself with rs.from_numpyro, rs.from_pymc or rs.fit_likelihood"


@dataclass(frozen=True, eq=False)
class Reweighter:
    sample: Draws
    parameters: ParameterDraws
    interest: Node
    own: Prior
    loglik: Array | None

    @functools.cached_property
    def _fresh(self) -> FreshPoints | None:
        columns = self.sample.columns(self.parameters.names)
        return None if self.loglik is None else fresh_points(columns, self.loglik, _KNOTS, _POINTS)

    def marginal(self, name: Any, prior: Prior) -> Marginal:
        """With tails that are right to the tolerance. The draws' own posterior is given however few they are."""
        sample, names, values = self.sample, self.parameters.names, self.parameters.interest
        if foreign := [x for each in (self.own, prior) for x in foreign_names(each, sample, names)]:
            raise InputError(f"A prior is stated for {listed(foreign)}, but the parameters are {listed(names)}.")
        logs = log_prior_of(prior, sample) - log_prior_of(self.own, sample)
        if not np.isfinite(logs.max()):
            raise too_far(name, f"it is zero or infinite where they are. {_INSTEAD}")
        self._check_range(name, prior)
        weights = _normalised(logs)
        terms = weights[:, None] * ((values[:, None] <= _quantiles(values, weights)) - TAILS)
        error = max(np.sqrt(column @ column * len(column) / effective_size(column)) for column in terms.T)
        is_own = np.ptp(logs) < 1e-6
        unseen = 0.0 if is_own else self._unseen(name, weights, terms)
        if (better := self._interpolated(prior, values, weights, error)) is not None:
            values, weights, error = better
        if not is_own:
            advice = "More draws may be enough" + ", or log-likelihoods stored with them" * (self.loglik is None)
            check_tails(name, error, unseen, f"{advice}. {_INSTEAD}")
        order = np.argsort(values)
        order = order[weights[order] > 0]
        return smoothed(values[order], weights[order], float(error))

    def _check_range(self, name: Any, prior: Prior) -> None:
        names = self.parameters.names
        columns = self.sample.columns(names)
        ends = np.concatenate([columns.argmin(0), columns.argmax(0)])
        beyond = columns[ends] + np.vstack([-np.diag(columns.std(0)), np.diag(columns.std(0))]) / 10
        old, new = (log_prior_among(each, self.sample, names, beyond) for each in (self.own, prior))
        if old is not None and new is not None and (opened := np.flatnonzero(np.isinf(old) & np.isfinite(new))).size:
            edge = names[opened[0] % len(names)]
            raise too_far(
                name, f"it allows values of {edge} that their own prior ruled out. Keep its range. {_INSTEAD}"
            )

    def _unseen(self, name: Any, weights: Array, terms: Array) -> float:
        """How far the mass beyond the draws may move a tail. By Good's rule it is about that of the outermost ones."""
        columns = np.column_stack([self.sample.columns(self.parameters.names), self.parameters.interest])
        outermost = np.unique([*columns.argmin(0), *columns.argmax(0), weights.argmax()])
        if weights[outermost].sum() - len(outermost) / len(weights) > _MOST_UNSEEN:
            raise too_far(name, f"it puts much of the posterior where there are none. {_INSTEAD}")
        return float(np.abs(terms[outermost]).sum(0).max())

    def _interpolated(
        self, prior: Prior, values: Array, weights: Array, error: float
    ) -> tuple[Array, Array, float] | None:
        """The same three from fresh points, if they are more precise and the draws bear them out."""
        if (fresh := self._fresh) is None:
            return None
        if (log_prior := log_prior_among(prior, self.sample, self.parameters.names, fresh.columns)) is None:
            return None
        given = {name: self.sample.column(name)[0] for name in self.interest.names}
        at = self.interest.evaluate(given | dict(zip(self.parameters.names, fresh.columns.T)))
        logs = np.where(np.isfinite(at), fresh.log_weights + log_prior, -np.inf)
        both = _normalised(logs.mean(0))
        limits = _quantiles(at, both)
        terms = (at[:, None] <= limits) - TAILS
        sums = np.array([part.sum(0) for part in np.array_split(both[:, None] * terms, BLOCKS)])
        doubt = np.hypot(np.linalg.norm(sums, axis=0), (_normalised(logs[0]) - _normalised(logs[1])) @ terms).max()
        agrees = np.abs(weights @ (values[:, None] <= limits) - TAILS).max() < 4 * error
        return (at, both, float(doubt)) if agrees and doubt < error else None


def _normalised(logs: Array) -> Array:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _quantiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values)
    return values[order[np.searchsorted(weights[order].cumsum(), TAILS).clip(0, len(order) - 1)]]


def check_tails(name: Any, error: float, unseen: float, advice: str) -> None:
    if not (doubt := _STANDARD_ERRORS * error + unseen) <= _TOLERANCE:
        raise too_far(name, f"a 2.5% tail could be off by {100 * doubt:.2g} points. {advice}")


def too_far(name: Any, reason: str) -> NotAvailableError:
    return NotAvailableError(f"The prior {name!r} is too far from the draws: {reason}.")
