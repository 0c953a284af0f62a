"""The cumulative link model: its definition, R's numbers, and the models that it reduces to."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import rootstar as rs
from rootstar.curve.point import Point
from rootstar.methods.default import auto
from rootstar.models.regression.linear import linear_predictors
from rootstar.models.regression.model import Regression
from rootstar.numerics import differences, quietly
from rootstar.optimum.estimate import estimate
from rootstar.optimum.profile import Profile

Y = np.array([1, 1, 2, 1, 3, 2, 2, 4, 1, 3, 2, 3, 4, 2, 4, 3, 1, 4, 4, 3])
DATA = {"y": Y, "x": np.arange(20) / 10, "g": np.arange(20) % 2}
LAWS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
# From R's clm: the coefficient of x, the threshold 2|3, the log-likelihood, and the profile limits of x.
CLM = {
    "logit": [2.1509, 1.8776, -24.1000, 0.5508, 3.9876],
    "probit": [1.2127, 1.1505, -24.2848, 0.2953, 2.1696],
    "cloglog": [1.5158, 0.9403, -24.0000, 0.4123, 2.7823],
}
every_link = pytest.mark.parametrize("link", LAWS)


@pytest.fixture(autouse=True)
def engine_is_quiet():
    with quietly():
        yield


def ordinal(data=DATA, formula="y ~ x + g", **options):
    return rs.fit(formula, data, family="ordinal", **options)


@every_link
def test_agrees_with_clm(link):
    fit = ordinal(link=link)
    assert fit.names == ("x", "g", "1|2", "2|3", "3|4")
    found = [fit.params["x"], fit.params["2|3"], fit.loglik, *fit.infer("x").interval(method="profile")]
    assert found == approx(CLM[link], abs=5e-4)


@every_link
def test_the_table_and_the_rows_have_one_likelihood_and_one_phi(link):
    fit = ordinal(link=link)
    table, fitted, response = fit.model, fit.estimate.best.theta, (Y[None] - 1.0,)
    predictors, parameters = linear_predictors(table.family, response, fit.design.matrix, fit.design.names, None)
    rows, theta = Regression(table.family, predictors, response, parameters), fitted + 0.1
    for own, other in zip(table.derivatives(theta), rows.derivatives(theta)):
        assert own == approx(other)
    for own, other in zip(*(model.tangent.canonical(fitted)(theta) for model in (table, rows))):
        assert own == approx(other)
    assert table.sampling.expected_information(theta) == approx(rows.sampling.expected_information(theta))
    _, score, hessian = differences.hessian(lambda t: table.loglik(t[:, 0])[:, None], theta, np.full(5, 1e-3))
    assert table.derivatives(theta)[1] == approx(score, abs=1e-4)
    assert table.derivatives(theta)[2] == approx(-hessian, abs=1e-4)
    for model in (table, rows):
        batch = model.sampling.simulate(theta[0], 2000, np.random.default_rng(0))
        scores = batch.derivatives(theta.repeat(2000, 0))[1]
        assert scores[:, :3].mean(0) == approx(0, abs=0.4)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_two_categories_are_a_binomial(link):
    data = {**DATA, "y": 1 * (Y > 2)}
    own, other = ordinal(data, link=link), rs.fit("y ~ x + g", data, family="binomial", link=link)
    assert own.params["0|1"] == approx(-other.params["Intercept"])
    limits = [list(fit.infer("x").interval(method="rstar")) for fit in (own, other)]
    assert limits[0] == approx(limits[1], abs=1e-4)


def test_order_coding_and_counting_change_nothing():
    expected, words = list(ordinal().infer("x").interval()), np.array(["none", "mild", "bad", "awful"])
    declared = pd.Categorical(words[Y - 1], ["none", "slight", *words[1:], "fatal"], ordered=True)
    fit = pickle.loads(pickle.dumps(ordinal({**DATA, "y": declared})))
    assert fit.names[2:5] == ("none|slight", "slight|mild", "mild|bad") and "'slight', 'fatal'" in fit.notes[1]
    assert list(fit.infer("x").interval()) == approx(expected)
    assert list(ordinal({**DATA, "y": -Y / 2}).infer("-x").interval()) == approx(expected, abs=1e-4)
    assert list(ordinal(formula="y ~ 0 + x + g").infer("x").interval()) == approx(expected, abs=1e-4)
    doubled = ordinal({key: np.tile(values, 2) for key, values in DATA.items()}).infer("x").interval()
    assert list(ordinal(frequencies=2).infer("x").interval()) == approx(list(doubled), abs=1e-4)


@pytest.mark.parametrize("empty", [0, 1, 2, 3])
def test_a_simulated_empty_category_gets_a_users_answer(empty):
    fit, data = ordinal(), {**DATA, "y": np.where(empty + 1 == Y, [2, 3, 2, 3][empty], Y)}
    table = fit.model.table.copy()
    table[..., [1, 2, 1, 2][empty]] += table[..., empty]
    table[..., empty] = 0
    profile = Profile(estimate(fit.model._with_table(table)), fit.infer("x").interest)
    assert auto(Point(profile, np.array([0.2]))).values[0] == approx(
        ordinal(data).infer("x").test(0.2).statistic, abs=2e-3
    )


def test_declared_empty_categories_keep_their_thresholds():
    y = np.repeat([1, 3, 4], [12, 20, 8])
    fit, without = (rs.fit(formula, {"y": y}, "ordinal") for formula in ("C(y, levels=[0, 1, 2, 3, 4]) ~ 1", "y ~ 1"))
    assert fit.params["0|1"] == fit.infer("0|1").median_unbiased == -np.inf
    for name in ("1|2", "2|3"):
        assert list(fit.infer(name).interval()) == approx(list(without.infer("1|3").interval()), abs=1e-3)
    # Half the chance of no such row is 2.5%.
    for chance in (1 - rs.survival_at(0), rs.survival_at(1) - rs.survival_at(2)):
        assert list(fit.infer(chance).interval()) == approx([0, 1 - 0.05 ** (1 / 40)], abs=4e-3)


@every_link
def test_predictions(link):
    fit, row = ordinal({**DATA, "y": 10 * Y}, link=link), {"x": 0.5, "g": 1}
    slope, effect, *cuts = fit.params.values()
    above = LAWS[link].sf(np.array(cuts) - 0.5 * slope - effect)
    assert fit.infer(rs.survival_at(20, row)).estimate == approx(above[1])
    assert fit.infer(rs.mean_at(row)).estimate == approx(10 + 10 * above.sum())


def test_separation_gives_one_limit():
    limits = ordinal({"y": [1, 1, 2, 2, 1, 3, 3, 3, 3, 3], "g": [0] * 5 + [1] * 5}, "y ~ g").infer("g").interval()
    assert 0 < limits.lower < 4 and limits.upper == np.inf


def test_a_plan_takes_its_categories_from_the_thresholds():
    plan = rs.plan("~ g", {"g": np.arange(40) % 2}, family="ordinal", at={"g": 1, "b|c": 1, "a|b": -0.5})
    assert plan.names == ("g", "a|b", "b|c")
    assert plan.infer("g").coverage("auto", replicates=2000).table["coverage"].iloc[0] == approx(0.95, abs=0.015)
    with pytest.raises(rs.InputError, match="thresholds"):
        rs.plan("~ g", {"g": [0, 1]}, family="ordinal", at={"g": 1, "a|b": 1, "b|c": 0})


@pytest.mark.parametrize(
    ("y", "message"), [([2] * 4, "two categories"), (["low", "high", "mid", "low"], "levels="), (range(300), "300")]
)
def test_refusals_name_the_cause(y, message):
    with pytest.raises(rs.InputError, match=message):
        ordinal({"y": list(y), "x": range(len(y))}, "y ~ x")
