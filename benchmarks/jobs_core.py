"""One r* interval for a logistic regression, from 77 rows to a million."""

import importlib.util
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from harness import Row, has_r, process_seconds, r_seconds, seconds

import rootstar as rs

URINE = "r ~ gravity + ph + osmo + cond + urea + calc"
URINE_IN_R = f'urine <- read.csv("{rs.datasets.path("urine")}")'
COND = f"summary(cond(glm({URINE}, binomial, urine), offset = urea))"
HAS_GLUM = importlib.util.find_spec("glum") is not None
HAS_STATSMODELS = importlib.util.find_spec("statsmodels") is not None


def logistic_data(rows, columns=50):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    X[:, 0] = 1
    return X, (rng.random(rows) < 1 / (1 + np.exp(-X @ rng.normal(0, 0.15, columns)))).astype(float)


def interval(X, y):
    return rs.fit_arrays(X, y, family="binomial").infer("x5").interval()


def urine_jobs():
    frame = rs.datasets.urine()
    complete = frame.dropna()
    X, y = np.column_stack([np.ones(len(complete)), complete.drop(columns="r")]), complete["r"].to_numpy()
    cond, wald = r_seconds(["cond"], URINE_IN_R, COND, 30), None
    yield Row("Urine: fit and r* interval, from arrays", seconds(lambda: interval(X, y)), "R cond", cond, 25)

    ours = seconds(lambda: rs.fit(URINE, frame, family="binomial").infer("urea").interval())
    if HAS_STATSMODELS:
        import statsmodels.formula.api as smf

        wald = seconds(lambda: smf.logit(URINE, frame).fit(disp=0).conf_int())
    yield Row("The same from a formula", ours, "R cond", cond, 5)
    yield Row("The same from a formula", ours, "statsmodels, Wald", wald, 1)

    command = [sys.executable, "-m", "rootstar", "infer", str(rs.datasets.path("urine")), URINE]
    script = ["Rscript", "-e", f"library(cond); {URINE_IN_R}; {COND}"]
    ours = process_seconds([*command, "--family", "binomial", "--interest", "urea"])
    theirs = process_seconds(script) if has_r("cond") else None
    yield Row("The same as a whole process", ours, "Rscript with cond", theirs, 1)


def large_jobs():
    X, y = logistic_data(100_000)
    ours, wald = seconds(lambda: interval(X, y), 2), None
    setup = """X <- matrix(rnorm(1e5 * 49), 1e5)
        d <- data.frame(y = rbinom(1e5, 1, plogis(X %*% rnorm(49, 0, 0.15))), X)
        terms <- reformulate(names(d)[-1], "y")"""
    cond = r_seconds(["cond"], setup, "summary(cond(glm(terms, binomial, d), offset = X5))")
    if HAS_STATSMODELS:
        import statsmodels.api as sm

        wald = seconds(lambda: sm.Logit(y, X).fit(disp=0).conf_int(), 2)
    yield Row("Logistic, n = 100,000, p = 50", ours, "R cond", cond, 60)
    yield Row("Logistic, n = 100,000, p = 50", ours, "statsmodels, Wald", wald, 1)

    X, y = logistic_data(1_000_000)
    yield Row("Logistic, n = 1,000,000, p = 50", seconds(lambda: interval(X, y)), "12 times n = 100,000", 12 * ours, 1)
    tracemalloc.start()
    interval(X, y)
    peak = tracemalloc.get_traced_memory()[1] + X.nbytes
    tracemalloc.stop()
    yield Row("Its peak memory, with the data", peak / 1e6, "3 times the design", 3 * X.nbytes / 1e6, 1, "MB")


def in_glum(X, y):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, fit_intercept=False).fit(X, y)
    return model.std_errors(X, y, robust=False)


def glum_jobs():
    for rows, columns in (100_000, 50), (1_000_000, 10):
        X, y = logistic_data(rows, columns)
        frame = pd.DataFrame(X[:, 1:], columns=[f"x{index}" for index in range(1, columns)]).assign(y=y)
        name, theirs = (
            f"Logistic, n = {rows:,}, p = {columns}",
            seconds(partial(in_glum, X, y), 2) if HAS_GLUM else None,
        )
        yield Row(f"{name}, from arrays", seconds(partial(interval, X, y), 2), "glum, Wald", theirs, 2)
        ours = seconds(lambda frame=frame: rs.fit("y ~ .", frame, "binomial").infer("x5").interval(), 2)
        yield Row("The same from a formula", ours, "glum from arrays, Wald", theirs)


def jobs():
    yield from urine_jobs()
    yield from large_jobs()
    yield from glum_jobs()
