"""Cox's model, an ordinal model, and a life table with millions of survivors. The small data sets come with R."""

import functools
import importlib.util
import io
import tracemalloc

import numpy as np
import pandas as pd
from harness import Row, r_output, r_seconds, seconds

import rootstar as rs


def data_of(package, name):
    text = r_output([package], f"write.csv({name}, row.names = FALSE)")
    if text is None:
        print(f"Skipped {name}, whose data come with R's {package}.")
    return text and pd.read_csv(io.StringIO(text))


def ovarian():
    if (data := data_of("survival", "ovarian")) is None:
        return
    ours = seconds(lambda: rs.fit("futime ~ rx + age", data, family="cox", event="fustat").infer("rx").interval())
    theirs = None
    if importlib.util.find_spec("lifelines"):
        from lifelines import CoxPHFitter

        columns = data[["futime", "fustat", "rx", "age"]]
        theirs = seconds(lambda: CoxPHFitter().fit(columns, "futime", "fustat").confidence_intervals_)
    yield Row("Cox, ovarian: fit and interval", ours, "lifelines, Wald", theirs, 2)


def large_cox(rows=100_000):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((rows, 10)), columns=[f"x{index}" for index in range(10)])
    life, stop = rng.exponential(size=rows) / np.exp(data.sum(axis=1) / 10), rng.uniform(0, 3, rows)
    data = data.assign(time=np.minimum(life, stop), event=life < stop)
    ours = seconds(lambda: rs.fit("time ~ .", data, family="cox", event="event").infer("x5").interval())
    setup = (
        f"X <- matrix(rnorm({10 * rows}), {rows}); t <- rexp({rows}, exp(rowSums(X) / 10)); s <- runif({rows}, 0, 3)\n"
        "d <- data.frame(time = pmin(t, s), event = t < s, X)"
    )
    theirs = r_seconds(["survival"], setup, "confint(coxph(Surv(time, event) ~ ., d))", 3)
    yield Row(f"Cox, n = {rows:,}, p = 10: fit and interval", ours, "R coxph, Wald", theirs, 2)


def wine():
    if (data := data_of("ordinal", "wine")) is None:
        return

    def job():
        fit = rs.fit("rating ~ temp + contact", data, family="ordinal")
        return [fit.infer(name).interval() for name in ("temp[T.warm]", "contact[T.yes]")]

    theirs = r_seconds(["ordinal"], "", "confint(clm(rating ~ temp + contact, data = wine))", 30)
    yield Row("Ordinal, wine: fit and both intervals", seconds(job), "R clm, profile", theirs, 3)


def life_table():
    def job(survivors, interest="sigma"):
        table = {"hours": [212, 389, 540, 701, 820, 1000], "failed": [1] * 5 + [0], "units": [1, 2, 1, 3, 1, survivors]}
        fit = rs.fit("hours ~ 1", table, family="weibull", event="failed", frequencies="units")
        return fit.infer(interest).interval()

    def megabytes(survivors):
        tracemalloc.start()
        job(survivors)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    name = "Weibull table, 2,000,000 survivors"
    for label, interest in (("sigma", "sigma"), ("B10", rs.quantile_at(0.1))):
        many, few = (seconds(functools.partial(job, survivors, interest)) for survivors in (2_000_000, 20))
        yield Row(f"{name}: fit and interval for {label}", many, "20 survivors", few, 1 / 3)
    yield Row(f"{name}: memory", megabytes(2_000_000), "20 survivors", megabytes(20), 1 / 3, "MB")


def jobs():
    for job in (ovarian, large_cox, wine, life_table):
        yield from job()
