"""Numerical tools that know nothing of statistics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Freeing one large untouched block stops glibc from returning every temporary array to the system. Faulting those
# pages back in would otherwise take a third of the time of a wide batch.
np.empty(30 * 2**20, np.uint8)


def quietly() -> np.errstate:
    """Trial points may overflow or leave a domain. The solver reads that from the values, so warnings are noise."""
    return np.errstate(all="ignore")
