"""How often the limits of mixed models miss the truth, on small designs.

Usage: python tails_mixed.py [REPLICATES [PATTERN ...]]
"""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import rootstar as rs


def slopes(groups, rows):
    return {"g": np.repeat(range(groups), rows), "x": np.tile(np.linspace(-1, 1, rows), groups)}


def nested(plots, rows):
    """`plots` has the number in each site. The arm goes by site."""
    site = np.repeat(range(len(plots)), np.multiply(plots, rows))
    return {"a": site, "b": np.arange(len(site)) // rows, "x": site % 2}


def crossed(subjects, items):
    """The covariate goes by item."""
    item = np.tile(range(items), subjects)
    return {"a": np.repeat(range(subjects), items), "b": item, "x": item % 2}


def clusters(sizes):
    g = np.repeat(range(len(sizes)), sizes)
    return {"g": g, "x": g % 2}


SLOPE, NESTED, CROSSED, LEVEL = "~ x + (x | g)", "~ x + (1 | a / b)", "~ x + (1 | a) + (1 | b)", "~ x + (1 | g)"
SEED = 41
VARYING = {"sd_g": 0.7, "sd_g[x]": 0.5, "cor_g[x]": 0.3}
# Each has its formula, data, family, truth, the standard deviation of interest and any options. x is 0.5 in truth.
DESIGNS = {
    "Slopes: Poisson, 8 groups of 4": (SLOPE, slopes(8, 4), "poisson", {"Intercept": 2, **VARYING}, "sd_g[x]", {}),
    "Slopes: 10 trials, 10 groups of 3": (SLOPE, slopes(10, 3), "binomial", VARYING, "sd_g", {"trials": 10}),
    "Nested: Poisson, 6 sites of 3 plots of 2": (
        NESTED,
        nested([3] * 6, 2),
        "poisson",
        {"Intercept": 1, "sd_a": 0.6, "sd_a:b": 0.4},
        "sd_a",
        {},
    ),
    "Nested: 8 trials, 8 sites of 2 to 4 plots": (
        NESTED,
        nested([2, 3, 4, 2, 3, 4, 2, 4], 1),
        "binomial",
        {"Intercept": -0.5, "sd_a": 1, "sd_a:b": 0.6},
        "sd_a",
        {"trials": 8},
    ),
    "Crossed: Poisson, 6 by 6": (
        CROSSED,
        crossed(6, 6),
        "poisson",
        {"Intercept": 1, "sd_a": 0.5, "sd_b": 0.5},
        "sd_b",
        {},
    ),
    "Crossed: binary, 16 by 8": (CROSSED, crossed(16, 8), "binomial", {"sd_a": 1.2, "sd_b": 0.8}, "sd_a", {}),
    "Intercept: binary, 12 groups of 4": (LEVEL, clusters([4] * 12), "binomial", {"sd_g": 1.3}, "sd_g", {}),
    "Intercept: Poisson, 8 groups of 3": (
        LEVEL,
        clusters([3] * 8),
        "poisson",
        {"Intercept": 1, "sd_g": 0.35},
        "sd_g",
        {},
    ),
    "Intercept: gamma, 6 groups of 2 to 6": (
        LEVEL,
        clusters([2, 3, 6, 4, 2, 5]),
        "gamma",
        {"shape": 3, "sd_g": 0.6},
        "sd_g",
        {},
    ),
}


def main(patterns, replicates):
    for name, (formula, data, family, truth, sd, options) in DESIGNS.items():
        plan = rs.plan(formula, data, family, at={"Intercept": 0, "x": 0.5} | truth, **options)
        for interest in ("x", sd):
            if patterns and not any(re.search(pattern, f"{name}, {interest}") for pattern in patterns):
                continue
            start = time.process_time()
            with ThreadPoolExecutor(1) as executor:
                study = plan.infer(interest).coverage(
                    ("profile", "auto"), replicates=replicates, rng=SEED, executor=executor
                )
            tails = [f"{100 * row.too_high:.1f} / {100 * row.too_low:.1f}" for row in study.table.itertuples()]
            remarks = f"unanswered {study.table.unanswered.max()}, {time.process_time() - start:.0f} s"
            print(name, f"`{interest}`", *tails, remarks, sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[2:], int(sys.argv[1]) if sys.argv[1:] else 2000)
