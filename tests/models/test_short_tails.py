"""Extremes whose largest values pin the end of the support."""

import numpy as np
import pytest
from scipy import stats

import rootstar as rs


def test_limits_on_the_bound_are_those_of_the_flat_posterior():
    y = np.random.default_rng(1).random(12)
    fit = rs.fit("y ~ 1", {"y": y}, "generalised_pareto")
    xi, sigma = np.linspace(-0.99, 3, 800)[:, None], np.geomspace(0.03, 5, 1500)
    mass = np.exp(stats.genpareto.logpdf(y[:, None, None], xi, scale=sigma).sum(0)).sum(1)
    limits = fit.infer("xi").interval()
    assert fit.params["xi"] == limits.lower == -0.99
    assert limits.upper == pytest.approx(np.interp(0.975, mass.cumsum() / mass.sum(), xi[:, 0]), abs=0.02)


def test_a_short_tail_is_answered_and_covered():
    plan = rs.plan("~ 1", 15, "generalised_pareto", at={"sigma": 1, "xi": -0.2})
    row = plan.infer("xi").coverage("auto", replicates=300).table.iloc[0]
    assert row["unanswered"] == 0
    assert max(row["too_low"], row["too_high"]) < 0.04


def test_negating_a_covariate_mirrors_its_limits():
    rng = np.random.default_rng(2)
    x = rng.normal(size=25)
    y = x - rng.exponential(size=25)
    own, negated = (rs.fit("y ~ x", {"x": s * x, "y": y}, "gev").infer("x").interval() for s in (1, -1))
    assert own.method == "integrated"
    assert [own.lower, own.upper] == pytest.approx([-negated.upper, -negated.lower], rel=1e-4)


def test_a_short_tail_is_still_checked():
    rng = np.random.default_rng(0)
    fit = rs.fit("y ~ x", {"x": rng.normal(size=40), "y": rng.gamma(50, 1 / 50, 40)}, "generalised_pareto")
    assert fit.params["xi"] < -0.5
    assert fit.check(replicates=199).table.loc["distribution", "pvalue"] < 0.01
