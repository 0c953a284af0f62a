"""Likelihood inference for a NumPyro model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rootstar.adapters.fitting import fit_program
from rootstar.errors import import_extra
from rootstar.models.user.build import Bounds


def from_numpyro(
    model: Callable[..., Any],
    *args: Any,
    latent: str | Sequence[str] | None = None,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    rng: Any = 0,
    **kwargs: Any,
) -> Any:
    """Separate a NumPyro model's likelihood from its prior, and fit it.

    Args:
        model: The model function.
        *args: Its arguments, the data among them, as for `MCMC.run`.
        latent: The sample sites to integrate out, such as random effects. The other unobserved sites are parameters.
        start: Rough values for any parameters, in place of the means of their priors.
        bounds: `(low, high)` for any parameters, in place of the supports of their priors.
        rng: A seed or a NumPy generator, for sampling the latent variables.
        **kwargs: The model's keyword arguments.

    Returns:
        A `Fit` with the model's own prior as `.prior` or, with latent variables, a `LatentFit`.
    """
    import_extra("numpyro", "numpyro")
    from rootstar.adapters.numpyro_program import NumPyroProgram
    from rootstar.models.user.exact import in_double_precision

    program = in_double_precision(NumPyroProgram, lambda: model(*args, **kwargs))
    return fit_program(program, latent, start, bounds, rng)
