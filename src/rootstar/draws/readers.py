"""From whatever holds the draws to a Sample."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from rootstar.draws.sample import Sample, from_columns, joined
from rootstar.errors import InputError, listed
from rootstar.numerics import Array

_CHAIN_COLUMNS = ("chain", ".chain", "chain__", "Chain")
_ORDER_COLUMNS = ("draw", ".draw", "draw__", "iteration", ".iteration", "Iteration", "iter", "iter__")


def read(draws: Any) -> Sample:
    if isinstance(draws, str | os.PathLike) or _is_list_of_paths(draws):
        from rootstar.draws.files import read_files

        return read_files(draws if isinstance(draws, list | tuple) else [draws])
    if isinstance(draws, list | tuple) and draws:
        return joined([read(run) for run in draws])
    if hasattr(draws, "posterior"):
        return from_groups(draws)
    if hasattr(draws, "data_vars"):
        return _from_dataset(draws)
    if hasattr(draws, "columns"):
        return from_frame(draws)
    if isinstance(draws, Mapping) and draws:
        return _from_arrays({str(name): numbers(values, repr(name)) for name, values in draws.items()})
    raise InputError(
        f"Cannot read draws from this {type(draws).__name__}. Pass ArviZ data with a posterior group, a data frame "
        "with a row per draw, a file, a dict of arrays shaped (chain, draw, ...), or a list of any of these."
    )


def _is_list_of_paths(draws: Any) -> bool:
    return isinstance(draws, list | tuple) and bool(draws) and all(isinstance(x, str | os.PathLike) for x in draws)


def numbers(values: Any, what: str) -> Array:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not an array of numbers. Correct it, or leave it out of the draws.") from None


def _from_arrays(arrays: dict[str, Array]) -> Sample:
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
    return Sample(flat, np.repeat(np.arange(chains), draws))


def _from_dataset(dataset: Any) -> Sample:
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
    return Sample(arrays, np.repeat(np.arange(dataset.sizes["chain"]), dataset.sizes["draw"]), labels)


def from_groups(data: Any) -> Sample:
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
    return Sample(variables, sample.chain, sample.labels)


def from_frame(frame: Any) -> Sample:
    """A pandas or polars frame with a row per draw. Rows keep their order, in which log-likelihoods may be given."""
    if any(name in _CHAIN_COLUMNS for name in getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index()
    if len(set(frame.columns)) < len(frame.columns) or not len(frame):
        raise InputError("The table of draws is empty, or has two columns with one name.")
    chain = next((np.asarray(frame[name]) for name in _CHAIN_COLUMNS if name in frame.columns), np.zeros(len(frame)))
    names = [name for name in frame.columns if name not in _CHAIN_COLUMNS + _ORDER_COLUMNS]
    # A table saved with its row numbers has a nameless first column.
    names = [name for name in names if name not in ("", "Unnamed: 0")]
    columns = {str(name): numbers(frame[name], f"The column {name!r}") for name in names}
    _, first, chain = np.unique(chain.astype(str), return_index=True, return_inverse=True)
    return from_columns(columns, first.argsort().argsort()[chain])
