"""Where the joint posterior's modes are: one point with a covariance for each, to start everything else from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, spectrum
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status
from rootstar.posterior.conditional_modes import climb
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.proposal import lower_root
from rootstar.priors.bound import BoundPrior

_MOST_MODES = 4
_MOST_STARTS = 12
_NEGLIGIBLE = 10.0


class Mode(NamedTuple):
    x: Array
    root: Array
    """A square root of the covariance."""


def finite_starts(profile: Profile, prior: BoundPrior) -> tuple[Array, Array]:
    """The likelihood's modes and their covariances. The first moves if the prior on the interest rules it out."""
    theta, covariance = profile.estimate.finite_start
    marks = np.array([mark for mark in prior.landmarks if np.isfinite(mark)])
    if marks.size and not prior.at(profile.interest.position(theta))[0] > -np.inf:
        fit = profile.at(np.array([np.median(marks)]))
        theta = fit.theta if fit.status[0] == Status.CONVERGED else theta
    for rival in profile.estimate.rivals:
        theta = np.concatenate([theta, rival.theta])
        covariance = np.concatenate([covariance, positive_inverse(rival.information)])
    return theta, covariance


def likelihood_modes(joint: JointPosterior, theta: Array, covariance: Array) -> list[Mode]:
    x, covariance = joint.near(theta, covariance)
    return [Mode(*pair) for pair in zip(x, square_root(covariance))]


def square_root(covariance: Array) -> Array:
    scales = np.sqrt(covariance.diagonal(axis1=-1, axis2=-2))[..., None]
    values, vectors = spectrum(covariance / scales / scales.mT)
    return scales * vectors * np.sqrt(np.maximum(values, 1e-15))[..., None, :]


def feasible(joint: JointPosterior, mode: Mode) -> Mode:
    """The mode, or a point near it where the density is not zero."""
    x = mode.x
    if np.isfinite(joint(x[None])[0]):
        return mode
    natural = joint.parameters.natural(joint.theta(x))
    (low, high), middles = joint.prior.traits.support, joint.prior.traits.centre
    outside = {k: middles[k] for k in range(len(natural)) if not low[k] < natural[k] < high[k]}
    mirrored = {k: abs(value) for k, value in enumerate(natural)}
    centres = [joint.with_natural(x, values) for values in (outside, mirrored)]
    noise = np.random.default_rng(0).standard_normal((4096, len(x))) * np.geomspace(0.1, 1e3, 4096)[:, None]
    for points in (np.array(centres), *(centre + noise @ mode.root.T for centre in (x, centres[0]))):
        if np.isfinite((logs := joint(np.where(np.isfinite(points), points, x))).max()):
            return Mode(points[logs.argmax()], mode.root)
    raise NotAvailableError(
        "The prior is zero or undefined at every point that was tried, out to 1,000 standard errors from the estimate. "
        "Check its range and its units. For a narrow range, use a dict of SciPy distributions."
    )


def _prior_starts(joint: JointPosterior, x: Array) -> list[Array]:
    """Where a prior that is not normal may make a mode of its own: at its centre, or for a function, at zero."""
    centres = {index: middle for index, middle in enumerate(joint.prior.traits.centre) if not np.isnan(middle)}
    if joint.prior.traits.is_opaque:
        free = [k for k, name in enumerate(joint.parameters.names) if name not in joint.parameters.transforms]
        centres = dict.fromkeys(free, 0.0) | centres
    singles = [{index: value} for index, value in centres.items()] if 1 < len(centres) <= _MOST_STARTS else []
    starts = [joint.with_natural(x, values) for values in (centres, *singles) if values]
    return [start for start in starts if np.isfinite(start).all()]


def posterior_modes(joint: JointPosterior, theta: Array, covariance: Array) -> list[Mode]:
    """The modes that carry mass, the heaviest first. Where none is found, the likelihood's own."""
    modes = likelihood_modes(joint, theta, covariance)
    if not joint.has_prior and len(modes) == 1:
        return modes
    modes[0] = feasible(joint, modes[0])
    modes += [Mode(x, modes[0].root) for x in _prior_starts(joint, modes[0].x)]
    starts, frames = (np.array(part) for part in zip(*modes))
    maxima = climb(joint, starts, frames)
    roots = lower_root(frames @ maxima.root)
    masses = maxima.peak + np.linalg.slogdet(roots)[1]
    # A search that neither settled nor met any curvature is on its way to infinity.
    masses[~maxima.is_sound & ~(np.abs(maxima.curvatures).min(1) > 0.01)] = -np.inf
    found: list[Mode] = []
    for index in np.argsort(-masses):
        candidate = Mode(maxima.x[index], roots[index])
        if masses[index] > masses.max() - _NEGLIGIBLE and all(_differ(joint, candidate, other) for other in found):
            found.append(candidate)
    return found[:_MOST_MODES] or modes[:1]


def _differ(joint: JointPosterior, first: Mode, second: Mode) -> bool:
    """Whether the density sags between two points, as it does not along one ridge or edge."""
    if all(np.linalg.norm(np.linalg.solve(candidate.root, first.x - second.x)) < 1.5 for candidate in (first, second)):
        return False
    logs = joint(np.linspace(first.x, second.x, 17))
    return bool((logs < np.linspace(logs[0], logs[-1], 17) - 0.3).any())
