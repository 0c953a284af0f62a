"""Where a batch of conditions stop holding."""

from collections.abc import Callable

import numpy as np

from rootstar.numerics import Array


def bisect(holds: Callable[[Array], Array], inside: Array, outside: Array, width: Array | float) -> tuple[Array, Array]:
    """Points within `width` of each other, the first where the condition holds and the second where it does not."""
    while (np.abs(outside - inside) > width).any():
        middle = (inside + outside) / 2
        is_inside = holds(middle)
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return inside, outside
