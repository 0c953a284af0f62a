"""NumPyro models against the built-in families and closed forms."""

import pickle

import numpy as np
import pytest
from scipy import stats

import rootstar as rs

numpyro = pytest.importorskip("numpyro")
dist, sample = numpyro.distributions, numpyro.sample

X = np.linspace(-1, 1, 8)
Y = np.array([0.4, -1.1, 0.2, 1.5, -0.6, 0.3, 1.9, 0.7])
COUNTS = np.array([1, 0, 3, 2, 2, 4, 3, 7])
GROUPS = np.random.default_rng(0).normal(0, 1.8, 12)


def regression(x, y=None):
    b, sigma = sample("b", dist.Normal(1, 2).expand([2])), sample("sigma", dist.HalfNormal(3))
    sample("y", dist.Logistic(b[0] + b[1] * x, sigma), obs=y)


def random_effects():
    mean, sd = sample("mean", dist.Normal(0, 10)), sample("sd", dist.HalfNormal(5))
    sample("y", dist.Normal(sample("u", dist.Normal(mean, sd).expand([12])), 0.5), obs=GROUPS)


def test_the_prior_is_separated_from_the_likelihood():
    fit = pickle.loads(pickle.dumps(rs.from_numpyro(regression, X, y=Y)))
    family = rs.fit("y ~ x", {"x": X, "y": Y}, family="logistic_errors")
    assert list(fit.infer("b[1]").interval()) == pytest.approx(list(family.infer("x").interval()), abs=1e-5)
    expected = stats.norm(1, 2).logpdf([0.3, -1]).sum() + stats.halfnorm(scale=3).logpdf(2)
    assert fit.prior({"b": [0.3, -1], "sigma": 2}) == pytest.approx(expected)


def test_counts_are_simulated():
    def model():
        sample("y", dist.Poisson(sample("rate", dist.Gamma(2, 1))), obs=COUNTS)

    fit = rs.from_numpyro(model)
    family = rs.fit("y ~ 1", {"y": COUNTS}, family="poisson").infer("exp(Intercept)")
    assert list(fit.infer("rate").interval()) == pytest.approx(list(family.interval()), abs=1e-5)
    assert fit.infer("rate").posterior(fit.prior).cdf(2) == pytest.approx(stats.gamma(24, scale=1 / 9).cdf(2), abs=1e-3)


def test_random_effects_must_be_named():
    with pytest.raises(rs.InputError, match=r"'u' depends on .* latent="):
        rs.from_numpyro(random_effects)
    with pytest.raises(rs.InputError, match="latent names 'v'"):
        rs.from_numpyro(random_effects, latent="v")


def test_latent_variables_are_integrated_out():
    inference = pickle.loads(pickle.dumps(rs.from_numpyro(random_effects, latent="u").infer("mean")))
    loglik = lambda p, y: stats.norm.logpdf(y, p["mean"], np.hypot(p["sd"], 0.5))  # noqa: E731
    exact = rs.fit_likelihood(loglik, GROUPS, {"mean": 0, "sd": 1}, {"sd": (0, None)}).infer("mean")
    values = np.linspace(*exact.interval(), 9)
    for kind in ("profile", "modified"):
        assert inference.likelihood(kind)(values) == pytest.approx(exact.likelihood(kind)(values), abs=0.02)
    assert list(inference.interval()) == pytest.approx(list(exact.interval()), abs=0.02 * exact.standard_error)
