"""A prior as a density in the solver's coordinates, with the part that follows the interest alone kept apart.

That part multiplies the marginal posterior directly, so it may be as narrow or as rough as it likes.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.interest.base import Interest
from rootstar.model.base import Model, sampling_of
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks
from rootstar.numerics.linalg import log_det
from rootstar.optimum.profile import Profile
from rootstar.priors.factors import OnInterest
from rootstar.priors.matching import LogVariances, MatchingPath
from rootstar.priors.named import Factor, Prior, Rule, Values, Written, indices_of
from rootstar.priors.parts import InPlaceOf, OfValue, SingleParameter, single_parameter, split
from rootstar.priors.spikes import joint_spikes, numbers_in
from rootstar.priors.traits import Traits
from rootstar.theory.orthogonal import is_canonical_component
from rootstar.theory.roots import log_nuisance_information

Part = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class BoundPrior:
    model: Model
    interest: Interest
    on_interest: tuple[Part, ...] = ()
    """Functions of the interest's position."""
    landmarks: tuple[float, ...] = ()
    """Positions at which those may have a peak or an edge."""
    on_values: tuple[Factor, ...] = ()
    """Functions of the named values."""
    on_theta: tuple[Part, ...] = ()
    jacobians: tuple[Part, ...] = ()
    """Functions of theta that the search for a mode leaves out, because they have poles that hold no mass."""
    factors: tuple[Factor, ...] = ()
    """Every factor that is a function of the named values, whole, wherever it is kept."""
    spikes: tuple[Array, ...] = ()
    """Natural values at which a factor peaks narrowly in several parameters, with NaN for the others."""
    rule: str | None = None
    """Jeffreys' and the matching prior are densities in theta. The others need the Jacobian of the named values."""

    @functools.cached_property
    def traits(self) -> Traits:
        """Of `on_values` together, with a support and a centre for every parameter."""
        parameters, each = self.model.parameters, [factor.traits for factor in self.on_values]
        low, high, centre = np.array([[-np.inf], [np.inf], [np.nan]]).repeat(len(parameters.names), 1)
        for part in each:
            if not (part.is_opaque or part.is_normal):
                own = indices_of(parameters, part.names)
                low[own] = np.maximum(low[own], np.ravel(part.support[0]))
                high[own] = np.minimum(high[own], np.ravel(part.support[1]))
                centre[own] = np.ravel(part.centre)
        return Traits(
            is_opaque=any(part.is_opaque for part in each),
            is_normal=all(part.is_normal for part in each),
            is_separable=all(part.is_separable for part in each) and not self.on_theta,
            support=(low, high),
            centre=centre,
        )

    @property
    def is_flat_across(self) -> bool:
        """Whether the nuisance parameters have the flat prior, whatever the interest has."""
        return not (self.on_values or self.on_theta or self.jacobians or self.rule)

    @property
    def may_hide_modes(self) -> bool:
        return any(factor.traits.is_opaque or factor.traits.peaks for factor in self.on_values)

    def stated(self, values: Values) -> Any:
        return sum(factor.log_density(values) for factor in self.on_values)

    def across(self, theta: Array, is_whole: bool = True) -> Array:
        """The log density, without the part that follows the interest."""
        parameters = self.model.parameters
        total = np.zeros(len(theta)) if self.rule or not parameters.transforms else parameters.log_jacobian(theta)
        if self.on_values:
            total = total + self.stated(parameters.grouped(parameters.natural(theta)))
        return sum((part(theta) for part in self.on_theta + self.jacobians * is_whole), total)

    def at(self, positions: Array) -> Array:
        """The log of the part that follows the interest."""
        return sum((part(positions) for part in self.on_interest), np.zeros(len(positions)))

    def without_path(self) -> BoundPrior:
        kept = tuple(part for part in self.on_interest if not isinstance(part, MatchingPath))
        return dataclasses.replace(self, on_interest=kept)

    def joined(self) -> BoundPrior:
        """With nothing kept apart."""
        if not self.on_interest:
            return self
        return dataclasses.replace(self, on_theta=(*self.on_theta, self._at_theta), on_interest=(), landmarks=())

    def _at_theta(self, theta: Array) -> Array:
        return self.at(self.interest.position(theta))


def _landmarks(traits: Traits) -> Array:
    return np.empty(0) if traits.is_normal else np.hstack([*traits.support, traits.centre, traits.peaks])


def _expected(model: Model, theta: Array) -> Array:
    runs = chunks(len(theta), 4 * min(model.nobs, 256) + theta.shape[1] ** 2)
    return np.concatenate([sampling_of(model).expected_information(theta[rows]) for rows in runs])


def _unless_singular(information: Array) -> Array:
    """The log determinant, or NaN where only rounding error is left of it, as far out along a separating direction."""
    logs, size = log_det(information), information.shape[-1]
    return np.where(logs - np.log(information.diagonal(axis1=1, axis2=2)).sum(1) > -30 - size / 2, logs, np.nan)


def _jeffreys(model: Model, theta: Array) -> Array:
    return np.broadcast_to(_unless_singular(_expected(model, theta)) / 2, len(theta))


def _canonical_matching(model: Model, gradient: Array, theta: Array) -> Array:
    """Staicu and Reid's prior, the square root of det i times det i_lambda,lambda."""
    information = _expected(model, theta)
    return (
        np.broadcast_to(_unless_singular(information) + log_nuisance_information(information, gradient), len(theta)) / 2
    )


