"""Every family and link through the same checks, and the numbers of SciPy and R."""

import functools
import itertools
import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import rootstar as rs
from rootstar.curve.point import Point
from rootstar.methods.default import auto
from rootstar.models.families import FAMILIES, family_class
from rootstar.models.families.series import log_rising
from rootstar.numerics import differences, quietly
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile

ROWS = 24
X = np.linspace(-1, 1, ROWS)
LIFETIMES = ("weibull", "lognormal", "loglogistic", "exponential")
INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": np.reciprocal,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}


class Huber(stats.rv_continuous):
    @staticmethod
    def kernel(z):
        return np.exp(-special.huber(1.345, z))

    def _pdf(self, z):
        return self.kernel(z) / integrate.quad(self.kernel, -np.inf, np.inf)[0]

    def _rvs(self, size, random_state):
        return random_state.standard_t(5, size)


# From the mean or location, and the family's other parameters.
DISTRIBUTIONS = {
    "normal": stats.norm,
    "binomial": lambda mean: stats.binom(15, mean),
    "poisson": stats.poisson,
    "gamma": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    "inverse_gaussian": lambda mean, shape: stats.invgauss(mean / shape, scale=shape),
    "negative_binomial": lambda mean, alpha: stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)),
    "beta": lambda mean, precision: stats.beta(mean * precision, (1 - mean) * precision),
    "beta_binomial": lambda mean, precision: stats.betabinom(15, mean * precision, (1 - mean) * precision),
    "student_t": lambda location, sigma: stats.t(4, location, sigma),
    "cauchy": stats.cauchy,
    "logistic_errors": stats.logistic,
    "gumbel": stats.gumbel_r,
    "huber": Huber(),
    "gev": lambda location, sigma, xi: stats.genextreme(-xi, location, sigma),
    "generalised_pareto": lambda sigma, xi: stats.genpareto(xi, scale=sigma),
    "weibull": lambda location, sigma: stats.weibull_min(1 / sigma, scale=np.exp(location)),
    "lognormal": lambda location, sigma: stats.lognorm(sigma, scale=np.exp(location)),
    "loglogistic": lambda location, sigma: stats.fisk(1 / sigma, scale=np.exp(location)),
    "exponential": lambda location: stats.expon(scale=np.exp(location)),
}
OTHERS = {"sigma": 0.5, "shape": 20, "alpha": 0.4, "precision": 5, "xi": 0.2}
OPTIONS = {"binomial": {"trials": 15}, "beta_binomial": {"trials": 15}, "student_t": {"df": 4}}
CASES = [(name, link, "") for name in FAMILIES for link in family_class(name).links]
CASES += [(name, "identity", form) for name in LIFETIMES for form in ("right", "interval", "mixed")]
CASES += [(name, next(iter(family_class(name).links)), "nonlinear") for name in FAMILIES]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(filter(None, case)))


@pytest.fixture(autouse=True)
def engine_is_quiet():
    with quietly():
        yield


@functools.cache
def sample(name, form):
    """The response, and for censored lifetimes the upper ends."""
    mean = 0.45 + 0.15 * X if "bet" in name or name == "binomial" else 6 + 2 * X
    truth = DISTRIBUTIONS[name](
        mean / 4 if name in LIFETIMES else mean, *map(OTHERS.get, family_class(name).parameters)
    )
    y = truth.rvs(ROWS, random_state=np.random.default_rng(3))
    if form == "right":
        return np.minimum(y, 6), np.where(y < 6, y, np.inf)
    if form == "interval":
        visits = np.array([0, 2, 4, 7, np.inf])
        return visits[np.searchsorted(visits, y) - 1], visits[np.searchsorted(visits, y)]
    if form == "mixed":
        return np.where(y < 2.5, 0, np.minimum(y, 7)), np.where(y < 7, np.maximum(y, 2.5), np.inf)
    return y, None


