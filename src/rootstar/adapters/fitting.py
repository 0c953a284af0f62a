"""From a model that was written for MCMC to a fit: an ordinary one, or one that samples its latent variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rootstar.api.fit import Fit
from rootstar.draws.latent.fit import LatentFit
from rootstar.draws.latent.program import Program
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.models.user.base import UserModel
from rootstar.models.user.build import Bounds, check_units, read_start
from rootstar.models.user.function import DataSets, UnitFunction
from rootstar.models.user.likelihood import Empirical, Pivotal, Simulated
from rootstar.models.user.scaling import generic_points
from rootstar.models.user.search import settled
from rootstar.models.user.space import Space, shapes_of
from rootstar.numerics import Array, quietly
from rootstar.numerics.batching import Portable


@dataclass(frozen=True, eq=False, repr=False)
class ProgramFit(Fit):
    """The fit of a NumPyro or PyMC model's likelihood. `prior` is the model's own, as a function of `p`."""

    prior: Callable[[dict[str, Any]], Any] = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class _Prior:
    terms: UnitFunction
    data: DataSets
    __name__ = "the model's own prior"

    def __call__(self, p: dict[str, Any]) -> Any:
        """The log density. The values in `p` may have a batch axis in front."""
        shapes = shapes_of(self.terms.parameters)
        columns = [np.asarray(p[name], dtype=float).reshape(-1, int(np.prod(shape))) for name, shape in shapes.items()]
        name, shape = next(iter(shapes.items()))
        batch = np.asarray(p[name]).shape[: np.asarray(p[name]).ndim - len(shape)]
        return self.terms(np.hstack(columns)[None], self.data)[0].sum(1).reshape(batch)[()]


def fit_program(
    program: Program,
    latent: str | Sequence[str] | None,
    start: Mapping[str, Any] | None,
    bounds: Bounds | None,
    rng: Any,
) -> ProgramFit | LatentFit:
    hidden = [latent] if isinstance(latent, str) else list(dict.fromkeys(latent or ()))
    variables = {name: variable for name, variable in program.variables.items() if name not in hidden}
    _check_variables(program, hidden, is_stated=latent is not None)
    if unknown := [name for name in start or {} if name not in variables]:
        raise InputError(f"start names {listed(unknown)}, but the parameters are {listed(variables)}.")
    if hidden and (start or bounds):
        raise InputError("start= and bounds= do not apply with latent=, because the model's sampler finds the start.")
    starts = {name: np.broadcast_to((start or {}).get(name, v.start), v.start.shape) for name, v in variables.items()}
    limits: dict[str, Any] = {name: variable.bounds for name, variable in variables.items()}
    space, natural = read_start(starts, {**limits, **(bounds or {})})
    with quietly():
        working = space.working(natural)
        trials = space.parameters().natural(generic_points(space, working, 1e-3 * (np.abs(working) + 0.1), 4))
        if hidden:
            return LatentFit(program, hidden, space, trials, np.random.default_rng(rng))
        model = _model(program, space, trials)
        check_units(model.function(natural[None, None], model.data)[0, 0], None, None, space.shown(natural))
        model = settled(model.changed(description=f"a {program.library} model"), space, natural)
    fit = Fit.of(model, notes=model.notes)
    notes = (*fit.data_notes, *_range_notes(space, bounds or {}))
    return ProgramFit(fit.estimate, None, notes, prior=_Prior(program.prior(space.parameters(), trials), model.data))


def _model(program: Program, space: Space, trials: Array) -> UserModel:
    function, data = program.likelihood(space.parameters(), trials), DataSets(program.y[None])
    if program.has_factors or (simulator := program.simulator()) is None:
        return Empirical(function, data)
    is_elementwise = not program.is_discrete and not program.is_chained and function.units == len(program.y)
    if is_elementwise and (log_odds := program.log_odds(space.parameters(), trials)) is not None:
        return Pivotal(function, data, Portable(simulator), log_odds)
    return Simulated(function, data, Portable(simulator), program.is_discrete)


def _range_notes(space: Space, stated: Bounds) -> list[str]:
    unusual = np.count_nonzero(~np.isin(np.abs(space.limits), (0, 1, np.inf)), axis=0)
    names = {name.partition("[")[0]: None for name, is_unusual in zip(space.names, unusual) if is_unusual}
    kept = [name for name in names if name not in stated]
    return [f"The range of the prior is kept as the range of {listed(kept)}. Widen it with bounds=."] * bool(kept)


def _check_variables(program: Program, latent: list[str], is_stated: bool) -> None:
    variables = program.variables
    if unknown := [name for name in latent if name not in variables]:
        raise InputError(f"latent names {listed(unknown)}, but the unobserved variables are {listed(variables)}.")
    if not program.y.size and not program.has_factors:
        raise InputError("The model observes nothing, so it has no likelihood. Give it its data.")
    if not np.isfinite(program.y).all():
        raise InputError("The observed data hold a missing or infinite value. Remove it, or make it a latent variable.")
    if discrete := [name for name, variable in variables.items() if variable.is_discrete]:
        raise NotAvailableError(f"{listed(discrete)} is discrete and unobserved. Sum it out of the model.")
    parameters = {name: variable for name, variable in variables.items() if name not in latent}
    if not parameters:
        raise InputError("The model has no parameters: every unobserved variable is latent, or there are none.")
    if odd := [name for name, variable in parameters.items() if variable.bounds is None]:
        raise NotAvailableError(
            f"The range of {listed(odd)} is not a fixed interval for each entry: it is a simplex, say, or depends on "
            "another variable. Build it from free parameters or, if it is a random effect, name it in latent=."
        )
    nested = [name for name, v in parameters.items() if (v.parents & set(latent) if is_stated else v.parents)]
    if nested:
        raise InputError(
            f"The distribution of {listed(nested)} depends on other unobserved variables. Name random effects and "
            "missing values in latent=, so that they are integrated out. If that is only a hierarchical prior on "
            "ordinary parameters, pass latent=[]."
        )
