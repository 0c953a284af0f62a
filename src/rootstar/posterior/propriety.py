"""Whether the posterior has a finite integral: probes at the prior's poles, along rays, and far along each parameter.

An improper posterior can have a regular mode and a deep valley around it, so the integration alone would not notice.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rootstar.errors import NotAvailableError, listed
from rootstar.numerics import Array, effort
from rootstar.posterior.conditional_modes import climb
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.modes import Mode, feasible
from rootstar.priors.named import indices_of

# How far each probe goes: in its own units for a logarithm, and in standard deviations for any other parameter.
_LOG_DISTANCES = np.array([0, 1, 2, 3.2, 4.6, 6.2, 8.5, 12, 17, 24])
_DISTANCES = np.array([1, 8, 16, 32, 64, 150, 400, 1200, 4000, 15000])
_LEVEL = -0.03
_MOST_HILLS = 6
_OVERFLOWING = 300


class ImproperError(NotAvailableError):
    """The posterior does not exist. Without a `where`, it is the interest that diverges, on the given side."""

    def __init__(self, where: str = "", cure: str = "it", side: int = 0) -> None:
        super().__init__(f"The posterior is improper: its integral diverges {where}. Give {cure} a proper prior.")
        self.where, self.cure, self.side = where, cure, side

    def __reduce__(self) -> tuple[type, tuple[str, str, int]]:
        return ImproperError, (self.where, self.cure, self.side)


def check_proper(joint: JointPosterior, mode: Mode, is_infinite: bool) -> Array:
    """`joint` holds the whole prior. Returns each x where a probe rose."""
    nothing = np.empty((0, joint.size))
    traits = [factor.traits for factor in joint.prior.factors]
    covered = set(indices_of(joint.parameters, [name for t in traits if t.is_proper for name in t.names]).tolist())
    is_tame = all(part.is_proper or part.is_normal for part in traits) or joint.prior.rule is not None
    if len(covered) == len(joint.parameters.names):
        return nothing
    mode = feasible(joint, mode)
    if not is_tame:
        _check_poles(joint, mode)
    if is_infinite:
        _check_rays(joint, mode)
    # A concave log-likelihood with a maximum falls at least linearly in every direction.
    if is_infinite or not (joint.model.numerics.is_concave and is_tame and not joint.parameters.transforms):
        return _check_parameters(joint, mode, covered, is_tame)
    return nothing


def _poles(joint: JointPosterior, natural: Array) -> Iterator[tuple[Array, Array, int, str]]:
    """Points where a prior may be infinite: the parameters that meet there, their values, their number, and words."""
    names, parameters = joint.parameters.names, joint.parameters
    free = np.array([k for k, name in enumerate(names) if name not in parameters.transforms], int)
    groups = [indices_of(parameters, [name]) for name in parameters.arrays] + [free, free[1:]]
    groups += [indices_of(parameters, factor.traits.poles) for factor in joint.prior.factors]
    for group in [*free[:, None], *(group for group in groups if len(group) > 1)]:
        named = listed([names[index] for index in group], 4)
        yield group, np.zeros(len(group)), len(group), f"where {named} {'are all' if len(group) > 1 else 'is'} 0"
        if len(group) > 1:
            yield group, np.full(len(group), natural[group].mean()), len(group) - 1, f"where {named} are all equal"


def _check_poles(joint: JointPosterior, mode: Mode) -> None:
    # Off the mode, in case it lies on a pole or has entries that are equal.
    x = mode.x + mode.root @ np.random.default_rng(0).uniform(-0.3, 0.3, joint.size)
    natural = joint.parameters.natural(joint.theta(x))
    poles = list(_poles(joint, natural))
    points = np.tile(natural, (len(poles), 2, 1))
    for point, (group, values, _, _) in zip(points, poles):
        point[:, group] = values + np.array([[1e-7], [1e-10]]) * (natural[group] - values)
    named = joint.parameters.grouped(points.reshape(-1, len(natural)))
    improper = [factor for factor in joint.prior.factors if not factor.traits.is_proper]
    logs = sum((factor.log_density(named) for factor in improper), np.zeros(2 * len(poles)))
    for (near, nearer), (group, centre, count, where) in zip(logs.reshape(-1, 2), poles):
        if (nearer - near) / np.log(1e3) > count - 1e-3:
            there = joint.with_natural(x, dict(zip(group.tolist(), centre + 1e-7 * (natural[group] - centre))))
            if np.isfinite(joint.model.loglik(joint.theta(there[None]))[0]):
                raise ImproperError(f"{where}, because the prior has too strong a pole there", "that region")


def _check_rays(joint: JointPosterior, mode: Mode) -> None:
    """Follow the way that the mode ran off, and any other in which nothing holds it."""
    maximum = climb(joint, mode.x[None], mode.root[None], iterations=80)
    axes = maximum.root[0][:, np.abs(maximum.curvatures[0]) < 1e-5]
    if not axes.size:
        return
    axes = axes / np.linalg.norm(axes, axis=0)
    travel = axes @ (axes.T @ np.linalg.solve(mode.root, maximum.x[0] - mode.x))
    rays = np.column_stack([travel / (np.linalg.norm(travel) + 1e-300), axes, -axes]).T @ mode.root.T
    for ray in rays[rays.any(1)]:
        near, far = joint(maximum.x[0] + np.array([[1e3], [1e5]]) * ray)
        if far - near > -np.log(100) and far > maximum.peak[0] - 20:
            raise _along_ray(joint, ray)


def _along_ray(joint: JointPosterior, ray: Array) -> ImproperError:
    rates = joint.parameters.basis @ ray / (np.linalg.norm(joint.parameters.basis, axis=1) + 1e-300)
    moving = np.flatnonzero(np.abs(rates) > 1e-3 * np.abs(rates).max())[:6]
    ways = [f"{joint.parameters.names[k]} {'rises' if rates[k] > 0 else 'falls'}" for k in moving]
    where = f"as {' and '.join(ways)} without limit (separation, or no events)"
    return ImproperError(where, listed([joint.parameters.names[k] for k in moving]))


def _check_parameters(joint: JointPosterior, mode: Mode, covered: set[int], is_tame: bool) -> Array:
    """Walk out along each parameter's Laplace marginal until it has plainly died away, or plainly never will."""
    parameters, bounded = joint.parameters, {joint.owner(k): k for k in joint.ranges}
    indices = np.array([k for k in range(len(parameters.names)) if k not in covered and parameters.basis[k].any()])
    gradients = np.array([np.eye(joint.size)[bounded[k]] if k in bounded else parameters.basis[k] for k in indices])
    is_log = np.array([k in bounded or parameters.names[k] in parameters.transforms for k in indices])
    if joint.model.numerics.cost * len(indices) > 25 * effort.COSTLY:
        # So many rows leave the coefficients no room to stray.
        indices, gradients, is_log = indices[is_log], gradients[is_log], is_log[is_log]
    signs, indices, is_log = np.repeat([1, -1], len(indices)), np.tile(indices, 2), np.tile(is_log, 2)
    gradients = np.concatenate([gradients, -gradients])
    if is_tame and joint.ranges:
        # The likelihood is finite on a bound, and such a prior has a finite integral up to it.
        ends = [joint.ranges[bounded[k]][int(sign > 0)] if k in bounded else np.inf for k, sign in zip(indices, signs)]
        is_open = np.isinf(ends)
        indices, gradients, is_log, signs = (part[is_open] for part in (indices, gradients, is_log, signs))
    if not indices.size:
        return np.empty((0, joint.size))
    walk = _Walk(joint, mode, gradients, is_log)
    for row in np.flatnonzero(walk.diverges(is_tame)):
        name, sign = parameters.names[indices[row]], signs[row]
        far = joint.theta(mode.x + np.nan_to_num(gradients[row] / (gradients[row] @ gradients[row])) * 1e4)
        limit = parameters.natural(far)[indices[row]] if is_log[row] else sign * np.inf
        raise ImproperError(f"as {name} goes to {limit:g}", name)
    return walk.hills[:_MOST_HILLS]


