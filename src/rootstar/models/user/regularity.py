"""What a user's likelihood does at its bounds, and whether it is smooth around its peak."""

from collections.abc import Callable

import numpy as np

from rootstar.errors import FitError, NotAvailableError
from rootstar.models.user.base import UserModel
from rootstar.models.user.scaling import STEP
from rootstar.models.user.space import Space
from rootstar.numerics import Array

# A bound further than this many standard errors from the estimate is left to a logarithm.
_WITHIN_REACH = 12
_GRID = np.linspace(-1, 1, 33)


def reachable_space(model: UserModel) -> Space:
    """The model's space, marked with the bounds at which the likelihood stays finite, smooth and identified."""
    calculus, space = model.calculus, model.calculus.space
    centre = calculus.natural(model.centre)
    moves = np.diag(calculus.steps / STEP)
    errors = np.linalg.norm(calculus.natural(model.centre + moves) - calculus.natural(model.centre - moves), axis=0) / 2
    for side, index in np.argwhere(np.abs(space.limits - centre) < _WITHIN_REACH * errors):
        edge = centre.copy()
        edge[index] = space.limits[side, index]
        power = _power(model, edge, index, centre[index] - edge[index])
        if power and (power == 1 or side == 0) and _keeps_rank(model, index, edge[index]):
            space = space.touching(side, index, power)
    return space


def _power(model: UserModel, edge: Array, index: int, inward: float) -> int:
    """1 or 2 if the likelihood leaves the bound like that power of the distance, and otherwise 0."""
    distances = inward * 2.0 ** np.arange(-20, 50)
    distances = distances[np.abs(distances) < np.ptp(model.calculus.space.limits[:, index])]
    points = np.tile(edge, (len(distances) + 1, 1))
    points[1:, index] += distances
    values = model.function(points[None], model.data)[0]
    changes = np.abs(values[1:] - values[0]).sum(1)
    if not (visible := np.flatnonzero(changes[:-1] > 1e-6)).size:
        return 0
    power = np.log2(changes[visible[0] + 1] / changes[visible[0]])
    # A square with a cubic term after it is a slope that happens to be 0, not a function of the square.
    return 2 if abs(power - 2) < 1e-4 else int(min(abs(power - 1), abs(power - 2)) < 0.05)


def _keeps_rank(model: UserModel, index: int, bound: float) -> bool:
    """False if the bound switches other parameters off, as a mixture weight of 0 does."""
    calculus, size = model.calculus, len(model.centre)
    generic = model.centre + calculus.steps * np.random.default_rng(0).uniform(5, 10, size)
    points = calculus.natural(generic + np.stack([np.diag(calculus.steps), -np.diag(calculus.steps)]) / 100)
    ranks = []
    for value in (calculus.natural(generic)[index], bound):
        points[..., index] = value
        up, down = model.function(points, model.data)
        if not np.isfinite(up - down).all():
            return False
        ranks.append(np.linalg.matrix_rank(up - down, tol=1e-10))
    return bool(ranks[1] >= ranks[0])


def check_bounded(model: UserModel, theta: Array) -> None:
    """For a climb that did not converge."""
    calculus = model.calculus
    natural = calculus.natural(theta)
    moves = np.abs(calculus.natural(theta + np.diag(calculus.steps)) - natural).max(0)
    # Differences that small are lost in rounding, which stops the climb before a scale has reached 0.
    if (moves < 1e-9 * np.abs(natural)).any():
        raise FitError(
            f"The likelihood is unbounded: the model fits some data exactly at {_where(model, theta)}. "
            "Simplify the model, add data, or keep its scale away from 0 with bounds=."
        )


def check_smooth(model: UserModel, theta: Array, converged: bool) -> None:
    """Refuse a peak that stands on a cliff, or within about a standard error of a corner."""
    calculus = model.calculus
    near = calculus.inside(theta + 3 * np.vstack([np.diag(calculus.steps), -np.diag(calculus.steps)]))
    heights = model.loglik(near)
    if np.isneginf(heights).any():
        raise NotAvailableError(
            f"The support of the data moves with a parameter: the likelihood peaks at {_where(model, theta)}, right "
            "beside values that make the data impossible. Likelihood theory does not apply. Fix that parameter at a "
            "known value or, if the edge does not depend on the data, state it in bounds=."
        )
    if np.isnan(heights).any():
        raise FitError(
            f"The log-likelihood is NaN or infinite at {_where(model, near[np.isnan(heights)][0])}, right beside the "
            "highest point found. State the range of each parameter in bounds=, and check that a maximum exists."
        )
    direction = np.random.default_rng(0).uniform(0.5, 1, len(theta)) * calculus.steps / STEP / np.sqrt(len(theta))
    direction *= 1 if converged else 3
    if (corner := corner_on(model.loglik, model.numerics.noise, theta, direction)) is not None:
        raise NotAvailableError(
            f"The likelihood has a kink or a jump at {_where(model, corner)}, so r* and standard errors do not exist. "
            "Choose a smooth model: a logistic or Huber density for a Laplace one, say, or a gradual change for a step."
        )


def _where(model: UserModel, theta: Array) -> str:
    return model.calculus.space.shown(model.calculus.natural(theta))


def corner_on(loglik: Callable[[Array], Array], noise: float, centre: Array, reach: Array) -> Array | None:
    """Zoom in on the sharpest bend of a line. Unless it is a corner, its curvature soon stops growing."""
    bends = []
    for _ in range(4):
        points = centre + _GRID[:, None] * reach
        heights = loglik(points)
        second = np.nan_to_num(np.abs(np.diff(heights, 2)), posinf=0)
        bends.append(second.max())
        centre, reach = points[second.argmax() + 1], reach / 8
        is_noise = bends[-1] < 300 * noise * (np.abs(heights[second.argmax() + 1]) + 100)
        if is_noise or (len(bends) > 1 and bends[-1] < bends[-2] / 24):
            return None
    return centre