class Binder:
    """Turns priors into densities for one interest. For a batch of data sets, the first gives the typical values."""

    def __init__(self, profile: Profile) -> None:
        found = np.flatnonzero(profile.estimate.best.found & ~profile.estimate.is_infinite)
        self.profile = profile.take(found[:1] if found.size else np.zeros(1, int))
        self.model, self.interest = self.profile.model, profile.interest
        self.parameters = self.model.parameters

    @functools.cached_property
    def trials(self) -> Array:
        """Points around the estimate, at growing distances."""
        (centre,), (covariance,) = self.profile.estimate.finite_start
        noise = np.random.default_rng(0).standard_normal((96, len(centre))) * np.geomspace(0.1, 100, 96)[:, None]
        theta = centre + noise * np.minimum(np.sqrt(covariance.diagonal()), 1)
        if (bounds := self.model.bounds) is not None:
            theta = np.clip(np.where(theta < bounds[0], 2 * bounds[0] - theta, theta), *bounds)
        return theta

    @functools.cached_property
    def _natural(self) -> Array:
        return self.parameters.natural(self.trials)

    @functools.cached_property
    def _values(self) -> dict[str, Array]:
        return self.parameters.grouped(self._natural)

    @functools.cached_property
    def single(self) -> SingleParameter | None:
        return single_parameter(self.parameters, self.interest)

    def __call__(self, prior: Prior) -> BoundPrior:
        parts: dict[str, list[Any]] = collections.defaultdict(list)
        rules = [factor.name for factor in prior.factors if isinstance(factor, Rule)]
        if len(rules) > 1:
            raise InputError(f"{listed(rules)} are each a whole prior. Choose one of them.")
        for factor in prior.factors:
            if isinstance(factor, Rule):
                self._add_rule(factor.name, parts)
            elif isinstance(factor, OnInterest):
                parts["on_interest"].append(OfValue(self.interest, factor.distribution))
                parts["landmarks"] += self.interest.position_of(_landmarks(factor.distribution.traits)).tolist()
                parts["jacobians"] += InPlaceOf.fields(self.parameters, self.interest, factor.replaces, self.trials[:4])
            else:
                self._add_named(factor.prepared(self._values), parts)
        rule = rules[0] if rules else None
        return BoundPrior(self.model, self.interest, rule=rule, **{key: tuple(part) for key, part in parts.items()})

    def _add_rule(self, name: str, parts: dict[str, list[Any]]) -> None:
        if name == "jeffreys":
            parts["on_theta"].append(functools.partial(_jeffreys, self.model))
        elif is_canonical_component(self.model, self.interest):
            parts["on_theta"].append(functools.partial(_canonical_matching, self.model, self.profile.gradient))
        else:
            across = LogVariances.of(self.profile)
            parts["on_interest"].append(MatchingPath(self.profile, across))
            parts["on_theta"] += [across] * bool(across.indices.size)

    def _add_named(self, factor: Factor, parts: dict[str, list[Any]]) -> None:
        self._check_aliases(factor)
        parts["factors"].append(factor)
        single, traits, trials = self.single, factor.traits, self._natural
        if isinstance(factor, Written) and len(spikes := self._spikes(factor)):
            parts["spikes"] += list(spikes)
            trials = np.vstack([trials, np.where(np.isnan(spikes), trials[0], spikes)])
        if single and traits.names == (single.name,) and traits.is_separable:
            parts["on_interest"].append(functools.partial(single.under, factor))
            if not traits.is_normal:
                parts["landmarks"] += single.position(_landmarks(traits)).tolist()
        elif single and traits.is_opaque and not traits.poles and (halves := split(factor, single, trials)):
            parts["on_interest"].append(halves[0])
            parts["on_values"] += halves[1]
            parts["landmarks"] += single.position(np.zeros(1)).tolist()
        else:
            parts["on_values"].append(factor)

    def _spikes(self, factor: Written) -> Array:
        parameters, ((centre,), (covariance,)) = self.parameters, self.profile.estimate.finite_start
        working, steps = parameters.working(centre), np.sqrt(np.vecdot(parameters.basis @ covariance, parameters.basis))
        errors = np.array(
            [
                np.ptp(SingleParameter(parameters, k).natural(at + np.array([0, step])))
                for k, (at, step) in enumerate(zip(working, steps))
            ]
        )
        numbers = numbers_in(getattr(factor.function, "function", factor.function), len(errors))
        return joint_spikes(
            lambda points: factor.log_density(parameters.grouped(points)), numbers, self._natural[0], errors
        )

    def _check_aliases(self, factor: Factor) -> None:
        if (aliases := self.parameters.aliases) is None:
            return
        moved = dataclasses.replace(self.parameters, origin=self.parameters.origin + aliases.sum(1))
        there = factor.log_density(moved.grouped(moved.natural(self.trials[:8])))
        if not np.allclose(there, factor.log_density(self._values)[:8], rtol=1e-9, atol=0, equal_nan=True):
            names = [name for name, row in zip(self.parameters.names, aliases) if row.any()]
            raise NotAvailableError(
                f"The prior depends on parameters that the data cannot tell apart ({listed(names)} are aliased). "
                "Drop one of them from the model."
            )
