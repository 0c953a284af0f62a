"""Likelihood inference for a NumPyro model."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rootstar.adapters.fit import ProgramFit
from rootstar.adapters.fitting import Factors, fit_program
from rootstar.adapters.program import Program
from rootstar.errors import InputError, import_extra
from rootstar.models.user.build import Bounds


def from_numpyro(
    model: Callable[..., Any],
    *args: Any,
    latent: str | Sequence[str] | None = None,
    factors: Factors = None,
    start: Mapping[str, Any] | None = None,
    bounds: Bounds | None = None,
    rng: Any = 0,
    **kwargs: Any,
) -> ProgramFit:
    """Separate a NumPyro model's likelihood from its prior, and fit it.

    Args:
        model: The model function.
        *args: Its arguments, the data among them, as for `MCMC.run`.
        latent: The sample sites to integrate out, such as random effects. The other unobserved sites are parameters.
        factors: Whether the model's `numpyro.factor` terms are `"likelihood"` or `"prior"`, or a dict of that by name.
        start: Rough values for any parameters, in place of the means of their priors.
        bounds: `(low, high)` for any parameters, in place of the range where the likelihood is defined.
        rng: A seed or a NumPy generator, if the latent variables are integrated out by sampling.
        **kwargs: The model's keyword arguments.

    Returns:
        A `Fit` with the model's own prior as `.prior`.
    """
    import_extra("numpyro", "numpyro")
    return fit_program(numpyro_program(model, args, kwargs), latent, factors, start, bounds, rng)


def numpyro_program(model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Program:
    from rootstar.adapters.numpyro_program import NumPyroProgram
    from rootstar.models.user.exact import in_double_precision

    model, args, kwargs = in_double_precision(_private_copy, model, args, kwargs)
    return in_double_precision(NumPyroProgram, lambda: model(*args, **kwargs))


def _private_copy(model: Any, *arguments: Any) -> Any:
    """With every array that the model can reach, among its arguments, its closure and the globals of its module.

    JAX remembers the precision of a NumPy array by its identity, so one that both we and the user's own sampler had
    traced would reach one of us in the wrong precision. The copy also keeps later changes to the data out of the fit.
    """
    import cloudpickle

    function = model
    while hasattr(function, "fn") or hasattr(function, "func"):
        function = getattr(function, "fn", None) or function.func
    module = inspect.getmodule(function)
    is_borrowed = module is not None and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    if is_borrowed:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.loads(cloudpickle.dumps((model, *arguments)))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"The model cannot be copied ({error}). Pass it only its data, as arguments.") from error
    finally:
        if is_borrowed:
            cloudpickle.unregister_pickle_by_value(module)