@functools.cache
def fitted(case, stretch=1.0, shift=0.0):
    name, link, form = case
    y, upper = sample(name, form)
    options, formula = {**OPTIONS.get(name, {}), "upper": upper}, "y ~ x"
    if form == "nonlinear":
        formula = f"y ~ Intercept + (exp(b) - 1) * (x - {shift}) / {stretch}"
        options["start"] = {"Intercept": 0.5, "b": 0.1}
    return rs.fit(formula, {"y": y, "x": X * stretch + shift}, family=name, link=link, **options)


def distribution(case, x):
    fit = fitted(case)
    intercept, slope, *others = fit.params.values()
    intercept = np.log(intercept) if fit.names[0] == "sigma" else intercept
    slope = np.expm1(slope) if case[2] == "nonlinear" else slope
    return DISTRIBUTIONS[case[0]](INVERSE_LINKS[case[1]](intercept + slope * x), *others)


def nearby(fit):
    return fit.estimate.best.theta + 0.2 * np.sqrt(fit.estimate.covariance[0].diagonal())


def slopes(function, theta):
    def stacked(points):
        return function(points[:, 0])[:, None]

    return differences.jacobian(stacked, theta, np.full(theta.shape[1], 1e-5))[1]


@every_case
def test_loglik_is_scipys(case):
    (y, upper), law = sample(case[0], case[2]), distribution(case, X)
    logs = law.logpmf(y) if fitted(case).model.is_discrete else law.logpdf(y)
    if upper is not None:
        logs = np.where(y == upper, logs, np.log(law.cdf(upper) - law.cdf(y)))
    assert fitted(case).loglik == pytest.approx(logs.sum(), abs=1e-5)


@every_case
def test_derivatives_and_phis_jacobian(case):
    fit = fitted(case)
    model, theta = fit.model, nearby(fit)
    _, score, information = model.derivatives(theta)
    # Huber's tails are given a trace of curvature.
    tolerance = 1e-3 if (not model.numerics.is_smooth) else 1e-5
    close = functools.partial(pytest.approx, rel=tolerance, abs=tolerance)
    assert score == close(slopes(model.loglik, theta))
    assert information == close(-slopes(lambda points: model.derivatives(points)[1], theta))
    phi = model.tangent.canonical(fit.estimate.best.theta)
    assert phi(theta)[1] == close(slopes(lambda points: phi(points)[0], theta))


@every_case
def test_simulator_density_and_expected_information_agree(case):
    """The score has mean 0 only under the density's own distribution, and then its variance is the information."""
    model, theta, size = fitted(case).model, fitted(case).estimate.best.theta, 4000
    _, scores, _ = model.sampling.simulate(theta[0], size, np.random.default_rng(0)).derivatives(
        np.tile(theta, (size, 1))
    )
    white = scores @ np.linalg.inv(np.linalg.cholesky(model.sampling.expected_information(theta)[0])).T
    assert white.mean(0) == pytest.approx(0, abs=4 / size**0.5)
    assert np.cov(white.T) == pytest.approx(np.eye(theta.shape[1]), abs=0.12)


@every_case
def test_batched_equals_single(case):
    fit = fitted(case)
    interest, theta = fit.infer(fit.names[1]).interest, fit.estimate.best.theta
    batch = fit.model.sampling.simulate(theta[0], 3, np.random.default_rng(1))

    def scores(model, count):
        return auto(Point(Profile(estimate(model), interest), np.repeat(interest.position(theta), count))).values

    singles = [scores(batch.take(np.array([row])), 1)[0] for row in range(3)]
    assert scores(batch, 3) == pytest.approx(singles, abs=1e-3)


@every_case
def test_units_of_a_column_do_not_matter(case):
    plain, wild = fitted(case), pickle.loads(pickle.dumps(fitted(case, 1e-6, 0.03)))
    limits, others = (fit.infer(fit.names[1]).interval() for fit in (plain, wild))
    factor = 1 if case[2] == "nonlinear" else 1e-6
    assert [others.lower * factor, others.upper * factor] == pytest.approx([limits.lower, limits.upper], abs=1e-4)


