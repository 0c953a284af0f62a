"""From a design with a normal response to its Gaussian model, or to a refusal."""

from typing import Any

import numpy as np

from rootstar.errors import FitError, InputError, NotAvailableError, check_choice, listed
from rootstar.formula.design import Design
from rootstar.limits import check_size
from rootstar.model.parameters import Parameters, intercept_role
from rootstar.models.families.base import Observed, Response
from rootstar.models.mixed.covariance import Covariance, Kind, PooledTerm
from rootstar.models.mixed.gaussian import Gaussian
from rootstar.models.mixed.generalised.effects import NormalEffects
from rootstar.models.mixed.reduction import Rows, reduce_to_blocks
from rootstar.models.mixed.series import Series, chain_blocks
from rootstar.models.mixed.steps import series_of, steps_of
from rootstar.models.mixed.variances import check_components, check_groups
from rootstar.models.regression.orthogonal import orthogonalise
from rootstar.numerics import Array


def normal_model(design: Design, response: Response, correlation: Any) -> Gaussian:
    check_size(design.nobs, len(design.names))
    known = _known_variances(design, correlation)
    design, values, times = _in_steps(design, response[0][0], correlation)
    weights, counts = (design.extras.get(key, np.ones(design.nobs)) for key in ("weights", "frequencies"))
    roots, nobs = np.sqrt(weights * counts), round(counts.sum())
    target = (values - (0 if design.offset is None else design.offset)) * roots
    weighted = design.matrix * roots[:, None]
    basis, aliases = orthogonalise(weighted)
    basis = basis * np.sqrt(nobs / design.nobs)
    orthogonal = weighted @ basis
    terms = [PooledTerm(**vars(term) | {"matrix": term.matrix * roots[:, None]}, nobs=nobs) for term in design.random]
    for term in terms:
        check_groups(term, orthogonal)
    # Measuring from the least-squares fit keeps the digits of a response that has a large mean.
    centre = target @ orthogonal / nobs
    residual = target - orthogonal @ centre
    unit = float(np.sqrt(residual @ residual / nobs + (0 if known is None else np.median(known))))
    lags = None if times is None else np.diff(times)
    covariance = Covariance(terms, unit or 1.0, known is not None, lags)
    _check_room(nobs, covariance, basis.shape[1], unit > 3e-14 * np.abs(target).max())
    rows = Rows(
        residual / unit, orthogonal, terms, None if known is None else known / unit**2, times, series_of(design), counts
    )
    chain = None if lags is None or terms else [chain_blocks(rows.response, orthogonal, lags)]
    # In a meta-analysis the intercept is itself an effect.
    levels = intercept_role(design.names) if known is None else {}
    model = (Series if chain else Gaussian)(
        chain or reduce_to_blocks(rows, covariance.matrix_names),
        covariance,
        Parameters(design.names, basis * unit, basis @ centre, aliases=aliases, roles=levels),
        float(counts @ np.log(weights / (2 * np.pi * unit**2)) / 2),
        _description(design, known is not None, times is not None),
        float(np.sqrt(np.average((values - np.average(values, weights=counts)) ** 2, weights=counts))),
    )
    if known is None and times is None:
        _check_noise(model)
    check_components(model, len(covariance.components), 1e-14)
    if terms:
        model.random_effects = NormalEffects(rows, covariance, unit)
    return model


def _description(design: Design, is_known: bool, is_serial: bool) -> str:
    groups = " and ".join(dict.fromkeys(term.group for term in design.random))
    parts = ["random-effects meta-analysis" if is_known else "normal", groups and f"random effects for {groups}"]
    return ", ".join(filter(None, [*parts, "AR(1) errors" * is_serial]))


def _known_variances(design: Design, correlation: Any) -> Array | None:
    if (known := design.extras.get("variances")) is None:
        return None
    if correlation is not None or "weights" in design.extras:
        raise NotAvailableError(
            "variances= already gives the precision of each row, so it cannot be combined with weights= or "
            "correlation=. Drop one of them."
        )
    Observed([], {}, design.rows).require(known > 0, known, "Sampling variances must be positive")
    return known


def _in_steps(design: Design, target: Array, correlation: Any) -> tuple[Design, Array, Array | None]:
    """With AR(1) errors, the rows and their responses in order of time, and each one's step."""
    if correlation is None:
        if "time" in design.extras:
            raise InputError('time= gives the steps of autocorrelated errors. Add correlation="ar1", or leave it out.')
        return design, target, None
    check_choice("correlation", correlation, ["ar1"])
    order = np.argsort(steps := steps_of(design))
    return design.take(order), target[order], steps[order]


def _check_room(nobs: int, covariance: Covariance, rank: int, varies: bool) -> None:
    names = [component.name for component in covariance.components]
    if nobs < rank + len(names) or nobs < 3 * bool(covariance.indices(Kind.SERIAL)):
        raise InputError(
            f"There are too few rows ({nobs}) for {rank} coefficient{'s' * (rank != 1)} and {listed(names)}. "
            "Drop terms or add data."
        )
    if not varies:
        raise FitError("The model fits every response exactly, so the likelihood is unbounded. Drop terms or add data.")


def _check_noise(model: Gaussian) -> None:
    degrees, squares = model.pure_noise()
    if not degrees:
        raise InputError(
            "The groups have so few rows that their random effects can fit every one, which leaves nothing to "
            "estimate sigma from. Drop a random term or a slope, or add rows within the groups."
        )
    if squares[0] < 1e-20 * model.nobs:
        raise FitError(
            "Within the groups the model fits every response exactly, so sigma is 0 and the likelihood is unbounded. "
            "Keep one row for each group, and drop its random term."
        )
