"""The capability on which residuals, checks and plots of the data rest."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import spectrum, times

# A response whose own probability is below this stands at a point of the normal scale.
_NO_MASS = 1e-9
_MOST_COUNTED = 1_000_000


class Placement(ABC):
    """Where each response lies in its fitted law. Arrays are (data sets, responses), and are worked out on demand."""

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

    def take(self, columns: Array) -> Placement:
        return Placed(self.tails[0][:, columns], self.tails[1][:, columns])

    @property
    def residuals(self) -> Array:
        """With mean 0 and a variance of about 1. For counts they are Pearson's."""
        return self.moments[0]

    @property
    def variances(self) -> Array:
        """For counts."""
        raise NotImplementedError

    @property
    def zeros(self) -> tuple[Array, Array]:
        """For counts: which are 0, and the probability of that."""
        raise NotImplementedError

    @property
    def own_statistic(self) -> Array:
        """That of `Observations.assumption`, for each data set."""
        raise NotImplementedError


class Placed(Placement):
    """Responses whose tails are known."""

    def __init__(self, below: Array, above: Array) -> None:
        self._found = below, above

    def find_tails(self) -> tuple[Array, Array]:
        return self._found


class Scored(Placement):
    """Continuous responses whose normal scores are known."""

    def __init__(self, values: Array) -> None:
        self._values = values

    def find_tails(self) -> tuple[Array, Array]:
        return special.ndtr(self._values), special.ndtr(-self._values)

    def scores(self, share: Array | float) -> Array:
        return self._values

    def take(self, columns: Array) -> Placement:
        return Scored(self._values[:, columns])

    @functools.cached_property
    def mass(self) -> Array:
        return np.zeros_like(self._values)


class Predictor(NamedTuple):
    """The fitted location of each row, without any random effects."""

    values: Array
    gradient: Array | None = None
    """A column for each way in which the model can move it."""
    information: Array | float = 1.0
    """On it, in one unit."""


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
    expected: Array | None = None
    """The fitted mean or median of each. For a model that has neither, what orders their risks."""
    entry: Array | None = None
    """Given for lifetimes, and 0 for a unit that was watched from the start."""
    paper: Callable[[Array], Array] | None = None
    """For a continuous response, a scale of probability on which to plot its quantiles."""
    survival: Callable[[Array, Array], Array] | None = None
    """For a model with no such law: from some rows and some times, their mean fitted survival at each."""
    is_median: bool = False
    is_share: bool = False
    is_rate: bool = False
    """Whether the responses were divided by the exposure that the offset stands for."""
    exposed: float | None = None
    """The number of units, where `counts` are their exposures."""
    is_categorical: bool = False
    levels: Mapping[Any, float] | None = None
    """Where each of some ordered categories stands."""
    is_series: bool = False


class Observations(ABC):
    """The responses at one theta. A row of the design may stand for several identical *units*."""

    counts: Array
    """The units in each row."""
    cost: float
    """Roughly the seconds that `simulate` and the tails take for each data set."""
    remedies: Mapping[str, str]
    """By the name of each check that may apply, what to do if it fails."""
    assumption: Assumption | None = None
    absorbed = 0
    """How many totals of the responses are held fixed."""
    has_fixed_variance = False
    """Whether the responses are counts whose variance follows from their mean."""
    is_least_squares = False
    """Whether they are independent and normal, with one unknown scale."""

    @property
    @abstractmethod
    def fitted(self) -> Placement:
        """With a column for each row."""

    @abstractmethod
    def simulate(self, size: int, rng: np.random.Generator) -> Placement | None:
        """New data sets with a column for each unit, each at its own estimate. Those that have none are left out."""

    @property
    @abstractmethod
    def predictor(self) -> Predictor: ...

    @abstractmethod
    def shown(self) -> Shown: ...

    @functools.cached_property
    def owners(self) -> Array:
        """The row of each unit."""
        if (units := self.counts.sum()) > max(len(self.counts), _MOST_COUNTED):
            raise NotAvailableError(
                f"Residuals and checks take a value for each of the {units:,.0f} units that the rows count, and the "
                f"limit is {_MOST_COUNTED:,}. Check a random sample of the units."
            )
        return np.repeat(np.arange(len(self.counts)), self.counts.astype(int))


def score_statistic(information: Array, score: Array) -> Array:
    """For a batch. A direction with no information, as under separation, adds nothing."""
    values, vectors = spectrum(information)
    return (times(vectors.mT, score) ** 2 / np.where(values > 1e-7, values, np.inf)).sum(1)
