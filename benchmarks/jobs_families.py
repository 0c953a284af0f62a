"""One r* interval for a t regression and for a nonlinear model, and for every family at 100,000 rows."""

import io

import numpy as np
import pandas as pd
from harness import Row, r_output, r_seconds, seconds

import rootstar as rs

NUCLEAR = "log(cost) ~ date + log(cap) + NE + CT + log(N) + PT"
METSULFURON = "log(area) ~ log(b1 + (b2 - b1) / (1 + (dose / b4)^b3))"
VARIANCE = "(1 + dose^exp(g))^2"
START = {"b1": 130, "b2": 2500, "b3": 1.5, "b4": 0.1, "g": -1}
# R's first-order fit of the same model, with its packages.
LARGE_PEERS = {
    "negative_binomial": ("MASS", "glm.nb", "glm.nb(y ~ ., d)"),
    **{
        name: ("survival", "survreg", f'survreg(Surv(y, event) ~ ., d, dist = "{name}")')
        for name in ("weibull", "lognormal", "loglogistic", "exponential")
    },
}


def data_of(package, name):
    text = r_output([package], f"data({name}); write.csv({name}, row.names = FALSE)")
    return text and pd.read_csv(io.StringIO(text))


def small_jobs():
    if (nuclear := data_of("marg", "nuclear")) is None:
        print("Skipped the nuclear plants, whose data come with R's marg.")
    else:
        ours = seconds(lambda: rs.fit(NUCLEAR, nuclear, family="student_t", df=4).infer("log(N)").interval())
        job = f"summary(cond(rsm({NUCLEAR}, student(4), nuclear), offset = log(N)))"
        theirs = r_seconds(["marg"], "data(nuclear)", job, 20)
        yield Row("Nuclear plants: t regression, by integration", ours, "R marg", theirs, 2)
    if (plants := data_of("nlreg", "metsulfuron")) is None:
        print("Skipped metsulfuron, whose data come with R's nlreg.")
    else:
        ours = seconds(lambda: rs.fit(METSULFURON, plants, start=START, variance=VARIANCE).infer("b4").interval())
        start = ", ".join(f"{name} = {value}" for name, value in START.items())
        fit = f"nlreg({METSULFURON}, weights = ~ {VARIANCE}, data = metsulfuron, start = c({start}), hoa = TRUE)"
        job = f"fit <- {fit}; summary(profile(fit, offset = b4, trace = FALSE))"
        theirs = r_seconds(["nlreg"], "data(metsulfuron)", job, 3)
        yield Row("Metsulfuron: nonlinear r* interval", ours, "R nlreg", theirs, 15)


def large_data(family, rows=100_000, columns=10):
    """The design, the response and the options."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(rows), rng.standard_normal((rows, columns - 1))])
    eta = X @ np.full(columns, 0.1)
    if family == "negative_binomial":
        return X, rng.poisson(np.exp(eta) * rng.gamma(2, 2, rows)), {}
    times = np.exp(eta) * rng.weibull(1.5, rows)
    return X, np.minimum(times, 1.5), {"event": times < 1.5}


def large_job(family):
    X, y, options = large_data(family)
    ours = seconds(lambda: rs.fit_arrays(X, y, family=family, **options).infer("x5").interval(), 0.1)
    package, name, job = LARGE_PEERS[family]
    setup = "X <- matrix(rnorm(9e5), 1e5); mu <- exp(0.1 + rowSums(X) / 10); t <- mu * rweibull(1e5, 1.5)\n" + (
        "d <- data.frame(y = rpois(1e5, mu * rgamma(1e5, 2, scale = 2)), X)"
        if package == "MASS"
        else "d <- data.frame(y = pmin(t, 1.5), event = t < 1.5, X)"
    )
    theirs = r_seconds([package], setup, job)
    return Row(f"{family}, n = 100,000, p = 10", ours, f"R {name}, Wald", theirs, 2)


def jobs():
    yield from small_jobs()
    yield from map(large_job, LARGE_PEERS)
