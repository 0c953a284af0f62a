"""The densities of a NumPyro model. Everything runs in double precision."""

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
from numpyro.ops.provenance import eval_provenance

from rootstar.adapters.jax_joint import JaxJoint
from rootstar.adapters.program import Program, Simulator, Site, Support
from rootstar.errors import InputError, NotAvailableError
from rootstar.model.parameters import Parameters
from rootstar.models.latent.units import JointDensity
from rootstar.models.user.exact import JaxFunction, in_double_precision, jax_function
from rootstar.models.user.function import UnitFunction
from rootstar.models.user.space import split
from rootstar.numerics import Array
from rootstar.priors.libraries import unexpanded

_SUPPORTS: dict[type, Support] = {
    type(constraints.simplex): "simplex",
    type(constraints.ordered_vector): "ordered",
    type(constraints.positive_ordered_vector): "ordered",
}


def _joined(parts: Any) -> Any:
    return jnp.concatenate([jnp.ravel(part).astype(float) for part in parts] or [jnp.zeros(0)])


def _entrywise(constraint: Any) -> Any:
    while isinstance(constraint, constraints.independent):
        constraint = constraint.base_constraint
    return constraint


def _bounds(constraint: Any) -> tuple[Any, Any]:
    constraint = _entrywise(constraint)
    is_positive = isinstance(constraint, type(constraints.simplex) | type(constraints.positive_ordered_vector))
    low = getattr(constraint, "lower_bound", 0 if is_positive else -np.inf)
    return low, getattr(constraint, "upper_bound", np.inf)


def _support(site: dict[str, Any]) -> Support:
    support = _entrywise(site["fn"].support)
    if support.is_discrete:
        return "discrete"
    return _SUPPORTS.get(type(support), "other") if support.event_dim else "interval"


def _is_impossible(distribution: Any, shape: tuple[int, ...]) -> Any:
    """Which terms have an argument outside its range. NumPyro would clamp it, or return a number regardless."""
    found: Any = False
    for name, value in vars(distribution).items():
        if isinstance(value, distributions.Distribution):
            found = found | (_is_impossible(value, shape) & vars(distribution).get("_mask", True))
        elif (constraint := distribution.arg_constraints.get(name)) is not None and not constraint.is_discrete:
            low, high = _bounds(constraint)
            if value is None or all(isinstance(end, float) and np.isinf(end) for end in (low, high)):
                continue
            outside = jnp.any((value < low) | (value > high), tuple(range(-constraint.event_dim, 0)))
            fits = outside.ndim <= len(shape) and all(a in (1, b) for a, b in zip(outside.shape[::-1], shape[::-1]))
            found = found | (outside if fits else outside.any())
    return found


def _log_prob(site: dict[str, Any]) -> Any:
    """Entry by entry, even if the entries were declared one event."""
    distribution, value = site["fn"], site["value"]
    while isinstance(distribution, distributions.Independent):
        distribution = distribution.base_dist
    logs = distribution.log_prob(value)
    logs = jnp.where(_is_impossible(distribution, jnp.shape(logs)), -jnp.inf, logs)
    if site["scale"] is None:
        return logs
    scale = jnp.asarray(site["scale"])
    return logs * scale.reshape(scale.shape + (1,) * (site["fn"].event_dim - distribution.event_dim))


def _start(site: dict[str, Any]) -> Any:
    """The prior's mean or, where a vague prior has none or puts it at an extreme, the middle of the support."""
    if site["type"] != "sample" or site["is_observed"] or site["fn"].support.is_discrete:
        return None
    distribution, transform = site["fn"], biject_to(site["fn"].support)
    shape = (*site["kwargs"]["sample_shape"], *distribution.shape())
    try:
        free = transform.inv(jnp.broadcast_to(distribution.mean, shape))
    except NotImplementedError:
        free = jnp.zeros(transform.inverse_shape(shape))
    is_real = _entrywise(distribution.support) is constraints.real
    return transform(jnp.where(jnp.abs(free) < (np.inf if is_real else 10), free, 0).astype(float))


