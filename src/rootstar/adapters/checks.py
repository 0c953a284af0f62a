"""Refusals for a program whose likelihood is unclear or does not exist."""

from collections.abc import Callable, Mapping

import numpy as np

from rootstar.adapters.program import Program
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.models.user.scaling import generic_points
from rootstar.models.user.space import Space
from rootstar.numerics import Array

_ROLES = ("likelihood", "prior")


def sorted_factors(program: Program, roles: str | Mapping[str, str] | None, latent: list[str]) -> list[list[str]]:
    """The factors that belong to the likelihood, and those that belong to the prior."""
    named = dict(roles) if isinstance(roles, Mapping) else dict.fromkeys(program.factors if roles else (), roles)
    if unknown := [name for name in named if name not in program.factors]:
        raise InputError(f"factors names {listed(unknown)}, but the model has {listed(program.factors) or 'none'}.")
    if unclear := [name for name in program.factors if name not in named and program.parents[name]]:
        raise InputError(
            f"The model adds {listed(unclear)} to its log density, which could be data or prior. Say which, with "
            f'factors="likelihood", factors="prior", or a dict such as factors={{{unclear[0]!r}: "prior"}}.'
        )
    for name, role in named.items():
        check_choice("role of a factor", role, _ROLES)
        if role == "prior" and (found := program.parents[name] & set(latent)):
            raise InputError(f"{name!r} depends on {listed(sorted(found))}, so it is no prior for the parameters.")
    return [[name for name in named if named[name] == role] for role in _ROLES]


def check_sites(program: Program, latent: list[str], factors: list[str], is_stated: bool) -> None:
    sites = program.sites
    if unknown := [name for name in latent if name not in sites]:
        raise InputError(f"latent names {listed(unknown)}, but the unobserved variables are {listed(sites)}.")
    if not program.y.size and not factors:
        raise InputError("The model observes nothing, so it has no likelihood. Give it its data.")
    if not np.isfinite(program.y).all() and not latent:
        raise InputError("The observed data hold a missing or infinite value. Remove it, or make it a latent variable.")
    if discrete := [name for name, site in sites.items() if site.support == "discrete"]:
        raise NotAvailableError(f"{listed(discrete)} is discrete and unobserved. Sum it out of the model.")
    if not (parameters := [name for name in sites if name not in latent]):
        raise InputError("The model has no parameters: every unobserved variable is latent, or there are none.")
    if nested := [name for name in parameters if program.parents[name] & set(latent if is_stated else sites)]:
        raise InputError(
            f"The distribution of {listed(nested)} depends on other unobserved variables. Name random effects and "
            "missing values in latent=, so that they are integrated out. If that is only a hierarchical prior on "
            "ordinary parameters, pass latent=[]."
        )


def check_is_centred(terms: Callable[[Array], Array], space: Space, point: Array) -> None:
    """Refuse an array whose size other parameters can make up for exactly, as a scale does for its standard effects.

    `terms` gives the terms of the log-likelihood at a batch of points.
    """
    parameters, working, count = space.parameters(), space.working(point), terms(point[None]).shape[1]
    for name in parameters.arrays:
        own = np.isin(space.names, parameters.elements(name))
        if own.sum() < 2 or own.all():
            continue
        points = parameters.natural(generic_points(space, working, 0.3 * own, 3 + 2 * (~own).sum() // count))
        moves = 1e-6 * np.stack([points * own, *(np.abs(points) * axis for axis in np.eye(len(own))[~own])])
        up, down = (terms((points + sign * moves).reshape(-1, len(own))).reshape(len(moves), -1) for sign in (1, -1))
        slopes = (up - down)[:, np.isfinite(up - down).all(0)]
        scaling, others = slopes[0], slopes[1:].T / (np.linalg.norm(slopes[1:], axis=1) + 1e-300)
        if scaling.size <= len(moves):
            continue
        if np.linalg.norm(scaling - others @ np.linalg.lstsq(others, scaling)[0]) < 1e-4 * np.linalg.norm(scaling):
            raise InputError(
                f"The data cannot tell the size of {name!r} from a parameter that multiplies it, so it looks like a "
                "non-centred random effect. Name it in latent=. If it does hold ordinary parameters, pass latent=[]."
            )
