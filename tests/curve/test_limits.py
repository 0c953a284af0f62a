"""Limits and tests for generalised linear models, against exact answers and invariances."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import rootstar as rs

URINE = "r ~ gravity + ph + osmo + cond + urea + calc"
UREA_LIMITS = [-0.0587378, 0.0004697]
TWELVE = {"y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1], "x": np.arange(1.0, 13)}
INF = math.inf


@pytest.fixture(scope="module")
def urine():
    return rs.fit(URINE, rs.datasets.urine(), family="binomial")


def tails(inference, limits, method="auto"):
    low, high = limits
    return [inference.test(low, method, "greater").pvalue, inference.test(high, method, "less").pvalue]


def test_urine_by_each_method(urine):
    # R: glm with confint, and cond 1.2-4.
    urea = urine.infer("urea")
    assert list(urea.interval(method="wald")) == pytest.approx([-0.0636063, -0.0004201], abs=1e-6)
    assert list(urea.interval(method="profile")) == pytest.approx([-0.0667670, -0.0024571], abs=1e-6)
    assert list(urea.interval()) == pytest.approx(UREA_LIMITS, abs=1e-6)
    assert urine.nobs == 77
    assert "2 of 79" in urine.notes[0]
    assert urine.loglik == pytest.approx(-28.779974)


def test_summary_has_every_parameter(urine):
    table = urine.summary().table
    assert list(table.index) == list(urine.params)
    assert list(table.loc["calc", ["lower", "upper"]]) == pytest.approx([0.3192846, 1.2125273], abs=1e-6)
    assert table.loc["urea", "pvalue"] == urine.infer("urea").test(0).pvalue
    assert urine.conf_int(0.9).loc["urea", "upper"] == urine.infer("urea").interval(0.9).upper


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9, 0.999999])
@pytest.mark.parametrize("method", ["wald", "profile", "rstar", "lugannani_rice", "auto"])
def test_each_limit_is_where_its_test_has_that_tail(urine, method, level):
    calc = urine.infer("calc")
    assert tails(calc, calc.interval(level, method), method) == pytest.approx([(1 - level) / 2] * 2, rel=1e-4)


@pytest.mark.parametrize(
    ("interest", "transform"),
    [
        ("exp(100 * urea)", lambda x: np.exp(100 * x)),
        ("3 - urea / 2", lambda x: 3 - x / 2),
        (lambda p: special.expit(p["urea"]), special.expit),
        (lambda p: math.atan(20 * p["urea"]), lambda x: np.arctan(20 * x)),
        ("urea + urea**3", lambda x: x + x**3),
    ],
)
def test_limits_follow_a_transformation(urine, interest, transform):
    inference, expected = urine.infer(interest), np.sort(transform(np.array(UREA_LIMITS)))
    assert list(inference.interval()) == pytest.approx(expected, rel=1e-4)
    assert inference.interval(0.975, side="lower").lower == pytest.approx(expected[0], rel=1e-4)


def test_an_opaque_function_agrees_with_its_expression(urine):
    opaque = urine.infer(lambda p: math.exp(p["calc"]) + 10 * p["urea"])
    assert list(opaque.interval()) == pytest.approx(list(urine.infer("exp(calc) + 10 * urea").interval()), rel=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (1e9, 0), (1, 1e6)])
def test_units_do_not_matter(scale, shift):
    slope = rs.fit("y ~ x", {**TWELVE, "x": TWELVE["x"] * scale + shift}, family="binomial").infer("x")
    assert np.array(list(slope.interval())) * scale == pytest.approx([0.06205, 1.251872], rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_normal_linear_model_is_exact(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.standard_normal((9, 4)), rng.uniform(0.5, 3, 9)
    y = X[:, 0] + 1e6 * X[:, 1] + rng.standard_normal(9)
    fit = rs.fit_arrays(X, y, weights=weights)
    beta, (squares,), *_ = np.linalg.lstsq(X * weights[:, None] ** 0.5, y * weights**0.5)
    error = np.sqrt(squares / 5 * np.linalg.inv((X.T * weights) @ X)[0, 0])
    assert list(fit.infer("x0").interval()) == pytest.approx(stats.t.interval(0.95, 5, beta[0], error), abs=1e-5)
    assert list(fit.infer("sigma**2").interval()) == pytest.approx(
        squares / stats.chi2.ppf([0.975, 0.025], 5), rel=1e-5
    )


def test_fiellers_interval():
    fit = rs.fit("y ~ g", {"y": [4.1, 5.6, 3.2, 4.9, 7.9, 6.4, 9.1, 8.2], "g": [0] * 4 + [1] * 4})
    assert list(fit.infer("1 + g / Intercept").interval()) == pytest.approx([1.2907475, 2.6026719], rel=1e-6)


def test_normal_quantile_is_close_to_the_noncentral_t():
    quantile = rs.fit("y ~ 1", {"y": [9.8, 10.4, 11.9, 8.7, 10.1, 12.3]}).infer(rs.quantile_at(0.95))
    assert tails(quantile, [11.547708, 16.447405]) == pytest.approx([0.025, 0.025], abs=0.002)


@pytest.mark.parametrize("rows", [5, 200_000])
def test_rstar_is_smooth_through_the_estimate(rows):
    shape = rs.fit("y ~ 1", {"y": np.random.default_rng(1).gamma(2, size=rows)}, family="gamma").infer("shape")
    steps = np.array([-0.3, -0.031, -0.029, -1e-6, 0, 1e-9, 1e-3, 0.029, 0.031, 0.3])
    table = shape.adjustments(shape.estimate + steps * shape.standard_error)
    correction = table["rstar"] - table["r"]
    assert correction.to_numpy() == pytest.approx(np.polyval(np.polyfit(steps, correction, 3), steps), abs=1e-4)
    assert (table["nuisance"] + table["information"]).to_numpy() == pytest.approx(correction.to_numpy())


def test_log_pvalues_do_not_underflow():
    mean = rs.fit("y ~ 1", {"y": [900, 1100]}, family="poisson").infer("exp(Intercept)")
    counts = np.arange(2000, 2200)
    mid_p = special.logsumexp(stats.poisson.logpmf(counts, 100), b=np.where(counts == 2000, 0.5, 1))
    assert mean.test(50, alternative="greater").log_pvalue == pytest.approx(mid_p, abs=1)
    assert mid_p < -4000


def ed50(dead, trials):
    return rs.fit("y ~ x", {"y": dead, "x": [1, 2, 3, 4, 5]}, family="binomial", trials=trials).infer("-Intercept / x")


def test_a_ratio_can_be_two_rays_or_the_whole_line():
    rays = ed50([0, 2, 2, 3, 3], 8).interval(method="profile")
    assert np.array(rays.pieces) == pytest.approx(np.array([[-INF, -31.782027], [3.8985894, INF]]), rel=1e-5)
    assert 0 not in rays
    assert ed50([2, 3, 2, 3, 3], 6).interval().pieces == ((-INF, INF),)


def test_a_well_determined_ratio_has_ordinary_one_sided_limits():
    ratio = ed50([0, 1, 2, 6, 8], 8)
    assert ratio.interval(side="lower").pieces == (pytest.approx((ratio.interval(0.9).lower, INF)),)
    assert ratio.interval(side="upper").pieces == (pytest.approx((-INF, ratio.interval(0.9).upper)),)
    assert ratio.test(1e6, alternative="less").pvalue < 1e-4


def test_a_reciprocal_passes_through_infinity(urine):
    (_, below), (above, _) = urine.infer("1 / urea").interval().pieces
    assert [1 / below, 1 / above] == pytest.approx(UREA_LIMITS, abs=1e-6)


def test_effective_dose_is_the_dose_whose_mean_is_that():
    data = {"dose": [1, 2, 4, 8, 16], "dead": [0, 1, 2, 5, 6]}
    fit = rs.fit("dead ~ log(dose)", data, family="binomial", link="probit", trials=6)
    low, high = fit.infer(rs.effective_dose(0.9, "dose")).interval()
    assert fit.infer(rs.mean_at({"dose": low})).interval().upper == pytest.approx(0.9, abs=1e-4)
    assert fit.infer(rs.mean_at({"dose": high})).interval().lower == pytest.approx(0.9, abs=1e-4)


def test_continuity_correction_approaches_the_conservative_exact_limits():
    fit = rs.fit("y ~ 1", {"y": [3, 5, 4]}, family="poisson")
    garwood = stats.chi2.ppf([0.025, 0.975], [24, 26]) / 6
    assert list(fit.infer("exp(Intercept)").interval(continuity=True)) == pytest.approx(garwood, rel=5e-3)


def test_lugannani_rice_is_refused_where_it_is_no_probability():
    y = np.array([5.0] + [0] * 19)
    length = rs.fit_distribution(lambda p: stats.norm(p["mu"]), y, {"mu": y}).infer(
        lambda p: (p["mu"] ** 2).sum() ** 0.5
    )
    with pytest.raises(rs.NotAvailableError, match=r"leaves \[0, 1\]"):
        length.test(4.5, method="lugannani_rice")


@pytest.mark.parametrize("family", ["normal", "poisson", "gamma", "weibull"])
def test_frequencies_count_identical_rows(family):
    data = {"y": np.array([1, 3, 2, 7, 4]), "x": np.arange(5), "n": np.array([2, 1, 3, 0, 2])}
    counted = rs.fit("y ~ x", data, family=family, frequencies="n")
    repeated = rs.fit("y ~ x", {name: column.repeat(data["n"]) for name, column in data.items()}, family=family)
    assert counted.conf_int().to_numpy() == pytest.approx(repeated.conf_int().to_numpy(), rel=1e-5)


def test_arrays_drop_and_count_missing_rows():
    data = rs.datasets.urine()
    fit = rs.fit_arrays(data.drop(columns="r").assign(one=1), data["r"], family="binomial")
    assert list(fit.infer("urea").interval()) == pytest.approx(UREA_LIMITS, abs=1e-6)
    assert fit.nobs == 77
    assert "2 of 79" in fit.notes[0]


def test_results_pickle_and_cannot_be_changed(urine):
    inference = urine.infer(lambda p: p["calc"] / p["cond"])
    assert pickle.loads(pickle.dumps(inference)).interval() == inference.interval()
    opaque = urine.infer(lambda p: math.exp(p["calc"]))
    assert pickle.loads(pickle.dumps(opaque)).interval() == opaque.interval()
    curve = pickle.loads(pickle.dumps(inference.likelihood("modified")))
    assert curve.estimate == inference.likelihood("modified").estimate
    with pytest.raises(AttributeError):
        inference.interval().level = 0.5
    urine.params["urea"] = 0
    assert urine.params["urea"] != 0


def test_a_column_named_like_a_parameter_keeps_its_name():
    data = {"y": [1, 3, 2, 5, 7.0], "x": [1, 2, 3, 4, 5]}
    plain, clashing = rs.fit("y ~ x", data).params, rs.fit("y ~ sigma", {"y": data["y"], "sigma": data["x"]}).params
    assert [clashing["sigma"], clashing["normal_sigma"]] == [plain["x"], plain["sigma"]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.infer("ureas"), "'urea', 'calc'"),
        (lambda fit: fit.infer("__import__('os')"), "Cannot read"),
        (lambda fit: fit.infer(lambda p: p["none"]), "keys of p"),
        (lambda fit: fit.infer("urea").interval(95), "0.95"),
        (lambda fit: fit.infer("urea").interval(method="best"), "'wald', 'profile'"),
        (lambda fit: fit.infer("urea").interval(side="left"), "'lower'"),
        (lambda fit: fit.infer("urea").test(0, alternative="more"), "'greater'"),
        (lambda fit: fit.infer("exp(urea)").test(-1), "runs from 0 to inf"),
        (lambda fit: fit.infer("urea").test(math.nan), "not a possible value"),
        (lambda fit: fit.infer("urea").likelihood("marginal"), "'modified'"),
        (lambda fit: fit.infer("calc * urea").interval(continuity=True), "continuity"),
        (lambda fit: rs.fit("y ~ x", TWELVE, family="logit"), "'binomial'"),
        (lambda fit: rs.fit("y ~ x", TWELVE, family="poisson", link="logit"), "'log'"),
        (lambda fit: rs.fit("y ~ x", TWELVE, trials=3), "'offset'"),
        (lambda fit: rs.fit("x ~ y", TWELVE, family="binomial"), "row 2 has 2"),
        (lambda fit: rs.fit("y ~ x", TWELVE, family="binomial").infer(rs.effective_dose(50, "x")), "0.5"),
    ],
)
def test_mistakes_name_the_way_out(urine, call, words):
    with pytest.raises(rs.RootstarError, match=words):
        call(urine)


def test_a_coefficient_of_variation_has_an_ordinary_lower_limit():
    variation = rs.fit("y ~ 1", {"y": [1.1, 0.2, 1.9, 0.1, 2.3, 0.6]}).infer("sigma / Intercept")
    assert variation.interval(0.975, side="lower").pieces == (pytest.approx((variation.interval().lower, INF)),)
    assert variation.test(-3, alternative="greater").pvalue < 0.025


def test_odd_names_need_no_backticks_when_written_in_full():
    fit = rs.fit("y ~ log(x)", TWELVE, family="binomial")
    assert fit.infer("exp(-Intercept/log(x))").estimate == pytest.approx(
        fit.infer(rs.effective_dose(0.5, "x")).estimate
    )


def test_the_end_of_a_range_has_the_limiting_pvalue():
    assert rs.fit("y ~ 1", {"y": [4.2, 5.9, 7.1]}).infer("Intercept").test(INF).pvalue == 0
    assert rs.fit("y ~ 1", {"y": [0, 0]}, family="poisson").infer(rs.mean_at()).test(0).pvalue == pytest.approx(1)
