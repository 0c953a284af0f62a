"""The capability on which residuals, checks and plots of the data rest."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootstar.numerics import Array, special

# A response whose own probability is below this stands at a point of the normal scale.
_NO_MASS = 1e-9


class Placement(ABC):
    """Where each response lies in its fitted law. Arrays are (data sets, units), and are worked out on demand."""

    @abstractmethod
    def find_tails(self) -> tuple[Array, Array]:
        """The probabilities of a lower response and of a higher one. They add to 1 unless it is a count or censored."""

    @functools.cached_property
    def tails(self) -> tuple[Array, Array]:
        below, above = (np.clip(tail, 0, 1) for tail in self.find_tails())
        return below, above

    @functools.cached_property
    def mass(self) -> Array:
        return np.maximum(1 - self.tails[0] - self.tails[1], 0)

    def scores(self, share: Array | float) -> Array:
        """Normal scores, at this share of the way through each response's own probability."""
        below, above = self.tails[0] + share * self.mass, self.tails[1] + (1 - share) * self.mass
        # One tail is often found from the other, so none is trusted below the rounding error of 1.
        return np.copysign(special.ndtri(np.maximum(np.minimum(below, above), 1e-16)), below - above)

    @functools.cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean of the normal score and of its square less 1, given what was seen of the response."""
        low = self.scores(0.0)
        if not (is_wide := self.mass > _NO_MASS).any():
            return low, low**2 - 1
        high = self.scores(1.0)
        left, right = (np.exp(-(end**2) / 2) / np.sqrt(2 * np.pi) / self.mass for end in (low, high))
        point = np.where(np.abs(low) < np.abs(high), low, high)
        return np.where(is_wide, left - right, point), np.where(is_wide, low * left - high * right, point**2 - 1)

    @property
    def residuals(self) -> Array:
        """With mean 0 and a variance of about 1. For counts they are Pearson's."""
        return self.moments[0]

    @property
    def zeros(self) -> tuple[Array, Array]:
        """For counts: which are 0, and the probability of that."""
        raise NotImplementedError

    @property
    def own_statistic(self) -> Array:
        """That of `Observations.assumption`, for each data set."""
        raise NotImplementedError


class Scored(Placement):
    """Continuous responses whose normal scores are known."""

    def __init__(self, values: Array) -> None:
        self._values = values

    def find_tails(self) -> tuple[Array, Array]:
        return special.ndtr(self._values), special.ndtr(-self._values)

    def scores(self, share: Array | float) -> Array:
        return self._values

    @functools.cached_property
    def mass(self) -> Array:
        return np.zeros_like(self._values)


class Predictor(NamedTuple):
    """The fitted location of each unit, without any random effects."""

    values: Array
    gradient: Array
    """Columns that span the ways in which the model can move it."""
    information: Array
    """On it, in each unit."""


@dataclass(frozen=True)
class Assumption:
    """One that is particular to a model. Its statistic is a chi-square in a large sample."""

    name: str
    df: int
    finding: str
    """What a large statistic shows."""
    is_exact: bool = False
    is_fault: bool = True
    """False if the model already allows for what a large statistic shows."""


class Shown(NamedTuple):
    """The responses of a design's rows, as a plot shows them."""

    lower: Array
    upper: Array
    """Equal, unless the response is censored. For counts they are shares of the trials, or rates."""
    counts: Array
    """The units or trials behind each."""
    entry: Array | None = None
    """Given for lifetimes, and 0 for a unit that was watched from the start."""
    paper: Callable[[Array], Array] | None = None
    """The scale of probability on which the law of a lifetime is a straight line against log time."""
    survival: Callable[[Array, Array], Array] | None = None
    """For a model with no such law: from some rows and some times, their mean fitted survival at each."""


class Observations(ABC):
    """The responses at one theta. A *unit* is a row, or one of the identical rows that it stands for."""

    rows: Array
    """The design's row for each unit."""
    fitted: Placement
    cost: float
    """Roughly the seconds that `simulate` and the tails take for each data set."""
    remedies: Mapping[str, str]
    """By the name of each check that applies, what to do if it fails."""
    assumption: Assumption | None = None
    has_fixed_variance = False
    """Whether the responses are counts whose variance follows from their mean."""
    is_least_squares = False
    """Whether they are independent and normal, with one unknown scale."""

    @abstractmethod
    def simulate(self, size: int, rng: np.random.Generator) -> Placement:
        """New data sets, each placed at its own estimate. Any that has none is left out."""

    @property
    def predictor(self) -> Predictor | None:
        return None

    @abstractmethod
    def shown(self) -> Shown: ...

    def expected(self) -> Array:
        """The fitted mean or median of each of the design's rows, on the scale of `shown`."""
        raise NotImplementedError