@pytest.mark.parametrize("name", ["student_t", "cauchy", "logistic_errors", "gumbel", "huber", "gev", *LIFETIMES])
def test_quantiles_are_scipys(name):
    case = name, "identity", ""
    for probability in (0.02, 0.6):
        quantile = fitted(case).infer(rs.quantile_at(probability, {"x": 0.3})).estimate
        assert distribution(case, 0.3).cdf(quantile) == pytest.approx(probability, abs=1e-6)


@pytest.mark.parametrize("name", ["logistic_errors", "gumbel", "gev", *LIFETIMES])
def test_survival_probabilities_and_means_are_scipys(name):
    fit, law = fitted((name, "identity", "")), distribution((name, "identity", ""), 0.3)
    assert fit.infer(rs.survival_at(7, {"x": 0.3})).estimate == pytest.approx(law.sf(7))
    if name != "gev":
        assert fit.infer(rs.mean_at({"x": 0.3})).estimate == pytest.approx(law.mean())


@every_case
def test_cdf_is_scipys(case):
    fit, law = fitted(case), distribution(case, 0.3)
    y = np.array([-np.inf, -1, *law.ppf([0.1, 0.5, 0.9]), law.ppf(0.4) + 0.01, np.inf])
    values = {**fit.params, "trials": 15}
    found = fit.model.prediction.cdf(lambda key: fit.design.predictor_at({"x": 0.3}), values, y)
    assert found == pytest.approx(law.cdf(y), abs=1e-6)


@pytest.mark.parametrize("step", [0, 1e-12, 1e-5, 0.0999, 0.1001, 30])
def test_rising_sum_keeps_its_digits(step):
    before = np.arange(50_000.0)
    share = before / (1 + step * before)
    exact = [np.log1p(step * before).sum(), share.sum(), -(share**2).sum()]
    assert np.ravel([*log_rising(np.array([50_000.0]), np.array([step]))]) == pytest.approx(exact, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("mean", "alpha"), [(0.2, 3), (40, 0.01), (40, 2), (3e3, 1e-4), (3e3, 0.05), (3e3, 4)])
def test_expected_information_of_large_counts(mean, alpha):
    family, y = family_class("negative_binomial").of(), np.arange(400_000.0)[None]
    predictors = [np.log([[mean]]), np.array([[alpha]])]
    *_, second = family.terms((y,), predictors)
    exact = np.vecdot(np.array(second), DISTRIBUTIONS["negative_binomial"](mean, alpha).pmf(y)).diagonal()[0]
    assert np.array(family.expected((y[:, :1],), predictors)).diagonal().ravel() == pytest.approx(exact, rel=2e-3)


@pytest.mark.parametrize(("mean", "precision"), [(0.5, 0.8), (0.5, 60), (0.03, 10), (0.98, 300), (0.4, 1e6)])
def test_expected_information_of_many_trials(mean, precision):
    family, response = family_class("beta_binomial").of(), (np.arange(2001.0)[None], np.array([[2000.0]]))
    predictors = [special.logit([[mean]]), np.array([[1 / precision]])]
    *_, second = family.terms(response, predictors)
    probabilities = stats.betabinom(2000, mean * precision, (1 - mean) * precision).pmf(response[0])
    exact = np.vecdot(np.array(second), probabilities).diagonal()[0]
    assert np.array(family.expected(response, predictors)).diagonal().ravel() == pytest.approx(exact, rel=5e-3)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_outcomes_reproduce_any_expectation(link):
    fit = rs.fit("y ~ x", {"y": [0, 1, 2, 2], "x": [1, 2, 2, 3]}, family="binomial", link=link, trials=3)
    theta = fit.estimate.best.theta
    outcomes, probabilities = fit.model.sampling.outcomes(theta[0], 1000)
    every = np.array(list(itertools.product(range(4), repeat=4)), dtype=float)
    chances = stats.binom(3, INVERSE_LINKS[link](fit.model.predictors(theta)[0])).pmf(every).prod(1)

    def statistic(model, count):
        return np.cos(model.derivatives(np.tile(theta, (count, 1)))[1][:, 1])

    exact = chances @ statistic(fit.model.with_response((every, fit.model.response[1])), len(every))
    assert probabilities @ statistic(outcomes, len(probabilities)) == pytest.approx(exact)
    assert len(probabilities) == (len({(sum(y), y @ [1, 2, 2, 3]) for y in every}) if link == "logit" else 4 * 7 * 4)
    assert fit.model.sampling.outcomes(theta[0], 20) is None


