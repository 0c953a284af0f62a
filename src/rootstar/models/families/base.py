"""What a regression asks of a response distribution: one row's log-density in its predictors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rootstar.errors import InputError, RootstarError, check_choice
from rootstar.model.parameters import POSITIVE, WORKING, Parameters, Role
from rootstar.models.families.links import Link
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
    frequencies: Array | None = None
    """How many identical rows each stands for."""

    def require(self, valid: Array, values: Array, rule: str) -> None:
        if not valid.all():
            first = int(np.argmin(valid))
            raise InputError(f"{rule}, but row {self.rows[first] + 1} has {values[first]:g}.")

    def place(self, positions: Array) -> str:
        shown = ", ".join(str(row + 1) for row in self.rows[positions[:10]])
        return f"row{'s' * (len(positions) > 1)} {shown}" + f" and {len(positions) - 10:,} more" * (len(positions) > 10)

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


class Submodel(NamedTuple):
    """One of a family's parameters, once it has a linear predictor of its own."""

    parameter: str
    natural: Node
    """Its value, in terms of that predictor as WORKING."""


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """Immutable: what depends on the data is settled by `for_response`, which returns a new family."""

    link: Link
    name: ClassVar[str]
    links: ClassVar[Mapping[str, Link]]
    """The links by name, the default first."""
    parameters: ClassVar[Mapping[str, Node]] = {}
    """The other parameters, each as a function of its working value."""
    floors: ClassVar[Mapping[str, float]] = {}
    """The lowest working value of each other parameter whose estimate may lie on that edge."""
    options: ClassVar[tuple[str, ...]] = ()
    """The keywords of `rs.fit` that this family takes. Without "weights", a weight counts identical rows."""
    is_discrete: ClassVar[bool] = False
    ceiling: ClassVar[float] = np.inf
    """For counts, the greatest possible mean."""
    is_smooth: ClassVar[bool] = True
    is_plain_count: ClassVar[bool] = False
    """Whether it is binomial or Poisson, with a response of (events, trials or exposure)."""

    @classmethod
    def of(cls, link: str | None = None, **settings: Any) -> Self:
        """From the name of a link, and those of `options` that are not given row by row."""
        link = next(iter(cls.links)) if link is None else link
        check_choice(f"link for the {cls.name} family:", link, cls.links)
        return cls(cls.links[link], **settings)

    @classmethod
    def submodels(cls) -> dict[str, Submodel]:
        """By the keyword of `rs.fit` that gives its formula."""
        return {"dispersion": Submodel(next(iter(cls.parameters)), POSITIVE)} if cls.parameters else {}

    def for_response(self, response: Response) -> Self:
        return self

    def named(self, parameters: Parameters) -> Parameters:
        """The same parameters as users know them, for a family in which the intercept goes by another name."""
        return parameters

    @property
    def intercept(self) -> Node | None:
        """What then takes its place in the location, for `mean` and the like."""
        return None

    @property
    def categories(self) -> Mapping[Any, float]:
        """As `Prediction.categories`."""
        return {}

    @property
    def roles(self) -> dict[str, Role]:
        return {name: Role.SCALE if name == "sigma" else Role.SHAPE for name in self.parameters}

    @property
    def is_concave(self) -> bool:
        return False

    @property
    def is_canonical(self) -> bool:
        """Whether the location predictor is the canonical parameter, and the only one."""
        return False

    @property
    def tail_df(self) -> float | None:
        """For Student errors, whose heavy tails call for resistant starts and allow several modes."""
        return None

    @property
    def phi_version(self) -> str:
        return "Fraser, Reid and Wu's"

    @property
    def description(self) -> str:
        return f"{self.name}, {self.link.name} link"

    @abstractmethod
    def read(self, observed: Observed) -> Response:
        """Check the user's response, and put it in the form that the other methods take."""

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
        return 1.0 if self.is_discrete else float(np.sqrt(np.mean(residuals**2)))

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

    def irregular(self, response: Response, predictors: Predictors) -> dict[int, RootstarError]:
        """As `Model.irregular`."""
        return {}

    pinned: ClassVar[Callable[[Array], Array] | None] = None
    """As `Exact.pinned`."""

    def predictor_unit(self, response: Response) -> float:
        """As `Prediction.unit`."""
        return float(np.std(self.rough_location(response))) if self.link.has_units and not self.is_discrete else 1.0

    def margin(self, response: Response, predictors: Predictors) -> Array | None:
        """Each row's distance from an edge of the parameter space that the estimate may reach."""
        return self.link.margin(predictors[0], self.ceiling) if self.is_discrete else None

    def exact_responses(self, response: Response) -> Array | None:
        """If the data shift and stretch exactly with a location and sigma, which rows are not censored."""
        return None

    def as_if_timed(self) -> Family | None:
        """For a test that stopped at a failure, the family of one that stopped at the same time by design."""
        return None

    @property
    def is_averaged(self) -> bool:
        """Whether `averaged` applies. It is for a family whose dispersion may be estimated on its bound."""
        return False

    def averaged(self, response: Response, fitted: Predictors) -> tuple[Family, Response]:
        """A family and a response whose terms are the means of this one's, over data drawn at `fitted`."""
        raise NotImplementedError

    @property
    def has_events(self) -> bool:
        """Whether `event_variance` applies."""
        return self.is_discrete

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        """The variance of each row's count of events."""
        raise NotImplementedError

    def count_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array] | None:
        """Each row's least and greatest count of any weight, if rows that share a predictor can be pooled."""
        return None

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        """P(Y <= y) for a new response of weight 1, given the natural values of the other parameters."""
        raise NotImplementedError

    def natural(self, predictors: Predictors) -> list[Array]:
        """The values of the other parameters."""
        return [node.evaluate({WORKING.value: x}) for node, x in zip(self.parameters.values(), predictors[1:])]

    def tails(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        """The probabilities of a lower response than each row's own, and of a higher one."""
        natural = self.natural(predictors)
        if not self.is_discrete:
            below = self.cdf(response[0], predictors[0], natural, response[-1])
            return below, 1 - below
        below = self.cdf(response[0] - 1, predictors[0], natural, response[-1])
        return below, 1 - below - self.probability(response, predictors)

    def probability(self, response: Response, predictors: Predictors) -> Array:
        return np.exp(next(self.terms(response, predictors)) + self.constant(response))

    def residual_information(self, response: Response, predictors: Predictors) -> Array:
        """What a row's residual says about its location."""
        return self.expected(response, predictors)[0][0]

    def count_moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        """For counts, the mean and the variance."""
        raise NotImplementedError

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node | None:
        """In terms of the natural values of the other parameters. None where there is no closed form."""
        return self.link.mean(location)

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node | None:
        return None

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node | None:
        return None
