"""Where the joint posterior's modes are: one point with a covariance for each, to start everything else from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rootstar.errors import NotAvailableError
from rootstar.model.parameters import Parameters
from rootstar.numerics import Array
from rootstar.numerics.linalg import positive_inverse, spectrum
from rootstar.optimum.profile import Profile
from rootstar.optimum.result import Status
from rootstar.posterior.conditional_modes import climb, lower_root
from rootstar.posterior.target import Target
from rootstar.priors.density import Density
from rootstar.priors.named import Stated, select

_MOST_ANCHORS = 4
_MOST_STARTS = 12
_NEGLIGIBLE = 10.0


class Anchor(NamedTuple):
    x: Array
    root: Array
    """A square root of the covariance."""


def indices_of(parameters: Parameters, factor: Stated) -> Array:
    return select(parameters.grouped(np.arange(len(parameters.names))[None]), factor.names)[0]


def finite_starts(profile: Profile, density: Density) -> tuple[Array, Array]:
    """The likelihood's modes and their covariances. The first moves if the prior on the interest rules it out."""
    theta, covariance = profile.estimate.finite_start
    marks = np.array([mark for mark in density.landmarks if np.isfinite(mark)])
    if marks.size and not density.at(profile.interest.position(theta))[0] > -np.inf:
        fit = profile.at(np.array([np.median(marks)]))
        theta = fit.theta if fit.status[0] == Status.CONVERGED else theta
    for rival in profile.estimate.rivals:
        theta = np.concatenate([theta, rival.theta])
        covariance = np.concatenate([covariance, positive_inverse(rival.information)])
    return theta, covariance


def likelihood_anchors(target: Target, theta: Array, covariance: Array) -> list[Anchor]:
    x, covariance = target.near(theta, covariance)
    return [Anchor(*pair) for pair in zip(x, square_root(covariance))]


def square_root(covariance: Array) -> Array:
    scales = np.sqrt(covariance.diagonal(axis1=-1, axis2=-2))[..., None]
    values, vectors = spectrum(covariance / scales / scales.mT)
    return scales * vectors * np.sqrt(np.maximum(values, 1e-15))[..., None, :]


def _medians(target: Target) -> dict[int, tuple[float, float, float]]:
    """The support and a central value of each parameter whose stated prior is not normal."""
    found: dict[int, tuple[float, float, float]] = {}
    for factor in target.density.named:
        if isinstance(factor, Stated) and not factor.distribution.is_normal:
            indices, distribution = indices_of(target.parameters, factor), factor.distribution
            columns = np.broadcast_arrays(indices, *distribution.support, distribution.median)
            found |= {int(index): (low, high, middle) for index, low, high, middle in zip(*map(np.ravel, columns))}
    return found


def feasible(target: Target, anchor: Anchor) -> Anchor:
    """The anchor, or a point near it where the density is not zero."""
    x = anchor.x
    if np.isfinite(target(x[None])[0]):
        return anchor
    natural = target.parameters.natural(target.theta(x))
    outside = {k: middle for k, (low, high, middle) in _medians(target).items() if not low < natural[k] < high}
    mirrored = {k: abs(value) for k, value in enumerate(natural)}
    centres = [target.with_natural(x, values) for values in (outside, mirrored)]
    noise = np.random.default_rng(0).standard_normal((4096, len(x))) * np.geomspace(0.1, 1e3, 4096)[:, None]
    for points in (np.array(centres), *(centre + noise @ anchor.root.T for centre in (x, centres[0]))):
        if np.isfinite((logs := target(np.where(np.isfinite(points), points, x))).max()):
            return Anchor(points[logs.argmax()], anchor.root)
    raise NotAvailableError(
        "The prior is zero or undefined at every point that was tried, out to 1,000 standard errors from the estimate. "
        "Check its range and its units. For a narrow range, use a dict of SciPy distributions."
    )


def _prior_starts(target: Target, x: Array) -> list[Array]:
    """Where a prior that is not normal may make a mode of its own: at its centre, or for a function, at zero."""
    centres = {index: middle for index, (_, _, middle) in _medians(target).items()}
    if not all(isinstance(factor, Stated) for factor in target.density.named):
        free = [k for k, name in enumerate(target.parameters.names) if name not in target.parameters.transforms]
        centres = dict.fromkeys(free, 0.0) | centres
    singles = [{index: value} for index, value in centres.items()] if 1 < len(centres) <= _MOST_STARTS else []
    starts = [target.with_natural(x, values) for values in (centres, *singles) if values]
    return [start for start in starts if np.isfinite(start).all()]


def posterior_anchors(target: Target, theta: Array, covariance: Array) -> list[Anchor]:
    """The modes that carry mass, the heaviest first. Where none is found, the likelihood's own."""
    anchors = likelihood_anchors(target, theta, covariance)
    if not target.has_prior and len(anchors) == 1:
        return anchors
    anchors[0] = feasible(target, anchors[0])
    anchors += [Anchor(x, anchors[0].root) for x in _prior_starts(target, anchors[0].x)]
    starts, frames = (np.array(part) for part in zip(*anchors))
    summits = climb(target, starts, frames)
    roots = lower_root(frames @ summits.root)
    masses = summits.height + np.linalg.slogdet(roots)[1]
    # A search that neither settled nor met any curvature is on its way to infinity.
    masses[~summits.is_sound & ~(np.abs(summits.curvatures).min(1) > 0.01)] = -np.inf
    modes: list[Anchor] = []
    for index in np.argsort(-masses):
        mode = Anchor(summits.x[index], roots[index])
        if masses[index] > masses.max() - _NEGLIGIBLE and all(_differ(target, mode, other) for other in modes):
            modes.append(mode)
    return modes[:_MOST_ANCHORS] or anchors[:1]


def _differ(target: Target, first: Anchor, second: Anchor) -> bool:
    """Whether the density sags between two points, as it does not along one ridge or wall."""
    if all(np.linalg.norm(np.linalg.solve(mode.root, first.x - second.x)) < 1.5 for mode in (first, second)):
        return False
    logs = target(np.linspace(first.x, second.x, 17))
    return bool((logs < np.linspace(logs[0], logs[-1], 17) - 0.3).any())
