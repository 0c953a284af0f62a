"""Nonlinear means and variance functions, against the linear models that they can restate."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import rootstar as rs
from rootstar.numerics import differences, quietly

CALCIUM = rs.datasets.calcium()
UPTAKE = "cal ~ b0 * (1 - exp(-b1 * time))"
DOSES = np.array([0, 1, 2, 4, 8, 64])
MORTALITY = "dead ~ c + (1 - c) * expit(a + b * log(dose))"


def ends(limits):
    return [limits.lower, limits.upper]


def mortality(dead, formula=MORTALITY, **start):
    start = start or {"c": 0.1, "a": 0, "b": 1}
    return rs.fit(formula, {"dose": DOSES, "dead": dead}, family="binomial", trials=20, start=start)


@pytest.mark.parametrize("start", [(4, 0.1), (1, 1), (0, 0), (-1, 100)])
@pytest.mark.parametrize(("minute", "nanomole"), [(1, 1), (1e5, 1e-6), (1e-5, 1e7)])
def test_rough_starts_in_wild_units_reach_the_estimate_of_nls(start, minute, nanomole):
    data = {"cal": CALCIUM.cal * nanomole, "time": CALCIUM.time * minute}
    fit = rs.fit(UPTAKE, data, start=dict(zip(["b0", "b1"], start)))
    assert [fit.params["b0"] / nanomole, fit.params["b1"] * minute] == pytest.approx([4.309365, 0.208478], rel=1e-5)


def test_growth_over_calendar_years_is_the_log_link():
    year = np.arange(1990.0, 2020)
    data = {"year": year, "y": 20 * np.exp((year - 1990) / 20) + 2 * np.cos(7 * year)}
    curved, linear = (
        rs.fit("y ~ a * exp(b * year)", data, start={"a": 1, "b": 0.01}),
        rs.fit("y ~ year", data, link="log"),
    )
    for name, same in (("b", "year"), ("a", "exp(Intercept)")):
        assert ends(curved.infer(name).interval()) == pytest.approx(
            ends(linear.infer(same).interval()), rel=1e-3, abs=0
        )


def test_a_frequency_is_not_traded_for_an_alias():
    x = np.linspace(0, 10, 30)
    data = {"x": x, "y": 2 * np.sin(1.3 * x + 0.5) + 0.3 * np.random.default_rng(1).standard_normal(30)}
    fit = rs.fit("y ~ a * sin(b * x + c)", data, start={"a": 1, "b": 1, "c": 0})
    assert fit.params["b"] == pytest.approx(1.3, abs=0.05)


def test_a_restated_logistic_regression_has_the_same_limits():
    data = {"dose": DOSES[1:], "dead": [1, 6, 12, 17, 20]}
    fits = [
        rs.fit(f"dead ~ {right}", data, family="binomial", trials=20, **options)
        for right, options in [
            ("log(dose)", {}),
            ("expit(a + b * log(dose))", {"start": {"a": 0, "b": 1}}),
            ("b * log(dose / half)", {"start": {"half": 1, "b": 1}, "link": "logit"}),
        ]
    ]
    linear, *others = (ends(fit.infer(rs.effective_dose(0.5, "dose")).interval()) for fit in fits)
    assert np.array(others) == pytest.approx(np.array([linear, linear]), rel=1e-4)


def test_a_known_variance_function_is_a_weight():
    weighted = rs.fit("cal ~ time", CALCIUM, weights="1 / time").infer("time").interval(method="rstar")
    assert ends(rs.fit("cal ~ time", CALCIUM, variance="time").infer("time").interval()) == pytest.approx(
        ends(weighted)
    )


@pytest.mark.parametrize(("formula", "start"), [("cal ~ log(time)", {"g": 1}), (UPTAKE, {"b0": 4, "b1": 0.1, "g": 1})])
def test_variance_as_a_power_of_the_mean(formula, start):
    fit = rs.fit(formula, CALCIUM, variance="mu**g", start=start, offset="time / 100")
    first, second, power, sigma = fit.params.values()
    curve = first * -np.expm1(-second * CALCIUM.time) if "b0" in start else first + second * np.log(CALCIUM.time)
    mean = curve + CALCIUM.time / 100
    assert fit.loglik == pytest.approx(stats.norm(mean, sigma * mean ** (power / 2)).logpdf(CALCIUM.cal).sum())
    quantile = fit.infer(rs.quantile_at(0.9, {"time": CALCIUM.time[0]})).estimate
    assert quantile == pytest.approx(stats.norm(mean[0], sigma * mean[0] ** (power / 2)).ppf(0.9))

    theta = fit.estimate.best.theta + 0.05
    with quietly():
        _, *numerical = differences.hessian(lambda at: fit.model.loglik(at[:, 0])[:, None], theta, np.full(4, 1e-3))
        _, score, information = fit.model.derivatives(theta)
    assert score == pytest.approx(numerical[0], abs=1e-5)
    assert information == pytest.approx(-numerical[1], abs=1e-4)


@pytest.mark.parametrize(
    "curve",
    [
        "expit(b * (log(dose) - log(half)))",
        "exp(b * log(dose / half)) / (1 + exp(b * log(dose / half)))",
        "dose**b / (half**b + dose**b)",
        "(1 - 1 / (1 + (dose / half)**b))",
        "1 / (1 + (half / dose)**b)",
    ],
)
def test_every_spelling_of_a_curve_allows_a_zero_dose(curve):
    dead = np.array([2, 3, 6, 12, 17, 20])

    def misfit(p):
        share = np.append(0, special.expit(p[2] * np.log(DOSES[1:] / p[1])))
        return -stats.binom.logpmf(dead, 20, p[0] + (1 - p[0]) * share).sum()

    direct = optimize.minimize(misfit, [0.1, 3.6, 2.1], method="Nelder-Mead", options={"xatol": 1e-6})
    fit = mortality(dead, f"dead ~ c + (1 - c) * {curve}", c=0.1, half=1, b=1)
    assert list(fit.params.values()) == pytest.approx(direct.x, rel=1e-4)
    usual = mortality(dead).infer("b").interval()
    assert ends(fit.infer("b").interval()) == pytest.approx(ends(usual), rel=1e-4)


def test_a_root_of_a_zero_dose():
    data = {"x": [0, 1, 4, 9, 16], "y": [1.1, 2.9, 5.2, 6.8, 9.1]}
    curved = rs.fit("y ~ a + sqrt(b * x)", data, start={"a": 0, "b": 1})
    assert curved.params["b"] == pytest.approx(rs.fit("y ~ sqrt(x)", data).params["sqrt(x)"] ** 2)


def test_control_mortality_may_be_estimated_at_zero():
    fit = mortality([0, 1, 6, 12, 17, 20])
    plain = rs.fit("dead ~ log(dose)", {"dose": DOSES[1:], "dead": [1, 6, 12, 17, 20]}, family="binomial", trials=20)
    assert list(fit.params.values()) == pytest.approx([0, *plain.params.values()], rel=1e-6)
    # The dosed groups can only lower the exact mid-p limit of the controls alone.
    assert 0 == fit.infer("c").interval().lower < fit.infer("c").interval().upper < 1 - 0.05 ** (1 / 20)


def test_a_step_in_mortality_is_an_infinite_slope():
    slope = mortality([2, 1, 2, 20, 20, 20]).infer("b")
    assert slope.estimate == slope.interval().upper == np.inf
    assert 1 < slope.interval().lower < slope.interval(method="profile").lower


def test_an_estimate_may_lie_on_a_bound():
    fit = rs.fit(UPTAKE, CALCIUM, start={"b0": 3, "b1": 0.1}, bounds={"b0": (None, 4)})
    assert fit.params["b0"] == fit.infer("b0").interval().upper == 4


def test_the_users_labelling_of_a_symmetric_curve_is_kept():
    t = np.linspace(0, 10, 30)
    data = {"t": t, "y": 5 * np.exp(-2 * t) + 2 * np.exp(-0.2 * t) + 0.02 * np.cos(9 * t)}
    for fast, slow in ("kl", "lk"):
        fit = rs.fit("y ~ a * exp(-k * t) + b * exp(-l * t)", data, start={"a": 3, "b": 3, fast: 1, slow: 0.1})
        assert np.mean(fit.infer(fast).interval().pieces, axis=1) == pytest.approx([2], abs=0.1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (UPTAKE, {"start": {"b0": 4, "b1": 1, "b2": 1}}, "'b2'"),
        (UPTAKE, {"start": {"b0": 4, "b1": "fast"}}, "one number"),
        (UPTAKE, {"start": {"b0": 4, "b1": 1}, "bounds": {"b1": (2, 3)}}, "starts at 1"),
        (UPTAKE, {"start": {"b0": 4, "b1": 1}, "bounds": {"b1": 2}}, "low, high"),
        (UPTAKE, {"start": {"b0": 4, "b1": 1}, "variance": "time - 1"}, "variance is not positive and finite in row 1"),
        ("cal ~ log(-a * time)", {"start": {"a": 1}}, "not a finite number in row 1"),
        ("cal ~ time", {"start": {"a": 1}}, "uses no parameter"),
        ("I(2 * time**2) ~ a * time**b", {"start": {"a": 1, "b": 1}}, "exactly"),
    ],
)
def test_refusals_name_the_cause(formula, options, message):
    with pytest.raises(rs.RootstarError, match=message):
        rs.fit(formula, CALCIUM, **options)
