"""The densities and the sampler of a NumPyro model. Everything runs in double precision."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions, handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.infer.hmc import hmc
from numpyro.infer.util import compute_log_probs, potential_energy

from rootstar.draws.latent.program import BLOCK, Chain, Program, Run, Site
from rootstar.errors import InputError, NotAvailableError
from rootstar.model.parameters import Parameters
from rootstar.models.user.exact import JaxFunction, in_double_precision, jax_function
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.space import split
from rootstar.numerics import Array

_POSTERIOR_BLOCKS = 2


def _joined(parts: Any) -> Any:
    return jnp.concatenate([jnp.ravel(part).astype(float) for part in parts] or [jnp.zeros(0)])


def _interval(site: dict[str, Any]) -> tuple[Any, Any] | None:
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    if support.event_dim or support.is_discrete:
        return None
    return getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)


def _key(rng: np.random.Generator) -> Any:
    return np.array(rng.integers(2**32, size=2), dtype=np.uint32)


class NumPyroProgram(Program):
    library = "NumPyro"

    def __init__(self, model: Callable[[], Any]) -> None:
        self._model = model
        try:
            trace = handlers.trace(handlers.substitute(handlers.seed(model, 0), substitute_fn=_start)).get_trace()
        except Exception as error:
            raise InputError(f"The model raised {error!r}. Pass its arguments after it, as for MCMC.run.") from error
        if any(site["type"] == "param" for site in trace.values()):
            raise NotAvailableError("The model has numpyro.param sites. Make each a sample site, with any prior.")
        sites = {name: site for name, site in trace.items() if site["type"] == "sample"}
        factors = [name for name, site in sites.items() if isinstance(site["fn"], distributions.Unit)]
        values = {name: np.asarray(site["value"]) for name, site in sites.items() if name not in factors}
        self._observed = {name: value for name, value in values.items() if sites[name]["is_observed"]}
        self._free = [name for name, site in sites.items() if not site["is_observed"]]
        self.y = np.concatenate([np.zeros(0), *map(np.ravel, self._observed.values())])
        self.has_factors = bool(factors)
        self.is_discrete = all(sites[name]["fn"].support.is_discrete for name in self._observed)
        self._is_continuous = not any(sites[name]["fn"].support.is_discrete for name in self._observed)
        self._read_dependence(sites, values)

    def _read_dependence(self, sites: dict[str, Any], values: dict[str, Array]) -> None:
        """Move each variable in turn, and see whose density or support changes."""

        @jax.jit
        def examine(values: dict[str, Any]) -> Any:
            logs, trace = compute_log_probs(self._model, (), {}, values)
            return logs, {name: _interval(trace[name]) for name in self._free}

        parents: dict[str, set[str]] = {name: set() for name in sites}
        # From a generic point, because a start of 0 can hide what it multiplies.
        moved = {name: np.asarray(_nudged(sites[name]), dtype=value.dtype) for name, value in values.items()}
        (before, shifted), bounds = examine(moved), examine(values)[1]
        for name in values if len(self._observed) > 1 else self._free:
            after = examine({**moved, name: values[name]})[0]
            for other in sites:
                if other != name and not np.array_equal(after[other], before[other], equal_nan=True):
                    parents[other].add(name)
        self.is_chained = any(parents[name] & self._observed.keys() for name in self._observed)
        self.variables = {}
        for name in self._free:
            is_fixed = all(map(np.array_equal, bounds[name] or (), shifted[name] or ()))
            self.variables[name] = Site(
                values[name],
                bounds[name] if is_fixed else None,
                sites[name]["fn"].support.is_discrete,
                frozenset(parents[name] & set(self._free)),
            )
        supports = {name: sites[name]["fn"].support for name in self._free if not self.variables[name].is_discrete}
        self._shapes = {
            name: biject_to(support).inverse_shape(values[name].shape) for name, support in supports.items()
        }

    def _values(self, p: dict[str, Any], y: Any) -> dict[str, Any]:
        parts = split(y, {name: value.shape for name, value in self._observed.items()})
        whole = {name for name, value in self._observed.items() if value.dtype.kind != "f"}
        return {**p, **{name: part.astype(int) if name in whole else part for name, part in parts.items()}}

    def _terms(self, is_prior: bool, p: dict[str, Any], y: Any) -> Any:
        logs = compute_log_probs(self._model, (), {}, self._values(p, y), sum_log_prob=False)[0]
        terms = _joined(log for name, log in logs.items() if (name in self._free) == is_prior)
        return terms.sum() if self.is_chained else terms

    def likelihood(self, parameters: Parameters, trials: Array) -> UnitFunction:
        return jax_function(functools.partial(self._terms, False), parameters, trials, self.y)

    def prior(self, parameters: Parameters, trials: Array) -> UnitFunction:
        return JaxFunction(functools.partial(self._terms, True), parameters, trials, self.y)

    def log_odds(self, parameters: Parameters, trials: Array) -> UnitFunction | None:
        def log_odds(p: dict[str, Any], y: Any) -> Any:
            trace = handlers.trace(handlers.substitute(self._model, self._values(p, y))).get_trace()
            if any(trace[name]["scale"] is not None for name in self._observed):
                raise NotImplementedError
            return jax.scipy.special.logit(
                _joined(trace[name]["fn"].cdf(trace[name]["value"]) for name in self._observed)
            )

        try:
            return JaxFunction(log_odds, parameters, trials, self.y) if self._is_continuous else None
        except (NotImplementedError, ImportError):
            return None

    def _draw(self, p: dict[str, Any], key: Any) -> Any:
        def resampled(site: dict[str, Any]) -> Any:
            if site["name"] not in self._observed:
                return p.get(site["name"])
            # Outside a plate, a site's distribution may be narrower than its data.
            shape = self._observed[site["name"]].shape
            wide = site["fn"].expand(shape[: len(shape) - site["fn"].event_dim])
            return wide.sample(jax.random.fold_in(key, list(self._observed).index(site["name"])))

        trace = handlers.trace(handlers.substitute(self._model, substitute_fn=resampled)).get_trace()
        if any(trace[name]["scale"] is not None for name in self._observed):
            raise NotImplementedError
        return _joined(trace[name]["value"] for name in self._observed)

    def simulator(self) -> Callable[[dict[str, Any], np.random.Generator], Array] | None:
        draw = jax.jit(self._draw)

        def simulate(p: dict[str, Any], rng: np.random.Generator) -> Array:
            return np.asarray(in_double_precision(draw, p, _key(rng)))

        try:
            simulate({name: variable.start for name, variable in self.variables.items()}, np.random.default_rng(0))
        except (NotImplementedError, ValueError):
            return None
        return simulate

    def _complete_terms(self, latent: Sequence[str], p: dict[str, Any], latents: Any) -> Any:
        unconstrained, jacobians = split(latents, {name: self._shapes[name] for name in latent}), []

        def value(site: dict[str, Any]) -> Any:
            if site["name"] not in unconstrained:
                return p.get(site["name"])
            free, transform = unconstrained[site["name"]], biject_to(site["fn"].support)
            if site["fn"].support is not constraints.real:
                jacobians.append(transform.log_abs_det_jacobian(free, transform(free)))
            return transform(free)

        logs = compute_log_probs(handlers.substitute(self._model, substitute_fn=value), (), {}, {}, False)[0]
        return _joined([*(log for name, log in logs.items() if name not in p), *jacobians])

    def complete(self, parameters: Parameters, trials: Array, latent: Sequence[str]) -> UnitFunction:
        def weighted(p: dict[str, Any], draw: tuple[Any, Any]) -> Any:
            return self._complete_terms(latent, p, draw[0]) * draw[1]

        size = sum(int(np.prod(self._shapes[name])) for name in latent)
        function = JaxFunction(weighted, parameters, trials, (np.zeros(size), np.ones(1)))
        return function.tried(DataSets((np.full((1, size), 0.1), np.ones((1, function.units)))))

    def posterior(self, latent: Sequence[str], rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        shapes = {name: self._shapes[name] for name in [*latent, *(name for name in self._free if name not in latent)]}

        def run() -> tuple[dict[str, Array], Array]:
            trace = handlers.trace(handlers.substitute(self._model, {n: v.start for n, v in self.variables.items()}))
            transforms = {
                name: biject_to(site["fn"].support) for name, site in trace.get_trace().items() if name in shapes
            }
            start = _joined(transforms[name].inv(self.variables[name].start) for name in shapes)
            nuts = _Nuts(lambda _, x: potential_energy(self._model, (), {}, split(x, shapes)), _POSTERIOR_BLOCKS)
            chain = nuts({}, np.asarray(start), rng)
            draws = split(np.vstack([chain({}).latents for _ in range(_POSTERIOR_BLOCKS)]), shapes)
            latents = np.hstack([draws[name].reshape(len(draws[name]), -1) for name in latent])
            return {name: np.asarray(transforms[name](draws[name])) for name in shapes if name not in latent}, latents

        return in_double_precision(run)

    def sampler(self, latent: Sequence[str]) -> Callable[[dict[str, Any], Array, np.random.Generator], Chain]:
        return _Nuts(lambda p, latents: -self._complete_terms(latent, p, latents).sum(), 1)


def _start(site: dict[str, Any]) -> Any:
    """The prior's mean or, where a vague prior has none or puts it at an extreme, the middle of the support."""
    if site["type"] != "sample" or site["is_observed"] or site["fn"].support.is_discrete:
        return None
    distribution, transform = site["fn"], biject_to(site["fn"].support)
    shape = (*site["kwargs"]["sample_shape"], *distribution.shape())
    try:
        free = np.asarray(transform.inv(np.broadcast_to(distribution.mean, shape)))
    except NotImplementedError:
        free = np.zeros(transform.inverse_shape(shape))
    is_usable = np.abs(free) < (np.inf if _is_real(site) else 10)
    return transform(np.where(is_usable, free, 0))


