"""One random intercept for binomial and Poisson counts."""

import pickle

import numpy as np
import pytest
from mixed_support import check_derivatives, check_refused, check_simulator, grouped, limits, theta_of
from scipy import special, stats

import rootstar as rs
from rootstar.models.mixed import outcomes
from rootstar.models.mixed.generalised.model import Generalised
from rootstar.models.mixed.quadrature import ACCURACY
from rootstar.numerics import quietly

DATA = grouped([2, 3, 5, 4, 1, 6, 3, 4, 4, 5, 3, 2])
MODELS = {
    "logit": ("binary ~ x + (1 | g)", {"family": "binomial"}),
    "probit": ("binary ~ x + (1 | g)", {"family": "binomial", "link": "probit"}),
    "cloglog": ("binary ~ x + (1 | g)", {"family": "binomial", "link": "cloglog"}),
    "poisson": ("count ~ x + offset(log(w)) + (1 | g)", {"family": "poisson"}),
}
G = np.repeat(np.arange(8), 4)


def fitted(name, data=DATA):
    formula, options = MODELS[name]
    return rs.fit(formula, data, **options)


def inside(fit):
    return theta_of(fit, sd_g=0.9, x=0.3)


@pytest.mark.parametrize("name", MODELS)
def test_derivatives_match_differences(name):
    fit = fitted(name)
    check_derivatives(fit.model, inside(fit))


@pytest.mark.parametrize("name", ["logit", "cloglog"])
def test_simulated_scores_have_the_expected_information(name):
    fit = fitted(name)
    check_simulator(fit.model, inside(fit), 1200)


def test_derivatives_at_a_variance_of_zero_are_the_limit():
    fit = fitted("poisson")
    theta, step = theta_of(fit, sd_g=0), 1e-5
    with quietly():
        logliks, scores, information = fit.model.derivatives(np.array([theta, theta + step * np.eye(3)[2]]))
        assert logliks[0] == pytest.approx(fit.model.loglik(theta[None])[0], abs=1e-10)
    assert scores[:, -1].mean() == pytest.approx(np.diff(logliks)[0] / step, rel=1e-5)
    assert information[:, -1].mean(0) == pytest.approx(-np.diff(scores, axis=0)[0] / step, rel=1e-3)


@pytest.mark.parametrize("sd", [0.01, 0.2, 1.5, 8, 60])
@pytest.mark.parametrize(
    ("link", "trials"), [("logit", 2), ("logit", 900), ("probit", 900), ("cloglog", 30), ("log", 1)]
)
def test_integrals_match_a_dense_grid(link, trials, sd):
    counts = np.array([0, 1, 4000 if link == "log" else trials])
    options = {"family": "poisson"} if link == "log" else {"family": "binomial", "trials": np.full(3, trials)}
    fit = rs.fit("y ~ 1 + (1 | g)", {"y": counts, "g": [0, 1, 2]}, link=link, **options)
    u = np.linspace(-9 * sd - 9, 9 * sd + 9, 40_001 if sd < 50 else 160_001)[:, None]
    eta = 0.3 + u
    if link == "log":
        heights = counts * eta - np.exp(eta)
    else:
        hazard = np.exp(np.clip(eta, -600, 600))
        yes, no = {
            "logit": lambda: (special.log_expit(eta), special.log_expit(-eta)),
            "probit": lambda: (special.log_ndtr(eta), special.log_ndtr(-eta)),
            "cloglog": lambda: (np.log(-np.expm1(-hazard)), -hazard),
        }[link]()
        heights = counts * yes + (trials - counts) * no
    exact = special.logsumexp(heights + stats.norm.logpdf(u, 0, sd), axis=0) + np.log(np.ptp(u) / (len(u) - 1))
    with quietly():
        (logliks,) = fit.model.unit_logliks(theta_of(fit, Intercept=0.3, sd_g=sd)[None])
    assert logliks == pytest.approx(exact, abs=ACCURACY, rel=0)


