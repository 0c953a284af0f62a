"""Comparisons, tables of tests, and bands, beside emmeans and lmerTest.

The trial and the field experiment are simulated, in the shapes of the `neuralgia` and `oats` data.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, r_seconds, seconds

import rootstar as rs


def trial() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": list("ABP") * 20, "sex": list("FM") * 30, "age": rng.normal(70, 5, 60).round()})
    odds = 0.25 * (data["age"] - 70) + 1.5 * (data["sex"] == "M") + 3 * (data["arm"] == "P") - 2
    return data.assign(pain=(rng.logistic(size=60) < odds).astype(int))


def split_plot() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    block, variety, manure = np.indices((6, 3, 4)).reshape(3, -1)
    noise = rng.normal(0, 15, 6)[block] + rng.normal(0, 10, 18)[3 * block + variety] + rng.normal(0, 13, 72)
    labels = {name: [f"{name}{code}" for code in codes] for name, codes in zip("BVN", (block, variety, manure))}
    return pd.DataFrame({**labels, "Y": 80 + 15 * manure + 4 * variety + noise})


def in_r(packages: list[str], data: pd.DataFrame, job: str) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        return r_seconds(packages, f'd <- read.csv("{path.as_posix()}", stringsAsFactors = TRUE)', job, 20)


def jobs() -> Iterator[Row]:
    patients, plots = trial(), split_plot()
    yield Row(
        "Logistic trial of 60: fit and pairwise limits",
        seconds(lambda: rs.fit("pain ~ arm + sex + age", patients, "binomial").pairwise("arm")),
        "emmeans, Wald",
        in_r(["emmeans"], patients, 'confint(pairs(emmeans(glm(pain ~ arm + sex + age, binomial, d), "arm")))'),
        3,
    )
    yield Row(
        "Split plot of 72: fit and anova",
        seconds(lambda: rs.fit("Y ~ V * N + (1 | B / V)", plots).anova()),
        "lmerTest, Kenward-Roger",
        in_r(["lmerTest", "pbkrtest"], plots, 'anova(lmer(Y ~ V * N + (1 | B / V), d), ddf = "Kenward-Roger")'),
        3,
    )
    assay = {"dose": [1, 2, 4, 8, 16, 32], "dead": [1, 4, 9, 13, 18, 20]}
    calcium = rs.datasets.calcium()
    bands = {
        "logistic": (rs.fit("dead ~ log(dose)", assay, "binomial", trials=20), "dose", np.geomspace(1, 32, 100)),
        "nonlinear": (
            rs.fit("cal ~ b0 * (1 - exp(-b1 * time))", calcium, start={"b0": 4, "b1": 0.1}),
            "time",
            np.linspace(0.45, 15, 100),
        ),
    }
    for name, (fit, column, grid) in bands.items():
        one = seconds(lambda fit=fit, at={column: grid[50]}: fit.infer(rs.mean_at(at)).interval())
        band = seconds(lambda fit=fit, rows={column: grid}: fit.predict(rows))
        yield Row(f"A {name} band at 100 points", band, "25 intervals", 25 * one, 1)
