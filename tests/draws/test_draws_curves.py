import pickle

import numpy as np
import pandas as pd
import pytest
from draws_support import Line, longer_line, one_way
from scipy import signal, special, stats

import rootstar as rs

LINE = longer_line()
DRAWS = LINE.draws()
UNITS = LINE.units(DRAWS)


@pytest.fixture(scope="module")
def slope():
    return rs.from_draws(DRAWS, "beta[1]", "flat", log_likelihood=UNITS)


def test_profiles_from_draws_alone():
    draws = LINE.draws(shape=(4, 5000))
    assert LINE.slope_error(rs.from_draws(draws, "beta[1]", "flat").likelihood()) < 0.1
    assert LINE.sigma_error(rs.from_draws(draws, "sigma", "flat").likelihood(), (0.82, 1, 1.25)) < 0.12


def test_the_profile_from_stored_log_likelihoods(slope):
    assert LINE.slope_error(slope.likelihood()) < 0.003
    assert slope.estimate == pytest.approx(LINE.beta[1], abs=1e-4)
    assert tuple(slope.interval(method="profile")) == pytest.approx(LINE.slope_values()[[0, -1]], abs=2e-4)


def test_rstar_is_near_the_exact_t_limits(slope):
    error = np.sqrt(LINE.squares / (LINE.n - 2) * LINE.inverse[1, 1])
    lower, upper = stats.t(LINE.n - 2, LINE.beta[1], error).interval(0.95)
    assert slope.test(lower, alternative="greater").pvalue == pytest.approx(0.025, abs=0.003)
    assert slope.test(upper, alternative="less").pvalue == pytest.approx(0.025, abs=0.003)
    assert slope.interval(0.975, side="lower").pieces == (pytest.approx((slope.interval().lower, np.inf)),)


def test_the_modified_profile_restores_the_degrees_of_freedom():
    result = rs.from_draws(DRAWS, "sigma", "flat", log_likelihood=UNITS)
    assert result.likelihood("modified").estimate == pytest.approx(np.sqrt(LINE.squares / (LINE.n - 2)), rel=1e-3)


@pytest.mark.parametrize(("stored", "tolerance"), [(False, 0.12), (UNITS.sum(-1), 0.01)], ids=["alone", "stored"])
def test_a_ratio_as_the_interest(stored, tolerance):
    draws = DRAWS if stored is not False else LINE.draws(shape=(4, 5000))
    curve = rs.from_draws(draws, "-beta[0] / beta[1]", "flat", log_likelihood=stored).likelihood()
    values = np.linspace(*curve.interval(), 9)
    assert curve(values) == pytest.approx(LINE.contrast_profile(np.column_stack([np.ones(9), values])), abs=tolerance)


def test_the_prior_and_the_jacobian_are_divided_out():
    """Five events in two units of time, with a gamma prior on the rate, and the mean wait as the interest."""
    draws = {"rate": stats.gamma(5 + 4, scale=1 / (2 + 1.5)).ppf(np.random.default_rng(0).random((4, 10_000)))}
    waits = np.linspace(0.2, 1.0, 9)
    truth = 5 * np.log(0.4 / waits) - 2 / waits + 5
    for prior in ({"rate": stats.gamma(4, scale=1 / 1.5)}, lambda p: 3 * np.log(p["rate"]) - 1.5 * p["rate"]):
        assert rs.from_draws(draws, "1 / rate", prior).likelihood()(waits) == pytest.approx(truth, abs=0.12)


def test_an_informative_prior_on_a_nuisance_parameter():
    information = np.linalg.inv([[1, 0.7], [0.7, 1]])
    covariance = np.linalg.inv(information + np.diag([0, 1 / 4]))
    both = np.random.default_rng(0).multivariate_normal(covariance @ [0, 1 / 4], covariance, (4, 10_000))
    curve = rs.from_draws({"a": both[..., 0], "b": both[..., 1]}, "a", {"b": stats.norm(1, 2)}).likelihood()
    assert curve([-1.9, 1.9]) == pytest.approx([-1.805, -1.805], abs=0.12)


def test_strongly_correlated_coefficients_are_neither_tied_nor_bent():
    line = Line(LINE.x + 2000, LINE.y)
    draws = line.draws()
    result = rs.from_draws(draws, "beta[1]", "flat", log_likelihood=line.units(draws).sum(-1))
    assert line.slope_error(result.likelihood()) < 0.003


