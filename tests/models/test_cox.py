"""Cox's model: a likelihood written from its definition, R's numbers, exact tails and invariances."""

import itertools
import pickle

import numpy as np
import pytest
from pytest import approx

import rootstar as rs
from rootstar.models.cox.phi import Linearised, OverOrders
from rootstar.numerics import differences, quietly

FORMS = {
    "plain": {},
    "strata": {"strata": "s"},
    "entry": {"entry": "start"},
    "everything": {"strata": "s", "entry": "start", "offset": "o"},
}
every_form = pytest.mark.parametrize("form", FORMS)


@pytest.fixture(autouse=True)
def engine_is_quiet():
    with quietly():
        yield


def cohort(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    x, arm, start = rng.normal(size=rows), np.arange(rows) % 2, rng.integers(0, 4, rows)
    life = np.ceil(6 * rng.exponential(size=rows) / np.exp(0.8 * x + 0.5 * arm))
    others = {"s": np.arange(rows) % 3, "o": rng.normal(0, 0.3, rows), "e": rng.random(rows) < 0.75}
    return {"t": start + life, "x": x, "arm": arm, "start": start, **others}


def cox(data, formula="t ~ arm + x", **options):
    return rs.fit(formula, data, family="cox", event="e", **options)


def efron(data, beta, options):
    eta = beta[0] * data["arm"] + beta[1] * data["x"] + data["o"] * ("offset" in options)
    strata, start = data["s"] * ("strata" in options), data["start"] * ("entry" in options)
    total = eta[data["e"]].sum()
    for stratum, time in set(zip(strata[data["e"]], data["t"][data["e"]])):
        at_risk = (strata == stratum) & (start < time) & (data["t"] >= time)
        tied, top = (data["e"] & (data["t"] == time))[at_risk], eta[at_risk].max()
        hazards, count = np.exp(eta[at_risk] - top), tied.sum()
        total -= (np.log(hazards.sum() - np.arange(count) / count * hazards[tied].sum()) + top).sum()
    return total


def slopes(function, theta):
    return differences.jacobian(lambda t: function(t[:, 0])[:, None], theta, np.full(theta.shape[1], 1e-5))[1]


@every_form
@pytest.mark.parametrize("beta", [(0.4, -0.3), (30, 5), (-200, 900)])
def test_the_likelihood_is_efrons_however_far_apart_the_hazards(form, beta):
    model = cox(cohort(), **FORMS[form]).model
    theta = model.parameters.theta(dict(zip(("arm", "x"), beta)), np.zeros(2))[None]
    loglik, score, information = model.derivatives(theta)
    assert loglik[0] == approx(efron(cohort(), beta, FORMS[form]), rel=1e-10)
    assert score == approx(slopes(model.loglik, theta), abs=1e-5)
    assert information == approx(-slopes(lambda points: model.derivatives(points)[1], theta), abs=1e-5)


def test_agrees_with_coxph():
    fit = rs.fit("time ~ ag + log(wbc)", rs.datasets.leukaemia(), family="cox")
    slope = fit.infer("log(wbc)")
    assert [slope.estimate, slope.standard_error, fit.loglik] == approx([0.367699, 0.136029, -77.233941], abs=1e-5)


@every_form
def test_phis_jacobian_and_its_two_forms(form):
    fit = cox(cohort(400), **FORMS[form])
    own, fitted = fit.model.cohort, fit.estimate.best.theta
    theta, changes = fitted + np.array([0.1, 0.3]), []
    for phi in (OverOrders(own, fitted, 1024), Linearised(own, own.units, fitted)):
        assert phi(theta)[1] == approx(slopes(lambda points, phi=phi: phi(points)[0], theta), rel=1e-5, abs=1e-5)
        changes.append(np.linalg.slogdet(phi(theta)[1])[1] - np.linalg.slogdet(phi(fitted)[1])[1])
    assert abs(changes[0]) > 0.05 and changes[1] == approx(changes[0], rel=0.5)


@every_form
def test_simulated_orders_have_the_models_score(form):
    data = cohort()
    fit, size = cox({**data, "t": data["t"] - np.linspace(0, 0.5, 30)}, **FORMS[form]), 4000
    theta = fit.estimate.best.theta
    batch = fit.model.sampling.simulate(theta[0], size, np.random.default_rng(0))
    _, scores, information = batch.derivatives(np.tile(theta, (size, 1)))
    white = scores @ np.linalg.inv(np.linalg.cholesky(information.mean(0))).T
    assert white.mean(0) == approx(0, abs=4 / size**0.5) and np.cov(white.T) == approx(np.eye(2), abs=0.1)
    assert batch.take(np.array([7])).derivatives(theta)[1][0] == approx(scores[7])


@every_form
def test_limits_depend_on_neither_row_order_nor_units_nor_the_clock(form):
    data, order = cohort(), np.random.default_rng(1).permutation(30)
    other = {key: values[order] for key, values in data.items()}
    other |= {"x": 7 - 1e4 * other["x"], "t": other["t"] ** 2 / 10, "start": other["start"] ** 2 * 0.1}
    plain, wild = cox(data, **FORMS[form]), pickle.loads(pickle.dumps(cox(other, **FORMS[form])))
    assert list(wild.infer("-1e4 * x").interval()) == approx(list(plain.infer("x").interval()), abs=1e-4)


def test_two_groups_have_nearly_the_exact_mid_p():
    arm = np.array([1, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 0])
    ratio = rs.fit("t ~ arm", {"t": np.arange(1, 13), "arm": arm}, family="cox").infer("arm")
    orders = np.array([np.isin(range(12), chosen) for chosen in itertools.combinations(range(12), 6)])
    treated, grid = orders[:, ::-1].cumsum(1)[:, ::-1], np.exp(np.linspace(-8, 8, 3201))[:, None, None]
    logliks = (6 * np.log(grid[:, 0]) - np.log(treated * (grid - 1) + np.arange(12, 0, -1)).sum(2)).T
    observed, tails = (orders == arm).all(1).argmax(), []
    for limit in ratio.interval():
        at = np.abs(np.log(grid[:, 0, 0]) - limit).argmin()
        roots = np.sign(logliks.argmax(1) - at) * np.sqrt(logliks.max(1) - logliks[:, at])
        tails.append(np.average((np.sign(roots - roots[observed]) + 1) / 2, weights=np.exp(logliks[:, at])))
    assert tails == approx([0.025, 0.975], abs=0.008)


def test_pairs_are_a_sign_test():
    first = np.array([1] * 9 + [0] * 3)
    data = {"t": np.tile([1, 2], 12), "arm": np.column_stack([first, 1 - first]).ravel(), "pair": np.arange(24) // 2}
    limits = rs.fit("t ~ arm", data, family="cox", strata="pair").infer("expit(arm)").interval()
    signs = rs.fit("y ~ 1", {"y": first}, family="binomial").infer(rs.mean_at())
    assert list(limits) == approx(list(signs.interval(method="rstar")), abs=1e-4)


@pytest.mark.parametrize("form", ["plain", "everything"])
def test_an_arm_with_no_events_has_one_limit(form):
    data = cohort()
    fit = cox({**data, "e": data["e"] & (data["arm"] == 0)}, **FORMS[form])
    limits, controls = fit.infer("arm").interval(), {key: values[::2] for key, values in data.items()}
    assert fit.params["arm"] == limits.lower == -np.inf and -4 < limits.upper < 0
    alone = cox(controls, "t ~ x", **FORMS[form]).infer("x")
    assert list(fit.infer("x").interval(method="profile")) == approx(list(alone.interval(method="profile")), abs=1e-3)


def test_a_covariate_that_orders_every_failure_has_one_limit():
    data = {"t": np.arange(1, 9), "x": [9, 5, 4.99, 3, 2, 1.5, 1, -40]}
    limits = rs.fit("t ~ x", data, family="cox").infer("x").interval()
    assert 0 < limits.lower < 5 and limits.upper == np.inf


@pytest.mark.parametrize("survivors", [3, 4000])
def test_frequencies_count_identical_rows(survivors):
    data = cohort(12)
    counts = np.where(data["e"], 1 + np.arange(12) % 2, survivors)
    counted, whole = cox(data, frequencies=counts), cox({key: values.repeat(counts) for key, values in data.items()})
    assert (counted.nobs, counted.loglik) == (whole.nobs, approx(whole.loglik))
    assert list(counted.infer("x").interval()) == approx(list(whole.infer("x").interval()), abs=1e-4)


def test_what_says_nothing_is_named():
    data = cohort()
    fit = cox({**data, "e": data["e"] & (data["s"] != 1), "size": data["s"] ** 2}, "t ~ x + size", strata="s")
    assert list(fit.params) == ["x"] and "1 of 3 strata say nothing" in fit.notes[0] and "'size'" in fit.notes[1]


def test_a_plan_stops_at_its_number_of_events():
    plan = rs.plan("~ arm", {"arm": np.arange(24) % 2}, family="cox", at={"arm": 0.7}, stop_failures=15)
    assert "15 events" in str(plan)
    assert plan.infer("arm").coverage("auto", replicates=1000).table["coverage"].iloc[0] == approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("t ~ x", {"start": [0, 5, 0, 4]}, {"entry": "start"}, "rows 2, 4"),
        ("t ~ x", {"e": [0, 0, 0, 0]}, {}, "No row has an event"),
        ("t ~ x", {"e": [1, 2, 2, 1]}, {}, "row 2 has 2"),
        ("t ~ x", {"t": [1, 2, -99, 4]}, {}, "row 3 has -99"),
        ("t ~ 1", {}, {}, "no parameters"),
        ("t ~ x", {}, {"strata": "x"}, "say nothing about 'x'"),
        ("t ~ x + (1 | e)", {}, {}, "strata="),
        ("t ~ x", {}, {"link": "logit"}, "no 'logit' link"),
    ],
)
def test_refusals_name_the_cause(formula, change, options, message):
    with pytest.raises(rs.RootstarError, match=message):
        cox({"t": [1, 2, 3, 4], "e": [1, 1, 0, 1], "x": [0, 1, 1, 0], **change}, formula, **options)
