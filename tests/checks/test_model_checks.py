"""Checks against exact answers, R's values and invariances, and each against the fault that it is for."""

import numpy as np
import pandas as pd
import pytest
from checks_support import ASSAY, MODELS, columns, small
from pytest import approx
from scipy import integrate, special, stats

import rootstar as rs

DATA = columns(40)
COHORT = pd.DataFrame(
    {
        "t": [3, 5, 5, 8, 8, 8, 11, 12, 15, 15, 19, 22, 4, 6, 9, 9, 13, 17, 20, 25],
        "e": [1, 1, 1, 1, 0, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 0, 1],
        "x": [1, 1, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0],
        "z": [0.3, -1, 0.8, 1.2, 0, -0.4, 0.5, 2, -1.1, 0.1, 0.7, -0.6, 1.5, 0.2, -0.9, 0.4, 1, -0.2, 0.6, -1.4],
        "s": [0] * 12 + [1] * 8,
        "a": [0, 1, 2, 0, 3, 5, 0, 4, 6, 9, 10, 0, 0, 2, 1, 5, 7, 0, 11, 12],
    }
)


def row(fit, name, replicates=199):
    return fit.check(replicates).table.loc[name]


@pytest.mark.parametrize("name", MODELS)
def test_a_true_model_has_normal_residuals_and_passes(name):
    residuals = MODELS[name](columns(1200)).residuals()
    assert list(residuals.index) == list(range(1200))
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.std() == approx(1, abs=0.06)
    table = small(name).check(199).table
    assert len(table) and table["pvalue"].drop("heterogeneity", errors="ignore").between(0.006, 1).all()


def test_residuals_of_counts_lie_in_their_own_probability_and_follow_the_seed():
    fit = small("poisson")
    law = stats.poisson(fit.predict()["estimate"])
    shares = special.ndtr(fit.residuals())
    assert ((law.cdf(DATA["count"] - 1) <= shares) & (shares <= law.cdf(DATA["count"]))).all()
    assert fit.residuals().equals(fit.residuals())
    assert not fit.residuals().equals(fit.residuals(rng=1))


def test_a_beta_binomial_count_has_its_exact_tails():
    fit = small("beta-binomial")
    mean, precision = fit.predict()["estimate"], fit.params["precision"]
    law = stats.betabinom(8, mean * precision, (1 - mean) * precision)
    (below,), (above,) = fit.model.observations(fit.design, fit.estimate.best.theta[0]).fitted.tails
    assert below == approx(law.cdf(DATA["litter"] - 1), abs=1e-9)
    assert above == approx(law.sf(DATA["litter"]), abs=1e-9)


def test_a_count_given_its_total_is_hypergeometric():
    data = pd.DataFrame({"y": [3, 7, 1, 4, 6, 2], "n": [9, 8, 5, 7, 10, 6], "x": [0, 1] * 3, "s": [0, 0, 1, 1, 2, 2]})
    fit = rs.fit("y ~ x", data, "binomial", trials="n", strata="s")
    (below,), (above,) = fit.model.observations(fit.design, fit.estimate.best.theta[0]).fitted.tails
    law = stats.nchypergeom_fisher(17, 8, 10, np.exp(fit.params["x"]))
    assert (below[1], above[1]) == approx((law.cdf(6), law.sf(7)))


def test_late_entry_is_allowed_for():
    fit = rs.fit("t ~ 1", COHORT, "exponential", entry="a")
    expected = stats.norm.isf(np.exp(-(COHORT["t"] - COHORT["a"]) / (COHORT["t"] - COHORT["a"]).mean()))
    assert fit.residuals().to_numpy() == approx(expected, abs=1e-5)


def test_a_mixed_residual_is_against_the_other_rows():
    fit = rs.fit("grouped ~ x + (1 | g)", DATA, weights="w")
    p, g = fit.params, DATA["g"].to_numpy()
    precision = np.linalg.inv(np.diag(p["sigma"] ** 2 / DATA["w"]) + p["sd_g"] ** 2 * (g[:, None] == g))
    expected = precision @ (DATA["grouped"] - p["Intercept"] - p["x"] * DATA["x"]) / np.sqrt(precision.diagonal())
    assert fit.residuals().to_numpy() == approx(expected, abs=1e-6)


