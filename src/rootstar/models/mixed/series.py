"""One AR(1) series. It is a Markov chain: its density is that of each neighbouring pair, over that of each inner point.

A pair's sum and difference are independent, with variances sigma**2 * (1 +- rho**lag). Those are written so that they
keep their digits as rho nears 1 or -1, which is where the limits of a persistent series lie.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from rootstar.models.mixed.blocks import Blocks
from rootstar.models.mixed.covariance import gap_key
from rootstar.models.mixed.gaussian import Gaussian
from rootstar.numerics import Array


def _contrasts(values: Array) -> Array:
    """Sums of neighbours, their differences, and the inner points, along the first axis."""
    earlier, later = values[:-1] / np.sqrt(2), values[1:] / np.sqrt(2)
    return np.concatenate([earlier + later, earlier - later, values[1:-1]])


def chain_blocks(response: Array, design: Array, lags: Array) -> Blocks:
    """`lags` are the steps from each row to the next."""
    signs = np.repeat([1.0, -1.0, 0.0], [len(lags), len(lags), len(lags) - 1])
    lags = np.resize(lags, len(signs))
    matrices = {"at one": 1 + signs, "at minus one": 1 + signs * (-1.0) ** lags}
    matrices |= {gap_key(lag): signs * (lags == lag) for lag in np.unique(lags[lags > 1])}
    return Blocks(
        _contrasts(response)[None, :, None],
        _contrasts(design)[:, None],
        {name: values[:, None, None] for name, values in matrices.items()},
        np.where(signs == 0, -1.0, 1.0),
        np.zeros(len(signs), int),
    )


class Series(Gaussian):
    def _simulate(self, theta: Array, size: int, rng: np.random.Generator) -> Self:
        (chain,) = self.stacks
        variances = self.covariance.value(chain.working(theta[None]), chain.matrices).ravel()
        sums, differences = variances[: 2 * self.nobs - 2].reshape(2, -1)
        errors = rng.standard_normal((self.nobs, size)) * np.sqrt(variances[-1])
        errors[1:] *= (np.sqrt(sums * differences) / variances[-1])[:, None]
        for step, carried in enumerate((sums - differences) / (sums + differences)):
            errors[step + 1] += carried * errors[step]
        return self._with_stacks([replace(chain, response=chain.mean(theta[None]) + _contrasts(errors).T[..., None])])
