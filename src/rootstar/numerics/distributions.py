"""SciPy's frozen and new-style distributions, behind one set of names."""

from typing import Any

import numpy as np

_NEW_STYLE = {"ppf": "icdf", "sf": "ccdf", "isf": "iccdf"}


def call(distribution: Any, method: str, *arguments: Any) -> Any:
    """A method of a frozen distribution, or its counterpart in a new-style one."""
    return getattr(distribution, method if hasattr(distribution, method) else _NEW_STYLE[method])(*arguments)


def log_odds(distribution: Any, y: Any) -> Any:
    """The cdf, on a scale that keeps its digits in both tails."""
    odds = np.log(distribution.cdf(y)) - np.log(call(distribution, "sf", y))
    if np.isinf(odds).any():
        return distribution.logcdf(y) - getattr(distribution, "logsf" if hasattr(distribution, "sf") else "logccdf")(y)
    return odds


def is_distribution(candidate: Any) -> bool:
    return hasattr(candidate, "dist") or hasattr(candidate, "icdf")


def is_discrete(distribution: Any) -> bool:
    if hasattr(distribution, "dist"):
        return hasattr(distribution.dist, "logpmf")
    # SciPy does not export the class, and calling pmf on a transformed distribution recurses without end.
    return any(kind.__name__ == "DiscreteDistribution" for kind in type(distribution).__mro__)
