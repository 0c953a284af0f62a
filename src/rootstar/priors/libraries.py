"""NumPyro's and PyMC's distributions, with the methods of SciPy's."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks

# JAX compiles afresh for each shape, so every batch is padded to this many rows.
_ROWS = 2048


def is_distribution(given: Any) -> bool:
    return any(hasattr(given, mark) for mark in ("logpdf", "log_prob", "owner"))


def as_scipy(given: Any) -> Any:
    """Anything else is returned as it is."""
    if hasattr(given, "logpdf") or isinstance(given, type) or not is_distribution(given):
        return given
    wrapped = _NumPyro(given) if hasattr(given, "log_prob") else _PyMC(given)
    if wrapped.normal is None:
        return wrapped
    from scipy import stats

    mean, sd = (np.broadcast_to(np.asarray(part, float), wrapped.shape) for part in wrapped.normal)
    return stats.norm(mean, sd) if wrapped.shape else stats.norm(float(mean), float(sd))


class _Wrapped:
    shape: tuple[int, ...]
    is_joint: bool
    """Whether it gives one density for all its entries, and not one for each."""
    normal: Any = None
    """The mean and the standard deviation, if it is normal."""
    label: str

    def _rows(self, values: Array) -> Array:
        raise NotImplementedError

    def logpdf(self, values: Array) -> Array:
        if values.shape[values.ndim - len(self.shape) :] != self.shape:
            raise ValueError
        logs = self._rows(np.asarray(values, float).reshape(-1, *self.shape))
        return logs.reshape(len(values), -1).sum(1) if self.is_joint else logs.reshape(values.shape)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __str__(self) -> str:
        return self.label


def _label(name: str, numbers: list[Any]) -> str:
    return f"{name}({', '.join('...' if np.ndim(number) else f'{float(number):.4g}' for number in numbers)})"


def _refuse(label: str, reason: str) -> InputError:
    return InputError(f"A prior must be a continuous distribution with its numbers filled in, but {label} {reason}.")


def unexpanded(source: Any) -> Any:
    """NumPyro's distribution for one entry of an array."""
    from numpyro import distributions

    while isinstance(source, distributions.Independent | distributions.ExpandedDistribution):
        source = source.base_dist
    return source


class _NumPyro(_Wrapped):
    def __init__(self, source: Any) -> None:
        from numpyro import distributions

        if not isinstance(source, distributions.Distribution):
            raise _refuse(repr(source), "is from neither SciPy, NumPyro nor PyMC")
        self.shape, source = source.shape(), unexpanded(source)
        numbers = [getattr(source, name) for name in source.arg_constraints]
        self.source, self.is_joint, self.label = (
            source,
            bool(source.event_shape),
            _label(type(source).__name__, numbers),
        )
        if source.support.is_discrete:
            raise _refuse(self.label, "is discrete")
        self.is_proper = not isinstance(source, distributions.ImproperUniform | distributions.MaskedDistribution)
        if type(source) is distributions.Normal:
            self.normal = source.loc, source.scale

    @functools.cached_property
    def _compiled(self) -> Any:
        import jax

        # Outside its support, log_prob may return any number.
        return jax.jit(lambda x: jax.numpy.where(self.source.support(x), self.source.log_prob(x), -math.inf))

    def _rows(self, values: Array) -> Array:
        import jax

        with jax.enable_x64(True):
            runs = (np.resize(values[rows], (_ROWS, *self.shape)) for rows in chunks(len(values), 1, _ROWS))
            return np.concatenate([self._compiled(run) for run in runs])[: len(values)]

    def support(self) -> tuple[Array, Array]:
        limits = getattr(self.source.support, "base_constraint", self.source.support)
        low, high = getattr(limits, "lower_bound", -math.inf), getattr(limits, "upper_bound", math.inf)
        return np.full(self.shape, low, float), np.full(self.shape, high, float)

    def median(self) -> Array:
        """Any ordinary value serves."""
        with contextlib.suppress(NotImplementedError):
            for centre in (self.source.mean, getattr(self.source, "loc", math.nan)):
                if np.isfinite(centre).all() and np.all(self.source.support(centre)):
                    return np.full(self.shape, centre, float)
        low, high = self.support()
        return np.where(np.isfinite(high - low), (low + high) / 2, np.clip(0, low + 1, high - 1))

    def rvs(self, size: int, random_state: int) -> Array:
        """Only a mixture's peaks are worth the seconds that a sampler may take to compile."""
        import jax

        if not hasattr(self.source, "mixing_distribution"):
            raise NotImplementedError
        return np.asarray(self.source.sample(jax.random.key(random_state), (size,)), float)


class _PyMC(_Wrapped):
    def __init__(self, source: Any) -> None:
        from pymc.logprob.abstract import MeasurableOp
        from pymc.pytensorf import rvs_in_graph

        if source.owner is None or not isinstance(op := source.owner.op, MeasurableOp):
            raise _refuse(str(source), "is an expression")
        name, inputs = op._print_name[0], op.dist_params(source.owner)  # type: ignore[attr-defined]
        if "int" in source.dtype:
            raise _refuse(name, "is discrete")
        self.source, self.shape, self.is_joint = source, tuple(_value(source.shape).tolist()), bool(op.ndim_supp)  # type: ignore[attr-defined]
        self.label = name if rvs_in_graph(inputs) else _label(name, [_value(part).squeeze() for part in inputs])
        if rvs_in_graph(self._graph()[1]):
            raise _refuse(name, "depends on another random variable")
        if name == "Normal":
            self.normal = [_value(part) for part in inputs]

    def _graph(self) -> tuple[Any, Any]:
        import pymc
        import pytensor.tensor as pt

        values = pt.tensor(dtype=self.source.dtype, shape=(None, *self.shape))
        return values, pymc.logp(self.source, values, warn_rvs=False)

    @functools.cached_property
    def _compiled(self) -> Any:
        import pytensor

        values, logs = self._graph()
        return pytensor.function([values], logs, mode=_uncompiled(), allow_input_downcast=True)

    def _rows(self, values: Array) -> Array:
        return np.asarray(self._compiled(values), float)

    def support(self) -> tuple[Array, Array]:
        from pymc.distributions.transforms import _default_transform

        ends, node = [np.full(self.shape, end) for end in (-math.inf, math.inf)], self.source.owner
        if not self.is_joint and (transform := _default_transform(node.op, self.source)) is not None:
            ends = [np.full(self.shape, _value(transform.backward(end, *node.inputs))) for end in ends]
        return ends[0], ends[1]

    def rvs(self, size: int, random_state: int) -> Array:
        import pymc
        from pymc.distributions.shape_utils import change_dist_size

        return pymc.draw(change_dist_size(self.source, size, expand=True), random_seed=random_state, mode=_uncompiled())


def _uncompiled() -> Any:
    """Compiling a density takes far longer than all its evaluations do."""
    from pytensor.compile import Mode

    return Mode(linker="py", optimizer=None)


def _value(tensor: Any) -> Array:
    return np.asarray(tensor.eval(mode=_uncompiled()))
