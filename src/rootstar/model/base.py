"""What the engine asks of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn, Self

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import Node

# From theta (m, p) to phi (m, p) and its Jacobian (m, p, p). Either may have one row that serves for all.
Canonical = Callable[[Array], tuple[Array, Array]]


class Objective(ABC):
    """A function for the solver to maximise, for each of a batch of data sets.

    `theta` is always shaped (m, p). Row i belongs to data set i, or every row to the only one. A point outside the
    domain gives -inf or NaN, never an exception.
    """

    bounds: tuple[Array, Array] | None = None
    """Limits on theta that an optimum may lie on, as a variance may on 0."""
    concave = False
    """Whether the global maximum is the only stationary point, so that any start will do."""
    cost = 1e-5
    """Roughly the seconds that `derivatives` takes for each row. Cheap models are evaluated in wider batches."""
    tolerance = 1e-6
    """The distance from an optimum, in standard errors, that counts as none."""
    vanishing_gain = 1e-10
    """Towards an infinite estimate the gain falls by a steady factor while the steps stay long. Stop at this gain."""
    noise = 2e-16
    """The relative rounding error of the function."""

    @abstractmethod
    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood (m,), the score (m, p) and the observed information (m, p, p), as new arrays."""

    @abstractmethod
    def loglik(self, theta: Array) -> Array:
        """The log-likelihood alone, less any term that is free of theta."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """The same for some of the data sets, repeats allowed. A batch of one returns itself."""

    def inequalities(self, theta: Array) -> Array | None:
        """How far theta is inside each wall (m, walls) that `bounds` cannot express, as where a probability is 1."""
        return None

    def with_barrier(self, trace: float) -> Objective | None:
        """The same with its walls felt from about `trace` away. None if there are no walls."""
        return None

    def margin(self, theta: Array) -> Array | None:
        """How far theta is inside the nearest wall."""
        inequalities = self.inequalities(theta)
        return None if inequalities is None else inequalities.min(1)


class Model(Objective):
    """An immutable, picklable likelihood. Only the abstract methods are required; the others add features."""

    parameters: Parameters
    nobs: int
    description: str
    phi_version: str
    """Whose r* this model's `canonical` gives, for the notes of a result."""
    is_full_exponential = False
    """If so, phi is the canonical parameter, and every version of r* is the same."""
    discrete = False
    kinked = False
    """Whether the information jumps as theta moves, as it does for Huber's errors."""

    @property
    def rugged(self) -> bool:
        """Whether a small sample's profile may be so uneven that r* has to be checked along it."""
        return not self.concave

    @abstractmethod
    def start(self) -> Array:
        """A finite point with a finite likelihood for each data set."""

    @abstractmethod
    def canonical(self, fitted: Array) -> Canonical:
        """The local canonical parameter phi, frozen at the estimates `fitted`, one row for each data set."""

    @abstractmethod
    def unit_logliks(self, theta: Array) -> Array:
        """The log-likelihood of each independent unit, (m, units): 0 for a discrete outcome that is certain."""

    def loglik(self, theta: Array) -> Array:
        return self.unit_logliks(theta).sum(1)

    def loglik_constant(self) -> float:
        """What `loglik` leaves out, for the first data set."""
        return 0.0

    def other_starts(self, fitted: Array) -> list[Array]:
        """Points, each shaped like `fitted`, from which to look for further modes."""
        return []

    def escapes(self, theta: Array) -> list[Array]:
        """Starts, each shaped like theta, for fits that may be trapped there. The other rows are NaN."""
        return []

    def check(self, fitted: Array) -> None:
        """Raise if the estimate (p,) shows that likelihood theory does not apply."""
        return

    def simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        """The same model for `size` new data sets, drawn at one point theta (p,)."""
        self._lacks("a simulator", "Pass simulate= to fit_likelihood, or use fit_distribution.")

    def outcomes(self, theta: Array, most: int) -> tuple[Self, Array] | None:
        """Every possible data set with its probability at theta (p,), if there are at most `most` distinct ones."""
        return None

    def expected_information(self, theta: Array) -> Array:
        self._lacks("an expected information", "Pass simulate= to fit_likelihood, or use fit_distribution.")

    def exact_score(self, fitted: Array, constrained: Array, gradient: Array, root: Array) -> Array | None:
        """The normal score of an exact pivot for a linear constraint with gradient `gradient`, if there is one."""
        return None

    def extended(self) -> Model | None:
        """The same model without its `bounds`, if the likelihood continues past them."""
        return None

    def lattice(self, theta: Array) -> tuple[Array, Array] | None:
        """For counts: each row's variance (m, n), and the step (n, p) or (m, n, p) that one event adds to the score."""
        return None

    def half_steps(self, direction: Array) -> tuple[Model, Model] | None:
        """The data with the sufficient statistic of `direction @ theta` half a lattice step lower, and higher."""
        return None

    def mean_of(self, predictor: Node) -> Node:
        """The mean response in terms of the named parameters, where the predictor is as given."""
        self._lacks("a mean that rootstar knows", "Write the interest as an expression or a function.")

    def quantile_of(self, predictor: Node, probability: float) -> Node:
        self._lacks("quantiles in closed form", "Write the interest as an expression or a function.")

    def survival_of(self, predictor: Node, value: float) -> Node:
        self._lacks("survival probabilities in closed form", "Write the interest as an expression or a function.")

    def _lacks(self, what: str, advice: str) -> NoReturn:
        raise NotAvailableError(f"This model ({self.description}) lacks {what}. {advice}")
