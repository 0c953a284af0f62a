"""Whether some numbers lie on a lattice."""

from fractions import Fraction

import numpy as np

from rootstar.numerics import Array


def spacing(gaps: Array, most: int, tolerance: float = 1e-6) -> float | None:
    """The largest step of which every gap is a multiple, if the widest, which is not 0, is at most `most` steps."""
    widest, count = np.abs(gaps).max(), 1
    while count <= most:
        multiples = np.abs(gaps) * count / widest
        errors = np.abs(multiples - np.rint(multiples))
        if errors.max() < tolerance:
            return float(widest / count)
        finer = Fraction(multiples[errors.argmax()]).limit_denominator(most).denominator
        count *= finer if finer > 1 else most + 1
    return None