def test_a_series_gives_its_innovations_in_the_rows_of_the_data():
    shuffled = DATA.assign(step=np.arange(40)).sample(frac=1, random_state=0)
    fit = rs.fit("series ~ 1", shuffled, correlation="ar1", time="step")
    errors, rho = (DATA["series"].to_numpy() - fit.params["Intercept"]) / fit.params["sigma"], fit.params["rho"]
    expected = np.append(errors[0], (errors[1:] - rho * errors[:-1]) / np.sqrt(1 - rho**2))
    assert fit.residuals().to_numpy() == approx(expected[shuffled["step"]], abs=1e-6)


def test_lack_of_fit_and_curvature_are_exact_in_a_normal_model():
    data = DATA.assign(x=np.arange(40) % 5)
    line = rs.fit("y ~ x", data, weights="w")
    means = rs.fit("y ~ C(x)", data, weights="w").test(against=line)
    assert row(line, "lack of fit")[["statistic", "pvalue"]].tolist() == approx([means.statistic, means.pvalue])
    square = rs.fit("y ~ x + I(x**2)", DATA).test("I(x ** 2)")
    assert row(rs.fit("y ~ x", DATA), "curvature")["pvalue"] == approx(square.pvalue)
    through_origin = rs.fit("curve ~ 0 + x + I(x**2)", DATA).test("I(x ** 2)")
    assert row(rs.fit("curve ~ 0 + x", DATA), "curvature")["statistic"] ** 2 == approx(through_origin.statistic)


def test_the_simulated_outlier_test_is_the_studentised_one():
    data = DATA.assign(y=DATA["y"] + 2.7 * (np.arange(40) == 5))
    dummy = rs.fit("y ~ x + odd", data.assign(odd=np.arange(40) == 5)).test("odd").pvalue
    found = row(rs.fit("y ~ x", data), "outliers", 20_000)
    assert 0.003 < 40 * dummy < 0.2
    assert found["pvalue"] == approx(40 * dummy, rel=0.2)
    assert "row 6," in found["detail"]


def test_the_distribution_statistic_is_anderson_and_darlings():
    fit = rs.fit("y ~ 1", {"y": stats.gamma(4).ppf((np.arange(400) + 0.5) / 400)})
    shares = np.sort(special.ndtr(fit.residuals()))
    whole = -400 - np.mean((2 * np.arange(400) + 1) * np.log(shares * (1 - shares[::-1])))
    assert row(fit, "distribution")["statistic"] == approx(whole, rel=0.06)


def test_a_count_is_spread_over_its_probability_for_that_statistic():
    fit = rs.fit("y ~ 1", {"y": [0, 0, 1, 1, 1, 2, 4, 7]}, "poisson")
    law, total = stats.poisson(2), 0
    for k in range(1, 9):
        legendre = special.legendre(k)
        ends = [(2 * law.cdf(y - 1) - 1, 2 * law.cdf(y) - 1) for y in [0, 0, 1, 1, 1, 2, 4, 7]]
        total += sum(integrate.quad(legendre, a, b)[0] / (b - a) for a, b in ends) ** 2 * (2 * k + 1) / (k * (k + 1))
    assert row(fit, "distribution")["statistic"] == approx(total / 8, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "zph"), [({}, 5.848038576), ({"strata": "s"}, 4.25751762), ({"entry": "a"}, 4.57458384)]
)
def test_proportional_hazards_is_cox_zph(options, zph):
    """cox.zph(coxph(Surv(t, e) ~ x + z, d))$table["GLOBAL", ], and the same with strata and with entry."""
    found = row(rs.fit("t ~ x + z", COHORT, "cox", event="e", **options), "proportional hazards")
    assert (found["statistic"], found["df"]) == approx((zph, 2), rel=1e-5)


def test_cox_residuals_are_cox_and_snells():
    """d$e - resid(coxph(Surv(t, e) ~ x + z, d))"""
    hazards = -special.log_ndtr(-rs.fit("t ~ x + z", COHORT, "cox", event="e").residuals().to_numpy())
    assert hazards[:4] == approx([0.0588339, 0.1901201, 0.1673736, 0.4331073], abs=1e-6)
    assert hazards[4] > 0.2900814


def test_proportional_odds_in_two_groups_is_pearsons_statistic():
    fit = rs.fit("grade ~ arm", DATA, "ordinal")
    expected = 20 * fit.predict({"arm": ["new", "old"]})["estimate"].to_numpy()
    seen = pd.crosstab(DATA["arm"], DATA["grade"]).to_numpy().ravel()
    found = row(fit, "proportional odds")
    assert (found["statistic"], found["df"]) == approx((((seen - expected) ** 2 / expected).sum(), 2), rel=1e-5)


