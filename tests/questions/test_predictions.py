"""Bands agree with single intervals, and prediction limits with the exact ones."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs

RNG = np.random.default_rng(4)
X = np.linspace(1, 10, 16)
DATA = {"x": X, "g": list("ab") * 8, "y": 8 * X / (3 + X) + RNG.normal(0, 0.5, 16), "dead": RNG.binomial(5, X / 12)}
DATA["life"] = np.exp(0.2 * X) * RNG.weibull(1.5, 16)


@pytest.mark.parametrize(
    ("formula", "options", "of"),
    [
        ("y ~ x + g", {}, None),
        ("dead ~ log(x) * g", {"family": "binomial", "trials": 5}, None),
        ("life ~ x + g", {"family": "gamma", "link": "inverse"}, None),
        ("life ~ x + g", {"family": "weibull"}, 0.1),
        ("y ~ top * x / (half + x)", {"start": {"top": 8, "half": 3}, "by": {"top": "g"}}, None),
    ],
)
def test_a_band_is_an_interval_at_each_row(formula, options, of):
    fit = rs.fit(formula, DATA, **options)
    rows = pd.DataFrame(
        {"x": RNG.permutation(np.linspace(1, 9, 90)), "g": ["a"] * 85 + ["b"] * 5}, index=np.arange(90) + 7
    )
    band = fit.predict(rows, level=0.9, of=of and rs.quantile_at(of))
    assert band.index.tolist() == rows.index.tolist()
    for label in rows.index[::11]:
        at = rows.loc[label].to_dict()
        one = fit.infer(rs.quantile_at(of, at) if of else rs.mean_at(at))
        assert band.loc[label].tolist() == approx([one.estimate, *one.interval(0.9)], abs=1e-3 * one.standard_error)


def test_a_simultaneous_band_over_the_whole_line_is_working_and_hotellings():
    fit, rows = rs.fit("y ~ x", DATA), {"x": X.mean() + X.std() * np.tan(np.linspace(-1.56, 1.56, 200))}
    widths = [np.diff(fit.predict(rows, simultaneous=flag).iloc[0, 1:]) for flag in (True, False)]
    assert widths[0] / widths[1] == approx(np.sqrt(2 * stats.f.isf(0.05, 2, 14)) / stats.t.isf(0.025, 14), rel=1e-3)


def test_a_curve_through_the_origin_is_known_there():
    fit = rs.fit("y ~ top * x / (half + x)", DATA, start={"top": 8, "half": 3})
    assert fit.predict({"x": [0, 1]}).iloc[0].tolist() == [0, 0, 0]


def test_rows_default_to_those_of_the_data():
    fit = rs.fit("y ~ x", DATA | {"x": np.where(X == 1, np.nan, X)})
    assert fit.predict().index.tolist() == list(range(1, 16))
    assert fit.predict().to_numpy() == approx(fit.predict({"x": X[1:]}).to_numpy())


def students(y, x, new):
    line = stats.linregress(x, y)
    sd = np.std(y - line.intercept - line.slope * x, ddof=2)
    spread = sd * np.sqrt(1 + 1 / len(x) + (new - x.mean()) ** 2 / (len(x) * x.var()))
    return line.intercept + line.slope * new + spread * stats.t.ppf([0.025, 0.975], len(x) - 2)


def test_a_new_normal_response():
    limits = rs.fit("y ~ x", DATA).predict({"x": 12}, "prediction").iloc[0, 1:]
    assert limits.tolist() == approx(students(DATA["y"], X, 12))


def test_a_new_lifetime_has_the_limits_of_its_pivot():
    limits = rs.fit("life ~ x", DATA, "lognormal").predict({"x": 12}, "prediction").iloc[0, 1:]
    assert np.log(limits.tolist()) == approx(students(np.log(DATA["life"]), X, 12), abs=0.03)
    few = DATA["life"][:3]
    limits = rs.fit("life ~ 1", {"life": few}, "exponential").predict(interval="prediction").iloc[0, 1:]
    assert limits.tolist() == approx(few.mean() * stats.f.ppf([0.025, 0.975], 2, 6), rel=0.03)


def test_a_new_study_among_precise_ones_has_students_limits():
    y = DATA["y"][:6]
    limits = rs.fit("y ~ 1", {"y": y}, variances=np.full(6, 1e-6)).predict({}, "prediction").iloc[0, 1:]
    assert (limits - y.mean()).tolist() == approx(
        y.std(ddof=1) * np.sqrt(7 / 6) * stats.t.ppf([0.025, 0.975], 5), rel=0.03
    )


def test_a_new_lognormal_cluster_is_close_to_the_normal_one():
    rng, cluster = np.random.default_rng(0), np.arange(30) // 3
    data = {"t": np.exp(rng.normal(size=10)[cluster] + rng.normal(size=30)), "g": cluster}
    normal = rs.fit("log(t) ~ 1 + (1 | g)", data).predict({}, "prediction").iloc[0, 1:]
    lifetime = rs.fit("t ~ 1 + (1 | g)", data, "lognormal").predict({}, "prediction").iloc[0, 1:]
    assert np.log(lifetime.tolist()) == approx(normal.tolist(), abs=0.15)


def test_prediction_limits_move_with_the_response():
    def limits(shift, unit):
        fit = rs.fit("y ~ x", {"x": X, "y": shift + unit * DATA["y"]}, "gumbel")
        return (fit.predict({"x": 5}, "prediction").iloc[0].to_numpy() - shift) / unit

    assert limits(1e4, 0.01) == approx(limits(0, 1), abs=1e-3)


def test_a_new_count_from_much_data_has_the_quantiles_of_its_law():
    fit = rs.fit("y ~ 1", {"y": [3000, 6000], "n": [10_000, 20_000]}, "binomial", trials="n")
    assert fit.predict({}, "prediction", trials=40).iloc[0].tolist() == approx(
        [12, *stats.binom.ppf([0.025, 0.975], 40, 0.3)]
    )
    with pytest.raises(rs.InputError, match="trials="):
        fit.predict({}, "prediction")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.predict({"x": 1}), "Give a value for 'g'"),
        (lambda fit: fit.predict({"x": 1, "g": "c"}), "Its levels are 'a', 'b'"),
        (lambda fit: fit.predict(interval="tolerance"), "'prediction'"),
        (lambda fit: fit.predict(of=rs.difference("g", "a", "b")), "quantile_at"),
        (lambda fit: fit.predict(interval="prediction", method="wald"), "belong to"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(rs.InputError, match=words):
        call(rs.fit("y ~ x + g", DATA))


GRADES = ["none", "mild", "severe"]


def graded(counts, **options):
    y = pd.Categorical(GRADES * (len(counts) // 3), GRADES, ordered=True)
    data = {"y": y, "x": np.arange(len(counts)) // 3, "n": counts}
    return rs.fit("y ~ x" if len(counts) > 3 else "y ~ 1", data, "ordinal", frequencies="n", **options)


def test_each_category_of_one_group_has_the_limits_of_a_binomial():
    table = graded([5, 12, 3]).predict({}, method="profile")
    assert table["category"].tolist() == GRADES
    for count, limits in zip([5, 12, 3], table.iloc[:, 1:].to_numpy()):
        alone = rs.fit("y ~ 1", {"y": [count]}, "binomial", trials=20).predict(method="profile")
        assert limits == approx(alone.iloc[0].to_numpy(), rel=1e-4)


def test_a_middle_category_is_no_likelier_than_the_end_beside_it_allows():
    table = graded([6, 3, 1, 3, 2, 5, 1, 2, 7]).predict({"x": -3}, method="profile").set_index("category")
    assert table["estimate"].sum() == approx(1)
    assert table.loc["mild", "lower"] < 1 - table.loc["none", "upper"]


def test_a_new_ordinal_response_is_in_a_run_of_categories():
    fit = graded([900, 95, 5, 100, 800, 100, 5, 95, 900])
    table = fit.predict({"x": [0, 1, 2]}, "prediction")
    assert table.to_numpy().tolist() == [
        ["none", "none", "mild"],
        ["mild", "none", "severe"],
        ["severe", "mild", "severe"],
    ]
    assert fit.predict({"x": 1}, of=rs.mean_at())["estimate"].item() == approx(2)
    with pytest.raises(rs.InputError, match="'none', 'mild', 'severe'"):
        fit.predict({"x": 1}, of=rs.probability_at("fatal"))


@pytest.mark.parametrize("seen", [0, 1, 7])
def test_a_new_count_has_the_limits_of_the_mid_p_distribution(seen):
    fit = rs.fit("y ~ offset(log(t))", {"y": [seen], "t": [1]}, "poisson")
    counts = np.arange(400)
    cdf = sum(stats.nbinom.cdf(counts, shape, 1 / 6) if shape else 1 for shape in (seen, seen + 1)) / 2
    limits = fit.predict({"t": 5}, "prediction").iloc[0, 1:]
    assert limits.tolist() == np.searchsorted(cdf, [0.025, 0.975]).tolist()


def test_an_arm_with_no_failures_has_only_a_lower_limit():
    data = {"t": [9, 9, 9, 2, 5, 4], "arm": list("aaabbb"), "failed": [0, 0, 0, 1, 1, 1]}
    table = rs.fit("t ~ arm", data, "exponential", event="failed").predict({"arm": ["a", "b"]}, "prediction")
    assert 0 < table["lower"][0] < table["upper"][0] == np.inf
    assert table.iloc[1, 1:].tolist() == approx(11 / 3 * stats.f.ppf([0.025, 0.975], 2, 6), rel=0.1)


def test_matched_pairs_predict_as_their_discordant_ones_do():
    exposed = np.array([[1, 0]] * 9 + [[0, 1]] * 4 + [[1, 1]] * 3).ravel()
    fit = rs.fit("case ~ x", {"case": [1, 0] * 16, "x": exposed, "set": np.arange(32) // 2}, "binomial", strata="set")
    alone, pair = rs.fit("y ~ 1", {"y": [9]}, "binomial", trials=13), {"x": [1, 0]}
    assert fit.predict(pair).iloc[0].tolist() == approx(alone.predict().iloc[0].tolist(), rel=1e-4)
    assert fit.predict().iloc[-1].tolist() == [0.5] * 3
    assert fit.predict(pair, "prediction", trials=30).iloc[0].tolist() == approx(
        alone.predict({}, "prediction", trials=30).iloc[0].tolist()
    )
    sets = fit.predict({"x": [1, 0, 1, 0, 0], "set": [50, 50, 51, 51, 51]})
    assert sets["estimate"].tolist() == approx([9 / 13, 4 / 13, 9 / 17, 4 / 17, 4 / 17])
    with pytest.raises(rs.InputError, match="alone in its stratum"):
        fit.predict({"x": 1})


def lifetimes(p, data):
    return stats.weibull_min(1 / p["sigma"], scale=np.exp(p["a"] + p["b"] * data["x"]))


def test_a_written_distribution_predicts_as_the_built_in_family_does():
    start, bounds, new = {"a": 0, "b": 0, "sigma": 1}, {"sigma": (0, None)}, {"x": [2, 12, 2]}
    own = rs.fit_distribution(lifetimes, DATA["life"], start, bounds, data=DATA)
    built_in = rs.fit("life ~ x", DATA, "weibull")
    for of in None, rs.quantile_at(0.1), rs.survival_at(3):
        assert own.predict(new, of=of).to_numpy() == approx(built_in.predict(new, of=of).to_numpy(), rel=1e-3)
    assert own.predict(new, "prediction").to_numpy() == approx(built_in.predict(new, "prediction").to_numpy(), rel=0.05)
    for target in rs.quantile_at(0.5, {"x": 3}), rs.ratio("x", 5, 2), rs.difference("x", 5, 2, of=rs.survival_at(3)):
        assert [*own.infer(target).interval()] == approx([*built_in.infer(target).interval()], rel=1e-3)
    with pytest.raises(rs.InputError, match="does not depend on 'g'"):
        own.infer(rs.difference("g", "a", "b"))
    with pytest.raises(rs.InputError, match="asked for 'x'"):
        own.predict({"z": 1})


def test_a_likelihood_with_no_simulator_predicts_what_a_function_describes():
    fit = rs.fit_likelihood(
        lambda p, y: -p["s"] - ((y - p["a"] - p["b"] * X) * np.exp(-p["s"])) ** 2 / 2,
        DATA["y"],
        {"a": 0, "b": 0, "s": 0},
    )
    line = fit.predict(lambda p: p["b"] * np.array([0, 2])).to_numpy()
    assert line == approx(np.outer([0, 2], [fit.params["b"], *fit.infer("b").interval()]))
    limits = fit.predict(lambda p: stats.norm(p["a"] + 12 * p["b"], np.exp(p["s"])), "prediction").iloc[0, 1:]
    assert limits.tolist() == approx(students(DATA["y"], X, 12), abs=0.06)
    with pytest.raises(rs.NotAvailableError, match="function of p"):
        fit.predict()
