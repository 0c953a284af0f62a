"""A prior as a product of factors, each a density in the parameters as the user names them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.model.parameters import element_names
from rootstar.numerics import Array, quietly
from rootstar.numerics.batching import Portable, batch, length_of, rows_in

Values = Mapping[str, Array]
_MOST_TRIALS = 200


class Factor:
    """One factor of a prior. A list of priors stands for their product."""

    def log_density(self, values: Values) -> Array:
        """At a batch of named values, up to a constant."""
        raise NotAvailableError(
            f"The {self} prior needs a model, and draws carry none. Write it as a function of p, or use a fit."
        )

    def prepared(self, values: Values) -> Factor:
        """The same factor, checked and made quick by trying it at some typical values."""
        return self


@dataclass(frozen=True)
class Rule(Factor):
    """A prior that is derived from the model: Jeffreys', or the matching one."""

    name: str

    def __str__(self) -> str:
        return self.name


class Distribution:
    """A user's SciPy distribution, or anything else with a `logpdf`."""

    def __init__(self, source: Any) -> None:
        self.source, self._normal = source, _plain_normal(source)
        self.is_plain_normal = self._normal is not None
        if self._normal is None and (not callable(getattr(source, "logpdf", None)) or hasattr(source, "freeze")):
            raise InputError(
                "A prior on a parameter must be a continuous SciPy distribution with its numbers filled in, such as "
                f"stats.norm(0, 1), not {source!r}."
            )

    def __call__(self, values: Array) -> Array:
        """The log density, up to a constant. SciPy's checks take ten times as long as a normal density does."""
        if self._normal is None:
            return np.asarray(self.source.logpdf(values), dtype=float)
        mean, sd = self._normal
        return np.square(values - mean if mean else values) * (-0.5 / sd / sd)

    @functools.cached_property
    def support(self) -> tuple[Any, Any]:
        is_endless = self.is_plain_normal or not hasattr(self.source, "support")
        return (-math.inf, math.inf) if is_endless else self.source.support()

    @property
    def is_normal(self) -> bool:
        family = getattr(getattr(self.source, "dist", None), "name", None)
        return family == "norm" or getattr(self.source, "is_normal", False)

    @property
    def is_proper(self) -> bool:
        if self._normal is not None:
            return math.isfinite(self._normal[1])
        return hasattr(self.source, "cdf") or hasattr(self.source, "rvs") or getattr(self.source, "is_proper", False)

    @functools.cached_property
    def median(self) -> Any:
        """Or failing that, some ordinary value."""
        return self.source.median() if hasattr(self.source, "median") else float(np.all(self.support[0] == 0))

    @functools.cached_property
    def landmarks(self) -> Array:
        """Where a density that is narrow or has edges might otherwise be overlooked. A parabola shows from afar."""
        return np.empty(0) if self.is_normal else np.ravel([*self.support, self.median])

    def __str__(self) -> str:
        if not hasattr(self.source, "args"):
            return str(self.source) if type(self.source).__str__ is not object.__str__ else type(self.source).__name__
        given = [*map(_shown, self.source.args), *(f"{key}={_shown(v)}" for key, v in self.source.kwds.items())]
        return f"{self.source.dist.name}({', '.join(given)})"


def _plain_normal(source: Any) -> tuple[float, float] | None:
    """The mean and standard deviation, if it is one normal distribution with valid numbers."""
    if getattr(getattr(source, "dist", None), "name", None) != "norm":
        return None
    given = dict(zip(("loc", "scale"), source.args), **source.kwds)
    mean, sd = given.get("loc", 0), given.get("scale", 1)
    is_plain = isinstance(mean, int | float) and isinstance(sd, int | float) and math.isfinite(mean) and sd > 0
    return (mean, sd) if is_plain else None


def _shown(value: Any) -> str:
    return "..." if np.ndim(value) else f"{value:.4g}"


@dataclass(frozen=True, eq=False)
class Stated(Factor):
    """A distribution for one parameter, for each entry of an array, or for several parameters together."""

    names: str | tuple[str, ...]
    distribution: Distribution

    def log_density(self, values: Values) -> Array:
        chosen = select(values, self.names)
        logs = self.distribution(chosen)
        return logs if logs.ndim == 1 else logs.reshape(len(chosen), -1).sum(1)

    def prepared(self, values: Values) -> Factor:
        if self.distribution.is_plain_normal and self.names in values:
            return self
        if np.isnan(self.distribution.support[1]).any():
            raise InputError(f"The prior {self} has an impossible number, such as a scale that is not positive.")
        chosen = select(values, self.names)[:1]
        if np.shape(self.distribution.support[1]) not in ((), chosen.shape[1:]) or not self._fits(chosen):
            raise InputError(f"The prior {self} does not fit the shape of that parameter, {chosen.shape[1:]}.")
        return self

    def _fits(self, chosen: Array) -> bool:
        try:
            return self.distribution(chosen).shape in (chosen.shape, (1,), ())
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"{self.names if isinstance(self.names, str) else ', '.join(self.names)} ~ {self.distribution}"


