"""The tail area of a joint test's statistic, among data sets that are simulated where the hypothesis holds."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np

from rootstar.interest.base import Interest, Linear
from rootstar.interest.joint import Hypothesis
from rootstar.interest.scale import Scale
from rootstar.methods.joint_fits import JointFits
from rootstar.model.likelihood import margin_of
from rootstar.numerics import Array, special
from rootstar.optimum.level_set import LevelSet, clipped
from rootstar.optimum.result import Status
from rootstar.simulation.samples import Samples
from rootstar.simulation.workers import run

LEAST_IN_TAIL = 10
_PILOT = 400
_SEED = 0
_MOST_UNANSWERED = 0.02
Statistic = Callable[[JointFits], Array]


def no_interest(hypothesis_name: str, size: int) -> Interest:
    """What a study is given for its interest when only the fits of its data sets are wanted. It has no value."""
    return Interest(hypothesis_name, Scale(), Linear(np.zeros(size), np.nan))


def simulated_pvalues(fits: JointFits, statistic: Statistic, observed: Array, count: int, enough: float) -> Array:
    """NaN where too many replicates have no fit. A pilot's p-value above `enough` is kept."""
    rows = np.arange(len(fits))
    groups = [rows] if len(rows) > 2 and _is_pivot(fits, statistic) else rows[:, None]
    return np.concatenate(
        [_pvalues(fits.take(group[:1]), statistic, observed[group], count, enough) for group in groups]
    )


def _is_pivot(fits: JointFits, statistic: Statistic) -> bool:
    """Whether the same random numbers give the same statistics at different truths. One simulation then serves all."""
    if fits.model.is_discrete or fits.model.bounds is not None:
        return False
    tables = []
    for row in (0, len(fits) - 1):
        part = fits.take(np.array([row]))
        samples = Samples.of(
            part.model, no_interest("", part.constrained.theta.shape[1]), part.constrained.theta[0], 8, _SEED
        )
        tables.append(_replicates(samples, fits.hypothesis, statistic, range(min(len(samples), samples.block)))[:, 1])
    return bool(np.allclose(tables[0], tables[1], rtol=1e-5, atol=1e-7))


def _pvalues(fits: JointFits, statistic: Statistic, observed: Array, count: int, enough: float) -> Array:
    """From the constrained fit of one data set.

    That fit understates variances and overstates slopes, and the statistic's law depends on both. So the pilot
    measures its median bias, and the rest are simulated with that taken off.
    """
    pvalues, refits = _study(fits, fits.constrained.theta[0], statistic, observed, _PILOT)
    if (is_small := pvalues <= enough).any():
        pvalues[is_small] = _study(fits, _median_unbiased(fits, refits), statistic, observed[is_small], count)[0]
    return pvalues


def _median_unbiased(fits: JointFits, medians: Array) -> Array:
    model, hypothesis, theta = fits.model, fits.hypothesis, fits.constrained.theta
    level = LevelSet(hypothesis.joint, hypothesis.positions[None], fits.estimate.finite_start[1])
    moved = level.project(clipped(2 * theta - medians, model.bounds), model.bounds)
    margin = margin_of(model, moved)
    is_possible = np.isfinite(model.loglik(moved)[0]) and (margin is None or margin[0] > 0)
    # Where most refits run off to infinity, their median says nothing about a bias.
    gap = (moved - theta)[0]
    is_near = fits.constrained.status[0] == Status.CONVERGED and gap @ fits.constrained.information[0] @ gap < len(gap)
    return moved[0] if is_possible and is_near else theta[0]


def _study(fits: JointFits, theta: Array, statistic: Statistic, observed: Array, count: int) -> tuple[Array, Array]:
    """The p-values, and the median of the constrained fits."""
    samples = Samples.of(fits.model, no_interest("", len(theta)), theta, count, _SEED)
    tasks = samples.tasks(functools.partial(_replicates, samples, fits.hypothesis, statistic))
    with contextlib.closing(run(tasks, count, None, "Calibration")) as results:
        table = np.concatenate([part for _, part in results])
    found = table[np.isfinite(table).all(1)]
    if found[:, 0].sum() < (1 - _MOST_UNANSWERED) * table[:, 0].sum():
        return np.full(len(observed), np.nan), theta
    weights, least = found[:, 0] / found[:, 0].sum(), 1e-9 if samples.is_exact else LEAST_IN_TAIL / count
    medians = np.quantile(found[:, 2:], 0.5, axis=0, weights=weights, method="inverted_cdf")
    return np.array([_tail(found[:, 1], weights, value, fits.hypothesis.df, least) for value in observed]), medians


def _replicates(samples: Samples, hypothesis: Hypothesis, statistic: Statistic, rows: range) -> Array:
    fits = JointFits.of(samples.point(rows).profile.estimate, hypothesis)
    return np.column_stack([samples.weights(rows), statistic(fits), fits.constrained.theta])


def _tail(ratios: Array, weights: Array, observed: float, df: int, least: float) -> float:
    """The mid-p tail area. Past the last replicates it falls as Bartlett's scaled chi-square does."""
    tie = 1e-5 * (1 + observed)
    if observed < tie:
        return 1.0
    tail = weights @ ((ratios > observed + tie) + (np.abs(ratios - observed) <= tie) / 2)
    if tail >= least:
        return float(tail)
    order = np.argsort(-ratios)
    edge, scale = ratios[order[np.searchsorted(np.cumsum(weights[order]), least)]], max(weights @ ratios / df, 1)
    return float(least * special.chdtrc(df, observed / scale) / special.chdtrc(df, min(edge, observed) / scale))
