"""Many rows give the answers of the table that counts them."""

import numpy as np
import pytest
from pytest import approx

import rootstar as rs


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("rare", [-0.5, -6, -np.inf])
def test_a_tall_fit_is_that_of_its_totals(family, rare):
    rng, rows = np.random.default_rng(0), 30_000
    x, group = rng.integers(0, 5, rows) + 2000, np.arange(rows) < 2_000
    y = rng.random(rows) < np.exp(0.2 * (x - 2004) - 0.3 + np.where(group, rare, 0))
    cells, codes = np.unique([x, group], axis=1, return_inverse=True)
    table = {"x": cells[0], "group": cells[1], "y": np.bincount(codes, y), "n": np.bincount(codes)}
    pooled = rs.fit("y ~ x + group", table, family, **{"trials": "n"} if family == "binomial" else {"offset": "log(n)"})
    tall = rs.fit("y ~ x + group", {"x": x, "group": group * 1, "y": y * 1}, family)
    for name in "x", "group":
        assert [*tall.infer(name).interval()] == approx([*pooled.infer(name).interval()], rel=1e-4)
    assert tall.infer("x").standard_error == approx(pooled.infer("x").standard_error, rel=1e-5)
