"""The report's sentences: the answer, and a methods paragraph to paste into a paper."""

import re
from collections.abc import Iterable, Iterator, Mapping

from rootstar.checks.pvalues import FAILS
from rootstar.results.comparison import Comparison
from rootstar.results.report.analysis import Analysis, Answer
from rootstar.text import digits

_REFERENCES = {
    "Barndorff-Nielsen, 1986": "Barndorff-Nielsen, O. E. (1986). Inference on full or partial parameters based on the "
    "standardized signed log likelihood ratio. Biometrika 73, 307-322.",
    "Brazzale, Davison and Reid, 2007": "Brazzale, A. R., Davison, A. C. and Reid, N. (2007). Applied Asymptotics. "
    "Cambridge University Press.",
    "Dunn and Smyth, 1996": "Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of "
    "Computational and Graphical Statistics 5, 236-244.",
    "Reid and Sun, 2010": "Reid, N. and Sun, Y. (2010). Assessing sensitivity to priors using higher order "
    "approximations. Communications in Statistics: Theory and Methods 39, 1373-1386.",
    "Severini, 2000": "Severini, T. A. (2000). Likelihood Methods in Statistics. Oxford University Press.",
}
_RSTAR = "the modified likelihood root r* (Barndorff-Nielsen, 1986; Brazzale, Davison and Reid, 2007)"
_SOURCES = {
    "exact": "the exact distribution of a pivot",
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
    "calibrated": "the likelihood ratio, referred to its own simulated distribution",
}
_JOINT = _SOURCES | {
    "exact": "the exact F distribution",
    "profile": "the likelihood ratio",
    "skovgaard": "the likelihood ratio with Skovgaard's adjustment for a small sample",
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


def _joined(words: Iterable[str], last: str = " and ") -> str:
    *others, final = dict.fromkeys(words)
    return f"{', '.join(others)}{last}{final}" if others else final


def _sources(methods: Iterable[str], is_discrete: bool, known: Mapping[str, str] = _SOURCES) -> str:
    known = {**known, "exact": "the exact conditional mid-p value"} if is_discrete else known
    names = dict.fromkeys(name for method in methods for name in method.split(" and "))
    return "; or from ".join(known.get(name, f"the method {name}") for name in names)


def trust(answer: Answer) -> str:
    """What the coverage study says of the limits that are given."""
    assert answer.audit is not None
    row = answer.audit.table.loc["auto"]
    among = "all possible data sets" if row["exact"] else f"{row['replicates']:,} simulated data sets"
    return f"{100 * row['coverage']:.1f}% of {among}"


def _on_limits(analysis: Analysis) -> Iterator[str]:
    comparisons = [answer.comparison for answer in analysis.answers]
    level = comparisons[0].intervals["auto"].level
    by_source: dict[str, list[Comparison]] = {}
    for each in comparisons:
        methods = [each.intervals["auto"].method, *([each.tests["auto"].method] if "auto" in each.tests else [])]
        by_source.setdefault(_sources(methods, analysis.is_discrete), []).append(each)
    for sources, own in by_source.items():
        what = "Confidence limits" + " and p-values" * all("auto" in each.tests for each in own)
        yield f"{what} for {_joined(each.name for each in own)} were obtained from {sources}."
    separate = ", and are not adjusted for one another" * (len(comparisons) > 1)
    tails = f"a nominal error of {50 * (1 - level):g}% in each tail"
    yield f"Limits are at the {100 * level:g}% level, with {tails}{separate}."
    if all(each.median_unbiased is not None for each in comparisons):
        yield "The estimates quoted with them are median-unbiased."


def _on_checks(analysis: Analysis) -> Iterator[str]:
    if not (checks := analysis.checks) or not checks.outcomes:
        return
    names = _joined(row.check.name for row in checks.outcomes)
    simulation = f", with {checks.replicates:,} parametric bootstrap samples" * bool(checks.replicates)
    plots = "plots of quantile residuals (Dunn and Smyth, 1996)"
    yield f"The fit was examined by {plots} and by tests of {names}{simulation}."
    if failed := [row.check.name for row in checks.failures]:
        yield f"The model failed on {_joined(failed)} at the {FAILS:.0%} level."


def methods(analysis: Analysis, version: str) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    model = f"{analysis.formula} ({analysis.model})" if analysis.formula else f"({analysis.model})"
    sentences = [f"The data were {analysis.sample}.", f"The model {model} was fitted by maximising its likelihood."]
    sentences += _on_limits(analysis)
    if analysis.anova and (tests := analysis.anova.tests.values()):
        sources = _sources((test.method for test in tests), analysis.is_discrete, _JOINT)
        sentences.append(f"Each term was tested after those that do not contain it, with p-values from {sources}.")
    sentences += _on_checks(analysis)
    if covered := [f"{each.comparison.name} in {trust(each)}" for each in analysis.answers if each.audit]:
        sentences.append(f"Under the fitted model, the limits covered the true {_joined(covered)}.")
    if priors := [str(name) for each in analysis.answers if each.sensitivity for name in each.sensitivity.priors]:
        sentences.append(
            "Sensitivity to the prior was assessed as in Reid and Sun, 2010, comparing marginal posteriors "
            f"under these priors: {'; '.join(dict.fromkeys(priors))}."
        )
    paragraph = " ".join([*sentences, f"The computations used rootstar {version}."])
    references = [reference for key, reference in _REFERENCES.items() if key in paragraph]
    return paragraph.replace("in Reid and Sun, 2010,", "in Reid and Sun (2010),"), references


def for_readers(refusal: object) -> str:
    """The cause alone. The way out is advice to a programmer."""
    return re.split(r"(?<=\.) (?=[A-Z])", str(refusal))[0]
