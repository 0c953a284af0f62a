"""Fitting again from spare starts, where a climb has ended on a plateau or has failed.

A curve that has moved off its data, or become a step between two doses, has no slope left to bring it back.
"""

import numpy as np

from rootstar.model.base import Model
from rootstar.numerics import Array
from rootstar.numerics.linalg import outer, rows_of, spectrum, times
from rootstar.optimum.direction import within_plane
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.ridges import relative_scales, spares_of
from rootstar.optimum.solver import maximise

# In theta's units. With less information than this in some direction, a fit may be on a plateau.
_LITTLE_INFORMATION = 0.02
# A fit has left the estimate's hill if its fall, and those of the parabolas at the two ends, differ by this factor.
_FAR_FROM_QUADRATIC = 10.0
_TRIAL_ITERATIONS = 4
_FINALISTS = 2


def rescue(
    fits: Optimum, model: Model, level: LevelSet | None = None, top: Optimum | None = None, tolerance: float = 0.0
) -> None:
    """Improve `fits` in place. Constrained ones come with the unconstrained maximum, `top`."""
    if (spares := spares_of(model)) is None or not (rows := _doubtful(fits, top)).size:
        return
    each, count = rows.repeat(len(spares)), len(spares)
    tried = model.take(each)
    starts = np.tile(spares, (len(rows), 1))
    starts = np.where(np.isnan(starts), rows_of(model.take(rows).start(), np.arange(len(each)) // count), starts)
    held = level and LevelSet(level.constraint, level.positions[each], np.eye(spares.shape[1])[None])
    trials = maximise(tried, starts, held, tolerance=tolerance, iterations=_TRIAL_ITERATIONS)
    # Those that have already stopped may be on plateaus themselves, so they take no finalist's place.
    heights = np.where(trials.found, -np.inf, np.nan_to_num(tried.loglik(trials.theta), nan=-np.inf))
    best = np.argsort(-heights.reshape(-1, count))[:, :_FINALISTS] + count * np.arange(len(rows))[:, None]
    if (going := best[np.isfinite(heights[best])]).size:
        trials.put(
            going, maximise(tried.take(going), trials.theta[going], held and held.take(going), tolerance=tolerance)
        )
    if held and (stuck := going[trials.status[going] >= Status.STALLED]).size:
        # A climb that is still crawling along a ridge has shown that the profile is at least this high.
        trials.loglik[stuck], trials.status[stuck] = tried.take(stuck).loglik(trials.theta[stuck]), Status.INFINITE
    winners = np.nan_to_num(trials.loglik, nan=-np.inf).reshape(-1, count).argmax(1) + count * np.arange(len(rows))
    higher = trials.found[winners] & ~(trials.loglik[winners] <= fits.loglik[rows] + 1e-4)
    fits.put(rows[higher], trials.take(winners[higher]))


def _doubtful(fits: Optimum, top: Optimum | None) -> Array:
    scales = relative_scales(fits.theta)
    information = within_plane(fits.information * outer(scales, scales), fits.gradients * scales[:, None])
    is_weak = np.abs(spectrum(information)[0]).min(1) < _LITTLE_INFORMATION
    if top is not None:
        move = fits.theta - top.theta
        falls = [np.abs(np.vecdot(move, times(end.information, move))) / 2 + 0.5 for end in (fits, top)]
        falls.append(top.loglik - fits.loglik + 0.5)
        is_weak |= np.max(falls, axis=0) > _FAR_FROM_QUADRATIC * np.min(falls, axis=0)
        # A maximum at infinity has no parabola to compare with.
        is_weak |= top.status == Status.INFINITE
    return np.flatnonzero((fits.status != Status.CONVERGED) | is_weak)
