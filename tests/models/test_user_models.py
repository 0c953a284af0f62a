"""Models written by the user, against exact answers and the built-in families."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import rootstar as rs
from rootstar.numerics.batching import batch

POSITIVE = (0, None)
DOSE = np.linspace(-1, 1, 10)
DEAD = np.array([1, 0, 2, 1, 3, 2, 4, 3, 5, 4])
COUNTS = np.array([1, 0, 3, 2, 2, 4, 3, 7, 5, 9])
TIMES = np.array([0.02, 0.31, 1.7, 0.004, 0.9, 2.6, 0.11, 0.55])
ERRORS = np.array([0.4, -1.1, 0.2, 1.5, -0.6, -0.3, 0.9, -1.7, 0.1, 0.7])


def limits(fit, interest, method="auto"):
    interval = fit.infer(interest).interval(method=method)
    return [interval.lower, interval.upper]


def gamma_limits():
    return limits(rs.fit("y ~ 1", {"y": TIMES}, family="gamma"), "shape")


def poisson_limits():
    return limits(rs.fit("y ~ x", {"y": COUNTS, "x": DOSE}, family="poisson"), "x", "rstar")


def probit_limits():
    data = {"y": DEAD, "x": DOSE, "n": [5] * 10}
    return limits(rs.fit("y ~ x", data, family="binomial", link="probit", trials="n"), "x")


def rate(p, x=DOSE):
    return np.exp(p["a"] + p["b"] * x)


def fit_gamma(build):
    return rs.fit_distribution(build, TIMES, {"k": 1, "m": 1}, {"k": POSITIVE, "m": POSITIVE})


MATRIX = np.random.default_rng(0).normal(size=(10, 3))
GROUP = np.arange(10) % 3


def in_place(p):
    total = MATRIX @ p["b"]
    total += p["s"] * DOSE
    return total


@pytest.mark.parametrize(
    ("function", "is_batched"),
    [
        (lambda p: MATRIX @ p["b"] + p["s"] * DOSE, True),
        (lambda p: stats.norm(p["b"][GROUP] + p["b"][0] * DOSE, p["s"]).logpdf(ERRORS), True),
        (lambda p: np.log(p["s"]) + stats.norm.logpdf(ERRORS, p["b"][1]), True),
        (lambda p: (p["b"] ** 2).sum() + p["b"] @ p["b"] - p["b"].mean(), True),
        (lambda p: np.concatenate([[0], np.cumsum(p["b"])])[GROUP + 1], True),
        (lambda p: np.where(DOSE > 0, p["s"], np.dot(MATRIX, p["b"])) * pd.Series(ERRORS), True),
        (lambda p: MATRIX.dot(p["b"]) / p["s"], True),
        (lambda p: -np.inf if p["s"] <= 0 else -np.log(p["s"]), True),
        (in_place, True),
        (lambda p: math.log(p["s"]) * DOSE, False),
        (lambda p: np.asarray(p["s"]) * DOSE - np.asarray(p["b"]).mean(), False),
    ],
)
def test_a_batch_equals_a_loop(function, is_batched):
    rng = np.random.default_rng(1)
    batched = batch(function, {"b": rng.normal(size=(4, 3)), "s": rng.uniform(1, 2, 4)})
    assert (batched.layout is not None) == is_batched
    for count in (1, 3, 10):
        b, s = rng.normal(size=(count, 3)), rng.uniform(1, 2, count)
        expected = np.array([function({"b": b[row], "s": s[row]}) for row in range(count)])
        assert pickle.loads(pickle.dumps(batched))({"b": b, "s": s}) == pytest.approx(expected)


def test_a_batch_that_straddles_a_branch():
    batched = batch(lambda p: -np.inf if p["s"] <= 0 else -np.log(p["s"]), {"s": np.array([1.0, 2, 3])})
    assert batched({"s": np.array([-1.0, 1])}).tolist() == [-np.inf, 0]


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_a_start_far_from_unscaled_data(unit):
    x = 1000 + 5 * DOSE
    y = unit * (1e6 + 300 * x + 50 * ERRORS)
    build = lambda p: stats.Normal(mu=p["a"] + p["b"] * x, sigma=p["s"])  # noqa: E731
    fit = rs.fit_distribution(build, y, {"a": 0, "b": 0, "s": 1}, {"s": POSITIVE})
    built_in = rs.fit("y ~ x", {"x": x, "y": y})
    assert limits(fit, "b") == pytest.approx(limits(built_in, "x", "rstar"), rel=1e-6, abs=0)
    assert fit.loglik == pytest.approx(built_in.loglik)


def test_frozen_and_new_style_distributions_match_the_family():
    new_gamma = stats.make_distribution(stats.gamma)
    for build in (lambda p: stats.gamma(p["k"], scale=p["m"] / p["k"]), lambda p: new_gamma(a=p["k"]) * p["m"]):
        assert limits(fit_gamma(build), "k") == pytest.approx(gamma_limits(), rel=1e-6)


def test_the_cdf_is_the_pivot():
    """For a Student t sample, no version of r* but Fraser, Reid and Wu's agrees with the family."""
    fit = rs.fit_distribution(lambda p: stats.t(3, p["m"], p["s"]), ERRORS, {"m": 0, "s": 1}, {"s": POSITIVE})
    family = rs.fit("y ~ 1", {"y": ERRORS}, family="student_t", df=3)
    assert limits(fit, "m", "rstar") == pytest.approx(limits(family, "Intercept", "rstar"), abs=1e-6)


