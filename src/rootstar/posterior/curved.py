"""The marginal of a curved interest. Its level sets cut across the planes, so points are spread between them too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.interest.base import Interest
from rootstar.numerics import Array, special
from rootstar.numerics.batching import chunks
from rootstar.posterior.marginal import TOLERANCE, Marginal, checked, grown, most_points
from rootstar.posterior.piecewise import PiecewiseDensity
from rootstar.posterior.planes import WIDTH, SinhGrid
from rootstar.posterior.pole import Pole
from rootstar.posterior.proposal import BLOCKS, relative, uniforms
from rootstar.posterior.sampling import relative_errors
from rootstar.posterior.slices import Slices

_STRATA = 64
_AT_A_PINCH = 2**15
# For a peak or a long tail that one scale keeps missing.
_SCALES = (1.0, 2.5, 0.45, 0.18)
_CHECKED = np.array([0.005, 0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975, 0.995])
_FINE = np.arange(16) / 16


def _draw(
    slices: Slices, across: PiecewiseDensity, interest: Interest, count: int, scales: Sequence[float]
) -> tuple[Array, Array, Array]:
    """The position, weight and block of each point, in order of position. Each proposal is used at every scale."""
    # A flattened marginal puts more of the points in the tails.
    spread = PiecewiseDensity.of(across.edges, 0.5 * across.logs)
    uniform = uniforms(slices.joint.size, count)
    order = uniform[:, 0].argsort().reshape(_STRATA, -1)
    parts, pole = [], Pole.find(slices.joint, slices.modes[0]) if slices.planes.size else None
    if pole is not None:
        x, logs = pole.draw(uniforms(slices.joint.size + 1, count))
        constant = np.log(slices.planes.grid.width) + slices.shape.log_constant
        parts.append((interest.position(x), logs - constant, np.arange(count) * BLOCKS // count))
    for rows in chunks(_STRATA, order.shape[1] * slices.joint.size, 2**19):
        chosen = uniform[order[rows]]
        u, z = spread.ppf(chosen[..., 0]), slices.shape.stretched(chosen[..., 1:])
        layers = [
            slices.nearest(u[:, u.shape[1] // 2], index)._replace(mean=slices.between(u, layer))
            for index, layer in enumerate(slices.layers)
        ]
        layers = [layer._replace(root=scale * layer.root) for layer in layers for scale in scales]
        x, logs = slices.weigh(u, layers, z, slices.shape.log_density(z))
        logs = logs if pole is None else logs + pole.log_share(x, False)
        positions = interest.position(slices.joint.theta(x.reshape(-1, x.shape[-1])))
        blocks = np.broadcast_to(order[rows, None] * BLOCKS // count, logs.shape)
        parts.append((positions, (logs - spread.log_density(u)[:, None]).ravel(), blocks.ravel()))
    positions, logs, blocks = (np.concatenate(arrays) for arrays in zip(*parts))
    weights = relative(np.where(np.isfinite(logs), logs, -np.inf))[0]
    _check_defined(interest, weights[np.isnan(positions)].sum() / weights.sum())
    kept = np.flatnonzero(np.isfinite(positions) & (weights > 0))
    kept = kept[positions[kept].argsort()]
    return positions[kept], weights[kept] / weights[kept].sum(), blocks[kept]


def _check_defined(interest: Interest, share: float) -> None:
    if share > 2e-4:
        raise NotAvailableError(
            f"{interest.name} is undefined for {100 * share:.2g}% of the posterior. Use a prior that is zero there."
        )


def _error(weights: Array, blocks: Array) -> float:
    bins = np.searchsorted(_CHECKED, weights.cumsum())
    below = np.bincount(bins * BLOCKS + blocks, weights, (len(_CHECKED) + 1) * BLOCKS).reshape(-1, BLOCKS).cumsum(0)
    # The largest of nine noisy estimates would overstate it.
    return float(np.sort(relative_errors(BLOCKS * below, np.append(_CHECKED, 1)))[-2])


class _Staircase:
    """The points' distribution function, and smooth curves for its normal score."""

    def __init__(self, positions: Array, weights: Array) -> None:
        positions, first = np.unique(positions, return_index=True)
        if len(positions) < 100:
            raise NotAvailableError("The interest takes only a few values. Ask about a smooth function of p.")
        self._weights = weights = np.add.reduceat(weights, first)
        self._below, above = weights.cumsum() - weights / 2, weights[::-1].cumsum()[::-1] - weights / 2
        self._spread = np.sqrt(np.maximum(self._below * above, 0.002))
        smaller = special.ndtri(np.minimum(self._below, above))
        self._scores = np.clip(np.sign(above - self._below) * smaller, -9, 9)
        low, centre, high = np.interp([-0.7, 0, 0.7], self._scores, positions)
        self.grid = SinhGrid(centre, WIDTH * (high - low) / 1.4, positions[0], positions[-1])
        self._u = self.grid.index(positions)

    def _at_scores(self, step: float) -> Array:
        last = len(self._u) - 1
        chosen = np.unique([0, *np.searchsorted(self._scores, np.arange(-6, 6.01, step)).clip(0, last), last])
        return chosen[np.diff(self._u[chosen], prepend=-np.inf) > 0]

    def _misses(self, curve: Any, probes: Array) -> Array:
        gaps = np.abs(special.ndtr(curve(self._u[probes])) - self._below[probes]) - self._weights[probes]
        return gaps > 2.2 * TOLERANCE * self._spread[probes]

    def _fitted(self, step: float) -> Any:
        """A least-squares spline, which averages the points' noise away. None if it cannot follow them."""
        from scipy.interpolate import make_lsq_spline

        probes, u = self._at_scores(0.03), self._u
        probes = probes[np.abs(self._scores[probes]) < 4.5]
        if len(probes) < 60:
            return None
        inner = self._at_scores(step)
        inner = inner[(inner > probes[10]) & (inner < probes[-10]) & (np.abs(self._scores[inner]) < 3.2)]
        knots = np.concatenate([u[probes[[0] * 4]], u[inner], u[probes[[-1] * 4]]])
        weights = np.exp(-(self._scores[probes] ** 2) / 4)
        spline = make_lsq_spline(u[probes], self._scores[probes], knots, w=weights)
        is_rising = (spline(np.linspace(knots[0], knots[-1], 400), 1) > 0).all()
        return (spline, probes) if is_rising and not self._misses(spline, probes).any() else None

    def curve(self) -> Any:
        """Monotone, with as few knots as follow the points to within the tolerance."""
        from scipy.interpolate import PchipInterpolator

        knots, u = self._at_scores(0.5), self._u
        for spline, probes in filter(None, map(self._fitted, (2.0, 1.0))):
            inside = np.linspace(u[probes[0]], u[probes[-1]], 100)
            fitted = spline(inside)
            before = knots[(u[knots] < inside[0]) & (self._scores[knots] < fitted[0])]
            after = knots[(u[knots] > inside[-1]) & (self._scores[knots] > fitted[-1])]
            return PchipInterpolator(
                np.r_[u[before], inside, u[after]], np.r_[self._scores[before], fitted, self._scores[after]]
            )
        for _ in range(12):
            curve = PchipInterpolator(u[knots], self._scores[knots])
            probes = np.linspace(knots[:-1], knots[1:], 9).astype(int).T
            if not (rough := self._misses(curve, probes).any(1)).any():
                break
            knots = np.union1d(knots, probes[rough, 4])
            knots = knots[np.diff(u[knots], prepend=-np.inf) > 0]
        return curve


