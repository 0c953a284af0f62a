"""The default posterior against exact answers, and its refusals."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import rootstar as rs

TAILS = np.array([0.025, 0.975])
LOG_SIGMA = rs.priors.log_flat("sigma")
DOSES = {"x": np.arange(1.0, 13), "y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]}
SEPARATED = {"x": np.arange(10) - 4.5, "y": [0] * 5 + [1] * 5}
URINE = "r ~ gravity + ph + osmo + cond + urea + calc"


def check(posterior, limits, points=0.1):
    assert posterior.cdf(limits) == pytest.approx(TAILS, abs=points / 100)


def logistic(data=DOSES):
    return rs.fit("y ~ x", data, family="binomial")


def proportion(successes, link="logit"):
    return rs.fit("y ~ 1", {"y": [successes], "m": [10]}, family="binomial", trials="m", link=link)


def on_a_grid(data, log_prior, interest, intercepts=(-24, 12), slopes=(-2, 4)):
    """The limits of a two-parameter logistic posterior, by the midpoint rule."""
    middles = [np.linspace(*ends, 1201)[1::2] for ends in (intercepts, slopes)]
    a, b = np.meshgrid(*middles)
    logs = log_prior({"Intercept": a, "x": b}) + np.zeros(a.shape)
    for x, y in zip(data["x"], data["y"]):
        logs += y * (a + b * x) - np.logaddexp(0, a + b * x)
    values, cells = np.unique(interest(a, b), return_inverse=True)
    weights = np.bincount(cells.ravel(), np.exp(logs - logs.max()).ravel())
    return np.interp(TAILS, (weights.cumsum() - weights / 2) / weights.sum(), values)


def circle(size, length=5.0):
    y = np.array([length] + [0.0] * (size - 1))
    fit = rs.fit_likelihood(lambda p, y: -((y - p["mu"]) ** 2) / 2, y, start={"mu": y + 0.1})
    return fit.infer(lambda p: (p["mu"] ** 2).sum() ** 0.5)


def bacteria():
    return rs.fit("y ~ trt + C(week) + (1 | ID)", rs.datasets.bacteria(), family="binomial")


def dyestuff():
    return rs.fit("Yield ~ 1 + (1 | Batch)", rs.datasets.dyestuff())


@pytest.mark.parametrize(("rows", "columns"), [(2, 1), (4, 2), (12, 8), (36, 30)])
def test_normal_regression_gives_student_and_chi_square(rows, columns):
    rng = np.random.default_rng(rows)
    X, y = rng.standard_normal((rows, columns)), rng.standard_normal(rows)
    fit, df = rs.fit_arrays(X, y), rows - columns
    (slope, *_), (squares,) = np.linalg.lstsq(X, y)[:2]
    student = stats.t(df, slope, np.sqrt(squares / df * np.linalg.inv(X.T @ X)[0, 0]))
    check(fit.infer("x0").posterior(LOG_SIGMA), student.ppf(TAILS), 0.03)
    check(fit.infer("sigma").posterior(LOG_SIGMA), np.sqrt(squares / stats.chi2(df).isf(TAILS)), 0.03)


@pytest.mark.parametrize(
    ("successes", "link", "prior", "exact"),
    [
        (9, "logit", rs.priors.on_interest(stats.beta(2, 20)), stats.beta(11, 21)),
        (0, "logit", "jeffreys", stats.beta(0.5, 10.5)),
        (0, "identity", "flat", stats.beta(1, 11)),
        (0, "identity", "jeffreys", stats.beta(0.5, 10.5)),
        (3, "probit", "matching", stats.beta(3.5, 7.5)),
    ],
)
def test_a_proportion_behaves_as_its_beta_distribution(successes, link, prior, exact):
    posterior = proportion(successes, link).infer(rs.mean_at({})).posterior(prior)
    values = exact.ppf([0.1, 0.5, 0.9])
    check(posterior, exact.ppf(TAILS))
    assert posterior.pdf(values) == pytest.approx(exact.pdf(values), rel=0.01)
    assert posterior.isf([0.9, 0.5, 0.1]) == pytest.approx(values, rel=0.02)
    assert [posterior.mean(), posterior.std()] == pytest.approx([exact.mean(), exact.std()], rel=0.005)
    assert list(posterior.cdf([-1, 2])) == [0, 1]


PRIORS = {
    "two modes": lambda p: np.logaddexp(4 - (p["x"] + 0.3) ** 2 / 0.02, -((p["x"] - 1) ** 2) / 0.02),
    "two modes in the other": lambda p: np.logaddexp(
        5 - (p["Intercept"] - 2) ** 2 / 0.1, -((p["Intercept"] + 9) ** 2) / 0.1
    ),
    "a kink": lambda p: -3 * np.abs(p["Intercept"]),
    "an edge": lambda p: np.where(p["Intercept"] > -1.2, 0, -np.inf),
    "a conflict": lambda p: -((p["x"] + 0.5) ** 2) / 0.02,
}


@pytest.mark.parametrize("name", PRIORS)
def test_awkward_priors(name):
    exact = on_a_grid(DOSES, PRIORS[name], lambda a, b: b)
    check(logistic().infer("x").posterior(PRIORS[name]), exact, 0.12)


@pytest.mark.parametrize(
    ("interest", "function"),
    [("-Intercept / x", lambda a, b: -a / b), ("1 / x", lambda a, b: 1 / b), ("Intercept * x", lambda a, b: a * b)],
)
def test_ratios_and_curved_interests(interest, function):
    posterior = logistic().infer(interest).posterior()
    check(posterior, on_a_grid(DOSES, lambda p: 0, function), 0.12)
    assert posterior.cdf(posterior.ppf([0.001, 0.3, 0.99])) == pytest.approx([0.001, 0.3, 0.99], abs=1e-6)


def test_a_prior_on_a_ratio_leaves_its_denominator_flat():
    posterior = logistic().infer("-Intercept / x").posterior(rs.priors.on_interest(stats.norm(5, 2)))
    exact = on_a_grid(
        DOSES, lambda p: -((p["Intercept"] / p["x"] + 5) ** 2) / 8 - np.log(abs(p["x"])), lambda a, b: -a / b
    )
    check(posterior, exact)
    assert 5 < posterior.mean() < 7


def test_separation_with_a_prior_on_the_slope():
    exact = on_a_grid(SEPARATED, lambda p: -(p["x"] ** 2) / 12.5, lambda a, b: b, (-15, 15), (-1, 12))
    check(logistic(SEPARATED).infer("x").posterior({"x": stats.norm(0, 2.5)}), exact)


@pytest.mark.parametrize("gap", [0.03, 0.0127])
def test_jeffreys_prior_when_a_narrow_gap_separates(gap):
    x = np.array([-2, -1.3, -gap, gap, 1, 3])
    slopes = np.concatenate([-np.geomspace(30, 1e-2, 100), np.geomspace(1e-2, 100 / gap, 400)])
    stretched, (first, second) = np.linspace(-4, 4, 161), np.triu_indices(6, 1)
    predictors = 2 * np.sinh(stretched)[:, None] + slopes[:, None, None] * x
    weights = special.log_expit(predictors) + special.log_expit(-predictors)
    # The determinant is a sum over pairs of rows, which loses no digits.
    prior = special.logsumexp(weights[..., first] + weights[..., second], -1, (x[first] - x[second]) ** 2) / 2
    masses = (
        np.exp(special.log_expit(predictors * np.sign(x)).sum(-1) + prior) @ np.cosh(stretched) * np.gradient(slopes)
    )
    exact = np.interp(TAILS, (masses.cumsum() - masses / 2) / masses.sum(), slopes)
    check(logistic({"x": x, "y": [0, 0, 0, 1, 1, 1]}).infer("x").posterior("jeffreys"), exact)


def test_a_narrow_range_far_from_the_estimate_is_found():
    limits = logistic().infer("x").posterior({"x": stats.uniform(-3, 1e-4)}).interval()
    assert list(limits) == pytest.approx(-3 + 1e-4 * TAILS, abs=2e-7)


def test_the_circle_has_its_noncentral_chi_square():
    posterior, exact = circle(5).posterior(), stats.ncx2(5, 25)
    check(posterior, np.sqrt(exact.ppf(TAILS)))
    values = np.linspace(3.6, 7.2, 30)
    assert posterior.pdf(values) == pytest.approx(2 * values * exact.pdf(values**2), rel=0.02)


def test_a_prior_with_an_integrable_pole():
    lengths = np.linspace(1e-4, 10, 20_001)
    below = (np.exp(-(lengths**2) / 2) * special.iv(1.5, 3 * lengths) / lengths**1.5).cumsum()
    posterior = circle(5, 3.0).posterior(lambda p: -2 * np.log((p["mu"] ** 2).sum()))
    check(posterior, np.interp(TAILS, below / below[-1], lengths))


@pytest.mark.parametrize("prior", [stats.norm(3, 0.02), stats.uniform(3, 0.3), stats.norm(9, 0.1)])
def test_a_narrow_prior_on_a_curved_interest(prior):
    y = np.array([1, 0.5, 0])
    fit = rs.fit_likelihood(lambda p, y: -((y - p["mu"]) ** 2) / 2, y, start={"mu": y + 0.1})
    values, b = np.linspace(*prior.ppf([1e-9, 1 - 1e-9]), 1001), np.linspace(-6, 6, 301)[:, None]
    weights = prior.pdf(values) * np.exp(-((values - b**2 - 1) ** 2) / 2 - (b - 0.5) ** 2 / 2).sum(0)
    exact = np.interp(TAILS, (weights.cumsum() - weights / 2) / weights.sum(), values)
    check(fit.infer("`mu[0]` + `mu[1]`**2").posterior(rs.priors.on_interest(prior)), exact)


@pytest.mark.parametrize("exposure", [1, 1e4])
def test_no_events_over_a_background_leave_an_exponential(exposure):
    data = {"n": [0], "t": [exposure], "b": [0.3]}
    fit = rs.fit("n ~ s * t + b", data, family="poisson", start={"s": 1 / exposure}, bounds={"s": (0, None)})
    check(fit.infer("s").posterior(), stats.expon(0, 1 / exposure).ppf(TAILS), 0.02)


@pytest.mark.parametrize(("failures", "survivors", "share"), [(4, 8, 0.1), (3, 3, 0.1), (3, 6, 1 - np.exp(-1))])
def test_a_quantile_from_few_failures(failures, survivors, share):
    times = np.log([410, 760, 1030, 1290][:failures] + [1300] * survivors)
    data = {"t": np.exp(times), "failed": [1] * failures + [0] * survivors}
    fit = rs.fit("t ~ 1", data, family="weibull", event="failed")
    posterior = fit.infer(rs.quantile_at(share) if share < 0.5 else "exp(Intercept)").posterior()
    # Given sigma, the cumulative hazard at any time has a gamma distribution.
    sigma = np.geomspace(0.02, 1e6, 4000)
    totals = special.logsumexp(times[:, None] / sigma, 0)
    weights = special.softmax((2 - failures) * np.log(sigma) + times[:failures].sum() / sigma - failures * totals)
    hazards = -np.log(1 - share) * np.exp(np.minimum(totals - np.log(posterior.ppf(TAILS))[:, None] / sigma, 99))
    assert special.gammaincc(failures, hazards) @ weights == pytest.approx(TAILS, abs=0.001)


def test_share_of_variance():
    y = rs.datasets.dyestuff()["Yield"].to_numpy(float).reshape(6, 5)
    within, between = ((y.T - y.mean(1)) ** 2).sum(), 5 * ((y.mean(1) - y.mean()) ** 2).sum()
    ratios = np.linspace(0, 60, 60_001)
    below = ((1 + 5 * ratios**2) ** -2.5 * (within + between / (1 + 5 * ratios**2)) ** -14).cumsum()
    exact = np.interp(TAILS, below / below[-1], ratios) ** 2
    check(dyestuff().infer("sd_Batch**2 / (sd_Batch**2 + sigma**2)").posterior(LOG_SIGMA), exact / (1 + exact))


@pytest.mark.parametrize("fit", [lambda: rs.fit("y ~ 1", {"y": [9.8, 10.4, 11.9, 8.7]}), dyestuff])
def test_the_matching_prior_gives_students_limits(fit):
    mean = fit().infer("Intercept")
    check(mean.posterior("matching"), list(mean.interval()))


def test_urine_and_its_draws():
    posterior = rs.fit(URINE, rs.datasets.urine(), family="binomial").infer("urea").posterior()
    check(posterior, [-0.076254, -0.006217], 0.06)
    assert stats.kstest(posterior.rvs(2_000, rng=1), posterior.cdf).pvalue > 0.01
    assert posterior.error < 0.0004


def test_units_do_not_matter():
    shifted = {"x": 1e6 * DOSES["x"] + 1e9, "y": DOSES["y"]}
    plain, scaled = logistic().infer("x").posterior("jeffreys"), logistic(shifted).infer("x").posterior("jeffreys")
    check(plain, 1e6 * scaled.ppf(TAILS), 0.02)


def test_a_posterior_is_repeatable_and_pickles():
    slope = logistic().infer("x")
    first, second = (slope.posterior(lambda p: -abs(p["Intercept"])) for _ in range(2))
    copy = pickle.loads(pickle.dumps(first))
    assert (str(copy), copy.mean(), copy.cdf(0.2)) == (str(second), second.mean(), second.cdf(0.2))


@pytest.mark.parametrize(
    ("inference", "prior", "where"),
    [
        (lambda: logistic(SEPARATED).infer("x"), "flat", "x rises"),
        (lambda: logistic(SEPARATED).infer("Intercept"), {"Intercept": stats.norm(0, 1)}, "x rises"),
        (lambda: dyestuff().infer("Intercept"), rs.priors.log_flat("sd_Batch"), "sd_Batch goes to 0"),
        (lambda: bacteria().infer("Intercept"), rs.priors.log_flat("sd_ID"), "sd_ID goes to 0"),
        (lambda: rs.fit("y ~ 1", {"y": [1.0, 2.5]}).infer("sigma"), "flat", "diverges as"),
        (lambda: circle(10), rs.priors.gamma_precision("mu", 0, np.inf), "are all 0"),
        (lambda: circle(4), rs.priors.hierarchical("mu", 0, np.inf), "are all equal"),
        (lambda: logistic().infer("x"), lambda p: -np.log(abs(p["x"])), "'x' is 0"),
        (lambda: logistic().infer("x"), lambda p: p["x"] ** 2 / 10, "diverges as"),
    ],
)
def test_an_improper_posterior_is_refused(inference, prior, where):
    with pytest.raises(rs.NotAvailableError, match=f"improper.*{where}"):
        inference().posterior(prior)


@pytest.mark.parametrize("method", ["auto", "rstar"])
def test_mitchells_regression_is_improper(method):
    data = {"x": np.arange(1.0, 9), "y": [3.9, 5.4, 5.7, 7.1, 7.2, 7.3, 8.2, 8.0]}
    fit = rs.fit("y ~ a + b * rho**x", data, start={"a": 8, "b": -6, "rho": 0.7}, bounds={"rho": (0, 1)})
    with pytest.raises(rs.NotAvailableError, match="improper"):
        fit.infer("rho").posterior({"rho": stats.uniform(0, 1)}, method)


@pytest.mark.parametrize(
    "posterior",
    [
        lambda: logistic().infer("-Intercept / x").posterior(),
        lambda: logistic().infer("1 / x").posterior(),
        lambda: rs.fit("y ~ 1", {"y": [1.0, 2.5]}).infer("Intercept").posterior(LOG_SIGMA),
        lambda: proportion(9).infer("exp(Intercept)").posterior(),
    ],
)
def test_a_mean_that_does_not_exist_is_refused(posterior):
    with pytest.raises(rs.NotAvailableError, match="no mean"):
        posterior().mean()


def test_the_mean_of_odds():
    assert proportion(4).infer("exp(Intercept)").posterior().mean() == pytest.approx(4 / 5, rel=1e-3)


def test_the_formula_on_the_circle():
    values = np.array([3.0, 4.5, 7.0])
    root = 5 - values
    flat = circle(10).posterior("flat", "rstar")
    assert flat.sf(values) == pytest.approx(special.ndtr(root + 4.5 * np.log(5 / values) / root), abs=1e-5)
    assert flat.sf(flat.ppf([0.1, 0.5])) == pytest.approx([0.9, 0.5], abs=1e-5)
    assert flat.mean() == pytest.approx(stats.ncx2(10, 25).expect(np.sqrt), abs=0.01)


def test_the_formula_gives_a_set_for_a_ratio():
    data = {"x": np.arange(1.0, 6), "y": [0, 2, 2, 3, 3], "m": [8] * 5}
    dose = rs.fit("y ~ x", data, family="binomial", trials="m").infer("-Intercept / x")
    posterior = dose.posterior("flat", "rstar")
    assert posterior.cdf(posterior.ppf(0.025)) == pytest.approx(0.025, abs=1e-5)
    assert 5.4 in posterior.interval()
    assert 2.5 not in posterior.interval()