def test_cbpp_agrees_with_lme4():
    # m <- glmer(cbind(incidence, size - incidence) ~ factor(period) + (1 | herd), cbpp, binomial, nAGQ = 25)
    # c(fixef(m), getME(m, "theta")); confint(m)
    fit = rs.fit("incidence ~ C(period) + (1 | herd)", rs.datasets.cbpp(), family="binomial", trials="size")
    assert list(fit.params.values()) == pytest.approx([-1.399230, -0.991404, -1.127819, -1.579471, 0.647518], abs=2e-5)
    lower = [-1.904684, -1.616084, -1.800408, -2.500192, 0.348802]
    upper = [-0.946213, -0.406611, -0.510450, -0.799592, 1.111298]
    assert fit.conf_int(method="profile").to_numpy() == pytest.approx(np.column_stack([lower, upper]), abs=2e-5)


def test_bacteria_limits_and_orthogonal_prior():
    # The limits are Skovgaard's r*, from a separate calculation that lists every outcome of every child.
    fit = pickle.loads(pickle.dumps(rs.fit("y ~ trt + C(week) + (1 | ID)", rs.datasets.bacteria(), family="binomial")))
    assert limits(fit, "sd_ID") == pytest.approx([0.613143, 2.384999], abs=2e-4)
    assert fit.model.parameters.orthogonal_priors["sd_ID"](theta_of(fit, sd_ID=2)[None]) == pytest.approx(
        -3.5 * np.log(2.2)
    )


def test_huge_counts_give_the_normal_answer_for_their_logarithms():
    rng = np.random.default_rng(0)
    counts = rng.poisson(1e6 * np.exp(rng.standard_normal(13)))
    fit = rs.fit("y ~ 1 + (1 | g)", {"y": counts, "g": np.arange(13)}, family="poisson")
    normal = rs.fit("y ~ 1", {"y": np.log(counts)})
    assert limits(fit, "sd_g") == pytest.approx(limits(normal, "sigma", "rstar"), rel=3e-3)


def test_rows_may_be_shuffled_split_or_counted():
    table = {"g": np.repeat(np.arange(5), 2), "x": [0, 1] * 5, "y": [0, 1, 2, 3, 1, 1, 3, 3, 0, 2], "n": [3] * 10}
    order = np.random.default_rng(0).permutation(30)
    rows = {name: np.repeat(table[name], 3)[order] for name in "gx"}
    rows["y"] = (np.arange(3) < np.array(table["y"])[:, None]).ravel()[order]
    whole = rs.fit("y ~ x + (1 | g)", table, family="binomial", trials="n")
    split = rs.fit("y ~ x + (1 | g)", rows, family="binomial")
    assert limits(split, "x") == pytest.approx(limits(whole, "x"), abs=1e-5)
    assert (split.nobs, whole.loglik - split.loglik) == (30, pytest.approx(5 * np.log(3)))


def test_an_sd_of_zero_gives_the_fixed_fit_and_a_wider_upper_limit_than_the_profile():
    data = {"g": G, "y": np.tile([1, 5, 2, 4], 8) + np.array([1, -1, 1, -1, 1, -1, 0, 0])[G]}
    fit, fixed = rs.fit("y ~ 1 + (1 | g)", data, family="poisson"), rs.fit("y ~ 1", data, family="poisson")
    assert (fit.params["sd_g"], fit.loglik) == (0, pytest.approx(fixed.loglik))
    assert limits(fit, "sd_g")[0] == 0
    assert 1.1 < limits(fit, "sd_g")[1] / limits(fit, "sd_g", "profile")[1] < 1.6


