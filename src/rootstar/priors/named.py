"""A prior as a product of factors, each a density in the parameters as the user names them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.model.parameters import Parameters, element_names
from rootstar.numerics import Array, quietly
from rootstar.numerics.batching import Portable, batch, length_of, rows_in
from rootstar.priors.distribution import Distribution
from rootstar.priors.libraries import is_distribution
from rootstar.priors.traits import Traits

Values = Mapping[str, Array]
_MOST_TRIALS = 200


class Factor:
    """One factor of a prior. A list of priors stands for their product."""

    @property
    def traits(self) -> Traits:
        return Traits()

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


@dataclass(frozen=True, eq=False)
class Stated(Factor):
    """A distribution for one parameter, for each entry of an array, or for several parameters together."""

    names: str | tuple[str, ...]
    distribution: Distribution

    @functools.cached_property
    def traits(self) -> Traits:
        if isinstance(self.names, tuple):
            return self.distribution.traits._replace(names=self.names, is_separable=False)
        return Traits((self.names,), *self.distribution.traits[1:])

    def log_density(self, values: Values) -> Array:
        chosen = select(values, self.names)
        logs = self.distribution(chosen)
        return logs if logs.ndim == 1 else logs.reshape(len(chosen), -1).sum(1)

    def prepared(self, values: Values) -> Factor:
        if self.distribution.normal and self.names in values:
            return self
        chosen = select(values, self.names)[:1]
        if np.shape(self.traits.support[1]) not in ((), chosen.shape[1:]) or not self._fits(chosen):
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

    def replace(self, mapping: Mapping[Any, Any] | None = None, /, **named: Any) -> Prior:
        """The same with new distributions for some parameters, or `"flat"`. Odd names go in a dict."""
        given = {**(mapping or {}), **named}
        names = {name for key in given for name in (key if isinstance(key, tuple) else [key])}
        known = [name for factor in self.factors for name in factor.traits.names]
        if unknown := sorted(names - set(known)):
            parts = f"It has parts for {listed(known)}" if known else "It has no parts that go by name"
            raise InputError(
                f"The prior has no part for {listed(unknown)} to replace. {parts}. A list of priors is their product."
            )
        kept = tuple(factor for factor in self.factors if names.isdisjoint(factor.traits.names))
        if tied := [f.traits.names for f in self.factors if f not in kept and not names.issuperset(f.traits.names)]:
            raise InputError(f"{listed(tied[0])} have one prior between them, so replace them all.")
        return Prior(kept + read_prior(given).factors)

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
    if is_distribution(prior):
        raise InputError(
            "Say what this distribution is for: write {name: distribution}, or rs.priors.on_interest(distribution)."
        )
    if callable(prior):
        return Prior((Written(Portable(prior)),))
    raise InputError(
        f'A prior is "flat", "jeffreys", "matching", a dict of distributions by parameter name, a function of p, '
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


def indices_of(parameters: Parameters, names: Sequence[str]) -> Array:
    """Where each scalar of these parameters, arrays or entries comes among all the parameters."""
    order = parameters.grouped(np.arange(len(parameters.names))[None])
    return select(order, names)[0] if names else np.empty(0, int)


def log_density(prior: Any, values: Mapping[str, Any]) -> Array:
    """A prior's log density, up to a constant, at arrays shaped (draws, ...). It is -inf where it is undefined."""
    arrays = {name: np.asarray(value, dtype=float) for name, value in values.items()}
    total = np.zeros(length_of(arrays))
    with quietly():
        for factor in read_prior(prior).factors:
            total += factor.prepared(arrays).log_density(arrays)
    return np.where(np.isnan(total), -np.inf, total)
