"""The default's limits move smoothly with the data, also where one of its rules hands over to another."""

import numpy as np
import pytest
from scipy import stats

import rootstar as rs

GROUPS = list("abcabcab")


def largest_step(limits_at, start, stop):
    """The change that is left, in widths, after halving the path towards its steepest place."""
    ends = [(place, np.array(list(limits_at(place)))) for place in (start, stop)]
    for _ in range(10):
        middle = (ends[0][0] + ends[1][0]) / 2
        limits = np.array(list(limits_at(middle)))
        ends[int(np.abs(limits - ends[0][1]).max() > np.abs(limits - ends[1][1]).max())] = middle, limits
    return np.abs(ends[0][1] - ends[1][1]).max() / np.ptp(ends[0][1])


def test_as_the_modified_profile_gains_a_second_mode():
    x = np.array([-0.0114, -1.0026, -0.2911, -0.089, 0.5171, 0.4825, 1.3106, -0.5212])
    way = np.array([0.1391, 0.7011, 0.397, 0.0878, 0.0542, -1.4425, 0.0561, -0.042])
    data = {"y": [2.4469, 0.2286, 0.6935, 1.3363, 1.244, 1.0065, 0.8423, 0.368], "g": GROUPS}

    def limits_at(step):
        fit = rs.fit("y ~ x + g", data | {"x": x + step * way}, family="weibull", event=[1, 1, 0, 1, 0, 1, 1, 1])
        return fit.infer("x").interval()

    assert largest_step(limits_at, 0, 0.3) < 0.005


def test_as_a_nuisance_variance_reaches_zero():
    x = np.array([1, -6, 11, 16, -24, 3, 12, 6, -7, 11, 10, -1, -17, -8, 14, 6, 0, 5, -13, -6, -15, -3, 15, -13]) / 10
    way = np.array([1, 8, -5, 2, 23, 3, 2, -3, -6, 5, 15, 13, -2, -8, -16, 12, 15, -8, 16, 6, -8, 16, -21, 4]) / 10
    y = [1, 2, 2, 1, 0, 1, 1, 2, 0, 2, 2, 1, 0, 0, 1, 1, 1, 2, 2, 1, 0, 0, 1, 1]
    data = {"y": y, "k": np.repeat(range(6), [3, 3, 6, 3, 4, 5])}

    def fit_at(step):
        return rs.fit("y ~ x + (1 | k)", data | {"x": x + step * way}, family="binomial", trials=2)

    at_zero, inside = 0.4, 0.0
    assert fit_at(at_zero).params["sd_k"] == 0 < fit_at(inside).params["sd_k"]
    for _ in range(12):
        middle = (at_zero + inside) / 2
        at_zero, inside = (middle, inside) if fit_at(middle).params["sd_k"] == 0 else (at_zero, middle)
    before, after = (list(fit_at(step).infer("x").interval()) for step in (at_zero, inside))
    assert before == pytest.approx(after, abs=0.01)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_as_the_last_overlap_closes(link):
    def limits(gap):
        x = [-2, -1.5, -1, -0.5, gap, -gap, 0.5, 1, 1.5, 2]
        return rs.fit("y ~ x", {"x": x, "y": [0] * 5 + [1] * 5}, family="binomial", link=link).infer("x").interval()

    overlapping, separated = limits(1e-4), limits(-1e-4)
    assert overlapping.upper > 100 and separated.upper == np.inf
    assert overlapping.lower > 0
    assert overlapping.lower == pytest.approx(limits(0).lower, rel=0.02)


@pytest.mark.parametrize(("rows", "slopes"), [(5, 2), (10, 7), (30, 24)])
def test_many_coefficients_give_students_limits_without_the_pivot(rows, slopes):
    rng = np.random.default_rng(rows)
    design, y = np.column_stack([np.ones(rows), rng.normal(size=(rows, slopes))]), rng.normal(size=rows)
    start = {"b": np.zeros(slopes + 1), "sigma": 1.0}
    fit = rs.fit_distribution(lambda p: stats.norm(design @ p["b"], p["sigma"]), y, start, {"sigma": (0, None)})
    coefficients, (squares,), *_ = np.linalg.lstsq(design, y)
    df = rows - slopes - 1
    error = np.sqrt(squares / df * np.linalg.inv(design.T @ design)[1, 1])
    limits = np.array(list(fit.infer("b[1]").interval()))
    assert stats.t.cdf((limits - coefficients[1]) / error, df) == pytest.approx([0.025, 0.975], abs=0.003)


@pytest.mark.parametrize(("size", "length"), [(2, 4.0), (10, 6.0), (20, 8.0)])
def test_the_bend_of_a_level_set_is_left_to_rstar(size, length):
    y = np.append(length, np.zeros(size - 1))
    fit = rs.fit_distribution(lambda p: stats.norm(p["mu"]), y, {"mu": y})
    limits = fit.infer(lambda p: (p["mu"] ** 2).sum() ** 0.5).interval()
    assert stats.ncx2.cdf(length**2, size, np.square(list(limits))) == pytest.approx([0.975, 0.025], abs=0.001)


def test_a_far_limit_beside_an_infinite_nuisance_coefficient():
    data = {
        "y": [1.7163, 1.8, 0.0864, 1.8, 1.8, 0.6221, 1.8, 1.8],
        "x": [0.6072, 0.7453, 0.1354, 0.4709, -0.2173, 0.427, 0.9179, 0.9301],
    }
    slope = rs.fit("y ~ x + g", data | {"g": GROUPS}, family="lognormal", event=[1, 0, 1, 0, 0, 1, 0, 0]).infer("x")
    pvalues = [slope.test(value, "profile").pvalue for value in (60, 80, 200, 1000)]
    assert pvalues == sorted(pvalues, reverse=True) and pvalues[-1] > 1e-9


def test_a_curved_profile_keeps_to_its_branch():
    rng = np.random.default_rng(1)
    x = rng.normal(size=30)
    data = {"x": x, "y": np.digitize(1.5 * x + rng.logistic(size=30), [-1.5, 0, 1.5]), "arm": list("ab") * 15}
    fit = rs.fit("y ~ x + arm", data, "ordinal")
    written = fit.infer("expit(`1|2` + 3 * x) - expit(`0|1` + 3 * x)").interval(method="profile")
    assert list(written) == pytest.approx([0.004784, 0.3458], rel=1e-3)


def test_limits_beyond_the_last_node_are_alike_on_both_sides():
    y = np.cumsum(np.random.default_rng(0).normal(size=10))
    mean = rs.fit("y ~ 1", {"y": y}, correlation="ar1").infer("Intercept")
    limits = mean.interval()
    assert limits.upper > 1e5
    assert limits.lower == pytest.approx(-limits.upper, rel=1e-4)


def test_many_logistic_coefficients_keep_rstar():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(150, 30))
    slope = rs.fit_arrays(X, 1.0 * (rng.logistic(size=150) < X[:, :3] @ [1.5, 0.7, -0.7]), "binomial").infer("x0")
    assert abs(slope.adjustments([slope.interval().lower])["nuisance"].iloc[0]) > 1
    assert list(slope.interval()) == pytest.approx(list(slope.interval(method="rstar")))
