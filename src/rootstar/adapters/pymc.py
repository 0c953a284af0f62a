"""Likelihood inference for a PyMC model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rootstar.adapters.fitting import fit_program
from rootstar.errors import InputError, import_extra
from rootstar.models.user.build import Bounds


def from_pymc(
    model: Any,
    latent: str | Sequence[str] | None = None,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    rng: Any = 0,
) -> Any:
    """Separate a PyMC model's likelihood from its prior, and fit it.

    Args:
        model: A `pymc.Model` with observed data.
        latent: The variables to integrate out, such as random effects. The other free variables are parameters.
        start: Rough values for any parameters, in place of the model's initial point.
        bounds: `(low, high)` for any parameters, in place of the supports of their priors.
        rng: A seed or a NumPy generator, for sampling the latent variables.

    Returns:
        A `Fit` with the model's own prior as `.prior` or, with latent variables, a `LatentFit`.
    """
    if not isinstance(model, import_extra("pymc", "pymc").Model):
        raise InputError(f"from_pymc takes a pymc.Model, not a {type(model).__name__}. For draws, use from_draws.")
    from rootstar.adapters.pymc_program import PyMCProgram

    return fit_program(PyMCProgram(model), latent, start, bounds, rng)