def test_skovgaard_by_summation_and_by_simulation():
    chance = lambda p: special.ndtr(p["a"] + p["b"] * DOSE)  # noqa: E731
    summed = rs.fit_distribution(lambda p: stats.binom(5, chance(p)), DEAD, {"a": 0, "b": 0})
    assert limits(summed, "b") == pytest.approx(probit_limits(), abs=1e-6)
    loglik = lambda p, y: stats.binom.logpmf(y, 5, chance(p))  # noqa: E731
    simulated = rs.fit_likelihood(loglik, DEAD, {"a": 0, "b": 0}, simulate=lambda p, rng: rng.binomial(5, chance(p)))
    assert limits(simulated, "b") == pytest.approx(probit_limits(), abs=2e-3)
    assert "Skovgaard" in str(simulated)


def test_severini_is_named_and_needs_enough_units():
    loglik = lambda p, y: y * np.log(rate(p, DOSE[: len(y)])) - rate(p, DOSE[: len(y)])  # noqa: E731
    fit = rs.fit_likelihood(loglik, COUNTS, {"a": 0, "b": 0})
    assert limits(fit, "b") == pytest.approx(poisson_limits(), abs=0.03)
    assert "Severini" in str(fit)
    few = rs.fit_likelihood(loglik, COUNTS[:5], {"a": 0, "b": 0}).infer("b")
    assert few.interval(method="profile").lower < few.estimate
    with pytest.raises(rs.NotAvailableError, match="enough independent units"):
        few.interval(method="rstar")
    assert few.interval().pieces == few.interval(method="profile").pieces
    assert "no correction" in few.interval().notes[0]


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda y: (y, DOSE), lambda data: data),
        (lambda y: {"y": y.tolist(), "x": DOSE}, lambda data: (data["y"], data["x"])),
        (lambda y: pd.DataFrame({"y": y, "x": DOSE}), lambda data: (data.y, data["x"])),
    ],
)
def test_data_in_any_container(pack, unpack):
    def loglik(p, data):
        y, x = unpack(data)
        return y * np.log(rate(p, x)) - rate(p, x)

    fit = rs.fit_likelihood(loglik, pack(COUNTS), {"a": 0, "b": 0}, simulate=lambda p, rng: pack(rng.poisson(rate(p))))
    assert limits(pickle.loads(pickle.dumps(fit)), "b", "rstar") == pytest.approx(poisson_limits(), abs=1e-6)


def test_many_group_means_are_differenced_together():
    pair = np.arange(40).repeat(2)
    y = np.random.default_rng(2).normal(pair, 2)
    build = lambda p: stats.norm(p["mu"][pair], p["s"])  # noqa: E731
    fit = rs.fit_distribution(build, y, {"s": 1, "mu": np.zeros(40)}, {"s": POSITIVE})
    assert fit.model.calculus.points < 30
    within = (np.diff(y)[::2] ** 2).sum() / 2
    assert limits(fit, "s") == pytest.approx(np.sqrt(within / stats.chi2(40).ppf([0.975, 0.025])), rel=5e-3)


