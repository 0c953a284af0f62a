"""r* with a variance free to go negative, as it may in a balanced design. That is the analysis of variance."""

import dataclasses

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.methods.boundary import within_reach
from rootstar.methods.modified import modified_rstar
from rootstar.methods.smooth import Smoothed
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status


def extended_rstar(point: Point) -> Scores | None:
    profile = point.profile
    if (wider := profile.derived(_without_bounds)) is None:
        return None
    scores = wider.derived(Smoothed(modified_rstar))(Point(wider.afresh(), point.positions).root)
    if (rows := np.flatnonzero(point.each(profile.estimate.best.on_boundary))).size:
        scores.put(rows, within_reach(scores.values[rows], point.take(rows).root), Reason.EXTENDED)
    # With too few groups for the coefficients, the likelihood can be unbounded there.
    scores.values[point.each(wider.estimate.best.status != Status.CONVERGED)] = np.nan
    return scores


def _without_bounds(profile: Profile) -> Profile | None:
    if (model := profile.model.extended) is None:
        return None
    interest = dataclasses.replace(profile.interest, low=-np.inf, high=np.inf)
    return Profile(estimate(model, profile.estimate.best.theta), interest)
