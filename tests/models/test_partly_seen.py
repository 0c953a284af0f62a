"""Late entry, limits of detection, excesses over a threshold, and counted rows."""

import pickle
import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs
from rootstar.numerics import differences, quietly

RNG = np.random.default_rng(2)
X, ENTRY = np.linspace(-1, 1, 24), np.where(np.arange(24) % 4, RNG.uniform(0, 2, 24), 0)
LIFE = ENTRY + np.exp(0.3 * X) * RNG.weibull(2, 24) * 2
LAWS = {
    "weibull": lambda location, sigma: stats.weibull_min(1 / sigma, scale=np.exp(location)),
    "lognormal": lambda location, sigma: stats.lognorm(sigma, scale=np.exp(location)),
    "loglogistic": lambda location, sigma: stats.fisk(1 / sigma, scale=np.exp(location)),
    "exponential": lambda location: stats.expon(scale=np.exp(location)),
    "normal": stats.norm,
}
ENDS = {
    "exact": (LIFE, LIFE),
    "one stop": (np.minimum(LIFE, 3), np.where(LIFE < 3, LIFE, np.inf)),
    "own stop": (np.minimum(LIFE, ENTRY + 2), np.where(LIFE < ENTRY + 2, LIFE, np.inf)),
    "intervals": (np.maximum(np.floor(LIFE), ENTRY), np.ceil(LIFE)),
    "both limits": (
        np.where(LIFE < 2, -np.inf, np.minimum(LIFE, 3.5)),
        np.where(LIFE < 3.5, np.maximum(LIFE, 2), np.inf),
    ),
}
CASES = [(name, form) for name in list(LAWS)[:4] for form in list(ENDS)[:4]] + [("normal", form) for form in ENDS]


@pytest.fixture(autouse=True)
def engine_is_quiet():
    with quietly():
        yield


@pytest.mark.parametrize(("name", "form"), CASES)
def test_likelihood_derivatives_simulator_and_expected_information_agree(name, form):
    (lower, upper), entry, size = ENDS[form], None if name == "normal" else ENTRY, 4000
    fit = rs.fit("y ~ x", {"y": lower, "x": X}, name, upper=upper, entry=entry)
    (intercept, slope, *others), model, theta = fit.params.values(), fit.model, fit.estimate.best.theta + 0.02
    law = LAWS[name](intercept + slope * X, *others)
    logs = np.where(lower == upper, law.logpdf(lower), np.log(law.cdf(upper) - law.cdf(lower)))
    assert fit.loglik == approx((logs - (0 if entry is None else law.logsf(entry))).sum())
    assert (model.exact.location_scale_df is None) == ((name, form) != ("normal", "exact"))
    _, score, hessian = differences.hessian(lambda t: model.loglik(t[:, 0])[:, None], theta, np.full(theta.size, 1e-4))
    assert model.derivatives(theta)[1] == approx(score, abs=1e-4)
    assert model.derivatives(theta)[2] == approx(-hessian, abs=1e-3)
    scores = model.sampling.simulate(theta[0], size, np.random.default_rng(0)).derivatives(theta.repeat(size, 0))[1]
    white = scores @ np.linalg.inv(np.linalg.cholesky(model.sampling.expected_information(theta)[0])).T
    assert white.mean(0) == approx(0, abs=4 / size**0.5) and np.cov(white.T) == approx(np.eye(theta.size), abs=0.12)


def test_an_exponential_forgets_its_entry():
    mean = rs.fit("t ~ 1", {"t": LIFE[:6]}, "exponential", entry=ENTRY[:6]).infer(rs.mean_at())
    assert list(mean.interval()) == approx(2 * (LIFE - ENTRY)[:6].sum() / stats.chi2(12).isf([0.025, 0.975]), rel=3e-3)


def test_every_way_of_writing_a_detection_limit_agrees():
    data = {"y": LIFE, "x": X, "low": np.where(LIFE > 2, LIFE, np.nan), "top": np.maximum(LIFE, 2)}
    expected = list(rs.fit("low ~ x", data, upper="top").infer("x").interval())
    others = [
        rs.fit("y ~ x", data, detection_limit=2).infer("x"),
        rs.fit("I(-top) ~ x", data, event="y > 2").infer("-x"),
        rs.fit("I((low - 9) / 1e12) ~ x", data, upper="(top - 9) / 1e12").infer("1e12 * x"),
        rs.fit("exp(y) ~ x", data, "lognormal", detection_limit=np.exp(2)).infer("x"),
    ]
    assert [list(other.interval()) for other in others] == [approx(expected, abs=1e-4)] * 4


