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
    expected = stats.norm(1, 2).logpdf([0.3, -1]).sum() + stats.halfnorm(scale=3).logpdf(2)
    assert fit.prior({"b": [0.3, -1], "sigma": 2}) == pytest.approx(expected)


def test_counts_are_simulated():
    with pm.Model() as model:
        pm.Poisson("y", pm.Uniform("rate", 0, 50), observed=COUNTS)
    fit = rs.from_pymc(model)
    family = rs.fit("y ~ 1", {"y": COUNTS}, family="poisson").infer("exp(Intercept)")
    assert list(fit.infer("rate").interval()) == pytest.approx(list(family.interval()), abs=1e-5)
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
        assert inference.likelihood(kind)(values) == pytest.approx(exact.likelihood(kind)(values), abs=0.02)
