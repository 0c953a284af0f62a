"""Priors from other libraries, swapping one part of a prior, and priors from earlier data."""

import pickle

import numpy as np
import pytest
from scipy import stats

import rootstar as rs
from rootstar.priors.named import log_density, read_prior

DOSES = {"x": np.arange(1.0, 13), "y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]}
VALUES = {"a": np.linspace(-0.9, 2.1, 7), "mu": np.random.default_rng(0).uniform(0.1, 2, (7, 2))}
COVARIANCE = np.array([[1, 0.5], [0.5, 2]])
TAILS = [0.025, 0.975]


@pytest.fixture(scope="module")
def slope():
    return rs.fit("y ~ x", DOSES, family="binomial").infer("x")


@pytest.fixture(params=["numpyro", "pymc"])
def make(request):
    """A distribution by its names in the two libraries."""
    library = pytest.importorskip(request.param)
    if request.param == "numpyro":
        return lambda name, *numbers: getattr(library.distributions, name.split()[0])(*numbers)
    return lambda name, *numbers: getattr(library, name.split()[-1]).dist(*numbers)


def same_posterior(first, second, points=0.05):
    assert first.cdf(second.ppf(TAILS)) == pytest.approx(TAILS, abs=points / 100)


def test_densities_and_ranges_are_scipys(make):
    for name, theirs, ours in [
        ("a", make("Normal", 1, 2), stats.norm(1, 2)),
        ("a", make("HalfNormal", 2), stats.halfnorm(0, 2)),
        ("a", make("Uniform", 0, 1), stats.uniform(0, 1)),
        ("mu", make("Gamma", 2, np.array([1.0, 4])), stats.gamma([2, 2], scale=[1, 0.25])),
        ("mu", make("Laplace", 1, 2), stats.laplace(1, 2)),
        ("mu", make("MultivariateNormal MvNormal", np.zeros(2), COVARIANCE), stats.multivariate_normal(cov=COVARIANCE)),
    ]:
        prior, expected = pickle.loads(pickle.dumps(read_prior({name: theirs}))), read_prior({name: ours})
        assert log_density(prior, VALUES) == pytest.approx(log_density(expected, VALUES), abs=1e-5)
        for found, wanted in zip(prior.factors[0].traits.support, expected.factors[0].traits.support):
            assert np.all(found == wanted)


def test_posteriors_are_those_under_scipys(slope, make):
    theirs = {"x": make("HalfNormal", 0.3), "Intercept": make("Uniform", -3, 0)}
    same_posterior(
        slope.posterior(theirs), slope.posterior({"x": stats.halfnorm(0, 0.3), "Intercept": stats.uniform(-3, 3)})
    )


def test_what_is_no_prior_is_refused(slope, make):
    for prior, message in [
        ({"x": make("Poisson", 2)}, "discrete"),
        ({"x": make("Laplace", np.zeros(2), 1)}, "shape"),
        (make("Normal", 0, 1), "on_interest"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            slope.posterior(prior)


def test_a_pymc_variable_with_a_random_parent_is_refused(slope):
    pymc = pytest.importorskip("pymc")
    with pymc.Model(), pytest.raises(rs.InputError, match="depends on another"):
        slope.posterior({"x": pymc.Normal("x", 0, pymc.HalfNormal("tau"))})


def test_a_transformed_distribution_serves_and_pickles(slope):
    posterior = pickle.loads(pickle.dumps(slope.posterior({"x": stats.exp(0.5 * stats.Normal() - 2)})))
    same_posterior(posterior, slope.posterior({"x": stats.lognorm(0.5, scale=np.exp(-2))}))


def test_one_part_is_replaced():
    prior = read_prior({"a": stats.norm(0, 1), "mu": stats.expon()})
    swapped = log_density(prior.replace(a=stats.t(3)), VALUES)
    assert swapped == pytest.approx(stats.t(3).logpdf(VALUES["a"]) - VALUES["mu"].sum(1))
    assert str(prior.replace({"mu": "flat"})) == "a ~ norm(0, 1)"
    with pytest.raises(rs.InputError, match="no part for 'b'"):
        prior.replace(b=stats.t(3))
    with pytest.raises(rs.InputError, match="replace them all"):
        rs.priors.common_mean(["a", "b"], 1).replace(a=stats.t(3))


def trial(counts, size):
    return rs.fit("r ~ b", {"r": counts, "b": [0, 1]}, family="binomial", trials=size)


def test_a_power_prior_counts_a_share_of_the_earlier_patients():
    effect, earlier = trial([9, 19], 40).infer("b"), trial([60, 64], 200)
    same_posterior(effect.posterior(rs.priors.power(earlier, 0.25)), trial([24, 35], 90).infer("b").posterior())
    controls = rs.fit("r ~ 1", {"r": [60]}, family="binomial", trials=200)
    same_posterior(effect.posterior(rs.priors.power(controls, 0.5)), trial([39, 19], [140, 40]).infer("b").posterior())
    sweep = effect.sweep(lambda weight: rs.priors.power(earlier, weight), [0, 0.5, 1])
    assert effect.posterior(rs.priors.power(earlier, sweep.tipping_point)).cdf(0) == pytest.approx(0.025, abs=5e-4)


@pytest.mark.parametrize("formula", ["Yield ~ 1", "Yield ~ 1 + (1 | Batch)"])
def test_a_power_of_one_pools_the_data(formula):
    data = rs.datasets.dyestuff()
    now, earlier, both = (rs.fit(formula, part) for part in (data[:15], data[15:], data))
    for name in ("Intercept", "sigma"):
        same_posterior(now.infer(name).posterior(rs.priors.power(earlier, 1)), both.infer(name).posterior(), 0.1)


def test_a_power_prior_needs_a_fit_with_the_same_parameters(slope):
    with pytest.raises(rs.InputError, match="names 'b'"):
        slope.posterior(rs.priors.power(trial([3, 4], 9), 0.5))
    with pytest.raises(rs.InputError, match="takes a fit"):
        rs.priors.power(slope, 0.5)
    with pytest.raises(rs.InputError, match="from 0 to 1"):
        rs.priors.power(slope.fit, 50)
