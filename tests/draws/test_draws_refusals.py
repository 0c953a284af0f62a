import numpy as np
import pytest
from draws_support import longer_line, one_way
from scipy import special, stats

import rootstar as rs

LINE = longer_line()
DRAWS = LINE.draws(shape=(4, 500))
A, B, SIGMA = DRAWS["beta"][..., 0], DRAWS["beta"][..., 1], DRAWS["sigma"]
TOTALS = LINE.units(DRAWS).sum(-1)
DERIVED = {
    "sum": A + 3 * B,
    "ratio": -A / B,
    "shifted ratio": (2.2 - A) / B,
    "precision": SIGMA**-2,
    "probability": special.expit(A - 3 * B),
    "probit": special.ndtr(A - 3 * B),
    "quantile": A + B * SIGMA,
    "exceedance": special.ndtr((A - 4 * B) / SIGMA),
    "decay": A * np.exp(-3 * B) + SIGMA,
}


@pytest.mark.parametrize("name", DERIVED)
def test_derived_quantities_are_not_counted(name):
    rounded = np.char.mod("%.6g", DERIVED[name]).astype(float)
    with pytest.raises(rs.InputError, match=r"'derived'.*nuisance="):
        rs.from_draws(DRAWS | {"derived": rounded}, "beta[1]", "flat")


def test_stating_the_nuisance_parameters_ignores_the_rest():
    extras = {"derived": A * B, "unused": np.full(A.shape, np.nan)}
    stated = rs.from_draws(DRAWS | extras, "beta[1]", "flat", nuisance=["beta", "sigma"])
    assert stated.estimate == rs.from_draws(DRAWS | {"energy__": A * B}, "beta[1]", "flat").estimate


@pytest.mark.parametrize("groups", [6, 8, 20, 60])
@pytest.mark.parametrize("centred", [True, False])
def test_random_effects_are_not_counted(groups, centred):
    draws = one_way(groups=groups)[0]
    if not centred:
        draws["theta"] = (draws["theta"] - draws["mu"][:, None]) / draws["tau"][:, None]
    with pytest.raises(rs.InputError, match=r"unclear.*nuisance="):
        rs.from_draws(draws, "tau", "flat")


@pytest.mark.parametrize("nuisance", [["mu"], ["mu", "theta"]])
def test_conditional_log_likelihoods_are_refused(nuisance):
    draws, _, conditional, _ = one_way(size=1000)
    with pytest.raises(rs.InputError, match="integrated out"):
        rs.from_draws(draws, "tau", "flat", nuisance=nuisance, log_likelihood=conditional)


def test_a_parameter_left_out_is_noticed():
    with pytest.raises(rs.InputError, match="leaves out a parameter"):
        rs.from_draws(DRAWS, "beta[1]", "flat", nuisance="beta", log_likelihood=TOTALS)


def test_a_log_posterior_or_a_deviance_is_not_taken_for_a_log_likelihood():
    x = np.random.default_rng(0).normal(0.2, 0.8**0.5, (4, 500))
    prior, loglik = stats.norm(1, 2), -(x**2) / 2
    assert rs.from_draws({"x": x}, "x", {"x": prior}, log_likelihood=loglik).estimate == pytest.approx(0, abs=1e-3)
    with pytest.raises(rs.InputError, match="log posterior"):
        rs.from_draws({"x": x}, "x", {"x": prior}, log_likelihood=loglik + prior.logpdf(x))
    with pytest.raises(rs.InputError, match="deviance"):
        rs.from_draws({"x": x}, "x", {"x": prior}, log_likelihood=-2 * loglik)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"interest": "beta"}, "one number"),
        ({"interest": "beta[2]"}, r"nothing named.*beta\[0\]"),
        ({"interest": "log(beta[1] - 0.5)"}, "missing or infinite"),
        ({"interest": "(beta[1] - 0.5)**2"}, "not monotone"),
        ({"prior": None}, "State the prior"),
        ({"prior": "jeffreys"}, "needs a model"),
        ({"prior": {"sigma": stats.uniform(0, 1)}}, "not made under it"),
        ({"prior": {"sigma": stats.norm(1, 0.05)}}, "too informative"),
        ({"prior": {"sigma": stats.expon()}, "nuisance": "beta"}, "prior is stated for 'sigma'"),
        ({"log_likelihood": TOTALS.T}, "shaped"),
        ({"log_likelihood": np.where(B > 0.6, np.nan, TOTALS)}, "missing or infinite"),
        ({"draws": DRAWS | {"count": np.random.default_rng(0).poisson(3, A.shape)}}, "whole values"),
        ({"draws": {"beta": DRAWS["beta"] + np.arange(4)[:, None, None]}}, "disagree"),
        ({"draws": {"beta": DRAWS["beta"] + (SIGMA > 1)[..., None] / 2}}, "several modes"),
        ({"draws": {name: values[:, :20] for name, values in DRAWS.items()}}, "longer"),
    ],
)
def test_refusals_name_the_cause(changes, words):
    with pytest.raises(rs.RootstarError, match=words):
        rs.from_draws(**{"draws": DRAWS, "interest": "beta[1]", "prior": "flat"} | changes)
