"""PyMC models against the built-in families and closed forms."""

import pickle

import numpy as np
import pytest
from scipy import stats

import rootstar as rs

pm = pytest.importorskip("pymc")

X = np.linspace(-1, 1, 8)
Y = np.array([0.4, -1.1, 0.2, 1.5, -0.6, 0.3, 1.9, 0.7])
COUNTS = np.array([1, 0, 3, 2, 2, 4, 3, 7])
GROUPS = np.random.default_rng(0).normal(0, 1.8, 12)


def random_effects():
    with pm.Model() as model:
        mean, sd = pm.Normal("mean", 0, 10), pm.HalfNormal("sd", 5)
        pm.Normal("y", pm.Normal("u", mean, sd, shape=12), 0.5, observed=GROUPS)
    return model


def test_the_prior_is_separated_from_the_likelihood():
    with pm.Model() as model:
        b, sigma = pm.Normal("b", 1, 2, shape=2), pm.HalfNormal("sigma", 3)
        pm.Logistic("y", b[0] + b[1] * pm.Data("x", X), sigma, observed=Y)
    fit = pickle.loads(pickle.dumps(rs.from_pymc(model)))
    family = rs.fit("y ~ x", {"x": X, "y": Y}, family="logistic_errors")
    assert list(fit.infer("b[1]").interval()) == pytest.approx(list(family.infer("x").interval()), abs=1e-5)
    logs = fit.prior({"b": [[1, 1], [0.3, -1]], "sigma": [1, 2]})
    assert logs[1] - logs[0] == pytest.approx(-(0.7**2 + 2**2) / 8 - 3 / 18)


def test_counts_are_simulated():
    with pm.Model() as model:
        pm.Poisson("y", pm.Uniform("rate", 0, 50), observed=COUNTS)
    fit = rs.from_pymc(model)
    family = rs.fit("y ~ 1", {"y": COUNTS}, family="poisson").infer("exp(Intercept)")
    assert list(fit.infer("rate").interval()) == pytest.approx(list(family.interval(method="rstar")), abs=1e-5)
    assert "range of the prior" in str(fit)


def test_an_impossible_point_spoils_only_itself():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("sigma", 1, 5), observed=Y)
    fit = rs.from_pymc(model)
    logliks = fit.model.function(np.array([[[1.0], [-1.0]]]), fit.model.data)[0].sum(1)
    assert logliks == pytest.approx([stats.norm.logpdf(Y).sum(), -np.inf])


def test_random_effects_must_be_named():
    with pytest.raises(rs.InputError, match=r"'u' depends on .* latent="):
        rs.from_pymc(random_effects())


def test_latent_variables_are_integrated_out():
    inference = rs.from_pymc(random_effects(), latent="u").infer("mean")
    loglik = lambda p, y: stats.norm.logpdf(y, p["mean"], np.hypot(p["sd"], 0.5))  # noqa: E731
    exact = rs.fit_likelihood(loglik, GROUPS, {"mean": 0, "sd": 1}, {"sd": (0, None)}).infer("mean")
    values = np.linspace(*exact.interval(), 9)
    for kind in ("profile", "modified"):
        assert inference.likelihood(kind)(values) == pytest.approx(exact.likelihood(kind)(values), abs=1e-4)


def test_data_are_frozen_and_labels_are_kept():
    index = np.arange(8) % 2
    with pm.Model(coords={"dose": [1, 2]}) as model:
        mean = pm.Normal("mean", 0, 10, dims="dose")
        pm.Deterministic("twice", 2 * mean, dims="dose")
        pm.Normal("y", mean[pm.Data("index", index)], pm.HalfNormal("sd", 5), observed=Y)
    fit = rs.from_pymc(pm.observe(model, {"sd": 1.0}))
    pm.set_data({"index": 1 - index}, model=model)
    limits = stats.norm.interval(0.95, Y[::2].mean(), 0.5)
    assert list(fit.infer("twice[1] / 2").interval()) == pytest.approx(limits, abs=1e-4)
    posterior = fit.infer("mean[1]").posterior({"mean[1]": stats.norm(0, 0.5)})
    assert posterior.median() == pytest.approx(Y[::2].mean() / 2, abs=1e-3)


def test_a_simplex_an_ordered_vector_and_a_potential():
    with pm.Model() as model:
        pm.Multinomial("counts", 20, pm.Dirichlet("p", np.full(3, 2.0)), observed=[5, 9, 6])
        cuts = pm.Normal("c", [-1, 1], 2, transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic("y", 0, cuts, observed=np.repeat([0, 1, 2], [5, 9, 6]), compute_p=False)
        pm.Potential("pull", -(cuts[0] ** 2))
    with pytest.raises(rs.InputError, match=r"'pull'.*data or prior"):
        rs.from_pymc(model)
    fit = rs.from_pymc(model, factors="prior")
    expected = {"p[0]": 0.25, "p[1]": 0.45, "p[2]": 0.3, "c[0]": -np.log(3), "c[1]": np.log(7 / 3)}
    assert fit.params == pytest.approx(expected, abs=1e-5)
    assert fit.infer("p[1]").posterior(fit.prior).cdf(stats.beta(11, 15).ppf(0.1)) == pytest.approx(0.1, abs=0.005)


def test_minibatches_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=pm.Minibatch(Y, batch_size=4), total_size=8)
    with pytest.raises(rs.NotAvailableError, match="minibatches"):
        rs.from_pymc(model)


def test_non_centred_effects_on_counts():
    counts = np.random.default_rng(0).poisson(np.exp(1 + GROUPS[:, None] / 2), (12, 2))
    with pm.Model() as model:
        effects = pm.Normal("mean", 0, 3) + pm.HalfNormal("sd", 2) * pm.Normal("z", shape=(12, 1))
        pm.Poisson("y", pm.math.exp(effects), observed=counts)
    family = rs.fit("y ~ (1 | g)", {"y": counts.ravel(), "g": np.arange(24) // 2}, family="poisson").infer("sd_g")
    limits = rs.from_pymc(model, latent="z").infer("sd").interval(method="profile")
    assert list(limits) == pytest.approx(list(family.interval(method="profile")), abs=2e-3)


def test_the_model_is_the_prior_of_its_draws():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS)
    rate = rs.from_draws({"rate": np.random.default_rng(0).gamma(24, 1 / 9, (4, 500))}, "rate", model)
    assert rate.estimate == pytest.approx(COUNTS.mean(), abs=1e-3)
    assert rate.posterior("flat").median() == pytest.approx(stats.gamma(23, scale=1 / 8).median(), abs=0.01)


def test_a_gaussian_random_walk_is_integrated_out():
    series = np.random.default_rng(0).normal(size=40).cumsum()
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", 0, pm.HalfNormal("step", 1), init_dist=pm.Normal.dist(0, 3), steps=39)
        pm.Normal("y", level, 0.5, observed=series)
    fit, times = rs.from_pymc(model, latent="level"), np.arange(40)
    covariance = 9 + fit.params["step"] ** 2 * np.minimum.outer(times, times) + 0.25 * np.eye(40)
    assert fit.loglik == pytest.approx(stats.multivariate_normal.logpdf(series, cov=covariance))
