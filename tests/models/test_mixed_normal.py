"""Normal mixed models, meta-analysis and AR(1) errors."""

import pickle

import numpy as np
import pytest
from mixed_support import check_derivatives, check_refused, check_simulator, grouped, limits, tail_errors, theta_of
from scipy import stats

import rootstar as rs

DATA = grouped([4, 3, 5, 6, 1, 6, 7, 4, 5, 5])
X, Z, W, STEPS = DATA["x"], DATA["z"], DATA["w"], np.arange(46)
LAGS = np.abs(STEPS[:, None] - STEPS)


def same(name):
    return DATA[name][:, None] == DATA[name]


def effects(columns, sds, correlations):
    scaled = np.column_stack(columns) * sds
    return same("g") * (scaled @ np.array(correlations) @ scaled.T)


# Each has its random terms, options, parameters, and the covariance that those should give.
SLOPES = {"sd_g": 0.8, "sd_g[x]": 0.5, "cor_g[x]": -0.6}
MODELS = {
    "weights": ("+ (1 | g)", {"weights": "w"}, {"sigma": 2, "sd_g": 0.8}, np.diag(4 / W) + 0.64 * same("g")),
    "slopes": (
        "+ (x | g)",
        {},
        {"sigma": 1} | SLOPES,
        np.eye(46) + effects([X**0, X], [0.8, 0.5], [[1, -0.6], [-0.6, 1]]),
    ),
    "three effects": (
        "+ (x + z | g)",
        {},
        {"sigma": 1, "sd_g[z]": 0.7, "cor_g[z]": 0.8, "pcor_g[x,z]": 0.5} | SLOPES,
        np.eye(46) + effects([X**0, X, Z], [0.8, 0.5, 0.7], [[1, -0.6, 0.8], [-0.6, 1, -0.24], [0.8, -0.24, 1]]),
    ),
    "independent": (
        "+ (x || g)",
        {},
        {"sigma": 1, "sd_g": 0.8, "sd_g[x]": 0.5},
        np.eye(46) + effects([X**0, X], [0.8, 0.5], np.eye(2)),
    ),
    "nested": (
        "+ (1 | outer / g)",
        {},
        {"sigma": 1, "sd_outer": 2, "sd_outer:g": 1},
        np.eye(46) + 4 * same("outer") + same("g"),
    ),
    "crossed": ("+ (1 | g) + (1 | h)", {}, {"sigma": 1, "sd_g": 2, "sd_h": 1}, np.eye(46) + 4 * same("g") + same("h")),
    "meta": ("", {"variances": "w"}, {"tau": 2}, np.diag(W + 4)),
    "multilevel meta": ("+ (1 | g)", {"variances": "w"}, {"tau": 2, "sd_g": 1}, np.diag(W + 4) + same("g")),
    "series": ("", {"correlation": "ar1"}, {"sigma": 2, "rho": -0.6}, 4 * (-0.6) ** LAGS),
    "grouped series": (
        "+ (1 | g)",
        {"correlation": "ar1"},
        {"sigma": 2, "rho": 0.5, "sd_g": 1},
        same("g") * (4 * 0.5**LAGS + 1),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_likelihood_derivatives_and_simulator(name):
    terms, options, values, covariance = MODELS[name]
    fit = pickle.loads(pickle.dumps(rs.fit(f"y ~ x + offset(z) {terms}", DATA, **options)))
    theta, model = theta_of(fit, Intercept=0.2, x=0.4, **values), fit.model
    exact = stats.multivariate_normal.logpdf(DATA["y"], 0.2 + 0.4 * X + Z, covariance)
    assert model.loglik(theta[None])[0] + model.loglik_constant() == pytest.approx(exact, abs=1e-5)
    check_derivatives(model, theta)
    check_simulator(model, theta)


def test_many_crossed_levels():
    rng = np.random.default_rng(0)
    a, b, y = rng.integers(0, 45, 200), rng.integers(0, 15, 200), rng.standard_normal(200)
    fit = rs.fit("y ~ 1 + (1 | a) + (1 | b)", {"a": a, "b": b, "y": y})
    theta = theta_of(fit, Intercept=0, sigma=1, sd_a=1, sd_b=2)
    exact = stats.multivariate_normal.logpdf(y, cov=np.eye(200) + (a[:, None] == a) + 4 * (b[:, None] == b))
    assert fit.model.loglik(theta[None])[0] + fit.model.loglik_constant() == pytest.approx(exact)
    check_derivatives(fit.model, theta)


@pytest.mark.parametrize("name", ["slopes", "series"])
def test_phi_is_the_covariance_of_the_score_with_the_likelihood(name):
    terms, options, values, _ = MODELS[name]
    fit = rs.fit(f"y ~ x {terms}", DATA, **options)
    theta, size = theta_of(fit, **values), 20_000
    other, batch = theta + 0.1, fit.model.sampling.simulate(theta, size, np.random.default_rng(0))
    (here, scores, _), (there, other_scores, _) = (batch.derivatives(np.tile(at, (size, 1))) for at in (theta, other))
    phi, jacobian = fit.model.tangent.canonical(theta[None])(np.array([theta, other]))
    assert phi[1] - phi[0] == pytest.approx((there - here) @ scores / size, abs=0.04 * np.abs(phi[1] - phi[0]).max())
    assert jacobian[1] == pytest.approx(scores.T @ other_scores / size, abs=0.04 * np.abs(jacobian).max())


@pytest.mark.parametrize("terms", ["", "+ (1 | g)"])
@pytest.mark.parametrize("rho", [-0.7, 0, 0.9])
def test_a_dropped_row_leaves_a_gap_in_a_series(terms, rho):
    kept = ~np.isin(STEPS, [1, 9, 10, 21, 22, 23, 30, 31, 32, 33])
    fit = rs.fit(f"y ~ 1 {terms}", DATA | {"y": np.where(kept, DATA["y"], np.nan)}, correlation="ar1")
    theta = theta_of(fit, Intercept=0, sigma=1, rho=rho, **({"sd_g": 1} if terms else {}))
    covariance = same("g") * (rho**LAGS + 1) if terms else rho**LAGS
    exact = stats.multivariate_normal.logpdf(DATA["y"][kept], cov=covariance[kept][:, kept])
    assert fit.model.loglik(theta[None])[0] + fit.model.loglik_constant() == pytest.approx(exact)
    check_derivatives(fit.model, theta)


def test_a_random_walk_cannot_rule_out_a_correlation_of_one():
    fit = rs.fit("y ~ 1", {"y": np.random.default_rng(0).standard_normal(40).cumsum()}, correlation="ar1")
    assert limits(fit, "rho")[1] > 1 - 1e-6 and limits(fit, "sigma")[1] > 1e3


def test_random_slopes_agree_with_lme4():
    # With this frame as d: m <- lmer(y ~ x + (x | g), d, REML = FALSE); logLik(m); confint(m, oldNames = FALSE)
    fit = rs.fit("y ~ x + (x | g)", grouped([6, 7, 8, 9] * 5, seed=1))
    expected = {
        "sd_g": [0.507134, 1.094938],
        "cor_g[x]": [-0.423882, 0.582673],
        "sd_g[x]": [0.499269, 1.11253],
        "sigma": [0.780839, 1.015153],
        "Intercept": [-0.03256, 0.715578],
        "x": [0.341046, 1.135657],
    }
    assert fit.loglik == pytest.approx(-226.727997, abs=1e-5)
    for name, ends in expected.items():
        assert limits(fit, name, "profile") == pytest.approx(ends, abs=2e-4)


def test_a_correlation_may_be_estimated_at_one():
    g, x = np.repeat(np.arange(8), 4), np.tile([-1.0, 0, 1, 2], 8)
    fit = rs.fit("y ~ x + (x | g)", {"g": g, "x": x, "y": g * (1 + x / 2) + np.tile([1, -1, -1, 1], 8) * (-1) ** g})
    lower, upper = limits(fit, "cor_g[x]")
    assert (fit.params["cor_g[x]"], upper) == (1, 1)
    assert 0.5 < lower < 1


@pytest.mark.parametrize("spread", [0, 1.5])
def test_a_balanced_design_is_near_the_exact_t_and_f_limits(spread):
    rng = np.random.default_rng(2)
    y = rng.standard_normal((8, 4))
    y += spread * rng.standard_normal((8, 1)) - 0.3 * y.mean(1, keepdims=True)
    fit = rs.fit("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(8), 4)})
    ratio = 4 * y.mean(1).var(ddof=1) / y.var(1, ddof=1).mean() / stats.f.ppf([0.975, 0.025], 7, 24)
    assert (fit.params["sd_g"] == 0) == (spread == 0)
    assert limits(fit, "sd_g**2 / sigma**2") == pytest.approx(np.maximum(ratio - 1, 0) / 4, rel=0.05)
    assert limits(fit, "Intercept") == pytest.approx(
        stats.t.interval(0.95, 7, y.mean(), stats.sem(y.mean(1))), rel=0.05
    )


def test_an_unbalanced_design_has_even_tails_although_the_sd_is_often_zero():
    fit = rs.fit("y ~ x + (1 | g)", grouped([2, 3, 4, 5, 8, 3, 2, 6]))
    assert tail_errors(fit, "sd_g", 3000, sigma=1, sd_g=0.8) == pytest.approx((0.025, 0.025), abs=0.012)


def test_the_higher_of_two_modes_in_tau_is_found():
    data = {"y": [0, 3, -3, 3, -3], "v": [1e-8, 1, 1, 1, 1]}
    for scale in (0.8, 1.3):
        y, taus = np.multiply(data["y"], scale), np.linspace(0, 5, 5001)[:, None]
        profile = stats.norm.logpdf(y, 0, np.sqrt(taus**2 + data["v"])).sum(1)
        fit = rs.fit("y ~ 1", data | {"y": y}, variances="v")
        assert (fit.params["tau"], fit.loglik) == pytest.approx((taus[profile.argmax(), 0], profile.max()), abs=1e-3)


def test_units_and_row_order_do_not_matter():
    order = np.random.default_rng(0).permutation(46)
    moved = {"g": DATA["g"][order], "x": X[order] * 1e4, "y": 1e6 + DATA["y"][order] / 100}
    original, changed = rs.fit("y ~ x + (x | g)", DATA), rs.fit("y ~ x + (x | g)", moved)
    assert np.multiply(limits(changed, "sd_g[x]"), 1e6) == pytest.approx(limits(original, "sd_g[x]"), rel=1e-4)


def test_a_column_keeps_its_name():
    assert rs.fit("y ~ tau", DATA | {"tau": X}, variances="w").names == ("Intercept", "tau", "random_tau")


@pytest.mark.parametrize(
    ("message", "formula", "changes", "options"),
    [
        ("single level", "y ~ 1 + (1 | g)", {"g": 0 * STEPS}, {}),
        ("nothing to estimate sigma", "y ~ 1 + (1 | g)", {"g": STEPS}, {}),
        ("already give", "y ~ C(g) + (1 | g)", {}, {}),
        ("already give", "y ~ x:C(g) + (x | g)", {}, {}),
        ("tell apart 'sd_g', 'sd_h'", "y ~ 1 + (1 | g) + (1 | h)", {"h": DATA["g"]}, {}),
        ("tell apart 'tau', 'sd_g'", "y ~ 1 + (1 | g)", {"g": STEPS}, {"variances": "w"}),
        ("tell apart", "y ~ 1 + (1 | g)", {"g": STEPS // 2}, {"correlation": "ar1"}),
        ("sigma is 0", "y ~ 1 + (1 | g)", {"y": DATA["g"] ** 2}, {}),
        ("must be positive", "y ~ 1", {}, {"variances": "x"}),
        ("cannot be combined", "y ~ 1", {}, {"variances": "w", "weights": "w"}),
        ("cannot be combined", "y ~ 1 + (1 | g)", {}, {"variance": "w"}),
        ("Unknown correlation", "y ~ 1", {}, {"correlation": "ar2"}),
        ("crossed", "y ~ 1 + (1 | g) + (1 | h)", {}, {"correlation": "ar1"}),
        ("take turns", "y ~ 1 + (1 | h)", {"y": np.where(STEPS == 20, np.nan, X)}, {"correlation": "ar1"}),
    ],
)
def test_refusals(message, formula, changes, options):
    check_refused(message, formula, DATA | changes, **options)


def test_too_many_linked_effects_are_refused():
    rows = np.arange(9000)
    check_refused("limits are", "y ~ 1 + (1 | a) + (1 | b)", {"y": np.sin(rows), "a": rows // 3, "b": (rows + 1) // 3})
