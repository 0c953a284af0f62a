"""What a likelihood can tell the solver about its long curved ridges and its plateaus, as a fitted curve has."""

import numpy as np

from rootstar.numerics import Array

_FAR = 10.0


class Ridged:
    spare_starts: Array | None = None
    """Varied points (k, p) from which to try again when a fit ends on a plateau. NaN stands for the usual start."""


def spares_of(objective: object) -> Array | None:
    return objective.spare_starts if isinstance(objective, Ridged) else None


def relative_scales(theta: Array) -> Array:
    """A large step in each coordinate: 1, or a share of the distance that it has run."""
    return np.fmax(np.abs(theta) / _FAR, 1)
