"""Quantile residuals (Dunn and Smyth, 1996), and envelopes for plots of them."""

from collections.abc import Callable, Sequence

import numpy as np

from rootstar.checks.pvalues import RANKING, simulated, usual_replicates
from rootstar.model.observations import Observations
from rootstar.numerics import Array


def quantile_residuals(observations: Observations, seed: int) -> Array:
    """One for each unit. A count or a censored value is put at a random point of its own probability."""
    shares = np.random.default_rng([seed, 1]).random(len(observations.owners))
    return observations.fitted.take(observations.owners).scores(shares)[0]


def envelopes(observations: Observations, seed: int, summaries: Sequence[Callable[[Array], Array]]) -> list[Array]:
    """For each summary of the residuals, its 2.5%, 50% and 97.5% points when the model holds.

    With too many units to fit them again, fitting matters little, and independent normal values stand in.
    """
    rng, units = np.random.default_rng([seed, 2]), len(observations.owners)
    if usual_replicates(observations) < RANKING:
        runs = (rng.standard_normal((1, units)) for _ in range(RANKING))
    else:
        runs = (placed.scores(rng.random(placed.mass.shape)) for placed in simulated(observations, RANKING, seed))
    tables = zip(*([summary(run) for summary in summaries] for run in runs))
    return [np.nanquantile(np.vstack(table), [0.025, 0.5, 0.975], axis=0) for table in tables]
