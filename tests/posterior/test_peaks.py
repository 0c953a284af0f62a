"""Priors with narrow peaks on the nuisance parameters, against the mixture of normals that the posterior then is."""

import functools
import itertools

import numpy as np
import pytest
from scipy import special, stats

import rootstar as rs

RNG = np.random.default_rng(11)
X = RNG.normal(size=(20, 7))
X[:, 1:] += 0.9 * X[:, :1]
Y = X[:, :2] @ [0.5, 0.4] + RNG.normal(size=20)
TAILS = [0.025, 0.975]
# The weight, mean and standard deviation of each part.
HUMPS = [(0.5, -0.3, 0.05), (0.5, 0.3, 0.05)]
SPIKE_AND_SLAB = [(0.5, 0, 0.002), (0.5, 0, 1)]
HIDDEN_SPIKE = [(0.2, 0.31, 1e-5), (0.8, 0, 2)]


def first_slope(names):
    columns = dict(zip("a" + names, X.T)) | {"y": Y}
    return rs.fit("y ~ 0 + a + " + " + ".join(names), columns).infer("a")


def exact_cdf(values, choices):
    """`choices` holds a part for each nuisance slope, for each normal in the prior."""
    found, sigma = [], np.geomspace(0.3, 5, 50)[:, None]
    for choice in choices:
        weights, means, sds = np.array(choice).T
        own = X[:, : len(choice) + 1]
        rest = Y - own[:, 1:] @ means
        covariance = np.linalg.inv(own.T @ own / sigma[..., None] ** 2 + np.diag([0, *sds**-2]))
        pull = own.T @ rest / sigma**2
        mean = np.vecdot(covariance, pull[:, None])
        fit = np.vecdot(mean, pull) - rest @ rest / sigma[:, 0] ** 2 + np.linalg.slogdet(covariance)[1]
        logs = np.log(weights / sds).sum() - 20 * np.log(sigma[:, 0]) + fit / 2
        found.append([logs, mean[:, 0], covariance[:, 0, 0] ** 0.5])
    logs, means, sds = np.hstack(found)
    return special.ndtr((np.array(values)[:, None] - means) / sds) @ special.softmax(logs)


def as_function(choices, names):
    def prior(p):
        terms = (sum(np.log(w / s) - (p[k] - m) ** 2 / s**2 / 2 for k, (w, m, s) in zip(names, c)) for c in choices)
        return functools.reduce(np.logaddexp, terms)

    return prior


def as_mixtures(parts, names):
    mixture = stats.Mixture([stats.Normal(mu=m, sigma=s) for _, m, s in parts], weights=[w for w, _, _ in parts])
    return dict.fromkeys(names, mixture)


@pytest.mark.parametrize("parts", [HUMPS, SPIKE_AND_SLAB])
def test_a_function_with_peaks_in_each_parameter(parts):
    choices = list(itertools.product(parts, repeat=3))
    posterior = first_slope("bcd").posterior([as_function(choices, "bcd"), rs.priors.log_flat("sigma")])
    assert exact_cdf(posterior.ppf(TAILS), choices) == pytest.approx(TAILS, abs=0.001)


@pytest.mark.parametrize("parts", [HUMPS, HIDDEN_SPIKE])
def test_a_mixture_in_the_table_of_priors(parts):
    table = first_slope("bc").sensitivity({"mixed": [as_mixtures(parts, "bc"), rs.priors.log_flat("sigma")]}).table
    limits = table.loc["mixed", ["lower", "upper"]]
    assert exact_cdf(limits, itertools.product(parts, repeat=2)) == pytest.approx(TAILS, abs=0.001)


def test_the_tails_of_a_narrow_cauchy_prior_are_a_second_mode():
    scales = np.geomspace(0.2, 1e5, 60)
    parts = [(stats.halfnorm.pdf(1 / scale) / scale, 0, 0.004 * scale) for scale in scales]
    posterior = first_slope("b").posterior([{"b": stats.cauchy(0, 0.004)}, rs.priors.log_flat("sigma")])
    assert exact_cdf(posterior.ppf(TAILS), [[part] for part in parts]) == pytest.approx(TAILS, abs=0.0005)


