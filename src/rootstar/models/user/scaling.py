"""Coordinates in which a user's likelihood is about round, whatever the units of its parameters."""

import dataclasses

import numpy as np

from rootstar.models.user.base import UserModel
from rootstar.models.user.calculus import Calculus
from rootstar.models.user.space import Space
from rootstar.models.user.sparsity import Colouring
from rootstar.numerics import Array
from rootstar.numerics.linalg import from_spectrum, spectrum

STEP = 0.02
"""For differences, in standard errors."""
_FEWEST_FOR_SPARSITY = 10


def generic_points(space: Space, working: Array, spread: Array, count: int) -> Array:
    moves = np.random.default_rng(0).uniform(-1, 1, (count, len(working)))
    return np.clip(working + moves * spread, *space.box())


def unscaled(model: UserModel, space: Space, working: Array) -> UserModel:
    """With theta equal to the working values."""
    box = space.box()
    bounds = (box[0], box[1]) if np.isfinite(box).any() else None
    return model.rescaled(Calculus(space, space.parameters(), np.ones(len(working)), bounds), working)


def _axis_errors(plain: UserModel) -> Array:
    """For each working value, the distance over which the units' log-likelihoods bend by 1 in all."""
    point, space = plain.centre, plain.calculus.space
    box = space.box()
    height = plain.unit_logliks(point[None])
    # Far from the estimate the log-likelihood is so large that a bend of 1 would be lost in rounding.
    target = 0.1**2 * max(1, 1e-7 * np.abs(height).sum())
    longest = np.where(space.is_logarithmic, 0.3, np.minimum(np.diff(box, axis=0)[0] / 8, 1e12 * (1 + np.abs(point))))
    steps = guess = np.minimum(0.01 * np.where(space.is_logarithmic | (point == 0), 1, np.abs(point)), longest)
    for _ in range(25):
        moves, centres = np.diag(steps), point + np.diag(np.clip(point, box[0] + steps, box[1] - steps) - point)
        middle = height if plain.bounds is None else plain.unit_logliks(centres)
        up, down = np.split(plain.unit_logliks(np.vstack([centres + moves, centres - moves])), 2)
        # A likelihood can peak on a bound without bending at all, so there the slope counts too.
        bends = (np.abs(up + down - 2 * middle) + space.is_boxed[:, None] * (up - down) ** 2 / 4).sum(1)
        factors = np.where(np.isfinite(bends), np.clip(np.sqrt(target / bends), 0.03, 30), 0.1)
        # A step that was too long is never returned to, so the search cannot cycle.
        longest = np.where(factors < 0.5, steps / 2, longest)
        steps, previous = np.minimum(steps * factors, longest), steps
        if (np.abs(np.log(steps / previous)) < 0.7).all():
            break
    return np.where(bends == 0, guess, steps) / 0.1


def _pattern(plain: UserModel, errors: Array) -> Array | None:
    """Which working values each unit depends on, if they are few enough for that to help."""
    size = len(errors)
    if size < _FEWEST_FOR_SPARSITY or plain.function.is_exact:
        return None
    pattern = np.zeros((plain.nobs, size), bool)
    for point in generic_points(plain.calculus.space, plain.centre, errors, 2):
        moves = np.vstack([np.zeros(size), np.diag(errors), -np.diag(errors)]) / 4
        values = plain.unit_logliks(plain.calculus.inside(point + moves))
        changed = ~(np.abs(values[1:] - values[0]) <= 1e-13 * np.abs(values[0]))
        pattern |= changed.reshape(2, size, -1).any(0).T
    return pattern


