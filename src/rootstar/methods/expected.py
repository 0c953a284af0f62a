"""r, with its cut-offs from r* of the expected log-likelihood.

The observed information vanishes as a variance nears 0 or a second mode forms, and r* then spikes. The mean
log-likelihood of data drawn at the estimate has a smooth maximum there, even on a bound. Its r* says how far r must
go. In a full exponential family the two likelihoods are the same, and this is r* itself.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.methods.boundary import MOST_PAST_BOUND, beside_root
from rootstar.methods.modified import modified_rstar
from rootstar.methods.smooth import ScoreCurves
from rootstar.model.base import Model, Tangent, sampling_of
from rootstar.model.likelihood import Likelihood
from rootstar.model.parameters import Role
from rootstar.numerics import Array, special
from rootstar.numerics.linalg import positive_inverse, times
from rootstar.optimum.estimate import Estimate, estimate
from rootstar.optimum.profile import Profile

# Rows say nothing of how few the clusters are. With this share, two clusters to spare leave r* out by half a point.
_LEAST_SHARE = 0.25


def expected_rstar(point: Point) -> Scores | None:
    sampling = point.profile.model.sampling
    if sampling is None or sampling.expected_loglik is None:
        return None
    profile, root = point.profile, point.outward_root
    curves = profile.derived(_curves)
    values = curves(root).values
    if (rows := np.flatnonzero((profile.estimate.best.on_boundary | point.fits.on_boundary) & np.isfinite(root))).size:
        lifted = root.copy()
        lifted[rows] = _lifted(point.take(rows), root[rows])
        # Responses that vary less than their model allows never make a set narrower than the likelihood's own.
        reach = np.maximum(np.abs(values), np.abs(root) + MOST_PAST_BOUND * profile.is_at_bound)
        values = np.clip(curves(lifted).values, -reach, reach)
        # Nor do they rule out the bound on which the estimate lies.
        values = np.where(profile.is_at_bound & (values * root <= 0), beside_root(values, root), values)
    return Scores.of(np.where(_is_endless(profile.estimate), np.nan, values), Reason.EXPECTED)


def _is_endless(fitted: Estimate) -> Array:
    """A correlation that is undetermined, because its variances are 0, has not run to infinity."""
    if fitted.recession is None or fitted.model.bounds is None:
        return fitted.is_infinite
    return (fitted.recession.diagonal(0, 1, 2) * np.isinf(np.subtract(*fitted.model.bounds))).sum(1) > 0.5


def _lifted(point: Point, root: Array) -> Array:
    """r as it would be if each fit could take one step of scoring past its bounds, as the cut-offs suppose."""
    profile, fits = point.profile, point.fits
    gain = _gain(profile.model, profile.estimate.best.theta) - _gain(profile.model, fits.theta, fits.gradient)
    return point.side * np.sqrt(root**2 + np.clip(gain, -(root**2), root**2 + MOST_PAST_BOUND**2 * profile.is_at_bound))


def _gain(model: Model, theta: Array, gradient: Array | None = None) -> Array:
    """Twice the rise in the log-likelihood by that step, within any constraint."""
    score, covariance = model.derivatives(theta)[1], positive_inverse(sampling_of(model).expected_information(theta))
    step = times(covariance, score)
    held = 0 if gradient is None else np.vecdot(step, gradient) ** 2 / np.vecdot(gradient, times(covariance, gradient))
    return np.nan_to_num(np.vecdot(step, score) - held)


class _Expected(Model):
    """A model with another log-likelihood, and its own phi."""

    def __init__(self, model: Model, likelihood: Likelihood, centre: Array) -> None:
        self._model, self._likelihood, self._centre = model, likelihood, centre
        self.parameters, self.nobs, self.description = model.parameters, model.nobs, model.description
        self.numerics, self.bounds = likelihood.numerics, likelihood.bounds

    def take(self, rows: Array) -> _Expected:
        if len(self._centre) == 1:
            return self
        return _Expected(self._model.take(rows), self._likelihood.take(rows), self._centre[rows])

    def start(self) -> Array:
        return self._centre

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        return self._likelihood.derivatives(theta)

    def unit_logliks(self, theta: Array) -> Array:
        return self._likelihood.loglik(theta)[:, None]

    @property
    def tangent(self) -> Tangent | None:
        return self._model.tangent


def _centre(profile: Profile) -> Array:
    """The mean of the constrained fits, as r runs over its normal law.

    A variance there has back what fitting the interest took from it. Unlike the estimate, it does not jump when
    another mode becomes the highest.
    """
    estimate = profile.estimate.finite_start[0]
    _, deviances, thetas = profile.surveyed(np.arange(len(profile)))
    tails = special.ndtr(-np.sqrt(np.maximum(np.insert(deviances, 0, 0, axis=2), 0)))
    thetas = np.concatenate([np.broadcast_to(estimate[:, None, None], thetas[:, :, :1].shape), thetas], axis=2)
    middles = (thetas[:, :, 1:] + thetas[:, :, :-1]) / 2
    weights = np.abs(np.diff(tails))[..., None] * np.isfinite(middles)
    centre = np.nansum(weights * middles, (1, 2)) / np.nansum(weights, (1, 2))
    return np.where(np.isfinite(centre), centre, estimate)


def _is_in_mean(profile: Profile) -> bool:
    parameters = profile.model.parameters
    others = [name not in parameters.with_role(Role.COEFFICIENT, Role.LEVEL) for name in parameters.names]
    return not np.nan_to_num(profile.gradient)[:, parameters.basis[others].any(0)].any()


def _towards_root_form(share: float, point: Point) -> Scores:
    """Part of the way from r* to the signed root of r**2 + 2 log(q / r), Skovgaard's (2001) other form.

    That form follows Student's t closely however many coefficients there are, and needs no modified maximum, which an
    unbalanced design blurs. Only the part of the correction that changes sign with r takes it.
    """
    shift = point.profile.derived_rows(_correction_at_estimate, np.arange(len(point)))
    odd = point.correction - shift
    root_form = point.side * np.sqrt(np.maximum(point.root * (point.root + 2 * odd), 0))
    return Scores.of(shift + share * root_form + (1 - share) * (point.root + odd), Reason.EXPECTED)


def _correction_at_estimate(profile: Profile) -> Array:
    return Point(profile, profile.centre).correction


def _curves(profile: Profile) -> ScoreCurves:
    expected = sampling_of(profile.model).expected_loglik
    assert expected is not None
    model = _Expected(profile.model, *expected(_centre(profile)))
    # Its variances may be negative, so the interest's range is left to the solver to find.
    interest = dataclasses.replace(profile.interest, low=-np.inf, high=np.inf)
    expected_profile = Profile(estimate(model), interest)
    if not _is_in_mean(expected_profile):
        return ScoreCurves(expected_profile, modified_rstar)
    # Student's t lies between the two forms. It is nearer the second as the other coefficients use up the rows.
    share = np.clip(2 * (model.start().shape[1] - 2) / model.nobs, _LEAST_SHARE, 1)
    return ScoreCurves(expected_profile, functools.partial(_towards_root_form, float(share)))
