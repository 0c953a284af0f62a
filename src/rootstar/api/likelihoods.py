"""A likelihood for the interest alone, chosen by name."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rootstar.curve import adjusted
from rootstar.curve.likelihood import LikelihoodCurve
from rootstar.errors import InputError, NotAvailableError, check_choice, listed
from rootstar.formula.design import Design
from rootstar.methods.subject import Subject
from rootstar.numerics import Array, differences, quietly

KINDS = ("profile", "modified", "cox_reid", "integrated")


@functools.singledispatch
def nuisance_names(subject: Subject) -> tuple[str, ...]:
    return tuple(name for name in subject.fitted.model.parameters.names if name != subject.name)


@functools.singledispatch
def plot_diagnostic(subject: Subject, nuisance: str | None, ax: Any) -> Any:
    raise NotAvailableError("This plot shows MCMC draws, and a fit has none. Pass the sampler's to rs.from_draws.")


def check_options(kind: str, nuisance: Any, prior: Any) -> None:
    check_choice("kind of likelihood", kind, KINDS)
    for option, value, owner in (("nuisance", nuisance, "cox_reid"), ("prior", prior, "integrated")):
        if value is not None and kind != owner:
            raise InputError(f'{option}= belongs to the "{owner}" likelihood, not to the "{kind}" one.')


@functools.singledispatch
def likelihood(subject: Subject, design: Design | None, kind: str, nuisance: Any, prior: Any) -> LikelihoodCurve:
    check_options(kind, nuisance, prior)
    profile = subject.profile()
    if kind == "profile":
        return adjusted.profile_curve(profile)
    if kind == "integrated":
        from rootstar.api.integrated import integrated_curve

        return integrated_curve(subject, design, "flat" if prior is None else prior)
    if nuisance is None:
        return adjusted.adjusted_curve(profile, kind, getattr(adjusted, kind))
    with quietly():
        gradients, names = _nuisance_gradients(subject, nuisance)
        bare = adjusted.bare_cox_reid(profile, gradients)
    note = f"This is the bare formula in {names}. It is a valid adjustment only if they are orthogonal to the interest."
    return adjusted.adjusted_curve(profile, "bare cox_reid", bare, (note,))


def _nuisance_gradients(subject: Subject, nuisance: Any) -> tuple[adjusted.NuisanceGradients, str]:
    fitted = subject.profile().estimate
    parameters, (theta, covariance) = fitted.model.parameters, fitted.finite_start
    values: Callable[[Array], Any]
    if callable(nuisance):
        names = "the given nuisance parameters"

        def values(natural: Array) -> Any:
            return np.hstack([np.zeros(0), *np.atleast_1d(np.asarray(nuisance(parameters.grouped(natural)), object))])

    elif isinstance(nuisance, str) and nuisance == "own":
        # The interest takes the place of the parameter that it leans on most.
        present = np.flatnonzero(parameters.basis.any(1))
        rows = parameters.basis[present]
        shares = np.linalg.solve(rows.T, subject.interest.core(theta)[1][0]) ** 2 * np.vecdot(
            rows @ covariance[0], rows
        )
        kept = np.delete(present, shares.argmax())
        names = f"the model's own {listed(parameters.names[index] for index in kept)}"

        def values(natural: Array) -> Any:
            return natural[kept]

    else:
        from rootstar.numerics.expression import parse, symbol

        texts = [nuisance] if isinstance(nuisance, str) else list(nuisance)
        nodes, names = [symbol(text) if text in parameters.names else parse(text) for text in texts], listed(texts)
        parameters.check_names({name for node in nodes for name in node.names})

        def values(natural: Array) -> Any:
            return np.array([node.evaluate(dict(zip(parameters.names, natural))) for node in nodes])

    def function(points: Array) -> Array:
        return np.apply_along_axis(values, -1, parameters.natural(points)).astype(float)

    steps = 1e-3 * np.sqrt(covariance[0].diagonal())
    return lambda points: differences.jacobian(function, points, steps)[1], names
