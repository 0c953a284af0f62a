"""The contract between a model and everything that infers from it: a small core, and optional capabilities."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.errors import NotAvailableError, RootstarError
from rootstar.model.likelihood import Likelihood
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

if TYPE_CHECKING:
    from rootstar.formula.design import Design
    from rootstar.model.observations import Observations

# From theta (m, p) to phi (m, p) and its Jacobian (m, p, p). Either may have one row that serves for all.
Canonical = Callable[[Array], tuple[Array, Array]]
# From the name of a predictor, such as "mean" or "dispersion", to its value in one row, in the named parameters.
Row = Callable[[str], Node]


class Model(Likelihood):
    """An immutable, picklable likelihood with named parameters. A capability is None where the model lacks it."""

    parameters: Parameters
    nobs: int
    description: str
    """For titles and messages alone."""
    is_discrete = False
    notes: tuple[str, ...] = ()
    """What a reader of any answer should know, such as that the likelihood is approximate."""
    random_effects: Callable[[Array], list[tuple[Array, Array]]] | None = None
    """At theta (p,), for each random term: the conditional modes of its effects (groups, effects), and their SDs."""

    @abstractmethod
    def unit_logliks(self, theta: Array) -> Array:
        """The log-likelihood of each independent unit, (m, units): 0 for a discrete outcome that is certain."""

    def loglik(self, theta: Array) -> Array:
        return self.unit_logliks(theta).sum(1)

    def loglik_constant(self) -> float:
        """What `loglik` leaves out, for the first data set."""
        return 0.0

    @abstractmethod
    def start(self) -> Array:
        """A finite point with a finite likelihood for each data set."""

    def restarts(self, fits: Array, is_constrained: bool) -> list[Array]:
        """Points, each shaped like `fits`, from which a higher maximum may be reached. Rows that need none are NaN."""
        return []

    def suited_to(self, gradient: Callable[[Array], Array], fitted: Array) -> Model:
        """The same likelihood in the form that serves an interest with this gradient, near the estimate (p,)."""
        return self

    def irregular(self, fitted: Array) -> dict[int, RootstarError]:
        """Why likelihood theory does not apply, by row, at those of a batch of estimates where it does not."""
        return {}

    @property
    def tangent(self) -> Tangent | None:
        return None

    @property
    def sampling(self) -> Sampling | None:
        return None

    @property
    def lattice(self) -> Lattice | None:
        return None

    @property
    def exact(self) -> Exact | None:
        return None

    @property
    def prediction(self) -> Prediction | None:
        return None

    @property
    def extended(self) -> Model | None:
        """The same model without its `bounds`, if the likelihood continues past them."""
        return None

    def observations(self, design: Design | None, theta: Array) -> Observations | None:
        """The responses in their fitted laws at theta (p,), for the design that the model was built from."""
        return None


@dataclass(frozen=True)
class Tangent:
    """The tangent exponential model, on which r* and the modified profile likelihood rest."""

    canonical: Callable[[Array], Canonical]
    """Its canonical parameter phi, frozen at the given estimates, one row for each data set."""
    version: str
    """Whose r* that gives, for the notes of a result."""
    is_full_exponential: bool = False
    """If so, phi is theta itself, and every version of r* is the same."""


@dataclass(frozen=True)
class Sampling:
    """What the model knows of the data sets that were not seen."""

    simulate: Callable[[Array, int, np.random.Generator], Model]
    """The same model for so many new data sets, drawn at one point theta (p,)."""
    expected_information: Callable[[Array], Array]
    outcomes: Callable[[Array, int], tuple[Model, Array] | None] = lambda theta, most: None
    """Every possible data set with its probability at theta (p,), if there are at most so many distinct ones."""
    expected_loglik: Callable[[Array], tuple[Likelihood, Array]] | None = None
    """The mean log-likelihood of data drawn at or beside each estimate, and those points, at which it peaks.

    A model gives it if its observed information is an unsteady guide, as it is near a variance of 0.
    """
    rows: Callable[[Array], int] | None = None
    """About how many rows a data set drawn at theta (p,) holds, if that is not `nobs`."""


@dataclass(frozen=True)
class Lattice:
    """How events move the score, for counts and censored lifetimes."""

    events: Callable[[Array], tuple[Array, Array]]
    """At theta: each row's variance (m, n), and the step (n, p) or (m, n, p) that one event adds to the score."""
    half_steps: Callable[[Array], tuple[Model, Model] | None] = lambda direction: None
    """The data with the sufficient statistic of `direction @ theta` half a lattice step lower, and higher."""
    is_empty: Callable[[], Array] = lambda: np.zeros(1, bool)
    """For each data set, whether it has no event at all."""


