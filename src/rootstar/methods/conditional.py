"""An interest in a model with many small strata, moved to the likelihood given their totals.

The strata's own coefficients are never well estimated, so no expansion in them holds. Their totals are sufficient
for them, and conditioning removes them exactly.
"""

import dataclasses

import numpy as np

from rootstar.interest.base import Interest, Linear, Ratio, Smooth
from rootstar.model.base import Strata
from rootstar.numerics import Array
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile


def strata_beside(profile: Profile) -> Strata | None:
    """The model's strata, if the interest does not depend on their coefficients."""
    interest = profile.interest
    if (strata := profile.exact.strata) is None:
        return None
    generic = profile.model.start()[:1] + np.random.default_rng(0).normal(0, 0.01, strata.matrix.shape[1])
    gradients = np.vstack([part(generic, 1)[1] for part in _parts(interest).values()])
    rest = gradients - gradients @ np.linalg.pinv(strata.matrix) @ strata.matrix
    return strata if np.abs(rest).max() < 1e-7 * np.abs(gradients).max() else None


def given_strata(profile: Profile) -> Profile | None:
    if (strata := strata_beside(profile)) is None:
        return None
    inverse = np.linalg.pinv(strata.matrix)
    parts = {name: _moved(part, inverse) for name, part in _parts(profile.interest).items()}
    return Profile(estimate(strata.conditional()), dataclasses.replace(profile.interest, **parts))  # type: ignore[arg-type]


def _parts(interest: Interest) -> dict[str, Smooth]:
    return {"top": interest.top, "bottom": interest.bottom} if isinstance(interest, Ratio) else {"top": interest.top}


def _moved(part: Smooth, matrix: Array) -> Smooth:
    if isinstance(part, Linear):
        return Linear(part.weights @ matrix, part.shift)

    def moved(theta: Array, order: int) -> tuple[Array, Array, Array | None]:
        value, gradient, hessian = part(theta @ matrix.T, order)
        return value, gradient @ matrix, None if hessian is None else matrix.T @ hessian @ matrix

    return moved