def smoothed(positions: Array, weights: Array, error: float) -> Marginal:
    """From positions in rising order, with weights that add up to 1."""
    staircase = _Staircase(positions, weights)
    curve = staircase.curve()
    edges = np.unique(np.append((curve.x[:-1, None] + np.diff(curve.x)[:, None] * _FINE).ravel(), curve.x[-1]))
    fitted, slopes = curve(edges), curve(edges, 1)
    masses = np.where(fitted[1:] < 0, np.diff(special.ndtr(fitted)), -np.diff(special.ndtr(-fitted))).clip(0)
    logs = np.log(np.maximum(slopes, 1e-300)) - fitted**2 / 2 - np.log(2 * np.pi) / 2
    return Marginal(PiecewiseDensity(edges, logs, masses / masses.sum()), staircase.grid, error)


def curved_marginal(slices: Slices, across: PiecewiseDensity, interest: Interest) -> Marginal:
    """`across` is the marginal across the planes."""
    most = max(most_points(slices, 1), 4096)
    count = min(most, 8192 if slices.joint.is_cheap else 1024)
    scales: Sequence[float] = _SCALES[:1]
    efficiencies: list[float] = []
    while True:
        positions, weights, blocks = _draw(slices, across, interest, count, scales)
        # A dear model's budget is overrun rather than its posterior refused.
        if (error := _error(weights, blocks)) > 2 * TOLERANCE and count * len(scales) >= most:
            most = max(most, min(2 * most, _AT_A_PINCH))
        if error <= TOLERANCE or count * len(scales) >= most:
            return smoothed(positions, weights, checked(error))
        efficiencies.append(1 / (weights @ weights) / len(weights))
        if count >= 2**16 and slices.planes.size and efficiencies[-1] < 0.7 * max(efficiencies) and len(scales) == 1:
            scales = _SCALES
        else:
            count = grown(count, error, most // len(scales))
        if count >= 2**17 and not slices.is_adapted and slices.planes.size:
            slices.resample(max(slices.count, 1024), adapt=True)