def test_a_pattern_that_changes_with_the_data_is_not_trusted():
    def simulate(p, rng):
        group = rng.permutation(np.arange(36) % 12)
        return rng.normal(p["mu"][group]), group

    start = {"mu": np.zeros(12)}
    loglik = lambda p, data: -((data[0] - p["mu"][data[1]]) ** 2) / 2  # noqa: E731
    rng = np.random.default_rng(0)
    model = rs.fit_likelihood(loglik, simulate(start, rng), start, simulate=simulate).model
    other = model.sampling.simulate(model.centre, 1, rng)
    y, group = other.data.one(0)
    score = np.bincount(group, y - model.parameters.natural(model.centre)[group]) @ model.parameters.basis
    assert model.calculus.colouring is not None
    assert other.derivatives(other.start())[1][0] == pytest.approx(score)


@pytest.mark.parametrize("count", [1, 3])
def test_a_signal_estimated_on_its_bound(count):
    def build(p):
        assert np.all(np.asarray(p["s"]) >= 0)
        return stats.poisson(p["s"] + 3)

    fit = rs.fit_distribution(build, [count], {"s": 1}, {"s": POSITIVE})
    upper = optimize.brentq(lambda s: s - count * np.log1p(s / 3) - 1.92073, 0.1, 20)
    assert fit.params["s"] == pytest.approx(0, abs=1e-6)
    assert limits(fit, "s", "profile") == pytest.approx([0, upper], abs=1e-4)


def test_a_standard_deviation_at_zero_can_come_back():
    y, variances = 0.6 * ERRORS, np.linspace(0.5, 2, 10)
    build = lambda p: stats.norm(p["mu"], np.sqrt(variances + p["tau"] ** 2))  # noqa: E731
    fit = rs.fit_distribution(build, y, {"mu": 0, "tau": 1}, {"tau": POSITIVE})
    assert fit.params["tau"] == 0
    best = optimize.minimize_scalar(lambda tau: -build({"mu": 2, "tau": tau}).logpdf(y).sum(), bounds=(0, 9))
    assert fit.infer("mu").likelihood()(2) == pytest.approx(-best.fun - fit.loglik, abs=1e-6)


def test_no_events_give_the_mid_p_limit():
    fit = rs.fit_distribution(lambda p: stats.poisson(p["rate"]), [0, 0, 0], {"rate": 1}, {"rate": POSITIVE})
    assert limits(fit, "rate") == pytest.approx([0, -np.log(0.05) / 3], abs=1e-5)


@pytest.mark.parametrize("y", [[0] * 10, [0, 1] * 5])
def test_a_simulator_whose_draws_are_all_equally_likely(y):
    loglik = lambda p, y: stats.bernoulli.logpmf(y, p["p"])  # noqa: E731
    fit = rs.fit_likelihood(loglik, y, {"p": 0.5}, {"p": (0, 1)}, lambda p, rng: rng.binomial(1, p["p"], 10))
    family = rs.fit("y ~ 1", {"y": y}, family="binomial")
    assert limits(fit, "p") == pytest.approx(limits(family, "expit(Intercept)"), abs=0.01 if any(y) else 1e-4)


def test_a_zero_cell_matches_the_family():
    x = np.array([0, 1])
    fit = rs.fit_distribution(lambda p: stats.binom(10, special.expit(p["a"] + p["b"] * x)), [4, 0], {"a": 0, "b": 0})
    family = rs.fit("y ~ x", {"y": [4, 0], "x": x, "n": [10, 10]}, family="binomial", trials="n")
    assert limits(fit, "b") == pytest.approx(limits(family, "x"), abs=0.02)


def test_the_highest_mode_is_found():
    y = np.array([-20.0, -19.5, 9, 10, 10.4])
    grid = np.linspace(-25, 15, 40001)
    fit = rs.fit_distribution(lambda p: stats.cauchy(p["mu"]), y, {"mu": -20})
    assert fit.params["mu"] == pytest.approx(grid[stats.cauchy(grid[:, None]).logpdf(y).sum(1).argmax()], abs=1e-3)


def test_expected_information():
    fit = fit_gamma(lambda p: stats.gamma(p["k"], scale=p["m"] / p["k"]))
    parameters = fit.model.parameters
    theta = parameters.theta({"k": 2, "m": 3}, np.zeros(2))
    per_logarithm = 8 * np.diag([4 * special.polygamma(1, 2) - 2, 2])
    expected = parameters.basis.T @ per_logarithm @ parameters.basis
    assert fit.model.sampling.expected_information(theta[None])[0] == pytest.approx(expected, abs=1e-4)