class NumPyroProgram(Program):
    library = "NumPyro"

    def __init__(self, model: Callable[[], Any]) -> None:
        self._model, self.labels = model, {}
        trace: dict[str, Any] = {}

        def first_run() -> Any:
            """Compiled as a whole, which is quicker than one operation at a time."""
            trace.update(handlers.trace(handlers.substitute(handlers.seed(model, 0), substitute_fn=_start)).get_trace())
            values = {
                name: site["value"] for name, site in trace.items() if site["type"] in ("sample", "deterministic")
            }
            free = {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}
            return values, {name: _described(site) for name, site in free.items()}

        try:
            values, described = jax.tree.map(np.asarray, jax.jit(first_run)())
        except Exception as error:
            raise InputError(f"The model raised {error!r}. Pass its arguments after it, as for MCMC.run.") from error
        if any(site["type"] == "param" for site in trace.values()):
            raise NotAvailableError("The model has numpyro.param sites. Make each a sample site, with any prior.")
        if any(site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]) for site in trace.values()):
            raise NotAvailableError("The model subsamples its data. Remove subsample_size, so that it uses them all.")
        sites = {name: site for name, site in trace.items() if site["type"] == "sample"}
        self.factors = [name for name, site in sites.items() if isinstance(site["fn"], distributions.Unit)]
        self.deterministics = {name: values[name].shape for name in trace if trace[name]["type"] == "deterministic"}
        given = {name: values[name] for name in sites if name not in self.factors}
        parents, has_moving_bounds = self._dependence(given, list(described))
        self.parents = {name: (found - {name}) & frozenset(described) for name, found in parents.items()}
        self.observed = [name for name in given if name not in described and self.parents[name]]
        self._data = {name: values[name] for name in self.observed}
        self.y = np.concatenate([np.zeros(0), *map(np.ravel, self._data.values())])
        self.is_discrete = all(sites[name]["fn"].support.is_discrete for name in self.observed)
        self._is_continuous = not any(sites[name]["fn"].support.is_discrete for name in self.observed)
        # Within a scan, each observation may depend on those before it.
        self._is_scanned = any(sites[name].get("_control_flow_done") for name in self.observed)
        is_linked = any((parents[name] - {name}) & set(self.observed) for name in self.observed)
        self.is_chained = is_linked and not self._is_scanned
        self.sites = {}
        for name in (name for name in sites if name in described):
            (unconstrained, bounds, distribution), site = described[name], sites[name]
            is_proper = not isinstance(distribution, distributions.ImproperUniform | distributions.MaskedDistribution)
            is_whole = is_proper and not self.parents[name] and site["scale"] is None
            is_whole = is_whole and not (
                distribution and (distribution.event_dim or distribution.batch_shape not in ((), values[name].shape))
            )
            bounds = (-np.inf, np.inf) if has_moving_bounds[name] else bounds
            self.sites[name] = Site(
                values[name], unconstrained, _support(site), bounds, distribution if is_whole else None, is_proper
            )

    def _dependence(self, given: dict[str, Array], free: list[str]) -> tuple[dict[str, Any], dict[str, bool]]:
        def outputs(**values: Any) -> Any:
            trace = self._trace(values, {})
            logs = {name: _log_prob(site) for name, site in trace.items() if site["type"] == "sample"}
            derived = {name: trace[name]["value"] for name in self.deterministics}
            return logs | derived, {name: _joined(_bounds(trace[name]["fn"].support)) for name in free}

        parents, of_bounds = eval_provenance(outputs, **given)
        return parents, {name: bool(found & set(free)) for name, found in of_bounds.items()}

    def _trace(self, values: dict[str, Any], unconstrained: dict[str, Any]) -> dict[str, Any]:
        def value(site: dict[str, Any]) -> Any:
            if site["type"] != "sample":
                return None
            if (free := unconstrained.get(site["name"])) is None:
                return values.get(site["name"])
            step = site["infer"].get("_scan_current_index")
            return biject_to(site["fn"].support)(free if step is None else free[step])

        return handlers.trace(handlers.substitute(self._model, substitute_fn=value)).get_trace()

    def _run(self, p: dict[str, Any], y: Any = None, latents: dict[str, Any] | None = None) -> Any:
        """The trace, and the values that are on their unconstrained scale."""
        unconstrained = {name: p[name] for name in p if self.sites[name].support == "other"} | (latents or {})
        parts = {} if y is None else split(y, {name: value.shape for name, value in self._data.items()})
        data = {name: part if self._data[name].dtype.kind == "f" else part.astype(int) for name, part in parts.items()}
        return self._trace(p | data, unconstrained), unconstrained

    def _likelihood_terms(self, factors: Sequence[str], p: dict[str, Any], y: Any) -> Any:
        trace = self._run(p, y)[0]
        terms = _joined(_log_prob(trace[name]) for name in [*self.observed, *factors])
        return terms.sum() if self.is_chained else terms

    def likelihood(self, parameters: Parameters, trials: Array, factors: Sequence[str]) -> UnitFunction:
        return jax_function(functools.partial(self._likelihood_terms, factors), parameters, trials, self.y)

    def log_odds(self, parameters: Parameters, trials: Array) -> UnitFunction | None:
        def log_odds(p: dict[str, Any], y: Any) -> Any:
            trace = self._run(p, y)[0]
            shares = _joined(trace[name]["fn"].cdf(trace[name]["value"]) for name in self.observed)
            return jax.scipy.special.logit(shares)

        try:
            return JaxFunction(log_odds, parameters, trials, self.y) if self._is_continuous else None
        except (NotImplementedError, ImportError):
            return None

    def _draw(self, p: dict[str, Any], key: Any) -> Any:
        def resampled(site: dict[str, Any]) -> Any:
            if (name := site["name"]) in p and self.sites[name].support == "other":
                return biject_to(site["fn"].support)(p[name])
            if name not in self._data:
                return p.get(name)
            # Outside a plate, a site's distribution may be narrower than its data.
            shape = self._data[name].shape
            wide = site["fn"].expand(shape[: len(shape) - site["fn"].event_dim])
            return wide.sample(jax.random.fold_in(key, self.observed.index(name)))

        trace = handlers.trace(handlers.substitute(self._model, substitute_fn=resampled)).get_trace()
        if any(trace[name]["scale"] is not None for name in self.observed):
            raise NotImplementedError
        return _joined(trace[name]["value"] for name in self.observed)

    def simulator(self) -> Simulator | None:
        if self._is_scanned:
            return None
        draw = jax.jit(self._draw)

        def simulate(p: dict[str, Any], rng: np.random.Generator) -> Array:
            return np.asarray(in_double_precision(draw, p, np.array(rng.integers(2**32, size=2), dtype=np.uint32)))

        shapes = self.shapes(list(self.sites))
        try:
            p = {name: np.zeros(shape) for name, shape in shapes.items()}
            in_double_precision(jax.eval_shape, self._draw, p, np.zeros(2, np.uint32))
        except (NotImplementedError, ValueError):
            return None
        return simulate

    def _joint(self, output: Callable[[Any, Any], Any], latent: Sequence[str]) -> JointDensity:
        shapes, hidden = self.shapes([name for name in self.sites if name not in latent]), self.shapes(latent, True)
        return JaxJoint(
            lambda natural, latents: output(*self._run(split(natural, shapes), None, split(latents, hidden))),
            *(sum(int(np.prod(shape)) for shape in part.values()) for part in (shapes, hidden)),
        )

    def densities(self, names: Sequence[str], latent: Sequence[str]) -> JointDensity:
        def terms(trace: dict[str, Any], unconstrained: dict[str, Any]) -> Any:
            parts = []
            for name in names:
                site, logs = trace[name], _log_prob(trace[name])
                support = _entrywise(site["fn"].support)
                if name in unconstrained and support is not constraints.real:
                    jacobian = biject_to(support).log_abs_det_jacobian(unconstrained[name], site["value"])
                    jacobian = jacobian * vars(site["fn"]).get("_mask", 1)
                    logs = logs + jacobian.sum(tuple(range(logs.ndim, jacobian.ndim)))
                elif name in self.sites and name not in unconstrained:
                    logs = jnp.where(jnp.all(support(site["value"])), logs, -jnp.inf)
                parts.append(logs)
            return _joined(parts)

        return self._joint(terms, latent)

    def values(self, name: str, latent: Sequence[str]) -> JointDensity:
        return self._joint(lambda trace, _: _joined([trace[name]["value"]]), latent)


def _described(site: dict[str, Any]) -> tuple[Any, tuple[Any, Any], Any]:
    if (support := site["fn"].support).is_discrete:
        return site["value"], (-np.inf, np.inf), None
    return biject_to(support).inv(site["value"]), _bounds(support), unexpanded(site["fn"])
