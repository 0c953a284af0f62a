"""From the scores and informations on a grid to the profile, the modified profile and r*, with their jackknife."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from rootstar.draws.estimate.coordinates import InterestScale
from rootstar.draws.estimate.curves import Profiles
from rootstar.draws.estimate.path import ProfilePath
from rootstar.draws.latent.grid import LEVEL
from rootstar.draws.latent.moments import ScoreMoments, mean_of
from rootstar.numerics import Array

GROUPS = 8
_BETWEEN = 8
_FEWEST_ADJUSTED = 4
# Unless r* holds this far out, it could not give limits at the usual levels.
_USUAL_ROOT = 2.6
# With less, relative to its posterior precision, a nuisance parameter has run to a boundary, where r* does not hold.
_LEAST_INFORMATION = 0.01


def profiles_of(grid: list[list[ScoreMoments]], value: Callable[[Array], Array], is_adjusted: bool) -> Profiles:
    """`grid` holds the blocks of each node, and `value` turns the first coordinate of theta into the interest."""
    replicates = [
        [mean_of([block for index, block in enumerate(blocks) if index % GROUPS != left_out]) for blocks in grid]
        for left_out in range(-1, GROUPS)
    ]
    nodes = np.array([mean.theta[0] for mean in replicates[0]])
    fine = np.interp(np.arange((len(nodes) - 1) * _BETWEEN + 1) / _BETWEEN, np.arange(len(nodes)), nodes)
    curves, values = np.stack([_curves(means, fine, is_adjusted) for means in replicates], 1), value(fine)
    scale = InterestScale.fitted(values)
    if value(np.array([-1e6]))[0] == 0 and abs(curves[0, 0, _BETWEEN] - curves[0, 0, 0]) < LEVEL:
        curves, values = _down_to_zero(curves, values)
    (profile, modification, correction), positions = curves, scale.position(values)
    if np.isnan(modification).all(1).any():
        return Profiles(scale, positions, profile)
    return Profiles(scale, positions, profile, profile + modification, correction[0])


def _down_to_zero(curves: Array, values: Array) -> tuple[Array, Array]:
    """Continue curves that have levelled off, on the way to a standard deviation of 0, as parabolas."""
    shares = np.arange(_BETWEEN) / _BETWEEN
    slopes = (curves[..., 1:2] - curves[..., :1]) / (values[1] - values[0])
    added = curves[..., :1] + slopes * values[0] * (shares**2 - 1) / 2
    return np.concatenate([added, curves], -1), np.append(values[0] * shares, values)


def _curves(means: list[ScoreMoments], fine: Array, is_adjusted: bool) -> Array:
    """The profile, the modified profile less it, and r* - r, at the positions `fine`."""
    nodes = fine[::_BETWEEN]
    theta, scores, information = (CubicSpline(nodes, np.array(part)) for part in zip(*means))
    # Each unit's log-likelihood is the integral of its score along the path.
    logliks = CubicSpline(fine, np.einsum("tup,tp->tu", scores(fine), theta(fine, 1))).antiderivative()
    total = CubicSpline(fine, logliks(fine).sum(1))
    peaks = total.derivative().roots(extrapolate=False)
    curves = np.full((3, len(fine)), np.nan)
    curves[0] = total(fine)
    if not is_adjusted or not peaks.size or total(peaks).max() < curves[0].max() - 1e-6:
        return curves
    positions = np.append(peaks[total(peaks).argmax()], nodes)
    matrices = information(positions)
    # The information on the interest itself is the noisiest entry. It only scales q, which is rescaled below.
    cross = matrices[0, 0, 1:]
    matrices[0, 0, 0] = 1 + cross @ np.linalg.pinv(matrices[0, 1:, 1:]) @ cross
    path = ProfilePath(positions, total(positions), matrices, logliks(positions), scores(positions))
    modification, correction = path.adjustments()
    root = np.sign(positions[0] - fine) * np.sqrt(2 * np.maximum(total(positions[0]) - curves[0], 0))
    is_regular = np.linalg.eigvalsh(matrices[1:, 1:, 1:]).min(1, initial=1) > _LEAST_INFORMATION
    regular = _run_around(is_regular & np.isfinite(modification), int(np.searchsorted(nodes, positions[0])))
    known = regular[np.isfinite(correction[regular])]
    is_straddled = known.size and nodes[known[0]] < positions[0] < nodes[known[-1]]
    needed = np.flatnonzero(np.abs(root[::_BETWEEN]) < _USUAL_ROOT)
    if len(known) >= _FEWEST_ADJUSTED and np.isin(needed, regular).all() and is_straddled:
        curves[1] = CubicSpline(nodes[regular], modification[regular], extrapolate=False)(fine)
        log_ratio = CubicSpline(nodes[known], (root[::_BETWEEN] * correction)[known], extrapolate=False)
        # log(q / r) is 0 at the estimate, so whatever is found there is that scaling.
        curves[2] = np.where(np.abs(root) > 0.05, (log_ratio(fine) - log_ratio(positions[0])) / root, np.nan)
    return curves


def _run_around(is_good: Array, centre: int) -> Array:
    """The indices of the unbroken run of good nodes that holds the centre."""
    labels = np.cumsum(~is_good)
    return np.flatnonzero(is_good & (labels == labels[centre]))
