"""From a user's functions, data and start to a model that is ready to be fitted."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rootstar.errors import InputError, RootstarError, listed
from rootstar.limits import check_size
from rootstar.models.user.base import UserModel
from rootstar.models.user.covariates import WithColumns
from rootstar.models.user.distribution import Continuous, Discrete, checked_is_discrete, log_density
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.likelihood import Empirical, Simulated
from rootstar.models.user.masks import Unmasked, on_unmasked
from rootstar.models.user.scaling import generic_points
from rootstar.models.user.search import settled
from rootstar.models.user.space import Space, read_space
from rootstar.numerics import Array, quietly
from rootstar.numerics.batching import Portable
from rootstar.numerics.tracing import map_leaves

Bounds = Mapping[str, tuple[Any, Any]]
_WITHOUT_RSTAR = "There are too few units for Severini's r*. With simulate= it would be Skovgaard's."
_WITH_SEVERINI = (
    "r* is Severini's, from the observed units alone. With simulate= it would be Skovgaard's, which is better."
)


def distribution_model(build: Callable[..., Any], y: Any, start: Any, bounds: Bounds | None) -> UserModel:
    unmasked = Unmasked.of(y, by_row=False)
    y = _responses(y, unmasked)
    space, natural = read_start(start, bounds)
    with quietly():
        discrete = _at(
            space, natural, "The function that builds the distribution", lambda p: checked_is_discrete(build(p))
        )
        portable = build if isinstance(build, WithColumns) else Portable(build)
        density = on_unmasked(functools.partial(log_density, portable, discrete), unmasked)
        function = _unit_function(density, y, space, natural, y.shape)
        return _settled(
            (Discrete if discrete else Continuous)(portable, function, y, unmasked), space, natural, unmasked
        )


def likelihood_model(
    loglik: Callable[..., Any], y: Any, start: Any, bounds: Bounds | None, simulate: Callable[..., Any] | None
) -> UserModel:
    unmasked, y = Unmasked.of(y, by_row=True), _as_arrays(y)
    space, natural = read_start(start, bounds)
    with quietly():
        if unmasked is not None:
            y = y[unmasked.is_kept]
            loglik, simulate = _without_rows(loglik, simulate, unmasked, y, space, natural)
        function, data = _unit_function(loglik, y, space, natural), DataSets.of([y])
        if simulate is None:
            model: UserModel = _settled(Empirical(function, data), space, natural, unmasked)
            return model.changed(notes=(*model.notes, _WITH_SEVERINI if model.tangent else _WITHOUT_RSTAR))
        draw = _at(space, natural, "simulate(p, rng)", lambda p: simulate(p, np.random.default_rng(0)))
        units = _at(
            space, natural, "The log-likelihood of a simulated y", lambda p: np.size(loglik(p, _as_arrays(draw)))
        )
        if units != function.units:
            raise InputError(
                f"The log-likelihood has {function.units} values for y, but {units} for a simulated y. Simulate data "
                "of the same size or, if their size is random, return the total."
            )
        simulator = Portable(lambda p, rng: _as_arrays(simulate(p, rng)))
        model = Simulated(function, data, simulator, _is_whole(_as_arrays(draw)))
        return _settled(model, space, natural, unmasked)


def _settled(model: UserModel, space: Space, natural: Array, unmasked: Unmasked | None) -> UserModel:
    model = settled(model, space, natural)
    return model if unmasked is None else model.changed(notes=(unmasked.note, *model.notes))


def _without_rows(
    loglik: Callable[..., Any],
    simulate: Callable[..., Any] | None,
    unmasked: Unmasked,
    kept: Array,
    space: Space,
    natural: Array,
) -> tuple[Callable[..., Any], Callable[..., Any] | None]:
    """The user's functions for the rows that were kept."""
    is_kept, working = unmasked.is_kept, space.working(natural)
    # Away from the start, where a coefficient of 0 could hide what it multiplies.
    point = space.parameters().natural(generic_points(space, working, 1e-3 * (np.abs(working) + 0.1), 1)[0])

    def with_stand_in(row: Array) -> Array:
        filled = unmasked.filled(kept)
        filled[~is_kept] = row
        return np.asarray(_at(space, point, "The log-likelihood", lambda p: loglik(p, filled)))

    one, other = map(with_stand_in, kept[kept.reshape(len(kept), -1).sum(1).argsort()[[0, -1]]])
    if one.shape[:1] != is_kept.shape or not np.array_equal(one[is_kept], other[is_kept], equal_nan=True):
        raise InputError(
            "y has masked values, but the log-likelihood does not return a value for each row from that row alone, so "
            "it is unclear what to drop. Remove those rows from y and from any covariates."
        )
    return on_unmasked(loglik, unmasked), simulate and (lambda p, rng: np.asarray(simulate(p, rng))[is_kept])