def test_peaks_that_lie_on_no_axis():
    choices = [[(1, 0.7, 0.03), (1, -0.3, 0.03)], [(1, 0.1, 0.03), (1, 0.3, 0.03)]]
    posterior = first_slope("bc").posterior([as_function(choices, "bc"), rs.priors.log_flat("sigma")])
    assert exact_cdf(posterior.ppf(TAILS), choices) == pytest.approx(TAILS, abs=0.001)


def test_a_spike_on_the_interest_itself():
    mean = rs.fit_likelihood(lambda p, y: -((y - p["a"]) ** 2) / 2, np.array([1.0]), {"a": 0}).infer("a")
    masses = [weight * stats.norm(centre, np.hypot(1, sd)).pdf(1) for weight, centre, sd in HIDDEN_SPIKE]
    within = np.diff(mean.posterior(as_mixtures(HIDDEN_SPIKE, "a")).cdf([0.3099, 0.3101]))[0]
    assert within == pytest.approx(masses[0] / sum(masses), abs=0.002)


def test_too_many_modes_are_refused():
    with pytest.raises(rs.NotAvailableError, match="too many modes"):
        first_slope("bcdefg").posterior(as_mixtures([(0.5, -0.1, 0.01), (0.5, 0.1, 0.01)], "bcdefg"))


def test_a_narrow_prior_with_one_peak_is_no_mixture():
    slope = first_slope("bcdefg")
    limits = slope.posterior(lambda p: -sum(abs(p[name]) for name in "bcdefg") / 1e-4).ppf(TAILS)
    assert rs.fit("y ~ 0 + a", {"a": X[:, 0], "y": Y}).infer("a").posterior().cdf(limits) == pytest.approx(
        TAILS, abs=0.001
    )


@pytest.mark.parametrize("interest", ["a", "b"])
@pytest.mark.parametrize("centre", [(0.0, 0.0), (0.45, -0.25)])
def test_a_function_cannot_hide_a_spike_in_several_parameters(interest, centre):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(25, 3))
    X[:, 1:] += 0.9 * X[:, :1]
    y = X @ [0.5, *centre] + rng.normal(size=25)
    fit = rs.fit_likelihood(
        lambda p, y: -((y - X @ [p["a"], p["b"], p["c"]]) ** 2) / 2, y, dict.fromkeys("abc", 0.0)
    ).infer(interest)

    def prior(p):
        spike = -((p["b"] - centre[0]) ** 2 + (p["c"] - centre[1]) ** 2) / 2e-8 + np.log(1e8 / 20)
        return np.logaddexp(spike, -(p["b"] ** 2 + p["c"] ** 2) / 2) - p["a"] ** 2 / 2

    limits, index, logs, areas = fit.posterior(prior).ppf([0.025, 0.975]), "abc".index(interest), [], []
    for weight, mean, variances in ((1 / 20, [0, *centre], [1, 1e-8, 1e-8]), (1, [0, 0, 0], [1, 1, 1])):
        covariance = np.linalg.inv(X.T @ X + np.diag(1 / np.array(variances)))
        law = stats.norm((covariance @ (X.T @ y + np.divide(mean, variances)))[index], covariance[index, index] ** 0.5)
        logs.append(np.log(weight) + stats.multivariate_normal.logpdf(y, X @ mean, np.eye(25) + X * variances @ X.T))
        areas.append(law.cdf(limits))
    shares = np.exp(logs - np.logaddexp(*logs))
    assert 0.1 < shares[0] < 0.9
    assert shares @ areas == pytest.approx([0.025, 0.975], abs=0.0015)


def test_the_matching_prior_is_refused_beside_a_rate_of_zero():
    def loglik(p, y):
        return stats.poisson.logpmf(y, p["r"])

    simulate = lambda p, rng: rng.poisson(p["r"])  # noqa: E731
    fit = rs.fit_likelihood(loglik, np.array([0, 4]), {"r": np.ones(2)}, {"r": (0, None)}, simulate=simulate)
    assert fit.infer("r[0]").posterior().cdf(-np.log(0.025)) == pytest.approx(0.975, abs=0.0015)
    with pytest.raises(rs.NotAvailableError, match="infinite information"):
        fit.infer("r[1]").posterior("matching")