def test_repeated_and_rounded_draws():
    rows = np.sort(np.random.default_rng(0).integers(0, 400, 1000))
    draws = {name: values[:, rows].astype(np.float32) for name, values in DRAWS.items()}
    result = rs.from_draws(draws, "beta[1]", "flat", log_likelihood=UNITS[:, rows].sum(-1).round(3))
    assert LINE.slope_error(result.likelihood()) < 0.01


def test_interleaved_chains_keep_their_log_likelihoods():
    columns = {"a": DRAWS["beta"][..., 0], "b": DRAWS["beta"][..., 1], "sigma": DRAWS["sigma"]}
    frame = pd.DataFrame({name: values[:, :150].T.ravel() for name, values in columns.items()})
    frame["chain"], totals = np.tile(range(4), 150), UNITS[:, :150].sum(-1)
    for stored in (totals, totals.T.ravel()):
        assert LINE.slope_error(rs.from_draws(frame, "b", "flat", log_likelihood=stored).likelihood()) < 0.005


@pytest.mark.parametrize("count", [6, 15])
def test_draws_at_a_grid_of_fixed_values(count):
    estimate = np.sqrt(LINE.squares / LINE.n)
    runs = [LINE.draws(seed, (1, 150), estimate * ratio) for seed, ratio in enumerate(np.linspace(0.6, 2, count))]
    result = rs.from_draws([run | {"log_lik": LINE.units(run)} for run in runs], "sigma", "flat")
    ratios = np.array([0.65, 0.8, 1, 1.3, 1.9])
    curve, truth = result.likelihood(), -LINE.n * (np.log(ratios) + (ratios**-2 - 1) / 2)
    # The outer points lie 10 units down, where the band makes no promise, so they get a share of that as slack.
    assert (np.abs(curve(estimate * ratios) - truth) <= 0.01 - truth / 300 + curve.error(estimate * ratios)).all()
    assert LINE.sigma_error(curve) < (0.05 if count == 6 else 0.02)
    assert result.likelihood("modified").estimate == pytest.approx(np.sqrt(LINE.squares / (LINE.n - 2)), rel=5e-3)
    with pytest.raises(rs.NotAvailableError, match="stored log-likelihoods"):
        rs.from_draws(runs, "sigma", "flat")


def test_a_variance_component_with_the_effects_integrated_out():
    draws, y, _, marginal = one_way()
    curve = rs.from_draws(draws, "tau", lambda p: np.log(p["tau"]), nuisance="mu", log_likelihood=marginal).likelihood()
    ratios = (1 + np.array([1.5, 3, 5]) ** 2) / y.var()
    assert curve([1.5, 3, 5]) == pytest.approx(-4 * (np.log(ratios) + 1 / ratios - 1), abs=0.01)


def test_the_band_covers_when_draws_are_autocorrelated():
    values, covered, widths = np.array([-1.8, -1, 1, 1.8]), [], []
    for seed in range(40):
        noise = np.random.default_rng(seed).standard_normal((4, 2100))
        chains = signal.lfilter([0.6], [1, -0.8], noise)[:, 100:]
        lower, upper = rs.from_draws({"x": chains}, "x", "flat").likelihood().band(values)
        covered.append((lower < -(values**2) / 2) & (-(values**2) / 2 < upper))
        widths.append(upper - lower)
    assert 0.88 < np.mean(covered) < 0.995
    assert np.mean(widths) < 0.6


def test_nothing_is_extrapolated():
    truncated = special.ndtri(np.random.default_rng(0).uniform(0.1, 1, (4, 1000)))
    result = rs.from_draws({"x": truncated}, "x", "flat", log_likelihood=-(truncated**2) / 2)
    for request in (result.interval, lambda: result.test(-1.5), lambda: result.likelihood()(-1.5)):
        with pytest.raises(rs.NotAvailableError, match="beyond the draws' support"):
            request()
    assert result.interval(side="upper").upper == pytest.approx(1.6449, abs=1e-3)
    assert "support" in str(result)


