"""Tests of several constraints at once. Each method gives the normal score of its p-value, which rises with w."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rootstar.curve.reason import Reason, Scores
from rootstar.errors import check_choice
from rootstar.interest.base import Interest, Linear
from rootstar.interest.joint import Hypothesis
from rootstar.interest.scale import Scale
from rootstar.methods.joint_fits import JointFits
from rootstar.model.base import Model, is_full_exponential, sampling_of, tangent_of
from rootstar.model.parameters import Role
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import positive_inverse, times
from rootstar.optimum.estimate import estimate
from rootstar.simulation.samples import Samples
from rootstar.simulation.workers import run
from rootstar.theory import joint as theory

REPLICATES = 20_000
# The default simulates as many data sets as take about a second to fit twice, within these limits.
_FEWEST, _MOST, _EVALUATIONS = 1_000, 4_000, 20
_SEED = 0
_LEAST_IN_TAIL = 10
_MOST_UNANSWERED = 0.02
# The accuracy that is promised: one point in five.
_AGREEMENT = 1.2
_FAR_FROM_REJECTING = 0.25
# Rounding error swamps log(gamma) below this w, where the p-value is 1 to two digits.
_NEGLIGIBLE_W = 1e-3


class JointScores(NamedTuple):
    statistics: Array
    scores: Array
    reasons: Array
    """Reason.RSTAR stands for w**."""

    @staticmethod
    def chi_square(statistics: Array, df: int, reason: Reason) -> JointScores:
        reasons = np.where(np.isnan(statistics), int(Reason.NO_CONSTRAINED_FIT), int(reason))
        return JointScores(statistics, -special.ndtri(special.chdtrc(df, statistics)), reasons)

    def put(self, rows: Array, other: JointScores) -> None:
        for mine, theirs in zip(self, other):
            mine[rows] = theirs

    @property
    def plain(self) -> Scores:
        return Scores(self.scores, self.reasons)


def profile(fits: JointFits) -> JointScores:
    return JointScores.chi_square(fits.w, fits.hypothesis.df, Reason.PROFILE)


def wald(fits: JointFits) -> JointScores:
    """On each core's scale, as for one interest."""
    fitted, hypothesis = fits.estimate, fits.hypothesis
    cores = [interest.core(fitted.best.theta) for interest in hypothesis.joint.interests]
    nulls = [interest.core_at(position) for interest, position in zip(hypothesis.joint.interests, hypothesis.positions)]
    gaps = np.column_stack([core for core, _ in cores]) - nulls
    gradients = np.stack(np.broadcast_arrays(*(gradient for _, gradient in cores)), 1)
    precision = positive_inverse(gradients @ fitted.covariance @ gradients.mT)
    result = JointScores.chi_square(np.vecdot(gaps, times(precision, gaps)), hypothesis.df, Reason.WALD)
    result.plain.put(~fits.is_determined, np.nan, Reason.INFINITE_ESTIMATE)
    return result


def calibrated(fits: JointFits) -> JointScores:
    if (exact := _exact(fits)) is not None:
        return exact
    sampling_of(fits.model)  # to refuse a model that has no simulator
    result = profile(fits)
    _simulate(fits, result, np.isfinite(fits.w), REPLICATES)
    return result


def auto(fits: JointFits) -> JointScores:
    """F where it is exact; w** where its expansion holds; and elsewhere w, referred to its simulated distribution."""
    if (exact := _exact(fits)) is not None:
        return exact
    model, result = fits.model, profile(fits)
    pending = np.isfinite(fits.w)
    if model.tangent is not None and model.numerics.is_smooth and not fits.hypothesis.is_on_boundary:
        _adjust(fits, result, pending, np.arange(len(fits)))
        if not model.is_discrete and (rows := np.flatnonzero(pending & fits.on_boundary)).size:
            part = fits.take(rows)
            if (wider := part.model.extended) is not None:
                _adjust(JointFits.of(estimate(wider, part.estimate.best.theta), fits.hypothesis), result, pending, rows)
    if model.sampling is not None:
        count = np.clip(1 / (_EVALUATIONS * model.numerics.cost + 1e-9), _FEWEST, _MOST)
        _simulate(fits, result, pending, int(round(count, -3)))
    return result


METHODS: dict[str, Callable[[JointFits], JointScores]] = {
    "auto": auto,
    "wald": wald,
    "profile": profile,
    "calibrated": calibrated,
}


def joint_method(name: str) -> Callable[[JointFits], JointScores]:
    check_choice("method for a joint test:", name, METHODS)
    return METHODS[name]


def residual_df(model: Model, gradients: Array) -> int | None:
    """In the normal linear model, if these gradients (..., p) are those of coefficients alone."""
    if model.exact is None or model.exact.residual_df is None:
        return None
    parameters = model.parameters
    scales = parameters.basis[[parameters.names.index(name) for name in parameters.with_role(Role.SCALE)]]
    return None if (gradients @ scales.T).any() else model.exact.residual_df


