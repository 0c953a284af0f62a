"""The method "calibrated" against exact tail areas."""

import numpy as np
import pytest
from scipy import optimize, stats

import rootstar as rs
from rootstar.methods import calibration


def test_an_exponential_mean_gets_the_gamma_tails_from_few_simulations(monkeypatch):
    runs, referred = [], calibration._referred
    monkeypatch.setattr(calibration, "_referred", lambda *arguments: runs.append(1) or referred(*arguments))
    mean = rs.fit("y ~ 1", {"y": [0.8]}, family="exponential").infer("exp(Intercept)")
    limits = mean.interval(method="calibrated")
    assert stats.expon.cdf(0.8 / np.array([*limits])) == pytest.approx([0.975, 0.025], abs=0.002)
    assert limits.method == "calibrated"
    assert [mean.test(limit, "calibrated").pvalue for limit in limits] == pytest.approx([0.05, 0.05], abs=1e-5)

    values = np.geomspace(0.02, 1e7, 200)
    curve = mean.pvalue_function(values, "calibrated")
    assert (np.diff(curve.statistic) < 0).all()
    assert list(curve.statistic) == pytest.approx(stats.norm.isf(np.exp(-0.8 / values)), abs=0.15)
    assert len(runs) <= 6


@pytest.mark.parametrize("successes", [0, 1, 5])
def test_a_proportion_gets_the_mid_p_limit(successes):
    fit = rs.fit("y ~ 1", {"y": [successes], "n": [8]}, family="binomial", trials="n")

    def mid_p(chance):
        return stats.binom.cdf(successes, 8, chance) - stats.binom.pmf(successes, 8, chance) / 2

    upper = optimize.brentq(lambda chance: mid_p(chance) - 0.025, 0.01, 0.99)
    assert fit.infer("expit(Intercept)").interval(method="calibrated").upper == pytest.approx(upper, abs=5e-4)


def test_the_answer_does_not_depend_on_earlier_questions():
    def rate():
        return rs.fit("y ~ x", {"y": [1, 4], "x": [0, 1]}, family="poisson").infer("exp(-x)")

    asked = rate()
    asked.test(0.3, "calibrated")
    assert asked.test(1, "calibrated").pvalue == pytest.approx(rate().test(1, "calibrated").pvalue, rel=1e-6)


def test_its_coverage_can_be_audited():
    chance = rs.fit("y ~ 1", {"y": [2], "n": [6]}, family="binomial", trials="n").infer("expit(Intercept)")
    (row,) = chance.coverage("calibrated", replicates=100, values=[0.3], level=0.8).rows
    counts = np.arange(7)
    masses = stats.binom.pmf(counts, 6, 0.3)
    mid_p = masses.cumsum() - masses / 2
    assert [row.too_low, row.too_high] == pytest.approx([masses @ (mid_p < 0.1), masses @ (mid_p > 0.9)])


def test_an_exact_pivot_stays_exact():
    y = [9.1, 10.4, 11.9, 9.7]
    result = rs.fit("y ~ 1", {"y": y}).infer("Intercept").test(9, "calibrated")
    assert result.pvalue == pytest.approx(stats.ttest_1samp(y, 9).pvalue)
