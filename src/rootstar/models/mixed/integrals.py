"""Each cluster's likelihood with its random intercept integrated out, and its derivatives.

The counts are binomial or Poisson. Here theta holds the coefficients, and last the variance in units of `unit`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rootstar.models.families.base import Family
from rootstar.models.mixed.clusters import Clusters
from rootstar.models.mixed.quadrature import Placement, place
from rootstar.numerics import Array

_SEARCH_CELLS = 2**14
_NODE_CELLS = 2**16
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class _Posterior(NamedTuple):
    """The distribution of z given each cluster's counts, for some rows of theta."""

    rows: Array | slice
    sd: Array
    logliks: Array
    nodes: Array
    weights: Array
    terms: Iterator[Any]
    """The family's derivatives at the nodes, (width, rows, clusters, nodes), computed when asked for."""


@dataclass(frozen=True, eq=False)
class Integrals:
    family: Family
    unit: float
    roughness: float
    least: float
    """Derivatives in the variance are 0/0 at 0. They are taken at this theta, which is too small to matter."""

    def logliks(self, clusters: Clusters, theta: Array) -> Array:
        """(m, clusters)"""
        logliks = np.full((len(theta), len(clusters)), np.nan)
        for posterior in self._posteriors(clusters, theta, 0):
            logliks[posterior.rows] = posterior.logliks
        return logliks

    def scores(self, clusters: Clusters, theta: Array) -> tuple[Array, Array]:
        """The log-likelihood and the score of each cluster."""
        return self.derivatives(clusters, theta, None)[:2]

    def derivatives(self, clusters: Clusters, theta: Array, repeats: Array | None) -> tuple[Array, Array, Array]:
        """As `scores`, with the observed information of `repeats` copies of each cluster."""
        count, size = theta.shape
        logliks, scores = np.full((count, len(clusters)), np.nan), np.full((count, len(clusters), size), np.nan)
        information = np.zeros((count, size, size))
        for posterior in self._posteriors(clusters, theta, self.least):
            rows = posterior.rows
            logliks[rows] = posterior.logliks
            if repeats is None:
                scores[rows] = _mean_scores(clusters, posterior)
            else:
                scores[rows], information[rows] = _with_information(clusters, posterior, repeats)
        # So far the last coordinate is the standard deviation.
        lifted = np.maximum(theta[:, -1], self.least)
        rate = np.sqrt(self.unit / lifted)[:, None] / 2
        scores[..., -1] *= rate
        if repeats is not None:
            information[:, -1] *= rate
            information[:, :, -1] *= rate
            information[:, -1, -1] += scores[..., -1] @ repeats / (2 * lifted)
        return logliks - scores[..., -1] * (lifted - theta[:, -1])[:, None], scores, information

    def _posteriors(self, clusters: Clusters, theta: Array, least: float) -> Iterator[_Posterior]:
        """In runs of rows that fit the cache and need about as many nodes. Rows outside the domain are left out."""
        valid = np.flatnonzero(np.isfinite(theta.sum(1)) & (theta[:, -1] >= 0))
        length = max(1, _SEARCH_CELLS // clusters.present.size)
        if len(valid) > length:
            valid = valid[np.argsort(theta[valid, -1])]
        for first in range(0, len(valid), length):
            rows = valid[first : first + length]
            part, points = clusters.take(rows), theta[rows]
            sd = np.sqrt(self.unit * np.maximum(points[:, -1:], least))
            integrand = _Integrand(self.family, part, part.location(points[:, :-1]), sd)
            placement = place(integrand, sd, integrand.near_mode(), self.roughness)
            run = max(1, _NODE_CELLS // (clusters.present.size * len(placement.rule(slice(None))[0])))
            for begin in range(0, len(rows), run):
                some = slice(begin, begin + run)
                yield _Posterior(rows[some], sd[some], *integrand.summed(some, placement, is_alone=not least))


@dataclass
class _Integrand:
    family: Family
    clusters: Clusters
    location: Array
    sd: Array

    def __call__(self, z: Array) -> tuple[Array, Array, Array]:
        shifted = self.location + (self.sd * z)[..., None, :, :]
        loglik, first, second = self.family.terms(self.clusters.response, [shifted])
        total = self.clusters.total
        return total(loglik) - z * z / 2, self.sd * total(first[0]) - z, self.sd**2 * total(second[0][0]) + 1

    def near_mode(self) -> Array:
        """The mode if each row's log-likelihood were a parabola about the location that its own count suggests."""
        response, total = self.clusters.response, self.clusters.total
        rough = self.family.rough_location(response)
        _, (slope,), ((weight,),) = self.family.terms(response, [rough])
        pull = total(slope + weight * (rough - self.location))
        return self.sd * pull / (1 + self.sd**2 * total(weight))

    def summed(self, rows: slice, placement: Placement, is_alone: bool) -> tuple[Array, Array, Array, Iterator[Any]]:
        """`is_alone` if no derivatives will be asked for."""
        (standard, log_weights), width = placement.rule(rows), placement.width[rows]
        nodes = placement.centre[rows, :, None] + width[..., None] * standard
        clusters, location, effects = self.clusters.take(rows), self.location[:, rows], self.sd[rows, :, None] * nodes
        terms: Iterator[Any] = iter(())
        is_binary = is_alone and self.family.link.name == "logit" and (clusters.response[1] == 1).all()
        if is_binary and len(location) * (max(location.max(), 0) + max(effects.max(), 0) + 1) < 700:
            heights = _binary_logliks(clusters, location, effects)
        else:
            terms = self.family.terms(
                tuple(part[..., None] for part in clusters.response), [location[..., None] + effects]
            )
            heights = _over_rows(clusters, next(terms))
        heights += log_weights - nodes * nodes / 2
        top = heights.max(2)
        weights = np.exp(heights - top[..., None])
        mass = weights.sum(2)
        return top + np.log(mass * width) - _LOG_ROOT_TWO_PI, nodes, weights / mass[..., None], terms


def _binary_logliks(clusters: Clusters, location: Array, effects: Array) -> Array:
    """Under the logit link a cluster takes one exponential and one logarithm at each node, not one for each row."""
    factors, product, events = np.exp(effects), np.ones_like(effects), clusters.response[0]
    for odds in np.exp(location) * clusters.present[:, None]:
        product *= 1 + odds[..., None] * factors
    return clusters.total(events * location)[..., None] + clusters.total(events)[..., None] * effects - np.log(product)


def _over_rows(clusters: Clusters, by_row: Array) -> Array:
    return (clusters.present.T[:, None] @ by_row.transpose(1, 2, 0, 3))[:, :, 0]


def _along_design(clusters: Clusters, by_row: Array) -> Array:
    """From (width, m, clusters) to (m, clusters, coefficients)."""
    return ((by_row * clusters.present[:, None]).T @ clusters.design.transpose(1, 0, 2)).transpose(1, 0, 2)


def _mean_scores(clusters: Clusters, posterior: _Posterior) -> Array:
    """Fisher's identity: a cluster's score is the mean of the score that it would have if z were known."""
    (slope,), weights = next(posterior.terms), posterior.weights
    of_sd = np.vecdot(_over_rows(clusters, slope), weights * posterior.nodes)
    return np.dstack([_along_design(clusters, np.vecdot(slope, weights)), of_sd])


def _with_information(clusters: Clusters, posterior: _Posterior, repeats: Array) -> tuple[Array, Array]:
    """Louis's identity: the information is the mean of that with z known, less the variance of the score.

    With large counts those two nearly cancel. So the multiple of the integrand's own slope that makes up most of the
    score is taken out of it, and integrated by parts.
    """
    z, weights, sd = posterior.nodes, posterior.weights, posterior.sd[..., None]
    (slope,), ((second,),) = posterior.terms
    size, total = clusters.design.shape[2], _over_rows(clusters, slope)
    known = np.empty((*z.shape[:2], size + 1, z.shape[2]))
    masked = (clusters.design * clusters.present[..., None]).transpose(1, 2, 0)
    np.matmul(masked, slope.transpose(1, 2, 0, 3), out=known[:, :, :size])
    known[:, :, -1] = total * z

    information, with_level, of_level = _mean_information(clusters, posterior, second, repeats)
    with_z = sd * with_level
    with_z[..., -1] -= np.vecdot(total, weights)
    multiple = with_z / (sd**2 * of_level[..., None] + 1)
    known -= multiple[..., None] * (sd * total - z)[:, :, None]
    scores = (known @ weights[..., None])[..., 0]
    known -= scores[..., None]
    variance = ((known * (weights * repeats[:, None])[:, :, None]) @ known.mT).sum(1)
    return scores, information - variance - (multiple.mT * repeats) @ with_z


def _mean_information(clusters: Clusters, posterior: _Posterior, second: Array, repeats: Array) -> tuple[Array, ...]:
    """With z known: the information, then each cluster's between theta and its level, and on its level alone."""
    z, weights, size = posterior.nodes, posterior.weights, clusters.design.shape[2]
    plain, tilted, squared = (np.vecdot(second, way) for way in (weights, weights * z, weights * z * z))
    with_level = np.dstack([_along_design(clusters, plain), clusters.total(tilted)])
    information = np.empty((len(z), size + 1, size + 1))
    design = clusters.design.reshape(clusters.present.size, size)
    shares = (plain * (clusters.present * repeats)[:, None]).transpose(1, 0, 2).reshape(len(z), 1, -1)
    information[:, :size, :size] = (design.T * shares) @ design
    line = repeats @ np.dstack([_along_design(clusters, tilted), clusters.total(squared)])
    information[:, -1] = information[:, :, -1] = line
    return information, with_level, clusters.total(plain)
