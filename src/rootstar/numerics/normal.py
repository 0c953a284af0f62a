"""Scalar normal tail areas that need no import of SciPy in everyday use."""

import math
from statistics import NormalDist

from rootstar.numerics import special

quantile = NormalDist().inv_cdf


def log_cdf(score: float) -> float:
    area = math.erfc(-score / math.sqrt(2)) / 2
    return math.log(area) if 1e-300 < area < 0.999 else float(special.log_ndtr(score))
