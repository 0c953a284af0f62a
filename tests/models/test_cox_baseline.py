"""Cox's survival curves, its counted failures and its simulator on large strata."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs


def cohort(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    x, start = rng.normal(50, 10, rows), rng.integers(0, 3, rows)
    life = np.ceil(8 * rng.exponential(size=rows) / np.exp(0.05 * (x - 50)))
    return {"t": start + life, "x": x, "start": start, "s": np.arange(rows) % 2, "e": rng.random(rows) < 0.75}


def efron_survival(data, slope, time, x, stratum):
    hazards, total = np.exp(slope * (data["x"] - x)) * (data["s"] == stratum), 0
    for moment in np.unique(data["t"][data["e"] & (data["t"] <= time)]):
        tied = data["e"] & (data["t"] == moment) & (data["s"] == stratum)
        at_risk = hazards[(data["start"] < moment) & (data["t"] >= moment)].sum()
        total += (1 / (at_risk - np.arange(tied.sum()) / max(tied.sum(), 1) * hazards[tied].sum())).sum()
    return np.exp(-total)


def test_survival_is_the_baseline_of_efrons_rule():
    data = cohort()
    fit = rs.fit("t ~ x", data, "cox", event="e", entry="start", strata="s")
    table = fit.predict({"x": [45, 60], "s": [1, 0]}, of=rs.survival_at(6))
    expected = [efron_survival(data, fit.params["x"], 6, x, s) for x, s in [(45, 1), (60, 0)]]
    assert list(table["estimate"]) == approx(expected)
    limits = fit.infer(rs.survival_at(6, {"x": 60, "s": 0})).interval()
    assert [limits.lower, limits.upper] == approx(list(table.iloc[1, 1:]), rel=1e-4)
    onward = fit.infer(rs.survival_at(8, {"x": 60, "s": 0}) / rs.survival_at(6, {"x": 60, "s": 0}))
    assert onward.estimate == approx(efron_survival(data, fit.params["x"], 8, 60, 0) / expected[1])


def test_a_quantiles_limits_are_where_those_of_survival_cross():
    data = cohort(60, 1)
    fit, row, times = rs.fit("t ~ x", data, "cox", event="e"), {"x": [52]}, np.unique(data["t"][data["e"]])
    curves = np.vstack([fit.predict(row, of=rs.survival_at(time)) for time in times])
    assert list(fit.predict(row, of=rs.quantile_at(0.4)).iloc[0]) == list(times[(curves <= 0.6).argmax(0)])


def twins(times, events):
    return rs.fit(
        "t ~ x", {"t": np.repeat(times, 2), "e": np.repeat(events, 2), "x": [-1, 1] * len(times)}, "cox", event="e"
    )


def test_before_any_event_the_limit_is_the_exact_mid_p_one():
    limits = twins(np.arange(1.0, 21), [1] * 20).infer(rs.survival_at(0.5, {"x": 0})).interval()
    assert [limits.lower, limits.upper] == approx([0.05 ** (1 / 40), 1], abs=1e-3)


def test_with_no_censoring_the_limits_are_binomial():
    limits = twins(np.arange(1.0, 21), [1] * 20).infer(rs.survival_at(6.5, {"x": 0})).interval()
    assert [limits.lower, limits.upper] == approx(stats.beta(28.5, 12.5).interval(0.95), abs=0.01)


def test_limits_for_a_new_time_leave_the_right_share_outside():
    row = twins(np.arange(1.0, 101), [1] * 100).predict({"x": [0]}, interval="prediction", level=0.8).iloc[0]
    assert list(row) == approx([50, 10, 91], abs=1)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (rs.survival_at(900, {"x": 50, "s": 0}), "No unit of that stratum was at risk"),
        (rs.survival_at(5, {"x": 50}), "give a value for 's'"),
        (rs.survival_at(0, {"x": 50, "s": 0}), "must be positive"),
        (rs.quantile_at(0.5, {"x": 50}), "predict"),
    ],
)
def test_what_the_curve_cannot_say(target, message):
    with pytest.raises(rs.RootstarError, match=message):
        rs.fit("t ~ x", cohort(), "cox", event="e", strata="s").infer(target)


def test_counted_failures_take_few_slots_and_give_the_same_fit():
    data, counts = cohort(), np.random.default_rng(0).integers(1, 600, 30)
    counted = rs.fit("t ~ x", data, "cox", event="e", frequencies=counts)
    whole = rs.fit("t ~ x", {key: values.repeat(counts) for key, values in data.items()}, "cox", event="e")
    assert counted.loglik == approx(whole.loglik, rel=1e-11)
    for target in ("x", rs.survival_at(6, {"x": 50})):
        assert counted.infer(target).interval().lower == approx(whole.infer(target).interval().lower, rel=1e-7)
    assert len(rs.fit("t ~ x", data, "cox", event="e", frequencies=counts * 10**6).model.cohort.rows) < 3_000


@pytest.mark.parametrize("options", [{}, {"entry": "start", "strata": "s"}])
def test_one_draw_gets_the_order_that_it_gets_among_many(options):
    own = rs.fit("t ~ x", cohort(), "cox", event="e", **options).model.cohort
    failing, leaving = np.random.default_rng(0).gumbel(size=(2, 20, 30))
    assert (own.orders(failing, leaving)[:3] == own.orders(failing[:3], leaving[:3])).all()
