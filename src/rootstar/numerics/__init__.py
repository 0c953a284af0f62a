"""Numerical tools that know nothing of statistics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def quietly() -> np.errstate:
    """Trial points may overflow or leave a domain. The solver reads that from the values, so warnings are noise."""
    return np.errstate(all="ignore")