def _exact(fits: JointFits) -> JointScores | None:
    hypothesis, count = fits.hypothesis, fits.hypothesis.df
    if not hypothesis.joint.is_flat:
        return None
    if (df := residual_df(fits.model, hypothesis.equations(fits.estimate.best.theta[:1])[1])) is None:
        return None
    ratios = np.expm1(fits.w / fits.model.nobs) * df / count
    return JointScores(ratios, -special.ndtri(special.fdtrc(count, df, ratios)), np.full(len(fits), int(Reason.EXACT)))


def _adjust(fits: JointFits, result: JointScores, pending: Array, places: Array) -> None:
    """Put w** at these places of the result, for those data sets that have one regular maximum."""
    is_regular = np.isfinite(fits.w) & ~fits.on_boundary & fits.is_determined
    if not (rows := np.flatnonzero(is_regular)).size:
        return
    fits, df = fits.take(rows) if len(rows) < len(fits) else fits, fits.hypothesis.df
    w = fits.w
    log_gamma = np.where(w < _NEGLIGIBLE_W, 0, _log_gamma(fits))
    adjusted = JointScores.chi_square(theory.w_double_star(w, log_gamma), df, Reason.RSTAR)
    # w* and w** agree to the order of the expansion, so the gap between them measures its error. Both are sure to
    # reject where a simulation could not resolve the tail, and a large p-value needs no such accuracy.
    other = special.chdtrc(df, theory.w_star(w, log_gamma))
    pvalues = special.ndtr(-adjusted.scores)
    is_doubtful = (
        (pvalues > _AGREEMENT * other) & (pvalues > _LEAST_IN_TAIL / _MOST / 2) & (other < _FAR_FROM_REJECTING)
    )
    is_doubtful |= np.isnan(log_gamma)
    for rival in fits.estimate.rivals:
        is_doubtful |= rival.loglik > fits.constrained.loglik
    kept = np.flatnonzero(np.isfinite(log_gamma))
    result.put(places[rows[kept]], JointScores(*(part[kept] for part in adjusted)))
    pending[places[rows]] = is_doubtful


def _log_gamma(fits: JointFits) -> Array:
    model, best, constrained = fits.model, fits.estimate.best, fits.constrained
    # With a unit in each direction that ran to infinity, determinants are those of the rows that remain.
    padding = 0 if fits.estimate.recession is None else fits.estimate.recession
    canonical = tangent_of(model).canonical(best.theta)
    (phi_hat, jacobian_hat), (phi, jacobian) = canonical(best.theta), canonical(constrained.theta)
    if is_full_exponential(model) and fits.hypothesis.joint.is_flat:
        expected = constrained.information
    elif model.sampling is not None:
        expected = model.sampling.expected_information(constrained.theta)
    else:
        # Where phi is frozen, its Jacobian is the covariance of the units' scores.
        expected = tangent_of(model).canonical(constrained.theta)(constrained.theta)[1]
    return theory.log_gamma(
        fits.w,
        (constrained.multipliers[:, None] @ constrained.gradients)[:, 0],
        constrained.gradients,
        expected + padding,
        (best.information + padding, constrained.information + padding),
        (phi_hat, phi),
        (jacobian_hat + padding, jacobian + padding),
    )


def no_interest(hypothesis_name: str, size: int) -> Interest:
    """What a study is given for its interest when only the fits of its data sets are wanted."""
    return Interest(hypothesis_name, Scale(), Linear(np.zeros(size), 0.0))


def _simulate(fits: JointFits, result: JointScores, wanted: Array, replicates: int) -> None:
    for row in np.flatnonzero(wanted):
        one = fits.take(np.array([row]))
        theta, w = one.constrained.theta[0], float(one.w[0])
        samples = Samples.of(one.model, no_interest("", len(theta)), theta, replicates, _SEED)
        tasks = samples.tasks(functools.partial(_ratios, samples, fits.hypothesis))
        with contextlib.closing(run(tasks, replicates, None, "Calibration")) as results:
            ratios, weights = np.concatenate([part for _, part in results], axis=1)
        if weights[np.isnan(ratios)].sum() <= _MOST_UNANSWERED * weights.sum():
            found = np.isfinite(ratios)
            least = 1e-9 if samples.is_exact else _LEAST_IN_TAIL / replicates
            pvalue = _tail(ratios[found], weights[found] / weights[found].sum(), w, fits.hypothesis.df, least)
            result.statistics[row] = w
            result.plain.put(np.array([row]), -special.ndtri(pvalue), Reason.CALIBRATED)


def _ratios(samples: Samples, hypothesis: Hypothesis, rows: range) -> Array:
    return np.array([JointFits.of(samples.point(rows).profile.estimate, hypothesis).w, samples.weights(rows)])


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
