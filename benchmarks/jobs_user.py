"""Models that the user writes: NumPy likelihoods, and NumPyro models with latent variables."""

import importlib.util

import numpy as np
from harness import ROOT, Row, beside_release, r_seconds, seconds
from jobs_models import data_of
from scipy.special import expit

import rootstar as rs

URINE_IN_R = f"""urine <- na.omit(read.csv("{rs.datasets.path("urine")}"))
first <- glm(r ~ gravity + ph + osmo + cond + urea + calc, binomial, urine)
d <- list(X = model.matrix(first), y = urine$r)
loglik <- function(theta, data) {{ eta <- drop(data$X %*% theta); sum(data$y * eta - log1p(exp(eta))) }}
simulate <- function(theta, data) {{ data$y <- rbinom(nrow(data$X), 1, plogis(data$X %*% theta)); data }}"""
LIKELIHOOD_ASY = """rstar.ci(d, coef(first), floglik = loglik, fpsi = function(theta) theta[6], datagen = simulate,
    seed = 1, trace = FALSE)"""


WINE = """import time, numpy as np, rootstar as rs
from scipy.special import expit
X, y = np.array({X}), np.array({y})
def loglik(p, y):
    cuts, eta = np.concatenate([[-np.inf], p["cuts"], [np.inf]]), X @ p["b"]
    return np.log(expit(cuts[y] - eta) - expit(cuts[y - 1] - eta))
def simulate(p, rng):
    return 1 + np.searchsorted(p["cuts"], X @ p["b"] + rng.logistic(size=len(X)))
before = time.process_time()
fit = rs.fit_likelihood(loglik, y, dict(cuts=np.arange(4.0), b=np.zeros(2)), simulate=simulate)
fit.infer("b[0]").interval(), fit.infer("b[1]").interval()
print(time.process_time() - before)"""
EXAMPLE = 'import runpy, time; runpy.run_path("examples/{}"); print(time.process_time())'


def jobs():
    yield urine()
    if (wine := data_of("ordinal", "wine")) is not None:
        X = np.column_stack([wine["temp"] == "warm", wine["contact"] == "yes"]) * 1.0
        code = WINE.format(X=X.tolist(), y=wine["rating"].tolist())
        yield beside_release("Wine as a user-written ordinal likelihood", code, 10)
    for path in sorted(ROOT.glob("examples/latent_*.py")) if importlib.util.find_spec("numpyro") else ():
        yield beside_release(f"`examples/{path.name}`", EXAMPLE.format(path.name), 2)


def urine():
    complete = rs.datasets.urine().dropna()
    X, y = np.column_stack([np.ones(len(complete)), complete.drop(columns="r")]), complete["r"].to_numpy()

    def loglik(p, y):
        eta = X @ p["b"]
        return y * eta - np.logaddexp(0, eta)

    def interval():
        start = {"b": np.zeros(7)}
        fit = rs.fit_likelihood(loglik, y, start, simulate=lambda p, rng: rng.binomial(1, expit(X @ p["b"])))
        return fit.infer("b[5]").interval()

    theirs = r_seconds(["likelihoodAsy"], URINE_IN_R, LIKELIHOOD_ASY)
    return Row("Urine as a user-written NumPy likelihood", seconds(interval, 2), "R likelihoodAsy", theirs, 20)
