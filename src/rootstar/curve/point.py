"""Constrained fits at some positions, and the statistics that follow from them, each computed once and on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from rootstar.model.base import Canonical, tangent_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, times
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Optimum, Status
from rootstar.theory import roots

# A ratio's denominator whose likelihood root at 0 is beyond this has a known sign.
CLEARLY_NONZERO = 1.959964


def _tangent_at_estimate(profile: Profile) -> tuple[Canonical, roots.AtEstimate]:
    estimate = profile.estimate
    canonical = tangent_of(profile.model).canonical(estimate.best.theta)
    phi, jacobian = canonical(estimate.best.theta)
    padded = _padded(jacobian, profile)
    return canonical, roots.at_estimate(estimate.information, estimate.covariance, profile.gradient, phi, padded)


def _deviance_at_infinity(profile: Profile) -> Array:
    return 2 * (profile.estimate.best.loglik - profile.at(np.full(len(profile), np.pi / 2)).loglik)


def _padded(matrices: Array, profile: Profile) -> Array:
    """With a unit in each direction that ran to infinity, determinants are those of the rows that remain."""
    return matrices if profile.estimate.recession is None else matrices + profile.estimate.recession


class Point:
    """One position for each data set of a profile, or any number for its only one."""

    def __init__(self, profile: Profile, positions: Array) -> None:
        self.profile, self.positions = profile, positions

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Array) -> Point:
        part = Point(self.profile.take(rows), self.positions[rows])
        if "fits" in vars(self):
            part.fits = self.fits.take(rows)
        return part

    def beside(self, rows: Array, positions: Array) -> Point:
        """New positions, shaped (rows, count), for the data sets of some rows. The result is flat, row by row."""
        return Point(self.profile.take(np.repeat(rows, positions.shape[1])), positions.ravel())

    def each(self, per_data_set: Array) -> Array:
        return np.broadcast_to(per_data_set, (len(self), *per_data_set.shape[1:]))

    @functools.cached_property
    def fits(self) -> Optimum:
        return self.profile.at(self.positions)

    @functools.cached_property
    def offset(self) -> Array:
        return self.profile.interest.offset(self.positions, self.profile.centre)

    @functools.cached_property
    def side(self) -> Array:
        """The sign of r."""
        interest = self.profile.interest
        if not interest.circular:
            return np.where(self.offset > 0, -1.0, 1.0)
        # On a circle "above the estimate" has no meaning, so the slope of the profile decides. That balances the
        # tails. But once infinity is ruled out the ratio lives on the line again, and the usual order holds.
        slope = self.fits.multiplier * interest.slope(self.fits.theta, self.positions)
        side = np.where(np.where(np.isfinite(slope), slope, -self.offset) < 0, -1.0, 1.0)
        usual = np.where(np.tan(self.positions) > np.tan(self.profile.centre), -1.0, 1.0)
        if (rows := np.flatnonzero(side != usual)).size:
            may_be_infinite = self.profile.derived_rows(_deviance_at_infinity, rows) < CLEARLY_NONZERO**2
            side[rows] = np.where(may_be_infinite, side[rows], usual[rows])
        return side

    @functools.cached_property
    def root(self) -> Array:
        """r: infinite beyond the interest's range, and NaN where a fit failed."""
        root = roots.r(self.profile.estimate.best.loglik, self.fits.loglik, self.side, self.profile.slack)
        if self.fits.status.any():
            outside = (self.fits.status == Status.OUT_OF_RANGE) & self.profile.estimate.best.found
            root[outside] = self.side[outside] * np.inf
        return root

    @functools.cached_property
    def outward_root(self) -> Array:
        """r, kept from falling back beyond where the survey found it higher.

        Only modes that the fit knows of give a set further pieces. A mirror image that one far value happens to reach
        must not make its test disagree with the limits.
        """
        profile = self.profile
        if not profile.is_surveyed or profile.interest.circular:
            return self.root
        positions, deviances, _ = profile.surveyed(np.arange(len(self)))
        centre, own = self.each(profile.centre)[:, None, None], self.positions[:, None, None]
        passed = np.where((positions - centre) * (own - positions) > 0, np.nan_to_num(deviances), 0).max((1, 2))
        for mode in profile.estimate.rivals:
            passed[self.each(mode.found)] = 0
        return self.side * np.maximum(np.abs(self.root), np.sqrt(np.maximum(passed, 0)))

    @functools.cached_property
    def log_nuisance(self) -> Array:
        return roots.log_nuisance_information(_padded(self.fits.information, self.profile), self.fits.gradient)

    @functools.cached_property
    def _canonical(self) -> tuple[Array, Array]:
        phi, jacobian = self.profile.derived(_tangent_at_estimate)[0](self.fits.theta)
        return phi, _padded(jacobian, self.profile)

    @functools.cached_property
    def modification(self) -> Array:
        """The modified profile log-likelihood less the profile, measured from its value at the estimate."""
        profile, top = self.profile, self.profile.derived(_tangent_at_estimate)[1]
        variance = np.vecdot(profile.gradient, times(profile.estimate.covariance, profile.gradient))
        at_estimate = -(top.log_information + np.log(variance)) / 2
        return roots.modified_profile(top, self._canonical[1], self.fits.gradient, self.log_nuisance) - at_estimate

    def _raw_correction(self) -> Array:
        top = self.profile.derived(_tangent_at_estimate)[1]
        sign, log_q = roots.q(top, *self._canonical, self.fits.gradient, self.log_nuisance)
        return roots.correction(self.root, self.side if self.profile.interest.circular else sign, log_q)

    @functools.cached_property
    def correction(self) -> Array:
        """r* - r."""
        return self.bridged(Point._raw_correction)

    @functools.cached_property
    def nuisance_part(self) -> Array:
        """The part of r* - r that allows for fitting the nuisance parameters."""
        return self.bridged(lambda point: -point.modification / point.root)

    def bridged(self, quotient: Callable[[Point], Array]) -> Array:
        """Something divided by r, which is 0/0 at the estimate, joined up across it by a straight line."""
        values = quotient(self)
        rows, share, ends = self._bridge
        if ends is not None:
            pairs = quotient(ends).reshape(-1, 2)
            below, above = np.where(np.isfinite(pairs), pairs, pairs[:, ::-1]).T
            values[rows] = below + share * (above - below)
        return values

    @functools.cached_property
    def _bridge(self) -> tuple[Array, Array, Point | None]:
        profile = self.profile
        # Rounding error in r* grows like noise / r**3, so the gap widens with the size of the log-likelihood.
        noise = profile.model.numerics.noise * np.abs(profile.estimate.best.loglik)
        half = np.maximum(0.03, np.cbrt(1e6 * noise)) * profile.standard_error
        rows = np.flatnonzero((np.abs(self.offset) < half) & profile.is_determined)
        if not rows.size:
            return rows, rows, None
        half, centre = rows_of(half, rows), rows_of(profile.centre, rows)
        ends = self.beside(rows[: len(half)], centre[:, None] + half[:, None] * np.array([-1, 1]))
        return rows, (self.offset[rows] / half + 1) / 2, ends
