"""Rescaling, climbing and restarting, for a model whose good coordinates are known only near its maximum."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rootstar.numerics import Array

# A rise smaller than this cannot change a limit, so it is no reason to start again.
_LEAST_RISE = 1e-3


class Ascent(NamedTuple):
    """One climb. Its ends are in coordinates that do not change from one climb to the next."""

    start: Array
    end: Array
    loglik: float
    converged: bool
    state: Any = None
    """Whatever the model needs to go on from there."""


def ascents(first: list[Ascent], again: Callable[[Ascent], Ascent | None], most: int) -> list[Ascent]:
    """All the climbs, going on from the highest until `again` has no new start or scale, or they stop helping."""
    climbs = list(first)
    for _ in range(most):
        highest = max(climb.loglik for climb in climbs)
        best = next((climb for climb in reversed(climbs) if climb.loglik > highest - _LEAST_RISE), climbs[-1])
        if (climb := again(best)) is None:
            break
        climbs.append(climb)
        # A climb that ends where the last did may still have mended the scale.
        if not climb.loglik > highest + (-_LEAST_RISE if climb.converged else _LEAST_RISE):
            break
    return climbs
