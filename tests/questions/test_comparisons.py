"""Pairwise comparisons, averaged differences, and arithmetic on targets."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import rootstar as rs


def trial(rows=48):
    rng = np.random.default_rng(2)
    arm, sex, age = np.array(list("ABP") * (rows // 3)), rng.choice(list("FM"), rows), rng.normal(0, 1, rows)
    eta = 1.5 * (arm == "P") + 0.7 * (sex == "M") + 0.6 * age - 1
    return {
        **{"arm": arm, "sex": sex, "age": age, "y": eta + rng.normal(size=rows)},
        **{"ill": rng.logistic(size=rows) < eta, "life": np.exp(eta) * rng.weibull(2, rows)},
    }


DATA = trial()
RISK = rs.fit("ill ~ arm + sex + age", DATA, "binomial")
ASSAY = {"dose": [1, 2, 4, 8] * 2, "drug": list("ssssTTTT"), "dead": [1, 3, 6, 9, 2, 6, 8, 10]}


@pytest.mark.parametrize("sizes", [(4, 4, 4), (3, 3, 3, 3, 3, 3)])
def test_tukeys_limits_and_pvalues(sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    y = np.random.default_rng(0).normal(0.6 * group)
    table = rs.fit("y ~ C(group)", {"y": y, "group": group}).pairwise("group").table
    exact = stats.tukey_hsd(*(y[group == level] for level in range(len(sizes))))
    for label, row in table.iterrows():
        pair = tuple(map(int, label.split(" - ")))
        assert row["lower"] == approx(exact.confidence_interval().low[pair], abs=3e-3 * row["standard_error"])
        assert row["pvalue"] == approx(exact.pvalue[pair], rel=5e-3)


def test_dunnetts_limits():
    table = rs.fit("y ~ arm", DATA).pairwise("arm", control="P", level=0.9).table
    a, b, control = (DATA["y"][DATA["arm"] == arm] for arm in "ABP")
    exact = stats.dunnett(a, b, control=control, rng=0).confidence_interval(0.9)
    assert table.index.tolist() == ["A - P", "B - P"]
    assert table["upper"].tolist() == approx(exact.high, abs=3e-3)


def test_few_clusters_share_their_degrees_of_freedom():
    rng, cluster = np.random.default_rng(1), np.arange(36) // 3
    y = rng.normal(size=36) + 2 * rng.normal(size=12)[cluster]
    table = rs.fit("y ~ C(arm) + (1 | cluster)", {"y": y, "cluster": cluster, "arm": cluster % 6}).pairwise("arm").table
    exact = stats.tukey_hsd(*y.reshape(2, 6, 3).mean(2).T).confidence_interval()
    assert table.loc["1 - 0", "upper"] - table.loc["1 - 0", "lower"] == approx((exact.high - exact.low)[1, 0], rel=0.06)


def test_other_factors_are_weighted_equally_and_numbers_stand_at_their_means():
    fit = rs.fit("y ~ arm * (sex + age)", DATA)
    by_hand = fit.infer(f"arm[T.P] + arm[T.P]:sex[T.M] / 2 + {DATA['age'].mean()} * arm[T.P]:age").interval()
    row = fit.pairwise("arm", simultaneous=False).table.loc["P - A"]
    assert row[["lower", "upper"]].tolist() == approx(list(by_hand))
    fixed = fit.pairwise("arm", at={"sex": "F", "age": 0}).table
    assert fixed.loc["P - A", "estimate"] == approx(fit.params["arm[T.P]"])


def test_a_nonlinear_mean_has_the_same_comparisons():
    curved = rs.fit("y ~ m + s * age", DATA, start={"m": 0, "s": 1}, by={"m": "arm"})
    plain = rs.fit("y ~ arm + age", DATA)
    tables = [fit.pairwise("arm", method="profile").table[["estimate", "lower", "upper"]] for fit in (curved, plain)]
    assert tables[0].to_numpy() == approx(tables[1].to_numpy(), abs=1e-4)
    for target in (rs.difference("arm", "P", "A"), rs.ratio("arm", "P", "A", of=rs.survival_at(0))):
        limits = [list(fit.infer(target).interval(method="profile")) for fit in (curved, plain)]
        assert limits[0] == approx(limits[1], rel=1e-4)


def test_exponentials_keep_their_pvalues():
    for plain, raised in (
        (RISK.summary(exponentiate=e) for e in (0, 1)),
        (RISK.pairwise("arm", exponentiate=e) for e in (0, 1)),
    ):
        columns = ["estimate", "lower", "upper"]
        assert raised.table[columns].to_numpy() == approx(np.exp(plain.table[columns].to_numpy()))
        assert raised.table["pvalue"].tolist() == approx(plain.table["pvalue"].tolist(), nan_ok=True)
    fit = rs.fit("life ~ arm", DATA, "weibull")
    assert fit.summary(exponentiate=True).table.loc["sigma", "estimate"] == approx(fit.params["sigma"])


def risk(p, arm):
    eta = p["Intercept"] + p["sex[T.M]"] * (DATA["sex"] == "M") + p["age"] * DATA["age"] + p.get(f"arm[T.{arm}]", 0)
    return special.expit(np.asarray(eta, dtype=float)).mean()


@pytest.mark.parametrize(
    ("target", "function", "null"),
    [
        (rs.difference("arm", "P", "A"), lambda p: risk(p, "P") - risk(p, "A"), 0),
        (rs.ratio("arm", "P", "A"), lambda p: risk(p, "P") / risk(p, "A"), 1),
        (np.log(rs.ratio("arm", "B", "A")), lambda p: np.log(risk(p, "B") / risk(p, "A")), 0),
        (100 * (1 - rs.ratio("arm", "A", "P")), lambda p: 100 - 100 * risk(p, "A") / risk(p, "P"), 0),
    ],
)
def test_an_average_over_the_rows_is_the_function_written_out(target, function, null):
    ours, written = pickle.loads(pickle.dumps(RISK.infer(target))), RISK.infer(function)
    assert list(ours.interval()) == approx(list(written.interval()), rel=5e-3)
    assert ours.null_hypothesis() == (approx(null, abs=1e-12), "two-sided")
    assert eval(repr(target), {"rs": rs, "np": np}) == target


def test_every_measure_of_one_effect_has_one_pvalue():
    difference = rs.difference("arm", "B", "A")
    interests = {"odds": "exp(arm[T.B])", "risk": difference, "ratio": rs.ratio("arm", "B", "A"), "NNT": 1 / difference}
    result = RISK.summary(interests=interests)
    assert result.table["pvalue"].tolist() == approx([RISK.test("arm[T.B]").pvalue] * 4, rel=1e-4)
    low, high = result.rows["risk"].limits
    assert np.ravel(result.rows["NNT"].limits.pieces) == approx([-np.inf, 1 / low, 1 / high, np.inf], rel=1e-5)


def test_a_difference_in_a_linear_model_is_exact():
    fit = rs.fit("y ~ arm * age", DATA)
    limits = fit.infer(rs.difference("arm", "P", "A")).interval()
    assert limits.method == "exact"
    assert list(limits) == approx(list(fit.infer(f"arm[T.P] + {DATA['age'].mean()} * arm[T.P]:age").interval()))


def test_grouping_the_rows_changes_no_average():
    cells = {"arm": list("AABB"), "sex": list("FMFM"), "ill": [2, 9, 1, 1], "n": [10, 14, 12, 3]}
    single = {name: np.repeat(cells[name], cells["n"]) for name in ("arm", "sex")}
    single["ill"] = np.concatenate([np.arange(n) < ill for ill, n in zip(cells["ill"], cells["n"])])
    fits = rs.fit("ill ~ arm + sex", cells, "binomial", trials="n"), rs.fit("ill ~ arm + sex", single, "binomial")
    first, second = (list(fit.infer(rs.difference("arm", "B", "A")).interval()) for fit in fits)
    assert first == approx(second, rel=1e-4)


def test_a_comparison_has_a_posterior_and_a_coverage():
    difference = RISK.infer(rs.difference("arm", "P", "A"))
    table = difference.sensitivity(["flat"]).table
    assert table.loc["flat", "probability"] == approx(RISK.infer("arm[T.P]").posterior().sf(0), abs=2e-3)
    assert difference.coverage("auto", replicates=600).table["coverage"].iloc[0] == approx(0.95, abs=0.025)


def test_relative_potency():
    fit = rs.fit("dead ~ drug + log(dose)", ASSAY, "binomial", trials=10)
    expected = fit.infer("exp(-drug[T.s] / log(dose))").interval()
    doses = [rs.effective_dose(0.5, "dose", {"drug": drug}) for drug in "sT"]
    for potency in (doses[0] / doses[1], rs.ratio("drug", "s", "T", of=rs.effective_dose(0.9, "dose"))):
        assert list(fit.infer(potency).interval()) == approx(list(expected), rel=1e-5)
        assert fit.infer(potency).null_hypothesis()[0] == approx(1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: RISK.pairwise("age"), "Its factors are 'arm', 'sex'"),
        (lambda: RISK.pairwise("arm", control="Q"), "Its levels are 'A', 'B', 'P'"),
        (lambda: RISK.pairwise("arm", at={"agee": 1}), "It uses 'arm', 'sex', 'age'"),
        (lambda: RISK.infer(rs.difference("arm", "Q", "A")), "Its levels are 'A', 'B', 'P'"),
        (lambda: RISK.infer(rs.difference("y", 1, 0)), "It uses 'arm', 'sex', 'age'"),
        (lambda: rs.ratio("arm", "A", "A"), "two different values"),
        (lambda: rs.mean_at() + "age", "finite numbers"),
        (lambda: np.floor(rs.mean_at()), "cannot go through floor"),
        (lambda: RISK.summary(interests=["age", "age"]), "two are called 'age'"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(rs.InputError, match=words):
        call()


def test_a_comparison_that_needs_an_empty_cell_is_refused():
    kept = ~((DATA["arm"] == "P") & (DATA["sex"] == "M"))
    fit = rs.fit("life ~ arm * sex", {name: values[kept] for name, values in DATA.items()}, "gamma")
    with pytest.raises(rs.NotAvailableError, match="They identify 'B - A'"):
        fit.pairwise("arm")
    with pytest.raises(rs.NotAvailableError, match="not identified"):
        fit.infer(rs.difference("arm", "P", "A"))
    assert len(fit.pairwise("arm", at={"sex": "F"}).table) == 3
    assert fit.infer(rs.difference("arm", "B", "A")).standard_error > 0


def test_pairs_of_small_binomial_arms_hold_together_at_their_level():
    def size(trials):
        differ = np.zeros((trials + 1, trials + 1), bool)
        for low, high in zip(*np.triu_indices(trials + 1, 3)):
            if low + high <= trials:
                fit = rs.fit(
                    "y ~ arm", {"arm": list("abc"), "y": [low, high, (low + high) // 2]}, "binomial", trials=trials
                )
                differ[low, high] = differ[trials - high, trials - low] = (
                    fit.pairwise("arm").rows["b - a"].pvalue < 0.05
                )
        outcomes = np.indices([trials + 1] * 3)
        return stats.binom.pmf(outcomes, trials, 0.4).prod(0)[differ[outcomes.min(0), outcomes.max(0)]].sum()

    # Any one size is moved up or down by where the level falls between two counts.
    assert np.mean([size(trials) for trials in (9, 10, 11, 12)]) == approx(0.05, abs=0.007)