@dataclass(frozen=True, eq=False)
class Written(Factor):
    """A user's function of p. If it returns an array, the entries are added."""

    function: Callable[..., Any]
    batched: Callable[[Any], Array] | None = None

    def log_density(self, values: Values) -> Array:
        assert self.batched is not None
        logs = self.batched(dict(values))
        return logs.sum(tuple(range(1, logs.ndim)))

    def prepared(self, values: Values) -> Factor:
        values, finite = dict(values), []
        for row in range(min(length_of(values), _MOST_TRIALS)):
            if self._is_finite_at(rows_in(values, row)):
                finite.append(row)
            if len(finite) == 5:
                break
        trials = rows_in(values, np.resize(finite or [0], 5))
        return Written(self.function, batch(self.function if finite else Portable(self._or_nan), trials))

    def _or_nan(self, point: Any) -> Any:
        try:
            return self.function(point)
        except (ArithmeticError, ValueError):
            return math.nan

    def _is_finite_at(self, point: Any) -> bool:
        try:
            if (result := self._or_nan(point)) is None:
                raise TypeError("it returned nothing")
            return bool(np.isfinite(np.asarray(result, dtype=float)).all())
        except Exception as error:
            raise InputError(
                f"A prior that is a function takes p and returns a log density, but this one gave {error!r}. "
                f"The keys of p are {listed(point)}."
            ) from error

    def __str__(self) -> str:
        name = getattr(getattr(self.function, "function", self.function), "__name__", "<lambda>")
        return "a function of p" if name == "<lambda>" else name


@dataclass(frozen=True, repr=False)
class Prior:
    """A product of factors, which pickles whatever the user's functions are. With none, it is flat."""

    factors: tuple[Factor, ...]
    label: str = ""

    def __repr__(self) -> str:
        return self.label or "; ".join(map(str, self.factors)) or "flat"


def read_prior(prior: Any) -> Prior:
    """From any of the ways of writing a prior."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, str):
        check_choice("prior", prior, ("flat", "jeffreys", "matching"))
        return Prior(() if prior == "flat" else (Rule(prior),))
    if isinstance(prior, Mapping):
        stated = {
            names: source for names, source in prior.items() if not (isinstance(source, str) and source == "flat")
        }
        return Prior(tuple(Stated(names, Distribution(source)) for names, source in stated.items()))
    if isinstance(prior, Sequence):
        return Prior(sum((read_prior(part).factors for part in prior), ()))
    if hasattr(prior, "logpdf"):
        raise InputError(
            "Say what this distribution is for: write {name: distribution}, or rs.priors.on_interest(distribution)."
        )
    if callable(prior):
        return Prior((Written(Portable(prior)),))
    raise InputError(
        f'A prior is "flat", "jeffreys", "matching", a dict of SciPy distributions by parameter name, a function of p, '
        f"or one of rs.priors, not {prior!r}."
    )


def select(values: Values, names: str | Sequence[str]) -> Array:
    """The batch of a parameter or of an array's entry. Several names give a column for each scalar."""
    if not isinstance(names, str) and isinstance(names, Sequence):
        return np.column_stack([(part := select(values, name)).reshape(len(part), -1) for name in names])
    if names in values:
        return values[names]
    whole = values.get(str(names).rpartition("[")[0])
    if whole is not None and names in (elements := element_names(names.rpartition("[")[0], whole.shape[1:])):
        return whole.reshape(len(whole), -1)[:, elements.index(names)]
    raise InputError(f"The prior names {names!r}, which is not a parameter. The parameters are {listed(values)}.")


def log_density(prior: Any, values: Mapping[str, Any]) -> Array:
    """A prior's log density, up to a constant, at arrays shaped (draws, ...). It is -inf where it is undefined."""
    arrays = {name: np.asarray(value, dtype=float) for name, value in values.items()}
    total = np.zeros(length_of(arrays))
    with quietly():
        for factor in read_prior(prior).factors:
            total += factor.prepared(arrays).log_density(arrays)
    return np.where(np.isnan(total), -np.inf, total)
