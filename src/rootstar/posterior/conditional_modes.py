"""The highest point of the joint posterior within each of a batch of planes, and the curvature there."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootstar.model.likelihood import Likelihood, Numerics, margin_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import rows_of, spectrum, times
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise
from rootstar.posterior.joint import JointPosterior

# A prior's wide differences are not quite its derivatives, so a step that loses a little is let through.
_SLACK = 0.01


class Maxima(NamedTuple):
    x: Array
    peak: Array
    """-inf where the density is zero or undefined at the start."""
    root: Array
    """In the frame's own coordinates: a square root of the covariance of the normal density that fits there."""
    is_sound: Array
    """Whether that is a smooth maximum. If not, `root` is no more than a guess."""
    curvatures: Array
    """Of the log density along each column of `root`, before that was scaled."""


@dataclass
class Within(Likelihood):
    """The posterior at `origin + frame @ y`, times exp(`lean @ x`)."""

    joint: JointPosterior
    origin: Array
    frame: Array
    steps: Array
    """For the prior's derivatives, in each gauge."""
    lean: Array | None = None

    def __post_init__(self) -> None:
        self.numerics = Numerics(self.joint.model.numerics.cost, tolerance=1e-3, slack=_SLACK)

    def point(self, y: Array) -> Array:
        return self.origin + times(self.frame, y)

    def take(self, rows: Array) -> Within:
        origin, frame, steps = (rows_of(part, rows) for part in (self.origin, self.frame, self.steps))
        return Within(
            self.joint.take(rows), origin, frame, steps, None if self.lean is None else rows_of(self.lean, rows)
        )

    def loglik(self, theta: Array) -> Array:
        x, joint = self.point(theta), self.joint
        logs = joint.model.loglik(joint.theta(x)) + (joint.log_prior(x) if joint.has_prior else 0)
        return logs if self.lean is None else logs + np.vecdot(x, self.lean)

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        x = self.point(theta)
        logs, score, information = self.joint.derivatives(x, self.steps)
        if self.lean is not None:
            logs, score = logs + np.vecdot(x, self.lean), score + self.lean
        return logs, times(self.frame.mT, score), self.frame.mT @ information @ self.frame


def climb(
    joint: JointPosterior,
    start: Array,
    frame: Array,
    lean: Array | None = None,
    iterations: int = 25,
    is_rough: bool = False,
) -> Maxima:
    """From each row of `start`, within the span of its frame, whose columns are about a standard deviation long."""
    spreads = np.linalg.norm(joint.gauges @ frame, axis=2)
    steps = 0.05 * np.maximum(spreads, 1e-6 * np.linalg.norm(joint.gauges, axis=1))
    lean = None if lean is None else lean[None]
    # The last step is taken without another evaluation, so a costly search stops sooner.
    climbed = functools.partial(
        _climbed, iterations=iterations, tolerance=0.03 if joint.is_cheap else 0.6 if is_rough else 0.15
    )
    if joint.is_cheap or not (joint.prior.rule and joint.prior.on_theta):
        return climbed(Within(joint, start, frame, steps, lean))
    # Each slope of a prior like Jeffreys' takes many determinants. The first serves wherever the prior keeps to it.
    bare = JointPosterior(joint.model, dataclasses.replace(joint.prior, on_theta=()))

    def left_out(x: Array) -> Array:
        return joint.log_prior(x) - bare.log_prior(x)

    around = start[:, None] + 0.05 * frame.mT
    first = left_out(start)
    rises = (left_out(around.reshape(-1, joint.size)).reshape(len(start), -1) - first[:, None]) / 0.05
    slopes = times(np.linalg.pinv(np.nan_to_num(frame)).mT, rises)
    maxima = climbed(Within(bare, start, frame, steps, slopes + (0 if lean is None else lean)))
    maxima.peak[:] += (last := left_out(maxima.x))
    misses = last - first - np.vecdot(slopes, maxima.x - start)
    if (rows := np.flatnonzero(~(np.abs(misses) < 0.5))).size:
        for kept, better in zip(maxima, climbed(Within(joint, start, frame, steps, lean).take(rows))):
            kept[rows] = better
    return maxima


def _climbed(within: Within, iterations: int, tolerance: float) -> Maxima:
    joint, frame, lean = within.joint, within.frame, within.lean
    count, _, size = frame.shape
    # Near a kink Newton's method never settles. Any point there serves as the centre of a proposal.
    found = maximise(within, np.zeros((count, size)), tolerance=tolerance, iterations=iterations)
    x = within.point(np.nan_to_num(found.theta))
    peak = np.where(found.found, found.loglik, np.nan)
    if (rows := np.flatnonzero(np.isnan(peak))).size:
        peak[rows] = within.take(rows).loglik(np.nan_to_num(found.theta[rows]))
    curvatures, vectors = spectrum(found.information)
    is_sound = (found.status == Status.CONVERGED) & (curvatures[:, 0] > 0)
    usable = np.where(is_sound[:, None], curvatures, np.maximum(np.abs(curvatures), 0.1))
    # An edge's own curvature says nothing about how far the density reaches back from it.
    at_edge = _at_edge(joint, x, frame)
    usable[at_edge], is_sound[at_edge] = np.clip(usable[at_edge], 0.1, 1), False
    peak = np.where(np.isfinite(peak), peak - (0 if lean is None else np.vecdot(x, lean)), -np.inf)
    return Maxima(x, peak, vectors / np.sqrt(usable)[:, None], is_sound, curvatures)


def _at_edge(joint: JointPosterior, x: Array, frame: Array) -> Array:
    margin = margin_of(joint.model, joint.theta(x))
    at_edge = np.zeros(len(x), bool) if margin is None else margin < 1e-5
    if not joint.prior.traits.is_normal:
        around = x[:, None] + 0.1 * np.concatenate([frame.mT, -frame.mT], axis=1)
        at_edge |= ~(joint.log_prior(around.reshape(-1, x.shape[1])).reshape(len(x), -1) > -np.inf).all(1)
    return at_edge


def narrowed(joint: JointPosterior, maxima: Maxima, frame: Array) -> Array:
    """The roots, shortened where the curvature is that of a flat top, and so says nothing of how far it reaches."""
    root, (rows, axes) = maxima.root.copy(), np.nonzero(maxima.curvatures < 0.25)
    while rows.size:
        moves = times(frame[rows], root[rows, :, axes])
        around = joint(np.concatenate([maxima.x[rows] + moves, maxima.x[rows] - moves])).reshape(2, -1)
        is_long = (around.max(0) < maxima.peak[rows] - 2) & (np.linalg.norm(root[rows, :, axes], axis=1) > 0.1)
        rows, axes = rows[is_long], axes[is_long]
        root[rows, :, axes] /= 2
    return root


def skew(joint: JointPosterior, x: Array, frame: Array) -> Array:
    """From each mode towards the mean, in the units of a frame that whitens it: the mean score around the mode."""
    count, size, reach = len(x), frame.shape[2], 1.5
    moves = reach * np.concatenate([np.zeros((count, 1, x.shape[1])), frame.mT, -frame.mT], axis=1)
    joint = joint.take(np.repeat(np.arange(count), 2 * size + 1))
    scores = joint.likelihood_derivatives((x[:, None] + moves).reshape(-1, x.shape[1]))[1].reshape(moves.shape) @ frame
    shift = (scores.sum(1) - (2 * size + 1) * scores[:, 0]) / (2 * reach**2)
    # A great shift means that the expansion has failed.
    return np.nan_to_num(shift / np.sqrt(1 + (np.vecdot(shift, shift)[:, None] / size) ** 4), posinf=0, neginf=0)
