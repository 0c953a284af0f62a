"""phi for a life test that stopped at a set number of failures, among rows that have covariates.

The stop moves with the data when every time is shifted or stretched alike, as a pivot does. A slope moves the rows
apart, past a stop that they all share, and to it the stop is as good as a set time.
"""

import numpy as np

from rootstar.model.base import Canonical
from rootstar.models.families.base import Matrix
from rootstar.models.regression.local import Local
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, times


def stopped_canonical(pivotal: Canonical, timed: Canonical, anchor: Local, expected: Matrix) -> Canonical:
    """`pivotal` along the shift and the stretch, and `timed` in the directions that are orthogonal to them."""
    location = anchor.values[0]
    shift, stretch = [row[0] + 0 * location for row in expected], [row[0] * location + row[-1] for row in expected]
    ways = np.stack([anchor.gradient(way) for way in (shift, stretch)[: len(expected)]], axis=2)
    duals = (positive_inverse(anchor.information(expected)) @ ways).mT
    projection = ways @ positive_inverse(duals @ ways) @ duals

    def canonical(theta: Array) -> tuple[Array, Array]:
        (moving, moving_jacobian), (phi, jacobian) = pivotal(theta), timed(theta)
        return phi + times(projection, moving - phi), jacobian + projection @ (moving_jacobian - jacobian)

    return canonical
