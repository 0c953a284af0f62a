"""Numerical tools that know nothing of statistics."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@functools.cache
def keep_temporaries() -> None:
    """Call it before any fit.

    Freeing one large untouched block stops glibc from returning every temporary array to the system. Faulting those
    pages back in would otherwise take a third of the time.
    """
    np.empty(30 * 2**20, np.uint8)


def quietly() -> np.errstate:
    """Trial points may overflow or leave a domain. The solver reads that from the values, so warnings are noise."""
    return np.errstate(all="ignore")