@pytest.mark.parametrize("peak", [-0.5, 0.8])
def test_zero_may_be_a_limit_or_the_estimate_of_a_positive_interest(peak):
    draws = stats.truncnorm(-peak, np.inf, peak).rvs((4, 2000), random_state=0)
    upper = peak + np.sqrt(3.8415 + min(peak, 0) ** 2)
    for stored, tolerance in ((False, 0.12), (-((draws - peak) ** 2) / 2, 1e-3)):
        result = rs.from_draws({"sd": draws}, "sd", "flat", log_likelihood=stored)
        assert result.interval().pieces == ((0, pytest.approx(upper, abs=tolerance)),)
        assert result.estimate == pytest.approx(max(peak, 0), abs=tolerance)


def test_a_maximum_beyond_the_draws_is_refused():
    draws = 1 + np.random.default_rng(0).exponential(size=(4, 1000))
    with pytest.raises(rs.NotAvailableError, match="still rising"):
        rs.from_draws({"x": draws}, "x", "flat", log_likelihood=-draws).likelihood()


@pytest.mark.parametrize("stored", [False, UNITS[:, :200].sum(-1)], ids=["alone", "totals"])
def test_the_modified_profile_needs_units(stored):
    result = rs.from_draws({k: v[:, :200] for k, v in DRAWS.items()}, "beta[1]", "flat", log_likelihood=stored)
    for request in (lambda: result.likelihood("modified"), lambda: result.interval(method="rstar")):
        with pytest.raises(rs.NotAvailableError, match="sampling model"):
            request()


def test_results_pickle_print_and_plot(slope):
    pytest.importorskip("matplotlib").use("agg")
    assert str(pickle.loads(pickle.dumps(slope))) == str(slope)
    assert pickle.loads(pickle.dumps(slope.likelihood())).estimate == slope.estimate
    assert len(slope.likelihood("modified").plot().collections) == 1
    ax = slope.plot_diagnostic()
    assert ax.get_ylabel() == "beta[0]"
    assert np.polyfit(*ax.lines[0].get_data(), 1)[0] == pytest.approx(-LINE.x.mean(), rel=0.05)


def test_rstar_is_withheld_when_a_variance_peaks_at_zero():
    y, errors = 1.3 * np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    rng = np.random.default_rng(0)
    tau, mu = np.abs(rng.normal(0, 50, 60_000)), rng.uniform(-20, 40, 60_000)
    units = stats.norm.logpdf(y, mu[:, None], np.hypot(errors, tau[:, None]))
    kept = np.log(rng.random(len(mu))) < units.sum(1) - units.sum(1).max()
    tau, mu, units = tau[kept], mu[kept], units[kept]
    prior = {"tau": stats.halfnorm(0, 50)}
    limits = rs.from_draws({"mu": mu, "tau": tau}, "tau", prior, log_likelihood=units).interval()
    assert (limits.method, limits.lower, limits.upper) == ("profile", 0, pytest.approx(17.385, abs=0.02))


def test_a_function_as_the_interest():
    doubled = rs.from_draws(DRAWS, lambda p: np.array([0, 2]) @ p["beta"], "flat", log_likelihood=UNITS)
    assert tuple(doubled.interval(method="profile")) == pytest.approx(2 * LINE.slope_values()[[0, -1]], abs=4e-4)
    with pytest.raises(rs.InputError, match="no branch"):
        rs.from_draws(DRAWS, lambda p: max(p["beta"]), "flat")


def test_a_frame_takes_log_likelihoods_shaped_by_chain(slope):
    frame = pd.DataFrame(DRAWS["beta"].reshape(-1, 2), columns=["a", "b"]).assign(sigma=DRAWS["sigma"].ravel())
    limit = rs.from_draws(frame, "b", "flat", log_likelihood=UNITS).interval(side="lower")
    assert limit.lower == pytest.approx(slope.interval(side="lower").lower, abs=1e-4)
    assert limit.heading == "95% lower limit"


def test_draws_give_an_ordinary_inference_which_refuses_what_needs_a_model(slope):
    assert type(slope) is rs.Inference
    assert slope.standard_error == pytest.approx(np.ptp(list(slope.interval(0.05, "profile"))) / 0.12541, rel=2e-3)
    assert slope.test(slope.median_unbiased, alternative="less").pvalue == pytest.approx(0.5, abs=1e-4)
    assert list(slope.compare().table.index) == ["profile", "rstar", "auto"]
    assert list(slope.sensitivity().table.index) == ["frequentist", "own", "flat"]
    for request in (slope.coverage, lambda: slope.likelihood("cox_reid"), lambda: slope.posterior(method="rstar")):
        with pytest.raises(rs.NotAvailableError, match="needs the model"):
            request()
