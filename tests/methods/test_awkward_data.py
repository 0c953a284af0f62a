"""Data on which the plain formulas fail: the default is still right, or refuses with the cause."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import rootstar as rs

INF = math.inf
SEPARATED = {"y": [0] * 5 + [1] * 5, "x": np.arange(1.0, 11)}
ZERO_CELL = {"y": [0, 5], "n": [8, 9], "x": [1, 0]}


def conditional_mid_p(y, x, slope):
    """Half the chance of the observed outcome among those with its total: the mid-p value when it is the extreme."""
    sums = [x[list(chosen)].sum() for chosen in itertools.combinations(range(len(y)), int(y.sum()))]
    return np.exp(slope * (x @ y) - special.logsumexp(slope * np.array(sums))) / 2


@pytest.mark.parametrize("seed", range(8))
def test_separation_limit_has_the_exact_mid_p_tail(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.standard_normal(12)) * 10.0 ** rng.integers(-5, 5)
    y = (np.arange(12) >= rng.integers(3, 9)).astype(float)
    slope = rs.fit("y ~ x", {"x": x, "y": y}, family="binomial").infer("x")
    limits = slope.interval()
    assert (slope.estimate, limits.upper, limits.method) == (INF, INF, "separation")
    assert conditional_mid_p(y, x, limits.lower) == pytest.approx(0.025, abs=0.003)


@pytest.mark.parametrize("seed", range(40))
def test_separation_is_found_exactly_when_a_linear_programme_finds_it(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(12), rng.standard_normal(12), rng.random(12) < 0.3])
    X[0, 2] = 1
    y = rng.random(12) < special.expit(2 * X[:, 1])
    signed = X * np.where(y, 1, -1)[:, None]
    gain = -optimize.linprog(-signed.sum(0), -signed, np.zeros(12), bounds=(-1, 1)).fun
    estimates = rs.fit_arrays(X, y, family="binomial").params
    assert (len(estimates) < 3 or np.isinf(list(estimates.values())).any()) == (gain > 1e-9)


def test_separation_limit_does_not_depend_on_a_nuisance_covariates_units():
    z = np.array([0.3, -1.2, 0.8, 1.5, -0.4, 0.9, -0.7, 0.2, -1.1, 0.6])
    lower = [
        rs.fit("y ~ x + z", {**SEPARATED, "z": units}, family="binomial").infer("x").interval().lower
        for units in (z, 1000 * z + 7)
    ]
    assert lower[0] == pytest.approx(lower[1], rel=1e-5)
    other = rs.fit("y ~ x + z", {**SEPARATED, "z": z}, family="binomial").infer("z")
    assert list(other.interval()) == [-INF, INF]
    assert other.test(3).pvalue == pytest.approx(1, abs=1e-3)
    with pytest.raises(rs.NotAvailableError, match="no estimate"):
        _ = other.estimate


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_zero_cell_has_the_mid_p_value_under_every_link(link):
    effect = rs.fit("y ~ x", ZERO_CELL, family="binomial", link=link, trials="n").infer("x")
    assert effect.estimate == -INF
    assert effect.test(0, alternative="less").pvalue == pytest.approx(stats.hypergeom.pmf(0, 17, 5, 8) / 2, rel=0.02)


def test_risk_ratio_with_a_zero_cell_is_the_same_in_either_link():
    logit, log = (rs.fit("y ~ x", ZERO_CELL, family="binomial", link=link, trials="n") for link in ("logit", "log"))
    ratio = logit.infer("expit(Intercept + x) / expit(Intercept)")
    assert ratio.estimate == 0
    assert list(ratio.interval()) == pytest.approx(list(log.infer("exp(x)").interval()), abs=0.02)


def test_no_events():
    mean = rs.fit("y ~ 1", {"y": [0] * 6}, family="poisson").infer(rs.mean_at({}))
    assert list(mean.interval()) == pytest.approx([0, -math.log(0.05) / 6])
    for method in ("wald", "rstar"):
        with pytest.raises(rs.NotAvailableError, match="infinite"):
            mean.interval(method=method)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_an_infinite_nuisance_coefficient_just_removes_its_rows(link):
    kept = {"y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1], "x": list(range(12))}
    whole = {"y": [*kept["y"], 1, 1], "x": [*kept["x"], 2, 5], "g": [0] * 12 + [1, 1]}
    slope = rs.fit("y ~ x + g", whole, family="binomial", link=link).infer("x")
    alone = rs.fit("y ~ x", kept, family="binomial", link=link).infer("x")
    assert [slope.estimate, *slope.interval()] == pytest.approx([alone.estimate, *alone.interval()], rel=1e-5)


def test_ed50_of_separated_data_covers_the_gap():
    limits = rs.fit("y ~ x", SEPARATED, family="binomial").infer(rs.effective_dose(0.5, "x")).interval()
    assert 2 < limits.lower < 5
    assert limits.lower + limits.upper == pytest.approx(11)


def test_as_many_nuisance_parameters_as_pairs():
    pair = np.arange(60) // 2
    y = pair + np.random.default_rng(2).standard_normal(60)
    fit = rs.fit_distribution(
        lambda p: stats.norm(p["mu"][pair], p["sigma"]), y, {"mu": np.zeros(30), "sigma": 5.0}, {"sigma": (0, None)}
    )
    exact = np.sqrt((np.diff(y)[::2] ** 2).sum() / 2 / stats.chi2.ppf([0.975, 0.025], 30))
    assert list(fit.infer("sigma").interval()) == pytest.approx(exact, rel=1e-3)


def test_rstar_is_held_where_it_turns_round():
    y = np.array([5.0] + [0] * 9)
    length = rs.fit_distribution(lambda p: stats.norm(p["mu"]), y, {"mu": y}).infer(
        lambda p: (p["mu"] ** 2).sum() ** 0.5
    )
    assert length.test(0.01, "rstar", "greater").pvalue > 0.7
    assert 2.24 < length.test(0.01).statistic < stats.norm.isf(stats.chi2.sf(25, 10))
    assert stats.ncx2.cdf(25, 10, np.square(list(length.interval()))) == pytest.approx([0.975, 0.025], abs=0.005)


def test_a_product_of_two_null_effects_keeps_its_estimate_inside():
    data = {"y": [3, 5, 4, 4, 5, 3, 4, 5], "a": [0, 1] * 4, "b": [0, 0, 1, 1] * 2}
    product = rs.fit("y ~ a + b", data, family="poisson").infer("a * b")
    limits = product.interval()
    assert product.estimate in limits
    assert np.all(np.diff(product.pvalue_function(np.linspace(*limits, 41))["statistic"]) < 0)


def test_aliased_columns_answer_what_is_estimable():
    rng = np.random.default_rng(0)
    data = {name: rng.standard_normal(10) for name in "yxz"}
    aliased, plain = rs.fit("y ~ x + w + z", {**data, "w": 2 * data["x"]}), rs.fit("y ~ x + z", data)
    assert list(aliased.infer("x + 2 * w").interval()) == pytest.approx(list(plain.infer("x").interval()))
    assert aliased.params == pytest.approx({name: plain.params[name] for name in ("Intercept", "z", "sigma")})
    with pytest.raises(rs.NotAvailableError, match="'x', 'w'"):
        aliased.infer("x")


def test_parameters_that_enter_only_as_a_product():
    data = {"x": np.arange(1.0, 9), "y": 2 * np.arange(1.0, 9) + np.tile([0.3, -0.3], 4)}
    fit = rs.fit("y ~ a * b * x", data, start={"a": 1, "b": 1})
    exact = rs.fit("y ~ 0 + x", data).infer("x").interval()
    assert list(fit.infer("a * b").interval()) == pytest.approx(list(exact), abs=1e-3)
    with pytest.raises(rs.NotAvailableError, match="not identified"):
        fit.infer("a")


def test_a_perfect_fit_is_refused():
    with pytest.raises(rs.FitError, match="unbounded"):
        rs.fit("y ~ x", {"x": np.arange(6), "y": 0.4 + 0.1 * np.arange(6)})


def test_one_partly_killed_group_fixes_the_ld50_estimate():
    fit = rs.fit("y ~ log(x)", {"x": [1, 2, 4, 8, 16], "y": [0, 0, 2, 6, 6]}, family="binomial", trials=6)
    assert fit.infer(rs.effective_dose(0.5, "x")).estimate == pytest.approx(4)


def test_no_failures_with_continuity_gives_the_reliability_standard():
    fit = rs.fit("t ~ 1", {"t": [1000] * 12, "failed": [0] * 12}, family="exponential", event="failed")
    life = fit.infer(rs.mean_at()).interval(0.9, side="lower", continuity=True)
    assert life.lower == pytest.approx(12_000 / math.log(10))


@pytest.mark.parametrize("seed", range(6))
def test_log_link_finds_the_maximum_on_its_wall(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(15), np.linspace(0, 1, 15), rng.standard_normal(15)])
    y = np.append(rng.random(12) < np.exp(-1.5 * (1 - X[:12, 1])), [1, 1, 1])

    def misfit(beta):
        return -(y @ X @ beta + np.log1p(-np.exp(np.minimum(X[y == 0] @ beta, -1e-12))).sum())

    best = optimize.minimize(misfit, [-1, 0, 0], constraints=optimize.LinearConstraint(X, ub=0), tol=1e-12)
    assert rs.fit_arrays(X, y, family="binomial", link="log").loglik == pytest.approx(-best.fun, abs=1e-5)


@pytest.mark.parametrize("family", ["cauchy", "huber", "logistic_errors"])
@pytest.mark.parametrize("seed", range(4))
def test_limits_and_tests_agree_under_heavy_tails(family, seed):
    rng = np.random.default_rng(seed)
    slope = rs.fit("y ~ x", {"x": rng.standard_normal(7), "y": rng.standard_t(2, 7)}, family=family).infer("x")
    limits = slope.interval()
    for value in limits.lower + (limits.upper - limits.lower) * np.array([-0.3, -0.01, 0.01, 0.4, 0.99, 1.01]):
        assert (slope.test(value).pvalue > 0.05) == (value in limits)


def test_a_posterior_that_diverges_only_beyond_a_valley_is_refused():
    """Flat in a gamma's shape a and scale, the integral over the scale diverges for every a below 1 / n."""
    y, positive = np.array([0.3, 1.2, 2.2, 0.7, 3.1, 1.5, 0.9, 1.9]), {"a": (0, None), "s": (0, None)}
    shape = rs.fit_distribution(lambda p: stats.gamma(p["a"], scale=p["s"]), y, {"a": 1, "s": 1}, positive).infer("a")
    with pytest.raises(rs.NotAvailableError, match=r"improper.*s goes to inf"):
        shape.posterior("flat")
    grid = np.linspace(0.01, 25, 5000)
    logs = grid * np.log(y).sum() - 8 * special.gammaln(grid) + special.gammaln(8 * grid) - 8 * grid * np.log(y.sum())
    below = np.exp(logs[grid <= 1.5]).sum() / np.exp(logs).sum()
    assert shape.posterior(rs.priors.log_flat("s")).cdf(1.5) == pytest.approx(below, abs=0.002)


