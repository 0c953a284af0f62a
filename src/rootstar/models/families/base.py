"""What a regression asks of a response distribution: one row's log-density in its one to three predictors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from rootstar.errors import InputError, check_choice
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

# The response and whatever travels with it, such as trials. Each array is (data sets or 1, rows or 1).
Response = tuple[Array, ...]
# The location predictor (m, rows), then the working value of each other parameter, (m, 1) or (m, rows).
Predictors = Sequence[Array]
# One entry, or one row of entries, for each predictor. Entries broadcast to (m, rows).
Vector = Sequence[Any]
Matrix = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Observed:
    """The user's response columns, and the row-wise options (trials, weights, event) that were given."""

    responses: Sequence[Array]
    extras: Mapping[str, Array]
    rows: Array
    """Each row's position in the user's data, for messages."""
    is_binary_text: bool = False
    notes: list[str] = field(default_factory=list)

    def require(self, valid: Array, values: Array, rule: str) -> None:
        if not valid.all():
            first = int(np.argmin(valid))
            raise InputError(f"{rule}, but row {self.rows[first] + 1} has {values[first]:g}.")

    def single(self, family: str) -> Array:
        if len(self.responses) != 1 or self.is_binary_text:
            raise InputError(
                f"The {family} family takes one numeric response. For two outcomes, or for successes + failures, "
                'use family="binomial"; to add columns, write I(a + b).'
            )
        return self.responses[0]

    def counts(self, values: Array, rule: str) -> Array:
        whole = np.rint(values)
        self.require((whole >= 0) & (np.abs(values - whole) <= 1e-6 + 1e-12 * whole), values, rule)
        return whole

    def weights(self) -> Array:
        """The weights, or a single 1 that stands for every row's."""
        weights = self.extras.get("weights", np.ones(1))
        self.require(weights > 0, weights, "Weights cannot be negative")
        return weights


class Family(ABC):
    name: ClassVar[str]
    links: ClassVar[Mapping[str, Any]]
    """The links by name, the default first."""
    parameters: ClassVar[Mapping[str, Node]] = {}
    """The other parameters, each as a function of its working value."""
    floors: ClassVar[Mapping[str, float]] = {}
    """The lowest working value of each other parameter whose estimate may lie on that edge."""
    options: ClassVar[tuple[str, ...]] = ()
    """The keywords of `rs.fit` that this family takes. Without "weights", a weight counts identical rows."""
    discrete: ClassVar[bool] = False
    ceiling: ClassVar[float] = np.inf
    """For counts, the greatest possible mean."""
    concave = False
    kinked = False
    df: float | None = None
    """For Student errors, whose heavy tails call for resistant starts and allow several modes."""
    is_canonical = False
    """Whether the location predictor is the canonical parameter, and the only one."""
    phi_version = "Fraser, Reid and Wu's"

    def __init__(self, link: str | None = None) -> None:
        self.has_default_link = link is None
        self.set_link(next(iter(self.links)) if link is None else link)

    def set_link(self, link: str) -> None:
        self.link_name = link
        check_choice(f"link for the {self.name} family:", self.link_name, self.links)
        self.link = self.links[self.link_name]

    @property
    def description(self) -> str:
        return f"{self.name}, {self.link_name} link"

    @abstractmethod
    def read(self, observed: Observed) -> Response:
        """Check the user's response, put it in the form that the other methods take, and settle what rests on it."""

    @abstractmethod
    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        """Yield the log-density, then its first derivatives (a Vector), then minus its second (a Matrix)."""

    @abstractmethod
    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        """The mean of the last of `terms`."""

    @abstractmethod
    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response: ...

    @abstractmethod
    def rough_location(self, response: Response) -> Array:
        """A finite guess at the location predictor from each row's response alone."""

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        """Starting working values of the other parameters, one for each data set."""
        return []

    def unit(self, response: Response, residuals: Array) -> float:
        """A large change in the location predictor, given the residuals of `rough_location`."""
        return 1.0 if self.discrete else float(np.sqrt(np.mean(residuals**2)))

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        """d log-density / dy (the natural parameter, for counts), and its derivative in each predictor."""
        raise NotImplementedError

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        """dy / d predictor with the pivot held fixed (for counts, the change in the mean)."""
        raise NotImplementedError

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        """Each row's share of phi and its Jacobian, in predictors. Needs `dl_dy` and `dy_deta` unless overridden."""
        dy_deta = self.dy_deta(response, fitted)

        def share(predictors: Predictors) -> tuple[Vector, Matrix]:
            slope, changes = self.dl_dy(response, predictors)
            return [way * slope for way in dy_deta], [[way * change for change in changes] for way in dy_deta]

        return share

    def constant(self, response: Response) -> Array:
        """What `terms` leaves out of the log-density."""
        return np.zeros(1)

    def check(self, response: Response, predictors: Predictors) -> None:
        """Raise if the estimate shows that likelihood theory does not apply."""
        return

    def margin(self, response: Response, predictors: Predictors) -> Array | None:
        """Each row's distance from a wall of the parameter space that the estimate may reach."""
        return self.link.margin(predictors[0], self.ceiling) if self.discrete else None

    def event_variance(self, response: Response, predictors: Predictors) -> Array | None:
        """The variance of each row's count of events."""
        return None

    def count_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array] | None:
        """Each row's least and greatest count of any weight, if rows that share a predictor can be pooled."""
        return None

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node | None:
        """In terms of the natural values of the other parameters. None where there is no closed form."""
        return self.link.mean(location)

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node | None:
        return None

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node | None:
        return None