def test_an_arm_with_no_events_is_infinite_and_leaves_the_sd_to_the_other():
    data = {"g": G, "arm": G % 2, "y": G % 2 * (G**2 // 4 + np.tile([0, 1, 0, 2], 8))}
    fit = rs.fit("y ~ arm + (1 | g)", data, family="poisson")
    other = rs.fit("y ~ 1 + (1 | g)", {key: data[key][G % 2 == 1] for key in "gy"}, family="poisson")
    assert (fit.params["arm"], fit.params["sd_g"]) == (np.inf, pytest.approx(other.params["sd_g"], rel=1e-4))
    assert 0 < limits(fit, "arm")[0] < 5


def test_a_separated_arm_may_be_explained_by_an_infinite_sd():
    # With no effect and an infinite sd, four clusters are four coin tosses. Given two heads, these data are 1 in 6.
    data = {"g": G[:16], "arm": G[:16] % 2, "y": G[:16] % 2}
    arm = rs.fit("y ~ arm + (1 | g)", data, family="binomial").infer("arm")
    assert 1 / 6 < arm.test(2.5).pvalue == pytest.approx(arm.test(3).pvalue, rel=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_general_rule_gives_the_same_likelihood(name):
    fit = fitted(name)
    theta = inside(fit)[None]
    with quietly():
        for own, general in zip(fit.model.derivatives(theta), Generalised.derivatives(fit.model, theta)):
            assert own == pytest.approx(general, rel=0.02, abs=1e-3)


@pytest.mark.parametrize("name", ["sd_g", "x"])
def test_the_two_versions_of_rstar_nearly_agree(monkeypatch, name):
    data = {"g": G, "x": np.tile([0, 1, 2, 3], 8), "y": np.random.default_rng(1).binomial(6, 0.1 + G / 9)}
    unlisted = rs.fit("y ~ x + (1 | g)", data, family="binomial", trials=7)
    assert unlisted.model.tangent.version == "Davison, Fraser and Reid's"
    monkeypatch.setattr(outcomes, "_MOST_OUTCOMES", 8**4)
    listed = rs.fit("y ~ x + (1 | g)", data, family="binomial", trials=7)
    assert listed.model.tangent.version == "Skovgaard's"
    assert limits(unlisted, name) == pytest.approx(limits(listed, name), abs=0.04 * np.ptp(limits(listed, name)))


def test_an_infinite_sd_has_the_lower_limit_at_which_such_data_are_rare():
    fit = rs.fit("y ~ 1 + (1 | g)", {"g": G, "y": G % 2}, family="binomial")
    lower, upper = limits(fit, "sd_g")
    chances = special.expit(lower * stats.norm.ppf(np.arange(0.5, 10_000) / 10_000))
    assert (fit.params["sd_g"], upper, fit.loglik) == (np.inf, np.inf, pytest.approx(8 * np.log(0.5), abs=1e-5))
    assert np.mean(chances**4 + (1 - chances) ** 4) ** 8 / 2 == pytest.approx(0.025, rel=0.01)


@pytest.mark.parametrize(
    ("message", "formula", "changes", "options"),
    [
        ("single level", "binary ~ x + (1 | g)", {"g": 0 * DATA["g"]}, {}),
        ("single trial", "binary ~ x + (1 | g)", {"g": np.arange(42)}, {}),
        ("already give", "binary ~ C(g) + (1 | g)", {}, {}),
        ("log link", "binary ~ x + (1 | g)", {}, {"link": "log"}),
    ],
)
def test_refusals(message, formula, changes, options):
    check_refused(message, formula, DATA | changes, **{"family": "binomial"} | options)


@pytest.mark.parametrize("spread", [1, 3])
def test_clusters_that_a_covariate_splits_perfectly_leave_it_no_upper_limit(spread):
    g, x = np.repeat(np.arange(10), 4), np.random.default_rng(0).normal(size=40)
    fit = rs.fit("y ~ x + (1 | g)", {"g": g, "x": x, "y": x + spread * np.cos(g) > 0}, family="binomial")
    assert fit.infer("x").test(200).pvalue > 0.5
    assert 0 < limits(fit, "sd_g")[0] < 20
