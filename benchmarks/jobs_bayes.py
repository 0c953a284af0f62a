"""Posterior limits for urea, beside JAGS, and the cost of each further prior.

Run this file by itself to compare the default posterior with long JAGS runs on models of three families.
"""

import numpy as np
from harness import Row, r_output, seconds
from scipy import stats

import rootstar as rs

URINE = "r ~ gravity + ph + osmo + cond + urea + calc"
# With this many effective draws, the standard error of a 2.5% tail area is 0.1 of a point.
EFFECTIVE = 24_000


def jags(data, model, draws, limits):
    """Seconds, effective draws, and the share of the draws of `psi` beyond each limit. None without JAGS."""
    output = r_output(
        ["rjags"],
        f"""load.module("glm", quiet = TRUE)
        {data}
        seed <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
        spent <- system.time({{
            chain <- jags.model(textConnection("model {{ {model} }}"), data, seed, n.adapt = 500, quiet = TRUE)
            update(chain, 500, progress.bar = "none")
            psi <- coda.samples(chain, "psi", {draws}, progress.bar = "none")[[1]]
        }})
        cat("\\n", spent[["user.self"]], effectiveSize(psi), mean(psi < {limits.lower}), mean(psi > {limits.upper}))""",
    )
    return None if output is None else [float(number) for number in output.split()[-4:]]


def urine_in_jags(draws, limits):
    # JAGS gets standardised columns, and priors too wide to matter.
    data = f"""d <- na.omit(read.csv("{rs.datasets.path("urine")}"))
        X <- cbind(1, scale(d[c("gravity", "ph", "osmo", "cond", "urea", "calc")]))
        data <- list(X = X, y = d$r, unit = sd(d$urea))"""
    model = """for (i in 1:77) { y[i] ~ dbern(p[i]); logit(p[i]) <- inprod(X[i, ], b) }
        for (k in 1:7) { b[k] ~ dnorm(0, 1e-8) }
        psi <- b[6] / unit"""
    return jags(data, model, draws, limits)


def jobs():
    frame = rs.datasets.urine()
    urea = rs.fit(URINE, frame, family="binomial").infer("urea")
    one = seconds(lambda: urea.posterior("flat").interval())
    run = urine_in_jags(20_000, urea.posterior("flat").interval())
    theirs = run and run[0] * EFFECTIVE / run[1]
    yield Row("Urine: posterior limits under one prior", one, "JAGS, scaled to 24,000 effective draws", theirs, 500)

    spreads = frame.dropna().drop(columns="r").std()
    families = {
        "urea": {sd: {"urea": stats.norm(0, sd)} for sd in np.geomspace(0.02, 1, 1000)},
        "all six slopes": {
            sd: {name: stats.norm(0, sd / spread) for name, spread in spreads.items()}
            for sd in np.geomspace(5, 50, 1000)
        },
    }
    for name, priors in families.items():
        ours = seconds(lambda priors=priors: urea.sensitivity(priors).table, 2)
        yield Row(f"Urine: 1,000 normal priors on {name}", ours, "50 posteriors", 50 * one, 1)

    bacteria = rs.fit("y ~ trt + C(week) + (1 | ID)", rs.datasets.bacteria(), family="binomial")
    interval = seconds(lambda: bacteria.infer("sd_ID").interval())
    for prior, most in (("flat", 10), ("jeffreys", 40)):
        ours = seconds(lambda prior=prior: bacteria.infer("sd_ID").posterior(prior).interval(), 2)
        yield Row(f"Bacteria: the SD's posterior, {prior}", ours, f"{most} r* intervals", most * interval, 1)


def comparisons(draws=200_000):
    limits = rs.fit(URINE, rs.datasets.urine(), family="binomial").infer("urea").posterior("flat").interval()
    yield "Logistic (urine), urea", limits, urine_in_jags(draws, limits)

    fit = rs.fit("time ~ log(wbc) + ag", rs.datasets.leukaemia(), family="weibull")
    prior = {"log(wbc)": stats.laplace(0, 0.2), "sigma": stats.uniform(0.2, 4.8)}
    limits = fit.infer("log(wbc)").posterior(prior).interval()
    data = f"""d <- read.csv("{rs.datasets.path("leukaemia")}")
        data <- list(t = d$time, x = log(d$wbc) - mean(log(d$wbc)), g = (d$ag == "present") - 0.5)"""
    model = """for (i in 1:33) { t[i] ~ dweib(1 / sigma, exp(-(a + psi * x[i] + b * g[i]) / sigma)) }
        a ~ dunif(-20, 20); b ~ dunif(-20, 20); psi ~ ddexp(0, 5); sigma ~ dunif(0.2, 5)"""
    yield "Weibull (leukaemia), log(wbc)", limits, jags(data, model, draws, limits)

    fit = rs.fit("Yield ~ 1 + (1 | Batch)", rs.datasets.dyestuff())
    prior = {"sd_Batch": stats.halfnorm(0, 100), "sigma": stats.uniform(0, 500)}
    limits = fit.infer("sd_Batch**2 / (sd_Batch**2 + sigma**2)").posterior(prior).interval()
    data = f"""d <- read.csv("{rs.datasets.path("dyestuff")}")
        data <- list(y = d$Yield - 1500, g = as.integer(factor(d$Batch)))"""
    model = """for (i in 1:30) { y[i] ~ dnorm(a + u[g[i]], 1 / sigma^2) }
        for (k in 1:6) { u[k] ~ dnorm(0, 1 / tau^2) }
        a ~ dnorm(0, 1e-10); tau ~ dnorm(0, 1e-4) T(0, ); sigma ~ dunif(0, 500)
        psi <- tau^2 / (tau^2 + sigma^2)"""
    yield "Mixed (dyestuff), share of variance", limits, jags(data, model, 5 * draws, limits)


if __name__ == "__main__":
    for name, limits, run in comparisons():
        found = "skipped" if run is None else f"{run[2]:.2%} below, {run[3]:.2%} above, {run[1]:,.0f} effective draws"
        print(f"{name}: {limits.text}; JAGS: {found}", flush=True)
