"""The densities and the sampler of a PyMC model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import transforms
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import ancestors, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out

from rootstar.draws.latent.program import BLOCK, Chain, Program, Run, Site
from rootstar.model.parameters import Parameters
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.space import split
from rootstar.numerics import Array
from rootstar.numerics.batching import chunks, rows_in

_INTERVALS = (transforms.LogTransform, transforms.LogOddsTransform, transforms.IntervalTransform)
# On whole batches NumPy is as quick as compiled code, and saves half a minute of compiling.
_PLAIN: dict[str, Any] = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}
Shapes = dict[Any, tuple[int, ...]]


def _joined(parts: Any) -> Any:
    return pt.concatenate([pt.as_tensor(part).ravel() for part in parts])


class _Compiled(UnitFunction):
    """A graph in symbolic values of the parameters and of some data, vectorised over both."""

    def __init__(
        self, graph: Any, natural: Shapes, data: Shapes, parameters: Parameters, trials: Array, example: Array
    ) -> None:
        points, rows = pt.dmatrix("points"), pt.dmatrix("rows")
        parts = {**split(points, natural), **split(rows, data)}
        batched = {
            value: pt.specify_shape(parts[value], (None, *shape)).astype(value.dtype)
            for value, shape in {**natural, **data}.items()
        }
        # Rewritten before it is vectorised, so that an impossible point spoils only its own row.
        graph = rewrite_graph(graph, (), in2out(local_check_parameter_to_ninf_switch), clone=False)
        self._graph = pm.compile([points, rows], vectorize_graph(graph, batched), **_PLAIN)
        self.parameters, self.trials = parameters, trials
        self.units = self._graph(trials[:1], example[None]).shape[-1]

    @property
    def cost(self) -> float:
        return 4e-8 * self.units

    def __call__(self, natural: Array, data: DataSets) -> Array:
        points = natural.reshape(-1, natural.shape[2])
        values = np.empty((len(points), self.units))
        for part in chunks(len(points), self.units):
            sets = rows_in(data.tree, np.arange(part.start, part.stop) % len(data))
            rows, weights = sets if isinstance(sets, tuple) else (sets, 1)
            values[part] = self._graph(points[part], rows) * weights
        return values.reshape(*natural.shape[:2], -1)


class PyMCProgram(Program):
    library = "PyMC"

    def __init__(self, model: Any) -> None:
        self._model = model
        point = model.initial_point(0)
        graphs = model.replace_rvs_by_values(model.free_RVs)
        naturals = model.compile_fn(graphs, inputs=model.value_vars, **_PLAIN)
        self.variables = {
            rv.name: Site(
                np.asarray(start),
                self._interval(rv, np.shape(start)),
                rv.dtype in pm.vartypes.discrete_types,
                frozenset(other.name for other in _among(model.free_RVs, rv.owner.inputs)),
            )
            for rv, start in zip(model.free_RVs, naturals(point))
        }
        self._unconstrained = {rv.name: point[model.rvs_to_values[rv].name].shape for rv in model.free_RVs}
        observed = [model.rvs_to_values[rv].eval(mode="FAST_COMPILE") for rv in model.observed_RVs]
        self.y = np.concatenate([np.zeros(0), *map(np.ravel, observed)])
        self._observed_shapes = [values.shape for values in observed]
        self.has_factors = bool(model.potentials)
        self.is_discrete = all(rv.dtype in pm.vartypes.discrete_types for rv in model.observed_RVs)
        self.is_chained = any(_among(model.observed_RVs, rv.owner.inputs) for rv in model.observed_RVs)

    def _interval(self, rv: Any, shape: tuple[int, ...]) -> tuple[Any, Any] | None:
        if (transform := self._model.rvs_to_transforms[rv]) is None:
            return None, None
        if not isinstance(transform, _INTERVALS):
            return None
        ends = [transform.backward(pt.full(shape, end), *rv.owner.inputs) for end in (-1e3, 1e3)]
        if _among(self._model.basic_RVs, ends):
            return None
        with np.errstate(over="ignore"):
            low, high = np.sort([end.eval(mode="FAST_COMPILE") for end in ends], axis=0)
        return low, high

    def _symbols(self, latent: Sequence[str] = ()) -> tuple[dict[str, Any], Shapes, Shapes]:
        """New value variables: how they stand for the model's, then the shapes of the parameters and of the data."""
        model = self._model
        values = {rv: rv.type() for rv in model.basic_RVs}
        maps = dict.fromkeys(model.basic_RVs)
        natural = {values[rv]: self.variables[rv.name].start.shape for rv in model.free_RVs if rv.name not in latent}
        data = dict(zip((values[rv] for rv in model.observed_RVs), self._observed_shapes))
        if latent:
            values |= {rv: model.rvs_to_values[rv] for rv in [*model.observed_RVs, *map(model.__getitem__, latent)]}
            maps |= {model[name]: model.rvs_to_transforms[model[name]] for name in latent}
            data = {values[model[name]]: self._unconstrained[name] for name in latent}
        return {"rvs_to_values": values, "rvs_to_transforms": maps}, natural, data

    def _terms(self, rvs: list[Any], with_factors: bool, symbols: dict[str, Any]) -> Any:
        factors = replace_rvs_by_values(self._model.potentials, **symbols) if with_factors else []
        return _joined([*(transformed_conditional_logp(rvs, **symbols) if rvs else []), *factors])

    def likelihood(self, parameters: Parameters, trials: Array) -> UnitFunction:
        symbols, natural, data = self._symbols()
        terms = self._terms(self._model.observed_RVs, True, symbols)
        return _Compiled(terms.sum()[None] if self.is_chained else terms, natural, data, parameters, trials, self.y)

    def prior(self, parameters: Parameters, trials: Array) -> UnitFunction:
        symbols, natural, data = self._symbols()
        return _Compiled(self._terms(self._model.free_RVs, False, symbols), natural, data, parameters, trials, self.y)

    def log_odds(self, parameters: Parameters, trials: Array) -> UnitFunction | None:
        symbols, natural, data = self._symbols()
        if any(rv.dtype in pm.vartypes.discrete_types for rv in self._model.observed_RVs):
            return None
        try:
            logs = [pm.logcdf(rv, symbols["rvs_to_values"][rv], warn_rvs=False) for rv in self._model.observed_RVs]
        except NotImplementedError:
            return None
        below = _joined(replace_rvs_by_values(logs, **symbols))
        return _Compiled(below - pt.log1mexp(below), natural, data, parameters, trials, self.y)

    def simulator(self) -> Callable[[dict[str, Any], np.random.Generator], Array] | None:
        model, names = self._model, list(self.variables)
        draws = _joined(model.observed_RVs)
        generators = list(pm.pytensorf.collect_default_updates([draws], inputs=model.free_RVs))
        draw = pm.compile(model.free_RVs, draws, random_seed=0, **_PLAIN)

        def simulate(p: dict[str, Any], rng: np.random.Generator) -> Array:
            for generator in generators:
                generator.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
            return np.array(draw(*(p[name] for name in names)), dtype=float)

        try:
            simulate({name: variable.start for name, variable in self.variables.items()}, np.random.default_rng(0))
        except NotImplementedError:
            return None
        return simulate

    def complete(self, parameters: Parameters, trials: Array, latent: Sequence[str]) -> UnitFunction:
        symbols, natural, data = self._symbols(latent)
        terms = self._terms([*self._model.observed_RVs, *map(self._model.__getitem__, latent)], True, symbols)
        example = np.zeros(sum(int(np.prod(shape)) for shape in data.values()))
        return _Compiled(terms, natural, data, parameters, trials, example)

    def posterior(self, latent: Sequence[str], rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        model = self._model
        quiet = {"progressbar": False, "quiet": True, "compute_convergence_checks": False}
        run = {"draws": 2 * BLOCK, "tune": 2 * BLOCK, "chains": 1, "nuts_sampler": "pymc", "random_seed": rng}
        draws = pm.sample(model=model, idata_kwargs={"include_transformed": True}, **run, **quiet).posterior
        latents = [draws[model.rvs_to_values[model[name]].name].values.reshape(2 * BLOCK, -1) for name in latent]
        return {name: draws[name].values[0] for name in self.variables if name not in latent}, np.hstack(latents)

    def sampler(self, latent: Sequence[str]) -> Callable[[dict[str, Any], Array, np.random.Generator], Chain]:
        parameters = [name for name in self.variables if name not in latent]
        model = remove_value_transforms(self._model, parameters)
        values = [model.rvs_to_values[model[name]] for name in latent]
        shapes = {value.name: self._unconstrained[name] for name, value in zip(latent, values)}
        # The parameters' prior is left out, since the grid may run past its support.
        density = pm.model.core.ValueGradFunction(
            [model.logp([*model.observed_RVs, *map(model.__getitem__, latent), *model.potentials])],
            values,
            {model.rvs_to_values[model[name]]: self.variables[name].start for name in parameters},
            model=model,
            initial_point={name: np.zeros(shape) for name, shape in shapes.items()},
            ravel_inputs=True,
        )
        return functools.partial(_chain, model, values, shapes, density)


def _chain(
    model: Any, values: list[Any], shapes: Shapes, density: Any, p: dict[str, Any], start: Array, rng: Any
) -> Chain:
    point = {**p, **split(start, shapes)}
    step = pm.NUTS(values, model=model, logp_dlogp_func=density, initial_point=point, rng=rng.spawn(1)[0])

    def chain(p: dict[str, Any]) -> Run:
        nonlocal point
        point = {**point, **{name: np.asarray(value) for name, value in p.items()}}
        density.set_extra_values(point)
        latents, divergences = [], 0
        for _ in range(BLOCK):
            point, (statistics,) = step.step(point)
            latents.append(np.concatenate([point[name].ravel() for name in shapes]))
            divergences += statistics["diverging"]
        return Run(np.array(latents), np.array([density(draw)[1].copy() for draw in latents]), divergences)

    chain(p)
    step.stop_tuning()
    return chain


def _among(rvs: Sequence[Any], graphs: Sequence[Any]) -> list[Any]:
    return [node for node in ancestors(graphs, blockers=rvs) if node in rvs]
