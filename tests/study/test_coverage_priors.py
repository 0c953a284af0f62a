"""An audit of a prior judges the posterior itself, whether or not the formula helps."""

import numpy as np
import pytest
from scipy import stats

import rootstar as rs

DOSES = [0.6, 0.67, 0.74, 0.81, 0.88, 0.96, 1.03, 1.1, 1.17, 1.24, 1.31, 1.38, 1.46, 1.53, 1.6]


def exponential_mean(count):
    return rs.plan("~ 1", count, "exponential", at={"Intercept": 0}).infer("Intercept")


def test_the_formula_screens_without_changing_the_answer():
    """Flat in the log mean, the posterior's limits are the exact ones, and the formula is close to them."""
    table = exponential_mean(4).coverage("auto", ["flat"], replicates=2000).table
    assert table.method["flat"] == "posterior, screened by the formula"
    tails = table[["too_low", "too_high"]]
    assert list(tails.loc["flat"]) == pytest.approx(list(tails.loc["auto"]), abs=0.0011)


def test_an_informative_prior_misses_as_its_normal_posterior_does():
    design = rs.plan("~ 1", 4, "normal", at={"Intercept": 0, "sigma": 1}).infer("Intercept")
    known_sigma = {"sigma": stats.lognorm(0.01), "Intercept": stats.norm(0.9, 0.5)}
    (row,) = design.coverage([], {"firm": known_sigma}, replicates=2000).rows
    # The posterior is normal, centred halfway between the sample mean and 0.9, with variance 1/8.
    too_high = stats.norm.sf(2 * 1.96 / np.sqrt(8) - 0.9, scale=0.5)
    assert row.method == "posterior, screened by the formula"
    assert row.too_high == pytest.approx(too_high, abs=3 * row.error(too_high))


def test_an_enumeration_gives_the_beta_posterior_s_coverage():
    design = rs.plan("~ 1", {"n": [10]}, "binomial", trials="n", at={"Intercept": -1}).infer("Intercept")
    jeffreys, flat = design.coverage([], ["jeffreys", "flat"], replicates=1000).rows
    counts, chance = np.arange(11), stats.logistic.cdf(-1)
    masses, below = stats.binom.pmf(counts, 10, chance), stats.beta.cdf(chance, counts + 0.5, 10.5 - counts)
    assert [jeffreys.too_high, jeffreys.too_low] == pytest.approx([masses @ (below < 0.025), masses @ (below > 0.975)])
    assert (jeffreys.unanswered, flat.unanswered) == (0, round(1000 * masses[[0, 10]].sum()))


def test_where_the_formula_fails_the_posterior_is_judged_unless_the_formula_is_asked_for():
    design = rs.plan("~ x", {"x": DOSES}, "binomial", at={"Intercept": -0.8, "x": 0.8}).infer("-Intercept / x")
    (row,) = design.coverage([], ["flat"], replicates=600, exact=False).rows
    assert (row.method, row.coverage) == ("posterior", pytest.approx(0.9806, abs=0.017))
    study = design.coverage([], ["flat"], posterior_method="rstar")
    assert study.rows[0].coverage == pytest.approx(0.9188, abs=2e-4)
    assert "not the posterior itself" in str(study)