@pytest.mark.parametrize(
    ("family", "options", "at"),
    [
        ("normal", {"detection_limit": 0.5}, {"Intercept": 1, "sigma": 1}),
        ("weibull", {"entry": ENTRY, "stop_time": 4}, {"Intercept": 1, "sigma": 0.5}),
        ("lognormal", {"entry": ENTRY}, {"Intercept": 1, "sigma": 0.5}),
        ("generalised_pareto", {}, {"sigma": 3, "xi": 0.5}),
    ],
)
def test_plans(family, options, at):
    plan = rs.plan("~ x", {"x": X}, family, at={**at, "x": 0.3}, **options)
    assert plan.infer("x").coverage("rstar", replicates=600).table["coverage"].iloc[0] == approx(0.95, abs=0.03)


@pytest.mark.parametrize("xi", [-0.2, 0.6])
def test_features_of_an_excess(xi):
    fit = rs.fit("y ~ 1", {"y": stats.genpareto(xi).ppf(np.arange(0.5, 40) / 40)}, "generalised_pareto")
    law = stats.genpareto(fit.params["xi"], scale=fit.params["sigma"])
    targets = rs.mean_at(), rs.quantile_at(1 - 1e-8), rs.survival_at(2)
    assert [fit.infer(target).estimate for target in targets] == approx([law.mean(), law.isf(1e-8), law.sf(2)])


@pytest.mark.parametrize(
    ("family", "y", "options"),
    [
        ("normal", LIFE, {"weights": "1 + x**2"}),
        ("normal", LIFE, {"dispersion": "~ x"}),
        ("student_t", LIFE, {"df": 4}),
        ("negative_binomial", np.rint(LIFE**2), {}),
        ("weibull", np.minimum(LIFE, ENTRY + 2), {"event": "y < start + 2", "entry": "start"}),
        ("weibull", np.minimum(LIFE, np.sort(LIFE)[9]), {"event": "early"}),
        ("lognormal", np.floor(LIFE), {"upper": "y + 1"}),
    ],
)
def test_counted_rows_are_repeated_rows(family, y, options):
    data, counts = {"y": y, "x": X, "start": ENTRY, "early": np.sort(LIFE)[9] >= LIFE}, 1 + np.arange(24) % 3
    counted = pickle.loads(pickle.dumps(rs.fit("y ~ x", data, family, frequencies=counts, **options)))
    whole = rs.fit("y ~ x", {key: values.repeat(counts) for key, values in data.items()}, family, **options)
    assert (counted.nobs, counted.loglik) == (48, approx(whole.loglik))
    assert counted.model.exact.location_scale_df == whole.model.exact.location_scale_df
    assert list(counted.infer("x").interval()) == approx(list(whole.infer("x").interval()), abs=1e-4)
    theta, found = whole.estimate.best.theta, []
    for model in (counted.model, whole.model):
        drawn = model.sampling.simulate(theta[0], 1, np.random.default_rng(0))
        found.append([*model.sampling.expected_information(theta).ravel(), *drawn.loglik(theta)])
    assert found[0] == approx(found[1], abs=1e-6)


def test_a_billion_survivors_take_no_memory():
    data = {"t": [212, 389, 540, 1000], "e": [1, 1, 1, 0], "n": [1, 2, 1, 10**9]}
    tracemalloc.start()
    fit = rs.fit("t ~ 1", data, "exponential", event="e", frequencies="n")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    law = stats.poisson(1e12 / np.array(list(fit.infer(rs.mean_at()).interval())))
    assert peak < 50e6 and law.cdf(3) + law.pmf(4) / 2 == approx([0.025, 0.975], abs=0.005)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("weibull", {"entry": [0, 2, 5]}, "rows 2, 3"),
        ("weibull", {"entry": [0, -1, 0]}, "row 2 has -1"),
        ("weibull", {"entry": 0.5, "event": [1, 1, 0], "censoring": "failures"}, "watched from 0"),
        ("normal", {"detection_limit": 5}, "same side"),
        ("normal", {"detection_limit": 1, "weights": [1, 2, 3]}, "cannot take 'weights'"),
        ("normal", {"upper": [1, 1, 3]}, "row 2"),
    ],
)
def test_refusals_name_the_cause(family, options, message):
    with pytest.raises(rs.RootstarError, match=message):
        rs.fit("y ~ 1", {"y": [1, 2, 3]}, family, **options)
