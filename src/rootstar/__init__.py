"""Accurate likelihood inference from small samples."""

import importlib
from typing import TYPE_CHECKING, Any

from rootstar.errors import FitError, InputError, MissingExtraError, NotAvailableError, RootstarError

if TYPE_CHECKING:
    from rootstar import datasets as datasets
    from rootstar import priors as priors
    from rootstar.adapters.draws import from_draws as from_draws
    from rootstar.adapters.numpyro import from_numpyro as from_numpyro
    from rootstar.adapters.pymc import from_pymc as from_pymc
    from rootstar.adapters.statsmodels import from_statsmodels as from_statsmodels
    from rootstar.api.fit import Fit as Fit
    from rootstar.api.fitting import fit as fit
    from rootstar.api.fitting import fit_arrays as fit_arrays
    from rootstar.api.inference import Inference as Inference
    from rootstar.api.planning import Plan as Plan
    from rootstar.api.planning import plan as plan
    from rootstar.api.user_models import fit_distribution as fit_distribution
    from rootstar.api.user_models import fit_likelihood as fit_likelihood
    from rootstar.curve.likelihood import LikelihoodCurve as LikelihoodCurve
    from rootstar.curve.results import ConfidenceSet as ConfidenceSet
    from rootstar.curve.results import TestResult as TestResult
    from rootstar.questions.targets import difference as difference
    from rootstar.questions.targets import effective_dose as effective_dose
    from rootstar.questions.targets import mean_at as mean_at
    from rootstar.questions.targets import probability_at as probability_at
    from rootstar.questions.targets import quantile_at as quantile_at
    from rootstar.questions.targets import ratio as ratio
    from rootstar.questions.targets import survival_at as survival_at
    from rootstar.results.posterior import Posterior as Posterior
    from rootstar.results.sensitivity import Sensitivity as Sensitivity
    from rootstar.study.coverage import Coverage as Coverage

__version__ = "0.1.0"

# Each public name with its module, which is imported on first use so that the command line starts quickly.
_HOMES = {
    "ConfidenceSet": "curve.results",
    "Coverage": "study.coverage",
    "Fit": "api.fit",
    "Inference": "api.inference",
    "LikelihoodCurve": "curve.likelihood",
    "Plan": "api.planning",
    "Posterior": "results.posterior",
    "Sensitivity": "results.sensitivity",
    "TestResult": "curve.results",
    "datasets": "datasets",
    "difference": "questions.targets",
    "effective_dose": "questions.targets",
    "fit": "api.fitting",
    "fit_arrays": "api.fitting",
    "fit_distribution": "api.user_models",
    "fit_likelihood": "api.user_models",
    "from_draws": "adapters.draws",
    "from_numpyro": "adapters.numpyro",
    "from_pymc": "adapters.pymc",
    "from_statsmodels": "adapters.statsmodels",
    "mean_at": "questions.targets",
    "plan": "api.planning",
    "priors": "priors",
    "probability_at": "questions.targets",
    "quantile_at": "questions.targets",
    "ratio": "questions.targets",
    "survival_at": "questions.targets",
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
