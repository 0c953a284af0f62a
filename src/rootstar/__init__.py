"""Accurate likelihood inference from small samples."""

import importlib
from typing import TYPE_CHECKING, Any

from rootstar.errors import FitError, InputError, MissingExtraError, NotAvailableError, RootstarError

if TYPE_CHECKING:
    from rootstar import datasets
    from rootstar.api.fit import Fit
    from rootstar.api.fitting import fit, fit_arrays
    from rootstar.api.inference import Inference
    from rootstar.api.targets import effective_dose, mean_at, quantile_at, survival_at
    from rootstar.curve.likelihood import LikelihoodCurve
    from rootstar.curve.results import ConfidenceSet, TestResult

__version__ = "0.1.0"

# Each public name with its module, which is imported on first use so that the command line starts quickly.
_HOMES = {
    "ConfidenceSet": "curve.results",
    "Coverage": "study.coverage",
    "Fit": "api.fit",
    "Inference": "api.inference",
    "LikelihoodCurve": "curve.likelihood",
    "Plan": "api.planning",
    "TestResult": "curve.results",
    "datasets": "datasets",
    "fit_distribution": "api.user_models",
    "fit_likelihood": "api.user_models",
    "from_draws": "draws",
    "from_numpyro": "adapters.numpyro",
    "from_pymc": "adapters.pymc",
    "from_statsmodels": "adapters.statsmodels",
    "plan": "api.planning",
    "priors": "priors",
    "effective_dose": "api.targets",
    "fit": "api.fitting",
    "fit_arrays": "api.fitting",
    "mean_at": "api.targets",
    "quantile_at": "api.targets",
    "survival_at": "api.targets",
}
__all__ = ["FitError", "InputError", "MissingExtraError", "NotAvailableError", "RootstarError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"rootstar has no attribute {name!r}")
    module = importlib.import_module(f"rootstar.{_HOMES[name]}")
    globals()[name] = value = getattr(module, name, module)
    return value


def __dir__() -> list[str]:
    return __all__
