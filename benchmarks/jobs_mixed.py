"""Mixed models against lme4 and glmmTMB, and their growth with the number and the size of clusters."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Row, r_seconds, seconds
from jobs_families import data_of

import rootstar as rs

BACTERIA_IN_R = f'bacteria <- read.csv("{rs.datasets.path("bacteria")}", stringsAsFactors = TRUE)'
GLMER = "glmer(y ~ trt + factor(week) + (1 | ID), bacteria, binomial, nAGQ = 25)"
# likelihoodAsy needs the likelihood written out. This one has 25 Gauss-Hermite nodes, and an analytic score.
LIKELIHOOD_ASY_SETUP = f"""{BACTERIA_IN_R}
d <- list(X = model.matrix(~ trt + factor(week), bacteria), y = +(bacteria$y == "y"), id = as.integer(bacteria$ID))
rule <- GHrule(25)
at_nodes <- function(theta, data) {{
    eta <- outer(drop(data$X %*% theta[1:7]), theta[8] * rule[, "z"], "+")
    mass <- t(t(exp(rowsum(data$y * eta - log1p(exp(eta)), data$id))) * rule[, "w"])
    list(eta = eta, mass = mass) }}
loglik <- function(theta, data) sum(log(rowSums(at_nodes(theta, data)$mass)))
score <- function(theta, data) {{
    nodes <- at_nodes(theta, data)
    pull <- (data$y - plogis(nodes$eta)) * (nodes$mass / rowSums(nodes$mass))[data$id, ]
    c(crossprod(data$X, rowSums(pull)), sum(pull %*% rule[, "z"])) }}
simulate <- function(theta, data) {{
    eta <- data$X %*% theta[1:7] + theta[8] * rnorm(max(data$id))[data$id]
    data$y <- rbinom(length(eta), 1, plogis(eta)); data }}
