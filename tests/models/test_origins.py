"""The origin and units of a covariate never matter, in any kind of model. Nor do those of time in AR(1) errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rootstar as rs

# Calendar years, a spreadsheet's dates, seconds since 1970, and very small units.
CODINGS = [(2020, 1), (45_000, 1), (1.7e9, 86_400), (-3e-6, 1e-9)]


def study(seed=8):
    rng = np.random.default_rng(seed)
    g, t = np.repeat(np.arange(8), 4), np.tile(np.arange(4.0), 8)
    mean = 0.5 * rng.normal(size=8)[g] + (0.3 + 0.3 * rng.normal(size=8)[g]) * t
    y = mean + 0.3 * rng.normal(size=32)
    columns = {"y": y, "size": np.exp(y), "share": 1 / (1 + np.exp(-y)), "count": rng.poisson(3 * np.exp(y))}
    columns |= {
        "wins": rng.binomial(10, columns["share"]),
        "seen": rng.random(32) < 0.8,
        "v": rng.uniform(0.1, 0.3, 32),
    }
    return pd.DataFrame({"g": g, "h": rng.permutation(g % 4), "arm": g % 2, "t": t, **columns})


MODELS = {
    **{name: ("y ~ t", name, {}) for name in ("normal", "logistic_errors", "huber", "gumbel", "gev")},
    **{name: ("size ~ t", name, {}) for name in ("gamma", "inverse_gaussian")},
    **{name: ("size ~ t", name, {"event": "seen"}) for name in ("weibull", "lognormal", "exponential")},
    **{name: ("count ~ t", name, {}) for name in ("poisson", "negative_binomial")},
    **{name: ("wins ~ t", name, {"trials": 10}) for name in ("binomial", "beta_binomial")},
    "student_t": ("y ~ t", "student_t", {"df": 4}),
    "beta": ("share ~ t", "beta", {}),
    "interaction": ("y ~ t * C(arm)", "normal", {}),
    "dispersion": ("y ~ t", "normal", {"dispersion": "~ t"}),
    "strata": ("wins ~ t", "binomial", {"trials": 10, "strata": "g"}),
    "nonlinear": ("y ~ a + t_slope * t", "normal", {"start": {"a": 0, "t_slope": 0}}),
    "variance function": ("size ~ t", "normal", {"link": "log", "variance": "mu**p", "start": {"p": 1}}),
    "meta-analysis": ("y ~ t", "normal", {"variances": "v"}),
    "random intercept": ("y ~ t + (1 | g)", "normal", {}),
    "random slope": ("y ~ t + (t | g)", "normal", {}),
    "weighted slope": ("y ~ t + (t | g) + (1 | h)", "normal", {"weights": "v"}),
    "mixed counts": ("count ~ t + (1 | g)", "poisson", {}),
    "count slopes": ("count ~ t + (t | g)", "poisson", {}),
    "ar1": ("y ~ t + (1 | g)", "normal", {"correlation": "ar1", "time": "t"}),
}


def answers(model, origin, unit):
    formula, family, options = MODELS[model]
    fit = rs.fit(formula, study().assign(t=lambda rows: origin + unit * rows["t"]), family, **options)
    slope = fit.infer("t" if "t" in fit.names else "t_slope")
    limits = slope.interval()
    return [fit.loglik, slope.estimate * unit, limits.lower * unit, limits.upper * unit]


@pytest.mark.parametrize("model", MODELS)
def test_a_slope_follows_its_units_and_ignores_its_origin(model):
    plain = answers(model, 0, 1)
    for coding in CODINGS:
        assert answers(model, *coding) == pytest.approx(plain, abs=2e-4), coding


def test_a_distant_random_intercept_says_where_it_is():
    rows = study()
    plain = rs.fit("y ~ t + (t | g)", rows)
    dated = rs.fit("y ~ t + (t | g)", rows.assign(t=pd.Timestamp("2024-03-01") + pd.to_timedelta(rows["t"], "D")))
    assert dated.names[-3:] == ("sd_g[at t 2024-03-01]", "sd_g[t]", "cor_g[at t 2024-03-01,t]")
    assert list(dated.params.values())[1:] == pytest.approx(list(plain.params.values())[1:])
    assert dated.design.at({"t": "2024-03-03"}).random[0].matrix.tolist() == [[1, 2]]


def test_collinear_random_slopes_are_refused():
    with pytest.raises(rs.InputError, match="collinear"):
        rs.fit("y ~ t + (t + I(t**2) | g)", study().assign(t=lambda rows: rows["t"] + 2020))


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2020, 0.25), (45_000, 7)])
def test_ar1_follows_time_across_gaps(origin, unit):
    rows = rs.datasets.lh().drop([3, 10, 11, 30]).sample(frac=1, random_state=0)
    fit = rs.fit("lh ~ 1", rows, correlation="ar1", time=origin + unit * rows["t"])
    mean, sigma, rho = fit.params.values()
    covariance = sigma**2 * rho ** np.abs(np.subtract.outer(*[rows["t"].to_numpy()] * 2))
    assert fit.loglik == pytest.approx(stats.multivariate_normal(np.full(44, mean), covariance).logpdf(rows["lh"]))


def test_ar1_follows_time_within_groups():
    rows, options = study(), {"correlation": "ar1", "weights": "v", "offset": "v"}
    shuffled = rs.fit("y ~ t + (1 | g)", rows.sample(frac=1, random_state=0), time="t", **options)
    assert shuffled.params == pytest.approx(rs.fit("y ~ t + (1 | g)", rows, **options).params, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "times"),
    [
        ("y ~ t", np.arange(32)),
        ("y ~ t", pd.to_datetime(np.arange(32) ** 2, unit="D")),
        ("y ~ C(t) + (1 | g)", np.tile([0, 1, 4, 12], 8)),
    ],
)
def test_rows_out_of_order_in_time_are_refused(formula, times):
    rows = study().assign(t=times)
    forwards, backwards = (rs.fit(formula, each, correlation="ar1").loglik for each in (rows, rows[::-1]))
    assert forwards == pytest.approx(backwards)
    with pytest.raises(rs.InputError, match="time='t'"):
        rs.fit(formula, rows.sample(frac=1, random_state=0), correlation="ar1")


def test_an_ordinary_covariate_need_not_be_in_order():
    assert rs.fit("y ~ v + count", study(), correlation="ar1").nobs == 32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlation": "ar1", "time": "t"}, "Rows 1 and 5 have the same time"),
        ({"correlation": "ar1", "time": "v"}, "equal steps"),
        ({"time": "t"}, "Add correlation"),
    ],
)
def test_times_that_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit("y ~ 1", study(), **options)
