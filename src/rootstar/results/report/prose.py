"""The report's sentences: the answer, and a methods paragraph to paste into a paper."""

import re
from typing import Any

from rootstar.results.comparison import Comparison
from rootstar.text import digits

_REFERENCES = {
    "Barndorff-Nielsen, 1986": "Barndorff-Nielsen, O. E. (1986). Inference on full or partial parameters based on the "
    "standardized signed log likelihood ratio. Biometrika 73, 307-322.",
    "Brazzale, Davison and Reid, 2007": "Brazzale, A. R., Davison, A. C. and Reid, N. (2007). Applied Asymptotics. "
    "Cambridge University Press.",
    "Reid and Sun, 2010": "Reid, N. and Sun, Y. (2010). Assessing sensitivity to priors using higher order "
    "approximations. Communications in Statistics: Theory and Methods 39, 1373-1386.",
    "Severini, 2000": "Severini, T. A. (2000). Likelihood Methods in Statistics. Oxford University Press.",
}
_RSTAR = "the modified likelihood root r* (Barndorff-Nielsen, 1986; Brazzale, Davison and Reid, 2007)"
_SOURCES = {
    "exact": "the exact distribution of a pivot or, for counts, the exact conditional mid-p value",
    "integrated": "the exact conditional distribution of the pivots of a location-scale model, by integration",
    "profile": "the profile likelihood (Severini, 2000)",
    "profile_t": "the profile likelihood ratio, referred to Student's t",
    "rstar": _RSTAR,
    "modified_rstar": f"{_RSTAR}, applied to the modified profile likelihood (Severini, 2000)",
    "conditional_rstar": f"{_RSTAR}, applied to the likelihood given the total of each stratum",
    "expected_rstar": f"the likelihood root, with cut-offs from {_RSTAR} for the expected log-likelihood",
    "extended_rstar": f"{_RSTAR}, computed with a parameter's boundary lifted and then clipped to its range",
    "boundary_rstar": f"{_RSTAR}, computed with the expected information because an estimate lay on a boundary",
    "separation": "an approximation to the conditional mid-p value, because some outcomes were fitted perfectly",
}


def answer(comparison: Comparison) -> str:
    limits, test = comparison.intervals["auto"], comparison.tests.get("auto")
    if comparison.median_unbiased is not None:
        estimate = f"is estimated at {digits(comparison.median_unbiased)} (median-unbiased)"
    else:
        estimate = (
            "has no single estimate"
            if comparison.estimate is None
            else f"is estimated at {digits(comparison.estimate)}"
        )
    pvalue = f"; the {_sides(test.alternative)} p-value for {test.value:g} is {test.pvalue_text}" if test else ""
    return f"{comparison.name} {estimate}, with {100 * limits.level:g}% confidence limits {limits.text}{pvalue}."


def _sides(alternative: str) -> str:
    return alternative if alternative == "two-sided" else "one-sided"


def methods(comparison: Comparison, audit: Any, sensitivity: Any, version: str) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    limits = comparison.intervals["auto"]
    sources = " and from ".join(_SOURCES[method] for method in limits.method.split(" and "))
    sentences = [
        f"The model ({comparison.model}) was fitted by maximum likelihood.",
        f"The {100 * limits.level:g}% confidence limits for {comparison.name}, with a nominal error of "
        f"{50 * (1 - limits.level):g}% in each tail, and the "
        f"p-values were obtained from {sources}.",
    ]
    if audit is not None:
        row = audit.table.loc["auto"]
        among = "all possible data sets" if row["exact"] else f"{row['replicates']:,} simulated data sets"
        sentences.append(
            f"At the fitted parameters, these limits covered the true value in {100 * row['coverage']:.1f}% of {among}."
        )
    if sensitivity is not None:
        sentences.append(
            f"Sensitivity to the prior was assessed as in Reid and Sun, 2010, comparing marginal posteriors, found by "
            f"numerical integration, under these priors: {'; '.join(map(str, sensitivity.priors))}."
        )
    paragraph = " ".join([*sentences, f"The computations used rootstar {version}."])
    references = [reference for key, reference in _REFERENCES.items() if key in paragraph]
    return paragraph.replace("in Reid and Sun, 2010,", "in Reid and Sun (2010),"), references


def for_readers(refusal: object) -> str:
    """The cause alone. The way out is advice to a programmer."""
    return re.split(r"(?<=\.) (?=[A-Z])", str(refusal))[0]
