"""New rows that a user describes by a function of p, which returns their distribution or a number for each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, RootstarError, listed
from rootstar.interest.base import Interest, Linear, Smooth
from rootstar.interest.scale import Scale
from rootstar.interest.shape import peel
from rootstar.numerics import Array, special
from rootstar.numerics.batching import Batched, batch
from rootstar.numerics.distributions import call, is_discrete, is_distribution, log_odds
from rootstar.numerics.expression import Node, symbol
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.level_set import clipped
from rootstar.questions.arithmetic import Setting
from rootstar.questions.interests import Numerical, interest_of
from rootstar.questions.laws import Cdf, Law

_LINKS: dict[str, Callable[[Array], Array]] = {"exp": np.log, "expit": special.logit}
_METHODS = {"mean": "mean", "quantile": "ppf", "survival": "sf"}


class Written(Law):
    def __init__(self, fitted: Estimate, function: Callable[[dict[str, Any]], Any]) -> None:
        self.fitted, self._function, self._parameters = fitted, function, fitted.model.parameters
        (theta,), (covariance,) = fitted.finite_start
        moves = np.random.default_rng(0).uniform(-0.1, 0.1, (4, len(theta))) * np.minimum(
            np.sqrt(covariance.diagonal()), 1
        )
        self._generic = np.vstack([clipped(theta + sign * moves[:3], fitted.model.bounds) for sign in (1, -1)])
        try:
            self._own = function(self._p(theta))
            self.is_distribution = is_distribution(self._own)
            values = np.asarray(self._own.median() if self.is_distribution else self._own, float)
        except RootstarError:
            raise
        except Exception as error:
            raise InputError(
                f"The function for the new rows raised {error!r}. It must return a SciPy distribution or numbers, "
                f"and the keys of p are {listed(self._p(theta))}."
            ) from error
        self._shape, self.rows = values.shape, values.size
        if not values.size or not np.isfinite(values).all():
            where = f"row {int(np.isfinite(values).argmin())} (from 0)" if values.size else "any row"
            raise InputError(f"The function for the new rows has no finite value in {where}. Check its covariates.")
        self.is_discrete = self.is_distribution and is_discrete(self._own)

    def _p(self, theta: Array) -> dict[str, Any]:
        return self._parameters.grouped(self._parameters.natural(clipped(theta, self.fitted.model.bounds)))

    def _batched(self, method: Callable[[Any, Array], Array]) -> Batched:
        medians = np.broadcast_to(np.asarray(self._own.median(), float), (len(self._generic), *self._shape))
        return batch(lambda p, y: method(self._function(p), y), self._p(self._generic), medians.copy())

    @functools.cached_property
    def _cdf(self) -> Batched:
        return self._batched(lambda law, y: law.cdf(y))

    @functools.cached_property
    def _odds(self) -> Batched:
        return self._batched(log_odds)

    def _log_odds(self, row: int, y: float, theta: Array) -> Array:
        return self._odds(self._p(theta), np.full((len(theta), *self._shape), y)).reshape(len(theta), -1)[:, row]

    def at(self, theta: Array) -> Cdf:
        def cdf(y: Array) -> Array:
            shape = np.broadcast_shapes(y.shape, (len(theta), self.rows))
            y = np.broadcast_to(y, shape).reshape(-1, *self._shape)
            if len(theta) == 1:
                return self._function(self._p(theta[0])).cdf(y).reshape(shape)
            return self._cdf(self._p(np.tile(theta, (len(y) // len(theta), 1))), y).reshape(shape)

        return cdf

    @functools.cached_property
    def _link(self) -> str | None:
        """What takes the whole line onto the support, if that begins at 0."""
        low, high = (np.asarray(end) for end in self._own.support())
        return None if low.any() else "expit" if (high == 1).all() else "exp"

    def to_response(self) -> Callable[[Array], Array]:
        return {None: np.asarray, "exp": np.exp, "expit": special.expit}[self._link]  # type: ignore[return-value]

    def index(self, row: int, y: float) -> Interest | None:
        chance = self.at(self.fitted.finite_start[0])(np.array(y))[0, row]
        return super().index(row, y) if 0 < chance < 1 - 1e-12 else None

    def centres(self) -> Array:
        """The fitted mean in each row, or the median where the tails are too heavy for one."""
        law = self._function(self._p(self.fitted.best.theta[0]))
        return np.ravel(np.where(np.isfinite(law.mean()), law.mean(), law.median()))

    def _feature(self, kind: str, value: float) -> tuple[Callable[..., Any], Batched, Array]:
        """As a function of p, the same for a batch, and its values at some points (points, rows)."""
        if kind == "quantile" and self.is_discrete:
            raise NotAvailableError("A quantile of counts moves in steps. Ask about rs.survival_at(count) instead.")
        if kind not in _METHODS:
            raise NotAvailableError(f"For a model of your own, write the {kind} as an expression or a function of p.")
        arguments = [value] * (kind != "mean")

        def feature(p: dict[str, Any]) -> Any:
            return call(self._function(p), _METHODS[kind], *arguments) if self.is_distribution else self._function(p)

        batched = batch(feature, self._p(self._generic))
        values = batched(self._p(np.vstack([self._generic, self.fitted.finite_start[0]]))).reshape(-1, self.rows)
        if not np.isfinite(values).all():
            raise NotAvailableError(
                f"The {kind} is not finite at the estimates. If the tail is heavy, ask for rs.quantile_at(0.5)."
            )
        return feature, batched, values

    def average(self, kind: str, value: float) -> tuple[Smooth, bool]:
        """Of a feature over the rows, and whether it is sure to be positive."""
        batched = self._feature(kind, value)[1]
        mean = Numerical.interest(
            "", lambda theta: batched(self._p(theta)).reshape(len(theta), -1).mean(1), self.fitted
        )
        return mean.top, kind == "survival" or self._link is not None

    def interests(self, kind: str, value: float) -> tuple[list[Interest], Array]:
        """The mean, a quantile or a survival probability in each distinct row, and which of those each row is."""
        feature, batched, values = self._feature(kind, value)
        _, firsts, kinds = np.unique(values, axis=1, return_index=True, return_inverse=True)
        link = ("expit" if kind == "survival" else self._link) if self.is_distribution else None

        def interest(row: int) -> Interest:
            theta, name = self.fitted.finite_start[0][0], f"the {kind}"
            if not np.ptp(values[:, row]):
                return Interest(name, Scale(), Linear(np.zeros(len(theta)), values[0, row]))
            if not self.is_distribution or self._parameters.aliases is not None:
                return interest_of(name, lambda p: np.ravel(feature(p))[row], self.fitted)
            # On the scale of its link a mean is usually near to linear in the parameters.
            own = link if link and np.isfinite(_LINKS[link](values[:, row])).all() else None
            to_core, scale = (_LINKS[own], peel(symbol("x").apply(own))[1]) if own else (np.asarray, None)

            def core(theta: Array) -> Array:
                return to_core(batched(self._p(theta)).reshape(len(theta), -1)[:, row])

            return Numerical.interest(name, core, self.fitted, scale)

        return list(map(interest, firsts.tolist())), kinds


def written_feature(setting: Setting, kind: str, value: float, values: Mapping[str, Any]) -> Node:
    """As `Feature.expression`, for a distribution that was given its covariates."""
    own = setting.fitted.model.prediction
    assert own is not None
    assert own.distribution is not None
    if unused := [name for name in values if name not in own.columns]:
        raise InputError(f"The model does not depend on {listed(unused)}. It uses {listed(own.columns)}.")
    size = len(next(iter(own.columns.values())))
    rows = values if setting.fixed is None else {**own.columns, **{name: [x] * size for name, x in values.items()}}
    average, is_positive = Written(setting.fitted, own.distribution(rows)).average(kind, value)
    return setting.averages.named(lambda parameters: average, is_positive)
