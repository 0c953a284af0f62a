"""The highest point of the joint posterior within each of a batch of planes, and the curvature there."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rootstar.model.likelihood import Likelihood, Numerics, margin_of
from rootstar.numerics import Array
from rootstar.numerics.linalg import from_spectrum, solve_positive, spectrum, times
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise
from rootstar.posterior.target import Target
from rootstar.priors.named import Stated

_SLACK = 0.01


class Summits(NamedTuple):
    x: Array
    height: Array
    """-inf where the density is zero or undefined at the start."""
    root: Array
    """In the frame's own coordinates: a square root of the covariance of the normal density that fits there."""
    is_sound: Array
    """Whether that is a smooth maximum. If not, `root` is no more than a guess."""
    curvatures: Array
    """Of the log density along each column of `root`, before that was scaled."""


@dataclass
class _Within(Likelihood):
    """The posterior at `origin + frame @ y`, times exp(`lean @ x`)."""

    target: Target
    origin: Array
    frame: Array
    steps: Array
    rows: Array
    lean: Array | None
    patience: int
    abandoned: Array
    calls: Iterator[int] = field(default_factory=itertools.count)

    def __post_init__(self) -> None:
        self.numerics = Numerics(self.target.model.numerics.cost, tolerance=0.02, noise=0.0)

    def point(self, y: Array) -> Array:
        return self.origin + times(self.frame, y)

    def take(self, rows: Array) -> _Within:
        parts = {name: getattr(self, name)[rows] for name in ("origin", "frame", "steps", "rows")}
        part = dataclasses.replace(self, target=self.target.take(rows), **parts)
        part.numerics = self.numerics
        return part

    def loglik(self, theta: Array) -> Array:
        x = self.point(theta)
        logs = self.target.model.loglik(self.target.theta(x)) + (
            self.target.log_prior(x) if self.target.has_prior else 0
        )
        return logs if self.lean is None else logs + x @ self.lean

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        x = self.point(theta)
        logs, score, information = self.target.derivatives(x, self.steps)
        if self.lean is not None:
            logs, score = logs + x @ self.lean, score + self.lean
        score, information = times(self.frame.mT, score), self.frame.mT @ information @ self.frame
        # A prior's wide differences are not quite its derivatives, so a step that loses a little is let through.
        noise = _SLACK / 50 / (100 + np.abs(logs[np.isfinite(logs)]).max(initial=0))
        self.numerics = dataclasses.replace(self.numerics, noise=noise)
        step = solve_positive(information, score)
        score[(np.vecdot(step, score) < _SLACK / 10) & (np.vecdot(step, step) < _SLACK)] = 0
        if next(self.calls) > self.patience:
            # Near a kink Newton's method never settles. Any point there serves as the centre of a proposal.
            self.abandoned[self.rows] = True
            score, information = np.zeros(score.shape), _positive(information)
        return logs, score, information


def _positive(information: Array) -> Array:
    values, vectors = spectrum(information)
    return from_spectrum(np.maximum(np.abs(values), 1e-9), vectors)


def climb(target: Target, start: Array, frame: Array, lean: Array | None = None, patience: int = 25) -> Summits:
    """From each row of `start`, within the span of its frame, whose columns are about a standard deviation long."""
    count, _, size = frame.shape
    spreads = np.linalg.norm(target.gauges @ frame, axis=2)
    steps = 0.05 * np.maximum(spreads, 1e-6 * np.linalg.norm(target.gauges, axis=1))
    within = _Within(target, start, frame, steps, np.arange(count), lean, patience, np.zeros(count, bool))
    found = maximise(within, np.zeros((count, size)))
    x = within.point(np.nan_to_num(found.theta))
    height = np.where(found.found, found.loglik, np.nan)
    if (rows := np.flatnonzero(np.isnan(height))).size:
        height[rows] = within.take(rows).loglik(np.nan_to_num(found.theta[rows]))
    curvatures, vectors = spectrum(found.information)
    is_sound = (found.status == Status.CONVERGED) & ~within.abandoned & (curvatures[:, 0] > 0)
    usable = np.where(is_sound[:, None], curvatures, np.maximum(np.abs(curvatures), 0.1))
    # A wall's own curvature says nothing about how far the density reaches back from it.
    at_wall = _at_wall(target, x, frame)
    usable[at_wall], is_sound[at_wall] = np.clip(usable[at_wall], 0.1, 1), False
    height = np.where(np.isfinite(height), height - (0 if lean is None else x @ lean), -np.inf)
    return Summits(x, height, vectors / np.sqrt(usable)[:, None], is_sound, curvatures)


def _at_wall(target: Target, x: Array, frame: Array) -> Array:
    margin = margin_of(target.model, target.theta(x))
    at_wall = np.zeros(len(x), bool) if margin is None else margin < 1e-5
    if not all(isinstance(factor, Stated) and factor.distribution.is_normal for factor in target.density.named):
        around = x[:, None] + 0.1 * np.concatenate([frame.mT, -frame.mT], axis=1)
        at_wall |= ~(target.log_prior(around.reshape(-1, x.shape[1])).reshape(len(x), -1) > -np.inf).all(1)
    return at_wall


def skew(target: Target, x: Array, frame: Array) -> Array:
    """From each mode towards the mean, in the units of a frame that whitens it: the mean score around the mode."""
    count, size, reach = len(x), frame.shape[2], 1.5
    moves = reach * np.concatenate([np.zeros((count, 1, x.shape[1])), frame.mT, -frame.mT], axis=1)
    target = target.take(np.repeat(np.arange(count), 2 * size + 1))
    scores = target.likelihood_derivatives((x[:, None] + moves).reshape(-1, x.shape[1]))[1].reshape(moves.shape) @ frame
    shift = (scores.sum(1) - (2 * size + 1) * scores[:, 0]) / (2 * reach**2)
    # A great shift means that the expansion has failed.
    return np.nan_to_num(shift / np.sqrt(1 + (np.vecdot(shift, shift)[:, None] / size) ** 4), posinf=0, neginf=0)


def lower_root(root: Array) -> Array:
    """The lower triangular matrix with the same product with its transpose. It changes smoothly with the plane."""
    triangle = np.asarray(np.linalg.qr(root.mT, mode="r")).mT
    return triangle * np.where(triangle.diagonal(axis1=-1, axis2=-2) < 0, -1, 1)[..., None, :]


def log_volume(triangle: Array) -> Array:
    return np.log(triangle.diagonal(axis1=-1, axis2=-2)).sum(-1)