@pytest.mark.parametrize(("counts", "low", "high"), [([3, 0], 5, 7), ([0, 8], 0.8, 2.4)])
def test_signal_over_background_with_an_empty_region(counts, low, high):
    def means(p):
        return np.array([p["signal"] + p["background"], 3 * p["background"]])

    fit = rs.fit_likelihood(
        lambda p, y: stats.poisson.logpmf(y, means(p)),
        counts,
        {"signal": 1, "background": 1},
        {"signal": (0, None), "background": (0, None)},
        lambda p, rng: rng.poisson(means(p)),
    )
    assert low < fit.infer("signal").interval(0.9, side="upper").upper < high


def test_a_mode_that_only_the_profile_finds_serves_tests_and_limits_alike():
    x = np.fromstring(
        "1.4893 2.0415 1.0603 1.1333 1.0955 1.4362 0.5983 1.3294 1.5685 2.1999 "
        "2.3206 1.66 0.239 0.5775 0.8847 2.4771 0.3552 1.8542 2.0943 1.7184",
        sep=" ",
    )
    y = np.fromstring(
        "-0.1998 0.3495 1.5497 1.4378 1.0668 1.0499 1.6372 0.5331 0.2948 0.732 "
        "0.373 0.146 2.1102 1.4126 1.6527 0.0011 1.8583 0.6697 0.1628 0.617",
        sep=" ",
    )
    slope = rs.fit("y ~ x + g", {"x": x, "y": y, "g": np.arange(20) % 2}, family="cauchy").infer("x")
    assert [slope.test(limit).pvalue for limit in slope.interval()] == pytest.approx([0.05, 0.05], abs=1e-4)