def test_jeffreys_prior_from_a_simulator():
    """For an exponential mean the prior is 1 / m, and the posterior is inverse gamma."""
    loglik = lambda p, y: -np.log(p["m"]) - y / p["m"]  # noqa: E731
    fit = rs.fit_likelihood(loglik, TIMES, {"m": 1}, {"m": POSITIVE}, lambda p, rng: rng.exponential(p["m"], 8))
    exact = stats.invgamma(8, scale=TIMES.sum()).ppf([0.025, 0.975])
    assert fit.infer("m").posterior("jeffreys").cdf(exact) == pytest.approx([0.025, 0.975], abs=1e-3)


def test_coverage_of_an_exponential_mean():
    fit = rs.fit_distribution(lambda p: stats.expon(scale=p["m"]), TIMES[:3], {"m": 1}, {"m": POSITIVE})
    table = fit.infer("m").coverage(methods=("auto",), replicates=4000).table
    assert table.loc["auto", ["too_high", "too_low", "unanswered"]].tolist() == pytest.approx(
        [0.025, 0.025, 0], abs=0.008
    )


@pytest.mark.parametrize(
    ("build", "y", "start", "cause"),
    [
        (lambda p: stats.laplace(p["m"], p["s"]), ERRORS, {"m": 0, "s": 1}, "kink"),
        (lambda p: stats.laplace(p["m"], p["s"]), ERRORS[:9], {"m": 0, "s": 1}, "kink"),
        (lambda p: stats.expon(p["m"], p["s"]), ERRORS, {"m": -5, "s": 1}, "support"),
        (lambda p: stats.uniform(0, p["s"]), TIMES, {"s": 5}, "support"),
        (lambda p: stats.norm(p["m"], p["s"]), [2.0, 2.0], {"m": 0, "s": 1}, "unbounded"),
        (lambda p: stats.norm(0, p["s"] - 2), ERRORS, {"s": 1.5}, r"NaN at the start \(s = 1.5\)"),
        (lambda p: stats.norm(DOSE[:, None], p["s"]), ERRORS, {"s": 1}, r"shape \(10, 10\) at s = 1"),
        (lambda p: stats.norm(p["mean"]), ERRORS, {"s": 1}, "keys of p are 's'"),
        (lambda p: p["s"], ERRORS, {"s": 1}, "SciPy distribution"),
        (lambda p: stats.norm(0, p["s"]), [1, None, 2], {"s": 1}, "missing or infinite at position 1"),
        (lambda p: stats.norm(0, p["s"]), ERRORS, {"s": -1}, "outside its bounds"),
        (lambda p: stats.norm(0, p["t"]), ERRORS, {"t": 1}, "Unknown parameter 's'"),
    ],
)
def test_refusals_name_the_cause(build, y, start, cause):
    with pytest.raises(rs.RootstarError, match=cause):
        rs.fit_distribution(build, y, start, {"s": POSITIVE})


def test_a_simulator_of_another_model_is_refused():
    loglik = lambda p, y: -np.log(p["m"]) - y / p["m"]  # noqa: E731
    with pytest.raises(rs.InputError, match="different models"):
        rs.fit_likelihood(loglik, 9 * TIMES, {"m": 1}, {"m": POSITIVE}, lambda p, rng: rng.exponential(1 / p["m"], 8))


def test_a_likelihood_that_ignores_p_or_a_simulator_of_the_wrong_size_is_refused():
    with pytest.raises(rs.InputError, match="does not change with p"):
        rs.fit_likelihood(lambda p, y: -(y**2), ERRORS, {"m": 0})
    with pytest.raises(rs.InputError, match="10 values for y, but 1 for a simulated y"):
        rs.fit_likelihood(lambda p, y: -((y - p["m"]) ** 2), ERRORS, {"m": 0}, simulate=lambda p, rng: rng.normal())


def test_jax_is_exact_and_leaves_the_precision_alone():
    jax = pytest.importorskip("jax")
    fit = rs.fit_likelihood(
        lambda p, y: jax.scipy.stats.gamma.logpdf(y, p["k"], scale=p["m"] / p["k"]),
        TIMES,
        {"k": 1, "m": 1},
        {"k": POSITIVE, "m": POSITIVE},
        lambda p, rng: rng.gamma(p["k"], p["m"] / p["k"], 8),
    )
    assert fit.model.function.is_exact
    assert limits(fit, "k") == pytest.approx(gamma_limits(), rel=1e-7)
    assert jax.numpy.ones(1).dtype == np.float32


