"""y = location + sigma * e for a standard error distribution. A response is (y,)."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from rootstar.errors import FitError, InputError, RootstarError
from rootstar.model.parameters import POSITIVE
from rootstar.models.families import standard
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.links import Jet, links
from rootstar.models.families.resistant import resistant_scale
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

# A row's log-probability as a function of its standardised ends z: the value; the first derivatives as they shift
# together and as they stretch; and the second derivatives in shift, in both, and in stretch.
Motions = Sequence[Any]


def motions_of(jet: Jet, z: Array) -> Motions:
    value, slope, bend = jet
    mixed = bend * z
    return value, slope, slope * z, bend, mixed, mixed * z


class LocationScale(Family):
    links = links("identity")
    parameters: ClassVar = {"sigma": POSITIVE}
    # The likelihood of log-concave errors is concave in (coefficients / sigma, 1 / sigma), so it has one mode.
    is_concave = True

    @property
    @abstractmethod
    def errors(self) -> standard.Errors: ...

    @property
    def description(self) -> str:
        return self.name

    def read(self, observed: Observed) -> Response:
        return (observed.single(self.name)[None],)

    def exact_responses(self, response: Response) -> Array | None:
        return np.ones(response[0].shape[1], bool) if self.parameters else None

    def log_scale(self, predictors: Predictors) -> Any:
        return predictors[1] if self.parameters else 0.0

    def motions(self, response: Response, location: Array, rate: Array) -> tuple[Motions, Any]:
        """Also which rows are densities. `rate` is 1 / sigma."""
        z = (response[0] - location) * rate
        return motions_of(self.errors.log_density(z), z), 1.0

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        log_scale, size = self.log_scale(predictors), len(predictors)
        rate = np.exp(-log_scale)
        (value, shift, stretch, bend, mixed, stretch_bend), exact = self.motions(response, predictors[0], rate)
        yield value - exact * log_scale
        yield [-rate * shift, -exact - stretch][:size]
        cross = -rate * (mixed + shift)
        yield _corner([[-(rate**2) * bend, cross], [cross, -stretch_bend - stretch]], size)

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        rate, (location, cross, scale) = np.exp(-self.log_scale(predictors)), self.errors.information
        return _corner([[location * rate**2, cross * rate], [cross * rate, scale]], len(predictors))

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        """Moving the data with their pivots fixed is a shift or a stretch, so phi follows from the score."""

        def share(predictors: Predictors) -> tuple[Vector, Matrix]:
            first, second = islice(self.terms(response, predictors), 1, 3)
            if not self.parameters:
                return [-first[0]], second
            moved = predictors[0] - fitted[0]
            stretch = [second[1][0] + moved * second[0][0] - first[0], second[1][1] + moved * second[0][1]]
            return [-first[0], -first[1] - moved * first[0]], [second[0], stretch]

        return share

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        return (predictors[0] + np.exp(self.log_scale(predictors)) * self.errors.sample(shape, rng),)

    def rough_location(self, response: Response) -> Array:
        return response[0]

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        residuals = self.rough_location(response) - location
        # No residual may start so far out in a thin tail that its density underflows.
        return [np.log(np.maximum(np.sqrt(np.mean(residuals**2, 1)), np.abs(residuals).max(1) / 8))]

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return self.errors.cdf((y - location) / (parameters[0] if parameters else 1))

    def mean(self, location: Node, parameters: Sequence[Node]) -> Node | None:
        if self.errors.mean is None:
            return None
        return location + parameters[0] * self.errors.mean if self.errors.mean else location

    def quantile(self, location: Node, parameters: Sequence[Node], probability: float) -> Node:
        error = float(self.errors.quantile(probability))
        if abs(error) < 1e-14:
            return location
        return location + (parameters[0] * error if parameters else error)

    def survival(self, location: Node, parameters: Sequence[Node], value: float) -> Node | None:
        gap = -location + value
        return self.errors.survival(gap / parameters[0] if parameters else gap)


def _corner(matrix: Matrix, size: int) -> Matrix:
    return [row[:size] for row in matrix[:size]]


def _positive(option: str, value: Any, most: float) -> None:
    try:
        if 0 < float(value) <= most:
            return
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f'{option}= must be a number above 0 and up to {most:g}, not {value!r}. Its limit is "normal".')


class Logistic(LocationScale):
    name = "logistic_errors"
    errors = standard.LogisticErrors()


class Gumbel(LocationScale):
    name = "gumbel"
    errors = standard.MaximumErrors()


@dataclass(frozen=True, eq=False)
class Huber(LocationScale):
    tuning: Any = 1.345
    name = "huber"
    options = ("tuning",)
    is_smooth = False

    def __post_init__(self) -> None:
        _positive("tuning", self.tuning, 20)

    @functools.cached_property
    def errors(self) -> standard.HuberErrors:
        return standard.HuberErrors(float(self.tuning))

    @property
    def description(self) -> str:
        return f"huber, tuning {self.errors.tuning:g}"


@dataclass(frozen=True, eq=False)
class StudentT(LocationScale):
    df: Any = None
    name = "student_t"
    options: ClassVar[tuple[str, ...]] = ("df",)
    is_concave = False

    def __post_init__(self) -> None:
        if self.df is None:
            raise InputError("The student_t family needs its degrees of freedom. df=4 is a common robust choice.")
        _positive("df", self.df, 1e6)

    @property
    def tail_df(self) -> float:
        return float(self.df)

    @functools.cached_property
    def errors(self) -> standard.Errors:
        return standard.StudentErrors(self.tail_df)

    @property
    def description(self) -> str:
        return f"{self.name}, {self.tail_df:g} df"

    def rough_parameters(self, response: Response, location: Array) -> list[Array]:
        return [np.log(resistant_scale(response[0] - location))]

    def unit(self, response: Response, residuals: Array) -> float:
        return float(resistant_scale(residuals[None], len(residuals) // 2)[0])

    def irregular(self, response: Response, predictors: Predictors) -> dict[int, RootstarError]:
        y, sigma = response[0], np.exp(predictors[1])
        misses = np.abs(y - predictors[0])
        close = misses < 1e-3 * sigma + 1e-13 * np.abs(y).max(1, keepdims=True)
        counts, size = close.sum(1), y.shape[1]
        collapsed = (counts >= self.tail_df * (size - counts)) & (close | (misses > 1e3 * sigma)).all(1)
        return {
            row: FitError(
                f"The model can fit {counts[row]} of the {size} rows exactly. With tails this heavy the likelihood "
                "then rises as sigma falls to 0, and has no maximum. Drop terms, or use student_t with a larger df."
            )
            for row in np.flatnonzero(collapsed).tolist()
        }


@dataclass(frozen=True, eq=False)
class Cauchy(StudentT):
    df: Any = 1
    name = "cauchy"
    options = ()

    @property
    def description(self) -> str:
        return self.name