def _is_real(site: dict[str, Any]) -> bool:
    return (ends := _interval(site)) is not None and bool(np.isinf(np.broadcast_arrays(*ends)).all())


def _nudged(site: dict[str, Any]) -> Any:
    value, support = np.asarray(site["value"]), site["fn"].support
    if support.is_discrete:
        return np.roll(value, 1)
    transform = biject_to(support)
    free = transform.inv(value)
    return transform(free + np.random.default_rng(len(site["name"])).uniform(0.01, 0.02, jnp.shape(free)))


class _Nuts:
    """NumPyro's NUTS on a potential of (p, position). It is compiled once, and serves every value of p."""

    def __init__(self, potential: Callable[[Any, Any], Any], tuning_blocks: int) -> None:
        initialise, step = hmc(potential_fn_gen=lambda p: functools.partial(potential, p))

        def block(state: Any, p: Any) -> Any:
            def draw(state: Any, _: None) -> Any:
                state = step(state, model_args=(p,))
                return state, (state.z, -state.z_grad, state.diverging)

            energy, gradient = jax.value_and_grad(potential, 1)(p, state.z)
            return jax.lax.scan(draw, state._replace(potential_energy=energy, z_grad=gradient), length=BLOCK)

        self._initialise = jax.jit(lambda p, z, key: initialise(z, tuning_blocks * BLOCK, model_args=(p,), rng_key=key))
        self._block, self._tuning_blocks = jax.jit(block), tuning_blocks

    def __call__(self, p: dict[str, Any], start: Array, rng: np.random.Generator) -> Chain:
        state = in_double_precision(self._initialise, p, start, _key(rng))

        def chain(p: dict[str, Any]) -> Run:
            nonlocal state
            state, (latents, gradients, diverged) = in_double_precision(self._block, state, p)
            return Run(np.asarray(latents), np.asarray(gradients), int(np.asarray(diverged).sum()))

        for _ in range(self._tuning_blocks):
            chain(p)
        return chain
