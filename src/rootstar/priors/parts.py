"""The parts of a prior that follow the interest: on its one parameter, or on its value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rootstar.errors import InputError
from rootstar.interest.base import Interest, Linear, Ratio
from rootstar.model.parameters import WORKING, Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import solve_for, symbol
from rootstar.priors.distribution import Distribution
from rootstar.priors.named import Factor, Values, select


@dataclass(frozen=True, eq=False)
class SingleParameter:
    """The only parameter that an interest depends on. Its working value is `shift + rate * position`."""

    parameters: Parameters
    index: int
    shift: float = 0.0
    rate: float = 1.0

    @property
    def name(self) -> str:
        return self.parameters.names[self.index]

    def natural(self, positions: Array) -> Array:
        transform = self.parameters.transforms.get(self.name, WORKING)
        return transform.evaluate({WORKING.value: self.shift + self.rate * positions})

    def position(self, natural: Array) -> Array:
        if self.name in self.parameters.transforms:
            inverse = solve_for(WORKING.value, self.parameters.transforms[self.name], symbol("natural"))
            assert inverse is not None
            natural = inverse.evaluate({"natural": natural})
        return (natural - self.shift) / self.rate

    def under(self, factor: Factor, positions: Array) -> Array:
        return factor.log_density({self.name: self.natural(positions)})


def single_parameter(parameters: Parameters, interest: Interest) -> SingleParameter | None:
    if interest.circular or not isinstance(interest.top, Linear):
        return None
    weights, basis = interest.top.weights, parameters.basis
    rates = basis @ weights / (weights @ weights)
    # Compared entry by entry, because two coefficients of a nearly collinear design point nearly the same way.
    alike = np.abs(basis - rates[:, None] * weights).max(1) < 1e-12 * np.abs(basis).max(1)
    if not alike.any():
        return None
    index = int(alike.argmax())
    shift = parameters.origin[index] - rates[index] * interest.top.shift
    return SingleParameter(parameters, index, float(shift), float(rates[index]))


@dataclass(frozen=True, eq=False)
class _Half(Factor):
    """A factor with the single parameter fixed at its value in `base`, or (when called) with all the others fixed."""

    whole: Factor
    single: SingleParameter
    base: Array

    def mixed(self, own: Array, others: Array) -> Array:
        natural = np.array(np.broadcast_to(others, (len(own), len(self.base))))
        natural[:, self.single.index] = own
        return self.whole.log_density(self.single.parameters.grouped(natural))

    def __call__(self, positions: Array) -> Array:
        return self.mixed(self.single.natural(positions), self.base)

    def log_density(self, values: Values) -> Array:
        others = select(values, self.single.parameters.names)
        return self.mixed(np.full(len(others), self.base[self.single.index]), others)


def split(factor: Factor, single: SingleParameter, trials: Array) -> tuple[_Half, list[Factor]] | None:
    """A function of the position and what is left, if at every trial point the log density is their sum."""
    whole = factor.log_density(single.parameters.grouped(trials))
    if not (finite := np.isfinite(whole)).any():
        return None
    first = int(finite.argmax())
    half, own = _Half(factor, single, trials[first]), trials[:, single.index]
    along, rest = half.mixed(own, half.base), half.mixed(np.full(len(own), own[first]), trials) - whole[first]
    total, slack = along + rest, 1e-9 * (1 + np.abs(along) + np.abs(rest))
    if (np.isfinite(total) != finite).any() or (np.abs(total - whole) > slack)[finite].any():
        return None
    return half, [half] * bool(rest.any())


@dataclass(frozen=True, eq=False)
class OfValue:
    """A distribution of the user's value, as a density of the position."""

    interest: Interest
    distribution: Distribution

    def __call__(self, positions: Array) -> Array:
        core = self.interest.core_at(positions)
        slope = self.interest.scale.slope(core, np.clip(np.abs(core), 1e-3, None))
        return self.distribution(self.interest.scale(core)) + np.log(slope) + _log_stretch(self.interest, positions)


def _log_stretch(interest: Interest, positions: Array) -> Array | float:
    """log |d core / d position|, up to a constant."""
    return -2 * np.log(np.cos(positions)) if interest.circular else 0.0


@dataclass(frozen=True, eq=False)
class InPlaceOf:
    """log |d position / d parameter|: the Jacobian of putting the position in that parameter's place."""

    parameters: Parameters
    interest: Interest
    index: int

    def __call__(self, theta: Array) -> Array:
        slope = self.interest.core(theta)[1] @ np.linalg.pinv(self.parameters.basis)[:, self.index]
        name = self.parameters.names[self.index]
        own = {key: transform for key, transform in self.parameters.transforms.items() if key == name}
        alone = Parameters(self.parameters.names, self.parameters.basis, self.parameters.origin, own)
        stretch = _log_stretch(self.interest, self.interest.position(theta))
        return np.log(np.abs(slope)) - stretch - alone.log_jacobian(theta)

    @staticmethod
    def fields(parameters: Parameters, interest: Interest, name: str | None, trials: Array) -> list[InPlaceOf]:
        """Empty where the Jacobian is constant."""
        scales = np.linalg.norm(parameters.basis, axis=1)
        inverse = np.linalg.pinv(parameters.basis / np.where(scales > 0, scales, 1)[:, None])

        def used(gradient: Array) -> Array:
            sizes = np.abs(gradient @ inverse).max(0)
            return sizes > 1e-8 * sizes.max()

        candidates = used(interest.core(trials)[1])
        if name is not None:
            parameters.check_names([name])
            if not candidates[index := parameters.names.index(name)]:
                raise InputError(f"{interest.name} does not depend on {name!r}, so it cannot take its place.")
        else:
            below = used(interest.bottom(trials, 1)[1]) if isinstance(interest, Ratio) else False
            index = int((candidates * (2 - below)).argmax())
        is_linear = interest.is_flat and not interest.circular
        return [InPlaceOf(parameters, interest, index)] * (
            not is_linear or parameters.names[index] in parameters.transforms
        )
