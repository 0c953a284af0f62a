"""The densities of a PyMC model."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.distributions import transforms
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import CircularTransform, IntervalTransform, LogOddsTransform, LogTransform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_replace, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out

from rootstar.adapters.program import Program, Simulator, Site, Support
from rootstar.errors import NotAvailableError
from rootstar.model.parameters import Parameters
from rootstar.models.latent.units import JointDensity
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.space import split
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks

_INTERVALS = (LogTransform, LogOddsTransform, IntervalTransform, transforms.LogExpM1)
# On whole batches NumPy is as quick as compiled code, and saves half a minute of compiling.
_PLAIN: dict[str, Any] = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}
Symbols = dict[Any, tuple[int, ...]]


def _joined(parts: Any) -> Any:
    return pt.concatenate([pt.as_tensor(part).ravel() for part in parts])


def _prepared(graph: Any) -> Any:
    """Free of the user's shared variables, and ready to be vectorised: an impossible point spoils only its own row."""
    shared = [
        node for node in ancestors([graph]) if isinstance(node, SharedVariable) and isinstance(node.type, pt.TensorType)
    ]
    graph = graph_replace(graph, {node: pt.constant(node.get_value()) for node in shared})
    graph = rewrite_graph(graph, (), in2out(local_check_parameter_to_ninf_switch), clone=False)
    # A shape that is left to be worked out would be vectorised too, and lose track of which axes broadcast.
    return rewrite_graph(graph, ("ShapeOpt", "canonicalize", "stabilize"), clone=False)


def _compiled(graphs: list[Any], first: Symbols, second: Symbols) -> Callable[..., Any]:
    """A function of arrays (m, ...) and (m, k, ...) that hold the two sets of symbols end to end."""
    points, rows = pt.dmatrix("points"), pt.dtensor3("rows")
    batched = {
        symbol: pt.specify_shape(part, (*leading, *symbols[symbol])).astype(symbol.dtype)
        for array, symbols, leading in ((points[:, None], first, (None, 1)), (rows, second, (None, None)))
        for symbol, part in split(array, symbols).items()
    }
    return pm.compile([points, rows], vectorize_graph(graphs, batched), **_PLAIN)


class _OfData(UnitFunction):
    def __init__(self, joint: _GraphJoint, parameters: Parameters, trials: Array, y: Array) -> None:
        self._joint, self.parameters, self.trials = joint, parameters, trials
        self.units = joint(trials[:1], y[None, None]).shape[-1]

    @property
    def cost(self) -> float:
        return 4e-8 * self.units

    def __call__(self, natural: Array, data: DataSets) -> Array:
        points = natural.reshape(-1, natural.shape[2])
        values = np.empty((len(points), self.units))
        for part in chunks(len(points), self.units):
            values[part] = self._joint(points[part], data.tree[np.arange(part.start, part.stop) % len(data), None])[
                :, 0
            ]
        return values.reshape(*natural.shape[:2], -1)


class _GraphJoint:
    """A graph in the parameters and in a second set of symbols, which are the latent variables or the data."""

    def __init__(self, graph: Any, natural: Symbols, second: Symbols) -> None:
        self._graph, self._symbols = _prepared(graph), (natural, second)
        self._terms = _compiled([self._graph], natural, second)

    @functools.cached_property
    def _gradients(self) -> Callable[..., Any]:
        slopes = pt.grad(self._graph.sum(), list(self._symbols[1]), disconnected_inputs="ignore")
        return _compiled([self._graph, _prepared(_joined(slopes))], *self._symbols)

    def __call__(self, natural: Array, latents: Array) -> Array:
        with np.errstate(all="ignore"):
            (terms,) = self._terms(natural, latents)
        return np.broadcast_to(terms, (*latents.shape[:2], terms.shape[-1]))

    def with_gradients(self, natural: Array, latents: Array) -> tuple[Array, Array]:
        terms, gradients = self._gradients(natural, latents)
        return terms[:, 0], np.broadcast_to(gradients, latents.shape)


