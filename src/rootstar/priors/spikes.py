"""Spikes of a function that are narrow in several parameters at once, which no scan or scatter would meet.

Such a spike must be centred on numbers that the function holds, so those are tried together.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.numerics import Array

_MOST_TRIALS, _MOST_SPIKES = 4096, 12
# In standard errors: how far from the estimate a spike can matter, and the distance over which it must fall.
_REACH, _NARROW = 6.0, 0.3


def numbers_in(function: Any, most: int) -> Array:
    """In its code, its closure, and the globals and the objects that it uses, without arrays of more than `most`."""
    import cloudpickle

    found = [0.0]

    class Collector(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, float | np.ndarray | np.floating):
                return None
            if np.size(value) <= most and np.asarray(value).dtype.kind in "fi":
                found.extend(np.ravel(value).tolist())
            return 0

    # Functions of an imported module are pickled by name, so theirs are opened here.
    code, scope = getattr(function, "__code__", None), getattr(function, "__globals__", {})
    own = [] if code is None else [code.co_consts, *(scope.get(name) for name in code.co_names)]
    for part in (function, *own):
        with contextlib.suppress(Exception):
            Collector(io.BytesIO()).dump(part)
    found += [value for value in code.co_consts if isinstance(value, int)] if code else []
    return np.append(found, np.negative(found))


def joint_spikes(log_prior: Callable[[Array], Array], numbers: Array, base: Array, errors: Array) -> Array:
    """Natural values (spike, p), with NaN for the parameters that a spike leaves free."""
    options = [[np.nan, *np.unique(numbers[np.abs(numbers - at) < _REACH * error])] for at, error in zip(base, errors)]
    rng = np.random.default_rng(0)
    if math.prod(map(len, options)) <= _MOST_TRIALS:
        trials = np.array(list(itertools.product(*options)))
    else:
        # A spike is met whatever the parameters outside it are. Some trials put one number in many places,
        # and some take the numbers in the order in which they are written.
        trials = np.column_stack([rng.choice(own[1:] or own, _MOST_TRIALS) for own in options])
        for rows, stride in ((trials[::4], 0), (trials[1::4], 1)):
            runs = numbers[(np.arange(len(rows))[:, None] + stride * np.arange(len(base))) % len(numbers)]
            rows[:] = np.where(np.abs(runs - base) < _REACH * errors, runs, rows)
    if not len(trials := trials[np.isfinite(trials).sum(1) > 1]):
        return trials
    points, jitter = np.where(np.isnan(trials), base, trials), _NARROW * errors * rng.uniform(0.5, 1, len(base))
    tops = log_prior(points)
    sharpness = np.nan_to_num(tops - (log_prior(points + jitter) + log_prior(points - jitter)) / 2, posinf=0)
    spikes, left = [], np.flatnonzero(sharpness > 0.5)
    for _ in range(_MOST_SPIKES):
        if not left.size:
            break
        index, moves = left[sharpness[left].argmax()], np.diag(jitter)
        falls = tops[index] - (log_prior(points[index] + moves) + log_prior(points[index] - moves)) / 2
        is_own = np.isfinite(trials[index]) & (falls > 0.25)
        if is_own.sum() > 1:
            spikes.append(np.where(is_own, points[index], np.nan))
        left = left[(points[left] != points[index])[:, is_own].any(1)]
    return np.reshape(spikes, (-1, len(base)))