@pytest.mark.parametrize("levels", [[-1, 0, 1, 2, 3], [0, 1, 1.5, 2, 3], [0, 1, 2, 3, 4]])
def test_an_empty_category_changes_no_check(levels):
    declared = DATA.assign(grade=pd.Categorical(DATA["grade"], levels, ordered=True))
    ours, plain = (rs.fit("grade ~ x", data, "ordinal").check(199).table for data in (declared, DATA))
    assert ours[["statistic", "df"]].to_numpy() == approx(plain[["statistic", "df"]].to_numpy(), abs=1e-3, nan_ok=True)


def test_categories_that_each_occur_once_can_be_checked():
    assert row(rs.fit("y ~ x", DATA, "ordinal"), "proportional odds")["pvalue"] > 0.01


def test_heterogeneity_is_cochrans_q():
    weights, y = 1 / DATA["v"], DATA["study"]
    q = weights @ (y - np.average(y, weights=weights)) ** 2
    found = row(small("meta-analysis"), "heterogeneity")
    assert found[["statistic", "I2", "pvalue"]].tolist() == approx([q, 1 - 39 / q, stats.chi2.sf(q, 39)])
    assert small("meta-analysis").infer("Intercept").compare().verdict.startswith("Report")


@pytest.mark.parametrize(
    "name",
    [
        "normal",
        "weibull",
        "poisson",
        "binary",
        "binomial",
        "curve",
        "cox",
        "ordinal",
        "mixed",
        "mixed counts",
        "mixed ordinal",
    ],
)
def test_counted_rows_are_checked_as_repeated_ones(name):
    counts = 1 + np.arange(40) % 3
    counted = MODELS[name](DATA.assign(f=counts), frequencies="f")
    repeated = MODELS[name](DATA.loc[DATA.index.repeat(counts)])
    ours, theirs = (fit.check(199).table for fit in (counted, repeated))
    assert ours["statistic"].to_dict() == approx(theirs["statistic"].to_dict(), rel=2e-3, abs=1e-3)
    assert ours["pvalue"].to_dict() == approx(theirs["pvalue"].to_dict(), abs=0.15)
    assert counted.residuals().to_numpy() == approx(repeated.residuals().to_numpy(), abs=2e-3)


def test_units_change_no_check():
    plain, scaled = (rs.fit("y ~ x", data) for data in (DATA, DATA.assign(y=1e6 * DATA["y"] + 3e7, x=DATA["x"] / 1e5)))
    assert scaled.check(199).table["pvalue"].to_dict() == approx(plain.check(199).table["pvalue"].to_dict())


@pytest.mark.parametrize("rows", [200, 20_000])
@pytest.mark.parametrize(
    ("formula", "options", "check", "remedy"),
    [
        ("wide ~ x", {"family": "poisson"}, "dispersion", "negative_binomial"),
        ("inflated ~ x", {"family": "poisson"}, "zeros", "zero_inflation"),
        ("positive ~ x", {}, "dispersion", "dispersion="),
        ("flood ~ x", {}, "distribution", "student_t"),
        ("I(y + 9 * (g == 3)) ~ x", {}, "outliers", "source"),
        ("I(y + x**2) ~ x", {}, "curvature", "square"),
    ],
)
def test_a_fault_is_named_with_its_remedy(formula, options, check, remedy, rows):
    checks = rs.fit(formula, columns(rows), **options).check(199 if rows == 200 else None)
    assert f"The {check} check fails" in checks.verdict
    assert remedy in checks.verdict


def test_overdispersion_withholds_the_verdict_however_the_data_are_written():
    long = pd.DataFrame({"dose": ASSAY["dose"].tolist() * 2, "dead": [1] * 8 + [0] * 8})
    long["f"] = [*ASSAY["dead"], *30 - ASSAY["dead"]]
    fits = [
        rs.fit("dead ~ log(dose)", ASSAY, "binomial", trials=30),
        rs.fit("dead ~ log(dose)", long, "binomial", frequencies="f"),
        rs.fit("dead ~ log(dose)", long.loc[long.index.repeat(long["f"])], "binomial"),
    ]
    mean = 30 * fits[0].predict()["estimate"]
    pearson = ((ASSAY["dead"] - mean) ** 2 / (mean * (1 - mean / 30))).sum()
    for fit in fits:
        for verdict in (fit.infer("log(dose)").compare().verdict, fit.summary().verdict):
            assert "Report" not in verdict
            assert "beta_binomial" in verdict
            assert f"{pearson:.4g} on 6 degrees" in verdict
    cured = rs.fit("dead ~ log(dose)", ASSAY, "beta_binomial", trials=30)
    assert cured.infer("log(dose)").compare().verdict.startswith("Report")


