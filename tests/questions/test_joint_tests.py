"""Joint tests, against exact F, the partitioned formula, and each other."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import rootstar as rs
from rootstar.theory import joint


def layout(seed=0, rows=30):
    rng = np.random.default_rng(seed)
    a, b, x = rng.choice(list("pqr"), rows), rng.choice(list("uv"), rows), rng.normal(size=rows)
    eta = 0.6 * (a == "q") + 0.5 * (b == "v") + 0.4 * x
    return {
        **{"a": a, "b": b, "x": x, "z": rng.normal(size=rows), "y": eta + rng.normal(size=rows)},
        **{"count": rng.poisson(np.exp(1 + eta)), "life": np.exp(eta) * rng.weibull(2, rows)},
    }


DATA = layout()


def deviance(formula, family="normal", **options):
    return -2 * rs.fit(formula, DATA, family, **options).loglik


def squares(formula):
    return 30 * rs.fit(formula, DATA).params["sigma"] ** 2


def test_an_unbalanced_analysis_of_variance_is_of_type_two():
    table, error = rs.fit("y ~ a * b + x", DATA).anova().table, squares("y ~ a * b + x") / 23
    drops = {"a": ("b + x", "a + b + x"), "x": ("a * b", "a * b + x"), "a:b": ("a + b + x", "a * b + x")}
    for term, (without, within) in drops.items():
        df = table.loc[term, "df"]
        ratio = (squares(f"y ~ {without}") - squares(f"y ~ {within}")) / df / error
        assert table.loc[term, ["statistic", "pvalue"]].tolist() == approx([ratio, stats.f.sf(ratio, df, 23)])


@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("life", "weibull")])
def test_likelihood_ratios_leave_out_the_higher_terms(response, family):
    table = rs.fit(f"{response} ~ a * b", DATA, family).anova("profile").table
    for term, other in ("ab", "ba"):
        expected = deviance(f"{response} ~ {other}", family) - deviance(f"{response} ~ a + b", family)
        assert table.loc[term, "statistic"] == approx(expected, rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "wald", "profile"])
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("life", "gamma")])
def test_the_coding_of_a_factor_does_not_matter(response, family, method):
    plain, summed = (rs.fit(f"{response} ~ {a} * b", DATA, family).anova(method) for a in ("a", "C(a, Sum)"))
    assert summed.table["pvalue"].tolist() == approx(plain.table["pvalue"].tolist(), rel=1e-4)


def test_an_empty_cell_costs_a_degree_of_freedom():
    kept = ~((DATA["a"] == "r") & (DATA["b"] == "v"))
    data = {name: values[kept] for name, values in DATA.items()}
    table = rs.fit("count ~ a * b", data, "poisson").anova("profile").table
    assert table["df"].tolist() == [2, 1, 1]
    assert table.loc["a", "pvalue"] == approx(rs.fit("count ~ a + b", data, "poisson").test("a", "profile").pvalue)


def test_every_way_of_stating_a_hypothesis_agrees():
    fit = rs.fit("life ~ a + x", DATA, "gamma")
    ways = [
        fit.test(["a"]),
        fit.test(["a[T.q] = a[T.r]", "a[T.r]", "a[T.q]"]),
        fit.test(["exp(a[T.q]) = 1", lambda p: p["a[T.r]"] * p["shape"] + p["a[T.q]"]]),
        fit.test([rs.ratio("a", "q", "p"), rs.difference("a", "r", "p")]),
        fit.test(against=rs.fit("life ~ x", DATA, "gamma")),
    ]
    assert [way.df for way in ways] == [2] * 5
    assert [way.pvalue for way in ways] == approx([fit.test("a").pvalue] * 5, rel=1e-4)


def test_a_curved_hypothesis_equals_the_flat_one_in_other_parameters():
    x = np.repeat([0.5, 1, 2, 4, 8], 2)
    data = {"x": x, "y": 10 * x / (2 + x) + np.random.default_rng(1).normal(0, 0.5, 10)}
    curved = rs.fit("y ~ top * x / (half + x)", data, start={"top": 9, "half": 2}).test(["top / half = 6", "sigma = 1"])
    flat = rs.fit("y ~ rate * x / (1 + x / half)", data, start={"rate": 5, "half": 2}).test(["rate = 6", "sigma = 1"])
    assert curved.pvalue == approx(flat.pvalue, rel=1e-4)


def test_the_adjustment_is_skovgaards_partitioned_formula():
    rng = np.random.default_rng(0)
    j_hat, j_tilde, expected = (root @ root.T + 4 * np.eye(4) for root in rng.normal(size=(3, 4, 4)))
    m_hat, m_tilde = 3 * np.eye(4) + 0.3 * rng.normal(size=(2, 4, 4))
    score, w = np.array([1.5, -0.7, 0, 0]), 3.0
    gap, det = m_tilde @ score + 0.1, np.linalg.det
    gamma = (score @ np.linalg.solve(expected, score)) / (gap @ np.linalg.solve(m_tilde.T, score))
    gamma *= (
        det(m_hat) / det(m_tilde) * np.sqrt(det(expected) / det(j_hat) * det(j_tilde[2:, 2:]) / det(expected[2:, 2:]))
    )
    pairs = (j_hat[None], j_tilde[None]), (gap[None], np.zeros((1, 4))), (m_hat[None], m_tilde[None])
    gradients = np.array([[[2.0, 1, 0, 0], [0, 3, 0, 0]]])
    assert joint.log_gamma(np.array([w]), score[None], gradients, expected[None], *pairs) == approx(np.log(gamma))


@pytest.mark.parametrize("spread", [1.0, 0.0])
def test_balanced_clusters_give_the_f_of_their_means(spread):
    rng, cluster = np.random.default_rng(3), np.arange(36) // 4
    noise = rng.normal(size=(9, 4))
    y = (
        (noise - 0.6 * noise.mean(1, keepdims=True)).ravel()
        + spread * rng.normal(size=9)[cluster]
        + 0.3 * (cluster % 3)
    )
    fit = rs.fit("y ~ C(arm) + (1 | cluster)", {"y": y, "cluster": cluster, "arm": cluster % 3})
    assert (fit.params["sd_cluster"] == 0) == (spread == 0)
    assert fit.test("arm").pvalue == approx(stats.f_oneway(*y.reshape(3, 3, 4).mean(2).T).pvalue, rel=0.05)


def test_a_separated_table_gets_its_enumerated_tail():
    sizes, events = np.array([6, 6, 6]), np.array([0, 3, 5])
    result = rs.fit("y ~ g", {"y": events, "g": list("abc")}, "binomial", trials=6).test("g")

    def ratios(y):
        def loglik(y, n):
            return special.xlogy(y, y / n) + special.xlogy(n - y, 1 - y / n)

        return 2 * (loglik(y, 6).sum(-1) - loglik(y.sum(-1), 18))

    outcomes = np.indices((7, 7, 7)).reshape(3, -1).T
    gaps, chances = ratios(outcomes) - ratios(events), stats.binom.pmf(outcomes, sizes, 8 / 18).prod(1)
    assert result.pvalue == approx(chances @ ((gaps > 1e-6) + (np.abs(gaps) < 1e-6) / 2), rel=1e-3)
    with pytest.raises(rs.NotAvailableError, match="separation"):
        rs.fit("y ~ g", {"y": events, "g": list("abc")}, "binomial", trials=6).test("g", "wald")


@pytest.mark.parametrize(
    ("larger", "smaller", "df"),
    [
        (("life ~ a + x", "weibull", {}), ("life ~ x", "exponential", {}), 3),
        (("y ~ a", "normal", {"dispersion": "~ a"}), ("y ~ a", "normal", {}), 2),
        (("y ~ a + x", "normal", {}), ("y ~ I(a == 'q') + offset(x)", "normal", {}), 2),
        (("y ~ x + z", "cauchy", {}), ("y ~ 1", "cauchy", {}), 2),
        (("count ~ a", "negative_binomial", {}), ("count ~ a", "poisson", {}), 1),
        (("y ~ x + z + (1 | a)", "normal", {}), ("y ~ x", "normal", {}), 2),
        (
            ("y ~ m + s * x", "normal", {"start": {"m": 0, "s": 1}, "by": {"m": "a"}}),
            ("y ~ m + x", "normal", {"start": {"m": 0}}),
            3,
        ),
    ],
)
def test_a_smaller_fit_is_found_within_a_larger(larger, smaller, df):
    large, small = (rs.fit(formula, DATA, family, **options) for formula, family, options in (larger, smaller))
    result = large.test(against=small, method="profile")
    assert (result.df, result.statistic) == (df, approx(2 * (large.loglik - small.loglik), abs=1e-5))


def test_a_users_model_has_the_built_in_models_test():
    matrix = np.column_stack([DATA["x"], DATA["z"]])
    own = rs.fit_distribution(
        lambda p: stats.poisson(np.exp(p["a"] + matrix @ p["b"])), DATA["count"], {"a": 1, "b": [0, 0]}
    )
    assert own.test("b").statistic == approx(
        rs.fit("count ~ x + z", DATA, "poisson").test(["x", "z"]).statistic, rel=1e-3
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.test("c"), "The terms are 'a', 'b', 'x', 'a:b'"),
        (lambda fit: fit.test([]), "nothing to test"),
        (lambda fit: fit.test(), "either"),
        (lambda fit: fit.test(["a", "x"]), "baseline"),
        (lambda fit: fit.test(["x", "x = 1"]), "at once"),
        (lambda fit: fit.test(["x", "sigma"]), "cannot be held at 0"),
        (lambda fit: fit.test("a", "rstar"), "'calibrated'"),
        (lambda fit: fit.test(against=rs.fit("y ~ z", DATA)), "not nested"),
        (lambda fit: fit.test(against=rs.fit("life ~ x", DATA)), "different responses"),
        (lambda fit: fit.test(against=rs.fit("y ~ a * b * x", DATA)), "larger fit"),
        (lambda fit: fit.test("x").size(at={"x": 1}), "hypothesis is false"),
        (lambda fit: rs.fit("y ~ 1", DATA).anova(), "no terms"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(rs.InputError, match=words):
        call(rs.fit("y ~ a * b + x", DATA))


def test_the_size_of_f_is_nominal_and_that_of_the_likelihood_ratio_is_not():
    result = pickle.loads(pickle.dumps(rs.fit("y ~ a * b", DATA).test("a:b")))
    true_size = stats.f.sf(np.expm1(stats.chi2.isf(0.05, 2) / 30) * 12, 2, 24)
    assert result.size(["profile", "auto"]).table["size"].tolist() == approx([true_size, 0.05], abs=0.007)


def test_the_default_keeps_its_size_where_the_likelihood_ratio_does_not():
    data = {name: values[:14] for name, values in DATA.items()}
    sizes = rs.fit("life ~ x + z + b", data, "gamma").test(["x", "z"]).size(["profile", "auto"], 1500).table["size"]
    assert sizes["profile"] > 0.09
    assert sizes["auto"] == approx(0.05, abs=0.015)


def test_power_is_that_of_the_noncentral_laws():
    design = rs.plan("~ g", {"g": list("abc") * 5}, at={"Intercept": 0, "g[T.b]": 0, "g[T.c]": 1.5, "sigma": 1})
    study = design.test("g").power(at={"g[T.c]": [0, 1.5]})
    assert study.table["power"].tolist() == approx(
        [0.05, stats.ncf.sf(stats.f.isf(0.05, 2, 12), 2, 12, 7.5)], abs=0.012
    )
    one_sided = design.infer("g[T.c]").power(0.5, alternative="greater").table["power"].iloc[0]
    assert one_sided == approx(stats.nct.sf(stats.t.isf(0.05, 12), 12, 1 / np.sqrt(0.4)), abs=0.012)
    assert study.plot().get_ylabel() == "Power (%)"


def test_many_small_strata_are_conditioned_on():
    rng = np.random.default_rng(1)
    data = {"set": np.arange(120) // 2, "g": rng.choice(list("abc"), 120), "case": np.arange(120) % 2}
    fixed, given = rs.fit("case ~ g + C(set)", data, "binomial"), rs.fit("case ~ g", data, "binomial", strata="set")
    assert fixed.test("g").pvalue == approx(given.test("g").pvalue, rel=1e-4)
    assert fixed.test("g").size("auto", 400).table["size"].iloc[0] == approx(0.05, abs=0.03)


def test_a_variance_of_zero_in_a_lognormal_fit_is_near_to_its_analysis_of_variance():
    rng, cluster = np.random.default_rng(3), np.arange(36) // 3
    noise = rng.normal(size=(12, 3))
    y = (noise - 0.7 * noise.mean(1, keepdims=True)).ravel() + np.tile([0, 0.5, 1], 12)
    data = {"t": np.exp(y), "y": y, "cluster": cluster, "arm": list("abc") * 12}
    fit = rs.fit("t ~ arm + (1 | cluster)", data, "lognormal")
    result = fit.test("arm")
    assert (fit.params["sd_cluster"], result.method) == (0, "scheffe")
    assert result.pvalue == approx(rs.fit("y ~ arm", data).test("arm").pvalue, rel=0.2)


@pytest.mark.parametrize("size", [3, 12])
def test_equal_variances_in_equal_groups_agree_with_bartlett(size):
    """With equal groups the two statistics rank the data alike. In groups of 3, w** would find almost nothing."""
    groups = np.random.default_rng(size).normal(size=(8, size)) * np.geomspace(1, {3: 8, 12: 2.5}[size], 8)[:, None]
    data = {"y": groups.ravel(), "g": np.repeat(list("abcdefgh"), size)}
    expected = stats.bartlett(*groups).pvalue
    assert 0.001 < expected < 0.3
    assert rs.fit("y ~ g", data, dispersion="~ g").test("dispersion[g]").pvalue == approx(expected, rel=0.4)


def test_many_rates_from_one_failure_each():
    times = np.geomspace(1, 1000, 8)
    result = rs.fit("time ~ g", {"time": times, "g": list("abcdefgh")}, "exponential").test("g")
    draws = np.random.default_rng(0).exponential(size=(100_000, 8))
    spread = np.log(draws.mean(1)) - np.log(draws).mean(1)
    assert result.pvalue == approx(np.mean(spread > np.log(times.mean()) - np.log(times).mean()), rel=0.35)
