"""Fresh points among the draws, with the stored log-likelihood interpolated at each: an importance sample."""

from typing import NamedTuple

import numpy as np

from rootstar.draws.estimate.coordinates import unbounding_maps
from rootstar.draws.estimate.surface import Smoother, tuned
from rootstar.numerics import Array, special
from rootstar.numerics.batching import chunks

_DF = 6


class FreshPoints(NamedTuple):
    columns: Array
    """The parameters, (points, p). None lies outside the range of the draws."""
    log_weights: Array
    """Under a flat prior, for each of two interpolations that share no draw, (2, points)."""


def fresh_points(columns: Array, loglik: Array, knots: int, count: int) -> FreshPoints:
    """About `count` points from a t distribution, by interpolations through about `knots` draws each."""
    from scipy.stats import qmc

    distinct = np.sort(np.unique(columns @ (1 / columns.std(0)), return_index=True)[1])
    columns, loglik, size = columns[distinct], loglik[distinct] - loglik.max(), columns.shape[1]
    maps = unbounding_maps(columns, np.ones((len(columns), 1)))
    line = np.column_stack([each.to_line(values) for each, values in zip(maps, columns.T)])
    centre, root = line.mean(0), np.linalg.qr(line - line.mean(0), "r") / np.sqrt(len(line))
    points = np.linalg.solve(root.T, (line - centre).T).T

    uniform = qmc.Sobol(size + 1, rng=0).random(count) + 2.0**-31
    fresh = special.ndtri(uniform[:, :-1]) * np.sqrt(_DF / special.chdtri(_DF, uniform[:, -1:]))
    moved = centre + fresh @ root
    is_inside = ((moved >= line.min(0)) & (moved <= line.max(0))).all(1)
    fresh, parts = fresh[is_inside], [each.from_line(values) for each, values in zip(maps, moved[is_inside].T)]
    log_weights = sum(np.log(part[1]) for part in parts) + (_DF + size) / 2 * np.log1p((fresh**2).sum(1) / _DF)

    # Outlying draws are the scarce ones, so they are all kept.
    knots = min(max(knots, (size + 1) * (size + 2)), len(points) // 2)
    ranked = np.argsort(-(points**2).sum(1))
    chosen = np.append(
        ranked[: knots // 2], ranked[np.linspace(knots // 2, len(ranked) - 1, 2 * knots - knots // 2).astype(int)]
    )
    tuning, logliks = tuned(points[chosen], loglik[chosen]), []
    for half in (chosen[::2], chosen[1::2]):
        smoother = Smoother(points[half], tuning)
        surface = smoother.coefficients(loglik[half])
        logliks.append(np.concatenate([smoother.values(fresh[run], surface) for run in chunks(len(fresh), len(half))]))
    return FreshPoints(np.column_stack([part[0] for part in parts]), np.array(logliks) + log_weights)
