"""Coverage studies against exact answers, and against the limits that a user would compute one by one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rootstar as rs
from rootstar.curve.point import Point
from rootstar.curve.reason import Reason
from rootstar.methods.named import profile
from rootstar.numerics import quietly
from rootstar.optimum.estimate import Estimate, estimate
from rootstar.optimum.profile import Profile
from rootstar.optimum.solver import maximise
from rootstar.simulation.samples import irregular_rows, scored

RATES = ["too_low", "coverage", "too_high"]
DOSES = [0.6, 0.67, 0.74, 0.81, 0.88, 0.96, 1.03, 1.1, 1.17, 1.24, 1.31, 1.38, 1.46, 1.53, 1.6]


def normal_fit():
    return rs.fit("y ~ 1", {"y": [9.1, 10.4, 11.9, 9.7, 10.2]})


def proportion(successes, trials=12):
    return rs.fit("y ~ 1", {"y": [successes], "n": [trials]}, family="binomial", trials="n")


def ed50():
    data = {"x": DOSES, "y": [1, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0]}
    return rs.fit("y ~ x", data, family="binomial").infer("-Intercept / x")


def test_a_normal_mean_misses_as_the_t_distribution_says():
    table = normal_fit().infer("Intercept").coverage(replicates=20_000).table
    z = stats.norm.ppf(0.975)
    cutoffs = {"wald": z, "profile": np.sqrt(4 * np.expm1(z**2 / 5)), "auto": stats.t.ppf(0.975, 4)}
    for method, cutoff in cutoffs.items():
        row, tail = table.loc[method], stats.t.sf(cutoff, 4)
        assert row.too_high_error == pytest.approx(np.sqrt(tail * (1 - tail) / 20_000), rel=0.1)
        assert [row.too_low, row.too_high] == pytest.approx([tail, tail], abs=3.5 * row.too_high_error)


@pytest.mark.parametrize("side", ["both", "lower", "upper"])
@pytest.mark.parametrize("interest", ["expit(Intercept)", "exp(-Intercept)"])
def test_enumeration_agrees_with_every_interval_computed_by_hand(interest, side):
    study = proportion(4).infer(interest).coverage(["profile", "auto"], at={"Intercept": -0.9}, level=0.8, side=side)
    chances = stats.binom.pmf(np.arange(13), 12, stats.logistic.cdf(-0.9))
    for row in study.rows:
        sets = [proportion(k).infer(interest).interval(0.8, row.name, side) for k in range(13)]
        assert row.too_high == pytest.approx(chances @ [limits.lower > row.truth for limits in sets], abs=1e-10)
        assert row.too_low == pytest.approx(chances @ [limits.upper < row.truth for limits in sets], abs=1e-10)
        assert row.exact
        assert row.error(row.coverage) == 0


def test_separated_samples_are_answered_or_counted_by_cause():
    study = proportion(4).infer("Intercept").coverage(["rstar", "auto"], at={"Intercept": -2}, replicates=1000)
    extreme = stats.binom.pmf([0, 12], 12, stats.logistic.cdf(-2)).sum()
    assert study.rows[0].causes == pytest.approx({Reason.INFINITE_ESTIMATE.note: 1000 * extreme})
    assert list(study.table.unanswered) == [round(1000 * extreme), 0]
    assert study.rows[1].formulas == pytest.approx({"exact": 1})
    assert f"rstar has no answer in {round(1000 * extreme)}" in str(study)


def test_simulation_agrees_with_enumeration():
    at = {"Intercept": 2, "x": -2}
    exact, drawn = (ed50().coverage("rstar", at=at, exact=exact).table.loc["rstar"] for exact in (True, False))
    assert exact.coverage == pytest.approx(0.9476, abs=1e-4)
    assert list(drawn[RATES]) == pytest.approx(list(exact[RATES]), abs=3 * drawn.coverage_error)
    assert (exact.exact, drawn.exact) == (True, False)


def test_each_row_of_a_grid_is_the_study_at_that_value():
    sigma = normal_fit().infer("sigma")
    grid = sigma.coverage("wald", replicates=300, at={"sigma": [1, 2], "Intercept": [0, 5]}).table
    assert list(grid.true_sigma) == [1, 1, 2, 2]
    assert list(grid.truth) == pytest.approx([1, 1, 2, 2])
    alone = sigma.coverage("wald", replicates=300, at={"sigma": 2, "Intercept": 0}).table
    assert list(grid.iloc[2][RATES]) == list(alone.iloc[0][RATES])
    frame = pd.DataFrame({"sigma": [1, 1, 2, 2], "Intercept": [0, 5, 0, 5]})
    assert sigma.coverage("wald", replicates=300, at=frame).table.equals(grid)


def test_values_are_true_values_of_the_interest():
    chance = proportion(4).infer("expit(Intercept)")
    by_value = chance.coverage(values=[0.2, 0.5]).table
    by_parameter = chance.coverage(at={"Intercept": [np.log(0.25), 0]}).table
    np.testing.assert_allclose(by_value[[*RATES, "truth"]], by_parameter[[*RATES, "truth"]], atol=1e-9)


def test_the_seed_alone_decides_the_data_sets():
    mean = normal_fit().infer("Intercept")
    first, again, other = (mean.coverage("wald", replicates=2000, rng=seed) for seed in (1, 1, 2))
    assert first == again == pickle.loads(pickle.dumps(first))
    assert first != other
    assert mean.coverage(["auto", "wald"], replicates=2000, rng=1).rows[1] == first.rows[0]


def test_a_replicate_on_a_lower_hill_is_refitted():
    def loglik(p, y):
        return np.logaddexp(stats.norm.logpdf(y, p["a"], 0.3), stats.norm.logpdf(y, p["a"] + 3, 0.3) - 1)

    fit = rs.fit_likelihood(loglik, np.array([0.1, -0.1]), {"a": 0.0})
    interest = fit.infer("a").interest
    with quietly():
        lower = maximise(fit.model, fit.model.parameters.theta({"a": -3}, fit.estimate.best.theta[0])[None])
        point = Point(Profile(Estimate(fit.model, lower), interest), interest.position_of([0.1]))
        assert profile(point).reasons[0] == Reason.HIGHER_MODE
        assert scored(point, [profile])[0].values[0] == pytest.approx(-0.1 * np.sqrt(2) / 0.3, abs=1e-4)


def test_fits_that_a_user_would_be_refused_are_counted():
    responses = np.array([[1.0, 2, 3, 4, 6, 9], [1, 1, 1, 2, 5, 7], [1, 1, 2, 3, 5, 8]])
    model = rs.fit("y ~ 1", {"y": responses[0]}, family="cauchy").model
    with quietly():
        assert list(irregular_rows(estimate(model.with_response((responses, *model.response[1:]))))) == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"slope": 1}}, "Unknown parameter 'slope'"),
        ({"at": {"sigma": -1}}, "outside the range"),
        ({"at": {"sigma": []}}, "empty"),
        ({"at": 3}, "use values="),
        ({"at": {"sigma": 1}, "values": [1]}, "not both"),
        ({"replicates": 0}, "whole number"),
        ({"level": 95}, "0.95"),
        ({"methods": []}, "nothing to audit"),
        ({"methods": ["bootstrap"]}, "Unknown method"),
        ({"methods": ["calibrated"]}, "at most replicates"),
        ({"priors": {"auto": "flat"}}, "both a method and a prior"),
        ({"priors": {"Intercept": stats.norm()}}, "a name for each prior"),
        ({"rng": "one"}, "rng="),
        ({"executor": 4}, "executor="),
    ],
)
def test_bad_requests_name_the_way_out(options, message):
    with pytest.raises(rs.RootstarError, match=message):
        normal_fit().infer("Intercept").coverage(**options)


def test_a_truth_that_cannot_be_simulated_is_refused():
    with pytest.raises(rs.NotAvailableError, match="no finite estimate of 'Intercept'"):
        proportion(0).infer("Intercept").coverage()
    assert proportion(0).infer("Intercept").coverage(at={"Intercept": 0}).rows[0].truth == pytest.approx(0, abs=1e-12)
    with pytest.raises(rs.InputError, match="no finite value"):
        ed50().coverage(at={"Intercept": 1, "x": 0})
    for family in ("poisson", "gamma"):
        fit = rs.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [2, 3, 6, 6]}, family=family, link="identity")
        with pytest.raises(rs.InputError, match="impossible mean"):
            fit.infer("x").coverage(at={"x": -2})


def test_plots_draw_the_rates():
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    chance = proportion(4).infer("expit(Intercept)")
    study, grid = chance.coverage("auto"), chance.coverage("auto", values=[0.5, 0.2])
    bars = [bar.get_width() for bar in study.plot().patches]
    assert bars == pytest.approx([-100 * study.rows[0].too_low, 100 * study.rows[0].too_high])
    np.testing.assert_allclose(grid.plot().lines[0].get_xydata(), grid.table[["truth", "coverage"]][::-1] * [1, 100])
    plt.close("all")
