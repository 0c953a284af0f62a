"""A statsmodels result as the built-in family that has the same likelihood."""

from typing import Any, NoReturn

import numpy as np

from rootstar.api.fit import Fit
from rootstar.api.fitting import fit_arrays
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.numerics import special

# Classes are matched by their exact name, because a subclass may change the likelihood.
_MODELS = {
    "OLS": ("normal", "identity"),
    "WLS": ("normal", "identity"),
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson", "log"),
}
_FAMILIES = {
    "Gaussian": "normal",
    "Binomial": "binomial",
    "Poisson": "poisson",
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
}
_LINKS = {"log": "log", "logit": "logit", "probit": "probit", "cloglog": "cloglog"}
_POWER_LINKS = {1: "identity", -1: "inverse"}
_TRIALS = np.array([0.3, 1.7])
# statsmodels stores any keyword that it is given, and each class uses only these.
_ROW_KEYWORDS = {
    "OLS": (),
    "WLS": ("weights",),
    "Logit": ("offset",),
    "Probit": ("offset",),
    "Poisson": ("offset", "exposure"),
    "GLM": ("offset", "exposure", "freq_weights", "var_weights"),
}


def from_statsmodels(result: Any) -> Fit:
    """Refit an OLS, WLS, GLM, Logit, Probit or Poisson result, keeping its names, offset, exposure and weights.

    A fit with an option that the likelihood cannot express, such as a robust covariance or a penalty, is refused.
    """
    model: Any = getattr(result, "model", None)
    if not hasattr(result, "params") or not hasattr(model, "exog"):
        raise InputError(f"from_statsmodels takes the result of model.fit(), not a {type(result).__name__}.")
    if model.exog is None:
        raise InputError("This statsmodels result has had its data removed. Save it with remove_data=False.")
    family, link = _family_and_link(model)
    _check_options(result, family)
    y, options = model.endog, _row_options(model)
    if family == "binomial":
        y, options = _successes(model, options)
    elif family == "poisson" and "weights" in options:
        y, options = _counts_from_rates(y, link, options)
    fit = fit_arrays(model.exog, y, family, link, names=model.exog_names, **options)
    _check_estimates(fit, result)
    return fit


def _refuse(what: str, advice: str) -> NoReturn:
    raise NotAvailableError(f"This statsmodels fit uses {what}, which rootstar would have to ignore. {advice}")


def _family_and_link(model: Any) -> tuple[str, str]:
    kind = type(model).__name__
    if kind in _MODELS:
        return _MODELS[kind]
    if kind != "GLM":
        raise NotAvailableError(
            f"from_statsmodels takes {listed([*_MODELS, 'GLM'])}, not {kind}. Use rs.fit or rs.fit_likelihood."
        )
    family, link = type(model.family).__name__, model.family.link
    if family == "NegativeBinomial":
        _refuse("a negative binomial with a fixed alpha", 'Use rs.fit with family="negative_binomial" to estimate it.')
    if family not in _FAMILIES:
        _refuse(f"the {family} family", "Write it with rs.fit_distribution or rs.fit_likelihood.")
    name = _LINKS.get(type(link).__name__.lower()) or _POWER_LINKS.get(getattr(link, "power", 0))
    if name is None:
        _refuse(f"the {type(link).__name__} link", "Choose another link, or write it with rs.fit_distribution.")
    if name == "probit" and not np.allclose(link.inverse(_TRIALS), special.ndtr(_TRIALS)):
        _refuse("a probit link on another distribution than the normal", "Write it with rs.fit_distribution.")
    if family != "Binomial" and not np.allclose(model.family.variance(_TRIALS), type(model.family).variance(_TRIALS)):
        _refuse("a variance function of its own", "Use rs.fit with variance=, or rs.fit_distribution.")
    return _FAMILIES[family], name


