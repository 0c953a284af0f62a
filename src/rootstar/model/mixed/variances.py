"""What every mixed model does with its variances: name them, hold them at 0 or above, and look for a second mode."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from rootstar.model.parameters import WORKING, Parameters
from rootstar.numerics import Array
from rootstar.numerics.expression import Node


def from_variance(unit: float) -> Node:
    """A standard deviation whose working value is its square, so that derivatives are regular at 0."""
    return WORKING.apply("sqrt") * float(np.sqrt(unit))


def with_parameters(parameters: Parameters, added: Mapping[str, Node]) -> Parameters:
    """Each new parameter is one more entry of theta. It steps aside for a column of the same name, as random_tau."""
    named = {f"random_{name}" if name in parameters.names else name: node for name, node in added.items()}
    count = len(named)
    basis = np.pad(parameters.basis, (0, count))
    basis[len(basis) - count :, basis.shape[1] - count :] = np.eye(count)
    return dataclasses.replace(
        parameters,
        names=(*parameters.names, *named),
        basis=basis,
        origin=np.pad(parameters.origin, (0, count)),
        transforms={**parameters.transforms, **{name: node for name, node in named.items() if node != WORKING}},
        aliases=None if parameters.aliases is None else np.pad(parameters.aliases, ((0, count), (0, 0))),
    )


def across_zero(fitted: Array, indices: Sequence[int], inside: float) -> list[Array]:
    """For each variance, a start at 0 where its estimate is positive, and at `inside` where it is 0."""
    starts = [fitted.copy() for _ in indices]
    for start, index in zip(starts, indices):
        start[:, index] = np.where(fitted[:, index] > 0, 0, inside)
    return starts