def test_counts_that_vary_too_little_are_not_sent_to_a_wider_family():
    fit = rs.fit("y ~ 1", {"y": np.random.default_rng(0).binomial(6, 0.7, 60)}, "poisson")
    verdict = fit.check(199).verdict
    assert "vary less" in verdict and "negative_binomial" not in verdict
    assert not fit.misfit


def test_the_verdict_needs_no_row_for_each_unit():
    table = {"x": [0, 1, 2] * 2, "y": [1, 1, 1, 0, 0, 0], "f": np.array([1, 5, 3, 9, 5, 7]) * 10**10}
    fit = rs.fit("y ~ x", table, "binomial", frequencies="f")
    assert "lack of fit" in fit.misfit
    with pytest.raises(rs.NotAvailableError, match="limit is 1,000,000"):
        fit.check()


def test_a_misfit_too_slight_to_move_the_limits_keeps_the_verdict():
    rng = np.random.default_rng(0)
    fit = rs.fit("y ~ 1", {"y": rng.poisson(5 * rng.gamma(60, 1 / 60, 20_000))}, "poisson")
    assert fit.check().table.loc["dispersion", "pvalue"] < 0.001
    assert not fit.misfit


def test_one_event_where_none_was_expected_is_no_overdispersion():
    rng = np.random.default_rng(0)
    exposure = np.where(np.arange(20_000) < 15_000, 2e-5, 1.0)
    y = rng.poisson(1.0, 20_000) * (exposure == 1) + (np.arange(20_000) == 0)
    fit = rs.fit("y ~ 1", {"y": y, "t": exposure}, "poisson", offset="log(t)")
    found = fit.check().table.loc["dispersion"]
    assert found["statistic"] > 2 * found["df"]
    assert found["pvalue"] > 0.05
    assert not fit.misfit


def test_crossing_hazards_withhold_the_verdict_from_a_survival_probability_too():
    rng = np.random.default_rng(0)
    arm = np.arange(80) % 2
    fit = rs.fit("t ~ arm", {"arm": arm, "t": rng.exponential(size=80) ** (1 + 3 * arm)}, "cox")
    for interest in ("arm", rs.survival_at(1, {"arm": 0})):
        assert "proportional hazards check fails" in fit.infer(interest).compare().verdict


@pytest.mark.parametrize("dead", [[0, 0, 0, 6, 6], [0, 0, 2, 6, 6], [0, 0, 0, 0, 0]])
def test_a_perfect_fit_fails_nothing(dead):
    fit = rs.fit("dead ~ x", {"x": range(5), "dead": dead}, "binomial", trials=6)
    assert (fit.check(199).table["pvalue"] > 0.2).all()
    assert np.isfinite(fit.residuals()).all()
    assert not fit.misfit


def test_a_saturated_model_has_no_checks():
    checks = rs.fit("dead ~ x", {"x": [0, 1], "dead": [2, 5]}, "binomial", trials=6).check()
    assert checks.table.empty
    assert "No check applies" in str(checks)


def test_aic_counts_what_the_data_identify():
    fit = rs.fit("y ~ x + I(2 * x)", DATA)
    assert fit.aic == approx(6 - 2 * rs.fit("y ~ x", DATA).loglik)


def test_a_bare_likelihood_is_told_the_way_out():
    fit = rs.fit_likelihood(lambda p, y: -((y - p["m"]) ** 2) / 2, DATA["y"].to_numpy(), {"m": 0.0})
    for call in (fit.check, fit.residuals, fit.plot):
        with pytest.raises(rs.NotAvailableError, match="fit_distribution"):
            call()
    assert fit.infer("m").compare().verdict.startswith("Report")


@pytest.mark.parametrize("options", [{"replicates": 3}, {"replicates": 2.5}, {"rng": "seed"}])
def test_bad_options_are_refused(options):
    with pytest.raises(rs.InputError):
        small("normal").check(**options)