def _check_options(result: Any, family: str) -> None:
    # A wrapper hides the class of the result itself.
    kind = type(getattr(result, "_results", result)).__name__
    if getattr(result, "regularized", False) or kind.startswith(("L1", "Regularized")):
        _refuse("a penalty", "Fit it without one. To shrink an estimate, use a prior: fit.infer(...).posterior(prior).")
    if hasattr(result, "constraints"):
        _refuse("constraints", "Fit it without them, with any known coefficients in an offset.")
    if result.cov_type != "nonrobust":
        _refuse(f"cov_type={result.cov_type!r}", "r* takes the model as right. Fit it with the default covariance.")
    model = result.model
    given = {name for names in _ROW_KEYWORDS.values() for name in names} & set(model._init_keys)
    if ignored := [
        name for name in sorted(given - set(_ROW_KEYWORDS[type(model).__name__])) if getattr(model, name) is not None
    ]:
        raise InputError(
            f"statsmodels' {type(model).__name__} was given {listed(ignored)} and ignored it. Fit it without that, or "
            "fit a GLM, which takes offset, exposure, freq_weights and var_weights."
        )
    # The result's own scale is read, since the model remembers only how it was last fitted.
    if family in ("binomial", "poisson"):
        if result.scale != 1:
            wider = "beta_binomial" if family == "binomial" else "negative_binomial"
            _refuse(
                f"a scale of {result.scale:.4g} for counts", f'For overdispersion use rs.fit with family="{wider}".'
            )
    elif hasattr(model, "family"):
        estimates = np.array([result.pearson_chi2, result.deviance])
        if not np.isclose(estimates, result.scale * result.df_resid, rtol=1e-4, atol=0).any():
            advice = "Fit it without scale=, or state a known scale with rs.fit_distribution."
            _refuse(f"a scale fixed at {result.scale:.4g}", advice)


def _check_estimates(fit: Fit, result: Any) -> None:
    """Whatever else changed the likelihood shows here. Aliased or separated fits have no estimates to compare."""
    if fit.model.parameters.aliases is not None or fit.estimate.is_infinite[0] or fit.estimate.best.on_boundary[0]:
        return
    ours, theirs = np.array(list(fit.params.values())[: len(result.params)]), np.asarray(result.params)
    if (gaps := np.abs(ours - theirs) > 0.02 * np.asarray(result.bse) + 1e-8 * np.abs(theirs).max()).any():
        index = gaps.argmax()
        raise NotAvailableError(
            f"statsmodels has {fit.names[index]} = {theirs[index]:.6g}, but the likelihood peaks at {ours[index]:.6g}. "
            "Either its fit did not converge, or an option changed its model. Fit it again with the default options, "
            "or use rs.fit."
        )


def _row_options(model: Any) -> dict[str, Any]:
    # statsmodels keeps the exposure as its logarithm.
    offsets = [part for name in ("offset", "exposure") if (part := getattr(model, name, None)) is not None]
    # A GLM's `weights` are those of its last iteration.
    weights = getattr(model, "var_weights" if hasattr(model, "family") else "weights", 1)
    counts = {"weights": weights, "frequencies": getattr(model, "freq_weights", 1)}
    options = {name: values for name, values in counts.items() if np.any(values != 1)}
    if offsets:
        options["offset"] = sum(offsets)
    return {name: np.broadcast_to(values, len(model.endog)) for name, values in options.items()}


def _successes(model: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """statsmodels keeps proportions. Their trials come from a second column, or from the variance weights."""
    others = {name: values for name, values in options.items() if name != "weights"}
    trials = getattr(model, "n_trials", 1) * options.get("weights", np.ones(len(model.endog)))
    if not _is_whole(model.endog * trials) and "frequencies" in others:
        trials = trials * others.pop("frequencies")
    if not (_is_whole(model.endog * trials) and _is_whole(trials)):
        _refuse("fractions of a success or a trial", 'Give whole counts, or use rs.fit with family="beta".')
    return np.rint(model.endog * trials), {**others, "trials": np.rint(trials)}


def _counts_from_rates(rates: Any, link: str, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A rate whose variance weight is its exposure."""
    others = {name: values for name, values in options.items() if name != "weights"}
    exposure = options["weights"]
    if _is_whole(rates) and _is_whole(exposure):
        return rates, options
    if link != "log" or not _is_whole(rates * exposure) or not exposure.all():
        _refuse("variance weights that do not turn rates into whole counts", "Give the counts, with exposure=.")
    return np.rint(rates * exposure), {**others, "offset": others.get("offset", 0) + np.log(exposure)}


def _is_whole(values: Any) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=0, atol=1e-6))