@dataclass(frozen=True)
class Counts:
    """Independent binomial or Poisson counts."""

    events: Array
    """(data sets, rows)"""
    sizes: Array
    """The trials or the exposure of each row."""
    is_binomial: bool
    natural: Callable[[Array], tuple[Array, Array]]
    """At theta: each row's log odds or log rate (m, rows), and its gradient (rows, p) or (m, rows, p)."""
    given: Array | None = None
    """The stratum of each row, if the model is already conditional on the strata's totals."""


@dataclass(frozen=True)
class Strata:
    """A factor with many small levels, whose coefficients go away once the total of each level is given."""

    matrix: Array
    """From theta to the coordinates of the conditional model."""
    conditional: Callable[[], Model]
    given_totals: Callable[[], Model]
    """The whole model, with a simulator that keeps the totals."""


@dataclass(frozen=True)
class Exact:
    """Structure that allows an exact answer for some interests. Each part is None where the model lacks it."""

    pivot: Callable[[Array, Array, Array, Array], Array | None] | None = None
    """The normal score of a pivot for a linear constraint, from the estimates, the constrained fits, the gradient of
    the constraint, and r."""
    counts: Counts | None = None
    strata: Strata | None = None
    location_scale_df: int | None = None
    """If theta is the coefficients of a location and then log sigma, and the data move with them exactly: the number
    of exact responses, less the number of coefficients."""
    residual_df: int | None = None
    """Given in the normal linear model, where coefficients have Student's law and F is exact."""
    curve_df: int | None = None
    """For a nonlinear mean whose scale ends theta: the rows, less the other parameters."""
    normal_mean: int | None = None
    """For a normal response, how many coordinates of theta are its mean's. They come first, and the rest are its
    covariance's."""
    spread: slice | None = None
    """The coordinates of theta that model the spread of the responses, if it has a formula of its own."""
    pinned: Callable[[Array], Array] | None = None
    """For each estimate: 1 if the data pin the end of their support, where the information is infinite, falling to 0
    a little way off. A prior flat in theta then gives limits that hold."""


@dataclass(frozen=True)
class Baseline:
    """A hazard over time that the likelihood leaves out, one for each stratum."""

    curve: Callable[[Array, int], tuple[Array, Array, float]]
    """At theta (p,), in a stratum: the times of events, the log cumulative hazard by each where the mean predictor is
    0, and the last time at which a unit was at risk."""
    joined: Callable[[Array, Sequence[tuple[int, float]]], tuple[Model, Array]]
    """From the estimate (p,): the model with a parameter for the hazard up to each (stratum, time), and a start beside
    its estimate. It predicts survival at those times, in the stratum that a row gives as its predictor "stratum"."""


@dataclass(frozen=True)
class Prediction:
    """Features of the response in one row, in the named parameters. Each is None if it has no closed form."""

    mean: Callable[[Row], Node | None]
    quantile: Callable[[Row, float], Node | None] = lambda row, probability: None
    survival: Callable[[Row, float], Node | None] = lambda row, value: None
    unit: float = 1.0
    """The spread of the response on the scale of the linear predictor, or 1 if that scale has no units."""
    cdf: Callable[[Row, Mapping[str, Array], Array], Array] | None = None
    """P(response <= y) in one row, given natural values by name, and "trials". All broadcast. Random effects are 0."""
    variance: Callable[[Sequence[Array]], Node] | None = None
    """Of a new cluster or study about the mean predictor, given one row of each random term's matrix.

    With no `cdf` the response is normal, and this includes any residual variance."""
    categories: Mapping[Any, float] = field(default_factory=dict)
    """Those of an ordered response, each with what it counts as in `mean` and `survival`."""
    within: str | None = None
    """The factor of the design, if the likelihood is given the total of each of its levels."""
    distribution: Callable[[Any], Callable[[dict[str, Any]], Any]] | None = None
    """For a model with no design: from new rows, or None for its own, to their distribution as a function of p."""
    columns: Mapping[str, Array] = field(default_factory=dict)
    """The covariates that `distribution` takes, in the model's own rows."""
    baseline: Baseline | None = None


def sampling_of(model: Model) -> Sampling:
    if (sampling := model.sampling) is None:
        raise NotAvailableError(
            f"This model ({model.description}) lacks a simulator, so it has no expected information and no coverage "
            "study. A likelihood given to fit_likelihood has one with simulate=."
        )
    return sampling


def tangent_of(model: Model) -> Tangent:
    if (tangent := model.tangent) is None:
        raise NotAvailableError(
            f"This model ({model.description}) has neither a simulator nor enough independent units for Severini's r*, "
            "which needs 10, and 3 for each parameter. "
            'Ask for method="profile" or, with fit_likelihood, return one value for each unit or pass simulate=.'
        )
    return tangent


def is_full_exponential(model: Model) -> bool:
    return (tangent := model.tangent) is not None and tangent.is_full_exponential
