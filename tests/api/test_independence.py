"""An answer depends on the data and the question alone: not on units, on earlier calls, or on which call asks."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import rootstar as rs

ROWS = 24


def columns():
    rng = np.random.default_rng(7)
    x, cluster = rng.uniform(0.5, 3, ROWS), np.arange(ROWS) // 4
    shared = rng.normal(0, 0.7, 6)[cluster]
    return {
        "x": x,
        "g": cluster,
        "arm": np.arange(ROWS) % 2,
        "y": 1 + 0.8 * x + shared + rng.normal(0, 0.6, ROWS),
        "life": np.exp(0.5 * x) * rng.weibull(2, ROWS),
        "failed": rng.random(ROWS) < 0.8,
        "count": rng.poisson(np.exp(0.5 + 0.5 * x + shared)),
        "dead": rng.binomial(6, special.expit(x - 1.8 + shared)),
        "share": rng.beta(3 * x, 4),
        "v": rng.uniform(0.1, 0.4, ROWS),
        "flood": x + rng.gumbel(size=ROWS),
    }


def regression(formula, family="normal", **options):
    return lambda data: rs.fit(formula, data, family, **options)


def own_distribution(data):
    x = data["x"]
    start = {"a": data["y"].mean(), "x": 0.0, "s": data["y"].std()}
    return rs.fit_distribution(
        lambda p: stats.logistic(p["a"] + p["x"] * x, p["s"]), data["y"], start, {"s": (0, None)}
    )


def own_likelihood(data):
    def loglik(p, given):
        log_mean = p["a"] + p["x"] * given["x"]
        return -log_mean - given["life"] * np.exp(-log_mean)

    return rs.fit_likelihood(loglik, {key: data[key] for key in ("x", "life")}, {"a": 0.0, "x": 0.0})


# Each has a slope called x. Those of a response y are in its units, and the rest in none.
IN_UNITS = {
    "normal": regression("y ~ x + arm"),
    "dispersion": regression("y ~ x", dispersion="~ arm"),
    "student_t": regression("y ~ x", "student_t", df=4),
    "logistic_errors": regression("y ~ x", "logistic_errors"),
    "gumbel": regression("y ~ x", "gumbel"),
    "mixed": regression("y ~ x + (1 | g)"),
    "ar1": regression("y ~ x", correlation="ar1"),
    "meta-analysis": regression("y ~ x", variances="v"),
}
MODELS = IN_UNITS | {
    "cauchy": regression("y ~ x", "cauchy"),
    "huber": regression("y ~ x", "huber"),
    "gev": regression("flood ~ x", "gev"),
    "own distribution": own_distribution,
    "own likelihood": own_likelihood,
    "binomial": regression("dead ~ x", "binomial", trials=6),
    "probit": regression("dead ~ x", "binomial", link="probit", trials=6),
    "beta_binomial": regression("dead ~ x", "beta_binomial", trials=6),
    "strata": regression("dead ~ x", "binomial", trials=6, strata="g"),
    "poisson": regression("count ~ x", "poisson"),
    "negative_binomial": regression("count ~ x", "negative_binomial"),
    "mixed counts": regression("dead ~ x + (1 | g)", "binomial", trials=6),
    "gamma": regression("life ~ x", "gamma"),
    "inverse_gaussian": regression("life ~ x", "inverse_gaussian", link="log"),
    "weibull": regression("life ~ x", "weibull", event="failed"),
    "lognormal": regression("life ~ x", "lognormal", event="failed"),
    "beta": regression("share ~ x", "beta"),
}
HAS_UNITS = {*IN_UNITS, "cauchy", "huber", "gev", "own distribution"}


def rescaled(x=1.0, y=1.0):
    data = columns()
    return data | {
        "x": x * data["x"],
        "y": y * data["y"],
        "life": y * data["life"],
        "v": y**2 * data["v"],
        "flood": y * data["flood"],
    }


@pytest.mark.parametrize("kind", MODELS)
def test_limits_follow_the_units(kind):
    plain, other = (MODELS[kind](data).infer("x") for data in (columns(), rescaled(x=-0.02, y=300)))
    factor = (300 if kind in HAS_UNITS else 1) / -0.02
    expected = sorted(factor * limit for limit in plain.interval())
    # Large clusters' outcomes are sampled, and the sample follows the order of the rows.
    slack = 1e-2 if kind == "mixed counts" else 2e-3
    assert list(other.interval()) == approx(expected, abs=slack * abs(factor) * plain.standard_error)


def test_a_nonlinear_mean_follows_the_units():
    def limits(x, y):
        return list(rs.fit("y ~ a * x / (b + x)", rescaled(x, y), start={"a": 5 * y, "b": x}).infer("b").interval(0.8))

    assert limits(1000, 0.01) == approx([1000 * limit for limit in limits(1, 1)], rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "prior"),
    [(kind, "weak") for kind in IN_UNITS]
    + [(kind, prior) for kind in ("normal", "gumbel", "gamma") for prior in ("flat", "jeffreys", "matching")],
)
def test_ready_made_priors_are_free_of_units(kind, prior):
    chosen = rs.priors.weakly_informative() if prior == "weak" else prior
    plain, other = (MODELS[kind](data).infer("x") for data in (columns(), rescaled(x=10, y=1000)))
    factor = (1000 if kind in HAS_UNITS else 1) / 10
    expected = [factor * limit for limit in plain.posterior(chosen).interval()]
    assert list(other.posterior(chosen).interval()) == approx(expected, abs=0.05 * factor * plain.standard_error)


@pytest.mark.parametrize("kind", MODELS)
def test_an_answer_is_the_same_after_any_other_call(kind):
    def answers(fit, slope):
        return fit.params, fit.loglik, fit.notes, slope.estimate, slope.test(0.1).statistic, slope.interval().pieces

    fresh, used = MODELS[kind](columns()), MODELS[kind](columns())
    slope = used.infer("x")
    slope.interval(0.999)
    slope.pvalue_function(slope.estimate + slope.standard_error * np.array([-6, 0.01, 5]))
    slope.likelihood("modified").interval()
    used.infer(used.names[-1]).interval(method="profile")
    if kind != "own likelihood":
        slope.coverage("profile", replicates=20)
    assert answers(used, slope) == answers(fresh, fresh.infer("x"))


@pytest.mark.parametrize("kind", MODELS)
def test_tests_limits_and_the_pvalue_function_agree(kind):
    slope = MODELS[kind](columns()).infer("x")
    for method in ("auto", "profile"):
        limits = list(slope.interval(0.9, method))
        assert [slope.test(limit, method, "less").pvalue for limit in limits] == approx([0.95, 0.05], abs=2e-4)
        assert slope.pvalue_function(limits, method)["pvalue"].tolist() == approx([0.95, 0.05], abs=2e-4)


@pytest.mark.parametrize("kind", ["normal", "mixed", "weibull", "strata"])
def test_an_inference_survives_pickling(kind):
    slope = MODELS[kind](columns()).infer("x")
    limits = slope.interval()
    assert pickle.loads(pickle.dumps(slope)).interval() == limits


def test_a_coverage_study_does_not_take_the_mean_away():
    fit = rs.fit("y ~ 1", {"y": stats.genextreme(-0.3).rvs(12, random_state=0)}, "gev")
    before = fit.infer(rs.mean_at()).estimate
    fit.infer("xi").coverage("profile", replicates=200)
    assert fit.infer(rs.mean_at()).estimate == before


def test_every_call_uses_the_highest_mode():
    x = [1.4893, 2.0415, 1.0603, 1.1333, 1.0955, 1.4362, 0.5983, 1.3294, 1.5685, 2.1999]
    x += [2.3206, 1.66, 0.239, 0.5775, 0.8847, 2.4771, 0.3552, 1.8542, 2.0943, 1.7184]
    y = [-0.1998, 0.3495, 1.5497, 1.4378, 1.0668, 1.0499, 1.6372, 0.5331, 0.2948, 0.732]
    y += [0.373, 0.146, 2.1102, 1.4126, 1.6527, 0.0011, 1.8583, 0.6697, 0.1628, 0.617]
    slope = rs.fit("y ~ x + g", {"x": x, "y": y, "g": np.arange(20) % 2}, "cauchy").infer("x")
    values = np.linspace(*slope.interval(), 7)
    tested = [slope.test(value, alternative="less").pvalue for value in values]
    assert slope.pvalue_function(values)["pvalue"].tolist() == approx(tested, abs=1e-4)
    assert list(slope.likelihood().interval()) == approx(list(slope.interval(method="profile")), abs=1e-3)


def test_a_redundant_parameter_takes_no_feature_away():
    plain = rs.fit("y ~ a * x", columns(), start={"a": 1})
    redundant = rs.fit("y ~ a * b * x", columns(), start={"a": 1, "b": 1})
    for target in (rs.quantile_at(0.9, {"x": 2}), rs.mean_at({"x": 2})):
        assert list(redundant.infer(target).interval()) == approx(list(plain.infer(target).interval()), rel=1e-3)


def test_the_default_is_r_when_a_model_has_no_correction():
    y = np.array([0.8, 2.1, 0.3, 1.4, 4.2])
    mean = rs.fit_likelihood(lambda p, y: -np.log(p["m"]) - y / p["m"], y, {"m": 1}, {"m": (0, None)}).infer("m")
    assert list(mean.interval()) == approx(list(mean.interval(method="profile")))
    assert "simulate=" in mean.interval().notes[-1]
