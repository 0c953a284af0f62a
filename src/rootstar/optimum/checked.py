"""The fit of a user's own data: a usable Estimate, or an error that says why there is none."""

import numpy as np

from rootstar.errors import FitError, NotAvailableError
from rootstar.model.base import Model, sampling_of
from rootstar.model.transformed import without_flat_directions
from rootstar.numerics import Array, quietly
from rootstar.numerics.linalg import spectrum
from rootstar.optimum.estimate import Estimate, estimate
from rootstar.optimum.result import Status
from rootstar.optimum.ridges import spares_of

_FAILURES = {
    Status.OUT_OF_RANGE: "The likelihood is zero or undefined at the start{where}. Start where the data are possible.",
    Status.STALLED: (
        "The likelihood peaks at a kink, or where the support of the data moves with a parameter{where}. Its slope "
        "is not zero there, so likelihood theory does not apply. Fix that parameter, or choose a smooth model."
    ),
    Status.UNFINISHED: (
        "The likelihood keeps rising{where}, so it is unbounded or has no maximum. Simplify the model, bound its "
        "parameters, or start nearer the answer."
    ),
}


def checked_estimate(model: Model) -> Estimate:
    with quietly():
        fitted = estimate(model)
        if not model.numerics.is_concave and (flat := _unidentified(fitted)) is not None:
            point = fitted.best.theta if fitted.best.found[0] else model.start()
            fitted = estimate(without_flat_directions(model, point[0], flat))
    theta = fitted.best.theta[0]
    check_regular(fitted)
    if not fitted.best.found[0]:
        parameters = fitted.model.parameters
        with quietly():
            values = zip(parameters.names[:12], parameters.natural(theta))
        where = (
            f" (at {', '.join(f'{name} = {value:.4g}' for name, value in values)})" if np.isfinite(theta).all() else ""
        )
        raise FitError(_FAILURES[fitted.best.status[0]].format(where=where))
    return fitted


def check_regular(fitted: Estimate) -> None:
    if np.isfinite(fitted.best.theta).all():
        with quietly():
            for error in fitted.model.irregular(fitted.best.theta).values():
                raise error


def _flat_directions(information: Array, threshold: float) -> Array:
    """Judged on the correlation scale, so that units do not matter."""
    scales = np.sqrt(np.abs(information.diagonal()))
    scales = np.where(scales > 1e-9 * scales.max(), scales, np.inf)
    values, vectors = spectrum(information / np.outer(scales, scales))
    return vectors[:, np.abs(values) < threshold] / np.where(np.isfinite(scales), scales, 1)[:, None]


def _unidentified(fitted: Estimate) -> Array | None:
    """Directions that no data could inform. Unlike those of a separated fit, they are flat at every point."""
    model, best = fitted.model, fitted.best
    converged = best.status[0] == Status.CONVERGED
    flat, free = _flat_directions(best.information[0], 1e-6), ~fitted.at_bound[0]
    # A likelihood that is straight along a parameter is still identified if a bound holds that parameter.
    if converged and not (
        flat.size and free.any() and _flat_directions(best.information[0][np.ix_(free, free)], 1e-6).size
    ):
        return None
    start = model.start()
    try:
        generic = start + 0.02 * np.random.default_rng(0).random(start.shape)
        if (spares := spares_of(model)) is not None:
            generic = np.vstack([generic, np.where(np.isnan(spares), start, spares) + generic - start])
        informations = sampling_of(model).expected_information(generic)
        count = min(
            (_flat_directions(each, 1e-11).shape[1] for each in informations if np.isfinite(each).all()), default=0
        )
        flat = _flat_directions(
            sampling_of(model).expected_information(best.theta if best.found[0] else start)[0], 1e-10
        )
    except NotAvailableError:
        count = flat.shape[1] if converged else 0
    if not 0 < count < start.shape[1] or flat.shape[1] < count:
        return None
    return flat[:, :count] / np.linalg.norm(flat[:, :count], axis=0)
