"""Rows that hold no observation, words for events, and options of the wrong kind."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import rootstar as rs

DATA = {
    "x": [9, 1, 2, 3, 4, 5, 6, 7],
    "g": list("abcbcbcb"),
    "y": [50, 1.9, 3.4, 3.9, 5.6, 5.5, 7.7, 7.6],
    "dead": [0, 1, 0, 3, 6, 2, 6, 5],
    "alive": [0, 5, 6, 3, 0, 4, 0, 1],
    "n": [0, 6, 6, 6, 6, 6, 6, 6],
}
REST = {name: values[1:] for name, values in DATA.items()}


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        *(("y ~ x + g", family, {"weights": "n"}) for family in ("normal", "gamma", "weibull")),
        ("y ~ x + g", "normal", {"frequencies": "n"}),
        ("y ~ a * x**b", "normal", {"weights": "n", "start": {"a": 1, "b": 1}}),
        ("dead ~ x + g", "binomial", {"trials": "n"}),
        ("dead + alive ~ x + g", "beta_binomial", {}),
    ],
)
def test_empty_rows_are_dropped_with_their_levels(formula, family, options):
    whole, rest = (rs.fit(formula, data, family, **options) for data in (DATA, REST))
    assert (whole.params, whole.nobs) == (pytest.approx(rest.params), rest.nobs)
    assert "Dropped 1 of 8 rows" in str(whole)


def test_a_proportion_may_be_written_as_a_quotient():
    counted = rs.fit("dead + alive ~ x", REST, "binomial")
    assert rs.fit("dead / n ~ x", REST, "binomial", weights="n").params == pytest.approx(counted.params)


@pytest.mark.parametrize("words", [("failed", "suspended"), ("Dead", "Survived"), ("broke", "censored"), ("yes", "no")])
def test_events_are_read_by_their_meaning(words):
    data = {"t": [1, 2, 3, 6], "status": [words[0]] * 3 + [words[1]]}
    assert rs.fit("t ~ 1", data, "exponential", event="status").params == pytest.approx({"Intercept": np.log(12 / 3)})


def test_unclear_events_are_refused_with_a_spelling_that_works():
    data = {"t": [1, 2, 3, 6], "status": list("FFFS")}
    with pytest.raises(rs.InputError, match="`status` == CODE"):
        rs.fit("t ~ 1", data, "exponential", event="status")
    fit = rs.fit("t ~ 1", data, "exponential", event="`status` == 'F'")
    assert fit.params["Intercept"] == pytest.approx(np.log(4))


def test_a_missing_lower_end_is_left_censoring():
    data = {"t": [1, None, 4, 3, 7, None], "by": [1, 3, 4, 6, None, None]}
    fit = rs.fit("t ~ 1", data, "exponential", upper="by")

    def deviance(log_mean):
        life = stats.expon(scale=np.exp(log_mean))
        return -np.log([*life.pdf([1, 4]), life.cdf(3), life.cdf(6) - life.cdf(3), life.sf(7)]).sum()

    assert fit.nobs == 5
    assert fit.params["Intercept"] == pytest.approx(optimize.minimize_scalar(deviance, (0, 2)).x, abs=1e-6)


def test_integers_of_128_bits():
    frame = pl.DataFrame({"x": pl.Series(REST["x"], dtype=pl.Int128), "y": REST["y"]})
    assert rs.fit("y ~ x", frame).params == pytest.approx(rs.fit("y ~ x", REST).params)


def test_a_level_of_one_row_is_pointed_out():
    assert "'ma le' in row 9 only" in str(rs.fit("y ~ sex", {"y": range(9), "sex": ["male", "female"] * 4 + ["ma le"]}))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"offset": 10**400}, "at most 1e308"),
        ("y ~ x", {"weights": 0}, "no data"),
        ("y ~ x", {"weights": -1}, "negative"),
        ("y ~ x", {"variance": [1, 2]}, "in quotes"),
        ("y ~ x", {"family": "student_t", "df": 10**400}, "df="),
        ("y ~ x", {"link": np.ones(2)}, "Unknown link"),
        ("y ~ a * x", {"start": {"a": 10**400}}, "start="),
        ("y ~ a * exp(b * x)", {}, "start="),
        ("dead ~ x", {"family": "binomial", "trials": [0, 0, 6, 6, 6, 6, 6, 6]}, "row 2"),
    ],
)
def test_options_that_are_refused(formula, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(formula, DATA, **options)


@pytest.mark.parametrize(("X", "names", "message"), [([[1, 2], [1]], None, "differ"), ([[1], [2]], 1, "names=")])
def test_arrays_that_are_refused(X, names, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit_arrays(X, [1, 2], names=names)


def test_series_in_another_order_are_not_matched_by_position():
    frame = rs.datasets.calcium()
    with pytest.raises(rs.InputError, match="different indexes"):
        rs.fit("cal ~ time", {"cal": frame["cal"], "time": frame["time"][::-1]})