class PyMCProgram(Program):
    library = "PyMC"

    def __init__(self, model: Any) -> None:
        graphs = [*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()]
        if any(
            node.owner and isinstance(node.owner.op, MinibatchOp | MinibatchRandomVariable)
            for node in ancestors(graphs)
        ):
            raise NotAvailableError("The model takes its data in minibatches. Remove pm.Minibatch and total_size.")
        # A copy, which a later pm.set_data cannot reach.
        self._model = model = freeze_dims_and_data(model)
        self.parents = {
            variable.name: frozenset(
                rv.name for rv in _among(model.free_RVs, variable.owner.inputs if variable.owner else [])
            )
            for variable in [*model.basic_RVs, *model.potentials, *model.deterministics]
        }
        point, outputs = model.initial_point(0), [*model.free_RVs, *model.deterministics]
        compiled = model.compile_fn(model.replace_rvs_by_values(outputs), inputs=model.value_vars, **_PLAIN)
        starts = {variable.name: np.asarray(start) for variable, start in zip(outputs, compiled(point))}
        self.sites = {
            rv.name: self._site(rv, starts[rv.name], point[model.rvs_to_values[rv].name]) for rv in model.free_RVs
        }
        self.deterministics = {variable.name: starts[variable.name].shape for variable in model.deterministics}
        self.labels = {name: labels for name, start in starts.items() if (labels := self._labels(name, start.shape))}
        self.factors = [potential.name for potential in model.potentials]
        self._observed = [rv for rv in model.observed_RVs if self.parents[rv.name]]
        self.observed = [rv.name for rv in self._observed]
        self._data = {rv: model.rvs_to_values[rv].eval(mode="FAST_COMPILE") for rv in model.observed_RVs}
        self.y = np.concatenate([np.zeros(0), *(self._data[rv].ravel() for rv in self._observed)])
        self.is_discrete = all(rv.dtype in pm.vartypes.discrete_types for rv in self._observed)
        self.is_chained = any(_among(self._observed, rv.owner.inputs) for rv in self._observed)

    def _labels(self, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
        dims = self._model.named_vars_to_dims.get(name) or ()
        axes = [self._model.coords.get(dim) or range(size) for dim, size in zip(dims, shape)]
        labels = tuple(f"{name}[{','.join(map(str, index))}]" for index in itertools.product(*axes))
        return labels if shape and len(set(labels)) == np.prod(shape) and len(dims) == len(shape) else ()

    def _site(self, rv: Any, start: Array, unconstrained: Array) -> Site:
        transform = self._model.rvs_to_transforms[rv]
        support, bounds = self._support(rv, transform, start.shape)
        is_proper = rv.owner.op.name not in ("flat", "half_flat")
        is_default = type(transform) is type(transforms._default_transform(rv.owner.op, rv))
        is_whole = (
            is_proper
            and is_default
            and rv.owner.op.ndim_supp == 0
            and not _among(self._model.basic_RVs, rv.owner.inputs)
        )
        return Site(start, unconstrained, support, bounds, rv if is_whole else None, is_proper)

    def _support(self, rv: Any, transform: Any, shape: tuple[int, ...]) -> tuple[Support, tuple[Any, Any]]:
        endless = -np.inf, np.inf
        if rv.dtype in pm.vartypes.discrete_types:
            return "discrete", endless
        if transform is None or isinstance(transform, CircularTransform):
            return "interval", endless if transform is None else (-np.pi, np.pi)
        if isinstance(transform, transforms.SimplexTransform):
            return "simplex", (0, 1)
        if isinstance(transform, transforms.Ordered) and transform.ascending:
            return "ordered", (0 if transform.positive else -np.inf, np.inf)
        if not isinstance(transform, _INTERVALS):
            return "other", endless
        ends = [transform.backward(pt.full(shape, end), *rv.owner.inputs) for end in (-np.inf, np.inf)]
        if _among(self._model.basic_RVs, ends):
            return "interval", endless
        with np.errstate(over="ignore"):
            low, high = np.sort([end.eval(mode="FAST_COMPILE") for end in ends], axis=0)
        return "interval", (low, high)

    def _symbols(self, latent: Sequence[str] | None) -> tuple[dict[str, Any], Symbols, Symbols]:
        """How new symbols stand for the model's variables, then those of the parameters, and those of the latent
        variables or, without a list of them, of the data."""
        model = self._model
        values = {rv: pt.constant(data.astype(rv.dtype)) for rv, data in self._data.items()}
        maps = dict.fromkeys(model.basic_RVs)
        for rv in model.free_RVs:
            is_unconstrained = rv.name in (latent or ()) or self.sites[rv.name].support == "other"
            maps[rv] = model.rvs_to_transforms[rv] if is_unconstrained else None
            values[rv] = (model.rvs_to_values[rv] if is_unconstrained else rv).type()
        shapes = (
            self.shapes([name for name in self.sites if name not in (latent or ())]),
            self.shapes(latent or (), True),
        )
        natural, second = ({values[model[name]]: shape for name, shape in part.items()} for part in shapes)
        if latent is None:
            values |= {rv: rv.type() for rv in self._observed}
            second = {values[rv]: self._data[rv].shape for rv in self._observed}
        return {"rvs_to_values": values, "rvs_to_transforms": maps}, natural, second

    def _terms(self, names: Sequence[str], symbols: dict[str, Any]) -> Any:
        rvs = [self._model[name] for name in names if name not in self.factors]
        factors = replace_rvs_by_values([self._model[name] for name in names if name in self.factors], **symbols)
        return _joined([*(transformed_conditional_logp(rvs, **symbols) if rvs else []), *factors])

    def likelihood(self, parameters: Parameters, trials: Array, factors: Sequence[str]) -> UnitFunction:
        symbols, natural, data = self._symbols(None)
        terms = self._terms([*self.observed, *factors], symbols)
        return _OfData(
            _GraphJoint(terms.sum()[None] if self.is_chained else terms, natural, data), parameters, trials, self.y
        )

    def log_odds(self, parameters: Parameters, trials: Array) -> UnitFunction | None:
        symbols, natural, data = self._symbols(None)
        if any(rv.dtype in pm.vartypes.discrete_types for rv in self._observed):
            return None
        try:
            logs = [pm.logcdf(rv, symbols["rvs_to_values"][rv], warn_rvs=False) for rv in self._observed]
        except NotImplementedError:
            return None
        below = _joined(replace_rvs_by_values(logs, **symbols))
        return _OfData(_GraphJoint(below - pt.log1mexp(below), natural, data), parameters, trials, self.y)

    def simulator(self) -> Simulator | None:
        symbols, natural, _ = self._symbols(())
        given = [rv for rv in self._model.basic_RVs if rv not in self._observed]
        draws = graph_replace(
            _joined(self._observed), dict(zip(given, replace_rvs_by_values(given, **symbols))), strict=False
        )
        generators = list(pm.pytensorf.collect_default_updates([draws], inputs=list(natural)))
        draw, names = pm.compile(list(natural), draws, random_seed=0, **_PLAIN), list(self.sites)

        def simulate(p: dict[str, Any], rng: np.random.Generator) -> Array:
            for generator in generators:
                generator.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
            return np.array(draw(*(p[name] for name in names)), dtype=float)

        try:
            simulate({name: site.as_parameter for name, site in self.sites.items()}, np.random.default_rng(0))
        except NotImplementedError:
            return None
        return simulate

    def densities(self, names: Sequence[str], latent: Sequence[str]) -> JointDensity:
        symbols, natural, latents = self._symbols(latent)
        return _GraphJoint(self._terms(names, symbols), natural, latents)

    def values(self, name: str, latent: Sequence[str]) -> JointDensity:
        symbols, natural, latents = self._symbols(latent)
        return _GraphJoint(_joined(replace_rvs_by_values([self._model[name]], **symbols)), natural, latents)


def _among(rvs: Sequence[Any], graphs: Sequence[Any]) -> list[Any]:
    return [node for node in ancestors(graphs, blockers=rvs) if node in rvs]
