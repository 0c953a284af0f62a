"""Draws that are in memory: NumPyro's sampler, ArviZ data, data frames and dicts of arrays."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from rootstar.draws.read.sample import Draws, from_columns
from rootstar.errors import InputError, listed
from rootstar.numerics import Array

_CHAIN_COLUMNS = ("chain", ".chain", "chain__", "Chain")
_ORDER_COLUMNS = ("draw", ".draw", "draw__", "iteration", ".iteration", "Iteration", "iter", "iter__")


def from_container(draws: Any) -> Draws:
    if hasattr(draws, "get_samples"):
        if draws.last_state is None:
            raise InputError("The sampler has no draws yet. Call its run method first.")
        draws = draws.get_samples(group_by_chain=True)
    if hasattr(draws, "posterior"):
        return _from_groups(draws)
    if hasattr(draws, "data_vars"):
        return _from_dataset(draws)
    if isinstance(draws, Mapping) and draws:
        return _from_arrays({str(name): numbers(values, repr(name)) for name, values in draws.items()})
    return from_frame(draws)


def numbers(values: Any, what: str) -> Array:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not an array of numbers. Correct it, or leave it out of the draws.") from None


def _from_arrays(arrays: dict[str, Array]) -> Draws:
    """Shaped (chain, draw, ...), or (draw, ...) throughout. One number for a chain is a value held fixed in it."""
    shapes = {values.shape[:2] for values in arrays.values() if values.ndim > 1}
    lengths = {len(values) for values in arrays.values() if values.ndim == 1}
    if len(shapes) == 1 and (not lengths or min(shapes)[0] < min(shapes)[1]):
        chains, draws = shapes.pop()
        if chains > draws:
            raise InputError(
                f"The arrays are shaped ({chains}, {draws}, ...), which reads as {chains} chains of {draws} draws. "
                "Put the chain axis first: for a single chain, pass values[None]."
            )
        fixed = {name: values for name, values in arrays.items() if values.shape in ((), (chains,))}
        arrays = arrays | {name: np.broadcast_to(x.reshape(-1, 1), (chains, draws)) for name, x in fixed.items()}
    else:
        chains, draws = 1, max(lengths, default=0)
        arrays = {name: values[None] if values.ndim else np.full((1, draws), values) for name, values in arrays.items()}
    if any(values.shape[:2] != (chains, draws) for values in arrays.values()) or not draws:
        found = listed(f"{name}: {values.shape[chains == 1 :]}" for name, values in arrays.items())
        raise InputError(f"Every array must be shaped (chain, draw, ...), with the same chains and draws: {found}.")
    flat = {name: values.reshape(chains * draws, *values.shape[2:]) for name, values in arrays.items()}
    return Draws(flat, np.repeat(np.arange(chains), draws))


def _from_dataset(dataset: Any) -> Draws:
    arrays, labels = {}, {}
    for name, variable in dataset.data_vars.items():
        if not {"chain", "draw"} <= set(variable.dims):
            raise InputError(f"{name!r} has the dimensions {listed(variable.dims)}, and needs 'chain' and 'draw'.")
        variable = variable.transpose("chain", "draw", ...)
        values = numbers(variable, repr(name))
        arrays[name] = values.reshape(-1, *values.shape[2:])
        if variable.ndim > 2:
            indices = itertools.product(*(variable[dimension].values for dimension in variable.dims[2:]))
            labels[name] = [f"{name}[{','.join(map(str, index))}]" for index in indices]
    if not arrays:
        raise InputError("The ArviZ data hold no posterior draws.")
    return Draws(arrays, np.repeat(np.arange(dataset.sizes["chain"]), dataset.sizes["draw"]), labels)


def _from_groups(data: Any) -> Draws:
    """ArviZ's InferenceData, or xarray's DataTree. Its log-likelihoods and log posterior join the variables."""
    sample = _from_dataset(data.posterior)
    variables = dict(sample.variables)
    if hasattr(data, "log_likelihood") and data.log_likelihood.data_vars:
        observed = _from_dataset(data.log_likelihood)
        if len(observed) != len(sample):
            raise InputError("The log_likelihood group has other draws than the posterior. Select the same in both.")
        variables["log_likelihood"] = np.hstack([x.reshape(len(sample), -1) for x in observed.variables.values()])
    if "lp" in getattr(data, "sample_stats", ()) and data.sample_stats["lp"].size == len(sample):
        variables["lp__"] = numbers(data.sample_stats["lp"].transpose("chain", "draw"), "'lp'").ravel()
    return Draws(variables, sample.chain, sample.labels)


def from_frame(table: Any) -> Draws:
    """A data frame with a row per draw. Rows keep their order, in which log-likelihoods may be given."""
    import narwhals as nw

    try:
        frame = nw.from_native(table, eager_only=True)
    except nw.exceptions.DuplicateError:
        raise InputError("The table of draws has two columns with one name.") from None
    except TypeError:
        raise InputError(
            f"Cannot read draws from this {type(table).__name__}. Pass ArviZ data with a posterior group, a data frame "
            "with a row per draw, a file, a dict of arrays shaped (chain, draw, ...), or a list of any of these."
        ) from None
    if not len(frame):
        raise InputError("The table of draws is empty.")
    if (index := nw.maybe_get_index(frame)) is not None and set(index.names) & set(_CHAIN_COLUMNS):
        frame = nw.from_native(table.reset_index(), eager_only=True)
    columns = {str(column.name): column.to_numpy() for column in frame.iter_columns()}
    labels = next((columns[name] for name in _CHAIN_COLUMNS if name in columns), np.zeros(len(frame)))
    _, first, chain = np.unique(labels.astype(str), return_index=True, return_inverse=True)
    # A table saved with its row numbers has a nameless first column.
    skipped = (*_CHAIN_COLUMNS, *_ORDER_COLUMNS, "", "Unnamed: 0")
    kept = {name: numbers(values, f"The column {name!r}") for name, values in columns.items() if name not in skipped}
    return from_columns(kept, first.argsort().argsort()[chain])
