"""The marginal likelihood where no rule can integrate it: sample the latent variables at points spread over it.

Each point gives a score, and a surface is fitted to them. No prior enters, except that the search begins at its mean.
"""

from __future__ import annotations

import numpy as np

from rootstar.errors import FitError, NotAvailableError
from rootstar.models.latent.chains import Chains
from rootstar.models.latent.surface import Scores, Straightening, Surface, best_surface
from rootstar.models.latent.units import JointDensity, Units
from rootstar.models.user.space import Space
from rootstar.numerics import Array
from rootstar.numerics.linalg import from_spectrum, spectrum

# The points follow the likelihood to this power, so they reach about five standard errors.
_TEMPER = 0.4
SAMPLED_DEVIANCE = 20
_MOST_SEARCHES, _ROUNDS, _WARM_UP = 60, 3, 12
_CANDIDATES = 2**13
# Errors in the log-likelihood at about the 95% limits.
_WANTED_ERROR, _MOST_ERROR = 0.05, 0.6
_MOST_CELLS, _MOST_EVALUATIONS = 4e9, 60_000
# In standard errors: a score is taken as no better than this, even where it does not depend on the latent variables.
_LEAST_NOISE = 0.003
# The most draws that one independent one may take. More, and the chains have kept to different places.
_STUCK = 1 / 4


