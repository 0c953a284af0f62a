"""A user's distribution for a parameter."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.numerics import Array
from rootstar.numerics.batching import Portable
from rootstar.priors.libraries import as_scipy
from rootstar.priors.traits import NORMAL, Traits

_DRAWS = 1000


class Distribution:
    """A SciPy, NumPyro or PyMC distribution, or anything else with a `logpdf`."""

    def __init__(self, source: Any) -> None:
        self.normal = _plain_normal(source) or _plain_normal(source := as_scipy(source))
        self.source = source
        if self.normal is not None and math.isfinite(self.normal[1]):
            self.traits = NORMAL
        if self.normal is None and (not callable(getattr(source, "logpdf", None)) or hasattr(source, "freeze")):
            raise InputError(
                "A prior on a parameter must be a continuous SciPy, NumPyro or PyMC distribution with its numbers "
                f"filled in, such as stats.norm(0, 1), not {source!r}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """SciPy's transformed distributions hold lambdas."""
        return operator.call, (Portable(functools.partial(Distribution, self.source)),)

    def __call__(self, values: Array) -> Array:
        """The log density, up to a constant. SciPy's checks take ten times as long as a normal density does."""
        if self.normal is None:
            return np.asarray(self.source.logpdf(values), dtype=float)
        mean, sd = self.normal
        logs = np.square(values - mean if mean else values)
        logs *= -0.5 / sd / sd
        return logs

    @functools.cached_property
    def traits(self) -> Traits:
        source = self.source
        if self.normal is not None:
            return NORMAL._replace(is_proper=False)
        support = source.support() if hasattr(source, "support") else NORMAL.support
        if np.isnan(support[1]).any():
            raise InputError(f"The prior {self} has an impossible number, such as a scale that is not positive.")
        if _family(source) == "norm" or getattr(source, "is_normal", False):
            return NORMAL._replace(support=support)
        traits = Traits(is_opaque=False, is_separable=not getattr(source, "is_joint", False), support=support)
        if _family(source):
            return traits._replace(is_proper=True, centre=source.median())
        if (sample := self._sample()) is None:
            traits = traits._replace(is_proper=hasattr(source, "cdf") or getattr(source, "is_proper", False))
            if hasattr(source, "median"):
                return traits._replace(centre=source.median())
            return traits._replace(centre=(centre := float(np.all(support[0] == 0))), peaks=(centre,))
        draws, logs = sample
        if np.isposinf(logs).all():
            raise InputError(f"A prior on a parameter must be continuous, unlike {self}.")
        peaks = self._peaks(np.unique(draws)) if draws.ndim == 1 else ()
        is_separable = traits.is_separable and logs.shape == draws.shape
        return traits._replace(is_proper=True, is_separable=is_separable, centre=np.median(draws, 0), peaks=peaks)

    def _sample(self) -> tuple[Array, Array] | None:
        """Draws and their log densities. None if it has no sampler like SciPy's, as an improper one has not."""
        source, rng = self.source, np.random.default_rng(0)
        with contextlib.suppress(AttributeError, NotImplementedError, TypeError, ValueError):
            draws = (
                source.rvs(size=_DRAWS, random_state=0) if hasattr(source, "rvs") else source.sample(_DRAWS, rng=rng)
            )
            return draws, self(draws)
        return None

    def _peaks(self, draws: Array) -> tuple[float, ...]:
        """Every part of a mixture has draws, and a point between each two shows the valleys."""
        points = np.union1d(draws, (draws[1:] + draws[:-1]) / 2)
        logs = np.pad(self(points), 1, constant_values=-np.inf)
        return tuple(points[(logs[1:-1] > logs[:-2] + 1e-12) & (logs[1:-1] > logs[2:] - 1e-12)].tolist())

    def __str__(self) -> str:
        if not hasattr(self.source, "args"):
            has_text = type(self.source).__str__ is not object.__str__
            return " ".join(str(self.source).split()) if has_text else type(self.source).__name__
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
