"""Coverage studies, beside a loop written for the urine model alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Row, r_seconds, seconds
from jobs_core import URINE, URINE_IN_R
from scipy import stats

import rootstar as rs

REPLICATES = 10_000
# likelihoodAsy at its fastest: a standardised design, an analytic score, and few draws for Skovgaard's covariances.
LIKELIHOOD_ASY = f"""{URINE_IN_R}
    urine <- na.omit(urine)
    X <- cbind(1, scale(model.matrix({URINE}, urine)[, -1]))
    truth <- coef(glm.fit(X, urine$r, family = binomial()))
    loglik <- function(theta, data) {{ eta <- drop(X %*% theta); sum(data$y * eta - log1p(exp(eta))) }}
    score <- function(theta, data) drop(crossprod(X, data$y - plogis(drop(X %*% theta))))
    draw <- function(theta, data) list(y = rbinom(nrow(X), 1, plogis(drop(X %*% theta))))
    set.seed(1)"""
ONE_REPLICATE = """try(rstar(draw(truth), truth, loglik, fscore = score, fpsi = function(theta) theta[6],
    psival = truth[6], datagen = draw, R = 20, trace = FALSE), silent = TRUE)"""


def cholesky_solve(matrices, vectors):
    """With the batch axis last. Returns the solutions and the log determinants."""
    size, factor, solution = len(vectors), np.empty_like(matrices), vectors.copy()
    for k in range(size):
        column = matrices[k:, k] - (factor[k:, :k] * factor[k, :k]).sum(1)
        factor[k:, k] = column / np.sqrt(column[0])
        solution[k] = (solution[k] - (factor[k, :k] * solution[:k]).sum(0)) / factor[k, k]
    for k in reversed(range(size)):
        solution[k] = (solution[k] - (factor[k + 1 :, k] * solution[k + 1 :]).sum(0)) / factor[k, k]
    return solution, 2 * np.log(factor[range(size), range(size)]).sum(0)


def bare_fits(X, offset, responses, start):
    """Undamped Newton steps for many logistic fits. Converged ones drop out, and separated ones are left as NaN."""
    size, count = X.shape[1], responses.shape[1]
    pairs = (X[:, :, None] * X[:, None]).reshape(len(X), -1).T
    sums, active = X.T @ responses, np.arange(count)
    beta, log_det = np.tile(start[:, None], count), np.full(count, np.nan)
    for _ in range(15):
        p = 1 / (1 + np.exp(-offset - X @ beta[:, active]))
        score = sums[:, active] - X.T @ p
        step, log_dets = cholesky_solve((pairs @ (p - p * p)).reshape(size, size, -1), score)
        beta[:, active] += step
        done = (step * score).sum(0) < 1e-12
        log_det[active[done]], active = log_dets[done], active[~done]
        if not active.size:
            break
    eta = offset + X @ beta
    return beta, (responses * eta - np.log1p(np.exp(eta))).sum(0), log_det


def bare_loop(X, truth, block=500):
    """The misses in each tail of r and r* for the last coefficient."""
    rng, misses = np.random.default_rng(0), np.zeros((2, 2))
    probability = 1 / (1 + np.exp(-X @ truth[:, None]))
    with np.errstate(all="ignore"):
        for _ in range(REPLICATES // block):
            responses = (rng.random((len(X), block)) < probability).astype(float)
            beta, highest, log_det = bare_fits(X, 0, responses, truth)
            _, held, log_det_held = bare_fits(X[:, :-1], X[:, -1:] * truth[-1], responses, truth[:-1])
            gap = beta[-1] - truth[-1]
            r = np.sign(gap) * np.sqrt(2 * (highest - held))
            both = np.array([r, r + (np.log(gap / r) + (log_det - log_det_held) / 2) / r])
            misses += np.array([(both < -1.96).sum(1), (both > 1.96).sum(1)]).T
    return misses / REPLICATES


def urine_jobs():
    frame = rs.datasets.urine().dropna()
    urea = rs.fit(URINE, frame, family="binomial").infer("urea")
    columns = frame[["gravity", "ph", "osmo", "cond", "calc", "urea"]].to_numpy()
    X = np.column_stack([np.ones(len(frame)), stats.zscore(columns)])
    truth = bare_fits(X, 0, frame[["r"]].to_numpy(float), np.zeros(7))[0][:, 0]

    table = urea.coverage(["profile", "rstar"]).table
    np.testing.assert_allclose(bare_loop(X, truth), table[["too_low", "too_high"]], atol=0.012)
    job, ours = "Urine: 10,000 replicates of r and r*", seconds(lambda: urea.coverage(["profile", "rstar"]), 2)
    peer = r_seconds(["likelihoodAsy"], LIKELIHOOD_ASY, ONE_REPLICATE, 100)
    yield Row(job, ours, "R likelihoodAsy", peer and peer * REPLICATES, 300)
    yield Row(job, ours, "a bare NumPy loop", seconds(lambda: bare_loop(X, truth), 2), 1 / 2.5)

    # The parent's clock misses the workers, so a study is kept in this process by running it on one thread.
    with ThreadPoolExecutor(1) as executor:
        priors = {"flat": "flat", "sceptical": {"urea": stats.norm(0, 0.02)}}
        ours = seconds(lambda: urea.coverage(priors=priors, executor=executor))
    yield Row("The default methods and two priors", ours, "the aim", 3.0, 1)


def jobs():
    yield from urine_jobs()
