"""One small fit of each kind of model, from data that it suits."""

import functools

import numpy as np
import pandas as pd
from scipy import special, stats

import rootstar as rs

ASSAY = pd.DataFrame({"dose": [1, 2, 4, 8, 16, 32, 64, 128], "dead": [2, 1, 14, 6, 24, 13, 29, 25]})


def columns(rows, seed=3):
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(0.5, 3, rows), np.arange(rows) // 4
    shared, w = rng.normal(0, 0.7, rows)[g], rng.integers(1, 4, rows)
    life, end = np.exp(x / 2) * rng.weibull(2, rows), rng.uniform(1, 6, rows)
    errors = rng.normal(size=rows)
    for row in range(1, rows):
        errors[row] += errors[row - 1] / 2
    data = {
        "x": x,
        "g": g,
        "w": w,
        "v": w / 5,
        "arm": np.where(np.arange(rows) % 2, "new", "old"),
        "y": x + rng.normal(size=rows),
        "weighted": x + rng.normal(size=rows) / np.sqrt(w),
        "study": rng.normal(0, np.sqrt(w / 5 + 0.2)),
        "grouped": x + shared + rng.normal(size=rows),
        "series": errors,
        "positive": rng.gamma(3 * w, np.exp(x / 2) / (3 * w)),
        "time": np.minimum(life, end),
        "failed": life < end,
        "visit": np.floor(life),
        "count": rng.poisson(np.exp(x / 2) * w),
        "wide": rng.poisson(np.exp(x) * rng.gamma(2, 0.5, rows)),
        "inflated": rng.poisson(np.exp(x)) * (rng.random(rows) > 0.3),
        "clustered": rng.poisson(np.exp(x / 2 + shared)),
        "dead": rng.binomial(8, special.expit(x - 1.8)),
        "litter": rng.binomial(8, rng.beta(4 * special.expit(x - 1.8), 4 * special.expit(1.8 - x))),
        "matched": rng.binomial(5, special.expit(x - 1.8 + shared)),
        "alive": 1 * (rng.logistic(size=rows) < x - 1.8),
        "grade": np.searchsorted([0.5, 1.8, 3], x + rng.logistic(size=rows)),
        "rating": np.searchsorted([0.5, 1.8, 3], x + shared + rng.logistic(size=rows)),
        "share": rng.beta(9 * special.expit(x - 2), 9 * special.expit(2 - x)),
        "flood": x + rng.gumbel(size=rows),
        "curve": 5 * x / (1 + x) + rng.normal(0, 0.2, rows),
    }
    return pd.DataFrame(data)


def _own(data):
    x = data["x"].to_numpy()
    return rs.fit_distribution(
        lambda p: stats.poisson(np.exp(p["b"] * x) * data["w"].to_numpy()), data["count"], {"b": 0.3}
    )


def _model(formula, family="normal", **options):
    return functools.partial(rs.fit, formula, family=family, **options)


MODELS = {
    "normal": _model("weighted ~ x", weights="w"),
    "detection limit": _model("y ~ x", detection_limit=1.0),
    "gamma": _model("positive ~ x", "gamma", weights="w"),
    "beta": _model("share ~ x", "beta"),
    "gev": _model("flood ~ x", "gev"),
    "weibull": _model("time ~ x", "weibull", event="failed"),
    "inspected": _model("visit ~ x", "weibull", upper="visit + 1"),
    "poisson": _model("count ~ x", "poisson", offset="log(w)"),
    "negative binomial": _model("wide ~ x", "negative_binomial"),
    "zero-inflated": _model("inflated ~ x", "poisson", zero_inflation="~ 1"),
    "binomial": _model("dead ~ x", "binomial", trials=8),
    "binary": _model("alive ~ x", "binomial"),
    "beta-binomial": _model("litter ~ x", "beta_binomial", trials=8),
    "curve": _model("curve ~ a * x / (k + x)", start={"a": 4, "k": 1}),
    "cox": _model("time ~ x + arm", "cox", event="failed"),
    "ordinal": _model("grade ~ x", "ordinal"),
    "conditional": _model("matched ~ x", "binomial", trials=5, strata="g"),
    "conditional poisson": _model("clustered ~ x", "poisson", strata="g"),
    "mixed": _model("grouped ~ x + (1 | g)"),
    "meta-analysis": _model("study ~ 1", variances="v"),
    "series": _model("series ~ 1", correlation="ar1"),
    "mixed counts": _model("clustered ~ x + (1 | g)", "poisson"),
    "mixed ordinal": _model("rating ~ x + (1 | g)", "ordinal"),
    "own distribution": _own,
}


@functools.cache
def small(name):
    return MODELS[name](columns(40))
