"""NumPyro models against the built-in families and closed forms."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import rootstar as rs

numpyro, jax, jnp = map(pytest.importorskip, ("numpyro", "jax", "jax.numpy"))
scan = pytest.importorskip("numpyro.contrib.control_flow").scan
dist, sample = numpyro.distributions, numpyro.sample

X = np.linspace(-1, 1, 8)
Y = np.array([0.4, -1.1, 0.2, 1.5, -0.6, 0.3, 1.9, 0.7])
COUNTS = np.array([1, 0, 3, 2, 2, 4, 3, 7])
INDEX = np.arange(8) % 2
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
    logs = fit.prior({"b": [[1, 1], [0.3, -1]], "sigma": [1, 2]})
    assert logs[1] - logs[0] == pytest.approx(-(0.7**2 + 2**2) / 8 - 3 / 18)


def test_counts_are_simulated():
    def model():
        sample("y", dist.Poisson(sample("rate", dist.Gamma(2, 1))), obs=COUNTS)

    fit = rs.from_numpyro(model)
    family = rs.fit("y ~ 1", {"y": COUNTS}, family="poisson").infer("exp(Intercept)")
    assert list(fit.infer("rate").interval()) == pytest.approx(list(family.interval(method="rstar")), abs=1e-5)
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
        assert inference.likelihood(kind)(values) == pytest.approx(exact.likelihood(kind)(values), abs=1e-4)
    assert list(inference.interval()) == pytest.approx(list(exact.interval()), abs=1e-3 * exact.standard_error)
    assert (
        np.abs(inference.likelihood()(values) - exact.likelihood()(values)) < inference.likelihood().error(values)
    ).all()


def two_arms():
    a, b = sample("a", dist.Normal(-1, 0.3)), sample("b", dist.HalfNormal(1))
    numpyro.deterministic("odds_ratio", jnp.exp(b))
    sample("r", dist.Binomial(40, logits=a + b * np.array([0, 1])), obs=np.array([9, 13]))


def test_sites_are_interests_and_a_priors_range_stays_in_the_prior():
    fit = rs.from_numpyro(two_arms)
    plain = rs.fit("r ~ b", {"r": [9, 13], "b": [0, 1]}, family="binomial", trials=40).infer("b")
    limits = np.array(list(plain.interval(method="profile")))
    assert list(fit.infer("log(odds_ratio) / 2").interval(method="profile")) == pytest.approx(limits / 2, abs=1e-4)
    assert fit.infer("b").posterior(fit.prior).cdf(0) == 0
    expected = plain.posterior({"Intercept": stats.norm(-1, 0.3), "b": stats.norm(0, 0.4)}).ppf(0.1)
    swapped = fit.prior.replace(b=dist.Normal(0, 0.4))
    assert fit.infer("odds_ratio").posterior(swapped).cdf(np.exp(expected)) == pytest.approx(0.1, abs=0.002)


def test_a_factor_is_data_or_prior_and_a_conditioned_site_is_a_constant():
    def model():
        mean, sd = sample("mean", dist.Normal(0, 1e4)), sample("sd", dist.HalfNormal(10.0))
        numpyro.factor("pull", -(mean**2) / 2)
        sample("y", dist.Normal(mean, sd), obs=Y)

    known = numpyro.handlers.condition(model, {"sd": 1.0})
    with pytest.raises(rs.InputError, match=r"'pull'.*data or prior"):
        rs.from_numpyro(known)
    assert rs.from_numpyro(known, factors="likelihood").params["mean"] == pytest.approx(Y.sum() / 9)
    fit = rs.from_numpyro(known, factors={"pull": "prior"})
    assert list(fit.infer("mean").interval()) == pytest.approx(stats.norm.interval(0.95, Y.mean(), 8**-0.5), abs=1e-5)
    assert fit.infer("mean").posterior(fit.prior).median() == pytest.approx(Y.sum() / 9, abs=1e-3)
    assert fit.infer("mean").posterior(fit.prior.replace(pull="flat")).median() == pytest.approx(Y.mean(), abs=1e-3)


def test_a_simplex_whose_last_count_is_zero():
    counts = np.array([6, 9, 0])
    fit = rs.from_numpyro(
        lambda: sample("y", dist.Multinomial(15, sample("p", dist.Dirichlet(np.full(3, 2.0)))), obs=counts)
    )
    assert fit.params == pytest.approx({"p[0]": 0.4, "p[1]": 0.6, "p[2]": 0}, abs=1e-6)
    points = {"p[0]": [0.2, 0.4, 0.6], "p[2]": [0.2, 0.1, 0.6]}
    for prior, power in ((fit.prior, 1), (fit.prior.replace(p=dist.Dirichlet(np.full(3, 4.0))), 3)):
        assert np.diff(prior(points)) == pytest.approx([power * np.log(0.02 / 0.024), -np.inf])


def test_ordered_cutpoints():
    grades = np.repeat([0, 1, 2], [5, 9, 6])

    def model():
        ordered = dist.TransformedDistribution(dist.Normal(0, 2).expand([2]), dist.transforms.OrderedTransform())
        sample("y", dist.OrderedLogistic(0.0, sample("c", ordered)), obs=grades)

    plain = rs.fit("r ~ 1", {"r": [14]}, family="binomial", trials=20).infer("Intercept").interval(method="profile")
    assert list(rs.from_numpyro(model).infer("c[1]").interval(method="profile")) == pytest.approx(list(plain), abs=1e-4)


def test_the_users_own_tracing_keeps_its_precision():
    def model():
        sample("y", dist.Normal(sample("mean", dist.Normal(0, 5).expand([2]))[INDEX], 1), obs=Y)

    density = jax.jit(lambda mean: numpyro.infer.util.log_density(model, (), {}, {"mean": mean})[0])
    before = density(jnp.zeros(2))
    assert rs.from_numpyro(model).params["mean[1]"] == pytest.approx(Y[1::2].mean(), abs=1e-9)
    assert jax.vmap(density)(jnp.zeros((1, 2)))[0] == pytest.approx(before)


@pytest.mark.parametrize("centred", [True, False])
def test_a_scale_that_peaks_at_zero(centred):
    def model():
        mean, sd = sample("mean", dist.Normal(0, 5)), sample("sd", dist.HalfCauchy(5))
        z = sample("z", (dist.Normal(mean, sd) if centred else dist.Normal()).expand([8]))
        sample("y", dist.Normal(z if centred else mean + sd * z, 1.5), obs=Y)

    if not centred:
        with pytest.raises(rs.InputError, match="non-centred"):
            rs.from_numpyro(model)
    fit = rs.from_numpyro(model, latent="z")
    assert fit.params == pytest.approx({"mean": Y.mean(), "sd": 0}, abs=1e-5)
    means, sds = np.linspace(-4, 5, 901)[:, None], np.linspace(0.005, 10, 1000)
    logs = stats.norm.logpdf(Y[:, None, None], means, np.hypot(sds, 1.5)).sum(0) - means**2 / 50 - np.log(25 + sds**2)
    weights = np.exp(logs).sum(1) / np.exp(logs).sum()
    lower = np.interp(0.025, weights.cumsum() - weights / 2, means[:, 0])
    assert fit.infer("mean").posterior(fit.prior).ppf(0.025) == pytest.approx(lower, abs=1e-4)
    assert fit.infer("mean").sensitivity().posteriors["own"].cdf(lower) == pytest.approx(0.025, abs=5e-5)


def test_a_state_space_model_in_a_scan():
    def model():
        step, first = sample("step", dist.HalfNormal(1)), sample("first", dist.Normal(0, 10))

        def advance(level, y):
            level = sample("level", dist.Normal(level, step))
            sample("y", dist.Normal(level, 0.7), obs=y)
            return level, None

        scan(advance, first, GROUPS)

    fit, times = rs.from_numpyro(model, latent="level"), np.arange(1, 13)
    covariance = fit.params["step"] ** 2 * np.minimum.outer(times, times) + 0.49 * np.eye(12)
    assert fit.loglik == pytest.approx(stats.multivariate_normal.logpdf(GROUPS - fit.params["first"], cov=covariance))


def test_draws_from_the_sampler_bring_their_prior_and_log_likelihoods():
    def model(counts):
        rate = sample("rate", dist.Gamma(2, 1))
        numpyro.deterministic("wait", 1 / rate)
        sample("y", dist.Poisson(rate), obs=counts)

    sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=200, num_samples=2000, progress_bar=False)
    sampler.run(jax.random.key(0), COUNTS)
    rate = rs.from_draws(sampler, "rate")
    assert rate.estimate == pytest.approx(COUNTS.mean(), abs=1e-3)
    posterior = rate.posterior(rate.prior.replace(rate=dist.Gamma(6, 3)))
    assert posterior.cdf(stats.gamma(28, scale=1 / 11).ppf(0.025)) == pytest.approx(0.025, abs=0.003)


def test_linked_effects_are_sampled_to_within_their_band():
    counts = np.random.default_rng(0).poisson(np.exp(1 + GROUPS / 2))

    def model():
        effects = sample("sd", dist.HalfNormal(2)) * sample("z", dist.MultivariateNormal(0, scale_tril=np.eye(12)))
        sample("y", dist.Poisson(jnp.exp(sample("mean", dist.Normal(0, 3)) + effects)), obs=counts)

    truth = rs.fit("y ~ (1 | g)", {"y": counts, "g": range(12)}, family="poisson").infer("sd_g").likelihood()
    curve = rs.from_numpyro(model, latent="z").infer("sd", draws=1000).likelihood()
    with pytest.raises(rs.InputError):
        curve(-1.0)
    values = np.array(list(truth.interval()))
    assert (np.abs(curve(values) - truth(values)) < np.minimum(curve.error(values), 0.03)).all()


def laplace_effects(is_linked):
    """Its fit with them integrated out, and the same in closed form."""

    def model():
        mean, scale = sample("mean", dist.Normal(0, 5)), sample("scale", dist.HalfNormal(2))
        logs = dist.Normal(mean + sample("u", dist.Laplace(0, scale).expand([12])), 1).log_prob(GROUPS)
        numpyro.factor("y", logs.sum() if is_linked else logs)

    def loglik(p, y):
        gap, rate = y - p["mean"], 1 / p["scale"]
        sides = [sign * rate * gap + special.log_ndtr(-sign * gap - rate) for sign in (1, -1)]
        return np.log(rate / 2) + rate**2 / 2 + np.logaddexp(*sides)

    exact = rs.fit_likelihood(loglik, GROUPS, {"mean": 0, "scale": 1}, {"scale": (1e-3, None)})
    return rs.from_numpyro(model, latent="u", factors="likelihood"), exact


def test_a_kink_in_independent_latent_variables_is_integrated_exactly():
    fit, exact = laplace_effects(is_linked=False)
    assert fit.loglik == pytest.approx(exact.loglik, abs=1e-6)
    limits = fit.infer("mean", draws=3200).interval()
    assert list(limits) == pytest.approx(list(exact.infer("mean").interval()), abs=1e-3)


def test_linked_kinks_are_sampled_and_nothing_is_extrapolated():
    fit, exact = laplace_effects(is_linked=True)
    mean, truth = pickle.loads(pickle.dumps(fit)).infer("mean"), exact.infer("mean")
    assert "MCMC" in fit.notes[0]
    values = np.array(list(mean.interval()))
    assert truth.likelihood()(values) == pytest.approx(-1.92, abs=0.06)
    assert (mean.likelihood().error(values) < 0.1).all()
    own = truth.posterior({"mean": stats.norm(0, 5), "scale": stats.halfnorm(0, 2)})
    assert own.cdf(mean.posterior(fit.prior).ppf([0.025, 0.975])) == pytest.approx([0.025, 0.975], abs=0.005)
    with pytest.raises(rs.NotAvailableError, match="too far from the draws"):
        mean.posterior(fit.prior.replace(mean=dist.Normal(30, 0.5)))
    for request in (lambda: mean.test(30), lambda: mean.likelihood()(30), lambda: fit.test(["mean - 6"])):
        with pytest.raises(rs.NotAvailableError, match="beyond the draws' support"):
            request()


def test_over_a_thousand_linked_effects_are_a_band_with_a_border():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(1001, 1)) + rng.normal(size=(1001, 3)) + [-1, 0, 2]

    def model():
        rows = sample("rows", dist.Normal(0, sample("sd", dist.HalfNormal(2))).expand([1001, 1]))
        sample("y", dist.Normal(rows + sample("columns", dist.Normal(0, 2).expand([3])), 1), obs=y)

    fit = rs.from_numpyro(model, latent=["rows", "columns"])
    variances = 1 + 3 * fit.params["sd"] ** 2, 1 + 1001 * 4
    squares = 3 * 1001 * y.mean(1).var(), 3 * 1001 * y.mean(0).var()
    whole = sum(variances) - 1
    deviance = y.size * (np.log(2 * np.pi) + y.var() + y.mean() ** 2 / whole) + np.log(whole) - sum(squares)
    deviance += np.log(variances) @ [1000, 2] + np.divide(squares, variances).sum()
    assert fit.loglik == pytest.approx(-deviance / 2, abs=1e-3)
    assert variances[0] == pytest.approx(squares[0] / 1000, rel=1e-3)


def test_a_latent_variable_with_two_modes_has_both_counted():
    squares = 2 + GROUPS**2

    def model():
        sample(
            "y",
            dist.Normal(sample("z", dist.Normal(sample("mean", dist.Normal(1, 1)), 2).expand([12])) ** 2, 0.3),
            obs=squares,
        )

    fit, z = rs.from_numpyro(model, latent="z"), np.linspace(-8, 8, 16_001)[:, None]
    masses = (stats.norm.pdf(z, fit.params["mean"], 2) * stats.norm.pdf(squares, z**2, 0.3)).sum(0) / 1000
    assert fit.loglik == pytest.approx(np.log(masses).sum(), abs=1e-5)
