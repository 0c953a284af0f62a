"""Which of the sampler's variables are the interest, the nuisance parameters and the log-likelihood."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rootstar.draws.read.containers import numbers
from rootstar.draws.read.sample import Draws
from rootstar.draws.screen.parameters import check_parameters
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.interest.functions import Traced
from rootstar.numerics import Array, quietly
from rootstar.numerics.expression import Node, parse, symbol

_LOG_LIKELIHOODS = ("log_likelihood", "log_lik", "loglik", "log.lik", "logLik", "loglike", "deviance")
_LOG_POSTERIORS = ("lp__", "lp", "log_posterior", "logp", "log_prob", "log_density", "potential_energy")
_BOOKKEEPING = (*_LOG_LIKELIHOODS, *_LOG_POSTERIORS, "lprior", "log_prior", ".log_weight")


@dataclass(frozen=True)
class ParameterDraws:
    """The draws in the coordinates (interest, nuisance)."""

    interest: Array
    nuisance_names: tuple[str, ...]
    nuisance: Array
    names: tuple[str, ...]
    """The sampler's own parameters, in which the prior is a density."""
    log_jacobian: Array
    """What to add to a log density in those parameters, for one in these coordinates."""


def choose_parameters(
    sample: Draws, interest: str, tree: Node, nuisance: Any, reserved: Iterable[str]
) -> ParameterDraws:
    """`interest` is the name of `tree`, and `reserved` names variables that hold the log-likelihood."""
    if nuisance is None:
        skipped = {*_BOOKKEEPING, *reserved}
        wanted = [name for name in sample.variables if name not in skipped and not name.endswith("__")]
    else:
        wanted = names_in(nuisance, "nuisance")
    own = [name for name in sorted(tree.names) if np.ptp(sample.column(name)) != 0]
    others = [element for name in wanted for element in sample.elements(name) if np.ptp(sample.column(element)) != 0]
    names = list(dict.fromkeys([*own, *others]))
    with quietly():
        values = tree.evaluate({name: sample.column(name) for name in tree.names}) + np.zeros(len(sample))
    for name, column in [*((name, sample.column(name)) for name in names), (interest, values)]:
        check_finite(column, repr(name))
    if np.ptp(values) == 0:
        raise InputError(f"{interest} is the same in every draw. Sample it, or pass a list of runs at several values.")
    check_parameters(sample, names, own, is_stated=nuisance is not None)
    replaced, log_jacobian = _replaced_parameter(sample, tree, own, interest)
    rest = tuple(name for name in names if name != replaced)
    return ParameterDraws(values, rest, sample.columns(rest), tuple(names), log_jacobian)


def check_finite(values: Array, what: str) -> None:
    if count := (~np.isfinite(values)).reshape(len(values), -1).any(1).sum():
        raise InputError(f"{what} is missing or infinite in {count:,} of the {len(values):,} draws. Correct those.")


def names_in(names: Any, argument: str) -> list[str]:
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{argument}= takes a name or a list of names.")
    return names


def _traced(sample: Draws, function: Callable[..., Any]) -> Node:
    """The function as an expression, since its Jacobian is needed at every draw."""
    stand_ins = {
        name: np.array([Traced(symbol(x)) for x in sample.element_names(name)], object).reshape(values.shape[1:])[()]
        for name, values in sample.variables.items()
    }
    try:
        return np.asarray(function(stand_ins)).item().node
    except Exception as error:
        raise InputError(
            f"The interest must turn p into one number by NumPy arithmetic, with no branch and no call to math, but it "
            f"raised {error!r}. The keys of p are {listed(stand_ins)}."
        ) from error


