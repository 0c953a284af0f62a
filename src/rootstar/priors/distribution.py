"""A user's distribution for a parameter."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.numerics import Array
from rootstar.priors.traits import NORMAL, Traits


class Distribution:
    """A SciPy distribution, or anything else with a `logpdf`."""

    def __init__(self, source: Any) -> None:
        self.source, self.normal = source, _plain_normal(source)
        if self.normal is None and (not callable(getattr(source, "logpdf", None)) or hasattr(source, "freeze")):
            raise InputError(
                "A prior on a parameter must be a continuous SciPy distribution with its numbers filled in, such as "
                f"stats.norm(0, 1), not {source!r}."
            )

    def __call__(self, values: Array) -> Array:
        """The log density, up to a constant. SciPy's checks take ten times as long as a normal density does."""
        if self.normal is None:
            return np.asarray(self.source.logpdf(values), dtype=float)
        mean, sd = self.normal
        return np.square(values - mean if mean else values) * (-0.5 / sd / sd)

    @functools.cached_property
    def traits(self) -> Traits:
        source = self.source
        if self.normal is not None:
            return NORMAL if math.isfinite(self.normal[1]) else NORMAL._replace(is_proper=False)
        support = source.support() if hasattr(source, "support") else NORMAL.support
        if np.isnan(support[1]).any():
            raise InputError(f"The prior {self} has an impossible number, such as a scale that is not positive.")
        if _family(source) == "norm" or getattr(source, "is_normal", False):
            return NORMAL._replace(support=support)
        centre = source.median() if hasattr(source, "median") else float(np.all(support[0] == 0))
        is_proper = hasattr(source, "cdf") or hasattr(source, "rvs") or getattr(source, "is_proper", False)
        return Traits(is_proper=is_proper, is_opaque=False, is_separable=True, support=support, centre=centre)

    def __str__(self) -> str:
        if not hasattr(self.source, "args"):
            return str(self.source) if type(self.source).__str__ is not object.__str__ else type(self.source).__name__
        given = [*map(_shown, self.source.args), *(f"{key}={_shown(v)}" for key, v in self.source.kwds.items())]
        return f"{self.source.dist.name}({', '.join(given)})"


def _family(source: Any) -> str | None:
    return getattr(getattr(source, "dist", None), "name", None)


def _plain_normal(source: Any) -> tuple[float, float] | None:
    """The mean and standard deviation, if it is one normal distribution with valid numbers."""
    if _family(source) != "norm":
        return None
    given = dict(zip(("loc", "scale"), source.args), **source.kwds)
    mean, sd = given.get("loc", 0), given.get("scale", 1)
    is_plain = isinstance(mean, int | float) and isinstance(sd, int | float) and math.isfinite(mean) and sd > 0
    return (mean, sd) if is_plain else None


def _shown(value: Any) -> str:
    return "..." if np.ndim(value) else f"{value:.4g}"
