"""Several interests held at once, as the hypothesis of a joint test."""

from dataclasses import dataclass

import numpy as np

from rootstar.interest.base import Interest
from rootstar.numerics import Array


@dataclass(frozen=True, eq=False)
class Joint:
    """Its positions are shaped (m, k)."""

    interests: tuple[Interest, ...]

    @property
    def is_flat(self) -> bool:
        return all(interest.is_flat for interest in self.interests)

    def equations(self, theta: Array, positions: Array, order: int) -> tuple[Array, Array, Array | None]:
        parts = [interest.constraint(theta, own, order) for interest, own in zip(self.interests, positions.T)]
        values, gradients, hessians = zip(*parts)
        stacked = np.stack(np.broadcast_arrays(*values), 1), np.stack(np.broadcast_arrays(*gradients), 1)
        if all(hessian is None for hessian in hessians):
            return *stacked, None
        flat = np.zeros((1, theta.shape[1], theta.shape[1]))
        return *stacked, np.stack(np.broadcast_arrays(*(flat if part is None else part for part in hessians)), 1)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That each interest stands at its position. The constraints are independent, so each is a degree of freedom."""

    name: str
    joint: Joint
    positions: Array
    maintained: tuple[Array, Array] | None = None
    """If the alternative is only the part `shift + matrix @ theta` of the model, that matrix and shift."""
    notes: tuple[str, ...] = ()

    @property
    def df(self) -> int:
        return len(self.positions)

    @property
    def is_on_boundary(self) -> bool:
        """Whether it holds some interest at an end of its range, as it does a variance at 0."""
        return any(at in (part.low, part.high) for part, at in zip(self.joint.interests, self.positions))

    def equations(self, theta: Array) -> tuple[Array, Array]:
        """How far each row of theta is from meeting each constraint, and their gradients."""
        return self.joint.equations(theta, np.tile(self.positions, (len(theta), 1)), 1)[:2]
