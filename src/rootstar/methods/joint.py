"""Tests of several constraints at once. Each method gives the normal score of its p-value, which rises with w."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rootstar.curve.covariance import wald_covariance
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import RootstarError, check_choice
from rootstar.interest.base import Interest, Linear
from rootstar.interest.scale import Scale
from rootstar.methods.joint_fits import JointFits
from rootstar.methods.joint_limits import residual_df, shared_df
from rootstar.methods.joint_simulation import LEAST_IN_TAIL, Statistic, simulated_pvalues
from rootstar.methods.subject import Subject
from rootstar.model.base import is_full_exponential, sampling_of, tangent_of
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import positive_inverse, times
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import MANY_ROWS
from rootstar.theory import joint as theory

REPLICATES = 20_000
# The default simulates as many data sets as take about a second to fit twice, within these limits.
_FEWEST, _MOST, _EVALUATIONS = 1_000, 4_000, 20
# The accuracy that is promised: one point in five.
_AGREEMENT = 1.25
# A p-value above this needs no such accuracy.
_LARGE = 0.25
# With no more rows than this for each constraint, and more constraints than this, w** is not used.
_FEW_ROWS = 4
# Rounding error swamps log(gamma) below this w, where the p-value is 1 to two digits.
_NEGLIGIBLE_W = 1e-3


class JointScores(NamedTuple):
    statistics: Array
    scores: Array
    reasons: Array
    """Reason.RSTAR stands for w**, and Reason.EDGE for Scheffe's F."""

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


JointMethod = Callable[[JointFits], JointScores]


def profile(fits: JointFits) -> JointScores:
    return JointScores.chi_square(fits.w, fits.hypothesis.df, Reason.PROFILE)


def wald(fits: JointFits) -> JointScores:
    """On each core's scale, as for one interest."""
    fitted, hypothesis = fits.estimate, fits.hypothesis
    cores = [interest.core(fitted.best.theta) for interest in hypothesis.joint.interests]
    nulls = [interest.core_at(position) for interest, position in zip(hypothesis.joint.interests, hypothesis.positions)]
    gaps = np.column_stack([core for core, _ in cores]) - nulls
    gradients = np.stack(np.broadcast_arrays(*(gradient for _, gradient in cores)), 1)
    precision = positive_inverse(gradients @ wald_covariance(fitted) @ gradients.mT)
    result = JointScores.chi_square(np.vecdot(gaps, times(precision, gaps)), hypothesis.df, Reason.WALD)
    result.plain.put(~fits.is_determined, np.nan, Reason.INFINITE_ESTIMATE)
    return result


def calibrated(fits: JointFits) -> JointScores:
    if (exact := _exact(fits)) is not None:
        return exact
    fits = fits.given_totals()
    sampling_of(fits.model)  # to refuse a model that has no simulator
    result = profile(fits)
    _simulate(fits, result, np.isfinite(fits.w), _w, REPLICATES, 1)
    return result


def auto(fits: JointFits) -> JointScores:
    """F where it is exact, and otherwise w**. Where that does not exist, w is referred to its simulated law."""
    if (exact := _exact(fits)) is not None:
        return exact
    fits = fits.given_totals()
    model = fits.model
    count = int(round(np.clip(1 / (_EVALUATIONS * model.numerics.cost + 1e-9), _FEWEST, _MOST), -3))
    if model.sampling is not None and ((is_on_spread := _is_on_spread(fits)) or _has_few_rows(fits)):
        # Each constraint's score is then far from normal, and w** can lose nearly all its power.
        result = profile(fits)
        _simulate(fits, result, np.isfinite(fits.w), _w, count, 1 if is_on_spread else _LARGE)
        return result
    result, other = _adjusted(fits)
    if model.sampling is None:
        return result
    if model.random_effects is not None and (model.exact is None or model.exact.normal_mean is None):
        _along_departure(fits, result)
    _simulate(fits, result, result.reasons == int(Reason.PROFILE), _w, count, _LARGE)
    if not model.is_discrete and model.bounds is None:
        # w* and w** agree to the order of the expansion, so the gap between them measures its error. The remedy keeps
        # the statistic: changing to w for just those data sets would favour whichever of the two is the larger.
        pvalues = special.ndtr(-result.scores)
        is_doubtful = (pvalues > _AGREEMENT * other) & (pvalues > LEAST_IN_TAIL / _MOST) & (other < _LARGE)
        _simulate(fits, result, is_doubtful, _w_double_star, count, _LARGE)
    return result


METHODS: dict[str, JointMethod] = {
    "auto": auto,
    "wald": wald,
    "profile": profile,
    "calibrated": calibrated,
}


def joint_method(name: str) -> JointMethod:
    check_choice("method for a joint test:", name, METHODS)
    return METHODS[name]


