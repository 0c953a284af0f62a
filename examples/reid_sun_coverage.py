"""Tables 2 to 4 of Reid and Sun (2010), "Assessing sensitivity to priors using higher order approximations".

Each cell is the percentage of 95% sets that lie below the truth, hold it, and lie above it.
"""

import numpy as np

import rootstar as rs

DOSES = np.array([0.6, 0.67, 0.74, 0.81, 0.88, 0.96, 1.03, 1.1, 1.17, 1.24, 1.31, 1.38, 1.46, 1.53, 1.6])
THIRTY_DOSES = np.linspace(0.6, 1.6, 30)
# The doses, the intercept and the true ED50.
TABLES = {
    2: [(DOSES, intercept, 1) for intercept in (2, -0.8, 1.5, 3)],
    3: [(doses, -2, ed50) for doses in (DOSES, THIRTY_DOSES) for ed50 in (0.8, 1.2)],
}


def show(setting, rows):
    cells = [f"{r.name} {100 * r.too_low:5.2f} {100 * r.coverage:5.2f} {100 * r.too_high:5.2f}" for r in rows]
    print(f"{setting:32}", *cells, f"separated {max(row.unanswered for row in rows)}", sep="   ")


for number, settings in TABLES.items():
    print(f"\nTable {number}: the ED50, from every possible outcome")
    for doses, intercept, ed50 in settings:
        design = rs.plan("~ x", {"x": doses}, "binomial", at={"Intercept": intercept, "x": -intercept / ed50})
        dose = design.infer("-Intercept / x")
        study = dose.coverage(["profile", "rstar"], {"formula": "flat"}, posterior_method="rstar")
        posterior = dose.coverage([], {"posterior": "flat"})
        show(f"n = {len(doses)}, alpha = {intercept}, psi = {ed50}", [*study.rows, *posterior.rows])

print("\nTable 4: a probability in the urine data, from 10,000 replicates")
urine = rs.datasets.urine()
fit = rs.fit("r ~ gravity + ph + osmo + cond + urea + calc", urine, family="binomial")
for row in (57, 33, 39):
    chance = fit.infer(rs.mean_at(urine.drop(columns="r").iloc[row - 1]))
    study = chance.coverage(["profile", "rstar"], ["flat", "matching"], posterior_method="rstar")
    show(f"row {row}, psi = {chance.estimate:.2f}", study.rows)
