"""A planned matched study."""

import numpy as np
import pytest

import rootstar as rs


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_plan_with_strata_covers_and_has_power(family):
    rows = {"x": np.random.default_rng(0).normal(size=80), "arm": np.arange(80) % 2, "set": np.arange(80) // 4}
    slope = rs.plan("~ x + arm", rows, family, at={"Intercept": 0, "x": 0.8, "arm": 0.5}, strata="set").infer("x")
    row = slope.coverage("auto", replicates=2000).table.iloc[0]
    assert [row["too_high"], row["too_low"]] == pytest.approx([0.025, 0.025], abs=0.011)
    assert slope.power(0, replicates=200).table["power"].iloc[-1] > 0.4
