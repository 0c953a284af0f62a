"""Slopes, nesting and crossing, in any row-wise family."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from mixed_support import check_refused, grouped, limits, theta_of
from scipy import optimize, special, stats

import rootstar as rs
from rootstar.numerics import quietly

DATA = grouped([5, 6, 4, 7, 5, 6, 8, 4, 5, 6], seed=3)
DATA |= {
    "size": np.exp(DATA["y"] / 2),
    "share": special.expit(DATA["y"] / 2),
    "grade": np.digitize(DATA["y"], [-1, 0, 1]),
    "wins": np.minimum(DATA["count"], 9),
    "zeros": DATA["count"] * (DATA["z"] < 0.7),
    "seen": DATA["w"] < 1.7,
}
FAMILIES = {
    "binomial": ("binary", {}),
    "poisson": ("count", {}),
    "negative_binomial": ("zeros", {"zero_inflation": "~ w"}),
    "beta_binomial": ("wins", {"trials": 9}),
    "gamma": ("size", {"dispersion": "~ z"}),
    "beta": ("share", {}),
    "ordinal": ("grade", {}),
    "weibull": ("size", {"event": "seen"}),
    "student_t": ("y", {"df": 5}),
}
SLOPE, NESTED, CROSSED = STRUCTURES = "(x | g)", "(1 | outer / g)", "(1 | g) + (1 | h)"


def fitted(family, structure, data=DATA):
    response, options = FAMILIES[family]
    return rs.fit(f"{response} ~ x + {structure}", data, family=family, **options)


def inside(fit):
    values = {name: 0.5 if name.startswith("sd_") else 0.3 for name in fit.names if name.startswith(("sd_", "cor_"))}
    return fit.model.parameters.theta(values, fit.model.start()[0] + 0.05)


def differenced(function, theta, step=1e-4):
    steps = step * np.eye(len(theta))
    return (function(theta + steps) - function(theta - steps)) / (2 * step)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives_match_differences(family, structure):
    fit = fitted(family, structure)
    model, theta = fit.model, inside(fit)
    if structure != CROSSED:
        model.integrator = replace(model.integrator, refinements=4)
    with quietly():
        _, (score,), (information,) = model.derivatives(theta[None])
        phi = model.tangent.canonical(1.1 * theta[None])
        assert score == pytest.approx(differenced(model.loglik, theta), rel=1e-4, abs=1e-3)
        bends = differenced(lambda points: model.derivatives(points)[1], theta)
        assert information == pytest.approx(-bends, abs=1e-3 * np.abs(information).max())
        assert phi(theta[None])[1][0] == pytest.approx(differenced(lambda at: phi(at)[0], theta).T, rel=1e-4, abs=1e-4)


GRID = np.linspace(-6, 6, 161)
LOG_STEP = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])
DENSITIES = {
    "binomial": lambda p, eta: special.log_expit((2 * DATA["binary"][:, None, None] - 1) * eta),
    "poisson": lambda p, eta: stats.poisson.logpmf(DATA["count"][:, None, None], np.exp(eta)),
    "student_t": lambda p, eta: stats.t.logpdf(DATA["y"][:, None, None], 5, eta, p["sigma"]),
}


@pytest.mark.parametrize("family", DENSITIES)
def test_slopes_match_a_dense_grid(family):
    p, x = (fit := fitted(family, SLOPE)).params, DATA["x"][:, None, None]
    slope = p["sd_g[x]"] * (p["cor_g[x]"] * GRID[:, None] + np.sqrt(1 - p["cor_g[x]"] ** 2) * GRID)
    rows = DENSITIES[family](p, p["Intercept"] + p["sd_g"] * GRID[:, None] + (p["x"] + slope) * x)
    exact = sum(special.logsumexp(rows[DATA["g"] == g].sum(0) + LOG_STEP + LOG_STEP[:, None]) for g in range(10))
    assert fit.loglik == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("family", DENSITIES)
def test_nested_levels_match_a_dense_grid(family):
    fit = fitted(family, NESTED)
    p = fit.params | {"sd_outer": 0.8, "sd_outer:g": 0.6}
    eta = p["Intercept"] + p["x"] * DATA["x"][:, None, None] + 0.8 * GRID[:, None] + 0.6 * GRID
    rows = DENSITIES[family](p, eta)
    groups = np.array([special.logsumexp(rows[DATA["g"] == g].sum(0) + LOG_STEP, axis=1) for g in range(10)])
    exact = special.logsumexp(groups[::2] + groups[1::2] + LOG_STEP, axis=1).sum()
    with quietly():
        loglik = fit.model.loglik(theta_of(fit, **p)[None])[0] + fit.model.loglik_constant()
    assert loglik == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    "structure", [SLOPE, NESTED, CROSSED, "(x || g)", "(x + z | g)", "(x | g) + (1 | h)", "(1 | outer / g / h)"]
)
def test_normal_responses_give_the_normal_model(structure):
    """A dispersion formula takes the general route, on which every rule is exact for normal errors."""
    closed, general = (rs.fit(f"y ~ x + {structure}", DATA, **more) for more in ({}, {"dispersion": "~ 1"}))
    assert general.loglik == pytest.approx(closed.loglik, abs=1e-6)
    assert general.params["x"] == pytest.approx(closed.params["x"], abs=1e-4)
    with quietly():
        tables = [fit.model.random_effects(fit.estimate.best.theta[0]) for fit in (closed, general)]
        informations = [
            fit.model.sampling.expected_information(fit.estimate.best.theta)[0] for fit in (closed, general)
        ]
    for own, other in zip(*tables):
        assert np.array(own) == pytest.approx(np.array(other), abs=1e-3)
    scales = [fit.model.parameters.basis[1, :2] for fit in (closed, general)]
    variances = [scale @ np.linalg.inv(matrix[:2, :2]) @ scale for scale, matrix in zip(scales, informations)]
    assert variances[0] == pytest.approx(variances[1], rel=0.01)


def test_rstar_is_the_normal_models_in_a_balanced_design():
    data = grouped([4] * 6)
    closed, general = (rs.fit("y ~ 1 + (1 | g)", data, **more) for more in ({}, {"dispersion": "~ 1"}))
    for name in ("Intercept", "sd_g"):
        assert limits(general, name, "rstar") == pytest.approx(limits(closed, name, "rstar"), rel=1e-3)


def test_crossed_counts_take_laplaces_approximation_and_say_so():
    fit = fitted("poisson", CROSSED)
    p = fit.params | {"sd_g": 0.7, "sd_h": 0.4}
    loadings = np.hstack([0.7 * np.eye(10)[DATA["g"]], 0.4 * np.eye(4)[DATA["h"]]])

    def means(z):
        return np.exp(p["Intercept"] + p["x"] * DATA["x"] + loadings @ z)

    z = optimize.root(lambda z: loadings.T @ (DATA["count"] - means(z)) - z, np.zeros(14), tol=1e-13).x
    information = np.eye(14) + (loadings.T * means(z)) @ loadings
    plain = stats.poisson.logpmf(DATA["count"], means(z)).sum() - z @ z / 2 - np.linalg.slogdet(information)[1] / 2
    with quietly():
        theta = theta_of(fit, **p)
        assert fit.model.loglik(theta[None])[0] + fit.model.loglik_constant() == pytest.approx(plain, abs=1e-7)
        modes, sds = fit.model.random_effects(theta)[1]
    assert modes[:, 0] == pytest.approx(0.4 * z[10:], abs=1e-6)
    assert sds[:, 0] == pytest.approx(0.4 * np.sqrt(np.linalg.inv(information).diagonal()[10:]), abs=1e-6)
    assert "Laplace" in fit.notes[-1]


def test_fitted_effects_allow_for_autocorrelated_errors():
    fit = rs.fit("y ~ x + (1 | g)", DATA, correlation="ar1")
    p, rows = fit.params, DATA["g"] == 3
    covariance = p["sd_g"] ** 2 + p["sigma"] ** 2 * p["rho"] ** np.abs(np.subtract.outer(range(7), range(7)))
    weights = p["sd_g"] ** 2 * np.linalg.solve(covariance, np.ones(7))
    ((modes, sds),) = fit.model.random_effects(fit.estimate.best.theta[0])
    assert modes[3, 0] == pytest.approx(weights @ (DATA["y"] - p["Intercept"] - p["x"] * DATA["x"])[rows])
    assert sds[3, 0] == pytest.approx(p["sd_g"] * np.sqrt(1 - weights.sum()))


@pytest.mark.parametrize("structure", ["(1 | g)", *STRUCTURES])
def test_limits_ignore_the_order_of_rows_the_labels_of_groups_and_a_covariates_sign(structure):
    order = np.random.default_rng(0).permutation(len(DATA["x"]))
    other = {name: values[order] for name, values in (DATA | {"x": -DATA["x"], "g": 9 - DATA["g"]}).items()}
    plain = limits(fitted("poisson", structure), "x")
    assert limits(fitted("poisson", structure, other), "x") == pytest.approx([-plain[1], -plain[0]], abs=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_simulated_scores_have_mean_0_and_a_batch_matches_its_members(structure):
    fit = pickle.loads(pickle.dumps(fitted("poisson", structure)))
    theta = inside(fit)
    with quietly():
        batch = fit.model.sampling.simulate(theta, 400, np.random.default_rng(0))
        logliks, scores, information = batch.derivatives(np.tile(theta, (400, 1)))
        assert batch.take(np.array([7])).loglik(theta[None])[0] == pytest.approx(logliks[7], abs=1e-5)
        working = fit.model.sampling.expected_information(theta[None])[0]
    assert scores.mean(0) / scores.std(0) == pytest.approx(0, abs=0.2)
    assert working.diagonal() == pytest.approx(information.mean(0).diagonal(), rel=0.35)


def test_variances_of_zero_give_the_fixed_fit():
    data = {"g": np.repeat(range(8), 4), "h": np.tile([0, 1, 1, 0], 8), "x": np.tile([0, 1, 0, 1], 8)}
    data["y"] = np.tile([3, 5, 2, 6], 8) + (np.arange(32) % 5 == 0)
    fixed = rs.fit("y ~ x", data, family="poisson")
    for structure in (SLOPE, "(1 | g / h)", CROSSED):
        fit = rs.fit(f"y ~ x + {structure}", data, family="poisson")
        assert (fit.params["sd_g"], fit.loglik) == pytest.approx((0, fixed.loglik), abs=1e-6)
        assert limits(fit, "sd_g")[0] == 0 < limits(fit, "sd_g")[1] < 3


def test_many_clusters_are_integrated_in_parts():
    data = grouped([4] * 150)
    twice = {name: np.tile(values, 2) for name, values in data.items()} | {"g": np.repeat(range(300), 4)}
    once, both = (rs.fit("count ~ x + (x | g)", rows, family="poisson") for rows in (data, twice))
    assert len(both.model.integrator.parts) > len(once.model.integrator.parts)
    assert (both.loglik, both.params) == (
        pytest.approx(2 * once.loglik, abs=2e-3),
        pytest.approx(once.params, abs=1e-3),
    )


def test_a_new_clusters_variance_is_in_the_named_parameters():
    fit = fitted("poisson", "(x | g) + (1 | h)")
    values = {"sd_g": 0.5, "sd_g[x]": 0.3, "cor_g[x]": -0.4, "sd_h": 0.2}
    variance = fit.model.prediction.variance([np.array([1.0, 2.0]), np.ones(1)]).evaluate(values)
    assert variance == pytest.approx(0.25 + 4 * 0.09 - 2 * 2 * 0.4 * 0.5 * 0.3 + 0.04, rel=1e-5)


@pytest.mark.parametrize(
    ("message", "formula", "changes", "options"),
    [
        ("tell apart", "count ~ x + (1 | g) + (1 | h)", {"h": DATA["g"] + 1}, {"family": "poisson"}),
        ("so few rows", "size ~ x + (1 | g)", {"g": np.arange(56)}, {"family": "gamma"}),
        ("inverse link", "size ~ x + (1 | g)", {}, {"family": "gamma", "link": "inverse"}),
        ("kinks", "y ~ x + (1 | g) + (1 | h)", {}, {"family": "huber"}),
        ("identity link", "size ~ x + (1 | g)", {}, {"link": "log", "correlation": "ar1"}),
    ],
)
def test_refusals(message, formula, changes, options):
    check_refused(message, formula, DATA | changes, **options)


def test_too_many_crossed_levels_are_refused_with_the_limit():
    a, b, y = np.random.default_rng(0).integers(0, [[4000], [3000], [5]], (3, 20_000))
    check_refused("limit is 2,500", "y ~ 1 + (1 | a) + (1 | b)", {"a": a, "b": b, "y": y}, family="poisson")


def test_an_infinite_standard_deviation_gets_the_limit_that_one_binomial_intercept_gets():
    g = np.arange(48) // 4
    data = {"g": g, "y": 1 * (g % 3 == 0)}
    exact, general = (rs.fit("y ~ 1 + (1 | g)", data, family) for family in ("binomial", "ordinal"))
    limits = general.infer("sd_g").interval()
    assert general.loglik == pytest.approx(exact.loglik, abs=0.06)
    assert (limits.lower, limits.upper) == pytest.approx((exact.infer("sd_g").interval().lower, np.inf), rel=0.03)
