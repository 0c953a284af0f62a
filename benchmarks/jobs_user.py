"""Models that the user writes: the urine regression as a NumPy likelihood."""

import numpy as np
from harness import Row, r_seconds, seconds
from scipy.special import expit

import rootstar as rs

URINE_IN_R = f"""urine <- na.omit(read.csv("{rs.datasets.path("urine")}"))
first <- glm(r ~ gravity + ph + osmo + cond + urea + calc, binomial, urine)
d <- list(X = model.matrix(first), y = urine$r)
loglik <- function(theta, data) {{ eta <- drop(data$X %*% theta); sum(data$y * eta - log1p(exp(eta))) }}
simulate <- function(theta, data) {{ data$y <- rbinom(nrow(data$X), 1, plogis(data$X %*% theta)); data }}"""
LIKELIHOOD_ASY = """rstar.ci(d, coef(first), floglik = loglik, fpsi = function(theta) theta[6], datagen = simulate,
    seed = 1, trace = FALSE)"""


def jobs():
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
    yield Row("Urine as a user-written NumPy likelihood", seconds(interval, 2), "R likelihoodAsy", theirs, 20)