def test_negative_binomial_is_that_of_glm_nb():
    """R's MASS::glm.nb(incidence ~ factor(period) + offset(log(size)))."""
    fit = rs.fit("incidence ~ C(period)", rs.datasets.cbpp(), family="negative_binomial", offset="log(size)")
    expected = [-1.517072, -1.014736, -1.031641, -1.601774, 0.4876103, -87.43932]
    assert [*fit.params.values(), fit.loglik] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "plain", "options", "edge"),
    [("negative_binomial", "poisson", {}, 0), ("beta_binomial", "binomial", {"trials": 12}, np.inf)],
)
def test_no_overdispersion(name, plain, options, edge):
    data = {"y": [3, 3, 4, 3, 2, 4, 6, 7, 7, 6, 8, 6], "x": [0] * 6 + [1] * 6}
    fit, simple = (rs.fit("y ~ x", data, family=family, **options) for family in (name, plain))
    assert fit.loglik == pytest.approx(simple.loglik)
    assert np.array(fit.infer("x").interval().pieces) == pytest.approx(
        np.array(simple.infer("x").interval().pieces), abs=0.05
    )
    (limits,) = fit.infer(fit.names[-1]).interval().pieces
    assert fit.params[fit.names[-1]] == edge
    assert [end == edge or 0 < end < np.inf for end in limits] == [True, True] and edge in limits


def test_phi_from_many_rows_is_close_to_the_summed_one(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"y": rng.negative_binomial(1, 0.2, 600), "g": np.arange(600) < 3}

    def correction():
        rare = rs.fit("y ~ g", data, family="negative_binomial")
        return [rare.infer(name).adjustments([1.2]).eval("rstar - r")[0] for name in rare.names[1:]]

    quick = correction()
    monkeypatch.setattr("rootstar.models.families.overdispersed._MANY_ROWS", 1000)
    assert quick == pytest.approx(correction(), abs=0.02)


@pytest.mark.parametrize("options", [{"family": "cauchy"}, {"family": "student_t", "df": 4}])
def test_the_size_of_a_gross_outlier_does_not_matter(options):
    y = sample("normal", "")[0]
    fits = [rs.fit("y ~ x", {"y": [size, *y[1:]], "x": X}, **options) for size in (1e4, 1e10)]
    assert fits[1].params == pytest.approx(fits[0].params, abs=1e-3)


def test_both_modes_of_a_cross_are_found():
    slope = rs.fit("y ~ x", {"y": X * np.tile([1, -1], ROWS // 2) + np.sin(40 * X) / 50, "x": X}, family="cauchy")
    assert np.mean(slope.infer("x").interval(method="profile").pieces, axis=1) == pytest.approx([-1, 1], abs=0.15)
    assert list(slope.infer("x").interval(0.999)) == pytest.approx([-1, 1], abs=0.8)


def test_return_level_is_smooth_where_the_shape_is_zero():
    fit = fitted(("gev", "identity", ""))
    level = fit.infer(rs.quantile_at(0.99, {"x": 0})).interest
    theta = np.array([fit.model.parameters.theta({"xi": xi}, fit.estimate.best.theta[0]) for xi in (-1e-7, 0, 1e-7)])
    assert level.value_at(level.position(theta))[1] == pytest.approx(
        stats.gumbel_r.ppf(0.99, fit.params["Intercept"], fit.params["sigma"])
    )
    for values in (
        level.top(theta, 2)[2],
        fit.model.derivatives(theta)[2],
        fit.model.sampling.expected_information(theta),
    ):
        assert values[1] == pytest.approx((values[0] + values[2]) / 2)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 1, 1, 1, 2, 5], {"family": "cauchy"}, "4 of the 6 rows"),
        ([1, 2, 4], {"family": "student_t"}, "df=4"),
        ([1, 2, 4], {"family": "huber", "tuning": -1}, "above 0"),
        ([0.2, 1, 0.4], {"family": "beta"}, "row 2 has 1"),
        ([0, 1, 1], {"family": "beta_binomial"}, "both successes and failures"),
        ([0, 0, 0], {"family": "negative_binomial"}, "poisson"),
    ],
)
def test_refusals_name_the_cause(y, options, message):
    with pytest.raises(rs.RootstarError, match=message):
        rs.fit("y ~ 1", {"y": y}, **options)