class Survey:
    """A workspace. Each point has two chains, which judge and weigh each other."""

    def __init__(self, joint: JointDensity, units: Units, latents: Array, space: Space, seed: int) -> None:
        self._space, self._parameters, self._rng = space, space.parameters(), np.random.default_rng(seed)
        self._cells, self._size = units.terms + len(latents), len(space.names)
        self._count = max(24 + 4 * self._size, min(2**15 // self._cells, 128))
        self._chains = Chains(joint, units, latents, 2 * self._count, self._rng)
        self.draws = 0

    def _move_to(self, working: Array, root: Array, iterations: int) -> None:
        """Scores will be along the rows of `root`."""
        self._working, self._root = working.repeat(2, 0), root
        places = np.linalg.solve(root.T, (self._working - working.mean(0)).T).T
        self._chains.move_to(self._shifted(np.zeros(self._size)), places, iterations)

    def _shifted(self, move: Array) -> Array:
        return self._parameters.natural(self._working + move @ self._root)

    def _normal_points(self, start: Array) -> tuple[Array, Array]:
        """From the normal law that is closest to the likelihood, by Newton steps on its mean and its precision."""
        is_log, anchor = self._space.is_logarithmic, self._space.working(start)
        normal = self._rng.standard_normal((self._count, self._size))
        normal = np.linalg.qr(normal - normal.mean(0))[0] * np.sqrt(self._count)
        self._move_to(anchor + 1e-9 * normal, np.eye(self._size), 2 * _WARM_UP)
        spreads = self._chains.spreads(self._shifted, self._size)
        if unused := [name for name, spread in zip(self._space.names, spreads) if spread == 0]:
            raise NotAvailableError(f"The likelihood does not depend on {unused[0]!r}. Fix it at a value.")
        centre, root, radius, last, draws = anchor, np.diag(1 / np.fmax(spreads, 3 * is_log)), 3.0, 0 * anchor, 2
        for _ in range(_MOST_SEARCHES):
            self._move_to(points := centre + normal @ root, root, 4)
            pairs = self._chains.scores(self._shifted, self._size, draws)[0].sum(2).reshape(self._count, 2, -1)
            # A logistic density keeps a logarithm from running off along a level likelihood.
            scores = pairs.mean(1) - (is_log * np.tanh((points - anchor) / 2)) @ root.T
            if not np.isfinite(scores).all():
                break
            slopes = normal.T @ scores / self._count
            values, vectors = spectrum(-(slopes + slopes.T) / 2)
            noise = np.diff(pairs, axis=1).std(0).max() / 2 / np.sqrt(self._count)
            values = np.maximum(np.abs(values), 0.15)
            step = from_spectrum(1 / values, vectors) @ scores.mean(0)
            distance = np.linalg.norm(step)
            if distance < 1 and np.abs(np.log(values)).max() < 0.7:
                return points, root
            draws = min(2 * draws, 32) if noise > 0.15 and distance < 3 else draws
            radius = 2 * radius if step @ root @ last >= 0 else max(radius / 4, 1)
            last, move = np.linalg.solve(root, scores.mean(0)), step @ root
            centre = centre + move / max(1, distance / radius, np.abs(move[is_log]).max(initial=0))
            root = from_spectrum(values**-0.5, vectors) @ root
        raise FitError(
            f"No maximum of the likelihood was found near {self._space.shown(self._parameters.natural(centre))}. Check "
            "that the data identify every parameter, or give rough values in start=."
        )

    def _scores(self, runs: list[tuple[Array, Array]]) -> tuple[Scores, float]:
        """And the share of the draws that one independent draw takes."""
        totals = np.concatenate([draws for _, draws in runs])
        means = np.average(np.array([mean for mean, _ in runs]), 0, [len(draws) for _, draws in runs])
        centred = np.moveaxis(totals - totals.mean(0), 0, 2)
        covariances = centred @ centred.mT / len(totals)
        covariances += np.median(covariances, 0) * np.eye(self._size) * min(2 * self._size / len(totals), 0.2) ** 2
        # A chain's mean and spread are related, so each is weighed by its twin's spread.
        weights = np.linalg.inv(covariances + _LEAST_NOISE**2 * len(totals) * np.eye(self._size))
        weights, means = (
            weights.reshape(self._count, 2, *weights.shape[1:])[:, ::-1],
            means.reshape(self._count, 2, *means.shape[1:]),
        )
        whole = weights.sum(1)
        roots = np.linalg.cholesky(whole).mT
        gaps = (roots @ np.diff(means.sum(3), axis=1).mT)[..., 0] / 2
        inflation = np.maximum(np.sqrt((gaps**2).mean(0)), len(totals) ** -0.5)
        roots = roots / inflation[:, None]
        natural = self._shifted(np.zeros(self._size))[::2]
        directions = np.stack(
            [self._shifted(1e-5 * axis) - self._shifted(-1e-5 * axis) for axis in np.eye(self._size)], 1
        )
        values = roots @ np.linalg.solve(whole, (weights @ means).sum(1))
        return Scores(natural, roots @ directions[::2] / 2e-5, values), float(inflation.max() ** 2)

    def _spread_over(self, surface: Surface) -> Array:
        """Working values that follow the tempered surface, with as many near a bound as its likelihood warrants."""
        centre, root = self._working.mean(0), np.linalg.cholesky(np.atleast_2d(np.cov(self._working.T))).T
        df = 4 + self._size
        moves = self._rng.standard_normal((_CANDIDATES, self._size))
        moves *= 1.3 * np.sqrt(df / self._rng.chisquare(df, (_CANDIDATES, 1)))
        natural = self._parameters.natural(working := centre + moves @ root)
        scale, step = Straightening.plain(surface.scores.natural, self._space.limits), 1e-4 * np.abs(root).max(0)
        slopes = scale(self._parameters.natural(working + step)) - scale(natural)
        logs = _TEMPER * surface(natural)[:, 0] + np.log(np.abs(slopes)).sum(1)
        logs += (df + self._size) / 2 * np.log1p(np.vecdot(moves, moves) / 1.3**2 / df)
        keys = np.where(np.isfinite(logs), logs, -np.inf) + self._rng.gumbel(size=_CANDIDATES)
        return working[self._rng.permutation(np.argsort(-keys)[: self._count])]

    def surface(self, start: Array, least_draws: int) -> Surface:
        points, root = self._normal_points(start)
        points = points.mean(0) + (points - points.mean(0)) / np.sqrt(_TEMPER)
        for _ in range(_ROUNDS):
            self._move_to(points, root, _WARM_UP)
            runs = [self._chains.scores(self._shifted, self._size, 16)]
            points = self._spread_over(best_surface(self._scores(runs)[0], self._space.limits))
            root = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)) * _TEMPER).T
        self._move_to(points, root, 2 * _WARM_UP)
        runs, iterations = [], 32
        while True:
            before = self._chains.evaluations
            # The first draws are dropped as the chains grow, in case they still remember their last place.
            runs = [*runs[-2:], self._chains.scores(self._shifted, self._size, iterations)]
            scores, share = self._scores(runs)
            surface, self.draws = (
                best_surface(scores, self._space.limits),
                2 * self._count * sum(len(run[1]) for run in runs),
            )
            error, work = surface.typical_error, 3 * self._chains.evaluations - 2 * before
            is_spent = work > _MOST_EVALUATIONS or work * self._cells * 2 * self._count > _MOST_CELLS
            if self.draws >= least_draws and (is_spent or (error <= _WANTED_ERROR and share < _STUCK)):
                break
            iterations *= 2
        if share >= _STUCK or error > _MOST_ERROR:
            cause = "chains of them disagree" if share >= _STUCK else f"the log-likelihood may be off by {error:.2g}"
            raise NotAvailableError(
                f"The latent variables cannot be integrated out: after {self.draws:,} draws {cause}. They have several "
                "modes, or mix slowly. Write them centred if they are not, or non-centred if they are."
            )
        return surface