class _Walk:
    """Rows of probes, each stepping through parallel planes and climbing within them."""

    def __init__(self, joint: JointPosterior, mode: Mode, gradients: Array, is_log: Array) -> None:
        self._joint, self._is_log = joint, is_log
        pull = gradients @ mode.root
        spreads = np.linalg.norm(pull, axis=1, keepdims=True)
        self._distances = np.where(is_log[:, None], _LOG_DISTANCES, spreads * (_DISTANCES - 1))
        self._scales = np.where(is_log[:, None], _LOG_DISTANCES, np.log(_DISTANCES))
        self._directions = np.stack([pull @ mode.root.T / spreads**2, gradients / (gradients**2).sum(1)[:, None]], 1)
        self._frames = mode.root @ np.linalg.qr(pull[:, :, None], mode="complete")[0][:, :, 1:]
        self._x, self._volumes = np.tile(mode.x, (len(gradients), 1)), np.zeros(len(gradients))
        self.hills = np.empty((0, joint.size))
        self._logs = np.full((len(gradients), len(_DISTANCES)), np.nan)

    def _step(self, rows: Array, step: int) -> None:
        stride = (self._distances[rows, step] - self._distances[rows, max(step - 1, 0)])[:, None, None]
        guesses = self._x[rows, None] + stride * self._directions[rows]
        logs = self._joint(guesses.reshape(-1, guesses.shape[-1])).reshape(len(rows), 2)
        x, peak = guesses[np.arange(len(rows)), logs.argmax(1)], logs.max(1)
        if self._joint.size > 1:
            maxima = climb(
                self._joint, x, self._frames[rows], iterations=20 if self._joint.is_costly else 60, is_rough=True
            )
            x, peak = maxima.x, np.where(maxima.is_sound | np.isinf(maxima.peak), maxima.peak, np.nan)
            self._check_runaway(x[peak > self._logs[0, 0]])
            self._frames[rows] = self._frames[rows] @ maxima.root
            self._volumes[rows] += np.linalg.slogdet(maxima.root)[1]
        if step:
            self._directions[rows, 0] = (x - self._x[rows]) / stride[:, 0]
        self._x[rows] = x
        self._logs[rows, step] = peak + self._volumes[rows] + np.where(self._is_log[rows], 0, self._scales[rows, step])

    def _check_runaway(self, x: Array) -> None:
        """A climb that only overflow stops, above the mode, has found a plane whose own integral diverges."""
        parameters = self._joint.parameters
        for theta in self._joint.theta(x):
            for name, working, value in zip(parameters.names, parameters.working(theta), parameters.natural(theta)):
                if name in parameters.transforms and abs(working) > _OVERFLOWING and not 1e-100 < abs(value) < 1e100:
                    raise ImproperError(f"as {name} goes to {value * np.inf if abs(value) > 1 else 0:g}", name)

    def diverges(self, is_tame: bool) -> Array:
        rows, verdicts = np.arange(len(self._x)), np.zeros(len(self._x), bool)
        slopes, was_steady = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
        self._logs[:, 0] = self._joint(self._x[:1])[0]
        # A prior that grows without limit may overtake the likelihood only after a deep valley.
        far = self._x + self._distances[:, -1:] * self._directions[:, 0]
        overtakes = not is_tame and self._joint(far) > self._logs[:, 0] + 1000
        for step in range(1, len(_DISTANCES)):
            self._step(rows, step)
            logs = self._logs[rows]
            slope = (logs[:, step] - logs[:, step - 1]) / (self._scales[rows, step] - self._scales[rows, step - 1])
            known = ~np.isnan(slope)
            verdicts[rows[known]] = ((slope > _LEVEL) & (slopes[rows] > 5 * _LEVEL) & (step > 3))[known]
            is_steady = (slope < -0.5) & (np.abs(slope / slopes[rows] - 1) < (0.1 if is_tame else 0.03))
            # Two equal slopes may only straddle an inflection, so it takes three.
            is_settled, was_steady[rows] = is_steady & was_steady[rows], is_steady
            is_deep = logs[:, 0] - logs[:, step] > np.where(self._is_log[rows], 3000, 20)
            self.hills = np.concatenate([self.hills, self._x[rows[(slope > 0) & (slopes[rows] < 0)]]])
            slopes[rows] = slope
            if not (rows := rows[known & ~is_settled & ~is_deep]).size:
                break
        return overtakes | (verdicts & self._prior_keeps_up() if verdicts.any() else verdicts)

    def _prior_keeps_up(self) -> Array:
        """Whether the prior goes on as it was, far past the last probe. A wide proper one does not."""
        reach = np.where(self._is_log, 30, 1e4 * self._distances[:, -1])[:, None]
        logs = [self._joint.log_prior(self._x + share * reach * self._directions[:, 1]) for share in (0, 0.03, 1)]
        return ~(logs[2] - logs[0] < np.minimum(33 * (logs[1] - logs[0]), 0) - 20)
