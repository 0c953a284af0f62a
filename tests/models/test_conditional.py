import itertools
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import rootstar as rs
from rootstar.numerics import differences, quietly


def matched(seed=0, sizes=(2, 3, 5, 5, 8, 4, 6, 1)):
    rng = np.random.default_rng(seed)
    s = np.repeat(np.arange(len(sizes)), sizes)
    x, z = rng.normal(size=(2, len(s)))
    return {"s": s, "x": x, "z": z, "y": 1 * (rng.random(len(s)) < special.expit(x))}


def by_enumeration(data, beta):
    total, eta = 0.0, beta[0] * data["x"] + beta[1] * data["z"]
    for stratum in np.unique(data["s"]):
        own, y = eta[data["s"] == stratum], data["y"][data["s"] == stratum]
        total += own @ y - special.logsumexp([sum(cases) for cases in itertools.combinations(own, y.sum())])
    return total


def test_the_likelihood_is_the_sum_over_every_choice_of_cases():
    data = matched()
    fit = pickle.loads(pickle.dumps(rs.fit("y ~ x + z", data, family="binomial", strata="s")))
    assert fit.names == ("x", "z")
    assert fit.loglik == approx(by_enumeration(data, list(fit.params.values())), abs=1e-9)
    for beta in ([0, 0], [3, -2], [40, 25]):
        theta = fit.model.parameters.theta(dict(zip("xz", beta)), np.zeros(2))[None]
        assert fit.model.loglik(theta) == approx(by_enumeration(data, beta), abs=1e-9)
        assert fit.model.unit_logliks(theta).sum() == approx(by_enumeration(data, beta), abs=1e-9)


@pytest.mark.parametrize(("family", "options"), [("binomial", {}), ("binomial", {"trials": 40}), ("poisson", {})])
def test_derivatives_and_simulator_agree_with_the_likelihood(family, options):
    data = matched(1)
    data["y"] = data["y"] * 9 + 2 if options else data["y"]
    model, theta = rs.fit("y ~ x + z", data, family=family, strata="s", **options).model, np.array([[0.4, -0.3]])
    with quietly():
        _, score, hessian = differences.hessian(lambda t: model.loglik(t[:, 0])[:, None], theta, np.full(2, 1e-2))
        _, exact_score, information = model.derivatives(theta)
        scores = model.sampling.simulate(theta[0], 4000, np.random.default_rng(0)).derivatives(theta.repeat(4000, 0))[1]
    assert exact_score == approx(score, rel=1e-6) and information == approx(-hessian, rel=1e-6)
    assert np.abs(scores.mean(0) / scores.std(0)).max() < 0.06
    assert scores.var(0) == approx(information[0].diagonal(), rel=0.08)


@pytest.mark.parametrize("table", [(7, 10, 2, 10), (300, 2_000, 250, 3_000), (2, 50_000, 9, 40_000)])
def test_one_table_of_any_size_has_the_noncentral_hypergeometric_likelihood(table):
    a, exposed, c, unexposed = table
    data = {"e": [1, 0], "y": [a, c], "n": [exposed, unexposed], "s": 1 * np.ones(2)}
    fit = rs.fit("y ~ e", data, family="binomial", trials="n", strata="s")
    law = stats.nchypergeom_fisher(exposed + unexposed, exposed, a + c, np.exp(fit.params["e"]))
    assert law.mean() == approx(a, rel=1e-6) and fit.loglik == approx(law.logpmf(a), abs=1e-6)


def test_conditioning_leaves_a_log_linear_fit_as_it_was():
    data = matched(2, (4, 3, 5, 6))
    data["y"], data["t"] = np.random.default_rng(0).poisson(4, 18), np.linspace(1, 3, 18)
    given, free = (
        rs.fit(formula, data, family="poisson", offset="log(t)", **options).infer("x").interval(method="profile")
        for formula, options in (("y ~ x", {"strata": "s"}), ("y ~ x + C(s)", {}))
    )
    assert list(given) == approx(list(free), rel=1e-5)


def test_strata_and_terms_that_say_nothing_are_named():
    data = matched() | {"age": matched()["s"] * 1.5}
    fit = rs.fit("y ~ x + age", data, family="binomial", strata="s")
    assert any("strata say nothing" in note and "7" in note for note in fit.notes)
    with pytest.raises(rs.NotAvailableError, match="age is not identified"):
        fit.infer("age")
    with pytest.raises(rs.InputError, match="'age' cannot be told from the strata"):
        rs.fit("y ~ age", data, family="binomial", strata="s")
    with pytest.raises(rs.NotAvailableError, match="default link"):
        rs.fit("y ~ x", data, family="binomial", link="probit", strata="s")
