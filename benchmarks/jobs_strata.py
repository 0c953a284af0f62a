"""Logistic regression given the totals of many small strata."""

import numpy as np
import pandas as pd
from harness import Row, r_seconds, seconds

import rootstar as rs


def matched_sets(count):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"s": np.arange(8 * count) // 8, "x": rng.normal(size=8 * count), "z": rng.normal(size=8 * count)}
    )
    data["y"] = (rng.logistic(size=8 * count) < data.x / 2 + rng.normal(size=count).repeat(8)).astype(int)
    return seconds(lambda: rs.fit("y ~ x + z", data, family="binomial", strata="s").infer("x").interval())


def jobs():
    setup = (
        "d <- data.frame(s = rep(1:200, each = 8), x = rnorm(1600), z = rnorm(1600))\n"
        "d$y <- rlogis(1600) < d$x / 2 + rep(rnorm(200), each = 8)"
    )
    ours, theirs = matched_sets(200), r_seconds(["survival"], setup, "confint(clogit(y ~ x + z + strata(s), d))", 50)
    yield Row("Logistic, 200 strata of 8: fit and interval", ours, "R clogit, Wald", theirs, 1)
    yield Row("The same with 2,000 strata", matched_sets(2000), "12 times 200 strata", 12 * ours, 1)