def read_start(start: Any, bounds: Any) -> tuple[Space, Array]:
    space, natural = read_space(start, bounds)
    with quietly():
        return space, space.parameters().natural(space.working(natural))


def _responses(y: Any, unmasked: Unmasked | None) -> Array:
    try:
        values = np.atleast_1d(np.array(y, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"y must be an array of numbers ({error}). For other data use fit_likelihood.") from None
    if not values.size:
        raise InputError("y is empty, so there are no data.")
    if (missing := np.flatnonzero(~np.isfinite(values) & (unmasked is None or unmasked.is_kept))).size:
        raise InputError(
            f"y is missing or infinite at position {listed(missing.tolist(), 10)}, counting from 0. "
            "Remove those entries from y and from any covariates."
        )
    return values if unmasked is None else values[unmasked.is_kept]


def _as_arrays(y: Any) -> Any:
    """Lists of numbers and JAX arrays become NumPy arrays. Frames and other objects stay as they are."""
    if isinstance(y, np.ndarray):
        return y.data if np.ma.isMaskedArray(y) else y
    if isinstance(y, dict):
        return {key: _as_arrays(part) for key, part in y.items()}
    if _is_jax(y) or (isinstance(y, list | tuple) and all(isinstance(x, int | float | np.number) for x in y)):
        return np.asarray(y)
    return getattr(type(y), "_make", type(y))(map(_as_arrays, y)) if isinstance(y, list | tuple) else y


def _is_jax(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def _is_whole(y: Any) -> bool:
    leaves: list[Array] = []
    map_leaves(lambda leaf: leaves.append(np.asarray(leaf)), y)
    return all(leaf.dtype.kind in "biu" or (leaf.dtype.kind == "f" and not (leaf % 1).any()) for leaf in leaves)


def _at(space: Space, natural: Array, what: str, call: Callable[[dict[str, Any]], Any]) -> Any:
    p = space.parameters().grouped(natural.copy())
    try:
        return call(p)
    except RootstarError:
        raise
    except Exception as error:
        raise InputError(
            f"{what} raised {error!r} at {space.shown(natural)}. The keys of p are {listed(p)}."
        ) from error


def _unit_function(
    loglik: Callable[..., Any], y: Any, space: Space, natural: Array, shape: tuple[int, ...] | None = None
) -> UnitFunction:
    result = _at(space, natural, "The log-likelihood", lambda p: loglik(p, y))
    check_units(result, y, shape, space.shown(natural))
    check_size(np.size(result), len(natural))
    parameters, working = space.parameters(), space.working(natural)
    for spread in 0.1 ** np.arange(1, 10):
        trials = parameters.natural(generic_points(space, working, spread * (np.abs(working) + 0.1), 4))
        if all(_is_finite(loglik, parameters.grouped(trial.copy()), y) for trial in trials):
            break
    if _is_jax(result):
        from rootstar.models.user.exact import jax_function

        return jax_function(loglik, parameters, trials, y)
    return UnitFunction(loglik, parameters, trials, y)


def _is_finite(loglik: Callable[..., Any], p: dict[str, Any], y: Any) -> bool:
    try:
        return bool(np.isfinite(np.asarray(loglik(p, y), dtype=float)).all())
    except (ArithmeticError, ValueError):
        return False


def check_units(result: Any, y: Any, shape: tuple[int, ...] | None, where: str) -> None:
    values = np.asarray(result)
    if values.dtype.kind not in "fiu" or not values.size:
        raise InputError(f"The log-likelihood must return numbers, but at {where} it returned {result!r}.")
    if values.shape != shape if shape else values.ndim > 1 and values.shape != getattr(y, "shape", None):
        wanted = f"the shape of y, {shape}" if shape else "one value for each independent unit"
        raise InputError(
            f"The log-likelihood has shape {values.shape} at {where}, but it must have {wanted}. "
            "Look for a column of shape (n, 1) that meets a vector of shape (n,)."
        )
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        kind = "NaN" if np.isnan(values.flat[bad[0]]) else f"{values.flat[bad[0]]:g}"
        raise InputError(
            f"The log-likelihood is {kind} at the start ({where}), for unit {listed(bad.tolist(), 5)} (from 0). "
            "Check those data for missing values and for values outside the support, or start where they are possible."
        )