def _in_basis(plain: UserModel, basis: Array, step: float, pattern: Array | None) -> UserModel:
    space, origin = plain.calculus.space, plain.centre.copy()
    box, bounds = space.box(), None
    if (boxed := np.isfinite(box).any(0)).any():
        # Measured from a bound, the point on it is exact.
        origin[boxed] = np.where(np.isfinite(box[0]), box[0], box[1])[boxed]
        low, high = (box - origin) / basis.diagonal()
        bounds = low, high
    parameters = dataclasses.replace(plain.parameters, basis=basis, origin=origin)
    steps = np.full(len(origin), step) if bounds is None else np.minimum(step, (bounds[1] - bounds[0]) / 12)
    colouring = None if pattern is None else Colouring.of(pattern @ (basis != 0).astype(float) > 0)
    calculus = Calculus(space, parameters, steps, bounds, colouring)
    return plain.rescaled(calculus, calculus.inside(np.linalg.solve(basis, plain.centre - origin)))


def _whitening(information: Array, order: Array, boxed: Array) -> Array:
    """A triangular basis with unit information. A value that can reach a bound keeps a coordinate to itself."""
    least = max(1e-8, 1e-14 * np.abs(information).sum())
    if np.linalg.eigvalsh(information)[0] < least:
        values, vectors = spectrum(information)
        # A direction without information keeps its length, so that it is still seen to have none.
        information = from_spectrum(np.where(np.abs(values) < least, max(1, least), np.abs(values)), vectors)
    factor = np.linalg.cholesky(information[np.ix_(order, order)], upper=True)
    if count := int(boxed.sum()):
        factor[-count:, -count:] = np.diag(np.linalg.norm(factor[-count:, -count:], axis=0))
    basis = np.empty_like(factor)
    basis[np.ix_(order, order)] = np.triu(np.linalg.inv(factor))
    return basis


def whitened(model: UserModel, space: Space, working: Array, rounds: int = 2) -> UserModel:
    """Centred on a point. A unit of theta is about a standard error from one unit for each parameter."""
    plain = unscaled(model, space, working)
    errors = _axis_errors(plain)
    pattern, boxed, basis = _pattern(plain, errors), space.is_boxed, np.diag(errors)
    # With the parameters of few units first, a triangular basis leaves them with those units.
    order = np.lexsort([np.zeros(len(errors)) if pattern is None else pattern.sum(0), boxed])
    tempering = max(1, 1e-7 * np.abs(plain.unit_logliks(working[None])).sum())
    for _ in range(rounds):
        scaled = _in_basis(plain, basis, STEP, pattern)
        _, (score,), (information,) = scaled.derivatives(scaled.start())
        information = information / tempering + np.diag(boxed * (score / tempering) ** 2)
        if not np.isfinite(information).all():
            break
        change = _whitening(information, order, boxed)
        # However little is known of a logarithm, a step in it must stay short.
        reach = np.abs(basis @ change)[space.is_logarithmic].max(0, initial=0)
        basis = basis @ change / np.maximum(1, reach / 3)
        if np.abs(change).max() < 30:
            break
    size = np.sqrt(max(1, model.nobs / len(working)))
    return _in_basis(plain, basis * size, STEP / size, pattern)


def with_measured_noise(model: UserModel) -> UserModel:
    """Allow for rounding inside the user's function, which may be far above that of its result."""
    steps = model.calculus.steps
    inward = 1 if model.bounds is None else np.where(model.bounds[1] - model.centre < steps, -1, 1)
    heights = model.loglik(model.centre + np.sqrt(np.arange(24))[:, None] * inward * steps / 200)
    if not np.isfinite(heights).all():
        return model
    positions = np.sqrt(np.arange(24))
    error = float(
        np.std(heights - heights[0] - np.polynomial.Polynomial.fit(positions, heights - heights[0], 4)(positions))
    )
    step = float(np.clip(2 * error ** (1 / 6), STEP, 0.3))
    return model.changed(calculus=model.calculus.with_steps(steps * step / STEP)).with_numerics(
        noise=max(model.numerics.noise, error / max(1, abs(heights[0]))),
        tolerance=max(1e-6, 10 * np.sqrt(len(steps)) * error / step),
    )