def test_nearly_separated_data_mirror_their_limits():
    x = np.array([-0.170273, -1.466199, 0.289645, 0.554977, 1.630623, 0.390074, -0.96683, -0.53307])
    data = {"y": [2, 0, 1, 2, 2, 1, 0, 2], "g": list("abcabcab")}
    plain, negated = (
        rs.fit("y ~ x + g", data | {"x": sign * x}, family="binomial", trials=2).infer("x").interval()
        for sign in (1, -1)
    )
    assert list(plain) == pytest.approx([-negated.upper, -negated.lower], rel=1e-4)
    assert plain.method == "separation"


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity")])
@pytest.mark.parametrize("rows", [300, 3000])
def test_many_rows_that_press_on_an_edge(family, link, rows):
    rng = np.random.default_rng(rows)
    x = rng.uniform(0, 3, rows)
    y = rng.binomial(1, special.expit(4 - 2.5 * x))

    def highest(slope):
        """Over the intercepts that keep every mean in its range."""
        top = {"log": 0, "identity": 1 if family == "binomial" else 9}[link] - (slope * x).max()
        bottom = top - 3 if link == "log" else -(slope * x).min()

        def minus(intercept):
            mean = np.exp(intercept + slope * x) if link == "log" else intercept + slope * x
            return -(stats.bernoulli if family == "binomial" else stats.poisson).logpmf(y, mean).sum()

        return -optimize.minimize_scalar(minus, bounds=(bottom, top), options={"xatol": 1e-12}).fun

    fit = rs.fit("y ~ x", {"x": x, "y": y}, family, link=link)
    upper = fit.infer("x").interval(method="profile").upper
    assert 2 * (fit.loglik - highest(upper)) == pytest.approx(3.8415, abs=0.01)


def test_a_correlation_that_may_be_one_has_that_limit():
    x = [20, -26, -39, -28, 48, 78, 48, -83, 50, 128, 113, -53, -125, -89, -274, -18, 126, 7, -228, 314]
    y = [196, 166, 204, 201, 46, 37, 190, 281, 218, 124, 325, 390, 384, 482, 592, 178, 19, 140, 195, -104]
    assert rs.fit("y ~ x", {"x": x, "y": y}, correlation="ar1").infer("rho").interval().upper == 1