def test_jax_with_a_matrix_factorisation():
    jax = pytest.importorskip("jax")
    correlation = 0.5 ** np.abs(np.subtract.outer(np.arange(10), np.arange(10)))
    loglik = lambda p, y: jax.scipy.stats.multivariate_normal.logpdf(y, np.zeros(10), p["v"] * correlation)  # noqa: E731
    fit = rs.fit_likelihood(loglik, ERRORS, {"v": 1}, {"v": POSITIVE})
    assert fit.params["v"] == pytest.approx(ERRORS @ np.linalg.solve(correlation, ERRORS) / 10)


def test_a_numpy_likelihood_does_not_import_jax():
    code = "import sys, rootstar as rs; rs.fit_likelihood(lambda p, y: -(y - p['m'])**2, [1, 2.], {'m': 0})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'jax' not in sys.modules"], check=True)


def test_masked_values_are_dropped_with_their_covariates():
    x, counts = np.linspace(-1, 1, 14), np.array([-99, 1, 0, 3, 2, -99, 2, 4, 3, 7, 5, 6, 9, 8])
    masked, seen, start = np.ma.masked_equal(counts, -99), counts >= 0, {"a": 0, "b": 0}
    expected = rs.fit("y ~ x", {"x": x[seen], "y": counts[seen]}, family="poisson").infer("x").interval(method="rstar")

    def law(p):
        return stats.poisson(np.exp(p["a"] + p["b"] * x))

    def loglik(p, y):
        return law(p).logpmf(y)

    simulated = rs.fit_likelihood(loglik, masked, start, simulate=lambda p, rng: law(p).rvs(random_state=rng))
    for fit in (rs.fit_distribution(law, masked, start), simulated):
        assert list(fit.infer("b").interval(method="rstar")) == pytest.approx(list(expected), abs=1e-4)
        assert (fit.nobs, fit.notes[0]) == (12, "Dropped 2 of 14 rows with masked values.")
    with pytest.raises(rs.InputError, match="masked array inside"):
        rs.fit_likelihood(lambda p, y: loglik(p, y["y"]), {"y": masked}, start)
    with pytest.raises(rs.InputError, match="that row alone"):
        rs.fit_likelihood(lambda p, y: stats.norm.logpdf(y, p["a"] + p["b"] * np.roll(y, 1)), masked, start)


def test_a_transformed_distribution():
    y = np.array([0.4, 1.1, 0.2, 1.5, 0.6, 3.3])
    fit = rs.fit_distribution(lambda p: stats.exp(stats.Normal(mu=p["m"], sigma=1)), y, {"m": 0})
    assert list(fit.infer("m").interval()) == pytest.approx(
        stats.norm.interval(0.95, np.log(y).mean(), 6**-0.5), abs=1e-4
    )


def test_repeated_outcomes_are_tallied_without_changing_phi():
    x = np.linspace(-1, 1, 15)
    y = np.array([0, 0, 1, 0, 1, 2, 0, 1, 1, 2, 1, 2, 2, 1, 2])

    def loglik(p, y):
        cuts = np.concatenate([[-np.inf], p["c"], [np.inf]])
        return np.log(special.expit(cuts[y + 1] - p["b"] * x) - special.expit(cuts[y] - p["b"] * x))

    def simulate(p, rng):
        return ((p["b"] * x + rng.logistic(size=15))[:, None] > p["c"]).sum(1)

    start = {"c": [-1, 1], "b": 0}
    tallied = rs.fit_likelihood(loglik, y, start, simulate=simulate)
    # Reversed, no unit depends on its own row, so the same draws are used as they are.
    plain = rs.fit_likelihood(lambda p, y: loglik(p, y[::-1]), y[::-1], start, simulate=lambda *a: simulate(*a)[::-1])
    sizes = [len(fit.model.phi_weights(fit.estimate.best.theta).data) for fit in (tallied, plain)]
    assert sizes == [3, tallied.model.phi_data_sets]
    assert tallied.infer("b").test(0, "rstar").statistic == pytest.approx(plain.infer("b").test(0, "rstar").statistic)