def _exact(fits: JointFits) -> JointScores | None:
    hypothesis, count = fits.hypothesis, fits.hypothesis.df
    if not hypothesis.joint.is_flat:
        return None
    if (df := residual_df(fits.model, hypothesis.equations(fits.estimate.best.theta[:1])[1])) is None:
        return None
    ratios = np.expm1(fits.w / fits.model.nobs) * df / count
    return JointScores(ratios, -special.ndtri(special.fdtrc(count, df, ratios)), np.full(len(fits), int(Reason.EXACT)))


def _is_on_spread(fits: JointFits) -> bool:
    """A spread is estimated from squares, whose skewness fades so slowly that it matters in any small sample."""
    model = fits.model
    if model.is_discrete or model.exact is None or model.exact.spread is None or model.nobs > MANY_ROWS:
        return False
    return bool(fits.hypothesis.equations(fits.estimate.best.theta[:1])[1][..., model.exact.spread].any())


def _has_few_rows(fits: JointFits) -> bool:
    model, count = fits.model, fits.hypothesis.df
    return not model.is_discrete and count > _FEW_ROWS and model.nobs <= _FEW_ROWS * count


def _adjusted(fits: JointFits) -> tuple[JointScores, Array]:
    """w** for the data sets that have a regular maximum, and w for the others. Also the p-values of w*, or NaN."""
    model, df, result, other = fits.model, fits.hypothesis.df, profile(fits), np.full(len(fits), np.nan)
    if model.tangent is None or not model.numerics.is_smooth or fits.hypothesis.is_on_boundary:
        return result, other

    def put(part: JointFits, places: Array) -> None:
        if (rows := np.flatnonzero(np.isfinite(part.w) & ~part.on_boundary & part.is_determined)).size:
            part = part.take(rows) if len(rows) < len(part) else part
            log_gamma = np.where(part.w < _NEGLIGIBLE_W, 0, _log_gamma(part))
            found = np.isfinite(log_gamma)
            w, log_gamma, places = part.w[found], log_gamma[found], places[rows[found]]
            result.put(places, JointScores.chi_square(theory.w_double_star(w, log_gamma), df, Reason.RSTAR))
            other[places] = special.chdtrc(df, theory.w_star(w, log_gamma))

    put(fits, np.arange(len(fits)))
    # Counts that vary less than their model allows are a sign of a wrong model, not of more information.
    if not model.is_discrete and (rows := np.flatnonzero(np.isfinite(fits.w) & fits.on_boundary)).size:
        part = fits.take(rows)
        if (wider := part.model.extended) is not None:
            put(JointFits.of(estimate(wider, part.estimate.best.theta), fits.hypothesis), rows)
    return result, other


def _along_departure(fits: JointFits, result: JointScores) -> None:
    """With a variance on its bound, where each fit is an integral and simulation would take minutes.

    One combination of the constraints has the same constrained fit as all of them. The default tests that one, and
    Scheffe's argument turns its t into F, as it does exactly in the linear model.
    """
    hypothesis, constrained, count = fits.hypothesis, fits.constrained, fits.hypothesis.df
    is_open = (result.reasons == int(Reason.PROFILE)) & ~fits.estimate.is_infinite & (fits.w > _NEGLIGIBLE_W)
    for row in np.flatnonzero(is_open & hypothesis.joint.is_flat & (not hypothesis.is_on_boundary))[:, None]:
        fitted, way = fits.estimate.take(row), (constrained.multipliers[row, None] @ constrained.gradients[row])[0]
        way /= np.linalg.norm(way)
        plane = Linear(way[0], -float(way[0] @ constrained.theta[row[0]]))
        subject = Subject(fitted, Interest(hypothesis.name, Scale(), plane))
        with contextlib.suppress(RootstarError):
            tail, df = special.ndtr(-np.abs(subject.scores(np.zeros(1)))), shared_df([subject], fitted, way, "auto")
            pvalue = special.fdtrc(count, df, special.stdtrit(df, np.maximum(tail, 1e-300)) ** 2 / count)
            if np.isfinite(pvalue).all():
                result.plain.put(row, -special.ndtri(pvalue), Reason.EDGE)


def _w(fits: JointFits) -> Array:
    return fits.w


def _w_double_star(fits: JointFits) -> Array:
    return _adjusted(fits)[0].statistics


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


def _simulate(
    fits: JointFits, result: JointScores, wanted: Array, statistic: Statistic, count: int, enough: float
) -> None:
    """Refer these of the result's statistics to their own distribution."""
    if (rows := np.flatnonzero(wanted)).size:
        pvalues = simulated_pvalues(fits.take(rows), statistic, result.statistics[rows], count, enough)
        result.plain.put(rows[~np.isnan(pvalues)], -special.ndtri(pvalues[~np.isnan(pvalues)]), Reason.CALIBRATED)