start <- c(glm.fit(d$X, d$y, family = binomial())$coefficients, 1)"""
LIKELIHOOD_ASY = """rstar.ci(d, start, floglik = loglik, fscore = score, fpsi = function(theta) theta[8],
    datagen = simulate, seed = 1, trace = FALSE)"""
EPIL = "y ~ lbase + trt + period + (period | subject)"
VERBAGG = "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
CROSSED = "y ~ x + (1 | a) + (1 | b)"


def clustered(sizes, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, noise = rng.standard_normal((2, len(g)))
    level, slope = rng.standard_normal((2, len(sizes)))[:, g]
    eta = 0.5 * x + level
    return {
        "g": g,
        "x": x,
        "y": eta + 0.5 * slope * x + noise,
        "binary": rng.random(len(g)) < 1 / (1 + np.exp(-eta)),
        "count": rng.poisson(np.exp(eta)),
        "varying": rng.poisson(np.exp(eta + 0.5 * slope * x)),
    }


def bacteria_jobs():
    frame = rs.datasets.bacteria()

    def fit():
        return rs.fit("y ~ trt + C(week) + (1 | ID)", frame, family="binomial")

    glmer = r_seconds(["lme4"], BACTERIA_IN_R, GLMER, 5)
    yield Row("Bacteria: fit", seconds(fit), "lme4, 25 nodes", glmer, 15)
    profile = r_seconds(["lme4"], BACTERIA_IN_R, f'confint({GLMER}, parm = "theta_")')
    ours = seconds(lambda: fit().infer("sd_ID").interval())
    yield Row("Bacteria: fit and r* interval for the SD", ours, "lme4's profile", profile, 100)
    theirs = r_seconds(["lme4", "likelihoodAsy"], LIKELIHOOD_ASY_SETUP, LIKELIHOOD_ASY)
    yield Row("Bacteria: fit and r* interval for the SD", ours, "likelihoodAsy", theirs, 400)
    with ThreadPoolExecutor(1) as executor:
        start = time.process_time()
        fit().infer("sd_ID").coverage(replicates=10_000, executor=executor)
        ours = time.process_time() - start
    yield Row("Bacteria: 10,000 coverage replicates", ours, "10,000 glmer fits", glmer and 10_000 * glmer, 60)
    profiles = r_seconds(["lme4"], BACTERIA_IN_R, f"confint({GLMER})")
    yield Row("Bacteria: all 8 intervals", seconds(lambda: fit().conf_int()), "lme4's profile", profiles, 200)


def time_and_memory(formula, clusters, options):
    data = clustered(np.resize([3, 8, 5, 4, 7, 6], clusters))

    def job():
        return rs.fit(formula, data, **options).infer("sd_g").interval()

    spent = seconds(job)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return spent, peak / 1e6


def growth_jobs():
    for name, formula, options in [
        ("Logistic random intercept", "binary ~ x + (1 | g)", {"family": "binomial"}),
        ("Poisson random slopes", "varying ~ x + (x | g)", {"family": "poisson"}),
        ("Normal random slopes", "y ~ x + (x | g)", {}),
    ]:
        small, large = (time_and_memory(formula, clusters, options) for clusters in (500, 5000))
        yield Row(f"{name}, 5,000 clusters", large[0], "12 times 500 clusters", 12 * small[0], 1)
        yield Row("Its peak memory", large[1], "12 times 500 clusters", 12 * small[1], 1, "MB")


def crossed_jobs():
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(0, 300, 4000), rng.integers(0, 100, 4000), rng.standard_normal(4000)
    data = {"a": a, "b": b, "x": x, "y": rng.normal(size=300)[a] + rng.normal(size=100)[b] + rng.normal(size=4000)}
    setup = """d <- data.frame(a = sample(300, 4000, TRUE), b = sample(100, 4000, TRUE), x = rnorm(4000))
        d$y <- rnorm(300)[d$a] + rnorm(100)[d$b] + rnorm(4000)"""
    theirs = r_seconds(["lme4"], setup, f"confint(lmer({CROSSED}, d, REML = FALSE), parm = 1)")
    ours = seconds(lambda: rs.fit(CROSSED, data).infer("sd_a").interval())
    yield Row("Crossed factors, 4,000 rows, 400 levels: one interval", ours, "lme4's profile", theirs, 2)


def structure_jobs():
    if (epil := data_of("MASS", "epil")) is None or (verbagg := data_of("lme4", "VerbAgg")) is None:
        print("Skipped epil and VerbAgg, whose data come with R's MASS and lme4.")
        return
    glmer = r_seconds(["lme4", "MASS"], "", f"glmer({EPIL}, epil, poisson)", 3)
    ours = seconds(lambda: rs.fit(EPIL, epil, family="poisson"))
    yield Row("Epilepsy, random slopes: fit by quadrature", ours, "lme4, Laplace", glmer, 2)
    job = f'confint(glmmTMB({EPIL}, epil, poisson), parm = 3, method = "profile")'
    ours = seconds(lambda: rs.fit(EPIL, epil, family="poisson").infer("trt[T.progabide]").interval())
    yield Row("The same with one interval", ours, "glmmTMB's profile", r_seconds(["glmmTMB", "MASS"], "", job), 4)
    theirs = r_seconds(["glmmTMB"], 'data(VerbAgg, package = "lme4")', f"glmmTMB({VERBAGG}, VerbAgg, binomial)")
    ours = seconds(lambda: rs.fit(VERBAGG, verbagg, family="binomial"))
    yield Row("Verbal aggression, crossed: fit", ours, "glmmTMB", theirs, 2)


def large_cluster_jobs():
    for response, family in [("binary", "binomial"), ("count", "negative_binomial")]:

        def job(data, formula=f"{response} ~ x + (1 | g)", family=family):
            return seconds(lambda: rs.fit(formula, data, family=family).infer("x").interval())

        few, many = job(clustered([500] * 10)), job(clustered([5] * 1000))
        yield Row(f"Mixed {family}, 10 clusters of 500", few, "twice 1,000 clusters of 5", 2 * many, 1)


def jobs():
    yield from bacteria_jobs()
    yield from structure_jobs()
    yield from large_cluster_jobs()
    yield from growth_jobs()
    yield from crossed_jobs()
