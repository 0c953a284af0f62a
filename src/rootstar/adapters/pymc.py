"""Likelihood inference for a PyMC model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rootstar.adapters.fit import ProgramFit
from rootstar.adapters.fitting import Factors, fit_program
from rootstar.errors import InputError, import_extra
from rootstar.models.user.build import Bounds


def from_pymc(
    model: Any,
    latent: str | Sequence[str] | None = None,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    rng: Any = 0,
    *,
    factors: Factors = None,
) -> ProgramFit:
    """Separate a PyMC model's likelihood from its prior, and fit it.

    Args:
        model: A `pymc.Model` with observed data.
        latent: The variables to integrate out, such as random effects. The other free variables are parameters.
        factors: Whether the model's `Potential` terms are `"likelihood"` or `"prior"`, or a dict of that by name.
        start: Rough values for any parameters, in place of the model's initial point.
        bounds: `(low, high)` for any parameters, in place of the range where the likelihood is defined.
        rng: A seed or a NumPy generator, if the latent variables are integrated out by sampling.

    Returns:
        A `Fit` with the model's own prior as `.prior`.
    """
    if not isinstance(model, import_extra("pymc", "pymc").Model):
        raise InputError(f"from_pymc takes a pymc.Model, not a {type(model).__name__}. For draws, use from_draws.")
    from rootstar.adapters.pymc_program import PyMCProgram

    return fit_program(PyMCProgram(model), latent, factors, start, bounds, rng)
