"""From a rough start to a user-written model in good coordinates, centred on its highest mode."""

import numpy as np

from rootstar.errors import InputError
from rootstar.model.likelihood import Numerics
from rootstar.models.user.base import UserModel
from rootstar.models.user.regularity import check_bounded, check_smooth, reachable_space
from rootstar.models.user.scaling import STEP, whitened, with_measured_noise
from rootstar.models.user.space import Space
from rootstar.numerics import Array
from rootstar.numerics.linalg import spectrum
from rootstar.optimum.modes import Ascent, ascents
from rootstar.optimum.result import Optimum, Status
from rootstar.optimum.solver import maximise

_MOST_STAGES = 7
_ROUGH_TOLERANCE = 1e-3
_FLAT = 1e-5
_SCATTERED_STARTS = 8
# Seconds for a Hessian, past which other modes are sought only along the axes.
_DEAR = 0.02


def settled(model: UserModel, space: Space, start: Array) -> UserModel:
    """`start` holds natural values. Call it under `quietly`."""
    model, top = climb(model, space, start)
    if (
        not np.ptp(model.function(model.function.trials[None], model.data)[0], axis=0).any()
        and not top.information.any()
    ):
        raise InputError(f"The log-likelihood does not change with p near {space.shown(start)}. Start where it does.")
    if (wider := reachable_space(model)).contact.any():
        model, top = climb(model, wider, model.calculus.natural(model.centre))
    if top.found[0]:
        model, top = _highest_mode(model, top)
    theta = top.theta[0] if np.isfinite(top.theta).all() else model.centre
    for error in model.irregular(theta[None]).values():
        raise error
    if top.status[0] != Status.CONVERGED:
        check_bounded(model, theta)
    if top.status[0] != Status.UNFINISHED:
        check_smooth(model, theta, top.status[0] == Status.CONVERGED)
    return model.completed() if top.found[0] else model


def climb(model: UserModel, space: Space, start: Array) -> tuple[UserModel, Optimum]:
    """Rescale and maximise in turn, until the maximum lies where the scale was taken, or stops rising."""

    def stage(working: Array) -> Ascent:
        scaled = with_measured_noise(whitened(model.with_numerics(noise=Numerics.noise), space, working))
        top = maximise(scaled, scaled.start(), tolerance=_ROUGH_TOLERANCE)
        if not np.isfinite(top.theta).all():
            return Ascent(working, working, -np.inf, False, (scaled, top, True))
        point = _finite_start(scaled, top)
        is_regular = top.status[0] == Status.CONVERGED and (point == top.theta[0]).all()
        is_final = is_regular and (np.abs(point - scaled.centre) < 10 * scaled.calculus.steps).all()
        state = scaled.changed(centre=point) if is_final else scaled, top, is_final
        return Ascent(working, scaled.parameters.working(point), scaled.loglik(top.theta)[0], is_regular, state)

    climbs = ascents(
        [stage(space.working(start))], lambda last: None if last.state[2] else stage(last.end), _MOST_STAGES
    )
    return climbs[-1].state[:2]


def _finite_start(model: UserModel, top: Optimum) -> Array:
    """The maximum or, if the likelihood has gone flat there, a point on the way where it still slopes."""
    theta, (values, vectors) = top.theta[0], spectrum(top.information[0])
    flat = vectors[:, np.abs(values) < _FLAT]
    if not flat.size or top.on_boundary[0]:
        return theta
    path = model.centre + (theta - model.centre) @ (np.eye(len(theta)) - flat @ flat.T)
    path = model.calculus.inside(path + np.linspace(0, 1, 200)[:, None] ** 2 * (theta - path))
    logliks = model.loglik(path)
    first = int(np.argmax(logliks > logliks[-1] - 1))
    return path[first - 1 if first and logliks[first - 1] > logliks[-1] - 10 else first]


def _highest_mode(model: UserModel, top: Optimum) -> tuple[UserModel, Optimum]:
    size = len(model.centre)
    starts = model.restarts(top.theta, False)
    if model.numerics.cost < _DEAR and not model.function.has_inner_search:
        moves = np.random.default_rng(0).normal(size=(_SCATTERED_STARTS // 2, size))
        moves *= np.geomspace(3, 12, len(moves))[:, None] / np.linalg.norm(moves, axis=1, keepdims=True)
        starts.append(model.centre + np.vstack([moves, -moves]) * model.calculus.steps / STEP)
    if not starts:
        return model, top
    found = maximise(model, np.vstack(starts), tolerance=_ROUGH_TOLERANCE)
    distinct = np.abs(found.theta - top.theta).max(1) > model.calculus.steps.max()
    rivals = np.flatnonzero((found.status == Status.CONVERGED) & distinct & (np.abs(found.loglik - top.loglik) > 1e-5))
    twins = np.flatnonzero((found.status == Status.CONVERGED) & distinct)
    if not twins.size:
        return model, top
    modes = model.parameters.working(np.vstack([top.theta, found.theta[twins]]))
    if rivals.size and found.loglik[best := rivals[found.loglik[rivals].argmax()]] > top.loglik[0]:
        model, top = climb(model, model.calculus.space, model.calculus.natural(found.theta[best]))
    thetas = np.linalg.solve(model.parameters.basis, (modes - model.parameters.origin).T).T
    kept = np.unique(np.round(thetas, 1), axis=0, return_index=True)[1]
    return model.changed(modes=tuple(thetas[kept])), top