def interest_tree(sample: Draws, interest: Any) -> Node:
    if callable(interest):
        return _traced(sample, interest)
    if not isinstance(interest, str):
        raise InputError('The interest must be a name, an element such as "beta[1]", an expression or a function of p.')
    is_name = any(interest == name or interest in sample.element_names(name) for name in sample.variables)
    tree = symbol(interest) if is_name else parse(interest)
    spellings = {}
    for name in tree.names:
        if len(elements := sample.elements(name)) != 1:
            raise InputError(f"The interest must be one number, and {name!r} holds {listed(elements)}. Choose one.")
        spellings[name] = symbol(elements[0])
    return tree.substitute(spellings)


def _replaced_parameter(sample: Draws, tree: Node, own: list[str], interest: str) -> tuple[str, Array]:
    """The parameter whose place the interest takes: of those that map one-to-one to it, the most nearly linear."""
    if tree.op == "name":
        return tree.value, np.zeros(len(sample))
    from rootstar.numerics.symbolic import Derivatives

    with quietly():
        _, gradient, hessian = Derivatives(tree, own)({name: sample.column(name) for name in tree.names})
        options = []
        for index, (name, slope) in enumerate(zip(own, gradient)):
            log_slope = np.log(np.abs(slope)) + np.zeros(len(sample))
            reversed_share = min(np.mean(slope > 0), np.mean(slope < 0))
            if np.isfinite(log_slope).all() and reversed_share <= (0 if (index, index) in hessian else 0.01):
                influence = log_slope.mean() + np.log(sample.column(name).std())
                options.append((round(log_slope.std(), 6), -influence, name, -log_slope))
    if not options:
        raise NotAvailableError(
            f"Over these draws {interest} is not monotone in any one parameter, as when a denominator changes sign, so "
            "its likelihood cannot be recovered from them. Ask about its parts, or use rs.fit_likelihood."
        )
    return min(options, key=lambda option: option[:3])[2:]


def choose_log_likelihood(sample: Draws, request: Any) -> tuple[Array | None, list[str]]:
    """The log-likelihoods, shaped (draw, unit), and the variables that they came from."""
    if request is False:
        return None, []
    if request is None or request is True:
        names = [name for name in _LOG_LIKELIHOODS if name in sample.variables][:1]
        if not names and request is None:
            return None, []
        request = names or "log_likelihood"
    is_named = isinstance(request, str) or (
        isinstance(request, list | tuple) and request and isinstance(request[0], str)
    )
    names = names_in(request, "log_likelihood") if is_named else []
    units = np.hstack([_stored(sample, name) for name in names]) if names else _aligned(sample, request)
    check_finite(units, "The log-likelihood")
    stored = sample.variables.get("lp__")
    is_copy = not names and stored is not None and np.allclose(units.T, stored, rtol=1e-7, atol=0)
    if is_copy or set(names) & set(_LOG_POSTERIORS):
        raise InputError(
            "This is the sampler's log posterior, which includes the prior and Jacobians, and is not a log-likelihood. "
            "Store the log-likelihood itself, or pass log_likelihood=False."
        )
    return units, names


def _stored(sample: Draws, name: str) -> Array:
    columns = sample.columns(sample.elements(name))
    return -columns / 2 if name == "deviance" else columns


def _aligned(sample: Draws, values: Any) -> Array:
    if {"chain", "draw"} <= set(getattr(values, "dims", ())) and hasattr(values, "shape"):
        values = values.transpose("chain", "draw", ...)
    array = numbers(values, "log_likelihood")
    chains = int(sample.chain.max()) + 1
    if array.size and array.shape[:2] == (chains, len(sample) / chains):
        rows = np.argsort(sample.chain, kind="stable").argsort()
        return array.reshape(len(sample), -1)[rows]
    if array.size and array.shape[:1] == (len(sample),):
        return array.reshape(len(sample), -1)
    # A frame with no column of chains holds them end to end.
    if array.size and chains == 1 and np.prod(array.shape[:2]) == len(sample):
        return array.reshape(len(sample), -1)
    raise InputError(
        f"log_likelihood is shaped {array.shape}, but there are {len(sample):,} draws in {chains} chain(s). "
        "Shape it (chain, draw), or (chain, draw, independent unit)."
    )
