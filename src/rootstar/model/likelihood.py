"""All that the solver sees of a function to maximise."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from rootstar.numerics import Array

Bounds = tuple[Array, Array] | None


@dataclass(frozen=True)
class Numerics:
    cost: float = 1e-5
    """Roughly the seconds that `derivatives` takes for each row. Cheap models are evaluated in wider batches."""
    tolerance: float = 1e-6
    """The distance from an optimum, in standard errors, that counts as none."""
    vanishing_gain: float = 1e-10
    """Towards an infinite estimate the gain falls by a steady factor while the steps stay long. Stop at this gain."""
    noise: float = 2e-16
    """The relative rounding error of the function."""
    slack: float = 0.0
    """How far a step may fall and still be taken, where the derivatives are wide differences."""
    last_step: float = math.inf
    """In theta: the longest that may be taken without another evaluation."""
    is_concave: bool = False
    """Whether the global maximum is the only stationary point, so that any start will do."""
    is_smooth: bool = True
    """False if the information jumps as theta moves, as it does for Huber's errors."""
    is_steady: bool = False
    """Whether the information depends little on the responses, so that r* is smooth along a linear interest."""
    is_rugged: bool = False
    """Whether a small sample's profile may be uneven, or lead to a higher mode."""


@dataclass(frozen=True)
class Inequalities:
    """Limits on theta that `bounds` cannot express, such as that no fitted probability exceeds 1."""

    margin: Callable[[Array], Array]
    """How far each row of theta is inside the nearest."""
    with_barrier: Callable[[float], Likelihood]
    """The same likelihood, repelled by each from about this far away."""


class Likelihood(ABC):
    """A function to maximise, for each of a batch of data sets.

    `theta` is always shaped (m, p). Row i belongs to data set i, or every row to the only one. A point outside the
    domain gives -inf or NaN, never an exception.
    """

    numerics = Numerics()
    bounds: Bounds = None
    """Limits on theta that an optimum may lie on, as a variance may on 0."""
    linear: Array | None = None
    """Marks the coordinates in which a curve is linear. Solving for them after each step straightens its ridges."""

    @property
    def inequalities(self) -> Inequalities | None:
        return None

    @abstractmethod
    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood (m,), the score (m, p) and the observed information (m, p, p), as new arrays."""

    @abstractmethod
    def loglik(self, theta: Array) -> Array:
        """The log-likelihood alone, less any term that is free of theta."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """The same for some of the data sets, repeats allowed. A batch of one returns itself."""


def margin_of(likelihood: Likelihood, theta: Array) -> Array | None:
    inequalities = likelihood.inequalities
    return None if inequalities is None else inequalities.margin(theta)