@pytest.mark.parametrize("xi", [-0.2, 0, 0.5])
def test_the_mean_of_extremes(xi):
    fit = rs.fit("y ~ 1", {"y": stats.genextreme(-xi).ppf((np.arange(40) + 0.5) / 40)}, family="gev")
    location, sigma, shape = fit.params.values()
    assert fit.infer(rs.mean_at()).estimate == pytest.approx(stats.genextreme(-shape, location, sigma).mean())


def test_extremes_with_no_mean():
    fit = rs.fit("y ~ 1", {"y": stats.genextreme(-1.3).ppf((np.arange(40) + 0.5) / 40)}, family="gev")
    with pytest.raises(rs.NotAvailableError, match="mean is infinite"):
        fit.infer(rs.mean_at())


@pytest.mark.parametrize("df", [1, 4])
def test_survival_with_heavy_tails_mirrors_the_quantile(df):
    fit = rs.fit("y ~ 1", {"y": stats.t(df).ppf((np.arange(15) + 0.5) / 15)}, family="student_t", df=df)
    chance = fit.infer(rs.survival_at(1.5))
    assert chance.estimate == pytest.approx(stats.t(df, *fit.params.values()).sf(1.5))
    assert fit.infer(rs.quantile_at(1 - chance.interval().upper)).interval().upper == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("y", [[-0.8, -35.6, 1.0, 4.8], [0.6, 8.3, 37.7, 0.5], [1.1, 1.7, -0.9, -0.1]])
def test_a_flat_huber_likelihood_has_symmetric_limits(y):
    fit = rs.fit("y ~ g", {"y": y, "g": list("aabb")}, family="huber", tuning=0.3)
    for method in ("profile", "auto"):
        lower, upper = fit.infer("g[T.b]").interval(method=method)
        assert (lower + upper) / 2 == pytest.approx(np.mean(y[2:]) - np.mean(y[:2]), abs=0.03 * (upper - lower))


def test_allowing_for_overdispersion_does_not_shorten_a_limit_under_separation():
    data, formula = {"k": [4, 3, 0, 0], "g": list("aabb"), "t": [10, 20, 25, 35]}, "k ~ g + offset(log(t))"
    plain, wide = (rs.fit(formula, data, f).infer("exp(g[T.b])").interval() for f in ("poisson", "negative_binomial"))
    assert plain.upper == pytest.approx((0.05 ** (-1 / 7) - 1) / 2, rel=1e-4)
    assert wide.upper >= plain.upper


def test_an_inverse_gaussian_profile_levels_off_without_overflow():
    y, x = [1.428, 0.726, 0.472, 0.072, 1.376, 0.078, 1.103, 0.069], [2.2, 0.8, 0.1, 1.2, 0.4, 0.5, 1.8, 1.8]
    effect = rs.fit("y ~ x + g", {"y": y, "x": x, "g": [0, 1] * 4}, family="inverse_gaussian").infer("g")
    near, far = (effect.test(value, method="profile").statistic for value in (50, 1000))
    assert far == pytest.approx(near, abs=1e-3)
