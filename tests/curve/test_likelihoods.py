"""Profile, modified, Cox-Reid and integrated likelihoods, against closed forms and Pierce and Bellio's examples."""

import numpy as np
import pytest
from scipy import stats

import rootstar as rs


def summary(curve):
    return [curve.estimate, *curve.interval()]


@pytest.fixture(scope="module")
def urea():
    return rs.fit("r ~ gravity + ph + osmo + cond + urea + calc", rs.datasets.urine(), family="binomial").infer("urea")


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(0)
    return rs.fit_arrays(rng.standard_normal((10, 3)), rng.standard_normal(10))


@pytest.mark.parametrize(("kind", "df"), [("profile", 10), ("modified", 7), ("cox_reid", 7), ("integrated", 7)])
def test_each_likelihood_of_a_normal_sigma_has_its_closed_form(regression, kind, df):
    squares, sigmas = 10 * regression.params["sigma"] ** 2, np.linspace(0.6, 1.8, 7)
    best = np.sqrt(squares / df)
    expected = -df * np.log(sigmas / best) - squares / 2 * (sigmas**-2 - best**-2)
    curve = regression.infer("sigma").likelihood(kind)
    assert curve(sigmas) == pytest.approx(expected, abs=0.01 if kind == "integrated" else 1e-4)
    assert regression.infer("sigma**2").likelihood(kind)(sigmas**2) == pytest.approx(curve(sigmas), abs=2e-4)


def test_urine_curves(urea):
    table = urea.likelihoods().table
    assert list(table.loc["profile"]) == pytest.approx([-0.03201, -0.06677, -0.00246], abs=1e-5)
    assert list(table.loc["modified"]) == pytest.approx([-0.02759, -0.05985, -0.00016], abs=1e-5)
    assert list(table.loc["cox_reid"]) == pytest.approx(list(table.loc["modified"]), abs=1e-6)
    assert summary(urea.likelihood("cox_reid", nuisance="own")) == pytest.approx(
        [-0.03762, -0.07485, -0.00557], abs=1e-5
    )
    assert summary(urea.likelihood("integrated")) == pytest.approx([-0.0369, -0.0742, -0.0052], abs=3e-4)


def test_the_interests_own_prior_is_divided_out(urea):
    values = np.linspace(-0.07, 0, 5)
    sceptical = urea.likelihood("integrated", prior={"urea": stats.norm(0, 0.02)})
    assert sceptical(values) == pytest.approx(urea.likelihood("integrated")(values), abs=0.02)


def test_the_bare_formula_in_orthogonal_parameters_is_the_1993_form():
    shape = rs.fit("y ~ 1", {"y": [0.2, 0.45, 0.78, 1.28, 2.28]}, family="gamma").infer("shape")
    expected = summary(shape.likelihood("cox_reid"))
    assert summary(shape.likelihood("cox_reid", nuisance=["exp(Intercept)"])) == pytest.approx(expected, rel=1e-4)
    rate = shape.likelihood("cox_reid", nuisance=lambda p: p["shape"] / np.exp(p["Intercept"]))
    assert rate.estimate > 1.3 * expected[0]
    with pytest.raises(rs.InputError, match="give 1"):
        shape.likelihood("cox_reid", nuisance=["2 * shape"])


def test_orthogonal_integrated_likelihood_of_the_bacteria_sd():
    sd = rs.fit("y ~ trt + C(week) + (1 | ID)", rs.datasets.bacteria(), family="binomial").infer("sd_ID")
    assert summary(sd.likelihood("integrated", prior="orthogonal")) == pytest.approx([1.309, 0.587, 2.216], abs=0.02)


def test_one_call_overlays_the_curves(urea):
    ax = urea.likelihoods().plot()
    assert [text.get_text() for text in ax.get_legend().texts] == ["profile", "modified", "Cox-Reid"]
    values, heights = ax.lines[1].get_data()
    assert heights == pytest.approx(urea.likelihood()(values), abs=1e-6)
