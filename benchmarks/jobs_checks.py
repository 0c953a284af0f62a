"""Checks, plots and the report."""

import tempfile
from pathlib import Path

import numpy as np
from harness import Row, r_seconds, seconds
from matplotlib.figure import Figure

import rootstar as rs

MODELS = {
    "Poisson": ("count ~ x + arm", {"family": "poisson"}),
    "Weibull": ("time ~ x + arm", {"family": "weibull", "event": "failed"}),
    "Cox": ("time ~ x + arm", {"family": "cox", "event": "failed"}),
    "Ordinal": ("grade ~ x + arm", {"family": "ordinal"}),
    "Mixed": ("y ~ x + arm + (1 | g)", {}),
}


def columns(rows):
    rng = np.random.default_rng(0)
    x, g, life = rng.normal(size=rows), np.arange(rows) // 5, rng.weibull(2, rows)
    return {
        "x": x,
        "g": g,
        "arm": np.arange(rows) % 2,
        "count": rng.poisson(np.exp(1 + x / 3)),
        "time": np.minimum(life * np.exp(x / 3), 1.5),
        "failed": life * np.exp(x / 3) < 1.5,
        "grade": np.searchsorted([-1, 0, 1], x + rng.logistic(size=rows)),
        "y": x + rng.normal(size=rows)[g] + rng.normal(size=rows),
    }


def fitted(name, rows):
    formula, options = MODELS[name]
    return rs.fit(formula, columns(rows), **options)


def whole(fit):
    """The checks, and both pictures."""
    first, second = Figure().subplots(2)
    fit.plot(ax=first)
    fit.check().plot(second)


def jobs():
    setup = "x <- rnorm(50); arm <- 1:50 %% 2; y <- rpois(50, exp(1 + x / 3)); m <- glm(y ~ x + arm, poisson)"
    bootstrap = "sapply(simulate(m, 1999), function(y) sum(resid(glm(y ~ x + arm, poisson), 'pearson')^2))"
    small = fitted("Poisson", 50)
    ours, theirs = seconds(small.check), r_seconds([], setup, bootstrap)
    yield Row("Poisson, 50 rows: every check, 1,999 replicates", ours, "R glm, Pearson's alone", theirs, 2)
    verdict = seconds(lambda: rs.Fit.misfit.func(small))
    yield Row(
        "The cheap checks behind a verdict",
        verdict,
        "its fit and interval",
        seconds(lambda: fitted("Poisson", 50).infer("x").interval()),
        1,
    )
    with tempfile.TemporaryDirectory() as folder:
        report = seconds(lambda: small.report(Path(folder) / "page.html"))
    yield Row("A report of its two coefficients", report, "R glm, one bootstrap", theirs)
    for name in MODELS:
        fewer, more = (seconds(lambda fit=fitted(name, rows): whole(fit), 0) for rows in (25_000, 100_000))  # noqa: B008
        yield Row(f"{name}, 100,000 rows: checks and plots", more, "5 times 25,000 rows", 5 * fewer, 1)
