"""Where the joint posterior's modes are: one point with a covariance for each, to start everything else from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.numerics import Array
from rootstar.numerics.linalg import outer, positive_inverse, spectrum
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status
from rootstar.posterior.conditional_modes import climb
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.peaks import Peaks, too_many_modes
from rootstar.posterior.proposal import lower_root
from rootstar.priors.bound import BoundPrior

_MOST_MODES = 32
_MOST_STARTS = 12
_NEGLIGIBLE = 10.0
_SCATTERED = 16384


class Mode(NamedTuple):
    x: Array
    root: Array
    """A square root of the covariance."""
    guide: JointPosterior | None = None
    """A smooth density to search in place of the true one, if this is the mode of a part of a mixture."""
    share: float = 1.0
    """Roughly its mass, beside that of the heaviest."""


def rough_normal(estimate: Estimate) -> tuple[Array, Array]:
    """A point and a covariance for each likelihood. From a bound it may fall by its slope alone, with no curvature."""
    theta, covariance = estimate.finite_start
    if (is_held := estimate.at_bound & ~estimate.is_infinite[:, None]).any():
        falls = np.abs(estimate.model.derivatives(theta)[1]) * np.sqrt(covariance.diagonal(axis1=1, axis2=2))
        shrink = np.where(is_held, 1 / np.fmax(falls, 1), 1)
        covariance = covariance * outer(shrink, shrink)
    return theta, covariance


def finite_starts(profile: Profile, prior: BoundPrior) -> tuple[Array, Array]:
    """The likelihood's modes and their covariances. The first moves if the prior on the interest rules it out."""
    theta, covariance = rough_normal(profile.estimate)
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


def _scattered_starts(joint: JointPosterior, mode: Mode) -> list[Array]:
    """A function may have modes anywhere. These are the highest of many points, a standard error apart."""
    z = 1.5 * np.random.default_rng(0).standard_normal((_SCATTERED, joint.size))
    x, squares = mode.x + z @ mode.root.T, np.vecdot(z, z)
    logs = np.nan_to_num(joint.log_prior(x), nan=-np.inf)
    # The prior's own trend would fill the list from one edge of the scatter.
    inner = np.where(squares < 2.25 * joint.size + 4, logs, -np.inf)
    best = []
    for scores in (inner, logs - squares / 2):
        for _ in range(_MOST_STARTS // 2):
            best.append(top := scores.argmax())
            scores[z @ z[top] > (squares + squares[top] - 1) / 2] = -np.inf
    return [x[top] for top in set(best) if logs[top] > -1e300]


def _spike_start(joint: JointPosterior, mode: Mode, spike: Array) -> list[Mode]:
    """On the spike, and as narrow as it is."""
    own = np.flatnonzero(np.isfinite(spike))
    if (
        len(spike) > joint.size
        or not np.isfinite(x := joint.with_natural(mode.x, dict(zip(own.tolist(), spike[own])))).all()
    ):
        return []
    pulls, steps = joint.gauges[own] @ mode.root, np.geomspace(1e-9, 1, 60)
    lengths = np.linalg.norm(pulls, axis=1, keepdims=True)
    moves = steps[:, None, None] * lengths * np.linalg.inv(joint.gauges).T[own]
    has_fallen = (
        joint.log_prior((x + moves).reshape(-1, joint.size)).reshape(len(steps), -1) < joint.log_prior(x[None]) - 0.5
    )
    widths = steps[np.where(has_fallen.any(0), has_fallen.argmax(0), -1), None] * lengths
    precision = np.linalg.qr(np.vstack([pulls / widths, np.eye(joint.size)]), "r")
    return [Mode(x, mode.root @ np.linalg.inv(precision))]


def _climbed(joint: JointPosterior, starts: list[Mode], guide: JointPosterior | None) -> list[tuple[float, Mode]]:
    """The distinct modes above these starts, or near where the prior suggests, each with its log mass."""
    first = feasible(joint, starts[0])
    more = _prior_starts(joint, first.x) + (
        _scattered_starts(joint, starts[0]) if joint.prior.traits.is_opaque and guide is None else []
    )
    starts = [first, *starts[1:], *(Mode(x, first.root) for x in more)]
    x, roots = np.array([start.x for start in starts]), np.array([start.root for start in starts])
    # The prior's differences are as wide as the last guess at the mode, which may be far too wide for a function.
    for _ in range(2 if joint.prior.traits.is_opaque else 1):
        maxima = climb(joint, x, roots)
        x, roots = maxima.x, lower_root(roots @ maxima.root)
        if maxima.curvatures.max() < 100:
            break
    masses = maxima.peak + np.linalg.slogdet(roots)[1]
    # A search that neither settled nor met any curvature is on its way to infinity.
    masses[~maxima.is_sound & ~(np.abs(maxima.curvatures).min(1) > 0.01)] = -np.inf
    found: list[tuple[float, Mode]] = []
    for index in np.argsort(-masses):
        mode = Mode(x[index], roots[index], guide)
        if masses[index] > masses.max() - _NEGLIGIBLE and all(_differ(joint, mode, other) for _, other in found):
            found.append((masses[index], mode))
    return found or [(-np.inf, first)]


def posterior_modes(joint: JointPosterior, starts: list[Mode], peaks: Peaks) -> list[Mode]:
    """The modes that carry mass, the heaviest first. Where none is found, the likelihood's own."""
    if not joint.has_prior and len(starts) == 1:
        return starts
    guides = [JointPosterior(joint.model, prior) for prior in peaks.priors(joint.prior)] if peaks.bumps else []
    found = [pair for guide in guides for pair in _climbed(guide, starts, guide)]
    if not (guides and peaks.are_independent()):
        spikes = [start for spike in joint.prior.spikes for start in _spike_start(joint, starts[0], spike)]
        found = _climbed(joint, starts + spikes + [mode for _, mode in found], None)
    found.sort(key=lambda pair: -pair[0])
    shares = np.exp(np.nan_to_num([mass - found[0][0] for mass, _ in found]))
    left = shares[::-1].cumsum()[::-1] / shares.sum()
    if left[_MOST_MODES:].any() and left[_MOST_MODES] > 3e-4:
        raise too_many_modes()
    count = min(int((left > np.exp(-_NEGLIGIBLE)).sum()), _MOST_MODES)
    return [mode._replace(share=share) for (_, mode), share in zip(found[:count], shares)]


def _differ(joint: JointPosterior, first: Mode, second: Mode) -> bool:
    """Whether the density sags between two points, as it does not along one ridge or edge."""
    if all(np.linalg.norm(np.linalg.solve(candidate.root, first.x - second.x)) < 1.5 for candidate in (first, second)):
        return False
    logs = joint(np.linspace(first.x, second.x, 17))
    return bool((logs < np.linspace(logs[0], logs[-1], 17) - 0.3).any())
